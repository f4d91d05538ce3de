"""Compare offloading policies on one scenario."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from offramp.errors import InputError
from offramp.report.content import Section, Table
from offramp.runner import warm_workers
from offramp.studies.compare.parts import part_table
from offramp.studies.compare.report import AllSeeds, sections
from offramp.studies.compare.tables import first_seed, site_load, task_table, tasks_to_draw
from offramp.studies.coverage import backdrop_of, coverage_sections
from offramp.studies.grid import details, summaries
from offramp.studies.grid.effects import check_keys
from offramp.studies.grid.jobs import Pool
from offramp.studies.grid.own_model import check_channel, own_json, own_notes
from offramp.studies.grid.points import (
    Point,
    check_counts,
    count_runs,
    evaluate,
    raise_first_failure,
    train_missing,
)
from offramp.studies.grid.rerunning import policy_flags, scenario_rerun
from offramp.studies.grid.terms import terms_at
from offramp.studies.results import verdict
from offramp.studies.results.radio import Radio, radio_note
from offramp.studies.results.rerun import Rerun
from offramp.studies.results.result import Result
from offramp.studies.results.scenario_name import scenario_name
from offramp.vehicular.policies.learned import PAPER
from offramp.vehicular.policies.own_parts import OwnParts
from offramp.vehicular.policies.parsing import parse_policies, with_usual_allocator
from offramp.vehicular.policies.user_files import UserFiles
from offramp.vehicular.scenario.named import BUILT_IN, is_named
from offramp.vehicular.scenario.parsing import load_scenario
from offramp.vehicular.system.building import build_system

MAX_SAVED_TASKS = 50_000_000


@warm_workers()
def compare(
    scenario: Any = BUILT_IN,
    policies: Any = None,
    *,
    seeds: int = 10,
    train_seeds: int = 3,
    episodes: int | None = None,
    observation: str = PAPER,
    set: Mapping[str, Any] | None = None,
    allocator: Any = None,
    cost: Any = None,
    metrics: Any = None,
    channel: Any = None,
    save_tasks: bool = False,
    jobs: int | None = None,
    cluster: str | None = None,
) -> "Comparison":
    """Run each policy on the same tasks, for seeds 0 to `seeds` - 1.

    `scenario` is a built-in name, a TOML file, a trace or a mapping, and `set` changes its dotted keys.
    A policy is a name, a model, a function or a list of training runs, or a pair of one and an allocator.
    Learned policies given by name are trained `train_seeds` times first, for `episodes` episodes, and kept.
    They see the "paper" or the "extended" `observation`.

    `allocator` is that of each policy that names none. Your own `cost` of ended tasks ranks the policies and
    trains the learners, `metrics` maps names to functions of a run's tasks, and `channel` gives links' gains.
    """
    check_counts(seeds=seeds, train_seeds=train_seeds, episodes=episodes, jobs=jobs)
    settings = load_scenario(scenario, set)
    loaded = UserFiles()
    chosen = [with_usual_allocator(policy, allocator, loaded) for policy in parse_policies(policies, loaded)]
    own = OwnParts.parse(loaded, cost=cost, channel=channel, metrics=metrics)
    point, pool = Point(build_system(settings), chosen, own=own), Pool(jobs, cluster)
    check_keys([point])
    check_channel([point])
    rows = count_runs([point], seeds, train_seeds) * point.system.expected_tasks * point.system.parts_per_task
    if save_tasks and rows > MAX_SAVED_TASKS:
        raise InputError(
            f"--save-tasks: {rows:,.0f} rows are past the limit of {MAX_SAVED_TASKS:,}: use fewer seeds"
        )
    flags = policy_flags(chosen, seeds, train_seeds, episodes, observation) | own.flags
    flags["save_tasks"] = save_tasks
    train_missing([point], train_seeds, episodes, pool, seeds=seeds, observation=observation)
    raise_first_failure([point])
    if pool == Pool() and any(map(point.runs_users_code, chosen)):
        pool = Pool(jobs=1)  # here, where its prints and breakpoints are expected
    kept_until_s = (lambda *_: math.inf) if save_tasks else tasks_to_draw(point, seeds)
    evaluate([point], seeds, pool, is_stored=False, kept_until_s=kept_until_s)
    raise_first_failure([point])
    if point.runs.is_empty():
        raise InputError("no task arrived after warmup_s in any seed: raise duration_s or tasks.rate_hz")
    # A command cannot spell out that a key was unset, so it then starts from the scenario that sets none.
    is_based = is_named(scenario) and all(key in settings.given() for key in set or {})
    return Comparison(
        point, flags, scenario_name(scenario, settings, set), scenario if is_based else BUILT_IN
    )


@dataclass(repr=False)
class Comparison(Result):
    """What `compare` returns."""

    point: Point
    flags: dict[str, Any]
    _scenario_name: str
    _built_in: str  # the scenario that its command starts from

    @property
    def title(self) -> str:
        return f"Offloading policies compared on {self._scenario_name}"

    @property
    def runs(self) -> pl.DataFrame:
        """A row for each policy, training run and seed."""
        return summaries.run_table(self.point)

    @property
    def bound(self) -> float | None:
        """No policy can have a lower mean cost on these seeds. None with a cost or channel of your own."""
        return float(np.mean(self.point.bounds)) if self.point.bounds else None

    @cached_property
    def tasks(self) -> pl.DataFrame:
        """A row for each task of each run."""
        if not self.flags["save_tasks"]:
            raise InputError("tasks are kept only with save_tasks=True")
        return task_table(self.point, self.point.results).drop("x_m", "y_m")

    @cached_property
    def parts(self) -> pl.DataFrame:
        """A row for each part of each of those tasks, or for each share of a split one."""
        point = self.point
        if not self.flags["save_tasks"]:
            raise InputError("parts are kept only with save_tasks=True")
        if not point.system.has_parts:
            raise InputError("tasks have parts only with tasks.graph, a class's graph or offload.split")
        return pl.concat(part_table(point.system, run, task_table(point, [run])) for run in point.results)

    @cached_property
    def records(self) -> pl.DataFrame:
        """The rows that your code gave to `offramp.record`, each with its policy, training run and seed."""
        return self.point.records()

    @cached_property
    def curves(self) -> pl.DataFrame:
        """A row for each episode of each training run, of our learners and of agents that give theirs."""
        return summaries.learning_curves(self.point.policies)

    @cached_property
    def summary(self) -> pl.DataFrame:
        return pl.DataFrame(summaries.summary_rows(self.point, self._entries))

    @cached_property
    def delays(self) -> pl.DataFrame:
        """A row for each policy: the delay of finished tasks, percentiles and fairness."""
        return details.delay_rows(self._entries)

    @cached_property
    def classes(self) -> pl.DataFrame:
        """A row for each policy and class of tasks."""
        return details.class_rows(self._entries)

    @property
    def answer(self) -> str:
        least = "" if self.bound is None else f" No policy can cost less than {self.bound:.3g}."
        return verdict.finding(self.runs) + least

    @property
    def ignored(self) -> dict[str, list[str]]:
        return self.point.system.ignored

    @cached_property
    def radio(self) -> Radio:
        return Radio.of(self.point.system)

    @property
    def assumptions(self) -> list[str]:
        return [radio_note([self.radio]), *own_notes([self.point]), *summaries.bound_notes([self.point])]

    @property
    def terms(self) -> str | None:
        return terms_at(self.point).note

    def to_json(self) -> dict[str, Any]:
        bound = summaries.bound_json(self.point)
        assumed = {"radio": self.radio.to_json(), "terms": self.terms, "ignored": self.ignored}
        return {"policies": self._entries, "bound": bound} | assumed | own_json([self.point])

    def rerun(self) -> Rerun:
        return scenario_rerun("compare", [self.point], self.flags, name=self._built_in)

    def tables(self) -> Sequence[Table]:
        seeds, tasks = self.runs["seed"].n_unique(), self._entries[0]["tasks"]
        spread = "one seed" if seeds == 1 else f"{seeds} seeds, with 95 % intervals"
        system, in_range = self.point.system, 100 * np.mean(self.point.in_range_shares)
        is_placed = system.traffic and system.scenario.rsu.sites is None
        placed = ", placed automatically (see rsu.count and rsu.sites)" if is_placed else ""
        note = (
            f"Scenario: {self._scenario_name}. Means per task over {tasks:,} tasks in {spread}. "
            f"RSUs: {system.site_table.height}{placed}; {in_range:.0f} % of the tasks arise in range."
        )
        best = [row for row, is_cheapest in enumerate(summaries.are_cheapest(self._entries)) if is_cheapest]
        tables = [Table(self.summary.drop("tasks"), note=note, best=best), details.delay_table(self.delays)]
        if self.classes.height:
            tables.append(details.class_table(self.classes, self.point))
        limits = [
            {"policy": entry["policy"], "constraint": name, **held}
            for entry in self._entries
            for name, held in entry.get("limits", {}).items()
        ]
        if limits:
            tables.append(
                Table(pl.DataFrame(limits), "Limits", "The share is of the vehicles that kept the limit.")
            )
        return tables

    def sections(self) -> Sequence[Section]:
        point, place = self.point, backdrop_of(self.point.system)
        seeds = AllSeeds(
            runs=self.runs.drop(details.impossible(point)),
            site_load=site_load(point),
            curves=self.curves,
            classes=self.classes,
            bound=self.bound,
            own_cost=point.own.names.get("cost"),
            metrics=list(point.metric_columns.values()),
        )
        return sections(seeds, first_seed(point), place) + coverage_sections(point.system, place)

    def csv_files(self) -> Mapping[str, pl.DataFrame]:
        tasks = {"tasks.csv": self.tasks} if self.flags["save_tasks"] else {}
        if tasks and self.point.system.has_parts:
            tasks["parts.csv"] = self.parts
        others = {"delays.csv": self.delays, "classes.csv": self.classes, "curves.csv": self.curves}
        others["records.csv"] = self.records
        return {"runs.csv": self.runs, **tasks} | {name: own for name, own in others.items() if own.height}

    @cached_property
    def _entries(self) -> list[dict[str, Any]]:
        return summaries.policies_json(self.point)
