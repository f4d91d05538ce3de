"""From a particle's position to an assignment and its fitness.

A position has one real per device in [0, 1), which picks among the servers that the device may use.
"""

from typing import NamedTuple

import numpy as np

from offramp.assignment.model.problem import Problem
from offramp.compiled import kernel, kernel_with

fast_kernel = kernel_with(fastmath={"reassoc", "contract", "nsz"})  # lets sums use vector instructions

FULL = 1 + 1e-12  # a load that fits, rounding aside
REPAIR_ROUNDS = 4


class Landscape(NamedTuple):
    """A problem as the arrays on which a swarm prices its positions."""

    first_pair: np.ndarray  # uint32 (devices + 1,); unsigned indices spare Numba a test for negative ones
    options: np.ndarray  # float32 (devices,): how many pairs each has
    server: np.ndarray  # (pairs,)
    cost: np.ndarray  # (pairs,)
    share: np.ndarray  # (pairs, resources): need over the server's capacity
    choice: np.ndarray  # uint32 (devices,): the pairs of the position evaluated last
    loads: np.ndarray  # (servers, resources): their shares, summed
    floor: float  # no assignment costs less
    penalty: float  # no valid assignment costs as much as floor + penalty


def landscape_of(problem: Problem) -> Landscape:
    starts = problem.first_pair[:-1]
    floor = float(problem.least_per_device(problem.cost).sum())
    ceiling = float(problem.most_per_device(problem.cost).sum())
    share = np.zeros(problem.need.shape)
    if problem.resource_count:
        np.divide(problem.need, problem.capacity[problem.server], out=share, where=problem.need > 0)
    return Landscape(
        problem.first_pair.astype(np.uint32),
        (problem.first_pair[1:] - starts).astype(np.float32),
        problem.server,
        problem.cost,
        share,
        np.empty(problem.device_count, np.uint32),
        np.empty(problem.capacity.shape),
        floor,
        2 * (ceiling - floor) + 1e-9 * abs(floor) or 1.0,
    )


@fast_kernel
def evaluate(land: Landscape, positions: np.ndarray, fitness: np.ndarray) -> None:
    """Each row's cost after repair, plus a penalty that ranks it below all valid ones if repair fails."""
    first_pair, options, cost, choice = land.first_pair, land.options, land.cost, land.choice
    for row in range(len(positions)):
        for device in range(len(choice)):
            choice[device] = first_pair[device] + np.uint32(
                np.int32(positions[row, device] * options[device])
            )
        excess = _repair(land) if land.share.shape[1] else 0.0
        total = 0.0
        for device in range(len(choice)):
            total += cost[choice[device]]
        fitness[row] = land.floor + land.penalty * (1 + excess) if excess else total


@kernel
def _repair(land: Landscape) -> float:
    """Move devices off overloaded servers, and return the excess load that is left.

    A device goes where it overloads least. Of several such servers it takes the cheapest in the first
    round, and later the one that it fills least. The particle itself stays where it is.
    """
    server, share, loads, choice = land.server, land.share, land.loads, land.choice
    first_pair, cost, resources = land.first_pair, land.cost, range(land.share.shape[1])
    loads[:] = 0
    for pair in choice:
        for resource in resources:
            loads[server[pair], resource] += share[pair, resource]
    for attempt in range(REPAIR_ROUNDS):
        moved = False
        for device, old in enumerate(choice):
            overloaded = False
            for resource in resources:
                overloaded |= loads[server[old], resource] > FULL
            if not overloaded:
                continue
            for resource in resources:
                loads[server[old], resource] -= share[old, resource]
            new, least = old, (np.inf, np.inf)
            for pair in range(first_pair[device], first_pair[device + 1]):
                overload, fill = 0.0, 0.0
                for resource in resources:
                    room = max(0.0, FULL - loads[server[pair], resource])
                    overload += max(0.0, share[pair, resource] - room)
                    fill += share[pair, resource]
                rank = (overload, fill if attempt else cost[pair])
                if rank < least:
                    new, least = pair, rank
            for resource in resources:
                loads[server[new], resource] += share[new, resource]
            choice[device] = new
            moved |= new != old
        if not moved:
            break
    excess = 0.0
    for load in loads.flat:
        excess += max(0.0, load - FULL)
    return excess
