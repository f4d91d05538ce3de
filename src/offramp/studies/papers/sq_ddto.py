"""Figures 3-12 of the SQ-DDTO paper, and its claims."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl

from offramp.report import charts
from offramp.report.content import Figure, Section, Table
from offramp.studies.compare.report import mean_curves
from offramp.studies.grid import summaries
from offramp.studies.grid.jobs import Pool
from offramp.studies.grid.points import check_counts
from offramp.studies.papers import sq_ddto_claims
from offramp.studies.papers.sq_ddto_experiments import (
    BASELINES,
    FULL,
    QUICK,
    RANGE,
    RATE,
    RULES,
    SWEPT,
    VEHICLES,
    Experiments,
    run_experiments,
)
from offramp.studies.results.result import Rerun, Result
from offramp.vehicular.policies.parsing import Policy

AXES = {VEHICLES: "Vehicles", RATE: "Tasks a second per vehicle", RANGE: "RSU range (m)"}


def reproduce_sq_ddto(*, quick: bool, jobs: int | None, cluster: str | None) -> "SqDdtoReproduction":
    check_counts(jobs=jobs)
    return SqDdtoReproduction(run_experiments(QUICK if quick else FULL, Pool(jobs, cluster)))


@dataclass(repr=False)
class SqDdtoReproduction(Result):
    """The result of `reproduce sq-ddto`."""

    experiments: Experiments

    title = "SQ-DDTO reproduced"

    @cached_property
    def summary(self) -> pl.DataFrame:
        return sq_ddto_claims.claims(self.experiments)

    @property
    def answer(self) -> str:
        stable = self._stability.row(0, named=True)
        finding = (
            f"{self.summary['reproduced'].sum()} of {self.summary.height} claimed savings reproduce. "
            f"SQ-DDTO is stable from episode {stable['median_episode']} in the median run; the paper says "
            f"{sq_ddto_claims.STABLE_BY_EPISODE}."
        )
        if self.experiments.budget == QUICK:
            return f"A quick run of {QUICK.episodes} episodes, too short to judge the paper. {finding}"
        return finding

    def to_json(self) -> dict[str, Any]:
        tables = {"claims": self.summary, "stability": self._stability, "ablation": self._ablation}
        return self.experiments.budget._asdict() | {name: frame.to_dicts() for name, frame in tables.items()}

    def rerun(self) -> Rerun:
        budget = self.experiments.budget
        return Rerun.of(
            "reproduce",
            {"paper": "sq-ddto"},
            {"quick": budget == QUICK},
            settings=budget._asdict() | {"swept": SWEPT},
        )

    def tables(self) -> Sequence[Table]:
        claims = (
            "SQ-DDTO's saving, with a 95 % interval: cost and energy at figure 11's rates, loss at figure "
            "12's ranges. Reproduced means at least the paper's share, and significantly above zero."
        )
        stable = (
            "Stable: all later greedy evaluations are within 5 % of the final one. Over the training runs."
        )
        gain = (
            "Means over 10 to 50 vehicles. The saving is SQ-DDTO's, as a share of the row's cost. Whole band "
            "reads eqs. 9 and 13 literally, for SQ-DDTO too: each transfer has all of the band."
        )
        return [
            Table(self.summary, "Claims", claims),
            Table(self._stability, "Stable from", stable),
            Table(self._ablation, "Where the gain comes from", gain),
        ]

    def sections(self) -> Sequence[Section]:
        runs = self.experiments
        learning = [
            _curve(3, "Training reward", runs.convergence, "reward", "Policy"),
            _curve(3, "Cost of the greedy policy", runs.convergence, "greedy_cost", "Policy"),
            _curve(4, "Training loss", runs.convergence, "loss", "Policy"),
            _curve(5, "Reward by learning rate", runs.learning_rates, "reward", "Learning rate"),
            _curve(
                5,
                "Greedy cost by learning rate",
                runs.learning_rates,
                "greedy_cost",
                "Learning rate",
            ),
            _curve(6, "Reward by discount factor", runs.discounts, "reward", "Discount factor"),
            _curve(6, "Greedy cost by discount factor", runs.discounts, "greedy_cost", "Discount factor"),
        ]
        rules = [
            self._against(number, VEHICLES, measure, RULES)
            for number, measure in (
                (7, "delay_s"),
                (8, "cost"),
                (8, "energy_j"),
                (9, "loss_rate"),
            )
        ]
        learned = [
            self._against(10, VEHICLES, "delay_s", BASELINES),
            self._against(11, RATE, "cost", BASELINES),
            self._against(11, RATE, "energy_j", BASELINES),
            self._against(12, RANGE, "loss_rate", BASELINES),
        ]
        whiskers = (
            "Whiskers are 95 % intervals over training runs and seeds. All policies use the sqp allocator."
        )
        return [
            Section("Learning", "The training reward mostly shows exploration falling.", learning),
            Section("Against the rules", whiskers, rules),
            Section("Against the learned baselines", whiskers, learned),
        ]

    def csv_files(self) -> Mapping[str, pl.DataFrame]:
        return {"points.csv": self._points, "ablation.csv": self._ablation, "stability.csv": self._stability}

    def _against(self, number: int, key: str, measure: str, others: Sequence[str]) -> Figure:
        shown = self._points.filter(pl.col("policy").is_in(["sq-ddto", *others]), key=key)
        lines = charts.lines(shown.rename({"value": AXES[key]}), AXES[key], measure, "policy")
        return _figure(number, summaries.MEASURES[measure], lines)

    @cached_property
    def _points(self) -> pl.DataFrame:
        return pl.DataFrame(
            [
                {"key": key, "value": float(value), **row}
                for key, points in self.experiments.points.items()
                for value, point in zip(SWEPT[key], points, strict=True)
                for row in summaries.summary_rows(point, summaries.policies_json(point))
            ]
        )

    @cached_property
    def _stability(self) -> pl.DataFrame:
        return sq_ddto_claims.stability(self.experiments)

    @cached_property
    def _ablation(self) -> pl.DataFrame:
        return sq_ddto_claims.sources_of_gain(self.experiments)


def _curve(number: int, title: str, policies: list[Policy], measure: str, series: str) -> Figure:
    curves = mean_curves(summaries.learning_curves(policies).rename({"policy": series}), measure, series)
    return _figure(number, title, charts.lines(curves, "episode", measure, series, log_y=measure == "loss"))


def _figure(number: int, title: str, chart: Any) -> Figure:
    return Figure(f"figure-{number} {title.lower()}", f"Figure {number}: {title}", chart)
