"""The actor of SAC and PPO: a softmax over the allowed choices, and Gaussians squashed by tanh."""

import math
from dataclasses import dataclass
from types import ModuleType
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from offramp.learning.learners.learner import Learner, Parameters
from offramp.learning.network import Array, Network, new_network, with_outputs_mixed
from offramp.learning.spaces import only_allowed

LOG_SPREAD_RANGE = (-10.0, 2.0)


class Distribution(NamedTuple):
    scores: Array  # [n, choices], the logarithms of the chances but for a constant
    means: Array  # [n, reals], before tanh
    log_spreads: Array  # [n, reals]


@dataclass(frozen=True)
class StochasticLearner(Learner):
    """A learner whose parameters have an `actor`, with a `Distribution`'s fields side by side as outputs.

    The reals do not depend on the choice drawn, so that the model is one plain network.
    """

    def new_actor(self, random: np.random.Generator) -> Network:
        spaces = self.spaces
        return new_network((spaces.features, *self.hidden, spaces.choices + 2 * spaces.reals), random)

    def distribution(self, outputs: Array, allowed: Array | None, library: ModuleType) -> Distribution:
        choices, end = self.spaces.choices, self.spaces.choices + self.spaces.reals
        scores = only_allowed(outputs[:, :choices], allowed, library)
        return Distribution(scores, outputs[:, choices:end], outputs[:, end:].clip(*LOG_SPREAD_RANGE))

    def exploring_network(self, parameters: Parameters) -> Network:
        return parameters.actor

    def explore(
        self, outputs: Array, allowed: Array | None, epsilon: float, random: np.random.Generator
    ) -> Array:
        """Samples of the distribution. The reals are from before tanh, which rounds all large ones to 1."""
        scores, means, log_spreads = self.distribution(outputs, allowed, np)
        samples = np.empty((len(outputs), self.spaces.action_width), np.float32)
        if self.spaces.choices:
            samples[:, 0] = (scores + random.gumbel(size=scores.shape)).argmax(axis=1)
        if self.spaces.reals:
            noise = random.standard_normal(means.shape, np.float32)
            self.spaces.reals_of(samples)[:] = means + np.exp(log_spreads) * noise
        return samples

    def as_actions(self, samples: Array) -> Array:
        actions = samples.copy()
        self.spaces.reals_of(actions)[:] = np.tanh(self.spaces.reals_of(samples))
        return actions

    def policy(self, parameters: Parameters) -> Network:
        kept = self.spaces.choices + self.spaces.reals
        return with_outputs_mixed(parameters.actor, np.eye(kept + self.spaces.reals, kept, dtype=np.float32))


def entropy(log_chances: Array) -> Array:
    return -(jnp.exp(log_chances) * log_chances).sum(axis=1)


def log_gaussian(noise: Array, log_spreads: Array) -> Array:
    """The logarithm of the density at `noise` standard deviations from the mean."""
    return -0.5 * (noise**2 + math.log(2 * math.pi)) - log_spreads
