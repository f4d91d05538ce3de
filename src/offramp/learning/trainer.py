"""A training run's moving parts: the environment, the replay memory and the networks."""

import dataclasses
import math

import numpy as np

from offramp.errors import NoAnswerError
from offramp.learning.environment import BatchedEnvironment
from offramp.learning.model import Model
from offramp.learning.network import Array
from offramp.learning.replay import PrioritizedReplay, UniformReplay, pack
from offramp.learning.settings import UPDATES_PER_EPISODE
from offramp.learning.updates import Rates, State, as_numpy, new_learner, new_state, update_block

# Enough to hide the cost of a call into JAX. The acting network and the priorities are this stale at most.
BLOCK_UPDATES = 50


class Trainer:
    def __init__(self, environment: BatchedEnvironment, blank: Model) -> None:
        """`blank` is the model to be, without its network. Compiles, so that no episode has to."""
        self._environment, self._blank, self._settings = environment, blank, blank.settings
        self._random = np.random.default_rng(blank.seed)
        self._learner = new_learner(blank.settings, len(blank.features), blank.action_count)
        self._state = new_state(self._learner.new_parameters(self._random))
        self._updates = 0
        self._reward = 0.0

        kind = PrioritizedReplay if blank.settings.prioritized else UniformReplay
        width = 2 * len(blank.features) + self._learner.action_width + 2
        self._replay = kind(blank.settings.replay_size, width, self._random)
        scrap = kind(1, width, self._random)
        scrap.add(scrap.rows)
        self._update_from(scrap)

    def model(self) -> Model:
        """The target network acts: as a running mean of the online one, it is far less noisy."""
        network = self._learner.policy(as_numpy(self._state.target))
        return dataclasses.replace(self._blank, network=network, updates=self._updates)

    def run_episode(self) -> tuple[float, float]:
        """The mean reward of the episode's new transitions, and its mean loss."""
        epsilon = self._settings.epsilon(self._updates // UPDATES_PER_EPISODE)
        rewards: list[Array] = []
        losses = []
        for _ in range(UPDATES_PER_EPISODE // BLOCK_UPDATES):
            rewards += self._gather(epsilon)
            self._state, loss = self._update_from(self._replay)
            self._updates += BLOCK_UPDATES
            losses.append(loss)
        if rewards:  # one large step of the environment can feed several episodes
            self._reward = float(np.concatenate(rewards).mean())
        return self._reward, float(np.mean(losses))

    def _gather(self, epsilon: float) -> list[Array]:
        """Step the environment until the next block has its share of transitions. Returns their rewards."""
        settings, normalise = self._settings, self._blank.normalise
        due = settings.warmup_transitions + self._updates * settings.transitions_per_update
        online = as_numpy(self._state.online)
        rewards = []
        while self._replay.added < due:
            rows = normalise(self._environment.observe())
            seen = self._environment.step(self._learner.explore(online, rows, epsilon, self._random))
            if len(seen.rewards):
                before, after = normalise(seen.observations), normalise(seen.next_observations)
                self._replay.add(pack(seen._replace(observations=before, next_observations=after)))
                rewards.append(seen.rewards.copy())
        return rewards

    def _update_from(self, replay: UniformReplay) -> tuple[State, float]:
        settings, shape = self._settings, (BLOCK_UPDATES, self._settings.batch)
        progress = self._updates / (settings.episodes * UPDATES_PER_EPISODE)
        learning_rate = settings.learning_rate * (1 - progress * (1 - settings.final_learning_rate_share))
        rates = Rates(*map(np.float32, (learning_rate, settings.discount, settings.target_kept)))
        places, weights = replay.sample(math.prod(shape), progress)
        rows = replay.rows.take(places.reshape(shape), axis=0)
        noise = self._random.standard_normal((*shape, self._learner.noise_width), np.float32)
        state, errors, loss = update_block(
            self._learner, self._state, rates, rows, weights.reshape(shape), noise
        )
        if not math.isfinite(loss):
            raise NoAnswerError(
                f"training diverged after {self._updates} updates: lower the learning rate, and check that "
                "observations and rewards are finite"
            )
        replay.refresh(places, np.asarray(errors).ravel())
        return state, float(loss)
