"""Parts and their stages. A part is work at one place, with the transfers that bring and take its data."""

from offramp.engine.disciplines import SLACK_MARGIN_S
from offramp.engine.pools import take
from offramp.engine.tasks import add_stage, precede
from offramp.structs.layout import NONE
from offramp.structs.routines import inline, routine
from offramp.vehicular.simulation.connections import connect
from offramp.vehicular.simulation.places import THE_CLOUD, is_site, is_vehicle, on_vehicle, vehicle_at
from offramp.vehicular.simulation.routes import dispatch, promise
from offramp.vehicular.simulation.state import (
    ACCOUNTS,
    AT_RSU,
    BACKHAUL,
    DELAYS,
    IN_CLOUD,
    LOCAL,
    ON_BOARD,
    Part,
    State,
)
from offramp.vehicular.simulation.targets import (
    cloud_s,
    expected_download_s,
    hop_s,
)
from offramp.vehicular.world.radio import peer_gain
from offramp.vehicular.world.rates import planned_sidelink_bps

_ACCOUNT_COUNT = len(ACCOUNTS)


@inline
def new_part(state: State, index: int) -> int:
    """A part of a task on its own vehicle, with no stages yet."""
    task, number = state.tasks[index], take(state.part_pool[0], state.parts)
    part = state.parts[number]
    part.next = task.newest_part
    task.newest_part = number
    task.part_count += 1
    part.task = index
    part.vehicle = task.vehicle
    part.place = on_vehicle(task.vehicle)
    part.target = LOCAL
    part.decided_s = state.now_s
    part.ticket = 0
    part.cpu_hz = part.freed_j = 0.0
    part.claim = 1.0
    part.number = part.cause = part.access = part.connection = NONE
    part.first_input = part.work = part.output = NONE
    for account in range(_ACCOUNT_COUNT):
        part.stage_s[account] = 0.0
    return number


@inline
def _add_stage(state: State, number: int, role: int, work: float) -> int:
    part = state.parts[number]
    index = add_stage(state, part.task, DELAYS, work, 1.0)
    stage = state.stages[index]
    stage.part = number
    stage.role = role
    stage.claim = part.claim
    stage.noticed_weight = stage.paid_j = 0.0
    stage.flow = NONE
    if part.first_input == NONE:
        part.first_input = index
    return index


@inline
def next_of_part(state: State, index: int) -> int:
    """The stage that follows another in its part, or NONE. The first is the part's `first_input`."""
    stage = state.stages[index]
    is_last = stage.next_in_task == NONE or state.stages[stage.next_in_task].part != stage.part
    return NONE if is_last else stage.next_in_task


@inline
def add_transfer(state: State, number: int, bits: float, source: int, destination: int) -> int:
    index = _add_stage(state, number, BACKHAUL, bits)  # its route sets its role
    stage = state.stages[index]
    stage.bits = stage.unsent_bits = bits
    stage.at = source
    stage.to = destination
    return index


@inline
def add_work(state: State, number: int, cycles: float) -> None:
    part = state.parts[number]
    if part.place == THE_CLOUD:
        part.work = _add_stage(state, number, IN_CLOUD, cycles / state.physics.cloud_hz)
    else:
        part.work = _add_stage(state, number, AT_RSU if is_site(part.place) else ON_BOARD, cycles)
    work = state.stages[part.work]
    part.cycles = cycles
    if is_site(part.place):
        work.queue = state.sites[part.place].cpu
        work.rate = work.expected_rate = state.sites[part.place].cpu_hz
        work.power_w = state.physics.rsu_kappa * work.rate * work.rate * work.rate
    elif is_vehicle(part.place):
        work.vehicle = vehicle_at(part.place)
        work.queue = state.vehicles[work.vehicle].cpu
        work.rate = state.vehicles[work.vehicle].cpu_hz


@routine
def start_on_board(state: State, number: int, cycles: float) -> None:
    """Give a `new_part` its work."""
    add_work(state, number, cycles)
    dispatch(state, state.parts[number].work)


@inline
def launch(state: State, number: int, gain: float, later_s: float) -> None:
    """Join a part's stages by edges, tell each how much time will be needed after it, and start the first."""
    part = state.parts[number]
    work, index = state.stages[part.work], part.first_input
    work.later_s = later_s
    if part.output != NONE:
        work.later_s += _return_s(state, part, gain)
        precede(state, part.work, part.output)
    if index != part.work or part.place != on_vehicle(part.vehicle):
        connect(state, number)
    if index == part.work:
        dispatch(state, index)
        return
    promise(state, work, 1)
    while index != part.work:
        stage = state.stages[index]
        stage.signal_w = part.power_w * gain
        stage.later_s = _after_upload_s(state, part, stage.bits) + work.later_s
        precede(state, index, part.work)
        dispatch(state, index)
        index = stage.next_in_task


@inline
def _return_s(state: State, part: Part, gain: float) -> float:
    """A result's expected time, alone and with no interference."""
    bits = state.stages[part.output].bits
    if is_vehicle(part.place):
        peer = vehicle_at(part.place)
        signal_w = state.vehicles[peer].tx_power_w * peer_gain(state, part.vehicle, peer)
        return bits / planned_sidelink_bps(state, signal_w) + state.sidelink.latency_s + SLACK_MARGIN_S
    access = state.sites[part.access]
    seconds = expected_download_s(state, access, state.vehicles[part.vehicle], gain, bits)
    if is_site(part.place) and part.place != part.access:
        seconds += hop_s(access, state.sites[part.place], bits)
    return seconds + state.downlink.latency_s


@inline
def _after_upload_s(state: State, part: Part, bits: float) -> float:
    """The expected time from the end of an upload to that of the part's work."""
    if is_vehicle(part.place):
        return 0.0
    if part.place == THE_CLOUD:
        return state.uplink.latency_s + cloud_s(state.physics, bits, part.cycles)
    site = state.sites[part.place]
    backhaul_s = 0.0 if part.place == part.access else hop_s(state.sites[part.access], site, bits)
    return state.uplink.latency_s + backhaul_s + part.cycles / site.cpu_hz
