"""The report as one offline page that holds its own downloads, and its charts as files."""

import base64
import gzip
import io
import itertools
import json
import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jinja2

from offramp.errors import printable
from offramp.report import tables
from offramp.report.content import Chart, Figure, Section, Table
from offramp.report.latex import as_latex

MAX_OFFERED_BYTES = 2_000_000  # a larger file of the folder is only named
NAME_BYTES = 120
FORMATS = {"pdf": "PDF", "svg": "SVG", "csv": "CSV", "tex": "LaTeX"}
_COMPACT: dict[str, Any] = {"separators": (",", ":"), "allow_nan": False}


def _packed(content: bytes) -> str:
    return base64.b64encode(gzip.compress(content, compresslevel=6, mtime=0)).decode()


def _packed_json(value: Any) -> str:
    return _packed(json.dumps(value, **_COMPACT).encode())


def _rows(table: Table) -> list[tuple[str, ...]]:
    return list(zip(*(column.cells for column in tables.columns(table, table.frame.height)), strict=True))


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("offramp.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals |= {"shown_as": tables, "formats": FORMATS, "zip": zip}
_templates.filters |= {"printable": printable, "packed": _packed, "packed_json": _packed_json, "rows": _rows}
_templates.tests["figure"] = lambda item: isinstance(item, Figure)
_templates.policies["json.dumps_kwargs"] = _COMPACT


def notebook_view(answer: str, shown: Sequence[Table], notices: Sequence[str] = ()) -> str:
    return _templates.get_template("notebook.html").render(answer=answer, tables=shown, notices=notices)


def write_report(
    folder: Path,
    title: str,
    answer: str,
    shown: Sequence[Table],
    sections: Sequence[Section],
    record: Mapping[str, Any],
    notices: Sequence[str] = (),
) -> None:
    """Write report.html and figures/. The page offers the CSV files in `folder`; `record` is run.json's."""
    from offramp.report.drawing import drawn, vega_script

    charts = [item for section in sections for item in section.items if isinstance(item, Figure)]
    drawings, names = iter(drawn([_titled(chart) for chart in charts if not chart.interactive])), _Names()
    figures: dict[str, bytes] = {}

    def with_files(item: Figure | Table, untitled: str) -> tuple[Figure | Table, str, dict[str, bytes]]:
        if isinstance(item, Table):
            return item, names.take((item.title or untitled).lower()), _table_files(item)
        name, files = names.take(item.name), {} if item.interactive else next(drawings)
        figures.update({f"{name}.{suffix}": content for suffix, content in files.items()})
        return item, name, files

    body = [(section, [with_files(item, section.title) for item in section.items]) for section in sections]
    headline, *more = re.split(r"(?<=\.) (?=[A-Z])", answer, maxsplit=1)
    page = _templates.get_template("report.html").render(
        title=title,
        headline=headline,
        more=more,
        notices=notices,
        opening=[with_files(table, "main table") for table in shown],
        body=body,
        data_files={
            path.name: path.read_bytes() if path.stat().st_size <= MAX_OFFERED_BYTES else None
            for path in sorted(folder.glob("*.csv"))
        },
        command=record["command"],
        stand_ins=record.get("stand_ins", []),
        settings=list(_flattened(record["settings"])),
        versions=record["versions"],
        vega=vega_script() if charts else "",
    )
    (folder / "figures").mkdir(exist_ok=True)
    for name, content in figures.items():
        (folder / "figures" / name).write_bytes(content)
    (folder / "report.html").write_text(page, encoding="utf-8", errors="backslashreplace")


@dataclass
class _Names:
    """File names that any system takes, and that differ even where case does not count."""

    taken: set[str] = field(default_factory=set)

    def take(self, text: str) -> str:
        safe = re.sub(r"[^\w.]+", "-", text).encode()[:NAME_BYTES].decode(errors="ignore").strip("-.")
        options = itertools.chain([safe or "item"], (f"{safe}-{number}" for number in itertools.count(2)))
        name = next(option for option in options if option.casefold() not in self.taken)
        self.taken.add(name.casefold())
        return name


def _titled(figure: Figure) -> Chart:
    """A paper's caption takes the place of a title, so only a figure that could be mistaken has one."""
    if not figure.subject:
        return figure.chart
    title = {"text": textwrap.wrap(printable(figure.heading), 60), "anchor": "start", "fontSize": 11}
    return figure.chart | {"title": title | {"fontWeight": "normal"}}


def _table_files(table: Table) -> dict[str, bytes]:
    tables.write_csv(table.frame, csv := io.BytesIO())
    return {"csv": csv.getvalue(), "tex": as_latex(table, tables.PAGE_ROWS).encode(errors="backslashreplace")}


def _flattened(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{key}.")
        elif value is not None:
            shown = (
                value if isinstance(value, str | Path) else json.dumps(value, default=str, ensure_ascii=False)
            )
            yield f"{prefix}{key}", str(shown)
