"""What to buy if devices were divisible: prices, a mix of servers, and a bound in whole servers."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, linprog, milp

from offramp.assignment.bounds.highs import BLIND_SPOT, DEAREST_COLUMN
from offramp.assignment.bounds.relaxation import relax
from offramp.assignment.model.covers import A_SERVER, Covers
from offramp.assignment.model.plant import Plant

SAMPLE_PAIRS = 25_000
NODES = 2_000


class Mix(NamedTuple):
    prices: np.ndarray  # (kinds, resources)
    servers: np.ndarray  # (kinds,): how many, not whole

    def rent(self, plant: Plant) -> np.ndarray:
        """The price of what each pair uses up."""
        return np.einsum("pr,pr->p", plant.kinds.need, self.prices[plant.kinds.server])

    def worth(self, plant: Plant) -> np.ndarray:
        """The price of all that a server of each kind holds."""
        return (self.prices * np.where(self.prices > 0, plant.kinds.capacity, 0)).sum(axis=1)

    def added_to(self, covers: Covers, plant: Plant) -> Covers:
        """At any prices, what is bought must be worth the least rent of each device."""
        if not (demand := math.fsum(plant.kinds.least_per_device(self.rent(plant)))):
            return covers
        return replace(
            covers,
            worth=np.vstack([covers.worth, np.minimum(self.worth(plant), demand)]),
            demand=np.r_[covers.demand, demand],
            resource=np.r_[covers.resource, A_SERVER],
            device=np.r_[covers.device, 0],
        )


def cheapest_mix(plant: Plant, time_limit_s: float) -> Mix:
    """The linear relaxation. Of many devices it takes a sample, since any prices give a true bound."""
    kinds, count = plant.kinds, plant.count.astype(float)
    if not plant.price.any():
        return Mix(relax(plant.pooled, time_limit_s).prices, count)
    sampled = np.random.default_rng(0).random(plant.device_count) < SAMPLE_PAIRS / len(kinds.cost)
    sampled[0] = True
    part, share = kinds.part(np.flatnonzero(sampled[kinds.device])), sampled.mean()
    (pairs, resources), unit = part.need.shape, plant.price.max() * share
    limited = np.isfinite(kinds.capacity) & (kinds.capacity > 0)
    per_capacity = np.divide(1, kinds.capacity * share, out=np.zeros_like(kinds.capacity), where=limited)
    rows = (part.server[:, None] * resources + np.arange(resources)).ravel()
    entries = (part.need * per_capacity[part.server]).ravel()
    uses = sparse.coo_array((entries, (rows, np.arange(pairs).repeat(resources))), (limited.size, pairs))
    holds = sparse.kron(sparse.eye_array(len(count)), -np.ones((resources, 1)))
    once = sparse.coo_array(
        (np.ones(pairs), (part.device, np.arange(pairs))), (part.device_count, pairs + len(count))
    )
    found = linprog(
        np.r_[part.cost, plant.price * share] / unit,
        sparse.hstack([uses, holds]),
        np.zeros(limited.size),
        once,
        np.ones(part.device_count),
        np.c_[np.zeros(pairs + len(count)), np.r_[np.ones(pairs), count]],
        options={"time_limit": min(max(time_limit_s, 0.05), 1e9), "presolve": False},
    )
    if not found.success:
        return Mix(np.zeros_like(kinds.capacity), count)
    duals = np.maximum(-found.ineqlin.marginals, 0).reshape(limited.shape)
    return Mix(duals * per_capacity * unit, found.x[pairs:])


def cheapest_cover(
    plant: Plant, covers: Covers, mix: Mix, time_limit_s: float
) -> tuple[float, np.ndarray | None]:
    """A bound on any plan's cost, and the number of each kind that attains it."""
    kinds, worth, size = plant.kinds, mix.worth(plant), len(plant.count)
    floor = math.fsum(kinds.least_per_device(kinds.cost))
    priced = kinds.least_per_device(kinds.cost + mix.rent(plant))
    # Scarce room makes devices dearer than `floor` by this, less the worth of what is bought.
    scarcity = math.fsum(priced) - floor - 1e-11 * np.abs(priced).sum()
    if not plant.price.any():
        return floor + max(scarcity - worth @ plant.count * (1 + 1e-13), 0), None
    covers, unit = mix.added_to(covers, plant), plant.price.max() / DEAREST_COLUMN
    shares, rows = covers.worth / covers.demand[:, None], len(covers.demand)

    # Columns: the number of each kind, whether there is any, each row's worst loss, and the extra cost.
    row, kind = np.nonzero(shares * covers.may_fail)
    lost = sparse.coo_array((shares[row, kind], (np.arange(len(row)), kind)), (len(row), size))
    worst = sparse.coo_array((-np.ones(len(row)), (np.arange(len(row)), row)), (len(row), rows))
    blocks = [
        [sparse.coo_array(-shares), None, sparse.eye_array(rows), None],
        [sparse.eye_array(size), sparse.diags_array(-plant.count.astype(float)), None, None],
        [None, lost, worst, None],
        [sparse.coo_array(-worth[None] / plant.price.max()), None, None, sparse.coo_array([[-1.0]])],
    ]
    upper = np.r_[np.full(rows, 1e-9 - 1), np.zeros(size + len(row)), -scarcity / plant.price.max()]
    found = milp(
        np.r_[plant.price / unit, np.zeros(size + rows), DEAREST_COLUMN],
        integrality=np.r_[np.ones(size), covers.may_fail, np.zeros(rows + 1)],
        bounds=Bounds(0, np.r_[plant.count, np.ones(size + rows), math.inf]),
        constraints=LinearConstraint(sparse.block_array(blocks), ub=upper),
        options={"time_limit": min(max(time_limit_s, 0.05), 1e9), "node_limit": NODES, "mip_rel_gap": 0},
    )
    if found.x is None:
        return floor, None
    bought, bound = np.rint(found.x[:size]).astype(np.int64), (found.mip_dual_bound - BLIND_SPOT) * unit
    if not plant.has_whole_costs and abs(plant.price @ bought - bound) <= 2e-11 * bound:
        bound = plant.price @ bought
    return floor + bound, bought
