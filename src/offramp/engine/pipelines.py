"""Given tasks, each of which crosses shared links and then visits processors in turn. None is given up."""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np

from offramp.compiled import kernel
from offramp.engine.clock import step
from offramp.engine.disciplines import EQUAL, choose_shares, join
from offramp.engine.fair_links import Link, Path, share_links
from offramp.engine.records import TASKS, Engine, idle_engine, new_queues
from offramp.engine.tasks import (
    add_stage,
    has_room,
    new_task,
    next_ended,
    next_ready,
    precede,
    release_task,
    restore_deadlines,
)
from offramp.structs.block import Block
from offramp.structs.layout import NONE, Rows, records
from offramp.structs.native import pointer_to

FIRST_ROOM = 64


class Network(NamedTuple):
    """Links, processors, and the route that each source's tasks take through them."""

    link_rate: np.ndarray  # (links,)
    cores: np.ndarray  # (processors,)
    discipline: np.ndarray  # (processors,)
    links: np.ndarray  # int64 (sources, LINKS_ON_A_PATH): the first is required, and the others may be NONE
    processors: np.ndarray  # int64 (sources, steps), in order; NONE for a step that is skipped


class Tasks(NamedTuple):
    """Tasks in runs. Each run starts empty, and has its tasks in order of arrival."""

    run: np.ndarray  # int64 (tasks,)
    arrival_s: np.ndarray
    source: np.ndarray
    work: np.ndarray  # (tasks, 1 + steps): the data to send, then the seconds on one core of each processor


class _Pipelines(Engine):
    links: Annotated[Rows[Link], "links"]
    paths: Annotated[Rows[Path], "tasks"]


_pipelines_at = pointer_to(_Pipelines)


def instants_s(network: Network, tasks: Tasks) -> np.ndarray:
    """(tasks, 1 + steps): when each task has been sent, and when it has left each processor."""
    processors, steps = len(network.cores), tasks.work.shape[1]
    queues = new_queues(
        processors + 1, np.r_[network.discipline, EQUAL], np.r_[network.cores, math.inf]
    )  # the last holds the transfers
    sizes, room = {"queues": len(queues), "links": len(network.link_rate)}, FIRST_ROOM
    links = records(Link, len(network.link_rate), rate=network.link_rate)
    block = Block(_Pipelines, sizes | _pools(room, steps), links=links, **idle_engine(queues))
    done_s = np.empty(tasks.work.shape)
    while not _run(block.address, network.links, network.processors, tasks, done_s):
        room *= 2
        block = block.resized(**_pools(room, steps))
    return done_s


def _pools(tasks: int, steps: int) -> dict[str, int]:
    return {"tasks": tasks, "stages": tasks * steps, "edges": tasks * steps, "shares": tasks}


@kernel
def _run(address: int, links: Any, processors: Any, tasks: Tasks, done_s: Any) -> bool:
    """Simulate on, and fill in `done_s`. False if the pool of tasks is full."""
    engine, (run, arrival_s, source, work) = _pipelines_at(address), tasks
    transfers, steps = len(engine.queues) - 1, work.shape[1]
    restore_deadlines(engine)
    while has_room(engine, 1, steps, steps):
        number, is_idle = engine.started_tasks, engine.pools[TASKS].taken == 0
        if number == len(run) and is_idle:
            return True
        is_next = number < len(run) and (is_idle or run[number] == run[number - 1])
        if is_idle:  # which lets a new run turn the clock back
            engine.now_s = arrival_s[number]
        if step(engine, arrival_s[number] if is_next else math.inf):
            while engine.first_ready != NONE:
                join(engine, next_ready(engine))
            if engine.first_ended != NONE:
                ended = next_ended(engine)
                task = engine.tasks[ended]
                stage, instant_s = task.first_stage, 0.0
                for place in range(steps):
                    if _visits(processors, source[task.age], work[task.age, place], place):
                        stage, instant_s = engine.stages[stage].next_in_task, engine.stages[stage].ended_s
                    done_s[task.age, place] = instant_s
                release_task(engine, ended)
        else:
            index, last = new_task(engine, math.inf), NONE
            path = engine.paths[index]
            path.count = 0
            for place in range(links.shape[1]):
                if links[source[number], place] != NONE:
                    path.links[path.count] = links[source[number], place]
                    path.count += 1
            for place in range(steps):
                if _visits(processors, source[number], work[number, place], place):
                    queue = processors[source[number], place - 1] if place else transfers
                    stage = add_stage(engine, index, queue, work[number, place], 1.0)
                    if last == NONE:
                        join(engine, stage)
                    else:
                        precede(engine, last, stage)
                    last = stage
        if engine.queues[transfers].is_stale:
            share_links(engine, transfers, engine.links, engine.paths)
        choose_shares(engine)
    return False


@kernel
def _visits(processors: Any, source: int, work: float, place: int) -> bool:
    return place == 0 or (work > 0 and processors[source, place - 1] != NONE)
