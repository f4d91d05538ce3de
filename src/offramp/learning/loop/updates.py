"""Gradient updates, a block of them in each compiled call."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np
import optax
from jax.flatten_util import ravel_pytree

from offramp.learning.learners.learner import Learner, Parameters, value_loss
from offramp.learning.network import Array
from offramp.learning.spaces import Spaces

# Enough to hide the cost of a call into JAX. The acting network and the priorities lag by a block or two.
BLOCK_UPDATES = 50

_ADAM = optax.scale_by_adam()
_COMPILER_OPTIONS = {"xla_cpu_multi_thread_eigen": False}  # so that no sum's order depends on the cores


@jax.tree_util.register_static
@dataclass(frozen=True)
class Layout:
    structure: Any
    shapes: tuple[tuple[int, ...], ...]

    def as_tree(self, vector: Array) -> Parameters:
        parts, start = [], 0
        for shape in self.shapes:
            parts.append(vector[start : (start := start + math.prod(shape))].reshape(shape))
        return self.structure.unflatten(parts)


class State(NamedTuple):
    """The networks and Adam's moments. Each is one vector, so that Adam is one loop."""

    online: Array
    target: Array
    adam: optax.OptState
    layout: Layout

    def online_parameters(self) -> Parameters:
        """The online networks, as NumPy's arrays."""
        return self.layout.as_tree(np.asarray(self.online))

    def target_parameters(self) -> Parameters:
        return self.layout.as_tree(np.asarray(self.target))


class Rates(NamedTuple):
    """The settings that are traced, so that one compilation serves all their values."""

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
    parts, structure = jax.tree.flatten(parameters)
    vector = np.concatenate([part.ravel() for part in parts], dtype=np.float32)
    adam = optax.ScaleByAdamState(jax.device_put(np.int32(0)), np.zeros_like(vector), np.zeros_like(vector))
    layout = Layout(structure, tuple(part.shape for part in parts))
    return jax.device_put(State(vector, vector, adam, layout), jax.devices("cpu")[0])


@compiled_for_learner("read")
def update_block(
    learner: Objective, read: Reader, state: State, rates: Rates, block: Drawn
) -> tuple[State, Array, Array]:
    """One update for each batch along the first axis. Returns the new state, the errors and their loss."""

    def update(state: State, drawn: Drawn) -> tuple[State, Array]:
        batch = read(learner.spaces, drawn, rates.discount)
        gradients, errors = jax.grad(learner.loss, has_aux=True)(*_trees(state), batch)
        steps, adam = _ADAM.update(ravel_pytree(gradients)[0], state.adam)
        online = state.online - rates.learning_rate * steps
        target = optax.incremental_update(online, state.target, 1 - rates.target_kept)
        return State(online, target, adam, state.layout), errors

    state, errors = jax.lax.scan(update, state, block)
    return state, errors, value_loss(errors, block.weights)


@compiled_for_learner("read")
def errors_at_storing(learner: Learner, read: Reader, state: State, discount: Array, drawn: Drawn) -> Array:
    return learner.errors_at_storing(*_trees(state), read(learner.spaces, drawn, discount))


def _trees(state: State) -> tuple[Parameters, Parameters]:
    return state.layout.as_tree(state.online), state.layout.as_tree(state.target)
