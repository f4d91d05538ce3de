"""DDPG (Lillicrap et al., 2016) for a discrete choice: the actor's one output is cut in equal parts."""

from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax.lax import stop_gradient
from jax.scipy.special import ndtr

from offramp.learning.learner import Batch, epsilon_greedy, run, value_loss
from offramp.learning.model import cuts
from offramp.learning.network import Array, Network, forward, new_network, numpy_relu

# Without it an early mistake saturates tanh, and no gradient can undo it.
SATURATION_PENALTY = 1e-3


class ActorCritic(NamedTuple):
    actor: Network
    critic: Network


@dataclass(frozen=True)
class DDPG:
    """All outputs in a part have the same effect, so the critic learns an action at random points of it."""

    features: int
    hidden: tuple[int, ...]
    action_count: int

    action_width = 1
    noise_width = 2

    def new_parameters(self, random: np.random.Generator) -> ActorCritic:
        return ActorCritic(
            new_network((self.features, *self.hidden, 1), random),
            new_network((self.features + 1, *self.hidden, 1), random),
        )

    def policy(self, parameters: ActorCritic) -> Network:
        return parameters.actor

    def explore(
        self, parameters: ActorCritic, rows: Array, epsilon: float, random: np.random.Generator
    ) -> Array:
        greedy = cuts(self.action_count).searchsorted(forward(parameters.actor, rows, numpy_relu)[:, 0])
        return epsilon_greedy(greedy, self.action_count, epsilon, random)

    def loss(self, online: ActorCritic, target: ActorCritic, batch: Batch) -> tuple[Array, Array]:
        critic_noise, actor_noise = jnp.split(batch.noise, 2, axis=1)
        next_outputs = run(target.actor, batch.next_observations)
        next_actions = (next_outputs > cuts(self.action_count)).sum(axis=1, keepdims=True)
        next_values = run(target.critic, batch.next_observations, self._point(next_actions, 0.5))[:, 0]
        values = run(online.critic, batch.observations, self._point(batch.actions, ndtr(critic_noise)))[:, 0]
        errors = values - (batch.rewards + batch.discounts * next_values)

        outputs = run(online.actor, batch.observations)
        # The critic is flat inside a part. Blurred by half a part, the action still feels the next one.
        blurred = (jnp.tanh(outputs) + actor_noise / self.action_count).clip(-1, 1)
        gains = run(stop_gradient(online.critic), batch.observations, blurred)
        actor_loss = jnp.mean(SATURATION_PENALTY * outputs**2 - gains)
        return value_loss(errors, batch.weights) + actor_loss, errors

    def _point(self, actions: Array, share: Array) -> Array:
        return (actions.astype(np.float32) + share) * (2 / self.action_count) - 1
