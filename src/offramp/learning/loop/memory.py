"""Where transitions wait between the environment and the updates."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offramp.learning.environment import Transitions
from offramp.learning.learners.learner import Learner
from offramp.learning.loop.updates import Drawn, State
from offramp.learning.network import Array
from offramp.learning.settings import Settings
from offramp.learning.spaces import Spaces
from offramp.structs.block import aligned_bytes

Floats = NDArray[np.float32]


class Memory(ABC):
    def __init__(self, learner: Learner, settings: Settings, random: np.random.Generator) -> None:
        self._learner, self._settings, self._random = learner, settings, random
        self._blocks = [np.zeros((0, 0), np.float32)] * 2  # one is drawn while an update reads the other

    @abstractmethod
    def is_ready(self, updates: int) -> bool:
        """Whether the block that follows so many updates has its share of transitions."""

    @abstractmethod
    def add(self, observations: Floats, samples: Floats, seen: Transitions | None) -> None:
        """Take in a step: its decisions as the learner drew them, and any transitions that it completed.

        All observations are normalised.
        """

    def start_rating(self, state: State) -> None:  # noqa: B027
        """Start any work on the new transitions that the next draw needs, on JAX's thread."""

    @abstractmethod
    def draw(self, count: int, state: State, progress: float) -> tuple[Floats, Floats]:
        """A block's rows, and their weights in the loss. `progress` runs from 0 to 1 over the training.

        The second draw after it overwrites the rows.
        """

    @staticmethod
    @abstractmethod
    def read(spaces: Spaces, drawn: Drawn, discount: Array) -> Any:
        """Some of those rows as the learner's batch, inside the compiled update."""

    def refresh(self, errors: Floats) -> None:  # noqa: B027
        """Take note of the errors of a block. Blocks come back in the order in which they were drawn."""

    def _as_block(self, rows: Floats, places: NDArray[np.int64]) -> Floats:
        """The rows at some places, in memory that is kept and aligned, which JAX reads without a copy."""
        self._blocks.reverse()
        if self._blocks[0].shape != (shape := (len(places), rows.shape[1])):
            self._blocks[0] = aligned_bytes(4 * shape[0] * shape[1]).view(np.float32).reshape(shape)
        return rows.take(places, axis=0, out=self._blocks[0], mode="clip")  # "raise" would buffer
