"""A task's life: its stages, the edges between them, and its end."""

import math

from offramp.engine.pools import give_back, spare, take
from offramp.engine.queues import leave
from offramp.engine.records import (
    DONE,
    EDGES,
    FINISHED,
    OPEN,
    RETURNED,
    STAGES,
    TASKS,
    UNREACHED,
    Engine,
    Stage,
)
from offramp.engine.timers import set_timer
from offramp.structs.layout import NONE
from offramp.structs.routines import inline, routine

_STAGE_BITS = 20  # room for the stages of one task, in a stage's age


@inline
def has_room(engine: Engine, tasks: int, stages: int, edges: int) -> bool:
    """Whether so many can be added. If not, resize the block, and `restore_deadlines` if its tasks grew."""
    pools = engine.pools
    return (
        spare(pools[TASKS], engine.tasks) >= tasks
        and spare(pools[STAGES], engine.stages) >= stages
        and spare(pools[EDGES], engine.edges) >= edges
    )


@routine
def restore_deadlines(engine: Engine) -> None:
    for node in range(len(engine.deadlines)):
        engine.deadlines[node] = math.inf
    for index in range(engine.pools[TASKS].used):
        if engine.tasks[index].outcome == OPEN:
            set_timer(engine.deadlines, index, engine.tasks[index].due_s)


@inline
def new_task(engine: Engine, due_s: float) -> int:
    """Open a task. It is done when all its stages have finished, and lost if `due_s` comes first."""
    index = take(engine.pools[TASKS], engine.tasks)
    task = engine.tasks[index]
    task.due_s = due_s
    task.age = engine.started_tasks
    task.stage_count = task.open_stages = 0
    task.first_stage = task.last_stage = NONE
    task.outcome = OPEN
    engine.started_tasks += 1
    set_timer(engine.deadlines, index, due_s)
    return index


@inline
def add_stage(engine: Engine, task_index: int, queue: int, work: float, rate: float) -> int:
    """Give a task a stage. The owner joins the first to their queues, and others as `next_ready` says."""
    task, index = engine.tasks[task_index], take(engine.pools[STAGES], engine.stages)
    if task.first_stage == NONE:
        task.first_stage = index
    else:
        engine.stages[task.newest_stage].next_in_task = index
    task.newest_stage = index
    task.stage_count += 1
    task.open_stages += 1
    stage = engine.stages[index]
    stage.task = task_index
    stage.age = (task.age << _STAGE_BITS) + task.stage_count
    stage.due_s = task.due_s
    stage.queue = queue
    stage.left = work
    stage.rate = stage.expected_rate = rate
    stage.weight = stage.power_w = stage.energy_j = stage.served_s = stage.later_s = 0.0
    stage.first_edge = stage.next_in_task = NONE
    stage.claim = 1.0
    stage.blockers = 0
    stage.phase = UNREACHED
    stage.returns = False
    return index


@inline
def precede(engine: Engine, first: int, then: int) -> None:
    """Make one stage wait for another of its task."""
    index = take(engine.pools[EDGES], engine.edges)
    engine.edges[index].then = then
    engine.edges[index].next = engine.stages[first].first_edge
    engine.stages[first].first_edge = index
    engine.stages[then].blockers += 1


@inline
def is_queued(stage: Stage) -> bool:
    return UNREACHED < stage.phase < FINISHED


@inline
def finish_work(engine: Engine, index: int) -> None:
    """Take a stage that has done its work out of its queue, and complete it unless it returns."""
    leave(engine, index)
    if engine.stages[index].returns:
        engine.stages[index].phase = RETURNED
        _make_ready(engine, index)
    else:
        complete_stage(engine, index)


@inline
def complete_stage(engine: Engine, index: int) -> None:
    """Finish a stage that is in no queue, and free those that wait for it."""
    stage = engine.stages[index]
    stage.phase = FINISHED
    stage.ended_s = engine.now_s
    while stage.first_edge != NONE:
        then = _take_edge(engine, stage)
        engine.stages[then].blockers -= 1
        if engine.stages[then].blockers == 0:
            _make_ready(engine, then)
    task = engine.tasks[stage.task]
    task.last_stage = index
    task.open_stages -= 1
    if task.open_stages == 0:
        end_task(engine, stage.task, DONE)


@inline
def _take_edge(engine: Engine, stage: Stage) -> int:
    """Remove a stage's first edge. Returns the stage that it led to."""
    index = stage.first_edge
    stage.first_edge = engine.edges[index].next
    give_back(engine.pools[EDGES], engine.edges, index)
    return engine.edges[index].then


@inline
def _make_ready(engine: Engine, index: int) -> None:
    engine.stages[index].next_ready = engine.first_ready
    engine.first_ready = index


@routine
def end_task(engine: Engine, index: int, outcome: int) -> None:
    """Stop all its work. Its accounts stay until it is released."""
    task = engine.tasks[index]
    member = task.first_stage if task.open_stages else NONE
    while member != NONE:
        stage = engine.stages[member]
        if is_queued(stage):
            leave(engine, member)
        while stage.first_edge != NONE:
            _take_edge(engine, stage)
        member = stage.next_in_task
    task.outcome = outcome
    task.ended_s = engine.now_s
    task.next = engine.first_ended
    engine.first_ended = index
    set_timer(engine.deadlines, index, math.inf)


@routine
def reopen_task(engine: Engine, index: int) -> None:
    """Open an ended task again, with no deadline. Its stages keep their accounts, and will never end."""
    task = engine.tasks[index]
    task.outcome = OPEN
    task.due_s = math.inf
    task.open_stages = 0
    member = task.first_stage
    while member != NONE:
        stage = engine.stages[member]
        if stage.phase != FINISHED:
            stage.phase = FINISHED
            stage.ended_s = math.inf
        member = stage.next_in_task


@inline
def next_ready(engine: Engine) -> int:
    """Take `first_ready`, a stage whose predecessors have all finished, or one that has returned."""
    index = engine.first_ready
    engine.first_ready = engine.stages[index].next_ready
    return index


@inline
def next_ended(engine: Engine) -> int:
    """Take `first_ended`."""
    index = engine.first_ended
    engine.first_ended = engine.tasks[index].next
    return index


@inline
def release_task(engine: Engine, index: int) -> None:
    member = engine.tasks[index].first_stage
    while member != NONE:
        give_back(engine.pools[STAGES], engine.stages, member)
        member = engine.stages[member].next_in_task
    give_back(engine.pools[TASKS], engine.tasks, index)
