"""The benchmark's result: the ranking, and every entry's figures in each scenario."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import polars as pl

from offramp.report.content import Section, Table
from offramp.report.latex import as_latex
from offramp.report.wording import decimals_for
from offramp.runner import Failure
from offramp.studies.benchmark.entries import Entries
from offramp.studies.benchmark.score import can_be_scored, reference_name, references, score_runs
from offramp.studies.grid.points import Point
from offramp.studies.results import ranking, verdict
from offramp.studies.results.rerun import Rerun
from offramp.studies.results.result import Result
from offramp.studies.results.statistics import estimate
from offramp.studies.sweep.axes import SCENARIO
from offramp.studies.sweep.result import Sweep
from offramp.vehicular.policies.parsing import Policy
from offramp.vehicular.scenario.named import BENCHMARK, EDITION

EDITION_SEEDS = 10
MOST_PLACED = 2  # of the entrants behind, in the answer; the ranking has them all


@dataclass(repr=False)
class Benchmark(Result):
    """Entries ranked by one score over some scenarios."""

    entries: Entries
    sweep: Sweep

    title = f"Offloading policies on the benchmark, edition {EDITION}"
    edition = EDITION

    @property
    def names(self) -> list[str]:
        """The scenarios' names or files."""
        return list(self.entries.by_scenario)

    @property
    def failures(self) -> list[Failure]:
        return self.sweep.failures

    @property
    def scenarios(self) -> pl.DataFrame:
        """A row for each scenario and policy: the means of `compare`, with their intervals."""
        return self.sweep.summary

    @property
    def runs(self) -> pl.DataFrame:
        """A row for each scenario, policy, training run and seed."""
        return self.sweep.runs

    @property
    def delays(self) -> pl.DataFrame:
        return self.sweep.delays

    @property
    def classes(self) -> pl.DataFrame:
        return self.sweep.classes

    @property
    def curves(self) -> pl.DataFrame:
        return self.sweep.curves

    @property
    def records(self) -> pl.DataFrame:
        return self.sweep.records

    @cached_property
    def summary(self) -> pl.DataFrame:
        """The ranking. An entry with a failed run comes last, and has no score."""
        scores, grids = ranking.ranking(self._scores), ranking.samples(self._scores, "cost")
        wins = Counter(self.sweep.winners)
        rows = [
            {"policy": label, "clear_wins": wins[label]}
            | (estimate(grids[label]).not_negative().columns("score") if label in grids else {})
            for label in dict.fromkeys([*scores, *(policy.label for policy in self._policies)])
        ]
        ends = dict.fromkeys(("score", "score_low", "score_high"), pl.Float64)
        frame = pl.DataFrame(rows, {"policy": pl.String, **ends, "clear_wins": pl.Int64})
        return frame.select(_rank("score"), pl.all())

    @cached_property
    def grid(self) -> pl.DataFrame:
        """A row for each entry, as ranked, with its mean cost over the mean bound in each scenario."""
        grid = self.summary.select("policy", "score")
        for name, point in self._points.items():
            if can_be_scored(point):
                divisor = estimate(references(point)).mean
                ratios = {label: cost / divisor for label, cost in ranking.ranking(point.runs).items()}
                column = pl.col("policy").replace_strict(ratios, default=None, return_dtype=pl.Float64)
                grid = grid.with_columns(column.alias(f"./{name}" if name in grid.columns else name))
        return grid

    @property
    def answer(self) -> str:
        failed = f" {len(self.failures)} runs failed: their policies have no score." if self.failures else ""
        return self._finding() + failed

    @property
    def ignored(self) -> Mapping[str, Sequence[str]]:
        return self.sweep.ignored

    @property
    def assumptions(self) -> Sequence[str]:
        return self.sweep.assumptions

    @property
    def terms(self) -> str | None:
        return self._contenders.terms

    @property
    def remarks(self) -> list[str]:
        unscored = [name for name, point in self._points.items() if not can_be_scored(point)]
        left_out = f"The score leaves out what has no {self._reference} above zero: {', '.join(unscored)}."
        return [*self._contenders.remarks, *([left_out] if unscored else [])]

    def to_json(self) -> dict[str, Any]:
        whole = self.sweep.to_json()
        scenarios = [{"scenario": point.pop("set")[SCENARIO], **point} for point in whole.pop("points")]
        allocators = {policy.label: policy.allocator_name for policy in self._policies}
        places = [
            {"rank": rank, "policy": policy, "allocator": allocators[policy], "clear_wins": wins}
            | {"score": None if mean is None else {"mean": mean, "low": low, "high": high}}
            for rank, policy, mean, low, high, wins in self.summary.rows()
        ]
        return {"edition": EDITION, "ranking": places, "scenarios": scenarios, **whole, "terms": self.terms}

    def rerun(self) -> Rerun:
        names = ["<file whose path has no comma>" if "," in name else name for name in self.names]
        flags = {"scenarios": ",".join(names), **self.sweep.flags}
        files = [file for point in self.sweep.points for policy in point.policies for file in policy.files]
        inputs = dict.fromkeys([*self.sweep.rerun().inputs, *files])
        return Rerun.of("benchmark", {}, flags, settings={"edition": EDITION}, inputs=inputs)

    def tables(self) -> Sequence[Table]:
        note = (
            f"The score is the geometric mean over the scenarios of cost / {self._reference}, with its 95 % "
            "interval: less is better. A clear win is a significant lead over all others in a scenario."
        )
        standings = Table(self._standings(), "In each scenario", "The rival is the cheapest other.", keys=2)
        with_metrics = [self.sweep.main_table()] if self.sweep.points[0].own.metrics else []
        return [
            Table(self.summary, note=note, keys=2),
            standings,
            *with_metrics,
            *self.sweep.failure_tables(),
        ]

    def sections(self) -> Sequence[Section]:
        from offramp.studies.benchmark import report

        bounds = {
            name: estimate(point.bounds).mean if point.bounds else None
            for name, point in self._points.items()
            if point.in_range_shares
        }
        tables = [self.sweep.main_table(), *self.sweep.detail_tables(), self.sweep.stage_table()]
        return [
            *report.scores(self.summary, self._grid_table(), self._reference),
            report.costs(self.scenarios, bounds),
            *report.learning(self.curves),
            Section("All figures", items=tables),
        ]

    def csv_files(self) -> Mapping[str, pl.DataFrame]:
        return {"grid.csv": self.grid, "scenarios.csv": self.scenarios, **self.sweep.csv_files()}

    def text_files(self) -> Mapping[str, str]:
        return {"grid.tex": as_latex(self._grid_table())}

    def _grid_table(self) -> Table:
        note = f"The mean cost over the mean {self._reference}. The score is their geometric mean."
        shown = self.grid.with_columns(pl.col(pl.Float64).round(2).cast(pl.Decimal(scale=2)))
        return Table(shown, f"Cost over the {self._reference}", note, verbatim=self.names, file="grid.csv")

    def _finding(self) -> str:
        scores = ranking.ranking(self._scores)
        if not scores:
            return "No policy has a score."
        best, *others = scores
        score = f"{scores[best]:.2f} {self._scope()}"
        if not others:
            return f"{best} scores {score}."
        places = {f"in {name}": point.runs for name, point in self._points.items()}
        losses = verdict.heavier_losses(best, others, places)
        if len(tied := ranking.cheapest(scores)) > 1:
            return f"{', '.join(tied[:-1])} and {tied[-1]} tie for the best score, {score}.{losses}"
        saving = 100 * (1 - scores[best] / scores[others[0]])
        lead = f"it costs {saving:.{decimals_for(saving, 2)}f} % less than {others[0]}"
        certainty = verdict.certainty(self._scores, best, others[0])
        ranks = dict(self.summary.select("policy", "rank").rows())
        entrants = [label for label in others[1:] if label in self.entries.entrants]
        behind = (
            f" {label} is number {ranks[label]} of {len(scores)}, "
            f"and costs {100 * (scores[label] / scores[best] - 1):.1f} % more than {best}."
            for label in entrants[:MOST_PLACED]
        )
        return f"{best} has the best score, {score}: {lead}. {certainty}{losses}{''.join(behind)}"

    def _scope(self) -> str:
        """What a score is of. It names the edition only if it compares with the published ones."""
        count = sum(map(can_be_scored, self.sweep.points))
        is_changed = "set" in self.sweep.flags or self.sweep.points[0].own.names
        if {*self.names} == {*BENCHMARK} and not is_changed:
            seeds = self.sweep.flags["seeds"]
            other = "" if seeds == EDITION_SEEDS else f", but on {seeds} and not its {EDITION_SEEDS} seeds"
            return f"over the {count} scenarios of edition {EDITION}{other}"
        changed = "changed " if is_changed else ""
        return f"over {count} {changed}scenarios" if count > 1 else f"in one {changed}scenario"

    def _standings(self) -> pl.DataFrame:
        """The cost, rank and cheapest rival in each scenario of each entrant, or else of the winner."""
        costs = self.scenarios.select(
            SCENARIO,
            "policy",
            _rank("cost").over(SCENARIO),
            "^cost(_low|_high)?$",
            "^loss_rate(_low|_high)?$",
        )
        rivals = costs.select(
            SCENARIO, pl.col("policy").alias("rival"), pl.col("^cost.*$").name.prefix("rival_")
        )
        pairs = costs.join(rivals, on=SCENARIO).filter(pl.col("policy") != pl.col("rival"))
        cheapest = pairs.sort("rival_cost", "rival").unique([SCENARIO, "policy"], keep="first")
        shown = costs.filter(pl.col("policy").is_in(self.entries.entrants or [self.summary["policy"][0]]))
        rival = cheapest.select(SCENARIO, "policy", "^rival.*$")
        return shown.join(rival, on=[SCENARIO, "policy"], how="left", maintain_order="left")

    @property
    def _points(self) -> dict[str, Point]:
        return dict(zip(self.names, self.sweep.points, strict=True))

    @property
    def _reference(self) -> str:
        return reference_name(self.sweep.points[0])

    @property
    def _policies(self) -> list[Policy]:
        return self.sweep.points[0].policies

    @cached_property
    def _contenders(self) -> Sweep:
        """The sweep with only the best of the rules that joined unasked, whose terms would fill a page."""
        joined = [label for label in self.summary["policy"] if label in self.entries.joined]
        return replace(self.sweep, points=[_without(point, joined[1:]) for point in self.sweep.points])

    @cached_property
    def _scores(self) -> pl.DataFrame:
        return score_runs(list(filter(can_be_scored, self.sweep.points)))


def _without(point: Point, labels: Sequence[str]) -> Point:
    policies = [policy for policy in point.policies if policy.label not in labels]
    return replace(
        point, policies=policies, results=[run for run in point.results if run.policy not in labels]
    )


def _rank(column: str) -> pl.Expr:
    """Each row's rank by a column. Those that differ only by rounding share one."""
    return pl.col(column).round_sig_figs(8).rank("min").cast(pl.Int64).alias("rank")
