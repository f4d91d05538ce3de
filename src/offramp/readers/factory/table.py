"""One of a factory's tables: its headers before it is read, and its rows after."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import polars as pl

from offramp.readers.catalogues import model_header
from offramp.readers.source import Source
from offramp.readers.tables.headers import Column, Layout, units_in
from offramp.readers.tables.naming import ColumnNames, Name, entries_of
from offramp.readers.tables.positions import check_metres, position_pairs
from offramp.readers.tables.table import InputTable, open_sheet, read_table


@dataclass(frozen=True, eq=False)
class FactoryTable:
    rows: pl.DataFrame
    own: pl.DataFrame  # the columns that Offramp does not know, as text, row for row
    headers: dict[str, str]  # the user's, by Offramp's names
    factors: dict[str, float]  # from the user's units to Offramp's

    @classmethod
    def of(cls, frame: pl.DataFrame, table: InputTable, amounts: Iterable[str] = ()) -> "FactoryTable":
        """A table that was read, with each of the `amounts`, which `Unread.read` numbered, under its name."""
        names = {f"amount{index}": amount_column(name) for index, name in enumerate(amounts)}
        matches = {names.get(name, name): match for name, match in table.matches.items()}
        return cls(
            frame.rename(names),
            table.kept,
            {name: match.header for name, match in matches.items()},
            {name: match.factor or 1 for name, match in matches.items()},
        )

    @property
    def lists_models(self) -> bool:
        """Whether its servers are named under a header such as Model, and so are products."""
        return model_header([self.headers["server"]]) is not None

    @property
    def ignored(self) -> list[str]:
        """The headers of the own columns that nothing was taken from."""
        return [header for header in self.own.columns if header not in self.headers.values()]


def amount_column(name: str) -> str:
    return f"amount of {name}"


@dataclass(frozen=True, eq=False)
class Unread:
    """A table of which only the headers are known. Both tables' headers decide what columns each has."""

    source: Source
    layout: Layout
    place: str
    headers: Sequence[str]
    entries: tuple[str, ...]  # the user's names for columns

    @classmethod
    def open(cls, source: Source, layout: Layout, columns: ColumnNames, *possible: Column) -> "Unread":
        """Read the headers. The `possible` columns help to find their row, and in a workbook the sheet."""
        with open_sheet(source, layout.plus(*possible).named(columns)) as sheet:
            return cls(source, layout, sheet.place, sheet.headers, entries_of(columns))

    @property
    def given(self) -> dict[int, str]:
        """By position, the user's names for columns."""
        names = Name.each_of(self.entries)
        return {at: name.called for name in names for at in name.positions_in(self.headers)}

    @property
    def unnamed(self) -> dict[int, str]:
        """By position, the headers that the user has neither named nor marked as ignored."""
        given = self.given
        return {
            at: text for at, text in enumerate(self.headers) if text and at not in given and text[0] != "#"
        }

    def called(self, column: Column) -> list[str]:
        """The names and headers that could be this column."""
        return [text for text in (self.given | self.unnamed).values() if units_in(text, column) is not None]

    def headed(self, column: Column) -> list[str]:
        """The file's own headers above those."""
        called = self.called(column)
        return [
            self.headers[at] or text for at, text in (self.given | self.unnamed).items() if text in called
        ]

    def plus(self, *columns: Column) -> "Unread":
        return replace(self, layout=self.layout.plus(*columns))

    def naming(self, columns: Mapping[int, Column]) -> "Unread":
        """The table with these columns at these positions, in place of any name that the user gave them."""
        entries, new = list(self.entries), {at: f"{column.name}={at + 1}" for at, column in columns.items()}
        for index, name in enumerate(Name.each_of(self.entries)):
            if len(positions := name.positions_in(self.headers)) == 1:
                entries[index] = new.pop(positions[0], entries[index])
        return replace(self, entries=(*entries, *new.values())).plus(*columns.values())

    def read(self, key: str, amounts: Iterable[int]) -> tuple[pl.DataFrame, InputTable]:
        """Read the rows, with the amounts at these positions as `amount0` and so on."""
        high = math.inf if key == "server" else Column.high
        whole = self.naming(
            {at: Column(f"amount{index}", f"amount{index}", high=high) for index, at in enumerate(amounts)}
        )
        frame, table = read_table(self.source, whole.layout, key=key, columns=whole.entries, keep=True)
        for pair in position_pairs(table.sheet.place, table.matches):
            for one, other in (pair, pair[::-1]):
                table.refuse_empty(frame, one, frame[other].is_not_null())
        if "x_m" in frame.columns:
            check_metres(frame, table)
        return frame, table
