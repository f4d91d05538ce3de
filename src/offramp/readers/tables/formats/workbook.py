"""Excel workbooks. openpyxl, because fastexcel rounds numbers read as text and blanks #DIV/0!."""

import itertools
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import openpyxl
import polars as pl
from openpyxl.utils import get_column_letter, range_boundaries

from offramp.errors import InputError
from offramp.readers import limits
from offramp.readers.tables.headers import REQUIRED_SCORE, Layout
from offramp.readers.tables.sheet import HEADER_WITHIN_ROWS, Header, Sheet, find_header, text_block

EXCEL_ROWS = 2**20
BLOCK_ROWS = 2**14
NO_RESULT = "#FORMULA!"


@contextmanager
def open_workbook(path: Path, layout: Layout) -> Iterator[Sheet]:
    """The sheet that is most like the layout; of several, the one named after it."""
    with path.open("rb") as file:
        with _reading(path):
            parts = zipfile.ZipFile(file)
            if sum(part.file_size for part in parts.infolist()) > limits.WORKBOOK_BYTES:
                raise InputError(f"{path}: unpacks to over {limits.WORKBOOK_BYTES // 10**6} MB, the limit")
            if not any("workbook" in name for name in parts.namelist()):
                raise InputError(
                    f"{path}: a zip archive or an OpenDocument file; unpack it, or save it as xlsx"
                )
            page, header, first_row = _choose(path, _pages(file, parts), layout)
            merged = _merged_down(parts.read(page.written._worksheet_path))
        place = f"{path}, sheet {page.written.title!r}"
        if NO_RESULT in header.cells:
            raise _uncalculated(place, header.cells.index(NO_RESULT), header.end)

        def blocks(positions: list[int], needed: set[int]) -> Iterator[pl.DataFrame]:
            rows = _filled_down(page.rows(max(positions) + 1, header.end + 1), header.end + 1, merged)
            for row in range(header.end + 1, EXCEL_ROWS + 1, BLOCK_ROWS):
                with _reading(path):
                    block = list(itertools.islice(rows, BLOCK_ROWS))
                yield _with_results(place, text_block(block, positions, row), needed)
                if len(block) < BLOCK_ROWS:
                    return

        yield Sheet(place, header.cells, blocks, first_row=first_row)


class _Page(NamedTuple):
    """A worksheet twice, since openpyxl gives either its formulas or their saved results."""

    written: Any
    results: Any  # None where there are none to trust

    def rows(self, width: int, first: int) -> Iterator[list[str]]:
        views = [view for view in self if view is not None]
        for view in views:
            view.reset_dimensions()  # some programs write wrong ones
        for rows in zip(*(view.iter_rows(min_row=first, max_col=width) for view in views), strict=True):
            filled = max((at + 1 for at, cell in enumerate(rows[0]) if cell.value is not None), default=0)
            yield [
                _text(result if result.value is not None or result.data_type == "str" else written)
                for written, result in zip(rows[0][:filled], rows[-1], strict=False)
            ]


def _pages(file: BinaryIO, parts: zipfile.ZipFile) -> list[_Page]:
    def has(part: str, pattern: bytes) -> bool:
        return any(re.search(pattern, parts.read(name)) for name in parts.namelist() if part in name)

    def sheets(*, data_only: bool) -> Any:
        return openpyxl.load_workbook(file, read_only=True, data_only=data_only, keep_links=False).worksheets

    # Libraries save a formula with 0 for its result, and one of these settings.
    stale = has("workbook", rb'fullCalcOnLoad="(1|true)"|calcOnSave="(0|false)"')
    results = sheets(data_only=True) if not stale and has("sheet", rb"<(\w+:)?f[ >/]") else []
    return list(itertools.starmap(_Page, itertools.zip_longest(sheets(data_only=False), results)))


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions that it would not save
            yield
    except InputError:
        raise
    except Exception as error:  # openpyxl has no one error for a damaged file
        raise InputError(f"{path}: damaged, or not an xlsx workbook ({error})") from None


def _choose(path: Path, pages: list[_Page], layout: Layout) -> tuple[_Page, Header, list[str]]:
    choices = []
    for page in pages:
        rows = list(itertools.islice(page.rows(limits.COLUMNS, 1), HEADER_WITHIN_ROWS))
        header = find_header(rows, layout)
        required = min(header.score // REQUIRED_SCORE, sum(column.required for column in layout.columns))
        named = page.written.title.strip().lower().removesuffix("s") == layout.name.removesuffix("s")
        found, is_visible = header.score > 0, page.written.sheet_state == "visible"
        likeness = named and (found or bool(layout.names)), required, found, is_visible
        choices.append((likeness, page, header, [*rows, []][header.end]))
    rank = max(choice[0] for choice in choices)
    best = [choice[1:] for choice in choices if choice[0] == rank]
    if len(best) > 1 and rank[2] and rank[1] == sum(column.required for column in layout.columns):
        best = [choice for choice in best if _is_complete(choice[1], layout)] or best[:1]
        if len(best) > 1:
            titles = " and ".join(repr(page.written.title) for page, _, _ in best)
            raise InputError(f"{path}: the sheets {titles} could each be meant; name one {layout.name!r}")
    return best[0]


def _is_complete(header: Header, layout: Layout) -> bool:
    found = {
        column.name for column in layout.columns if replace(layout, columns=[column]).score(header.cells)
    }
    return not layout.either or any(found >= set(group) for group in layout.either)


def _merged_down(sheet_xml: bytes) -> dict[int, dict[int, int]]:
    """Merged cells, which openpyxl does not stream: by first row and position, the last row."""
    merged: dict[int, dict[int, int]] = {}
    for cells in re.findall(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"', sheet_xml):
        column, first, _, last = range_boundaries(cells.decode())
        merged.setdefault(first, {})[column - 1] = last
    return merged


def _filled_down(
    rows: Iterator[list[str]], first: int, merged: dict[int, dict[int, int]]
) -> Iterator[list[str]]:
    """The rows, with a merged cell's text in each of its rows that holds anything else."""
    spanning: dict[int, tuple[int, str]] = {}
    for number, row in enumerate(rows, first):
        spanning = {at: (last, text) for at, (last, text) in spanning.items() if last >= number}
        for at, (_, text) in spanning.items() if any(row) else ():
            row.extend([""] * (at + 1 - len(row)))
            row[at] = text
        spanning |= {at: (last, row[at]) for at, last in merged.get(number, {}).items() if at < len(row)}
        yield row


def _with_results(place: str, block: pl.DataFrame, needed: set[int]) -> pl.DataFrame:
    for position in sorted(needed):
        if (rows := block["row"].filter(block[str(position)] == NO_RESULT)).len():
            raise _uncalculated(place, position, rows[0])
    return block.with_columns(pl.exclude("row").replace(NO_RESULT, None))


def _uncalculated(place: str, position: int, row: int) -> InputError:
    return InputError(
        f"{place}, cell {get_column_letter(position + 1)}{row}: the formula has not been calculated, so it "
        "has no saved result; open the workbook in a spreadsheet and save it, or write values"
    )


def _text(cell: Any) -> str:
    if cell.data_type == "f":
        return NO_RESULT
    value = cell.value
    if isinstance(value, int | float) and cell.number_format.endswith("%"):
        return f"{100 * value:.14e}%"
    if isinstance(value, float):
        # An exponent marks the point as a decimal point, whatever the text cells around it use.
        text = str(int(value)) if value.is_integer() else repr(value)
        return f"{text}e0" if len(text.partition(".")[2]) == 3 and "e" not in text else text
    if isinstance(value, int) and set(cell.number_format) == {"0"}:
        return str(value).zfill(len(cell.number_format))  # 7 shown as 007
    return "" if value is None else str(value).strip()
