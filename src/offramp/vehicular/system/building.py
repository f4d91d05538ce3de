"""From a scenario to a system: read its files, place its sites, and refuse what is past a limit."""

import dataclasses
import math
import os
from collections.abc import Sequence

import numpy as np
import polars as pl

from offramp.errors import InputError
from offramp.readers.graphs import TaskGraph, read_graph
from offramp.readers.own_columns import TYPE
from offramp.readers.parked import read_parked
from offramp.readers.sites import FOR_PLANNING, read_site_table
from offramp.readers.source import Source, name_of
from offramp.readers.tasks import read_tasks
from offramp.readers.trace import Trace
from offramp.readers.traces import read_trace
from offramp.storage import digest
from offramp.structs.layout import records
from offramp.vehicular.scenario.declaration import Facts
from offramp.vehicular.scenario.effects import check_effects
from offramp.vehicular.scenario.keys import Scenario
from offramp.vehicular.scenario.magnitudes import check_magnitudes
from offramp.vehicular.scenario.values import deadline_span_s
from offramp.vehicular.system.fleet import fleet_table
from offramp.vehicular.system.own_columns import check_names, own_columns
from offramp.vehicular.system.sites import along_highway, at_junctions, site_table
from offramp.vehicular.system.surroundings.reading import read_surroundings
from offramp.vehicular.system.surroundings.walls import Walls
from offramp.vehicular.system.system import LONG_DEADLINE_S, System, Traffic
from offramp.vehicular.system.task_file import class_names, highway_names, task_records
from offramp.vehicular.system.units import class_records
from offramp.vehicular.world.records import FileTask

DEFAULT_DURATION_S = 50.0
LONGEST_WAIT_S = 86_400.0  # how long past its last task a run is taken to need vehicles, without deadlines
# For one seed. Each is hours of simulating.
MAX_TASKS = 1e9
MAX_SLOTS = 1e9
MAX_VEHICLE_SLOTS = 1e11
MAX_TASKS_AT_ONCE = 1e7


def build_system(scenario: Scenario) -> System:
    return build_systems([scenario])[0]


def build_systems(scenarios: Sequence[Scenario]) -> list[System]:
    """The systems of one study. They share each trace, and a key must have an effect in one of them."""
    check_magnitudes(scenarios)
    known_traffic: dict[str, Traffic] = {}
    known_walls: dict[str, Walls] = {}
    scenarios = check_effects(list(map(Facts, scenarios)))  # before any long read
    systems = [_build(scenario, known_traffic, known_walls) for scenario in scenarios]
    scenarios = check_effects([system.facts for system in systems])
    return [
        system if scenario is system.scenario else dataclasses.replace(system, scenario=scenario)
        for system, scenario in zip(systems, scenarios, strict=True)
    ]


def _build(scenario: Scenario, known_traffic: dict[str, Traffic], known_walls: dict[str, Walls]) -> System:
    ignored: dict[str, list[str]] = {}
    tasks = trace = traffic = None
    check_names(scenario)
    if scenario.tasks.file is not None:
        has_graph = (lambda name: not scenario.tasks.is_whole(name)) if scenario.tasks.has_graphs else None
        tasks, unused = read_tasks(
            scenario.tasks.file, scenario.tasks.columns, has_graph, scenario.tasks.features or ()
        )
        _note_ignored(ignored, scenario.tasks.file, "tasks", unused)
    duration_s = scenario.duration_s or _default_duration_s(scenario, tasks)
    if scenario.traffic.source is not None:
        trace = _read_traffic(scenario, tasks, duration_s)
        _note_ignored(ignored, scenario.traffic.source, "traffic", trace.ignored)
        if duration_s == math.inf:
            duration_s = _rest_of_trace_s(scenario, trace)
    names = trace.vehicles if trace else highway_names(scenario, tasks)
    if scenario.warmup_s >= duration_s:
        raise InputError(f"warmup_s = {scenario.warmup_s:g}: leaves no task to count in {duration_s:g} s")
    if tasks is None and duration_s < scenario.slot_s and scenario.decisions == "slotted":
        raise InputError(f"slot_s = {scenario.slot_s:g}: is longer than duration_s = {duration_s:g}")
    if duration_s / scenario.slot_s > 1e15:
        raise InputError(f"{duration_s:g} s are too many slots of slot_s = {scenario.slot_s:g}")
    classes = class_names(scenario, tasks)
    fleet = fleet_table(scenario, len(names), classes, trace.traits if trace else {})
    rates_hz = fleet.rates_hz(class_records(scenario, classes)).sum(axis=1)[fleet.rows]
    if tasks is None and not rates_hz.any():
        raise InputError("no vehicle makes any task: see the classes of vehicle.kinds, and any points' rates")
    if trace:
        if tasks is None and np.ptp(rates_hz):  # so that sites go where the tasks are
            trace = dataclasses.replace(
                trace, weights=rates_hz, digest=digest([trace.digest.encode(), rates_hz.tobytes()])
            )
        traffic = known_traffic.setdefault(trace.digest, Traffic(trace))
    file_tasks = (
        records(FileTask, 0) if tasks is None else task_records(scenario, tasks, names, classes, duration_s)
    )
    if traffic and (tasks is None or scenario.rsu.sites is None):
        _check_on_the_road(scenario, traffic.trace, duration_s)
    sites = _site_table(scenario, traffic, duration_s, ignored)
    graphs = _read_graphs(scenario, classes, ignored)
    around = read_surroundings(scenario, traffic.trace if traffic else None, sites, known_walls)
    _note_ignored(ignored, scenario.radio.map, "map", around.map.read.ignored if around.map else ())
    own = own_columns(scenario, tasks, trace)
    system = System(
        scenario, traffic, names, sites, file_tasks, classes, duration_s, fleet, own, ignored, graphs, around
    )
    _check_size(system)
    if around.map:
        around.map.check_ceiling(sites, system.sites["bandwidth_hz"], scenario)
    return system


def _read_graphs(
    scenario: Scenario, classes: Sequence[str | None], ignored: dict[str, list[str]]
) -> dict[int, TaskGraph]:
    graphs, by_key = {}, {}
    for kind, (key, source) in enumerate(map(scenario.tasks.graph_of, classes)):
        if source is not None:
            if key not in by_key:
                by_key[key], unused = read_graph(source, key)
                if unused:
                    ignored[name_of(source) if isinstance(source, os.PathLike) else key] = unused
            graphs[kind] = by_key[key]
    if scenario.tasks.graph is not None and "tasks.graph" not in by_key:
        raise InputError("tasks.graph has no effect where every task's class has its own graph")
    return graphs


def _note_ignored(ignored: dict[str, list[str]], source: Source, what: str, headers: Sequence[str]) -> None:
    if headers:
        name = name_of(source) if isinstance(source, os.PathLike) else f"the {what} data frame"
        ignored.setdefault(name, []).extend(headers)


def _read_traffic(scenario: Scenario, tasks: pl.DataFrame | None, duration_s: float) -> Trace:
    keys = scenario.traffic
    longest_s = _longest_deadline_s(scenario) if tasks is None else tasks["deadline_s"].to_numpy().max()
    end_s = keys.start_s + duration_s + min(float(longest_s), LONGEST_WAIT_S) + 2 * scenario.slot_s
    reading = {"coordinates": keys.coordinates, "network": keys.network, "columns": keys.columns}
    reading["traits"] = (*[TYPE] * bool(scenario.vehicle.kinds), *(scenario.vehicle.features or ()))
    if keys.points is not None:
        return read_parked(keys.points, end_s, **reading)
    return read_trace(keys.trace, window_s=(keys.start_s, end_s), **reading)


def _site_table(
    scenario: Scenario, traffic: Traffic | None, duration_s: float, ignored: dict[str, list[str]]
) -> pl.DataFrame:
    if scenario.rsu.sites is not None:
        sites = read_site_table(scenario.rsu.sites, traffic.trace if traffic else None, scenario.rsu.columns)
        planning = [sites.headers[column.name] for column in FOR_PLANNING if column.name in sites.headers]
        _note_ignored(ignored, scenario.rsu.sites, "sites", [*sites.ignored, *planning])
        return sites.rows
    if traffic:
        start_s = scenario.traffic.start_s
        is_whole = scenario.duration_s is None and scenario.tasks.file is None
        return traffic.sites(scenario.rsu.count, start_s, math.inf if is_whole else start_s + duration_s)
    if scenario.traffic.road == "grid":
        return site_table(at_junctions(scenario.traffic.blocks))
    return site_table(along_highway(scenario.rsu.count or scenario.traffic.zones, scenario.rsu.spacing_m))


def _longest_deadline_s(scenario: Scenario) -> float:
    deadlines = [kind.deadline_s for kind in scenario.tasks.classes or ()] or [None]
    return max(deadline_span_s(deadline or scenario.tasks.deadline_s)[1] for deadline in deadlines)


def _default_duration_s(scenario: Scenario, tasks: pl.DataFrame | None) -> float:
    """How long tasks arrive if no key says. Infinity stands for the rest of the trace."""
    if tasks is not None:  # none is left out unasked
        return max(0.0, float(tasks["time_s"].to_numpy().max()) - scenario.traffic.start_s) + scenario.slot_s
    return DEFAULT_DURATION_S if scenario.traffic.trace is None else math.inf


def _rest_of_trace_s(scenario: Scenario, trace: Trace) -> float:
    start_s = scenario.traffic.start_s
    longest_s = _longest_deadline_s(scenario)
    longest_s = longest_s if longest_s < math.inf else 0
    if trace.duration_s - longest_s <= start_s:
        raise InputError(
            f"{name_of(scenario.traffic.trace)}: lasts {trace.duration_s:g} s, which leaves no time "
            f"for tasks after traffic.start_s = {start_s:g} and the longest deadline of {longest_s:g} s. "
            "Times count from the trace's first timestamp; duration_s sets how long tasks arrive"
        )
    return trace.duration_s - longest_s - start_s


def _check_on_the_road(scenario: Scenario, trace: Trace, duration_s: float) -> None:
    start_s = scenario.traffic.start_s
    if not trace.busy_and_vehicle_s(start_s, start_s + duration_s)[1]:
        raise InputError(
            f"{name_of(scenario.traffic.source)}: no vehicle is on the road in the {duration_s:g} s "
            f"from traffic.start_s = {start_s:g}; times count from the trace's first timestamp"
        )


def _check_size(system: System) -> None:
    scenario = system.scenario
    busy_s, vehicle_s = system.busy_and_vehicle_s
    longest_s = _longest_deadline_s(scenario)
    held_s = min(busy_s, longest_s if longest_s < math.inf else LONG_DEADLINE_S) + scenario.slot_s
    at_once = 0 if len(system.file_tasks) else system.expected_tasks * held_s / busy_s
    for amount, limit, what, remedy in (
        (system.expected_tasks, MAX_TASKS, "tasks a seed", "lower duration_s or tasks.rate_hz"),
        (at_once, MAX_TASKS_AT_ONCE, "tasks within one deadline", "lower tasks.rate_hz"),
        (
            system.expected_tasks * system.parts_per_task,
            MAX_TASKS,
            "parts a seed",
            "lower duration_s or tasks.rate_hz",
        ),
        (
            at_once * system.parts_per_task,
            MAX_TASKS_AT_ONCE,
            "parts within one deadline",
            "lower tasks.rate_hz",
        ),
        (busy_s / scenario.slot_s, MAX_SLOTS, "slots", "lower duration_s or raise slot_s"),
        (vehicle_s / scenario.slot_s, MAX_VEHICLE_SLOTS, "vehicle-slots", "lower duration_s or raise slot_s"),
    ):
        if amount > limit:
            raise InputError(
                f"the scenario has {amount:,.0f} {what}, past the limit of {limit:,.0f}: {remedy}"
            )
