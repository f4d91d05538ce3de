"""Steering a swarm as a reinforcement-learning problem, for Gymnasium, and its instances."""

import functools
from typing import Any

import gymnasium
import numpy as np

from offramp.assignment.generator import table_ii
from offramp.assignment.model.pairs import build_problem
from offramp.assignment.model.problem import Problem
from offramp.assignment.solver import PAPER_ITERATIONS, SolverSettings
from offramp.assignment.swarm.control import ACTION_WIDTHS, FEATURES, observe, steer
from offramp.assignment.swarm.landscape import Landscape, landscape_of
from offramp.assignment.swarm.particles import new_swarm
from offramp.errors import InputError
from offramp.seeding import Seedable

TRAINING_INSTANCES = 1000
FIRST_TRAINING_SEED = 1_000_000  # far from the paper's instance and from those that results are reported on
REWARD_SCALE = 100  # rewards are in per cent


def instance_of_any_size(seed: int) -> Problem:
    """A factory over Table II's ranges, of 50-1,000 devices and 5-50 servers, both log-uniform."""
    devices, servers = np.geomspace((50, 5), (1000, 50), 1000)[
        np.random.default_rng(seed).integers(1000, size=2), (0, 1)
    ]
    return build_problem(table_ii(round(devices), round(servers), seed))


def with_dearest_servers_outermost(problem: Problem) -> Problem:
    """The problem with its two dearest servers first and last, where clipping gathers the particles."""
    cost = problem.cost.reshape(problem.device_count, problem.server_count).T
    first, last = np.argsort(cost.sum(axis=1))[-2:]
    order = [first, *np.setdiff1d(range(len(cost)), [first, last]), last]
    return Problem.from_matrices(cost[order], np.empty((*cost.shape, 0)), np.empty((len(cost), 0)))


@functools.cache
def _training_landscape(number: int) -> Landscape:
    return landscape_of(instance_of_any_size(FIRST_TRAINING_SEED + number))


class SwarmEnv(Seedable, gymnasium.Env):
    """A swarm to steer. An episode is one run, on `problem` or else on a random training instance.

    A step is one iteration. The action is three reals in [-1, 1], spread over w in [0, 1.2] and c1 and c2
    in [0, 4]. With `controls=5`, two more set the speed limit, from 0.05 to 0.8 by equal factors, and the
    spread of Zhan's perturbation, in [0, 1]. The reward is the fall of the best cost, in per cent of the way
    from the random start's best down to every device's cheapest server. `info["best_cost"]` includes a
    penalty while nothing is valid. `step` takes either width, so that any controller can steer.

    | Observation, in [0, 1] | Meaning                                                       |
    |------------------------|---------------------------------------------------------------|
    | progress               | share of the iterations done                                  |
    | evolutionary_factor    | Zhan's f, from root-mean-square distances                     |
    | diversity              | spread of the positions, over that of a uniform swarm         |
    | speed                  | root-mean-square velocity, over Zhan's limit of 0.2           |
    | stagnation             | s / (s + 5), after s iterations without a better best         |
    | improvement            | tanh(20 × the running mean of the best cost's relative fall)  |
    | success                | share of particles that just beat their own best              |
    """

    def __init__(
        self,
        problem: Problem | None = None,
        particles: int = SolverSettings.particles,
        iterations: int = PAPER_ITERATIONS,
        controls: int = 3,
        render_mode: None = None,
    ) -> None:
        if render_mode is not None:
            raise InputError(f"a swarm draws nothing: render_mode must be None, not {render_mode!r}")
        if controls not in ACTION_WIDTHS:
            raise InputError(f"controls is 3, or 5 with the speed limit and the perturbation, not {controls}")
        if particles < 1 or iterations < 2:
            raise InputError("a swarm to steer needs at least 1 particle and 2 iterations")
        self.observation_space = gymnasium.spaces.Box(0, 1, (len(FEATURES),), np.float32)
        self.action_space = gymnasium.spaces.Box(-1, 1, (controls,), np.float32)
        self._given = None if problem is None else landscape_of(problem)
        self._particles, self._iterations = particles, iterations

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self._is_seeded |= seed is not None
        self._land = self._given or _training_landscape(int(self.np_random.integers(TRAINING_INSTANCES)))
        self._swarm = new_swarm(
            self._land, self._particles, self._iterations, int(self.np_random.integers(2**63))
        )
        return observe(self._swarm), self._info()

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        action = np.asarray(action, np.float32)
        if action.ndim != 1 or len(action) not in ACTION_WIDTHS or not np.isfinite(action).all():
            raise InputError(
                f"an action is three finite numbers, for w, c1 and c2, or five, not {action.tolist()}"
            )
        steer(self._swarm, self._land, action.clip(-1, 1))
        tally = self._swarm.tally[0]
        # Progress is observed, so the last iteration is a terminal state and not a time limit.
        ended = bool(tally["iteration"] >= self._iterations)
        return observe(self._swarm), REWARD_SCALE * float(tally["fall"]), ended, False, self._info()

    def _info(self) -> dict[str, Any]:
        return {"best_cost": float(self._swarm.best_fitness[self._swarm.tally[0]["leader"]])}
