"""What each server carries, and holds in reserve, as devices are put on it and taken off."""

import math
from typing import NamedTuple

import numpy as np

from offramp.assignment.model.plant import NO_GROUP, Plant
from offramp.compiled import kernel

DRIFT = 1e-11  # of a capacity, for running sums; whoever takes the result checks it exactly


class Devices(NamedTuple):
    """A plant as the kernels read it. The last column of `need` is the strain."""

    first_pair: np.ndarray
    kind: np.ndarray
    cost: np.ndarray
    guide: np.ndarray  # what choices go by: the cost, and the price of what the pair uses up
    need: np.ndarray
    tolerance: np.ndarray
    size: np.ndarray
    next_mate: np.ndarray  # each group is a ring
    survives: bool

    @classmethod
    def of(cls, plant: Plant, guide: np.ndarray) -> "Devices":
        kinds, pairs = plant.kinds, len(guide)
        strain = np.zeros(pairs) if plant.strain is None else plant.strain
        tolerance = np.full(pairs, math.inf) if plant.tolerance is None else plant.tolerance
        shares = np.c_[
            kinds.need / np.maximum(kinds.capacity[kinds.server], 1e-300),
            strain / np.maximum(tolerance, 1e-300),
        ]
        size = kinds.least_per_device(np.where(plant.is_real[kinds.server], shares.max(axis=1), 1))
        next_mate, grouped = np.arange(plant.device_count), np.flatnonzero(plant.group != NO_GROUP)
        ring = grouped[np.argsort(plant.group[grouped], kind="stable")]
        _, starts, counts = np.unique(plant.group[ring], return_index=True, return_counts=True)
        next_mate[ring] = np.roll(ring, -1)
        next_mate[ring[starts + counts - 1]] = ring[starts]
        guide = guide - kinds.least_per_device(guide)[kinds.device]
        arrays = kinds.first_pair, kinds.server, kinds.cost, guide, np.c_[kinds.need, strain], tolerance
        return cls(*arrays, size / (size.mean() or 1) + 0.05, next_mate, plant.survives)


class Servers(NamedTuple):
    first: np.ndarray  # of each kind
    real: np.ndarray
    price: np.ndarray
    scale: np.ndarray  # (servers, resources): scarcity over capacity
    room: np.ndarray  # (servers, resources + 1); the last column is minus the strain
    bearable: np.ndarray  # the least tolerance of its devices
    users: np.ndarray  # devices at home there, and those backed up there
    residents: np.ndarray
    head: np.ndarray  # its residents are a linked list
    blocked: np.ndarray


class Reserves(NamedTuple):
    """What each server would take from each other that failed."""

    load: np.ndarray  # (backup, failed, resources + 1)
    guests: np.ndarray  # (backup, failed)
    bearable: np.ndarray  # (backup, failed)
    peak: np.ndarray  # (backup, resources + 1)
    headroom: np.ndarray  # (backup,): the strain of its own that all its guests bear


# The columns of a device's place.
HOME, BACKUP, HOME_PAIR, BACKUP_PAIR, NEXT, PREVIOUS = range(6)


def unloaded(plant: Plant, servers: np.ndarray, price: np.ndarray) -> tuple[Servers, Reserves]:
    count, kind, resources = len(servers), plant.kind[servers], plant.kinds.resource_count
    capacity = plant.kinds.capacity[kind]
    limited = np.isfinite(capacity) & (capacity > 0)
    demand = plant.kinds.typical_need * plant.device_count
    scarcity = np.minimum(demand / np.maximum(np.where(limited, capacity, 0).sum(axis=0), 1e-300), 1)
    state = Servers(
        np.searchsorted(kind, np.arange(len(plant.count) + 1)),
        plant.is_real[kind],
        price,
        np.divide(scarcity**2, capacity, out=np.zeros_like(capacity), where=limited),
        np.c_[
            np.minimum(capacity * (1 + DRIFT), 1e200)
            + DRIFT * 1e-3 * plant.kinds.typical_need * (capacity > 0),
            np.zeros(count),
        ],
        np.full(count, math.inf),
        np.zeros(count, np.int64),
        np.zeros(count, np.int64),
        np.full(count, -1),
        np.zeros(count, np.int64),
    )
    failing = count if plant.survives else 1
    reserves = Reserves(
        np.zeros((count, failing, resources + 1)),
        np.zeros((count, failing), np.int32),
        np.full((count, failing), math.inf),
        np.zeros((count, resources + 1)),
        np.full(count, math.inf),
    )
    return state, reserves


@kernel
def shift(
    devices: Devices, servers: Servers, reserves: Reserves, place: np.ndarray, j: int, sign: int
) -> float:
    """Put a device where its place says, or with a `sign` of −1 take it off. Returns the change in cost."""
    need, tolerance, strain = devices.need, devices.tolerance, servers.scale.shape[1]
    home, backup, pair, spare = place[j, HOME], place[j, BACKUP], place[j, HOME_PAIR], place[j, BACKUP_PAIR]
    change = devices.cost[pair]
    for server in (home, backup):
        if server >= 0:
            change += servers.price[server] * (servers.users[server] == (sign < 0))
            servers.users[server] += sign
    servers.residents[home] += sign
    for r in range(strain + 1):
        servers.room[home, r] -= sign * need[pair, r]
    if sign > 0:
        place[j, NEXT], place[j, PREVIOUS] = servers.head[home], -1
        if servers.head[home] >= 0:
            place[servers.head[home], PREVIOUS] = j
        servers.head[home] = j
        servers.bearable[home] = min(servers.bearable[home], tolerance[pair])
    else:
        after, ahead = place[j, NEXT], place[j, PREVIOUS]
        if after >= 0:
            place[after, PREVIOUS] = ahead
        if ahead >= 0:
            place[ahead, NEXT] = after
        else:
            servers.head[home] = after
        place[j, HOME] = place[j, BACKUP] = -1
        if tolerance[pair] == servers.bearable[home] < np.inf:
            servers.bearable[home], k = np.inf, servers.head[home]
            while k >= 0:
                servers.bearable[home] = min(servers.bearable[home], tolerance[place[k, HOME_PAIR]])
                k = place[k, NEXT]
    if backup < 0:
        return sign * change

    load, bearable, peak = reserves.load, reserves.bearable, reserves.peak
    stale = bearable[backup, home] - load[backup, home, strain] <= reserves.headroom[backup] < np.inf
    reserves.guests[backup, home] += sign
    for r in range(strain + 1):
        stale |= need[spare, r] > 0 and load[backup, home, r] >= peak[backup, r]
        load[backup, home, r] = (load[backup, home, r] + sign * need[spare, r]) * (
            reserves.guests[backup, home] > 0
        )
    if sign > 0:
        bearable[backup, home] = min(bearable[backup, home], tolerance[spare])
    elif tolerance[spare] == bearable[backup, home] < np.inf:
        bearable[backup, home], k = np.inf, servers.head[home]
        while k >= 0:
            if place[k, BACKUP] == backup:
                bearable[backup, home] = min(bearable[backup, home], tolerance[place[k, BACKUP_PAIR]])
            k = place[k, NEXT]
    start, end = home, home + 1
    if sign < 0 and stale:
        start, end, reserves.headroom[backup] = 0, len(servers.users), np.inf
        peak[backup].fill(0.0)
    for failed in range(start, end):
        if reserves.guests[backup, failed]:
            reserves.headroom[backup] = min(
                reserves.headroom[backup], bearable[backup, failed] - load[backup, failed, strain]
            )
            for r in range(strain + 1):
                peak[backup, r] = max(peak[backup, r], load[backup, failed, r])
    return sign * change
