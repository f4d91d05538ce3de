"""From plans to decisions: the baselines follow theirs, and `marginal` prices each target by its own."""

import math

from offramp.structs.layout import NONE
from offramp.structs.routines import inline, routine
from offramp.vehicular.deciding.features import OWN_WIDTH, TARGET_WIDTH
from offramp.vehicular.deciding.inputs import parts_left
from offramp.vehicular.deciding.plans.cuts import plan_by_cut, serial_cost
from offramp.vehicular.deciding.plans.heft import plan_by_heft
from offramp.vehicular.deciding.plans.hosts import open_host_for, survey_hosts
from offramp.vehicular.deciding.plans.prediction import predict, price_stations
from offramp.vehicular.deciding.plans.search import improve_plan
from offramp.vehicular.deciding.plans.subtasks import (
    has_plan,
    keep_plan,
    load_subtasks,
    parts_of,
    plan_of,
    planned_host,
)
from offramp.vehicular.deciding.rows import target_in
from offramp.vehicular.simulation.accounts import lost_cost, task_cost
from offramp.vehicular.simulation.state import DROP, LOCAL, Decision, State
from offramp.vehicular.simulation.targets import is_allowed, site_of

# A graph of up to so many parts and edges is looked over at each decision, and one k times as large at every
# k-th. So the time for a task is linear in its size.
LOOKED_OVER = 64
LEAST_REGRET = 1e-9  # as a share of the cost: a tie goes to the plan


@routine
def make_plan(state: State, task: Decision, is_by_heft: bool) -> None:
    """A baseline's, from the queues as they are."""
    survey_hosts(state, task, 0)
    load_subtasks(state, task)
    if is_by_heft:
        plan_by_heft(state, task)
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
    survey_hosts(state, task, 0)
    return open_host_for(state, state.plans[state.tasks[task.task].first_node + task.part].place)


@routine
def estimate_part(state: State, task: Decision, row: int) -> None:
    """Each target's features. Its costs are the whole task's, with the other parts as planned."""
    first, is_new = row * state.row_width + OWN_WIDTH, not has_plan(state, task)
    for column in range(first, first + state.target_count * TARGET_WIDTH):
        state.observations[column] = 0.0
    survey_hosts(state, task, row)
    _describe_targets(state, task, row)
    if is_new or _is_due_for_a_look(state, task):
        _look_over(state, task, row, is_new)
    else:
        _estimate_by_neighbours(state, task, row)
    best, second = math.inf, task_cost(state, task, min(task.deadline_s, task.due_s - task.time_s), 0.0, 1.0)
    for target in range(state.target_count):
        option = target_in(state, row, target)
        if option.allowed:
            best, second = min(best, option.marginal), min(second, max(best, option.marginal))
    task.fallback = second
    task.regret = max(0.0, second - best)


@inline
def _describe_targets(state: State, task: Decision, row: int) -> None:
    own, whole = state.hosts[LOCAL], state.tasks[task.task].cycles
    task.restart_cost = task_cost(
        state, task, state.stations[own.cpu].backlog_s + whole / own.hz, whole * own.j_per_cycle, 0.0
    )
    for target in range(state.target_count):
        option = target_in(state, row, target)
        option.allowed = is_allowed(state, task, target)
        option.id = (
            task.vehicle if target == LOCAL else NONE if target == DROP else site_of(state, task, target)
        )
        option.fraction = target not in (LOCAL, DROP)
        option.power_dbm = state.vehicles[task.vehicle].tx_power_dbm
        option.cost = option.marginal = lost_cost(state, task)


@inline
def _is_due_for_a_look(state: State, task: Decision) -> bool:
    parts = parts_of(state, task)
    last = parts[len(parts) - 1]
    size = len(parts) + last.first_need + last.need_count - parts[0].first_need
    return (plan_of(state, task).undecided - parts_left(state, task)) * LOOKED_OVER >= size


@inline
def _look_over(state: State, task: Decision, row: int, is_new: bool) -> None:
    load_subtasks(state, task)
    price_stations(state, task)
    improve_plan(state, task, is_new)
    subtask, plan = state.subtasks[task.part], plan_of(state, task)
    planned = best = subtask.host
    for target in range(state.target_count):
        if state.hosts[target].is_open:
            option, subtask.host = target_in(state, row, target), target
            option.cost, option.marginal = predict(state, task)
            option.marginal *= 1 + LEAST_REGRET * (target != planned)
    for target in range(state.target_count):
        is_better = target_in(state, row, target).marginal < target_in(state, row, best).marginal
        best = target if is_better and state.hosts[target].is_open else best
    subtask.host = best
    keep_plan(state, task)
    plan.undecided = parts_left(state, task)
    plan.cost, plan.marginal = target_in(state, row, best).cost, target_in(state, row, best).marginal


@inline
def _estimate_by_neighbours(state: State, task: Decision, row: int) -> None:
    """The plan stands. Another target adds whatever more this part and its transfers would cost."""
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
