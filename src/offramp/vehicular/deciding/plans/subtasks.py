"""The task at hand as subtasks: how far each part has come, and where each is or is planned to be."""

from offramp.engine.queues import work_left
from offramp.engine.records import FINISHED, SERVED, UNREACHED
from offramp.engine.tasks import is_queued
from offramp.structs.layout import NONE, Rows
from offramp.structs.native import part
from offramp.structs.routines import inline, routine
from offramp.vehicular.deciding.plans.hosts import (
    NO_CONTENTION,
    host_holding,
    open_host_for,
    seconds_of,
    station_of,
    transfer_between,
)
from offramp.vehicular.simulation.onboard import expected_run
from offramp.vehicular.simulation.places import is_vehicle
from offramp.vehicular.simulation.state import (
    LOCAL,
    ON_BOARD,
    SIDELINK_BACK,
    SIDELINK_OUT,
    UPLOAD,
    Decision,
    GraphPart,
    RoadStage,
    State,
)
from offramp.vehicular.simulation.state.plans import ENDED, GATHERING, RETURNING, UNDECIDED, WORKING, Planned

MOST_WALKED = 32  # of a vehicle's queue; a part further back is taken to end with the last


@inline
def parts_of(state: State, task: Decision) -> Rows[GraphPart]:
    if task.part == NONE:
        return part(state.whole, 0, 1)
    graph = state.graphs[task.task_class]
    return part(state.graph_parts, graph.first_part, graph.part_count)


@inline
def needs_input(own: GraphPart) -> bool:
    """Whether the vehicle sends a part anything. A first part is at least asked for."""
    return own.input_bits > 0 or own.need_count == 0


@inline
def plan_of(state: State, task: Decision) -> Planned:
    return state.plans[state.tasks[task.task].first_node]


@inline
def has_plan(state: State, task: Decision) -> bool:
    return plan_of(state, task).task == task.id + 1


@inline
def planned_host(state: State, task: Decision, number: int) -> int:
    """A part's host: its real one once it has been decided, and until then the plan's."""
    node = state.tasks[task.task].first_node + number
    if state.nodes[node].part != NONE:
        return host_holding(state, task, state.parts[state.nodes[node].part].place)
    return open_host_for(state, state.plans[node].place) if has_plan(state, task) else LOCAL


@routine
def keep_plan(state: State, task: Decision) -> None:
    first = state.tasks[task.task].first_node
    for number in range(len(parts_of(state, task))):
        state.plans[first + number].place = state.hosts[state.subtasks[number].host].place
        state.plans[first + number].start_s = task.decided_s + state.subtasks[number].best_start_s
    state.plans[first].task = task.id + 1


@routine
def load_subtasks(state: State, task: Decision) -> None:
    """Fill in the subtasks, and leave in the stations only what other tasks have there."""
    parts = parts_of(state, task)
    state.resumed_count = state.movable_count = 0
    if task.part == NONE:
        parts[0].cycles = task.cycles
        parts[0].input_bits = task.size_bits
        parts[0].result_bits = task.result_bits
    for number in range(len(parts)):
        subtask, started = state.subtasks[number], NONE
        subtask.host = LOCAL
        subtask.real_phase = UNDECIDED
        subtask.real_pending = 0
        if task.part != NONE:
            node = state.nodes[state.tasks[task.task].first_node + number]
            subtask.host = planned_host(state, task, number)
            subtask.real_pending, started = node.waiting, node.part
        if started != NONE:
            _load_started(state, number, started)
        elif not parts[number].is_on_vehicle:
            state.subtasks[state.movable_count].movable = number
            state.movable_count += 1


@inline
def _load_started(state: State, number: int, started: int) -> None:
    subtask, own = state.subtasks[number], state.parts[started]
    work, host = state.stages[own.work], state.hosts[subtask.host]
    if work.phase == UNREACHED:
        subtask.real_phase = GATHERING
        if subtask.host != LOCAL:
            _take_out(state, host.cpu, work.left / work.rate)
        index = own.first_input
        while index != own.work:
            if is_queued(state.stages[index]):
                _resume_transfer(state, number, state.stages[index], subtask.host)
            index = state.stages[index].next_in_task
    elif work.phase != FINISHED:
        subtask.real_phase = WORKING
        if work.role == ON_BOARD:
            _resume(state, number, NO_CONTENTION, 0.0, _end_on_board_s(state, own.work))
        else:
            work_s = work_left(state, state.queues[work.queue], work) / work.rate
            _take_out(state, host.cpu, work_s)
            _resume(state, number, host.cpu, work_s, 0.0)
    elif own.output != NONE and is_queued(state.stages[own.output]):
        subtask.real_phase = RETURNING
        _resume_transfer(state, number, state.stages[own.output], LOCAL)
    else:
        subtask.real_phase = ENDED


@routine
def _resume_transfer(state: State, number: int, stage: RoadStage, destination: int) -> None:
    rate = stage.expected_rate if stage.role == UPLOAD else stage.rate
    work_s = work_left(state, state.queues[stage.queue], stage) / rate
    queue, delay_s = stage.queue, 0.0
    if stage.role == SIDELINK_BACK:
        queue = state.vehicles[state.tasks[stage.task].vehicle].sidelink
    if stage.role in (UPLOAD, SIDELINK_OUT):
        delay_s = transfer_between(state, LOCAL, destination, stage.bits).delay_s
    elif is_vehicle(stage.at) and stage.at != stage.to:
        delay_s = seconds_of(transfer_between(state, LOCAL, destination, stage.bits))
    station = max(NO_CONTENTION, station_of(state, queue))
    _take_out(state, station, work_s)
    _resume(state, number, station, work_s, delay_s)


@inline
def _take_out(state: State, index: int, work_s: float) -> None:
    station = state.stations[index]
    station.others = max(0.0, station.others - 1)
    station.backlog_s = max(0.0, station.backlog_s - work_s / station.cores)


@inline
def _resume(state: State, number: int, station: int, work_s: float, delay_s: float) -> None:
    rest = state.resumed[state.resumed_count]
    state.resumed_count += 1
    state.subtasks[number].real_pending += 1
    rest.subtask = number
    rest.station = station
    rest.work_s = work_s
    rest.delay_s = delay_s


@inline
def _end_on_board_s(state: State, wanted: int) -> float:
    vehicle = state.vehicles[state.stages[wanted].vehicle]
    queue, end_s = state.queues[vehicle.cpu], 0.0
    index, last_s = queue.first, max(0.0, vehicle.free_at_s - state.now_s)
    for _ in range(min(MOST_WALKED, queue.count - 1)):
        stage = state.stages[index]
        if stage.phase == SERVED:
            end_s += work_left(state, queue, stage) / stage.rate
        else:
            end_s += expected_run(state, vehicle, stage.left, state.now_s + end_s, stage.due_s)[0]
        if index == wanted:
            return min(end_s, last_s)
        index = stage.next
    return last_s
