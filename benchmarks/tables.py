"""Tables in the pages of docs/results/, each between the comments `<!-- NAME -->` and `<!-- end -->`.

The table `module.function` is what that function yields, given the data folder: a dictionary for each row,
from heading to cell, and a string for each paragraph below them.
"""

import pkgutil
import re
import sys
from collections.abc import Iterable
from pathlib import Path

from benchmarks.harness import IS_QUICK, Row

PAGES = Path(__file__).parents[1] / "docs" / "results"


def markdown(parts: list[Row | str]) -> str:
    rows = [part for part in parts if isinstance(part, dict)]
    headings = list(dict.fromkeys(heading for row in rows for heading in row))
    lines = [headings, ["---"] * len(headings), *([row.get(key, "") for key in headings] for row in rows)]
    table = "\n".join(f"| {' | '.join(map(str, cells))} |" for cells in lines)
    return "\n\n".join([*([table] if rows else []), *(part for part in parts if isinstance(part, str))])


def publish(name: str, parts: Iterable[Row | str], pages: Path = PAGES) -> None:
    """Print the table, and put it in its page. Without its data it is empty, and the page stays as it is."""
    place = re.compile(rf"(<!-- {re.escape(name)} -->\n).*?(<!-- end -->)", re.DOTALL)
    (page,) = (page for page in pages.glob("*.md") if place.search(page.read_text("utf-8")))
    measured = []
    try:
        for part in parts:
            measured.append(part)  # so that what precedes a failure is still printed
    finally:
        print(text := markdown(measured), flush=True)
    if not text:
        print("Skipped, since its data is not in the data folder.")
    elif not IS_QUICK:
        page.write_text(
            place.sub(lambda found: f"{found[1]}\n{text}\n\n{found[2]}", page.read_text("utf-8")), "utf-8"
        )


if __name__ == "__main__":
    _, table, data = sys.argv
    publish(table, pkgutil.resolve_name(f"benchmarks.{table}")(Path(data)))
