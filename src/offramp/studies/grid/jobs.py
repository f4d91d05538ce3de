"""Training runs and simulations as jobs for the runner, each named by all that it depends on."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import numpy as np
import safetensors.numpy

from offramp.learning.settings import UPDATES_PER_EPISODE, Settings
from offramp.runner import Failure, Job, run_jobs
from offramp.sources import source_digest
from offramp.storage import digest
from offramp.vehicular.episodes.bound import least_cost
from offramp.vehicular.episodes.own_allocator import Allocator
from offramp.vehicular.policies.bundle import Bundle, Parts
from offramp.vehicular.policies.evaluation import Kept
from offramp.vehicular.policies.learned import PAPER
from offramp.vehicular.policies.own_parts import OwnParts
from offramp.vehicular.policies.records import recording
from offramp.vehicular.policies.watching import Arrays
from offramp.vehicular.system.system import System, Window
from offramp.vehicular.training.training import train_policy

# Rough speeds, which weigh the progress bar and tell whether starting workers pays.
SECONDS_PER_TASK = 2e-6
SECONDS_PER_TASK_IN_PYTHON = 8e-6
SECONDS_PER_UPDATE = 5e-5

# Read on import, since by the time of a run the files may have been upgraded under this process.
_CODE_DIGEST = digest(
    part.encode() for part in (source_digest(), *map(version, ("numpy", "numba", "jax", "optax")))
)


@dataclass(frozen=True)
class Pool:
    """Where jobs run: `jobs` local cores (None for all, when that pays), or a Dask scheduler."""

    jobs: int | None = None
    cluster: str | None = None

    def run(self, jobs: Sequence[Job], description: str) -> list[bytes | Failure]:
        return run_jobs(jobs, workers=self.jobs, cluster=self.cluster, description=description)


def training_job(
    name: str,
    systems: Sequence[System],
    allocator: Allocator,
    settings: Settings,
    seed: int,
    observation: str = PAPER,
    own: OwnParts | None = None,
) -> Job:
    bundle = Bundle(Parts(name, allocator, own.cost, own.channel) if own else Parts(name, allocator))
    digests = [system.digest for system in systems]
    key = _key("train", bundle.key, digests, settings.model_dump_json(), seed, observation)
    seconds = 3 + settings.episodes * UPDATES_PER_EPISODE * SECONDS_PER_UPDATE
    arguments = _train, tuple(systems), settings, seed, observation
    return Job(f"{name}, training run {seed}", bundle.run, arguments, key, seconds)


def simulation_jobs(
    label: str, system: System, bundle: Bundle, kept_until_s: Sequence[float | None], *, is_stored: bool
) -> list[Job]:
    """A job for each seed. Its result, through `unpacked`, is that of `simulate`, with any `records`.

    `kept_until_s` has for each seed the time before which its tasks are kept, or None for none.
    """
    key, seconds = simulation_key(system, bundle) if is_stored else None, simulation_seconds(system, bundle)
    return [
        Job(
            f"{label}, seed {seed}",
            bundle.run,
            (_simulate, system, seed, until_s),
            key and f"{key} {seed} {until_s}",
            seconds,
        )
        for seed, until_s in enumerate(kept_until_s)
    ]


def simulation_key(system: System, bundle: Bundle, *details: object) -> str | None:
    return _key(system.digest, str(system.scenario.limits.loss_rate), bundle.key, *details)


def simulation_seconds(system: System, bundle: Bundle, window: Window | None = None) -> float:
    each_s = SECONDS_PER_TASK_IN_PYTHON if bundle.is_users else SECONDS_PER_TASK
    seconds = system.expected_tasks * system.parts_per_task * each_s
    return seconds * ((window.end_slot - window.first_slot) / system.window.end_slot if window else 1)


def bound_job(system: System, seed: int, steps: int, *, is_stored: bool) -> Job:
    key = _key("bound", system.digest, seed, steps) if is_stored else None
    seconds = system.expected_tasks * SECONDS_PER_TASK * (1 + steps / 2)
    return Job(f"lower bound, seed {seed}", _bound, (system, seed, steps), key, seconds)


def unpacked(result: bytes) -> Arrays:
    return safetensors.numpy.load(result)


def _key(*parts: object) -> str | None:
    return None if None in parts else f"{_CODE_DIGEST} {parts}"


def packed(arrays: Arrays) -> bytes:
    return safetensors.numpy.save({name: np.ascontiguousarray(array) for name, array in arrays.items()})


def _train(parts: Parts, systems: Sequence[System], *details: Any) -> bytes:
    return train_policy(parts, systems, *details).to_bytes()


def _simulate(parts: Parts, system: System, seed: int, kept_until_s: float | None) -> bytes:
    kept = None if kept_until_s is None else Kept(kept_until_s, system.has_parts)
    with recording() as records:
        arrays = parts.simulate(system, seed, kept=kept)
    return packed(arrays | records.as_arrays())


def _bound(system: System, seed: int, steps: int) -> bytes:
    return packed({"sums": np.array(least_cost(system, seed, steps))})
