"""Where the traffic is: a sample of it, candidates along it, and how much of it some sites reach."""

import math
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from offramp.structs.layout import NONE
from offramp.vehicular.planning.candidates import Choice
from offramp.vehicular.system.sites import (
    POSITIONS_PER_FIT,
    at_junctions,
    k_means,
    sample_positions,
    site_table,
)
from offramp.vehicular.system.surroundings.links import lone_uplinks_bps
from offramp.vehicular.system.system import System
from offramp.vehicular.system.units import watts
from offramp.vehicular.world.mobility import BLOCK_X_M, BLOCK_Y_M
from offramp.vehicular.world.records import HIGHWAY

MAX_DEFAULT_CANDIDATES = 1_000
CANDIDATES_ON_A_ROAD = 10, 40  # for each RSU that the scenario would have, and the fewest
CANDIDATES_ON_A_TRACE = 3, 200
COVERAGE_POINTS = 10_000
STALLED_BPS = 1e-9  # the engine's rates are never quite 0


def traffic_sample(system: System, count: int, *, is_regular: bool = False) -> pl.DataFrame:
    """Positions (`time_s`, `x_m`, `y_m`) in proportion to the time that vehicles spend there."""
    if system.traffic:
        rows = sample_positions(
            system.traffic.trace,
            count,
            system.start_s,
            system.start_s + system.duration_s,
            is_regular=is_regular,
        )
    else:
        rows = np.column_stack(
            [np.zeros(count), _along_road(system.physics[0], (np.arange(count) + 0.5) / count)]
        )
    return pl.DataFrame(rows, schema=["time_s", "x_m", "y_m"], orient="row")


def _along_road(physics: Any, shares: Any) -> Any:
    """Positions at some shares of the whole length of a built-in road."""
    if physics["road"] == HIGHWAY:
        return np.column_stack([shares * physics["zones"] * physics["zone_m"], np.zeros(len(shares))])
    junction, along_m = np.divmod(
        shares * physics["blocks"] ** 2 * (BLOCK_X_M + BLOCK_Y_M), BLOCK_X_M + BLOCK_Y_M
    )
    is_east = along_m < BLOCK_X_M
    offsets_m = is_east * (along_m - BLOCK_X_M / 2), ~is_east * (along_m - BLOCK_X_M - BLOCK_Y_M / 2)
    return at_junctions(physics["blocks"])[junction.astype(int)] + np.column_stack(offsets_m)


def along_traffic(system: System, share: float = 1.0) -> pl.DataFrame:
    """Candidate sites on the road: more where there is more traffic, and several for each usual RSU.

    One of several periods gives only its `share` of those along a trace.
    """
    for_each, fewest = CANDIDATES_ON_A_TRACE if system.traffic else CANDIDATES_ON_A_ROAD
    count = int(np.clip(for_each * len(system.site_table), fewest, MAX_DEFAULT_CANDIDATES))
    if not system.traffic:
        count = min(count, int(share * MAX_DEFAULT_CANDIDATES))
        return site_table(traffic_sample(system, count).select("x_m", "y_m").to_numpy(), "s")
    points_m = traffic_sample(system, POSITIONS_PER_FIT).select("x_m", "y_m").to_numpy()
    centres_m = k_means(points_m, math.ceil(share * count))
    nearest = {int(np.argmin(((points_m - centre_m) ** 2).sum(axis=1))): None for centre_m in centres_m}
    return site_table(points_m[list(nearest)].round(2), "s")


def uncovered_share(system: System, choice: Choice) -> float:
    """The share of the vehicles' time on the road that no chosen site reaches."""
    sample = traffic_sample(system, COVERAGE_POINTS, is_regular=True)
    chosen = system.with_sites(system.site_table[np.flatnonzero(choice)])
    return float((uplink_rates_bps(chosen, sample["x_m"].to_numpy(), sample["y_m"].to_numpy()) == 0).mean())


def usual_power_w(system: System) -> float:
    """The power of a usual vehicle's transmitter."""
    return float(watts(np.mean(system.scenario.vehicle.tx_power_dbm)))


def uplink_rates_bps(system: System, x_m: NDArray[Any], y_m: NDArray[Any]) -> NDArray[np.float64]:
    """The rate of a lone upload from each position, without shadowing; 0 where no site hears it."""
    serving, gains = system.serving(x_m, y_m)
    if link_bps := float(system.physics["link_bps"].mean()):
        return np.where(serving == NONE, 0.0, link_bps)
    rates_bps = lone_uplinks_bps(system.laws["uplink"], system.sites[serving], usual_power_w(system) * gains)
    return np.where(rates_bps > STALLED_BPS, rates_bps, 0.0)
