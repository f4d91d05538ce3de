"""PPO's memory: the transitions completed since the last block, with generalised advantages."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from offramp.compiled import kernel
from offramp.errors import InputError
from offramp.learning.environment import Transitions
from offramp.learning.learners.learner import ActorCritic, run
from offramp.learning.learners.ppo import PPO, RolloutBatch
from offramp.learning.loop.memory import Floats, Memory
from offramp.learning.loop.updates import BLOCK_UPDATES, Drawn, State, compiled_for_learner
from offramp.learning.network import Array, Network
from offramp.learning.settings import Settings
from offramp.learning.spaces import Spaces

DECISIONS_KEPT = 2**22  # a transition that is half as many late is dropped


class _Experience(NamedTuple):
    observations: Array
    rewards: Array
    next_observations: Array
    continues: Array
    numbers: Array  # of the decisions, counted from the training's first
    next_numbers: Array


class Rollout(Memory):
    """A transition that comes late keeps its sample, and the likelihood under the policy that drew it."""

    _learner: PPO

    def __init__(self, learner: PPO, settings: Settings, random: np.random.Generator) -> None:
        super().__init__(learner, settings, random)
        self._samples = np.zeros((DECISIONS_KEPT, learner.spaces.action_width), np.float32)
        self._log_likelihoods = np.zeros(DECISIONS_KEPT, np.float32)
        self._decided = self._count = 0
        self._decisions: list[Floats] = []
        self._parts: list[_Experience] = []

    def is_ready(self, updates: int) -> bool:
        return self._count >= BLOCK_UPDATES * self._settings.transitions_per_update

    def add(self, observations: Floats, samples: Floats, seen: Transitions | None) -> None:
        self._decisions.append(np.concatenate([observations, samples], axis=1))
        self._decided += len(samples)
        if not seen:
            return
        if seen.ages is None and not np.array_equal(seen.actions, self._learner.as_actions(samples)):
            raise InputError(f"{self._settings.algorithm} needs the `ages` of transitions that come late")
        ages = np.arange(len(samples))[::-1] if seen.ages is None else seen.ages
        latest, next_ages = self._decided - 1, ages if seen.next_ages is None else seen.next_ages
        columns = seen.observations, seen.rewards, seen.next_observations, seen.continues
        part = _Experience._make([*map(np.array, columns), latest - ages, latest - next_ages])
        if ages.max() >= (known := min(self._decided, DECISIONS_KEPT // 2)):
            part = _Experience._make(column[ages < known] for column in part)
        self._parts.append(part)
        self._count += len(part.rewards)

    def draw(self, count: int, state: State, progress: float) -> tuple[Floats, Floats]:
        """Whole passes over the rollout, each in a new order. It is then forgotten."""
        learner, online = self._learner, state.online_parameters()
        decisions = np.concatenate(self._decisions)
        places = np.arange(self._decided - len(decisions), self._decided) % DECISIONS_KEPT
        self._samples[places] = decisions[:, learner.spaces.observation_width :]
        self._log_likelihoods[places] = self._in_parts(partial(_log_likelihoods, learner, online), decisions)
        seen = _Experience._make(map(np.concatenate, zip(*self._parts, strict=True)))
        self._decisions, self._parts, self._count = [], [], 0

        values, advantages = self._values_and_advantages(seen, online.critic)
        standardised = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
        places = seen.numbers % DECISIONS_KEPT
        added = self._log_likelihoods[places], standardised, advantages + values
        rows = np.hstack([seen.observations, self._samples[places], np.transpose(added)], dtype=np.float32)
        passes = [self._random.permutation(len(rows)) for _ in range(math.ceil(count / len(rows)))]
        return self._as_block(rows, np.concatenate(passes)[:count]), np.ones(count, np.float32)

    @staticmethod
    def read(spaces: Spaces, drawn: Drawn, discount: Array) -> RolloutBatch:
        rows, width = drawn.rows, spaces.observation_width
        return RolloutBatch(rows[:, :width], rows[:, width:-3], rows[:, -3], rows[:, -2], rows[:, -1])

    def _values_and_advantages(self, seen: _Experience, critic: Network) -> tuple[Array, Array]:
        order = seen.numbers.argsort(kind="stable")
        found = order.take(seen.numbers[order].searchsorted(seen.next_numbers), mode="clip")
        follows = (seen.numbers[found] == seen.next_numbers) & (seen.next_numbers > seen.numbers)
        discounts = self._settings.discount * seen.continues.astype(np.float64)
        is_open = ~follows & (discounts != 0)
        states = np.concatenate([seen.observations, seen.next_observations[is_open]])
        values, last_values = np.split(
            self._in_parts(partial(_values, self._learner, critic), states), [len(order)]
        )
        next_values = values[found]
        next_values[is_open] = last_values
        advantages = seen.rewards + discounts * next_values - values
        _add_later_advantages(advantages, discounts * self._settings.gae_lambda * follows, order, found)
        return values, advantages

    def _in_parts(self, function: Callable[[Array], Array], rows: Floats) -> Floats:
        """A function's value for each row, in parts of one size, so that one compilation serves."""
        size = math.ceil(1.1 * BLOCK_UPDATES * self._settings.transitions_per_update)
        parts = np.pad(rows, ((0, -len(rows) % size), (0, 0))).reshape(-1, size, rows.shape[1])
        return np.concatenate([function(part) for part in parts])[: len(rows)]


@kernel
def _add_later_advantages(advantages: Array, decays: Array, order: Array, successors: Array) -> None:
    for index in order[::-1]:
        advantages[index] += decays[index] * advantages[successors[index]]


@compiled_for_learner()
def _log_likelihoods(learner: PPO, online: ActorCritic, rows: Array) -> Array:
    width = learner.spaces.observation_width
    return learner.judge(online, rows[:, :width], rows[:, width:])[0]


@compiled_for_learner()
def _values(learner: PPO, critic: Network, observations: Array) -> Array:
    return run(critic, observations)[:, 0]
