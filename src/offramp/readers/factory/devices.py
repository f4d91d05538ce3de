"""The devices' table."""

from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from offramp.readers.factory import groups
from offramp.readers.factory.layouts import WORK
from offramp.readers.factory.runtimes import with_runtimes
from offramp.readers.factory.table import FactoryTable, Unread
from offramp.readers.tables.matching import IGNORING
from offramp.readers.tables.table import InputTable


def read_devices(unread: Unread, amounts: Mapping[str, int], samples: FactoryTable | None) -> FactoryTable:
    """The devices. `amounts` has the position of each further resource, and `samples` any run times."""
    frame, table = unread.read("device", amounts.values())
    frame = with_runtimes(
        frame, table, "work_mi" if WORK[0] in unread.layout.columns else "runtime_s", samples
    )
    if "fps" in frame.columns:
        frame = _with_frame_periods(frame, table)
    if {"rate_hz", "period_s"} <= {*frame.columns}:
        both = frame["rate_hz"].is_not_null() & frame["period_s"].is_not_null()
        table.refuse(
            frame, "period_s", both, "a device has a rate, if tasks come at random, or a period; not both"
        )
    if "servers" in frame.columns:
        names = pl.col("servers").str.split("|").list.eval(pl.element().str.strip_chars().replace("", None))
        names = names.list.drop_nulls()
        frame = frame.with_columns(pl.when(names.list.len() > 0).then(names))
    if "apart" in frame.columns:
        frame = groups.with_apart_groups(frame, table)
    devices = FactoryTable.of(groups.with_checked_triggers(frame, table), table, amounts)
    if line := groups.line_header(frame, table):
        triggers = groups.triggers_of_lines(table.kept[line], frame["period_s"])
        if triggers.is_not_null().any():
            rows, headers = devices.rows.with_columns(triggers), devices.headers | {"trigger": line}
            return replace(devices, rows=rows, headers=headers)
    return devices


def _with_frame_periods(frame: pl.DataFrame, table: InputTable) -> pl.DataFrame:
    """The devices with a period for each frame rate, since frames come evenly."""
    timings = pl.col("^(fps|rate_hz|period_s)$")
    twice = frame.select(pl.col("fps").is_not_null() & (pl.sum_horizontal(timings.is_not_null()) > 1))
    cause = f"the device also has a rate or a period; empty one of the cells, or {IGNORING}"
    table.refuse(frame, "fps", twice.to_series(), cause)
    return frame.with_columns(period_s=pl.coalesce(1 / pl.col("fps"), pl.col("^period_s$"))).drop("fps")
