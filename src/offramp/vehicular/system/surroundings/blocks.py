"""The buildings of the built-in grid."""

import numpy as np

from offramp.readers.buildings import Buildings
from offramp.vehicular.world.mobility import BLOCK_X_M, BLOCK_Y_M


def city_blocks(blocks: int, street_m: float) -> Buildings:
    """One building for each block. The grid's edges run through the middle of its outermost ones."""
    import shapely

    pitch_m = np.array([BLOCK_X_M, BLOCK_Y_M])
    centres_m = np.indices((blocks + 1, blocks + 1)).reshape(2, -1).T * pitch_m
    half_m = (pitch_m - street_m) / 2
    footprints = shapely.box(*(centres_m - half_m).T, *(centres_m + half_m).T)
    return Buildings(footprints, len(footprints), {})
