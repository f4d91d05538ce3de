"""A tighter bound for one resource in whole units: a Lagrangian one, with a knapsack for each server."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from offramp.assignment.bounds.prices import Relaxation
from offramp.assignment.budget import Budget
from offramp.assignment.model.problem import Problem
from offramp.compiled import kernel_with

MAX_UNITS = 500  # of a need; the knapsacks' tables grow with it
FEWEST_STEPS, MAX_STEPS = 100, 1500
MAX_TABLE_CELLS = 2e7
# The volume algorithm: the newest subgradient's weight, and how its step follows gains or their lack.
AVERAGING, PATIENCE = 0.1, 20
FIRST_STEP, LEAST_STEP, MOST_STEP, GROWTH, SHRINKAGE = 0.1, 1e-4, 2, 1.1, 0.66
MAX_CELLS = 2e9  # table cells that one bound may fill, about half a second


class _Knapsacks(NamedTuple):
    """The pairs by server, from first[s] on, and room to pack one."""

    first: np.ndarray
    device: np.ndarray
    cost: np.ndarray
    need: np.ndarray
    room: np.ndarray
    table: np.ndarray
    items: np.ndarray


def in_whole_units(problem: Problem) -> tuple[Problem, float]:
    """The same problem with its one resource counted in small whole numbers, if it can be, and their unit."""
    if problem.resource_count != 1 or not problem.need.any():
        return problem, 1.0
    for decimals in range(4):
        scaled = problem.need * 10**decimals
        whole = np.rint(scaled)
        if whole.max() < 2**40 and np.allclose(scaled, whole, rtol=4e-16, atol=0):
            unit = np.gcd.reduce(whole.astype(np.int64), axis=None)
            capacity = np.floor(problem.capacity * 10**decimals / unit * (1 + 1e-15))
            return replace(problem, need=whole / unit, capacity=capacity), unit / 10**decimals
    return problem, 1.0


def has_knapsacks(problem: Problem) -> bool:
    return (
        problem.resource_count == 1 and problem.need.max() <= MAX_UNITS and bool(problem.has_whole_needs[0])
    )


def knapsack_bounds(
    problem: Problem, relaxation: Relaxation, target: float, budget: Budget
) -> np.ndarray | None:
    """For each pair, a bound on the choices that hold it, by the volume algorithm. None if too costly."""
    first, candidates = problem.by_server
    device, cost, need = problem.device[candidates], problem.cost[candidates], problem.need[candidates, 0]
    room = np.minimum(problem.capacity[:, 0], np.bincount(problem.server, problem.need[:, 0], len(first) - 1))
    steps = min(MAX_STEPS, int(MAX_CELLS / (2 * problem.device_count * (room.mean() + 1))))
    if steps < FEWEST_STEPS or np.diff(first).max() * room.max() > MAX_TABLE_CELLS:
        return None
    table, items = np.zeros((np.diff(first).max() + 1, int(room.max()) + 1)), np.empty(len(cost), np.int64)
    knapsacks = _Knapsacks(first, device, cost, need.astype(np.int64), room.astype(np.int64), table, items)
    regret = np.empty(len(cost))

    def pack(multipliers: np.ndarray) -> tuple[float, np.ndarray]:
        unserved = np.ones(len(multipliers))
        profit, cells = _pack(knapsacks, multipliers, unserved, regret)
        budget.charge(calls=0.3, scanned_pairs=2 * len(cost), cells=cells)
        return multipliers.sum() - profit - 1e-12 * (np.abs(multipliers).sum() + profit), unserved

    multipliers = problem.least_per_device(
        problem.cost + problem.need[:, 0] * relaxation.prices[problem.server, 0]
    )
    bound, direction = pack(multipliers)
    step_size, stalled = FIRST_STEP, 0
    for _ in range(steps):
        if budget.is_spent or bound >= target or step_size < LEAST_STEP:
            break
        trial = multipliers + step_size * (target - bound) / max(direction @ direction, 1e-9) * direction
        value, unserved = pack(trial)
        direction = (1 - AVERAGING) * direction + AVERAGING * unserved
        if value > bound:
            multipliers, bound, step_size, stalled = trial, value, min(step_size * GROWTH, MOST_STEP), 0
        elif (stalled := stalled + 1) % PATIENCE == 0:
            step_size *= SHRINKAGE
    bounds = np.empty(len(cost))
    bounds[candidates] = pack(multipliers)[0] + regret
    return bounds


@kernel_with(fastmath={"nnan", "nsz"})
def _pack(
    knapsacks: _Knapsacks, multipliers: np.ndarray, unserved: np.ndarray, regret: np.ndarray
) -> tuple[float, int]:
    """The best total profit, and the table cells filled.

    It counts takers off `unserved`. Forcing a pair in loses its `regret` or more.
    """
    (first, device, cost, need, room, table, items), total, cells = knapsacks, 0.0, 0
    for s in range(len(room)):
        count, left = 0, room[s]
        for pair in range(first[s], first[s + 1]):
            profit, size = multipliers[device[pair]] - cost[pair], need[pair]
            if profit > 0 and size <= left:
                before, after = table[count], table[count + 1]
                for x in range(size):
                    after[x] = before[x]
                before_shifted, after_shifted = before[size:], after[size:]
                for x in range(left + 1 - size):
                    after_shifted[x] = max(before_shifted[x], before[x] + profit)
                items[count] = pair
                count += 1
        total, cells = total + table[count, left], cells + count * left
        for pair in range(first[s], first[s + 1]):
            forced = multipliers[device[pair]] - cost[pair] + table[count, max(left - need[pair], 0)]
            regret[pair] = max(table[count, left] - forced, 0.0)
        for i in range(count, 0, -1):
            if table[i, left] > table[i - 1, left]:
                unserved[device[items[i - 1]]] -= 1
                left -= need[items[i - 1]]
    return total, cells
