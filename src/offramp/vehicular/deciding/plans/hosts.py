"""The places that a task's parts could use, the queues on the route, and what a transfer takes."""

import math
from typing import NamedTuple

from offramp.engine.disciplines import FIFO, SRPT, favours_short
from offramp.structs.layout import NONE
from offramp.structs.routines import inline, routine
from offramp.vehicular.deciding.features import Target
from offramp.vehicular.deciding.rivals import gather_rivals
from offramp.vehicular.deciding.routes import go_on_to_cloud, route_to_peer, route_to_site
from offramp.vehicular.deciding.rows import target_in, unlisted_target
from offramp.vehicular.simulation.onboard import expected_run
from offramp.vehicular.simulation.places import THE_CLOUD, is_site, is_vehicle, on_vehicle, vehicle_at
from offramp.vehicular.simulation.state import CLOUD, DELAYS, DROP, LOCAL, RSU, Decision, State
from offramp.vehicular.simulation.state.plans import Host, Station
from offramp.vehicular.simulation.targets import expected_download_s, first_peer, hop_s, is_allowed, site_of
from offramp.vehicular.world.rates import planned_sidelink_bps

NO_CONTENTION = 0  # the station of pure delays


class Transfer(NamedTuple):
    """A transfer's times, alone."""

    back_s: float  # on the air, to the task's vehicle
    out_s: float  # and from it
    delay_s: float
    energy_j: float


@routine
def list_hosts(state: State, task: Decision) -> None:
    """List a host for each target, with only its place and whether it is open."""
    state.host_count = state.target_count
    state.hosts[LOCAL].place = on_vehicle(task.vehicle)
    state.hosts[LOCAL].is_open = True
    for target in range(LOCAL + 1, state.target_count):
        host = state.hosts[target]
        host.place = NONE
        host.is_open = target != DROP and is_allowed(state, task, target)
        if host.is_open:
            where = site_of(state, task, target)
            place = on_vehicle(where) if target >= first_peer(state.physics) else where
            host.place = THE_CLOUD if target == CLOUD else place


@routine
def survey_hosts(state: State, task: Decision, row: int) -> None:
    """Fill in the listed hosts and their stations. What their routes show goes into the targets' features."""
    state.station_count = 0
    _new_station(state, DELAYS, 0.0, 0.0)
    for target in range(state.target_count):
        host = state.hosts[target]
        if host.is_open:
            _describe(state, task, host.place, host, target_in(state, row, target))


@inline
def _host_at(state: State, place: int) -> int:
    for index in range(state.host_count):
        if state.hosts[index].place == place:
            return index
    return NONE


@routine
def open_host_for(state: State, place: int) -> int:
    """The target at a planned place. Failing that, the nearest RSU stands in for an RSU, or the vehicle."""
    index = _host_at(state, place)
    if index != NONE and state.hosts[index].is_open:
        return index
    return RSU if is_site(place) and state.hosts[RSU].is_open else LOCAL


@routine
def host_holding(state: State, task: Decision, place: int) -> int:
    """The host of a part that has been decided. One that is no target is added, while there is room."""
    index = _host_at(state, place)
    if index != NONE:
        return index
    if state.host_count == len(state.hosts) or (task.site == NONE and not is_vehicle(place)):
        return open_host_for(state, place)
    index = state.host_count
    state.host_count += 1
    state.hosts[index].is_open = False
    _describe(state, task, place, state.hosts[index], unlisted_target(state))
    return index


@inline
def station_of(state: State, queue: int) -> int:
    for index in range(state.station_count):
        if state.stations[index].queue == queue:
            return index
    return NONE


@inline
def busy_for_s(station: Station) -> float:
    """How long a station stays busy: for its backlog, unless a core is free."""
    return station.backlog_s if station.is_on_board or station.others >= station.cores else 0.0


@routine
def _new_station(state: State, queue: int, others: float, backlog_s: float) -> int:
    """The number of a queue's station, which is added if it has none."""
    index = station_of(state, queue)
    if index != NONE:
        return index
    station = state.stations[state.station_count]
    station.queue = queue
    discipline = state.queues[queue].discipline
    station.discipline = SRPT if favours_short(discipline) else discipline
    station.cores = state.queues[queue].cores
    station.others = others
    station.backlog_s = backlog_s
    station.is_on_board = False
    station.jamming = station.slowdown = station.use = station.usual_s = 0.0
    station.price = station.surcharge = 0.0
    state.station_count += 1
    return state.station_count - 1


@routine
def _describe(state: State, task: Decision, place: int, host: Host, seen: Target) -> None:
    host.place = place
    host.cpu = host.out = host.back = NO_CONTENTION
    host.out_s_per_bit = host.back_s_per_bit = host.wire_s_per_bit = host.j_per_cycle = 0.0
    host.out_latency_s = host.back_latency_s = host.back_w = 0.0
    host.out_w = state.vehicles[task.vehicle].tx_power_w
    host.stay_s = math.inf
    if is_vehicle(place):
        _describe_vehicle(state, task, vehicle_at(place), host, seen)
    else:
        _describe_server(state, task, host, seen)


@inline
def _describe_vehicle(state: State, task: Decision, where: int, host: Host, seen: Target) -> None:
    vehicle, route = state.vehicles[where], state.route[0]
    if where == task.vehicle:
        seen.cpu_ghz = vehicle.cpu_hz * 1e-9
        seen.cpu_backlog_s = max(0.0, vehicle.free_at_s - task.decided_s)
    else:
        route_to_peer(state, task, where, route, seen)
        host.out = host.back = _new_station(
            state, state.vehicles[task.vehicle].sidelink, 1.0 * route.rival_count, 0.0
        )
        host.out_s_per_bit = 1e-6 / seen.link_mbps
        host.back_s_per_bit = 1 / planned_sidelink_bps(state, vehicle.tx_power_w * route.gain)
        host.back_w = vehicle.tx_power_w
        host.out_latency_s = host.back_latency_s = state.sidelink.latency_s
        host.stay_s = route.stay_s
    cycles = max(1.0, task.cycles)
    run_s, energy_j, _ = expected_run(state, vehicle, cycles, 0.0, math.inf)
    host.hz = cycles / run_s
    host.j_per_cycle = energy_j / cycles
    host.cpu = _new_station(state, vehicle.cpu, 0.0, seen.cpu_backlog_s)
    state.stations[host.cpu].is_on_board = True
    state.stations[host.cpu].discipline = FIFO  # a task's own parts keep about that order under `index` too


@inline
def _describe_server(state: State, task: Decision, host: Host, seen: Target) -> None:
    vehicle, route, where = state.vehicles[task.vehicle], state.route[0], host.place
    route_to_site(state, task, task.site if where == THE_CLOUD else where, route, seen)
    gather_rivals(state, route, seen, False)
    access, link = state.sites[route.site], state.queues[route.link]
    downlink = vehicle.downlink if vehicle.link_bps > 0 else access.downlink
    host.out = _new_station(state, route.link, 1.0 * link.count, seen.link_backlog_s / link.cores)
    host.back = _new_station(state, downlink, 1.0 * state.queues[downlink].count, 0.0)
    state.stations[host.out].jamming = route.jamming
    host.out_s_per_bit = 1e-6 / seen.link_mbps
    host.back_s_per_bit = expected_download_s(state, access, vehicle, route.gain, 1.0)
    host.out_latency_s = state.uplink.latency_s
    host.back_latency_s = state.downlink.latency_s
    host.stay_s = route.stay_s
    if where == THE_CLOUD:
        go_on_to_cloud(state, task, route, seen)
        host.out_latency_s += state.physics.cloud_latency_s
        host.wire_s_per_bit = 1 / state.physics.cloud_bps
    else:
        cpu = state.queues[route.cpu]
        host.cpu = _new_station(state, route.cpu, 1.0 * (cpu.count + cpu.promised_count), seen.cpu_backlog_s)
        if where != route.site:
            latency_s = hop_s(access, state.sites[where], 0.0)
            host.out_latency_s += latency_s
            host.back_latency_s += latency_s
            host.wire_s_per_bit = hop_s(access, state.sites[where], 1.0) - latency_s
    host.hz = seen.cpu_ghz * 1e9


@routine
def transfer_between(state: State, source: int, destination: int, bits: float) -> Transfer:
    """A transfer between two hosts, as simulation/routes.py leads it."""
    one, other, physics = state.hosts[source], state.hosts[destination], state.physics
    if source == destination:
        return Transfer(0.0, 0.0, 0.0, 0.0)
    if is_site(one.place) and is_site(other.place):
        return Transfer(0.0, 0.0, hop_s(state.sites[one.place], state.sites[other.place], bits), 0.0)
    if not (is_vehicle(one.place) or is_vehicle(other.place)):
        latency_s = physics.cloud_latency_s if other.place == THE_CLOUD else 0.0
        return Transfer(0.0, 0.0, latency_s + bits / physics.cloud_bps, 0.0)
    back_s, out_s = bits * one.back_s_per_bit, bits * other.out_s_per_bit
    delay_s = one.back_latency_s + other.out_latency_s + bits * (one.wire_s_per_bit + other.wire_s_per_bit)
    return Transfer(back_s, out_s, delay_s, back_s * one.back_w + out_s * other.out_w)


@inline
def transfer_home(state: State, source: int, bits: float) -> Transfer:
    """A result's transfer. From the cloud, its time on the wire is part of the round trip's latency."""
    host, transfer = state.hosts[source], transfer_between(state, source, LOCAL, bits)
    return Transfer(
        transfer.back_s,
        0.0,
        host.back_latency_s if host.place == THE_CLOUD else transfer.delay_s,
        transfer.energy_j,
    )


@inline
def seconds_of(transfer: Transfer) -> float:
    return transfer.back_s + transfer.out_s + transfer.delay_s
