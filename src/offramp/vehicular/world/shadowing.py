"""Shadowing, with correlation exp(−distance driven / decorrelation), and fast fading.

The field gives any link's shadowing at any distance without keeping state: independent normals stand 8
decorrelation distances apart, and Lévy's construction fills in the middles, 7 levels deep. So a link costs
nothing until it is used, and neither the policy nor `slot_s` changes it.
"""

import functools
import math
from statistics import NormalDist
from typing import Any

import numpy as np

from offramp.splitmix import STEP, scrambled
from offramp.structs.routines import inline, routine, routine_with
from offramp.vehicular.world.draws import (
    LINK_FADING,
    LINK_SHADOWING,
    as_uniform,
    keyed,
    looked_up,
)
from offramp.vehicular.world.powers import exp2
from offramp.vehicular.world.propagation import PathLaw
from offramp.vehicular.world.records import World

LEVELS = 7
KNOTS = 2**LEVELS  # from one independent normal to the next
KNOTS_PER_DECORRELATION = 16
QUANTILE_BITS = 12
OCTAVES_PER_DB = math.log2(10) / 10


@functools.cache
def field_tables() -> dict[str, Any]:
    count = 2**QUANTILE_BITS
    quantiles = np.array([NormalDist().inv_cdf((rank + 0.5) / count) for rank in range(count)])
    # A knot's weights on the two ends' normals, then on that of the middle at each level.
    weights = np.zeros((KNOTS + 1, LEVELS + 2))
    weights[0, 0] = weights[KNOTS, 1] = 1
    for level in range(LEVELS):
        half = KNOTS >> (level + 1)
        kept = math.exp(-half / KNOTS_PER_DECORRELATION)
        weights[half :: 2 * half] = (weights[: -half : 2 * half] + weights[2 * half :: 2 * half]) / (
            kept + 1 / kept
        )
        weights[half :: 2 * half, level + 2] = math.sqrt((1 - kept**2) / (1 + kept**2))
    return {
        "quantiles": (quantiles / quantiles.std()).astype(np.float32),
        "bridge_weights": weights[:KNOTS].astype(np.float32).ravel(),
    }


@inline
def knot_at(law: PathLaw, driven_m: float) -> int:
    return int(driven_m * (KNOTS_PER_DECORRELATION * law.decorrelations_per_m))


@routine_with(fastmath={"reassoc", "contract"})
def field_gain(world: World, law: PathLaw, vehicle: int, link: int, knot: int) -> float:
    bits = looked_up(world.seed, LINK_SHADOWING, vehicle, link)
    knot += int(np.int64(bits & np.uint64(KNOTS - 1)))  # so that links do not all start at an end
    first, level = (knot & (KNOTS - 1)) * (LEVELS + 2), 0.0
    for place in range(LEVELS + 2):
        half = KNOTS >> max(1, place - 1)
        node = (knot & -2 * half) + (half if place > 1 else place * KNOTS)
        rank = np.int64(scrambled(bits + np.uint64(node) * STEP) >> np.uint64(64 - QUANTILE_BITS))
        level += world.bridge_weights[first + place] * world.quantiles[rank]
    return exp2(OCTAVES_PER_DB * law.shadowing_db * level)


@routine
def fading_gain(world: World, law: PathLaw, vehicle: int, link: int) -> float:
    """A link's fading in this slot: Rician, or with no line of sight Rayleigh. Its mean is 1."""
    bits = keyed(looked_up(world.seed, LINK_FADING, vehicle, link), world.slot)
    steady = 0.0 if law.is_blocked else world.physics.line_of_sight
    scattered = (steady - 1) * math.log(as_uniform(bits) + 2.0**-54)
    if steady == 0:
        return scattered
    phase = 2 * math.pi * as_uniform(keyed(bits, 1))
    return steady + scattered + 2 * math.sqrt(steady * scattered) * math.cos(phase)
