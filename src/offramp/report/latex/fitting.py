"""Column widths with which a table fits the text of an A4 article, at any of that class's font sizes.

Scaling would need another package, and would make wide tables unreadable. So a table that is too wide is set
in a smaller font, then with its headings, intervals and text on several lines, and last as several panels.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from offramp.report.cells import ShownColumn
from offramp.report.latex.text import set_width_em, words_of

NORMAL_LINE_EM, SMALL_LINE_EM = 32.5, 38.5  # \textwidth, in the normal font and in \footnotesize
GAP_EM = 0.8  # between columns
BOLD = 1.16  # times as wide
PROSE_EM = 8.0  # text is not wrapped to less
KEYS_SHARE = 0.55  # of the line; panels repeat the rows' numbers in place of keys that are wider


@dataclass
class FittedColumn:
    shown: ShownColumn
    cells_em: float  # the widest cell, on one line
    width_em: float


class Layout(NamedTuple):
    panels: list[list[FittedColumn]]  # each starts with the columns that name a row
    is_small: bool


def fitted(shown: Sequence[ShownColumn], keys: int, bold_rows: Collection[int]) -> Layout:
    narrowest = [_narrowest(column, bold_rows) for column in shown]
    unwrapped = [FittedColumn(one.shown, one.cells_em, _unwrapped_em(one)) for one in narrowest]
    if total_em(unwrapped) <= NORMAL_LINE_EM:
        return Layout([unwrapped], is_small=False)
    repeated, rest = narrowest[:keys], narrowest[keys:]
    if total_em(narrowest) > SMALL_LINE_EM and total_em(repeated) > KEYS_SHARE * SMALL_LINE_EM:
        numbers = ShownColumn("Row", [str(row + 1) for row in range(len(shown[0].cells))], numeric=True)
        repeated, rest = [_narrowest(numbers, bold_rows)], narrowest
    panels = [[*repeated]]
    for column in rest:
        if total_em([*panels[-1], column]) > SMALL_LINE_EM and len(panels[-1]) > len(repeated):
            panels.append([*repeated])
        panels[-1].append(column)
    return Layout(list(map(_widened, panels)), is_small=True)


def total_em(panel: Sequence[FittedColumn]) -> float:
    return sum(column.width_em + GAP_EM for column in panel) - GAP_EM


def mean_and_interval(figure: str) -> list[str]:
    """The lines of a figure in a narrow column: its mean with any unit, and any interval."""
    parts = re.fullmatch(r"(\S+) (± \S+|\[.*\])(.*)", figure)
    return [parts[1] + parts[3], parts[2]] if parts else [figure]


def _narrowest(column: ShownColumn, bold_rows: Collection[int]) -> FittedColumn:
    pieces_of = mean_and_interval if column.numeric else words_of
    cells = {(cell, BOLD if row in bold_rows else 1.0) for row, cell in enumerate(column.cells)}
    cells_em = max((weight * set_width_em(cell) for cell, weight in cells), default=0.0)
    pieces_em = [weight * set_width_em(piece) for cell, weight in cells for piece in pieces_of(cell)]
    pieces_em += [set_width_em(word.strip()) for word in words_of(column.heading)]
    prose_em = 0.0 if column.numeric else min(cells_em, PROSE_EM)
    return FittedColumn(column, cells_em, max([prose_em, *pieces_em]))


def _unwrapped_em(column: FittedColumn) -> float:
    return max(column.cells_em, set_width_em(column.shown.heading))


def _widened(narrowest: Sequence[FittedColumn]) -> list[FittedColumn]:
    """The panel with its spare room given to the text, then the figures, then the headings."""
    panel = [FittedColumn(one.shown, one.cells_em, one.width_em) for one in narrowest]

    def widen(wanted_em: list[float], *, only_fully: bool = False) -> None:
        lacks_em = [max(0.0, wanted - one.width_em) for one, wanted in zip(panel, wanted_em, strict=True)]
        share = min(1.0, max(0.0, SMALL_LINE_EM - total_em(panel)) / (sum(lacks_em) or 1))
        if share == 1 or not only_fully:
            for one, wanted, lack_em in zip(panel, wanted_em, lacks_em, strict=True):
                one.width_em = max(one.width_em, wanted) if share == 1 else one.width_em + share * lack_em

    widen([0 if one.shown.numeric else one.cells_em for one in panel])
    widen([one.cells_em for one in panel], only_fully=True)
    widen(list(map(_unwrapped_em, panel)))
    return panel
