"""What more copies would save, where rows with a price and no count were taken as one server each."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from offramp.assignment.incumbent import meets
from offramp.assignment.model.catalogue import enough_copies, models_of
from offramp.assignment.solver import SolverSettings
from offramp.assignment.solving.whole import Solution
from offramp.studies.assign.case import Case
from offramp.studies.assign.solving import Search, verifier_of

COPIES_SHARE = 0.1  # of the limit


class Purchase(NamedTuple):
    """A plan's cost, and how many servers it uses of each row."""

    cost: float
    counts: dict[str, int]


def cheaper_with_copies(case: Case, solution: Solution, settings: SolverSettings) -> Purchase | None:
    """A plan that holds and beats the solution, by having several of such a row. None if none was found."""
    if case.factory is None or solution.outcome.interrupted:
        return None
    models = models_of(case.factory.servers)
    if not (is_single := models.is_in(case.single_rows).to_numpy()).any():
        return None
    copies = np.where(is_single, enough_copies(len(case.devices), int(is_single.sum()), len(models)), 1)
    original = np.repeat(np.arange(len(models)), copies)
    plant = replace(case.plant, count=case.plant.counts_of(original))
    more = replace(case, plant=plant, factory=replace(case.factory, servers=case.factory.servers[original]))
    found = Search(more, "auto", verifier_of(more, settings.seed)).run(settings.share(COPIES_SHARE))[0]
    if (plan := found.outcome.assignment) is None or meets(found.cost, solution.cost):
        return None
    bought = original[plant.bought(plan)]
    if len(np.unique(bought)) == len(bought):
        return None
    names = models.gather(bought)
    return Purchase(
        found.cost, dict(zip(names.unique(maintain_order=True), names.unique_counts(), strict=True))
    )
