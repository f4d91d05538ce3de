"""The SQ-DDTO paper's claims beside what its experiments gave here."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from offramp.learning.model import Model
from offramp.studies.grid.points import Point
from offramp.studies.papers.sq_ddto_experiments import (
    ABLATIONS,
    BASELINES,
    OURS,
    RANGE,
    RATE,
    RULES,
    VEHICLES,
    Experiments,
)
from offramp.studies.results.ranking import samples
from offramp.studies.results.statistics import difference, estimate

COST_CLAIMS = {"dqn": 0.251, "ddqn": 0.1667, "ddpg": 0.1667}
LOSS_CLAIMS = {"dqn": 0.3706, "ddqn": 0.102, "ddpg": 0.3478}
STABLE_BY_EPISODE = 250
STABLE_WITHIN = 0.05


def mean_over(points: list[Point], measure: str) -> dict[str, NDArray[np.float64]]:
    """Each policy's [training runs, seeds] grid, averaged over the points of a figure."""
    grids = [samples(point.runs, measure) for point in points]
    return {policy: np.mean([grid[policy] for grid in grids], axis=0) for policy in grids[0]}


def claims(experiments: Experiments) -> pl.DataFrame:
    """The paper's claimed savings beside ours.

    Cost is the mean over figure 11's arrival rates, and loss that over figure 12's ranges.
    """
    rows = []
    for word, measure, key, claimed in (
        ("cost", "cost", RATE, COST_CLAIMS),
        ("energy", "energy_j", RATE, COST_CLAIMS),
        ("loss", "loss_rate", RANGE, LOSS_CLAIMS),
    ):
        grids = mean_over(experiments.points[key], measure)
        for baseline in BASELINES:
            for label in (baseline, f"{baseline}@equal"):
                saving = _saving(grids["sq-ddto"], grids[label])
                holds = saving["saving_share"] >= claimed[baseline] and saving["saving_share_low"] > 0
                claim = {"claim": f"{word} below {label}", "paper_share": claimed[baseline]}
                rows.append(claim | saving | {"reproduced": bool(holds)})
    return pl.DataFrame(rows)


def stability(experiments: Experiments) -> pl.DataFrame:
    """From which episode on the greedy evaluations stay within 5 % of the final one."""
    rows = []
    for policy in experiments.convergence:
        episodes = [_stable_from(model) for model in policy.deciders if isinstance(model, Model)]
        is_claimed = policy.label == "sq-ddto" and experiments.budget.episodes > STABLE_BY_EPISODE
        rows.append(
            {
                "policy": policy.label,
                "median_episode": int(np.median(episodes)),
                "latest_episode": max(episodes),
            }
            | {"reproduced": bool(np.median(episodes) <= STABLE_BY_EPISODE) if is_claimed else None}
        )
    return pl.DataFrame(rows)


def sources_of_gain(experiments: Experiments) -> pl.DataFrame:
    """Every policy's means over 10 to 50 vehicles, and the share of its cost that `sq-ddto` saves."""
    others = [label for name in (*BASELINES, *RULES) for label in (name, f"{name}@equal")]
    rows = _means_and_savings(experiments.points[VEHICLES], [*ABLATIONS, *others, *OURS])
    literal = _means_and_savings(experiments.whole_band, [*BASELINES, *RULES])
    return pl.DataFrame([*rows, *(row | {"policy": f"{row['policy']}, whole band"} for row in literal)])


def _means_and_savings(points: list[Point], others: list[str]) -> list[dict[str, Any]]:
    grids = {measure: mean_over(points, measure) for measure in ("cost", "energy_j", "loss_rate")}
    rows = []
    for label in ("sq-ddto", *others):
        row: dict[str, Any] = {"policy": label}
        for measure, grid in grids.items():
            row |= estimate(grid[label]).columns(measure)
        rows.append(
            row | ({} if label == "sq-ddto" else _saving(grids["cost"]["sq-ddto"], grids["cost"][label]))
        )
    return rows


def _saving(own: NDArray[np.float64], other: NDArray[np.float64]) -> dict[str, Any]:
    return difference(other / other.mean(), own / other.mean()).estimate.columns("saving_share")


def _stable_from(model: Model) -> int:
    costs = np.array(model.curves.evaluation)
    unsettled = np.flatnonzero(np.abs(costs - costs[-1]) > STABLE_WITHIN * costs[-1])
    return model.curves.evaluated_episodes[unsettled[-1] + 1 if len(unsettled) else 0]
