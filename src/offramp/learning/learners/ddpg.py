"""DDPG (Lillicrap et al., 2016) for a discrete choice: the actor's one output is cut in equal parts."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jax.lax import stop_gradient
from jax.scipy.special import ndtr

from offramp.learning.learners.learner import (
    SATURATION_PENALTY,
    ActorCritic,
    Batch,
    Learner,
    epsilon_greedy,
    run,
    value_loss,
)
from offramp.learning.model import nearest_part
from offramp.learning.network import Array, Network, new_network


@dataclass(frozen=True)
class DDPG(Learner):
    """An actor with one output, and a critic of it.

    All outputs in a part have the same effect, so the critic learns an action at random points of it.
    """

    noise_width = 2

    def new_parameters(self, random: np.random.Generator) -> ActorCritic:
        return ActorCritic(
            new_network((self.spaces.features, *self.hidden, 1), random),
            new_network((self.spaces.observation_width + 1, *self.hidden, 1), random),
        )

    def exploring_network(self, parameters: ActorCritic) -> Network:
        return parameters.actor

    def explore(
        self, outputs: Array, allowed: Array | None, epsilon: float, random: np.random.Generator
    ) -> Array:
        count = self.spaces.choices
        return epsilon_greedy(nearest_part(outputs, count, allowed), count, allowed, epsilon, random)

    def loss(self, online: ActorCritic, target: ActorCritic, batch: Batch) -> tuple[Array, Array]:
        spaces, before, after = self.spaces, batch.observations, batch.next_observations
        critic_noise, actor_noise = jnp.split(batch.noise, 2, axis=1)
        next_outputs = run(target.actor, spaces.features_of(after))
        next_actions = nearest_part(next_outputs, spaces.choices, spaces.allowed_in(after), jnp)[:, None]
        next_values = run(target.critic, after, self._point(after, next_actions, 0.5))[:, 0]
        values = run(online.critic, before, self._point(before, batch.actions, ndtr(critic_noise)))[:, 0]
        errors = values - (batch.rewards + batch.discounts * next_values)

        outputs = run(online.actor, spaces.features_of(before))
        # The critic is flat inside a part. Blurred by half a part, the action still feels the next one.
        blurred = (jnp.tanh(outputs) + actor_noise / spaces.choices).clip(-1, 1)
        gains = run(stop_gradient(online.critic), before, blurred)
        actor_loss = jnp.mean(SATURATION_PENALTY * outputs**2 - gains)
        return value_loss(errors, batch.weights) + actor_loss, errors

    def _point(self, observations: Array, actions: Array, share: Array) -> Array:
        """The output `share` of the way through all that lead to the action, forbidden parts included."""
        count, allowed = self.spaces.choices, self.spaces.allowed_in(observations)
        start = actions.astype(np.float32)
        end = start + 1
        if allowed is not None:
            parts = jnp.arange(count)
            borders = (parts + start + 1) / 2
            end = jnp.where(allowed & (parts > actions), borders, count).min(axis=1, keepdims=True)
            start = jnp.where(allowed & (parts < actions), borders, 0).max(axis=1, keepdims=True)
        return (start + share * (end - start)) * (2 / count) - 1
