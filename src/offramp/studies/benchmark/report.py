"""The sections of the benchmark's page: the score, the costs in each scenario and the learning curves."""

from collections.abc import Mapping

import polars as pl

from offramp.report import charts
from offramp.report.content import Figure, Section, Table
from offramp.studies.compare.report import mean_curves
from offramp.studies.sweep.axes import SCENARIO
from offramp.vehicular.scenario.named import description_of, is_named

CURVE_TITLES = {"greedy_cost": "Cost of the greedy policy", "reward": "Training reward"}


def scores(ranking: pl.DataFrame, grid: Table, reference: str) -> list[Section]:
    """The grid and the scores, if any entry has one. `reference` names what a score of 1 stands for."""
    if (scored := ranking.drop_nulls("score")).is_empty():
        return []
    score = charts.bars(scored, "policy", "score", levels={reference.capitalize(): 1})
    note = "The ratio of two scores is the geometric mean of the ratios of their policies' costs."
    return [Section("Score", items=[grid, Figure("score", "Score over all scenarios", score, note)])]


def costs(scenarios: pl.DataFrame, bounds: Mapping[str, float | None]) -> Section:
    """A chart for each scenario that ran, which are the keys of `bounds`."""
    figures = []
    for name, bound in bounds.items():
        own = scenarios.filter(scenario=name).sort("cost", maintain_order=True)
        bars = charts.bars(own, "policy", "cost", levels={} if bound is None else {"Lower bound": bound})
        note = description_of(name) if is_named(name) else ""
        figures.append(Figure(f"cost-{name}", "Cost per task", bars, note, subject=name))
    return Section("In each scenario", "Whiskers are 95 % intervals.", figures)


def learning(curves: pl.DataFrame) -> list[Section]:
    """Each scenario's learning curves. Rewards differ between learners, so they stand in only for a cost."""
    if curves.is_empty():
        return []
    figures = []
    has_costs = pl.col("greedy_cost").is_not_null().any().over("policy")
    for (name,), own in curves.group_by(SCENARIO, maintain_order=True):
        for measure, rows in (("greedy_cost", own.filter(has_costs)), ("reward", own.filter(~has_costs))):
            if (means := mean_curves(rows, measure, "policy")).height:
                lines = charts.lines(means, "episode", measure, "policy", log_y=measure == "greedy_cost")
                figures.append(Figure(f"{measure}-{name}", CURVE_TITLES[measure], lines, subject=name))
    return (
        [Section("Learning", "Means over the training runs, with 95 % intervals.", figures)]
        if figures
        else []
    )
