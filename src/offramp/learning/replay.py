"""Replay memories. A transition is one row, so that a block of batches is one gather."""

import numpy as np
from numpy.typing import NDArray

from offramp.compiled import kernel
from offramp.learning.environment import Transitions
from offramp.learning.network import Array

PRIORITY_EXPONENT = 0.6  # α of eq. 52
PRIORITY_FLOOR = 0.01  # ε of eq. 52
FIRST_CORRECTION = 0.4  # β of eq. 54, which rises to 1

Indices = NDArray[np.int64]
Floats = NDArray[np.float32]


def pack(seen: Transitions) -> Floats:
    columns = (
        seen.observations,
        seen.next_observations,
        seen.actions,
        seen.rewards[:, None],
        seen.continues[:, None],
    )
    return np.concatenate(columns, axis=1, dtype=np.float32)


def unpack(rows: Array, features: int) -> Transitions:
    observations, next_observations = rows[:, :features], rows[:, features : 2 * features]
    return Transitions(observations, rows[:, 2 * features : -2], rows[:, -2], next_observations, rows[:, -1])


class UniformReplay:
    def __init__(self, capacity: int, width: int, random: np.random.Generator) -> None:
        self.rows = np.zeros((capacity, width), np.float32)
        self.added = 0
        self._random = random

    def __len__(self) -> int:
        return min(self.added, len(self.rows))

    def add(self, rows: Floats) -> Indices:
        """Store rows over the oldest ones, and return their places."""
        self.added += len(rows)
        rows = rows[-len(self.rows) :]
        places = np.arange(self.added - len(rows), self.added) % len(self.rows)
        self.rows[places] = rows
        return places

    def sample(self, count: int, progress: float) -> tuple[Indices, Floats]:
        """Places, and their weights in the loss. `progress` runs from 0 to 1 over the training."""
        return self._random.integers(len(self), size=count), np.ones(count, np.float32)

    def refresh(self, places: Indices, errors: Floats) -> None:
        """Take note of the temporal-difference errors just seen at `places`."""


class PrioritizedReplay(UniformReplay):
    """Proportional prioritized replay (Schaul et al., 2016; eqs. 52-54).

    A block draws thousands of rows at once, so one running sum does the work of a sum tree.
    """

    def __init__(self, capacity: int, width: int, random: np.random.Generator) -> None:
        super().__init__(capacity, width, random)
        self._priorities = np.zeros(capacity, np.float32)
        self._highest = 1.0

    def add(self, rows: Floats) -> Indices:
        places = super().add(rows)
        self._priorities[places] = self._highest
        return places

    def sample(self, count: int, progress: float) -> tuple[Indices, Floats]:
        places = _draw_in_proportion(self._priorities[: len(self)], self._random.random(count))
        correction = FIRST_CORRECTION + (1 - FIRST_CORRECTION) * progress
        weights = self._priorities[places] ** np.float32(-correction)
        return places, weights / weights.mean()

    def refresh(self, places: Indices, errors: Floats) -> None:
        priorities = (np.abs(errors) + PRIORITY_FLOOR) ** PRIORITY_EXPONENT
        self._priorities[places] = priorities
        self._highest = float(priorities.max())


@kernel
def _draw_in_proportion(priorities: Floats, uniforms: NDArray[np.float64]) -> Indices:
    """One place from each of len(uniforms) equal strata of the total priority, in shuffled order."""
    total = 0.0
    for priority in priorities:
        total += priority
    stratum = total / len(uniforms)
    places = np.zeros(len(uniforms), np.int64)
    place, reached = 0, np.float64(priorities[0])
    for k, uniform in enumerate(uniforms):
        # One draw serves twice: its whole part shuffles (inside-out Fisher-Yates), its fraction picks.
        swap = int(uniform * (k + 1))
        goal = (k + uniform * (k + 1) - swap) * stratum
        while reached <= goal and place < len(priorities) - 1:
            place += 1
            reached += priorities[place]
        places[k] = places[swap]
        places[swap] = place
    return places
