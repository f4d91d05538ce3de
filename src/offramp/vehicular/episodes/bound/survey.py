"""Gather a seed's tasks and their routes from the world, in which nothing depends on a policy."""

import math
from collections.abc import Iterator

from offramp.compiled import kernel
from offramp.engine.records import GRACE_S, INSTANT_S
from offramp.structs.block import Block
from offramp.structs.layout import NONE
from offramp.structs.routines import inline, routine
from offramp.vehicular.episodes.bound.graphs import least_path_cost, note_best_rates
from offramp.vehicular.episodes.bound.records import LEAST_S, Job, Link, Relaxation, Route, relaxation_at
from offramp.vehicular.episodes.codes import NEEDS_ROOM, NEW_SLOT, OVER, PAUSED
from offramp.vehicular.episodes.loop import WORK_PER_CALL
from offramp.vehicular.simulation.accounts import lost_delay_s, may_be_lost, rsu_energy_cost, task_cost
from offramp.vehicular.simulation.graphs import has_graph
from offramp.vehicular.simulation.onboard import cpu_power_w, max_frequency_hz
from offramp.vehicular.simulation.state import FIRST_FURTHER, Decision, State, state_at
from offramp.vehicular.simulation.targets import (
    access_to,
    are_together,
    expected_download_s,
    expected_upload_bps,
    first_peer,
    hop_s,
    locate_arrivals,
    site_of,
)
from offramp.vehicular.world.mobility import is_on_road, located
from offramp.vehicular.world.nearness import covering_site
from offramp.vehicular.world.radio import covers, distance_m2, peer_gain, site_gain
from offramp.vehicular.world.rates import (
    least_joules_per_bit,
    planned_sidelink_bps,
    sidelink_sinr,
    uplink_sinr,
)
from offramp.vehicular.world.slots import enter_slot, next_busy_slot
from offramp.vehicular.world.workload import draw_arrivals

MAX_FOLLOWED_SLOTS = 10_000
MAX_CELLS = 64  # of a link; in a longer one, a cell has the best rate of several slots
SLOWEST_SHARE = 0.99  # of the cheapest frequency, which `sqp` finds only by iteration
NEVER_S = 1e30


def relaxations(state: Block, horizon: float, most_jobs: int) -> Iterator[Block]:
    """The counted tasks of an episode that has not begun, in batches. Each overwrites the one before."""
    physics, room = state["physics"][0], 256
    sizes = dict.fromkeys(("jobs", "links"), room) | {"routes": 4 * room, "cells": MAX_CELLS * room}
    relaxed = Block(Relaxation, sizes | {"bins": 0, "pieces": 0}, horizon=horizon)
    relaxed["origin_s"], relaxed["slot_s"], status = physics["origin_s"], physics["slot_s"], NEW_SLOT
    relaxed["edge_hz"] = max(state["sites"]["cpu_hz"].max(), physics["cpu_hz"][1] if physics["peers"] else 0)
    while status != OVER:
        for name in ("job_count", "route_count", "link_count", "cell_count", "uncovered"):
            relaxed[name] = 0
        relaxed["most_jobs"] = most_jobs
        while (status := _survey(state.address, relaxed.address)) in (PAUSED, NEEDS_ROOM):
            if status == NEEDS_ROOM and state["is_drawing"]:
                state = state.resized(arrivals=2 * state.sizes["arrivals"])
            elif status == NEEDS_ROOM:
                relaxed = relaxed.resized(**{name: 4 * relaxed.sizes[name] for name in sizes})
        if status == NEW_SLOT:  # the batch is full, and a copy of the world shows how its tasks go on
            ahead, relaxed["most_jobs"] = state.copy(), 0
            while _survey(ahead.address, relaxed.address) != OVER:
                pass
        yield relaxed


@kernel
def _survey(address: int, relaxed_address: int) -> int:
    state, relaxed, work = state_at(address), relaxation_at(relaxed_address), 0
    while work < WORK_PER_CALL:
        if relaxed.most_jobs and not (draw_arrivals(state) and _has_room(state, relaxed)):
            return NEEDS_ROOM
        state.now_s, staying = state.slot_start_s, 0
        for place in range(relaxed.followed_count):
            relaxed.followed[staying] = relaxed.followed[place]
            staying += _follow(state, relaxed, relaxed.links[relaxed.followed[place]])
        relaxed.followed_count = staying
        _follow_graphs(state, relaxed)
        locate_arrivals(state)  # there are none unless they were drawn
        for place in range(state.arrival_count):
            if state.arrivals[place].time_s >= state.first_counted_s - INSTANT_S:
                _admit(state, relaxed, state.arrivals[place])
        followed_count = relaxed.followed_count + relaxed.graph_task_count
        work += followed_count + state.present_count + 1
        has_all = state.slot + 1 >= state.end_slot or relaxed.most_jobs == 0
        if has_all and followed_count == 0:
            return OVER
        enter_slot(state, next_busy_slot(state))
        if not has_all and relaxed.job_count >= relaxed.most_jobs:
            return NEW_SLOT
    return PAUSED


@inline
def _has_room(state: State, relaxed: Relaxation) -> bool:
    tasks, links = state.arrival_count, state.arrival_count * (state.physics.rsus + state.physics.peers)
    return (
        relaxed.job_count + tasks <= len(relaxed.jobs)
        and relaxed.route_count + tasks * state.target_count <= len(relaxed.routes)
        and relaxed.link_count + links <= len(relaxed.links)
        and relaxed.cell_count + links * MAX_CELLS <= len(relaxed.cells)
    )


@routine
def _admit(state: State, relaxed: Relaxation, task: Decision) -> None:
    job, first_link = relaxed.jobs[relaxed.job_count], relaxed.link_count
    relaxed.job_count += 1
    relaxed.uncovered += task.site == NONE
    job.time_s, job.ready_s = task.time_s, task.decided_s
    job.delay_price = task_cost(state, task, 1.0, 0.0, 0.0)
    job.may_restart = not may_be_lost(task)
    job.offset = rsu_energy_cost(state, task, state.physics.rsu_idle_j) - 2 * GRACE_S * job.delay_price
    job.fallback_cost = math.inf
    if may_be_lost(task) or state.physics.has_batteries:
        job.fallback_cost = task_cost(state, task, lost_delay_s(state, task), 0.0, 1.0)
    job.first_route = job.end_route = relaxed.route_count
    if has_graph(state, task.task_class):
        _admit_graph(state, relaxed, task, job)
        return
    usual_cost = _add_vehicle(state, relaxed, task, task.vehicle, NONE)
    if task.site != NONE:
        _add_link(state, relaxed, task, task.site, NONE)
        usual_cost = min(usual_cost, _add_site(state, relaxed, task, task.site, first_link))
        usual_cost = min(usual_cost, _add_site(state, relaxed, task, NONE, first_link))
    for target in range(FIRST_FURTHER, state.target_count):
        where = site_of(state, task, target)
        if where != NONE and target >= first_peer(state.physics):
            link = _add_link(state, relaxed, task, NONE, where)
            usual_cost = min(usual_cost, _add_vehicle(state, relaxed, task, where, link))
        elif where != NONE:
            access = access_to(state, task, where)[0]
            link = first_link if access == task.site else _add_link(state, relaxed, task, access, NONE)
            usual_cost = min(usual_cost, _add_site(state, relaxed, task, where, link))
    job.end_route = relaxed.route_count
    end_s = _choose_end_s(relaxed, task, job, relaxed.horizon * usual_cost, relaxed.link_count > first_link)
    for index in range(job.first_route, job.end_route):
        relaxed.routes[index].end_s = end_s
    for index in range(first_link, relaxed.link_count):
        _open_link(state, relaxed, index, end_s)


@inline
def _admit_graph(state: State, relaxed: Relaxation, task: Decision, job: Job) -> None:
    """Start to follow a graph's links. It has no routes, so its `fallback_cost` is all that it costs."""
    followed, vehicle = relaxed.graph_tasks[relaxed.graph_task_count], state.vehicles[task.vehicle]
    followed.job, followed.vehicle = relaxed.job_count - 1, task.vehicle
    followed.task_class = task.task_class
    followed.upload_s_per_bit = followed.download_s_per_bit = NEVER_S
    note_best_rates(state, followed)
    first_cost = job.delay_price * (task.decided_s - task.time_s) + least_path_cost(state, relaxed, followed)
    followed.end_s = _choose_end_s(relaxed, task, job, first_cost, True)
    spared_j = 2 * GRACE_S * (cpu_power_w(vehicle, vehicle.cpu_hz) + vehicle.tx_power_w)
    job.offset -= task_cost(state, task, 0.0, spared_j, 0.0)
    relaxed.graph_task_count += 1


@inline
def _follow_graphs(state: State, relaxed: Relaxation) -> None:
    """Follow the graphs' links into a new slot. One that has reached its end is given its cost."""
    staying = 0
    for place in range(relaxed.graph_task_count):
        followed = relaxed.graph_tasks[place]
        if state.now_s <= followed.end_s:
            note_best_rates(state, followed)
            relaxed.graph_tasks[staying] = followed
            staying += 1
        else:
            job = relaxed.jobs[followed.job]
            waited_cost = job.delay_price * (job.ready_s - job.time_s)
            job.fallback_cost = min(
                job.fallback_cost, waited_cost + least_path_cost(state, relaxed, followed)
            )
    relaxed.graph_task_count = staying


@inline
def _choose_end_s(relaxed: Relaxation, task: Decision, job: Job, most_cost: float, has_links: bool) -> float:
    """When a job's routes end. Any time will do, since a later end costs at least the delay until then."""
    end_s = task.due_s
    if job.delay_price > 0:
        end_s = min(end_s, task.time_s + most_cost / job.delay_price)
    if has_links:
        end_s = min(end_s, task.decided_s + MAX_FOLLOWED_SLOTS * relaxed.slot_s)
    if end_s < task.due_s or job.may_restart:
        job.fallback_cost = min(job.fallback_cost, job.delay_price * (end_s - task.time_s))
    return max(end_s, task.decided_s) + 2 * GRACE_S


@inline
def _new_route(relaxed: Relaxation, link: int, cpu: int, work_s: float) -> Route:
    route = relaxed.routes[relaxed.route_count]
    relaxed.route_count += 1
    route.link, route.work_s = link, work_s
    route.upload[0].queue, route.cpu[0].queue = NONE, cpu
    route.onward_s = route.back_s = route.onward_latency_s = route.back_latency_s = 0.0
    route.energy_cost = route.slowness_cost = route.airtime_price = route.joule_price = 0.0
    route.is_cloud = False
    return route


@routine
def _add_vehicle(state: State, relaxed: Relaxation, task: Decision, index: int, link: int) -> float:
    """Add the route to its own vehicle or a peer, paid for at full speed. Returns about its lone cost."""
    physics, vehicle, cycles = state.physics, state.vehicles[index], task.cycles
    top_hz = max_frequency_hz(physics, vehicle, cycles)
    least_hz = 0.0 if physics.offers_frequency else SLOWEST_SHARE * min(top_hz, vehicle.cheapest_hz)
    needed_hz = cycles / max(GRACE_S, task.due_s + 2 * GRACE_S - task.decided_s)
    if physics.offers_split:  # a share may go faster within the energy limit, and slower within the deadline
        top_hz = vehicle.cpu_hz
    if physics.offers_split or not may_be_lost(task):
        needed_hz = 0.0
    hz = min(top_hz, max(vehicle.cheapest_hz, needed_hz, 1e-100))
    run_cost = task_cost(state, task, cycles / hz, vehicle.kappa * hz * hz * cycles, 0.0)
    route = _new_route(relaxed, link, vehicle.cpu, max(LEAST_S, cycles / top_hz))
    route.energy_cost = task_cost(state, task, 0.0, vehicle.kappa * least_hz * least_hz * cycles, 0.0)
    route.slowness_cost = max(
        0.0, run_cost - route.energy_cost - task_cost(state, task, route.work_s, 0.0, 0.0)
    )
    spared_j = 2 * GRACE_S * cpu_power_w(vehicle, top_hz)
    relaxed.jobs[relaxed.job_count - 1].offset -= task_cost(state, task, 0.0, spared_j, 0.0)
    if link != NONE:
        route.onward_latency_s = route.back_latency_s = state.sidelink.latency_s
        run_cost += _send(state, relaxed, task, route, state.vehicles[task.vehicle].sidelink)
    return run_cost + task_cost(state, task, task.decided_s - task.time_s, 0.0, 0.0)


@routine
def _add_site(state: State, relaxed: Relaxation, task: Decision, index: int, number: int) -> float:
    """Add the route over a link to an RSU, or to the cloud for NONE. Returns about its lone cost."""
    physics, link, vehicle = state.physics, relaxed.links[number], state.vehicles[task.vehicle]
    access = state.sites[link.site]
    if index == NONE:
        route = _new_route(relaxed, number, NONE, 0.0)
        route.is_cloud = True
        route.onward_latency_s = physics.cloud_latency_s
        route.onward_s = task.size_bits / physics.cloud_bps + task.cycles / physics.cloud_hz
    else:
        site = state.sites[index]
        route = _new_route(relaxed, number, site.cpu, max(LEAST_S, task.cycles / site.cpu_hz))
        route.energy_cost = rsu_energy_cost(state, task, physics.rsu_kappa * site.cpu_hz**2 * task.cycles)
        if index != link.site and not access.hands_over:  # a handover might spare it the backhaul
            route.onward_latency_s = route.back_latency_s = hop_s(access, site, 0.0)
            route.onward_s = hop_s(access, site, task.size_bits) - route.onward_latency_s
            route.back_s = hop_s(access, site, task.result_bits) - route.back_latency_s
    route.onward_latency_s += state.uplink.latency_s
    route.back_latency_s += state.downlink.latency_s
    sending_cost = _send(
        state, relaxed, task, route, vehicle.uplink if vehicle.link_bps > 0 else access.uplink
    )
    delay_s = task.decided_s - task.time_s + route.onward_s + route.work_s + route.back_s
    return sending_cost + task_cost(state, task, delay_s, 0.0, 0.0) + route.energy_cost


@routine
def _send(state: State, relaxed: Relaxation, task: Decision, route: Route, queue: int) -> float:
    """Give a route its upload. Returns about what its time on the air and its latencies cost."""
    link, vehicle = relaxed.links[route.link], state.vehicles[task.vehicle]
    if state.physics.offers_power:
        route.joule_price = task_cost(state, task, 0.0, 1.0, 0.0)
    else:
        route.airtime_price = task_cost(state, task, 0.0, vehicle.tx_power_w, 0.0)
    route.upload[0].queue = queue if state.queues[queue].cores < math.inf else NONE
    delay_s = link.upload_s + route.onward_latency_s + link.download_s + route.back_latency_s
    return task_cost(state, task, delay_s, vehicle.tx_power_w * link.upload_s, 0.0)


@routine
def _add_link(state: State, relaxed: Relaxation, task: Decision, site: int, peer: int) -> int:
    link = relaxed.links[relaxed.link_count]
    relaxed.link_count += 1
    link.vehicle, link.site, link.peer, link.size_bits = task.vehicle, site, peer, task.size_bits
    link.handover_s = link.upload_s = link.download_s = link.joules = math.inf
    link.gain = -1.0
    _measure(state, link)
    return relaxed.link_count - 1


@inline
def _open_link(state: State, relaxed: Relaxation, index: int, end_s: float) -> None:
    link, level = relaxed.links[index], 0
    last_slot = max(state.slot, int((end_s - relaxed.origin_s) / relaxed.slot_s))
    while (last_slot >> level) - (state.slot >> level) >= MAX_CELLS:
        level += 1
    link.end_s, link.cell_level, link.first_cell = end_s, level, state.slot >> level
    link.cells_start, link.cell_count = relaxed.cell_count, (last_slot >> level) - link.first_cell + 1
    relaxed.cell_count += link.cell_count
    for place in range(link.cells_start, relaxed.cell_count):
        relaxed.cells[place] = NEVER_S
    relaxed.cells[link.cells_start] = link.upload_s
    if last_slot > state.slot:
        relaxed.followed[relaxed.followed_count] = index
        relaxed.followed_count += 1


@inline
def _follow(state: State, relaxed: Relaxation, link: Link) -> bool:
    """Follow a link into a new slot, as `renew_links` does. Returns whether it goes on into the next."""
    if not (_keeps_site(state, link) if link.peer == NONE else are_together(state, link.vehicle, link.peer)):
        link.end_s = min(link.end_s, state.now_s + GRACE_S)
        return False
    place = link.cells_start + min((state.slot >> link.cell_level) - link.first_cell, link.cell_count - 1)
    relaxed.cells[place] = min(relaxed.cells[place], _measure(state, link))
    return state.now_s + relaxed.slot_s < link.end_s


@inline
def _keeps_site(state: State, link: Link) -> bool:
    vehicle, site = located(state, link.vehicle), state.sites[link.site]
    if covers(state, site, vehicle, state.now_s):
        return True
    if not (site.hands_over and is_on_road(state, vehicle, state.now_s)):
        return False
    link.site = covering_site(state, vehicle.x_m, vehicle.y_m)
    if vehicle.link_bps == 0:
        link.handover_s = min(link.handover_s, state.now_s)
    return link.site != NONE


@routine
def _measure(state: State, link: Link) -> float:
    """Take in this slot's gain. Returns the seconds of a whole upload."""
    vehicle, result_bits = state.vehicles[link.vehicle], link.size_bits * state.physics.result_ratio
    download_s = per_bit_j = math.inf
    if link.peer != NONE:
        peer = located(state, link.peer)
        gain = peer_gain(state, link.vehicle, link.peer)
        bps = planned_sidelink_bps(state, vehicle.tx_power_w * gain)
        if gain > link.gain:
            download_s = result_bits / planned_sidelink_bps(state, peer.tx_power_w * gain)
            band_hz = state.physics.v2v_bandwidth_hz
            per_bit_j = least_joules_per_bit(state.sidelink, band_hz, sidelink_sinr(state, gain))
    else:
        site = state.sites[link.site]
        gain = site_gain(state, link.site, link.vehicle, distance_m2(site, vehicle))
        bps = expected_upload_bps(state, site, vehicle, vehicle.tx_power_w * gain, 0.0)
        if gain > link.gain or link.handover_s < math.inf:
            download_s = expected_download_s(state, site, vehicle, gain, result_bits)
            per_bit_j = least_joules_per_bit(state.uplink, site.bandwidth_hz, uplink_sinr(site, gain, 0.0))
            per_bit_j = 0.0 if vehicle.link_bps > 0 else per_bit_j
    upload_s = min(NEVER_S, max(LEAST_S, link.size_bits / bps))
    link.gain, link.upload_s = max(link.gain, gain), min(link.upload_s, upload_s)
    link.download_s = min(link.download_s, download_s)
    link.joules = min(link.joules, link.size_bits * min(NEVER_S, per_bit_j))
    return upload_s
