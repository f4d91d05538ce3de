"""Formats and public data sets that are known by sight: to read them as meant, or to say what to do."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import polars as pl

from offramp.errors import InputError
from offramp.readers.tables.headers import Layout
from offramp.readers.tables.sheet import Sheet

_TO_GEOJSON = "export its points as GeoJSON or CSV, as with QGIS or ogr2ogr"
_RUN_IT = "give the .sumocfg that runs it, or the trace that sumo --fcd-output writes"
FOREIGN_STARTS = {
    rb"\xd0\xcf\x11\xe0": "an old or password-protected workbook; save it as plain xlsx or CSV",
    rb"\x00\x00\x27\x0a": f"a shapefile; {_TO_GEOJSON}",
    rb"SQLite format 3": f"a GeoPackage or another SQLite database; {_TO_GEOJSON}",
    rb"\x89HDF|MATLAB \d": "an HDF5 or MATLAB file; save the table as CSV or Parquet",
    rb"ARROW1|\x93NUMPY|\x80[\x02-\x05]": "an Arrow, NumPy or pickle file; save the table as CSV or Parquet",
    rb"BZh\d1AY|\xfd7zXZ|7z\xbc\xaf|\x28\xb5\x2f\xfd|Rar!\x1a": "packed, but not with gzip; unpack it",
    rb"(?s).{257}ustar": "a tar archive; unpack it, and give a file or the folder",
    rb"%PDF": "a PDF document; save the table as CSV",
    rb"version https://git-lfs": "a Git LFS pointer, not the data; fetch that with git lfs pull",
    rb"\s*\$G[A-Z]{4},": "an NMEA log; convert it to GPX, as with gpsbabel",
}
FOREIGN_ROOTS = {
    "net": "a SUMO network, which goes in traffic.network (for inspect, --network) beside a trace",
    "routes": f"SUMO's routes, which hold no positions; {_RUN_IT}",
    "tripinfos": f"SUMO's trip information, which holds no positions; {_RUN_IT}",
    "netstate": f"SUMO's network state, which holds no coordinates; {_RUN_IT}",
    "fcd-export": "SUMO's floating-car data, which is a trace by itself",
    "osm": "an OpenStreetMap map; SUMO's osmWebWizard makes traffic for one",
    "kml": f"KML; convert tracks to GPX, or {_TO_GEOJSON}",
    "TrainingCenterDatabase": "a TCX log; convert it to GPX, as with gpsbabel",
    "html": "a web page, not the data; download the raw file",
    "Workbook": "an XML spreadsheet; save it as xlsx or CSV",
}

_DECIMAL, _DATE, _TIME = r"-?\d+\.\d+", r"\d{4}-\d\d-\d\d", r"\d\d:\d\d:\d\d"
_CELL = rf"(GSM|UMTS|LTE|NR|CDMA)(,-?\d*){{5}},{_DECIMAL},{_DECIMAL},.*"
# Data sets without a header, by their first row. Another file may look the same, so the user confirms.
HEADERLESS = {
    rf"{_DECIMAL},{_DECIMAL},0,[^,]*,{_DECIMAL},{_DATE},{_TIME}": ("GeoLife", "lat,lon,-,-,-,date,time"),
    rf"{_DECIMAL},{_DECIMAL},[01],\d{{10}}": ("Cabspotting", "lat,lon,-,time"),
    rf"\d+,{_DATE} {_TIME},{_DECIMAL},{_DECIMAL}": ("T-Drive", "vehicle,time,lon,lat"),
    rf"\d+,{_DATE} {_TIME}[^,]*,POINT\(.*": ("Rome taxi", "vehicle,time,lat_lon"),
    _CELL: ("OpenCelliD", "lon=7,lat=8,range_m=9"),
}
OPENCELLID_RANGE_AT = 8
OPENCELLID = {"radio", "mcc", "net", "area", "cell", "lon", "lat", "range"}
PORTO = ("trip_id", "timestamp", "polyline")
PORTO_STEP_S = 15


def refuse_foreign(path: Path, start: bytes) -> None:
    for pattern, what in FOREIGN_STARTS.items():
        if re.match(pattern, start):
            raise InputError(f"{path}: this is {what}")


def foreign_xml(path: Path, root: str) -> InputError:
    unknown = f"<{root[:40]}>, not SUMO's floating-car data (--fcd-output), GPX or SUMO's points of interest"
    return InputError(f"{path}: this is {FOREIGN_ROOTS.get(root, unknown)}")


def adapted(sheet: Sheet, layout: Layout) -> Sheet:
    """The sheet with what its source's documentation says, and its header does not."""
    names = [header.lower() for header in sheet.headers]
    if OPENCELLID.issubset(names):
        sheet = _opencellid(sheet, names.index("range"), layout)
    elif re.fullmatch(_CELL, ",".join(sheet.first_row)):
        sheet = _opencellid(sheet, OPENCELLID_RANGE_AT, layout)
    if layout.names:
        return sheet
    if sheet.headers and not any(sheet.headers):
        raise _no_header(sheet, layout)
    if {*PORTO, "call_type"}.issubset(names):
        return _porto(sheet, [names.index(name) for name in PORTO])
    if layout.name == "trace" and any(name.endswith("pickup_datetime") for name in names):
        raise InputError(f"{sheet.place}: these are taxi trips' two ends, not the positions along them")
    return sheet


def _no_header(sheet: Sheet, layout: Layout) -> InputError:
    row = ",".join(sheet.first_row)
    way = f"name them in order with {layout.named_with}" if layout.named_with else "add one that names them"
    known = next((what for pattern, what in HEADERLESS.items() if re.fullmatch(pattern, row)), None)
    wanted = [column.name for column in layout.columns if column.required]
    example = ",".join([*wanted, "-", *(layout.either[-1] if layout.either else ())])
    advice = f", as in {example!r}, where - skips a column"
    if known:
        advice = f". It looks like the {known[0]} data set, for which that is {known[1]!r}"
    return InputError(f"{sheet.place}: its {len(sheet.headers)} columns have no header; {way}{advice}")


def _opencellid(sheet: Sheet, range_at: int, layout: Layout) -> Sheet:
    """OpenCelliD's sheet as meant: its range is in metres, and 0 where it is not known."""
    is_known = pl.col(str(range_at)).cast(pl.Float64, strict=False).ne_missing(0)

    def blocks(wanted: list[int], needed: set[int]) -> Iterator[pl.DataFrame]:
        for block in sheet.blocks(wanted, needed):
            yield block.with_columns(pl.when(is_known).then(str(range_at))) if range_at in wanted else block

    headers = list(sheet.headers)
    if headers[range_at] and not any(range_at in name.positions_in(headers) for name in layout.names):
        headers[range_at] = "range (m)"
    return replace(sheet, headers=headers, blocks=blocks)


def _porto(sheet: Sheet, positions: list[int]) -> Sheet:
    """A row for each point of Porto's taxis, which have one for each trip, with its start and points."""
    trip, start, line = (pl.col(str(position)) for position in positions)

    def blocks(wanted: list[int], _: set[int]) -> Iterator[pl.DataFrame]:
        for trips in sheet.blocks(sorted(positions), set(positions)):
            points = trips.with_columns(line.str.extract_all(r"\[[^\[\]]+\]")).filter(line.list.len() > 0)
            sheet.skipped["trips without a position"] += trips.height - points.height
            points = points.explode(line.meta.output_name())
            time_s = start.cast(pl.Int64, strict=False) + PORTO_STEP_S * pl.int_range(pl.len()).over("row")
            cells = {"0": trip, "1": time_s.cast(pl.String).fill_null(start), "2": line}
            yield points.select(
                "row", **{str(at): cells[str(at)] for at in wanted if at < len(cells)}
            ).with_columns(pl.lit(None, pl.String).alias(str(at)) for at in wanted if at >= len(cells))

    others = [header for at, header in enumerate(sheet.headers) if at not in positions]
    return replace(
        sheet, headers=["vehicle", "time_s", "lon_lat", *(f"#{name}" for name in others)], blocks=blocks
    )
