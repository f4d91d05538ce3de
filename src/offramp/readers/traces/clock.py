"""A trace's times: seconds, SUMO's clock style, or dates and times."""

import datetime
from collections.abc import Callable
from functools import partial

import numpy as np
import polars as pl
from numpy.typing import NDArray

from offramp.errors import InputError

EPOCH_S = 1e8  # a greater number of seconds is a Unix time


def _number(cells: pl.Series) -> pl.Series:
    return cells.cast(pl.Float64, strict=False)


def _clock_style(cells: pl.Series) -> pl.Series:
    pattern = r"^(?:(\d+)(?::| days? ))?(\d+):([0-5]\d):([0-5]\d(?:\.\d+)?)$"  # pandas writes "0 days"
    parts = cells.str.extract_groups(pattern).struct.unnest()
    days, hours, minutes, seconds = parts.cast(pl.Float64, strict=False)
    return days.fill_null(0) * 86400 + hours * 3600 + minutes * 60 + seconds


def _date_time(cells: pl.Series, pattern: str) -> pl.Series:
    text = cells.str.replace(r"(\d)T(\d)", "$1 $2").str.replace(r"\s*(Z|UTC)$", "+00:00")
    text = text.str.replace(r"^(\S+ \d+:\d\d)( ?[AP]M|[+-][\d:]+)?$", "$1:00$2")
    moments = text.str.to_datetime(pattern, strict=False, time_unit="us")
    # %Y would take the 14 of 13/09/14 for a year.
    return moments.dt.epoch("us").set(moments.dt.year() < 1900, None) / 1e6


_DATES = ["%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y", "%d %b %Y"]
_DATES += ["%d-%b-%Y", "%b %d, %Y", "%d.%m.%y", "%d/%m/%y", "%m/%d/%y", "%y/%m/%d"]
_TIMES = ["%H:%M:%S%.f", "%H:%M:%S%.f%#z", "%I:%M:%S%.f %p"]
_STYLES: dict[str, Callable[[pl.Series], pl.Series]] = {"number": _number, "h:m:s": _clock_style}
_STYLES |= {
    f"{day} {time}": partial(_date_time, pattern=f"{day} {time}") for day in _DATES for time in _TIMES
}


class Clock:
    """Reads times in every style that fits all of them, so that a late 13/01 settles an early 01/02."""

    def __init__(self, place: str, *, in_seconds: bool) -> None:
        self._place = place
        self._in_seconds = in_seconds  # whether numbers are known to be seconds
        self._readings: dict[str, list[NDArray[np.float64]]] = {}
        self._firsts: dict[str, float] = {}

    def add(self, cells: pl.Series, repeats: NDArray[np.int64]) -> pl.Series:
        """Take a block of times, each for `repeats` rows, or none. Returns which are unreadable."""
        if cells.is_empty():
            return cells.is_null()
        if not self._readings:
            styles = _STYLES if cells.dtype == pl.String else ["number"]
            self._readings = {
                style: [] for style in styles if _STYLES[style](cells.head(1)).is_finite().any()
            }
            self._readings = self._readings or {"number": []}
        runs = cells.rle().struct.unnest()
        lengths = runs["len"].to_numpy()
        seconds = {style: _STYLES[style](runs["value"]).to_numpy() for style in self._readings}
        unread = {style: ~np.isfinite(values) for style, values in seconds.items()}
        fewest = min(unread.values(), key=np.sum)
        for style, values in seconds.items():
            if unread[style].any():
                del self._readings[style]
            else:
                self._firsts[style] = min(self._firsts.get(style, np.inf), float(values.min()))
                self._readings[style].append(values.repeat(lengths).repeat(repeats))
        return pl.Series(fewest.repeat(lengths))

    def seconds(self) -> tuple[float, NDArray[np.float64]]:
        """The earliest time, and each row's; Unix time where the file has dates. This empties the clock."""
        style, *others = self._readings
        seconds = np.concatenate(self._readings.pop(style))
        for other in others:
            if np.ptp(np.concatenate(self._readings[other]) - seconds) > 1e-3:
                raise InputError(
                    f"{self._place}: the dates could be day or month first; write them as 2024-01-31"
                )
        self._readings.clear()
        first = self._firsts[style]
        if style == "h:m:s" and _passes_midnight(seconds):
            raise InputError(f"{self._place}: the times seem to pass midnight; add a column of dates")
        largest = max(abs(first), float(np.abs(seconds).max()))
        unit_s = self._unit_of(largest) if style == "number" and not self._in_seconds else 1.0
        if largest * unit_s > 1e11:
            raise InputError(
                f"{self._place}: a time is too large; state the unit in the header, as in time_ms"
            )
        seconds *= unit_s
        return first * unit_s, seconds

    @staticmethod
    def _unit_of(largest: float) -> float:
        """Unix times from 2001 to 2096 in ms, µs or ns; otherwise seconds."""
        return next((unit_s for unit_s in (1e-3, 1e-6, 1e-9) if 1e9 < largest * unit_s < 4e9), 1.0)


def _passes_midnight(seconds: NDArray[np.float64]) -> bool:
    """Times of day just before and just after midnight, and none for hours on end between them."""
    if not (seconds.min() < 300 and 86400 - 300 < seconds.max() < 86400):
        return False
    return bool(np.diff(np.unique(seconds)).max() > 8 * 3600)


def describe(seconds: float) -> str:
    if seconds < EPOCH_S:
        return f"{seconds:.10g} s"
    return f"{datetime.datetime.fromtimestamp(seconds, datetime.UTC):%Y-%m-%d %H:%M:%S}"
