"""From a decision to parts. A part is work at one place, with the transfers that bring and take its data.

A whole task is one part, a split one has a part for each share, and a graph's are decided one by one.
"""

import math

from offramp.engine.disciplines import SLACK_MARGIN_S
from offramp.engine.pools import take
from offramp.engine.records import INSTANT_S
from offramp.engine.tasks import add_stage, end_task, new_task, precede
from offramp.structs.layout import NONE
from offramp.structs.routines import inline, routine
from offramp.vehicular.simulation.connections import connect
from offramp.vehicular.simulation.experience import note_gains
from offramp.vehicular.simulation.graphs import graph_part, open_graph, source_of
from offramp.vehicular.simulation.places import THE_CLOUD, is_site, is_vehicle, on_vehicle, vehicle_at
from offramp.vehicular.simulation.routes import place, promise
from offramp.vehicular.simulation.state import (
    ACCOUNTS,
    AT_RSU,
    BACKHAUL,
    CLOUD,
    DELAYS,
    DROP,
    DROPPED,
    IN_CLOUD,
    LOCAL,
    NO_COVERAGE,
    OFFERED,
    ON_BOARD,
    Decision,
    GraphPart,
    Part,
    State,
)
from offramp.vehicular.simulation.targets import (
    access_to,
    are_together,
    cloud_s,
    expected_download_s,
    first_peer,
    hop_s,
    site_of,
)
from offramp.vehicular.world.radio import peer_gain
from offramp.vehicular.world.rates import planned_sidelink_bps

USE_MEMORY_S = 4.0  # how far back an RSU's measure of its own use reaches
_ACCOUNT_COUNT = len(ACCOUNTS)


@routine
def start_graph(state: State, arrival: Decision) -> None:
    """Open a task that has a graph. Its first parts then wait for their decisions."""
    open_graph(state, _open_task(state, arrival))


@routine
def carry_out(state: State, decided: Decision) -> None:
    """Start a whole task, or one part of a graph, as it was decided."""
    if decided.site != NONE:
        state.sites[decided.site].arrivals_hz += 1 / USE_MEMORY_S
    if decided.part == NONE:
        _start_whole(state, decided, _open_task(state, decided))
    else:
        _start_graph_part(state, decided)


@inline
def _open_task(state: State, arrival: Decision) -> int:
    index = new_task(state, arrival.due_s)
    task, vehicle = state.tasks[index], state.vehicles[arrival.vehicle]
    arrival.is_started = True
    vehicle.unfinished_tasks += 1
    task.id = arrival.id
    task.vehicle = arrival.vehicle
    task.task_class = arrival.task_class
    task.time_s = arrival.time_s
    task.deadline_s = arrival.deadline_s
    task.size_bits = arrival.size_bits
    task.cycles = arrival.cycles
    task.is_counted = arrival.time_s >= state.first_counted_s - INSTANT_S
    task.is_restarted = task.is_starved = False
    task.kind = vehicle.kind
    task.x_m = vehicle.x_m
    task.y_m = vehicle.y_m
    task.nearest_site = arrival.nearest_site
    task.proximity = math.sqrt(arrival.distance_m2) / state.sites[arrival.nearest_site].range_m
    task.ticket = task.part_count = 0
    task.target = LOCAL
    task.fraction = task.energy_j = 0.0
    task.rsu_energy_j = state.physics.rsu_idle_j
    task.power_dbm = vehicle.tx_power_dbm
    task.site = task.peer = task.newest_part = task.first_node = task.last_booked = NONE
    return index


@inline
def _start_whole(state: State, decided: Decision, index: int) -> None:
    """A `fraction` goes to the target, or a share to each of several. The rest runs on the vehicle."""
    task = state.tasks[index]
    task.ticket = decided.ticket
    task.target = decided.target
    task.fraction = 0.0 if decided.target in (LOCAL, DROP) else decided.fraction
    task.power_dbm = decided.power_dbm
    if state.feature_set >= OFFERED:
        note_gains(state, decided)
    if task.target == DROP:
        end_task(state, index, DROPPED)
        return
    first, end = task.target, task.target + (task.fraction > 0)
    if decided.fractions_row != NONE:
        first, end = LOCAL + 1, state.target_count
    for target in range(first, end):
        if _share_of(state, decided, target) > 0 and site_of(state, decided, target) == NONE:
            end_task(state, index, NO_COVERAGE)
            return
    for target in range(first, end):
        share = _share_of(state, decided, target)
        if share > 0:
            _start_share(state, decided, index, target, share)
    if task.fraction < 1:
        _start_share(state, decided, index, LOCAL, 1 - task.fraction)


@inline
def _share_of(state: State, decided: Decision, target: int) -> float:
    if decided.fractions_row == NONE:
        return decided.fraction
    return state.fractions[decided.fractions_row * state.target_count + target]


@inline
def _start_share(state: State, decided: Decision, index: int, target: int, share: float) -> None:
    own = on_vehicle(decided.vehicle)
    number = _new_part(state, decided, index, target)
    part, gain = state.parts[number], _choose_place(state, decided, number)
    if target != LOCAL:
        _add_transfer(state, number, share * decided.size_bits, own, part.place)
    _add_work(state, number, share * decided.cycles)
    if target != LOCAL:
        part.output = _add_transfer(state, number, share * decided.result_bits, part.place, own)
    _launch(state, number, gain, 0.0)


@routine
def _start_graph_part(state: State, decided: Decision) -> None:
    """A part is not split: any fraction above 0 sends all of it."""
    task, own = state.tasks[decided.task], on_vehicle(decided.vehicle)
    row, node = graph_part(state, task.task_class, decided.part), state.nodes[state.first_ready_node]
    state.first_ready_node = node.next
    target = LOCAL if decided.fraction == 0 and decided.target != DROP else decided.target
    number = node.part = _new_part(state, decided, decided.task, target)
    part = state.parts[number]
    if target == DROP or not can_gather(state, decided, target):
        end_task(state, decided.task, DROPPED if target == DROP else NO_COVERAGE)
        return
    if target != LOCAL:
        task.target = target if task.fraction == 0 else task.target
        task.fraction += row.cycles / (task.cycles + 1e-30)
    gain = _gather(state, decided, number, row, _choose_place(state, decided, number))
    _add_work(state, number, row.cycles)
    task.open_stages -= 1  # its work now holds the task open
    state.stages[part.work].returns = row.successor_count > 0
    if row.successor_count == 0 and part.place != own:
        part.output = _add_transfer(state, number, row.result_bits, part.place, own)
    later_s = row.later_cycles / state.fastest_hz
    if is_vehicle(part.place) and row.successor_count:
        # A vehicle slows down to fit the time that it has, so it is given only its share of that.
        later_s = (task.due_s - state.now_s) * row.later_cycles / (row.cycles + row.later_cycles + 1e-30)
    _launch(state, number, gain, later_s)


@routine
def can_gather(state: State, decided: Decision, target: int) -> bool:
    """Whether a graph's part can reach a target, and so can its data from wherever that lies."""
    task, row = state.tasks[decided.task], graph_part(state, decided.task_class, decided.part)
    is_possible = target == LOCAL or site_of(state, decided, target) != NONE
    for need in range(row.first_need, row.first_need + row.need_count):
        source = source_of(state, task, need).place
        if not is_vehicle(source):
            is_possible &= decided.site != NONE
        elif vehicle_at(source) != decided.vehicle:
            is_possible &= are_together(state, decided.vehicle, vehicle_at(source))
    return is_possible


@inline
def _gather(state: State, decided: Decision, number: int, row: GraphPart, gain: float) -> float:
    """Add the transfers of all that a part needs and that lies elsewhere. Returns the gain to its access."""
    part, own, latest_s = state.parts[number], on_vehicle(decided.vehicle), -math.inf
    if part.place != own and (row.input_bits > 0 or row.need_count == 0):
        _add_transfer(state, number, row.input_bits, own, part.place)
    for need in range(row.first_need, row.first_need + row.need_count):
        task = state.tasks[decided.task]
        source = source_of(state, task, need)
        if state.stages[source.work].ended_s >= latest_s:
            part.cause, latest_s = state.stages[source.work].part, state.stages[source.work].ended_s
        if source.place != part.place:
            _add_transfer(state, number, state.needs[need].bits, source.place, part.place)
        if part.access == NONE and not is_vehicle(source.place):
            part.access, gain = access_to(
                state, decided, source.place if is_site(source.place) else decided.site
            )
    return gain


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
def _new_part(state: State, decided: Decision, index: int, target: int) -> int:
    number, vehicle = new_part(state, index), state.vehicles[decided.vehicle]
    part = state.parts[number]
    part.number = decided.part
    part.cycles = decided.cycles
    part.target = target
    part.ticket = decided.ticket
    part.cpu_hz = decided.cpu_hz * (target == LOCAL)
    part.claim = decided.share
    part.regret = decided.regret
    part.fallback = decided.fallback
    part.power_w = vehicle.tx_power_w
    if decided.power_dbm < vehicle.tx_power_dbm:
        part.power_w = 10 ** (decided.power_dbm / 10 - 3)
    return number


@inline
def _choose_place(state: State, decided: Decision, number: int) -> float:
    """Turn a part's target into a place. Returns the gain to the site that its vehicle will talk to."""
    part = state.parts[number]
    if part.target == LOCAL:
        return 0.0
    task, where = state.tasks[part.task], site_of(state, decided, part.target)
    is_named = part.target == task.target and task.site == task.peer == NONE
    if part.target >= first_peer(state.physics):
        part.place = on_vehicle(where)
        task.peer = where if is_named else task.peer
        return 0.0
    part.place = THE_CLOUD if part.target == CLOUD else where
    task.site = where if is_named else task.site
    state.sites[where].tasks += task.is_counted
    part.access, gain = access_to(state, decided, where)
    return gain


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
def _add_transfer(state: State, number: int, bits: float, source: int, destination: int) -> int:
    index = _add_stage(state, number, BACKHAUL, bits)  # its route sets its role
    stage = state.stages[index]
    stage.bits = stage.unsent_bits = bits
    stage.at = source
    stage.to = destination
    return index


@inline
def _add_work(state: State, number: int, cycles: float) -> None:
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
    _add_work(state, number, cycles)
    place(state, state.parts[number].work)


@inline
def _launch(state: State, number: int, gain: float, later_s: float) -> None:
    """Join a part's stages by edges, tell each how much time will be needed after it, and start the first."""
    part = state.parts[number]
    work, index = state.stages[part.work], part.first_input
    work.later_s = later_s
    if part.output != NONE:
        work.later_s += _way_back_s(state, part, gain)
        precede(state, part.work, part.output)
    if index != part.work or part.place != on_vehicle(part.vehicle):
        connect(state, number)
    if index == part.work:
        place(state, index)
        return
    promise(state, work, 1)
    while index != part.work:
        stage = state.stages[index]
        stage.signal_w = part.power_w * gain
        stage.later_s = _after_upload_s(state, part, stage.bits) + work.later_s
        precede(state, index, part.work)
        place(state, index)
        index = stage.next_in_task


@inline
def _way_back_s(state: State, part: Part, gain: float) -> float:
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
    """From the end of an upload to that of the part's work."""
    if is_vehicle(part.place):
        return 0.0
    if part.place == THE_CLOUD:
        return state.uplink.latency_s + cloud_s(state.physics, bits, part.cycles)
    site = state.sites[part.place]
    backhaul_s = 0.0 if part.place == part.access else hop_s(state.sites[part.access], site, bits)
    return state.uplink.latency_s + backhaul_s + part.cycles / site.cpu_hz
