"""CSV and its kin, streamed."""

import csv
import io
import itertools
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

import polars as pl

from offramp.errors import InputError
from offramp.readers import limits
from offramp.readers.source import BLOCK_BYTES, CutOffError, check_rows, open_text
from offramp.readers.tables.formats.sumo import is_sumo
from offramp.readers.tables.headers import Layout
from offramp.readers.tables.sheet import (
    HEADER_WITHIN_ROWS,
    Header,
    Sheet,
    find_header,
    text_block,
    usual_width,
)

SPACES = "spaces"


@contextmanager
def open_delimited(path: Path, layout: Layout) -> Iterator[Sheet]:
    with open_text(path, layout.max_bytes) as (text, stream):
        top = list(itertools.islice(_lines(path, text), HEADER_WITHIN_ROWS))
        split_by, header, first_row, lines_used = _find_header(path, top, layout)
        headers, separator = header.cells, "\t" if split_by == SPACES else split_by
        sumo = is_sumo(headers)
        max_lines = max(layout.max_rows, limits.TRACE_ROWS)

        def blocks(positions: list[int], _: set[int]) -> Iterator[pl.DataFrame]:
            row, chunk = header.end + 1, "".join(top[lines_used:])
            while chunk := chunk + text.read(BLOCK_BYTES) + next(_lines(path, text), ""):
                chunk = _tabbed(chunk) if split_by == SPACES else chunk
                if (sumo and _ends_in_mid_row(chunk, separator, len(headers))) or stream.cut_off:
                    stream.cut_off, chunk = True, chunk[: chunk.rfind("\n") + 1]
                check_rows(path, row - header.end - 1 + chunk.count("\n"), max_lines, stream.share_read)
                # SUMO's own rows overrun its header where persons and vehicles have different attributes.
                wanted = [*positions] if sumo else [*positions, len(headers)]
                wanted += [len(headers) - 1] if split_by == SPACES and len(headers) - 1 not in wanted else []
                if '"' in chunk or not separator.isascii():
                    block = text_block(_quoted_rows(path, chunk, text, separator, row), wanted, row)
                else:
                    block = _plain_block(chunk, separator, wanted, row)
                if split_by == SPACES:
                    _check_full(path, block, len(headers))
                yield block if sumo else _without_overrun(path, block, len(headers))
                row, chunk = row + block.height, ""
            if stream.cut_off:
                raise CutOffError(f"{path}: the file is cut off")

        any_locale = split_by not in (",", SPACES) and not sumo
        yield Sheet(str(path), headers, blocks, lambda: stream.share_read, any_locale, first_row)


def _tabbed(text: str) -> str:
    """Columns that are lined up with spaces, split by tabs instead."""
    trimmed = pl.Series([text]).str.replace_all(r"(?m)^[ \t]+|[ \t]+$", "")
    return str(trimmed.str.replace_all(r"[ \t]+", "\t").item())


def _check_full(path: Path, block: pl.DataFrame, width: int) -> None:
    """Refuse a short row. Between spaces an empty cell leaves no sign, and would shift those after it."""
    short = block.filter(pl.col(str(width - 1)).is_null() & pl.any_horizontal(pl.exclude("row") != ""))
    if short.height:
        raise InputError(
            f"{path}, row {short['row'][0]}: fewer cells than the header's {width}; where spaces split the "
            "cells, none may be empty or hold a space"
        )


def _lines(path: Path, text: TextIO) -> Iterator[str]:
    while line := text.readline(limits.LINE_BYTES):
        if len(line) == limits.LINE_BYTES:
            raise InputError(f"{path}: a line is longer than the limit of {limits.LINE_BYTES:,} characters")
        yield line


def _reader(lines: Any, separator: str, *, strict: bool) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ", strict=strict)


def _find_header(path: Path, top: list[str], layout: Layout) -> tuple[str, Header, list[str], int]:
    """The separator and header that give most of the layout's columns; the next row; the lines above it."""
    if not any(line.strip() for line in top):
        raise InputError(f"{path}: blank lines only (as SUMO writes under --output.column-header none)")
    if "\0" in top[0]:
        raise InputError(f"{path}: not CSV, xlsx or Parquet, or else UTF-16 without a byte-order mark")
    marks = re.findall(r'^(?:timestep_)?time([^\w"\n])', top[0])
    sumos_choice = [mark for mark in marks if mark != " " or is_sumo(top[0].split())]
    choices: list[tuple[tuple[int, bool], str, Header, list[str], int]] = []
    # Without a header, the first that splits the rows wins: commas may be decimal, and times hold spaces.
    for separator in [*sumos_choice, "\t", ";", "|", ",", SPACES]:
        if separator == SPACES and any(splits for (_, splits), *_ in choices):
            break
        if separator not in (",", SPACES) and not any(separator in line for line in top):
            continue
        lines = io.StringIO(_tabbed("".join(top))).readlines() if separator == SPACES else top
        rows, ends = zip(*_top_rows(lines, "\t" if separator == SPACES else separator), strict=True)
        header = find_header(rows, layout)
        if separator == SPACES and any(header.cells):  # as in "# time (s) x y"
            words = re.sub(r"^[#%]\t", "", "\t".join(header.cells))
            header = header._replace(cells=re.sub(r"\t(?=[(\[])", " ", words).split("\t"))
        first_row = rows[header.end] if header.end < len(rows) else []
        # A known header is split at spaces only if that finds more columns: one column's names hold spaces.
        splits = usual_width(rows) > 1 and not (separator == SPACES and header.score)
        choices.append(((header.score, splits), separator, header, first_row, (0, *ends)[header.end]))
    _, separator, header, first_row, lines_used = max(choices, key=lambda choice: choice[0])
    if len(header.cells) == limits.COLUMNS:
        raise InputError(f"{path}: a table must have fewer than {limits.COLUMNS:,} columns")
    return separator, header, first_row, lines_used


def _top_rows(top: list[str], separator: str) -> list[tuple[list[str], int]]:
    """Each row, and the line on which it ends: a header may be wrapped within its cell."""
    rows = []
    reader = _reader((line[:50_000] for line in top), separator, strict=False)
    with suppress(csv.Error):  # an open quote, which is reported once the separator is known
        for row in reader:
            rows.append(([cell.strip() for cell in row[: limits.COLUMNS]], reader.line_num))
    return rows or [([], 0)]


def _ends_in_mid_row(chunk: str, separator: str, width: int) -> bool:
    """Whether the last line lacks cells, or some of the decimals that SUMO gives every number of a column."""
    if chunk.endswith("\n"):
        return False
    before, last = (line.split(separator) for line in ("\n" + chunk).rsplit("\n", 2)[-2:])
    decimals = [len(cells[-1].partition(".")[2]) for cells in (before, last)]
    return len(last) < width or (decimals[1] < decimals[0] and any(last[-2:]))


def _plain_block(chunk: str, separator: str, positions: list[int], first_row: int) -> pl.DataFrame:
    width = max(positions) + 1
    # A header of our own fixes the width, whatever the first row holds.
    header = separator.join(f"c{position}" for position in range(width))
    block = pl.read_csv(
        f"{header}\n{chunk}".encode(),
        separator=separator,
        quote_char=None,
        infer_schema=False,
        truncate_ragged_lines=True,
        columns=sorted(set(positions)),
    )
    return block.rename(lambda name: name[1:]).with_row_index("row", first_row)


def _quoted_rows(path: Path, chunk: str, rest: TextIO, separator: str, row: int) -> Iterator[list[str]]:
    """A chunk's rows, read on if it ends in a quoted cell. polars is faster, but wrong on stray quotes."""
    lines = io.StringIO(chunk)
    reader = _reader(itertools.chain(lines, _lines(path, rest)), separator, strict=True)
    try:
        while lines.tell() < len(chunk):
            yield next(reader)
            row += 1
    except csv.Error as error:
        raise InputError(f"{path}, row {row}: a quote is not closed where its cell ends ({error})") from None


def _without_overrun(path: Path, block: pl.DataFrame, width: int) -> pl.DataFrame:
    overrun = block.filter(pl.col(str(width)).str.strip_chars() != "")
    if overrun.height:
        raise InputError(
            f"{path}, row {overrun['row'][0]}: more cells than the header's {width}; "
            "a cell that holds the separator needs quotes, and R's write.table needs row.names = FALSE"
        )
    return block.drop(str(width))
