"""What a discipline or an owner can do to a queue's stages. Each step keeps their accounts exact."""

from offramp.engine.heaps import pushed, without
from offramp.engine.records import PASSED_OVER, SERVED, WAITING, Engine, Queue, Stage
from offramp.structs.layout import NONE, Rows
from offramp.structs.routines import inline, routine


@inline
def catch_up(engine: Engine, queue: Queue) -> None:
    """Bring a queue's clocks to the present. Its pace, weights and rates may change only after this."""
    passed_s = queue.pace * (engine.now_s - queue.updated_s)
    queue.virtual_s += passed_s
    queue.busy_s += queue.weight * passed_s
    queue.updated_s = engine.now_s


@inline
def account(queue: Queue, stage: Stage) -> None:
    """Book a stage's work and energy up to its queue's virtual time."""
    alone_s = stage.weight * (queue.virtual_s - stage.since_s)
    left = stage.left - stage.rate * alone_s
    stage.left = left if left > 0 else 0.0
    stage.energy_j += stage.power_w * alone_s
    stage.since_s = queue.virtual_s


@inline
def work_left(engine: Engine, queue: Queue, stage: Stage) -> float:
    """The work that a stage has left now. Looking changes nothing, not even the rounding."""
    virtual_s = queue.virtual_s + queue.pace * (engine.now_s - queue.updated_s)
    return max(0.0, stage.left - stage.rate * stage.weight * (virtual_s - stage.since_s))


@inline
def busy_s(engine: Engine, queue: Queue) -> float:
    return queue.busy_s + queue.weight * queue.pace * (engine.now_s - queue.updated_s)


@inline
def mark_stale(engine: Engine, index: int) -> None:
    queue = engine.queues[index]
    if not queue.is_stale:
        queue.is_stale = True
        queue.next_stale = engine.first_stale
        engine.first_stale = index


@inline
def mark_untimed(engine: Engine, index: int) -> None:
    queue = engine.queues[index]
    if not queue.is_untimed:
        queue.is_untimed = True
        queue.next_untimed = engine.first_untimed
        engine.first_untimed = index


@inline
def set_rate(engine: Engine, stage: Stage, rate: float) -> None:
    """Give a stage another rate. Any number of changes at one instant take time linear in those served."""
    change_rate(rates_change(engine, stage.queue), stage, rate)


@inline
def rates_change(engine: Engine, index: int) -> Queue:
    """`set_rate` in two steps: this once for a queue, and `change_rate` for each stage."""
    queue = engine.queues[index]
    catch_up(engine, queue)
    queue.is_unsorted = True
    mark_untimed(engine, index)
    return queue


@inline
def change_rate(queue: Queue, stage: Stage, rate: float) -> None:
    account(queue, stage)
    stage.rate = rate


@inline
def finish_key(stage: Stage) -> float:
    return stage.since_s + stage.left / (stage.rate * stage.weight)


@routine
def set_weight(engine: Engine, queue: Queue, index: int, weight: float) -> None:
    """Serve a stage or, with a weight of 0, pass it over."""
    stages = engine.stages
    stage = stages[index]
    _book_weight(engine, queue, index, weight)
    if weight > 0:
        stage.phase = SERVED
        stage.key = finish_key(stage)
        queue.served = pushed(stages, queue.served, index)
        if stage.previous != NONE and stages[stage.previous].phase != SERVED:
            unlink(stages, queue, stage)
            link(stages, queue, index, NONE, queue.first)
    else:
        stage.phase = PASSED_OVER
        if stage.next != NONE and stages[stage.next].phase == SERVED:
            unlink(stages, queue, stage)
            link(stages, queue, index, queue.last, NONE)


@inline
def _book_weight(engine: Engine, queue: Queue, index: int, weight: float) -> None:
    """Take a stage out of its heap, and bring the accounts up to its new weight."""
    stages = engine.stages
    stage = stages[index]
    account(queue, stage)
    if stage.phase == SERVED:
        queue.served = without(stages, queue.served, index)
    elif stage.phase == WAITING:
        queue.waiting = without(stages, queue.waiting, index)
    if queue.is_watched and weight != stage.weight and not stage.is_changed:
        stage.is_changed = True
        stage.next_changed = engine.first_changed
        engine.first_changed = index
    starts = int(weight > 0) - int(stage.phase == SERVED)
    queue.served_count += starts
    queue.weight = queue.weight + weight - stage.weight if queue.served_count else 0.0
    stage.served_s -= starts * engine.now_s
    stage.weight = weight


@routine
def leave(engine: Engine, index: int) -> None:
    """Take a stage out of its queue, with the work that it has left."""
    stage = engine.stages[index]
    queue = engine.queues[stage.queue]
    catch_up(engine, queue)
    _book_weight(engine, queue, index, 0.0)
    stage.phase = PASSED_OVER
    unlink(engine.stages, queue, stage)
    queue.count -= 1
    queue.virtual_s *= queue.count > 0  # small numbers are the most exact
    mark_stale(engine, stage.queue)


@inline
def next_changed(engine: Engine) -> int:
    """Take `first_changed`, a stage of a watched queue whose weight has changed."""
    index = engine.first_changed
    engine.stages[index].is_changed = False
    engine.first_changed = engine.stages[index].next_changed
    return index


@inline
def link(stages: Rows[Stage], queue: Queue, index: int, previous: int, following: int) -> None:
    stages[index].previous = previous
    stages[index].next = following
    _connect(stages, queue, previous, index)
    _connect(stages, queue, index, following)


@inline
def unlink(stages: Rows[Stage], queue: Queue, stage: Stage) -> None:
    _connect(stages, queue, stage.previous, stage.next)


@inline
def _connect(stages: Rows[Stage], queue: Queue, previous: int, following: int) -> None:
    if previous == NONE:
        queue.first = following
    else:
        stages[previous].next = following
    if following == NONE:
        queue.last = previous
    else:
        stages[following].previous = previous
