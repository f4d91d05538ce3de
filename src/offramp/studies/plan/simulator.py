"""What choices of sites lose in each period, by simulation. No run is made twice."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from offramp.errors import InputError
from offramp.runner import Job, results_of
from offramp.studies.grid.jobs import Pool, packed, simulation_key, simulation_seconds, unpacked
from offramp.studies.plan.runs import Run
from offramp.studies.results.statistics import Estimate, share_estimate
from offramp.vehicular.episodes.own_allocator import Allocator
from offramp.vehicular.planning.candidates import Choice
from offramp.vehicular.planning.positions import uplink_rates_bps
from offramp.vehicular.policies.bundle import Bundle, Parts
from offramp.vehicular.policies.evaluation import ALL_TASKS, FIGURES
from offramp.vehicular.policies.parsing import Decider
from offramp.vehicular.simulation.state import OUTCOMES
from offramp.vehicular.system.system import System

KEPT = ("tasks", "loss_rate")
TASKS, LOSS = 0, 1
JOB_S = 0.08  # short enough to share one choice among cores, and long beside the 4 ms that its system takes
LEAST_RUN_S = 1e-3  # however few its tasks

Figures = NDArray[np.float64]  # [runs that had tasks, KEPT]


@dataclass(frozen=True, eq=False)
class Measurement:
    """A choice, simulated on whole seeds."""

    choice: Choice
    figures: Sequence[Figures]  # for each period

    def __post_init__(self) -> None:
        if min(map(len, self.figures)) < 2:
            raise InputError("too few tasks arrive to judge the loss: raise duration_s or tasks.rate_hz")

    @property
    def loss_rates(self) -> list[Estimate]:
        return [share_estimate(own[:, LOSS], own[:, TASKS].sum()) for own in self.figures]

    @property
    def worst_period(self) -> int:
        return int(np.argmax([loss_rate.high or 0 for loss_rate in self.loss_rates]))

    @property
    def loss_rate(self) -> Estimate:
        return self.loss_rates[self.worst_period]

    @property
    def most_loss(self) -> float:
        """The upper end of the interval."""
        return self.loss_rate.high or 0.0

    @property
    def seeds(self) -> int:
        return len(self.figures[self.worst_period])


class Outcomes(NamedTuple):
    """The number of tasks with each of OUTCOMES."""

    out_of_range: NDArray[np.int64]  # of every chosen site, as they arose
    in_range: NDArray[np.int64]


class Usage(NamedTuple):
    """Sums over some runs."""

    tasks: Any
    site_tasks: NDArray[np.float64]  # for each chosen site
    site_busy_s: NDArray[np.float64]
    vehicles: Any  # that had a task; a point counts for each of its users
    vehicles_losing_half: Any  # or more exactly, over half of their tasks


class Simulator:
    def __init__(
        self, systems: Sequence[System], decider: Decider, allocator: Allocator | None, pool: Pool
    ) -> None:
        """Each system has all the candidates as its sites."""
        self.systems, self.pool, self._deciding = systems, pool, (decider, allocator)
        self._who = [
            (system, Bundle(Parts(decider, allocator or system.scenario.allocator))) for system in systems
        ]
        self._with_bundle = cache(partial)  # the runner tries whether each distinct function can be sent
        # A subset takes its channels anew, so the key needs to know which the table gave.
        self._keys = [simulation_key(*who, "plan", _channel_key(who[0])) for who in self._who]
        self._known: dict[tuple[int, bytes], dict[Run, Any]] = {}

    def on(self, systems: Sequence[System]) -> "Simulator":
        """The same policy on other systems."""
        return Simulator(systems, *self._deciding, self.pool)

    def figures(
        self, choices: Sequence[Choice], runs: Sequence[Sequence[Run]], description: str
    ) -> list[list[Figures]]:
        """The figures of each choice in each period. `runs` has those of each period."""
        wanted = [
            (period, choice, part)
            for choice in {choice.tobytes(): choice for choice in choices}.values()
            for period, own in enumerate(runs)
            for part in self._parts(period, [run for run in own if run not in self._seen(period, choice)])
        ]
        if wanted:
            results = results_of(self.pool.run([self._job(*one, _simulate) for one in wanted], description))
            for (period, choice, part), result in zip(wanted, results, strict=True):
                self._seen(period, choice).update(zip(part, unpacked(result)["figures"], strict=True))
        return [
            [self._gathered(period, choice, own) for period, own in enumerate(runs)] for choice in choices
        ]

    def outcomes(self, period: int, choice: Choice, runs: Sequence[Run]) -> Outcomes:
        """What became of the tasks of some runs, by where they arose."""
        return Outcomes(*self._sums(period, choice, runs, _count_outcomes, "Finding the cause")["counts"])

    def usage(self, period: int, choice: Choice, runs: Sequence[Run]) -> Usage:
        return Usage(**self._sums(period, choice, runs, _measure_usage, "Measuring the load"))

    def _sums(
        self, period: int, choice: Choice, runs: Sequence[Run], work: Callable[..., bytes], description: str
    ) -> dict[str, Any]:
        jobs = [self._job(period, choice, part, work) for part in self._parts(period, list(runs))]
        parts = list(map(unpacked, results_of(self.pool.run(jobs, description))))
        return {name: sum(part[name] for part in parts) for name in parts[0]}

    def _seen(self, period: int, choice: Choice) -> dict[Run, Any]:
        return self._known.setdefault((period, choice.tobytes()), {})

    def _gathered(self, period: int, choice: Choice, runs: Sequence[Run]) -> Figures:
        seen = self._seen(period, choice)
        figures = np.array([seen[run] for run in runs])
        return figures[figures[:, TASKS] > 0]

    def _run_s(self, period: int, run: Run) -> float:
        return max(LEAST_RUN_S, simulation_seconds(*self._who[period], run.window))

    def _parts(self, period: int, runs: list[Run]) -> list[list[Run]]:
        count = min(len(runs), math.ceil(sum(self._run_s(period, run) for run in runs) / JOB_S))
        return [runs[first::count] for first in range(count)]

    def _job(self, period: int, choice: Choice, runs: list[Run], work: Callable[..., bytes]) -> Job:
        sites = np.packbits(choice).tobytes().hex()
        key = self._keys[period] and f"{self._keys[period]} {work.__name__} {sites} {runs}"
        seconds = len(runs) * self._run_s(period, runs[0])
        system, bundle = self._who[period]
        function = self._with_bundle(work, bundle)
        return Job("plan", function, (system, choice, runs), key, seconds, not bundle.is_users)


def _channel_key(system: System) -> str:
    return f"{system.scenario.radio.channels} {system.site_table['channel'].to_list()}"


def _simulate(bundle: Bundle, system: System, choice: Choice, runs: list[Run]) -> bytes:
    chosen = system.with_sites(system.site_table[np.flatnonzero(choice)])
    figures = np.array([bundle.copy().simulate(chosen, *run)["figures"] for run in runs])
    return packed({"figures": figures[:, [FIGURES.index(name) for name in KEPT]]})


def _count_outcomes(bundle: Bundle, system: System, choice: Choice, runs: list[Run]) -> bytes:
    chosen = system.with_sites(system.site_table[np.flatnonzero(choice)])
    counts = np.zeros((len(Outcomes._fields), len(OUTCOMES)), np.int64)
    for run in runs:
        tasks = bundle.copy().simulate(chosen, *run, kept=ALL_TASKS)
        is_in_range = uplink_rates_bps(chosen, tasks["x_m"], tasks["y_m"]) > 0
        np.add.at(counts, (is_in_range.astype(int), tasks["outcome"]), 1)
    return packed({"counts": counts})


def _measure_usage(bundle: Bundle, system: System, choice: Choice, runs: list[Run]) -> bytes:
    chosen, count, usages = system.with_sites(system.site_table[np.flatnonzero(choice)]), choice.sum(), []
    for run in runs:
        ran = bundle.copy().simulate(chosen, *run, kept=ALL_TASKS)
        tasks, lost = np.bincount(ran["vehicle"]), np.bincount(ran["vehicle"], ran["outcome"] > 0)
        loads = ran["site_tasks"][:count], ran["site_busy_s"][:count]  # with none chosen there is a stand-in
        users = system.fleet.users[: len(tasks)]
        usages.append(Usage(tasks.sum(), *loads, users @ (tasks > 0), users @ (2 * lost > tasks)))
    sums = (np.asarray(sum(own)) for own in zip(*usages, strict=True))
    return packed(dict(zip(Usage._fields, sums, strict=True)))
