"""The linear relaxation of a plant, in which devices are divisible and the servers of a kind are one."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from offramp.assignment.bounds.highs import Highs
from offramp.assignment.bounds.relaxation import relax
from offramp.assignment.budget import Budget
from offramp.assignment.model.links import NO_LINK
from offramp.assignment.model.plant import Plant
from offramp.assignment.model.problem import in_order_of_appearance

SAMPLE_PAIRS = 25_000  # of more it takes a sample, since any prices give a true bound
MAX_ROUNDED = 30  # where a server holds more devices than this, that they are whole matters little
TIE_WEIGHT = 1e-4  # of the cheapest server's price, for all tie-breaks together
SLIVER = 1e-4  # of a server of each kind is always there, so that its prices are no higher than they must be


class Prices(NamedTuple):
    """Any prices on the limits. What is bought must then be worth each device's least rent."""

    rent: np.ndarray  # (pairs of the classes,): the price of what the pair uses up
    worth: np.ndarray  # (kinds,): the price of all that one server holds
    links_worth: float  # and of all that the links hold


class Pool:
    """The relaxation, with like devices as one *class*. `estimated`, it keeps tolerances, and is no proof."""

    def __init__(self, plant: Plant, budget: Budget, *, estimated: bool = False) -> None:
        self._whole, self._budget = plant, budget
        self._class = in_order_of_appearance(_fingerprints(plant))[1]
        first = np.unique(self._class, return_index=True)[1]
        self.classes = plant = plant.only(np.isin(np.arange(plant.device_count), first))
        self.size = np.bincount(self._class).astype(float)
        kinds, links = plant.kinds, plant.links
        share = _shares(kinds.need, kinds.capacity[kinds.server])
        if estimated and plant.strain is not None and plant.tolerance is not None:
            # Within each tolerance, the devices' shares of their own tolerances add up to 1 at most.
            share = np.c_[share, _shares(plant.strain, plant.tolerance)]
        self._plain_columns = share.shape[1]
        self._share = np.c_[share, _rounded(share, kinds.server, len(plant.count))]
        self._link = np.full(len(share), NO_LINK) if links is None else links.link
        self._link_count = 0 if links is None else len(links.capacity)
        self._link_share = np.zeros(len(share))
        if links is not None:
            self._link_share = _shares(links.need, np.r_[links.capacity, math.inf][links.link])
        budget.charge(
            calls=10, elements=(len(self._whole.kinds.cost) + 3 * len(share)) * (2 + share.shape[1])
        )

    def of_all_pairs(self, values: np.ndarray) -> np.ndarray:
        """A value for each pair of the plant, from one for each pair of the classes."""
        kinds = self._whole.kinds
        shift = self.classes.kinds.first_pair[self._class] - kinds.first_pair[:-1]
        return values[np.arange(len(kinds.cost)) + shift[kinds.device]]

    def least_total(self, values: np.ndarray) -> float:
        """The sum over all devices of their pairs' least value."""
        return math.fsum(self.size * self.classes.kinds.least_per_device(values))

    def cheapest(self, budget: Budget) -> tuple[Prices, np.ndarray]:
        """The prices at the least cost, and how many of each kind are bought then, not whole."""
        plant, kinds = self._whole, len(self._whole.count)
        has_only_resources = plant.links is None and self._plain_columns == plant.kinds.resource_count
        if has_only_resources and not plant.price.any():
            prices = relax(plant.pooled, budget).prices
            prices *= np.where(prices > 0, plant.kinds.capacity, 0)
            rounded = np.zeros((kinds, self._share.shape[1] - self._plain_columns))
            return self._prices(np.c_[prices, rounded].ravel()), plant.count.astype(float)
        highs, (pairs, _), classes = self._program(), self._sample, self.classes.kinds
        cost = classes.regrets(classes.cost)[pairs]
        if (ties := self.classes.tie_break) is not None and plant.price.any():
            weight = TIE_WEIGHT * plant.price[plant.price > 0].min() / (self.least_total(np.abs(ties)) or 1)
            cost = cost + weight * ties[pairs]
        unit = max(plant.price.max(), cost.max()) / 1024 or 1.0
        columns, unplaced = np.arange(highs.getNumCol()), np.zeros(highs.getNumCol() - kinds - len(pairs))
        highs.changeColsCost(len(columns), columns, np.r_[plant.price, cost, unplaced] / unit)
        most = np.r_[plant.count, np.full(len(pairs), math.inf), unplaced]
        highs.changeColsBounds(len(columns), columns, np.zeros(len(columns)), most)
        if not highs.solve_linear(budget):
            return self._prices(np.zeros(self._limit_count)), plant.count.astype(float)
        return self._prices(self._duals(highs) * unit), np.array(highs.getSolution().col_value[:kinds])

    def shortage(self, counts: np.ndarray) -> Prices | None:
        """Prices at which so many of each kind are worth too little, if the devices do not fit on them."""
        highs, held = self._shortage_program, counts + SLIVER
        highs.changeColsBounds(len(counts), np.arange(len(counts)), held, held)
        if not highs.solve_linear(self._budget) or highs.getInfo().objective_function_value < 1e-7:
            return None
        return self._prices(self._duals(highs))

    @cached_property
    def _shortage_program(self) -> Highs:
        """The program that leaves as little unplaced as it can."""
        highs, (pairs, _), classes = self._program(), self._sample, self.classes.kinds
        size = classes.least_per_device(self._share.max(axis=1, initial=0))[np.unique(classes.device[pairs])]
        unplaced = np.arange(highs.getNumCol() - len(size), highs.getNumCol())
        highs.changeColsCost(len(size), unplaced, size + 1e-3)
        return highs

    @cached_property
    def _sample(self) -> tuple[np.ndarray, np.ndarray]:
        """Some classes' pairs, and how many devices each of those classes stands for."""
        classes = self.classes.kinds
        chance = np.minimum(self.size / self.size.mean() * SAMPLE_PAIRS / len(classes.cost), 1)
        chance[0 if len(classes.cost) > SAMPLE_PAIRS else slice(None)] = 1
        sampled = np.random.default_rng(0).random(len(chance)) < chance
        size = (self.size / chance)[sampled]
        return np.flatnonzero(sampled[classes.device]), size * self.size.sum() / size.sum()

    @property
    def _limit_count(self) -> int:
        return len(self.classes.count) * self._share.shape[1] + self._link_count

    def _program(self) -> Highs:
        """Columns: each kind's servers, each pair's devices, each class's unplaced. Rows: limits, classes."""
        (pairs, size), classes, kinds = self._sample, self.classes.kinds, len(self.classes.count)
        width, every = self._share.shape[1], np.arange(len(pairs))
        rows = np.c_[
            classes.server[pairs, None] * width + np.arange(width), kinds * width + self._link[pairs]
        ]
        entries = np.c_[self._share[pairs], self._link_share[pairs]]
        at = np.nonzero(entries)
        uses = sparse.coo_array((entries[at], (rows[at], at[0])), (self._limit_count, len(pairs)))
        limit = np.arange(kinds * width)
        holds = sparse.coo_array(
            (-np.ones(len(limit)), (limit, limit // max(width, 1))), (self._limit_count, kinds)
        )
        of_class = np.unique(classes.device[pairs], return_inverse=True)[1]
        placed = sparse.coo_array((np.ones(len(pairs)), (of_class, every)))
        matrix = sparse.block_array(
            [[holds, uses, None], [None, placed, sparse.eye_array(len(size))]], format="csr"
        )
        highs, columns = Highs(), matrix.shape[1]
        highs.set(presolve="off")
        highs.addVars(columns, np.zeros(columns), np.full(columns, math.inf))
        upper = np.r_[np.zeros(len(limit)), np.ones(self._link_count), size]
        highs.add_rows(matrix, np.r_[np.full(self._limit_count, -math.inf), size], upper)
        self._budget.charge(calls=15, elements=10 * entries.size)
        return highs

    def _duals(self, highs: Highs) -> np.ndarray:
        return np.maximum(-np.array(highs.getSolution().row_dual[: self._limit_count]), 0)

    def _prices(self, of_limits: np.ndarray) -> Prices:
        """Rents and worths, from the price of the whole of each limit: each kind's, and then each link."""
        kinds, width = len(self.classes.count), self._share.shape[1]
        of_kinds, of_links = of_limits[: kinds * width].reshape(kinds, width), of_limits[kinds * width :]
        rent = np.einsum("pr,pr->p", self._share, of_kinds[self.classes.kinds.server])
        self._budget.charge(calls=2, elements=self._share.size + len(rent))
        return Prices(
            rent + self._link_share * np.r_[of_links, 0][self._link], of_kinds.sum(axis=1), of_links.sum()
        )


def _shares(need: np.ndarray, capacity: np.ndarray) -> np.ndarray:
    """Each need over its capacity, but at most 2."""
    return np.minimum(need, 2 * capacity + 1e-300) / (capacity + 5e-301)


def _rounded(share: np.ndarray, kind: np.ndarray, kinds: int) -> np.ndarray:
    """Further limits that hold because devices are whole: where five of the largest fit, each takes a fifth.

    With m = 5, shares x that come to 1 have ⌊(m + 1) x − ε⌋ that come to m at most.
    This is a dual feasible function.
    """
    largest = np.zeros((kinds, share.shape[1]))
    np.maximum.at(largest, kind, np.where(share <= 1 + 1e-9, share, 0))
    fitting = np.floor(1 / np.maximum(largest, 1e-9) + 1e-6)[kind]
    rounded = np.floor((fitting + 1) * share - 1e-7).clip(min=0) / fitting * (fitting <= MAX_ROUNDED)
    return rounded[:, (rounded > share * (1 + 1e-6)).any(axis=0)]


def _fingerprints(plant: Plant) -> np.ndarray:
    """The same 64 bits for devices whose pairs are the same in every number."""
    kinds, links = plant.kinds, plant.links
    columns = [kinds.server, kinds.cost, *kinds.need.T, *plant.pair_extras.values()]
    bits = np.zeros(len(kinds.cost), np.uint64)
    for column in columns + ([links.link, links.need] if links else []):
        bits += column.astype(float).view(np.uint64)
        for _ in range(2):
            bits ^= bits >> np.uint64(32)
            bits *= np.uint64(0x9E3779B97F4A7C15)
    return np.add.reduceat(bits, kinds.first_pair[:-1])
