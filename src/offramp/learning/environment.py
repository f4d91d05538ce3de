"""All that a learner knows of a problem: many episodes that step side by side."""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray


class Transitions(NamedTuple):
    """Completed transitions, a row for each.

    PPO weighs a transition by the policy that made its decision, so late ones need `ages`. A decision's age
    is how many rows `step` has been given after its own: 0 for the latest, and -1 for the first that waits.
    Without `ages`, these must be the transitions of this step's rows, in order. Without `next_ages`,
    advantages look one transition ahead. One that was decided before the training, or over two million
    decisions ago, is dropped.
    """

    observations: NDArray[np.float32]  # [n, columns], as `observe` gave them
    actions: NDArray[np.float32]  # [n, width], as given to `step`
    rewards: NDArray[np.float32]  # [n]
    next_observations: NDArray[np.float32]  # [n, columns]
    continues: NDArray[np.float32]  # [n], 0 at a terminal state; a time limit is none
    ages: NDArray[np.int64] | None = None  # [n]
    next_ages: NDArray[np.int64] | None = None  # [n], of the decision at `next_observations`, or else its own


class BatchedEnvironment(Protocol):
    """Episodes that step side by side. It never ends: one that is over is replaced by a new one."""

    def observe(self) -> NDArray[np.float32]:
        """The decisions that are waiting, [n, columns]; n is at least 1 and may vary.

        The columns are the features in natural units, then any global features, then any mask: 1 for each
        choice that is allowed and 0 for each that is not.
        """
        ...

    def step(self, actions: NDArray[np.float32]) -> Transitions:
        """Apply one row of actions per waiting decision, and return the transitions completed since.

        A row is the index of a choice if there are choices, then the reals in [-1, 1] if there are any.
        Rewards may come late, so the transitions need not be those of these actions, and there may be none.
        """
        ...
