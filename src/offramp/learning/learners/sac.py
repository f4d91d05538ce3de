"""Soft actor-critic (Haarnoja et al., 2018): twin critics and learned entropy weights.

A critic takes the reals and gives a value for each choice, so the mean over choices is exact.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import stop_gradient

from offramp.learning.learners.learner import Batch, pick, run, value_loss
from offramp.learning.learners.stochastic import StochasticLearner, entropy, log_gaussian
from offramp.learning.network import Array, Network, new_network

CHOICE_ENTROPY_SHARE = 0.3  # of the most that the allowed choices can have

Critics = tuple[Network, Network]


class SoftActorCritic(NamedTuple):
    actor: Network
    critics: Critics
    log_entropy_weights: Array  # of the choice and of the reals


@dataclass(frozen=True)
class SAC(StochasticLearner):
    @property
    def noise_width(self) -> int:
        return 2 * self.spaces.reals  # an action for each of a transition's two states

    def new_parameters(self, random: np.random.Generator) -> SoftActorCritic:
        sizes = (self.spaces.observation_width + self.spaces.reals, *self.hidden, self.spaces.choices or 1)
        return SoftActorCritic(
            self.new_actor(random),
            (new_network(sizes, random), new_network(sizes, random)),
            np.zeros(2, np.float32),
        )

    def loss(self, online: SoftActorCritic, target: SoftActorCritic, batch: Batch) -> tuple[Array, Array]:
        spaces, fixed = self.spaces, stop_gradient(online)
        entropy_weights = jnp.exp(fixed.log_entropy_weights)
        noise, next_noise = jnp.split(batch.noise, 2, axis=1)

        def soft_values(actor: Network, critics: Critics, rows: Array, noise: Array) -> tuple[Array, Array]:
            values, of_choice, of_reals = self._prospects(actor, critics, rows, noise)
            soft = values + entropy_weights[0] * of_choice + entropy_weights[1] * of_reals
            return soft, jnp.stack([of_choice.mean(), of_reals.mean()])

        next_values = jax.lax.cond(  # with a discount of 0 they are a quarter of the work, for nothing
            batch.discounts.any(),
            lambda: soft_values(fixed.actor, target.critics, batch.next_observations, next_noise)[0],
            lambda: jnp.zeros(len(batch.rewards)),
        )
        goals = batch.rewards + batch.discounts * next_values
        reals, choices = spaces.reals_of(batch.actions), batch.actions[:, :1] if spaces.choices else 0
        errors = [pick(run(critic, batch.observations, reals), choices) - goals for critic in online.critics]
        critic_loss = sum(value_loss(error, batch.weights) for error in errors)

        values, entropies = soft_values(online.actor, fixed.critics, batch.observations, noise)
        surplus = stop_gradient(entropies) - self._wanted_entropies(batch.observations)
        return critic_loss - values.mean() + (online.log_entropy_weights * surplus).sum(), errors[0]

    def _prospects(
        self, actor: Network, critics: Critics, observations: Array, noise: Array
    ) -> tuple[Array, Array, Array]:
        """The lower critic's value of what the actor does, and the entropies of its choice and its reals."""
        outputs = run(actor, self.spaces.features_of(observations))
        scores, means, log_spreads = self.distribution(outputs, self.spaces.allowed_in(observations), jnp)
        reals, log_density = sample(means, log_spreads, noise)
        values = jnp.minimum(*(run(critic, observations, reals) for critic in critics))
        log_chances = jax.nn.log_softmax(scores) if self.spaces.choices else jnp.zeros_like(values)
        return (jnp.exp(log_chances) * values).sum(axis=1), entropy(log_chances), -log_density

    def _wanted_entropies(self, observations: Array) -> Array:
        allowed = self.spaces.allowed_in(observations)
        counts = (self.spaces.choices or 1) if allowed is None else allowed.sum(axis=1).clip(1)
        return jnp.array([CHOICE_ENTROPY_SHARE * jnp.log(counts).mean(), -self.spaces.reals])


def sample(means: Array, log_spreads: Array, noise: Array) -> tuple[Array, Array]:
    """Reals from Gaussians squashed by tanh, and the logarithm of their density."""
    raw = means + jnp.exp(log_spreads) * noise
    log_slope = 2 * (math.log(2) - raw - jax.nn.softplus(-2 * raw))  # log(1 − tanh²), without cancellation
    return jnp.tanh(raw), (log_gaussian(noise, log_spreads) - log_slope).sum(axis=1)
