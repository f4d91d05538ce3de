"""Facility location: a tree and exchanges find the sets of servers that are worth a try."""

import math
from collections.abc import Callable, Iterable

import numpy as np

from offramp.assignment.bounds.knapsacks import has_knapsacks, in_whole_units
from offramp.assignment.bounds.tree import Purchase, Tree
from offramp.assignment.incumbent import Incumbent
from offramp.assignment.search.loop import Operator
from offramp.assignment.search.plans.exchanges import Exchanges
from offramp.assignment.search.plans.race import Race


def has_tree(incumbent: Incumbent) -> bool:
    plant, parameters = incumbent.problem, incumbent.parameters.facilities
    few = plant.choice_count <= parameters.max_pairs and plant.count.mean() <= parameters.max_copies
    return bool(few and plant.price.any() and not plant.survives and parameters.tree_share)


def has_race(incumbent: Incumbent) -> bool:
    """Whether purchases are raced. That lives on differences between pairs, so not in bin packing."""
    plant, kinds, parameters = incumbent.problem, incumbent.problem.kinds, incumbent.parameters.facilities
    if not (has_tree(incumbent) and plant.has_only_limits and parameters.race_share):
        return False
    regret = kinds.regrets(kinds.cost).mean() * plant.device_count
    return bool(regret > parameters.least_regret * plant.price.mean())


def fills_exactly(incumbent: Incumbent) -> bool:
    """Whether the race can fill servers to the brim, so that the tree's bound is tight."""
    kinds = incumbent.problem.kinds
    return has_race(incumbent) and (not kinds.resource_count or has_knapsacks(in_whole_units(kinds)[0]))


class FacilitySearch:
    """The operators that find purchases. Those go to the race, or else to `propose` as counts of kinds."""

    def __init__(self, incumbent: Incumbent, propose: Callable[[np.ndarray], None]) -> None:
        self._incumbent, self._propose, self._plant = incumbent, propose, incumbent.problem
        parameters = incumbent.parameters.facilities
        plant, budget = self._plant, incumbent.budget
        relaxing_work = incumbent.share(incumbent.parameters.relaxation_share).work
        self._tree = Tree(
            plant.among(np.arange(plant.server_count)), plant.price[plant.kind], budget, relaxing_work
        )
        self._exchanges = Exchanges(self._tree, budget)
        budget.charge(calls=10, elements=20 * plant.choice_count)
        self._race, self._races = Race(incumbent), has_race(incumbent)
        self._least_unraced, is_tight = math.inf, fills_exactly(incumbent)
        self.operators = [
            Operator(self._branch, parameters.tree_share if is_tight else parameters.loose_tree_share),
            Operator(self._exchange, parameters.exchange_share),
            Operator(self._run_race, parameters.race_share),
        ]

    def _branch(self) -> bool:
        if not self._tree.can_go_on:
            return False
        self._enter([self._tree.step(self._cutoff())])
        return True

    def _run_race(self) -> bool:
        has_run = self._race.step()
        self._prove()
        return has_run

    def _exchange(self) -> bool:
        if not self._tree.best or self._tree.bound >= self._cutoff():
            return False
        self._enter(self._exchanges.step(self._cutoff(), self._incumbent.random))
        return True

    def _enter(self, purchases: Iterable[Purchase | None]) -> None:
        for purchase in filter(None, purchases):
            if self._races:
                self._race.enter(purchase)
            else:
                self._least_unraced = min(self._least_unraced, purchase.bound)
                self._propose(self._plant.counts_of(purchase.servers))
        self._prove()

    def _prove(self) -> None:
        self._incumbent.prove(
            min(self._tree.bound, self._race.bound, self._least_unraced, self._incumbent.cost)
        )

    def _cutoff(self) -> float:
        return self._incumbent.cost - (1 - 1e-5) * self._plant.has_whole_costs
