"""A file of tasks, in place of generated ones."""

import polars as pl

from offramp.readers import limits
from offramp.readers.source import Source
from offramp.readers.tables import units
from offramp.readers.tables.headers import Column, Layout
from offramp.readers.tables.table import read_table

TASKS = Layout(
    "tasks",
    (
        Column(
            "time_s",
            "(arrival|release|start)?time|arrival t|timestamp",
            units=units.SECONDS,
            required=True,
            needs_unit=False,
            high=1e9,
        ),
        Column("vehicle", "(vehicle|veh|car)(id|name)?", "text", required=True),
        Column(
            "size_mb",
            "(task|data|input)?(data)?size|(input)?data|input",
            units=units.MEGABYTES,
            required=True,
            above_low=True,
        ),
        Column(
            "cycles",
            "(required|total)?(cpu)?cycles(required)?",
            units=units.CYCLES,
            required=True,
            needs_unit=False,
            above_low=True,
            high=1e18,
        ),
        Column(
            "deadline_s", "deadline|max(delay|latency)", units=units.SECONDS, required=True, above_low=True
        ),
    ),
    limits.TASK_ROWS,
)


def read_tasks(source: Source) -> pl.DataFrame:
    """time_s, vehicle, size_mb, cycles and deadline_s in file order, and `row`, the place in the file."""
    return read_table(source, TASKS)[0]
