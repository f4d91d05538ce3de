"""From a decision to parts.

A whole task is one part, a split one has a part for each share, and a graph's are decided one by one.
"""

import math

from offramp.engine.records import INSTANT_S
from offramp.engine.tasks import end_task, new_task
from offramp.structs.layout import NONE
from offramp.structs.routines import inline, routine
from offramp.vehicular.simulation.experience import note_gains
from offramp.vehicular.simulation.graphs import graph_part, open_graph, source_of
from offramp.vehicular.simulation.parts import add_transfer, add_work, launch, new_part
from offramp.vehicular.simulation.places import THE_CLOUD, is_site, is_vehicle, on_vehicle, vehicle_at
from offramp.vehicular.simulation.state import (
    CLOUD,
    DROP,
    DROPPED,
    LOCAL,
    NO_COVERAGE,
    OFFERED,
    Decision,
    GraphPart,
    State,
)
from offramp.vehicular.simulation.targets import (
    access_to,
    are_together,
    first_peer,
    site_of,
)
from offramp.vehicular.simulation.utilization import USE_MEMORY_S


@routine
def start_graph(state: State, arrival: Decision) -> None:
    """Open a task that has a graph. Its first parts then wait for their decisions."""
    open_graph(state, _open_task(state, arrival))


@routine
def start_decided(state: State, decided: Decision) -> None:
    """Start a whole task, or one part of a graph, as it was decided."""
    if decided.site != NONE:
        state.sites[decided.site].arrivals_hz += 1 / USE_MEMORY_S
    if decided.part == NONE:
        _start_whole(state, decided, _open_task(state, decided))
    else:
        _start_graph_part(state, decided)


@inline
def _open_task(state: State, arrival: Decision) -> int:
    index = new_task(state, arrival.due_s)
    task, vehicle = state.tasks[index], state.vehicles[arrival.vehicle]
    arrival.is_started = True
    vehicle.unfinished_tasks += 1
    task.id = arrival.id
    task.vehicle = arrival.vehicle
    task.task_class = arrival.task_class
    task.time_s = arrival.time_s
    task.deadline_s = arrival.deadline_s
    task.size_bits = arrival.size_bits
    task.cycles = arrival.cycles
    task.is_counted = arrival.time_s >= state.first_counted_s - INSTANT_S
    task.is_restarted = task.is_out_of_energy = False
    task.kind = vehicle.kind
    task.x_m = vehicle.x_m
    task.y_m = vehicle.y_m
    task.nearest_site = arrival.nearest_site
    task.proximity = math.sqrt(arrival.distance_m2) / state.sites[arrival.nearest_site].range_m
    task.ticket = task.part_count = 0
    task.target = LOCAL
    task.fraction = task.energy_j = 0.0
    task.rsu_energy_j = state.physics.rsu_idle_j
    task.power_dbm = vehicle.tx_power_dbm
    task.site = task.peer = task.newest_part = task.first_node = task.last_booked = NONE
    return index


@inline
def _start_whole(state: State, decided: Decision, index: int) -> None:
    """Start a task: a `fraction` at the target or a share at each of several, and the rest on its vehicle."""
    task = state.tasks[index]
    task.ticket = decided.ticket
    task.target = decided.target
    task.fraction = 0.0 if decided.target in (LOCAL, DROP) else decided.fraction
    task.power_dbm = decided.power_dbm
    if state.feature_set >= OFFERED:
        note_gains(state, decided)
    if task.target == DROP:
        end_task(state, index, DROPPED)
        return
    first, end = task.target, task.target + (task.fraction > 0)
    if decided.fractions_row != NONE:
        first, end = LOCAL + 1, state.target_count
    for target in range(first, end):
        if _share_of(state, decided, target) > 0 and site_of(state, decided, target) == NONE:
            end_task(state, index, NO_COVERAGE)
            return
    for target in range(first, end):
        share = _share_of(state, decided, target)
        if share > 0:
            _start_share(state, decided, index, target, share)
    if task.fraction < 1:
        _start_share(state, decided, index, LOCAL, 1 - task.fraction)


@inline
def _share_of(state: State, decided: Decision, target: int) -> float:
    if decided.fractions_row == NONE:
        return decided.fraction
    return state.fractions[decided.fractions_row * state.target_count + target]


@inline
def _start_share(state: State, decided: Decision, index: int, target: int, share: float) -> None:
    own = on_vehicle(decided.vehicle)
    number = _decided_part(state, decided, index, target)
    part, gain = state.parts[number], _choose_place(state, decided, number)
    if target != LOCAL:
        add_transfer(state, number, share * decided.size_bits, own, part.place)
    add_work(state, number, share * decided.cycles)
    if target != LOCAL:
        part.output = add_transfer(state, number, share * decided.result_bits, part.place, own)
    launch(state, number, gain, 0.0)


@routine
def _start_graph_part(state: State, decided: Decision) -> None:
    """Start a graph's part. It is not split: any fraction above 0 sends all of it."""
    task, own = state.tasks[decided.task], on_vehicle(decided.vehicle)
    row, node = graph_part(state, task.task_class, decided.part), state.nodes[state.first_ready_node]
    state.first_ready_node = node.next
    target = LOCAL if decided.fraction == 0 and decided.target != DROP else decided.target
    number = node.part = _decided_part(state, decided, decided.task, target)
    part = state.parts[number]
    if target == DROP or not can_gather(state, decided, target):
        end_task(state, decided.task, DROPPED if target == DROP else NO_COVERAGE)
        return
    if target != LOCAL:
        task.target = target if task.fraction == 0 else task.target
        task.fraction += row.cycles / (task.cycles + 1e-30)
    gain = _gather(state, decided, number, row, _choose_place(state, decided, number))
    add_work(state, number, row.cycles)
    task.open_stages -= 1  # its work now holds the task open
    state.stages[part.work].returns = row.successor_count > 0
    if row.successor_count == 0 and part.place != own:
        part.output = add_transfer(state, number, row.result_bits, part.place, own)
    later_s = row.later_cycles / state.fastest_hz
    if is_vehicle(part.place) and row.successor_count:
        # A vehicle slows down to fit the time that it has, so it is given only its share of that.
        later_s = (task.due_s - state.now_s) * row.later_cycles / (row.cycles + row.later_cycles + 1e-30)
    launch(state, number, gain, later_s)


@routine
def can_gather(state: State, decided: Decision, target: int) -> bool:
    """Whether a graph's part can reach a target, and so can its data from wherever that lies."""
    task, row = state.tasks[decided.task], graph_part(state, decided.task_class, decided.part)
    is_possible = target == LOCAL or site_of(state, decided, target) != NONE
    for need in range(row.first_need, row.first_need + row.need_count):
        source = source_of(state, task, need).place
        if not is_vehicle(source):
            is_possible &= decided.site != NONE
        elif vehicle_at(source) != decided.vehicle:
            is_possible &= are_together(state, decided.vehicle, vehicle_at(source))
    return is_possible


@inline
def _gather(state: State, decided: Decision, number: int, row: GraphPart, gain: float) -> float:
    """Add the transfers of all that a part needs and that lies elsewhere. Returns the gain to its access."""
    part, own, latest_s = state.parts[number], on_vehicle(decided.vehicle), -math.inf
    if part.place != own and (row.input_bits > 0 or row.need_count == 0):
        add_transfer(state, number, row.input_bits, own, part.place)
    for need in range(row.first_need, row.first_need + row.need_count):
        task = state.tasks[decided.task]
        source = source_of(state, task, need)
        if state.stages[source.work].ended_s >= latest_s:
            part.cause, latest_s = state.stages[source.work].part, state.stages[source.work].ended_s
        if source.place != part.place:
            add_transfer(state, number, state.needs[need].bits, source.place, part.place)
        if part.access == NONE and not is_vehicle(source.place):
            part.access, gain = access_to(
                state, decided, source.place if is_site(source.place) else decided.site
            )
    return gain


@inline
def _decided_part(state: State, decided: Decision, index: int, target: int) -> int:
    number, vehicle = new_part(state, index), state.vehicles[decided.vehicle]
    part = state.parts[number]
    part.number = decided.part
    part.cycles = decided.cycles
    part.target = target
    part.ticket = decided.ticket
    part.cpu_hz = decided.cpu_hz * (target == LOCAL)
    part.claim = decided.share
    part.regret = decided.regret
    part.fallback = decided.fallback
    part.power_w = vehicle.tx_power_w
    if decided.power_dbm < vehicle.tx_power_dbm:
        part.power_w = 10 ** (decided.power_dbm / 10 - 3)
    return number


@inline
def _choose_place(state: State, decided: Decision, number: int) -> float:
    """Turn a part's target into a place. Returns the gain to the site that its vehicle will talk to."""
    part = state.parts[number]
    if part.target == LOCAL:
        return 0.0
    task, where = state.tasks[part.task], site_of(state, decided, part.target)
    is_named = part.target == task.target and task.site == task.peer == NONE
    if part.target >= first_peer(state.physics):
        part.place = on_vehicle(where)
        task.peer = where if is_named else task.peer
        return 0.0
    part.place = THE_CLOUD if part.target == CLOUD else where
    task.site = where if is_named else task.site
    state.sites[where].tasks += task.is_counted
    part.access, gain = access_to(state, decided, where)
    return gain
