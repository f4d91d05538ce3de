"""A sweep's runs, in words, tables and files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from offramp.report.content import Section, Table
from offramp.runner import Failure
from offramp.studies.grid import details, summaries
from offramp.studies.grid.own_model import own_json, own_notes
from offramp.studies.grid.points import Point
from offramp.studies.grid.rerunning import scenario_rerun
from offramp.studies.grid.terms import Terms, as_sentence, giving_up_clause, terms_at
from offramp.studies.results import ranking, verdict
from offramp.studies.results.radio import Radio, radio_note
from offramp.studies.results.rerun import Rerun, plain
from offramp.studies.results.result import Result
from offramp.studies.sweep.axes import SCENARIO, Axis, cell, described
from offramp.studies.sweep.headline import headline, heavier_losses
from offramp.studies.sweep.report import axis_section
from offramp.vehicular.scenario.effects import in_effect
from offramp.vehicular.scenario.named import is_named

NAMED_POINTS = 10  # with more, a remark counts them
SEARCHED_POINTS = 5  # with more, the table gets a search box


@dataclass(repr=False)
class Sweep(Result):
    """What `sweep` returns."""

    axes: list[Axis]
    grid: list[dict[str, Any]]  # the keys that each point varies
    points: list[Point]
    flags: dict[str, Any]
    name: str  # of the built-in scenario that the keys change
    class_keys: dict[str, Any]
    _scenario_name: str = ""  # none if each point has its own

    @property
    def title(self) -> str:
        return f"Offloading policies over settings of {self._scenario_name or 'several scenarios'}"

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
        points = zip(self.grid, self.points, self.winners, strict=True)
        won = {described(varied): point.runs for varied, point, winner in points if winner}
        return headline([point.runs for point in self.points], self.winners) + heavier_losses(won) + failed

    @property
    def ignored(self) -> dict[str, list[str]]:
        return summaries.ignored_columns(self.points)

    @cached_property
    def radios(self) -> list[Radio]:
        """Each point's radio."""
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

    def page_tables(self) -> Sequence[Table]:
        return [self.main_table(), *self.failure_tables()]

    def main_table(self) -> Table:
        cheapest = [flag for entries in self._entries for flag in summaries.are_cheapest(entries)]
        frame, note = self.summary.drop("tasks"), "Means per task, with 95 % intervals."
        if frame["allocator"].n_unique() == 1:
            frame, note = frame.drop("allocator"), f"{note} The allocator is {frame['allocator'][0]}."
        return Table(
            frame,
            note=note,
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
        findings = [
            {"clear_winner": winner, "finding": verdict.finding(point.runs)}
            | {"lower_bound": (summaries.bound_json(point) or {}).get("mean")}
            for point, winner in zip(self.points, self.winners, strict=True)
        ]
        note = "A finding takes its point alone. A clear winner's lead also holds with all points counted."
        frame = self._keys.hstack(pl.DataFrame(findings, infer_schema_length=None))
        frame = frame.drop("lower_bound") if self.points[0].own.names else frame
        table = Table(frame, note=note, keys=self._keys.width)
        metrics = self.points[0].metric_columns.values()
        along = [axis_section(self.axes, place, self._summaries, metrics) for place in range(len(self.axes))]
        stages = Section("In more detail", items=[*self.detail_tables(), self.stage_table()])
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
