"""One start-up of a scene, simulated until it is clear whether every device is on time often enough."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.special import gammaincinv

from offramp.assignment.delays.margins import Witnesses
from offramp.assignment.delays.simulation import Counted, Simulation
from offramp.assignment.model.floor import AT_RANDOM, numbered

# One-sided, at each look: where one start-up stands for all, and where several must agree.
CONFIDENCE, SHARED_CONFIDENCE = 0.995, 0.9
FIRST_TASKS, FEWEST_RUNS, WINDOW = 8_000, 2, 10  # a run's counted part is in warm-ups
GROWTH = 2
PROMISING = 0.25  # of the misses allowed
CLUSTER = 10  # how many misses of a Poisson device are taken to come together, until some have been seen
RARE = 0.3  # a source with fewer tasks in a run is given runs of its own


class Verdict(NamedTuple):
    """Who is on time in one start-up. The arrays have a row for each judged source."""

    missed: np.ndarray  # the share of its tasks
    keeps: np.ndarray  # surely
    breaks: np.ndarray  # surely
    blame: np.ndarray  # (judged, stages): its late tasks' summed waits, and a trace of their own times

    def is_promising(self, on_time: float) -> bool:
        """Whether those in doubt miss so seldom that only more simulation is wanting."""
        return bool((self.keeps | (self.missed <= PROMISING * (1 - on_time))).all())


def judge_start_up(
    simulation: Simulation, phases_s: np.ndarray, on_time: float, most_tasks: float, if_promising: float = 1
) -> Verdict:
    """`if_promising` is a factor on `most_tasks`."""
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
        keeps = (high <= 1 - on_time) | tally.has_time_to_spare(on_time)
        breaks, in_doubt = (low > 1 - on_time) & ~keeps, ~keeps
        tasks = (GROWTH - 1) * (simulation.tasks - spent)
        verdict = Verdict(tally.missed, keeps, breaks, tally.blame)
        allowed = most_tasks * (if_promising if verdict.is_promising(on_time) else 1)
        if breaks.any() or keeps.all() or simulation.tasks - spent > allowed or not tasks:
            return verdict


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
        self._witnesses = Witnesses(scene)

    @property
    def missed(self) -> np.ndarray:
        return (self._late / np.maximum(self._tasks, 1))[self.pool]

    @property
    def blame(self) -> np.ndarray:
        return self._blame[self.pool]

    def add(self, batches: Iterable[Counted]) -> None:
        pools = len(self._tasks)
        for tasks in batches:
            pool, late = self.pool[tasks.source], np.flatnonzero(tasks.late)
            self._tasks += np.bincount(pool, minlength=pools)
            keys, counts = np.unique(tasks.run[late] * pools + pool[late], return_counts=True)
            self._late += np.bincount(keys % pools, counts, pools)
            self._squares += np.bincount(keys % pools, counts**2, pools)
            np.add.at(self._blame, pool[late], tasks.stage_s[late] - 0.99 * tasks.alone_s[late])
            self._witnesses.add(tasks)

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

    def has_time_to_spare(self, on_time: float) -> np.ndarray:
        """Whether each source was never late, and is on time even if it meets more than any task has."""
        feared_s = self._witnesses.feared_delay_s(self._tasks[self.pool], PROMISING * (1 - on_time))
        return (self._late[self.pool] == 0) & (feared_s <= self._simulation.scene.allowed_s)
