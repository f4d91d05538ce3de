"""What sets one algorithm apart: its networks, its loss, and which network acts."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import optax

from offramp.learning.network import Array, Network
from offramp.learning.spaces import Spaces

# Errors are squared up to here, so that Q is a mean, not a median; a rare huge penalty counts linearly.
HUBER_THRESHOLD = 10.0
# Without it an early mistake saturates tanh, and no gradient can undo it.
SATURATION_PENALTY = 1e-3

Parameters = Any  # a tree of arrays


class ActorCritic(NamedTuple):
    actor: Network
    critic: Network


class Batch(NamedTuple):
    observations: Array  # [n, columns], normalised
    actions: Array  # [n, width]
    rewards: Array  # [n]
    next_observations: Array  # [n, columns], normalised
    discounts: Array  # [n], 0 at a terminal state
    weights: Array  # [n], of importance sampling
    noise: Array  # [n, noise_width], standard normal


@dataclass(frozen=True)
class Learner(ABC):
    """An algorithm, for some spaces. Equal learners share one compiled update."""

    spaces: Spaces
    hidden: tuple[int, ...]

    @property
    def noise_width(self) -> int:
        return 0

    @abstractmethod
    def new_parameters(self, random: np.random.Generator) -> Parameters: ...

    @abstractmethod
    def loss(self, online: Parameters, target: Parameters, batch: Any) -> tuple[Array, Array]:
        """The sum of all that is minimised, and the error of each transition's value."""

    def errors_at_storing(self, online: Parameters, target: Parameters, batch: Batch) -> Array:
        """What gives new transitions their priorities."""
        return self.loss(online, target, batch)[1]

    @abstractmethod
    def exploring_network(self, parameters: Parameters) -> Network: ...

    @abstractmethod
    def explore(
        self, outputs: Array, allowed: Array | None, epsilon: float, random: np.random.Generator
    ) -> Array:
        """Samples to try, [n, action_width], from that network's outputs. All arrays are NumPy's."""

    def as_actions(self, samples: Array) -> Array:
        """What the environment is given for them, as a new array."""
        return samples.copy()

    def policy(self, parameters: Parameters) -> Network:
        """The network from which a `Model` takes its actions."""
        return self.exploring_network(parameters)


def run(network: Network, *inputs: Array) -> Array:
    """A network's outputs, in JAX. Inside, a row is a column, which fills XLA's vectors in thin layers."""
    columns = jnp.concatenate(inputs, axis=1).T
    for number, (weights, biases) in enumerate(network):
        columns = weights.T @ (jnp.where(columns > 0, columns, 0) if number else columns) + biases[:, None]
    return columns.T


def pick(values: Array, choices: Array) -> Array:
    """Each row's value in the column that `choices`, [n, 1], names."""
    # A mask, since the gradient of a gather is a slow scatter.
    return jnp.where(choices == jnp.arange(values.shape[1]), values, 0).sum(axis=1)


def epsilon_greedy(
    greedy: Array, action_count: int, allowed: Array | None, epsilon: float, random: np.random.Generator
) -> Array:
    draws = random.random(len(greedy))
    # A draw below ε is itself uniform, so it also picks the action.
    if allowed is None:
        drawn = draws * action_count // (epsilon or 1)
    else:
        ranks = allowed.cumsum(axis=1)
        drawn = (ranks > draws[:, None] * ranks[:, -1:] // (epsilon or 1)).argmax(axis=1)
    return np.where(draws < epsilon, drawn, greedy).astype(np.float32)[:, None]


def value_loss(errors: Array, weights: Array) -> Array:
    """The weighted Huber loss: line 18 of Algorithm 2, halved."""
    return jnp.mean(weights * optax.huber_loss(errors, delta=HUBER_THRESHOLD))
