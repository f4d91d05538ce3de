"""A table's cells as text, which is the same on the page, in a terminal, in LaTeX and in tooltips."""

from dataclasses import dataclass
from decimal import Decimal

import polars as pl

from offramp.errors import printable
from offramp.report.content import Table
from offramp.report.wording import decimals_for, heading, is_share, number, p_value, unit_of

PAGE_ROWS = 500
ABSENT = "–"
BEST_MARK = "*"
NOISE = 1e-9  # a figure under this, and under this share of its like, is left over from rounding
DEGREES = ("lat", "lon")  # shown to about 0.1 m


@dataclass(frozen=True)
class ShownColumn:
    heading: str
    cells: list[str]
    numeric: bool


def columns(table: Table, rows: int = PAGE_ROWS) -> list[ShownColumn]:
    """The first rows as text, each figure with its interval."""
    frame = without_noise(table.frame, table.keys).head(rows)
    ends = {end for name in frame.columns for end in _interval_of(frame, name)}
    headings = {name: name if name in table.verbatim else heading(name) for name in frame.columns}
    return [
        ShownColumn(one_line(headings[name]), cells_of(frame, name), frame[name].dtype.is_numeric())
        for name in frame.columns
        if name not in ends
    ]


def footnote(table: Table, rows: int = PAGE_ROWS) -> str:
    cut = f"The first {rows} of {table.frame.height:,} rows. " if table.frame.height > rows else ""
    best = f" {BEST_MARK} {table.best_means}" if table.best else ""
    return (cut + table.note + best).strip()


def without_noise(frame: pl.DataFrame, keys: int = 0) -> pl.DataFrame:
    """The frame with 0 for what subtracting equal sums leaves, such as 4.6e-16 s of waiting.

    A figure is judged against the largest of its unit, or else of its column, so a measure that is tiny
    throughout is kept. So are the first `keys` columns, which are settings, and p-values.
    """
    alike: dict[str, list[pl.Series]] = {}
    for column in frame.get_columns()[keys:]:
        if column.dtype.is_float() and column.name != "p":
            measure = column.name.removesuffix("_low").removesuffix("_high")
            alike.setdefault("%" if is_share(measure) else unit_of(measure) or measure, []).append(column)
    cleaned = []
    for group in alike.values():
        largest = max(column.abs().fill_nan(0).fill_null(0).to_numpy().max(initial=0) for column in group)
        least = NOISE * min(1.0, largest)
        cleaned += [column.set((column.abs() < least).fill_null(False), 0) for column in group]
    return frame.with_columns(cleaned)


def cells_of(frame: pl.DataFrame, name: str) -> list[str]:
    """One column as text, with its interval if the frame has one."""
    if not frame[name].dtype.is_float():
        return [_plain(value) for value in frame[name]]
    ends = _interval_of(frame, name)
    if not ends and not is_share(name):
        as_text = p_value if name == "p" else "{:.6f}".format if name in DEGREES else number
        return [ABSENT if value is None else as_text(value) for value in frame[name]]
    scale, unit = (100, " %") if is_share(name) else (1, "")
    values = frame[name] * scale
    sizes = sorted(abs(value) for value in values.drop_nulls().drop_nans() if value)
    typical = sizes[len(sizes) // 2] if sizes else 0
    decimals = min(decimals_for(typical), 2) if unit else decimals_for(typical, 4 if 1 <= typical < 10 else 3)
    if unit and sizes:  # 99.76 % must not read as 100 %
        decimals = max(decimals, min(decimals_for(100 - sizes[0], 2), 3))
    unknown = pl.Series([None] * len(values))
    lows, highs = [frame[end].cast(pl.Float64) * scale for end in ends] or [unknown, unknown]
    return [
        ABSENT if value is None else _with_interval(value, low, high, decimals) + unit
        for value, low, high in zip(values, lows, highs, strict=True)
    ]


def one_line(text: str) -> str:
    return printable(text).replace("\n", r"\n")


def _interval_of(frame: pl.DataFrame, name: str) -> list[str]:
    """The columns of its interval's ends, or none."""
    ends = [f"{name}_low", f"{name}_high"]
    return ends if all(end in frame.columns for end in ends) else []


def _with_interval(value: float, low: float | None, high: float | None, decimals: int) -> str:
    """A figure with the column's decimals, or more where it or its interval would look like zero."""
    width = 0 if low is None or high is None else (high - low) / 2
    parts = (value, width) if width > NOISE * abs(value) else (value,)
    decimals = max(decimals, *(min(decimals_for(part, 1), decimals + 4) for part in parts))
    mean = f"{value:,.{decimals}f}"
    if low is None or high is None or round(width, decimals) == 0:
        return mean
    if abs((high - value) - (value - low)) < 10**-decimals and low != 0:
        return f"{mean} ± {width:,.{decimals}f}"
    return f"{mean} [{low:,.{decimals}f}, {high:,.{decimals}f}]"


def _plain(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | Decimal):
        return f"{value:,}"
    return ABSENT if value is None else one_line(str(value))
