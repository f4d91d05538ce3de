"""Tasks as the bound sees them: each has a few routes, and a route uses an uplink and a CPU.

Time is cut into stretches of slot_s × 2^level from the origin, so that any two cuts nest. A *cell* is one in
which an upload's rate holds, and a *bin* one in which a queue's price does.
"""

from typing import Annotated

from offramp.structs.layout import Index, Record, Rows
from offramp.structs.native import pointer_to

LEAST_LEVEL, ENDLESS_LEVEL = -20, 40
LEAST_S = 1e-12  # that any work takes, so that it has a rate


class Job(Record):
    """A task, as the relaxation schedules it."""

    time_s: float
    ready_s: float
    delay_price: float  # of a second, with its class's weight
    fallback_cost: float  # of all that its routes leave out: being lost, or ending after they do
    offset: float  # what it costs whatever it does, less an allowance for the engine's rounding
    lone_cost: float  # its least at zero prices
    priced_cost: float  # its least at the latest prices
    first_route: Index
    end_route: Index
    may_restart: bool


class Link(Record):
    """A vehicle's link for one task, to a peer or from site to site. The seed decides it, not the policy."""

    size_bits: float
    end_s: float  # when it breaks, or nothing later matters
    handover_s: float  # its first, or infinity
    gain: float  # the best at its first site
    upload_s: float  # these three are the least in any slot
    download_s: float
    joules: float  # of the upload at any power
    uploaded_s: float  # the earliest that all the bits can be up
    first_cell: int  # counted from the origin
    cells_start: int  # in `Relaxation.cells`
    cell_count: Index
    cell_level: Index
    vehicle: Index
    site: Index  # one of these two is NONE
    peer: Index


class GraphTask(Record):
    """A task with a graph, while its vehicle's links are followed."""

    end_s: float
    upload_s_per_bit: float  # these two are the least so far
    download_s_per_bit: float
    job: Index
    vehicle: Index
    task_class: Index


class Use(Record):
    """A route's use of one queue."""

    queue: Index  # or NONE if it has no price
    bin_level: Index
    bins_start: int  # where the bin at the origin would lie in `Relaxation.prices`
    multiplier: float  # what it would pay for the last of its work
    high_multiplier: float  # a multiplier that surely buys enough
    done: float  # the share of the task that this buys
    first_piece: Index
    end_piece: Index


class Route(Record):
    """A target of a task. Times and costs are the whole task's, and a share takes its share of them."""

    upload: Annotated[Rows[Use], 1]
    cpu: Annotated[Rows[Use], 1]
    end_s: float
    work_s: float  # on one core; 0 in the cloud
    onward_s: float  # from the upload's end to the work's start
    back_s: float  # from the work's end to the task's
    onward_latency_s: float  # these two come on top, whatever the share
    back_latency_s: float
    energy_cost: float
    slowness_cost: float  # what a vehicle adds above that and `work_s`; it goes with the share's square
    airtime_price: float  # of the energy for a second's upload at full power, or else
    joule_price: float  # of `Link.joules`, where the power can be chosen
    lone_cost: float
    blend: float  # how far the task's end is judged by its upload, and not by its work
    share: float  # that it is expected to get of a split task
    linear: float  # a share x costs at least linear × x + square × x², up to x = most
    square: float
    most: float
    link: Index  # or NONE on its own vehicle
    is_cloud: bool
    is_open: bool


class Piece(Record):
    """A stretch of time with one price and one rate."""

    cost: float  # of the whole task, if it could all be done at the start
    per_rise: float  # one over what that has risen by at the end
    share: float  # of the task that fits in it
    age_s: float  # the task's, at the start
    length_s: float
    taken: float  # the part of it that is bought
    place: int  # in `Relaxation.prices`, or NONE


class Relaxation(Record):
    """The Lagrangian relaxation of a batch of tasks, in which prices take the place of capacities."""

    origin_s: float
    slot_s: float
    splits: bool
    jobs: Annotated[Rows[Job], "jobs"]
    routes: Annotated[Rows[Route], "routes"]
    links: Annotated[Rows[Link], "links"]
    cells: Annotated[Rows[float], "cells"]  # a whole upload's seconds, alone and with no interference
    job_count: int
    route_count: int
    link_count: int
    cell_count: int
    # While the tasks are gathered
    followed: Annotated[Rows[Index], "links"]
    followed_count: int
    graph_tasks: Annotated[Rows[GraphTask], "jobs"]
    graph_task_count: int
    edge_hz: float  # of the fastest RSU or peer
    most_jobs: int  # after which no further slot's tasks are taken; 0 to take none
    horizon: float  # a task is followed until its delay alone costs so many times its best route
    uncovered: int
    # While they are priced
    prices: Annotated[Rows[float], "bins"]  # of a second on one core
    used_s: Annotated[Rows[float], "bins"]
    pieces: Annotated[Rows[Piece], "pieces"]
    piece_count: int
    blend_step: float


relaxation_at = pointer_to(Relaxation)
