"""What a report is made of. Every string here is plain text, escaped where it is written out."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

Chart = dict[str, Any]  # a Vega-Lite specification


@dataclass(frozen=True)
class Table:
    """A table to show. Columns `x`, `x_low` and `x_high` become one, and headings follow from the names."""

    frame: pl.DataFrame
    title: str = ""
    note: str = ""
    keys: int = 1  # the leading columns that name a row, which stay in view when the rest scroll
    best: Collection[int] = ()  # the rows that are marked
    best_means: str = "The lowest mean cost."
    verbatim: Collection[str] = ()  # the columns whose names are their headings as they stand
    search: bool = False  # whether the page gives it a search box even if it is short
    file: str = ""  # the result's own CSV file of these rows, which is then its download
    footnote: str = ""  # only in LaTeX, where the table leaves the notices beside it behind


@dataclass(frozen=True)
class Figure:
    """A chart, also saved as figures/NAME.pdf and .svg unless it is interactive."""

    name: str
    title: str
    chart: Chart
    note: str = ""
    interactive: bool = False
    subject: str = ""  # the policy or point that tells it from others of its title, in its files too
    wide: bool = False  # across the whole page

    @property
    def heading(self) -> str:
        return f"{self.title}: {self.subject}" if self.subject else self.title


@dataclass(frozen=True)
class Section:
    """Figures and tables under one heading."""

    title: str
    text: str = ""
    items: Sequence[Figure | Table] = ()


@dataclass(frozen=True)
class Report:
    """A whole page."""

    title: str
    answer: str  # its first sentence is the headline
    tables: Sequence[Table]  # those that open the page
    sections: Sequence[Section]
    record: Mapping[str, Any]  # the command, settings and versions, as run.json has them
    notices: Sequence[str] = ()  # they follow the first table
