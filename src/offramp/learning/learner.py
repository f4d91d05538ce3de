"""What sets one algorithm apart: its networks, its loss, and which network acts."""

from collections.abc import Hashable
from typing import Any, NamedTuple, Protocol

import jax.numpy as jnp
import numpy as np
import optax

from offramp.learning.network import Array, Network, forward

# Errors are squared up to here, so that Q is a mean, not a median; a rare huge penalty counts linearly.
HUBER_THRESHOLD = 10.0

Parameters = Any  # a tree of arrays


class Batch(NamedTuple):
    observations: Array  # [n, features], normalised
    actions: Array  # [n, width]
    rewards: Array  # [n]
    next_observations: Array  # [n, features], normalised
    discounts: Array  # [n], 0 at a terminal state
    weights: Array  # [n], of importance sampling
    noise: Array  # [n, noise_width], standard normal


class Learner(Hashable, Protocol):
    """Equal learners share one compiled update."""

    @property
    def features(self) -> int: ...

    @property
    def action_width(self) -> int: ...

    @property
    def noise_width(self) -> int: ...

    def new_parameters(self, random: np.random.Generator) -> Parameters: ...

    def loss(self, online: Parameters, target: Parameters, batch: Batch) -> tuple[Array, Array]:
        """The sum of all that is minimised, and each transition's temporal-difference error."""
        ...

    def explore(
        self, parameters: Parameters, rows: Array, epsilon: float, random: np.random.Generator
    ) -> Array:
        """Actions to try for normalised observations, [n, action_width]. All arrays are NumPy's."""
        ...

    def policy(self, parameters: Parameters) -> Network:
        """The network from which a `Model` takes its actions."""
        ...


def run(network: Network, *inputs: Array) -> Array:
    return forward(network, jnp.concatenate(inputs, axis=1), lambda rows: jnp.where(rows > 0, rows, 0))


def epsilon_greedy(greedy: Array, action_count: int, epsilon: float, random: np.random.Generator) -> Array:
    draws = random.random(len(greedy))
    # A draw below ε is itself uniform, so it also picks the action.
    actions = np.where(draws < epsilon, draws * action_count // (epsilon or 1), greedy)
    return actions.astype(np.float32)[:, None]


def value_loss(errors: Array, weights: Array) -> Array:
    """Line 18 of Algorithm 2, halved."""
    return jnp.mean(weights * optax.huber_loss(errors, delta=HUBER_THRESHOLD))
