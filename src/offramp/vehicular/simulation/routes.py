"""Each stage to its queue. A transfer is one stage, which returns after each leg of its route for the next.

A route leads from a peer to the task's vehicle, up to the site that the vehicle talks to, over the backhaul
or on to the cloud, and back the same way.
"""

from offramp.engine.disciplines import join
from offramp.engine.records import RETURNED
from offramp.engine.tasks import complete_stage
from offramp.structs.layout import NONE
from offramp.structs.routines import inline, routine
from offramp.vehicular.simulation.batteries import draw_energy, mark_out_of_energy, settle_energy
from offramp.vehicular.simulation.changes import notice_change
from offramp.vehicular.simulation.connections import connect, disconnect, peer_of
from offramp.vehicular.simulation.downlinks import download_bps
from offramp.vehicular.simulation.experience import note_demand
from offramp.vehicular.simulation.flows import leave_flow
from offramp.vehicular.simulation.graphs import free_successors
from offramp.vehicular.simulation.onboard import extend_forecast, hurry
from offramp.vehicular.simulation.places import THE_CLOUD, is_site, is_vehicle, on_vehicle, vehicle_at
from offramp.vehicular.simulation.sidelinks import transfer_bps
from offramp.vehicular.simulation.state import (
    BACKHAUL,
    CLOUD_LINK,
    DELAYS,
    DOWNLOAD,
    EXTENDED,
    IN_CLOUD,
    LATENCY_BACK,
    LATENCY_OUT,
    OFFERED,
    ON_BOARD,
    SIDELINK_BACK,
    SIDELINK_OUT,
    UPLOAD,
    Part,
    RoadStage,
    State,
)
from offramp.vehicular.simulation.targets import hop_s
from offramp.vehicular.simulation.uplinks import prepare_upload
from offramp.vehicular.simulation.usage import book_ended_parts, book_time
from offramp.vehicular.world.radio import distance_m2, site_gain


@routine
def dispatch(state: State, index: int) -> None:
    """Put a stage that is ready in its queue."""
    stage = state.stages[index]
    part = state.parts[stage.part]
    if index != part.work:
        _route(state, index, part)
    elif stage.phase == RETURNED:
        disconnect(state, part)
        free_successors(state, state.tasks[stage.task], part)
        complete_stage(state, index)
        if not state.physics.has_batteries:  # which settle when the task ends
            book_ended_parts(state, state.tasks[stage.task])
    else:
        if part.first_input != index:
            promise(state, stage, -1)
        if stage.role == ON_BOARD and part.connection != NONE:  # its data has come, so it needs no site
            disconnect(state, part)
            part.access = NONE
            if peer_of(part) != NONE:
                connect(state, stage.part)
        if stage.role == ON_BOARD and state.feature_set >= EXTENDED:
            extend_forecast(state, state.vehicles[stage.vehicle], stage)
        if state.feature_set >= OFFERED and stage.role != IN_CLOUD:
            note_demand(state, part, stage)
        join(state, index)
        if stage.role == ON_BOARD and state.queues[stage.queue].count > state.queues[stage.queue].cores:
            hurry(state, state.vehicles[stage.vehicle])


@inline
def promise(state: State, work: RoadStage, count: int) -> None:
    """Tell a CPU of work whose data is on its way, or with −1 that it no longer is."""
    queue = state.queues[work.queue]
    queue.promised_count += count
    queue.promised_cycles += count * work.left


@inline
def _route(state: State, index: int, part: Part) -> None:
    stage = state.stages[index]
    if stage.phase == RETURNED:
        end_leg(state, index, part)
        if stage.role <= SIDELINK_BACK:
            stage.unsent_bits = stage.bits
            latency_s = _latency_s(state, stage.role)
            if latency_s > 0:
                is_out = stage.role in (UPLOAD, SIDELINK_OUT)
                _begin_delay(stage, LATENCY_OUT if is_out else LATENCY_BACK, latency_s, stage.at)
                join(state, index)
                return
        if stage.at == stage.to:  # it returned only to leave a flow
            complete_stage(state, index)
            return
    begin_leg(state, index, part)


@inline
def end_leg(state: State, index: int, part: Part) -> None:
    """Close the books of a transfer that has left its queue."""
    stage = state.stages[index]
    if stage.is_changed:  # those on its last leg must hear of its leaving before it is anywhere else
        notice_change(state, stage)
    if stage.flow != NONE:
        leave_flow(state, index)
    book_time(part, stage)
    settle_energy(state, stage)


@routine
def begin_leg(state: State, index: int, part: Part) -> None:
    """Put a transfer in the queue of its route's next leg."""
    stage, physics = state.stages[index], state.physics
    own = on_vehicle(part.vehicle)
    next_site = stage.to if is_site(stage.to) else part.access
    if stage.at == THE_CLOUD and index == part.output:  # the cloud's latency is that of a round trip
        stage.at = next_site
    if stage.at == own and is_vehicle(stage.to):
        _send(state, stage, SIDELINK_OUT, part.power_w, stage.to)
    elif stage.at == own:
        _upload(state, stage, part)
    elif is_vehicle(stage.at):
        _send(state, stage, SIDELINK_BACK, state.vehicles[vehicle_at(stage.at)].tx_power_w, own)
    elif stage.at == THE_CLOUD:
        _begin_delay(stage, CLOUD_LINK, stage.bits / physics.cloud_bps, next_site)
    elif stage.to == THE_CLOUD:
        _begin_delay(stage, CLOUD_LINK, physics.cloud_latency_s + stage.bits / physics.cloud_bps, THE_CLOUD)
    elif stage.at != next_site:
        _begin_delay(
            stage,
            BACKHAUL,
            hop_s(state.sites[stage.at], state.sites[next_site], stage.unsent_bits),
            next_site,
        )
    else:
        _download(state, stage, part)
    if physics.has_batteries and stage.power_w > 0:
        alone_s = min(stage.left / stage.rate, stage.due_s - state.now_s)
        if not draw_energy(state, stage, stage.power_w * alone_s, alone_s):
            mark_out_of_energy(state, stage)
    join(state, index)


@inline
def _latency_s(state: State, role: int) -> float:
    if role == UPLOAD:
        return state.uplink.latency_s
    return state.downlink.latency_s if role == DOWNLOAD else state.sidelink.latency_s


@inline
def _begin_delay(stage: RoadStage, role: int, seconds: float, end: int) -> None:
    """Set a transfer up for a leg that nothing else slows."""
    stage.role = role
    stage.queue = DELAYS
    stage.left = seconds
    stage.rate = stage.expected_rate = 1.0
    stage.power_w = 0.0
    stage.at = end
    stage.returns = end != stage.to


@inline
def _begin_transmission(state: State, stage: RoadStage, role: int, power_w: float, end: int) -> None:
    stage.role = role
    stage.left = stage.unsent_bits
    stage.power_w = power_w
    stage.at = end
    stage.returns = end != stage.to or _latency_s(state, role) > 0


@inline
def _send(state: State, stage: RoadStage, role: int, power_w: float, end: int) -> None:
    stage.vehicle = vehicle_at(stage.at)
    _begin_transmission(state, stage, role, power_w, end)
    stage.queue = state.vehicles[stage.vehicle].sidelink
    stage.rate = transfer_bps(state, stage)


@inline
def _upload(state: State, stage: RoadStage, part: Part) -> None:
    vehicle, site = state.vehicles[part.vehicle], state.sites[part.access]
    if stage.phase == RETURNED:  # the gain of its decision may no longer hold
        stage.signal_w = part.power_w * site_gain(
            state, part.access, part.vehicle, distance_m2(site, vehicle)
        )
    _begin_transmission(state, stage, UPLOAD, part.power_w, part.access)
    stage.vehicle = part.vehicle
    stage.site = part.access
    if vehicle.link_bps > 0:
        stage.queue = vehicle.uplink
        stage.rate = stage.expected_rate = vehicle.link_bps
    else:
        stage.queue = site.uplink
        prepare_upload(state, site, stage)
    if state.feature_set >= OFFERED:
        note_demand(state, part, stage)


@inline
def _download(state: State, stage: RoadStage, part: Part) -> None:
    vehicle = state.vehicles[part.vehicle]
    _begin_transmission(state, stage, DOWNLOAD, 0.0, on_vehicle(part.vehicle))
    stage.vehicle = part.vehicle
    stage.site = part.access
    if vehicle.link_bps > 0:
        stage.queue = vehicle.downlink
        stage.rate = stage.expected_rate = vehicle.link_bps
    else:
        stage.queue = state.sites[part.access].downlink
        stage.rate = download_bps(state, stage)
