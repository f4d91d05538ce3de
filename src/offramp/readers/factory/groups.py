"""Devices that belong together: those to be kept apart, and those that one trigger fires."""

import difflib
import re

import polars as pl

from offramp.errors import InputError
from offramp.readers.factory.mismatches import refuse_two_spellings
from offramp.readers.tables.headers import letters_of
from offramp.readers.tables.matching import IGNORING
from offramp.readers.tables.table import InputTable

_NO_GROUP = r"(?i)^([-–]|n/?a|none|no)$"
_LINE = r"(production|assembly)?line(id|name)?"


def with_apart_groups(frame: pl.DataFrame, table: InputTable) -> pl.DataFrame:
    """The devices with `apart` as the name of a group. A cell may instead name the device's partner."""
    frame = frame.with_columns(_group("apart"))
    refuse_two_spellings("keep-apart groups", [frame["apart"]])
    cells, names = frame["apart"], frame["device"]
    is_alone = cells.is_not_null() & cells.is_unique() & (~cells.is_in(names.implode()) | (cells == names))
    cause = "no other device is in the group {} or has that name, so it keeps nothing apart"
    if is_alone.sum() != 1 or _could_be_a_slip(frame, is_alone):
        table.refuse(frame, "apart", is_alone, f"{cause}; correct it, or empty the cell")
    return frame.with_columns(_partners_as_groups(frame, table))


def lone_groups(devices: pl.DataFrame) -> list[str]:
    """The keep-apart groups that have one device, which a result must name as having no effect."""
    groups = devices.get_column("apart", default=pl.Series(dtype=pl.String)).drop_nulls()
    return groups.filter(groups.is_unique()).to_list()


def _could_be_a_slip(frame: pl.DataFrame, is_alone: pl.Series) -> bool:
    """Whether a group of one is the only group, or is named like another group or a device."""
    others, lone = frame.filter(~is_alone), frame["apart"].filter(is_alone).item()
    groups = others["apart"].drop_nulls().unique()
    names = pl.concat([groups, others["device"]]).str.to_lowercase()
    return groups.is_empty() or bool(difflib.get_close_matches(lone.lower(), names, 1))


def _partners_as_groups(frame: pl.DataFrame, table: InputTable) -> pl.Series:
    """Each device's group. One that others name joins theirs, and two that name each other are one."""
    cells = dict(frame.select("device", "apart").iter_rows())
    sizes = dict(frame["apart"].drop_nulls().value_counts().iter_rows())
    # Devices 1 to 4 in the groups 1 and 2: names that are all groups in their own right name no partners.
    if all(size > 1 for size in sizes.values()) and any(name.isdecimal() for name in sizes):
        return frame["apart"]
    groups, chained = dict(cells), []
    for partner in sizes.keys() & cells.keys():
        if (named := cells[partner]) in (None, partner):
            groups[partner] = partner
        elif sizes[partner] == sizes[named] == 1 and cells.get(named) == partner:
            groups[partner] = min(partner, named)
        elif sizes[partner] == 1:
            chained.append(partner)
    table.refuse(
        frame,
        "apart",
        frame["apart"].is_in(chained),
        "{} is a device that is itself kept apart from another; "
        "give all the devices that must not share a server one group name",
    )
    return pl.Series("apart", groups.values(), pl.String)


def line_header(frame: pl.DataFrame, table: InputTable) -> str | None:
    """The header of production lines, where they stand in for triggers."""
    lines = (header for header in table.kept.columns if re.fullmatch(_LINE, letters_of(header).lower()))
    line = next((header for header in lines if header[0] != "#"), None)
    if line is None or "trigger" in frame.columns or "period_s" not in frame.columns:
        return None
    if "offset_s" in frame.columns:
        raise InputError(
            f"{table.sheet.place}: {table.matches['offset_s'].header!r} could count from a trigger of each "
            f"{line!r}, or on one clock for the whole plant. For the first, head {line!r} 'trigger'; "
            f"for the second, {IGNORING}"
        )
    return line


def triggers_of_lines(lines: pl.Series, period_s: pl.Series) -> pl.Series:
    """Each device's trigger, where those of a line that have one period fire together."""
    frame = pl.DataFrame({"line": lines, "period_s": period_s.round_sig_figs(12)}).with_columns(
        _group("line")
    )
    name = pl.format("{} every {} s", "line", pl.col("period_s").cast(pl.String).str.strip_suffix(".0"))
    triggers = frame.select(trigger=name).to_series()
    return triggers.set(triggers.is_unique(), None)


def with_checked_triggers(frame: pl.DataFrame, table: InputTable) -> pl.DataFrame:
    """The devices, of which only periodic ones may have a trigger or offset. A trigger has one period."""
    period_s = frame.get_column("period_s", default=pl.Series([None] * frame.height, dtype=pl.Float64))
    if "trigger" in frame.columns:
        frame = frame.with_columns(_group("trigger"))
        refuse_two_spellings("triggers", [frame["trigger"]])
    for name, what in (("trigger", "a trigger"), ("offset_s", "an offset")):
        if name in frame.columns:
            unperiodic = frame[name].is_not_null() & period_s.is_null()
            cause = f"a device with {what} needs period_s, the time between its tasks, in place of a rate"
            table.refuse(frame, name, unperiodic, cause)
    if {"trigger", "period_s"} <= {*frame.columns}:
        fired = frame.drop_nulls("trigger").with_columns(first=pl.col("period_s").first().over("trigger"))
        if (other := fired.filter(pl.col("period_s") != pl.col("first"))).height:
            row, trigger, first_s, other_s = other.select("row", "trigger", "first", "period_s").row(0)
            raise InputError(
                f"{table.sheet.place}, row {row}: the trigger {trigger!r} has two periods, {first_s:.12g} s "
                f"and {other_s:.12g} s; give its devices one period, or each period a trigger of its own"
            )
    return frame


def _group(name: str) -> pl.Expr:
    return pl.when(~pl.col(name).str.contains(_NO_GROUP)).then(name)
