"""Ruin and recreate: take a few devices off some servers, and put each back where it fits best.

No step breaks a rule, so a device that fits nowhere stays out. While any is out, steps are judged by who is
out, and one that stays out long counts for more. Once all are in, they are judged by cost, as in annealing.
"""

import math
from typing import NamedTuple

import numpy as np

from offramp.assignment.model.plant import Plant
from offramp.assignment.model.problem import UNASSIGNED
from offramp.assignment.search.plans.loads import (
    BACKUP,
    HOME,
    HOME_PAIR,
    NEXT,
    Devices,
    Reserves,
    Servers,
    shift,
    unloaded,
)
from offramp.assignment.search.plans.placing import choose, uniform
from offramp.compiled import kernel

MAX_BATCH = 64
MAX_CALLED = 4  # of the devices that are out, into one batch
IMPATIENCE = 0.02  # of its size: the weight that a device gains with each step that it stays out
COOLING = 0.05  # the last temperature, as a share of the first
MAX_COPIED_DEVICES = 500  # with more, the best plan is noted now and then, not at each step


class Effort(NamedTuple):
    patience: int  # steps without leaving less out, before giving up
    steps: int  # once all are in
    temperature: float
    snugness: float  # what a tight fit is worth while some are out


def refill(
    plant: Plant,
    devices: Devices,
    servers: np.ndarray,
    price: np.ndarray,
    wish: np.ndarray,
    order: np.ndarray,
    effort: Effort,
    random: np.random.Generator,
    stop: np.ndarray,
) -> np.ndarray:
    """A plan on `servers`, each at its `price`, that starts from what is valid of the plan `wish`.

    The rest are first placed in `order`. Those that are still out at the end are UNASSIGNED.
    """
    count, (state, reserves) = len(servers), unloaded(plant, servers, price)
    local = np.full(plant.server_count + 1, UNASSIGNED)
    local[servers] = np.arange(count)
    plan, place = local[wish], np.full((plant.device_count, 6), UNASSIGNED)
    _refill(devices, state, reserves, place, plan, order, effort, int(random.integers(2**32)), stop)
    return np.r_[servers, UNASSIGNED][plan]


@kernel
def _refill(
    devices: Devices,
    servers: Servers,
    reserves: Reserves,
    place: np.ndarray,
    plan: np.ndarray,
    order: np.ndarray,
    effort: Effort,
    seed: int,
    stop: np.ndarray,
) -> None:
    np.random.seed(seed)  # noqa: NPY002 (Numba's own generator, one for each thread)
    total, out, out_count = 0.0, np.empty_like(order), 0
    for insist in (True, False):
        for j in order:
            if place[j, HOME] < 0 and (plan[0, j] >= 0 or not insist):
                if choose(
                    devices,
                    servers,
                    reserves,
                    place,
                    j,
                    plan[0, j],
                    plan[1, j],
                    insist,
                    effort.snugness,
                    1.0,
                    0.0,
                ):
                    total += shift(devices, servers, reserves, place, j, 1)
                elif not insist:
                    out[out_count] = j
                    out_count += 1
    weight, least_out, best = devices.size.copy(), np.inf, np.inf
    batch, before, keys = (
        np.empty(MAX_BATCH, np.int64),
        np.empty((MAX_BATCH, 4), np.int64),
        np.empty(MAX_BATCH),
    )
    waited = step = 0
    while True:
        ending = stop[0] or (waited >= effort.patience if out_count else step >= effort.steps)
        due = ending or len(order) <= MAX_COPIED_DEVICES or step % 512 == 0
        if (ending and out_count) or (due and not out_count and total < best):
            best = total
            for j in range(len(order)):
                plan[0, j], plan[1, j] = place[j, HOME], place[j, BACKUP]
        if ending:
            return
        temperature = effort.temperature * COOLING ** (step / max(effort.steps, 1))
        called = min(out_count, MAX_CALLED)
        for at in range(called):
            other = at + _below(out_count - at)
            out[at], out[other] = out[other], out[at]
            batch[at] = out[at]
        count = _pick(devices, servers, reserves, place, batch, called)
        change = absent = 0.0
        by_size = uniform() * 2
        for at in range(count):
            j = batch[at]
            keys[at] = -(weight[j] ** by_size) * (0.2 + uniform())
            if at < called:
                absent -= weight[j]
        ranks = np.argsort(keys[:count])
        for at in range(count):
            for column in range(4):
                before[at, column] = place[batch[at], column]
            if at >= called:
                change += shift(devices, servers, reserves, place, batch[at], -1)
        snugness = effort.snugness if out_count else 2 * temperature
        thrift, noise = uniform() ** 2, snugness * uniform() ** 3
        for at in ranks:
            j = batch[at]
            if choose(devices, servers, reserves, place, j, -1, -1, False, snugness, thrift, noise):
                change += shift(devices, servers, reserves, place, j, 1)
            else:
                absent += weight[j]
                if not out_count:
                    break

        if absent <= 1e-9 and (out_count or change <= -temperature * math.log(1 - uniform())):
            total += change
            for at in range(called - 1, -1, -1):
                out_count -= 1
                out[at] = out[out_count]
            for j in batch[:count]:
                if place[j, HOME] < 0:
                    out[out_count] = j
                    out_count += 1
        else:
            for j in batch[:count]:
                if place[j, HOME] >= 0:
                    shift(devices, servers, reserves, place, j, -1)
            for at in range(called, count):
                for column in range(4):
                    place[batch[at], column] = before[at, column]
                shift(devices, servers, reserves, place, batch[at], 1)
        size_out = 0.0
        for j in out[:out_count]:
            weight[j] += IMPATIENCE * devices.size[j] / out_count
            size_out += devices.size[j]
        waited = 0 if size_out < 0.999 * least_out else waited + 1
        least_out = size_out if waited == 0 else least_out
        step += not called


@kernel
def _pick(
    devices: Devices,
    servers: Servers,
    reserves: Reserves,
    place: np.ndarray,
    batch: np.ndarray,
    called: int,
) -> int:
    """Add some placed devices to the `called` ones in `batch`, from servers that one of them could use."""
    seed, rival = _below(len(place)), _below(len(place))
    if called:
        seed = batch[0]
    elif devices.guide[place[rival, HOME_PAIR]] > devices.guide[place[seed, HOME_PAIR]]:
        seed = rival
    count, most = called, 1 + _below(6)
    for turn in range(2 + _below(3)):
        server, least = place[seed, HOME], np.inf
        for _ in range(1 + _below(12) if turn or called else 0):
            pair = devices.first_pair[seed] + _below(devices.first_pair[seed + 1] - devices.first_pair[seed])
            first, end = servers.first[devices.kind[pair]], servers.first[devices.kind[pair] + 1]
            if first < end:
                # Servers that it likes take turns with servers that have room.
                other, score = first + _below(end - first), devices.guide[pair]
                if called and turn % 2:
                    score = 0.0
                    for r in range(servers.scale.shape[1]):
                        score -= (servers.room[other, r] - reserves.peak[other, r]) * servers.scale[other, r]
                if score < least:
                    server, least = other, score
        if server < 0:
            continue
        source, wanted = server, MAX_BATCH // 4 if _below(10) == 0 else 1 + _below(most)
        if servers.users[server] > servers.residents[server] and _below(2):
            r, start = _below(reserves.peak.shape[1]), _below(len(servers.users))
            for offset in range(len(servers.users)):
                source = (start + offset) % len(servers.users)
                if (
                    reserves.guests[server, source]
                    and reserves.load[server, source, r] >= 0.9 * reserves.peak[server, r]
                ):
                    break
        left = servers.residents[server] if source == server else reserves.guests[server, source]
        j = servers.head[source]
        while left and wanted and count < MAX_BATCH:
            if source == server or place[j, BACKUP] == server:
                if uniform() * left < wanted:
                    wanted -= 1
                    batch[count] = j
                    count += (batch[:count] != j).all()
                left -= 1
            j = place[j, NEXT]
        if count > called and _below(2):
            seed = batch[count - 1]
    return count


@kernel
def _below(count: int) -> int:
    return int(uniform() * count)
