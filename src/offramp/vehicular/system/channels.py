"""Which channel each site takes, and which of its other sites it hears."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from offramp.compiled import kernel
from offramp.structs.layout import NONE
from offramp.vehicular.simulation.uplinks import padded

NEAR_SITES = 64  # a channel with more has a far field
FAINT = 1e-3  # of the noise; on such a channel, a site that can add no more than this is far too
CELL_LEVELS = 5  # the far field comes from 2⁵ groups of sites


def given_channels(table: pl.DataFrame, count: int) -> tuple[NDArray[np.int64], int]:
    """A table's channel labels as numbers from 0, or NONE where it gives none; and how many exist."""
    if "channel" not in table.columns:
        return np.full(len(table), NONE), count
    channels = table["channel"].rank("dense").cast(pl.Int64).fill_null(0).to_numpy() - 1
    return channels, max(count, int(channels.max()) + 1)


@kernel
def choose_channels(x_m: Any, y_m: Any, channels: Any, count: int) -> None:
    """In order, each site with no channel yet (NONE) takes the one whose nearest site is farthest away."""
    nearest_m2 = np.empty(count)
    for site in range(len(channels)):
        if channels[site] == NONE:
            nearest_m2.fill(math.inf)
            for other, channel in enumerate(channels):
                if channel != NONE:
                    apart_m2 = (x_m[other] - x_m[site]) ** 2 + (y_m[other] - y_m[site]) ** 2
                    nearest_m2[channel] = min(nearest_m2[channel], apart_m2)
            channels[site] = 0
            for channel in range(count):
                if nearest_m2[channel] > nearest_m2[channels[site]]:
                    channels[site] = channel


def neighbours(sites: Any, law: Any, gains: Callable[..., Any], vehicle_w: float) -> dict[str, Any]:
    """The state's `near_*` and `far_gains`; it also sets the fields of `sites` that point into them.

    `law` is each site's for a clear link, and `gains` are the mean gains from sites to positions.
    """
    points_m, cell_count = np.column_stack([sites["x_m"], sites["y_m"]]), 2**CELL_LEVELS
    order = np.argsort(sites["channel"], kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(sites["channel"][order])) + 1)
    has_far = max(map(len, groups)) > NEAR_SITES + 1
    far_gains, first_cell = np.zeros((len(sites), cell_count if has_far else 0)), 0
    near = [order[:0]] * len(sites)
    for members in groups:
        is_near = ~np.eye(len(members), dtype=bool)
        if len(members) > NEAR_SITES + 1:
            first_cell += cell_count  # the first cells are those of the channels that have no far field
            cells = _cells(points_m[members])
            sites["first_cell"][members], sites["cell"][members] = first_cell, first_cell + cells
            is_near &= _are_near(sites[members], law[members], vehicle_w)
            shares = (cells[:, None] == np.arange(cell_count)) / np.bincount(cells)
            for row, site in enumerate(members):
                is_far = ~is_near[row] & (members != site)
                far_gains[site] = (
                    gains([site], *points_m[members[is_far]].T, serves=False)[0] @ shares[is_far]
                )
        for row, site in enumerate(members):
            near[site] = members[is_near[row]]
    counts = np.array(list(map(len, near)))
    rooms = np.array(list(map(padded, counts.tolist())))
    sites["near_start"] = rooms.cumsum() - rooms
    sites["near_stop"] = sites["near_start"] + counts
    entries = np.concatenate(list(map(np.resize, near, rooms)))
    lists = {f"near_{name}": sites[name][entries] for name in ("x_m", "y_m", "mast_m2")}
    return lists | {"near_site": entries.astype(np.int32), "far_gains": far_gains.ravel()}


def _are_near(sites: Any, law: Any, vehicle_w: float) -> NDArray[np.bool_]:
    """Which pairs of sites are near: either is among the other's nearest and can be heard there."""
    from scipy.spatial import KDTree

    points_m, is_near = (
        np.column_stack([sites["x_m"], sites["y_m"]]),
        np.zeros((len(sites), len(sites)), bool),
    )
    apart_m, nearest = KDTree(points_m).query(points_m, NEAR_SITES + 1)
    closest_m = np.maximum(1, apart_m - sites["range_m"].max())
    best_gain = 2 ** law["level"][:, None] * closest_m ** (2 * law["exponent"][:, None])
    loudest_w = max(vehicle_w, sites["power_w"].max()) * best_gain
    np.put_along_axis(is_near, nearest, loudest_w > FAINT * sites["noise_w"].min(), axis=1)
    return is_near | is_near.T


def _cells(points_m: NDArray[np.float64]) -> NDArray[np.int64]:
    """Halve the sites across their longer side, again and again."""
    groups = [np.arange(len(points_m))]
    for _ in range(CELL_LEVELS):
        along = (
            group[points_m[group, np.ptp(points_m[group], axis=0).argmax()].argsort()] for group in groups
        )
        groups = [half for group in along for half in np.array_split(group, 2)]
    cells = np.empty(len(points_m), np.int64)
    for cell, group in enumerate(groups):
        cells[group] = cell
    return cells
