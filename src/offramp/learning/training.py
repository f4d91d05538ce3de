"""The one training loop: gather transitions, run a block of updates, repeat."""

import dataclasses
import os
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from offramp.learning.environment import BatchedEnvironment
from offramp.learning.model import Model
from offramp.learning.model_file import Curves
from offramp.learning.settings import Settings


def train(
    environment: BatchedEnvironment,
    settings: Settings,
    *,
    features: Sequence[str],
    offset: ArrayLike,
    scale: ArrayLike,
    action_count: int,
    seed: int,
    evaluate: Callable[[Model], float] | None = None,
    on_progress: Callable[[float], None] | None = None,
    notes: dict[str, Any] | None = None,
) -> Model:
    """Train on `environment`, whose observations the network sees as (observation − offset) / scale.

    `evaluate` scores the greedy policy every `settings.evaluate_every` episodes and at the end, for the
    curves alone. `on_progress(1)` follows each episode.
    """
    _start_jax_on_one_thread()
    from offramp.learning.trainer import Trainer

    offset, scale = (np.broadcast_to(part, len(features)).astype(np.float32) for part in (offset, scale))
    model = Model((), offset, scale, tuple(features), action_count, settings, seed, notes=notes or {})
    trainer = Trainer(environment, model)
    rewards, losses, evaluations = [], [], {}
    seconds = 0.0
    for episode in range(1, settings.episodes + 1):
        start = time.perf_counter()
        reward, loss = trainer.run_episode()
        seconds += time.perf_counter() - start
        rewards.append(reward)
        losses.append(loss)
        if evaluate and (episode % settings.evaluate_every == 0 or episode == settings.episodes):
            evaluations[episode] = evaluate(trainer.model())
        if on_progress:
            on_progress(1)
    curves = Curves(
        reward=tuple(rewards),
        loss=tuple(losses),
        evaluated_episodes=tuple(evaluations),
        evaluation=tuple(evaluations.values()),
    )
    return dataclasses.replace(trainer.model(), curves=curves, seconds=seconds)


def _start_jax_on_one_thread() -> None:
    """Networks this small gain nothing from threads. A program that has loaded JAX keeps its own set-up."""
    if "jax" in sys.modules or "PJRT_NPROC" in os.environ:
        return
    os.environ["PJRT_NPROC"] = "1"
    try:
        import jax

        jax.devices("cpu")
    finally:
        del os.environ["PJRT_NPROC"]
