"""Coverage at a slot's start: the parts of a vehicle that has left are handed over, or lost (C7)."""

from offramp.engine.queues import leave
from offramp.engine.records import OPEN, RETURNED
from offramp.engine.tasks import end_task, is_queued
from offramp.structs.layout import NONE
from offramp.structs.routines import inline, routine
from offramp.vehicular.simulation.connections import connect, connection_count, disconnect
from offramp.vehicular.simulation.flows import is_under_way, put_at_head, requeue_follower, take_from_head
from offramp.vehicular.simulation.parts import next_of_part
from offramp.vehicular.simulation.places import on_vehicle
from offramp.vehicular.simulation.prefetching import prefetch_connection
from offramp.vehicular.simulation.routes import begin_leg, end_leg
from offramp.vehicular.simulation.state import DOWNLOAD, LEFT_RANGE, UPLOAD, Part, State
from offramp.vehicular.simulation.state.links import Connection
from offramp.vehicular.simulation.targets import are_together
from offramp.vehicular.simulation.usage import has_ended
from offramp.vehicular.world.mobility import is_on_road, located
from offramp.vehicular.world.nearness import covering_site
from offramp.vehicular.world.radio import covers


@inline
def check_coverage(state: State) -> None:
    for listed_at in range(connection_count(state) - 1, -1, -1):  # backwards, since each may close
        prefetch_connection(state, listed_at)
        connection = state.connections[state.open_connections[listed_at]]
        vehicle, site = located(state, connection.vehicle), connection.site
        keeps_peer = connection.peer == NONE or are_together(state, connection.vehicle, connection.peer)
        if not (keeps_peer and (site == NONE or covers(state, state.sites[site], vehicle, state.now_s))):
            _break_off(state, connection, _successor(state, connection) if keeps_peer else NONE)


@inline
def _successor(state: State, connection: Connection) -> int:
    """The site that takes over from one that is out of range, or NONE."""
    vehicle = state.vehicles[connection.vehicle]
    if state.sites[connection.site].hands_over and is_on_road(state, vehicle, state.now_s):
        return covering_site(state, vehicle.x_m, vehicle.y_m)
    return NONE


@routine
def _break_off(state: State, connection: Connection, successor: int) -> None:
    number = connection.first_part
    while number != NONE:
        part = state.parts[number]
        following = part.next_connected
        disconnect(state, part)
        if state.tasks[part.task].outcome == OPEN and not has_ended(state, part):
            if successor == NONE:
                end_task(state, part.task, LEFT_RANGE)
            else:
                part.access = successor
                connect(state, number)
                _hand_over(state, part)
        number = following


@inline
def _hand_over(state: State, part: Part) -> None:
    """Move a part's transfers to its new `access`, where they go on with the bits that they have left."""
    index = part.first_input
    while index != NONE:
        stage = state.stages[index]
        # A flow moves as one, unless each member has to cross the backhaul or be paid for.
        may_move = stage.flow != NONE and stage.role == UPLOAD and not state.physics.has_batteries
        flow = stage.flow if may_move and is_under_way(state, stage.flow) else NONE
        if flow != NONE and state.flows[flow].head != index:
            requeue_follower(state, index)
        elif stage.role <= DOWNLOAD and (is_queued(stage) or stage.flow != NONE):
            if is_queued(stage):
                leave(state, index)
            if flow != NONE:
                take_from_head(state, index)
            end_leg(state, index, part)
            stage.phase = RETURNED
            stage.unsent_bits = stage.left
            stage.at = on_vehicle(part.vehicle) if stage.role == UPLOAD else stage.site
            begin_leg(state, index, part)
            if flow != NONE:
                put_at_head(state, flow, index)
        index = next_of_part(state, index)
