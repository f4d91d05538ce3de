"""All that a learner knows of a problem: many episodes that step side by side."""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray


class Transitions(NamedTuple):
    observations: NDArray[np.float32]  # [n, features], in natural units
    actions: NDArray[np.float32]  # [n, width], as given to `step`
    rewards: NDArray[np.float32]  # [n]
    next_observations: NDArray[np.float32]  # [n, features]
    continues: NDArray[np.float32]  # [n], 0 at a terminal state; a time limit is none


class BatchedEnvironment(Protocol):
    """Never ends: an episode that is over is replaced by a new one."""

    def observe(self) -> NDArray[np.float32]:
        """The decisions that are waiting, [n, features]; n is at least 1 and may vary."""
        ...

    def step(self, actions: NDArray[np.float32]) -> Transitions:
        """Apply one row of actions per waiting decision, and return the transitions completed since.

        DQN and DDPG give an action's index, in a row of width 1; SAC gives reals in [-1, 1]. Rewards
        may come late, so the transitions need not be those of these actions, and there may be none.
        """
        ...
