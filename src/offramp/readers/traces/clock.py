"""A trace's times: seconds, SUMO's clock style, or dates and times."""

import datetime
from collections.abc import Callable
from functools import partial

import numpy as np
import polars as pl
from numpy.typing import NDArray

from offramp.errors import InputError

EPOCH_S = 1e8  # a greater number of seconds is a Unix time
HHMMSS = "Its times are read as hhmmss, since they skip from 59 to 00; time_s would make them seconds."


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
_DATES += ["%d-%b-%Y", "%b %d, %Y", "%d.%m.%y", "%d/%m/%y", "%m/%d/%y", "%y/%m/%d", "%Y.%m.%d"]
_TIMES = ["%H:%M:%S%.f", "%H:%M:%S%.f%#z", "%I:%M:%S%.f %p"]
_STYLES: dict[str, Callable[[pl.Series], pl.Series]] = {"number": _number, "h:m:s": _clock_style}
_STYLES |= {
    f"{day} {time}": partial(_date_time, pattern=f"{day} {time}") for day in _DATES for time in _TIMES
}
_DOTTED = r"([0-2]?\d)[._-]([0-5]\d)[._-]([0-5]\d)"
_YEAR_FIRST = r"^((?:19|20)\d\d)[._-]?([01]\d)[._-]?([0-3]\d)"
_PUNCTUATIONS = {
    rf"{_YEAR_FIRST}[T ._-]?([0-2]\d)[:._-]?([0-5]\d)[:._-]?([0-5]\d)(\D.*)?$": "$1-$2-$3 $4:$5:$6$7",
    rf"^(\d+[./-]\d+[./-]\d+)[T _]{_DOTTED}": "$1 $2:$3:$4",
    r"(:\d\d:\d\d)[,_](\d)": "$1.$2",
}


class Clock:
    """Reads times in every style that fits all of them, so that a late 13/01 settles an early 01/02."""

    def __init__(self, place: str, *, in_seconds: bool) -> None:
        self._place = place
        self.in_seconds = in_seconds  # whether numbers are known to be seconds
        self.styles = list(_STYLES)  # those to try
        self.notes: list[str] = []
        self._readings: dict[str, list[NDArray[np.float64]]] = {}
        self._firsts: dict[str, float] = {}

    def add(self, cells: pl.Series, repeats: NDArray[np.int64]) -> pl.Series:
        """Take a block of times, each for `repeats` rows, or none. Returns which are unreadable."""
        if cells.is_empty():
            return cells.is_null()
        if not self._readings:
            first = cells.head(1).cast(pl.String)
            styles = ["number"] if _number(first).is_finite().any() else self.styles
            self._readings = {style: [] for style in styles if _STYLES[style](first).is_finite().any()}
            self._readings = self._readings or {"number": []}
        if "number" not in self._readings:
            cells = cells.cast(pl.String)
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

    def latest(self) -> tuple[float, NDArray[np.float64]]:
        """The earliest time so far, and those of the last block, in the first style that still fits."""
        style, blocks = next(iter(self._readings.items()))
        if style == "number" and not self.in_seconds and _are_hhmmss(blocks[-1]):
            raise InputError(f"{self._place}: to read a window, name the times time_hhmmss, or else time_s")
        unit_s = self._unit_s(style, abs(self._firsts[style]))
        return self._firsts[style] * unit_s, blocks[-1] * unit_s

    def keep_of_latest(self, kept: NDArray[np.bool_]) -> None:
        for blocks in self._readings.values():
            blocks[-1] = blocks[-1][kept]

    def settled_style(self) -> str:
        """The style of all the times so far."""
        style, *others = self._readings
        for other in others:
            apart = np.concatenate(self._readings[other]) - np.concatenate(self._readings[style])
            if len(apart) and np.ptp(apart) > 1e-3:
                raise InputError(
                    f"{self._place}: the dates could be day or month first; write them as 2024-01-31"
                )
        return style

    def seconds(self) -> tuple[float, NDArray[np.float64]]:
        """The earliest time, and each row's; Unix time where the file has dates. This empties the clock."""
        style = self.settled_style()
        first, seconds = self._firsts[style], np.concatenate(self._readings[style])
        self._readings.clear()
        if style == "number" and not self.in_seconds and _are_hhmmss(seconds):
            style, first, seconds = "h:m:s", float(_from_hhmmss(np.array(first))), _from_hhmmss(seconds)
            self.notes.append(HHMMSS)
        if style == "h:m:s" and _passes_midnight(seconds):
            raise InputError(f"{self._place}: the times seem to pass midnight; add a column of dates")
        largest = max(abs(first), float(np.abs(seconds).max()))
        unit_s = self._unit_s(style, largest)
        if largest * unit_s > 1e11:
            raise InputError(
                f"{self._place}: a time is too large; state the unit in the header, as in time_ms"
            )
        seconds *= unit_s
        return first * unit_s, seconds

    def _unit_s(self, style: str, largest: float) -> float:
        """The unit of the numbers: ms, µs or ns if that makes them Unix times from 2001 to 2096."""
        units_s = () if style != "number" or self.in_seconds else (1e-3, 1e-6, 1e-9)
        return next((unit_s for unit_s in units_s if 1e9 < largest * unit_s < 4e9), 1.0)


def punctuated(cells: pl.Series, *, of_day: bool) -> pl.Series:
    """Times in the usual punctuation, as 2024-01-31 01:02:03 for 20240131 010203 or 2024.01.31_01.02.03.

    If they are known to be times of day, 10203 is 01:02:03.
    """
    if of_day:
        padded = cells.cast(pl.String).str.replace(r"^(\d+(\.\d+)?)$", "00000$1")
        cells = padded.str.replace(r"^0*(\d\d)(\d\d)(\d\d(?:\.\d+)?)$", "$1:$2:$3")
    first = cells.head(1).cast(pl.String)
    for pattern, usual in _PUNCTUATIONS.items():
        if (odd := first.str.replace(pattern, usual)).ne(first).any():
            cells, first = cells.cast(pl.String).str.replace(pattern, usual), odd
    return cells


def with_colons(times_of_day: pl.Series) -> pl.Series:
    """01.02.03 as 01:02:03. By itself it could be a date."""
    return times_of_day.str.replace(rf"^{_DOTTED}", "$1:$2:$3")


def _from_hhmmss(numbers: NDArray[np.float64]) -> NDArray[np.float64]:
    return numbers // 10_000 * 3600 + numbers // 100 % 100 * 60 + numbers % 100


def _are_hhmmss(numbers: NDArray[np.float64]) -> bool:
    """Whether bare numbers skip from 59 to 00, as 095959 does, in a way that seconds would not by chance."""
    if numbers.min() < 0 or numbers.max() >= 240_000:
        return False
    for some in (numbers[:: 1 + len(numbers) // 1000], numbers):  # a sample is usually enough to say no
        if (some % 100 >= 60).any() or (some % 10_000 >= 6000).any():
            return False
    times = np.unique(numbers)
    minutes = len(np.unique(times // 100))
    if minutes < (2 if times[-1] >= 10_000 else 4):
        return False
    as_seconds, as_clock = (
        (gaps > 1.5 * np.median(gaps)).sum() for gaps in (np.diff(times), np.diff(_from_hhmmss(times)))
    )
    return bool(as_clock < as_seconds or len(np.unique(times % 100 // 1)) >= 20)


def _passes_midnight(seconds: NDArray[np.float64]) -> bool:
    """Whether there are times just before and just after midnight, and none for hours between them."""
    if not (seconds.min() < 300 and 86400 - 300 < seconds.max() < 86400):
        return False
    return bool(np.diff(np.unique(seconds)).max() > 8 * 3600)


def describe(seconds: float) -> str:
    if seconds < EPOCH_S:
        return f"{seconds:.10g} s"
    return f"{datetime.datetime.fromtimestamp(seconds, datetime.UTC):%Y-%m-%d %H:%M:%S}"
