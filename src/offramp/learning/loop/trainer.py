"""A training run's moving parts: the environment, the memory and the networks."""

import math
from collections.abc import Callable

import numpy as np

from offramp.errors import InputError, NoAnswerError
from offramp.learning.environment import BatchedEnvironment, Transitions
from offramp.learning.learners.ddpg import DDPG
from offramp.learning.learners.dqn import DQN
from offramp.learning.learners.learner import Learner
from offramp.learning.learners.ppo import PPO
from offramp.learning.learners.sac import SAC
from offramp.learning.loop.memory import Floats, Memory
from offramp.learning.loop.replay import PrioritizedReplay, UniformReplay
from offramp.learning.loop.rollout import Rollout
from offramp.learning.loop.trust_region import TrustRegion
from offramp.learning.loop.updates import (
    BLOCK_UPDATES,
    Drawn,
    Rates,
    State,
    new_state,
    update_block,
)
from offramp.learning.network import Array, Network, forward
from offramp.learning.settings import UPDATES_PER_EPISODE, Settings
from offramp.learning.spaces import Spaces, check_some_allowed


class Trainer:
    """One learner on one environment. Making it compiles the updates, so that no episode has to."""

    def __init__(
        self,
        environment: BatchedEnvironment,
        settings: Settings,
        spaces: Spaces,
        offset: Floats,
        scale: Floats,
        seed: int,
    ) -> None:
        self._environment, self._settings, self._offset, self._scale = environment, settings, offset, scale
        self._random = np.random.default_rng(seed)
        self._learner, kind = _learner_and_memory(settings, spaces)
        self._state = new_state(self._learner.new_parameters(self._random))
        self._memory = kind(self._learner, settings, self._random)
        self._region = TrustRegion(settings) if kind is Rollout else None
        self._reward = 0.0
        self._next_block: Drawn | None = None
        self.updates = 0

        scrap = kind(self._learner, settings.model_copy(update={"replay_size": 1}), self._random)
        row, action = (np.zeros((1, n), np.float32) for n in (spaces.observation_width, spaces.action_width))
        scrap.add(row, action, Transitions(row, action, row[:, 0], row, row[:, 0]))
        scrap.start_rating(self._state)
        update = self._start_update(scrap, self._draw(scrap, 0), self._region and TrustRegion(settings))
        self._finish(scrap, update)

    @property
    def largest_kl(self) -> float | None:
        return self._region.largest_kl if self._region else None

    def network(self) -> Network:
        """The model's network. It is the target: as a running mean of the online one, it is less noisy."""
        return self._learner.policy(self._state.target_parameters())

    def run_episode(self) -> tuple[float, float]:
        """The mean reward of the episode's new transitions, and its mean loss.

        With replay, the next block is gathered and drawn while JAX's thread updates, by the network and the
        priorities from before that update. A rollout must come from the latest network, so it waits.
        """
        memory, epsilon = self._memory, self._settings.epsilon(self.updates // UPDATES_PER_EPISODE)
        rewards: list[Array] = []
        losses = []
        for _ in range(UPDATES_PER_EPISODE // BLOCK_UPDATES):
            rewards += self._gather(epsilon, self.updates)
            memory.start_rating(self._state)
            block = self._next_block or self._draw(memory, self.updates)
            update = self._start_update(memory, block, self._region)
            if self._region is None:
                rewards += self._gather(epsilon, self.updates + BLOCK_UPDATES)
                self._next_block = self._draw(memory, self.updates + BLOCK_UPDATES)
            self._state, loss = self._finish(memory, update)
            self.updates += BLOCK_UPDATES
            losses.append(loss)
        if rewards:  # one large step of the environment can feed several episodes
            self._reward = float(np.concatenate(rewards).mean())
        return self._reward, float(np.mean(losses))

    def _gather(self, epsilon: float, updates: int) -> list[Array]:
        """Step until the block after so many updates has its share of transitions. Returns their rewards."""
        if self._memory.is_ready(updates):
            return []
        learner, spaces = self._learner, self._learner.spaces
        network = learner.exploring_network(self._state.online_parameters())
        rewards = []
        while not self._memory.is_ready(updates):
            rows = self._normalised(self._environment.observe())
            check_some_allowed(allowed := spaces.allowed_in(rows))
            outputs = forward(network, spaces.features_of(rows))
            samples = learner.explore(outputs, allowed, epsilon, self._random)
            seen = self._environment.step(learner.as_actions(samples))
            if len(seen.rewards):
                before, after = self._normalised(seen.observations), self._normalised(seen.next_observations)
                self._memory.add(rows, samples, seen._replace(observations=before, next_observations=after))
                rewards.append(seen.rewards.copy())
            else:
                self._memory.add(rows, samples, None)
        return rewards

    def _normalised(self, observations: Array) -> Floats:
        if observations.shape[1:] != self._offset.shape:
            raise InputError(
                f"the observations' shape is {observations.shape}, and the features, global features and "
                f"mask make {len(self._offset)} columns"
            )
        return (observations.astype(np.float32, copy=False) - self._offset) / self._scale

    def _progress(self, updates: int) -> float:
        return updates / (self._settings.episodes * UPDATES_PER_EPISODE)

    def _draw(self, memory: Memory, updates: int) -> Drawn:
        """The batches of the block that follows so many updates."""
        shape = BLOCK_UPDATES, self._settings.batch
        rows, weights = memory.draw(math.prod(shape), self._state, self._progress(updates))
        noise = self._random.standard_normal((*shape, self._learner.noise_width), np.float32)
        return Drawn(rows.reshape(*shape, -1), weights.reshape(shape), noise)

    def _start_update(
        self, memory: Memory, block: Drawn, region: TrustRegion | None
    ) -> tuple[State, Array, Array]:
        """Hand a block to JAX, which returns at once. Whoever reads one of the results waits for it."""
        settings, learning_rate = (
            self._settings,
            self._settings.learning_rate_at(self._progress(self.updates)),
        )
        rates = Rates(*map(np.float32, (learning_rate, settings.discount, settings.target_kept)))
        update: Callable[..., tuple[State, Array, Array]] = region.update_block if region else update_block
        return update(self._learner, memory.read, self._state, rates, block)

    def _finish(self, memory: Memory, update: tuple[State, Array, Array]) -> tuple[State, float]:
        state, errors, loss = update
        if not math.isfinite(loss := np.asarray(loss).item()):
            raise NoAnswerError(
                f"training diverged after {self.updates} updates: lower the learning rate, and check that "
                "observations and rewards are finite"
            )
        memory.refresh(np.asarray(errors).ravel())
        return state, loss


def _learner_and_memory(settings: Settings, spaces: Spaces) -> tuple[Learner, type[Memory]]:
    replay = PrioritizedReplay if settings.prioritized else UniformReplay
    if settings.algorithm == "dqn":
        return DQN(spaces, settings.hidden, settings.double, settings.dueling), replay
    if settings.algorithm == "ddpg":
        return DDPG(spaces, settings.hidden), replay
    if settings.algorithm == "sac":
        return SAC(spaces, settings.hidden), replay
    return PPO(spaces, settings.hidden, settings.clip_range, settings.entropy_weight), Rollout
