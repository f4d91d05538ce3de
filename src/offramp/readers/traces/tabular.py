"""Traces in tables: GPS logs, plain tables, and SUMO's CSV and Parquet."""

import polars as pl

from offramp.readers import limits
from offramp.readers.source import CutOffError, Source
from offramp.readers.tables import units
from offramp.readers.tables.headers import Column, Layout, Match, match_headers, missing_columns
from offramp.readers.tables.positions import POSITIONS, position_pairs
from offramp.readers.tables.sheet import Sheet
from offramp.readers.tables.sumo import is_sumo, sumo_attributes
from offramp.readers.tables.table import Table, open_sheet
from offramp.readers.traces.clock import Clock
from offramp.readers.traces.persons import MARKS, Persons
from offramp.readers.traces.points import Points

_MOVER = "vehicle|veh|car|taxi|cab|bus|truck"
TRACE = Layout(
    "trace",
    (
        Column(
            "time_s",
            "(timestep|gps|utc|unix|epoch)?(timestamp|datetime)(utc)? (timestep|gps|utc|unix|epoch|sim)?time(utc)? "
            "t|ts|epoch|recordedat date",
            "raw",
            units.SECONDS,
            needs_unit=False,
            required=True,
        ),
        Column(
            "vehicle",
            f"(timestep)?({_MOVER})(id|no|number|name)? (track|trip|trajectory|traj)(id)? "
            "(device|driver|user|node|object|unit)(id)? id name (timestep)?(person|container)id",
            "text",
            required=True,
        ),
        Column("date", "date|day", "raw"),
        Column("speed", "speed(mps|kmh|kph|mph)?", "raw"),
        *POSITIONS,
    ),
    limits.TRACE_ROWS,
)


def read_tabular(source: Source) -> Points:
    with open_sheet(source, TRACE) as sheet:
        sumo = is_sumo(sheet.headers)
        table, (east, north) = _match(sheet, sumo)
        points = Points(sheet.place, Clock(sheet.place, table.matches["time_s"].factor), from_sumo=sumo)
        if east == "lon" or table.matches[east].factor:
            points.stated = "degrees" if east == "lon" else "metres"
        persons = Persons(sheet.headers)
        last_times: list[object] = [None, None]
        try:
            for cells in table.cells():
                last_times += cells["time_s"].unique(maintain_order=True).tail(2).to_list()
                if sumo:
                    cells = cells.filter(pl.any_horizontal(pl.col("vehicle", east, north).is_not_null()))
                    persons.add(cells)
                _add(points, table, cells, east, north)
        except CutOffError:
            raise points.cut_off(list(dict.fromkeys([None, None, *last_times]))[-2:][0]) from None
    if sumo:
        persons.remove_from(points)
    return points


def _match(sheet: Sheet, sumo: bool) -> tuple[Table, tuple[str, str]]:
    headers = sumo_attributes(sheet.headers) if sumo else sheet.headers
    shown = [header if header in ("time", "id", "x", "y", "speed") else "" for header in headers]
    matches = match_headers(sheet.place, shown if sumo else headers, TRACE)
    pairs = position_pairs(sheet.place, matches)
    if not pairs:
        raise missing_columns(sheet.place, "x_m and y_m, or lat and lon", sheet.headers)
    # Of two pairs, x and y count only if they state their unit.
    pair = pairs[0] if matches[pairs[0][0]].factor else pairs[-1]
    matches = {
        name: match for name, match in matches.items() if name in pair or match.column not in POSITIONS
    }
    if "date" in matches and matches["date"].position == matches["time_s"].position:
        del matches["date"]
    if sumo:
        marks = [name for name in MARKS if name in headers]
        matches |= {name: Match(Column(name, name, "raw"), headers.index(name), name, None) for name in marks}
    return Table(sheet, matches), pair


def _add(points: Points, table: Table, cells: pl.DataFrame, east: str, north: str) -> None:
    block = table.convert(cells)
    for name in (east, north):
        table.refuse(block, name, block[name].is_null(), "the cell is empty")
    if "date" in block.columns:  # beside a time of day
        day, time = (
            pl.col("date").cast(pl.String).str.strip_suffix(" 00:00:00"),
            pl.col("time_s").cast(pl.String),
        )
        block = block.with_columns(
            time_s=pl.when(time.str.contains(r"^\d+:")).then(day + " " + time).otherwise(time)
        )
    unread = points.clock.add(block["time_s"])
    cause = "{} is not a time like those above it: seconds, 01:02:03 or 2024-01-31 01:02:03"
    table.refuse(block, "time_s", unread, cause)
    points.add(block["vehicle"], block[east], block[north], block.get_column("speed", default=None))
