"""Devices, servers and the links between their zones, and an assignment of one to the other.

Each frame has the columns that its table has, under Offramp's names, and `row`, the place in the file.
"""

import math
import zipfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from offramp.errors import InputError
from offramp.readers.catalogues import currency_in, same_currency
from offramp.readers.factory.amounts import months_in, shared_amounts
from offramp.readers.factory.layouts import ASSIGNMENT, CORES, DEVICES, LINKS, SERVERS
from offramp.readers.factory.mismatches import refuse_two_spellings, refuse_unpaired
from offramp.readers.source import Source, existing_file
from offramp.readers.tables.headers import Column, Layout, states_its_unit, units_in
from offramp.readers.tables.matching import IGNORING
from offramp.readers.tables.naming import ColumnNames, entries_of
from offramp.readers.tables.positions import check_metres, position_pairs
from offramp.readers.tables.table import InputTable, open_sheet, read_table

_NUMBER = r"(?i)^([+-]?[\d.,][\d., ]*(e[+-]?\d+)?\s*[a-z]{0,3}|inf)$"
_NO_GROUP = r"(?i)^([-–]|n/?a|none|no)$"
_SCHEDULINGS = dict.fromkeys(("shared", "ps", "processorsharing"), "shared")
_SCHEDULINGS |= dict.fromkeys(("fifo", "fcfs", "firstcome", "firstcomefirstserved"), "fifo")


@dataclass(frozen=True, eq=False)
class FactoryTable:
    rows: pl.DataFrame
    own: pl.DataFrame  # the columns that Offramp does not know, as text, row for row
    headers: dict[str, str]  # the user's, by Offramp's names
    factors: dict[str, float]  # from the user's units to Offramp's


@dataclass(frozen=True, eq=False)
class FactoryTables:
    devices: FactoryTable
    servers: FactoryTable
    amounts: dict[str, str]  # the unit of each further resource, by name
    currency: str | None


def amount_column(name: str) -> str:
    return f"amount of {name}"


def read_factory(
    devices: Source, servers: Source, device_columns: ColumnNames = None, server_columns: ColumnNames = None
) -> FactoryTables:
    """Both tables, with a column under `amount_column` for each amount that both state.

    The devices' `servers` is a list of names, null where any server will do.
    """
    device_headers = _spare_numbers(devices, DEVICES.named(device_columns), fewest=1)
    server_headers = (
        _spare_numbers(servers, SERVERS.named(server_columns), fewest=0) if device_headers else {}
    )
    amounts = shared_amounts(device_headers, server_headers)
    device_table = _devices(devices, device_columns, {one.name: one.device_position for one in amounts})
    server_table = _servers(servers, server_columns, {one.name: one.server_position for one in amounts})
    refuse_unpaired(device_table.own.columns, server_table.own.columns)
    needs = (pl.col(amount_column(one.name)) * one.device_factor for one in amounts)
    headers = [server_table.headers.get(price, "") for price in ("price_per_month", "price_per_s")]
    currencies = [currency for header in headers if (currency := currency_in(header))]
    if len(currencies) > 1 and not same_currency(*currencies):
        raise InputError(
            f"the servers' {headers[0]!r} and {headers[1]!r} are in different currencies: use one"
        )
    return FactoryTables(
        replace(device_table, rows=device_table.rows.with_columns(needs)),
        server_table,
        {one.name: one.unit for one in amounts},
        currencies[0] if currencies else None,
    )


def check_workbook(path: str | Path) -> None:
    """Only a workbook can hold both the devices and the servers."""
    if not zipfile.is_zipfile(existing_file(path)):
        raise InputError(
            f"{path}: not a whole xlsx workbook; give one, or a devices table and a servers table"
        )


def read_links(source: Source) -> FactoryTable:
    frame, table = read_table(source, LINKS, keep=True)
    again = ~frame.select(pl.struct("device_zone", "server_zone").is_first_distinct()).to_series()
    table.refuse(frame, "server_zone", again, "the link to {} is listed twice")
    return _table(frame, table)


def read_assignment(source: Source) -> pl.DataFrame:
    """`server` and `backup` are null for a device that has none."""
    frame, table = read_table(source, ASSIGNMENT, key="device")
    if "server" not in frame.columns:
        raise InputError(f"{table.sheet.place}: no column for server")
    return frame if "backup" in frame.columns else frame.with_columns(backup=pl.lit(None, pl.String))


def _devices(source: Source, columns: ColumnNames, amounts: dict[str, int]) -> FactoryTable:
    frame, table = _read_placed(source, DEVICES, "device", entries_of(columns), amounts)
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
        frame = frame.with_columns(pl.when(~pl.col("apart").str.contains(_NO_GROUP)).then("apart"))
        refuse_two_spellings("keep-apart groups", [frame["apart"]])
    return _table(frame, table, amounts)


def _servers(source: Source, columns: ColumnNames, amounts: dict[str, int]) -> FactoryTable:
    with open_sheet(source, layout := SERVERS.named(columns)) as sheet:
        monthly = {
            at: months
            for at, header in _unnamed(sheet.headers, layout).items()
            if (months := months_in(header))
        }
        if len(monthly) > 1:
            one, other, *_ = (sheet.headers[at] for at in monthly)
            raise InputError(
                f"{sheet.place}: both {one!r} and {other!r} could be the price; keep one, or {IGNORING}"
            )
    named = [*entries_of(columns), *(f"price_per_month={at + 1}" for at in monthly)]
    frame, table = _read_placed(source, SERVERS, "server", named, amounts)
    for months in monthly.values():
        frame = frame.with_columns(pl.col("price_per_month") / months)
    for index, name in enumerate(amounts):
        empty = frame[f"amount{index}"].is_null()
        table.refuse(
            frame, f"amount{index}", empty, "the cell is empty; write 0 for none, or inf for no limit"
        )
        if units_in(name, CORES) is not None and "cores" not in frame.columns:
            frame = frame.with_columns(
                cores=pl.col(f"amount{index}").replace(math.inf, 1).floor().clip(1).cast(int)
            )
    if "scheduling" in frame.columns:
        words = frame["scheduling"].str.normalize("NFKC").str.to_lowercase().str.replace_all(r"[\W_]", "")
        known = words.replace_strict(_SCHEDULINGS, default=None, return_dtype=pl.String)
        unknown = known.is_null() & ~words.is_in(["", "na"]).fill_null(True)
        table.refuse(frame, "scheduling", unknown, "{} is neither shared nor fifo")
        frame = frame.with_columns(known)
    return _table(frame, table, amounts)


def _read_placed(
    source: Source, layout: Layout, key: str, named: Sequence[str], amounts: dict[str, int]
) -> tuple[pl.DataFrame, InputTable]:
    """The amounts, given with their positions, are read as `amount0` and so on."""
    further = [
        Column(f"amount{index}", f"amount{index}", high=math.inf if key == "server" else 1e15)
        for index in range(len(amounts))
    ]
    named = [*named, *(f"amount{index}={at + 1}" for index, at in enumerate(amounts.values()))]
    frame, table = read_table(
        source, replace(layout, columns=(*layout.columns, *further)), key=key, columns=named, keep=True
    )
    for pair in position_pairs(table.sheet.place, table.matches):
        for one, other in (pair, pair[::-1]):
            table.refuse(frame, one, frame[one].is_null() & frame[other].is_not_null(), "the cell is empty")
    if "x_m" in frame.columns:
        check_metres(frame, table)
    return frame, table


def _table(frame: pl.DataFrame, table: InputTable, amounts: Iterable[str] = ()) -> FactoryTable:
    names = {f"amount{index}": amount_column(name) for index, name in enumerate(amounts)}
    return FactoryTable(
        frame.rename(names),
        table.kept,
        {name: match.header for name, match in table.matches.items()},
        {name: match.factor or 1 for name, match in table.matches.items()},
    )


def _unnamed(headers: Sequence[str], layout: Layout) -> dict[int, str]:
    """By position, the headers that the user has neither named nor marked as ignored."""
    named = {at for name in layout.names for at in name.positions_in(headers)}
    return {
        at: header for at, header in enumerate(headers) if header and at not in named and header[0] != "#"
    }


def _spare_numbers(source: Source, layout: Layout, fewest: int) -> dict[int, str]:
    """By position, the headers that could be a further amount: of no known column, and above numbers."""

    def is_known(header: str, column: Column) -> bool:
        stated = units_in(header, column)
        return (
            stated is not None
            and column is not CORES
            and not (stated and column.units and not states_its_unit(header, column))
        )

    with open_sheet(source, layout) as sheet:
        spare = {
            at: header
            for at, header in _unnamed(sheet.headers, layout).items()
            if header != "row"
            and not months_in(header)
            and not any(is_known(header, column) for column in layout.columns)
        }
        block = next(sheet.blocks(list(spare), set()), None) if spare else None
        if block is None:
            return spare
        cells = {
            at: block[str(at)]
            .cast(pl.String, strict=False)
            .str.strip_chars()
            .replace(["", "NA"], None)
            .drop_nulls()
            for at in spare
        }
    return {
        at: header
        for at, header in spare.items()
        if cells[at].str.contains(_NUMBER).sum() >= max(len(cells[at]) / 2, fewest)
    }
