"""Replay memories. A transition is one row, so that a block of batches is one gather."""

from collections import deque

import numpy as np
from numpy.typing import NDArray

from offramp.compiled import kernel_with
from offramp.learning.environment import Transitions
from offramp.learning.learners.learner import Batch, Learner
from offramp.learning.loop.memory import Floats, Memory
from offramp.learning.loop.updates import Drawn, State, errors_at_storing
from offramp.learning.network import Array
from offramp.learning.settings import Settings
from offramp.learning.spaces import Spaces

PRIORITY_EXPONENT = 0.6  # α of eq. 52
PRIORITY_FLOOR = 0.01  # ε of eq. 52
FIRST_CORRECTION = 0.4  # β of eq. 54, which rises to 1
RATED_AT_ONCE = 256  # always as many, so that one compilation serves

Indices = NDArray[np.int64]


def pack(seen: Transitions) -> Floats:
    columns = (
        seen.observations,
        seen.next_observations,
        seen.actions,
        seen.rewards[:, None],
        seen.continues[:, None],
    )
    return np.concatenate(columns, axis=1, dtype=np.float32)


def unpack(spaces: Spaces, drawn: Drawn, discount: Array) -> Batch:
    rows, width = drawn.rows, spaces.observation_width
    before, after, actions = rows[:, :width], rows[:, width : 2 * width], rows[:, 2 * width : -2]
    return Batch(before, actions, rows[:, -2], after, rows[:, -1] * discount, drawn.weights, drawn.noise)


class UniformReplay(Memory):
    read = staticmethod(unpack)

    def __init__(self, learner: Learner, settings: Settings, random: np.random.Generator) -> None:
        super().__init__(learner, settings, random)
        width = 2 * learner.spaces.observation_width + learner.spaces.action_width + 2
        self.rows = np.zeros((settings.replay_size, width), np.float32)
        self.added = 0

    def __len__(self) -> int:
        return min(self.added, len(self.rows))

    def is_ready(self, updates: int) -> bool:
        return (
            self.added >= self._settings.warmup_transitions + updates * self._settings.transitions_per_update
        )

    def add(self, observations: Floats, samples: Floats, seen: Transitions | None) -> None:
        if seen:
            self.added += len(seen.rewards)
            self.rows[self._latest(len(seen.rewards))] = pack(seen)[-len(self.rows) :]

    def draw(self, count: int, state: State, progress: float) -> tuple[Floats, Floats]:
        places = self._random.integers(len(self), size=count)
        return self._as_block(self.rows, places), np.ones(count, np.float32)

    def _latest(self, count: int) -> Indices:
        return np.arange(self.added - min(count, len(self.rows)), self.added) % len(self.rows)


class PrioritizedReplay(UniformReplay):
    """Proportional prioritized replay (eqs. 52-54). A transition enters with the priority of its own error.

    A block draws thousands of rows at once, so one running sum does the work of a sum tree.
    """

    def __init__(self, learner: Learner, settings: Settings, random: np.random.Generator) -> None:
        super().__init__(learner, settings, random)
        self._priorities = np.zeros(len(self.rows), np.float32)
        self._rated = 0
        self._ratings: list[tuple[Indices, Array]] = []  # places, and the errors that JAX is computing
        self._drawn: deque[Indices] = deque()  # the places of the blocks whose errors are still to come

    def start_rating(self, state: State) -> None:
        """Start on the errors of the transitions stored since the last call (Algorithm 2, lines 13-14)."""
        new, self._rated = self._latest(self.added - self._rated), self.added
        for start in range(0, len(new), RATED_AT_ONCE):
            places = new.take(np.arange(start, start + RATED_AT_ONCE), mode="wrap")
            noise = self._random.standard_normal((RATED_AT_ONCE, self._learner.noise_width), np.float32)
            drawn = Drawn(self.rows.take(places, axis=0), np.ones(RATED_AT_ONCE, np.float32), noise)
            discount = np.float32(self._settings.discount)
            self._ratings.append((places, errors_at_storing(self._learner, unpack, state, discount, drawn)))

    def draw(self, count: int, state: State, progress: float) -> tuple[Floats, Floats]:
        for places, errors in self._ratings:
            self._priorities[places] = _priority(np.asarray(errors))
        self._ratings = []
        places = _draw_in_proportion(self._priorities[: self._rated], self._random.random(count))
        self._drawn.append(places)
        correction = FIRST_CORRECTION + (1 - FIRST_CORRECTION) * progress
        weights = self._priorities[places] ** np.float32(-correction)
        # Scaled to a mean of 1, so that loss curves with and without priorities have one scale.
        return self._as_block(self.rows, places), weights / weights.mean()

    def refresh(self, errors: Floats) -> None:
        self._priorities[self._drawn.popleft()] = _priority(errors)


def _priority(errors: Floats) -> Array:
    # An error that is not finite gets the highest, so that it reaches the loss and stops the training.
    return (np.fmin(np.abs(errors), np.float32(1e30)) + PRIORITY_FLOOR) ** PRIORITY_EXPONENT


@kernel_with(fastmath={"reassoc"})
def _draw_in_proportion(priorities: Floats, uniforms: NDArray[np.float64]) -> Indices:
    """One place from each of len(uniforms) equal strata of the total priority, in shuffled order."""
    total = 0.0
    for place in range(len(priorities)):
        total += priorities[place]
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
