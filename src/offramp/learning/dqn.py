"""The DQN family. With `double`, `dueling` and prioritized replay it is SQ-DDTO's Algorithm 2."""

import functools
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jax.lax import stop_gradient

from offramp.learning.learner import Batch, epsilon_greedy, run, value_loss
from offramp.learning.network import Array, Network, forward, new_network, numpy_relu, with_outputs_mixed


@dataclass(frozen=True)
class DQN:
    features: int
    hidden: tuple[int, ...]
    action_count: int
    double: bool
    dueling: bool

    action_width = 1
    noise_width = 0

    def new_parameters(self, random: np.random.Generator) -> Network:
        return new_network((self.features, *self.hidden, self.action_count + self.dueling), random)

    def policy(self, parameters: Network) -> Network:
        """Eq. 46, Q = V + A − mean A, is linear in the outputs (V, A), so it folds into the last layer."""
        return with_outputs_mixed(parameters, _dueling(self.action_count)) if self.dueling else parameters

    def explore(self, parameters: Network, rows: Array, epsilon: float, random: np.random.Generator) -> Array:
        greedy = forward(self.policy(parameters), rows, numpy_relu).argmax(1)
        return epsilon_greedy(greedy, self.action_count, epsilon, random)

    def loss(self, online: Network, target: Network, batch: Batch) -> tuple[Array, Array]:
        """Lines 17 and 18 of Algorithm 2."""
        online = self.policy(online)
        next_values = run(self.policy(target), batch.next_observations)
        chooser = run(stop_gradient(online), batch.next_observations) if self.double else next_values
        goals = batch.rewards + batch.discounts * _pick(next_values, chooser.argmax(axis=1, keepdims=True))
        errors = _pick(run(online, batch.observations), batch.actions) - goals
        return value_loss(errors, batch.weights), errors


@functools.cache
def _dueling(count: int) -> Array:
    return np.vstack([np.ones(count), np.eye(count) - 1 / count]).astype(np.float32)


def _pick(values: Array, actions: Array) -> Array:
    # A mask, since the gradient of a gather is a slow scatter.
    return jnp.where(actions == jnp.arange(values.shape[1]), values, 0).sum(axis=1)
