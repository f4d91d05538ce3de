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
from offramp.structs.routines import inline, routine
from offramp.vehicular.episodes.codes import (
    BAD_ACTION,
    NEEDS_GAINS,
    NEEDS_SHARES,
    NEW_SLOT,
    OVER,
    PAUSED,
)
from offramp.vehicular.episodes.decisions import decide_next, next_decision_s, take_actions
from offramp.vehicular.episodes.room import ARRIVALS, LINKS, stop_for_room
from offramp.vehicular.simulation.connections import connection_count
from offramp.vehicular.simulation.events import handle_instant
from offramp.vehicular.simulation.links import list_links, take_gains
from offramp.vehicular.simulation.own_allocator import share_by_allocator
from offramp.vehicular.simulation.prefetching import prefetch_events
from offramp.vehicular.simulation.renewal import renew_links, renew_rates
from offramp.vehicular.simulation.state import State, state_at
from offramp.vehicular.simulation.targets import locate_arrivals
from offramp.vehicular.world.slots import begin, enter_slot, next_busy_slot
from offramp.vehicular.world.workload import draw_arrivals

WORK_PER_CALL = 500_000  # events and vehicle-slots; Python sees Ctrl-C only between calls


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
    if not take_actions(state):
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
        if not handle_instant(state):
            if not share_by_allocator(state):
                return NEEDS_SHARES
            continue
        if state.needs_pause:
            state.needs_pause = False
            return NEW_SLOT
        if state.prefetch_distance:
            prefetch_events(state)
        decision_s = next_decision_s(state) if state.first_ready_node == NONE else state.now_s
        if decision_s <= state.now_s:
            status = decide_next(state)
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
    """The slot to enter next. A jump waits for one that was empty, after which no interference lingers."""
    is_idle = state.away_count + state.open_graphs == 0 and state.was_empty and state.arrival_count == 0
    return next_busy_slot(state) if is_idle else state.slot + 1


@inline
def _pass_to(state: State, slot: int) -> int:
    """Enter a slot, and return the work that this takes."""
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
        return stop_for_room(state, ARRIVALS)
    if state.is_listing:
        if not list_links(state):
            return stop_for_room(state, LINKS)
        state.is_listing = False
        if state.link_count:
            return NEEDS_GAINS
    take_gains(state)
    renew_links(state, state.slots_passed)
    locate_arrivals(state)
    state.slots_passed = 0
    return PAUSED
