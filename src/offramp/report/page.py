"""The report as one offline page, and its charts as files."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2

from offramp.errors import printable
from offramp.report.content import Figure, Section, Table
from offramp.report.tables import columns, footnote

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("offramp.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals |= {"columns": columns, "footnote": footnote, "zip": zip}
_templates.filters["printable"] = printable
_templates.tests["figure"] = lambda item: isinstance(item, Figure)
_templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}


def notebook_view(answer: str, tables: Sequence[Table]) -> str:
    return _templates.get_template("notebook.html").render(answer=answer, tables=tables)


def write_report(
    folder: Path,
    title: str,
    answer: str,
    tables: Sequence[Table],
    sections: Sequence[Section],
    record: Mapping[str, Any],
) -> None:
    """Write report.html and figures/ into an empty folder. `record` is that of run.json."""
    import vl_convert

    figures = [item for section in sections for item in section.items if isinstance(item, Figure)]
    (folder / "figures").mkdir()
    for figure in figures:
        if not figure.interactive:
            name = re.sub(r"[^\w-]+", "-", figure.name)
            svg = vl_convert.vegalite_to_svg(figure.chart, allowed_base_urls=[])
            (folder / "figures" / f"{name}.svg").write_text(svg, encoding="utf-8")
            (folder / "figures" / f"{name}.pdf").write_bytes(vl_convert.svg_to_pdf(svg))
    headline, *more = re.split(r"(?<=\.) (?=[A-Z])", answer, maxsplit=1)
    page = _templates.get_template("report.html").render(
        title=title,
        headline=headline,
        more=more,
        tables=tables,
        sections=sections,
        command=record["command"],
        settings=list(_flattened(record["settings"])),
        versions=record["versions"],
        vega=vl_convert.javascript_bundle() if figures else "",  # type: ignore[call-arg]
    )
    (folder / "report.html").write_text(page, encoding="utf-8", errors="backslashreplace")


def _flattened(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{key}.")
        elif value is not None:
            shown = (
                value if isinstance(value, str | Path) else json.dumps(value, default=str, ensure_ascii=False)
            )
            yield f"{prefix}{key}", str(shown)
