"""A radio map: what a planning tool predicts, or a drive test has measured, by position."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import polars as pl

from offramp.errors import InputError
from offramp.readers import limits
from offramp.readers.placing import pair_for, placed
from offramp.readers.source import Source, name_of
from offramp.readers.tables import units
from offramp.readers.tables.headers import Column, Layout, units_in
from offramp.readers.tables.naming import ColumnNames
from offramp.readers.tables.positions import PAIRS, POSITIONS
from offramp.readers.tables.table import read_table
from offramp.readers.trace import Trace
from offramp.readers.traces.formats.folder import logs_in

_DECIBELS = {"db": 1.0}
_NO_VALUE = ". If it stands for no value, leave the cell empty"
_NOT_MEASURED = r"(?i)^(-+|n/a|nan|null|2147483647(\.0)?)$"  # the last is Android's CellInfo.UNAVAILABLE


def _level(name: str, called: str, unit: units.Units, low: float, high: float, advice: str = "") -> Column:
    advice += _NO_VALUE
    return Column(
        name, called, units=unit, needs_unit=False, low=low, high=high, if_beyond=advice, blank=_NOT_MEASURED
    )


# Of several, the first is taken, since it leaves least to be assumed.
QUANTITIES = (
    Column(
        "uplink_mbps",
        "(uplink|ul|upload)(rate|speed|throughput|bitrate|datarate)? "
        "(rate|throughput|bitrate)(ul|uplink) rate",
        units=units.MEGABITS_PER_SECOND,
        high=1e6,
        resembles="uplink|upload",
        blank=_NOT_MEASURED,
    ),
    _level("sinr_db", "(uplink|ul|pusch)si?nr (nr|lte)?(ss|rs)?sinr (rs)?snr", _DECIBELS, -100, 150),
    _level("gain_db", "(path|channel|link)?gain", _DECIBELS, -400, 0, ". If it is a loss, head it loss_db"),
    _level("loss_db", "(path|propagation)?loss", _DECIBELS, 0, 400),
    _level(
        "rsrp_dbm", "(nr|lte)?(ss)?rsrp", _DECIBELS | dict(units.DBM), -250, 0
    ),  # loggers write dB for dBm
)
_SITE = Column("site", "(site|rsu|station)(id|no|number|name)?", "text")
RADIO_MAP = Layout(
    "radio map",
    (_SITE, *POSITIONS, *QUANTITIES),
    limits.MAP_ROWS,
    either=PAIRS,
    named_with="radio.map_columns (for inspect, --map-columns)",
)


class Wording(NamedTuple):
    name: str
    unit: str
    error_unit: str = "dB"


WORDING = {
    "uplink_mbps": Wording("uplink rate", "Mbit/s", "Mbit/s"),
    "sinr_db": Wording("SINR", "dB"),
    "gain_db": Wording("gain", "dB"),
    "loss_db": Wording("path loss", "dB"),
    "rsrp_dbm": Wording("RSRP", "dBm"),
}


class RadioMap(NamedTuple):
    place: str  # what messages call it
    quantity: str  # a key of WORDING
    rows: pl.DataFrame  # x_m and y_m in the trace's frame, value, and site, which may be null
    empty_rows: int  # those without a position or a value, which are left out
    headers: dict[str, str]  # of the columns that were taken
    ignored: list[str]


def read_radio_map(source: Source, trace: Trace | None, columns: ColumnNames = None) -> RadioMap:
    """The map in a table or a folder of drives. Without a trace it lies beside a built-in road."""
    if not (isinstance(source, str | os.PathLike) and Path(source).is_dir()):
        return _read_table(source, trace, columns)
    files, others = logs_in(Path(source))
    drives = [_read_table(file, trace, columns) for file in files]
    if odd := [drive for drive in drives if drive.quantity != drives[0].quantity]:
        raise InputError(
            f"{odd[0].place} gives {odd[0].quantity}, but {drives[0].place} gives {drives[0].quantity}; a "
            "map has one quantity"
        )
    ignored = dict.fromkeys(header for drive in drives for header in drive.ignored)
    return drives[0]._replace(
        place=name_of(source),
        rows=pl.concat(drive.rows for drive in drives),
        empty_rows=sum(drive.empty_rows for drive in drives),
        ignored=[*ignored, *(f"the file {file.name}" for file in others)],
    )


def has_signal(headers: Sequence[str]) -> bool:
    """Whether some of a table's headers would make it a map."""
    return any(units_in(header, column) is not None for header in headers for column in QUANTITIES)


def _read_table(source: Source, trace: Trace | None, columns: ColumnNames) -> RadioMap:
    rows, table = read_table(source, RADIO_MAP, columns=columns)
    place, pair = table.sheet.place, pair_for(table, trace)
    given = [column.name for column in QUANTITIES if column.name in rows.columns]
    filled = [name for name in given if rows[name].is_not_null().any()]
    if not filled:
        seen = ", ".join(repr(header[:40]) for header in table.sheet.headers[:20])
        raise InputError(
            f"{place}: it has no values of {' or '.join(WORDING)}; the headers are {seen}. Columns can be "
            f"named with {RADIO_MAP.named_with}, as in 'rsrp_dbm=HEADER'"
        )
    taken = min(filled, key=lambda name: not table.matches[name].named)  # the user's own choice comes first
    whole = rows.drop_nulls([*pair, taken])
    if whole.is_empty():
        raise InputError(
            f"{place}: no row has both a position and a value of {table.matches[taken].header!r}"
        )
    site = pl.col("site") if "site" in rows.columns else pl.lit(None, pl.String)
    found = placed(table, whole, trace, "the map's positions").select("x_m", "y_m", value=taken, site=site)
    table.matches = {name: match for name, match in table.matches.items() if name in (*pair, taken, "site")}
    headers = {name: match.header for name, match in table.matches.items()}
    return RadioMap(place, taken, found, rows.height - whole.height, headers, table.ignored)
