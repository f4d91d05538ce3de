"""Tables whose columns have types: Parquet files and data frames."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl

from offramp.errors import InputError
from offramp.readers.source import check_rows
from offramp.readers.tables.headers import Layout
from offramp.readers.tables.sheet import Sheet

BLOCK_ROWS = 2**20


@contextmanager
def open_parquet(path: Path, layout: Layout) -> Iterator[Sheet]:
    with path.open("rb") as file:
        file.seek(-4, 2)
        if file.read() != b"PAR1":
            raise InputError(
                f"{path}: the file is cut off. Is SUMO still running, or was it killed? Parquet has its "
                "index at the end, so not even the last complete time can be read"
            )
    try:
        frame = pl.scan_parquet(path.resolve(), glob=False, hive_partitioning=False)
        yield _sheet(str(path), frame, layout, 1)
    except pl.exceptions.DuplicateError:
        raise InputError(
            f"{path}: its columns lack distinct names, as under --output.column-header none"
        ) from None
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise InputError(f"{path}: the Parquet file is damaged ({str(error).splitlines()[0]})") from None


@contextmanager
def open_frame(frame: Any, layout: Layout) -> Iterator[Sheet]:
    """A polars or pandas frame. Its rows count from 0."""
    if hasattr(frame, "reset_index") and hasattr(frame, "columns"):
        if any(name is not None and name not in frame.columns for name in frame.index.names):
            frame = frame.reset_index()
        if frame.columns.has_duplicates:
            raise InputError(f"the {layout.name} data frame: two columns have the same name")
        frame = pl.DataFrame([_from_pandas(column).alias(str(name)) for name, column in frame.items()])
    if not isinstance(frame, pl.DataFrame | pl.LazyFrame):
        raise InputError(f"the {layout.name} must be a path or a data frame, not {type(frame).__name__}")
    yield _sheet(f"the {layout.name} data frame", frame.lazy(), layout, 0)


def _from_pandas(column: Any) -> pl.Series:
    """A pandas column in polars, without the pyarrow that polars' own conversion needs for text."""
    if column.dtype.kind in "iuf" and (values := column.to_numpy()).dtype.kind in "iuf":
        return pl.Series(values, nan_to_null=True)
    cells = zip(column, column.isna(), strict=True)
    texts = [None if gone else "|".join(map(str, c)) if isinstance(c, list) else str(c) for c, gone in cells]
    return pl.Series(texts, dtype=pl.String)


def _sheet(place: str, frame: pl.LazyFrame, layout: Layout, first_row: int) -> Sheet:
    schema = frame.collect_schema()
    rows = frame.select(pl.len()).collect().item()
    check_rows(place, rows, layout.max_rows)

    def cells(position: int, needed: bool) -> pl.Expr:
        column, kind = pl.nth(position), schema.dtypes()[position]
        if isinstance(kind, pl.List) and not kind.inner.is_nested():
            return column.cast(pl.List(pl.String)).list.join("|")
        if isinstance(kind, pl.Duration):
            return column.dt.total_microseconds() / 1e6
        if kind.is_nested() or kind in (pl.Object, pl.Binary):
            if not needed:
                return pl.repeat(None, pl.len(), dtype=pl.String)
            raise InputError(
                f"{place}, column {schema.names()[position]!r}: cannot read values of type {kind}"
            )
        return column if kind.is_numeric() else column.cast(pl.String)

    def blocks(positions: list[int], needed: set[int]) -> Iterator[pl.DataFrame]:
        chosen = frame.select(cells(at, at in needed).alias(str(at)) for at in positions)
        for start in range(0, rows, BLOCK_ROWS):
            yield chosen.slice(start, BLOCK_ROWS).collect().with_row_index("row", first_row + start)

    return Sheet(place, [name.strip() for name in schema], blocks)
