"""The first valid choice: anneal the whole problem, then repair the few servers that are still overdrawn."""

from dataclasses import replace

import numpy as np

from offramp.assignment.bounds.prices import Relaxation
from offramp.assignment.budget import SECONDS_EACH, Budget
from offramp.assignment.incumbent import Incumbent
from offramp.assignment.model.problem import ROUNDING, UNASSIGNED, Problem
from offramp.assignment.search.annealing import Annealer, Schedule
from offramp.assignment.search.neighbourhoods import Cutter, Shortlist

MOVES_PER_PAIR = 8  # a cautious guess for one sweep, to fit the annealing into a short limit
ROOMY_SERVERS = 3  # that join each repair
BUILDING_SHARE, FEWEST_SWEEPS = 1 / 3, 10  # of the whole limit, for one draft
BROKEN_END, REPAIR_SOFTNESS = 0.01, 0.3  # of the schedules of a draft and of a repair
SHORTLIST_NOISE = 6  # temperatures


class Builder:
    """The operator that builds a draft and repairs it, until some choice is valid."""

    def __init__(self, incumbent: Incumbent, relaxation: Relaxation, start: np.ndarray | None) -> None:
        self._incumbent, self._prices, self._random = incumbent, relaxation.prices, incumbent.random
        self._parameters = incumbent.parameters.construction
        self._reduced = replace(incumbent.problem, cost=relaxation.reduced_cost)
        self._cutter = Cutter(self._reduced, self._random, incumbent.budget)
        self._annealer = Annealer(self._random, incumbent.budget)
        temperatures, scale = self._parameters.temperature, relaxation.scale
        self._temperature = np.clip(relaxation.blur, temperatures.low * scale, temperatures.high * scale)
        self._start = None if start is None else incumbent.problem.choice_of(start)
        self._draft: np.ndarray | None = None
        self._builds = self._failed_repairs = 0

    @property
    def has_failed(self) -> bool:
        """Whether a first draft was given up."""
        return self._builds > 1 or self._failed_repairs > self._parameters.failed_repairs

    def step(self) -> bool:
        if self._builds and self._incumbent.choice is not None:
            return False
        if self._draft is None or self._failed_repairs > self._parameters.failed_repairs:
            self._draft, self._failed_repairs = self._build(), 0
            self._builds += 1
        else:
            self._draft = self._repair(self._draft)
        self._incumbent.offer(self._draft)
        return True

    def _build(self) -> np.ndarray:
        """A new draft, each time from a hotter and longer annealing with more options."""
        problem, parameters = self._reduced, self._parameters
        doublings = min(self._builds, parameters.doublings)
        temperature, options = self._temperature * 2**doublings, parameters.options * (2 + doublings) // 2
        blur = temperature * self._random.gumbel(size=len(problem.cost))
        choice = problem.cheapest_choice(problem.cost - blur)
        self._incumbent.budget.charge(calls=1, elements=4 * len(blur))
        if self._start is not None:
            choice = np.where(self._start == UNASSIGNED, choice, self._start)
        sweep_work = SECONDS_EACH["moves"] * MOVES_PER_PAIR * min(len(problem.cost), options * len(choice))
        affordable = self._incumbent.share(BUILDING_SHARE).left / sweep_work
        sweeps = int(np.clip(affordable, FEWEST_SWEEPS, parameters.sweeps << doublings))
        schedule = Schedule(sweeps, temperature, broken_end=BROKEN_END)
        return self._annealed(choice, np.arange(problem.server_count), options, schedule)

    def _repair(self, draft: np.ndarray) -> np.ndarray:
        """Anneal one overdrawn server together with related ones and a few that have room."""
        problem, random, parameters = self._reduced, self._random, self._parameters
        broken = np.flatnonzero(problem.overdrawn(draft).any(axis=1))
        temperature = self._temperature * parameters.repair_heat.draw(random)
        count = int(parameters.repair_servers.draw(random))
        related = self._cutter.related_servers(draft, int(random.choice(broken)), count, temperature)
        room = ((problem.capacity - problem.loads(draft)) / problem.typical_need).min(axis=1).clip(max=2)
        roomy = np.argsort(room + 0.2 * random.gumbel(size=len(room)))[-ROOMY_SERVERS:]
        schedule = Schedule(parameters.repair_sweeps, temperature, softness=REPAIR_SOFTNESS)
        repaired = self._annealed(draft, np.union1d(related, roomy), 2 * parameters.options, schedule)
        still_broken = np.count_nonzero(problem.overdrawn(repaired).any(axis=1))
        self._incumbent.budget.charge(calls=2, elements=6 * len(draft))
        self._failed_repairs = 0 if still_broken < len(broken) else self._failed_repairs + 1
        return repaired if still_broken <= len(broken) else draft

    def _annealed(
        self, choice: np.ndarray, servers: np.ndarray, options: int, schedule: Schedule
    ) -> np.ndarray:
        part = self._cutter.cut_out(
            choice, servers, Shortlist(SHORTLIST_NOISE * schedule.temperature, options)
        )
        if part is None:
            return choice
        answer = self._annealer.anneal(part.problem, self._prices[servers], part.start, schedule)
        return part.applied(choice, answer)


def by_size(problem: Problem, budget: Budget, *, spread: bool) -> np.ndarray | None:
    """A choice at any cost: the largest devices first, each to the emptiest server, or else the fullest."""
    choice, room = problem.first_pair[:-1].copy(), problem.capacity * (1 + ROUNDING)
    size = problem.least_per_device(problem.need @ (1 / problem.typical_need))
    budget.charge(calls=problem.device_count / 5)
    for device in np.argsort(-size, kind="stable"):
        pairs = problem.pairs_of_device(device)
        left = ((room[problem.server[pairs]] - problem.need[pairs]) / problem.typical_need).min(axis=1)
        if left.max() < 0 or budget.is_late:
            return None
        fitting = np.flatnonzero(left >= 0)
        choice[device] = pair = pairs.start + fitting[(left[fitting] * (-1 if spread else 1)).argmin()]
        room[problem.server[pair]] -= problem.need[pair]
    return choice
