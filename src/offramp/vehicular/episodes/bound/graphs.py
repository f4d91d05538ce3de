"""The least that a task with a graph can cost: that of the best placement of its longest path, alone.

The path's parts run one after another, each on the vehicle, at the edge or in the cloud. The edge has the
fastest CPU of any RSU or peer, and the radio has the best rates that the vehicle meets while the task lasts.
"""

import math

from offramp.structs.routines import inline, routine
from offramp.vehicular.episodes.bound.records import GraphTask, Relaxation
from offramp.vehicular.simulation.accounts import task_cost
from offramp.vehicular.simulation.graphs import graph_part
from offramp.vehicular.simulation.state import GraphPart, State
from offramp.vehicular.simulation.targets import expected_download_s, expected_upload_bps
from offramp.vehicular.world.mobility import located
from offramp.vehicular.world.nearness import along_m, first_from
from offramp.vehicular.world.radio import distance_m2, site_gain


@routine
def note_best_rates(state: State, task: GraphTask) -> None:
    """Take in this slot's links to all the sites in range."""
    vehicle, line = located(state, task.vehicle), state.site_line
    own_m, longest_m = along_m(state, vehicle.x_m, vehicle.y_m), state.physics.longest_range_m + 1
    for place in range(first_from(line, own_m - longest_m), len(line)):
        if line[place].along_m > own_m + longest_m:
            break
        if distance_m2(line[place], vehicle) <= line[place].reach_m2:
            site = state.sites[line[place].index]
            gain = site_gain(state, line[place].index, task.vehicle, distance_m2(site, vehicle))
            bps = expected_upload_bps(state, site, vehicle, vehicle.tx_power_w * gain, 0.0)
            task.upload_s_per_bit = min(task.upload_s_per_bit, 1 / bps)
            download_s = expected_download_s(state, site, vehicle, gain, 1.0)
            task.download_s_per_bit = min(task.download_s_per_bit, download_s)


@routine
def least_path_cost(state: State, relaxed: Relaxation, task: GraphTask) -> float:
    """The cost of the longest path's best placement, by dynamic programming over the three places."""
    physics, vehicle = state.physics, state.vehicles[task.vehicle]
    delay_price, hz = task_cost(state, task, 1.0, 0.0, 0.0), min(vehicle.cpu_hz, vehicle.cheapest_hz) + 1e-100
    cycle_cost = task_cost(state, task, 1 / hz, vehicle.kappa * hz * hz, 0.0)
    on_board, at_edge, in_cloud = 0.0, math.inf, math.inf
    number, bits = state.successors[state.graphs[task.task_class].first_root], 0.0
    while True:
        part = graph_part(state, task.task_class, number)
        sent = on_board + _upload_cost(state, task, max(bits, part.input_bits))
        away = min(at_edge, in_cloud)
        to_cloud = min(sent, at_edge) + delay_price * (physics.cloud_latency_s + bits / physics.cloud_bps)
        on_board = min(on_board, away + _download_cost(state, task, bits)) + part.cycles * cycle_cost
        at_edge = min(sent, away) + delay_price * part.cycles / relaxed.edge_hz
        in_cloud = min(in_cloud, to_cloud) + delay_price * part.cycles / physics.cloud_hz
        if part.is_on_vehicle:
            at_edge = in_cloud = math.inf
        if part.successor_count == 0:
            return min(on_board, min(at_edge, in_cloud) + _download_cost(state, task, part.result_bits))
        source, number = number, state.successors[part.first_successor]
        bits = _bits_from(state, source, graph_part(state, task.task_class, number))


@inline
def _bits_from(state: State, source: int, part: GraphPart) -> float:
    need = part.first_need
    while state.needs[need].source != source:
        need += 1
    return state.needs[need].bits


@inline
def _upload_cost(state: State, task: GraphTask, bits: float) -> float:
    """The least cost of sending data away. With peers it is 0, since their links are not followed."""
    if state.physics.peers:
        return 0.0
    upload_s = bits * task.upload_s_per_bit
    energy_j = 0.0 if state.physics.offers_power else state.vehicles[task.vehicle].tx_power_w * upload_s
    return task_cost(state, task, upload_s + state.uplink.latency_s, energy_j, 0.0)


@inline
def _download_cost(state: State, task: GraphTask, bits: float) -> float:
    if state.physics.peers:
        return 0.0
    return task_cost(state, task, bits * task.download_s_per_bit + state.downlink.latency_s, 0.0, 0.0)
