"""The loop's decisions: which task is next, who decides it, and its start."""

import math

from offramp.structs.layout import NONE
from offramp.structs.native import address_of, call_at
from offramp.structs.routines import inline, routine
from offramp.vehicular.deciding.network import decide_by_network
from offramp.vehicular.deciding.observation import observe
from offramp.vehicular.deciding.routes import is_about_to_leave, restart_cost
from offramp.vehicular.deciding.rules import decide_by_rule, plan_on_arrival
from offramp.vehicular.episodes.actions import is_possible, take_action
from offramp.vehicular.episodes.codes import (
    ASK,
    BAD_ACTION,
    NETWORK,
    PAUSED,
)
from offramp.vehicular.episodes.room import NODES, short_for, stop_for_room
from offramp.vehicular.simulation.accounts import may_be_lost, task_cost
from offramp.vehicular.simulation.graphs import describe_ready_part, graph_part, has_graph, has_room_for_nodes
from offramp.vehicular.simulation.prefetching import prefetch_arrival
from offramp.vehicular.simulation.starts import can_gather, start_decided, start_graph
from offramp.vehicular.simulation.state import EXTENDED, LOCAL, RSU, Decision, State
from offramp.vehicular.simulation.targets import locate_task


@inline
def next_decision_s(state: State) -> float:
    while state.next_decision < state.arrival_count:
        if not state.arrivals[state.next_decision].is_started:
            return state.arrivals[state.next_decision].decided_s
        state.next_decision += 1
    return math.inf


@inline
def decide_next(state: State) -> int:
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
        return stop_for_room(state, short_arrays)
    state.batch += 1
    for place in range(first, min(end, first + rows)):
        task = state.arrivals[place]
        opens_graph = task.part == NONE and has_graph(state, task.task_class)
        if opens_graph and place == first:
            if not has_room_for_nodes(state, task.task_class):
                return stop_for_room(state, NODES)
            start_graph(state, task)
            return PAUSED
        if task.decided_s > state.now_s or opens_graph:
            break
        if task.is_started or (is_asked and task.is_decided):
            continue
        prefetch_arrival(state, place)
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
    """Describe the first ready part. One that cannot be offloaded, or reach its data, is decided at once."""
    describe_ready_part(state, part)
    locate_task(state, part)
    state.sites_task = state.peers_task = 0
    plan_on_arrival(state, part)
    if graph_part(state, part.task_class, part.part).is_on_vehicle or not can_gather(state, part, LOCAL):
        part.is_decided = True
        part.target = LOCAL
        part.power_dbm = math.inf
        part.regret = part.fallback = task_cost(state, part, part.due_s - part.time_s, 0.0, 1.0)


@inline
def _decide_here(state: State, task: Decision) -> bool:
    """Ask a rule, a network or a compiled policy. False if its action is impossible."""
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
    take_action(state, task, action)
    return True


@inline
def take_actions(state: State) -> bool:
    """Start the tasks that Python has decided: all or, if one action is impossible, none."""
    for row in range(state.batch_size):
        if not is_possible(state, state.arrivals[state.actions[row].arrival], state.actions[row]):
            return False
    for row in range(state.batch_size):
        task = state.arrivals[state.actions[row].arrival]
        take_action(state, task, state.actions[row])
        task.fractions_row = row if state.actions[row].has_fractions else NONE
        _start(state, task)
    state.batch_size = 0
    return True


@routine
def _start(state: State, task: Decision) -> None:
    if (
        state.keeps_leavers_local
        and task.target == RSU
        and task.site != NONE
        and is_about_to_leave(state, task)
    ):
        task.target = LOCAL
    start_decided(state, task)
