"""Connections: the parts that need their vehicle in range of a site or a peer, grouped by that need.

A slot then checks coverage once for each connection, however many parts wait in it.
"""

from offramp.engine.pools import give_back, take
from offramp.structs.layout import NONE
from offramp.structs.routines import inline
from offramp.vehicular.simulation.places import is_vehicle, vehicle_at
from offramp.vehicular.simulation.state import Part, State


@inline
def peer_of(part: Part) -> int:
    """The other vehicle that computes a part, or NONE."""
    is_at_peer = is_vehicle(part.place) and vehicle_at(part.place) != part.vehicle
    return vehicle_at(part.place) if is_at_peer else NONE


@inline
def connection_count(state: State) -> int:
    return state.connection_pool[0].taken


@inline
def connect(state: State, number: int) -> None:
    """Put a part in the connection to its `access` and its peer."""
    part, connections = state.parts[number], state.connections
    index, peer = state.vehicles[part.vehicle].first_connection, peer_of(part)
    while index != NONE and (connections[index].site != part.access) | (connections[index].peer != peer):
        index = connections[index].next
    if index == NONE:
        index = _open(state, part, peer)
    else:
        state.parts[connections[index].first_part].previous_connected = number
    part.connection = index
    part.previous_connected = NONE
    part.next_connected = connections[index].first_part
    connections[index].first_part = number
    state.away_count += 1


@inline
def _open(state: State, part: Part, peer: int) -> int:
    listed_at, vehicle = connection_count(state), state.vehicles[part.vehicle]
    index = state.open_connections[listed_at] = take(state.connection_pool[0], state.connections)
    connection = state.connections[index]
    connection.vehicle = part.vehicle
    connection.site = part.access
    connection.peer = peer
    connection.first_part = NONE
    connection.listed_at = listed_at
    connection.next = vehicle.first_connection
    vehicle.first_connection = index
    return index


@inline
def disconnect(state: State, part: Part) -> None:
    """Take a part out of its connection, if it has one."""
    index = part.connection
    if index == NONE:
        return
    part.connection = NONE
    state.away_count -= 1
    if part.next_connected != NONE:
        state.parts[part.next_connected].previous_connected = part.previous_connected
    if part.previous_connected != NONE:
        state.parts[part.previous_connected].next_connected = part.next_connected
    elif part.next_connected != NONE:
        state.connections[index].first_part = part.next_connected
    else:
        _close(state, index)


@inline
def _close(state: State, index: int) -> None:
    """The last of `open_connections` takes its place there."""
    connections = state.connections
    connection = connections[index]
    vehicle = state.vehicles[connection.vehicle]
    if vehicle.first_connection == index:
        vehicle.first_connection = connection.next
    else:
        previous = connections[vehicle.first_connection]
        while previous.next != index:
            previous = connections[previous.next]
        previous.next = connection.next
    give_back(state.connection_pool[0], connections, index)
    last = state.open_connections[connection.listed_at] = state.open_connections[connection_count(state)]
    connections[last].listed_at = connection.listed_at
