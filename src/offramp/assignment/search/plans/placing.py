"""Where one device fits best, among servers that carry others."""

import numpy as np

from offramp.assignment.search.plans.loads import (
    BACKUP,
    BACKUP_PAIR,
    HOME,
    HOME_PAIR,
    Devices,
    Reserves,
    Servers,
)
from offramp.compiled import kernel

HOMES_TRIED = 3  # when the best has no backup to go with it
# Misfits, where opening an empty server is 1.
TIGHTER_TOLERANCE = 0.9  # at most, for a device that bears less strain than those that are there
NEW_BACKUP = 0.1  # for one more server that a failure would involve
BUSY_BACKUP = 0.05


@kernel
def choose(
    devices: Devices,
    servers: Servers,
    reserves: Reserves,
    place: np.ndarray,
    j: int,
    wished_home: int,
    wished_backup: int,
    insist: bool,
    snugness: float,
    thrift: float,
    noise: float,
) -> bool:
    """Write the best valid home and backup into the device's place, if it has any."""
    need, tolerance, room, peak, scale = (
        devices.need,
        devices.tolerance,
        servers.room,
        reserves.peak,
        servers.scale,
    )
    blocked, users, first, strain = servers.blocked, servers.users, servers.first, scale.shape[1]
    blocked.fill(0)  # 1 bars it as a home, and 2 as a backup too
    mate = devices.next_mate[j]
    while mate != j:
        if place[mate, HOME] >= 0 and servers.real[place[mate, HOME]]:
            blocked[place[mate, HOME]] = 2
            if place[mate, BACKUP] >= 0:
                blocked[place[mate, BACKUP]] = max(blocked[place[mate, BACKUP]], 1)
        mate = devices.next_mate[mate]
    for _ in range(1 if insist else HOMES_TRIED):
        home, home_pair, least = -1, -1, np.inf
        for pair in range(devices.first_pair[j], devices.first_pair[j + 1]):
            start, end = first[devices.kind[pair]], first[devices.kind[pair] + 1]
            if insist:
                start, end = max(start, wished_home), min(end, wished_home + 1)
            for s in range(start, end if devices.guide[pair] < least or start <= wished_home < end else 0):
                fits = True
                for r in range(strain):
                    fits &= need[pair, r] <= room[s, r] - peak[s, r]
                if not fits or blocked[s]:
                    continue
                strained = need[pair, strain] - room[s, strain]
                if (
                    strained + peak[s, strain] > min(tolerance[pair], servers.bearable[s])
                    or strained > reserves.headroom[s]
                ):
                    continue
                room_before, room_after = 1e-12, 1e-12
                for r in range(strain):
                    free = room[s, r] - peak[s, r]
                    room_before += (free * scale[s, r]) ** 2
                    room_after += ((free - need[pair, r]) * scale[s, r]) ** 2
                misfit = room_after / room_before
                if users[s] == 0:
                    misfit += 1
                elif tolerance[pair] < servers.bearable[s]:  # it would take room from the others
                    misfit += TIGHTER_TOLERANCE * (1 - tolerance[pair] / servers.bearable[s])
                score = devices.guide[pair] + snugness * misfit + thrift * servers.price[s] * (users[s] == 0)
                if s == wished_home:
                    score = -np.inf
                if score < least and (score := score + noise * uniform()) < least:
                    home, home_pair, least = s, pair, score
        if home < 0:
            return False
        backup, backup_pair, least = -1, -1, np.inf
        backed = devices.survives and servers.real[home]
        for pair in range(devices.first_pair[j], devices.first_pair[j + 1] if backed else 0):
            start, end = first[devices.kind[pair]], first[devices.kind[pair] + 1]
            if insist:
                start, end = max(start, wished_backup), min(end, wished_backup + 1)
            for s in range(start, end):
                fits = True
                for r in range(strain):
                    fits &= need[pair, r] <= room[s, r]
                if not fits or s == home or blocked[s] == 2 or not servers.real[s]:
                    continue
                growth = 0.0
                for r in range(strain):
                    load = reserves.load[s, home, r] + need[pair, r]
                    fits &= load <= room[s, r]
                    growth += max(load - peak[s, r], 0.0) / (need[pair, r] + 1e-300)
                strained = reserves.load[s, home, strain] + need[pair, strain] - room[s, strain]
                if not fits or strained > min(
                    tolerance[pair], servers.bearable[s], reserves.bearable[s, home]
                ):
                    continue
                # Room that is held already costs nothing, and few backups keep a failover simple.
                misfit = (
                    growth / max(strain, 1)
                    + NEW_BACKUP * (reserves.guests[s, home] == 0)
                    + BUSY_BACKUP * (servers.residents[s] > 0)
                )
                score = snugness * (misfit + (users[s] == 0)) + thrift * servers.price[s] * (users[s] == 0)
                if s == wished_backup:
                    score = -np.inf
                if score < least and (score := score + 0.1 * noise * uniform()) < least:
                    backup, backup_pair, least = s, pair, score
        if backup >= 0 or not backed:
            place[j, HOME], place[j, BACKUP], place[j, HOME_PAIR], place[j, BACKUP_PAIR] = (
                home,
                backup,
                home_pair,
                backup_pair,
            )
            return True
        blocked[home] = 1
    return False


@kernel
def uniform() -> float:
    return np.random.random()  # noqa: NPY002
