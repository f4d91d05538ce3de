"""Large-neighbourhood search: free part of the best choice, solve that part again, keep what helps."""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from offramp.assignment.bounds.knapsacks import has_knapsacks
from offramp.assignment.bounds.prices import Relaxation
from offramp.assignment.incumbent import Incumbent
from offramp.assignment.model.problem import Problem
from offramp.assignment.search import log_uniform
from offramp.assignment.search.annealing import Schedule, anneal
from offramp.assignment.search.neighbourhoods import Neighbourhood, cut_out, merged, related_servers
from offramp.assignment.search.propagation import Dive, propagate


class Ranges(NamedTuple):
    """What each step draws its settings from."""

    temperature: tuple[float, float]  # in units of the gap to the bound per server
    servers: tuple[float, float]
    devices_per_server: tuple[float, float]


ANNEAL = Ranges(temperature=(0.01, 0.25), servers=(3, 11), devices_per_server=(10, 60))
DIVE = Ranges(temperature=(0.15, 1.0), servers=(12, 200), devices_per_server=(8, 30))
MEND = Ranges(temperature=(0.5, 2.0), servers=(10, 24), devices_per_server=(8, 20))
MEND_FAILURES = 4
DIVE_SHARE = 0.9
MAX_DIVE_DEVICES = 1_600
MAX_GUIDED_PAIRS = 300_000  # guiding takes a pass over all pairs


class Search:
    """One thread's share of the work on an incumbent."""

    def __init__(self, incumbent: Incumbent, relaxation: Relaxation, random: np.random.Generator) -> None:
        self._incumbent, self._prices, self._random = incumbent, relaxation.prices, random
        self._problem = problem = incumbent.problem
        self._reduced = replace(problem, cost=relaxation.reduced_cost)
        self._draw = partial(log_uniform, random)
        self._can_dive = has_knapsacks(problem)
        self._least_waste = 1e-6 * relaxation.scale
        # Dives slow down with each pair in reach, so they stay cool enough to see about 100 a server.
        rank = problem.device_count + 100 * problem.server_count
        crowded = rank < len(problem.cost)
        self._hottest_dive = np.partition(relaxation.reduced_cost, rank)[rank] / 4 if crowded else math.inf
        self._popularity = np.zeros(len(problem.cost))  # how often recent dives chose each pair

    def step(self, choice: np.ndarray) -> None:
        """Try once to improve a valid choice."""
        if self._can_dive and self._random.random() < DIVE_SHARE:
            self._dive(choice)
        else:
            self._reanneal(choice)

    def _reanneal(self, choice: np.ndarray) -> None:
        waste = self._waste(choice)
        temperature = self._draw(*ANNEAL.temperature) * waste.mean()
        servers = self._servers_around(choice, waste, int(self._draw(*ANNEAL.servers)), temperature)
        most = int(self._draw(*ANNEAL.devices_per_server) * len(servers))
        if part := cut_out(
            self._reduced,
            choice,
            servers,
            self._random,
            noise=temperature,
            reach=20 * temperature,
            max_devices=most,
        ):
            schedule = Schedule(int(self._draw(60, 800)), temperature, softness=self._draw(0.02, 0.2))
            answer = anneal(
                part.problem, self._prices[servers], part.start, schedule, self._random, self._incumbent.stop
            )
            self._take(choice, part, [answer])

    def _dive(self, choice: np.ndarray) -> None:
        """Half the dives are guided: they free only the devices on which earlier dives disagreed."""
        problem, waste = self._reduced, self._waste(choice)
        scale = np.clip(self._hottest_dive, 0.05 * waste.mean(), waste.mean())
        temperature = self._draw(*DIVE.temperature) * scale
        servers = self._servers_around(choice, waste, int(self._draw(*DIVE.servers)), temperature)
        per_server, ranking = self._draw(*DIVE.devices_per_server), None
        if guided := self._random.random() < 0.5 and len(problem.cost) <= MAX_GUIDED_PAIRS:
            prior = 0.05 * np.exp(-np.minimum(problem.cost / temperature, 50))
            ranking = -temperature * np.log(self._popularity + prior)
            per_server = min(per_server, self._draw(0.3, 0.8) * len(choice) / len(waste))
        draft = self._propagated(choice, servers, per_server, temperature, ranking)
        if len(servers) > MEND.servers[1]:
            draft = self._mended(draft, scale, waste.sum())
        if not guided and self._waste(draft).sum() < waste.sum() + waste.mean() * len(servers):
            near = np.isin(problem.server[choice], servers)
            self._popularity[near[problem.device]] *= 0.95
            self._popularity[draft[near]] += 0.05

    def _mended(self, draft: np.ndarray, scale: float, waste_to_beat: float) -> np.ndarray:
        """A wide dive tends to fill all but a few servers well. Narrow dives around those may save it."""
        waste, failures = self._waste(draft), 0
        while failures < MEND_FAILURES and not self._incumbent.should_stop():
            if self._reduced.cost[draft].sum() >= waste_to_beat or waste.max() < 4 * waste.mean():
                break
            temperature = self._draw(*MEND.temperature) * scale
            servers = self._servers_around(draft, waste**2, int(self._draw(*MEND.servers)), temperature)
            trial = self._propagated(draft, servers, self._draw(*MEND.devices_per_server), temperature)
            if (trial_waste := self._waste(trial)).sum() < waste.sum():
                draft, waste = trial, trial_waste
            else:
                failures += 1
        return draft

    def _propagated(
        self,
        choice: np.ndarray,
        servers: np.ndarray,
        per_server: float,
        temperature: float,
        ranking: np.ndarray | None = None,
    ) -> np.ndarray:
        """Offer what helps in a dive's answers, and return the least wasteful, valid or not."""
        most, random = math.ceil(min(per_server * len(servers), MAX_DIVE_DEVICES)), self._random
        part = cut_out(
            self._reduced,
            choice,
            servers,
            random,
            noise=temperature / 2,
            reach=8 * temperature,
            max_devices=most,
            ranking=ranking,
        )
        if part is None:
            return choice
        settings = Dive(temperature, haste=self._draw(0.03, 0.1), noise=self._draw(0.1, 0.7))
        prices = self._prices[servers]
        answers = list(propagate(part.problem, prices, settings, random, self._incumbent.stop))
        self._take(choice, part, answers)
        return part.applied(
            choice,
            min(answers, key=lambda answer: _waste(part.problem, prices, answer).sum(), default=part.start),
        )

    def _take(self, choice: np.ndarray, part: Neighbourhood, answers: list[np.ndarray]) -> None:
        costed, best = replace(part.problem, cost=self._problem.cost[part.pairs]), part.start
        if costed.overdrawn(best).any():
            best = next((answer for answer in answers if not costed.overdrawn(answer).any()), best)
        for answer in answers:
            best = merged(costed, best, answer)
        if best is not part.start:
            latest = self._incumbent.choice  # the other thread may have moved on meanwhile
            assert latest is not None
            self._incumbent.offer(merged(self._problem, latest, part.applied(choice, best)), or_equal=True)

    def _waste(self, choice: np.ndarray) -> np.ndarray:
        return _waste(self._reduced, self._prices, choice) + self._least_waste

    def _servers_around(self, choice: np.ndarray, waste: np.ndarray, count: int, noise: float) -> np.ndarray:
        first = self._random.choice(len(waste), p=waste / waste.sum())
        return related_servers(self._reduced, choice, first, count, noise, self._random)


def _waste(reduced: Problem, prices: np.ndarray, choice: np.ndarray) -> np.ndarray:
    """Each server's part of the gap to the bound. An overload counts like twice as much idle capacity."""
    idle = np.where(prices > 0, reduced.capacity - reduced.loads(choice), 0)
    idle = np.maximum(idle, -2 * idle)
    return np.bincount(reduced.server[choice], reduced.cost[choice], len(idle)) + (prices * idle).sum(axis=1)
