"""A system's state before any seed: its queues, and the size of every array."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from offramp.engine.disciplines import EQUAL, OWNERS, SQP
from offramp.engine.records import Pool, idle_engine, new_queues
from offramp.learning.model import Model
from offramp.structs.block import Block
from offramp.structs.layout import NONE, records
from offramp.vehicular.deciding.bandit import arm_count
from offramp.vehicular.deciding.estimates import WHOLE_SYSTEM
from offramp.vehicular.deciding.features import OWN_WIDTH, TARGET_WIDTH
from offramp.vehicular.deciding.rules import BANDIT, OBJECTIVES
from offramp.vehicular.episodes.codes import ASK
from offramp.vehicular.episodes.moves import network_fields
from offramp.vehicular.simulation.allocators import Allocation, allocation_of
from offramp.vehicular.simulation.endings import DELAY_BINS
from offramp.vehicular.simulation.prefetching import RING
from offramp.vehicular.simulation.state import (
    BLIND,
    CLOUD,
    DELAYS,
    OFFERED,
    Action,
    RoadQueue,
    RoadVehicle,
    State,
)
from offramp.vehicular.simulation.state.plans import planning_sizes
from offramp.vehicular.simulation.tuning import tuning_record
from offramp.vehicular.system.system import System
from offramp.vehicular.world.fleet import AS_THE_ALLOCATOR, FULL_SPEED, WITH_QUEUE
from offramp.vehicular.world.shadowing import field_tables

FIRST_ROOM = 64, 2**15  # the least and the most tasks; pools double as they fill
FIRST_GRAPHS = 4  # and so many tasks of each graph
CACHED_RECORDS = 16_000  # tasks and vehicles, which take about 8 MB
PREFETCHED, PREFETCHED_FOR_COPIES = 12, 4  # what is fetched for a copy must outlast the others' turns


class Setup(NamedTuple):
    """Who decides an episode, and what is kept of it."""

    rule: int = ASK
    feature_set: int = BLIND
    model: Model | None = None
    native_policy: int = 0
    batch: int = 1  # the most tasks that Python is asked about at once
    copies: int = 1  # that take turns
    keeps_log: bool = False
    logged_at_once: int = 0  # the ended tasks that it has room for from the start
    keeps_parts: bool = False
    keeps_delays: bool = False
    keeps_leavers_local: bool = False
    pauses_each_slot: bool = False
    logs_warmup: bool = False
    has_channel: bool = False  # a user's


def blank_state(system: System, allocator: object, setup: Setup) -> Block:
    """The state that each episode copies, which takes a hundredth of the time that making it does."""
    return _blank_state(system, allocation_of(allocator), setup)


@functools.lru_cache(maxsize=16)
def _blank_state(system: System, allocation: Allocation, setup: Setup) -> Block:
    physics, vehicle_count = system.physics[0], len(system.vehicle_names)
    sites, vehicles = system.sites.copy(), records(RoadVehicle, vehicle_count, first_connection=NONE)
    _equip(system, allocation, vehicles)
    queues = _queues(system, allocation, sites, vehicles)
    network = network_fields(setup.model) if setup.model else {}
    graphs, targets = system.graphs, _target_count(system)
    parts_per_decision = (targets if setup.rule == ASK else 2) if physics["offers_split"] else 1
    stages_per_decision = max(3 * parts_per_decision, 3 + graphs["graph_parts"]["need_count"].max(initial=0))
    deadlines_s = system.deadlines_s
    sizes = _sizes(system, allocation, setup, len(queues)) | {"widest": int(max(network.get("widths", [0])))}
    return Block(
        State,
        sizes,
        **idle_engine(queues),
        **graphs,
        **system.fleet.fields(),
        fastest_hz=_fastest_hz(system),
        spare_nodes=NONE,
        first_ready_node=NONE,
        part_pool=records(Pool, 1, first_spare=NONE),
        connection_pool=records(Pool, 1, first_spare=NONE),
        parts_per_decision=parts_per_decision,
        stages_per_decision=stages_per_decision,
        may_restart=np.isinf(deadlines_s).any(),
        **system.shared_fields,
        **system.neighbours,
        **field_tables(),
        **network,
        sites=sites,
        vehicles=vehicles,
        actions=records(Action, setup.batch, fraction=1, power_dbm=math.inf),
        rule=setup.rule,
        tuning=tuning_record(),
        native_policy=setup.native_policy,
        feature_set=setup.feature_set,
        objective=OBJECTIVES.get(setup.rule, WHOLE_SYSTEM),
        keeps_leavers_local=setup.keeps_leavers_local,
        pauses_each_slot=setup.pauses_each_slot,
        logs_warmup=setup.logs_warmup,
        ranks_uploads=queues["discipline"][sites["uplink"][0]] != EQUAL,
        longest_deadline_s=deadlines_s[np.isfinite(deadlines_s)].max(initial=0),
        first_out_of_energy=NONE,
        periods=math.inf,
        prefetch_distance=_prefetch_distance(system, setup),
        first_touched=NONE,
        row_width=sizes["row_width"],
        target_count=targets,
    )


def _target_count(system: System) -> int:
    """The targets that have features. The cloud does even if it is not offered."""
    return max(CLOUD + 1, system.target_count)


def _task_room(system: System, setup: Setup) -> int:
    """For how many open tasks the pools start."""
    tasks_hz = system.expected_tasks / max(system.busy_and_vehicle_s[0], system.scenario.slot_s)
    return int(np.clip(0.75 * (tasks_hz * system.usual_deadline_s), *FIRST_ROOM)) + 2 * setup.batch


def _prefetch_distance(system: System, setup: Setup) -> int:
    """In arrivals, or 0 if all copies fit in the processor's cache."""
    if setup.copies * (_task_room(system, setup) + len(system.vehicle_names)) <= CACHED_RECORDS:
        return 0
    return PREFETCHED if setup.copies == 1 else PREFETCHED_FOR_COPIES


def _sizes(system: System, allocation: Allocation, setup: Setup, queue_count: int) -> dict[str, int]:
    """The length of each of the state's arrays, but a network's."""
    physics, sites, graphs = system.physics[0], system.sites, system.graphs
    vehicle_count, targets = len(system.vehicle_names), _target_count(system)
    room, nodes = _task_room(system, setup), FIRST_GRAPHS * len(graphs["graph_parts"])
    parts = room + nodes
    return {
        "queues": queue_count,
        "tasks": room,
        "parts": parts,
        "stages": 2 * room + parts,
        "edges": 2 * room,
        "nodes": nodes,
        "shares": parts if allocation.cpu == SQP else 1,
        "queued": 2 * room + parts if allocation.cpu == OWNERS else 0,
        "links": len(sites) + room // 4 if setup.has_channel else 0,
        "linked_vehicles": vehicle_count if setup.has_channel else 0,
        "flowing_vehicles": vehicle_count if np.isinf(system.deadlines_s).any() else 0,
        "sites": len(sites),
        "vehicles": vehicle_count,
        "zones": int(physics["zones"]),
        "peers": vehicle_count + 1 if physics["peers"] else 0,
        "found": int(max(physics["rsus"], physics["peers"])) + 2,
        "arrivals": room // 4,
        "periods": vehicle_count * len(system.classes) if system.classes["period_s"].any() else 1,
        "neighbours": len(system.neighbours["near_site"]),
        "cells": int(sites["first_cell"].max()) + len(system.neighbours["far_gains"]) // len(sites),
        "batch": setup.batch,
        "row_width": OWN_WIDTH + targets * TARGET_WIDTH,
        "targets": targets,
        "samples": queue_count if setup.feature_set >= OFFERED else 0,
        "arms": arm_count(targets) if setup.rule == BANDIT else 0,
        **planning_sizes(graphs),
        "classes": len(system.classes),
        "delay_bins": DELAY_BINS if setup.keeps_delays else 0,
        "coming": RING if _prefetch_distance(system, setup) else 0,
        "log": room + 32 + setup.logged_at_once if setup.keeps_log else 0,
        "part_log": 2 * room + 32 if setup.keeps_parts else 0,
    }


def _equip(system: System, allocation: Allocation, vehicles: Any) -> None:
    vehicles["equipment"] = system.fleet.rows
    chosen = system.fleet.equipment["frequency"][system.fleet.rows]
    vehicles["frequency"] = np.where(chosen == AS_THE_ALLOCATOR, allocation.frequency, chosen)
    is_papers = (chosen == AS_THE_ALLOCATOR) & (system.scenario.decisions == "slotted")
    is_papers &= allocation.frequency != WITH_QUEUE
    vehicles["minds_its_queue"] = (vehicles["frequency"] != FULL_SPEED) & ~is_papers


def _fastest_hz(system: System) -> float:
    """The cloud counts even where it is not offered, since the rule `cloud` uses it."""
    physics = system.physics[0]
    return float(max(physics["cpu_hz"][1], system.sites["cpu_span_hz"].max(), physics["cloud_hz"]))


def _queues(system: System, allocation: Allocation, sites: Any, vehicles: Any) -> Any:
    """Vehicles, RSUs and the cloud differ only in these. Each owner learns the numbers of its own."""
    physics, whole_band = system.physics[0], system.scenario.radio.whole_band
    band = math.inf if whole_band else 1  # how many transfers can each have all of it
    kinds = [
        (sites, "uplink", EQUAL if whole_band else allocation.uplink, band, True),
        (sites, "cpu", allocation.cpu, sites["cores"], False),
        (sites, "downlink", EQUAL if whole_band else allocation.downlink, band, True),
        (vehicles, "cpu", allocation.on_board, system.fleet.equipment["cores"][system.fleet.rows], True),
    ]
    if physics["peers"]:
        kinds.append((vehicles, "sidelink", EQUAL, 1, True))
    if physics["link_bps"][0]:
        kinds.append((vehicles, "uplink", allocation.uplink, 1, False))
        kinds.append((vehicles, "downlink", allocation.downlink, 1, False))
    parts, first = [new_queues(1, EQUAL, math.inf, record=RoadQueue)], DELAYS + 1
    for owners, name, discipline, cores, is_watched in kinds:
        owners[name] = first + np.arange(len(owners))
        parts.append(new_queues(len(owners), discipline, cores, is_watched, RoadQueue))
        first += len(owners)
    return np.concatenate(parts, dtype=parts[0].dtype)
