"""Ruin and recreate: take a few devices off some servers, and put each back where it fits best.

No step breaks a rule, so a device that fits nowhere stays out. While any is out, steps are judged by who is
out, and one that stays out long counts for more. Once all are in, they are judged by cost, as in annealing.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from offramp.assignment.budget import SECONDS_EACH, Budget
from offramp.assignment.model.plant import Plant
from offramp.assignment.model.problem import UNASSIGNED
from offramp.assignment.search.plans.loads import (
    BACKUP,
    CANDIDATES,
    HOME,
    HOME_PAIR,
    NEXT,
    PLACEMENTS,
    Devices,
    Loads,
    shift,
)
from offramp.assignment.search.plans.placing import ANY, Weights, choose, uniform
from offramp.compiled import kernel
from offramp.structs.routines import routine

MAX_BATCH = 64
MAX_CALLED = 4  # of the devices that are out, into one batch
ABSENCE_WEIGHT = 0.02  # of its size: the weight that a device gains with each step that it stays out
COOLING = 0.05  # the last temperature, as a share of the first
MAX_COPIED_DEVICES = 500  # with more, the best plan is noted now and then, not at each step
COPYING_STEPS = 512
BACKUP_PASSES = 3
PROGRESS = 0.999  # of the size that is out: only a step to less renews the patience
MOST_TAKEN, MOST_LOOKS = 6, 12  # devices from a server, usually; and servers that are drawn to choose one
NEAR_PEAK = 0.9  # of a server's reserve: a failure that needs so much is one to relieve
_PLACEMENT_WORK, _CANDIDATE_WORK = SECONDS_EACH["placements"], SECONDS_EACH["candidates"]


class Effort(NamedTuple):
    """How long and how hot one search is."""

    misfit: float  # what a tight fit is worth while some are out
    patience: int = 0  # steps without leaving less out, before giving up
    steps: int = 0  # once all are in
    temperature: float = 0.0
    work: float = math.inf  # ends it sooner, and cools it sooner


@dataclass(frozen=True, eq=False)
class RuinRecreate:
    """A search for plans on some of a plant's servers, each at a `price` of its own."""

    plant: Plant
    devices: Devices
    servers: np.ndarray
    price: np.ndarray
    budget: Budget

    def run(self, start: np.ndarray, order: np.ndarray, effort: Effort, seed: int) -> np.ndarray:
        """A plan that starts from what is valid of the plan `start`, with the rest first placed in `order`.

        Those that are still out at the end are UNASSIGNED.
        """
        loads, plan = self._loaded(start, order, effort.misfit, seed)
        _ruin_and_recreate(
            loads, plan, effort._replace(work=min(effort.work, self.budget.left)), self.budget.stop
        )
        return self._finished(loads, plan)

    def with_best_backups(self, start: np.ndarray) -> np.ndarray:
        """A valid plan with each backup moved to the pair of least regret that has room."""
        loads, _ = self._loaded(start, np.arange(self.plant.device_count), 0.0, 0)
        _move_backups(loads)
        return self._finished(loads, loads.place[:, [HOME, BACKUP]].T)

    def _loaded(
        self, start: np.ndarray, order: np.ndarray, misfit: float, seed: int
    ) -> tuple[Loads, np.ndarray]:
        loads = Loads.empty(self.plant, self.devices, self.servers, self.price)
        plan = np.ascontiguousarray(self.plant.numbered_among(self.servers, start))
        _fill(loads, plan, order, float(misfit), seed)
        return loads, plan

    def _finished(self, loads: Loads, plan: np.ndarray) -> np.ndarray:
        self.budget.charge(
            calls=3,
            elements=4 * plan.size + loads.reserves.load.size / 10,
            placements=loads.counts[PLACEMENTS],
            candidates=loads.counts[CANDIDATES],
        )
        return np.r_[self.servers, UNASSIGNED][plan]


@kernel
def _fill(loads: Loads, start: np.ndarray, order: np.ndarray, misfit: float, seed: int) -> None:
    """Place those that can keep their server and backup, then those that can keep their server, then all."""
    np.random.seed(seed)  # noqa: NPY002 (Numba's own generator, one for each thread)
    weights = Weights(misfit, 1.0, 0.0, 0.0)
    for kept in (2, 1, 0):
        for j in order:
            home, backup = start[0, j] if kept else ANY, start[1, j] if kept == 2 else ANY
            due = loads.place[j, HOME] < 0 and kept <= (home >= 0) + (backup >= 0)
            if due and choose(loads, j, weights, home, backup):
                shift(loads, j, 1)


@kernel
def _move_backups(loads: Loads) -> None:
    place, weights = loads.place, Weights(0.0, 0.0, 0.0, 1.0)
    for _ in range(BACKUP_PASSES):
        for j in range(len(place)):
            home, backup = place[j, HOME], place[j, BACKUP]
            if backup >= 0:
                shift(loads, j, -1)
                if not choose(loads, j, weights, home, ANY):
                    place[j, HOME], place[j, BACKUP] = home, backup
                shift(loads, j, 1)


@kernel
def _ruin_and_recreate(loads: Loads, plan: np.ndarray, effort: Effort, stop: np.ndarray) -> None:
    """Write the best plan that it meets into `plan`, or else the last."""
    place, size = loads.place, loads.devices.size
    out, out_count = np.empty(len(place), np.int64), 0
    for j in range(len(place)):
        out[out_count] = j
        out_count += place[j, HOME] < 0
    weight, total, least_out, best = size.copy(), 0.0, np.inf, np.inf
    batch, keys = np.empty(MAX_BATCH, np.int64), np.empty(MAX_BATCH)
    before = np.empty((MAX_BATCH, 4), np.int64)
    waited = step = 0
    while True:
        work = loads.counts[PLACEMENTS] * _PLACEMENT_WORK + loads.counts[CANDIDATES] * _CANDIDATE_WORK
        is_done = waited >= effort.patience if out_count else step >= effort.steps
        ending = stop[0] or work >= effort.work or is_done
        due = ending or len(place) <= MAX_COPIED_DEVICES or step % COPYING_STEPS == 0
        if (ending and out_count) or (due and not out_count and total < best):
            best = total
            for j in range(len(place)):
                plan[0, j], plan[1, j] = place[j, HOME], place[j, BACKUP]
        if ending:
            return
        temperature = effort.temperature * COOLING ** max(step / max(effort.steps, 1), work / effort.work)
        called = min(out_count, MAX_CALLED)
        for at in range(called):
            other = at + _below(out_count - at)
            out[at], out[other] = out[other], out[at]
            batch[at] = out[at]
        count = _pick(loads, batch, called)
        change = absent = 0.0
        by_size = uniform() * 2
        for at in range(count):
            j = batch[at]
            keys[at] = -(weight[j] ** by_size) * (0.2 + uniform())
            for column in range(4):
                before[at, column] = place[j, column]
            if at < called:
                absent -= weight[j]
            else:
                change += shift(loads, j, -1)
        misfit = effort.misfit if out_count else 2 * temperature
        weights = Weights(misfit, uniform() ** 2, misfit * uniform() ** 3, 0.0)
        for _ in range(count):
            j = batch[_take_least(keys, count)]
            if choose(loads, j, weights, ANY, ANY):
                change += shift(loads, j, 1)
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
                    shift(loads, j, -1)
            for at in range(called, count):
                for column in range(4):
                    place[batch[at], column] = before[at, column]
                shift(loads, batch[at], 1)
        size_out = 0.0
        for j in out[:out_count]:
            weight[j] += ABSENCE_WEIGHT * size[j] / out_count
            size_out += size[j]
        waited = 0 if size_out < PROGRESS * least_out else waited + 1
        least_out = size_out if waited == 0 else least_out
        step += not called
        loads.counts[PLACEMENTS] += 2
        loads.counts[CANDIDATES] += out_count


@routine
def _pick(loads: Loads, batch: np.ndarray, called: int) -> int:
    """Add some placed devices to the `called` ones in `batch`, from servers that one of them could use."""
    devices, servers, reserves, place = loads.devices, loads.servers, loads.reserves, loads.place
    seed, rival = _below(len(place)), _below(len(place))
    if called:
        seed = batch[0]
    elif devices.regret[place[rival, HOME_PAIR]] > devices.regret[place[seed, HOME_PAIR]]:
        seed = rival
    count, most = called, 1 + _below(MOST_TAKEN)
    for turn in range(2 + _below(3)):
        server, least = place[seed, HOME], np.inf
        for _ in range(1 + _below(MOST_LOOKS) if turn or called else 0):
            pair = devices.first_pair[seed] + _below(devices.first_pair[seed + 1] - devices.first_pair[seed])
            first, end = servers.first[devices.kind[pair]], servers.first[devices.kind[pair] + 1]
            if first < end:
                # Servers that it likes take turns with servers that have room.
                other, score = first + _below(end - first), devices.regret[pair]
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
                is_near_peak = reserves.load[server, source, r] >= NEAR_PEAK * reserves.peak[server, r]
                if reserves.guests[server, source] and is_near_peak:
                    break
        left = servers.residents[server] if source == server else reserves.guests[server, source]
        j = servers.head[source]
        loads.counts[CANDIDATES] += servers.residents[source]
        while left and wanted and count < MAX_BATCH:
            if source == server or place[j, BACKUP] == server:
                if uniform() * left < wanted:
                    wanted -= 1
                    batch[count], at = j, 0
                    while batch[at] != j:
                        at += 1
                    count += at == count
                left -= 1
            j = place[j, NEXT]
        if count > called and _below(2):
            seed = batch[count - 1]
    return count


@routine
def _take_least(keys: np.ndarray, count: int) -> int:
    """The place of the least of the first keys, which is then struck out."""
    least = 0
    for at in range(count):
        least = at if keys[at] < keys[least] else least
    keys[least] = np.inf
    return least


@routine
def _below(count: int) -> int:
    return int(uniform() * count)
