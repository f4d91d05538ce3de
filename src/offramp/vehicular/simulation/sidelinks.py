"""Transfers between vehicles. Each has an equal share of the band with all whose senders are near its own."""

from offramp.engine.queues import mark_stale
from offramp.structs.native import part
from offramp.structs.routines import inline, routine
from offramp.vehicular.simulation.places import vehicle_at
from offramp.vehicular.simulation.state import RoadStage, State
from offramp.vehicular.world.nearness import first_from, line_up, mark_place
from offramp.vehicular.world.radio import distance_m2, peer_gain, reach_m2
from offramp.vehicular.world.rates import carried_bps, sidelink_sinr
from offramp.vehicular.world.records import Point

SENSED_RANGES = 2.0  # so that two transfers which could reach one vehicle always contend


@inline
def transfer_bps(state: State, stage: RoadStage) -> float:
    """The rate of a transfer between vehicles, over the whole band."""
    sinr = sidelink_sinr(state, stage.power_w * peer_gain(state, stage.vehicle, vehicle_at(stage.at)))
    return carried_bps(state.sidelink, state.physics.v2v_bandwidth_hz, sinr)


@routine
def transfers_near(state: State, point: Point, change: int) -> int:
    """Count the transfers of the other senders near a place, and tell them of a `change` in its own."""
    line, sensed_m = part(state.senders, 0, state.sender_count), SENSED_RANGES * state.physics.v2v_range_m
    count = 0
    for place in range(first_from(line, point.along_m - sensed_m - 1), len(line)):
        if line[place].along_m > point.along_m + sensed_m + 1:
            break
        if distance_m2(line[place], point) <= reach_m2(sensed_m) and line[place].index != point.index:
            other = state.vehicles[line[place].index]
            count += other.transfers
            if change:
                state.queues[other.sidelink].outsiders += change
                mark_stale(state, other.sidelink)
    return count


@inline
def place_of(state: State, vehicle: int) -> Point:
    point = state.senders[len(state.senders) - 1]
    mark_place(state, point, vehicle)
    return point


@routine
def notice_transfer(state: State, stage: RoadStage) -> None:
    change = int(stage.weight - stage.noticed_weight)
    sender, line, point = state.vehicles[stage.vehicle], state.senders, place_of(state, stage.vehicle)
    if change > 0 and sender.transfers == 0:
        place = state.sender_count
        while place > 0 and line[place - 1].along_m > point.along_m:
            line[place] = line[place - 1]
            place -= 1
        line[place] = point
        state.sender_count += 1
    sender.transfers += change
    if change < 0 and sender.transfers == 0:
        state.sender_count -= 1
        place = 0
        while line[place].index != stage.vehicle:
            place += 1
        for later in range(place, state.sender_count):
            line[later] = line[later + 1]
    state.queues[sender.sidelink].outsiders = transfers_near(state, point, change)
    mark_stale(state, sender.sidelink)


@routine
def renew_sidelinks(state: State) -> None:
    line_up(state, part(state.senders, 0, state.sender_count), 0)
    for place in range(state.sender_count):
        sidelink = state.vehicles[state.senders[place].index].sidelink
        outsiders = transfers_near(state, state.senders[place], 0)
        if outsiders != state.queues[sidelink].outsiders:
            state.queues[sidelink].outsiders = outsiders
            mark_stale(state, sidelink)
