"""Devices, servers and the links between their zones, and an assignment of one to the other.

Each frame has the columns that its table has, under Offramp's names, and `row`, the place in the file.
"""

import zipfile
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from offramp.errors import InputError
from offramp.readers.factory import layouts
from offramp.readers.factory.amounts import shared_amounts
from offramp.readers.factory.devices import read_devices
from offramp.readers.factory.layouts import GPU_RUNTIME, GPU_SPEED, GPUS, RUNTIME, SPEED, SPEED_MIPS, WORK
from offramp.readers.factory.mismatches import (
    refuse_gpus_without_times,
    refuse_two_spellings,
    refuse_unpaired,
)
from offramp.readers.factory.prices import currency_of, prices_in
from offramp.readers.factory.runtimes import read_samples
from offramp.readers.factory.servers import read_servers
from offramp.readers.factory.table import FactoryTable, Unread, amount_column
from offramp.readers.source import Source, existing_file
from offramp.readers.tables.headers import Column, states_its_unit, units_in
from offramp.readers.tables.naming import ColumnNames
from offramp.readers.tables.table import InputTable, open_sheet, read_table

__all__ = [
    "FactoryTable",
    "FactoryTables",
    "amount_column",
    "check_workbook",
    "read_assignment",
    "read_factory",
    "read_links",
]

_NUMBER = r"(?i)^([+-]?[\d.,][\d., ]*(e[+-]?\d+)?\s*[a-z]{0,3}|inf)$"


@dataclass(frozen=True, eq=False)
class FactoryTables:
    devices: FactoryTable
    servers: FactoryTable
    amounts: dict[str, str]  # the unit of each further resource, by name
    currency: str | None
    runtimes: FactoryTable | None = None  # measured samples, whose means the devices' rows have


def read_factory(
    devices: Source,
    servers: Source,
    device_columns: ColumnNames = None,
    server_columns: ColumnNames = None,
    runtimes: "Source | None" = None,
) -> FactoryTables:
    """Both tables, with a column under `amount_column` for each amount that both state.

    Every row has `work_mi` and `speed_mips`, or else `runtime_s` and `speed`. Where the devices have
    `gpu_runtime_s`, every server has `gpus` and `gpu_speed`. The devices' `servers` is a list of names, null
    where any server will do.
    """
    samples = None if runtimes is None else read_samples(runtimes)
    unread_devices, unread_servers = _with_columns_of_work(
        Unread.open(devices, layouts.DEVICES, device_columns, *WORK, *RUNTIME),
        Unread.open(servers, layouts.SERVERS, server_columns, SPEED_MIPS),
        [] if samples is None else samples.rows.columns,
    )
    prices = prices_in(unread_servers)
    unread_servers = unread_servers.naming({price.position: price.column for price in prices})
    currency = currency_of([*(price.header for price in prices), *unread_servers.headed(layouts.TASK_PRICE)])
    device_headers = _spare_numbers(unread_devices, fewest=1)
    amounts = shared_amounts(
        device_headers, _spare_numbers(unread_servers, fewest=0) if device_headers else {}
    )
    device_table = read_devices(unread_devices, {one.name: one.device_position for one in amounts}, samples)
    server_table = read_servers(unread_servers, {one.name: one.server_position for one in amounts}, prices)
    refuse_unpaired(device_table.own.columns, server_table.own.columns)
    refuse_gpus_without_times(device_table, server_table)
    needs = (pl.col(amount_column(one.name)) * one.device_factor for one in amounts)
    return FactoryTables(
        replace(device_table, rows=device_table.rows.with_columns(needs)),
        server_table,
        {one.name: one.unit for one in amounts},
        currency,
        samples,
    )


def check_workbook(path: str | Path) -> None:
    """Refuse any file but a workbook, which alone can hold both the devices and the servers."""
    if not zipfile.is_zipfile(existing_file(path)):
        raise InputError(
            f"{path}: not a whole xlsx workbook; give one, or a devices table and a servers table"
        )


def read_links(source: Source) -> FactoryTable:
    """The links between zones. Rows with one name under `link` all have that link's `link_mbps`."""
    frame, table = read_table(source, layouts.LINKS, keep=True)
    again = ~frame.select(pl.struct("device_zone", "server_zone").is_first_distinct()).to_series()
    table.refuse(frame, "server_zone", again, "the link to {} is listed twice")
    return FactoryTable.of(_with_shared_speeds(frame, table) if "link" in frame.columns else frame, table)


def read_assignment(source: Source) -> pl.DataFrame:
    """Each device's `server` and `backup`, which are null where it has none."""
    frame, table = read_table(source, layouts.ASSIGNMENT, key="device")
    if "server" not in frame.columns:
        raise InputError(f"{table.sheet.place}: no column for server")
    return frame if "backup" in frame.columns else frame.with_columns(backup=pl.lit(None, pl.String))


def _with_columns_of_work(devices: Unread, servers: Unread, sampled: list[str]) -> tuple[Unread, Unread]:
    """Both tables with their columns of work: instructions and MIPS, or run times and relative speeds."""
    if devices.called(GPU_RUNTIME[0]) or "gpu_runtime_s" in sampled:
        servers = servers.plus(GPUS, GPU_SPEED)
    in_mips = [header for header in servers.called(SPEED_MIPS) if states_its_unit(header, SPEED_MIPS)]
    relative = {*servers.called(SPEED)} - {*in_mips}
    timed = ["--runtimes"] if "runtime_s" in sampled else devices.called(RUNTIME[0])
    if work := devices.called(WORK[0]):
        if timed and in_mips and relative and not sampled:
            raise InputError(
                f"{devices.place}: both {work[0]!r} and {timed[0]!r} could be the work; keep one"
            )
        if not timed and not in_mips and "speed" in map(str.lower, relative):
            raise InputError(
                f"{servers.place}: 'speed' states no unit, so it is a factor for measured run times, which "
                f"{work[0]!r} is not. Head it 'speed (MIPS)' if it is that; or give the devices' runtime_s"
            )
        if not timed or (in_mips and "runtime_s" not in sampled):
            return devices.plus(*WORK), servers.plus(SPEED_MIPS)
    elif not timed and GPUS not in servers.layout.columns:
        wanted = replace(devices.layout, either=(("runtime_s",), ("work_mi",)))
        return replace(devices, layout=wanted).plus(*WORK), servers
    if in_mips and not relative:
        if not timed:
            return devices.plus(*WORK), servers.plus(SPEED_MIPS)
        raise InputError(
            f"{servers.place}: {in_mips[0]!r} does not say how long a run time of {timed[0]!r} takes there. "
            "Give speed instead, which is one core's against the machine on which run times were measured; "
            "or give the devices' work_mi"
        )
    unused = [f"-={header}" for header in in_mips if header in servers.unnamed.values()]
    speed = replace(SPEED, required=bool(relative))  # in every row, and in a workbook's sheet, if at all
    return devices.plus(*RUNTIME), replace(servers, entries=(*servers.entries, *unused)).plus(speed)


def _with_shared_speeds(frame: pl.DataFrame, table: InputTable) -> pl.DataFrame:
    frame = frame.with_columns(pl.col("link").replace("NA", None))
    refuse_two_spellings("links", [frame["link"]])
    is_named = frame["link"].is_not_null()
    speeds = frame.get_column("link_mbps", default=pl.Series([None] * frame.height, dtype=pl.Float64))
    first = pl.col("speed").drop_nulls().first().over("link")
    shared = frame.with_columns(speed=speeds).select(first).to_series()
    cause = "{} is taken for the name of a shared link, which needs a speed under link_mbps"
    table.refuse(frame, "link", is_named & shared.is_null(), cause)
    cause = "the link {} has another speed in an earlier row; rows with one name are one link"
    table.refuse(frame, "link", is_named & (speeds != shared), cause)
    return frame.with_columns(link_mbps=shared.zip_with(is_named, speeds))


def _spare_numbers(unread: Unread, fewest: int) -> dict[int, str]:
    """By position, the headers that could be a further amount: of no known column, and above numbers."""

    def is_known(header: str, column: Column) -> bool:
        stated = units_in(header, column)
        return (
            stated is not None
            and column not in (layouts.CORES, GPUS)
            and not (stated and column.units and not states_its_unit(header, column))
        )

    spare = {
        at: header
        for at, header in unread.unnamed.items()
        if header != "row" and not any(is_known(header, column) for column in unread.layout.columns)
    }
    with open_sheet(unread.source, unread.layout.named(unread.entries)) as sheet:
        block = next(sheet.blocks(list(spare), set()), None) if spare else None
        if block is None:
            return spare
        texts = block.select(
            pl.all().cast(pl.String, strict=False).str.strip_chars().replace(["", "NA"], None)
        )
        cells = {at: texts[str(at)].drop_nulls() for at in spare}
    return {
        at: header
        for at, header in spare.items()
        if cells[at].str.contains(_NUMBER).sum() >= max(len(cells[at]) / 2, fewest)
    }
