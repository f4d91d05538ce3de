"""Soft actor-critic (Haarnoja et al., 2018): twin critics and a learned entropy weight."""

import math
from dataclasses import dataclass
from types import ModuleType
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import stop_gradient

from offramp.learning.learner import Batch, run, value_loss
from offramp.learning.network import Array, Network, forward, new_network, numpy_relu, with_outputs_mixed

LOG_SPREAD_RANGE = (-10.0, 2.0)


class SoftActorCritic(NamedTuple):
    actor: Network  # outputs the means, then the logarithms of the standard deviations
    critics: tuple[Network, Network]
    log_entropy_weight: Array


@dataclass(frozen=True)
class SAC:
    features: int
    hidden: tuple[int, ...]
    action_width: int

    @property
    def noise_width(self) -> int:
        return 2 * self.action_width  # an action for each of a transition's two states

    def new_parameters(self, random: np.random.Generator) -> SoftActorCritic:
        critic_sizes = (self.features + self.action_width, *self.hidden, 1)
        return SoftActorCritic(
            new_network((self.features, *self.hidden, 2 * self.action_width), random),
            (new_network(critic_sizes, random), new_network(critic_sizes, random)),
            np.zeros((), np.float32),
        )

    def policy(self, parameters: SoftActorCritic) -> Network:
        means = np.eye(2 * self.action_width, self.action_width, dtype=np.float32)
        return with_outputs_mixed(parameters.actor, means)

    def explore(
        self, parameters: SoftActorCritic, rows: Array, epsilon: float, random: np.random.Generator
    ) -> Array:
        noise = random.standard_normal((len(rows), self.action_width), np.float32)
        return np.tanh(_gaussian(forward(parameters.actor, rows, numpy_relu), noise, np)[0])

    def loss(self, online: SoftActorCritic, target: SoftActorCritic, batch: Batch) -> tuple[Array, Array]:
        fixed = stop_gradient(online)
        entropy_weight = jnp.exp(fixed.log_entropy_weight)
        noise, next_noise = jnp.split(batch.noise, 2, axis=1)

        next_actions, next_log_density = sample(run(fixed.actor, batch.next_observations), next_noise)
        next_values = _lower_value(target.critics, batch.next_observations, next_actions)
        goals = batch.rewards + batch.discounts * (next_values - entropy_weight * next_log_density)
        errors = [run(critic, batch.observations, batch.actions)[:, 0] - goals for critic in online.critics]
        critic_loss = sum(value_loss(error, batch.weights) for error in errors)

        actions, log_density = sample(run(online.actor, batch.observations), noise)
        values = _lower_value(fixed.critics, batch.observations, actions)
        actor_loss = jnp.mean(entropy_weight * log_density - values)

        # The entropy is held at minus the number of outputs.
        entropy_surplus = self.action_width - stop_gradient(log_density).mean()
        return critic_loss + actor_loss + online.log_entropy_weight * entropy_surplus, errors[0]


def sample(outputs: Array, noise: Array) -> tuple[Array, Array]:
    """Actions from the actor's Gaussian squashed by tanh, and the logarithm of their density."""
    raw, log_spread = _gaussian(outputs, noise, jnp)
    log_gaussian = -0.5 * (noise**2 + math.log(2 * math.pi)) - log_spread
    log_slope = 2 * (math.log(2) - raw - jax.nn.softplus(-2 * raw))  # log(1 − tanh²), without cancellation
    return jnp.tanh(raw), (log_gaussian - log_slope).sum(axis=1)


def _gaussian(outputs: Array, noise: Array, library: ModuleType) -> tuple[Array, Array]:
    width = noise.shape[1]
    log_spread = outputs[:, width:].clip(*LOG_SPREAD_RANGE)
    return outputs[:, :width] + library.exp(log_spread) * noise, log_spread


def _lower_value(critics: tuple[Network, Network], observations: Array, actions: Array) -> Array:
    return jnp.minimum(*(run(critic, observations, actions)[:, 0] for critic in critics))
