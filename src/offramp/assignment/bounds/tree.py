"""Branch and bound on which servers to buy. It yields the purchases that its bound cannot rule out."""

import heapq
import itertools
import math
from collections import deque
from typing import NamedTuple

import numpy as np

from offramp.assignment.bounds.facilities import (
    CLOSED,
    FREE,
    OPEN,
    Ascent,
    Duals,
    Facilities,
    Packing,
    ascend,
    bounds_if_flipped,
)
from offramp.assignment.bounds.plant_program import PlantProgram
from offramp.assignment.bounds.prices import Relaxation
from offramp.assignment.bounds.relaxation import relax
from offramp.assignment.budget import Budget
from offramp.assignment.model.plant import Plant
from offramp.assignment.model.problem import Problem

# Step sizes are in units of a typical device's share of a price.
ROOT, NODE, FINE = Ascent(500, 0.15, 0.001), Ascent(60, 0.1, 0.004), Ascent(80, 0.01, 0.001)
FROM_DUALS, AT_DUALS = Ascent(300, 0.01, 0.0003), Ascent(1, 0.01, 0.01)
# With more servers the tree will not end, so it raises its bound: best first, on linear relaxations.
MANY_SERVERS = 100
CORE_PAIRS, FEWEST_CORE_OPTIONS = 20_000, 10
NEARLY = 0.001  # a node this near to the cutoff is cheaper to ascend on than to split
HOPELESS = 0.005  # a purchase this far above the best needs no finer bound
PLUNGE = 0.3  # a child is taken next while its bound is within this share of the gap above the least
BEST_KEPT, CUTS_KEPT = 100, 300
MAX_STORED_MULTIPLIERS = 3e7
PURCHASE_WORK, PURCHASE_SIMPLEX_PAIRS = 0.3, 100_000  # for the linear relaxation of one purchase
MOST_PLUNGED_GAP = 0.01  # of the bound
# A server's *doubt* is its price times how far it is from being always or never bought. In mean prices:
BRANCHING_DOUBT = 0.02  # with less for every server, the branch goes by the flipped bounds
SETTLED_DOUBT, WEIGHING_NODES = 0.5, 8  # with more in all, only one node in so many has its purchase weighed


def relax_purchase(problem: Problem, budget: Budget) -> Relaxation:
    """One purchase's relaxation. Where a device needs the same everywhere, simplex stays faster for long."""
    return relax(problem, budget.part(PURCHASE_WORK), PURCHASE_SIMPLEX_PAIRS)


class Purchase(NamedTuple):
    servers: np.ndarray
    bound: float  # on the plans that pay for exactly these


class Node(NamedTuple):
    """Some servers decided, and the duals that bound the rest."""

    bound: float
    number: int
    status: np.ndarray
    multipliers: np.ndarray
    weights: np.ndarray


class Tree:
    """The nodes that are left, and the purchases met. A linear relaxation may take `relaxing_work`."""

    def __init__(
        self, problem: Problem, price: np.ndarray, budget: Budget, relaxing_work: float = math.inf
    ) -> None:
        self.facilities, self._budget = Facilities.of(problem, price), budget
        self._numbers = itertools.count()
        self._problem, self._relaxing_work = problem, relaxing_work
        share = self.facilities.share.max(axis=1, initial=1 / problem.device_count)
        rent = np.empty(len(share))
        rent[problem.by_server[1]] = share * np.repeat(price, np.diff(self.facilities.first))
        weights = np.full(problem.capacity.shape, 1 / max(problem.resource_count, 1))
        status = np.where(price > 0, FREE, OPEN).astype(np.int8)
        multipliers = problem.least_per_device(problem.cost + rent)
        self._unit = float((multipliers - problem.least_per_device(problem.cost)).mean() or price.mean())
        self._next: Node | None = Node(-math.inf, next(self._numbers), status, multipliers, weights)
        self._program: PlantProgram | None = None
        self._waiting: list[Node] = []
        self._seen: set[bytes] = set()
        self._cuts: deque[np.ndarray] = deque(maxlen=CUTS_KEPT)
        self.best: list[Node] = []  # the purchases of least bound

    @property
    def cuts(self) -> tuple[np.ndarray, np.ndarray]:
        """Recent multipliers' sums and nets, newest first. Any purchase costs sum + nets @ it or more."""
        cuts = np.array(self._cuts)
        return cuts[:, 0], cuts[:, 1:]

    @property
    def bound(self) -> float:
        """The bound on the plans below the cutoff whose purchase has not been yielded."""
        return min((node.bound for node in (self._next, *self._waiting[:1]) if node), default=math.inf)

    @property
    def can_go_on(self) -> bool:
        multipliers = len(self._waiting) * len(self._waiting[0].multipliers) if self._waiting else 0
        return bool(self._next or self._waiting) and multipliers < MAX_STORED_MULTIPLIERS

    def step(self, cutoff: float) -> Purchase | None:
        """Work on one node. Plans that cost `cutoff` or more are of no interest."""
        node, self._next = self._next or heapq.heappop(self._waiting), None
        if node.bound >= cutoff:
            return None
        if node.number == 0:
            node, usage, net = self._root(node, cutoff)
        elif self._program and (relaxed := self._relaxed(self._program, node)):
            node, _, net = self._ascended(node._replace(multipliers=relaxed[0]), cutoff, AT_DUALS)
            usage = relaxed[1]
        else:
            node, usage, net = self._ascended(node, cutoff, NODE)
            if 0 < cutoff - node.bound < NEARLY * abs(node.bound):
                node, usage, net = self._ascended(node, cutoff, FINE)
        if node.bound >= cutoff:
            return None
        status, bought = node.status.copy(), np.empty(len(usage), bool)
        paid = node.multipliers.sum() - 1e-12 * np.abs(node.multipliers).sum()
        flipped = paid + bounds_if_flipped(net, self.facilities.worth, status, bought)
        self._budget.charge(calls=2, items=int(np.count_nonzero(status == FREE)) * len(status))
        status = np.where((status == FREE) & (flipped >= cutoff), bought, status).astype(np.int8)
        if len(free := np.flatnonzero(status == FREE)):
            doubt = (np.minimum(usage, 1 - usage) * self.facilities.price)[free]
            mean_price = self.facilities.price.mean()
            is_clear = doubt.max() <= BRANCHING_DOUBT * mean_price
            server = free[flipped[free].argmin() if is_clear else doubt.argmax()]
            likely, children = usage[server] > 0.5, []
            for buy in (likely, not likely):
                status[server] = OPEN if buy else CLOSED
                bound = node.bound if buy == bought[server] else max(node.bound, flipped[server])
                children.append(node._replace(bound=bound, number=next(self._numbers), status=status.copy()))
            self._plunge(children[0], children[1], cutoff)
            if doubt.sum() > SETTLED_DOUBT * mean_price and node.number % WEIGHING_NODES:
                return None
        return None if self.has_weighed(bought) else self.weigh(bought, node, cutoff)

    def _plunge(self, likely: Node, other: Node, cutoff: float) -> None:
        """Queue a node's children, with the likely one next unless it is far above the least bound."""
        heapq.heappush(self._waiting, other)
        least = self._waiting[0].bound
        leeway = 0 if self._program else PLUNGE * min(cutoff - least, MOST_PLUNGED_GAP * abs(least))
        if likely.bound > least + leeway:
            heapq.heappush(self._waiting, likely)
        else:
            self._next = likely

    def has_weighed(self, bought: np.ndarray) -> bool:
        return np.packbits(bought).tobytes() in self._seen

    def weigh(self, bought: np.ndarray, near: Node, cutoff: float) -> Purchase | None:
        """Bound one purchase, starting from the multipliers of a node that is like it."""
        servers = np.flatnonzero(bought)
        self._seen.add(np.packbits(bought).tobytes())
        leaf = near._replace(bound=-math.inf, number=next(self._numbers), status=bought.astype(np.int8))
        least = self.best[0].bound if self.best else math.inf
        enough = min(cutoff, least + HOPELESS * abs(least))
        leaf = self._ascended(leaf, enough, NODE)[0]
        if leaf.bound < enough:
            leaf = self._priced(leaf)
            leaf = self._ascended(leaf, enough, FINE)[0]
        if leaf.bound < math.inf:
            self.best = sorted([*self.best, leaf])[:BEST_KEPT]
        return Purchase(servers, leaf.bound) if leaf.bound < cutoff else None

    def _root(self, node: Node, cutoff: float) -> tuple[Node, np.ndarray, np.ndarray]:
        """The root, by ascent. That can stall 1 % short, so the linear relaxation's duals have a try too."""
        problem, ascended = self._problem, self._ascended(node, cutoff, ROOT)
        if ascended[0].bound >= cutoff or problem.device_count * FEWEST_CORE_OPTIONS > CORE_PAIRS:
            return ascended
        order = np.lexsort((np.random.default_rng(0).random(len(problem.cost)), problem.cost, problem.device))
        rank = np.arange(len(order)) - problem.first_pair[problem.device]
        options = min(CORE_PAIRS // problem.device_count, max(problem.server_count // 3, FEWEST_CORE_OPTIONS))
        core = problem.restricted_to(np.sort(order[rank < options]))
        program = PlantProgram(Plant.of(core, self.facilities.price))
        if (relaxed := self._relaxed(program, node)) is None:
            return ascended
        priced = self._ascended(
            ascended[0]._replace(bound=-math.inf, multipliers=relaxed[0]), cutoff, FROM_DUALS
        )
        if priced[0].bound < ascended[0].bound:
            return ascended
        if problem.server_count > MANY_SERVERS:
            self._program = program
        return priced

    def _relaxed(self, program: PlantProgram, node: Node) -> tuple[np.ndarray, np.ndarray] | None:
        return program.relaxed(
            node.status == OPEN, node.status != CLOSED, self._budget.part(self._relaxing_work)
        )

    def _priced(self, leaf: Node) -> Node:
        """The leaf with its linear relaxation's duals, which ascent nears slowly if servers are full."""
        servers = np.flatnonzero(leaf.status)
        problem = Plant.of(self._problem).among(servers)
        self._budget.charge(calls=3, elements=3 * len(self._problem.cost))
        if problem.has_stranded_device:
            return leaf._replace(bound=math.inf)
        relaxation, weights = relax_purchase(problem, self._budget), leaf.weights.copy()
        prices = relaxation.prices
        worth = prices * np.where(prices > 0, problem.capacity, 0) + 1e-9 * self._unit
        weights[servers] = worth / worth.sum(axis=1, keepdims=True)
        multipliers = problem.least_per_device(
            problem.cost + (problem.need * prices[problem.server]).sum(axis=1)
        )
        bound = max(leaf.bound, relaxation.bound + self.facilities.price[servers].sum())
        return leaf._replace(bound=bound, multipliers=multipliers, weights=weights)

    def _ascended(self, node: Node, cutoff: float, ascent: Ascent) -> tuple[Node, np.ndarray, np.ndarray]:
        """The node after an ascent, with each server's recent usage and its net price."""
        duals = Duals(node.multipliers.copy(), node.weights.copy())
        packing, unit = Packing.empty(self.facilities, self._budget.stop), self._unit
        ascent = Ascent(ascent.steps, ascent.first_size * unit, ascent.last_size * unit, float(cutoff))
        bound = max(ascend(self.facilities, node.status, duals, ascent, packing), node.bound)
        self._budget.charge(calls=1, scanned_pairs=packing.counts[0], items=packing.counts[1])
        self._cuts.appendleft(np.r_[duals.multipliers.sum(), packing.net])
        return node._replace(bound=bound, **duals._asdict()), packing.usage, packing.net
