"""What every file format gives: a header, and the cells beneath it in blocks."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from offramp.readers.tables.headers import Layout

HEADER_WITHIN_ROWS = 100


@dataclass(frozen=True)
class Sheet:
    """`blocks(positions)` yields frames of `row`, as the user sees it, and a column per position."""

    place: str
    headers: list[str]
    blocks: Callable[[list[int]], Iterator[pl.DataFrame]]
    share_read: Callable[[], float] = lambda: 1.0
    any_locale: bool = False  # as where cells are split by ";": 1.234 may be over a thousand


def header_row(rows: Sequence[Sequence[str]], layout: Layout) -> tuple[int, int]:
    """The score and index of the row that is most like a header, past any titles."""
    scores = [(layout.score(row), any(row)) for row in rows] or [(0, False)]
    return max(scores)[0], scores.index(max(scores))


def text_block(rows: Iterable[Sequence[str | None]], positions: list[int], first_row: int) -> pl.DataFrame:
    """Rows of any length as a block."""
    cells = pl.Series(list(rows), dtype=pl.List(pl.String))
    columns = {str(position): cells.list.get(position, null_on_oob=True) for position in positions}
    return pl.DataFrame(columns).with_row_index("row", first_row)
