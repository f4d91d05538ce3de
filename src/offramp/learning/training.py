"""The one training loop: gather transitions, run a block of updates, repeat."""

import dataclasses
import os
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from offramp.errors import InputError
from offramp.learning.environment import BatchedEnvironment
from offramp.learning.model import Model
from offramp.learning.model_file import Curves
from offramp.learning.settings import TAKE_REALS, Settings
from offramp.learning.spaces import Spaces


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
    real_count: int | None = None,
    masked: bool = False,
    global_features: Sequence[str] = (),
) -> Model:
    """Train on `environment`, whose observations the network sees as (observation − offset) / scale.

    An action is one of `action_count` choices and `real_count` reals; for `sac` with no `real_count`, it is
    `action_count` reals. An observation's columns are the `features`, the `global_features` that only
    a critic sees, and if `masked` a 0 or 1 for each choice. `offset` and `scale` cover the first two.

    `evaluate` scores the greedy policy every `settings.evaluate_every` episodes and at the end, for the
    curves alone. `on_progress(1)` follows each episode.
    """
    if real_count is None:
        action_count, real_count = (0, action_count) if settings.algorithm == "sac" else (action_count, 0)
    spaces = Spaces(len(features), action_count, real_count, len(global_features), masked)
    _check(settings.algorithm, spaces)
    offset, scale = _by_column("offset", offset, 0, spaces), _by_column("scale", scale, 1, spaces)
    start_jax_on_one_thread()
    from offramp.learning.loop.trainer import Trainer

    trainer = Trainer(environment, settings, spaces, offset, scale, seed)
    blank = Model(
        (),
        offset[: len(features)],
        scale[: len(features)],
        tuple(features),
        action_count,
        settings,
        seed,
        notes=notes or {},
        real_count=real_count,
        masked=masked,
    )

    def model() -> Model:
        return dataclasses.replace(blank, network=trainer.network(), updates=trainer.updates)

    rewards, losses, evaluations = [], [], {}
    seconds = 0.0
    for episode in range(1, settings.episodes + 1):
        start = time.perf_counter()
        reward, loss = trainer.run_episode()
        seconds += time.perf_counter() - start
        rewards.append(reward)
        losses.append(loss)
        if evaluate and (episode % settings.evaluate_every == 0 or episode == settings.episodes):
            evaluations[episode] = evaluate(model())
        if on_progress:
            on_progress(1)
    curves = Curves(
        reward=tuple(rewards),
        loss=tuple(losses),
        evaluated_episodes=tuple(evaluations),
        evaluation=tuple(evaluations.values()),
    )
    return dataclasses.replace(model(), curves=curves, seconds=seconds, largest_kl=trainer.largest_kl)


def _check(algorithm: str, spaces: Spaces) -> None:
    if algorithm == "correction":
        raise InputError("a correction does not learn from transitions: use offramp.learning.correction")
    if min(spaces.choices, spaces.reals) < 0 or not spaces.action_width:
        raise InputError("an action needs a choice or a real: check action_count and real_count")
    if spaces.reals and algorithm not in TAKE_REALS:
        raise InputError(f"{algorithm} only chooses: put the reals on a grid, or use {', '.join(TAKE_REALS)}")
    if spaces.masked and not spaces.choices:
        raise InputError("a mask needs choices: give both action_count and real_count")
    if algorithm != "sac" and (algorithm == "mappo") != bool(spaces.global_features):
        raise InputError(
            "mappo needs global_features for its critic, sac takes them, and no other algorithm does"
        )


def _by_column(name: str, given: ArrayLike, for_mask: int, spaces: Spaces) -> NDArray[np.float32]:
    values, count = (
        np.full(spaces.observation_width, for_mask, np.float32),
        spaces.features + spaces.global_features,
    )
    if np.size(given) not in (1, count):
        raise InputError(f"{name} has {np.size(given)} values, for {count} features")
    values[:count] = given
    return values


def start_jax_on_one_thread() -> None:
    """Load JAX with one thread, all that such small networks can use. One already loaded stays as it is."""
    if "jax" in sys.modules or "PJRT_NPROC" in os.environ:
        return
    os.environ["PJRT_NPROC"] = "1"
    try:
        import jax

        jax.devices("cpu")
    finally:
        del os.environ["PJRT_NPROC"]
