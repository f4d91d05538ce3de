"""The swarm, and its step by eq. 1 of the APSO-SAC paper with whatever coefficients it is given."""

from typing import NamedTuple

import numpy as np

from offramp.assignment.swarm.landscape import Landscape, evaluate, fast_kernel
from offramp.compiled import kernel
from offramp.splitmix import STEP, scrambled

SPEED_LIMIT = np.float32(0.2)  # Zhan's 20 % of the range
TOP = np.nextafter(np.float32(1), np.float32(0))  # the highest position

TALLY = np.dtype(
    [
        ("random", np.uint64),  # the generator's state
        ("iteration", np.int64),  # those done; the random start is the first
        ("iterations", np.int64),  # those planned
        ("leader", np.int64),  # the particle whose best is the swarm's
        ("span", np.float64),  # from the first iteration's best fitness down to the landscape's floor
        ("fall", np.float64),  # of the best fitness in the last iteration, as a share of the span
        ("recent_fall", np.float64),  # its running mean
        ("stagnation", np.int64),  # iterations since the best fitness fell
        ("improved", np.int64),  # particles that beat their own best in the last iteration
    ]
)


class Swarm(NamedTuple):
    """The particles' positions, velocities and bests, and the run's counters."""

    positions: np.ndarray  # float32 (particles, devices)
    velocities: np.ndarray  # likewise
    best_positions: np.ndarray  # likewise
    fitness: np.ndarray  # (particles,)
    best_fitness: np.ndarray  # (particles,)
    tally: np.ndarray  # TALLY (1,)


def new_swarm(land: Landscape, particles: int, iterations: int, seed: int) -> Swarm:
    """A swarm after its first iteration, the random start."""
    positions, velocities, best_positions = np.empty((3, particles, len(land.options)), np.float32)
    tally = np.zeros(1, TALLY)
    tally["random"] = np.random.SeedSequence(seed).generate_state(1, np.uint64)
    tally["iterations"] = iterations
    swarm = Swarm(
        positions, velocities, best_positions, np.empty(particles), np.full(particles, np.inf), tally
    )
    _scatter(swarm, land)
    return swarm


@kernel
def _scatter(swarm: Swarm, land: Landscape) -> None:
    positions, velocities, tally = swarm.positions, swarm.velocities, swarm.tally[0]
    for particle in range(len(positions)):
        key = _next_key(swarm.tally)
        for device in range(positions.shape[1]):
            place, pace = _two_uniforms(key, device)
            positions[particle, device] = place
            velocities[particle, device] = (pace + pace - np.float32(1)) * SPEED_LIMIT
    _remember(swarm, land)
    tally.span = swarm.best_fitness[tally.leader] - land.floor or 1.0


@fast_kernel
def step(swarm: Swarm, land: Landscape, w: float, c1: float, c2: float, speed_limit: float) -> None:
    """Move every particle. A speed limit clips positions; with none they wrap, as in the paper's `pso`."""
    positions = swarm.positions
    velocities = swarm.velocities
    bests = swarm.best_positions
    inertia, own_pull, leader_pull = np.float32(w), np.float32(c1), np.float32(c2)
    leader, limit, wrap = bests[swarm.tally[0].leader], np.float32(speed_limit), speed_limit == np.inf
    for particle in range(len(positions)):
        key = _next_key(swarm.tally)
        for device in range(len(leader)):
            own_draw, leader_draw = _two_uniforms(key, device)
            position = positions[particle, device]
            velocity = (
                inertia * velocities[particle, device]
                + own_pull * own_draw * (bests[particle, device] - position)
                + leader_pull * leader_draw * (leader[device] - position)
            )
            if wrap:
                position += velocity
                position -= np.floor(position)
            else:
                velocity = min(max(velocity, -limit), limit)
                position += velocity
            # A swarm at rest would sink into denormal numbers, which are slow.
            velocities[particle, device] = velocity if abs(velocity) > np.float32(1e-12) else np.float32(0)
            # Positions index arrays unchecked, so NaN too must end in range.
            positions[particle, device] = min(position, TOP) if position > 0 else np.float32(0)
    _remember(swarm, land)


@kernel
def _remember(swarm: Swarm, land: Landscape) -> None:
    positions = swarm.positions
    bests = swarm.best_positions
    fitness = swarm.fitness
    best_fitness = swarm.best_fitness
    tally = swarm.tally[0]
    evaluate(land, positions, fitness)
    tally.iteration += 1
    tally.improved = 0
    for particle in range(len(fitness)):
        if fitness[particle] < best_fitness[particle]:
            tally.improved += 1
            best_fitness[particle] = fitness[particle]
            for device in range(positions.shape[1]):
                bests[particle, device] = positions[particle, device]
            if fitness[particle] < best_fitness[tally.leader]:
                tally.leader = particle


@kernel
def uniform(swarm: Swarm) -> float:
    """A draw from (0, 1)."""
    return (_next_key(swarm.tally) + 0.5) / 2**32


@kernel
def _next_key(tally: np.ndarray) -> np.uint32:
    tally[0].random += STEP
    return np.uint32(scrambled(tally[0].random) >> np.uint64(32))


@kernel
def _two_uniforms(key: np.uint32, index: int) -> tuple[np.float32, np.float32]:
    """The halves of MurmurHash3's finaliser. Having no state, it runs in vector instructions."""
    bits = np.uint32(key + np.uint32(index) * np.uint32(0x9E3779B9))
    bits = np.uint32(np.uint32(bits ^ (bits >> np.uint32(16))) * np.uint32(0x85EBCA6B))
    bits = np.uint32(np.uint32(bits ^ (bits >> np.uint32(13))) * np.uint32(0xC2B2AE35))
    bits = np.uint32(bits ^ (bits >> np.uint32(16)))
    high, low, unit = np.int32(bits >> np.uint32(16)), np.int32(bits & np.uint32(0xFFFF)), np.float32(2**-16)
    return np.float32(high) * unit, np.float32(low) * unit
