"""A scene on the engine, in short runs that start empty and count only the tasks in their middle.

A *start-up* gives each clock a phase, in seconds. Late tasks keep running.
"""

import math
from collections.abc import Iterator
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

import numpy as np

from offramp.assignment.delays.scene import Scene
from offramp.assignment.model.floor import AT_RANDOM, CPU, NO_SAMPLES, SEND
from offramp.engine.pipelines import Tasks, instants_s
from offramp.engine.records import INSTANT_S

TASKS_AT_ONCE = 200_000
MAX_RUN_TASKS = 50_000  # in a run's warm-up, and in the window that a long period asks for
LONGEST_CYCLE = 12  # of the longest periods; phases that take longer to repeat are taken to drift
TICK_S = 1e-10  # arrivals are rounded to it, so that those of one instant keep the table's order
NOBODY = -1


class Counted(NamedTuple):
    """The tasks that count, of the judged sources."""

    run: np.ndarray
    source: np.ndarray
    arrival_s: np.ndarray
    alone_s: np.ndarray  # (tasks, stages): what each would have taken with nothing else under way
    stage_s: np.ndarray  # (tasks, stages): what it took
    delay_s: np.ndarray
    late: np.ndarray


class Simulation:
    """Runs of one scene. `tasks` counts those that were simulated."""

    def __init__(self, scene: Scene, random: np.random.Generator) -> None:
        self.scene, self.random, self.tasks = scene, random, 0
        self.rate_hz = scene.sources["rate_hz"]
        self.total_hz = float(self.rate_hz.sum()) or 1e-9
        self.periodic = np.flatnonzero(scene.clock != AT_RANDOM)
        self.longest_period_s = 1 / self.rate_hz[self.periodic].min(initial=math.inf) or 1.0

    @cached_property
    def warm_s(self) -> float:
        """The warm-up: enough for the longest task to pass, and for backlogs to forget the empty start."""
        scene, time_s = self.scene, self.scene.visits[1]
        is_periodic, idle = (scene.clock != AT_RANDOM)[:, None], np.maximum(1 - scene.load, 0.01)
        in_step_s = scene.by_queue(time_s * is_periodic).sum(axis=1)
        # Periodic tasks build a backlog only by the variance of their times.
        variance = np.c_[np.zeros((len(time_s), 3)), ((scene.high[:, CPU:] - 1) / 3) ** 2] + ~is_periodic
        backlog_s = scene.by_queue(self.rate_hz[:, None] * variance * time_s**2) / idle**2
        longest_s = (scene.alone_s * scene.high).sum(axis=1)
        wanted_s = max((2 * longest_s + in_step_s).max(), 4 * backlog_s.max(), INSTANT_S)
        return min(wanted_s, MAX_RUN_TASKS / self.total_hz)

    @cached_property
    def cycle_s(self) -> float | None:
        """The time after which periodic tasks come as they did before, if that is soon."""
        ratios = np.unique(1 / self.rate_hz[self.periodic]) / self.longest_period_s
        turns = math.lcm(
            *(Fraction(1 / ratio).limit_denominator(LONGEST_CYCLE).denominator for ratio in ratios)
        )
        repeats = np.allclose(turns / ratios, np.rint(turns / ratios), 0, 1e-7)
        cycle_s = turns * self.longest_period_s
        soon = turns <= LONGEST_CYCLE and cycle_s * self.total_hz <= max(MAX_RUN_TASKS, 2 * len(self.rate_hz))
        return cycle_s if len(ratios) and repeats and soon else None

    @cached_property
    def repeats(self) -> bool:
        """Whether one cycle says all about a start-up."""
        sources = self.scene.sources
        varies = sources["sigma"].any() or (sources["samples"] != NO_SAMPLES).any()
        return self.cycle_s is not None and not varies and len(self.periodic) == len(sources)

    def window_s(self, warm_ups: float) -> float:
        """A run's counted part: about so many warm-ups, and whole cycles if there are any."""
        wanted_s = min(warm_ups * self.warm_s, 2 * MAX_RUN_TASKS / self.total_hz)
        if self.cycle_s is not None:
            return self.cycle_s * (1 if self.repeats else math.ceil(wanted_s / self.cycle_s))
        period_s = self.longest_period_s if len(self.periodic) else 0
        return max(wanted_s, min(period_s, MAX_RUN_TASKS / self.total_hz), 10 / self.total_hz)

    def tasks_in(self, window_s: float) -> float:
        """What a run costs."""
        return self.total_hz * (window_s + 2 * self.warm_s) + len(self.periodic) / 4 + 1

    def start_ups(self, count: int) -> np.ndarray:
        """Phases drawn evenly over many periods, which is even over each period too."""
        return self.random.uniform(0, 1000 * self.longest_period_s, (count, self.scene.clock_count))

    def start_ups_in_step(self, count: int) -> np.ndarray:
        """Start-ups in which all clocks' tasks are sent, or reach a processor, near the warm-up's end."""
        scene, random = self.scene, self.random
        # Each clock is aimed by one of its devices.
        order = np.argsort(scene.clock[self.periodic], kind="stable")
        sizes = np.bincount(scene.clock[self.periodic])
        aimed = self.periodic[order][
            sizes.cumsum() - sizes + random.integers(sizes, size=(count, len(sizes)))
        ]
        before_s = scene.alone_s.cumsum(axis=1) - scene.alone_s
        lead_s = before_s[aimed, random.integers(3, size=(count, 1))] + scene.sources["offset_s"][aimed]
        spread_s = self.warm_s * 10 ** random.uniform(-4, -0.3, (count, 1))
        return 1.5 * self.warm_s - lead_s + spread_s * random.random(aimed.shape)

    def later(self, phases_s: np.ndarray) -> np.ndarray:
        """The same start-ups, each seen at some other time."""
        return phases_s + self.random.uniform(0, 1e4 * self.longest_period_s, (len(phases_s), 1))

    def runs(self, phases_s: np.ndarray, window_s: float, *, at_means: bool = False) -> Iterator[Counted]:
        """A run for each row of phases. `at_means`, there are only periodic tasks, each of its mean size."""
        return self._batches(phases_s, window_s, NOBODY, at_means)

    def runs_around(self, phases_s: np.ndarray, subject: int) -> Iterator[Counted]:
        """Runs that each count one task of a rare source, and no other."""
        if (clock := self.scene.clock[subject]) != AT_RANDOM:
            period_s = 1 / self.rate_hz[subject]
            due_s = (phases_s[:, [clock]] + self.scene.sources["offset_s"][subject]) % period_s
            phases_s = phases_s - due_s + self.warm_s
        return self._batches(phases_s, 0, subject, False)

    def _batches(
        self, phases_s: np.ndarray, window_s: float, subject: int, at_means: bool
    ) -> Iterator[Counted]:
        at_once = max(int(TASKS_AT_ONCE / self.tasks_in(window_s)), 1)
        for first in range(0, len(phases_s), at_once):
            counted = self._run(phases_s[first : first + at_once], window_s, subject, at_means)
            yield counted._replace(run=counted.run + first)

    def _run(self, phases_s: np.ndarray, window_s: float, subject: int, at_means: bool) -> Counted:
        scene, warm_s = self.scene, self.warm_s
        run, arrival_s, source = self._arrivals(phases_s, window_s + 2 * warm_s, subject, at_means)
        work = scene.sources["amount"][source]
        if not at_means:
            self._vary(work, source)
        done_s = instants_s(scene.network, Tasks(run, arrival_s, source, work))
        self.tasks += len(run)
        if subject == NOBODY:
            counts = (arrival_s >= warm_s) & (arrival_s < warm_s + window_s) & (source < scene.judged)
        else:
            counts = (source == subject) & (np.abs(arrival_s - warm_s) < 1e-7)
        kept = np.flatnonzero(counts)
        source, arrival_s, alone_s, done_s = source[kept], arrival_s[kept], work[kept], done_s[kept]
        alone_s[:, SEND] = scene.alone_s[source, SEND]
        delay_s = done_s[:, -1] - arrival_s
        late = delay_s > scene.allowed_s[source] + INSTANT_S
        stage_s = np.diff(done_s, prepend=arrival_s[:, None])
        return Counted(run[kept], source, arrival_s, alone_s, stage_s, delay_s, late)

    def _arrivals(
        self, phases_s: np.ndarray, length_s: float, subject: int, at_means: bool
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each task's run, time and source, in order."""
        scene, periodic, runs = self.scene, self.periodic, len(phases_s)
        period_s = 1 / self.rate_hz[periodic]
        first_s = (phases_s[:, scene.clock[periodic]] + scene.sources["offset_s"][periodic]) % period_s
        counts = np.ceil((length_s - first_s) / period_s).astype(int).ravel()
        stream = np.repeat(np.arange(len(counts)), counts)
        turn = np.arange(len(stream)) - (counts.cumsum() - counts)[stream]
        run, which = np.divmod(stream, max(len(periodic), 1))
        parts = [(run, first_s.ravel()[stream] + turn * period_s[which], periodic[which])]
        poisson_hz = self.rate_hz * (scene.clock == AT_RANDOM)
        if poisson_hz.any() and not at_means:
            count = self.random.poisson(poisson_hz.sum() * runs * length_s)
            ticks = self.random.exponential(size=count + 1).cumsum()
            run, into = np.divmod(ticks[:-1] * (runs / ticks[-1]), 1)
            source = self.random.choice(len(poisson_hz), count, p=poisson_hz / poisson_hz.sum())
            parts.append((run.astype(int), into * length_s, source))
        if subject != NOBODY and scene.clock[subject] == AT_RANDOM:
            parts.append((np.arange(runs), np.full(runs, self.warm_s), np.full(runs, subject)))
        run, arrival_s, source = map(np.concatenate, zip(*parts, strict=True))
        arrival_s = np.rint(arrival_s / TICK_S) * TICK_S
        order = np.argsort(run * 2 * length_s + arrival_s, kind="stable")
        return run[order], arrival_s[order], source[order]

    def _vary(self, work: np.ndarray, source: np.ndarray) -> None:
        sources = self.scene.sources
        for stage in np.flatnonzero(sources["sigma"].any(axis=0)):
            sigma = sources["sigma"][source, stage]
            work[:, stage] *= np.exp(sigma * (self.random.standard_normal(len(source)) - sigma / 2))
        if measured := [one for one in np.unique(sources["samples"]) if one != NO_SAMPLES]:
            sets = [*(self.scene.samples[one] for one in measured), np.ones(1)]
            sizes, which = np.array([len(one) for one in sets]), sources["samples"][:, CPU:]
            place = np.where(which == NO_SAMPLES, len(measured), np.searchsorted(measured, which))[source]
            work[:, CPU:] *= np.concatenate(sets)[
                (sizes.cumsum() - sizes)[place] + self.random.integers(sizes[place])
            ]
