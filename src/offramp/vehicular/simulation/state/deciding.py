"""What a policy is asked, what it answers, and what the built-in ones keep."""

from typing import Annotated

from offramp.structs.layout import Index, Record, Rows, Shared, Single
from offramp.vehicular.simulation.state.plans import Plans
from offramp.vehicular.simulation.tuning import Tuning
from offramp.vehicular.world.records import Arrival

SAMPLE_SIZE = 16


class Decision(Arrival):
    """A task that is to be decided, or one part of a graph: then its size and cycles are that part's."""

    part: Index  # its number in the graph, or NONE
    task: Index  # a part's, in `State.tasks`
    result_bits: float
    fractions_row: Index  # in `State.fractions`, or NONE
    nearest_site: Index
    site: Index  # NONE out of range
    distance_m2: float
    gain: float
    target: Index
    fraction: float
    power_dbm: float
    cpu_hz: float  # on its own vehicle, or 0 for the usual choice
    share: float
    regret: float  # how much more its second-best target is expected to cost than its best
    fallback: float  # the cost of that target, or of losing it
    restart_cost: float  # of running it on its vehicle after a failure; only without a deadline
    serving_gain: float  # what it gains by being sent, against a vehicle that is spared its lost causes
    losing_gain: float  # what it loses against that by staying
    spared_at_s: float  # its vehicle's, after it
    ticket: int


class Action(Record):
    """A policy's answer as it was given, so not yet known to be whole or in range."""

    target: float
    fraction: float
    power_dbm: float  # infinity is the vehicle's most
    back_off_db: float  # below that
    cpu_ghz: float  # these two are 0 for the usual
    share: float
    ticket: int
    arrival: int
    has_fractions: bool  # its row of `State.fractions` holds a share for each target


class Demand(Record):
    """Sums over the stages that have joined a queue, in which the older count for less."""

    stages: float
    span_s: float  # over which they came
    last_s: float
    work_s: float
    short_cost: float  # what a short wait more would have cost them
    long_cost: float


class Load(Record):
    """A queue as a new task finds it, and what is expected to join it later."""

    queue: Index  # or NONE
    arrivals_hz: float  # that would have to share a core with it
    use: float
    usual_s: float  # one arrival's work
    price: float  # of a second of its waiting
    regret: float  # the most that it would pay for waiting
    backlog_s: float  # for each core
    share: float  # of a hold-up that is felt: none while a core is free


class Rival(Record):
    """A task that is already on a route."""

    count: float  # of the tasks that it stands for
    upload_s: float
    compute_s: float
    left_s: float  # until its deadline
    spare_s: float  # of that, if it were alone
    weight: float  # of them all


class Sample(Record):
    """Stages that stand for a long queue."""

    stages: Annotated[Rows[Index], SAMPLE_SIZE]
    size: Index
    among: Index  # the queue's length when it was drawn
    drawn_s: float


class Route(Record):
    """A whole task's route to one target and back, as it would go alone."""

    site: Index  # that it uploads to
    peer: Index
    link: Index  # the queues where it meets others, or NONE
    cpu: Index
    rival_count: Index  # in `State.rivals`
    gain: float
    power_w: float
    upload_s: float
    compute_s: float
    other_s: float  # all else that grows with the task
    fixed_s: float
    other_j: float
    interference_w: float  # that its upload is expected to meet
    jamming: float
    stay_s: float  # until it would be out of range


class Arm(Record):
    """One choice of `bandit`'s, in one context."""

    pulls: float
    results: float  # of those tasks, the ones that have ended
    cost: float  # their mean


class Questions(Record):
    """The tasks that wait for a decision, as the policy sees them."""

    rule: Index
    native_policy: int  # its address
    feature_set: Index
    keeps_leavers_local: bool
    next_decision: Index  # in `arrivals`; all before it have started
    row_width: Index
    target_count: Index
    batch: int
    batch_size: Index
    observations: Annotated[Rows[float], "batch", "row_width"]
    actions: Annotated[Rows[Action], "batch"]
    fractions: Annotated[Rows[float], "batch", "targets"]
    places: Annotated[Rows[Index], "targets"]  # each target's site or peer, for the task at hand
    sites_task: int  # one more than its id, once its sites are there
    peers_task: int


class Estimates(Plans):
    """What `marginal` and its kin work with."""

    tuning: Tuning
    objective: Index  # what `target_marginal` adds to a task's own cost
    route: Annotated[Rows[Route], 1]
    rivals: Annotated[Rows[Rival], "stages"]
    loads: Annotated[Rows[Load], 3]  # of the route's link and CPU, and of the task's own vehicle
    demands: Annotated[Rows[Demand], "queues"]
    samples: Annotated[Rows[Sample], "samples"]


class Bandit(Record):
    arms: Annotated[Rows[Arm], "arms"]


class Network(Record):
    """A trained model: see deciding/network.py."""

    weights: Annotated[Shared[Single], "weights"]
    widths: Annotated[Shared[Index], "layers"]
    columns: Annotated[Shared[Index], "inputs"]
    moves: Annotated[Shared[Action], "outputs"]
    activations: Annotated[Rows[Single], "widest", 2]
    is_masked: bool
    fraction_output: Index  # these four are 0 if there is none
    power_output: Index
    frequency_output: Index
    share_output: Index
