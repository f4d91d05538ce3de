"""Where the data of a graph's part lies. A whole task's all lies on its vehicle."""

from offramp.structs.layout import NONE
from offramp.structs.routines import inline, routine
from offramp.vehicular.deciding.features import Observation
from offramp.vehicular.deciding.rows import target_in
from offramp.vehicular.simulation.graphs import graph_part, source_of
from offramp.vehicular.simulation.places import THE_CLOUD, is_site, on_vehicle
from offramp.vehicular.simulation.state import CLOUD, DROP, LOCAL, Decision, GraphPart, State
from offramp.vehicular.simulation.targets import first_peer

BITS_PER_MB = 8e6


@inline
def parts_left(state: State, task: Decision) -> int:
    """How many of a task's parts are still to be decided, this one included."""
    return state.graphs[task.task_class].part_count - state.tasks[task.task].part_count


@inline
def bits_on_vehicle(state: State, task: Decision) -> float:
    return task.size_bits if task.part == NONE else _bits_at(state, task, on_vehicle(task.vehicle))


@routine
def _bits_at(state: State, task: Decision, place: int) -> float:
    own = graph_part(state, task.task_class, task.part)
    bits = own.input_bits * (place == on_vehicle(task.vehicle))
    for need in range(own.first_need, own.first_need + own.need_count):
        bits += state.needs[need].bits * (source_of(state, state.tasks[task.task], need).place == place)
    return bits


@inline
def bits_between(state: State, source: int, successor: GraphPart) -> float:
    """The data on an edge, found by bisection, since a part's needs are in the order of their sources."""
    low, high = successor.first_need, successor.first_need + successor.need_count - 1
    while low < high:
        middle = (low + high) // 2
        if state.needs[middle].source < source:
            low = middle + 1
        else:
            high = middle
    return state.needs[low].bits


@inline
def describe_inputs(state: State, task: Decision, seen: Observation) -> None:
    seen.part = task.part
    seen.parts_left = 1
    seen.output_mb = task.result_bits * (1 / BITS_PER_MB)
    seen.input_on_vehicle_mb = seen.size_mb
    seen.later_gigacycles = seen.input_at_rsus_mb = seen.input_in_cloud_mb = seen.input_at_peers_mb = 0.0
    if task.part != NONE:
        _describe_part(state, task, seen)


@routine
def _describe_part(state: State, task: Decision, seen: Observation) -> None:
    own = graph_part(state, task.task_class, task.part)
    seen.parts_left = parts_left(state, task)
    seen.later_gigacycles = own.later_cycles * 1e-9
    seen.input_on_vehicle_mb = bits_on_vehicle(state, task) / BITS_PER_MB
    for need in range(own.first_need, own.first_need + own.need_count):
        place, size_mb = (
            source_of(state, state.tasks[task.task], need).place,
            state.needs[need].bits / BITS_PER_MB,
        )
        if is_site(place):
            seen.input_at_rsus_mb += size_mb
        elif place == THE_CLOUD:
            seen.input_in_cloud_mb += size_mb
        elif place != on_vehicle(task.vehicle):
            seen.input_at_peers_mb += size_mb
    for entry in range(own.first_successor, own.first_successor + own.successor_count):
        successor = graph_part(state, task.task_class, state.successors[entry])
        seen.output_mb += bits_between(state, task.part, successor) / BITS_PER_MB


@routine
def describe_moves(state: State, task: Decision, row: int) -> None:
    """Fill in how much data would have to move to each target that is allowed."""
    for target in range(state.target_count):
        option = target_in(state, row, target)
        if target == DROP or not option.allowed:
            continue
        place = THE_CLOUD if target == CLOUD else int(option.id)
        place = on_vehicle(place) if target == LOCAL or target >= first_peer(state.physics) else place
        there = task.size_bits * (target == LOCAL) if task.part == NONE else _bits_at(state, task, place)
        option.move_mb = max(0.0, task.size_bits - there) / BITS_PER_MB
