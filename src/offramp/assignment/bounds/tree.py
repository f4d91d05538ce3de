"""Branch and bound on which servers to buy. It yields the purchases that its bound cannot rule out."""

import heapq
import itertools
import math
from collections import deque
from typing import NamedTuple

import numpy as np

from offramp.assignment.bounds.fees import BOUGHT, FREE, SHUT, Climb, Market, ascend, bounds_if_flipped
from offramp.assignment.bounds.plant_program import PlantProgram
from offramp.assignment.bounds.prices import Relaxation
from offramp.assignment.bounds.relaxation import relax
from offramp.assignment.model.plant import Plant
from offramp.assignment.model.problem import Problem

# Strides are in units of a typical device's share of a price.
ROOT, NODE, FINE = Climb(500, 0.15, 0.001), Climb(60, 0.1, 0.004), Climb(80, 0.01, 0.001)
FROM_DUALS, AT_DUALS = Climb(300, 0.01, 0.0003), Climb(1, 0.01, 0.01)
# With more servers the tree will not end, so it raises its bound: best first, on linear relaxations.
MANY_SERVERS = 100
CORE_PAIRS, FEWEST_CORE_OPTIONS = 20_000, 10
NEARLY = 0.001  # a node this near to the cutoff is cheaper to climb on than to split
HOPELESS = 0.005  # a purchase this far above the best needs no finer bound
PLUNGE = 0.3  # a child is taken next while its bound is within this share of the gap above the least
BEST_KEPT, CUTS_KEPT = 100, 300
MAX_STORED_FEES = 3e7


def relax_purchase(problem: Problem) -> Relaxation:
    """Where a device needs the same of every server, simplex stays the faster method for long."""
    return relax(problem, time_limit_s=0.1, simplex_pairs=100_000)


class Purchase(NamedTuple):
    servers: np.ndarray
    bound: float  # on the plans that pay for exactly these


class Node(NamedTuple):
    bound: float
    number: int
    status: np.ndarray
    fees: np.ndarray
    blend: np.ndarray


class Tree:
    def __init__(
        self, problem: Problem, price: np.ndarray, stop: np.ndarray, relaxing_s: float = math.inf
    ) -> None:
        """A linear relaxation may take `relaxing_s`."""
        self.market, self._stop, self._numbers = Market.of(problem, price), stop, itertools.count()
        self._problem, self._relaxing_s = problem, relaxing_s
        share = self.market.share.max(axis=1, initial=1 / problem.device_count)
        rent = np.empty(len(share))
        rent[problem.by_server[1]] = share * np.repeat(price, np.diff(self.market.first))
        blend = np.full(problem.capacity.shape, 1 / max(problem.resource_count, 1))
        status = np.where(price > 0, FREE, BOUGHT).astype(np.int8)
        fees = problem.least_per_device(problem.cost + rent)
        self._unit = float((fees - problem.least_per_device(problem.cost)).mean()) or float(price.mean())
        self._next: Node | None = Node(-math.inf, next(self._numbers), status, fees, blend)
        self._program: PlantProgram | None = None
        self._waiting: list[Node] = []
        self._seen: set[bytes] = set()
        self._in_hand: dict[bytes, float] = {}  # purchases on their way, perhaps in another thread
        self._cuts: deque[np.ndarray] = deque(maxlen=CUTS_KEPT)
        self.best: list[Node] = []  # the purchases of least bound

    @property
    def cuts(self) -> tuple[np.ndarray, np.ndarray]:
        """Recent fees' sums and nets, newest first. Each bounds any purchase by sum + nets @ purchase."""
        cuts = np.array(self._cuts.copy())
        return cuts[:, 0], cuts[:, 1:]

    @property
    def bound(self) -> float:
        """On the plans below the cutoff whose purchase has not been handed over."""
        nodes = (node.bound for node in (self._next, *self._waiting[:1]) if node)
        return min((*nodes, *self._in_hand.copy().values()), default=math.inf)

    def hand_over(self, purchase: Purchase) -> None:
        """Whoever has taken the purchase now answers for its bound."""
        self._in_hand.pop(purchase.servers.tobytes(), None)

    @property
    def can_go_on(self) -> bool:
        fees = len(self._waiting) * len(self._waiting[0].fees) if self._waiting else 0
        return bool(self._next or self._waiting) and fees < MAX_STORED_FEES

    def step(self, cutoff: float) -> Purchase | None:
        """Work on one node. Plans that cost `cutoff` or more are of no interest."""
        node, self._next = self._next or heapq.heappop(self._waiting), None
        if node.bound >= cutoff:
            return None
        if node.number == 0:
            node, usage, net = self._root(node, cutoff)
        elif self._program and (
            relaxed := self._program.relaxed(node.status == BOUGHT, node.status != SHUT, self._relaxing_s)
        ):
            node, _, net = self._ascended(node._replace(fees=relaxed[0]), cutoff, AT_DUALS)
            usage = relaxed[1]
        else:
            node, usage, net = self._ascended(node, cutoff, NODE)
            if 0 < cutoff - node.bound < NEARLY * abs(node.bound):
                node, usage, net = self._ascended(node, cutoff, FINE)
        if node.bound >= cutoff:
            return None
        status, bought = node.status.copy(), np.empty(len(usage), bool)
        paid = node.fees.sum() - 1e-12 * np.abs(node.fees).sum()
        flipped = paid + bounds_if_flipped(net, self.market.worth, status, bought)
        status = np.where((status == FREE) & (flipped >= cutoff), bought, status).astype(np.int8)
        if len(free := np.flatnonzero(status == FREE)):
            doubt = np.minimum(usage, 1 - usage) * self.market.price
            server = free[
                doubt[free].argmax()
                if doubt[free].max() > 0.02 * self.market.price.mean()
                else flipped[free].argmin()
            ]
            likely = usage[server] > 0.5
            self._next, other = (
                self._child(
                    node, status, server, buy, flipped[server] if buy != bought[server] else -math.inf
                )
                for buy in (likely, not likely)
            )
            heapq.heappush(self._waiting, other)
            least = self._waiting[0].bound
            leeway = 0 if self._program else PLUNGE * min(cutoff - least, 0.01 * abs(least))
            if self._next.bound > least + leeway:
                heapq.heappush(self._waiting, self._next)
                self._next = None
            if doubt[free].sum() > 0.5 * self.market.price.mean() and node.number % 8:
                return None
        return None if self.has_weighed(bought) else self.weigh(bought, node, cutoff)

    def has_weighed(self, bought: np.ndarray) -> bool:
        return np.packbits(bought).tobytes() in self._seen

    def weigh(
        self, bought: np.ndarray, near: Node, cutoff: float, *, finely: bool = False
    ) -> Purchase | None:
        """Bound one purchase, starting from the fees of a node that is like it."""
        servers = np.flatnonzero(bought)
        self._in_hand[servers.tobytes()] = -math.inf
        self._seen.add(np.packbits(bought).tobytes())
        leaf = near._replace(bound=-math.inf, number=next(self._numbers), status=bought.astype(np.int8))
        enough = (
            min(cutoff, self.best[0].bound + HOPELESS * abs(self.best[0].bound))
            if self.best and not finely
            else cutoff
        )
        leaf = self._ascended(leaf, enough, NODE)[0]
        if leaf.bound < enough:
            leaf = self._priced(leaf)
            leaf = self._ascended(leaf, enough, FINE)[0]
        if leaf.bound < math.inf:
            self.best = sorted([*self.best, leaf])[:BEST_KEPT]
        if leaf.bound >= cutoff:
            self._in_hand.pop(servers.tobytes(), None)
        return Purchase(servers, leaf.bound) if leaf.bound < cutoff else None

    def _root(self, node: Node, cutoff: float) -> tuple[Node, np.ndarray, np.ndarray]:
        """Subgradient steps can stall 1 % short, so the linear relaxation on the best pairs has a try."""
        problem, climbed = self._problem, self._ascended(node, cutoff, ROOT)
        if climbed[0].bound >= cutoff or problem.device_count * FEWEST_CORE_OPTIONS > CORE_PAIRS:
            return climbed
        order = np.lexsort((np.random.default_rng(0).random(len(problem.cost)), problem.cost, problem.device))
        rank = np.arange(len(order)) - problem.first_pair[problem.device]
        options = min(CORE_PAIRS // problem.device_count, max(problem.server_count // 3, FEWEST_CORE_OPTIONS))
        core = problem.restricted_to(np.sort(order[rank < options]))
        program = PlantProgram(Plant.of(core, self.market.price))
        if (relaxed := program.relaxed(node.status == BOUGHT, node.status != SHUT, self._relaxing_s)) is None:
            return climbed
        priced = self._ascended(climbed[0]._replace(bound=-math.inf, fees=relaxed[0]), cutoff, FROM_DUALS)
        if priced[0].bound < climbed[0].bound:
            return climbed
        if problem.server_count > MANY_SERVERS:
            self._program = program
        return priced

    def _priced(self, leaf: Node) -> Node:
        """With the linear relaxation's fees, which subgradient steps near too slowly if servers are full."""
        servers = np.flatnonzero(leaf.status)
        problem = Plant.of(self._problem).among(servers)
        if problem.has_stranded_device:
            return leaf._replace(bound=math.inf)
        relaxation, blend = relax_purchase(problem), leaf.blend.copy()
        prices = relaxation.prices
        worth = prices * np.where(prices > 0, problem.capacity, 0) + 1e-9 * self._unit
        blend[servers] = worth / worth.sum(axis=1, keepdims=True)
        fees = problem.least_per_device(problem.cost + (problem.need * prices[problem.server]).sum(axis=1))
        bound = max(leaf.bound, relaxation.bound + self.market.price[servers].sum())
        return leaf._replace(bound=bound, fees=fees, blend=blend)

    def _child(self, node: Node, status: np.ndarray, server: int, buy: bool, bound: float) -> Node:
        status = status.copy()
        status[server] = BOUGHT if buy else SHUT
        return Node(max(node.bound, bound), next(self._numbers), status, node.fees, node.blend)

    def _ascended(self, node: Node, cutoff: float, climb: Climb) -> tuple[Node, np.ndarray, np.ndarray]:
        fees, blend, (usage, net) = node.fees.copy(), node.blend.copy(), np.zeros((2, len(node.status)))
        climb = Climb(climb.steps, climb.first_stride * self._unit, climb.last_stride * self._unit)
        bound = ascend(self.market, node.status, fees, blend, cutoff, climb, usage, net, self._stop)
        self._cuts.appendleft(np.r_[fees.sum(), net])
        return node._replace(bound=max(bound, node.bound), fees=fees, blend=blend), usage, net
