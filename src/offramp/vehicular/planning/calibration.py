"""Fit the estimate's guesses to what simulation has shown, so that it suits any policy and system."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from offramp.compiled import kernel
from offramp.vehicular.planning.loss_estimate import GUESS, SiteSurvey, estimated_loss

FIRST_GUESS = np.log([0.3, 0.2, 0.5, 0.3, 1.0])  # the logarithms of a GUESS's fields
PULL = 0.01  # towards FIRST_GUESS: a factor of e counts as much as this relative error in one loss
FURTHEST = 6.0  # from FIRST_GUESS
NUDGE = 0.02  # for derivatives, since the estimate has single precision
FITTING_STEPS = 5  # each fit starts from the last
LEAST_LOSS = 1e-9
SITE_DOUBT = 10.0  # so many choices must share a site before half of their error is put down to it


class Evidence(NamedTuple):
    """What simulation has shown of some choices, in one period."""

    survey: SiteSurvey
    period: int
    choices: NDArray[np.bool_]  # [choices, candidates]
    losses: NDArray[np.float64]
    trust: NDArray[np.float64]  # at most 1
    near_count: int  # so many of the first are like those that will be proposed

    def best_guess(self, start: NDArray[np.float64]) -> NDArray[np.float64]:
        """The logarithms of the guess whose estimates lie best on a line with the losses."""
        from scipy.optimize import least_squares

        def errors(logarithms: Any) -> Any:
            return np.r_[self._weights * self._line(logarithms)[2], PULL * (logarithms - FIRST_GUESS)]

        def derivatives(logarithms: Any) -> Any:
            nudged = np.array([errors(logarithms + nudge) for nudge in NUDGE * np.eye(len(start))])
            return (nudged - errors(logarithms)).T / NUDGE

        bounds = FIRST_GUESS - FURTHEST, FIRST_GUESS + FURTHEST
        return least_squares(errors, start, derivatives, bounds, max_nfev=FITTING_STEPS).x

    def correction(self, logarithms: Any) -> tuple[float, float, NDArray[np.float64]]:
        """What turns this guess's estimates into losses: an offset, a slope, and a term for each chosen site.

        The terms are a ridge regression of what the line misses, so all choices' runs tell on each site.
        """
        offset, slope, misses = self._line(logarithms)
        near = slice(self.near_count)
        trust, misses = self.trust[near], misses[near]
        rows, misses = self.choices[near] * trust[:, None], (misses - misses.mean()) * trust
        return offset, slope, rows.T @ np.linalg.solve(rows @ rows.T + SITE_DOUBT * np.eye(len(rows)), misses)

    @property
    def _weights(self) -> NDArray[np.float64]:
        """The choices' weights in the fit. They make errors relative, though less so for the least losses."""
        return 2 * self.trust / (self.losses + self.losses.mean() + LEAST_LOSS)

    def _line(self, logarithms: Any) -> tuple[float, float, NDArray[np.float64]]:
        """The offset, the slope, and how far each loss lies above the line."""
        estimates = _estimates(self.survey, self.period, self.choices, guesses_of(logarithms))
        losses, weights = self.losses, self._weights
        middle, mean_loss = (np.average(values, weights=weights**2) for values in (estimates, losses))
        apart = (estimates - middle) * weights
        slope = apart @ ((losses - mean_loss) * weights) / (apart @ apart) if apart.any() else 0.0
        slope = max(slope, LEAST_LOSS)  # where noise says otherwise, the estimate's order still stands
        offset = mean_loss - slope * middle
        return offset, slope, losses - offset - slope * estimates


def guesses_of(logarithms: NDArray[np.float64]) -> Any:
    """A GUESS for each row."""
    return np.exp(logarithms).view(GUESS).ravel()


@kernel
def _estimates(survey: SiteSurvey, period: int, choices: Any, guesses: Any) -> Any:
    estimates = np.empty(len(choices))
    for row in range(len(choices)):
        estimates[row] = estimated_loss(survey, period, choices[row], guesses[0])
    return estimates
