"""The Lagrangian bound of facility location, in which a device need not be served exactly once.

A device's multiplier is what a server earns by taking it. Each server packs a knapsack, under one surrogate
limit that weighs its own, and the best servers that hold all devices' need of one resource are bought. Any
multipliers and weights give a true bound, and subgradient steps look for good ones.
"""

import math
from typing import NamedTuple

import numpy as np

from offramp.assignment.model.problem import Problem
from offramp.compiled import kernel

FREE, CLOSED, OPEN = -1, 0, 1
KNAPSACK_NODES = 1_000
ROOM_ROUNDING = 1e-11
LOCAL_STRESS, OVERALL_STRESS = 2.0, 20.0  # of two directions of ascent
MOST_SHORTFALL = 0.01  # of all devices' size, for the overall one
USAGE_MEMORY = 0.93  # the share of a server's usage that outlasts a step
WEIGHT_RATE = 0.3  # at which the weight of a full limit grows, at the first step size


class Facilities(NamedTuple):
    """The problem by server: server s has the pairs first[s]:first[s + 1]."""

    first: np.ndarray
    device: np.ndarray
    cost: np.ndarray
    share: np.ndarray  # (pairs, resources): need over capacity
    price: np.ndarray  # (servers,)
    worth: np.ndarray  # (servers,): the share that it holds of all devices' need of the scarcest resource
    size: np.ndarray  # (devices,): that need, over its mean

    @classmethod
    def of(cls, problem: Problem, price: np.ndarray) -> "Facilities":
        first, pairs = problem.by_server
        limits = problem.capacity[problem.server[pairs]]
        share = np.divide(problem.need[pairs], limits, out=np.zeros_like(limits), where=limits > 0)
        worth, size = np.ones(problem.server_count), np.ones(problem.device_count)
        for needs, capacity in zip(problem.need.T, problem.capacity.T, strict=True):
            least = problem.least_per_device(needs)
            if least.any() and (held := np.minimum(capacity / least.sum(), 1)).sum() < worth.sum():
                worth, size = held, least / least.mean()
        return cls(first, problem.device[pairs], problem.cost[pairs], share, price, worth, size)


class Duals(NamedTuple):
    multipliers: np.ndarray  # (devices,)
    weights: np.ndarray  # (servers, resources): each row comes to 1


class Packing(NamedTuple):
    """What each server makes of the latest duals."""

    net: np.ndarray  # its price less its profit
    usage: np.ndarray  # how often it was bought of late
    rate: np.ndarray  # the profit of a little more room, when it was last packed
    bought: np.ndarray
    served: np.ndarray  # devices, from first[s] on
    served_count: np.ndarray  # −1 if it has not been packed
    loads: np.ndarray
    counts: np.ndarray  # of pairs scanned, and of knapsacks' items and nodes
    stop: np.ndarray

    @classmethod
    def empty(cls, facilities: Facilities, stop: np.ndarray) -> "Packing":
        servers, (pairs, resources) = len(facilities.price), facilities.share.shape
        net, usage, rate = np.zeros((3, servers))
        served, served_count, counts = (np.zeros(size, np.int64) for size in (pairs, servers, 2))
        bought, loads = np.zeros(servers, bool), np.zeros((servers, resources))
        return cls(net, usage, rate, bought, served, served_count, loads, counts, stop)


class Ascent(NamedTuple):
    """Subgradient steps, whose size shrinks geometrically. It is in units of cost."""

    steps: int
    first_size: float
    last_size: float
    cutoff: float = math.inf  # a bound that is high enough


@kernel
def ascend(facilities: Facilities, status: np.ndarray, duals: Duals, ascent: Ascent, state: Packing) -> float:
    """Improve `duals` in place, and return their bound."""
    (multipliers, weights), size, servers = duals, facilities.size, len(status)
    usage, bought, served, loads = state.usage, state.bought, state.served, state.loads
    trial, trial_weights = multipliers.copy(), weights.copy()
    unserved, direction = np.empty_like(multipliers), np.zeros_like(multipliers)
    home = np.zeros(len(multipliers), np.int64)
    short, near, bound = np.empty(servers), np.empty(servers), -np.inf
    for step in range(ascent.steps):
        value = trial.sum() - 1e-12 * _magnitude(trial)
        value += _solve_relaxed(facilities, status, trial, trial_weights, state)
        if value > bound:
            bound = value
            for j in range(len(multipliers)):
                multipliers[j] = trial[j]
            for s in range(servers):
                for r in range(weights.shape[1]):
                    weights[s, r] = trial_weights[s, r]
        unserved.fill(1.0)
        memory = min(USAGE_MEMORY, step / (step + 1))
        for s in range(servers):
            usage[s], short[s], near[s] = memory * usage[s] + (1 - memory) * bought[s], 0.0, 3.0
            for slot in range(facilities.first[s], facilities.first[s] + state.served_count[s] * bought[s]):
                unserved[served[slot]] -= 1
                home[served[slot]] = s
        if bound >= ascent.cutoff or state.stop[0]:
            break
        # The bound rises slowly but far as the multipliers around one server, or all, move in proportion to
        # size. A plain subgradient drowns that in noise, so those two directions are stressed.
        for j in range(len(multipliers)):
            short[home[j]] += size[j] * unserved[j]
            near[home[j]] += size[j]
        overall = OVERALL_STRESS * min(max(short.sum() / len(multipliers), -MOST_SHORTFALL), MOST_SHORTFALL)
        step_size = ascent.first_size * (ascent.last_size / ascent.first_size) ** (step / ascent.steps)
        for j in range(len(multipliers)):
            local = LOCAL_STRESS * short[home[j]] / near[home[j]]
            direction[j] = (direction[j] + math.sqrt(size[j] + 0.05) * unserved[j] + size[j] * local) / 2
            trial[j] += step_size * (direction[j] + size[j] * overall)
        for s in range(servers if weights.shape[1] > 1 else 0):
            total, rate = 0.0, WEIGHT_RATE * math.sqrt(step_size / ascent.first_size)
            rate *= state.served_count[s] > 0
            for r in range(weights.shape[1]):
                trial_weights[s, r] = trial_weights[s, r] * math.exp(rate * min(loads[s, r], 2)) + 1e-3 * rate
                total += trial_weights[s, r]
            for r in range(weights.shape[1]):
                trial_weights[s, r] /= total
    for s in range(servers):
        _pack(facilities, s, multipliers, weights, state)
    return bound


@kernel
def cheapest_purchase(net: np.ndarray, worth: np.ndarray, status: np.ndarray, bought: np.ndarray) -> float:
    """A bound on the summed `net` of servers whose worth comes to 1: buy all, and shed a knapsack of them."""
    optional, total, surplus = np.empty(len(net), np.int64), 0.0, ROOM_ROUNDING - 1
    saving, weight, count = np.empty(len(net)), np.empty(len(net)), 0
    for s in range(len(net)):
        bought[s] = status[s] != CLOSED
        if bought[s]:
            total, surplus = total + net[s], surplus + worth[s]
            if status[s] == FREE and net[s] > 0:
                optional[count], saving[count], weight[count] = s, net[s], worth[s]
                count += 1
    if surplus < 0:
        return np.inf
    shed = np.empty(count, np.bool_)
    total -= knapsack(saving, weight, surplus, shed)[0]
    for item in range(count):
        bought[optional[item]] = not shed[item]
    return total - 1e-13 * _magnitude(net)


@kernel
def bounds_if_flipped(
    net: np.ndarray, worth: np.ndarray, status: np.ndarray, bought: np.ndarray
) -> np.ndarray:
    """Fill `bought`, and give `cheapest_purchase` with each free server decided the other way."""
    cheapest_purchase(net, worth, status, bought)
    values, scratch = np.full(len(net), np.inf), bought.copy()
    for s in range(len(net)):
        if status[s] == FREE:
            status[s] = CLOSED if bought[s] else OPEN
            values[s] = cheapest_purchase(net, worth, status, scratch)
            status[s] = FREE
    return values


@kernel
def _solve_relaxed(
    facilities: Facilities, status: np.ndarray, multipliers: np.ndarray, weights: np.ndarray, state: Packing
) -> float:
    """The best purchase's summed net. Most servers are ruled out by a quick bound, and never packed."""
    first, device, cost, share = facilities.first, facilities.device, facilities.cost, facilities.share
    for s in range(len(status)):
        state.served_count[s] = -1
        if status[s] == FREE:
            rate = profit = state.rate[s]
            state.counts[0] += first[s + 1] - first[s]
            for pair in range(first[s], first[s + 1]):
                gain = multipliers[device[pair]] - cost[pair]
                for r in range(share.shape[1]):
                    gain -= rate * weights[s, r] * share[pair, r]
                profit += max(gain, 0.0)
            state.net[s] = facilities.price[s] - profit - ROOM_ROUNDING * rate
        elif status[s] == OPEN:
            _pack(facilities, s, multipliers, weights, state)
    while True:
        value, settled = cheapest_purchase(state.net, facilities.worth, status, state.bought), True
        state.counts[1] += len(status)
        for s in range(len(status)):
            if state.bought[s] and state.served_count[s] < 0:
                _pack(facilities, s, multipliers, weights, state)
                settled = False
        if settled:
            return value


@kernel
def _pack(
    facilities: Facilities, s: int, multipliers: np.ndarray, weights: np.ndarray, state: Packing
) -> None:
    first, device, cost, share = facilities.first, facilities.device, facilities.cost, facilities.share
    most = first[s + 1] - first[s]
    profit, weight, pairs, count = np.empty(most), np.empty(most), np.empty(most, np.int64), 0
    for pair in range(first[s], first[s + 1]):
        if multipliers[device[pair]] > cost[pair]:
            pairs[count], profit[count], weight[count] = pair, multipliers[device[pair]] - cost[pair], 0.0
            for r in range(share.shape[1]):
                weight[count] += weights[s, r] * share[pair, r]
            count += 1
    taken = np.empty(count, np.bool_)
    total, state.rate[s], nodes = knapsack(profit, weight, 1 + ROOM_ROUNDING, taken)
    state.counts[0] += most
    state.counts[1] += count + nodes // 4
    state.net[s], state.served_count[s] = facilities.price[s] - total, 0
    state.loads[s].fill(0.0)
    for item in range(count):
        if taken[item]:
            state.served[first[s] + state.served_count[s]] = device[pairs[item]]
            state.served_count[s] += 1
            for r in range(share.shape[1]):
                state.loads[s, r] += share[pairs[item], r]


@kernel
def knapsack(
    profit: np.ndarray, weight: np.ndarray, room: float, taken: np.ndarray
) -> tuple[float, float, int]:
    """The most profit among the first len(taken) items, the price of room, and the nodes visited.

    Depth first from the greedy filling: add a later item while there is room, or else drop an earlier one.
    If that takes too long, the profit is a bound.
    """
    count, total, left = len(taken), 0.0, room
    for item in range(count):
        total, left, taken[item] = total + profit[item], left - weight[item], True
    if left >= 0:
        return total, 0.0, 0
    rate = np.empty(count)
    for item in range(count):
        rate[item] = -profit[item] / max(weight[item], 1e-200)
    order = np.argsort(rate)
    edge, total, left = 0, 0.0, room
    while edge < count - 1 and weight[order[edge]] <= left:
        total, left = total + profit[order[edge]], left - weight[order[edge]]
        edge += 1
    # Each level of the stack holds the next earlier and later ranks, and the rank that it has flipped.
    ranks, sums = np.empty((count + 1, 4), np.int64), np.empty((count + 1, 2))
    ranks[0, 0], ranks[0, 1], sums[0, 0], sums[0, 1] = edge - 1, edge, total, left
    best, best_depth, depth, ceiling = total, 0, 0, total - left * rate[order[edge]]
    nodes = 0
    while nodes < KNAPSACK_NODES:
        total, left, nodes = sums[depth, 0], sums[depth, 1], nodes + 1
        if left >= 0 and total > best:
            best, best_depth = total, depth
            for level in range(depth):
                ranks[level, 3] = ranks[level, 2]
        side, sign = (1, 1) if left >= 0 else (0, -1)
        rank = ranks[depth, side]
        if rank < 0 or rank >= count or total - left * rate[order[rank]] <= best:
            depth -= 1
            if depth < 0:
                ceiling = best
                break
            continue
        ranks[depth, side], ranks[depth, 2] = rank + sign, rank
        depth += 1
        ranks[depth, 0], ranks[depth, 1] = ranks[depth - 1, 0], ranks[depth - 1, 1]
        sums[depth, 0], sums[depth, 1] = total + sign * profit[order[rank]], left - sign * weight[order[rank]]
    for rank in range(edge, count):
        taken[order[rank]] = False
    for level in range(best_depth):
        taken[order[ranks[level, 3]]] = ranks[level, 3] >= edge
    return ceiling, -rate[order[edge]], nodes


@kernel
def _magnitude(values: np.ndarray) -> float:
    total = 0.0
    for value in values:
        total += abs(value)
    return total
