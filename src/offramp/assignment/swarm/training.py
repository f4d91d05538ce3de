"""Training the controller of `apso-sac`."""

from collections.abc import Callable

import numpy as np

from offramp.assignment.solver import PAPER_ITERATIONS
from offramp.assignment.swarm.control import COEFFICIENT_RANGES, FEATURES
from offramp.assignment.swarm.environment import SwarmBatch
from offramp.learning.model import Model
from offramp.learning.settings import UPDATES_PER_EPISODE, Settings
from offramp.learning.training import train

PAPER_EPISODES = 1_000_000 // UPDATES_PER_EPISODE
SWARMS_SIDE_BY_SIDE = 50
EVALUATIONS = 40


def train_controller(
    *, episodes: int = PAPER_EPISODES, seed: int = 0, on_progress: Callable[[float], None] | None = None
) -> Model:
    """SAC with the paper's Table I, for `episodes` of 500 steps. `on_progress(1)` follows each."""
    settings = Settings(
        algorithm="sac",
        episodes=episodes,
        transitions_per_update=1,
        warmup_transitions=5000,
        evaluate_every=max(10, episodes // EVALUATIONS),
        hidden=(64, 64),
        batch=256,
        learning_rate=3e-4,
        discount=0.99,
        target_kept=0.995,
        replay_size=1_000_000,
    )
    return train(
        SwarmBatch(SWARMS_SIDE_BY_SIDE, seed),
        settings,
        features=FEATURES,
        offset=0.5,
        scale=0.25,
        action_count=len(COEFFICIENT_RANGES),
        seed=seed,
        evaluate=_mean_return,
        on_progress=on_progress,
    )


def _mean_return(model: Model) -> float:
    """The per cent of the way to the optimum that the greedy controller covers, always on the same runs."""
    swarms = SwarmBatch(SWARMS_SIDE_BY_SIDE, seed=2**32)
    rewards = [swarms.step(model.act(swarms.observe())).rewards for _ in range(PAPER_ITERATIONS - 1)]
    return float(np.sum(rewards) / SWARMS_SIDE_BY_SIDE)
