"""The report as one offline page, and its charts as files."""

import base64
import gzip
import json
import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2

from offramp.errors import printable
from offramp.report import cells, style
from offramp.report.content import Chart, Figure, Report, Table
from offramp.report.downloads import Downloads, Files

FORMATS = {"pdf": "PDF", "svg": "SVG", "csv": "CSV", "tex": "LaTeX"}
FOLDED_ROWS = 18  # a longer table opens with so many, and has a search box
TITLE_LETTERS = 54  # on a line of a saved figure's title
_COMPACT: dict[str, Any] = {"separators": (",", ":"), "allow_nan": False}


def _packed(content: bytes) -> str:
    return base64.b64encode(gzip.compress(content, compresslevel=6, mtime=0)).decode()


def _packed_json(value: Any) -> str:
    return _packed(json.dumps(value, **_COMPACT).encode())


def _all_rows(table: Table) -> dict[str, Any]:
    rows = zip(*(column.cells for column in cells.columns(table, table.frame.height)), strict=True)
    return {"rows": list(rows), "best": sorted(table.best)}


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("offramp.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals |= {"cells": cells, "formats": FORMATS, "folded_rows": FOLDED_ROWS, "zip": zip}
_templates.filters |= {"printable": printable, "packed": _packed, "packed_json": _packed_json}
_templates.filters |= {"all_rows": _all_rows, "for_page": lambda chart: style.without(chart, style.FILE_ONLY)}
_templates.tests["figure"] = lambda item: isinstance(item, Figure)
_templates.policies["json.dumps_kwargs"] = _COMPACT


def notebook_view(answer: str, tables: Sequence[Table], notices: Sequence[str] = ()) -> str:
    return _templates.get_template("notebook.html").render(answer=answer, tables=tables, notices=notices)


def write_report(folder: Path, report: Report) -> None:
    """Write report.html and figures/. The page offers the files that are already in `folder`."""
    from offramp.report.drawing import drawn, vega_script

    figures = [item for section in report.sections for item in section.items if isinstance(item, Figure)]
    drawings = iter(drawn([_for_paper(figure) for figure in figures if not figure.interactive]))
    downloads = Downloads(folder)
    figure_files: Files = {}

    def with_files(item: Figure | Table, untitled: str) -> tuple[Figure | Table, Files]:
        if isinstance(item, Table):
            return item, downloads.of_table(item, (item.title or untitled).lower())
        files = {} if item.interactive else downloads.named(item.name, next(drawings))
        figure_files.update(files)
        return item, files

    headline, *more = re.split(r"(?<=\.) (?=[A-Z])", report.answer, maxsplit=1)
    page = _templates.get_template("report.html").render(
        report=report,
        headline=headline,
        more=more,
        opening=[with_files(table, "main table") for table in report.tables],
        body=[(part, [with_files(item, part.title) for item in part.items]) for part in report.sections],
        data_files=downloads.of_folder(),
        settings=list(_flattened(report.record["settings"])),
        vega=vega_script() if figures else "",
    )
    (folder / "figures").mkdir(exist_ok=True)
    for name, content in figure_files.items():
        (folder / "figures" / name).write_bytes(content)
    (folder / "report.html").write_text(page, encoding="utf-8", errors="backslashreplace")


def _for_paper(figure: Figure) -> Chart:
    """The chart as it is saved. A caption replaces its title, so only one that could be mistaken has one."""
    chart = style.without(figure.chart, style.PAGE_ONLY)
    title = {"text": textwrap.wrap(printable(figure.heading), TITLE_LETTERS)}
    return chart | {"title": title} if figure.subject else chart


def _flattened(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{key}.")
        elif isinstance(value, str | Path):
            yield f"{prefix}{key}", str(value)
        elif value is not None:
            yield f"{prefix}{key}", json.dumps(value, default=str, ensure_ascii=False)
