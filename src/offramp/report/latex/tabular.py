"""A table as LaTeX that needs only booktabs, and fits an A4 page."""

import math
from collections.abc import Collection, Iterator, Sequence

from offramp.report.cells import columns, one_line
from offramp.report.content import Table
from offramp.report.latex.fitting import BOLD, GAP_EM, FittedColumn, fitted, mean_and_interval
from offramp.report.latex.text import LETTER_OR_CODE, escaped, set_width_em, words_of

NORMAL_LINES, SMALL_LINES = 32, 38  # of one tabular's body in each font, since no page can break inside it
LINE_FILL = 0.8  # the share of a line that wrapped text fills, about


def as_latex(table: Table, rows: int | None = None) -> str:
    """All the rows, or the first `rows` and a line that counts the rest."""
    shown = columns(table, rows or table.frame.height)
    count = len(shown[0].cells) if shown else 0
    panels, is_small = fitted(shown, table.keys, table.best)
    most_lines = SMALL_LINES if is_small else NORMAL_LINES
    tabulars = [
        _tabular(panel, rows, table.best)
        for panel in panels
        for rows in _pages(panel, most_lines, table.best)
    ]
    more = table.frame.height - count
    notes = [rf"\dots{{}} and {more:,} more rows"] if more else []
    if table.footnote:
        notes.append(rf"{{\footnotesize\raggedright {_breakable(one_line(table.footnote))}\par}}")
    body = "%\n\\par\\medskip\n".join(rf"\noindent{{}}{part}" for part in [*tabulars, *notes])
    style = r"\footnotesize" * is_small + rf"\frenchspacing\setlength{{\tabcolsep}}{{{GAP_EM / 2}em}}"
    macros = [LETTER_OR_CODE] if r"\letterorcode" in body else []
    return "\n".join([r"% Needs \usepackage{booktabs}.", *macros, f"{{{style}%", f"{body}}}", ""])


def _pages(panel: Sequence[FittedColumn], most_lines: int, bold_rows: Collection[int]) -> Iterator[range]:
    """The rows, in runs that each fit a page."""
    start, lines, count = 0, 0, len(panel[0].shown.cells) if panel else 0
    for row in range(count):
        height = max(_lines(column, row, row in bold_rows) for column in panel)
        if lines + height > most_lines and row > start:
            yield range(start, row)
            start, lines = row, 0
        lines += height
    yield range(start, count)


def _lines(column: FittedColumn, row: int, is_bold: bool) -> int:
    cell = column.shown.cells[row]
    if column.shown.numeric:
        return len(mean_and_interval(cell)) if column.cells_em > column.width_em else 1
    cell_em = set_width_em(cell) * (BOLD if is_bold else 1)
    return math.ceil(cell_em / column.width_em / LINE_FILL) if cell_em > column.width_em else 1


def _tabular(panel: Sequence[FittedColumn], rows: range, bold_rows: Collection[int]) -> str:
    alignment = "".join("r" if column.shown.numeric else "l" for column in panel)
    head = " & ".join(map(_heading, panel)) + r" \\"
    body = [" & ".join(_cell(column, row, row in bold_rows) for column in panel) + r" \\" for row in rows]
    start = rf"\begin{{tabular}}{{@{{}}{alignment}@{{}}}}"
    return "\n".join([start, r"\toprule", head, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"])


def _heading(column: FittedColumn) -> str:
    heading = column.shown.heading
    fits = set_width_em(heading) <= column.width_em
    return escaped(heading) if fits else _paragraph(column, _breakable(heading), "b")


def _cell(column: FittedColumn, row: int, is_bold: bool) -> str:
    cell = column.shown.cells[row]
    if _lines(column, row, is_bold) == 1:
        return rf"\textbf{{{escaped(cell)}}}" if is_bold else escaped(cell)
    text = r"\\".join(map(escaped, mean_and_interval(cell))) if column.shown.numeric else _breakable(cell)
    return _paragraph(column, r"\bfseries " * is_bold + text, "t")  # inside, since a bold em is wider


def _paragraph(column: FittedColumn, text: str, baseline: str) -> str:
    ragged = r"\raggedleft" if column.shown.numeric else r"\raggedright"
    return rf"\parbox[{baseline}]{{{column.width_em:.2f}em}}{{{ragged}\strut {text}\strut}}"


def _breakable(plain: str) -> str:
    words = [escaped(word) + ("" if word[-1].isspace() else r"\allowbreak{}") for word in words_of(plain)]
    return "".join(words).removesuffix(r"\allowbreak{}")
