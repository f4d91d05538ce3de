"""A file of tasks, in place of generated ones."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from offramp.errors import InputError, tell
from offramp.readers import limits
from offramp.readers.own_columns import with_own
from offramp.readers.source import Source
from offramp.readers.tables import elsewhere, units
from offramp.readers.tables.headers import Column, Layout
from offramp.readers.tables.naming import ColumnNames
from offramp.readers.tables.table import InputTable, read_table

_COLUMNS = (
    Column(
        "time_s",
        "(arrival|release|start|generation|creation)?time|arrival t|timestamp",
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
        high=limits.TASK_MB,
        if_beyond=f" MB. {units.IS_IT_RIGHT}",
        required=True,
        above_low=True,
    ),
    Column(
        "cycles",
        "(required|total)?(cpu)?cycles(required)?",
        units=units.CYCLES,
        needs_unit=False,
        above_low=True,
        high=1e18,
    ),
    Column("cycles_per_bit", "(cpu)?cyclesperbit", above_low=True, high=1e9),
    Column(
        "deadline_s",
        "(task|relative)?deadline|ddl|max(imum)?(delay|latency)",
        units=units.SECONDS,
        above_low=True,
        high=math.inf,
        resembles="deadlines?|due|timeout|time limit|sla|(latency|delay) (budget|limit|bound|req[a-z]*)",
    ),
    Column("class", "(task)?class(name)?", "text"),
)
TASKS = Layout(
    "tasks",
    _COLUMNS,
    limits.TASK_ROWS,
    misplaced=elsewhere.all_but(_COLUMNS),
    either=(("cycles",), ("cycles_per_bit",)),
    named_with="tasks.columns",
)
_BESIDE_GRAPHS = replace(
    TASKS,
    columns=[replace(column, required=False) if column.name == "size_mb" else column for column in _COLUMNS],
    either=(),
)


class TaskTable(NamedTuple):
    rows: pl.DataFrame  # time_s, vehicle, size_mb, cycles, deadline_s, class, and `row` in the file
    ignored: list[str]


def read_tasks(
    source: Source,
    columns: ColumnNames = None,
    has_graph: Callable[[str | None], bool] | None = None,
    features: Sequence[str] = (),
) -> TaskTable:
    """The tasks in file order. A task without a deadline has inf, and one without a class null.

    A task whose class `has_graph` needs no size or work, and is given none.
    """
    tasks, table = read_table(
        source, with_own(_BESIDE_GRAPHS if has_graph else TASKS, features), columns=columns
    )
    work = (
        "cycles_per_bit" if "cycles_per_bit" in tasks.columns and "cycles" not in tasks.columns else "cycles"
    )
    if has_graph:
        tasks = _beside_graphs(tasks, table, ("size_mb", work), has_graph)
    table.refuse_empty(tasks, work)
    if work == "cycles":
        table.matches.pop("cycles_per_bit", None)
    else:
        tasks = tasks.with_columns(cycles=pl.col(work) * pl.col("size_mb") * 8e6)
    deadline_s = pl.col("deadline_s").fill_null(math.inf)
    absent = {"deadline_s": pl.lit(math.inf), "class": pl.lit(None, pl.String)}
    tasks = tasks.with_columns(**{name: cells for name, cells in absent.items() if name not in tasks.columns})
    rows = tasks.select("time_s", "vehicle", "size_mb", "cycles", deadline_s, "class", "row")
    return TaskTable(rows.with_columns(tasks.select(features)), table.ignored)


def _beside_graphs(
    tasks: pl.DataFrame, table: InputTable, amounts: tuple[str, str], has_graph: Callable[[str | None], bool]
) -> pl.DataFrame:
    classes = tasks.get_column("class", default=pl.repeat(None, len(tasks), dtype=pl.String, eager=True))
    is_whole = classes.is_in([name for name in classes.unique() if not has_graph(name)], nulls_equal=True)
    replaced = []
    for name in amounts:
        if name in tasks.columns:
            table.refuse_empty(tasks, name, is_whole)
            replaced += [table.matches[name].header] * tasks[name].filter(~is_whole).is_not_null().any()
        elif is_whole.any():
            row = tasks["row"].filter(is_whole)[0]
            raise InputError(f"{table.sheet.place}, row {row}: a task with no graph needs the column {name}")
        cells = pl.when(is_whole).then(name).otherwise(0.0) if name in tasks.columns else pl.lit(0.0)
        tasks = tasks.with_columns(cells.alias(name))
    if replaced:
        tell(f"{table.sheet.place}: where a task has a graph, that replaces its {' and '.join(replaced)}")
    return tasks
