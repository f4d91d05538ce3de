"""The discipline `index`: serve first the stage whose waiting costs the most for each second of its work.

That is the cμ rule, with a cost of waiting that rises as the task's slack runs out, after the apparent
tardiness cost of Vepsäläinen and Morton (1987). With equal weights and time to spare it is `srpt`.
"""

import math

from offramp.engine.disciplines import serve_by_rank, wait
from offramp.engine.queues import set_weight, work_left
from offramp.engine.records import GRACE_S, UNRANKED
from offramp.engine.tasks import is_queued
from offramp.structs.layout import NONE
from offramp.structs.routines import inline, routine
from offramp.vehicular.simulation.graphs import graph_part
from offramp.vehicular.simulation.onboard import class_weight, top_frequency_hz
from offramp.vehicular.simulation.places import is_vehicle
from offramp.vehicular.simulation.state import DOWNLOAD, ON_BOARD, UPLOAD, Part, RoadQueue, RoadStage, State
from offramp.vehicular.simulation.uplinks import expected_bps
from offramp.vehicular.world.radio import MAX_TIME_IN_RANGE_S, distance_m2, time_in_range_s, unfaded_gain

RANKED_AT_ONCE = 16  # of those that wait; the others keep their last ranks, so that an event takes log n
LAST = 1e100  # the rank of a download that seems hopeless, since its rate may rise at any time
LEAST_PRICE = 1e-12  # of waiting, so that a task that costs nothing is still served in the end


@routine
def serve_by_index(state: State, queue: RoadQueue) -> None:
    """Rank again the stages that are served, the new ones and the first that wait, and serve the best."""
    stages, taken, count, backlog_s = state.stages, NONE, 0, 0.0
    while queue.waiting != NONE and (count < RANKED_AT_ONCE or stages[queue.waiting].rank == UNRANKED):
        index = queue.waiting
        set_weight(state, queue, index, 0.0)
        stages[index].sibling, taken = taken, index  # out of its heap, it has no use for that link
        backlog_s += _hopeful_s(state, stages[index])
        count += 1
    index = queue.first
    for _ in range(queue.served_count):
        backlog_s += _hopeful_s(state, stages[index])
        index = stages[index].next
    index = queue.first
    for _ in range(queue.served_count):
        stages[index].rank = _rank(state, queue, stages[index], backlog_s)
        index = stages[index].next
    while taken != NONE:
        index, taken = taken, stages[taken].sibling
        stages[index].rank = _rank(state, queue, stages[index], backlog_s)
        if stages[index].rank < math.inf:
            wait(state, queue, index)
    serve_by_rank(state, queue)


@inline
def _alone_s(state: State, stage: RoadStage) -> float:
    """The time that a stage still needs at its queue, with a core to itself at full speed."""
    left = work_left(state, state.queues[stage.queue], stage)
    if stage.role == ON_BOARD:
        return left / top_frequency_hz(state, state.vehicles[stage.vehicle], stage)
    return left / (stage.expected_rate if stage.role == UPLOAD else stage.rate)


@inline
def _later_parts_s(state: State, part: Part) -> float:
    """The least time that the rest of a graph needs after a part."""
    if part.number == NONE:
        return 0.0
    return graph_part(state, state.tasks[part.task].task_class, part.number).later_cycles / state.fastest_hz


@inline
def _later_s(state: State, stage: RoadStage) -> float:
    """The least time that its task needs after it. On a vehicle, `later_s` is a budget and may be more."""
    part = state.parts[stage.part]
    return _later_parts_s(state, part) if is_vehicle(part.place) else stage.later_s


@routine
def _hopeful_s(state: State, stage: RoadStage) -> float:
    """Its time alone, or 0 if its task cannot be on time even so."""
    alone_s = _alone_s(state, stage) + 1e-30
    return alone_s * (state.now_s + alone_s + _later_s(state, stage) <= stage.due_s + GRACE_S)


@routine
def _rank(state: State, queue: RoadQueue, stage: RoadStage, backlog_s: float) -> float:
    """Its work over the price of its waiting: the index's inverse. It is infinite for a hopeless task."""
    alone_s, part, tuning = _hopeful_s(state, stage), state.parts[stage.part], state.tuning
    if alone_s == 0:
        return LAST if stage.role == DOWNLOAD else math.inf
    if queue.count <= queue.cores:
        return 0.0
    work_s, usual_s = alone_s + tuning.index_later_parts * _later_parts_s(state, part), alone_s
    if stage.role == UPLOAD and state.physics.has_fading and state.vehicles[stage.vehicle].link_bps == 0:
        # A fade passes, so it pays to send while the gain is high.
        usual_s *= stage.expected_rate / _unfaded_bps(state, stage)
        work_s *= (alone_s / usual_s) ** tuning.index_fading
    price = _waiting_price(state, stage, usual_s, max(0.0, backlog_s - alone_s) / queue.cores)
    return min(LAST, work_s / (class_weight(state, stage) * price + LEAST_PRICE))


@inline
def _waiting_price(state: State, stage: RoadStage, alone_s: float, others_s: float) -> float:
    """Of a second: its delay, if the stage's task waits for it, and the chance that it loses the task."""
    tuning, needed_s = state.tuning, alone_s + _later_s(state, stage)
    stay_s = _stay_s(state, state.parts[stage.part])
    if stay_s < needed_s:  # it is not passed over, since its vehicle may yet turn or stop
        return 0.0
    lead_s = max(0.0, _other_shares_s(state, stage) - needed_s)
    is_awaited = math.exp(-lead_s / (tuning.index_share_wait * others_s + 1e-30))
    # The wait that it may yet meet is taken to be exponential. The density at its slack is then the risk.
    urgency, wait_s = tuning.index_urgency, tuning.index_wait * others_s
    if stage.role == ON_BOARD:
        urgency, wait_s = tuning.index_on_board_urgency, tuning.index_on_board_wait * others_s
    wait_s += tuning.index_own_wait * needed_s
    slack_s = max(0.0, min(stage.due_s - state.now_s, stay_s) - needed_s)
    risk_per_s = urgency * math.exp(-slack_s / wait_s) / wait_s
    return state.physics.delay_weight * is_awaited + state.physics.loss_weight * risk_per_s


@inline
def _unfaded_bps(state: State, upload: RoadStage) -> float:
    site, vehicle = state.sites[upload.site], state.vehicles[upload.vehicle]
    gain = unfaded_gain(state, upload.site, upload.vehicle, distance_m2(site, vehicle))
    return expected_bps(state, site, upload.power_w * gain)


@inline
def _stay_s(state: State, part: Part) -> float:
    """Until its vehicle, if it keeps its velocity, is found to have left a site that hands nothing over."""
    if part.access == NONE or state.sites[part.access].hands_over:
        return math.inf
    site, vehicle, slot_s = state.sites[part.access], state.vehicles[part.vehicle], state.physics.slot_s
    x_m, y_m = vehicle.x_m - site.x_m, vehicle.y_m - site.y_m
    seconds = time_in_range_s(x_m, y_m, vehicle.x_mps, vehicle.y_mps, site.range_m)
    if seconds >= MAX_TIME_IN_RANGE_S:
        return math.inf
    return state.slot_start_s + slot_s * (math.floor(seconds / slot_s) + 1) - state.now_s


@inline
def _other_shares_s(state: State, stage: RoadStage) -> float:
    """The least time that the other shares of a split task need. To end before them gains nothing."""
    task, seconds = state.tasks[stage.task], 0.0
    index = task.first_stage if task.part_count > 1 and task.first_node == NONE else NONE
    while index != NONE:
        other = state.stages[index]
        if other.part != stage.part and is_queued(other):
            seconds = max(seconds, _alone_s(state, other) + other.later_s)
        index = other.next_in_task
    return seconds
