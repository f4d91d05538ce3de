"""A bound in whole servers: the cheapest numbers of each kind that cover all devices, even after a failure.

This is Benders' decomposition. An integer program picks the numbers, and the linear relaxation tries to fit
the devices on them, less each server that may fail. Where it cannot, its prices are one more row to cover.
"""

import math
from dataclasses import replace

import numpy as np
from scipy import sparse

from offramp.assignment.bounds.highs import BLIND_SPOT, DEAREST_COLUMN, Highs, Limits
from offramp.assignment.bounds.pooling import Pool, Prices
from offramp.assignment.budget import Budget
from offramp.assignment.model.covers import A_SERVER, Covers
from offramp.assignment.model.plant import Plant

NODES = 2_000
ENTRIES_AT_ONCE = 2_000  # of the rows that join the integer program in one step, the least covered first


class Covering:
    """A `bound` that rises with each step, and `counts` that attain it. `estimated`, it keeps tolerances."""

    def __init__(self, plant: Plant, covers: Covers, budget: Budget, *, estimated: bool = False) -> None:
        self._plant, self._budget, self.covers = plant, budget, covers
        self.pool = pool = Pool(plant, budget, estimated=estimated)
        self.prices, self.fractional_counts = pool.cheapest(budget)
        self._floor = self.bound = pool.least_total(pool.classes.kinds.cost)
        priced = pool.classes.kinds.cost + self.prices.rent
        rounding = 1e-11 * (pool.least_total(np.abs(priced)) + self.prices.links_worth)
        # Scarce room makes devices dearer than `_floor` by this, less the worth of what is bought.
        self._scarcity = pool.least_total(priced) - self._floor - self.prices.links_worth - rounding
        unpaid = np.maximum(self.prices.worth * (1 + 1e-13) - plant.price, 0) @ plant.count
        self.bound += max(self._scarcity - unpaid, 0)
        self._add_row(self.prices)
        self.counts = np.where(plant.price > 0, 0, plant.count)
        self._active = np.zeros(0, np.int64)  # the rows that the integer program has
        self.is_done = not plant.price.any()

    def step(self) -> None:
        """Find rows that `counts` leaves uncovered, and solve again with them. With none, it is done."""
        if not len(short := self._uncovered()):
            for counts in self._after_failures():
                if not self._budget.is_spent and (prices := self.pool.shortage(counts)):
                    self._add_row(prices)
            short = self._uncovered()
        if (self.covers.spare(self._plant.count[None]) < 0).any():
            self.bound, self.is_done = math.inf, True
        elif len(short) or not len(self._active):
            entries = np.count_nonzero(self.covers.worth[short], axis=1).cumsum()
            self._active = np.r_[self._active, short[: 1 + np.searchsorted(entries, ENTRIES_AT_ONCE)]]
            self.is_done = not self._solve() or not len(short)
        else:
            self.is_done = True

    def _uncovered(self) -> np.ndarray:
        spare = self.covers.spare(self.counts[None])[0]
        self._budget.charge(calls=2 + len(spare) / 10, elements=self.covers.worth.size)
        short = np.setdiff1d(np.flatnonzero(spare < 0), self._active)
        short = short[np.unique(self.covers.worth[short] / self.covers.demand[short, None], True, axis=0)[1]]
        return short[np.argsort(spare[short], kind="stable")]

    def _after_failures(self) -> list[np.ndarray]:
        failing = np.flatnonzero((self.counts > 0) & self.covers.may_fail)
        return [self.counts - (np.arange(len(self.counts)) == kind) for kind in failing] or [self.counts]

    def _add_row(self, prices: Prices) -> None:
        covers, rent = self.covers, self.pool.least_total(prices.rent)
        if (demand := rent * (1 - 1e-11) - prices.links_worth) > 1e-6 * rent:
            self.covers = replace(
                covers,
                worth=np.vstack([covers.worth, np.minimum(prices.worth, demand)]),
                demand=np.r_[covers.demand, demand],
                resource=np.r_[covers.resource, A_SERVER],
                device=np.r_[covers.device, 0],
            )

    def _solve(self) -> bool:
        """Solve the integer program. False if it found no numbers."""
        plant, covers, kinds, rows = self._plant, self.covers, len(self.counts), len(self._active)
        shares, dearest = covers.worth[self._active] / covers.demand[self._active, None], plant.price.max()
        shares = np.where(shares > 0, np.maximum(shares, 1e-8), 0)  # HiGHS drops the least entries
        # Columns: the number of each kind, whether there is any, each row's worst loss, and the extra cost.
        row, kind = np.nonzero(shares * covers.may_fail)
        lost = sparse.coo_array((shares[row, kind], (np.arange(len(row)), kind)), (len(row), kinds))
        worst = sparse.coo_array((-np.ones(len(row)), (np.arange(len(row)), row)), (len(row), rows))
        blocks = [
            [sparse.coo_array(-shares), None, sparse.eye_array(rows), None],
            [sparse.eye_array(kinds), sparse.diags_array(-plant.count.astype(float)), None, None],
            [None, lost, worst, None],
            [sparse.coo_array(-self.prices.worth[None] / dearest), None, None, sparse.coo_array([[-1.0]])],
        ]
        highs, columns, unit = Highs(), np.arange(2 * kinds + rows + 1), dearest / DEAREST_COLUMN
        least = np.r_[np.where(plant.price > 0, 0, plant.count), np.zeros(kinds + rows + 1)]
        highs.addVars(len(columns), least, np.r_[plant.count, np.ones(kinds + rows), math.inf])
        highs.changeColsCost(
            len(columns), columns, np.r_[plant.price / unit, np.zeros(kinds + rows), DEAREST_COLUMN]
        )
        highs.changeColsIntegrality(
            2 * kinds, columns, np.r_[np.ones(kinds), covers.may_fail].astype(np.uint8)
        )
        upper = np.r_[np.full(rows, 1e-9 - 1), np.zeros(kinds + len(row)), -self._scarcity / dearest]
        highs.add_rows(sparse.block_array(blocks, format="csr"), -math.inf, upper)
        self._budget.charge(calls=15)
        highs.solve_integer(Limits(self._budget, NODES))
        bound, solution = (highs.getInfo().mip_dual_bound - BLIND_SPOT) * unit, highs.getSolution()
        if solution.value_valid:
            self.counts = np.rint(solution.col_value[:kinds]).astype(np.int64)
            if not plant.has_whole_costs and abs(plant.price @ self.counts - bound) <= 2e-11 * bound:
                bound = plant.price @ self.counts
        if math.isfinite(bound):
            self.bound = max(self.bound, self._floor + bound)
        return bool(solution.value_valid)
