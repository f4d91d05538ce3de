"""What follows from an event, and from a new slot's positions and gains."""

from offramp.engine.disciplines import INDEX, choose_shares
from offramp.engine.queues import busy_s, next_changed, set_rate
from offramp.engine.records import DONE, OPEN, SERVED, UNREACHED
from offramp.engine.tasks import end_task, is_queued, next_ended, next_ready
from offramp.structs.layout import NONE
from offramp.structs.routines import inline, routine
from offramp.vehicular.simulation.accounts import may_be_lost
from offramp.vehicular.simulation.changes import notice_change
from offramp.vehicular.simulation.downlinks import renew_downlinks
from offramp.vehicular.simulation.endings import close_task, has_ended, restart
from offramp.vehicular.simulation.foresight import foresee_away
from offramp.vehicular.simulation.index import serve_by_index
from offramp.vehicular.simulation.parts import USE_MEMORY_S
from offramp.vehicular.simulation.places import is_vehicle, on_vehicle, vehicle_at
from offramp.vehicular.simulation.routes import hand_over, place
from offramp.vehicular.simulation.sidelinks import renew_sidelinks, transfer_bps
from offramp.vehicular.simulation.state import (
    LEFT_RANGE,
    SIDELINK_BACK,
    SIDELINK_OUT,
    UPLOAD,
    Part,
    Rsu,
    State,
)
from offramp.vehicular.simulation.state.codes import NO_ENERGY
from offramp.vehicular.simulation.targets import are_together
from offramp.vehicular.simulation.uplinks import (
    hear_from_afar,
    list_upload,
    plan_uploads,
    remembered_share,
    renew_signals,
    renew_uplinks,
    spread_interference,
    usual_level,
)
from offramp.vehicular.world.mobility import is_on_road, located
from offramp.vehicular.world.nearness import covering_site
from offramp.vehicular.world.radio import covers


@inline
def settle(state: State) -> bool:
    """Do all that this instant calls for. False: `asking_queue` waits for a user's allocator."""
    while state.first_ready != NONE:
        place(state, next_ready(state))
    while _share_out(state):
        if state.first_starved != NONE:
            index, state.first_starved = state.first_starved, state.tasks[state.first_starved].next_starved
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
def _share_out(state: State) -> bool:
    """Choose the shares of the queues that have changed, and let the radio and the CPUs follow."""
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


@inline
def renew_links(state: State, slots_passed: int) -> None:
    """Hand over or lose the tasks whose vehicles have left (C7), and renew the gains. Rates come later."""
    state.needs_rates = True
    _remember_use(state, slots_passed)
    uploads = 0
    for place_away in range(state.away_count):
        part = state.parts[state.away[place_away]]
        foresee_away(state, place_away)
        task = state.tasks[part.task]
        if task.outcome != OPEN or (task.part_count > 1 and _is_home(state, part)):
            continue
        if (part.access == NONE or _keeps_site(state, part)) and _keeps_peers(state, part):
            uploads = _list_uploads(state, part, uploads)
        else:
            end_task(state, part.task, LEFT_RANGE)
    renew_signals(state, uploads)
    for index in range(len(state.sites) if state.ranks_uploads else 0):
        if state.queues[state.sites[index].uplink].count:
            plan_uploads(state, state.sites[index])


@inline
def renew_rates(state: State) -> None:
    """Once the tasks of the slot's first instant have their shares."""
    state.needs_rates = False
    if len(state.cells):
        hear_from_afar(state)
    renew_uplinks(state)
    renew_downlinks(state)
    if state.sender_count:
        renew_sidelinks(state)


@inline
def _is_home(state: State, part: Part) -> bool:
    """Whether nothing more of a part has to cross the air."""
    is_own = part.place == on_vehicle(part.vehicle)
    return state.stages[part.work].phase != UNREACHED if is_own else has_ended(state, part)


@inline
def _keeps_site(state: State, part: Part) -> bool:
    vehicle, site = located(state, part.vehicle), state.sites[part.access]
    if covers(state, site, vehicle, state.now_s):
        return True
    if not (site.hands_over and is_on_road(state, vehicle, state.now_s)):
        return False
    successor = covering_site(state, vehicle.x_m, vehicle.y_m)
    if successor != NONE:
        hand_over(state, part, successor)
    return successor != NONE


@inline
def _keeps_peers(state: State, part: Part) -> bool:
    """The peer that computes a part, and any that is sending it data. Their rates are renewed."""
    if not state.physics.peers:
        return True
    is_at_peer = is_vehicle(part.place) and vehicle_at(part.place) != part.vehicle
    is_kept = not is_at_peer or are_together(state, part.vehicle, vehicle_at(part.place))
    index = part.first_input
    while index != NONE and state.stages[index].part == state.stages[part.work].part:
        stage = state.stages[index]
        if stage.role in (SIDELINK_OUT, SIDELINK_BACK) and stage.phase == SERVED:
            is_kept &= are_together(state, stage.vehicle, vehicle_at(stage.at))
            set_rate(state, stage, transfer_bps(state, stage))
        index = stage.next_in_task
    return is_kept


@inline
def _list_uploads(state: State, part: Part, listed: int) -> int:
    index = part.first_input
    while index != part.work:
        if state.stages[index].role == UPLOAD and is_queued(state.stages[index]):
            list_upload(state, index, state.sites[part.access], state.vehicles[part.vehicle], listed)
            listed += 1
        index = state.stages[index].next_in_task
    return listed


@inline
def recent_use(state: State, site: Rsu) -> tuple[float, float]:
    """The busy shares of its uplink and CPU, not yet faded by the time since the slot's start."""
    uplink, cpu = state.queues[site.uplink], state.queues[site.cpu]
    return (
        site.uplink_use + (busy_s(state, uplink) - site.uplink_busy_s) / (USE_MEMORY_S * uplink.cores),
        site.cpu_use + (busy_s(state, cpu) - site.cpu_busy_s) / (USE_MEMORY_S * cpu.cores),
    )


@routine
def _remember_use(state: State, slots_passed: int) -> None:
    slot_s = state.physics.slot_s
    kept, kept_level = 1 / (1 + slot_s / USE_MEMORY_S), remembered_share(state, slot_s)
    if slots_passed > 1:
        kept, kept_level = kept ** float(slots_passed), kept_level ** float(slots_passed)
    for index in range(len(state.sites)):
        site = state.sites[index]
        uplink_use, cpu_use = recent_use(state, site)
        site.uplink_use = uplink_use * kept
        site.cpu_use = cpu_use * kept
        site.arrivals_hz *= kept
        site.uplink_busy_s = busy_s(state, state.queues[site.uplink])
        site.cpu_busy_s = busy_s(state, state.queues[site.cpu])
        level = usual_level(state, site, slot_s * slots_passed, kept_level)
        site.usual_w = level * level
        site.amplitude_s = 0.0
        site.heard_s = state.now_s
