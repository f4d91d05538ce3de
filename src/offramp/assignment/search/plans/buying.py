"""One thread of `auto`'s search on a plant, and the work on bounds that the first thread also does."""

import itertools
import math
import threading
import time
from collections.abc import Iterable, Iterator

import numpy as np

from offramp.assignment.bounds.covering import cheapest_cover, cheapest_mix
from offramp.assignment.bounds.knapsacks import has_knapsacks, in_whole_units
from offramp.assignment.bounds.plant_program import PlantProgram
from offramp.assignment.bounds.tree import MANY_SERVERS, Purchase, Tree
from offramp.assignment.incumbent import Incumbent
from offramp.assignment.model.covers import Covers
from offramp.assignment.model.plant import Plant
from offramp.assignment.search.plans.exchanges import Exchanges
from offramp.assignment.search.plans.race import Race
from offramp.assignment.search.plans.trials import Guidance, Trials
from offramp.assignment.solver import SolverSettings

MAX_TREE_PAIRS = 2_000_000
MAX_TREE_COPIES = 4  # of a kind, on average: the tree cannot tell that like servers are interchangeable
MAX_PROGRAM_COLUMNS = 3_000
TREE_SHARE, LOOSE_TREE_SHARE = 0.85, 0.2  # of the time, where servers can be filled exactly and where not
FIRST_EXCHANGES, TREE_STEPS_PER_EXCHANGE, STEPS_PER_EXCHANGE, STEPS_PER_TRIAL = 12, 4, 3, 8
RELAXING_SHARE, GUIDING_SHARE, PROGRAM_SHARE = 0.15, 0.3, 0.7  # of the time left, for one call of HiGHS
PROPOSAL_SHARE = 0.6  # of the trials
KEPT_SURPLUS = 0.6  # of the best plan's, for a purchase to be worth a try where room is wasted
AMPLE_SURPLUS = 0.05  # of the demand
FEW_DEVICES = 30
STALLED_STEPS_PER_DEVICE = 15  # end the search of a plant of few devices


class Buyer:
    """Purchases come from the tree and from exchanges. They are judged in the race, or else in trials."""

    def __init__(self, incumbent: Incumbent, settings: SolverSettings) -> None:
        self._incumbent, self._settings = incumbent, settings
        plant, kinds = incumbent.problem, incumbent.problem.kinds
        self._plant, self._covers = plant, Covers.of(plant)
        self._tree: Tree | None = None
        if self.has_tree(plant):
            self._tree = Tree(
                plant.among(np.arange(plant.server_count)),
                plant.price[plant.kind],
                incumbent.stop,
                max(RELAXING_SHARE * self._left_s(), 0.01),
            )
            self._exchanges = Exchanges(self._tree)
            shares = self._covers.worth / self._covers.demand[:, None]
            self._worth = shares[(shares > 0).mean(axis=1) > 0.9][:, plant.kind]
        # The race's search lives on differences between pairs. Without them this is bin packing.
        regret = (kinds.cost - kinds.least_per_device(kinds.cost)[kinds.device]).mean() * plant.device_count
        races = self._tree and plant.has_only_limits and regret > 0.1 * plant.price.mean()
        self._race = Race(incumbent, settings) if races else None
        self._fills_exactly = races and (not kinds.resource_count or has_knapsacks(in_whole_units(kinds)[0]))
        self._least_unraced, self._lock = math.inf, threading.Lock()
        self._guidance = Guidance(
            plant, self._covers, None if self._fills_exactly else GUIDING_SHARE * self._left_s()
        )

    @staticmethod
    def has_tree(plant: Plant) -> bool:
        few = plant.choice_count <= MAX_TREE_PAIRS and plant.count.mean() <= MAX_TREE_COPIES
        return bool(few and plant.price.any() and not plant.survives)

    def steps(self, thread: int) -> Iterator[None]:
        incumbent, random = self._incumbent, np.random.default_rng([self._settings.seed, thread])
        trials = Trials(incumbent, self._guidance, self._settings.start, random)
        proving = self._prove(random) if thread == 0 else iter(())
        cost, stalled, devices = math.inf, 0, self._plant.device_count
        trials.step()
        for step in itertools.count():
            if devices <= FEW_DEVICES and stalled >= STALLED_STEPS_PER_DEVICE * devices:
                return
            proved = next(proving, False)
            if not proved or self._settings.threads == 1:
                self._search(step, trials, random)
            stalled, cost = stalled + 1 if incumbent.cost == cost and not proved else 0, incumbent.cost
            if self._tree and thread == 0:
                bounds = self._tree.bound, self._race.bound if self._race else math.inf, self._least_unraced
                incumbent.prove(min(*bounds, incumbent.cost))
            yield

    def _search(self, step: int, trials: Trials, random: np.random.Generator) -> None:
        race, plant = self._race, self._plant
        if race is None:
            proposal = self._proposal(random) if random.random() < PROPOSAL_SHARE else None
            trials.step(None if proposal is None else plant.counts_of(proposal))
            return
        if race.is_stale and step % STEPS_PER_EXCHANGE == 0:
            self._exchange(random)
        if (not self._fills_exactly and step % STEPS_PER_TRIAL == 0) or not race.step(random):
            trials.step()

    def _prove(self, random: np.random.Generator) -> Iterator[bool]:
        incumbent, plant, tree = self._incumbent, self._plant, self._tree
        if not self._fills_exactly:
            mix = (
                self._guidance.mix
                if plant.tolerance is None
                else cheapest_mix(plant, GUIDING_SHARE * self._left_s())
            )
            bound, counts = cheapest_cover(plant, self._covers, mix, GUIDING_SHARE * self._left_s())
            incumbent.prove(bound)
            if counts is not None:
                self._guidance.proposals.append(np.where(plant.price > 0, counts, plant.count))
            yield True
        until = (
            time.perf_counter() + (TREE_SHARE if self._fills_exactly else LOOSE_TREE_SHARE) * self._left_s()
        )
        between = TREE_STEPS_PER_EXCHANGE * (4 if plant.server_count > MANY_SERVERS else 1)
        for step in itertools.count(1):
            if tree is None or not tree.can_go_on or time.perf_counter() > until:
                break
            if self._race and (step % between == 0 or 1 < step < FIRST_EXCHANGES):
                self._exchange(random)
            else:
                self._enter([tree.step(self._cutoff())])
            yield True
        # The program knows no tolerances, so it is the same in every round that has some.
        if plant.choice_count <= MAX_PROGRAM_COLUMNS and plant.tolerance is None:
            deadline, program = time.perf_counter() + PROGRAM_SHARE * self._left_s(), PlantProgram(plant)
            bound = program.branch_and_bound(
                incumbent.offer,
                incumbent.should_stop,
                deadline=deadline,
                nodes=self._settings.iterations,
                start=incumbent.choice,
            )
            incumbent.prove(bound)

    def _exchange(self, random: np.random.Generator) -> None:
        tree = self._tree
        if tree is None or tree.bound >= self._cutoff():
            return
        if self._fills_exactly:
            self._enter(self._exchanges.step(self._cutoff(), random))
        elif (proposal := self._proposal(random)) is not None and not tree.has_weighed(proposal):
            self._enter([tree.weigh(proposal, tree.best[0], self._cutoff(), finely=True)], wanted=True)

    def _proposal(self, random: np.random.Generator) -> np.ndarray | None:
        """An exchange of the best plan's servers, as a mask."""
        tree, plan = self._tree, self._incumbent.choice
        if tree is None or plan is None or not tree.best:
            return None
        bought = np.isin(np.arange(self._plant.server_count), plan)
        if not tree.has_weighed(bought):
            self._enter([tree.weigh(bought, tree.best[0], self._cutoff())])
        return self._exchanges.propose(bought, self._worth, random)

    def _enter(self, purchases: Iterable[Purchase | None], *, wanted: bool = False) -> None:
        plant = self._plant
        assert self._tree is not None
        for purchase in filter(None, purchases):
            if self._race and (self._fills_exactly or wanted or self._is_roomy(purchase)):
                self._race.enter(purchase)
            else:
                with self._lock:
                    self._least_unraced = min(self._least_unraced, purchase.bound)
                self._guidance.proposals.append(plant.counts_of(purchase.servers))
            self._tree.hand_over(purchase)

    def _is_roomy(self, purchase: Purchase) -> bool:
        if (plan := self._incumbent.choice) is None:
            return True
        own, best = (
            self._worth[:, some].sum(axis=1) - 1 for some in (purchase.servers, self._plant.bought(plan))
        )
        return bool((own >= KEPT_SURPLUS * np.minimum(best, AMPLE_SURPLUS)).all())

    def _cutoff(self) -> float:
        return self._incumbent.cost - (1 - 1e-5) * self._plant.has_whole_costs

    def _left_s(self) -> float:
        return self._incumbent.deadline - time.perf_counter()
