"""One start-up of a scene, simulated until it is clear whether every device is on time often enough."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.special import gammaincinv

from offramp.assignment.delays.simulation import Counted, Simulation
from offramp.assignment.model.floor import AT_RANDOM, CPU, GPU, SEND, numbered
from offramp.engine.disciplines import FIFO

# One-sided, at each look: where one start-up stands for all, and where several must agree.
CONFIDENCE, SHARED_CONFIDENCE = 0.995, 0.9
FIRST_TASKS, FEWEST_RUNS, WINDOW = 8_000, 2, 10  # a run's counted part is in warm-ups
GROWTH = 2
CLUSTER = 10  # how many misses of a Poisson device are taken to come together, until some have been seen
RARE = 0.3  # a source with fewer tasks in a run is given runs of its own
FEWEST_TASKS, WITNESSES = 3, 1_000  # of a rare source; and of all that speak for it at a processor
CAUTION = 1.5  # times the worst wait that was seen


class Verdict(NamedTuple):
    """Who is on time in one start-up. The arrays have a row for each judged source."""

    missed: np.ndarray  # the share of its tasks
    keeps: np.ndarray  # surely
    breaks: np.ndarray  # surely
    blame: np.ndarray  # (judged, stages): its late tasks' summed waits, and a trace of their own times


def judge_start_up(
    simulation: Simulation, phases_s: np.ndarray, on_time: float, most_tasks: float
) -> Verdict:
    tally, window_s = _Tally(simulation), simulation.window_s(WINDOW)
    if simulation.repeats:
        tally.add(simulation.runs(phases_s[None], window_s))
        breaks = tally.missed > 1 - on_time + 1e-12
        return Verdict(tally.missed, ~breaks, breaks, tally.blame)

    def repeated(runs: float) -> np.ndarray:
        return simulation.later(np.tile(phases_s, (max(int(runs), FEWEST_RUNS), 1)))

    per_run = np.bincount(tally.pool, simulation.rate_hz[: len(tally.pool)]) * window_s
    in_doubt, spent, tasks = np.isfinite(simulation.scene.allowed_s), simulation.tasks, float(FIRST_TASKS)
    while True:
        tally.add(simulation.runs(repeated(tasks / simulation.tasks_in(window_s)), window_s))
        rare = np.flatnonzero(in_doubt & (per_run[tally.pool] < RARE))
        rare = rare[np.unique(tally.pool[rare], return_index=True)[1]]
        for subject in rare.tolist():
            tally.add(simulation.runs_around(repeated(tasks / len(rare) / simulation.tasks_in(0)), subject))
        low, high = tally.interval()
        keeps = (high <= 1 - on_time) | tally.has_time_to_spare()
        breaks, in_doubt = (low > 1 - on_time) & ~keeps, ~keeps
        tasks = (GROWTH - 1) * (simulation.tasks - spent)
        if breaks.any() or keeps.all() or simulation.tasks - spent > most_tasks or not tasks:
            return Verdict(tally.missed, keeps, breaks, tally.blame)


class _Tally:
    """Counts by pool. Like Poisson sources on one route miss alike, so they are one pool."""

    def __init__(self, simulation: Simulation) -> None:
        self._simulation, scene = simulation, simulation.scene
        judged, network = scene.judged, scene.network
        own = np.where(scene.clock == AT_RANDOM, -1, np.arange(len(scene.clock)))
        self.pool = numbered(np.c_[own, numbered(scene.sources), network.links[:, 1:]][:judged] * 2)
        self.pool = numbered(np.c_[self.pool, network.processors[:judged], scene.allowed_s])
        self._tasks, self._late, self._squares = np.zeros((3, self.pool.max() + 1))
        self._blame = np.zeros((len(self._tasks), 3))
        self._seen, self._wait_s, self._slowdown = np.zeros((3, len(network.cores)))

    @property
    def missed(self) -> np.ndarray:
        return (self._late / np.maximum(self._tasks, 1))[self.pool]

    @property
    def blame(self) -> np.ndarray:
        return self._blame[self.pool]

    def add(self, batches: Iterable[Counted]) -> None:
        pools, processors = len(self._tasks), self._simulation.scene.network.processors
        for tasks in batches:
            pool, late = self.pool[tasks.source], np.flatnonzero(tasks.late)
            self._tasks += np.bincount(pool, minlength=pools)
            keys, counts = np.unique(tasks.run[late] * pools + pool[late], return_counts=True)
            self._late += np.bincount(keys % pools, counts, pools)
            self._squares += np.bincount(keys % pools, counts**2, pools)
            np.add.at(self._blame, pool[late], tasks.stage_s[late] - 0.99 * tasks.alone_s[late])
            for stage in (CPU, GPU):
                there = np.flatnonzero(tasks.alone_s[:, stage] > 0)
                queue = processors[tasks.source[there], stage - 1]
                took_s, alone_s = tasks.stage_s[there, stage], tasks.alone_s[there, stage]
                self._seen += np.bincount(queue, minlength=len(self._seen))
                np.maximum.at(self._wait_s, queue, took_s - alone_s)
                np.maximum.at(self._slowdown, queue, took_s / alone_s)

    def interval(self) -> tuple[np.ndarray, np.ndarray]:
        """The interval of each source's share of misses. A cluster of them counts as one event."""
        simulation, scene = self._simulation, self._simulation.scene
        rate_hz = np.bincount(self.pool, simulation.rate_hz[: scene.judged])
        is_poisson = np.bincount(self.pool, scene.clock[: scene.judged] == AT_RANDOM) > 0
        behind_longest = rate_hz * scene.alone_s.sum(axis=1).max()
        drifts = simulation.cycle_s is None and len(simulation.periodic) > 1
        per_run = np.maximum(rate_hz * simulation.window_s(WINDOW), 1)
        prior = np.minimum(per_run, np.where(is_poisson | drifts, CLUSTER, 1) + behind_longest)
        cluster = (self._squares + prior**2) / (self._late + prior)
        events, trials = self._late / cluster, np.maximum(self._tasks, 1e-9) / cluster
        confidence = CONFIDENCE if scene.clock_count <= 1 else SHARED_CONFIDENCE
        low, high = gammaincinv(events + 1e-9, 1 - CONFIDENCE), gammaincinv(events + 1, confidence)
        return (low / trials)[self.pool], (high / trials)[self.pool]

    def has_time_to_spare(self) -> np.ndarray:
        """Whether a long task of each source is on time even if it meets more than any task was seen to.

        This speaks for sources that are too rare to be judged by their own tasks.
        """
        scene = self._simulation.scene
        judged, network = scene.judged, scene.network
        own_s, queue = (scene.alone_s * scene.high)[:judged], network.processors[:judged]
        time_s = scene.visits[1]
        crowded_s = (scene.by_queue(time_s > 0) * time_s)[:judged, :3].max(axis=1)
        waited_s = own_s[:, CPU:] + CAUTION * self._wait_s[queue]
        slowed_s = own_s[:, CPU:] * (CAUTION * self._slowdown[queue] + 1 / network.cores[queue])
        longest_s = np.where(network.discipline[queue] == FIFO, waited_s, slowed_s) * (own_s[:, CPU:] > 0)
        is_seen = ((self._seen[queue] >= WITNESSES) | (own_s[:, CPU:] == 0)).all(axis=1)
        is_seen &= (self._tasks[self.pool] >= FEWEST_TASKS) & (self._late[self.pool] == 0)
        idle = np.maximum(1 - scene.load[:judged, :3].max(axis=1), 1e-9)
        sent_s = np.maximum(crowded_s, own_s[:, SEND]) / idle
        return np.isinf(scene.allowed_s) | (is_seen & (sent_s + longest_s.sum(axis=1) <= scene.allowed_s))
