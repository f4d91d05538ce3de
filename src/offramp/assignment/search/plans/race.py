"""Each purchase that the bound allows is an assignment problem of its own. The best get most time."""

import math
import threading
import time
from dataclasses import replace

import numpy as np

from offramp.assignment.bounds.knapsacks import in_whole_units
from offramp.assignment.bounds.prices import Relaxation
from offramp.assignment.bounds.tree import Purchase, relax_purchase
from offramp.assignment.incumbent import Incumbent, meets
from offramp.assignment.model.plant import Plant
from offramp.assignment.model.problem import UNASSIGNED
from offramp.assignment.search.first_choice import Builder
from offramp.assignment.search.improvement import Search
from offramp.assignment.search.proof import Prover
from offramp.assignment.solver import SolverSettings

FOCUS = 3.0  # a purchase's share of the steps grows with this power of the room under the best cost
HEAD_START = 4  # steps that setting one up is taken to cost
MAX_RISE, IDLE_WORTH = 2.0, 0.003  # of the price of room; and of the cost, for all idle room together
FRESH_STEPS = 60
STEPS_BEFORE_PROOF = 100
PROOF_SHARE = 0.3  # of the time that a prover would have on its own
MAX_STARTED = 200


class _Contender:
    def __init__(self, plant: Plant, purchase: Purchase) -> None:
        self.servers, self.bound = purchase
        self.price = plant.price[plant.kind[self.servers]].sum()
        self.steps, self.busy, self.cost = 0, False, math.inf
        self._work: tuple[Incumbent, Builder, list[Search], Prover] | None = None

    def step(self, whole: Incumbent, settings: SolverSettings, random: np.random.Generator) -> None:
        if self._work is None:
            self._work = self._start(whole, settings, random)
        if self._work is None:
            self.bound = math.inf
            return
        incumbent, builder, searches, prover = self._work
        incumbent.deadline = whole.deadline
        if incumbent.choice is None:
            builder.step()
        else:
            searches[self.steps % 2].step(incumbent.choice)
        self.steps += 1
        if self.steps > STEPS_BEFORE_PROOF:
            prover.step(unanswered=False, cutoff=whole.cost - self.price)
            self.bound = max(self.bound, incumbent.bound + self.price)
        if incumbent.choice is not None and incumbent.cost + self.price < self.cost:
            self.cost = incumbent.cost + self.price
            whole.offer(whole.problem.choice_of(self.servers[incumbent.problem.server[incumbent.choice]]))

    def _start(
        self, whole: Incumbent, settings: SolverSettings, random: np.random.Generator
    ) -> tuple[Incumbent, Builder, list[Search], Prover] | None:
        """None if this purchase is proved too small."""
        problem = whole.problem.among(self.servers)
        if problem.has_stranded_device:
            return None
        problem, left_s = in_whole_units(problem)[0], whole.deadline - time.perf_counter()
        if (relaxation := relax_purchase(problem)).bound == math.inf:
            return None
        incumbent = Incumbent(problem, SolverSettings(left_s))
        number = np.full(whole.problem.server_count, UNASSIGNED)
        number[self.servers] = np.arange(len(self.servers))
        start = None if whole.choice is None else number[whole.choice[0]]
        # Where the servers are just full, idle room on one must be made up for on another. The relaxation's
        # prices do not say so, and raising them all alike does, while it changes no device's preferences.
        capacity = problem.capacity.sum(axis=0)
        slack = np.maximum(capacity - problem.need[problem.first_pair[:-1]].sum(axis=0), 1e-300)
        with np.errstate(all="ignore"):
            rise = np.nan_to_num(
                np.minimum(MAX_RISE * self.price / capacity, IDLE_WORTH * abs(self.bound) / slack), posinf=0
            )
        guides = [Relaxation.at(problem, relaxation.prices + share * rise) for share in (1, 0.4)]
        own = np.random.default_rng(random.integers(2**63))
        return (
            incumbent,
            Builder(incumbent, guides[0], start, own),
            [Search(incumbent, guide, own) for guide in guides],
            Prover(
                incumbent, relaxation, replace(settings, time_limit_s=PROOF_SHARE * settings.time_limit_s)
            ),
        )


class Race:
    """Any number of threads may call `step`."""

    def __init__(self, incumbent: Incumbent, settings: SolverSettings) -> None:
        self._incumbent, self._settings, self._lock = incumbent, settings, threading.Lock()
        self._latest_steps = math.inf
        self._contenders: list[_Contender] = []

    @property
    def bound(self) -> float:
        """On the plans of the purchases that were entered and could beat the incumbent."""
        return min((contender.bound for contender in self._contenders), default=math.inf)

    @property
    def is_stale(self) -> bool:
        """Whether the latest step went to a purchase that has had many."""
        return self._latest_steps > FRESH_STEPS

    def enter(self, purchase: Purchase) -> None:
        with self._lock:
            self._contenders.append(_Contender(self._incumbent.problem, purchase))

    def step(self, random: np.random.Generator) -> bool:
        """Says whether there was anything to do."""
        with self._lock:
            best, tightened = self._incumbent.cost, self._incumbent.problem.tightened
            self._contenders = [
                one
                for one in self._contenders
                if not meets(float(tightened(one.bound)), best) and one.bound < math.inf
            ]
            full = sum(one.steps > 0 for one in self._contenders) >= MAX_STARTED
            idle = [one for one in self._contenders if not one.busy and (one.steps or not full)]
            if not idle:
                self._latest_steps = math.inf
                return False
            least = self.bound
            width = min(best - least, 0.003 * abs(least) + 1e-9)

            def due(one: _Contender) -> float:
                room = max(1 - (one.bound - least) / width, 0.02)
                behind = min((one.cost - best) / width, 10) if one.steps and best < math.inf else 0
                return (one.steps + HEAD_START) * (1 + behind) ** min(one.steps / 30, 1) / room**FOCUS

            chosen = min(idle, key=due)
            chosen.busy, self._latest_steps = True, chosen.steps
        chosen.step(self._incumbent, self._settings, random)
        chosen.busy = False
        return True
