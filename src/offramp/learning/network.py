"""A multilayer perceptron as plain arrays."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

Array = Any  # of NumPy or of JAX
_ZERO = np.zeros((), np.float32)  # a Python 0 would be converted at every call


class Layer(NamedTuple):
    weights: Array  # [inputs, outputs]
    biases: Array  # [outputs]


Network = tuple[Layer, ...]


def new_network(sizes: Sequence[int], random: np.random.Generator) -> Network:
    """Weights uniform within 1 / √inputs, as in PyTorch."""

    def draw(inputs: int, *shape: int) -> Array:
        return (random.uniform(-1, 1, shape) / np.sqrt(inputs)).astype(np.float32)

    return tuple(Layer(draw(n, n, m), draw(n, m)) for n, m in pairwise(sizes))


def forward(network: Network, rows: Array) -> Array:
    """Linear outputs, after hidden layers of ReLUs, in NumPy."""
    for weights, biases in network[:-1]:
        rows = rows.dot(weights)
        np.maximum(np.add(rows, biases, out=rows), _ZERO, out=rows)
    weights, biases = network[-1]
    return rows.dot(weights) + biases


def with_outputs_mixed(network: Network, mixing: Array) -> Network:
    """The network whose outputs are those of `network` times the matrix `mixing`."""
    weights, biases = network[-1]
    return (*network[:-1], Layer(weights @ mixing, biases @ mixing))


def mean_and_spread(rows: Array) -> Array:
    """The offset and scale that normalise each column. One that does not vary is not magnified."""
    if not len(rows):
        rows = np.zeros((1, rows.shape[1]))
    mean, spread = rows.mean(axis=0, dtype=float), rows.std(axis=0, dtype=float)
    return np.array([mean, np.where(spread > 1e-3 * np.abs(mean), spread, np.maximum(1, np.abs(mean)))])
