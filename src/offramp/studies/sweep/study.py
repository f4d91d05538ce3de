"""Compare policies over a grid or a list of scenario settings."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from offramp.errors import InputError
from offramp.report.content import Section, Table
from offramp.report.wording import decimals_for
from offramp.runner import Failure, warm_workers
from offramp.studies.grid import details, summaries
from offramp.studies.grid.idle import check_keys
from offramp.studies.grid.jobs import Pool
from offramp.studies.grid.own_model import check_channel, own_json, own_notes
from offramp.studies.grid.points import Point, check_counts, evaluate, train_missing
from offramp.studies.grid.rerunning import policy_flags, scenario_rerun
from offramp.studies.grid.terms import Terms, as_sentence, giving_up_clause, terms_at
from offramp.studies.results import ranking
from offramp.studies.results.radio import Radio, radio_note
from offramp.studies.results.rerun import Rerun, plain
from offramp.studies.results.result import Result
from offramp.studies.sweep.axes import SCENARIO, Axis, cell, checked_axes, combinations, described
from offramp.vehicular.policies.learned import PAPER
from offramp.vehicular.policies.own_parts import OwnParts
from offramp.vehicular.policies.parsing import Policy, parse_policies, with_usual_allocator
from offramp.vehicular.policies.user_files import UserFiles
from offramp.vehicular.scenario.effects import in_effect
from offramp.vehicular.scenario.keys import Scenario
from offramp.vehicular.scenario.named import BUILT_IN, is_named
from offramp.vehicular.scenario.parsing import class_keys, load_scenario
from offramp.vehicular.system.building import build_systems

NAMED_POINTS = 10  # with more, a remark counts them
SEARCHED_POINTS = 5  # with more, the table gets a search box


@warm_workers()
def sweep(
    scenario: Any = BUILT_IN,
    vary: Mapping[str, Iterable[Any]] | None = None,
    policies: Any = None,
    *,
    points: Iterable[Mapping[str, Any]] | None = None,
    seeds: int = 10,
    train_seeds: int = 3,
    episodes: int | None = None,
    observation: str = PAPER,
    set: Mapping[str, Any] | None = None,
    allocator: Any = None,
    cost: Any = None,
    metrics: Any = None,
    channel: Any = None,
    jobs: int | None = None,
    cluster: str | None = None,
) -> "Sweep":
    """`compare` at every combination of the values in `vary`, which maps dotted keys to lists.

    `points` lists settings to visit in place of a full grid; given both, each point is run with each
    combination. The key "scenario" gives a point a scenario of its own.

    Each finished run is stored, so calling again does only what is missing. A run that fails is listed in the
    result's `failures`, and the rest go on.
    """
    check_counts(seeds=seeds, train_seeds=train_seeds, episodes=episodes, jobs=jobs)
    axes = checked_axes(vary, points, set or {})
    loaded = UserFiles()
    chosen = [with_usual_allocator(policy, allocator, loaded) for policy in parse_policies(policies, loaded)]
    own = OwnParts.parse(loaded, cost=cost, channel=channel, metrics=metrics)
    effort = Effort(seeds, train_seeds, episodes, observation)
    return run_sweep(scenario, set or {}, axes, chosen, own, effort, Pool(jobs, cluster))


class Effort(NamedTuple):
    """How each point's policies are trained and evaluated."""

    seeds: int
    train_seeds: int
    episodes: int | None
    observation: str


def run_sweep(
    scenario: Any,
    fixed: Mapping[str, Any],
    axes: list[Axis],
    chosen: list[Policy],
    own: OwnParts,
    effort: Effort,
    pool: Pool,
) -> "Sweep":
    seeds, train_seeds, episodes, observation = effort
    grid = combinations(axes)
    scenarios = [_scenario_at(scenario, fixed, varied) for varied in grid]
    visited = [
        Point(system, list(chosen), label=f"{described(varied)}: ", own=own)
        for system, varied in zip(build_systems(scenarios), grid, strict=True)
    ]
    name, classes = scenario if is_named(scenario) else BUILT_IN, class_keys(scenario, fixed)
    flags: dict[str, Any] = {}
    for axis in axes:
        flags.setdefault(axis.flag, []).extend(axis.arguments())
    flags |= policy_flags(chosen, *effort) | own.flags
    check_channel(visited)
    check_keys(visited, [key for axis in axes for key in axis.keys])
    train_missing(visited, train_seeds, episodes, pool, seeds=seeds, observation=observation)
    evaluate(visited, seeds, pool, is_stored=True)
    result = Sweep(axes, grid, visited, flags, name, classes)
    if all(point.runs.is_empty() for point in visited):
        raise result.failures[0].exception if result.failures else InputError("no task arrived in any run")
    return result


def _scenario_at(scenario: Any, fixed: Mapping[str, Any] | None, varied: dict[str, Any]) -> Scenario:
    keys = dict(varied)
    if SCENARIO in keys and not (isinstance(scenario, str) and scenario == BUILT_IN):
        raise InputError("each point names its own scenario, so give none beside them")
    return load_scenario(keys.pop(SCENARIO, scenario), fixed, keys)


@dataclass(repr=False)
class Sweep(Result):
    axes: list[Axis]
    grid: list[dict[str, Any]]
    points: list[Point]
    flags: dict[str, Any]
    name: str  # of the built-in scenario that the keys change
    class_keys: dict[str, Any]

    title = "Offloading policies over a grid of settings"

    @property
    def failures(self) -> list[Failure]:
        return [failure for point in self.points for failure in point.failures]

    @cached_property
    def summary(self) -> pl.DataFrame:
        return self._with_keys(self._summaries)

    @property
    def runs(self) -> pl.DataFrame:
        """A row for each point, policy, training run and seed."""
        return self._with_keys([summaries.run_table(point) for point in self.points])

    @cached_property
    def delays(self) -> pl.DataFrame:
        """A row for each point and policy: the delay of finished tasks, percentiles and fairness."""
        return self._with_keys(list(map(details.delay_rows, self._entries)))

    @cached_property
    def classes(self) -> pl.DataFrame:
        """A row for each point, policy and class of tasks."""
        return self._with_keys(list(map(details.class_rows, self._entries)))

    @property
    def curves(self) -> pl.DataFrame:
        """A row for each point, and each episode of each training run that has curves."""
        return self._with_keys([summaries.learning_curves(point.policies) for point in self.points])

    @cached_property
    def records(self) -> pl.DataFrame:
        """The rows that your code gave to `offramp.record`, each with its point, policy and run."""
        return self._with_keys([point.records(self._keys.columns) for point in self.points])

    @property
    def answer(self) -> str:
        failed = f" {len(self.failures)} runs failed and are left out." if self.failures else ""
        return self._finding() + failed

    @property
    def ignored(self) -> dict[str, list[str]]:
        return summaries.ignored_columns(self.points)

    @cached_property
    def radios(self) -> list[Radio]:
        """One for each point."""
        return [Radio.of(point.system) for point in self.points]

    @property
    def assumptions(self) -> list[str]:
        return [radio_note(self.radios), *own_notes(self.points), *summaries.bound_notes(self.points)]

    @property
    def terms(self) -> str | None:
        return " ".join(self.remarks) or None

    @property
    def remarks(self) -> list[str]:
        given_up = [terms.given_up for terms in self._terms if terms.given_up.shares]
        at_all_points = [giving_up_clause(given_up)] if given_up else []
        places: dict[str, list[str]] = {}
        for varied, terms in zip(self.grid, self._terms, strict=True):
            for difference in terms.differences + (at_all_points if terms.given_up.shares else []):
                places.setdefault(difference, []).append(described(varied).removeprefix(f"{SCENARIO} = "))
        by_place: dict[str, list[str]] = {}
        for difference, own in places.items():
            by_place.setdefault(self._where(own), []).append(difference)
        return [as_sentence(found, self._terms[0].is_contest) + where for where, found in by_place.items()]

    def to_json(self) -> dict[str, Any]:
        points = [
            {"set": {key: plain(value) for key, value in varied.items()}, "policies": entries}
            | {"bound": summaries.bound_json(point), "radio": radio.to_json(), "terms": terms.note}
            for varied, point, entries, radio, terms in zip(
                self.grid, self.points, self._entries, self.radios, self._terms, strict=True
            )
        ]
        return {
            "points": points,
            "terms": self.terms,
            "failures": self._failure_rows(),
            "ignored": self.ignored,
            **own_json(self.points),
        }

    def rerun(self) -> Rerun:
        own = [varied.get(SCENARIO) for varied in self.grid]
        files = [source for source in own if isinstance(source, str | Path) and not is_named(source)]
        return scenario_rerun(
            "sweep", self.points, self.flags, self.grid, files, name=self.name, classes=self.class_keys
        )

    def tables(self) -> Sequence[Table]:
        return [self.main_table(), *self.detail_tables(), *self.failure_tables()]

    def main_table(self) -> Table:
        cheapest = [flag for entries in self._entries for flag in summaries.are_cheapest(entries)]
        return Table(
            self.summary.drop("tasks"),
            note="Means per task, with 95 % intervals.",
            keys=self._keys.width + 1,
            best={row for row, is_cheapest in enumerate(cheapest) if is_cheapest},
            search=len(self.points) > SEARCHED_POINTS,
        )

    def detail_tables(self) -> list[Table]:
        keys = self._keys.width + 1
        by_class = [details.class_table(self.classes, self.points[0], keys)] if self.classes.height else []
        return [details.delay_table(self.delays, keys), *by_class]

    def stage_table(self) -> Table:
        stages = self._with_keys(list(map(details.stage_rows, self.points)))
        return details.stage_table(stages, self.points, self._keys.width + 1)

    def failure_tables(self) -> list[Table]:
        if not self.failures:
            return []
        by_cause = pl.DataFrame(self._failure_rows()).group_by("cause", maintain_order=True)
        rows = by_cause.agg(first_run=pl.first("run"), runs=pl.len()).select("first_run", "runs", "cause")
        return [Table(rows, "Failed runs")]

    def sections(self) -> Sequence[Section]:
        from offramp.studies.sweep.report import axis_section

        findings = [
            {"point": described(varied), "clear_winner": winner, "finding": ranking.finding(point.runs)}
            | {"lower_bound": (summaries.bound_json(point) or {}).get("mean")}
            for varied, point, winner in zip(self.grid, self.points, self.winners, strict=True)
        ]
        note = "A finding takes its point alone. A clear winner's lead also holds with all points counted."
        frame = pl.DataFrame(findings, infer_schema_length=None)
        table = Table(frame.drop("lower_bound") if self.points[0].own.names else frame, note=note)
        metrics = self.points[0].metric_columns.values()
        along = [axis_section(self.axes, place, self._summaries, metrics) for place in range(len(self.axes))]
        stages = Section("Time and losses", items=[self.stage_table()])
        return [*along, Section("The best policy at each point", items=[table]), stages]

    def csv_files(self) -> Mapping[str, pl.DataFrame]:
        files = {"runs.csv": self.runs, "delays.csv": self.delays, "classes.csv": self.classes}
        files |= {"curves.csv": self.curves, "records.csv": self.records}
        return {name: frame for name, frame in files.items() if frame.height}

    def _where(self, points: list[str]) -> str:
        if len(points) == len(self.points):
            return ""
        if len(points) > NAMED_POINTS:
            return f" That holds at {len(points):,} of {len(self.points):,} points."
        return f" That holds for {'; '.join(points)}."

    @cached_property
    def _terms(self) -> list[Terms]:
        return list(map(terms_at, self.points))

    def _finding(self) -> str:
        count, costs = len(self.points), self.summary["cost"].sort()
        if len(self.points[0].policies) == 1:
            low, high = (f"{cost:.{decimals_for(cost)}f}" for cost in (costs[0], costs[-1]))
            return (
                f"{self.summary['policy'][0]} costs from {low} to {high} per task over {len(costs):,} points."
            )
        wins = Counter(filter(None, self.winners))
        if not wins:
            return f"No policy is significantly the cheapest at any of the {count:,} points: try more seeds."
        (winner, won), *others = wins.most_common()
        rest = "".join(f", {other} at {times:,}" for other, times in others)
        unclear = f" At the other {left:,}, no lead is significant." if (left := count - wins.total()) else ""
        return (
            f"The cheapest policy is {winner} at {won:,} of {count:,} points{rest}.{unclear}{self._losses()}"
        )

    def _losses(self) -> str:
        """Of each policy, at the points where it is the cheapest."""
        won: dict[str, dict[str, pl.DataFrame]] = {}
        rivals: dict[str, Counter[str]] = {}  # the sums of their places behind it
        for varied, point, winner in zip(self.grid, self.points, self.winners, strict=True):
            if winner:
                best, *others = ranking.ranking(point.runs)
                won.setdefault(best, {})[f"at {described(varied)}"] = point.runs
                rivals.setdefault(best, Counter()).update({one: at for at, one in enumerate(others, 1)})
        return "".join(
            ranking.heavier_losses(best, sorted(rivals[best], key=rivals[best].__getitem__), places)
            for best, places in won.items()
        )

    @cached_property
    def winners(self) -> list[str | None]:
        return ranking.clear_winners([point.runs for point in self.points])

    @cached_property
    def _keys(self) -> pl.DataFrame:
        """A row for each point. Where it leaves a key as the scenario has it, that value stands."""
        names = [key for axis in self.axes for key in axis.keys]
        settings = [
            varied if len(varied) == len(names) else in_effect(point.system.scenario) | varied
            for varied, point in zip(self.grid, self.points, strict=True)
        ]
        keys = pl.DataFrame({key: [cell(own.get(key)) for own in settings] for key in names}, strict=False)
        return keys.rename({"allocator": "scenario.allocator"}, strict=False)  # a policy may override it

    def _with_keys(self, frames: list[pl.DataFrame]) -> pl.DataFrame:
        places = [place for place, frame in enumerate(frames) for _ in range(frame.height)]
        if not places:
            return pl.DataFrame()
        rows = pl.concat((frame for frame in frames if frame.height), how="diagonal_relaxed")
        return self._keys[places].hstack(rows)

    @cached_property
    def _summaries(self) -> list[pl.DataFrame]:
        return list(map(pl.DataFrame, map(summaries.summary_rows, self.points, self._entries)))

    def _failure_rows(self) -> list[dict[str, str]]:
        return [{"run": failure.label, "cause": failure.cause} for failure in self.failures]

    @cached_property
    def _entries(self) -> list[list[dict[str, Any]]]:
        return [summaries.policies_json(point) for point in self.points]
