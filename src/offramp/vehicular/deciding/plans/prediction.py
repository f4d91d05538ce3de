"""What a plan is expected to cost: a small simulation of one task, in which the others are a load.

The task's own parts meet in each station as its discipline has it. The load slows them, and sets a price on
each second of their work.
"""

import math
from typing import NamedTuple

from offramp.engine.disciplines import EQUAL, FIFO, SRPT
from offramp.engine.heaps import pushed, without
from offramp.structs.layout import NONE, Rows
from offramp.structs.routines import inline, routine
from offramp.vehicular.deciding.congestion import risk_of
from offramp.vehicular.deciding.energy import battery_toll, rsu_work_cost
from offramp.vehicular.deciding.estimates import WHOLE_SYSTEM
from offramp.vehicular.deciding.plans.hosts import (
    NO_CONTENTION,
    Transfer,
    busy_for_s,
    transfer_between,
    transfer_home,
)
from offramp.vehicular.deciding.plans.subtasks import needs_input, parts_of
from offramp.vehicular.simulation.accounts import expected_cost, lost_cost, task_cost
from offramp.vehicular.simulation.onboard import cpu_power_w, expected_run, max_frequency_hz
from offramp.vehicular.simulation.places import is_site, is_vehicle, vehicle_at
from offramp.vehicular.simulation.state import LOCAL, Decision, GraphPart, State
from offramp.vehicular.simulation.state.plans import GATHERING, RETURNING, WORKING, Station


class Legs(NamedTuple):
    """What a job has to do: work at a station, any work at a second, and then a delay."""

    station: int
    work_s: float
    next_station: int
    next_s: float
    delay_s: float


@routine
def predict(state: State, task: Decision, limit: float) -> tuple[float, float, float]:
    """The task's own cost with each subtask at its host, the same plus the cost to others, and its duration.

    All are infinite as soon as the second is sure to pass `limit`.
    """
    parts, now_s, age_s = parts_of(state, task), 0.0, task.decided_s - task.time_s
    if limit >= lost_cost(state, task):  # a task that is lost runs up no more
        limit = math.inf
    _set_out(state, task, parts)
    while True:
        soonest = state.stations[NO_CONTENTION]
        for index in range(NO_CONTENTION + 1, state.station_count):
            if state.stations[index].next_s < soonest.next_s:
                soonest = state.stations[index]
        if not soonest.next_s < math.inf:
            return _costs(state, task, now_s)
        now_s = soonest.next_s
        if task_cost(state, task, age_s + now_s, state.predicted_j, 0.0) + state.predicted_harm > limit:
            return math.inf, math.inf, math.inf
        index = _leave(state, soonest, now_s)
        if not _go_on(state, index, now_s):
            number = state.jobs[index].subtask
            state.subtasks[number].pending -= 1
            if state.subtasks[number].pending == 0:
                _advance(state, task, parts, number, now_s)


@inline
def _set_out(state: State, task: Decision, parts: Rows[GraphPart]) -> None:
    state.job_count = 0
    state.predicted_j = state.predicted_harm = state.predicted_wait_s = 0.0
    state.predicted_rsu_cost = state.predicted_busy_s = 0.0
    state.predicted_work_s = 1e-30
    for index in range(state.station_count):
        station = state.stations[index]
        station.first = NONE
        station.count = 0
        station.virtual_s = station.updated_s = 0.0
        station.free_s = station.backlog_s
        station.next_s = math.inf
    for index in range(state.host_count):
        state.hosts[index].needed_s = state.hosts[index].drawn_j = 0.0
    for index in range(state.resumed_count):
        rest = state.resumed[index]
        _start_job(
            state, rest.subtask, Legs(rest.station, rest.work_s, NO_CONTENTION, 0.0, rest.delay_s), 0.0
        )
    for number in range(len(parts)):
        subtask = state.subtasks[number]
        subtask.phase = subtask.real_phase
        subtask.pending = subtask.real_pending
    node = state.first_ready_node  # their order settles who is first in a line
    while node != NONE:
        if state.nodes[node].task == task.task:
            number = node - state.tasks[task.task].first_node
            _gather(state, task, parts[number], number, 0.0)
        node = state.nodes[node].next


@inline
def _costs(state: State, task: Decision, end_s: float) -> tuple[float, float, float]:
    tuning, left_s = state.tuning, max(0.0, task.due_s - task.decided_s)
    waiting = state.predicted_wait_s / (state.predicted_wait_s + state.predicted_work_s)
    spread = tuning.plan_spread + tuning.plan_wait_spread * waiting
    risk = risk_of(end_s - left_s, spread * end_s)
    harm = state.predicted_harm
    for index in range(state.host_count):
        host = state.hosts[index]
        if is_vehicle(host.place):
            shortfall, toll = battery_toll(state, task, vehicle_at(host.place), host.drawn_j)
            risk, harm = max(risk, shortfall), harm + toll * (state.objective == WHOLE_SYSTEM)
        if host.needed_s > 0 and host.stay_s < left_s:
            risk = max(risk, risk_of(host.needed_s - host.stay_s, spread * host.needed_s))
    done = min(1.0, left_s / (end_s + 1e-30))  # it does no more once it is lost
    energy_j = state.predicted_j
    if state.predicted_work_s > state.predicted_busy_s * (1 + 1e-9):  # something is away
        energy_j += state.vehicles[task.vehicle].idle_w * max(0.0, end_s - state.predicted_busy_s)
    cost = (
        expected_cost(state, task, min(end_s, left_s), done * energy_j, risk)
        + done * state.predicted_rsu_cost
    )
    return cost, cost + done * harm, end_s


@inline
def _advance(state: State, task: Decision, parts: Rows[GraphPart], number: int, now_s: float) -> None:
    """Take a subtask whose jobs are done to its next phase."""
    subtask, own = state.subtasks[number], parts[number]
    state.hosts[subtask.host].needed_s = now_s
    if subtask.phase == GATHERING:
        _work(state, task, own, number, now_s)
    elif subtask.phase == WORKING:
        subtask.phase = RETURNING
        if own.successor_count == 0 and subtask.host != LOCAL:
            transfer = transfer_home(state, subtask.host, own.result_bits)
            _transfer(state, number, subtask.host, LOCAL, transfer, now_s)
        for entry in range(own.first_successor, own.first_successor + own.successor_count):
            successor = state.successors[entry]
            state.subtasks[successor].pending -= 1
            if state.subtasks[successor].pending == 0:
                _gather(state, task, parts[successor], successor, now_s)


@routine
def _gather(state: State, task: Decision, own: GraphPart, number: int, now_s: float) -> None:
    subtask = state.subtasks[number]
    subtask.phase = GATHERING
    subtask.start_s = now_s
    if subtask.host != LOCAL and needs_input(own):
        transfer = transfer_between(state, LOCAL, subtask.host, own.input_bits)
        _transfer(state, number, LOCAL, subtask.host, transfer, now_s)
    for need in range(own.first_need, own.first_need + own.need_count):
        source = state.subtasks[state.needs[need].source].host
        if source != subtask.host:
            transfer = transfer_between(state, source, subtask.host, state.needs[need].bits)
            _transfer(state, number, source, subtask.host, transfer, now_s)
    if subtask.pending == 0:
        _work(state, task, own, number, now_s)


@inline
def _transfer(
    state: State, number: int, source: int, destination: int, transfer: Transfer, now_s: float
) -> None:
    one, other = state.hosts[source], state.hosts[destination]
    one.needed_s = max(one.needed_s, now_s + transfer.back_s)
    state.predicted_j += transfer.energy_j
    state.predicted_busy_s += transfer.out_s
    state.hosts[LOCAL].drawn_j += transfer.out_s * other.out_w
    one.drawn_j += transfer.back_s * one.back_w
    state.subtasks[number].pending += 1
    _start_job(
        state, number, Legs(one.back, transfer.back_s, other.out, transfer.out_s, transfer.delay_s), now_s
    )


@routine
def _work(state: State, task: Decision, own: GraphPart, number: int, now_s: float) -> None:
    subtask = state.subtasks[number]
    host = state.hosts[subtask.host]
    station, run_s = state.stations[host.cpu], own.cycles / host.hz
    if station.is_on_board:  # it hurries if its share of the time that is left calls for that
        vehicle, start_s = state.vehicles[vehicle_at(host.place)], _turn_s(station, now_s)
        left_s, share = task.due_s - task.decided_s, own.cycles / (own.cycles + own.later_cycles + 1e-30)
        end_s = subtask.start_s + (left_s - subtask.start_s) * (share if own.successor_count else 1.0)
        energy_j = own.cycles * host.j_per_cycle
        if start_s + run_s > end_s:
            soonest_s = start_s + own.cycles / max_frequency_hz(state.physics, vehicle, own.cycles)
            run_s, energy_j, _ = expected_run(state, vehicle, own.cycles, start_s, max(end_s, soonest_s))
        # Other tasks in its queue make it hurry too, which takes far more energy.
        top_hz = max_frequency_hz(state.physics, vehicle, own.cycles)
        hurried = min(1.0, state.tuning.plan_hurry * station.use * top_hz / host.hz)
        energy_j += hurried * (cpu_power_w(vehicle, top_hz) * own.cycles / top_hz - energy_j)
        state.predicted_j += energy_j
        state.predicted_busy_s += run_s * (subtask.host == LOCAL)
        host.drawn_j += energy_j
    elif is_site(host.place):
        state.predicted_rsu_cost += rsu_work_cost(state, task, host.hz, own.cycles)
    subtask.phase = WORKING
    subtask.pending = 1
    _start_job(state, number, Legs(host.cpu, run_s, NO_CONTENTION, 0.0, 0.0), now_s)


@routine
def _start_job(state: State, number: int, legs: Legs, now_s: float) -> None:
    index = state.job_count
    job = state.jobs[index]
    state.job_count += 1
    job.age = index
    job.subtask = number
    job.next_station = legs.next_station
    job.next_s = legs.next_s
    job.delay_s = legs.delay_s
    if legs.work_s > 0:
        _join(state, state.stations[legs.station], index, legs.work_s, now_s)
    elif not _go_on(state, index, now_s):
        _join(state, state.stations[NO_CONTENTION], index, 0.0, now_s)


@inline
def _go_on(state: State, index: int, now_s: float) -> bool:
    """Start a job's next leg. False if it has none."""
    job = state.jobs[index]
    if job.next_s > 0:
        station, work_s, job.next_s = job.next_station, job.next_s, 0.0
    elif job.delay_s > 0:
        station, work_s, job.delay_s = NO_CONTENTION, job.delay_s, 0.0
    else:
        return False
    _join(state, state.stations[station], index, work_s, now_s)
    return True


@inline
def _turn_s(station: Station, now_s: float) -> float:
    """A job's turn in a line: after its task's earlier jobs, and those of others that have come by then."""
    return max(station.free_s, now_s + min(now_s * station.use, station.slowdown * station.usual_s))


@inline
def _serving(station: Station) -> int:
    """The discipline that is modelled. Several cores, or any other division of one, count as equal shares."""
    return station.discipline if station.cores == 1 and station.discipline in (FIFO, SRPT) else EQUAL


@routine
def _join(state: State, station: Station, index: int, work_s: float, now_s: float) -> None:
    job, serving = state.jobs[index], _serving(station)
    _catch_up(state, station, now_s)
    if serving == FIFO:
        wait_s = _turn_s(station, now_s) - max(now_s, station.free_s)
        job.key = station.free_s = _turn_s(station, now_s) + work_s
    else:
        shorter = work_s / (work_s + station.usual_s) if station.discipline == SRPT else 1.0
        wait_s = work_s * station.slowdown * shorter
        if station.discipline == FIFO:
            wait_s = max(wait_s, busy_for_s(station) - now_s)
        job.key = station.virtual_s + work_s + wait_s
    state.predicted_work_s += work_s
    state.predicted_wait_s += wait_s
    state.predicted_harm += work_s * station.price
    station.first = pushed(state.jobs, station.first, index)  # type: ignore[arg-type]
    station.count += 1
    _set_timer(state, station, now_s)


@inline
def _leave(state: State, station: Station, now_s: float) -> int:
    index = station.first
    _catch_up(state, station, now_s)
    station.first = without(state.jobs, index, index)  # type: ignore[arg-type]
    station.count -= 1
    _set_timer(state, station, now_s)
    return index


@inline
def _catch_up(state: State, station: Station, now_s: float) -> None:
    """Bring a station's clock to the present.

    A job's key is its end: in real time in a line, in virtual time if shared, and from now if ranked.
    """
    passed_s, serving = now_s - station.updated_s, _serving(station)
    station.updated_s = now_s
    if serving == FIFO:
        station.virtual_s = now_s
    elif station.count and serving == SRPT:
        state.jobs[station.first].key -= passed_s
    elif station.count:
        station.virtual_s += (
            passed_s * station.cores / station.count if station.count > station.cores else passed_s
        )


@inline
def _set_timer(state: State, station: Station, now_s: float) -> None:
    if station.count == 0:
        station.next_s = math.inf
        return
    left_s = max(0.0, state.jobs[station.first].key - station.virtual_s)
    is_divided = station.count > station.cores and _serving(station) == EQUAL
    station.next_s = now_s + (left_s * station.count / station.cores if is_divided else left_s)
