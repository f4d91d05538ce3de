"""A plan improved by annealing, for a bounded number of predictions."""

import math

from offramp.structs.routines import inline, routine
from offramp.vehicular.deciding.plans.cuts import cut, plan_by_cut
from offramp.vehicular.deciding.plans.heft import plan_by_heft
from offramp.vehicular.deciding.plans.prediction import predict
from offramp.vehicular.deciding.plans.subtasks import parts_of
from offramp.vehicular.simulation.state import Decision, State
from offramp.vehicular.simulation.state.plans import UNDECIDED
from offramp.vehicular.world.draws import keyed, uniform

MOST_COUNTED = 12  # a search takes no more trials for further parts, so that its time is linear in them
SINGLE, SWAP, RUN, DESCENDANTS, ANCESTORS = range(5)  # moves


@routine
def improve_plan(state: State, task: Decision, is_new: bool) -> None:
    """Start from the best of the plan so far, one target for all that is left, and the baselines' plans."""
    least, choices = _keep_if_better(state, task, math.inf), -1
    for target in range(state.target_count):
        if state.hosts[target].is_open:
            choices += 1
            cut(state, target, 0)
            least = _keep_if_better(state, task, least)
    if is_new:
        plan_by_heft(state, task)
        least = _keep_if_better(state, task, least)
        plan_by_cut(state, task)
        least = _keep_if_better(state, task, least)
    _return_to_best(state)
    if is_new and state.movable_count > 1:
        state.search_streams[0] = keyed(state.seed, task.id)
        trials = state.tuning.plan_trials * choices * min(MOST_COUNTED, state.movable_count)
        _anneal(state, task, least, int(trials * _quietness(state)))
        _return_to_best(state)


@inline
def _quietness(state: State) -> float:
    """From 1 to 0. Where queues are busy, a prediction errs by more than a long search would gain."""
    idle = 1.0
    for index in range(state.station_count):
        idle = min(idle, 1 - state.stations[index].use)
    return idle * idle * idle


@routine
def _keep_if_better(state: State, task: Decision, least: float) -> float:
    cost = predict(state, task)[1]
    if cost < least or least == math.inf:
        _keep(state)
    return min(cost, least)


@inline
def _keep(state: State) -> None:
    for place in range(state.movable_count):
        subtask = state.subtasks[state.subtasks[place].movable]
        subtask.best_host = subtask.host


@inline
def _return_to_best(state: State) -> None:
    for place in range(state.movable_count):
        subtask = state.subtasks[state.subtasks[place].movable]
        subtask.host = subtask.accepted_host = subtask.best_host


@inline
def _anneal(state: State, task: Decision, least: float, trials: int) -> None:
    current = least
    for trial in range(trials):
        _move(state, task)
        cost, heat = predict(state, task)[1], state.tuning.plan_heat * least * (1 - trial / trials)
        is_accepted = cost <= current + heat * uniform(state.search_streams, 0)
        current = cost if is_accepted else current
        if cost < least:
            least = cost
            _keep(state)
        for place in range(state.movable_count):
            subtask = state.subtasks[state.subtasks[place].movable]
            subtask.host = subtask.accepted_host = subtask.host if is_accepted else subtask.accepted_host


@inline
def _draw(state: State, count: int) -> int:
    return int(count * uniform(state.search_streams, 0))


@inline
def _move(state: State, task: Decision) -> None:
    """One part goes elsewhere: alone, in exchange for another, or with some that lie near it in the graph."""
    subtasks, count = state.subtasks, state.movable_count
    place, kind = _draw(state, count), _draw(state, ANCESTORS + 1)
    number = subtasks[place].movable
    old = target = subtasks[number].host
    while target == old or not state.hosts[target].is_open:
        target = _draw(state, state.target_count)
    subtasks[number].host = target
    more = int(float(count) ** uniform(state.search_streams, 0))  # every scale is as likely
    if kind == SWAP:
        first = _draw(state, count)
        for offset in range(count):
            other = subtasks[(first + offset) % count].movable
            if other != number and subtasks[other].host == target:
                subtasks[other].host = old
                break
    elif kind == RUN:
        for later in range(place + 1, min(count, place + 1 + more)):
            subtasks[subtasks[later].movable].host = target
    elif kind != SINGLE:
        _take_along(state, task, number, more, 1 if kind == DESCENDANTS else -1)


@inline
def _take_along(state: State, task: Decision, first: int, more: int, direction: int) -> None:
    """So many of a part's nearest descendants or, backwards, ancestors."""
    parts, subtasks = parts_of(state, task), state.subtasks
    for number in range(len(parts)):
        subtasks[number].is_marked = number == first
    for number in range(first, len(parts) if direction > 0 else -1, direction):
        own = parts[number]
        if more < 0:
            break
        if not subtasks[number].is_marked or subtasks[number].real_phase != UNDECIDED or own.is_on_vehicle:
            continue
        subtasks[number].host = subtasks[first].host
        more -= 1
        if direction > 0:
            for entry in range(own.first_successor, own.first_successor + own.successor_count):
                subtasks[state.successors[entry]].is_marked = True
        else:
            for need in range(own.first_need, own.first_need + own.need_count):
                subtasks[state.needs[need].source].is_marked = True
