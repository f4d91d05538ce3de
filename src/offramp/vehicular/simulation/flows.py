"""Flows: transfers without a deadline that have the same ends, power and weight, and so the same rate.

Nothing limits how many of those pile up on a link that is overloaded, and renewing each one's rate in each
slot would take time in the square of the duration. So in a long queue only a flow's *head* stays, which is
the member that will finish first. Where all are served at once it stands for all, with their weight and
its own bits for each of them. The *followers* wait in a heap, and their accounts follow from the head's.
"""

from offramp.engine.disciplines import EQUAL, FIFO, OWNERS, rejoin, serves_all
from offramp.engine.heaps import pushed, without
from offramp.engine.queues import catch_up, leave, set_weight, work_left
from offramp.engine.records import OPEN, UNREACHED
from offramp.engine.tasks import is_queued
from offramp.structs.layout import NONE
from offramp.structs.routines import inline, routine
from offramp.vehicular.simulation.state import RoadQueue, RoadStage, State
from offramp.vehicular.simulation.state.links import FLOWS_PER_VEHICLE, Flow

MOST_SINGLE_TRANSFERS = 32  # on a link; more are gathered into flows


@inline
def form_flows(state: State, index: int) -> None:
    """Gather a link's transfers into flows, if they are many. A user's allocator is shown each one."""
    queue = state.queues[index]
    if len(state.flows) > 0 and queue.count > MOST_SINGLE_TRANSFERS and queue.discipline != OWNERS:
        _form_flows(state, queue)


@routine
def _form_flows(state: State, queue: RoadQueue) -> None:
    index, listed = queue.first, queue.count - queue.followers
    for place in range(listed):  # a copy, since the queue's own list changes meanwhile
        state.renewed[place], index = index, state.stages[index].next
    for place in range(listed):
        stage = state.stages[state.renewed[place]]
        if is_queued(stage) and stage.due_s == state.physics.last_due_s:
            _find_flow(state, state.renewed[place])


@inline
def _find_flow(state: State, index: int) -> None:
    """Put a queued stage in a flow. A head looks too, since a handover may have brought it beside a twin."""
    stage, spare = state.stages[index], NONE
    first = stage.vehicle * FLOWS_PER_VEHICLE
    for number in range(first, first + FLOWS_PER_VEHICLE if stage.flow == NONE else stage.flow):
        flow = state.flows[number]
        if flow.size == 0:
            spare = number if spare == NONE else spare
        elif flow.queue == stage.queue and _is_alike(state, flow, stage) and is_under_way(state, number):
            _merge(state, number, index)
            return
    if stage.flow == NONE and spare != NONE:
        flow = state.flows[spare]
        flow.sent_bits = flow.energy_j = flow.served_s = flow.follower_bits = 0.0
        flow.followers = NONE
        flow.size = 1
        flow.claim = stage.claim
        leave(state, index)
        rejoin(state, index)
        put_at_head(state, spare, index)


@inline
def _is_alike(state: State, flow: Flow, stage: RoadStage) -> bool:
    head = state.stages[flow.head]
    claim = stage.claim if stage.flow == NONE else state.flows[stage.flow].claim
    weight = state.classes[state.tasks[stage.task].task_class].weight
    is_as_urgent = flow.claim == claim and state.classes[state.tasks[head.task].task_class].weight == weight
    return head.at == stage.at and head.power_w == stage.power_w and is_as_urgent


@inline
def is_under_way(state: State, number: int) -> bool:
    """Whether a flow's head is in its queue. It is not between its task's end and `leave_flows`."""
    return state.tasks[state.stages[state.flows[number].head].task].outcome == OPEN


@routine
def _merge(state: State, number: int, index: int) -> None:
    """Add a stage in its queue to a flow, with any followers of its own."""
    flow, stage, head = state.flows[number], state.stages[index], state.flows[number].head
    leave(state, head)
    take_from_head(state, head)
    _push(state, number, head)
    leave(state, index)
    if stage.flow != NONE:
        other = state.flows[stage.flow]
        take_from_head(state, index)
        while other.followers != NONE:
            _push(state, number, _pop(state, other, other.followers))
        flow.size += other.size - 1
        other.size = 0
    _push(state, number, index)
    flow.size += 1
    _choose_head(state, number, state.stages[head])


@routine
def leave_flows(state: State, task: int) -> None:
    """Take the transfers of a task that has ended out of their flows."""
    index = state.tasks[task].first_stage
    while index != NONE:
        if state.stages[index].flow != NONE:
            leave_flow(state, index)
        index = state.stages[index].next_in_task


@routine
def leave_flow(state: State, index: int) -> None:
    """Take out a follower, or a head that has left its queue, with its accounts brought up to date."""
    number = state.stages[index].flow
    flow, head = state.flows[number], state.flows[number].head
    stays = head != index and is_under_way(state, number)
    if stays:
        leave(state, head)
    take_from_head(state, head)
    if stays:
        _push(state, number, head)
    else:
        flow.size -= 1
    if head != index:
        _pop(state, flow, index)
        flow.size -= 1
    _choose_head(state, number, state.stages[head])


@routine
def _choose_head(state: State, number: int, former: RoadStage) -> None:
    """Put the first follower in the queue, at the former head's rate. Those of ended tasks are let go."""
    flow = state.flows[number]
    while flow.followers != NONE:
        index = _pop(state, flow, flow.followers)
        head = state.stages[index]
        if state.tasks[head.task].outcome == OPEN:
            head.queue, head.site, head.at = former.queue, former.site, former.at
            head.rate, head.expected_rate, head.signal_w = former.rate, former.expected_rate, former.signal_w
            rejoin(state, index)
            put_at_head(state, number, index)
            return
        flow.size -= 1


@routine
def put_at_head(state: State, number: int, index: int) -> None:
    """Let a stage that has just joined its queue stand for a flow."""
    flow, head = state.flows[number], state.stages[index]
    queue = state.queues[head.queue]
    head.flow = number
    head.returns = True
    flow.head = index
    flow.queue = head.queue
    flow.head_bits, flow.head_energy_j, flow.head_served_s = head.left, head.energy_j, head.served_s
    queue.count += flow.size - 1
    queue.followers += flow.size - 1
    if serves_all(queue):
        head.left *= flow.size
        head.claim *= flow.size
    if queue.discipline == EQUAL:
        catch_up(state, queue)
        set_weight(state, queue, index, 1.0 * flow.size)


@routine
def take_from_head(state: State, index: int) -> None:
    """Undo `put_at_head` for a stage that has left its queue, and book its progress to the flow."""
    head = state.stages[index]
    flow, queue = state.flows[head.flow], state.queues[head.queue]
    head.flow = NONE
    queue.count -= flow.size - 1
    queue.followers -= flow.size - 1
    if serves_all(queue):
        spent_j = (head.energy_j - flow.head_energy_j) / flow.size
        head.energy_j = flow.head_energy_j + spent_j
        head.left /= flow.size
        head.claim = flow.claim
        flow.sent_bits += flow.head_bits - head.left
        flow.energy_j += spent_j
        flow.served_s += head.served_s - flow.head_served_s


@routine
def requeue_follower(state: State, index: int) -> None:
    """Note that a follower joins a queue now, since its head is handed over."""
    stage = state.stages[index]
    number = stage.flow
    stage.joined_s = state.now_s
    if state.queues[state.flows[number].queue].discipline == FIFO:
        _push(state, number, _pop(state, state.flows[number], index))


@routine
def _push(state: State, number: int, index: int) -> None:
    """Make a stage a follower, whose accounts count from the flow's beginning."""
    flow, stage = state.flows[number], state.stages[index]
    stage.flow = number
    stage.phase = UNREACHED
    stage.left += flow.sent_bits
    stage.energy_j -= flow.energy_j
    stage.served_s -= flow.served_s
    stage.key = stage.joined_s if state.queues[flow.queue].discipline == FIFO else stage.left
    flow.follower_bits += stage.left
    flow.followers = pushed(state.stages, flow.followers, index)


@routine
def _pop(state: State, flow: Flow, index: int) -> int:
    """Undo `_push`. Returns the stage."""
    stage = state.stages[index]
    flow.followers = without(state.stages, flow.followers, index)
    flow.follower_bits -= stage.left
    stage.flow = NONE
    stage.left = max(0.0, stage.left - flow.sent_bits)
    stage.energy_j += flow.energy_j
    stage.served_s += flow.served_s
    return index


@inline
def members_and_work(state: State, queue: RoadQueue, stage: RoadStage) -> tuple[int, float]:
    """How many a stage in a queue stands for, and the mean work that they have left."""
    left = work_left(state, queue, stage)
    if stage.flow == NONE:
        return 1, left
    flow, sent_bits = state.flows[stage.flow], state.flows[stage.flow].sent_bits
    if serves_all(queue):
        left /= flow.size
        sent_bits += flow.head_bits - left
    return flow.size, (left + flow.follower_bits - (flow.size - 1) * sent_bits) / flow.size
