"""The DQN family. With `double`, `dueling` and prioritized replay it is SQ-DDTO's Algorithm 2."""

import dataclasses
import functools
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jax.lax import stop_gradient

from offramp.learning.learners.learner import Batch, Learner, epsilon_greedy, pick, run, value_loss
from offramp.learning.network import Array, Layer, Network, new_network, with_outputs_mixed
from offramp.learning.spaces import only_allowed


@dataclass(frozen=True)
class DQN(Learner):
    double: bool
    dueling: bool

    def new_parameters(self, random: np.random.Generator) -> Network:
        """A Q-network. §5.4's two streams lie side by side, each as wide as the last shared layer."""
        shared, count = (self.spaces.features, *self.hidden), self.spaces.choices
        return new_network((*shared, 2 * shared[-1], 1 + count) if self.dueling else (*shared, count), random)

    def exploring_network(self, parameters: Network) -> Network:
        """The Q-network. Eq. 46, Q = V + A − mean A, is linear, so it folds into the last layer."""
        if not self.dueling:
            return parameters
        weights, biases = parameters[-1]
        is_of_one_stream, mixing = _streams(len(weights), self.spaces.choices)
        return with_outputs_mixed((*parameters[:-1], Layer(weights * is_of_one_stream, biases)), mixing)

    def explore(
        self, outputs: Array, allowed: Array | None, epsilon: float, random: np.random.Generator
    ) -> Array:
        greedy = only_allowed(outputs, allowed).argmax(1)
        return epsilon_greedy(greedy, self.spaces.choices, allowed, epsilon, random)

    def loss(self, online: Network, target: Network, batch: Batch) -> tuple[Array, Array]:
        """The loss and the temporal-difference errors (lines 17 and 18 of Algorithm 2)."""
        online, spaces = self.policy(online), self.spaces
        before, after = spaces.features_of(batch.observations), spaces.features_of(batch.next_observations)
        next_values = run(self.policy(target), after)
        chooser = run(stop_gradient(online), after) if self.double else next_values
        chooser = only_allowed(chooser, spaces.allowed_in(batch.next_observations), jnp)
        goals = batch.rewards + batch.discounts * pick(next_values, chooser.argmax(axis=1, keepdims=True))
        errors = pick(run(online, before), batch.actions) - goals
        return value_loss(errors, batch.weights), errors

    def errors_at_storing(self, online: Network, target: Network, batch: Batch) -> Array:
        """The errors of Algorithm 2's line 13, which takes the target network's maximum."""
        return dataclasses.replace(self, double=False).loss(online, target, batch)[1]


@functools.cache
def _streams(units: int, choices: int) -> tuple[Array, Array]:
    """Which of the last layer's weights stay within a stream, and the matrix from (V, A) to Q."""
    is_of_one_stream = (np.arange(units) < units // 2)[:, None] == (np.arange(1 + choices) == 0)
    return is_of_one_stream, np.vstack([np.ones(choices), np.eye(choices) - 1 / choices]).astype(np.float32)
