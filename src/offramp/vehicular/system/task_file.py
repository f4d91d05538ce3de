"""What any task file settles: the names of vehicles and classes, and the tasks themselves."""

from typing import Any

import numpy as np
import polars as pl

from offramp.engine.records import INSTANT_S
from offramp.errors import InputError
from offramp.readers.source import name_of
from offramp.structs.layout import records
from offramp.vehicular.scenario.keys import MAX_CLASSES, Scenario
from offramp.vehicular.world.records import FileTask


def highway_names(scenario: Scenario, tasks: pl.DataFrame | None) -> list[str]:
    """The names of a built-in road's vehicles. A task file's come first, whatever it calls them."""
    count = scenario.traffic.vehicles
    named = [] if tasks is None else sorted(tasks["vehicle"].unique(), key=lambda name: (len(name), name))
    if len(named) > count:
        raise InputError(
            f"{name_of(scenario.tasks.file)}: names {len(named)} vehicles, but traffic.vehicles is {count}"
        )
    return list(dict.fromkeys([*named, *map(str, range(count))]))[:count]


def class_names(scenario: Scenario, tasks: pl.DataFrame | None) -> list[str | None]:
    """The scenario's classes, or else the task file's; then None, if any task has no class."""
    names: list[str | None] = [kind.name for kind in scenario.tasks.classes or ()]
    if tasks is None:
        return names or [None]
    used = tasks["class"].drop_nulls().unique(maintain_order=True).to_list()
    place = name_of(scenario.tasks.file)
    if names and not used:
        raise InputError(f"{place}: has no class column, so tasks.classes has no effect")
    if names and (unknown := [name for name in used if name not in names]):
        raise InputError(f"{place}, column class: {unknown[0]!r} is not among the scenario's tasks.classes")
    if len(used) > MAX_CLASSES:
        raise InputError(f"{place}, column class: {len(used):,} classes are past the limit of {MAX_CLASSES}")
    return (names or used) + ([None] if tasks["class"].has_nulls() else [])


def task_records(
    scenario: Scenario, table: pl.DataFrame, names: list[str], classes: list[str | None], duration_s: float
) -> Any:
    """The tasks of the simulated window, as `FileTask` records in order of time."""
    place, start_s = name_of(scenario.tasks.file), scenario.traffic.start_s
    table = table.with_row_index("id").filter(
        pl.col("time_s").is_between(start_s, start_s + duration_s, "left")
    )
    if table.is_empty():
        raise InputError(f"{place}: no task has a time from {start_s:g} to {start_s + duration_s:g} s")
    vehicle = table["vehicle"].replace_strict(names, range(len(names)), default=None)
    if vehicle.has_nulls():
        row = table.filter(vehicle.is_null()).row(0, named=True)
        raise InputError(f"{place}, row {row['row']}, column vehicle: the trace has no {row['vehicle']!r}")
    tasks = records(FileTask, len(table))
    if table["class"].null_count() < len(table):
        named = [name for name in classes if name is not None]
        tasks["task_class"] = (
            table["class"].replace_strict(named, range(len(named)), default=len(named)).to_numpy()
        )
    else:
        tasks["task_class"] = len(classes) - 1
    tasks["id"], tasks["vehicle"] = table["id"].to_numpy(), vehicle.to_numpy()
    tasks["size_bits"] = table["size_mb"].to_numpy() * 8e6
    for name in ("time_s", "cycles", "deadline_s"):
        tasks[name] = table[name].to_numpy()
    tasks["slot"] = slots_of(scenario, tasks["time_s"])
    return tasks[np.argsort(np.round(tasks["time_s"] / INSTANT_S), kind="stable")]


def slots_of(scenario: Scenario, times_s: Any) -> Any:
    """The slots in which tasks of these times are decided."""
    instant_s, since_start_s = INSTANT_S + 1e-15 * times_s, times_s - scenario.traffic.start_s
    if scenario.decisions == "slotted":
        return np.ceil((since_start_s - instant_s) / scenario.slot_s)
    return np.floor((since_start_s + instant_s) / scenario.slot_s)
