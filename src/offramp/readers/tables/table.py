"""From any source to checked columns."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import polars as pl

from offramp.errors import InputError
from offramp.readers.source import Source, check_rows, existing_file, first_bytes
from offramp.readers.tables.formats import features, known
from offramp.readers.tables.formats.delimited import open_delimited
from offramp.readers.tables.formats.frames import open_frame, open_parquet
from offramp.readers.tables.headers import Column, Layout, Match
from offramp.readers.tables.matching import match_headers, refusal
from offramp.readers.tables.naming import ColumnNames
from offramp.readers.tables.numbers import NumberStyle
from offramp.readers.tables.sheet import Sheet
from offramp.readers.tables.units import SHARE
from offramp.readers.xml import root_of

BLANKS = " \t\r\n\0\u00a0\u2009\u200b\u202f\u3000\ufeff"
FLAGS = dict.fromkeys(["yes", "y", "true", "t", "1", "1.0", "x", "on", "ja", "✓"], True)
FLAGS |= dict.fromkeys(["no", "n", "false", "f", "0", "0.0", "-", "off", "nein"], False)
UNLIMITED = r"(?i)^\+?(inf|infinity|∞|none)$"
TOTALS = r"(?i)^((grand |sub-?)?totals?|sum|summe|gesamt|average)\s*:?$"


@contextmanager
def open_sheet(source: Source, layout: Layout) -> Iterator[Sheet]:
    with _open(source, layout) as sheet:
        yield known.adapted(sheet, layout)


def _open(source: Source, layout: Layout) -> AbstractContextManager[Sheet]:
    """A source's sheet. A file's format is known by its content, not its name."""
    if not isinstance(source, str | os.PathLike):
        return open_frame(source, layout)
    path = existing_file(source)
    start = first_bytes(path, 1000, layout.max_bytes)
    if start.startswith(b"PAR1"):
        return open_parquet(path, layout)
    if start.startswith(b"PK\x03\x04"):
        from offramp.readers.tables.formats.workbook import open_workbook

        return open_workbook(path, layout)
    known.refuse_foreign(path, start)
    if (root := root_of(path)) is not None:
        return nullcontext(features.from_xml(path, root))
    if re.match(rb'[\s\xef\xbb\xbf\xfe\xff]*(\[\s*)?\{\s*"', start.replace(b"\0", b"")):
        return nullcontext(features.from_geojson(path))
    return open_delimited(path, layout)


class _StrayRowError(InputError):
    """A row that is no data at all, so that its other cells need no mention."""


class InputTable:
    """A sheet whose headers have been matched to columns."""

    def __init__(self, sheet: Sheet, matches: dict[str, Match], max_rows: int) -> None:
        self.sheet = sheet
        self.matches = matches
        self.kept = pl.DataFrame()  # the ignored columns as text, where `read_table` was asked for them
        self._max_rows = max_rows
        self._kept: dict[str, Match] = {}
        small = [name for name, match in matches.items() if match.column.high < 1000]
        self._style = NumberStyle(any_locale=sheet.any_locale, below_thousand=small)

    @property
    def ignored(self) -> list[str]:
        """The headers of the columns that nothing took."""
        return list(self._spare().values())

    def keep_ignored(self) -> dict[str, str]:
        """Have the ignored columns read too, as text. Returns their headers by their names in a block."""
        self._kept = {
            f"#{at}": Match(Column(f"#{at}", "", "text"), at, header, None)
            for at, header in self._spare().items()
        }
        return {name: match.header for name, match in self._kept.items()}

    def _spare(self) -> dict[int, str]:
        taken = {match.position for match in self.matches.values()}
        return {at: header for at, header in enumerate(self.sheet.headers) if header and at not in taken}

    def cells(self) -> Iterator[pl.DataFrame]:
        """Blocks of `row` and the columns, trimmed, with null for an empty cell and no empty rows."""
        rows, read = 0, self.matches | self._kept
        needed = {match.position for match in self.matches.values()}
        for block in self.sheet.blocks(sorted({match.position for match in read.values()}), needed):
            block = block.select("row", **{name: str(match.position) for name, match in read.items()})
            text = pl.col(pl.String).str.strip_chars(BLANKS)
            block = block.with_columns(pl.when(text != "").then(text))
            block = block.with_columns(
                pl.col(name).cast(pl.String).str.extract(match.part).fill_null(pl.col(name))
                for name, match in self.matches.items()
                if match.part
            )
            # R's word for an empty cell. As a name it stays.
            values = [name for name, match in self.matches.items() if match.column.kind != "text"]
            block = block.with_columns(
                pl.when(pl.col(name) != "NA").then(name) for name in values if block[name].dtype == pl.String
            )
            block = block.with_columns(
                pl.when(~pl.col(name).cast(pl.String).str.contains(match.column.blank)).then(name)
                for name, match in self.matches.items()
                if match.column.blank
            )
            block = block.filter(pl.any_horizontal(pl.col(list(self.matches)).is_not_null()))
            rows += block.height
            check_rows(self.sheet.place, rows, self._max_rows, self.sheet.share_read())
            if block.height:
                yield block

    def convert(self, cells: pl.DataFrame) -> pl.DataFrame:
        """A block with its numbers in Offramp's units, each cell checked."""
        numeric = [name for name, match in self.matches.items() if match.column.kind in ("number", "whole")]
        written = cells.select(
            pl.col(name).str.strip_suffix("%" if self.matches[name].column.units is SHARE else "")
            for name in numeric
            if cells[name].dtype == pl.String
        )
        numbers, unclear = self._style.read(written)
        for doubts in unclear:
            cause = "{} could have a decimal mark or a thousands mark; write it as 1234 or as 1.2340"
            self.refuse(cells, doubts.name, doubts, cause)
        block = cells.with_columns(numbers)
        faults: dict[int, InputError] = {}
        for name, match in (self.matches | self._kept).items():
            try:
                block = block.with_columns(self._column(cells, block[name], match))
            except _StrayRowError:
                raise
            except InputError as fault:
                faults.setdefault(match.position, fault)
        if len(faults) == 1:
            raise faults.popitem()[1]
        if faults:
            place = self.sheet.place
            raise refusal(place, [str(fault).removeprefix(f"{place}, ") for fault in faults.values()])
        return block

    def _column(self, cells: pl.DataFrame, values: pl.Series, match: Match) -> pl.Series:
        name, kind = values.name, match.column.kind
        if match.column.required:
            self.refuse_empty(cells, name)
        if kind == "flag":
            words = values.cast(pl.String).str.to_lowercase()
            flags = words.replace_strict(FLAGS, default=None, return_dtype=pl.Boolean)
            self.refuse(cells, name, words.is_not_null() & flags.is_null(), "{} is neither yes nor no")
            return flags
        if kind in ("number", "whole"):
            return self._checked(cells, values.cast(pl.Float64), match)
        return _as_typed(values) if kind == "text" else values

    def refuse(self, block: pl.DataFrame, name: str, wrong: pl.Series, cause: str) -> None:
        """Raise for the first wrong cell of a column. `{}` in the cause stands for its value."""
        if wrong.any():
            row, value = block.filter(wrong).select("row", name).row(0)
            cause = cause.replace("{}", repr(value[:60] if isinstance(value, str) else value))
            place = f"{self.sheet.place}, row {row}, column {self.matches[name].header!r}"
            others = f"; likewise {int(wrong.sum()) - 1:,} more below" if wrong.sum() > 1 else ""
            hint = _about(block.filter(wrong).drop("row", "^#.*$").row(0))
            raise (_StrayRowError if hint else InputError)(f"{place}: {cause}{hint}{others}")

    def refuse_empty(self, block: pl.DataFrame, name: str, where: pl.Series | bool = True) -> None:
        """Raise for a column's first empty cell, among the rows `where` it is needed."""
        self.refuse(block, name, block[name].is_null() & where, "the cell is empty")

    def _checked(self, cells: pl.DataFrame, numbers: pl.Series, match: Match) -> pl.Series:
        column = match.column
        if column.high == math.inf and cells[column.name].dtype == pl.String:
            numbers = numbers.set(cells[column.name].str.contains(UNLIMITED).fill_null(False), math.inf)
        unread = cells[column.name].is_not_null() & ~(
            numbers.is_finite() | (numbers == column.high) | (numbers == column.low)
        ).fill_null(False)
        if unread.any():
            with_unit = unread & cells[column.name].cast(pl.String).str.contains(r"\d\s*[a-zA-Z/]+$")
            self.refuse(cells, column.name, with_unit, "{} is not a number; a unit belongs in the header")
            self.refuse(cells, column.name, unread, "{} is not a number")
        if column.units is SHARE:  # "80%" is 0.8, whatever the header says
            percent = cells[column.name].cast(pl.String).str.ends_with("%").fill_null(False)
            numbers = (numbers / 100).zip_with(percent, numbers * (match.factor or 1))
        elif match.factor:
            numbers = numbers * match.factor
        low = f"is less than {column.low:g}{column.if_beyond}" if column.low else "is negative"
        self.refuse(cells, column.name, numbers < column.low, f"{{}} {low}")
        if column.above_low:
            is_least = numbers < column.low + 1e-15
            self.refuse(cells, column.name, is_least, f"{{}} must be above {column.low:g}")
        high = f"is more than {column.high:g}{column.if_beyond}"
        self.refuse(cells, column.name, numbers > column.high, f"{{}} {high}")
        if column.kind == "whole":
            self.refuse(cells, column.name, numbers % 1 != 0, "{} is not a whole number")
            return numbers.cast(pl.Int64)
        return numbers


def _about(row: tuple[object, ...]) -> str:
    """A hint for a row that is no data at all."""
    filled = [str(cell) for cell in row if cell is not None]
    if any(re.match(TOTALS, cell) for cell in filled):
        return ". Delete the row if it holds totals"
    if len(filled) == 1 < len(row) - 1:
        return f". The row holds only {filled[0][:60]!r}; delete it if it is a note"
    if len(filled) > 1 and not any(map(str.isdigit, "".join(filled))):
        return ". If the row gives units, put them in the headers, as in 'Data (MB)'"
    return ""


def _as_typed(cells: pl.Series) -> pl.Series:
    """Names as text, less the apostrophe with which Offramp's CSV files keep a name from being a formula."""
    if cells.dtype.is_float():  # pandas turns whole numbers into floats beside an empty cell
        return cells.cast(pl.String).str.strip_suffix(".0")
    return cells.cast(pl.String).str.normalize("NFC").str.replace(r"^'([=+\-@\t\r\n])", "$1")


def read_table(
    source: Source, layout: Layout, *, key: str | None = None, columns: ColumnNames = None, keep: bool = False
) -> tuple[pl.DataFrame, InputTable]:
    """The whole table, with `row`. The column `key` names the rows, each once.

    `columns` are the user's names for its columns. With `keep`, the table's `kept` has the ignored ones.
    """
    layout = layout.named(columns)
    with open_sheet(source, layout) as sheet:
        table = InputTable(sheet, match_headers(sheet.place, sheet.headers, layout), layout.max_rows)
        if not table.matches:
            raise InputError(f"{sheet.place}: found no header of a table of {layout.name}")
        kept = table.keep_ignored() if keep or (key and key not in table.matches) else {}
        blocks = []
        for cells in table.cells():
            if key in cells.columns:
                totals = cells[key].cast(pl.String).str.contains(TOTALS)
                table.refuse(cells, key, totals, "{} is not taken for a name")
            blocks.append(table.convert(cells))
    if not blocks:
        raise InputError(f"{sheet.place}: there are no rows below the header")
    whole = pl.concat(blocks)
    if "#0" in kept and whole["#0"].tail(1).str.contains(TOTALS).any():  # with no name to give it away
        raise InputError(
            f"{sheet.place}, row {whole['row'][-1]}: delete this row, which seems to hold totals"
        )
    own: dict[str, pl.Series] = {}
    for name, header in kept.items():
        own[f"{header} ({int(name[1:]) + 1})" if header in own else header] = whole[name]
    table.kept = pl.DataFrame(own)
    frame = whole.select(*table.matches, pl.col("row").cast(pl.Int64))
    if key in frame.columns:
        table.refuse_empty(frame, key)
        if (again := ~frame[key].is_first_distinct()).any():
            first = frame.filter(pl.col(key) == frame[key].filter(again)[0])["row"][0]
            table.refuse(frame, key, again, f"{{}} is a duplicate of row {first}")
    return frame, table
