"""Cheapen a plan that holds by giving up a server or moving devices, with simulation itself as the judge.

The estimate of deadlines is coarse, and in a small plant one server or one device is much of the bill.
"""

from collections.abc import Iterator

import numpy as np

from offramp.assignment.delays.start_ups import ROUGH
from offramp.assignment.delays.verification import Verifier
from offramp.assignment.model.plant import Plant
from offramp.assignment.model.problem import UNASSIGNED

MOST_DEVICES = 50  # with more, a trial takes long and a server is little of the bill
MOST_TRIALS, MOST_TASKS = 400, 6e6  # at the default limit
HOSTS_TRIED = 3  # for one device, the emptiest first
MOST_NEIGHBOURS = 120_000  # plans that move the same number of devices
NEIGHBOURS_CHECKED = 2_000  # against all the rules


class LocalSearch:
    """The search for cheaper plans. `shares` has each pair's estimated part of its server's queues."""

    def __init__(self, plant: Plant, shares: np.ndarray, verifier: Verifier, effort: float) -> None:
        self._plant, self._shares, self._effort, self._trials = plant, shares, effort, 0
        self._verifier = Verifier(verifier.floor, verifier.seed, ROUGH)

    def cheaper_than(self, plan: np.ndarray, bound: float) -> Iterator[np.ndarray]:
        """Plans that hold in a short simulation. None of them costs less than `bound`."""
        most_saving = (self._plant.cost_of(plan) - bound) * (1 + 1e-9)
        for gone, servers in self._cheaper_purchases(plan, most_saving):
            if self._is_spent:
                return
            # Rules are quick to check, so they go first alone.
            if self._reassigned(plan, gone, servers, simulates=False) is not None and (
                (found := self._reassigned(plan, gone, servers, simulates=True)) is not None
            ):
                yield found
        yield from filter(self._holds, self._cheaper_moves(plan, most_saving))

    @property
    def _is_spent(self) -> bool:
        return max(self._trials / MOST_TRIALS, self._verifier.tasks / MOST_TASKS) > self._effort

    def _spares(self, plan: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """One unused server of each kind that has any: the free ones, and those with a price."""
        plant, unused = self._plant, np.setdiff1d(np.arange(self._plant.server_count), plan)
        kinds, first = np.unique(plant.kind[unused], return_index=True)
        return unused[first[plant.price[kinds] == 0]], unused[first[plant.price[kinds] > 0]]

    def _cheaper_purchases(self, plan: np.ndarray, most_saving: float) -> Iterator[tuple[int, np.ndarray]]:
        """A server to give up, and those that are left, first without and then with a cheaper stand-in."""
        plant, bought = self._plant, self._plant.bought(plan)
        price, (free, spares) = plant.price[plant.kind], self._spares(plan)
        emptiest = bought[np.argsort(self._loads(plan)[bought].max(axis=1), kind="stable")]
        for spare in (None, *spares[np.argsort(price[spares], kind="stable")]):
            added = free if spare is None else np.r_[free, spare]
            for gone in emptiest.tolist():
                if 0 < price[gone] - price[added].sum() <= most_saving:
                    yield gone, np.r_[bought[bought != gone], added]

    def _cheaper_moves(self, plan: np.ndarray, most_saving: float) -> Iterator[np.ndarray]:
        """Valid, cheaper plans that move some devices and buy nothing more, the cheapest first."""
        plant, (free, _) = self._plant, self._spares(plan)
        servers, old_cost = np.union1d(plant.bought(plan), free), plant.cost_of(plan)
        pairs = np.stack([plant.pairs_of(np.full_like(plan[0], server)) for server in servers])
        cost = np.where(pairs == UNASSIGNED, np.inf, plant.kinds.cost[pairs])
        places = _cheaper_neighbours(servers.searchsorted(plan[0]), cost)
        for place, kind in enumerate(plant.kind[servers]):
            loads = (places == place) @ plant.kinds.need[pairs[place]]
            places = places[(loads <= plant.kinds.capacity[kind] * (1 + 1e-9)).all(axis=1)]
        for homes in servers[places[:NEIGHBOURS_CHECKED]]:
            if self._is_spent:
                return
            trial = np.stack([homes, plan[1]])
            if 0 < old_cost - plant.cost_of(trial) <= most_saving and plant.allows(trial):
                yield trial

    def _reassigned(
        self, plan: np.ndarray, gone: int, servers: np.ndarray, *, simulates: bool
    ) -> np.ndarray | None:
        """The plan with the devices of `gone` on `servers`, the largest first; None if one has no place."""
        plant, is_moving = self._plant, (plan == gone).any(axis=0)
        new, moving = np.where(is_moving, UNASSIGNED, plan), np.flatnonzero(is_moving)
        size = self._shares[plant.pairs_of(plan[0])[moving]].max(axis=1)
        for device in moving[np.argsort(-size, kind="stable")]:
            kept = next(one for one in plan[:, device] if one != gone)
            trials = self._with_device(new, device, kept, servers)[:HOSTS_TRIED]
            found = next((trial for trial in trials if not simulates or self._holds(trial)), None)
            if found is None:
                return None
            new = found
        return new if plant.cost_of(new) < plant.cost_of(plan) else None

    def _with_device(self, plan: np.ndarray, device: int, kept: int, servers: np.ndarray) -> list[np.ndarray]:
        """The valid ways to add a device that still has `kept`, as its server or backup; the best first."""
        is_placed = (plan[0] != UNASSIGNED) | (np.arange(plan.shape[1]) == device)
        plant, part, ways = self._plant, self._plant.only(is_placed), []
        for server in servers.tolist():
            for places in ((server, kept), (kept, server))[: 1 + plant.survives]:
                trial = plan.copy()
                trial[:, device] = places
                if part.allows(trial[:, is_placed]):
                    cost = plant.kinds.cost[plant.pairs_of(trial[0])[device]]
                    ways.append(((cost, self._loads(trial)[server].max()), trial))
        return [trial for _, trial in sorted(ways, key=lambda way: way[0])]

    def _loads(self, plan: np.ndarray) -> np.ndarray:
        """(servers, queues): the summed shares, after the failure that adds most."""
        return self._plant.worst_loads(plan, self._shares)

    def _holds(self, plan: np.ndarray) -> bool:
        self._trials += 1
        return not self._is_spent and self._verifier.judge(plan, 0, fail_fast=True).holds


def _cheaper_neighbours(places: np.ndarray, cost: np.ndarray) -> np.ndarray:
    """Rows of places that cost less by `cost[place, device]`, the cheapest first.

    They differ in as many devices as MOST_NEIGHBOURS allows, so a plant of about ten has all its plans tried.
    """
    extra = (cost - cost[places, np.arange(len(places))]).T
    device, place = np.nonzero(np.isfinite(extra) & (np.arange(len(cost)) != places[:, None]))
    levels, changes, last = [places[None].astype(np.int16)], [np.zeros(1)], np.array([-1])
    while (extra < 0).any() and 0 < (
        len(device) - device.searchsorted(last, "right")
    ).sum() <= MOST_NEIGHBOURS:
        row, move = np.nonzero(device > last[:, None])
        moved, last = levels[-1][row], device[move]
        moved[np.arange(len(row)), last] = place[move]
        levels.append(moved)
        changes.append(changes[-1][row] + extra[last, place[move]])
    change = np.concatenate(changes)
    return np.concatenate(levels)[change.argsort(kind="stable")[: (change < 0).sum()]]
