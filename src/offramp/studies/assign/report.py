"""An assignment with the tables and the page that present it."""

from offramp.readers.factory.groups import lone_groups
from offramp.report.content import Section, Table
from offramp.studies.assign import shown_tables
from offramp.studies.assign.result import CheckedAssignment


class AssignResult(CheckedAssignment):
    @property
    def remarks(self) -> list[str]:
        lone = lone_groups(self.case.factory.devices) if self.case.factory else []
        notes = (f"The group {group!r} has one device, so it keeps nothing apart." for group in lone)
        return [*super().remarks, *notes]

    def tables(self) -> list[Table]:
        return shown_tables.terminal_tables(self)

    def page_tables(self) -> list[Table]:
        return shown_tables.page_tables(self)

    def sections(self) -> list[Section]:
        from offramp.studies.assign.sections import sections

        return sections(self)
