"""From plans to decisions: the baselines follow theirs, and `marginal` prices each target by its own."""

import math

from offramp.structs.layout import NONE
from offramp.structs.routines import inline, routine
from offramp.vehicular.deciding.features import OWN_WIDTH, TARGET_WIDTH
from offramp.vehicular.deciding.inputs import parts_left
from offramp.vehicular.deciding.plans.cuts import plan_by_cut, serial_cost
from offramp.vehicular.deciding.plans.heft import plan_by_heft
from offramp.vehicular.deciding.plans.hosts import list_hosts, open_host_for, survey_hosts
from offramp.vehicular.deciding.plans.prices import price_stations
from offramp.vehicular.deciding.plans.search import improve_plan, return_to_best, try_plan
from offramp.vehicular.deciding.plans.subtasks import (
    has_plan,
    keep_plan,
    load_subtasks,
    parts_of,
    plan_of,
    planned_host,
)
from offramp.vehicular.deciding.rows import target_in
from offramp.vehicular.simulation.accounts import lost_cost, may_be_lost, task_cost
from offramp.vehicular.simulation.onboard import expected_run
from offramp.vehicular.simulation.state import DROP, LOCAL, UNFROZEN, Decision, State
from offramp.vehicular.simulation.targets import is_allowed, site_of

# These two buy cost with time. A plan is reviewed once it is off by this share of its duration,
TOLERATED_ERROR = 0.05
MOST_REVIEWS = 8  # but no more often than this, so that the time for a task is linear in its size
LEAST_REGRET = 1e-9  # as a share of the cost: a tie goes to the plan


@routine
def make_plan(state: State, task: Decision, is_by_heft: bool) -> None:
    """Make a baseline's plan, from the queues as they are."""
    list_hosts(state, task)
    survey_hosts(state, task, 0)
    load_subtasks(state, task)
    if is_by_heft:
        plan_by_heft(state, task, 0.0)
    else:
        plan_by_cut(state, task)
    if task.part != NONE:
        keep_plan(state, task)


@routine
def follow_plan(state: State, task: Decision, is_by_heft: bool) -> int:
    """A baseline's target. A whole task is planned as a graph of one part."""
    if task.part == NONE:
        make_plan(state, task, is_by_heft)
        return state.subtasks[0].host
    list_hosts(state, task)
    return open_host_for(state, state.plans[state.tasks[task.task].first_node + task.part].place)


@routine
def estimate_part(state: State, task: Decision, row: int) -> None:
    """Fill in a part's target features. Their costs are the whole task's, with the other parts as planned."""
    first, plan = row * state.row_width + OWN_WIDTH, plan_of(state, task)
    for column in range(first, first + state.target_count * TARGET_WIDTH):
        state.observations[column] = 0.0
    list_hosts(state, task)
    _describe_targets(state, task, row)
    if not has_plan(state, task) or _needs_review(state, task):
        _review(state, task, row)
    elif state.feature_set >= UNFROZEN:
        _estimate_by_neighbours(state, task, row)
    else:  # a rule needs to know only which target is best
        planned = planned_host(state, task, task.part)
        for target in range(state.target_count):
            if state.hosts[target].is_open:
                target_in(state, row, target).marginal = plan.marginal if target == planned else math.inf
    lost = task_cost(state, task, min(task.deadline_s, task.due_s - task.time_s), 0.0, 1.0)
    task.fallback = min(lost, plan.fallback)
    task.regret = max(0.0, task.fallback - plan.marginal)


@inline
def _describe_targets(state: State, task: Decision, row: int) -> None:
    """Fill in what needs no plan. Each target's cost is that of a failure, until it is estimated."""
    vehicle = state.vehicles[task.vehicle]
    if not may_be_lost(task):
        run_s, energy_j, _ = expected_run(state, vehicle, state.tasks[task.task].cycles, 0.0, math.inf)
        wait_s = max(0.0, vehicle.free_at_s - task.decided_s)
        task.restart_cost = task_cost(state, task, wait_s + run_s, energy_j, 0.0)
    lost = lost_cost(state, task)
    for target in range(state.target_count):
        option = target_in(state, row, target)
        option.allowed = is_allowed(state, task, target)
        option.id = (
            task.vehicle if target == LOCAL else NONE if target == DROP else site_of(state, task, target)
        )
        option.fraction = target not in (LOCAL, DROP)
        option.power_dbm = vehicle.tx_power_dbm
        option.cost = option.marginal = lost


@inline
def _needs_review(state: State, task: Decision) -> bool:
    """Whether the task has left its plan, in place or in time, and may have another review."""
    first, plan = state.tasks[task.task].first_node, plan_of(state, task)
    planned, number = state.plans[first + task.part], state.tasks[task.task].newest_part
    while number != NONE and parts_of(state, task)[state.parts[number].number].is_on_vehicle:
        number = state.parts[number].next
    if number != NONE:
        plan.is_left |= state.parts[number].place != state.plans[first + state.parts[number].number].place
    plan.is_left |= state.hosts[open_host_for(state, planned.place)].place != planned.place
    is_off_time = abs(task.decided_s - planned.start_s) >= TOLERATED_ERROR * plan.duration_s
    decided = plan.undecided - parts_left(state, task)
    return (plan.is_left or is_off_time) and decided * MOST_REVIEWS >= len(parts_of(state, task))


@inline
def _review(state: State, task: Decision, row: int) -> None:
    """Make or improve the plan, and predict it with this part at each target."""
    survey_hosts(state, task, row)
    load_subtasks(state, task)
    price_stations(state, task)
    improve_plan(state, task, not has_plan(state, task))
    subtask, plan, best = state.subtasks[task.part], plan_of(state, task), state.best[0]
    planned, second = subtask.host, math.inf
    option = target_in(state, row, planned)
    option.cost, option.marginal = best.cost, best.marginal
    for target in range(state.target_count):
        if state.hosts[target].is_open and target != planned:
            option, subtask.host = target_in(state, row, target), target
            option.cost, option.marginal = try_plan(state, task, math.inf)
    return_to_best(state)
    for target in range(state.target_count):
        if state.hosts[target].is_open and target != subtask.host:
            option = target_in(state, row, target)
            option.marginal *= 1 + LEAST_REGRET
            second = min(second, option.marginal)
    keep_plan(state, task)
    plan.undecided = parts_left(state, task)
    plan.cost, plan.marginal, plan.fallback = best.cost, best.marginal, second
    plan.duration_s = best.duration_s
    plan.is_left = False


@inline
def _estimate_by_neighbours(state: State, task: Decision, row: int) -> None:
    """Estimate the targets while the plan stands: another adds what more this part and its data cost."""
    survey_hosts(state, task, row)
    price_stations(state, task)
    own, plan = parts_of(state, task)[task.part], plan_of(state, task)
    for need in range(own.first_need, own.first_need + own.need_count):
        state.subtasks[state.needs[need].source].host = planned_host(state, task, state.needs[need].source)
    for entry in range(own.first_successor, own.first_successor + own.successor_count):
        state.subtasks[state.successors[entry]].host = planned_host(state, task, state.successors[entry])
    planned = planned_host(state, task, task.part)
    as_planned = serial_cost(state, task, task.part, planned)
    for target in range(state.target_count):
        if state.hosts[target].is_open:
            least = LEAST_REGRET * plan.marginal * (target != planned)
            regret = max(least, serial_cost(state, task, task.part, target) - as_planned)
            option = target_in(state, row, target)
            option.cost, option.marginal = plan.cost + regret, plan.marginal + regret
