"""The operators for a plant: prices, counts, groups, backups, links and tolerances."""

import functools

from offramp.assignment.bounds.covering import Covering
from offramp.assignment.incumbent import Incumbent, meets
from offramp.assignment.model.covers import Covers
from offramp.assignment.search.loop import FIRST, Loop, Operator
from offramp.assignment.search.plans.facility_location import (
    FacilitySearch,
    fills_exactly,
    has_race,
    has_tree,
)
from offramp.assignment.search.plans.purchase_search import PurchaseSearch
from offramp.assignment.search.proof import branch_and_bound, budget_of_a_try


def plant_operators(incumbent: Incumbent) -> list[Operator]:
    plant, parameters = incumbent.problem, incumbent.parameters
    covers = Covers.of(plant)
    incumbent.budget.charge(calls=10 + len(covers.demand), elements=10 * len(plant.kinds.cost))

    @functools.cache
    def covering(*, estimated: bool) -> Covering:
        return Covering(plant, covers, incumbent.share(parameters.relaxation_share), estimated=estimated)

    has_estimate = plant.tolerance is not None
    has_covering = bool(parameters.relaxation_share) and not fills_exactly(incumbent)
    guide = covering(estimated=has_estimate) if has_covering else None
    purchases = PurchaseSearch(incumbent, guide)
    moves = Loop(incumbent, purchases.operators)

    def search() -> bool:
        """Take one move, until no plan within the tolerances can be cheaper."""
        is_least = guide is not None and meets(float(plant.tightened(guide.bound)), incumbent.cost)
        return not is_least and (purchases.build() or moves.take_turn())

    def cover(estimated: bool) -> bool:
        own = covering(estimated=estimated)
        if is_due := not own.is_done:
            own.step()
            if own is guide:
                purchases.propose(own.counts)
        if not estimated:
            incumbent.prove(own.bound)
        return is_due

    shares = parameters.moves
    operators = [
        Operator(lambda: incumbent.steps == 1 and purchases.build(), FIRST),
        Operator(search, shares.share_beside_race if has_race(incumbent) else shares.share),
    ]
    for estimated in sorted({False, has_estimate}) if has_covering else ():
        operators.append(Operator(functools.partial(cover, estimated), parameters.covering_share))
    if has_tree(incumbent):
        operators += FacilitySearch(incumbent, purchases.propose).operators
    # The program knows no tolerances, so its plans would be refused.
    if plant.choice_count <= parameters.proof.max_plant_choices and not has_estimate:
        operators.append(Operator(functools.partial(_branch_and_bound, incumbent), parameters.proof.share))
    return operators


def _branch_and_bound(incumbent: Incumbent) -> bool:
    if incumbent.stalled_steps < incumbent.parameters.proof.stalled_steps:
        return False
    branch_and_bound(incumbent, budget_of_a_try(incumbent))
    return True
