"""The tasks that are under way, and the vehicles and queues that they use."""

from typing import Annotated

from offramp.engine.records import Pool, Queue, Stage, Task
from offramp.structs.layout import Code, Index, Record, Rows, Single, Small
from offramp.vehicular.simulation.state.codes import ACCOUNTS
from offramp.vehicular.world.records import Vehicle


class RoadQueue(Queue):
    promised_cycles: float  # of the tasks on their way to this CPU
    promised_count: Index


class RoadStage(Stage):
    """A part's work, or a transfer of its data. In this order it just fills four cache lines."""

    role: Code
    site: Small
    part: Index
    at: Index  # places: where its data is once its present leg is done, and where it must go
    to: Index
    vehicle: Index  # at whose end, or on whose CPU, it happens
    flow: Index  # or NONE
    signal_w: float  # as received in this slot
    noticed_weight: float  # as last seen by those that it disturbs
    x_m: float  # where an upload is taken to radiate from
    y_m: float
    bits: float
    unsent_bits: float  # fewer than those, after a handover
    paid_j: float  # what batteries have given for it so far


class Part(Record):
    """Work at one place. Its stages follow each other in its task's list: inputs, work, and any output."""

    cycles: float
    decided_s: float
    power_w: float  # at which its vehicle sends
    cpu_hz: float  # that its action set for its own vehicle, or 0
    claim: float  # its weight on the uplink and the CPU
    regret: float  # as in its `Decision`
    fallback: float
    stage_s: Annotated[Rows[float], len(ACCOUNTS)]
    freed_j: float  # the energy of those inputs whose stages have been freed
    ticket: int
    task: Index
    vehicle: Index  # its task's
    next: Index  # the next older of its task, or among the spare
    number: Index  # in its task's graph, or NONE
    cause: Index  # the part after whose end it could start, or NONE
    place: Index
    first_input: Index  # its work, if it has none
    work: Index
    output: Index
    connection: Index  # or NONE, if its vehicle may go anywhere
    next_connected: Index
    previous_connected: Index
    access: Small  # the site that its vehicle talks to for it, or NONE
    target: Code


class RoadTask(Task):
    vehicle: Index
    newest_part: Index
    part_count: Index
    first_node: Index  # if it has a graph
    last_booked: Index  # the stages up to this one are in its energies and its parts' times
    # Of its action's target or, in a graph, of the first part that it sent away.
    peer: Index
    site: Small  # where it is computed, or which sends it to the cloud
    nearest_site: Small
    target: Code
    task_class: Code
    kind: Code  # its vehicle's
    is_counted: bool
    is_out_of_energy: bool
    next_out_of_energy: Index
    is_restarted: bool  # on its vehicle, since it has no deadline
    id: int
    ticket: int
    time_s: float
    deadline_s: float
    size_bits: float
    cycles: float
    fraction: float
    power_dbm: float
    x_m: Single  # where it arose
    y_m: Single
    proximity: float  # eq. 45
    delay_s: float
    energy_j: float
    rsu_energy_j: float
    battery_j: float  # its vehicle's charge when it ended
    cost: float


class RoadVehicle(Vehicle):
    cpu: Index  # queues; the last three only where the scenario has them
    sidelink: Index
    uplink: Index
    downlink: Index
    first_connection: Index
    unfinished_tasks: Index
    transfers: Index  # on its sidelink
    greedy_target: Index
    tasks: Index
    lost_tasks: Index
    tasks_over_energy: Index
    free_at_s: float  # a forecast, of its CPU
    soonest_free_s: float  # the same, at full speed
    minds_its_queue: bool  # when it chooses a frequency, which the paper's vehicles do not
    spared_at_s: float  # the same, if it ran all its tasks except the lost causes
    cost: float
    batch: int


class Journeys(Record):
    parts: Annotated[Rows[Part], "parts"]
    part_pool: Annotated[Rows[Pool], 1]
    parts_per_decision: Index  # these two at most
    stages_per_decision: Index
    may_restart: bool  # some task has no deadline
    longest_deadline_s: float  # of those that have one
    first_out_of_energy: Index  # a list of tasks
