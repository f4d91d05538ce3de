"""Which policy is best, by how much, and whether that could be chance.

`runs` has a row for each `policy`, `train_seed` (null for rules) and `seed`.
"""

import math
from collections.abc import Sequence
from itertools import combinations

import numpy as np
import polars as pl
from numpy.typing import NDArray

from offramp.report.content import Table
from offramp.studies.results.statistics import (
    CONFIDENCE,
    Difference,
    corrected,
    difference,
    holm,
)


def samples(runs: pl.DataFrame, measure: str) -> dict[str, NDArray[np.float64]]:
    """Each policy's [training runs, seeds] grid of a measure, on the seeds that all its runs have."""
    # In plain Python, since a sweep calls this for thousands of small tables.
    by_policy: dict[str, dict[int, dict[int, float]]] = {}
    columns = (runs[name].to_list() for name in ("policy", "train_seed", "seed", measure))
    for policy, train_seed, seed, value in zip(*columns, strict=True):
        by_policy.setdefault(policy, {}).setdefault(train_seed or 0, {})[seed] = value
    grids = {}
    for policy, own in by_policy.items():
        if seeds := sorted(set.intersection(*map(set, own.values()))):
            grids[policy] = np.array([[own[run][seed] for seed in seeds] for run in sorted(own)], np.float64)
    return grids


def ranking(runs: pl.DataFrame) -> dict[str, float]:
    """The policies and their mean costs, cheapest first."""
    costs = {policy: float(grid.mean()) for policy, grid in samples(runs, "cost").items()}
    return dict(sorted(costs.items(), key=lambda pair: pair[1]))


def cheapest(costs: dict[str, float]) -> list[str]:
    """The first of a `ranking`, and those that differ from it only by rounding."""
    return [policy for policy, cost in costs.items() if math.isclose(cost, min(costs.values()), rel_tol=1e-7)]


def clear_winners(points: Sequence[pl.DataFrame]) -> list[str | None]:
    """Each point's policy whose lead over every other is significant, or those that tie for such a lead.

    Among many points some leads would pass by chance, so Holm's correction is applied across them too.
    """
    leads = list(map(_lead, points))
    p_values = holm([p for _, p in leads])
    return [name if p < 1 - CONFIDENCE else None for (name, _), p in zip(leads, p_values, strict=True)]


def _lead(runs: pl.DataFrame) -> tuple[str, float]:
    """The cheapest policy's name, and the p-value of its least certain lead."""
    tied, gaps = cheapest(ranking(runs)), against_best(runs)
    p_values = [1.0 if gap.p is None else gap.p for policy, gap in gaps.items() if policy not in tied]
    name = " and ".join(tied)
    return f"{name} (a tie)" if len(tied) > 1 else name, max(p_values, default=0.0 if gaps else 1.0)


def differences_table(runs: pl.DataFrame) -> Table:
    """The table of every other policy's cost against the cheapest's."""
    rows = [
        {"policy": policy, **gap.estimate.columns("extra_cost"), "p": gap.p}
        | {"significant": None if gap.p is None else gap.significant}
        for policy, gap in against_best(runs).items()
    ]
    note = (
        "Mean difference per task with its 95 % interval. Two-sided t-tests, paired by seed, with Holm's "
        "correction over all pairs of policies; for a learned policy each training run counts once."
    )
    return Table(pl.DataFrame(rows), f"Against {next(iter(ranking(runs)))}", note)


def paired(runs: pl.DataFrame) -> pl.DataFrame:
    """The runs on the seeds that all policies have, which after a failure are not all."""
    run_count = len(set(zip(runs["policy"], runs["train_seed"], strict=True)))
    return (
        runs
        if run_count * runs["seed"].n_unique() == runs.height
        else runs.filter(pl.len().over("seed") == run_count)
    )


def against_best(runs: pl.DataFrame) -> dict[str, Difference]:
    """Each other policy's cost less the cheapest's."""
    costs = samples(paired(runs), "cost")
    if not costs:
        return {}
    # The best is picked after the fact, so any pair might have been tested: all count in the correction.
    best, *others = policies = ranking(runs)
    family = {(low, high): difference(costs[high], costs[low]) for low, high in combinations(policies, 2)}
    gaps = corrected(family)
    return {policy: gaps[best, policy] for policy in others}
