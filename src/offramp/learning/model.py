"""A trained policy. It acts with NumPy alone."""

import functools
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from offramp.errors import InputError
from offramp.learning import model_file
from offramp.learning.model_file import Curves
from offramp.learning.network import Array, Network, forward
from offramp.learning.settings import Settings
from offramp.learning.spaces import check_some_allowed, only_allowed
from offramp.storage import write_atomically


@functools.cache
def cuts(action_count: int) -> NDArray[np.float32]:
    """The outputs at which tanh passes from one of `action_count` equal parts of [-1, 1] to the next."""
    return np.arctanh(np.arange(1, action_count) * 2 / action_count - 1).astype(np.float32)


@functools.cache
def centres(action_count: int) -> NDArray[np.float32]:
    """The middles of those parts."""
    return ((2 * np.arange(action_count) + 1) / action_count - 1).astype(np.float32)


def nearest_part(outputs: Array, action_count: int, allowed: Array | None, library: ModuleType = np) -> Array:
    """DDPG's choices: the allowed part whose middle is nearest to tanh of the output."""
    if allowed is None:
        return (outputs > cuts(action_count)).sum(axis=1)
    return only_allowed(-abs(library.tanh(outputs) - centres(action_count)), allowed, library).argmax(axis=1)


@dataclass(frozen=True, eq=False)
class Model:
    """A policy's network, with its inputs, its actions and the record of its training."""

    network: Network = field(repr=False)
    offset: NDArray[np.float32] = field(repr=False)  # the network sees (observation − offset) / scale
    scale: NDArray[np.float32] = field(repr=False)
    features: tuple[str, ...]
    action_count: int  # discrete choices; 0 if an action is reals alone
    settings: Settings
    seed: int
    updates: int = 0
    curves: Curves = field(default_factory=Curves, repr=False)
    notes: dict[str, Any] = field(default_factory=dict, repr=False)  # any JSON, for the caller
    seconds: float | None = None  # of the training loop; not saved, so that a seed gives the same bytes
    real_count: int = 0
    masked: bool = False  # whether it was trained with masks
    largest_kl: float | None = None  # by which a block of PPO's updates moved its policy; not saved

    def normalise(self, observations: Array) -> NDArray[np.float32]:
        return (observations.astype(np.float32, copy=False) - self.offset) / self.scale

    @property
    def hidden(self) -> tuple[int, ...]:
        return tuple(len(biases) for _, biases in self.network[:-1])

    def outputs(self, observations: Array) -> NDArray[np.float32]:
        """A score for each choice, then each real before tanh. For DDPG, its one output before tanh."""
        return forward(self.network, self.normalise(observations))

    def act(self, observations: Array, allowed: Array | None = None) -> Array:
        """The greedy action for each row: an index, or with reals a row of any index and then the reals.

        `allowed` is [rows, action_count], and true for the choices that may be made.
        """
        outputs, count = self.outputs(observations), self.action_count
        if allowed is not None:
            allowed = np.asarray(allowed, bool)
            if allowed.shape != (len(outputs), count):
                raise InputError(f"the mask's shape is {allowed.shape}, and should be {len(outputs), count}")
            check_some_allowed(allowed)
        if self.settings.algorithm == "ddpg":
            return nearest_part(outputs, count, allowed)
        if not count:
            return np.tanh(outputs)
        choices = only_allowed(outputs[:, :count], allowed).argmax(1)
        if not self.real_count:
            return choices
        return np.column_stack([choices.astype(np.float32), np.tanh(outputs[:, count:])])

    def to_bytes(self) -> bytes:
        header = model_file.Header(**{name: getattr(self, name) for name in model_file.Header.model_fields})
        return model_file.encode(header, self.network, self.offset, self.scale)

    @classmethod
    def from_bytes(cls, content: bytes, source: str = "the model") -> Self:
        """The model in a file's content. `source` names it in the message if it is refused."""
        try:
            header, network, offset, scale = model_file.decode(content)
        except InputError as error:
            raise InputError(f"{source}: {error}") from error
        return cls(network, offset, scale, **{key: value for key, value in header if key != "hidden"})

    def save(self, path: str | Path) -> None:
        write_atomically(Path(path), self.to_bytes())

    @classmethod
    def load(cls, path: str | Path) -> Self:
        try:
            with Path(path).open("rb") as file:
                content = file.read(model_file.MAX_BYTES + 1)
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from error
        return cls.from_bytes(content, str(path))
