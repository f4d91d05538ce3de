"""One figure for a policy over many scenarios: the geometric mean of its cost over the lower bound.

A user's cost or channel has no bound, so the cheapest policy of each scenario takes its place.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl

from offramp.studies.grid.points import Point
from offramp.studies.results.ranking import ranking, samples

_SCHEMA = {"policy": pl.String, "train_seed": pl.Int64, "seed": pl.Int64, "cost": pl.Float64}


def can_be_scored(point: Point) -> bool:
    divisors = references(point)
    return len(divisors) == point.runs["seed"].n_unique() and sum(divisors) > 0


def reference_name(point: Point) -> str:
    return "least cost" if point.own.names else "lower bound"


def references(point: Point) -> list[float]:
    """What each seed's cost is divided by."""
    if not point.own.names or not (costs := ranking(point.runs)):
        return point.bounds
    return list(samples(point.runs, "cost")[next(iter(costs))].mean(axis=0))


def score_runs(points: Sequence[Point]) -> pl.DataFrame:
    """The score in the form of runs, so that it has the intervals and tests of any cost.

    A row holds the score, moved by the first-order effect of its seed and training run on the scenarios'
    means (the delta method). So a policy's rows average to its score. One with a run missing has no rows.
    """
    if not points:
        return pl.DataFrame(schema=_SCHEMA)
    costs = [samples(point.runs, "cost") for point in points]
    seeds = [point.runs["seed"].unique().sort().to_numpy() for point in points]
    divisors = [np.array(references(point)) for point in points]
    all_seeds = np.unique(np.concatenate(seeds))
    rows = []
    for policy in points[0].policies:
        shapes = [(len(policy.deciders), len(own)) for own in seeds]
        if [np.shape(own.get(policy.label, ())) for own in costs] != shapes:
            continue
        ratios, effects = [], np.zeros((len(policy.deciders), len(all_seeds)))
        for bounds, own_costs, own_seeds in zip(divisors, costs, seeds, strict=True):
            grid = own_costs[policy.label]
            ratios.append(grid.mean() / bounds.mean())
            effect = grid / grid.mean() - bounds / bounds.mean()
            effects[:, all_seeds.searchsorted(own_seeds)] += effect * len(all_seeds) / len(own_seeds)
        scores = np.exp(np.log(ratios).mean()) * (1 + effects / len(points))
        rows += [
            (policy.label, policy.train_seed(run), all_seeds[place], score)
            for (run, place), score in np.ndenumerate(scores)
        ]
    return pl.DataFrame(rows, _SCHEMA, orient="row")
