"""Gradient updates, a block of them in each compiled call."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np
import optax

from offramp.learning.learners.learner import Learner, Parameters, value_loss
from offramp.learning.network import Array
from offramp.learning.spaces import Spaces

# Enough to hide the cost of a call into JAX. The acting network and the priorities are this stale at most.
BLOCK_UPDATES = 50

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


class Drawn(NamedTuple):
    rows: Array  # [n, width], as a memory packs them
    weights: Array  # [n]
    noise: Array  # [n, noise_width], standard normal


class Objective(Protocol):
    """The part of a `Learner` that an update needs."""

    @property
    def spaces(self) -> Spaces: ...

    def loss(self, online: Parameters, target: Parameters, batch: Any, /) -> tuple[Array, Array]: ...


Reader = Callable[[Spaces, Drawn, Array], Any]


def compiled_for_learner(*static_names: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Compiles once for each value of the argument `learner`, and of any others named."""
    names = ("learner", *static_names)
    return functools.partial(jax.jit, static_argnames=names, compiler_options=_COMPILER_OPTIONS)


def new_state(parameters: Parameters) -> State:
    zeros = jax.tree.map(np.zeros_like, parameters)
    adam = optax.ScaleByAdamState(jax.device_put(np.int32(0)), zeros, zeros)
    return jax.device_put(State(parameters, parameters, adam), jax.devices("cpu")[0])


def as_numpy(parameters: Parameters) -> Parameters:
    return jax.tree.map(np.asarray, parameters)


@compiled_for_learner("read")
def update_block(
    learner: Objective, read: Reader, state: State, rates: Rates, block: Drawn
) -> tuple[State, Array, Array]:
    """One update for each batch along the first axis. Returns the new state, the errors and their loss."""

    def update(state: State, drawn: Drawn) -> tuple[State, Array]:
        batch = read(learner.spaces, drawn, rates.discount)
        gradients, errors = jax.grad(learner.loss, has_aux=True)(state.online, state.target, batch)
        steps, adam = _ADAM.update(gradients, state.adam)
        online = jax.tree.map(lambda value, step: value - rates.learning_rate * step, state.online, steps)
        target = optax.incremental_update(online, state.target, 1 - rates.target_kept)
        return State(online, target, adam), errors

    state, errors = jax.lax.scan(update, state, block)
    return state, errors, value_loss(errors, block.weights)


@compiled_for_learner("read")
def errors_at_storing(
    learner: Learner, read: Reader, online: Parameters, target: Parameters, discount: Array, drawn: Drawn
) -> Array:
    return learner.errors_at_storing(online, target, read(learner.spaces, drawn, discount))
