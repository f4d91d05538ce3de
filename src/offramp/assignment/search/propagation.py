"""Reinforced belief propagation for one resource in whole units.

Each server tells each candidate device how much likelier a well-filled server is with it than without it, by
a forward and backward pass over its knapsack. Beliefs feed back into the weights until each device has one
server.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from offramp.assignment.budget import Budget
from offramp.assignment.model.problem import Problem
from offramp.compiled import kernel, kernel_with

DROPPED = 1e-4  # a pair this much less likely than its device's best is given up
MAX_SWEEPS, FREE_SWEEPS = 200, 5  # no pair is given up in the first few
MAX_TABLE_CELLS = 2_000_000
BRANCHES = 8
MEMORY = 0.3  # the power of its weight that a pair keeps at the fork


class Reinforcement(NamedTuple):
    temperature: float
    rate: float = 0.05  # the power of its belief that a weight gains in a sweep
    noise: float = 0.3  # on log weights, at the start of each branch


class _Graph(NamedTuple):
    """The pairs by device and by server."""

    first_pair: np.ndarray
    server: np.ndarray
    device: np.ndarray
    need: np.ndarray
    first: np.ndarray
    candidates: np.ndarray
    idle_weight: np.ndarray  # (servers,): of each unit of room that is left over


class _Beliefs(NamedTuple):
    weight: np.ndarray  # (pairs,): 0 once it is given up
    message: np.ndarray  # (pairs,): from its server
    options: np.ndarray  # (devices,): pairs that are not given up
    room: np.ndarray  # (servers,): what the decided devices leave


class _Knapsack(NamedTuple):
    """One server's undecided pairs, and room to weigh all ways to fill it."""

    items: np.ndarray
    odds: np.ndarray  # (items, 2): of being left out and of being taken
    table: np.ndarray


def propagate(
    problem: Problem, prices: np.ndarray, settings: Reinforcement, random: np.random.Generator, budget: Budget
) -> Iterator[np.ndarray]:
    """Cheap choices, not all valid. `problem` holds reduced costs, and two pairs or more for each device."""
    need, room = problem.need[:, 0], problem.capacity[:, 0]
    # A server that can hold all its candidates needs no knapsack: each just saves the price of idle room.
    ample = room >= np.bincount(problem.server, need, len(room))
    cost = problem.cost - (ample * prices[:, 0])[problem.server] * need
    need, room = (
        np.where(ample[problem.server], 0, need).astype(np.int64),
        np.where(ample, 0, room).astype(np.int64),
    )
    first, candidates = problem.by_server
    most = np.diff(first).max()
    if most * room.max() > MAX_TABLE_CELLS:
        return
    knapsack = _Knapsack(np.empty(most, np.int64), np.empty((most, 2)), np.empty((most + 2, room.max() + 1)))
    idle_weight = np.exp(-prices[:, 0] / settings.temperature)
    graph = _Graph(problem.first_pair, problem.server, problem.device, need, first, candidates, idle_weight)

    def descend(parent: _Beliefs, memory: float, until: int) -> _Beliefs:
        weight = parent.weight**memory * np.exp(settings.noise * random.normal(size=len(need)))
        beliefs = _Beliefs(weight, parent.message.copy(), parent.options.copy(), parent.room.copy())
        cells, pairs = _propagate(graph, beliefs, knapsack, (settings.rate, until), budget.stop)
        budget.charge(calls=0.5, elements=4 * len(need), messages=cells, beliefs=pairs)
        return beliefs

    extra = problem.regrets(cost)
    weight = np.exp(-np.minimum(extra / settings.temperature, 100))
    # The first sweeps cost most and the last ones decide the fit, so fork when half the devices are decided.
    start = _Beliefs(weight, np.ones_like(weight), np.diff(problem.first_pair), room)
    fork = descend(start, 1, problem.device_count // 2)
    for _branch in range(BRANCHES):
        final = descend(fork, MEMORY, 0)
        yield problem.cheapest_choice(-final.weight * final.message)


@kernel
def _propagate(
    graph: _Graph, beliefs: _Beliefs, knapsack: _Knapsack, pace: tuple[float, int], stop: np.ndarray
) -> tuple[int, int]:
    """Sweep at a rate of reinforcement until only so many devices are undecided: `pace` holds both.

    A device left with one option takes its room. Returns the table cells filled and the beliefs updated.
    """
    first_pair, server, device, need, first, candidates, idle_weight = graph
    (weight, message, options, room), (items, odds, table), (rate, until) = beliefs, knapsack, pace
    cells = updates = 0
    for sweep in range(MAX_SWEEPS):
        if stop[0]:
            break
        for s in range(len(room)):
            count = 0
            for slot in range(first[s], first[s + 1]):
                pair = candidates[slot]
                j = device[pair]
                if weight[pair] == 0 or options[j] == 1:
                    continue
                if need[pair] > room[s]:
                    message[pair] = 1e-12
                    continue
                elsewhere = 1e-100
                for other in range(first_pair[j], first_pair[j + 1]):
                    if other != pair:
                        elsewhere += weight[other] * message[other]
                items[count] = pair
                odds[count, 0] = elsewhere / (weight[pair] + elsewhere)
                odds[count, 1] = weight[pair] / (weight[pair] + elsewhere)
                count += 1
            if count:
                _send_messages(
                    _Knapsack(items[:count], odds, table), need, room[s] + 1, idle_weight[s], message
                )
                cells, updates = cells + count * (room[s] + 1), updates + count
        undecided = 0
        for j in range(len(options)):
            if options[j] == 1:
                continue
            undecided += 1
            top = heaviest = 0.0
            for pair in range(first_pair[j], first_pair[j + 1]):
                top = max(top, weight[pair] * message[pair])
            for pair in range(first_pair[j], first_pair[j + 1]):
                if weight[pair] > 0:
                    belief = weight[pair] * message[pair] / top
                    if belief < DROPPED and sweep > FREE_SWEEPS:
                        weight[pair] = 0
                        options[j] -= 1
                    else:
                        weight[pair] *= belief**rate
                        heaviest = max(heaviest, weight[pair])
            for pair in range(first_pair[j], first_pair[j + 1]):
                weight[pair] /= heaviest
                if options[j] == 1 and weight[pair] > 0:
                    room[server[pair]] -= need[pair]
        if undecided <= until:
            break
    return cells, updates


@kernel_with(fastmath=True)
def _send_messages(
    knapsack: _Knapsack, need: np.ndarray, width: int, idle_weight: float, message: np.ndarray
) -> None:
    items, odds, table = knapsack
    # table[i, x] is the chance that the items before i load x. Slices let the loops vectorise.
    ahead, next_ahead, value = table[-1], table[-2], 1.0
    for x in range(width):
        table[0, x] = x == 0
        ahead[width - 1 - x] = value
        value = value * idle_weight + 1e-100
    for i in range(len(items) - 1):
        size, out, taken = need[items[i]], odds[i, 0], odds[i, 1]
        before, after = table[i], table[i + 1]
        for x in range(size):
            after[x] = out * before[x]
        before_shifted, after_shifted = before[size:], after[size:]
        for x in range(width - size):
            after_shifted[x] = out * before_shifted[x] + taken * before[x]
    # ahead[x] is the weight of all ways in which the items after i go on from a load of x.
    for i in range(len(items) - 1, -1, -1):
        size, out, taken = need[items[i]], odds[i, 0], odds[i, 1]
        before, ahead_shifted = table[i], ahead[size:]
        without = within = 1e-300
        for x in range(width - size):
            without += before[x] * ahead[x]
            within += before[x] * ahead_shifted[x]
            next_ahead[x] = out * ahead[x] + taken * ahead_shifted[x]
        before_end = before[width - size :]
        ahead_end = ahead[width - size :]
        next_end = next_ahead[width - size :]
        for x in range(size):
            without += before_end[x] * ahead_end[x]
            next_end[x] = out * ahead_end[x]
        ahead, next_ahead = next_ahead, ahead
        message[items[i]] = min(max(within / without, 1e-12), 1e12)
