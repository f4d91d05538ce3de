"""Each purchase that the bound allows is an assignment problem of its own. The best get most steps."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from offramp.assignment.bounds.knapsacks import in_whole_units
from offramp.assignment.bounds.tree import Purchase, relax_purchase
from offramp.assignment.incumbent import Incumbent, meets
from offramp.assignment.search.construction import Builder
from offramp.assignment.search.loop import Loop, Operator
from offramp.assignment.search.operators import improving_operators
from offramp.assignment.search.proof import Prover

LEAST_ROOM = 0.02  # of the race's width, so that every contender has some steps
MOST_BEHIND, SETTLING_STEPS = 10, 30  # widths that a contender's cost counts for, fully after so many steps


class _Search(NamedTuple):
    incumbent: Incumbent
    loop: Loop
    prover: Prover


class _Contender:
    """A purchase in the race, with its own search once it has had a step."""

    def __init__(self, whole: Incumbent, purchase: Purchase) -> None:
        self._whole, (self._servers, self.bound) = whole, purchase
        self._price = whole.problem.price[whole.problem.kind[self._servers]].sum()
        self.steps, self.cost = 0, math.inf
        self._search: _Search | None = None

    def step(self) -> None:
        whole, self._search = self._whole, self._search or self._started()
        if self._search is None:
            self.bound = math.inf
            return
        incumbent, loop, prover = self._search
        prover.cutoff = whole.cost - self._price
        loop.step()
        self.steps, self.bound = self.steps + 1, max(self.bound, incumbent.bound + self._price)
        if incumbent.choice is not None and incumbent.cost + self._price < self.cost:
            self.cost = incumbent.cost + self._price
            whole.offer(whole.problem.choice_of(self._servers[incumbent.problem.server[incumbent.choice]]))

    def _started(self) -> _Search | None:
        """Its search; None if this purchase is proved too small."""
        whole, parameters = self._whole, self._whole.parameters
        problem = whole.problem.among(self._servers)
        whole.budget.charge(calls=10, elements=3 * len(whole.problem.kinds.cost) + 20 * len(problem.cost))
        if problem.has_stranded_device:
            return None
        problem = in_whole_units(problem)[0]
        if (relaxation := relax_purchase(problem, whole.budget)).bound == math.inf:
            return None
        proof = replace(parameters.proof, after_steps=parameters.facilities.proof_after_steps)
        seed, parameters = int(whole.random.integers(2**63)), replace(parameters, proof=proof)
        settings = replace(whole.settings, seed=seed, start=None, parameters=parameters)
        incumbent = Incumbent(problem, settings, whole.budget.part(math.inf))
        start = None if whole.choice is None else whole.problem.numbered_among(self._servers, whole.choice[0])
        builder, prover = Builder(incumbent, relaxation, start), Prover(incumbent, relaxation)
        operators = [
            Operator(builder.step, 1),
            *improving_operators(incumbent, relaxation),
            *prover.operators,
        ]
        return _Search(incumbent, Loop(incumbent, operators), prover)


class Race:
    """The operator that gives a step to the contender that is most due."""

    def __init__(self, incumbent: Incumbent) -> None:
        self._incumbent, self._parameters = incumbent, incumbent.parameters.facilities
        self._contenders: list[_Contender] = []

    @property
    def bound(self) -> float:
        """The bound on the plans of the purchases that were entered and could beat the incumbent."""
        return min((contender.bound for contender in self._contenders), default=math.inf)

    def enter(self, purchase: Purchase) -> None:
        self._contenders.append(_Contender(self._incumbent, purchase))

    def step(self) -> bool:
        parameters, best = self._parameters, self._incumbent.cost
        bounds = self._incumbent.problem.tightened(np.array([one.bound for one in self._contenders])).tolist()
        self._incumbent.budget.charge(calls=len(bounds) / 50)
        self._contenders = [
            one
            for one, bound in zip(self._contenders, bounds, strict=True)
            if bound < math.inf and not meets(bound, best)
        ]
        if not self._contenders:
            return False
        started, least = [one for one in self._contenders if one.steps], self.bound
        width = min(best - least, parameters.width * abs(least) + 1e-9)

        def due(one: _Contender) -> float:
            room = max(1 - (one.bound - least) / width, LEAST_ROOM)
            behind = min((one.cost - best) / width, MOST_BEHIND) if one.steps and best < math.inf else 0
            weight = (1 + behind) ** min(one.steps / SETTLING_STEPS, 1) / room**parameters.focus
            return (one.steps + parameters.head_start) * weight

        min(started if len(started) >= parameters.max_started else self._contenders, key=due).step()
        return True
