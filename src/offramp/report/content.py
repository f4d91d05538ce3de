"""What a report is made of. Every string here is plain text, escaped where it is written out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

Chart = dict[str, Any]  # a Vega-Lite specification


@dataclass(frozen=True)
class Table:
    """Columns `x`, `x_low` and `x_high` show as one, with its interval. Headings follow from the names."""

    frame: pl.DataFrame
    title: str = ""
    note: str = ""


@dataclass(frozen=True)
class Figure:
    """A chart, also saved as figures/NAME.pdf and .svg unless it is interactive."""

    name: str
    title: str
    chart: Chart
    note: str = ""
    interactive: bool = False


@dataclass(frozen=True)
class Section:
    title: str
    text: str = ""
    items: Sequence[Figure | Table] = ()
