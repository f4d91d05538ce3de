"""What a new slot changes: coverage, signals and rates."""

from offramp.engine.queues import set_rate
from offramp.engine.tasks import end_task
from offramp.structs.layout import NONE
from offramp.structs.routines import inline, routine
from offramp.vehicular.simulation.coverage import check_coverage
from offramp.vehicular.simulation.downlinks import renew_downlinks
from offramp.vehicular.simulation.flows import form_flows, leave_flows
from offramp.vehicular.simulation.places import vehicle_at
from offramp.vehicular.simulation.sidelinks import renew_sidelinks, transfer_bps
from offramp.vehicular.simulation.state import LEFT_RANGE, RoadQueue, State
from offramp.vehicular.simulation.targets import are_together
from offramp.vehicular.simulation.uplinks import (
    plan_uploads,
    renew_signals,
    renew_uplinks,
    sum_far_interference,
)
from offramp.vehicular.simulation.utilization import remember_use


@inline
def renew_links(state: State, slots_passed: int) -> None:
    """Hand over or lose the tasks whose vehicles have left, and renew the gains. Most rates come later."""
    state.needs_rates = True
    remember_use(state, slots_passed)
    check_coverage(state)
    for place in range(state.sender_count):
        sidelink = state.vehicles[state.senders[place].index].sidelink
        form_flows(state, sidelink)
        _renew_transfers(state, state.queues[sidelink])
    for index in range(len(state.sites) if len(state.flows) else 0):
        form_flows(state, state.sites[index].uplink)
        form_flows(state, state.sites[index].downlink)
    renew_signals(state)
    for index in range(len(state.sites) if state.ranks_uploads else 0):
        if state.queues[state.sites[index].uplink].count:
            plan_uploads(state, state.sites[index])


@inline
def renew_rates(state: State) -> None:
    """Renew the radio's rates, once the tasks of the slot's first instant have their shares."""
    state.needs_rates = False
    if len(state.cells):
        sum_far_interference(state)
    renew_uplinks(state)
    renew_downlinks(state)
    if state.sender_count:
        renew_sidelinks(state)


@routine
def _renew_transfers(state: State, sidelink: RoadQueue) -> None:
    """Renew the rates of what one vehicle sends to others, and lose what can no longer reach them."""
    index = sidelink.first
    while index != NONE:
        stage = state.stages[index]
        if are_together(state, stage.vehicle, vehicle_at(stage.at)):
            set_rate(state, stage, transfer_bps(state, stage))
            index = stage.next
        else:
            end_task(state, stage.task, LEFT_RANGE)
            leave_flows(state, stage.task)
            index = sidelink.first
