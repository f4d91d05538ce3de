"""`auto`: one loop over the operators that suit the model, with `greedy`'s answer in reserve."""

import functools
import math

import numpy as np

from offramp.assignment.baselines import greedy_choice
from offramp.assignment.budget import Budget
from offramp.assignment.exact import choice_count, try_cheapest
from offramp.assignment.incumbent import Incumbent, Model, meets
from offramp.assignment.model.plant import Plant
from offramp.assignment.model.problem import Problem
from offramp.assignment.search.loop import Loop
from offramp.assignment.solver import Outcome, SolverSettings


def auto(model: Model, settings: SolverSettings) -> Outcome:
    incumbent, reserve, prices = Incumbent(model, settings), None, None
    try:
        try_cheapest(incumbent)
        _try_as_tiny(incumbent)
        if not incumbent.is_proved and not incumbent.interrupted:
            with incumbent.loading():
                _load_kernels(incumbent)
            # It is held back, since a search that starts from it ends worse.
            reserve = greedy_choice(incumbent)
            if reserve is not None and meets(incumbent.bound, model.cost_of(reserve)):
                incumbent.offer(reserve)
            else:
                prices = _search(incumbent, reserve)
    except KeyboardInterrupt:
        incumbent.interrupt()
    if reserve is not None:
        incumbent.offer(reserve)
    return incumbent.outcome(prices)


def _try_as_tiny(incumbent: Incumbent) -> None:
    """Give a tiny model to HiGHS whole."""
    model, proof = incumbent.problem, incumbent.parameters.proof
    most = proof.tiny_pairs * (proof.tiny_backups if isinstance(model, Plant) and model.survives else 1)
    if choice_count(model) <= most and not incumbent.is_proved:
        from offramp.assignment.search.proof import branch_and_bound

        incumbent.run(
            lambda: branch_and_bound(incumbent, incumbent.share(proof.tiny_share), nodes=proof.tiny_nodes)
        )


def _search(incumbent: Incumbent, reserve: np.ndarray | None) -> np.ndarray | None:
    """Run the loop. Returns the prices of the limits, where they alone say what room is worth."""
    if isinstance(incumbent.problem, Plant):
        from offramp.assignment.search.plans.operators import plant_operators

        if reserve is not None and incumbent.settings.start is not None:  # it keeps most of the start
            incumbent.offer(reserve)
        incumbent.run(lambda: Loop(incumbent, plant_operators(incumbent)).run())
        return None
    from offramp.assignment.bounds.knapsacks import in_whole_units
    from offramp.assignment.bounds.relaxation import relax
    from offramp.assignment.search.operators import problem_operators

    incumbent.problem, unit = in_whole_units(incumbent.problem)
    relaxation = relax(incumbent.problem, incumbent.share(incumbent.parameters.relaxation_share))
    incumbent.prove(relaxation.bound)
    incumbent.run(Loop(incumbent, problem_operators(incumbent, relaxation, reserve)).run)
    return relaxation.prices / unit


def _load_kernels(incumbent: Incumbent) -> None:
    """Run the compiled loops once on a toy, so that compiling does not use up a time limit."""
    if isinstance(incumbent.problem, Plant):
        from offramp.assignment.search.plans.facility_location import has_tree

        _load_ruin_recreate()
        if not has_tree(incumbent):
            return
        _load_tree()
    _load_limits()


def _toy() -> Problem:
    return Problem.from_matrices(np.ones((2, 2)), np.ones((2, 2)), np.ones(2))


@functools.cache
def _load_ruin_recreate() -> None:
    greedy_choice(Incumbent(Plant.of(_toy()), SolverSettings()))


@functools.cache
def _load_tree() -> None:
    from offramp.assignment.bounds.tree import Tree

    Tree(_toy(), np.ones(2), Budget()).step(math.inf)


@functools.cache
def _load_limits() -> None:
    from offramp.assignment.bounds.knapsacks import knapsack_bounds
    from offramp.assignment.bounds.smoothing import smoothed_relaxation
    from offramp.assignment.search.improvement import Improver

    incumbent = Incumbent(_toy(), SolverSettings(start=np.arange(2)))
    relaxation = smoothed_relaxation(incumbent.problem, Budget(0))
    knapsack_bounds(incumbent.problem, relaxation, 0, Budget(0))
    Improver(incumbent, relaxation).compile()
