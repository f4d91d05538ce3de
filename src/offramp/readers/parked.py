"""A table of positions that never move, as a trace."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from offramp.errors import InputError
from offramp.readers import limits
from offramp.readers.own_columns import with_own
from offramp.readers.source import Source, existing_file
from offramp.readers.tables import elsewhere, units
from offramp.readers.tables.headers import Column, Layout
from offramp.readers.tables.naming import ColumnNames
from offramp.readers.tables.positions import PAIRS, POSITIONS, check_metres, position_pairs
from offramp.readers.tables.table import read_table
from offramp.readers.trace import Coordinates, Trace
from offramp.readers.traces.clock import Clock
from offramp.readers.traces.legs import build_trace
from offramp.readers.traces.network import with_network
from offramp.readers.traces.points import Points

_TIME = Column("time_s", "time(s|ms)?|timestamp|datetime", home="a trace, as traffic.trace")
# What a point may have of its own. Each but the last is a key of the scenario.
_SETTINGS = (
    Column(
        "cpu_ghz",
        "(vehicle|device)?cpu(speed|frequency)?",
        units=units.GIGAHERTZ,
        above_low=True,
        high=limits.CPU_GHZ,
    ),
    Column("tx_power_dbm", "(tx|transmit|transmission)power", units=units.DBM, low=-300, high=100),
    Column("kappa", "kappa", high=1e-15),
    Column("cores", "(cpu)?cores", "whole", low=1, high=10_000),
    Column("frequency", "frequency", "text"),
    Column("battery_j", "battery(capacity)?", units=units.JOULES, above_low=True),
    Column("harvest_w", "harvest(ing|ed)?(power)?", units=units.WATTS),
    Column("idle_w", "idle(power)?", units=units.WATTS),
    Column("rate_hz", "(task|arrival)?rate", units=units.HERTZ, high=1e9),
    Column("users", "(numberof|num|no)?users|usercount|population|inhabitants|residents|people", high=1e9),
)
POINTS = Layout(
    "points",
    (
        Column("vehicle", "(vehicle|user|device|point|ue)(id|no|number|name)? u?id name", "text"),
        *POSITIONS,
        *_SETTINGS,
    ),
    limits.DEVICE_ROWS,
    misplaced=(_TIME, *elsewhere.all_but(_SETTINGS)),
    either=PAIRS,
    named_with="traffic.columns",
)


def read_parked(
    source: Source,
    lasts_s: float,
    *,
    coordinates: Coordinates | None = None,
    network: str | Path | None = None,
    columns: ColumnNames = None,
    traits: Sequence[str] = (),
) -> Trace:
    """A vehicle at each row's position from time 0 to `lasts_s`. Those without names are numbered from 1."""
    rows, table = read_table(source, with_own(POINTS, traits), key="vehicle", columns=columns)
    place = table.sheet.place
    pairs = position_pairs(place, table.matches)
    east, north = pairs[0] if table.matches[pairs[0][0]].factor else pairs[-1]
    for name in (east, north):
        table.refuse_empty(rows, name)
    points = Points(place, Clock(place, in_seconds=True), "waypoints")
    if east == "lon":
        points.stated = "degrees"
    elif table.matches[east].factor or not coordinates:
        check_metres(rows, table)
        points.stated = "metres"
    own = [name for name in table.matches if name in (*traits, *(column.name for column in _SETTINGS))]
    if "frequency" in own:
        is_unknown = ~rows["frequency"].is_in(["cheapest", "highest"]).fill_null(True)
        table.refuse(rows, "frequency", is_unknown, "{} is neither cheapest nor highest; a rate is rate_hz")
    for name in table.matches.keys() - {"vehicle", east, north, *own}:
        del table.matches[name]
    points.columns = {name: match.header for name, match in table.matches.items()}
    points.ignored = table.ignored
    if not 0 < lasts_s <= 1e11:
        raise InputError(f"{place}: its points cannot stand for {lasts_s:g} s")
    names = rows.get_column("vehicle", default=pl.int_range(1, len(rows) + 1, eager=True).cast(pl.String))
    for name in own:
        points.add_trait(name, names, rows[name])
    for time_s in (0.0, max(lasts_s, 1e-3)):
        points.clock.add(pl.Series([time_s], dtype=pl.Float64), np.array([len(rows)]))
        points.add(names, rows[east], rows[north])
    trace = build_trace(points, coordinates)
    return with_network(trace, existing_file(network)) if network else trace
