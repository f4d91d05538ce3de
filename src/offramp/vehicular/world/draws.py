"""Random numbers by SplitMix64. Setting up NumPy's generators would take a fifth of a short episode."""

import math
from typing import Any

import numpy as np

from offramp.splitmix import STEP, mixed
from offramp.structs.routines import inline, routine
from offramp.vehicular.world.records import STREAM_COUNT

# Each purpose has its own stream, so that changing one setting leaves the other draws as they were.
FLEET, _, WORKLOAD, COIN, OWNER, CLASS = range(STREAM_COUNT)  # renumbering would change every seed's tasks
# These draws are looked up by what they belong to, so they are the same in any order and for every policy.
LINK_SHADOWING, LINK_FADING, CLASS_RATE, PHASE, TURN, SITE_CPU, LINK_RATE, BATTERY = range(8)

# Seeds from 0 evaluate; these spaces lie beyond any that users count to.
TRAINING_SEEDS = 2**62
PLANNING_SEEDS = 2**61


@inline
def keyed(bits: Any, key: int) -> Any:
    return mixed(bits + np.uint64(key) * STEP)


@routine
def seed_streams(streams: Any, seed: int) -> None:
    for stream in range(len(streams)):
        streams[stream] = keyed(mixed(np.uint64(seed)), stream + 1)


@inline
def as_uniform(bits: Any) -> float:
    """Random bits as a number in [0, 1)."""
    return float(np.int64(bits >> np.uint64(11)) * 2.0**-53)


@inline
def looked_up(seed: Any, purpose: int, owner: int, detail: int) -> Any:
    return keyed(keyed(seed, 8 * owner + purpose), detail)


@inline
def uniform(streams: Any, stream: int) -> float:
    streams[stream] += STEP
    return as_uniform(mixed(streams[stream]))


@inline
def within(ends: Any, share: float) -> float:
    return ends[0] if ends[0] == ends[1] else ends[0] + (ends[1] - ends[0]) * share


@inline
def exponential(streams: Any, stream: int) -> float:
    return -math.log(1 - uniform(streams, stream))
