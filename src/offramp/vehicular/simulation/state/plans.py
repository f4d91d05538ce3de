"""The plans that rules keep for tasks made of parts, and the model in which they try them."""

from typing import Annotated, Any

from offramp.structs.layout import Bits, Code, Index, Record, Rows
from offramp.vehicular.simulation.state.graphs import GraphPart

UNDECIDED, GATHERING, WORKING, RETURNING, ENDED = range(5)  # a subtask's phases


class Planned(Record):
    """A part's share of its task's plan, beside its node. The task's first also holds the whole's figures."""

    start_s: float  # when it is expected to be decided
    place: Index
    # Of the whole plan, as of its last review.
    is_left: bool  # some part has since gone elsewhere, or must
    undecided: Index  # parts
    task: int  # one more than its id, once it has a plan
    cost: float
    marginal: float
    fallback: float  # the marginal cost of the second-best target
    duration_s: float


class RecentEnds(Record):
    """Means over the tasks that arose near a site and have ended, in which the older count for less."""

    tasks: float
    urgency_hz: float  # the square of the share of its deadline that one took, over that deadline
    cost_over_loss: float  # its cost, over that of losing it at once


class Estimate(Record):
    """What is predicted of a plan."""

    cost: float
    marginal: float
    duration_s: float


class Host(Record):
    """A place as one task sees it. The first are its targets; any others only hold its data or its work."""

    place: Index  # or NONE
    cpu: Index  # stations
    out: Index  # from the task's vehicle
    back: Index
    is_open: bool  # to parts that are undecided
    hz: float  # with no hurry
    j_per_cycle: float  # likewise
    out_s_per_bit: float  # on the air
    back_s_per_bit: float
    out_w: float
    back_w: float
    out_latency_s: float  # these three off the air
    back_latency_s: float
    wire_s_per_bit: float
    stay_s: float  # until it would be out of range
    needed_s: float  # until when a prediction used it
    drawn_j: float  # and what it took from a vehicle's battery


class Station(Record):
    """A queue in the model. Times count from the decision."""

    queue: Index
    discipline: Index
    is_on_board: bool
    cores: float
    others: float  # stages of other tasks
    backlog_s: float  # of those, for each core; on a vehicle, of all
    jamming: float  # on an uplink, the share of interference in what its RSU hears
    slowdown: float  # the wait that other tasks are expected to add to a second's work
    use: float
    usual_s: float  # the work of one of their stages
    price: float  # what a second's work costs other tasks
    surcharge: float  # that, and the task's own cost of the slowing
    # In a prediction.
    first: Index  # a heap of jobs
    count: Index
    virtual_s: float
    updated_s: float
    free_s: float
    next_s: float


class Subtask(Record):
    """One part of the task at hand."""

    host: Index
    accepted_host: Index  # these two in a search
    best_host: Index
    best_start_s: float
    movable: Index  # the numbers of the subtasks that a plan may move, listed in the first subtasks
    is_marked: bool
    real_phase: Index
    real_pending: Index
    phase: Index  # these two in a prediction
    pending: Index  # parts before it while it is undecided, and then its jobs
    rank_s: float  # these four are HEFT's
    start_s: float
    end_s: float
    earlier: Index  # on its core


class Job(Record):
    """A subtask's work, or a transfer: a time in each of two stations, and then a delay."""

    key: float  # these five as in a heap of the engine's stages
    age: Index
    child: Index
    sibling: Index
    parent: Index
    subtask: Index
    next_station: Index
    next_s: float
    delay_s: float


class Resumed(Record):
    """What is left of a stage that is under way."""

    subtask: Index
    station: Index
    work_s: float
    delay_s: float


class Plans(Record):
    plans: Annotated[Rows[Planned], "nodes"]
    hosts: Annotated[Rows[Host], "targets", 2]
    stations: Annotated[Rows[Station], "targets", 7]
    subtasks: Annotated[Rows[Subtask], "subtasks"]
    jobs: Annotated[Rows[Job], "jobs"]
    resumed: Annotated[Rows[Resumed], "jobs"]
    last_on_core: Annotated[Rows[Index], "targets", "subtasks"]
    whole: Annotated[Rows[GraphPart], 1]  # a whole task, as a graph of one part
    unlisted: Annotated[Rows[float], "row_width"]  # see deciding/rows.py
    search_streams: Annotated[Rows[Bits], 1]
    best: Annotated[Rows[Estimate], 1]
    last_plans: Annotated[Rows[Code], "all_parts"]  # each class's, as its movable parts' targets
    lone_searches: Annotated[Rows[int], "classes"]
    recent_ends: Annotated[Rows[RecentEnds], "sites"]
    host_count: Index
    station_count: Index
    job_count: Index
    resumed_count: Index
    movable_count: Index
    # A prediction's sums.
    predicted_j: float
    predicted_rsu_cost: float
    predicted_busy_s: float  # of the task's own vehicle
    predicted_harm: float
    predicted_work_s: float
    predicted_wait_s: float


def planning_sizes(graphs: dict[str, Any]) -> dict[str, int]:
    """The sizes of these arrays. A part has a job for its work, its input, its result and each need."""
    subtasks = max(1, int(graphs["graphs"]["part_count"].max()))
    return {
        "subtasks": subtasks,
        "jobs": 3 * subtasks + len(graphs["needs"]),
        "all_parts": len(graphs["graph_parts"]),
    }
