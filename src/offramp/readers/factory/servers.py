"""The servers' table."""

import math
from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from offramp.errors import InputError
from offramp.readers.factory.layouts import CORES, GPUS
from offramp.readers.factory.prices import Price, with_prices
from offramp.readers.factory.table import FactoryTable, Unread
from offramp.readers.tables.headers import units_in
from offramp.readers.tables.table import FLAGS, InputTable

_SCHEDULINGS = dict.fromkeys(("shared", "ps", "processorsharing"), "shared")
_SCHEDULINGS |= dict.fromkeys(("fifo", "fcfs", "firstcome", "firstcomefirstserved"), "fifo")


def read_servers(unread: Unread, amounts: Mapping[str, int], prices: list[Price]) -> FactoryTable:
    """The servers. `amounts` has the position of each further resource, and `unread` names the `prices`."""
    frame, table = unread.read("server", amounts.values())
    expected = {column.name for column in unread.layout.columns}
    for index, name in enumerate(amounts):
        held = frame[f"amount{index}"]
        table.refuse(
            frame, held.name, held.is_null(), "the cell is empty; write 0 for none, or inf for no limit"
        )
        for column in (CORES, GPUS):  # an amount, and also how many tasks run at once
            if units_in(name, column) is not None and column.name in expected - {*frame.columns}:
                whole = held.replace(math.inf, 1).floor().clip(column.low).cast(int)
                frame = frame.with_columns(whole.alias(column.name))
    if "speed" in expected - {*frame.columns}:
        frame = frame.with_columns(speed=1.0)
    if "gpus" in expected:
        frame = _with_gpus(frame, table)
    if "scheduling" in frame.columns:
        frame = _with_scheduling(frame, table)
    if "owned" in frame.columns:
        frame = _with_owned(frame, table)
    servers = FactoryTable.of(with_prices(frame, prices, unread.place), table, amounts)
    return replace(servers, headers=servers.headers | {price.name: price.header for price in prices})


def _with_gpus(frame: pl.DataFrame, table: InputTable) -> pl.DataFrame:
    if "gpus" not in frame.columns:
        raise InputError(
            f"{table.sheet.place}: the devices have a time on the GPU, so add a column gpus, "
            "with the number that each server has"
        )
    frame = frame.with_columns(pl.col("gpus").fill_null(0))
    if "gpu_speed" not in frame.columns:
        return frame.with_columns(gpu_speed=1.0)
    has_gpus, has_speed = frame["gpus"] > 0, frame["gpu_speed"].fill_null(0) > 0
    table.refuse(frame, "gpu_speed", has_gpus & ~has_speed, "a server with GPUs needs their speed, above 0")
    return frame.with_columns(gpu_speed=pl.when(has_gpus).then("gpu_speed").otherwise(1.0))


def _with_scheduling(frame: pl.DataFrame, table: InputTable) -> pl.DataFrame:
    words = frame["scheduling"].str.normalize("NFKC").str.to_lowercase().str.replace_all(r"[\W_]", "")
    known = words.replace_strict(_SCHEDULINGS, default=None, return_dtype=pl.String)
    unknown = known.is_null() & ~words.is_in(["", "na"]).fill_null(True)
    table.refuse(frame, "scheduling", unknown, "{} is neither shared nor fifo")
    return frame.with_columns(known)


def _with_owned(frame: pl.DataFrame, table: InputTable) -> pl.DataFrame:
    """The servers with `owned` as a number, which is part of `count`. A yes is all of a row's servers."""
    count = frame.get_column("count", default=pl.Series([None] * frame.height, dtype=pl.Int64))
    words = frame["owned"].replace("NA", None).fill_null("0").str.to_lowercase()
    flags = words.replace_strict(FLAGS, default=None, return_dtype=pl.Boolean)
    numbers = words.str.extract(r"^(\d{1,9})([.,]0{1,2})?$").cast(pl.Int64)
    owned = numbers.fill_null(flags.cast(pl.Int64) * count.fill_null(1))
    table.refuse(frame, "owned", owned.is_null(), "{} is not a whole number of servers")
    table.refuse(
        frame, "owned", owned > count, "{} is more than the count, which includes those that are owned"
    )
    if (owned > 1).any():
        frame = frame.with_columns(count=count.fill_null(owned.set(owned <= 1, None)))
    return frame.with_columns(owned=owned)
