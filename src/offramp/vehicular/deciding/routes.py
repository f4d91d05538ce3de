"""A task's route to each kind of target, as far as can be told when it is decided."""

import math

from offramp.structs.layout import NONE
from offramp.structs.routines import inline, routine
from offramp.vehicular.deciding.features import Target
from offramp.vehicular.deciding.inputs import bits_on_vehicle
from offramp.vehicular.simulation.accounts import task_cost
from offramp.vehicular.simulation.onboard import expected_run
from offramp.vehicular.simulation.sidelinks import place_of, transfers_near
from offramp.vehicular.simulation.state import Decision, Route, Rsu, State
from offramp.vehicular.simulation.targets import (
    access_to,
    cloud_s,
    expected_download_s,
    expected_upload_bps,
    hop_s,
    round_trip_s,
)
from offramp.vehicular.simulation.uplinks import usual_so_far_w
from offramp.vehicular.world.mobility import next_wrap, place_after
from offramp.vehicular.world.nearness import covering_site
from offramp.vehicular.world.radio import (
    MAX_TIME_IN_RANGE_S,
    distance_m2,
    peer_gain,
    reach_m2,
    squared,
    time_in_range_s,
)
from offramp.vehicular.world.rates import planned_sidelink_bps
from offramp.vehicular.world.records import Vehicle


@inline
def _seconds_in_range(state: State, site: Rsu, vehicle: Vehicle) -> float:
    x_m, y_m = vehicle.x_m - site.x_m, vehicle.y_m - site.y_m
    seconds = time_in_range_s(x_m, y_m, vehicle.x_mps, vehicle.y_mps, site.range_m)
    wrap_s = next_wrap(state, vehicle)[0]
    if wrap_s < seconds:
        x_m, y_m = place_after(state, vehicle, wrap_s)
        return seconds if squared(x_m - site.x_m, y_m - site.y_m) <= reach_m2(site.range_m) else wrap_s
    return seconds


@inline
def _seconds_together(state: State, one: Vehicle, other: Vehicle) -> float:
    """How long two vehicles stay in range, if they keep their velocities."""
    range_m, x_m, y_m = state.physics.v2v_range_m, other.x_m - one.x_m, other.y_m - one.y_m
    seconds = time_in_range_s(x_m, y_m, other.x_mps - one.x_mps, other.y_mps - one.y_mps, range_m)
    wrap_s = min(next_wrap(state, one)[0], next_wrap(state, other)[0])
    if wrap_s < seconds:
        (x_m, y_m), (other_x_m, other_y_m) = (
            place_after(state, one, wrap_s),
            place_after(state, other, wrap_s),
        )
        return seconds if squared(x_m - other_x_m, y_m - other_y_m) <= reach_m2(range_m) else wrap_s
    return seconds


@inline
def _stay_s(state: State, task: Decision, in_range_s: float) -> float:
    """The seconds until a link is found broken, which is noticed only at a slot's start."""
    slot_s = state.physics.slot_s
    if in_range_s >= MAX_TIME_IN_RANGE_S:
        return math.inf
    if state.physics.is_slotted:
        return in_range_s + slot_s / 2
    return state.slot_start_s + slot_s * (math.floor(in_range_s / slot_s) + 1) - task.decided_s


@routine
def route_to_site(state: State, task: Decision, where: int, route: Route, seen: Target) -> None:
    """Fill in the route to an RSU, at full power, and the features that it shows."""
    vehicle, site, result_bits = state.vehicles[task.vehicle], state.sites[where], task.result_bits
    index, gain = access_to(state, task, where)
    access = state.sites[index]
    route.interference_w = usual_so_far_w(state, access)
    bps = expected_upload_bps(state, access, vehicle, vehicle.tx_power_w * gain, route.interference_w)
    route.site = index
    route.peer = NONE
    route.gain = gain
    route.power_w = vehicle.tx_power_w
    route.link = vehicle.uplink if vehicle.link_bps > 0 else access.uplink
    route.cpu = site.cpu
    route.upload_s = bits_on_vehicle(state, task) / bps
    route.compute_s = task.cycles / site.cpu_hz
    route.other_s = expected_download_s(state, access, vehicle, gain, result_bits)
    route.fixed_s = route.other_j = 0.0
    if index != where:
        route.fixed_s = 2 * hop_s(access, site, 0.0)
        route.other_s += hop_s(access, site, task.size_bits + result_bits) - route.fixed_s / 2
    route.fixed_s += round_trip_s(state)
    # What this RSU hears of others is a guide to what they would hear of this upload.
    route.jamming = route.interference_w / (route.interference_w + access.noise_w)
    seen.cpu_ghz = site.cpu_hz * 1e-9
    seen.distance_m = math.sqrt(distance_m2(site, vehicle))
    seen.link_mbps = bps * 1e-6
    seen.time_in_range_s = _seconds_in_range(state, access, vehicle)
    route.stay_s = _stay_s(state, task, seen.time_in_range_s)
    if access.hands_over and route.stay_s < task.due_s - task.decided_s:
        x_m, y_m = place_after(state, vehicle, seen.time_in_range_s + state.physics.slot_s)
        if covering_site(state, x_m, y_m) != NONE:
            route.stay_s = math.inf


@inline
def contended_shares(state: State, route: Route) -> tuple[float, float]:
    """How much of a hold-up is felt on the link and on the CPU: none while a core is free."""
    link, cpu = state.queues[route.link], state.queues[max(0, route.cpu)]
    is_cpu_full = route.cpu != NONE and cpu.count + cpu.promised_count >= cpu.cores
    return (link.count >= link.cores) / link.cores, is_cpu_full / cpu.cores


@inline
def lower_power(state: State, task: Decision, route: Route, share: float) -> None:
    """Change a route to what it is at a share of its present power."""
    route.power_w *= share
    if route.peer != NONE:
        route.upload_s = task.size_bits / planned_sidelink_bps(state, route.power_w * route.gain)
    else:
        site, vehicle = state.sites[route.site], state.vehicles[task.vehicle]
        route.jamming *= share
        route.upload_s = task.size_bits / expected_upload_bps(
            state, site, vehicle, route.power_w * route.gain, route.interference_w
        )


@inline
def go_on_to_cloud(state: State, task: Decision, route: Route, seen: Target) -> None:
    """Turn the route to the nearest RSU into that to the cloud."""
    route.cpu = NONE
    route.compute_s = 0.0
    route.fixed_s += state.physics.cloud_latency_s
    route.other_s += cloud_s(state.physics, task.size_bits, task.cycles) - state.physics.cloud_latency_s
    seen.cpu_ghz = state.physics.cloud_hz * 1e-9
    seen.cpu_backlog_s = 0.0


@routine
def route_to_peer(state: State, task: Decision, where: int, route: Route, seen: Target) -> None:
    """Fill in the route to another vehicle, at full power, and the features that it shows."""
    vehicle, peer = state.vehicles[task.vehicle], state.vehicles[where]
    gain, cpu = peer_gain(state, task.vehicle, where), state.queues[peer.cpu]
    bps = planned_sidelink_bps(state, vehicle.tx_power_w * gain)
    route.site = route.link = NONE
    route.peer = where
    route.cpu = peer.cpu
    route.rival_count = vehicle.transfers + transfers_near(state, place_of(state, task.vehicle), 0)
    route.gain = gain
    route.power_w = vehicle.tx_power_w
    route.upload_s = task.size_bits / bps
    route.other_s = task.result_bits / planned_sidelink_bps(state, peer.tx_power_w * gain)
    route.other_j = peer.tx_power_w * route.other_s
    route.fixed_s = 2 * state.sidelink.latency_s
    seen.link_backlog_s = route.rival_count * route.upload_s
    seen.cpu_backlog_s = max(0.0, peer.free_at_s - task.decided_s)
    if cpu.promised_count:
        seen.cpu_backlog_s += cpu.promised_cycles / peer.cpu_hz
    seen.cpu_ghz = peer.cpu_hz * 1e-9
    seen.distance_m = math.sqrt(distance_m2(peer, vehicle))
    seen.link_mbps = bps * 1e-6
    seen.time_in_range_s = _seconds_together(state, vehicle, peer)
    route.stay_s = _stay_s(state, task, seen.time_in_range_s)


@routine
def is_about_to_leave(state: State, task: Decision) -> bool:
    """Eq. 18: even an idle RSU would not be done before the vehicle leaves its range."""
    site, vehicle = state.sites[task.site], state.vehicles[task.vehicle]
    upload_s = bits_on_vehicle(state, task) / expected_upload_bps(
        state, site, vehicle, vehicle.tx_power_w * task.gain, site.usual_w
    )
    download_s = expected_download_s(state, site, vehicle, task.gain, task.result_bits)
    in_range_s = _seconds_in_range(state, site, vehicle)
    is_leaving = in_range_s < MAX_TIME_IN_RANGE_S and not site.hands_over
    return is_leaving and upload_s + task.cycles / site.cpu_hz + download_s + round_trip_s(state) > in_range_s


@routine
def restart_cost(state: State, task: Decision) -> float:
    """What it would cost to run a task on its vehicle, behind today's queue."""
    vehicle = state.vehicles[task.vehicle]
    wait_s = max(0.0, vehicle.free_at_s - task.decided_s)
    run_s, energy_j, _ = expected_run(state, vehicle, task.cycles, 0.0, math.inf)
    return task_cost(state, task, wait_s + run_s, energy_j, 0.0)


@inline
def local_run(
    state: State, task: Decision, vehicle: int, fraction: float, wait_s: float
) -> tuple[float, float, bool]:
    """The seconds and joules that a `fraction` of the task takes on a vehicle, and whether it is late."""
    return expected_run(
        state, state.vehicles[vehicle], fraction * task.cycles, task.decided_s + wait_s, task.due_s
    )
