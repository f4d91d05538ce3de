"""What the rules remember of an episode."""

from offramp.engine.disciplines import passes_over
from offramp.structs.layout import NONE
from offramp.structs.routines import inline, roughly, routine
from offramp.vehicular.simulation.accounts import task_cost
from offramp.vehicular.simulation.state import ON_BOARD, Decision, Part, RoadStage, RoadTask, State

ARM_BITS = 20  # `bandit`'s ticket holds the numbers of the arms that it pulled


@roughly
def note_demand(state: State, part: Part, stage: RoadStage) -> None:
    """Add a stage that is about to join its queue to that queue's `Demand`."""
    demand, queue, kept = state.demands[stage.queue], state.queues[stage.queue], 1 - 1 / state.tuning.memory
    work_s, left_s = stage.left / stage.rate, stage.due_s - state.now_s
    if work_s + stage.later_s > left_s and passes_over(queue):
        return
    # A jam ruins the regrets of those in it, and so would seem harmless. What it has cost them is added back.
    alone_s, weight = work_s + stage.later_s, state.classes[state.tasks[part.task].task_class].weight
    clear_regret = (part.fallback - weight * state.physics.delay_weight * alone_s) * (alone_s <= left_s)
    restored = state.tuning.clear_on_board if stage.role == ON_BOARD else state.tuning.clear_at_rsu
    regret = part.regret + restored * max(0.0, clear_regret - part.regret)
    work_s = min(work_s, left_s) + 1e-30
    demand.span_s = kept * demand.span_s + (
        state.now_s - demand.last_s if demand.stages else state.tuning.first_span * work_s
    )
    demand.last_s = state.now_s
    demand.stages = kept * demand.stages + 1
    demand.work_s = kept * demand.work_s + work_s
    usual_s = demand.work_s / demand.stages
    spare_s = max(0.0, left_s - work_s - stage.later_s - usual_s * queue.count / queue.cores)
    # A task would go elsewhere rather than pay more than its regret.
    short_cost = min(regret, weight * _waiting_cost(state, usual_s, spare_s))
    long_cost = min(regret, weight * _waiting_cost(state, state.tuning.long_wait * usual_s, spare_s))
    demand.short_cost = kept * demand.short_cost + short_cost
    demand.long_cost = kept * demand.long_cost + long_cost


@roughly
def _waiting_cost(state: State, wait_s: float, spare_s: float) -> float:
    pinch = wait_s / (wait_s + spare_s)
    return (
        state.physics.delay_weight * wait_s
        + state.tuning.wait_as_loss * state.physics.loss_weight * pinch * pinch
    )


@roughly
def note_gains(state: State, task: Decision) -> None:
    """Without `drop`, an RSU may save its vehicles more by taking their lost causes than by serving.

    No one task shows that, since the first lost cause does the most harm. So the two states are compared.
    """
    state.vehicles[task.vehicle].spared_at_s = task.spared_at_s
    if task.site == NONE:
        return
    site = state.sites[task.site]
    step = 1 / state.tuning.given_up_memory if site.is_given_up else 1 / state.tuning.gain_memory
    site.serving_gain += step * (task.serving_gain - site.serving_gain)
    site.losing_gain += step * (task.losing_gain - site.losing_gain)
    site.is_given_up = site.losing_gain > max(0.0, site.serving_gain)


@roughly
def note_end(state: State, task: RoadTask) -> None:
    """Add an ended task to the means from which plans are priced."""
    recent, taken = state.recent_ends[task.nearest_site], task.delay_s / task.deadline_s
    lost = task_cost(state, task, task.deadline_s, 0.0, 1.0)
    recent.tasks = min(recent.tasks + 1, state.tuning.plan_memory)
    recent.urgency_hz += (taken * taken / task.deadline_s - recent.urgency_hz) / recent.tasks
    cost_over_loss = task.cost / lost if lost > 0 else 0.0
    recent.cost_over_loss += (cost_over_loss - recent.cost_over_loss) / state.tuning.plan_memory


@routine
def note_result(state: State, task: RoadTask) -> None:
    """Add a task's cost to `bandit`'s arms: running means, which forget so that they follow the load."""
    number = task.newest_part if task.first_node != NONE else NONE
    _note_pulls(state, task.ticket, task.cost)
    while number != NONE:
        _note_pulls(state, state.parts[number].ticket, task.cost)
        number = state.parts[number].next


@inline
def _note_pulls(state: State, ticket: int, cost: float) -> None:
    while ticket:
        arm = state.arms[ticket & (2**ARM_BITS - 1)]
        arm.results += 1
        arm.cost += (cost - arm.cost) / min(arm.results, state.tuning.bandit_memory)
        ticket >>= ARM_BITS
