"""Purchases near a good one: a few servers exchanged for a few others, mostly for their neighbours."""

import functools
from collections import Counter

import numpy as np
from scipy import sparse

from offramp.assignment.bounds.tree import Purchase, Tree
from offramp.assignment.budget import Budget

SAMPLES, SHORTLIST, TRIED_AT_ONCE = 10_000, 600, 4
NEIGHBOURS = 30
COMPARED_DEVICES = 200
VISIT_PENALTY = 1e-4  # each visit makes a purchase seem dearer by this share, so that the search moves on
SWAP_CHANCES = (0.97, 0.7, 0.35)  # of an exchange's first, second and third swap
ONE_SIDED = 0.1  # the chance that either half of a swap is decided the other way
OWN_NEIGHBOUR, ANY_SERVER = 0.7, 0.15  # the chances that what comes is near what it replaces, or anywhere


class Exchanges:
    """The operator that exchanges servers of the tree's best purchases."""

    def __init__(self, tree: Tree, budget: Budget) -> None:
        self._budget, self._tree, facilities = budget, tree, tree.facilities
        self._visits: Counter[int] = Counter()
        compared = facilities.device % max(len(facilities.size) // COMPARED_DEVICES, 1) == 0
        server = np.repeat(np.arange(len(facilities.price)), np.diff(facilities.first))[compared]
        column = np.unique(facilities.device[compared], return_inverse=True)[1]
        costs = np.full((len(facilities.price), column.max() + 1), 1.5 * np.abs(facilities.cost).max() + 1)
        costs[server, column] = facilities.cost[compared]

        @functools.cache
        def neighbours(server: int) -> np.ndarray:
            """The servers that devices would find most like this one."""
            return np.resize(np.argsort(np.abs(costs - costs[server]).sum(axis=1))[:NEIGHBOURS], NEIGHBOURS)

        self._neighbours = neighbours

    def step(self, cutoff: float, random: np.random.Generator) -> list[Purchase]:
        """Weigh those exchanges of one good purchase that the tree's earlier multipliers rate best."""
        tree = self._tree
        if not tree.best:
            return []
        base = min(
            tree.best, key=lambda one: one.bound + VISIT_PENALTY * abs(one.bound) * self._visits[one.number]
        )
        self._visits[base.number] += 1
        now, (paid, nets) = base.status.astype(float), tree.cuts
        changes = self._sample(now, random)
        rows = np.flatnonzero(
            changes @ tree.facilities.worth + (tree.facilities.worth * now).sum() >= 1 - 1e-9
        )
        changes = changes[rows[np.argsort((changes @ nets.mean(axis=0))[rows])[: 4 * SHORTLIST]]]
        bounds, found = np.full(changes.shape[0], -np.inf), []
        for _ in range(TRIED_AT_ONCE if len(bounds) else 0):
            bounds = np.maximum(bounds, (changes @ nets.T + (paid + (nets * now).sum(axis=1))).max(axis=1))
            for row in np.argsort(bounds)[:SHORTLIST]:
                entries, bought = slice(*changes.indptr[row : row + 2]), now.copy()
                bought[changes.indices[entries]] += changes.data[entries]
                if not tree.has_weighed(bought > 0):
                    break
            if bounds[row] >= cutoff or tree.has_weighed(bought > 0):
                break
            found.append(tree.weigh(bought > 0, base, cutoff))
            paid, nets = (cuts[:3] for cuts in tree.cuts)
        return [purchase for purchase in found if purchase]

    def _sample(self, now: np.ndarray, random: np.random.Generator) -> sparse.csr_array:
        """Rows of −1 for up to three servers that go, and 1 for up to three that come."""
        self._budget.charge(exchanges=SAMPLES)
        held, shape = np.flatnonzero(now), (SAMPLES, 3)
        near = np.array([self._neighbours(server) for server in held.tolist()])
        going = random.integers(len(held), size=shape)
        beside = np.where(random.random(shape) < OWN_NEIGHBOUR, going, going[:, :1])
        coming = near[beside, (NEIGHBOURS * random.random(shape) ** 1.5).astype(int)]
        coming = np.where(random.random(shape) < ANY_SERVER, random.integers(len(now), size=shape), coming)
        swaps = random.random(shape) < SWAP_CHANCES
        goes, comes = (swaps ^ (random.random(shape) < ONE_SIDED) for _ in range(2))
        goes &= self._tree.facilities.price[held[going]] > 0
        signs, servers = np.c_[-1.0 * goes, comes & (now[coming] == 0)], np.c_[held[going], coming]
        changes = sparse.csr_array(
            (signs.ravel(), servers.ravel(), np.arange(SAMPLES + 1) * 6), (SAMPLES, len(now))
        )
        changes.sum_duplicates()
        changes.data = np.sign(changes.data)
        changes.eliminate_zeros()
        return changes
