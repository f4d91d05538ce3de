"""Large-neighbourhood search: free part of the best choice, solve that part again, keep what helps."""

import math
from dataclasses import replace

import numpy as np

from offramp.assignment.bounds.prices import Relaxation
from offramp.assignment.incumbent import Incumbent
from offramp.assignment.model.problem import Problem
from offramp.assignment.parameters import Neighbourhoods
from offramp.assignment.search.annealing import Annealer, Schedule
from offramp.assignment.search.neighbourhoods import Cutter, Neighbourhood, Shortlist, merged
from offramp.assignment.search.propagation import Reinforcement, propagate

LEAST_SCALE = 0.05  # of a server's mean waste: the coolest that many pairs may make belief propagation
UNEVEN_WASTE = 4  # times the mean: a draft with a server that wastes more is worth repairing


class Improver:
    """The two operators that solve a part again: by annealing, and by belief propagation."""

    def __init__(self, incumbent: Incumbent, relaxation: Relaxation) -> None:
        self._incumbent, self._prices, self._random = incumbent, relaxation.prices, incumbent.random
        self._problem = problem = incumbent.problem
        self._reduced = replace(problem, cost=relaxation.reduced_cost)
        self._cutter = Cutter(self._reduced, self._random, incumbent.budget)
        self._annealer = Annealer(self._random, incumbent.budget)
        self._least_waste = 1e-6 * relaxation.scale
        rank = problem.device_count + incumbent.parameters.propagation.pairs_per_server * problem.server_count
        crowded = rank < len(problem.cost)
        self._hottest = np.partition(relaxation.reduced_cost, rank)[rank] / 4 if crowded else math.inf

    def compile(self) -> None:
        """Use every kernel once."""
        assert self._incumbent.choice is not None
        self._cutter.related_servers(self._incumbent.choice, 0, 1, 1.0)
        self.anneal()
        self.propagate()

    def anneal(self) -> bool:
        if (choice := self._incumbent.choice) is None:
            return False
        parameters, random, waste = self._incumbent.parameters.annealing, self._random, self._waste(choice)
        temperature = parameters.neighbourhoods.temperature.draw(random) * waste.mean()
        if part := self._part(choice, waste, parameters.neighbourhoods, temperature):
            schedule = Schedule(
                int(parameters.sweeps.draw(random)), temperature, parameters.softness.draw(random)
            )
            prices = self._prices[part.servers]
            self._take(choice, part, [self._annealer.anneal(part.problem, prices, part.start, schedule)])
        return True

    def propagate(self) -> bool:
        if (choice := self._incumbent.choice) is None:
            return False
        parameters, waste = self._incumbent.parameters.propagation, self._waste(choice)
        scale = np.clip(self._hottest, LEAST_SCALE * waste.mean(), waste.mean())
        temperature = parameters.neighbourhoods.temperature.draw(self._random) * scale
        if part := self._part(choice, waste, parameters.neighbourhoods, temperature):
            draft = self._propagated(choice, part, temperature)
            if len(part.servers) > parameters.repairs.servers.high:
                self._repair(draft, scale, waste.sum())
        return True

    def _repair(self, draft: np.ndarray, scale: float, waste_to_beat: float) -> None:
        """Solve narrow parts around the few servers that a wide one has left badly filled."""
        parameters, waste, failures = self._incumbent.parameters.propagation, self._waste(draft), 0
        while failures < parameters.failed_repairs and not self._incumbent.budget.is_spent:
            if self._reduced.cost[draft].sum() >= waste_to_beat or waste.max() < UNEVEN_WASTE * waste.mean():
                break
            temperature = parameters.repairs.temperature.draw(self._random) * scale
            part = self._part(draft, waste**2, parameters.repairs, temperature)
            trial = self._propagated(draft, part, temperature) if part else draft
            if (trial_waste := self._waste(trial)).sum() < waste.sum():
                draft, waste = trial, trial_waste
            else:
                failures += 1

    def _part(
        self, choice: np.ndarray, waste: np.ndarray, sizes: Neighbourhoods, temperature: float
    ) -> Neighbourhood | None:
        """A neighbourhood around a server that is drawn by its `waste`."""
        random = self._random
        first = int(random.choice(len(waste), p=waste / waste.sum()))
        servers = self._cutter.related_servers(choice, first, int(sizes.servers.draw(random)), temperature)
        most = min(sizes.devices_per_server.draw(random) * len(servers), sizes.max_devices)
        shortlist = Shortlist(sizes.noise * temperature, reach=sizes.reach * temperature)
        return self._cutter.cut_out(choice, servers, shortlist, most)

    def _propagated(self, choice: np.ndarray, part: Neighbourhood, temperature: float) -> np.ndarray:
        """Offer what helps in the part's answers, and return the least wasteful, valid or not."""
        parameters, random = self._incumbent.parameters.propagation, self._random
        settings = Reinforcement(
            temperature, parameters.reinforcement.draw(random), parameters.noise.draw(random)
        )
        prices = self._prices[part.servers]
        answers = list(propagate(part.problem, prices, settings, random, self._incumbent.budget))
        self._take(choice, part, answers)
        best = min(answers, key=lambda answer: _waste(part.problem, prices, answer).sum(), default=part.start)
        return part.applied(choice, best)

    def _take(self, choice: np.ndarray, part: Neighbourhood, answers: list[np.ndarray]) -> None:
        """Offer the answers' moves that help the incumbent. `choice` may be a draft."""
        incumbent = self._incumbent
        costed, best = replace(part.problem, cost=self._problem.cost[part.pairs]), part.start
        if costed.overdrawn(best).any():
            best = next((answer for answer in answers if not costed.overdrawn(answer).any()), best)
        for answer in answers:
            best = merged(costed, best, answer)
        incumbent.budget.charge(calls=1 + len(answers), elements=4 * len(answers) * len(best))
        if best is not part.start:
            assert incumbent.choice is not None
            incumbent.offer(
                merged(self._problem, incumbent.choice, part.applied(choice, best)), or_equal=True
            )

    def _waste(self, choice: np.ndarray) -> np.ndarray:
        self._incumbent.budget.charge(calls=0.5, elements=3 * len(choice))
        return _waste(self._reduced, self._prices, choice) + self._least_waste


def _waste(reduced: Problem, prices: np.ndarray, choice: np.ndarray) -> np.ndarray:
    """Each server's part of the gap to the bound. An overload counts like twice as much idle capacity."""
    idle = np.where(prices > 0, reduced.capacity - reduced.loads(choice), 0)
    idle = np.maximum(idle, -2 * idle)
    return np.bincount(reduced.server[choice], reduced.cost[choice], len(idle)) + (prices * idle).sum(axis=1)
