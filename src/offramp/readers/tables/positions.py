"""The columns that say where something is."""

from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from offramp.errors import InputError
from offramp.readers.tables import units
from offramp.readers.tables.headers import Column, Match
from offramp.readers.tables.table import InputTable

_OF = "(pos|position|coord|location|gps|utm|raw|site|rsu|vehicle|device|server)?"
_SUFFIX = "(pos|position|coord|coordinate)?"
_SWAPPED = ". Are lat and lon swapped? If they are metres, name them y_m and x_m"


def _axis(name: str, called: str, unit: units.Units, high: float, resembles: str) -> Column:
    axis = Column(name, called, units=unit, needs_unit=False, low=-high, high=high, resembles=resembles)
    return replace(axis, if_beyond=_SWAPPED) if unit is units.DEGREES else axis


POSITIONS = (
    _axis("x_m", f"{_OF}x{_SUFFIX} (utm)?easting", units.METRES, 1e8, "x m"),
    _axis("y_m", f"{_OF}y{_SUFFIX} (utm)?northing", units.METRES, 1e8, "y m"),
    _axis("lat", f"{_OF}lat(itude)?", units.DEGREES, 90, "latitude|lattitude"),
    _axis("lon", f"{_OF}(lon|lng|long|longitude)", units.DEGREES, 180, "longitude"),
)
PAIRS = (("x_m", "y_m"), ("lat", "lon"))
RANGE = Column(
    "range_m",
    "(max|coverage|radio|communication)?(range|radius)|coverage",
    units=units.METRES,
    above_low=True,
    resembles="range|radius|coverage|reach",
)


def position_pairs(place: str, matches: Mapping[str, Match]) -> list[tuple[str, str]]:
    """The pairs of position columns, east then north, that a table has. Half a pair is an error."""
    pairs = [pair for pair in (("x_m", "y_m"), ("lon", "lat")) if matches.keys() & set(pair)]
    for pair in pairs:
        for present, absent in (pair, pair[::-1]):
            if absent not in matches:
                raise InputError(
                    f"{place}: there is a column {matches[present].header!r}, but none for {absent}"
                )
    return pairs


def could_be_degrees(east: pl.Series, north: pl.Series) -> bool:
    return bool((east.abs() <= 180).all() and (north.abs() <= 90).all())


def check_metres(frame: pl.DataFrame, table: InputTable) -> None:
    """Refuse a bare x and y that could be degrees."""
    x, y = table.matches["x_m"], table.matches["y_m"]
    swapped_too = could_be_degrees(frame["x_m"], frame["y_m"]) or could_be_degrees(frame["y_m"], frame["x_m"])
    if x.factor is None and swapped_too and (frame["x_m"] % 1 != 0).any():
        raise InputError(
            f"{table.sheet.place}: {x.header!r} and {y.header!r} could be metres or degrees; "
            "name them x_m and y_m, or lon and lat"
        )
