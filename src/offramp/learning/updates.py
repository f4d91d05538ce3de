"""Gradient updates, a block of them in each compiled call."""

import functools
from typing import NamedTuple

import jax
import numpy as np
import optax

from offramp.learning.ddpg import DDPG
from offramp.learning.dqn import DQN
from offramp.learning.learner import Batch, Learner, Parameters, value_loss
from offramp.learning.network import Array
from offramp.learning.replay import unpack
from offramp.learning.sac import SAC
from offramp.learning.settings import Settings

_ADAM = optax.scale_by_adam()
_COMPILER_OPTIONS = {"xla_cpu_multi_thread_eigen": False}  # so that no sum's order depends on the cores


class State(NamedTuple):
    online: Parameters
    target: Parameters
    adam: optax.OptState


class Rates(NamedTuple):
    """Traced, so that one compilation serves all their values."""

    learning_rate: np.float32
    discount: np.float32
    target_kept: np.float32


def new_learner(settings: Settings, features: int, action_count: int) -> Learner:
    if settings.algorithm == "dqn":
        return DQN(features, settings.hidden, action_count, settings.double, settings.dueling)
    if settings.algorithm == "ddpg":
        return DDPG(features, settings.hidden, action_count)
    return SAC(features, settings.hidden, action_count)


def new_state(parameters: Parameters) -> State:
    zeros = jax.tree.map(np.zeros_like, parameters)
    adam = optax.ScaleByAdamState(jax.device_put(np.int32(0)), zeros, zeros)
    return jax.device_put(State(parameters, parameters, adam), jax.devices("cpu")[0])


def as_numpy(parameters: Parameters) -> Parameters:
    return jax.tree.map(np.asarray, parameters)


@functools.partial(jax.jit, static_argnums=0, compiler_options=_COMPILER_OPTIONS)
def update_block(
    learner: Learner, state: State, rates: Rates, rows: Array, weights: Array, noise: Array
) -> tuple[State, Array, Array]:
    """One update for each batch of `rows`. Returns the new state, the errors and their mean loss."""

    def update(state: State, drawn: tuple[Array, Array, Array]) -> tuple[State, Array]:
        rows, weights, noise = drawn
        seen = unpack(rows, learner.features)
        batch = Batch(*seen[:-1], seen.continues * rates.discount, weights, noise)
        gradients, errors = jax.grad(learner.loss, has_aux=True)(state.online, state.target, batch)
        steps, adam = _ADAM.update(gradients, state.adam)
        online = jax.tree.map(lambda value, step: value - rates.learning_rate * step, state.online, steps)
        target = optax.incremental_update(online, state.target, 1 - rates.target_kept)
        return State(online, target, adam), errors

    state, errors = jax.lax.scan(update, state, (rows, weights, noise))
    return state, errors, value_loss(errors, weights)
