"""Traces in tables: GPS logs, plain tables, and SUMO's CSV and Parquet."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from offramp.errors import InputError
from offramp.readers import limits
from offramp.readers.own_columns import as_trait, with_own
from offramp.readers.source import CutOffError, Source, check_length, check_rows, name_of
from offramp.readers.tables import elsewhere, units
from offramp.readers.tables.formats.sumo import is_sumo, sumo_attributes
from offramp.readers.tables.headers import Column, Layout, Match, letters_of
from offramp.readers.tables.matching import match_headers
from offramp.readers.tables.naming import ColumnNames
from offramp.readers.tables.positions import PAIRS, POSITIONS, position_pairs
from offramp.readers.tables.sheet import Sheet
from offramp.readers.tables.table import InputTable, open_sheet
from offramp.readers.trace import Coordinates
from offramp.readers.traces.clock import EPOCH_S, Clock, punctuated, with_colons
from offramp.readers.traces.formats.folder import logs_in, vehicle_of
from offramp.readers.traces.formats.movers import VEHICLE, vehicle_column
from offramp.readers.traces.formats.persons import MARKS, Persons
from offramp.readers.traces.points import FARTHEST, NO_FIX, UNLIMITED, Points, Window

_CLOCK = "(timestep|gps|utc|unix|epoch|sim|simulation|ping|pub|base|local)?"
_NUMBER = r"^[+-]?[\d\s.,]+([eE][+-]?\d+)?$"
TRACE = Layout(
    "trace",
    (
        Column(
            "time_s",
            f"{_CLOCK}(timestamp|datetime) {_CLOCK}time t|ts|epoch|(recorded|tracked)at(time)? date",
            "raw",
            units.CLOCK,
            low=-1e19,
            high=1e19,
            needs_unit=False,
            required=True,
        ),
        VEHICLE,
        Column("date", "date", "raw"),
        Column("speed", "speed", "raw", units.METRES_PER_SECOND, needs_unit=False, advisory=True),
        *POSITIONS,
    ),
    limits.TRACE_ROWS,
    misplaced=elsewhere.all_but(()),
    either=PAIRS,
    named_with="traffic.columns (for inspect, --columns)",
)
NAMED_FILES = 5  # of those in a folder that are not read
SUMOS_COLUMNS = ("time", "id", "x", "y", "speed")
METRES_ADVICE = ". Are lat and lon swapped? For metres, set traffic.coordinates or --coordinates to metres"


def read_tabular(
    source: Source,
    columns: ColumnNames,
    coordinates: Coordinates | None,
    window: Window | None,
    traits: Sequence[str] = (),
) -> Points:
    """The points of one table, or of a folder of them."""
    layout = with_own(TRACE, traits).named(columns)
    if window:
        layout = replace(layout, max_rows=UNLIMITED, max_bytes=UNLIMITED)
    points = Points(name_of(source), Clock(name_of(source), in_seconds=False), window=window)
    if not isinstance(source, Path):
        _Log(points, source, layout, coordinates, "1").read()
    elif source.is_file():
        if not window:
            check_length(source, b"\n", layout.max_rows)
        _Log(points, source, layout, coordinates, vehicle_of(source, source.parent)).read()
    else:
        _read_folder(points, source, layout, coordinates)
    return points


def _read_folder(points: Points, folder: Path, layout: Layout, coordinates: Coordinates | None) -> None:
    logs, others = logs_in(folder)
    total_bytes, read_bytes = sum(log.stat().st_size for log in logs), 0
    for log in logs:
        _Log(points, log, layout, coordinates, vehicle_of(log, folder)).read(alone=False)
        read_bytes += log.stat().st_size
        check_rows(
            folder, points.rows, layout.max_rows, read_bytes / total_bytes if points.rows > 10**6 else 1
        )
    points.skipped["files that are empty or no logs"] += len(others)
    if others:
        more = ", …" if len(others) > NAMED_FILES else ""
        points.notes.append(f"Not read: {', '.join(file.name for file in others[:NAMED_FILES])}{more}.")


class _Log:
    """One table, whose rows go to `points`. Without a column of vehicles it is the log of `vehicle`."""

    def __init__(
        self, points: Points, source: Source, layout: Layout, coordinates: Coordinates | None, vehicle: str
    ) -> None:
        self.points, self.source, self.layout = points, source, layout
        self.coordinates, self.vehicle = coordinates, vehicle
        self.traits = [column.name for column in layout.columns[len(TRACE.columns) :]]

    def read(self, *, alone: bool = True) -> None:
        points = self.points
        with open_sheet(self.source, self.layout) as sheet:
            sumo = is_sumo(sheet.headers)
            if alone:
                points.place = sheet.place
            elif sumo:
                raise InputError(
                    f"{sheet.place}: SUMO's output is a trace by itself; give it, not its folder"
                )
            self._match(sheet, sumo)
            self._describe(sumo)
            persons = Persons(sheet.headers)
            last_times: list[object] = []
            try:
                for number, cells in enumerate(self.table.cells()):
                    last_times += cells["time_s"].rle().struct.field("value").tail(2).to_list()
                    kept = self._add(cells, first=not number)
                    if sumo:
                        persons.add(kept)
                    if points.past_window:
                        break
            except CutOffError:
                complete = (time for time in reversed(last_times) if time != last_times[-1])
                points.place = sheet.place
                raise points.cut_off(next(complete, None)) from None
        points.skipped.update(sheet.skipped)
        if sumo:
            persons.remove_from(points)

    def _match(self, sheet: Sheet, sumo: bool) -> None:
        headers = attributes = sheet.headers
        if sumo:
            attributes = sumo_attributes(sheet.headers)
            named = {at for name in self.layout.names for at in name.positions_in(sheet.headers)}
            read = [name if name in (*SUMOS_COLUMNS, *self.traits) else "" for name in attributes]
            headers = [sheet.headers[at] if at in named else name for at, name in enumerate(read)]
        matches = match_headers(sheet.place, headers, self.layout)
        pairs = position_pairs(sheet.place, matches)
        # Of two pairs, x and y count only if they state their unit, or the user chose them.
        first, last = (matches[pair[0]] for pair in (pairs[0], pairs[-1]))
        self.pair = pairs[0] if first.named or (first.factor and not last.named) else pairs[-1]
        if "date" in matches and matches["date"].position == matches["time_s"].position:
            del matches["date"]
        if sumo:
            marks = {name: attributes.index(name) for name in MARKS if name in attributes}
            matches |= {name: Match(Column(name, name, "raw"), at, name, None) for name, at in marks.items()}
        elif vehicle := vehicle_column(self.source, self.layout, sheet, matches):
            matches["vehicle"] = vehicle
        else:
            matches.pop("vehicle", None)
        for name in [name for name, match in matches.items() if match.column in POSITIONS]:
            match = matches.pop(name)
            if name in self.pair:
                matches[name] = replace(match, column=self._bounded(match.column, sumo))
        self.table = InputTable(sheet, matches, self.layout.max_rows)

    def _bounded(self, axis: Column, sumo: bool) -> Column:
        if sumo:
            return replace(axis, low=-math.inf, high=math.inf)
        if self.coordinates == "metres":
            return replace(axis, low=-FARTHEST, high=FARTHEST, if_beyond="")
        return replace(axis, if_beyond=axis.if_beyond and METRES_ADVICE)

    def _describe(self, sumo: bool) -> None:
        points, matches, headers = self.points, self.table.matches, self.table.sheet.headers
        east = self.pair[0]
        stated: Coordinates | None = (
            "degrees" if east == "lon" else "metres" if matches[east].factor else None
        )
        in_seconds = sumo or matches["time_s"].factor is not None
        if points.columns and (points.stated, points.clock.in_seconds) != (stated, in_seconds):
            raise InputError(f"{self.table.sheet.place}: its times or positions are unlike the other logs'")
        points.kind = "sumo" if sumo else "samples"
        points.stated, points.clock.in_seconds = stated, in_seconds
        points.unnamed |= "vehicle" not in matches
        points.speed_unit_mps = matches["speed"].factor if "speed" in matches else points.speed_unit_mps
        for name, match in matches.items():
            points.columns.setdefault(name, headers[match.position] or f"column {match.position + 1}")
        points.ignored = list(dict.fromkeys([*points.ignored, *self.table.ignored]))

    def _add(self, cells: pl.DataFrame, *, first: bool) -> pl.DataFrame:
        """Add a block, and return its kept rows. Those with no position are empty steps, or have no fix."""
        points, table, (east, north) = self.points, self.table, self.pair
        time = table.matches["time_s"]
        of_day = "hhmmss" in letters_of(time.called).lower()
        if (of_day or "date" in cells.columns) and cells["time_s"].dtype == pl.String:
            cells = cells.with_columns(with_colons(cells["time_s"]))
        cells = cells.with_columns(punctuated(cells["time_s"], of_day=of_day))
        if first and cells["time_s"].head(1).cast(pl.String).str.contains(_NUMBER).any():
            table.matches["time_s"] = replace(time, column=replace(time.column, kind="number"))
        if east == "lon":  # as NumPy writes a missing fix
            no_fix = pl.all_horizontal(pl.col(east, north).cast(pl.String).is_in(["nan", "NaN"]))
            cells = cells.with_columns(
                pl.when(~no_fix.fill_null(False)).then(pl.col(east, north)).name.keep()
            )
        block = table.convert(cells)
        placed = block[east].is_not_null() | block[north].is_not_null()
        if "vehicle" in block.columns:
            needed = placed if east == "lon" else placed | (block["vehicle"].fill_null("NA") != "NA")
        else:
            block, needed = block.with_columns(vehicle=pl.lit(self.vehicle)), placed
        points.skipped[NO_FIX] += int((block["vehicle"].fill_null("NA").ne("NA") & ~needed).sum())
        for name in ("vehicle", east, north):
            table.refuse_empty(block, name, needed)
        if "date" in block.columns:
            block = block.with_columns(time_s=self._with_dates(block))
        unread = points.clock.add(block["time_s"], placed.cast(pl.Int64).to_numpy())
        cause = "{} is not a time, or unlike those above it; write seconds, 01:02:03 or 2024-01-31 01:02:03"
        table.refuse(block, "time_s", unread, cause)
        block = block.filter(placed)
        for name in set(self.traits) & set(block.columns):
            points.add_trait(name, block["vehicle"], as_trait(name, block[name]))
        kept = points.add(
            block["vehicle"], block[east], block[north], block.get_column("speed", default=None)
        )
        return cells.filter(placed).filter(kept)

    def _with_dates(self, block: pl.DataFrame) -> pl.Series:
        """The times of day, completed by the column of dates."""
        day, time = block["date"].cast(pl.String).str.strip_suffix(" 00:00:00"), block["time_s"]
        if time.dtype == pl.String:
            day = day.str.replace(r"^(\d{4})(\d\d)(\d\d)$", "$1-$2-$3")
            return (day + " " + time).zip_with(time.str.contains(r"^\d+:"), time)
        if self.table.matches["time_s"].factor is None:
            cause = (
                "{} could count from its day's start or the trace's; write it as 01:02:03, or name it time_s "
                "or time_hhmmss"
            )
            self.table.refuse(block, "time_s", (day != day.shift()) & (time < EPOCH_S), cause)
        return time
