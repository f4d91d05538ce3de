"""A table as plain text: for a terminal, and as CSV."""

import io
import re
from pathlib import Path
from typing import IO, Any

import polars as pl
import rich.box
import rich.console
import rich.table
from rich.text import Text

from offramp.report.cells import BEST_MARK, ShownColumn, columns, footnote, one_line
from offramp.report.content import Table

TERMINAL_ROWS = 60
TEXT_WIDTH = 60
FORMULA = r"^([=+\-@\t\r])"
NUMBER = r"^-?(\d+([.,]\d*)?|\.\d+)([eE][+-]?\d+)?$"


def as_text(table: Table) -> str:
    shown = columns(table, TERMINAL_ROWS)
    if table.best:
        marks = [BEST_MARK if row in table.best else "" for row in range(len(shown[0].cells))]
        shown.append(ShownColumn("", marks, numeric=False))
    grid = rich.table.Table(box=rich.box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for column in shown:
        justify: Any = "right" if column.numeric else "left"
        grid.add_column(Text(column.heading), justify=justify, max_width=TEXT_WIDTH, overflow="fold")
    for row in zip(*(column.cells for column in shown), strict=True):
        grid.add_row(*map(Text, row))
    text = io.StringIO()
    rich.console.Console(file=text, width=1000, color_system=None, force_jupyter=False).print(grid)
    lines = [one_line(table.title), *text.getvalue().splitlines(), one_line(footnote(table, TERMINAL_ROWS))]
    return "\n".join(line.rstrip() for line in lines if line)


def write_csv(frame: pl.DataFrame, path: Path | IO[bytes]) -> None:
    """Write CSV in which text that a spreadsheet would run as a formula has a leading apostrophe.

    A user's own columns are carried as text. One that holds only numbers is left as it is, so that a
    negative one stays a number.
    """
    safe = [
        pl.nth(place).cast(pl.String).str.replace(FORMULA, "'$1")
        for place, column in enumerate(frame)
        if column.dtype in (pl.Categorical, pl.Enum)
        or (column.dtype == pl.String and not column.str.contains(NUMBER).all())
    ]
    frame.lazy().with_columns(safe).rename(lambda name: re.sub(FORMULA, r"'\1", name)).sink_csv(path)
