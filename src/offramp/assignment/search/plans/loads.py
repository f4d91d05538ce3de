"""What each server and link carries, and holds in reserve, as devices are put on and taken off."""

import math
from typing import NamedTuple

import numpy as np

from offramp.assignment.model.links import NO_LINK
from offramp.assignment.model.plant import NO_GROUP, Plant
from offramp.assignment.model.problem import UNASSIGNED
from offramp.structs.routines import routine

DRIFT = 1e-11  # of a capacity, for running sums; whoever takes the result checks it exactly
HOME, BACKUP, HOME_PAIR, BACKUP_PAIR, NEXT, PREVIOUS = range(6)  # the columns of a device's place
PLACEMENTS, CANDIDATES = range(2)  # what is counted as work


class Devices(NamedTuple):
    """A plant's devices and pairs as the kernels read them."""

    first_pair: np.ndarray
    kind: np.ndarray
    cost: np.ndarray
    regret: np.ndarray  # what choices go by: how much dearer than the device's best the pair is taken to be
    need: np.ndarray  # the last column is the strain
    tolerance: np.ndarray
    link: np.ndarray
    link_need: np.ndarray
    size: np.ndarray
    next_mate: np.ndarray  # each group is a ring
    survives: bool

    @classmethod
    def of(cls, plant: Plant) -> "Devices":
        """A plant's devices, with the regrets of their own costs."""
        kinds, links, pairs = plant.kinds, plant.links, len(plant.kinds.cost)
        strain = np.zeros(pairs) if plant.strain is None else plant.strain
        tolerance = np.full(pairs, math.inf) if plant.tolerance is None else plant.tolerance
        share = strain / np.maximum(tolerance, 1e-300)
        for needs, capacity in zip(kinds.need.T, kinds.capacity.T, strict=True):
            share = np.maximum(share, needs / np.maximum(capacity, 1e-300)[kinds.server])
        size = kinds.least_per_device(np.where(plant.is_real[kinds.server], share.clip(max=2), 1))
        next_mate, grouped = np.arange(plant.device_count), np.flatnonzero(plant.group != NO_GROUP)
        ring = grouped[np.argsort(plant.group[grouped], kind="stable")]
        _, starts, counts = np.unique(plant.group[ring], return_index=True, return_counts=True)
        next_mate[ring] = np.roll(ring, -1)
        next_mate[ring[starts + counts - 1]] = ring[starts]
        return cls(
            kinds.first_pair,
            kinds.server,
            kinds.cost,
            kinds.regrets(kinds.cost),
            np.ascontiguousarray(np.c_[kinds.need, strain]),
            tolerance,
            link=np.full(pairs, NO_LINK) if links is None else links.link,
            link_need=np.zeros(pairs) if links is None else links.need,
            size=size / (size.mean() or 1) + 0.05,
            next_mate=next_mate,
            survives=bool(plant.survives),
        )


class Servers(NamedTuple):
    """The servers in play, and what they carry while none has failed."""

    first: np.ndarray  # of each kind
    kind: np.ndarray
    real: np.ndarray
    price: np.ndarray
    scale: np.ndarray  # (servers, resources): scarcity over capacity
    room: np.ndarray  # (servers, resources + 1); the last column is minus the strain
    tolerance: np.ndarray  # the least of its devices
    users: np.ndarray  # devices at home there, and those backed up there
    residents: np.ndarray
    head: np.ndarray  # its residents are a linked list
    blocked: np.ndarray  # for the device that is being placed


class Reserves(NamedTuple):
    """What each server would take from each other that failed."""

    load: np.ndarray  # (backup, failed, resources + 1)
    guests: np.ndarray  # (backup, failed)
    tolerance: np.ndarray  # (backup, failed): the least of those guests
    peak: np.ndarray  # (backup, resources + 1)
    headroom: np.ndarray  # (backup,): the strain of its own that all its guests bear


class Links(NamedTuple):
    """What the links between zones have left, and hold in reserve."""

    room: np.ndarray  # (links,)
    added: np.ndarray  # (links, failed): what a failure adds to its load
    peak: np.ndarray  # (links,): the most of that, or 0


class Loads(NamedTuple):
    """A plan in the making. Its servers are numbered from 0."""

    devices: Devices
    servers: Servers
    reserves: Reserves
    links: Links
    place: np.ndarray  # (devices, 6)
    counts: np.ndarray  # of work

    @classmethod
    def empty(cls, plant: Plant, devices: Devices, servers: np.ndarray, price: np.ndarray) -> "Loads":
        """No device yet, on these `servers` of the plant, each at its `price`."""
        count, kind, resources = len(servers), plant.kind[servers], plant.kinds.resource_count
        capacity, typical_need = plant.kinds.capacity[kind], plant.kinds.typical_need
        limited, failing = np.isfinite(capacity) & (capacity > 0), count if plant.survives else 1
        supply = np.where(limited, capacity, 0).sum(axis=0)
        scarcity = np.minimum(typical_need * plant.device_count / np.maximum(supply, 1e-200), 1)
        room = np.minimum(capacity * (1 + DRIFT), 1e200) + DRIFT * 1e-3 * typical_need * (capacity > 0)
        link_room = np.zeros(0) if plant.links is None else plant.links.capacity * (1 + DRIFT)
        return cls(
            devices,
            Servers(
                first=np.searchsorted(kind, np.arange(len(plant.count) + 1)),
                kind=kind,
                real=plant.is_real[kind],
                price=price.astype(float),
                scale=np.divide(scarcity**2, capacity, out=np.zeros(capacity.shape), where=limited),
                room=np.ascontiguousarray(np.c_[room, np.zeros(count)]),
                tolerance=np.full(count, math.inf),
                users=np.zeros(count, np.int64),
                residents=np.zeros(count, np.int64),
                head=np.full(count, -1),
                blocked=np.zeros(count, np.int8),
            ),
            Reserves(
                load=np.zeros((count, failing, resources + 1)),
                guests=np.zeros((count, failing), np.int32),
                tolerance=np.full((count, failing), math.inf),
                peak=np.zeros((count, resources + 1)),
                headroom=np.full(count, math.inf),
            ),
            Links(link_room, np.zeros((len(link_room), failing)), np.zeros(len(link_room))),
            np.full((plant.device_count, 6), UNASSIGNED),
            np.zeros(2, np.int64),
        )


@routine
def shift(loads: Loads, j: int, sign: int) -> float:
    """Put a device where its place says, or with a `sign` of −1 take it off. Returns the change in cost."""
    devices, servers, place = loads.devices, loads.servers, loads.place
    need, tolerance, strain = devices.need, devices.tolerance, servers.scale.shape[1]
    home, backup, pair = place[j, HOME], place[j, BACKUP], place[j, HOME_PAIR]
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
        servers.tolerance[home] = min(servers.tolerance[home], tolerance[pair])
    else:
        after, ahead = place[j, NEXT], place[j, PREVIOUS]
        if after >= 0:
            place[after, PREVIOUS] = ahead
        if ahead >= 0:
            place[ahead, NEXT] = after
        else:
            servers.head[home] = after
        if tolerance[pair] == servers.tolerance[home] < np.inf:
            servers.tolerance[home], k = np.inf, servers.head[home]
            loads.counts[CANDIDATES] += servers.residents[home]
            while k >= 0:
                servers.tolerance[home] = min(servers.tolerance[home], tolerance[place[k, HOME_PAIR]])
                k = place[k, NEXT]
    if devices.link[pair] != NO_LINK:
        loads.links.room[devices.link[pair]] -= sign * devices.link_need[pair]
    if backup >= 0:
        _reserve(loads, j, sign)
        for crossing, turn in ((pair, -sign), (place[j, BACKUP_PAIR], sign)):
            if devices.link[crossing] != NO_LINK:
                _reserve_link(loads.links, devices.link[crossing], home, turn * devices.link_need[crossing])
    if sign < 0:
        place[j, HOME] = place[j, BACKUP] = UNASSIGNED
    loads.counts[PLACEMENTS] += 1 + (backup >= 0)
    return sign * change


@routine
def _reserve(loads: Loads, j: int, sign: int) -> None:
    """Hold room for a device on its backup, or release it."""
    (load, guests, least, peak, headroom), place = loads.reserves, loads.place
    need, tolerance, strain = loads.devices.need, loads.devices.tolerance, peak.shape[1] - 1
    home, backup, spare = place[j, HOME], place[j, BACKUP], place[j, BACKUP_PAIR]
    stale = least[backup, home] - load[backup, home, strain] <= headroom[backup] < np.inf
    guests[backup, home] += sign
    for r in range(strain + 1):
        stale |= need[spare, r] > 0 and load[backup, home, r] >= peak[backup, r]
        load[backup, home, r] = (load[backup, home, r] + sign * need[spare, r]) * (guests[backup, home] > 0)
    if sign > 0:
        least[backup, home] = min(least[backup, home], tolerance[spare])
    elif tolerance[spare] == least[backup, home] < np.inf:
        least[backup, home], k = np.inf, loads.servers.head[home]
        while k >= 0:
            if place[k, BACKUP] == backup:
                least[backup, home] = min(least[backup, home], tolerance[place[k, BACKUP_PAIR]])
            k = place[k, NEXT]
    start, end = home, home + 1
    if sign < 0 and stale:
        start, end, headroom[backup] = 0, len(guests), np.inf
        loads.counts[CANDIDATES] += end // 4
        for r in range(strain + 1):
            peak[backup, r] = 0.0
    for failed in range(start, end):
        if guests[backup, failed]:
            headroom[backup] = min(headroom[backup], least[backup, failed] - load[backup, failed, strain])
            for r in range(strain + 1):
                peak[backup, r] = max(peak[backup, r], load[backup, failed, r])


@routine
def _reserve_link(links: Links, link: int, failed: int, change: float) -> None:
    was_peak = links.added[link, failed] >= links.peak[link] > 0
    links.added[link, failed] += change
    links.peak[link] = max(links.peak[link], links.added[link, failed])
    if was_peak and change < 0:
        links.peak[link] = 0.0
        for other in range(links.added.shape[1]):
            links.peak[link] = max(links.peak[link], links.added[link, other])
