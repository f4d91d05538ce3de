"""One server's devices on the engine: their delays, and whether enough of their tasks are surely on time.

Links are not shared, so servers do not affect each other. A server is simulated in many short runs, each
with new phases, which start empty and count only the tasks in their middle. Late tasks keep running.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.special import gammaincinv

from offramp.assignment.model.queueing import most_misses_if_shared
from offramp.engine.lone_queue import finish_times_s

CONFIDENCE = 0.995  # one-sided, at each look
MAX_TASKS_AT_ONCE = 1_000_000
FEWEST_RUNS = 8
WINDOW, SHORT_WINDOW = 6, 1.5  # the counted part of a run, in warm-ups; short where many phases must be seen
FEWEST_TASKS = 5  # of each device
CLUSTER = 10  # how many misses are taken to come together, until some have been seen


class Demand(NamedTuple):
    """What one server is asked to do. The arrays have a value for each of its devices."""

    rate_hz: np.ndarray
    periodic: np.ndarray
    service_s: np.ndarray
    allowed_s: np.ndarray  # the deadline less the time on the network; inf for none
    cores: int
    first_come: bool

    @property
    def load(self) -> float:
        return float(self.rate_hz @ self.service_s / self.cores)


@dataclass
class _Misses:
    """Counts by device. Misses come in clusters, so the evidence is that of fewer, independent tasks."""

    tasks: np.ndarray
    late: np.ndarray
    squares: np.ndarray  # of each run's number of late tasks

    def add(self, device: np.ndarray, run: np.ndarray) -> None:
        """These tasks were late."""
        keys, counts = np.unique(run * len(self.late) + device, return_counts=True)
        self.late += np.bincount(keys % len(self.late), counts, len(self.late))
        self.squares += np.bincount(keys % len(self.late), counts**2, len(self.late))

    def interval(self, prior_cluster: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
        cluster = (self.squares + prior_cluster**2) / (self.late + prior_cluster)
        events, trials = self.late / cluster, np.maximum(self.tasks, 1e-9) / cluster
        low, high = gammaincinv(events + 1e-9, 1 - CONFIDENCE), gammaincinv(events + 1, CONFIDENCE)
        return low / trials, high / trials


class Evidence:
    """Grows with each call of `simulate`."""

    def __init__(self, demand: Demand, on_time: float, random: np.random.Generator) -> None:
        self.demand, self._on_time, self._random = demand, on_time, random
        self.simulated = self._runs = 0
        self._own, self._probed = (_Misses(*np.zeros((3, len(demand.rate_hz)))) for _ in range(2))
        # For each device, its time at the server: `mean`, `p99`, and `due`, the on-time quantile.
        self.delays: pl.DataFrame | None = None
        self._delays: list[pl.DataFrame] = []
        rate_hz, service_s, idle = demand.rate_hz, demand.service_s, max(1 - demand.load, 0.01)
        # Long enough for the longest task to pass, and for the backlog to forget the empty start.
        backlog_s = (rate_hz @ service_s**2) / (demand.cores * idle) ** 2
        warm_s = max(
            3 * service_s.max() * (1 + demand.load / (demand.cores * idle)),
            4 * backlog_s,
            0.2 / (rate_hz.sum() or 1e9),
        )
        self._warm_s = min(warm_s, MAX_TASKS_AT_ONCE / (WINDOW + 2) / (rate_hz.sum() or 1e-9))
        # First come, first served, a task of no work waits as any would, so it speaks for rare devices too.
        self._probe_hz = 0.2 * rate_hz.sum() * demand.first_come
        self._is_warm = self._warm_s == warm_s
        self._guaranteed = demand.allowed_s == math.inf
        if not demand.first_come or not demand.load:
            with np.errstate(divide="ignore", invalid="ignore"):
                leeway = np.nan_to_num(demand.allowed_s / service_s - 1, nan=math.inf)
            self._guaranteed |= most_misses_if_shared(demand.load, demand.cores, leeway) <= 1 - on_time
        # Phases can make a periodic device late throughout a run, if all periodic tasks at once would.
        in_step_s = service_s[demand.periodic].sum() / demand.cores + service_s
        self._phase_bound = demand.periodic & (in_step_s > demand.allowed_s)
        self._window = SHORT_WINDOW if (self._phase_bound & ~self._guaranteed).any() else WINDOW

    @property
    def share(self) -> np.ndarray:
        """Of each device's simulated tasks, those on time."""
        return 1 - self._own.late / np.maximum(self._own.tasks, 1)

    @property
    def holds(self) -> np.ndarray:
        """Whether each device was on time enough, and either statistics or theory say that it was no luck."""
        sure = self._guaranteed
        if self._is_warm and not sure.all():
            highest = self._interval(self._own, self.demand.rate_hz)[1]
            highest = np.minimum(highest, self._interval(self._probed, self._probe_hz)[1])
            sure = sure | (highest <= 1 - self._on_time)
        return sure & (self.share >= self._on_time)

    @property
    def fails(self) -> np.ndarray:
        """Whether each device is surely late too often."""
        return self._interval(self._own, self.demand.rate_hz)[0] > 1 - self._on_time

    def simulate(self, tasks: float, *, keep_delays: bool) -> None:
        """About so many tasks more. To `keep_delays`, even the rarest device is given a few."""
        per_run = max(
            self.demand.rate_hz.sum() * self._warm_s * (self._window + 2), self.demand.periodic.sum(), 1
        )
        runs = (
            max(math.ceil(tasks / per_run), 1 if self._guaranteed.all() else FEWEST_RUNS)
            if self.demand.rate_hz.any()
            else 0
        )
        at_once, before = max(int(MAX_TASKS_AT_ONCE / per_run), 1), self._own.tasks.copy()
        for done in range(0, runs, at_once):
            self._run(np.full(min(at_once, runs - done), -1), keep_delays)
        self._runs, self.simulated = self._runs + runs, self.simulated + int(max(tasks, runs * per_run))
        if not keep_delays:
            return
        unseen = np.maximum(FEWEST_TASKS - (self._own.tasks - before), 0).astype(int)
        rare = np.repeat(np.arange(len(unseen)), unseen)
        for done in range(0, len(rare), at_once):
            self._run(rare[done : done + at_once], keep_delays)
        delay = pl.col("delay_s")
        figures = {"mean": delay.mean(), "p99": delay.quantile(0.99), "due": delay.quantile(self._on_time)}
        self.delays = pl.concat(self._delays).group_by("device").agg(**figures).sort("device")
        self._delays.clear()

    def _interval(self, misses: _Misses, rate_hz: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
        per_run = np.maximum(misses.tasks / max(self._runs, 1), 1)
        behind_longest = CLUSTER + rate_hz * self.demand.service_s.max()
        return misses.interval(np.where(self._phase_bound, per_run, np.minimum(per_run, behind_longest)))

    def _run(self, subjects: np.ndarray, keep_delays: bool) -> None:
        """A run for each subject: −1, or a rare device, which is given a task that alone is counted."""
        demand, warm_s, devices = self.demand, self._warm_s, len(self.demand.rate_hz)
        staged = subjects[0] >= 0
        length_s = warm_s * (2 if staged else self._window + 2)
        probe_hz = 0 if staged else self._probe_hz
        rates_hz, periodic = np.r_[demand.rate_hz, probe_hz], np.r_[demand.periodic, False]
        time_s, device = _arrivals(rates_hz, periodic, len(subjects), length_s, self._random)
        if staged:
            middles_s = (np.arange(len(subjects)) + 0.5) * length_s
            at = np.searchsorted(time_s, middles_s)
            time_s, device = np.insert(time_s, at, middles_s), np.insert(device, at, subjects)
        run, work_s = (time_s / length_s).astype(np.int64), np.r_[demand.service_s, 0][device]
        into_s = time_s - run * length_s
        counted = at + np.arange(len(at)) if staged else (into_s >= warm_s) & (into_s < length_s - warm_s)
        # Each run starts once the one before has surely drained.
        time_s += np.r_[0, np.bincount(run, work_s).cumsum()][run]
        finish_s = finish_times_s(time_s, work_s, demand.cores, "fifo" if demand.first_come else "equal")
        delay_s, device, run = (finish_s - time_s)[counted], device[counted], run[counted]
        rounding_s = 1e-14 * finish_s.max(initial=0)

        probes = device == devices
        late = delay_s > np.r_[demand.allowed_s + rounding_s, math.inf][device]
        self._own.tasks += np.bincount(device, minlength=devices + 1)[:-1]
        self._own.add(device[late], run[late])
        if probe_hz:
            self._probed.tasks += probes.sum()
            waits_s, probe_run = delay_s[probes], run[probes]
            for one in np.flatnonzero(~self._guaranteed):
                too_long = waits_s > demand.allowed_s[one] - demand.service_s[one] + rounding_s
                if too_long.any():
                    self._probed.add(np.full(too_long.sum(), one), probe_run[too_long])
        if keep_delays:
            columns = {"device": device[~probes].astype(np.int32), "delay_s": delay_s[~probes]}
            self._delays.append(pl.DataFrame(columns))


def _arrivals(
    rate_hz: np.ndarray, periodic: np.ndarray, runs: int, length_s: float, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Times in order and their devices, over runs that follow one another."""
    poisson_hz = np.where(periodic, 0, rate_hz)
    count = random.poisson(poisson_hz.sum() * runs * length_s)
    ticks = random.exponential(size=count + 1).cumsum()
    time_s = ticks[:-1] * (runs * length_s / ticks[-1])
    device = (
        random.choice(len(rate_hz), count, p=poisson_hz / poisson_hz.sum()) if count else np.zeros(0, int)
    )
    if not periodic.any():
        return time_s, device
    source = np.tile(np.flatnonzero(periodic), runs)
    phase = random.random(len(source))
    counts = np.ceil(length_s * rate_hz[source] - phase).astype(int)
    stream = np.repeat(np.arange(len(source)), counts)
    turn = np.arange(len(stream)) - (counts.cumsum() - counts)[stream]
    beats_s = stream // periodic.sum() * length_s + (phase[stream] + turn) / rate_hz[source[stream]]
    order = np.argsort(time_s := np.r_[time_s, beats_s])
    return time_s[order], np.r_[device, source[stream]][order]
