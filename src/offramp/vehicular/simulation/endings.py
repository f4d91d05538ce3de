"""What is done when a task ends: its books are closed or, if it may not be lost, it starts again."""

import math

import numpy as np

from offramp.engine.pools import give_back
from offramp.engine.records import DONE, FINISHED, LATE, UNREACHED
from offramp.engine.tasks import release_task, reopen_task
from offramp.structs.layout import NONE
from offramp.structs.routines import inline, routine
from offramp.vehicular.simulation.accounts import lost_delay_s, rsu_energy_cost, task_cost
from offramp.vehicular.simulation.batteries import charge_j
from offramp.vehicular.simulation.connections import disconnect, peer_of
from offramp.vehicular.simulation.experience import note_end, note_result
from offramp.vehicular.simulation.graphs import close_graph
from offramp.vehicular.simulation.onboard import renew_forecast
from offramp.vehicular.simulation.parts import new_part, next_of_part, start_on_board
from offramp.vehicular.simulation.places import is_site, is_vehicle, on_vehicle, vehicle_at
from offramp.vehicular.simulation.routes import promise
from offramp.vehicular.simulation.state import ACCOUNTS, AT_RSU, EXTENDED, Part, RoadStage, RoadTask, State
from offramp.vehicular.simulation.usage import book_remaining, has_ended, last_stage

# Delays are counted in 64 bins an octave, by their floats' leading bits, from 2⁻²⁴ s to 2²⁴ s.
_BIN_SHIFT = 52 - 6
_FIRST_BIN = (1023 - 24) << 6
DELAY_BINS = 48 << 6
_ACCOUNT_COUNT = len(ACCOUNTS)


@routine
def close_task(state: State, index: int) -> None:
    task = state.tasks[index]
    is_lost, age_s = task.outcome != DONE, task.ended_s - task.time_s
    # A lost task counts its whole deadline, so that dropping work never flatters delay.
    task.delay_s = max(age_s, lost_delay_s(state, task)) if is_lost else max(0.0, age_s)
    task.delay_s = min(task.delay_s, task.deadline_s)
    _sum_energy(state, task, age_s)
    task.cost = task_cost(state, task, task.delay_s, task.energy_j, 1.0 * is_lost)
    task.cost += rsu_energy_cost(state, task, task.rsu_energy_j)
    state.vehicles[task.vehicle].unfinished_tasks -= 1
    state.sites[task.nearest_site].cost += task.cost
    if len(state.last_plans):
        note_end(state, task)
    if len(state.arms):
        note_result(state, task)
    last = _call_off(state, index)
    if task.is_counted:
        _count(state, task, age_s)
        _count_stages(state, task, last)
    if task.is_counted or state.logs_warmup:
        _log(state, task)
    number = task.newest_part
    while number != NONE:
        following = state.parts[number].next
        give_back(state.part_pool[0], state.parts, number)
        number = following
    release_task(state, index)


@inline
def _sum_energy(state: State, task: RoadTask, age_s: float) -> None:
    """Complete a task's energies. One sent away also takes its vehicle's power while that idles."""
    vehicle = state.vehicles[task.vehicle]
    book_remaining(state, task)
    if vehicle.idle_w > 0 and task.fraction > 0:
        idle_s, number = age_s, task.newest_part
        while number != NONE:
            part = state.parts[number]
            idle_s -= part.stage_s[0] + part.stage_s[1] * (part.place == on_vehicle(task.vehicle))
            number = part.next
        task.energy_j += vehicle.idle_w * max(0.0, idle_s)
    task.battery_j = max(0.0, charge_j(vehicle, state.now_s)) if state.physics.has_batteries else math.inf


@routine
def restart(state: State, index: int) -> None:
    """Put all of a failed task whose results are not on its vehicle at the back of that vehicle's queue."""
    task = state.tasks[index]
    cycles, number = task.cycles, task.newest_part
    while number != NONE:
        part = state.parts[number]
        if part.work != NONE and part.place == on_vehicle(task.vehicle):
            work = state.stages[part.work]
            cycles -= part.cycles - work.left * (work.phase != FINISHED)
        elif part.output != NONE and state.stages[part.output].phase == FINISHED:
            cycles -= part.cycles
        number = part.next
    cause = _call_off(state, index)
    reopen_task(state, index)
    task.is_restarted = True
    number = new_part(state, index)
    part = state.parts[number]
    part.cause = cause
    part.regret = part.fallback = task_cost(state, task, state.physics.last_due_s, 0.0, 1.0)
    start_on_board(state, number, max(0.0, cycles))


@inline
def _call_off(state: State, index: int) -> int:
    """Undo what an ended task's parts announced. Returns the oldest that did not end, or else the last."""
    task = state.tasks[index]
    if task.first_node != NONE:
        close_graph(state, index)
    last, number = NONE, task.newest_part
    while number != NONE:
        part = state.parts[number]
        disconnect(state, part)
        if task.outcome != DONE and not has_ended(state, part):
            last = number
            _withdraw(state, task, part)
        number = part.next
    return state.stages[task.last_stage].part if last == NONE and task.last_stage != NONE else last


@inline
def _withdraw(state: State, task: RoadTask, part: Part) -> None:
    if part.work == NONE:
        return
    if state.stages[part.work].phase == UNREACHED:
        promise(state, state.stages[part.work], -1)
    # A forecast allows for deadlines, but not for other ends.
    if is_vehicle(part.place) and task.outcome > LATE and state.feature_set >= EXTENDED:
        renew_forecast(state, state.vehicles[vehicle_at(part.place)])


@inline
def _count(state: State, task: RoadTask, age_s: float) -> None:
    totals, vehicle = state.totals[task.task_class], state.vehicles[task.vehicle]
    totals.tasks += 1
    totals.cost += task.cost
    totals.delay_s += task.delay_s
    totals.energy_j += task.energy_j
    totals.outcomes[task.outcome] += 1
    totals.restarts += task.is_restarted
    totals.rsu_energy_j += task.rsu_energy_j
    vehicle.tasks += 1
    vehicle.cost += task.cost
    vehicle.tasks_over_energy += task.energy_j > state.physics.max_energy_j * (1 + 1e-9)
    if task.outcome == DONE:
        totals.done_delay_s += task.delay_s
        if len(state.delays):
            leading = (np.float64(task.delay_s).view(np.int64) >> _BIN_SHIFT) - _FIRST_BIN
            delays = state.delays[min(max(0, leading), DELAY_BINS - 1)]
            delays.tasks += 1
            delays.delay_s += task.delay_s
    else:
        totals.after_loss_s += max(0.0, task.delay_s - age_s)
        vehicle.lost_tasks += 1


@inline
def _count_stages(state: State, task: RoadTask, number: int) -> None:
    """Add up a task's time by stage: that of its last part, of the part that this waited for, and so on."""
    totals, until_s = state.totals[task.task_class], task.ended_s
    while number != NONE:
        part, served_s = state.parts[number], 1e-300
        for account in range(_ACCOUNT_COUNT):
            served_s += part.stage_s[account]
        # A graph's part may have several transfers at once.
        scale = 1.0 if part.number == NONE else min(1.0, (until_s - part.decided_s) / served_s)
        for account in range(_ACCOUNT_COUNT):
            totals.stage_s[account] += scale * part.stage_s[account]
        number, until_s = part.cause, part.decided_s


@inline
def _log(state: State, task: RoadTask) -> None:
    if len(state.log):
        state.log[state.log_count] = task
        state.log_count += 1
    number = task.newest_part if len(state.part_log) else NONE
    while number != NONE:
        _log_part(state, task, number)
        number = state.parts[number].next


@routine
def _log_part(state: State, task: RoadTask, number: int) -> None:
    part, entry = state.parts[number], state.part_log[state.part_log_count]
    state.part_log_count += 1
    entry.id = task.id
    entry.ticket = part.ticket
    entry.task_class = task.task_class
    entry.vehicle = task.vehicle
    entry.number = part.number
    entry.target = part.target
    entry.site = part.place if is_site(part.place) else NONE
    entry.peer = peer_of(part)
    entry.cycles = part.cycles
    entry.decided_s = part.decided_s
    entry.arrived_s = entry.computed_s = math.nan
    entry.ended_s = state.parts[task.newest_part].decided_s if task.is_restarted else task.ended_s
    entry.compute_s = part.stage_s[1]
    entry.is_done = task.outcome == DONE and not task.is_restarted
    entry.energy_j, member = part.freed_j, part.first_input
    while member != NONE:
        entry.energy_j += state.stages[member].energy_j * (state.stages[member].role != AT_RSU)
        member = next_of_part(state, member)
    if part.work != NONE:
        work, last = state.stages[part.work], state.stages[last_stage(part)]
        entry.arrived_s = work.joined_s if work.blockers == 0 else math.nan
        entry.computed_s = work.ended_s if _has_finished(work) else math.nan
        entry.ended_s = last.ended_s if _has_finished(last) else entry.ended_s
        entry.is_done |= _has_finished(last)


@inline
def _has_finished(stage: RoadStage) -> bool:
    """Whether a stage has done its work, and was not just abandoned for a restart."""
    return stage.phase == FINISHED and stage.ended_s < math.inf
