"""Devices, servers and an assignment of one to the other.

Each frame has the columns that its table has, under Offramp's names, and `row`, the place in the file.
"""

import zipfile
from pathlib import Path

import polars as pl

from offramp.errors import InputError
from offramp.readers import limits
from offramp.readers.source import Source, existing_file
from offramp.readers.tables import units
from offramp.readers.tables.headers import Column, Layout
from offramp.readers.tables.positions import POSITIONS, RANGE, check_metres, position_pairs
from offramp.readers.tables.table import read_table

_NEEDED = "(requirements?|required|req|needed|need|demand|capacity|size)?"
_DEVICE = Column(
    "device",
    "device(id|no|number)? id devicename name (machine|sensor)(id)? task(id)?",
    "text",
    required=True,
)
_RAM = Column(
    "ram_gb",
    f"(device|server|required|min|minimum|total|installed)?(ram|memory|mem){_NEEDED}",
    units=units.GIGABYTES,
    resembles="ram|memory|mem",
)

_RATE = Column(
    "rate_hz",
    "(task|arrival|request)?rate|(task|arrival|request)frequency frequency tasks|requests",
    units=units.HERTZ,
    resembles="rate|hz|freq|frequency|period|interval|arrivals?",
)
_DEADLINE = Column(
    "deadline_s",
    "(task)?deadline|max(imum)?(delay|latency)|latencylimit",
    units=units.SECONDS,
    above_low=True,
    resembles="deadlines?|latency|delay|due|timeout|time limit|max time|response time|sla|qos",
)
_MAX_LOAD = Column(
    "max_load",
    "max(imum)?(cpu)?(load|utili[sz]ation)|loadlimit",
    units=units.SHARE,
    needs_unit=False,
    above_low=True,
    high=1,
    resembles="load|util|utili[sz]ation",
)
_MAX_DEVICES = Column(
    "max_devices",
    "max(imum)?(numberof)?devices|devicelimit",
    "whole",
    resembles="devices|max dev[a-z]*|device (count|cap|max)|slots|capacity|clients|connections|users",
)

DEVICES = Layout(
    "devices",
    (
        _DEVICE,
        Column(
            "data_mb",
            "(device|task|input)?data(size|volume)? (task|input)?size",
            units=units.MEGABYTES,
            required=True,
        ),
        Column(
            "work_mi",
            f"(device|task)?(work|workload|completion|comput(e|ation)|instructions){_NEEDED} (task)?length",
            units=units.MEGA_INSTRUCTIONS,
            required=True,
        ),
        Column(
            "link_mbps",
            "(link|network|uplink|upload)(speed|rate|bandwidth) link|uplink|bandwidth|datarate network",
            units=units.MEGABITS_PER_SECOND,
            required=True,
            above_low=True,
        ),
        _RAM,
        _RATE,
        _DEADLINE,
        Column(
            "servers",
            "(allowed|permitted|eligible)?servers(allowed)?|placement",
            "text",
            resembles="servers?|allowed|placement",
        ),
        *POSITIONS,
    ),
    limits.DEVICE_ROWS,
    misplaced=(_MAX_LOAD, _MAX_DEVICES, RANGE),
)

SERVERS = Layout(
    "servers",
    (
        Column(
            "server", "server(id|no|number)? id servername name (host|node)(id|name)?", "text", required=True
        ),
        Column(
            "speed_mips",
            "(server)?(cpu|processing)?speed (cpu|processingpower)?",
            units=units.MIPS,
            required=True,
            above_low=True,
        ),
        Column(
            "price_per_s",
            "(server)?(price|cost)",
            units=units.PER_SECOND,
            resembles="prices?|costs?|tariff|fees?|hourly",
        ),
        _RAM,
        _MAX_LOAD,
        _MAX_DEVICES,
        RANGE,
        *POSITIONS,
    ),
    limits.SERVER_ROWS,
    misplaced=(_DEADLINE,),
)

ASSIGNMENT = Layout(
    "assignment", (_DEVICE, Column("server", "(assigned)?server(id|name)?", "text")), limits.DEVICE_ROWS
)


def read_devices(source: Source) -> pl.DataFrame:
    """`servers` is a list of names, null where any server will do."""
    devices = _read_placed(source, DEVICES, "device")
    if "servers" not in devices.columns:
        return devices
    names = pl.col("servers").str.split("|").list.eval(pl.element().str.strip_chars().replace("", None))
    names = names.list.drop_nulls()
    return devices.with_columns(pl.when(names.list.len() > 0).then(names))


def read_servers(source: Source) -> pl.DataFrame:
    return _read_placed(source, SERVERS, "server")


def read_workbook(path: str | Path) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The devices and the servers, from two sheets of one workbook."""
    if not zipfile.is_zipfile(existing_file(path)):
        raise InputError(
            f"{path}: not a whole xlsx workbook; give one, or a devices table and a servers table"
        )
    return read_devices(path), read_servers(path)


def read_assignment(source: Source) -> pl.DataFrame:
    """`server` is null for a device that has none."""
    frame, table = read_table(source, ASSIGNMENT, key="device")
    if "server" not in frame.columns:
        raise InputError(f"{table.sheet.place}: no column for server")
    return frame


def _read_placed(source: Source, layout: Layout, key: str) -> pl.DataFrame:
    frame, table = read_table(source, layout, key=key)
    for pair in position_pairs(table.sheet.place, table.matches):
        for one, other in (pair, pair[::-1]):
            table.refuse(frame, one, frame[one].is_null() & frame[other].is_not_null(), "the cell is empty")
    if "x_m" in frame.columns:
        check_metres(frame, table)
    return frame
