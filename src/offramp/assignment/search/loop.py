"""The one search loop: operators take turns, so that each does its share of the work."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from offramp.assignment.incumbent import Incumbent

FIRST = 1e9  # the share of an operator that goes before all others whenever it has something to do


class Operator(NamedTuple):
    step: Callable[[], bool]  # tries once to improve the cost or the bound; False if it has nothing to do now
    share: float


class Loop:
    """Fair queueing: next is the operator that has done the least work for its share."""

    def __init__(self, incumbent: Incumbent, operators: Iterable[Operator]) -> None:
        self._incumbent = incumbent
        self._operators = [operator for operator in operators if operator.share > 0]
        self._turns = [0.0] * len(self._operators)  # each one's work over its share

    def run(self) -> None:
        while not self._incumbent.is_over and self.step():
            pass

    def step(self) -> bool:
        """Take one step of the search. False if no operator has anything to do."""
        self._incumbent.steps += 1
        self._incumbent.stalled_steps += 1
        return self.take_turn()

    def take_turn(self) -> bool:
        """Run the next operator without counting a step, as a loop that is an operator of another does."""
        budget, turns = self._incumbent.budget, self._turns
        order = sorted(range(len(turns)), key=lambda at: (self._operators[at].share < FIRST, turns[at]))
        for rank, at in enumerate(order):
            before, (step, share) = budget.spent, self._operators[at]
            if step():
                budget.charge(calls=0.2)
                for idle in order[:rank]:  # they save up no turns
                    turns[idle] = turns[at]
                turns[at] += (budget.spent - before) / share
                return True
        return False
