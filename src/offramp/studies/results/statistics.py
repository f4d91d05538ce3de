"""Intervals and tests over seeds and training runs.

A sample is one value per seed, or for a learned policy a grid of [training runs, seeds].
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

CONFIDENCE = 0.95
ROUNDING = 1e-12  # of two means; a smaller difference is none
Name = TypeVar("Name")


@dataclass(frozen=True)
class Estimate:
    """A mean and its 95 % interval, which one value alone does not have."""

    mean: float
    low: float | None
    high: float | None

    def columns(self, name: str) -> dict[str, float | None]:
        """The estimate as cells of a summary table."""
        return {name: self.mean, f"{name}_low": self.low, f"{name}_high": self.high}

    def not_negative(self) -> "Estimate":
        """The estimate with its interval cut at zero, for a measure that cannot be negative."""
        return self if self.low is None else Estimate(self.mean, max(0.0, self.low), self.high)

    def at_most(self, limit: float) -> "Estimate":
        return self if self.high is None else Estimate(self.mean, self.low, min(limit, self.high))


@dataclass(frozen=True)
class Difference:
    """The estimate of a difference, and the test of whether it is zero."""

    estimate: Estimate
    p: float | None  # two-sided; None where nothing was repeated

    @property
    def significant(self) -> bool:
        return self.p is not None and self.p < 1 - CONFIDENCE


def estimate(sample: ArrayLike) -> Estimate:
    """The mean with its t interval. That of a grid includes the spread of both training runs and seeds."""
    grid = _grid(sample)
    return _test(grid.mean(axis=0), [grid]).estimate


def partial_estimate(sample: ArrayLike) -> Estimate | None:
    """The estimate of a measure that is NaN in some runs.

    Those take their seed's mean, and a seed with no value is left out.
    """
    grid = _grid(sample)
    if (is_missing := np.isnan(grid)).all():
        return None
    if is_missing.any():
        grid = grid[~is_missing.all(axis=1)][:, ~is_missing.all(axis=0)]
        grid = np.where(np.isnan(grid), np.nanmean(grid, axis=0), grid)
    return estimate(grid)


def share_estimate(sample: ArrayLike, trials: float) -> Estimate:
    """The estimate of a share, such as the loss rate, seen over `trials` tasks in all the seeds.

    Losses come in bursts, which the t interval allows for. But it vanishes where the seeds happen to agree,
    as when none has a loss, so it is widened to the binomial interval wherever that reaches further.
    """
    spread = estimate(sample)
    if spread.low is None or spread.high is None:
        return spread
    low, high = binomial_interval(spread.mean, trials)
    return Estimate(spread.mean, max(0.0, min(spread.low, low)), min(1.0, max(spread.high, high)))


def binomial_interval(share: float, trials: float) -> tuple[float, float]:
    """Clopper and Pearson's interval of a share."""
    from scipy.special import betaincinv

    hits, misses, tail = share * trials, (1 - share) * trials, (1 - CONFIDENCE) / 2
    low = float(betaincinv(hits, misses + 1, tail)) if hits > 0 else 0.0
    high = float(betaincinv(hits + 1, misses, 1 - tail)) if misses > 0 else 1.0
    return low, high


def difference(sample: ArrayLike, reference: ArrayLike) -> Difference:
    """`sample` less `reference`, paired by seed. Training runs are not paired: each is a unit of its own."""
    grids = _grid(sample), _grid(reference)
    if grids[0].shape[1] != grids[1].shape[1]:
        raise ValueError("paired samples need the same seeds")
    own, other = (grid.mean(axis=0) for grid in grids)
    return _test(np.where(np.abs(own - other) < ROUNDING * np.abs(other), 0.0, own - other), grids)


def differences(samples: Mapping[str, ArrayLike], reference: ArrayLike) -> dict[str, Difference]:
    """Each sample less the reference, with Holm's correction of the p-values but not of the intervals."""
    return corrected({name: difference(sample, reference) for name, sample in samples.items()})


def corrected(family: Mapping[Name, Difference]) -> dict[Name, Difference]:
    """The same differences with Holm's correction."""
    tested = {name: result.p for name, result in family.items() if result.p is not None}
    p_values = dict(zip(tested, holm(list(tested.values())), strict=True))
    return {name: Difference(result.estimate, p_values.get(name)) for name, result in family.items()}


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's step-down correction, in the order given."""
    order = np.argsort(p_values)
    raised = np.empty(len(order))
    raised[order] = np.maximum.accumulate(np.asarray(p_values)[order] * np.arange(len(order), 0, -1))
    return np.minimum(raised, 1).tolist()


def _grid(sample: ArrayLike) -> NDArray[np.float64]:
    return np.atleast_2d(np.asarray(sample, dtype=np.float64))


def _test(by_seed: NDArray[np.float64], grids: Sequence[NDArray[np.float64]]) -> Difference:
    """A t-test whose variance adds that of the seeds' means and of each grid's training runs' means.

    Both hold the run-by-seed noise, so it counts twice. Subtracting it is unbiased, but covers too rarely
    with three runs. The degrees of freedom are Satterthwaite's.
    """
    mean = float(by_seed.mean())
    if len(by_seed) < 2:
        return Difference(Estimate(mean, None, None), None)
    from scipy.special import stdtr, stdtrit  # a quarter of the time that scipy.stats takes to import

    spreads = [by_seed, *(grid.mean(axis=1) for grid in grids if len(grid) > 1)]
    variances = np.array([means.var(ddof=1) / len(means) for means in spreads])
    error = math.sqrt(variances.sum())
    if error == 0:
        return Difference(Estimate(mean, mean, mean), float(mean == 0))
    freedom = 1 / np.sum((variances / variances.sum()) ** 2 / [len(means) - 1 for means in spreads])
    half = float(stdtrit(freedom, (1 + CONFIDENCE) / 2)) * error
    return Difference(Estimate(mean, mean - half, mean + half), float(2 * stdtr(freedom, -abs(mean) / error)))
