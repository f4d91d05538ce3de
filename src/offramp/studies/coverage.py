"""The place of a scenario as reports draw it: its streets and buildings, and the radio along its traffic."""

import numpy as np
import polars as pl

from offramp.readers.traces.network import read_streets
from offramp.report import maps
from offramp.report.content import Figure, Section
from offramp.structs.layout import NONE
from offramp.vehicular.planning.positions import traffic_sample
from offramp.vehicular.system.surroundings.links import Links, lone_uplinks_bps
from offramp.vehicular.system.system import System
from offramp.vehicular.system.units import watts
from offramp.vehicular.world.propagation import MAPPED

TRAFFIC_POINTS = 6000
OUT_OF_RANGE, TOO_WEAK, BLOCKED, CLEAR = "Out of range", "Too weak", "Behind a building", "Line of sight"
BY_MAP, BY_MODEL, IN_RANGE = "By the map", "By the model", "In range"
COLOURS = {
    OUT_OF_RANGE: "#5d6672",
    TOO_WEAK: "#8c1d18",
    BLOCKED: "#e3a005",
    CLEAR: "#1c6fb0",
    BY_MAP: "#00876c",
    BY_MODEL: "#9dc0e0",
    IN_RANGE: "#6fa3d1",
}


def backdrop_of(system: System) -> maps.Backdrop:
    buildings = system.surroundings.buildings
    streets = read_streets(system.traffic.trace) if system.traffic else None
    return maps.Backdrop(streets, buildings.corners if buildings else None)


def map_sites(system: System) -> pl.DataFrame:
    return system.site_table.select("site", "x_m", "y_m").with_columns(range_m=system.sites["range_m"].copy())


def coverage(system: System) -> pl.DataFrame:
    """A sample of the traffic: `x_m`, `y_m`, the `label` of its link, and a lone upload's `mbps`."""
    points = traffic_sample(system, TRAFFIC_POINTS).select("x_m", "y_m")
    x_m, y_m = points.to_numpy().T
    serving, gain = system.serving(x_m, y_m)
    links, laws = Links(system.propagation), np.zeros(len(serving), int)
    for site in np.unique(serving[serving != NONE]):
        laws[serving == site] = links.laws([site], x_m[serving == site], y_m[serving == site])[0]
    signals_w = gain * watts(np.mean(system.scenario.vehicle.tx_power_dbm))
    mbps = lone_uplinks_bps(system.laws["uplink"], system.sites[serving], signals_w) / 1e6
    cases = {
        OUT_OF_RANGE: serving == NONE,
        TOO_WEAK: mbps < 1e-6,
        BY_MAP: laws == MAPPED,
        BLOCKED: system.propagation["laws"]["is_blocked"][laws],
    }
    around = system.surroundings
    otherwise = CLEAR if around.walls else IN_RANGE if around.map is None else BY_MODEL
    label = np.select(list(cases.values()), list(cases), otherwise)
    return points.with_columns(label=pl.Series(label), mbps=mbps)


def coverage_sections(system: System, place: maps.Backdrop) -> list[Section]:
    """A section for a real place, buildings or a map; none for a bare built-in road, or a fixed rate."""
    around = system.surroundings
    if system.scenario.radio.link_mbps or not (system.traffic or around.summary):
        return []
    points, sites = coverage(system), map_sites(system)
    shares = {label: points.filter(label=label).height / points.height for label in COLOURS}
    note = "; ".join(f"{label.lower()} {100 * share:.0f} %" for label, share in shares.items() if share)
    chart = maps.class_map(sites, points, COLOURS, place)
    figures = [Figure("coverage", "Coverage", chart, f"Of the vehicles' time: {note}.")]
    if (served := points.filter(pl.col("label") != OUT_OF_RANGE)).height:
        chart = maps.value_map(sites, served.rename({"mbps": "value"}), "Mbit/s", place)
        note = "Of a lone upload, without shadowing or interference."
        figures.append(Figure("uplink-rate", "Uplink rate", chart, note))
    text = f"Each dot is a vehicle's link to its RSU, with {around.summary or 'no buildings or radio map'}."
    return [Section("Coverage", text, figures)]
