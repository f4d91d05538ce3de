"""The best constant controls: the baseline that an adaptive swarm has to beat."""

import functools
import itertools
import math
from collections.abc import Sequence

import numpy as np

from offramp.assignment.model.problem import Problem
from offramp.assignment.solver import SolverSettings
from offramp.assignment.swarm.control import SPEED_LIMIT_FACTOR, Controls
from offramp.assignment.swarm.environment import FIRST_TRAINING_SEED
from offramp.assignment.swarm.particles import SPEED_LIMIT
from offramp.assignment.swarm.solvers import constant_swarm

PULLS = (0.1, 0.5, 1.0, 2.0, 4.0)
GRID = (0.0, 0.3, 0.6, 0.8, 1.0, 1.2), PULLS, PULLS, (0.05, 0.1, 0.2, 0.4, 0.8), (0.6,)
SCREENING_SHARE = 0.2  # of the problems, on which the whole grid runs
FINALISTS = 40
REFINING_STEPS = (0.2, 0.1, 0.05)


def tune_constants(problems: Sequence[Problem]) -> Controls:
    """The controls of least mean cost over each problem's floor: a grid, then a walk among neighbours."""
    floors = [problem.least_per_device(problem.cost).sum() for problem in problems]

    @functools.cache
    def ratio(controls: Controls, index: int) -> float:
        settings = SolverSettings(math.inf, seed=FIRST_TRAINING_SEED + index)
        return constant_swarm(problems[index], settings, controls).history[-1][1] / floors[index]

    def score(controls: Controls, share: float = 1) -> float:
        return sum(ratio(controls, index) for index in range(math.ceil(share * len(problems))))

    grid = map(Controls._make, itertools.product(*GRID))
    best = min(sorted(grid, key=lambda controls: score(controls, SCREENING_SHARE))[:FINALISTS], key=score)
    for step in REFINING_STEPS:
        while (better := min(_around(best, step), key=score)) != best:
            best = better
    return best


def _around(centre: Controls, step: float) -> list[Controls]:
    """The controls that differ in one or two values. The centre comes first, so that it wins a tie."""
    return [
        _moved(centre, Controls._make(moves))
        for moves in itertools.product((0, -step, step), repeat=len(centre))
        if np.count_nonzero(moves) <= 2
    ]


def _moved(centre: Controls, moves: Controls) -> Controls:
    """The controls after some steps. The speed limit moves by a factor, within the controller's range."""
    lowest, highest = SPEED_LIMIT / SPEED_LIMIT_FACTOR, SPEED_LIMIT * SPEED_LIMIT_FACTOR
    limit = np.clip(centre.speed_limit * 10**moves.speed_limit, lowest, highest)
    added = Controls._make(
        round(max(0.0, value + move), 2) for value, move in zip(centre, moves, strict=True)
    )
    return added._replace(speed_limit=round(float(limit), 3))
