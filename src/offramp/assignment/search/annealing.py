"""Simulated annealing over shifts and swaps, with limits that start soft and harden.

The energy is the reduced cost, plus a price on idle capacity, plus a penalty on overloads. Each limit's
penalty adapts so that it is broken for a set share of the time, which falls to nothing.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from offramp.assignment.budget import Budget
from offramp.assignment.model.problem import Problem
from offramp.compiled import kernel, kernel_with

SWAP_TRIES = 8
COOLING = 0.1  # the last temperature, as a share of the first
BROKEN_START = 0.4  # the share of the time that a limit is broken, at the start
HARDENING = 1.25  # idle capacity has its whole price after 1 / this of the sweeps
MAX_COPIED_DEVICES = 2_000  # with more, the best choice is noted once a sweep, not once a move
TOLERANCE = 1e-12  # of a capacity, for the drift of running sums; whoever takes the result checks it exactly


class Schedule(NamedTuple):
    sweeps: int
    temperature: float  # at the start
    softness: float = 0.1  # the share of idle capacity's price that is charged at the start
    broken_end: float = 0.03  # the share of the time that a limit is broken, at the end


class _Servers(NamedTuple):
    """Each server's state. Its candidates and its members both lie from first[server] on."""

    first: np.ndarray
    candidates: np.ndarray  # pairs
    members: np.ndarray  # devices
    member_count: np.ndarray
    excess: np.ndarray  # (servers, resources): load less capacity
    tolerance: np.ndarray
    overload_price: np.ndarray
    idle_price: np.ndarray
    energy: np.ndarray
    prices: np.ndarray  # the relaxation's


class _Pairs(NamedTuple):
    first_pair: np.ndarray
    server: np.ndarray
    device: np.ndarray
    cost: np.ndarray
    need: np.ndarray  # in units of a typical need


class _Walk(NamedTuple):
    """The state of one run, and its random numbers."""

    choice: np.ndarray
    best: np.ndarray
    place: np.ndarray  # each device's slot among the members
    pair_at_source: np.ndarray  # each device's pair with the server whose turn it is, or −1
    exponentials: np.ndarray
    seed: np.uint64


@dataclass(frozen=True)
class Annealer:
    random: np.random.Generator
    budget: Budget

    def anneal(
        self, problem: Problem, prices: np.ndarray, start: np.ndarray, schedule: Schedule
    ) -> np.ndarray:
        """The best valid choice met, or else the last. `problem` holds reduced costs."""
        unit, (first, candidates) = problem.typical_need, problem.by_server
        capacity = np.minimum(problem.capacity, 2 * problem.need.sum(axis=0) + unit)
        excess = (problem.loads(start) - capacity) / unit
        servers = _Servers(
            first,
            candidates,
            members=np.zeros_like(candidates),
            member_count=np.zeros(problem.server_count, np.int64),
            excess=excess,
            tolerance=TOLERANCE * (capacity / unit + 1),
            overload_price=np.full_like(excess, 2 * schedule.temperature),
            idle_price=np.zeros_like(excess),
            energy=np.zeros(problem.server_count),
            prices=prices * unit,
        )
        pairs = _Pairs(problem.first_pair, problem.server, problem.device, problem.cost, problem.need / unit)
        draws = self.random.exponential(size=4096), self.random.integers(2**63, dtype=np.uint64)
        walk = _Walk(start.copy(), start.copy(), np.zeros_like(start), np.full_like(start, -1), *draws)
        found, moves = _anneal(pairs, servers, schedule, walk, self.budget.stop)
        self.budget.charge(calls=1, elements=5 * len(candidates), moves=moves)
        return walk.best if found else walk.choice


@kernel_with(fastmath={"reassoc", "contract", "nsz", "nnan"})
def _anneal(
    pairs: _Pairs, servers: _Servers, schedule: Schedule, walk: _Walk, stop: np.ndarray
) -> tuple[bool, int]:
    """Whether a valid choice was met, and the number of moves tried."""
    first_pair, server, device, cost, need = pairs
    choice, best, place, pair_at_source, exponentials, state = walk
    first, candidates, members, count, excess, tolerance, overload_price, idle_price, energy, prices = servers
    resources = need.shape[1]
    for j in range(len(choice)):
        home = server[choice[j]]
        place[j] = first[home] + count[home]
        members[place[j]] = j
        count[home] += 1
    total, best_total, moves = 0.0, np.inf, 0
    for sweep in range(schedule.sweeps + schedule.sweeps // 4 + 15):  # a little longer if nothing was valid
        if stop[0] or (sweep >= schedule.sweeps and best_total < np.inf):
            break
        temperature, broken = _adapt(servers, schedule, sweep / schedule.sweeps)
        for source in range(len(count)):
            for slot in range(first[source], first[source + 1]):
                pair_at_source[device[candidates[slot]]] = candidates[slot]
            for slot in range(first[source], first[source] + count[source]):
                j = members[slot]
                if server[choice[j]] != source:
                    continue
                old = choice[j]
                for new in range(first_pair[j], first_pair[j + 1]):
                    if new == old:
                        continue
                    state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
                    target, moves = server[new], moves + 1
                    threshold = temperature * exponentials[state >> np.uint64(52)] + cost[old] - cost[new]
                    threshold += energy[source] + energy[target]
                    if threshold <= 0:
                        continue
                    at_source = at_target = 0.0
                    for r in range(resources):
                        x, y = excess[source, r] - need[old, r], excess[target, r] + need[new, r]
                        at_source += max(overload_price[source, r] * x, -idle_price[source, r] * x)
                        at_target += max(overload_price[target, r] * y, -idle_price[target, r] * y)
                    partner = back = gone = -1
                    if at_source + at_target >= threshold:
                        turn = (np.int64(state >> np.uint64(32) & np.uint64(0xFFFFF)) * count[target]) >> 20
                        for _ in range(min(SWAP_TRIES, count[target])):
                            turn = turn + 1 if turn + 1 < count[target] else 0
                            k = members[first[target] + turn]
                            back, gone, moves = pair_at_source[k], choice[k], moves + 1
                            if back < 0 or cost[back] - cost[gone] >= threshold:
                                continue
                            at_source = at_target = 0.0
                            for r in range(resources):
                                x = excess[source, r] - need[old, r] + need[back, r]
                                y = excess[target, r] + need[new, r] - need[gone, r]
                                at_source += max(overload_price[source, r] * x, -idle_price[source, r] * x)
                                at_target += max(overload_price[target, r] * y, -idle_price[target, r] * y)
                            if at_source + at_target + cost[back] - cost[gone] < threshold:
                                partner = k
                                break
                        if partner < 0:
                            continue

                    energy[source], energy[target] = at_source, at_target
                    for r in range(resources):
                        left = need[old, r] - (need[back, r] if partner >= 0 else 0.0)
                        came = need[new, r] - (need[gone, r] if partner >= 0 else 0.0)
                        total += prices[source, r] * left - prices[target, r] * came
                        for s, change in ((source, -left), (target, came)):
                            broken -= excess[s, r] > tolerance[s, r]
                            excess[s, r] += change
                            broken += excess[s, r] > tolerance[s, r]
                    choice[j] = new
                    total += cost[new] - cost[old]
                    if partner >= 0:
                        choice[partner] = back
                        total += cost[back] - cost[gone]
                        successor, arrival = partner, place[partner]
                    else:
                        count[source] -= 1
                        successor, arrival = (
                            members[first[source] + count[source]],
                            first[target] + count[target],
                        )
                        count[target] += 1
                    members[place[j]], place[successor] = successor, place[j]
                    members[arrival], place[j] = j, arrival
                    if broken == 0 and total < best_total and len(choice) <= MAX_COPIED_DEVICES:
                        best_total = total
                        _copy(choice, best)
                    break
            for slot in range(first[source], first[source + 1]):
                pair_at_source[device[candidates[slot]]] = -1
        if broken == 0 and total < best_total:
            best_total = total
            _copy(choice, best)
    return best_total < np.inf, moves


@kernel
def _adapt(servers: _Servers, schedule: Schedule, progress: float) -> tuple[float, int]:
    """Set the prices for one sweep. Returns its temperature and the number of broken limits."""
    temperature = schedule.temperature * COOLING ** min(progress, 1.0)
    hardness = schedule.softness ** max(1 - HARDENING * progress, 0.0)
    allowed = BROKEN_START * (schedule.broken_end / BROKEN_START) ** progress if progress < 1 else 0.0
    rate = min(max(20 / schedule.sweeps, 0.1), 0.5)
    broken, prices = 0, servers.prices
    for s in range(len(prices)):
        servers.energy[s] = 0
        for r in range(prices.shape[1]):
            excess = servers.excess[s, r]
            over = excess > servers.tolerance[s, r]
            broken += over
            price = servers.overload_price[s, r] * math.exp(rate * (over - allowed))
            servers.overload_price[s, r] = price = min(max(price, 0.1 * temperature), 1e12 * temperature)
            servers.idle_price[s, r] = hardness * prices[s, r]
            servers.energy[s] += max(price * excess, -servers.idle_price[s, r] * excess)
    return temperature, broken


@kernel
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    # A loop, since Numba takes seconds to compile a slice assignment.
    for index in range(len(source)):
        target[index] = source[index]
