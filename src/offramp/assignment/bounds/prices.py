"""Lower bounds from prices: charge for each limit in place of enforcing it, and devices choose alone."""

import math
from dataclasses import dataclass

import numpy as np

from offramp.assignment.model.problem import Problem


@dataclass(frozen=True, eq=False)
class Relaxation:
    """A valid choice costs `bound` + its pairs' reduced costs + the price of its idle capacity."""

    prices: np.ndarray  # (servers, resources)
    reduced_cost: np.ndarray  # (pairs,)
    bound: float  # inf if the prices prove that no choice is valid
    scale: float  # above 0: the price of a typical device's needs, or else a typical reduced cost
    blur: float = 0.0  # loads meet the limits when devices see reduced costs through this much noise

    @classmethod
    def at(cls, problem: Problem, prices: np.ndarray, blur: float = 0.0) -> "Relaxation":
        """The relaxation at any prices from 0 up, so that no bound rests on a solver's tolerance."""
        priced = problem.cost + np.einsum("pr,pr->p", problem.need, prices[problem.server])
        least = problem.least_per_device(priced)
        rent = prices[prices > 0] @ problem.capacity[prices > 0]
        bound = math.fsum(least) - rent - 1e-13 * (np.abs(least).sum() + rent)
        dearest = math.fsum(problem.most_per_device(problem.cost))
        reduced_cost = priced - least[problem.device]
        scale = (prices * problem.typical_need).sum(axis=1).mean() or reduced_cost.mean() or 1.0
        return cls(prices, reduced_cost, math.inf if bound > dearest else bound, scale, blur)
