"""APSO-SAC: what the controller sees of a swarm, and how its outputs become coefficients."""

import numpy as np

from offramp.assignment.swarm.landscape import Landscape, fast_kernel
from offramp.assignment.swarm.particles import SPEED_LIMIT, Swarm, step
from offramp.assignment.swarm.zhan import evolutionary_factor
from offramp.compiled import kernel

FEATURES = ("progress", "evolutionary_factor", "diversity", "speed", "stagnation", "improvement", "success")
FEATURE_COUNT = len(FEATURES)
COEFFICIENT_RANGES = ((0.0, 1.2), (0.0, 4.0), (0.0, 4.0))  # of w, c1 and c2
UNIFORM_VARIANCE = 1 / 12


@fast_kernel
def observe(swarm: Swarm) -> np.ndarray:
    """The FEATURES, each in [0, 1] whatever the instance's size and the unit of its costs."""
    positions, velocities, tally = swarm.positions, swarm.velocities, swarm.tally[0]
    particles, devices = positions.shape
    centre = np.zeros(devices, np.float32)
    for particle in range(particles):
        for device in range(devices):
            centre[device] += positions[particle, device] * np.float32(1 / particles)
    distances, variance, motion = np.empty(particles), np.float64(0), np.float64(0)
    for particle in range(particles):
        square, speed_square = np.float32(0), np.float32(0)
        for device in range(devices):
            square += (positions[particle, device] - centre[device]) ** 2
            speed_square += velocities[particle, device] ** 2
        distances[particle] = square
        variance += square / particles
        motion += speed_square
    # Root-mean-square distances to the others follow from the centre; Zhan's means would need every pair.
    for particle in range(particles):
        distances[particle] = np.sqrt(distances[particle] + variance)

    features = np.empty(FEATURE_COUNT, np.float32)
    features[0] = tally.iteration / tally.iterations
    features[1] = evolutionary_factor(distances, tally.leader)
    features[2] = min(1.0, np.sqrt(variance / devices / UNIFORM_VARIANCE))
    features[3] = min(1.0, np.sqrt(motion / positions.size) / SPEED_LIMIT)
    features[4] = tally.stagnation / (tally.stagnation + 5)
    features[5] = np.tanh(20 * tally.recent_fall)
    features[6] = tally.improved / particles
    return features


@kernel
def steer(swarm: Swarm, land: Landscape, action: np.ndarray) -> None:
    """One iteration, with the action's three reals in [-1, 1] spread over the COEFFICIENT_RANGES."""
    step(swarm, land, _coefficient(action, 0), _coefficient(action, 1), _coefficient(action, 2), False)


@kernel
def _coefficient(action: np.ndarray, index: int) -> float:
    low, high = COEFFICIENT_RANGES[index]
    return low + (high - low) * (action[index] + 1) / 2


@kernel
def run_controlled(
    swarm: Swarm, land: Landscape, history: np.ndarray, offset: np.ndarray, scale: np.ndarray, layers: tuple
) -> None:
    """One iteration for each entry of `history`, which receives the best fitness.

    This repeats `Model.act`, as a call into NumPy would take longer than a small swarm's whole iteration.
    """
    for index in range(len(history)):
        values = (observe(swarm) - offset) / scale
        for depth, (weights, biases) in enumerate(layers):
            values = _layer(values, weights, biases, depth > 0)
        steer(swarm, land, np.tanh(values))
        history[index] = swarm.best_fitness[swarm.tally[0].leader]


@fast_kernel
def _layer(inputs: np.ndarray, weights: np.ndarray, biases: np.ndarray, rectify: bool) -> np.ndarray:
    outputs = biases.copy()
    for row, value in enumerate(inputs):
        if value > 0 or not rectify:
            for column in range(len(outputs)):
                outputs[column] += value * weights[row, column]
    return outputs
