"""Lower bounds from prices: charge for each limit in place of enforcing it, and devices choose alone."""

import math
from dataclasses import dataclass

import numpy as np

from offramp.assignment.problem import Problem

SIMPLEX_PAIRS = 2_000  # above this the smoothed dual is faster


@dataclass(frozen=True, eq=False)
class Relaxation:
    """A valid choice costs `bound` + its pairs' reduced costs + the price of the capacity that it leaves idle."""

    prices: np.ndarray  # (servers, resources)
    reduced_cost: np.ndarray  # (pairs,)
    bound: float  # inf if the prices prove that no choice is valid

    @classmethod
    def at(cls, problem: Problem, prices: np.ndarray) -> "Relaxation":
        """Any prices from 0 up give a true bound, so none rests on a solver's tolerance."""
        priced = problem.cost + np.einsum("pr,pr->p", problem.need, prices[problem.server])
        least = problem.least_per_device(priced)
        rent = prices[prices > 0] @ problem.capacity[prices > 0]
        bound = math.fsum(least) - rent - 1e-13 * (np.abs(least).sum() + rent)
        dearest = -math.fsum(problem.least_per_device(-problem.cost))
        return cls(prices, priced - least[problem.device], math.inf if bound > dearest else bound)


def relax(problem: Problem, deadline: float = math.inf) -> Relaxation:
    """The linear relaxation, or as near to it as there is time to get."""
    if not problem.overdrawn(problem.cheapest_choice(problem.cost)).any():
        return Relaxation.at(problem, np.zeros_like(problem.capacity))
    if len(problem.cost) <= SIMPLEX_PAIRS:
        from offramp.assignment.highs import Program

        if (prices := Program(problem).prices()) is not None:
            return Relaxation.at(problem, prices)
    from offramp.assignment.smoothing import smoothed_relaxation

    return smoothed_relaxation(problem, deadline)
