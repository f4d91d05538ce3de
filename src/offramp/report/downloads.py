"""The files that a page carries, so that it can be sent alone."""

import io
import itertools
import re
from collections.abc import Mapping
from pathlib import Path

from offramp.report.cells import PAGE_ROWS, without_noise
from offramp.report.content import Table
from offramp.report.latex import as_latex
from offramp.report.tables import write_csv

MAX_OFFERED_BYTES = 2_000_000  # a larger file of the folder is only named, unless it is a table's
NAME_BYTES = 120
Files = dict[str, bytes]  # contents by file name


class Downloads:
    """Names files so that any system takes them, and so that one name always means one content."""

    def __init__(self, folder: Path) -> None:
        self._saved = {path.name: path for path in sorted(folder.iterdir()) if path.is_file()}
        self._taken = {name.casefold() for name in self._saved}

    def of_folder(self) -> dict[str, bytes | None]:
        """The result's own files, with None for one that is too large."""
        return {
            name: path.read_bytes() if path.stat().st_size <= MAX_OFFERED_BYTES else None
            for name, path in self._saved.items()
        }

    def of_table(self, table: Table, label: str) -> Files:
        latex = {"tex": as_latex(table, PAGE_ROWS).encode(errors="backslashreplace")}
        if table.file in self._saved:  # an empty table has no file
            return {table.file: self._saved[table.file].read_bytes()} | self.named(label, latex)
        write_csv(without_noise(table.frame, table.keys), csv := io.BytesIO())
        return self.named(label, {"csv": csv.getvalue()} | latex)

    def named(self, label: str, by_suffix: Mapping[str, bytes]) -> Files:
        """The contents under names that differ from all others, even where case does not count."""
        safe = re.sub(r"[^\w.]+", "-", label).encode()[:NAME_BYTES].decode(errors="ignore").strip("-.")
        stems = itertools.chain([safe or "item"], (f"{safe}-{number}" for number in itertools.count(2)))
        options = ({f"{stem}.{suffix}": content for suffix, content in by_suffix.items()} for stem in stems)
        files = next(files for files in options if self._taken.isdisjoint(map(str.casefold, files)))
        self._taken.update(map(str.casefold, files))
        return files
