"""A trained policy. It acts with NumPy alone."""

import functools
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from offramp.errors import InputError
from offramp.learning import model_file
from offramp.learning.model_file import Curves
from offramp.learning.network import Array, Network, forward, numpy_relu
from offramp.learning.settings import Settings
from offramp.storage import write_atomically


@functools.cache
def cuts(action_count: int) -> NDArray[np.float32]:
    """The outputs at which tanh passes from one of `action_count` equal parts of [-1, 1] to the next."""
    return np.arctanh(np.arange(1, action_count) * 2 / action_count - 1).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Model:
    network: Network = field(repr=False)
    offset: NDArray[np.float32] = field(repr=False)  # the network sees (observation − offset) / scale
    scale: NDArray[np.float32] = field(repr=False)
    features: tuple[str, ...]
    action_count: int  # discrete choices; for SAC, continuous outputs
    settings: Settings
    seed: int
    updates: int = 0
    curves: Curves = field(default_factory=Curves, repr=False)
    notes: dict[str, Any] = field(default_factory=dict, repr=False)  # any JSON, for the caller
    seconds: float | None = None  # of the training loop; not saved, so that a seed gives the same bytes

    def normalise(self, observations: Array) -> NDArray[np.float32]:
        return (observations.astype(np.float32, copy=False) - self.offset) / self.scale

    def outputs(self, observations: Array) -> NDArray[np.float32]:
        """Q-values for the DQN family; for DDPG and SAC, the actor's outputs before tanh."""
        return forward(self.network, self.normalise(observations), numpy_relu)

    def act(self, observations: Array) -> Array:
        """The greedy action for each row: an index, or for SAC a row of reals in [-1, 1]."""
        outputs = self.outputs(observations)
        if self.settings.algorithm == "dqn":
            return outputs.argmax(1)
        if self.settings.algorithm == "ddpg":
            return cuts(self.action_count).searchsorted(outputs[:, 0])
        return np.tanh(outputs)

    def to_bytes(self) -> bytes:
        header = model_file.Header(**{name: getattr(self, name) for name in model_file.Header.model_fields})
        return model_file.encode(header, self.network, self.offset, self.scale)

    @classmethod
    def from_bytes(cls, content: bytes, source: str = "the model") -> Self:
        """`source` names the content in the message if it is refused."""
        try:
            header, network, offset, scale = model_file.decode(content)
        except InputError as error:
            raise InputError(f"{source}: {error}") from error
        return cls(network, offset, scale, **dict(header))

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
