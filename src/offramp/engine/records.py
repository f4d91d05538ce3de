"""The engine's state. Work is in any unit (cycles, bits or seconds), and a rate is that unit a second."""

import math
from typing import Annotated, Any

from numpy.typing import ArrayLike

from offramp.structs.layout import NONE, Code, Index, Record, Rows, Small, records

INSTANT_S = 1e-9  # instants closer than this are equal
GRACE_S = 1e-6  # a task whose last stages need no more than this at the deadline is on time

UNRANKED = -math.inf  # a stage's rank until its owner has seen it

OPEN, DONE, LATE = range(-1, 2)  # a task's outcomes; its owner may number further ones
RETURNED, UNREACHED, PASSED_OVER, WAITING, SERVED, FINISHED = range(-1, 5)  # a stage's phases


class Queue(Record):
    """A CPU, a link or, with unlimited cores, a pure delay.

    A stage that is served has the share weight × pace of one core. Virtual time runs at the pace, so a
    stage's finish in it stays put when others come and go.
    """

    pace: float
    virtual_s: float
    updated_s: float  # the time at which `virtual_s` and `busy_s` held
    weight: float  # of all stages
    busy_s: float  # of one core
    cores: float
    weight_scale: float  # these three let a long queue put off choosing all its shares again
    top_weight: float
    events_to_choice: Index
    first: Index  # of its stages; those that are served lead the list
    last: Index
    served: Index  # a heap, by finish
    waiting: Index  # a heap, by the discipline's rank
    count: Index
    followers: Index  # of that count, those that are not in the list, since a stage there stands for them
    served_count: Index
    outsiders: Index  # stages of other queues that take an equal share of this one
    discipline: Index
    next_stale: Index
    next_untimed: Index
    is_stale: bool  # its shares must be chosen again
    is_untimed: bool  # its timer must be set again
    is_unsorted: bool  # rates have changed under `served`
    is_watched: bool  # the owner hears of each change of a weight, through `next_changed`


class Stage(Record):
    """Work at one queue."""

    left: float  # work, at the queue's virtual time `since_s`
    rate: float  # on a whole core
    expected_rate: float  # what a discipline plans with
    weight: float
    claim: float  # how much it counts with a discipline that weighs its stages
    rank: float  # under a discipline whose owner ranks the stages
    since_s: float
    key: float  # in its heap
    power_w: float  # on a whole core
    energy_j: float
    next: Index  # in its queue, or among the spare
    previous: Index
    child: Index  # in its heap
    sibling: Index
    parent: Index  # or elder sibling
    queue: Index
    age: int  # settles ties: for the older task, and within a task for the older stage
    due_s: float  # its task's
    later_s: float  # the time that the stages after it are expected to need
    joined_s: float
    served_s: float
    ended_s: float
    task: Index
    next_in_task: Index
    first_edge: Index
    next_ready: Index
    next_changed: Index
    blockers: Small  # unfinished stages that it waits for
    phase: Code
    is_changed: bool
    returns: bool  # once its work is done it is ready again, and its owner gives it more or completes it


class Edge(Record):
    """Says that a stage waits for the one in whose list this is."""

    then: Index
    next: Index  # in that list, or among the spare


class Pool(Record):
    """The books of an array whose places are used again, so that memory follows what is in the system."""

    taken: Index
    used: Index  # the places from here on have never been taken
    first_spare: Index


TASKS, STAGES, EDGES = range(3)  # in `Engine.pools`


class Task(Record):
    due_s: float
    ended_s: float
    age: int
    first_stage: Index  # a list, in the order in which they were added
    newest_stage: Index
    stage_count: Index
    open_stages: Index  # and any that its owner has yet to add
    last_stage: Index  # the one that finished last, or NONE
    outcome: Index
    next: Index  # among the ended, or the spare


class Share(Record):
    """A variable of P2, with the solver's working values."""

    time: float
    lower: float
    share: float
    gradient: float
    curvature: float
    step: float
    age: int
    stage: Index
    is_free: bool


class Engine(Record):
    now_s: float
    queues: Annotated[Rows[Queue], "queues"]
    tasks: Annotated[Rows[Task], "tasks"]
    stages: Annotated[Rows[Stage], "stages"]
    edges: Annotated[Rows[Edge], "edges"]
    pools: Annotated[Rows[Pool], 3]
    finishes: Annotated[Rows[float], "queues", 2]
    deadlines: Annotated[Rows[float], "tasks", 2]
    shares: Annotated[Rows[Share], "shares"]  # as many as a queue that solves P2 can hold
    started_tasks: int
    first_ready: Index
    first_stale: Index
    first_changed: Index
    first_untimed: Index
    first_ended: Index


def new_queues(
    count: int,
    discipline: ArrayLike,
    cores: ArrayLike = 1,
    is_watched: ArrayLike = False,
    record: Any = Queue,
) -> Any:
    empty = dict.fromkeys(("first", "last", "served", "waiting"), NONE)
    return records(record, count, pace=1, discipline=discipline, cores=cores, is_watched=is_watched, **empty)


def idle_engine(queues: Any) -> dict[str, Any]:
    """The values with which a block starts."""
    lists = ("ready", "stale", "changed", "untimed", "ended")
    return {
        "queues": queues,
        "pools": records(Pool, 3, first_spare=NONE),
        "finishes": math.inf,
        "deadlines": math.inf,
    } | {f"first_{name}": NONE for name in lists}
