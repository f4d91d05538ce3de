"""Where one device fits best, among servers that carry others."""

from typing import NamedTuple

import numpy as np

from offramp.assignment.model.links import NO_LINK
from offramp.assignment.search.plans.loads import BACKUP, BACKUP_PAIR, CANDIDATES, HOME, HOME_PAIR, Loads
from offramp.structs.routines import routine

ANY = -1
HOMES_TRIED = 3  # when the best has no backup to go with it
NO_HOME, NO_BACKUP_EITHER = 1, 2  # how a server is blocked
# Misfits, where opening an empty server is 1.
TIGHTER_TOLERANCE = 0.9  # at most, for a device that bears less strain than those that are there
NEW_BACKUP = 0.1  # for one more server that a failure would involve
BUSY_BACKUP = 0.05  # for a backup that has devices of its own
BACKUP_NOISE = 0.1  # of a home's


class Weights(NamedTuple):
    """What a place is judged by, beside its pair's regret."""

    misfit: float  # the room that it leaves unused, or takes of a link
    opening: float = 1.0  # the price of a server that nothing uses yet
    noise: float = 0.0
    backup_regret: float = 0.0


@routine
def choose(loads: Loads, j: int, weights: Weights, only_home: int, only_backup: int) -> bool:
    """Write the best valid home and backup into the device's place, if it has any. Either may be ANY."""
    place, blocked, next_mate = loads.place, loads.servers.blocked, loads.devices.next_mate
    for s in range(len(blocked)):
        blocked[s] = 0
    mate = next_mate[j]
    while mate != j:
        if place[mate, HOME] >= 0 and loads.servers.real[place[mate, HOME]]:
            blocked[place[mate, HOME]] = NO_BACKUP_EITHER
            if place[mate, BACKUP] >= 0:
                blocked[place[mate, BACKUP]] = max(blocked[place[mate, BACKUP]], NO_HOME)
        mate = next_mate[mate]
    for _ in range(HOMES_TRIED if only_home == ANY else 1):
        home, home_pair = _best_home(loads, j, weights, only_home)
        if home < 0:
            return False
        backup, backup_pair, backed = -1, -1, loads.devices.survives and loads.servers.real[home]
        if backed:
            backup, backup_pair = _best_backup(loads, j, weights, home, only_backup)
        if backup >= 0 or not backed:
            place[j, HOME], place[j, HOME_PAIR] = home, home_pair
            place[j, BACKUP], place[j, BACKUP_PAIR] = backup, backup_pair
            return True
        blocked[home] = NO_HOME
    return False


@routine
def _best_home(loads: Loads, j: int, weights: Weights, only: int) -> tuple[int, int]:
    """The device's best home and its pair, or −1."""
    devices, servers, reserves, links = loads.devices, loads.servers, loads.reserves, loads.links
    need, tolerance = devices.need, devices.tolerance
    room, peak, scale = servers.room, reserves.peak, servers.scale
    home, home_pair, least, strain, looks = -1, -1, np.inf, scale.shape[1], 0
    first_pair, end_pair = _pairs_with(loads, j, only)
    for pair in range(first_pair, end_pair):
        start, end = _among(servers.first[devices.kind[pair]], servers.first[devices.kind[pair] + 1], only)
        if start >= end or devices.regret[pair] >= least:
            continue
        crossing, link = 0.0, devices.link[pair]
        if link != NO_LINK and devices.link_need[pair] > 0:
            if devices.link_need[pair] > links.room[link] - links.peak[link]:
                continue
            crossing = devices.link_need[pair] / (links.room[link] - links.peak[link])
        looks += end - start
        for s in range(start, end):
            fits = True
            for r in range(strain):
                fits &= need[pair, r] <= room[s, r] - peak[s, r]
            if not fits or servers.blocked[s]:
                continue
            strained = need[pair, strain] - room[s, strain]
            if strained + peak[s, strain] > min(tolerance[pair], servers.tolerance[s]):
                continue
            if strained > reserves.headroom[s]:
                continue
            room_before, room_after, looks = 1e-12, 1e-12, looks + 2
            for r in range(strain):
                free = room[s, r] - peak[s, r]
                room_before += (free * scale[s, r]) ** 2
                room_after += ((free - need[pair, r]) * scale[s, r]) ** 2
            score, misfit = devices.regret[pair], room_after / room_before + crossing
            if servers.users[s] == 0:
                score, misfit = score + weights.opening * servers.price[s], misfit + 1
            elif tolerance[pair] < servers.tolerance[s]:  # it would take room from the others
                misfit += TIGHTER_TOLERANCE * (1 - tolerance[pair] / servers.tolerance[s])
            score += weights.misfit * misfit
            if score < least and (score := score + weights.noise * uniform()) < least:
                home, home_pair, least = s, pair, score
    loads.counts[CANDIDATES] += looks + (end_pair - first_pair) // 2
    return home, home_pair


@routine
def _best_backup(loads: Loads, j: int, weights: Weights, home: int, only: int) -> tuple[int, int]:
    """The device's best backup for this home, and its pair; or −1."""
    devices, servers, reserves, links = loads.devices, loads.servers, loads.reserves, loads.links
    need, room, strain = devices.need, servers.room, servers.scale.shape[1]
    backup, backup_pair, least, looks = -1, -1, np.inf, 0
    first_pair, end_pair = _pairs_with(loads, j, only)
    for pair in range(first_pair, end_pair):
        start, end = _among(servers.first[devices.kind[pair]], servers.first[devices.kind[pair] + 1], only)
        if start >= end or weights.backup_regret * devices.regret[pair] >= least:
            continue
        crossing, link = 0.0, devices.link[pair]
        if link != NO_LINK and devices.link_need[pair] > 0:
            if devices.link_need[pair] > links.room[link] - links.added[link, home]:
                continue
            crossing = devices.link_need[pair] / (links.room[link] - links.added[link, home])
        looks += end - start
        for s in range(start, end):
            fits = True
            for r in range(strain):
                fits &= need[pair, r] <= room[s, r]
            if not fits or s == home or servers.blocked[s] == NO_BACKUP_EITHER or not servers.real[s]:
                continue
            growth, looks = 0.0, looks + 3
            for r in range(strain):
                load = reserves.load[s, home, r] + need[pair, r]
                fits &= load <= room[s, r]
                growth += max(load - reserves.peak[s, r], 0.0) / (need[pair, r] + 1e-300)
            strained = reserves.load[s, home, strain] + need[pair, strain] - room[s, strain]
            if not fits or strained > min(
                devices.tolerance[pair], servers.tolerance[s], reserves.tolerance[s, home]
            ):
                continue
            # Room that is held already costs nothing, and few backups keep a failover simple.
            misfit = growth / max(strain, 1) + crossing
            misfit += NEW_BACKUP * (reserves.guests[s, home] == 0) + BUSY_BACKUP * (servers.residents[s] > 0)
            score = weights.backup_regret * devices.regret[pair]
            if servers.users[s] == 0:
                score, misfit = score + weights.opening * servers.price[s], misfit + 1
            score += weights.misfit * misfit
            if score < least and (score := score + BACKUP_NOISE * weights.noise * uniform()) < least:
                backup, backup_pair, least = s, pair, score
    loads.counts[CANDIDATES] += looks + (end_pair - first_pair) // 2
    return backup, backup_pair


@routine
def _pairs_with(loads: Loads, j: int, only: int) -> tuple[int, int]:
    """The range of a device's pairs, narrowed by bisection to the one that could be with `only` a server."""
    first, end = loads.devices.first_pair[j], loads.devices.first_pair[j + 1]
    while only != ANY and end - first > 1:
        middle = (first + end) // 2
        first, end = (
            (first, middle) if loads.devices.kind[middle] > loads.servers.kind[only] else (middle, end)
        )
    return first, end


@routine
def _among(start: int, end: int, only: int) -> tuple[int, int]:
    return (start, end) if only == ANY else (max(start, only), min(end, only + 1))


@routine
def uniform() -> float:
    return np.random.random()  # noqa: NPY002
