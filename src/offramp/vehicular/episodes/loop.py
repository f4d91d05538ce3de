"""The resumable loop: start the tasks that were decided, then run until something is needed from Python.

It has no callbacks, so Python policies, allocators, learners and environments all sit on it. In continuous
time interference ties all sites together, so they cannot run apart.
"""

import math
from typing import Any

from offramp.compiled import kernel
from offramp.engine.clock import step
from offramp.engine.tasks import restore_deadlines
from offramp.structs.layout import NONE
from offramp.structs.native import address_of, call_at
from offramp.structs.routines import inline, routine
from offramp.vehicular.deciding.network import decide_by_network
from offramp.vehicular.deciding.observation import observe
from offramp.vehicular.deciding.routes import is_about_to_leave, restart_cost
from offramp.vehicular.deciding.rules import decide_by_rule, plan_on_arrival
from offramp.vehicular.episodes.room import ARRIVALS, LINKS, NODES, short_for
from offramp.vehicular.simulation.accounts import may_be_lost, task_cost
from offramp.vehicular.simulation.connections import connection_count
from offramp.vehicular.simulation.events import settle
from offramp.vehicular.simulation.foresight import foresee, foresee_arrival
from offramp.vehicular.simulation.graphs import describe_ready_part, graph_part, has_graph, has_room_for_nodes
from offramp.vehicular.simulation.links import list_links, take_gains
from offramp.vehicular.simulation.own_allocator import share_by_allocator
from offramp.vehicular.simulation.parts import can_gather, carry_out, start_graph
from offramp.vehicular.simulation.renewal import renew_links, renew_rates
from offramp.vehicular.simulation.state import DROP, EXTENDED, LOCAL, RSU, Action, Decision, State, state_at
from offramp.vehicular.simulation.targets import is_offered, survey, survey_arrivals
from offramp.vehicular.world.slots import begin, enter_slot, next_busy_slot
from offramp.vehicular.world.workload import draw_arrivals

# What `advance` gives when no task waits for a decision.
OVER, PAUSED, NEEDS_SHARES, NEEDS_ROOM, BAD_ACTION, NEW_SLOT, NEEDS_GAINS = range(0, -7, -1)
ASK, NETWORK, NATIVE = range(-1, -4, -1)  # deciders, beside the rules
WORK_PER_CALL = 500_000  # events and vehicle-slots; Python sees Ctrl-C only between calls
LEAST_SHARE = 1e-9
MOST_GHZ = 1e6  # a frequency above this is in hertz
POWER_SLACK_DB = 1e-4  # a vehicle's most, after a way through float32


@kernel
def start(address: int, seed: int, first_slot: int) -> None:
    begin(state_at(address), seed, first_slot)


@kernel
def advance(addresses: Any) -> int:
    """Run each episode on, and note its `status`: how many tasks wait, or else why it stopped.

    Returns the lowest. This is the only way in, since each would compile the whole simulation again.
    """
    lowest = 2**62
    for address in addresses:
        state = state_at(address)
        state.status = _run(state)
        lowest = min(lowest, state.status)
    return lowest


@routine
def _run(state: State) -> int:
    if not _take_actions(state):
        return BAD_ACTION
    if state.needs_deadlines:
        state.needs_deadlines = False
        restore_deadlines(state)
    work = 0
    while work < WORK_PER_CALL:
        work += 1
        if state.slots_passed:
            status = _open_slot(state)
            if status != PAUSED:
                return status
        if not settle(state):
            if not share_by_allocator(state):
                return NEEDS_SHARES
            continue
        if state.needs_pause:
            state.needs_pause = False
            return NEW_SLOT
        if state.foresight:
            foresee(state)
        decision_s = _next_decision_s(state) if state.first_ready_node == NONE else state.now_s
        if decision_s <= state.now_s:
            status = _decide(state)
            if status != PAUSED:
                return status
        elif state.needs_rates:
            renew_rates(state)
        else:
            # Once no task needs a radio or is still to come, the vehicles' CPUs run to their end.
            is_ending = state.slot + 1 >= state.end_slot and state.away_count + state.open_graphs == 0
            next_slot, until_s = state.slot, decision_s
            if decision_s == math.inf and not is_ending:
                next_slot = _next_slot(state)
                until_s = state.physics.origin_s + next_slot * state.physics.slot_s
            if not step(state, until_s) and decision_s == math.inf:
                if is_ending:
                    return OVER
                work += _pass_to(state, next_slot)
    return PAUSED


@inline
def _next_slot(state: State) -> int:
    """A jump waits for a slot that was empty throughout, after which no interference lingers."""
    is_idle = state.away_count + state.open_graphs == 0 and state.was_empty and state.arrival_count == 0
    return next_busy_slot(state) if is_idle else state.slot + 1


@inline
def _pass_to(state: State, slot: int) -> int:
    """Returns the work that it took."""
    state.slots_passed = slot - state.slot
    enter_slot(state, slot)
    state.was_empty = state.away_count == 0
    state.next_decision = 0
    state.needs_pause = state.pauses_each_slot
    state.is_listing = len(state.links) > 0
    state.link_count = 0
    return state.present_count + connection_count(state) + len(state.sites)


@inline
def _open_slot(state: State) -> int:
    """Draw its tasks, get a user's gains, and only then use any link. PAUSED once all that is done."""
    if state.is_drawing and not draw_arrivals(state):
        return _stop_for_room(state, ARRIVALS)
    if state.is_listing:
        if not list_links(state):
            return _stop_for_room(state, LINKS)
        state.is_listing = False
        if state.link_count:
            return NEEDS_GAINS
    take_gains(state)
    renew_links(state, state.slots_passed)
    survey_arrivals(state)
    state.slots_passed = 0
    return PAUSED


@inline
def _stop_for_room(state: State, short_arrays: int) -> int:
    state.short_arrays = short_arrays
    return NEEDS_ROOM


@inline
def _next_decision_s(state: State) -> float:
    while state.next_decision < state.arrival_count:
        if not state.arrivals[state.next_decision].is_started:
            return state.arrivals[state.next_decision].decided_s
        state.next_decision += 1
    return math.inf


@inline
def _decide(state: State) -> int:
    """Start the oldest waiting task, or observe it and all others that Python can decide along with it.

    A part that is ready comes before any task, and is described in the spare place after the arrivals.
    """
    first, end = state.next_decision, state.arrival_count
    if state.first_ready_node != NONE:
        first, end = end, end + 1
        _describe_part(state, state.arrivals[first])
    is_asked = state.rule == ASK and not state.arrivals[first].is_decided
    rows = len(state.actions) if is_asked else 1
    short_arrays = short_for(state, rows)
    if short_arrays:
        return _stop_for_room(state, short_arrays)
    state.batch += 1
    for place in range(first, min(end, first + rows)):
        task = state.arrivals[place]
        opens_graph = task.part == NONE and has_graph(state, task.task_class)
        if opens_graph and place == first:
            if not has_room_for_nodes(state, task.task_class):
                return _stop_for_room(state, NODES)
            start_graph(state, task)
            return PAUSED
        if task.decided_s > state.now_s or opens_graph:
            break
        if task.is_started or (is_asked and task.is_decided):
            continue
        foresee_arrival(state, place)
        if not task.is_decided:
            if state.feature_set >= EXTENDED and not may_be_lost(task):
                task.restart_cost = restart_cost(state, task)
            observe(state, task, state.batch_size)
        if not is_asked:
            if not (task.is_decided or _decide_here(state, task)):
                state.actions[0].arrival = place
                state.batch_size = 1
                return BAD_ACTION
            _start(state, task)
            return PAUSED
        # Tasks of one instant that share no RSU or vehicle cannot see each other.
        if task.site == NONE:
            is_free = state.vehicles[task.vehicle].batch != state.batch
            state.vehicles[task.vehicle].batch = state.batch
        else:
            is_free = state.sites[task.site].batch != state.batch
            state.sites[task.site].batch = state.batch
        if is_free:
            state.actions[state.batch_size].arrival = place
            state.batch_size += 1
    return state.batch_size


@routine
def _describe_part(state: State, part: Decision) -> None:
    """One that cannot be offloaded, or whose data is out of reach, is decided at once."""
    describe_ready_part(state, part)
    survey(state, part)
    state.sites_task = state.peers_task = 0
    plan_on_arrival(state, part)
    if graph_part(state, part.task_class, part.part).is_on_vehicle or not can_gather(state, part, LOCAL):
        part.is_decided = True
        part.target = LOCAL
        part.power_dbm = math.inf
        part.regret = part.fallback = task_cost(state, part, part.due_s - part.time_s, 0.0, 1.0)


@inline
def _decide_here(state: State, task: Decision) -> bool:
    """False if the action is impossible."""
    action = state.actions[0]
    if state.rule >= 0:
        decide_by_rule(state, task)
        return True
    if state.rule == NETWORK:
        decide_by_network(state, action)
    else:
        call_at(state.native_policy, address_of(state.observations, 0), address_of(state.actions, 0))
    if not is_possible(state, task, action):
        return False
    take(state, task, action)
    return True


@inline
def _take_actions(state: State) -> bool:
    """All or, if one is impossible, none."""
    for row in range(state.batch_size):
        if not is_possible(state, state.arrivals[state.actions[row].arrival], state.actions[row]):
            return False
    for row in range(state.batch_size):
        task = state.arrivals[state.actions[row].arrival]
        take(state, task, state.actions[row])
        task.fractions_row = row if state.actions[row].has_fractions else NONE
        _start(state, task)
    state.batch_size = 0
    return True


@routine
def is_possible(state: State, task: Decision, action: Action) -> bool:
    """An infinite power is the vehicle's most. Without a freedom, only the value that needs none will do."""
    physics, most_dbm = state.physics, state.vehicles[task.vehicle].tx_power_dbm
    if not (0 <= action.target < state.target_count and action.target == int(action.target)):
        return False
    is_whole = action.fraction == 1 or (action.fraction == 0 and action.target in (LOCAL, DROP))
    least_dbm = -300.0 if physics.offers_power else most_dbm - POWER_SLACK_DB
    return (
        is_offered(physics, int(action.target))
        and (0 <= action.fraction <= 1 if physics.offers_split else is_whole)
        and (action.cpu_ghz == 0 or (physics.offers_frequency and 0 < action.cpu_ghz <= MOST_GHZ))
        and (action.share == 0 or (physics.offers_share and 0 < action.share < math.inf))
        and (action.power_dbm == math.inf or least_dbm <= action.power_dbm <= most_dbm + POWER_SLACK_DB)
    )


@inline
def take(state: State, task: Decision, action: Action) -> None:
    task.target = int(action.target)
    task.fraction = action.fraction
    task.power_dbm = min(action.power_dbm, state.vehicles[task.vehicle].tx_power_dbm) - action.back_off_db
    task.cpu_hz = 1e9 * action.cpu_ghz
    task.share = min(max(action.share, LEAST_SHARE), 1 / LEAST_SHARE) if action.share > 0 else 1.0
    task.ticket = action.ticket
    task.is_decided = True


@routine
def _start(state: State, task: Decision) -> None:
    if (
        state.keeps_leavers_local
        and task.target == RSU
        and task.site != NONE
        and is_about_to_leave(state, task)
    ):
        task.target = LOCAL
    carry_out(state, task)
