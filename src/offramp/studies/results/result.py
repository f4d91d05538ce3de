"""What every study returns: an answer that prints well and saves as a report."""

import platform
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from offramp import __version__
from offramp.errors import printable, tell
from offramp.report.content import Report, Section, Table
from offramp.report.latex import as_latex
from offramp.report.tables import as_text, write_csv
from offramp.studies.results.out_folder import fill_folder
from offramp.studies.results.rerun import Rerun

LIBRARIES = ("numpy", "numba", "scipy", "polars", "jax", "optax", "highspy")


class Result(ABC):
    """A study's answer. A subclass gives the abstract members, and overrides any of the others."""

    @property
    def title(self) -> str:
        """What the page is about."""
        return "Results"

    @property
    @abstractmethod
    def answer(self) -> str:
        """The finding, in a sentence or two."""

    @property
    @abstractmethod
    def summary(self) -> pl.DataFrame:
        """The main figures. The interval of a column `x` is in `x_low` and `x_high`."""

    @abstractmethod
    def to_json(self) -> dict[str, Any]:
        """What `--json` prints."""

    @abstractmethod
    def rerun(self) -> Rerun:
        """The command and settings that give this result."""

    @property
    def ignored(self) -> Mapping[str, Sequence[str]]:
        """The columns that were not used, for each of the user's tables that has any."""
        return {}

    @property
    def terms(self) -> str | None:
        """A note on where the policies did not meet on equal terms; None if they did."""
        return None

    @property
    def remarks(self) -> Sequence[str]:
        """Sentences that a reader needs beside the answer."""
        return [terms] if (terms := self.terms) else []

    @property
    def assumptions(self) -> Sequence[str]:
        """Sentences on what was assumed, such as the radio."""
        return []

    def tables(self) -> Sequence[Table]:
        """What is shown with the answer, everywhere. The first is also summary.tex."""
        return [Table(self.summary)]

    def page_tables(self) -> Sequence[Table]:
        """The tables that open the page, where those differ. Unlike a terminal, it has room for all rows."""
        return self.tables()

    def sections(self) -> Sequence[Section]:
        """The report's body. Called only on saving."""
        return []

    def csv_files(self) -> Mapping[str, pl.DataFrame]:
        """Further tables to save, by file name."""
        return {}

    def text_files(self) -> Mapping[str, str]:
        """Further files to save, by name."""
        return {}

    def __str__(self) -> str:
        return "\n\n".join([*map(as_text, self.tables()), *map(printable, [*self._notices(), self.answer])])

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        from offramp.report.page import notebook_view

        return notebook_view(self.answer, self.tables(), self._notices())

    def save(self, folder: str | Path, *, overwrite: bool = False) -> None:
        """Write report.html, summary.csv, summary.tex, run.json, figures/ and any further tables.

        `overwrite` replaces an earlier run's files, and never any others.
        """
        from importlib.metadata import version

        from offramp.report.page import write_report

        rerun = self.rerun()
        versions = {"offramp": __version__, "python": platform.python_version()}
        record = rerun.record() | {"versions": versions | {name: version(name) for name in LIBRARIES}}
        faults: list[BaseException] = []

        def write(draft: Path) -> None:
            tables, notices = list(self.page_tables()), self._notices()
            tables[:1] = [replace(table, footnote=self.terms or "") for table in tables[:1]]
            latex = as_latex(tables[0] if tables else Table(self.summary))
            (draft / "summary.tex").write_text(latex, encoding="utf-8")
            for name, frame in {"summary.csv": self.summary, **self.csv_files()}.items():
                write_csv(frame, draft / name)
            for name, text in self.text_files().items():
                (draft / name).write_text(text, encoding="utf-8")
            report = Report(self.title, self.answer, tables, [], record, notices)
            try:
                write_report(draft, replace(report, sections=self.sections()))
            except OSError:
                raise  # the disk's fault: the folder stays as it was
            except (Exception, pl.exceptions.PanicException) as fault:  # the tables may have taken hours
                faults.append(fault)
                notice = f"The figures could not be made: {fault}"
                write_report(draft, replace(report, notices=[*notices, notice]))

        fill_folder(Path(folder), write, record, map(Path, rerun.inputs), overwrite)
        for fault in faults:
            tell(f"the tables are saved in {folder}, but the figures could not be made")
            raise fault

    def _notices(self) -> list[str]:
        unused = "; ".join(f"{', '.join(columns)} (in {table})" for table, columns in self.ignored.items())
        return [*self.assumptions, *self.remarks, *([f"Columns not used: {unused}."] if unused else [])]
