"""From a scenario's keys to its surroundings."""

import numpy as np
import polars as pl

from offramp.errors import InputError, tell
from offramp.readers.buildings import check_near, own_buildings, read_buildings
from offramp.readers.radio_map import read_radio_map
from offramp.readers.source import name_of
from offramp.readers.trace import Trace
from offramp.vehicular.scenario.keys import Scenario
from offramp.vehicular.system.surroundings import Surroundings
from offramp.vehicular.system.surroundings.blocks import city_blocks
from offramp.vehicular.system.surroundings.mapping import FittedMap
from offramp.vehicular.system.surroundings.walls import Walls

FAR_M = 1000  # from all the traffic, for the map's nearest row
MAPPED_SHARE = 0.5  # of the traffic; with less, a result is more the model's than the map's


def read_surroundings(
    scenario: Scenario, trace: Trace | None, sites: pl.DataFrame, known_walls: dict[str, Walls]
) -> Surroundings:
    """The systems of one study share their `known_walls`."""
    radio, buildings, fitted = scenario.radio, None, None
    sites_m = sites.select("x_m", "y_m").to_numpy()  # on a built-in road, they show where it is
    if radio.link_mbps:
        return Surroundings()
    if radio.street_m is not None:
        buildings = city_blocks(scenario.traffic.blocks, radio.street_m)
    elif radio.buildings is None:
        buildings = own_buildings(scenario.traffic.trace, trace) if trace else None
    elif radio.buildings is not False:
        buildings = read_buildings(radio.buildings, trace)
        if trace is None:
            check_near(name_of(radio.buildings), buildings, sites_m)
    if radio.map is not None:
        fitted = FittedMap.of(read_radio_map(radio.map, trace, radio.map_columns))
        check_map_is_near(fitted, trace.extent_m if trace else (*sites_m.min(axis=0), *sites_m.max(axis=0)))
        check_maps_sites(fitted, sites["site"].to_list())
        if trace and (share := fitted.share_reached(trace.x_m, trace.y_m)) < MAPPED_SHARE:
            tell(
                f"{fitted.read.place}: the map has values for {100 * share:.0f} % of the traffic's "
                "positions, and the path loss fills in the rest"
            )
    walls = known_walls.setdefault(buildings.digest, Walls(buildings)) if buildings else None
    return Surroundings(walls, fitted)


def check_map_is_near(fitted: FittedMap, extent_m: tuple[float, ...]) -> None:
    """A map in other coordinates would change nothing, without a word."""
    points_m = fitted.fit.points_m
    outside_m = np.hypot(*(points_m - points_m.clip(extent_m[:2], extent_m[2:])).T)
    if not outside_m.min() <= FAR_M:
        raise InputError(
            f"{fitted.read.place}: its nearest position is {outside_m.min() / 1000:,.1f} km from the "
            "traffic. Is it of another place, are the columns swapped, or is the origin another?"
        )


def check_maps_sites(fitted: FittedMap, sites: list[str]) -> None:
    named, known = [name for name in fitted.names if name is not None], set(sites)
    unknown = [name for name in named if name not in known]
    listed = ", ".join(repr(name[:40]) for name in unknown[:5]) + ", …" * (len(unknown) > 5)
    if named and unknown == named:
        raise InputError(
            f"{fitted.read.place}: none of its sites ({listed}) is among the RSUs, such as {sites[0]!r}. "
            "Name them alike in both tables, or start the column's header with # to describe the serving site"
        )
    if unknown:
        tell(f"{fitted.read.place}: the rows of {len(unknown):,} sites are unused, being no RSUs: {listed}")
