"""What follows from an event at once: stages move on, shares are chosen, and ended tasks are closed."""

from offramp.engine.disciplines import INDEX, choose_shares
from offramp.engine.queues import next_changed
from offramp.engine.records import DONE, OPEN
from offramp.engine.tasks import end_task, next_ended, next_ready
from offramp.structs.layout import NONE
from offramp.structs.routines import inline
from offramp.vehicular.simulation.accounts import may_be_lost
from offramp.vehicular.simulation.changes import notice_change
from offramp.vehicular.simulation.endings import close_task, restart
from offramp.vehicular.simulation.flows import leave_flows
from offramp.vehicular.simulation.index import serve_by_index
from offramp.vehicular.simulation.routes import dispatch
from offramp.vehicular.simulation.state import NO_ENERGY, State
from offramp.vehicular.simulation.uplinks import spread_interference


@inline
def handle_instant(state: State) -> bool:
    """Do all that this instant calls for. False: `asking_queue` waits for a user's allocator."""
    while state.first_ready != NONE:
        dispatch(state, next_ready(state))
    while _choose_and_apply_shares(state):
        if state.first_out_of_energy != NONE:
            index = state.first_out_of_energy
            state.first_out_of_energy = state.tasks[index].next_out_of_energy
            if state.tasks[index].outcome == OPEN:
                end_task(state, index, NO_ENERGY)
            continue
        while state.first_ended != NONE:
            index = next_ended(state)
            if state.tasks[index].outcome in (DONE, NO_ENERGY) or may_be_lost(state.tasks[index]):
                close_task(state, index)
            else:
                restart(state, index)
        if state.first_stale == NONE:
            return True
    return False


@inline
def _choose_and_apply_shares(state: State) -> bool:
    """Choose the shares of the queues that have changed, and let the radio and the CPUs follow."""
    ended = state.first_ended if len(state.flows) else NONE
    while ended != NONE:
        leave_flows(state, ended)
        ended = state.tasks[ended].next
    while state.first_stale != NONE or state.first_changed != NONE:
        state.asking_queue = choose_shares(state)
        while state.asking_queue != NONE and state.queues[state.asking_queue].discipline == INDEX:
            serve_by_index(state, state.queues[state.asking_queue])
            state.asking_queue = choose_shares(state)
        if state.asking_queue != NONE:
            return False
        while state.first_changed != NONE:
            notice_change(state, state.stages[next_changed(state)])
    spread_interference(state)
    return True
