"""Gather a seed's tasks and their ways from the world, in which nothing depends on a policy."""

import math
from collections.abc import Iterator

from offramp.compiled import kernel
from offramp.engine.records import GRACE_S, INSTANT_S
from offramp.structs.block import Block
from offramp.structs.layout import NONE
from offramp.structs.routines import inline, routine
from offramp.vehicular.episodes.bound.graphs import least_path_cost, note_best_rates
from offramp.vehicular.episodes.bound.records import LEAST_S, Demand, Market, Path, Way, market_at
from offramp.vehicular.episodes.loop import NEEDS_ROOM, NEW_SLOT, OVER, PAUSED, WORK_PER_CALL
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
    site_of,
    survey_arrivals,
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
MAX_CELLS = 64  # of a path; in a longer one, a cell has the best rate of several slots
SLOWEST_SHARE = 0.99  # of the cheapest frequency, which `sqp` finds only by iteration
NEVER_S = 1e30


def markets(state: Block, patience: float, most_demands: int) -> Iterator[Block]:
    """The counted tasks of an episode that has not begun, in batches. Each overwrites the one before."""
    physics, room = state["physics"][0], 256
    sizes = dict.fromkeys(("demands", "paths"), room) | {"ways": 4 * room, "cells": MAX_CELLS * room}
    market = Block(Market, sizes | {"bins": 0, "pieces": 0}, patience=patience)
    market["origin_s"], market["slot_s"], status = physics["origin_s"], physics["slot_s"], NEW_SLOT
    market["edge_hz"] = max(state["sites"]["cpu_hz"].max(), physics["cpu_hz"][1] if physics["peers"] else 0)
    while status != OVER:
        for name in ("demand_count", "way_count", "path_count", "cell_count", "uncovered"):
            market[name] = 0
        market["most_demands"] = most_demands
        while (status := _survey(state.address, market.address)) in (PAUSED, NEEDS_ROOM):
            if status == NEEDS_ROOM and state["is_drawing"]:
                state = state.resized(arrivals=2 * state.sizes["arrivals"])
            elif status == NEEDS_ROOM:
                market = market.resized(**{name: 4 * market.sizes[name] for name in sizes})
        if status == NEW_SLOT:  # the batch is full, and a copy of the world shows how its tasks go on
            ahead, market["most_demands"] = state.copy(), 0
            while _survey(ahead.address, market.address) != OVER:
                pass
        yield market


@kernel
def _survey(address: int, market_address: int) -> int:
    state, market, work = state_at(address), market_at(market_address), 0
    while work < WORK_PER_CALL:
        if market.most_demands and not (draw_arrivals(state) and _has_room(state, market)):
            return NEEDS_ROOM
        state.now_s, staying = state.slot_start_s, 0
        for place in range(market.followed_count):
            market.followed[staying] = market.followed[place]
            staying += _follow(state, market, market.paths[market.followed[place]])
        market.followed_count = staying
        _follow_graphs(state, market)
        survey_arrivals(state)  # there are none unless they were drawn
        for place in range(state.arrival_count):
            if state.arrivals[place].time_s >= state.first_counted_s - INSTANT_S:
                _admit(state, market, state.arrivals[place])
        followed_count = market.followed_count + market.graph_task_count
        work += followed_count + state.present_count + 1
        has_all = state.slot + 1 >= state.end_slot or market.most_demands == 0
        if has_all and followed_count == 0:
            return OVER
        enter_slot(state, next_busy_slot(state))
        if not has_all and market.demand_count >= market.most_demands:
            return NEW_SLOT
    return PAUSED


@inline
def _has_room(state: State, market: Market) -> bool:
    tasks, paths = state.arrival_count, state.arrival_count * (state.physics.rsus + state.physics.peers)
    return (
        market.demand_count + tasks <= len(market.demands)
        and market.way_count + tasks * state.target_count <= len(market.ways)
        and market.path_count + paths <= len(market.paths)
        and market.cell_count + paths * MAX_CELLS <= len(market.cells)
    )


@routine
def _admit(state: State, market: Market, task: Decision) -> None:
    demand, first_path = market.demands[market.demand_count], market.path_count
    market.demand_count += 1
    market.uncovered += task.site == NONE
    demand.time_s, demand.ready_s = task.time_s, task.decided_s
    demand.delay_price = task_cost(state, task, 1.0, 0.0, 0.0)
    demand.may_restart = not may_be_lost(task)
    demand.offset = rsu_energy_cost(state, task, state.physics.rsu_idle_j) - 2 * GRACE_S * demand.delay_price
    demand.escape_cost = math.inf
    if may_be_lost(task) or state.physics.has_batteries:
        demand.escape_cost = task_cost(state, task, lost_delay_s(state, task), 0.0, 1.0)
    demand.first_way = demand.end_way = market.way_count
    if has_graph(state, task.task_class):
        _admit_graph(state, market, task, demand)
        return
    usual_cost = _add_vehicle(state, market, task, task.vehicle, NONE)
    if task.site != NONE:
        _add_path(state, market, task, task.site, NONE)
        usual_cost = min(usual_cost, _add_site(state, market, task, task.site, first_path))
        usual_cost = min(usual_cost, _add_site(state, market, task, NONE, first_path))
    for target in range(FIRST_FURTHER, state.target_count):
        where = site_of(state, task, target)
        if where != NONE and target >= first_peer(state.physics):
            path = _add_path(state, market, task, NONE, where)
            usual_cost = min(usual_cost, _add_vehicle(state, market, task, where, path))
        elif where != NONE:
            access = access_to(state, task, where)[0]
            path = first_path if access == task.site else _add_path(state, market, task, access, NONE)
            usual_cost = min(usual_cost, _add_site(state, market, task, where, path))
    demand.end_way = market.way_count
    end_s = _choose_end_s(market, task, demand, market.patience * usual_cost, market.path_count > first_path)
    for index in range(demand.first_way, demand.end_way):
        market.ways[index].end_s = end_s
    for index in range(first_path, market.path_count):
        _open_path(state, market, index, end_s)


@inline
def _admit_graph(state: State, market: Market, task: Decision, demand: Demand) -> None:
    """It has no ways, so its `escape_cost` is all that it costs. Better links later can only lower that."""
    followed, vehicle = market.graph_tasks[market.graph_task_count], state.vehicles[task.vehicle]
    followed.demand, followed.vehicle = market.demand_count - 1, task.vehicle
    followed.task_class = task.task_class
    followed.upload_s_per_bit = followed.download_s_per_bit = NEVER_S
    note_best_rates(state, followed)
    first_cost = demand.delay_price * (task.decided_s - task.time_s) + least_path_cost(
        state, market, followed
    )
    followed.end_s = _choose_end_s(market, task, demand, first_cost, True)
    spared_j = 2 * GRACE_S * (cpu_power_w(vehicle, vehicle.cpu_hz) + vehicle.tx_power_w)
    demand.offset -= task_cost(state, task, 0.0, spared_j, 0.0)
    market.graph_task_count += 1


@inline
def _follow_graphs(state: State, market: Market) -> None:
    """Into a new slot. One that has reached its end is given its cost."""
    staying = 0
    for place in range(market.graph_task_count):
        followed = market.graph_tasks[place]
        if state.now_s <= followed.end_s:
            note_best_rates(state, followed)
            market.graph_tasks[staying] = followed
            staying += 1
        else:
            demand = market.demands[followed.demand]
            waited_cost = demand.delay_price * (demand.ready_s - demand.time_s)
            demand.escape_cost = min(
                demand.escape_cost, waited_cost + least_path_cost(state, market, followed)
            )
    market.graph_task_count = staying


@inline
def _choose_end_s(market: Market, task: Decision, demand: Demand, most_cost: float, has_links: bool) -> float:
    """Where its delay alone costs the most. Any end will do, since a later one costs at least that delay."""
    end_s = task.due_s
    if demand.delay_price > 0:
        end_s = min(end_s, task.time_s + most_cost / demand.delay_price)
    if has_links:
        end_s = min(end_s, task.decided_s + MAX_FOLLOWED_SLOTS * market.slot_s)
    if end_s < task.due_s or demand.may_restart:
        demand.escape_cost = min(demand.escape_cost, demand.delay_price * (end_s - task.time_s))
    return max(end_s, task.decided_s) + 2 * GRACE_S


@inline
def _new_way(market: Market, path: int, cpu: int, work_s: float) -> Way:
    way = market.ways[market.way_count]
    market.way_count += 1
    way.path, way.work_s = path, work_s
    way.upload[0].queue, way.cpu[0].queue = NONE, cpu
    way.onward_s = way.back_s = way.onward_latency_s = way.back_latency_s = 0.0
    way.energy_cost = way.slowness_cost = way.airtime_price = way.joule_price = 0.0
    way.is_cloud = False
    return way


@routine
def _add_vehicle(state: State, market: Market, task: Decision, index: int, path: int) -> float:
    """The task's own, or a peer. Its core is paid for as if at full speed. Returns about its lone cost."""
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
    way = _new_way(market, path, vehicle.cpu, max(LEAST_S, cycles / top_hz))
    way.energy_cost = task_cost(state, task, 0.0, vehicle.kappa * least_hz * least_hz * cycles, 0.0)
    way.slowness_cost = max(0.0, run_cost - way.energy_cost - task_cost(state, task, way.work_s, 0.0, 0.0))
    spared_j = 2 * GRACE_S * cpu_power_w(vehicle, top_hz)
    market.demands[market.demand_count - 1].offset -= task_cost(state, task, 0.0, spared_j, 0.0)
    if path != NONE:
        way.onward_latency_s = way.back_latency_s = state.sidelink.latency_s
        run_cost += _send(state, market, task, way, state.vehicles[task.vehicle].sidelink)
    return run_cost + task_cost(state, task, task.decided_s - task.time_s, 0.0, 0.0)


@routine
def _add_site(state: State, market: Market, task: Decision, index: int, number: int) -> float:
    """An RSU, or the cloud for NONE, over a path. Returns about its lone cost."""
    physics, path, vehicle = state.physics, market.paths[number], state.vehicles[task.vehicle]
    access = state.sites[path.site]
    if index == NONE:
        way = _new_way(market, number, NONE, 0.0)
        way.is_cloud = True
        way.onward_latency_s = physics.cloud_latency_s
        way.onward_s = task.size_bits / physics.cloud_bps + task.cycles / physics.cloud_hz
    else:
        site = state.sites[index]
        way = _new_way(market, number, site.cpu, max(LEAST_S, task.cycles / site.cpu_hz))
        way.energy_cost = rsu_energy_cost(state, task, physics.rsu_kappa * site.cpu_hz**2 * task.cycles)
        if index != path.site and not access.hands_over:  # a handover might spare it the backhaul
            way.onward_latency_s = way.back_latency_s = hop_s(access, site, 0.0)
            way.onward_s = hop_s(access, site, task.size_bits) - way.onward_latency_s
            way.back_s = hop_s(access, site, task.result_bits) - way.back_latency_s
    way.onward_latency_s += state.uplink.latency_s
    way.back_latency_s += state.downlink.latency_s
    sending_cost = _send(state, market, task, way, vehicle.uplink if vehicle.link_bps > 0 else access.uplink)
    delay_s = task.decided_s - task.time_s + way.onward_s + way.work_s + way.back_s
    return sending_cost + task_cost(state, task, delay_s, 0.0, 0.0) + way.energy_cost


@routine
def _send(state: State, market: Market, task: Decision, way: Way, queue: int) -> float:
    """Give a way its upload. Returns about what its time on the air and its latencies cost."""
    path, vehicle = market.paths[way.path], state.vehicles[task.vehicle]
    if state.physics.offers_power:
        way.joule_price = task_cost(state, task, 0.0, 1.0, 0.0)
    else:
        way.airtime_price = task_cost(state, task, 0.0, vehicle.tx_power_w, 0.0)
    way.upload[0].queue = queue if state.queues[queue].cores < math.inf else NONE
    delay_s = path.upload_s + way.onward_latency_s + path.download_s + way.back_latency_s
    return task_cost(state, task, delay_s, vehicle.tx_power_w * path.upload_s, 0.0)


@routine
def _add_path(state: State, market: Market, task: Decision, site: int, peer: int) -> int:
    path = market.paths[market.path_count]
    market.path_count += 1
    path.vehicle, path.site, path.peer, path.size_bits = task.vehicle, site, peer, task.size_bits
    path.handover_s = path.upload_s = path.download_s = path.joules = math.inf
    path.gain = -1.0
    _measure(state, path)
    return market.path_count - 1


@inline
def _open_path(state: State, market: Market, index: int, end_s: float) -> None:
    path, level = market.paths[index], 0
    last_slot = max(state.slot, int((end_s - market.origin_s) / market.slot_s))
    while (last_slot >> level) - (state.slot >> level) >= MAX_CELLS:
        level += 1
    path.end_s, path.cell_level, path.first_cell = end_s, level, state.slot >> level
    path.cells_start, path.cell_count = market.cell_count, (last_slot >> level) - path.first_cell + 1
    market.cell_count += path.cell_count
    for place in range(path.cells_start, market.cell_count):
        market.cells[place] = NEVER_S
    market.cells[path.cells_start] = path.upload_s
    if last_slot > state.slot:
        market.followed[market.followed_count] = index
        market.followed_count += 1


@inline
def _follow(state: State, market: Market, path: Path) -> bool:
    """Into a new slot, as `renew_links` does. Returns whether it goes on into the next."""
    if not (_keeps_site(state, path) if path.peer == NONE else are_together(state, path.vehicle, path.peer)):
        path.end_s = min(path.end_s, state.now_s + GRACE_S)
        return False
    place = path.cells_start + min((state.slot >> path.cell_level) - path.first_cell, path.cell_count - 1)
    market.cells[place] = min(market.cells[place], _measure(state, path))
    return state.now_s + market.slot_s < path.end_s


@inline
def _keeps_site(state: State, path: Path) -> bool:
    vehicle, site = located(state, path.vehicle), state.sites[path.site]
    if covers(state, site, vehicle, state.now_s):
        return True
    if not (site.hands_over and is_on_road(state, vehicle, state.now_s)):
        return False
    path.site = covering_site(state, vehicle.x_m, vehicle.y_m)
    if vehicle.link_bps == 0:
        path.handover_s = min(path.handover_s, state.now_s)
    return path.site != NONE


@routine
def _measure(state: State, path: Path) -> float:
    """Take in this slot's gain. Returns the seconds of a whole upload."""
    vehicle, result_bits = state.vehicles[path.vehicle], path.size_bits * state.physics.result_ratio
    download_s = per_bit_j = math.inf
    if path.peer != NONE:
        peer = located(state, path.peer)
        gain = peer_gain(state, path.vehicle, path.peer)
        bps = planned_sidelink_bps(state, vehicle.tx_power_w * gain)
        if gain > path.gain:
            download_s = result_bits / planned_sidelink_bps(state, peer.tx_power_w * gain)
            band_hz = state.physics.v2v_bandwidth_hz
            per_bit_j = least_joules_per_bit(state.sidelink, band_hz, sidelink_sinr(state, gain))
    else:
        site = state.sites[path.site]
        gain = site_gain(state, path.site, path.vehicle, distance_m2(site, vehicle))
        bps = expected_upload_bps(state, site, vehicle, vehicle.tx_power_w * gain, 0.0)
        if gain > path.gain or path.handover_s < math.inf:
            download_s = expected_download_s(state, site, vehicle, gain, result_bits)
            per_bit_j = least_joules_per_bit(state.uplink, site.bandwidth_hz, uplink_sinr(site, gain, 0.0))
            per_bit_j = 0.0 if vehicle.link_bps > 0 else per_bit_j
    upload_s = min(NEVER_S, max(LEAST_S, path.size_bits / bps))
    path.gain, path.upload_s = max(path.gain, gain), min(path.upload_s, upload_s)
    path.download_s = min(path.download_s, download_s)
    path.joules = min(path.joules, path.size_bits * min(NEVER_S, per_bit_j))
    return upload_s
