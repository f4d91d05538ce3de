"""What the rules remember of an episode. Memory is counted in tasks, so that it suits any scale of time."""

from offramp.engine.disciplines import SQP, passes_over
from offramp.structs.layout import NONE
from offramp.structs.routines import roughly, routine
from offramp.vehicular.simulation.state import ON_BOARD, Decision, RoadStage, RoadTask, State

MEMORY = 48.0
FIRST_SPAN = 3.3  # a queue's first stage counts as having come after this many times its own work
LONG_WAIT = 18.0  # the cost of waiting is probed with the queue's usual work, and this many times that
WAIT_AS_LOSS = 0.33  # the chance that a wait loses a task with no time to spare
CLEAR_ON_BOARD = 1.5  # how much of what a jam has cost a task is added back to its stake
CLEAR_AT_RSU = 0.19

# Lost causes ruin all that an RSU gains by serving, except where it shields the tasks that can be on time.
RUINED_UNDER_SQP = 0.5
GAIN_MEMORY = 2 * MEMORY
GIVEN_UP_MEMORY = 100 * MEMORY  # an RSU that is given up says little about what it could do

ARM_BITS = 20  # `bandit`'s ticket holds the numbers of the arms that it pulled
ARM_MEMORY = 200.0


@roughly
def note_demand(state: State, task: RoadTask, stage: RoadStage) -> None:
    """A stage is about to join its queue."""
    demand, queue, kept = state.demands[stage.queue], state.queues[stage.queue], 1 - 1 / MEMORY
    work_s, left_s = stage.left / stage.rate, stage.due_s - state.now_s
    if work_s + stage.later_s > left_s and passes_over(queue):
        return
    # A jam ruins the stakes of those in it, and so would seem harmless. What it has cost them is added back.
    alone_s, weight = work_s + stage.later_s, state.classes[task.task_class].weight
    clear_stake = (task.fallback - weight * state.physics.delay_weight * alone_s) * (alone_s <= left_s)
    restored = CLEAR_ON_BOARD if stage.role == ON_BOARD else CLEAR_AT_RSU
    stake = task.stake + restored * max(0.0, clear_stake - task.stake)
    work_s = min(work_s, left_s) + 1e-30
    demand.span_s = kept * demand.span_s + (
        state.now_s - demand.last_s if demand.stages else FIRST_SPAN * work_s
    )
    demand.last_s = state.now_s
    demand.stages = kept * demand.stages + 1
    demand.work_s = kept * demand.work_s + work_s
    usual_s = demand.work_s / demand.stages
    spare_s = max(0.0, left_s - work_s - stage.later_s - usual_s * queue.count / queue.cores)
    # A task would go elsewhere rather than pay more than its stake.
    short_cost = min(stake, weight * _waiting_cost(state, usual_s, spare_s))
    long_cost = min(stake, weight * _waiting_cost(state, LONG_WAIT * usual_s, spare_s))
    demand.short_cost = kept * demand.short_cost + short_cost
    demand.long_cost = kept * demand.long_cost + long_cost


@roughly
def _waiting_cost(state: State, wait_s: float, spare_s: float) -> float:
    pinch = wait_s / (wait_s + spare_s)
    return state.physics.delay_weight * wait_s + WAIT_AS_LOSS * state.physics.loss_weight * pinch * pinch


@roughly
def note_gains(state: State, task: Decision) -> None:
    """Without `drop`, an RSU may save its vehicles more by taking their lost causes than by serving.

    No one task shows that, since the first lost cause does the most harm. So the two states are compared.
    """
    state.vehicles[task.vehicle].spared_at_s = task.spared_at_s
    if task.site == NONE:
        return
    site = state.sites[task.site]
    step = 1 / GIVEN_UP_MEMORY if site.is_given_up else 1 / GAIN_MEMORY
    site.serving_gain += step * (task.serving_gain - site.serving_gain)
    site.losing_gain += step * (task.losing_gain - site.losing_gain)
    ruined = RUINED_UNDER_SQP if state.queues[site.cpu].discipline == SQP else 1.0
    site.is_given_up = site.losing_gain > ruined * max(0.0, site.serving_gain)


@routine
def note_result(state: State, task: RoadTask) -> None:
    """For `bandit`: a running mean, which forgets so that it follows the load."""
    ticket = task.ticket
    while ticket:
        arm = state.arms[ticket & (2**ARM_BITS - 1)]
        arm.results += 1
        arm.cost += (task.cost - arm.cost) / min(arm.results, ARM_MEMORY)
        ticket >>= ARM_BITS
