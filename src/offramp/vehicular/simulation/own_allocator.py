"""The tasks at the queue that waits for a user's allocator, and the shares that they are given."""

import math

from offramp.engine.disciplines import slack_s
from offramp.engine.queues import set_weight, work_left
from offramp.engine.records import INSTANT_S
from offramp.structs.layout import Rows
from offramp.structs.native import address_of, call_at, part
from offramp.structs.routines import inline, routine
from offramp.vehicular.simulation.state import UPLOAD, State
from offramp.vehicular.simulation.state.own_allocator import QueuedTask

SHARE_SLACK = 1e-6  # after a way through float32


@routine
def share_by_allocator(state: State) -> bool:
    """Describe `asking_queue` in `queued`, and ask a compiled allocator. False if Python must be asked.

    It also must be if the compiled one fails, since only there can the cause be told.
    """
    queue = state.queues[state.asking_queue]
    state.queued_count = queue.count
    state.asks_for_uplink = state.stages[queue.first].role == UPLOAD
    queued, index = part(state.queued, 0, queue.count), queue.first
    for place in range(len(queued)):
        queued[place].stage = index
        index = state.stages[index].next
    _sort_by_age(state, queued)
    for place in range(len(queued)):
        _describe(state, queued[place])
    entry = state.native_allocators[int(state.asks_for_uplink)]
    if entry:
        call_at(entry, address_of(queued, 0), len(queued))
    return entry != 0 and give_shares(state)


@inline
def _sort_by_age(state: State, queued: Rows[QueuedTask]) -> None:
    """Shell's sort of their stages, which are nearly in order."""
    gap = 1
    while 9 * gap < len(queued):
        gap = 3 * gap + 1
    while gap > 0:
        for place in range(gap, len(queued)):
            index = queued[place].stage
            while place >= gap and state.stages[queued[place - gap].stage].age > state.stages[index].age:
                queued[place].stage = queued[place - gap].stage
                place -= gap
            queued[place].stage = index
        gap //= 3


@inline
def _describe(state: State, shown: QueuedTask) -> None:
    queue, stage = state.queues[state.asking_queue], state.stages[shown.stage]
    own = state.parts[stage.part]
    task = state.tasks[own.task]
    # One that ends with another has no work left, and shares in proportion would be 0/0.
    left = max(work_left(state, queue, stage), stage.rate * INSTANT_S)
    shown.work = left / (1e6 if state.asks_for_uplink else 1e9)
    shown.alone_s = left / stage.expected_rate
    shown.deadline_s = stage.due_s - state.now_s
    shown.slack_s = slack_s(state, stage)
    shown.cores = queue.cores
    shown.task = task.id
    shown.vehicle = task.vehicle
    shown.site = stage.site if state.asks_for_uplink else own.place
    shown.task_class = task.task_class
    shown.weight = state.classes[task.task_class].weight
    shown.time_s = task.time_s
    shown.now_s = state.now_s
    shown.share = own.claim
    shown.given = math.nan


@routine
def give_shares(state: State) -> bool:
    """Give each queued task its `given` share. False, and none is given, if they are impossible."""
    queue, queued, total = state.queues[state.asking_queue], part(state.queued, 0, state.queued_count), 0.0
    for place in range(len(queued)):
        total += queued[place].given if 0 <= queued[place].given <= 1 + SHARE_SLACK else math.inf
    if total > queue.cores * (1 + SHARE_SLACK):
        return False
    for place in range(len(queued)):
        share = queued[place].given / max(1.0, total / queue.cores)
        set_weight(state, queue, queued[place].stage, min(1.0, share))
    return True
