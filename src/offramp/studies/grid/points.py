"""Every policy on every system and seed, trained first where needed."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from offramp.errors import InputError
from offramp.learning.model import Model
from offramp.runner import Failure, Job
from offramp.studies.grid.jobs import Pool, bound_job, simulation_jobs, training_job, unpacked
from offramp.studies.grid.pooling import PERCENTILES, Pooled, Sums
from offramp.vehicular.episodes.bound import USUAL_SEEDS, price_steps
from offramp.vehicular.episodes.own_allocator import Allocator
from offramp.vehicular.policies.bundle import Bundle, Parts
from offramp.vehicular.policies.evaluation import FIGURES
from offramp.vehicular.policies.learned import PAPER
from offramp.vehicular.policies.own_parts import OwnParts
from offramp.vehicular.policies.parsing import Decider, Policy
from offramp.vehicular.policies.records import records_in
from offramp.vehicular.policies.watching import Arrays
from offramp.vehicular.scenario.keys import Scenario
from offramp.vehicular.system.system import System
from offramp.vehicular.training.training import settings_for

MAX_RUNS = 1_000_000
RUNS_AT_ONCE = 50_000  # whose whole results are in memory, at about 4 kB each
POINTS_WITH_FULL_BOUNDS = 20  # a larger sweep shares their steps among its points
PERCENTILE_COLUMNS = [f"delay_p{percent}_s" for percent in PERCENTILES]
_TAKEN = {
    "policy",
    "train_seed",
    "seed",
    "scenario",
    "x",
    *FIGURES,
    *PERCENTILE_COLUMNS,
    *Scenario.model_fields,
}


@dataclass(frozen=True, slots=True)
class Run:
    policy: str
    train_seed: int | None
    seed: int
    arrays: Arrays  # those of `simulate` that are not pooled; percentiles and metrics follow its figures


@dataclass
class Point:
    """One system, its policies with their trained models, and what their runs gave."""

    system: System
    policies: list[Policy]
    label: str = ""
    own: OwnParts = field(default_factory=OwnParts)
    results: list[Run] = field(default_factory=list)
    pooled: dict[str, Pooled] = field(default_factory=dict)  # by policy
    bounds: list[float] = field(default_factory=list)  # like the next, if the bound holds; per task
    in_range_shares: list[float] = field(default_factory=list)  # for each seed that has tasks
    bound_steps: int = 0  # by which each bound's prices were improved
    failures: list[Failure] = field(default_factory=list)

    def allocator_of(self, policy: Policy) -> Allocator:
        return policy.allocator or self.system.scenario.allocator

    def parts_of(self, policy: Policy, decider: Decider) -> Parts:
        own = self.own
        return Parts(decider, self.allocator_of(policy), own.cost, own.channel, own.metrics or None)

    def runs_users_code(self, policy: Policy) -> bool:
        return policy.runs_users_code or self.own.has_any

    @property
    def metric_columns(self) -> dict[str, str]:
        """For each of the user's metrics, its name in tables: its own, unless a table may have that."""
        return {
            name: f"# {name}" if name in _TAKEN or "." in name or name.endswith(("_low", "_high")) else name
            for name in self.own.metrics
        }

    def run_keys(self) -> pl.DataFrame:
        """A row for each of `results`."""
        keys = [(run.policy, run.train_seed, run.seed) for run in self.results]
        schema = {"policy": pl.String, "train_seed": pl.Int64, "seed": pl.Int64}
        return pl.DataFrame(keys, schema, orient="row")

    @cached_property
    def runs(self) -> pl.DataFrame:
        """A row for each policy, training run and seed. A seed without tasks has no means, and no row."""
        names = [*FIGURES, *PERCENTILE_COLUMNS, *self.metric_columns.values()]
        figures = np.array([run.arrays["figures"] for run in self.results]).reshape(-1, len(names))
        runs = self.run_keys().hstack(pl.DataFrame(figures, names, orient="row"))
        return runs.filter(pl.col("tasks") > 0).cast({"tasks": pl.Int64})

    def records(self, taken: Sequence[str] = ()) -> pl.DataFrame:
        """What the users' code recorded. A column that is named like a run's key, or `taken`, gets "# "."""
        keys = self.run_keys()
        renamed = {name: f"# {name}" for name in (*keys.columns, *taken)}
        frames = [
            keys[place].join(
                records_in(run.arrays["records"]).rename(renamed, strict=False),
                how="cross",
                maintain_order="right",
            )
            for place, run in enumerate(self.results)
            if "records" in run.arrays
        ]
        return pl.concat([keys.clear(), *frames], how="diagonal_relaxed")


def check_counts(**counts: Any) -> None:
    """Refuse a flag's count unless it is a whole number in range, or None for its default."""
    for name, count in counts.items():
        is_whole = isinstance(count, int | np.integer) and not isinstance(count, bool)
        if count is not None and not (is_whole and 1 <= count <= MAX_RUNS):
            raise InputError(
                f"--{name.replace('_', '-')} {count}: must be a whole number from 1 to {MAX_RUNS:,}"
            )


def count_runs(points: Sequence[Point], seeds: int, train_seeds: int = 1) -> int:
    policies = (policy for point in points for policy in point.policies)
    return seeds * sum(train_seeds if policy.to_learn else len(policy.deciders) for policy in policies)


def _check_runs(total: int) -> None:
    if total > MAX_RUNS:
        raise InputError(f"that is {total:,} runs, past the limit of {MAX_RUNS:,}: use fewer seeds or values")


def train_missing(
    points: Sequence[Point],
    train_seeds: int,
    episodes: int | None,
    pool: Pool,
    *,
    seeds: int = 1,
    observation: str = PAPER,
) -> None:
    """Replace each learned policy's name by its models, which are kept for the next run.

    Nothing is trained if evaluating on `seeds` seeds would then be refused.
    """
    _check_runs(count_runs(points, seeds, train_seeds))
    wanted = []
    for point in points:
        for place, policy in enumerate(point.policies):
            if name := policy.to_learn:
                systems, allocator = [point.system], point.allocator_of(policy)
                settings = settings_for(name, systems, episodes=episodes)
                jobs = [
                    training_job(name, systems, allocator, settings, seed, observation, point.own)
                    for seed in range(train_seeds)
                ]
                wanted.append((point, place, jobs))
    outcomes = iter(_run([(point, job) for point, _, jobs in wanted for job in jobs], pool, "Training"))
    for point, place, jobs in wanted:
        models = [Model.from_bytes(outcome) for _ in jobs if (outcome := next(outcomes))]
        point.policies[place] = dataclasses.replace(point.policies[place], deciders=tuple(models))


def evaluate(
    points: Sequence[Point],
    seeds: int,
    pool: Pool,
    *,
    is_stored: bool,
    kept_until_s: Callable[[Policy, int, int], float | None] = lambda *_: None,
) -> None:
    """Fill in each point's results and bounds.

    `kept_until_s` gives, for a policy, its training run and a seed, the time before which tasks are kept.
    """
    _check_runs(count_runs(points, seeds))
    wanted: list[tuple[Point, Job, tuple[str, int | None, int] | None]] = []
    bundles: dict[tuple[int | str, ...], Bundle] = {}
    # Stored bounds are paid for once, and a benchmark's must not depend on the number of seeds.
    sharing = (USUAL_SEEDS if is_stored else seeds) * max(1.0, len(points) / POINTS_WITH_FULL_BOUNDS)
    for point in points:
        for policy in point.policies:
            for number, decider in enumerate(policy.deciders):
                parts, train_seed = point.parts_of(policy, decider), policy.train_seed(number)
                if (ids := tuple(one if isinstance(one, str) else id(one) for one in parts)) not in bundles:
                    bundles[ids] = Bundle(parts)
                kept = [kept_until_s(policy, number, seed) for seed in range(seeds)]
                jobs = simulation_jobs(policy.label, point.system, bundles[ids], kept, is_stored=is_stored)
                wanted += [(point, job, (policy.label, train_seed, seed)) for seed, job in enumerate(jobs)]
        if not point.own.names:  # without a bound, the job still counts the tasks in range
            point.bound_steps = price_steps(point.system, sharing)
        jobs = [
            bound_job(point.system, seed, point.bound_steps, is_stored=is_stored) for seed in range(seeds)
        ]
        wanted += [(point, job, None) for job in jobs]
    outcomes = _in_rounds([(point, job) for point, job, _ in wanted], pool)
    ended = (
        (point, names, unpacked(own)) for (point, _, names), own in zip(wanted, outcomes, strict=True) if own
    )
    for (_, label), group in itertools.groupby(ended, lambda run: (id(run[0]), run[1] and run[1][0])):
        sums = Sums()
        for point, names, arrays in group:
            if names:
                point.results.append(Run(*names, _kept(point.system, arrays, sums)))
            elif tasks := float(arrays["sums"][1]):
                if not point.own.names:
                    point.bounds.append(float(arrays["sums"][0]) / tasks)
                point.in_range_shares.append(1 - float(arrays["sums"][2]) / tasks)
        if label is not None:
            point.pooled[label] = sums.pooled()


def _in_rounds(jobs: Sequence[tuple[Point, Job]], pool: Pool) -> Iterator[bytes | None]:
    starts = range(0, len(jobs), RUNS_AT_ONCE)
    for number, start in enumerate(starts, 1):
        part = f", part {number} of {len(starts)}" if len(starts) > 1 else ""
        yield from _run(jobs[start : start + RUNS_AT_ONCE], pool, f"Simulating{part}")


def _kept(system: System, arrays: Arrays, sums: Sums) -> Arrays:
    arrays["figures"] = np.concatenate([arrays["figures"], sums.take(arrays), arrays.pop("metrics", ())])
    if system.class_names == [None]:
        del arrays["class_figures"]
    return dict(arrays.items())  # a dictionary does not shrink


def _run(jobs: Sequence[tuple[Point, Job]], pool: Pool, description: str) -> list[bytes | None]:
    """Each job's result, or None, with the failure noted at its point."""
    labelled = [dataclasses.replace(job, label=f"{point.label}{job.label}") for point, job in jobs]
    outcomes = pool.run(labelled, description)
    for (point, _), outcome in zip(jobs, outcomes, strict=True):
        if isinstance(outcome, Failure):
            point.failures.append(outcome)
    return [outcome if isinstance(outcome, bytes) else None for outcome in outcomes]


def raise_first_failure(points: Sequence[Point]) -> None:
    for point in points:
        for failure in point.failures:
            raise failure.exception
