"""What was understood of a trace."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from offramp.errors import InputError, tell
from offramp.readers.buildings import Buildings, own_buildings, read_buildings
from offramp.readers.radio_map import has_signal, read_radio_map
from offramp.readers.sites import SiteTable, read_site_table
from offramp.readers.source import Source, name_of
from offramp.readers.tables.naming import ColumnNames, entries_of
from offramp.readers.trace import Coordinates, Trace
from offramp.readers.traces import read_trace
from offramp.readers.traces.network import read_streets
from offramp.report.content import Figure, Section, Table
from offramp.report.maps import Backdrop, site_map
from offramp.report.wording import duration
from offramp.studies.radio_map import map_json, map_verdict, radio_map_figure
from offramp.studies.results.rerun import Rerun
from offramp.studies.results.result import Result
from offramp.vehicular.system.surroundings.mapping import FittedMap
from offramp.vehicular.system.surroundings.reading import check_map_is_near, check_maps_sites

MAP_POINTS = 4000


def inspect(
    trace: Source,
    *,
    coordinates: Coordinates | None = None,
    network: str | Path | None = None,
    columns: ColumnNames = None,
    start_s: float | None = None,
    duration_s: float | None = None,
    sites: "Source | None" = None,
    site_columns: ColumnNames = None,
    buildings: str | Path | None = None,
    map: "Source | None" = None,
    map_columns: ColumnNames = None,
) -> "Inspection":
    """Read a trace, or a window of it, and any `sites`, `buildings` and radio `map`, as a scenario would.

    A trace that has a signal's column is a drive test, and so its own map.
    """
    window_s = (start_s or 0.0, (start_s or 0.0) + (math.inf if duration_s is None else duration_s))
    if not 0 <= window_s[0] < window_s[1]:
        raise InputError("--start-s must not be negative, and --duration-s must be above 0")
    if site_columns and sites is None:
        raise InputError("--site-columns has no effect without --sites")
    read = read_trace(
        trace, coordinates=coordinates, network=network, columns=columns, window_s=window_s, crop=True
    )
    flags = {
        "coordinates": coordinates,
        "network": network and Path(network),
        "columns": ",".join(entries_of(columns)) or None,
        "start_s": start_s,
        "duration_s": duration_s,
        "sites": Path(sites) if isinstance(sites, str) else sites,
        "site_columns": ",".join(entries_of(site_columns)) or None,
        "buildings": buildings and Path(buildings),
        "map": Path(map) if isinstance(map, str) else map,
        "map_columns": ",".join(entries_of(map_columns)) or None,
    }
    site_table = None if sites is None else read_site_table(sites, read, site_columns)
    mapped = trace if map is None and has_signal(read.ignored) else map
    if map_columns and mapped is None:
        raise InputError("--map-columns has no effect without --map")
    try:
        fitted = None if mapped is None else FittedMap.of(read_radio_map(mapped, read, map_columns))
    except InputError as fault:
        if map is not None or map_columns:
            raise
        tell(f"the trace is sound, but is not drawn as a radio map: {fault}")
        fitted = None
    if fitted:
        check_map_is_near(fitted, read.extent_m)
    if fitted and site_table:
        check_maps_sites(fitted, site_table.rows["site"].to_list())
    found = read_buildings(buildings, read) if buildings else own_buildings(trace, read)
    return Inspection(
        Path(trace) if isinstance(trace, str) else trace, read, site_table, found, fitted, flags
    )


@dataclass(repr=False, eq=False)
class Inspection(Result):
    """What `inspect` returns."""

    source: Source
    trace: Trace
    site_table: SiteTable | None
    buildings: Buildings | None
    map: FittedMap | None
    flags: dict[str, Any]

    title = "A trace as Offramp reads it"

    @property
    def sites(self) -> pl.DataFrame | None:
        return self.site_table.rows if self.site_table else None

    @property
    def ignored(self) -> Mapping[str, Sequence[str]]:
        by_file = {name_of(self.source): list(self.trace.ignored)}
        if self.site_table:
            by_file.setdefault(name_of(self.flags["sites"]), []).extend(self.site_table.ignored)
        if self.map and self.flags["map"] is None:  # the trace itself
            taken = self.map.read.headers.values()
            by_file[name_of(self.source)] = [header for header in self.trace.ignored if header not in taken]
        elif self.map:
            by_file.setdefault(name_of(self.flags["map"]), []).extend(self.map.read.ignored)
        return {name: headers for name, headers in by_file.items() if headers}

    @cached_property
    def _figures(self) -> dict[str, Any]:
        trace = self.trace
        first_s, last_s = trace.leg_times_s
        present = np.arange(1, len(first_s) + 1) - np.searchsorted(np.sort(last_s), first_s)
        west, south, east, north = trace.extent_m
        return {
            "vehicles": len(trace.vehicles),
            "duration_s": trace.span_s,
            "distance_m": trace.distance_m,
            "rows": len(trace.time_s),
            "first_time": trace.first_time,
            "active_s": trace.busy_and_vehicle_s()[0],
            "most_at_once": int(present.max()),
            "width_m": east - west,
            "height_m": north - south,
            "coordinates": trace.coordinates,
        }

    @property
    def answer(self) -> str:
        figures = self._figures
        found = (
            f"{figures['vehicles']:,} vehicle{'s drive' if figures['vehicles'] > 1 else ' drives'} "
            f"{_length(figures['distance_m'])} in {duration(figures['duration_s'])}."
        )
        return " ".join([found, *self.trace.notes, *([map_verdict(self.map)] if self.map else [])])

    @property
    def summary(self) -> pl.DataFrame:
        return pl.DataFrame([self._figures])

    def to_json(self) -> dict[str, Any]:
        trace = self.trace
        details: dict[str, Any] = {"extent_m": trace.extent_m, "skipped": trace.skipped, "notes": trace.notes}
        details |= {"columns": trace.columns, "ignored": self.ignored}
        if self.site_table:
            details |= {"sites": self.site_table.rows.height, "site_columns": self.site_table.headers}
        if self.buildings:
            details |= {"buildings": self.buildings.count, "skipped_polygons": self.buildings.skipped}
        if self.map:
            details["map"] = map_json(self.map)
        return self._figures | details

    def rerun(self) -> Rerun:
        inputs = [self.source, *(self.flags[name] for name in ("network", "sites", "buildings", "map"))]
        return Rerun.of("inspect", {"trace": self.source}, self.flags, inputs=inputs)

    def tables(self) -> Sequence[Table]:
        figures, trace = self._figures, self.trace
        west, south, east, north = trace.extent_m
        lines = {
            "Vehicles": f"{figures['vehicles']:,}, at most {figures['most_at_once']:,} at once",
            "Rows": f"{figures['rows']:,}",
            "Time zero": trace.first_time,
            "Time span": f"{duration(trace.span_s)}, with vehicles for {duration(figures['active_s'])}",
            "Coordinates": trace.coordinates,
            "Extent": f"{figures['width_m']:,.0f} m × {figures['height_m']:,.0f} m",
        }
        if trace.coordinates == "metres":
            lines["In metres"] = f"x {west:.0f} to {east:.0f}, y {south:.0f} to {north:.0f}"
        if trace.projection:
            rim = [end(axis) for axis in (trace.x_m, trace.y_m) for end in (np.argmin, np.argmax)]
            lon, lat = trace.projection.to_degrees(trace.x_m[rim], trace.y_m[rim])
            lines["In degrees"] = (
                f"lat {min(lat):.4f} to {max(lat):.4f}, lon {min(lon):.4f} to {max(lon):.4f}"
            )
        if trace.columns:
            lines["Columns"] = _taken(trace.columns)
        if self.site_table:
            lines["Sites"] = f"{self.site_table.rows.height:,}"
            lines["Sites' columns"] = _taken(self.site_table.headers)
        if self.buildings:
            lines["Buildings"] = f"{self.buildings.count:,}"
            lines["Polygons skipped"] = _counted(self.buildings.skipped)
        if self.map:
            empty = f", and {self.map.read.empty_rows:,} without a value" if self.map.read.empty_rows else ""
            lines["Map's rows"] = f"{self.map.row_count:,}{empty}"
            lines["Map's columns"] = _taken(self.map.read.headers)
            lines["Traffic on the map"] = (
                f"{100 * self.map.share_reached(trace.x_m, trace.y_m):.0f} % of rows"
            )
        lines["Skipped"] = _counted(trace.skipped)
        return [Table(pl.DataFrame({"Trace": list(lines), "As read": list(lines.values())}))]

    def sections(self) -> Sequence[Section]:
        every = 1 + len(self.trace.x_m) // MAP_POINTS
        points = pl.DataFrame({"x_m": self.trace.x_m[::every], "y_m": self.trace.y_m[::every]})
        sites = points.clear().with_columns(site=pl.lit("")) if self.sites is None else self.sites
        place = Backdrop(read_streets(self.trace), self.buildings.corners if self.buildings else None)
        traffic = Figure("map", "Where the vehicles drive", site_map(sites, points, place), wide=not self.map)
        return [
            Section("Map", items=[traffic, *([radio_map_figure(self.map, sites, place)] if self.map else [])])
        ]


def _counted(counts: Mapping[str, int]) -> str:
    return "; ".join(f"{what}: {count:,}" for what, count in counts.items()) or "nothing"


def _taken(headers: Mapping[str, str]) -> str:
    return ", ".join(
        name if name == header else f"{name} from {header!r}" for name, header in headers.items()
    )


def _length(metres: float) -> str:
    return f"{metres:.0f} m" if metres < 250 else f"{metres / 1000:,.1f} km"
