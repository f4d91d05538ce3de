"""The operators for a problem of limits alone: the generalized assignment problem."""

import functools

import numpy as np

from offramp.assignment.bounds.knapsacks import has_knapsacks
from offramp.assignment.bounds.prices import Relaxation
from offramp.assignment.incumbent import Incumbent
from offramp.assignment.search.construction import Builder, by_size
from offramp.assignment.search.improvement import Improver
from offramp.assignment.search.loop import FIRST, Operator
from offramp.assignment.search.proof import Prover


def problem_operators(
    incumbent: Incumbent, relaxation: Relaxation, reserve: np.ndarray | None
) -> list[Operator]:
    """All the operators. `reserve` is a valid choice to go on from if none can be built."""
    builder = Builder(incumbent, relaxation, incumbent.settings.start)

    @functools.cache
    def fallbacks() -> list[np.ndarray]:
        fills = (by_size(incumbent.problem, incumbent.budget, spread=spread) for spread in (True, False))
        return [fill for fill in fills if fill is not None] if reserve is None else [reserve]

    def fall_back() -> bool:
        if incumbent.choice is not None or not builder.has_failed:
            return False
        for choice in fallbacks():
            incumbent.offer(choice)
        return incumbent.choice is not None

    return [
        Operator(fall_back, FIRST),
        Operator(builder.step, 1),
        *improving_operators(incumbent, relaxation),
        *Prover(incumbent, relaxation, seeks_any=reserve is None).operators,
    ]


def improving_operators(incumbent: Incumbent, relaxation: Relaxation) -> list[Operator]:
    """The operators that improve a valid choice. Their shares come to 1."""
    improver, parameters = Improver(incumbent, relaxation), incumbent.parameters
    annealing, propagation = parameters.annealing.share, parameters.propagation.share
    if not propagation or not has_knapsacks(incumbent.problem):
        return [Operator(improver.anneal, 1)]
    return [Operator(improver.propagate, propagation), Operator(improver.anneal, annealing)]
