"""The longest delay that a source has to fear, from the worst that any task was seen to meet.

Counting misses takes hundreds of a source's own tasks. This speaks for sources that are too rare for that.
"""

import numpy as np

from offramp.assignment.delays.scene import Scene
from offramp.assignment.delays.simulation import Counted
from offramp.assignment.model.floor import AT_RANDOM, CPU, GPU, SEND
from offramp.engine.disciplines import FIFO

WITNESSES, CAUTION = 1_000, 1.5  # tasks at a processor, and the factor on the worst wait that they saw
FEWEST_OWN, FEWEST_LONG = 3, 10  # witnesses: of a source where tasks take turns, and from one length up
OCTAVES, SHORTEST_S = 32, 1e-6  # of run times, by which witnesses are grouped


class Witnesses:
    """What a scene's tasks have met at each processor."""

    def __init__(self, scene: Scene) -> None:
        self._scene, processors = scene, len(scene.network.cores)
        self._wait_s = np.zeros(processors)
        self._count, self._slowdown = np.zeros((2, processors * OCTAVES))

    def add(self, tasks: Counted) -> None:
        for stage in (CPU, GPU):
            there = np.flatnonzero(tasks.alone_s[:, stage] > 0)
            queue = self._scene.network.processors[tasks.source[there], stage - 1]
            took_s, alone_s = tasks.stage_s[there, stage], tasks.alone_s[there, stage]
            group = queue * OCTAVES + _octave(alone_s)
            self._count += np.bincount(group, minlength=len(self._count))
            np.maximum.at(self._wait_s, queue, took_s - alone_s)
            np.maximum.at(self._slowdown, group, took_s / alone_s)

    def feared_delay_s(self, own_tasks: np.ndarray, chance: float) -> np.ndarray:
        """For a long task of each judged source, or inf if too few were seen. `chance` is its upload's."""
        scene, judged = self._scene, self._scene.judged
        own_s, queue = (scene.alone_s * scene.high)[:judged, CPU:], scene.network.processors[:judged]
        waited_s = own_s + CAUTION * self._wait_s[queue]
        waited_s[own_tasks < FEWEST_OWN] = np.inf  # the waits behind it are still unknown
        slowdown = self._feared_slowdown()[queue, _octave(scene.alone_s[:judged, CPU:])]
        slowed_s = own_s * np.where(own_s > 0, slowdown, 0)
        took_s = np.where(scene.network.discipline[queue] == FIFO, waited_s, slowed_s)
        took_s[_from_each_octave_up(np.add, self._count)[queue, 0] < WITNESSES] = np.inf
        return _feared_upload_s(scene, chance)[:judged] + took_s.sum(axis=1, where=own_s > 0)

    def _feared_slowdown(self) -> np.ndarray:
        """(processors, OCTAVES): the most that sharing is taken to slow a task down by.

        A burst that slows a short task tenfold is a moment in a long one. So the tasks from any octave
        up speak for the longer ones, and the fewer they are, the further an exponential tail goes beyond
        their worst. Cores that were never seen full may yet be, by a crowd that varies as their root.
        """
        count = _from_each_octave_up(np.add, self._count)
        worst = _from_each_octave_up(np.maximum, self._slowdown)
        caution = CAUTION * np.log(WITNESSES) / np.log(count.clip(FEWEST_LONG, WITNESSES))
        feared = np.where(count >= FEWEST_LONG, 1 + caution * (worst - 1), np.inf)
        return np.minimum.accumulate(feared, axis=1) + CAUTION / np.sqrt(self._scene.network.cores)[:, None]


def _feared_upload_s(scene: Scene, chance: float) -> np.ndarray:
    """Each source's upload beside one of each other source, or in a crowd that is exceeded with `chance`.

    Poisson tasks with a load of ρ find n or more on a shared link with a chance of ρ to the n.
    """
    time_s, poisson_hz = scene.visits[1], scene.sources["rate_hz"] * (scene.clock == AT_RANDOM)
    load = scene.by_queue(poisson_hz[:, None] * time_s).clip(1e-300, 1 - 1e-9)
    crowd = np.maximum(scene.by_queue(time_s > 0), np.ceil(np.log(chance) / np.log(load)))
    longest_s = np.maximum((crowd * time_s)[:, :3].max(axis=1), (scene.alone_s * scene.high)[:, SEND])
    return longest_s / np.maximum(1 - scene.load[:, :3].max(axis=1), 1e-9)


def _octave(alone_s: np.ndarray) -> np.ndarray:
    return np.frexp(alone_s / SHORTEST_S)[1].clip(0, OCTAVES - 1)


def _from_each_octave_up(combine: np.ufunc, by_group: np.ndarray) -> np.ndarray:
    return combine.accumulate(by_group.reshape(-1, OCTAVES)[:, ::-1], axis=1)[:, ::-1]
