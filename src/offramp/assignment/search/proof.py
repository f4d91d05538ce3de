"""The search for a proof: tighter bounds, then branch and bound on the pairs that they cannot rule out."""

import math

import numpy as np

from offramp.assignment.bounds.highs import Limits, Program
from offramp.assignment.bounds.prices import Relaxation
from offramp.assignment.budget import Budget
from offramp.assignment.incumbent import Incumbent
from offramp.assignment.model.plant import Plant
from offramp.assignment.search.loop import Operator


def branch_and_bound(incumbent: Incumbent, budget: Budget, nodes: int | None = None) -> None:
    """HiGHS on the whole model."""
    if isinstance(incumbent.problem, Plant):
        from offramp.assignment.bounds.plant_program import PlantProgram

        program: Program = PlantProgram(incumbent.problem)
    else:
        program = Program(incumbent.problem)
    limits = Limits(budget, nodes, incumbent.settings.seed)
    incumbent.prove(program.branch_and_bound(incumbent.offer, limits, incumbent.choice))


def budget_of_a_try(incumbent: Incumbent) -> Budget:
    """The budget of one run of HiGHS. It cannot resume and may overrun, so it gets half the work so far."""
    budget = incumbent.budget
    return budget.part(max(min(budget.spent, budget.left) / 2, incumbent.parameters.proof.least_work))


class Prover:
    """The operators that bound a problem of limits. If it `seeks_any`, HiGHS also seeks a first choice."""

    def __init__(self, incumbent: Incumbent, relaxation: Relaxation, *, seeks_any: bool = False) -> None:
        from offramp.assignment.bounds.knapsacks import has_knapsacks

        self._incumbent, self._relaxation, self._seeks_any = incumbent, relaxation, seeks_any
        self._parameters = parameters = incumbent.parameters.proof
        self._pair_bounds = relaxation.bound + relaxation.reduced_cost
        self._knapsacks_due = has_knapsacks(incumbent.problem)
        self._too_open_at: float | None = None  # a cutoff that leaves too many pairs
        self.cutoff = math.inf  # choices that cost this or more are of no interest
        self.operators = [
            Operator(self._bound_by_knapsacks, parameters.knapsack_share),
            Operator(self._branch_and_bound, parameters.share),
        ]

    def _bound_by_knapsacks(self) -> bool:
        from offramp.assignment.bounds.knapsacks import knapsack_bounds

        incumbent = self._incumbent
        if (
            not self._knapsacks_due
            or incumbent.choice is None
            or incumbent.steps < self._parameters.after_steps
        ):
            return False
        self._knapsacks_due, self._too_open_at = False, None
        bounds = knapsack_bounds(incumbent.problem, self._relaxation, incumbent.cost, incumbent.budget)
        if bounds is not None:
            self._pair_bounds = np.maximum(self._pair_bounds, bounds)
            incumbent.prove(incumbent.problem.least_per_device(self._pair_bounds).max())
        return True

    def _branch_and_bound(self) -> bool:
        incumbent, parameters = self._incumbent, self._parameters
        problem, choice, cutoff = incumbent.problem, incumbent.choice, min(incumbent.cost, self.cutoff)
        if incumbent.steps < parameters.after_steps or cutoff == self._too_open_at:
            return False
        if choice is None and self._seeks_any:
            pairs, most = np.arange(len(problem.cost)), parameters.max_pairs_unanswered
        elif choice is not None and incumbent.stalled_steps >= parameters.stalled_steps:
            promising = problem.tightened(self._pair_bounds) < cutoff
            pairs, most = np.union1d(np.flatnonzero(promising), choice), parameters.max_open_pairs
            incumbent.budget.charge(calls=1, elements=len(promising))
        else:
            return False
        if len(pairs) - problem.device_count > most:
            self._too_open_at = cutoff
            return False
        bound = Program(problem.restricted_to(pairs)).branch_and_bound(
            lambda answer: incumbent.offer(pairs[answer]),
            Limits(budget_of_a_try(incumbent)),
            None if choice is None else np.searchsorted(pairs, choice),
        )
        incumbent.prove(min(bound, self.cutoff))
        return True
