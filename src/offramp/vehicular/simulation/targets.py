"""What each target stands for, for a task that is being decided."""

import math

from offramp.structs.layout import NONE
from offramp.structs.native import prefetch
from offramp.structs.routines import inline, routine
from offramp.vehicular.simulation.state import CLOUD, DROP, FIRST_FURTHER, LOCAL, RSU, Decision, State
from offramp.vehicular.world.mobility import is_on_road, located
from offramp.vehicular.world.nearness import find_nearest, find_peers, nearest_site
from offramp.vehicular.world.radio import covers, distance_m2, reach_m2, site_gain, unfaded_gain
from offramp.vehicular.world.rates import downlink_sinr, planned_bps, uplink_sinr
from offramp.vehicular.world.records import Physics, Site, Vehicle, World


@inline
def first_peer(physics: Physics) -> int:
    return FIRST_FURTHER + physics.rsus - 1


@inline
def is_offered(physics: Physics, target: int) -> bool:
    if target == CLOUD:
        return physics.offers_cloud
    return physics.offers_drop if target == DROP else 0 <= target < first_peer(physics) + physics.peers


@inline
def is_allowed(state: State, task: Decision, target: int) -> bool:
    """Whether a target is offered and can take this task. Giving a task up needs a deadline."""
    if not is_offered(state.physics, target):
        return False
    if target == DROP:
        return task.deadline_s < math.inf
    return target == LOCAL or site_of(state, task, target) != NONE


@routine
def locate_arrivals(state: State) -> None:
    """Find the site of each of the slot's tasks, and the gain to it. No decision changes those."""
    for place in range(state.arrival_count):
        if place + 8 < state.arrival_count:
            prefetch(state.vehicles, state.arrivals[place + 8].vehicle)
        task = state.arrivals[place]
        graph = state.graphs[task.task_class]
        task.part = task.fractions_row = NONE
        task.cpu_hz = 0.0
        task.share = 1.0
        task.result_bits = task.size_bits * state.physics.result_ratio
        if graph.part_count:
            task.size_bits, task.cycles = graph.input_bits, graph.cycles
        locate_task(state, task)


@inline
def are_together(state: State, one: int, other: int) -> bool:
    """Whether two vehicles are on the road and in each other's range."""
    vehicle, peer = located(state, one), located(state, other)
    is_near = distance_m2(vehicle, peer) <= reach_m2(state.physics.v2v_range_m)
    return is_near and is_on_road(state, vehicle, state.now_s) and is_on_road(state, peer, state.now_s)


@inline
def locate_task(state: State, task: Decision) -> None:
    vehicle = located(state, task.vehicle)
    task.nearest_site, task.site = nearest_site(state, vehicle, task.decided_s)
    site = state.sites[task.nearest_site]
    # A vehicle that is off the trace has no position: it looks well out of range.
    is_there = task.site != NONE or is_on_road(state, vehicle, task.decided_s)
    task.distance_m2 = distance_m2(site, vehicle) if is_there else 4 * site.range_m * site.range_m
    task.gain = site_gain(state, task.nearest_site, task.vehicle, task.distance_m2)
    if not _is_heard(state, task, task.nearest_site, task.gain):
        task.site = NONE


@inline
def _is_heard(state: State, task: Decision, index: int, gain: float) -> bool:
    """Whether an upload at full power would get through to a site, with no interference or passing fade."""
    site, vehicle = state.sites[index], state.vehicles[task.vehicle]
    if vehicle.link_bps > 0 or state.uplink.least_sinr == 0:
        return True
    if state.physics.has_fading:
        gain = unfaded_gain(state, index, task.vehicle, distance_m2(site, vehicle))
    return uplink_sinr(site, vehicle.tx_power_w * gain, 0.0) >= state.uplink.least_sinr


@routine
def _find_sites(state: State, task: Decision) -> None:
    state.sites_task = task.id + 1
    vehicle, count = state.vehicles[task.vehicle], 0
    if task.site != NONE:
        count = find_nearest(state, state.site_line, vehicle.x_m, vehicle.y_m, state.physics.rsus, math.inf)
    _take_found(state, count, task.site, FIRST_FURTHER, first_peer(state.physics))


@routine
def _find_peers(state: State, task: Decision) -> None:
    state.peers_task = task.id + 1
    vehicle = state.vehicles[task.vehicle]
    count = find_peers(state, vehicle) if is_on_road(state, vehicle, task.decided_s) else 0
    _take_found(state, count, task.vehicle, first_peer(state.physics), state.target_count)


@inline
def _take_found(state: State, count: int, own: int, target: int, end: int) -> None:
    for rank in range(count):
        if state.found[rank].index != own and target < end:
            state.places[target] = state.found[rank].index
            target += 1
    for missing in range(target, end):
        state.places[missing] = NONE


@inline
def site_of(state: State, task: Decision, target: int) -> int:
    """A target's site or peer, or NONE if it cannot be reached. Further ones are sought when first needed."""
    if target in (RSU, CLOUD):
        return task.site
    if target < first_peer(state.physics):
        if state.sites_task != task.id + 1:
            _find_sites(state, task)
    elif state.peers_task != task.id + 1:
        _find_peers(state, task)
    return state.places[target]


@inline
def access_to(state: State, task: Decision, site: int) -> tuple[int, float]:
    """The site to upload to, and the gain: that site itself if it is in range and hears the vehicle."""
    vehicle = state.vehicles[task.vehicle]
    if site == task.site or not covers(state, state.sites[site], vehicle, task.decided_s):
        return task.site, task.gain
    gain = site_gain(state, site, task.vehicle, distance_m2(state.sites[site], vehicle))
    return (site, gain) if _is_heard(state, task, site, gain) else (task.site, task.gain)


@inline
def hop_s(one: Site, other: Site, bits: float) -> float:
    """The slower of the two sites' backhauls counts."""
    return max(one.backhaul_latency_s, other.backhaul_latency_s) + bits / min(
        one.backhaul_bps, other.backhaul_bps
    )


@inline
def cloud_s(physics: Physics, bits: float, cycles: float) -> float:
    return physics.cloud_latency_s + bits / physics.cloud_bps + cycles / physics.cloud_hz


@inline
def expected_upload_bps(
    world: World, site: Site, vehicle: Vehicle, signal_w: float, interference_w: float
) -> float:
    if vehicle.link_bps > 0:
        return vehicle.link_bps
    return planned_bps(world.uplink, site.bandwidth_hz, uplink_sinr(site, signal_w, interference_w))


@inline
def expected_download_s(world: World, site: Site, vehicle: Vehicle, gain: float, bits: float) -> float:
    """A download's time on the air, alone and with no interference."""
    if vehicle.link_bps > 0:
        return bits / vehicle.link_bps
    return bits / planned_bps(world.downlink, site.bandwidth_hz, downlink_sinr(site, gain, 0.0))


@inline
def round_trip_s(world: World) -> float:
    """The latencies of an upload and a download."""
    return world.uplink.latency_s + world.downlink.latency_s
