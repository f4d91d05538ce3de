"""Which policy is best, by how much, and whether that could be chance.

`runs` has a row for each `policy`, `train_seed` (null for rules) and `seed`.
"""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from offramp.report.content import Table
from offramp.report.wording import decimals_for, p_value
from offramp.studies.statistics import Difference, differences


def samples(runs: pl.DataFrame, measure: str) -> dict[str, NDArray[np.float64]]:
    """Each policy's [training runs, seeds] grid of a measure, on the seeds that all its runs have."""
    grids = {}
    for (policy,), rows in runs.group_by("policy", maintain_order=True):
        whole = rows.filter(pl.len().over("seed") == rows["train_seed"].n_unique()).sort("train_seed", "seed")
        if whole.height:
            grids[str(policy)] = whole[measure].to_numpy().reshape(-1, whole["seed"].n_unique())
    return grids


def ranking(runs: pl.DataFrame) -> dict[str, float]:
    """The policies and their mean costs, cheapest first."""
    costs = {policy: float(grid.mean()) for policy, grid in samples(runs, "cost").items()}
    return dict(sorted(costs.items(), key=lambda pair: pair[1]))


def answer(runs: pl.DataFrame) -> str:
    costs = ranking(runs)
    if not costs:
        return "No run finished."
    best, *others = costs
    cost = f"{costs[best]:.{decimals_for(costs[best])}f} per task"
    if not others:
        return f"{best} costs {cost}."
    second = others[0]
    if costs[second] == costs[best]:
        tied = [policy for policy in costs if costs[policy] == costs[best]]
        return f"{', '.join(tied[:-1])} and {tied[-1]} tie for the lowest cost, {cost}."
    saving = 100 * (1 - costs[best] / costs[second])
    finding = f"{best} has the lowest cost, {cost}: {saving:.{decimals_for(saving, 2)}f} % below {second}."
    return f"{finding} {_certainty(runs, best, second)}"


def differences_table(runs: pl.DataFrame) -> Table:
    """Every other policy against the cheapest."""
    rows = [
        {"policy": policy, **gap.estimate.columns("extra_cost"), "p": gap.p}
        | {"significant": None if gap.p is None else gap.significant}
        for policy, gap in _against_best(runs).items()
    ]
    note = (
        "Mean difference per task with its 95 % interval. Two-sided t-tests, paired by seed, with Holm's "
        "correction; for a learned policy each training run counts once."
    )
    return Table(pl.DataFrame(rows), f"Against {next(iter(ranking(runs)))}", note)


def _against_best(runs: pl.DataFrame) -> dict[str, Difference]:
    # After a failed run, only the seeds that all policies have can be paired.
    count = runs.select("policy", "train_seed").n_unique()
    costs = samples(runs.filter(pl.len().over("seed") == count), "cost")
    best, *others = ranking(runs)
    return differences({policy: costs[policy] for policy in others}, costs[best]) if costs else {}


def _certainty(runs: pl.DataFrame, best: str, second: str) -> str:
    gaps = _against_best(runs)
    p = gaps[second].p if gaps else None
    if p is None:
        return "One seed cannot tell whether that is chance."
    evidence = f"p {'' if p < 0.001 else '= '}{p_value(p)}, {runs['seed'].n_unique()} seeds"
    verdict = f"The difference is {'' if gaps[second].significant else 'not '}significant ({evidence})"
    close = [policy for policy, gap in gaps.items() if not gap.significant and policy != second]
    if close:
        verdict += f"; {'that from' if gaps[second].significant else 'nor is that from'} {', '.join(close)}"
        verdict += " is not" if gaps[second].significant else ""
    pair = runs.filter(pl.col("policy").is_in([best, second])).drop_nulls("train_seed")
    if not pair.filter(pl.col("train_seed").n_unique().over("policy") == 1).is_empty():
        return f"{verdict}. With one training run, that speaks of this model and not of its algorithm."
    return f"{verdict}."
