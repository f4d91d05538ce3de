"""The links that a slot can use, for which a user's channel is asked before any of them is."""

import math

from offramp.structs.routines import inline, routine
from offramp.vehicular.simulation.connections import connection_count
from offramp.vehicular.simulation.state import State
from offramp.vehicular.world.mobility import located
from offramp.vehicular.world.nearness import along_m, find_nearest, first_from
from offramp.vehicular.world.radio import distance_m2, site_gain

LEAST_GAIN_DB = -300.0  # so that every link has a logarithm


@routine
def list_links(state: State) -> bool:
    """List the links of the vehicles that may send or receive. False if `links` is too short for them."""
    has_room = True
    for place in range(state.arrival_count):
        has_room &= _list_links_of(state, state.arrivals[place].vehicle)
    for place in range(connection_count(state)):
        has_room &= _list_links_of(state, state.connections[state.open_connections[place]].vehicle)
    for place in range(state.present_count if state.open_graphs else 0):  # a part may become ready
        if state.vehicles[state.present[place]].unfinished_tasks:
            has_room &= _list_links_of(state, state.present[place])
    return has_room


@routine
def _list_links_of(state: State, index: int) -> bool:
    """List a vehicle's links: to each site that has it in range, or else to the nearest."""
    span, line = state.link_spans[index], state.site_line
    if span.slot == state.slot + 1 or not state.vehicles[index].is_present:
        return True
    if state.link_count + len(line) > len(state.links):
        return False
    vehicle, first = located(state, index), state.link_count
    own_m, longest_m = along_m(state, vehicle.x_m, vehicle.y_m), state.physics.longest_range_m + 1
    for place in range(first_from(line, own_m - longest_m), len(line)):
        if line[place].along_m > own_m + longest_m:
            break
        if distance_m2(line[place], vehicle) <= line[place].reach_m2:
            _add_link(state, index, line[place].index)
    if state.link_count == first:
        find_nearest(state, line, vehicle.x_m, vehicle.y_m, 1, math.inf)
        _add_link(state, index, state.found[0].index)
    span.first = first
    span.stop = state.link_count
    span.slot = state.slot + 1
    return True


@routine
def _add_link(state: State, index: int, site: int) -> None:
    link, vehicle = state.links[state.link_count], state.vehicles[index]
    apart_m2 = distance_m2(state.sites[site], vehicle)
    state.link_count += 1
    link.vehicle = index
    link.site = site
    link.time_s = state.slot_start_s
    link.distance_m = math.sqrt(apart_m2)
    link.x_m = vehicle.x_m
    link.y_m = vehicle.y_m
    link.gain_db = max(LEAST_GAIN_DB, 10 * math.log10(site_gain(state, site, index, apart_m2)))


@inline
def take_gains(state: State) -> None:
    for place in range(state.link_count):
        link = state.links[place]
        link.factor = 10.0 ** ((max(LEAST_GAIN_DB, link.given_db) - link.gain_db) / 10)
