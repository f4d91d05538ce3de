"""Steering a swarm: by constants, or by APSO-SAC's controller from what it sees of the swarm."""

from typing import NamedTuple

import numpy as np

from offramp.assignment.swarm.landscape import Landscape, fast_kernel
from offramp.assignment.swarm.particles import SPEED_LIMIT, Swarm, step
from offramp.assignment.swarm.zhan import evolutionary_factor, learn_from_elite
from offramp.compiled import kernel

FEATURES = ("progress", "evolutionary_factor", "diversity", "speed", "stagnation", "improvement", "success")
FEATURE_COUNT = len(FEATURES)
COEFFICIENT_RANGES = ((0.0, 1.2), (0.0, 4.0), (0.0, 4.0))  # of w, c1 and c2
SPEED_LIMIT_FACTOR = 4.0  # the limit goes this many times below and above Zhan's
UNIFORM_VARIANCE = 1 / 12


class Controls(NamedTuple):
    """What steers one iteration: the inertia w, the pulls c1 and c2, and two more of ours."""

    w: float
    c1: float
    c2: float
    speed_limit: float  # as a share of the range; with an infinite one, positions wrap around
    perturbation: float  # the spread of Zhan's elitist learning, as a share of the range; 0 is none


ACTION_WIDTHS = (len(COEFFICIENT_RANGES), len(Controls._fields))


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
def iterate(swarm: Swarm, land: Landscape, controls: Controls) -> None:
    tally = swarm.tally[0]
    before = swarm.best_fitness[tally.leader]
    step(swarm, land, controls.w, controls.c1, controls.c2, controls.speed_limit)
    if controls.perturbation > 0:
        learn_from_elite(swarm, land, controls.perturbation)
    tally.fall = (before - swarm.best_fitness[tally.leader]) / tally.span
    tally.recent_fall += 0.3 * (tally.fall - tally.recent_fall)
    tally.stagnation = 0 if tally.fall > 0 else tally.stagnation + 1


@kernel
def steer(swarm: Swarm, land: Landscape, action: np.ndarray) -> None:
    """One iteration, by reals in [-1, 1]. With only three, the limit is Zhan's and nothing is perturbed."""
    limit, perturbation = np.float64(SPEED_LIMIT), 0.0
    if len(action) > len(COEFFICIENT_RANGES):
        limit, perturbation = limit * SPEED_LIMIT_FACTOR ** action[3], (action[4] + 1.0) / 2
    w, c1, c2 = _coefficient(action, 0), _coefficient(action, 1), _coefficient(action, 2)
    iterate(swarm, land, Controls(w, c1, c2, limit, perturbation))


@kernel
def _coefficient(action: np.ndarray, index: int) -> float:
    low, high = COEFFICIENT_RANGES[index]
    return low + (high - low) * (action[index] + 1) / 2


@kernel
def run_constant(swarm: Swarm, land: Landscape, history: np.ndarray, controls: Controls) -> None:
    """One iteration for each entry of `history`, which receives the best fitness."""
    for index in range(len(history)):
        iterate(swarm, land, controls)
        history[index] = swarm.best_fitness[swarm.tally[0].leader]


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
