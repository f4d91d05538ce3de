"""The search for a plan: a few that are built outright, and for a task that is alone, annealing.

Among other tasks, a prediction errs by more than annealing would gain.
"""

import math

from offramp.structs.routines import inline, routine
from offramp.vehicular.deciding.plans.cuts import cut, plan_by_cut
from offramp.vehicular.deciding.plans.heft import plan_by_heft
from offramp.vehicular.deciding.plans.prediction import predict
from offramp.vehicular.deciding.plans.subtasks import parts_of
from offramp.vehicular.simulation.state import LOCAL, Decision, State
from offramp.vehicular.simulation.state.plans import UNDECIDED
from offramp.vehicular.world.draws import keyed, uniform

FIRST_SEARCH_PARTS = 10_000  # that a class's first annealing may predict in all: about half a millisecond
HEAT = 0.1  # the most that a move may add to the cost, as a share of it
SINGLE, SWAP, RUN, DESCENDANTS, ANCESTORS = range(5)  # moves


@routine
def improve_plan(state: State, task: Decision, is_new: bool) -> None:
    """Leave the subtasks at the best plan found, and its estimate in `State.best`.

    A plan under way is compared only with those that send all the rest to one target.
    """
    state.best[0].marginal, choices = math.inf, 0
    if not is_new:
        try_plan(state, task, math.inf)
    for target in range(state.target_count - 1, -1, -1):  # the vehicle last, since it is soonest ruled out
        if state.hosts[target].is_open:
            choices += 1
            cut(state, target, 0)
            try_plan(state, task, state.best[0].marginal)
    if is_new and choices > 1 and state.movable_count > 1:
        _search(state, task, choices)
    return_to_best(state)


@routine
def try_plan(state: State, task: Decision, limit: float) -> tuple[float, float]:
    """The subtasks' own and marginal cost, as `predict` has them. Their plan is kept if it is the best."""
    best = state.best[0]
    cost, marginal, duration_s = predict(state, task, limit)
    if marginal < best.marginal or best.marginal == math.inf:
        best.cost, best.marginal, best.duration_s = cost, marginal, duration_s
        for place in range(state.movable_count):
            subtask = state.subtasks[state.subtasks[place].movable]
            subtask.best_host, subtask.best_start_s = subtask.host, subtask.start_s
    return cost, marginal


@routine
def return_to_best(state: State) -> None:
    for place in range(state.movable_count):
        subtask = state.subtasks[state.subtasks[place].movable]
        subtask.host = subtask.accepted_host = subtask.best_host


@inline
def _search(state: State, task: Decision, choices: int) -> None:
    """Try the class's last divided plan, then a cut of a chain or a list schedule, and if alone, moves."""
    best, graph = state.best[0], state.graphs[task.task_class]
    undivided = best.marginal
    for place in range(state.movable_count):
        target = state.last_plans[graph.first_part + place]
        state.subtasks[state.subtasks[place].movable].host = target if state.hosts[target].is_open else LOCAL
    try_plan(state, task, best.marginal)
    return_to_best(state)
    if graph.is_chain:
        plan_by_cut(state, task)
    else:
        plan_by_heft(state, task, state.tuning.plan_list_weight)
    try_plan(state, task, best.marginal)
    if state.open_graphs == 1:
        # Each search builds on the one before, so it needs less, and a long run is hardly slowed by them.
        state.lone_searches[task.task_class] += 1
        trials = min(FIRST_SEARCH_PARTS / graph.part_count, (1.0 + choices) ** state.movable_count)
        _anneal(state, task, int(trials / state.lone_searches[task.task_class]))
    for place in range(state.movable_count * (best.marginal < undivided)):
        state.last_plans[graph.first_part + place] = state.subtasks[state.subtasks[place].movable].best_host


@routine
def _anneal(state: State, task: Decision, trials: int) -> None:
    """Make random moves from the best plan. A move may raise the cost, but ever less as they go on."""
    current, heat = state.best[0].marginal, HEAT * state.best[0].marginal
    state.search_streams[0] = keyed(state.seed, task.id)
    return_to_best(state)
    for trial in range(trials):
        _move(state, task)
        limit = current + heat * (1 - trial / trials) * uniform(state.search_streams, 0)
        marginal = try_plan(state, task, limit)[1]
        current = marginal if marginal <= limit else current
        for place in range(state.movable_count):
            subtask = state.subtasks[state.subtasks[place].movable]
            subtask.host = subtask.accepted_host = (
                subtask.host if marginal <= limit else subtask.accepted_host
            )


@inline
def _draw(state: State, count: int) -> int:
    return int(count * uniform(state.search_streams, 0))


@inline
def _move(state: State, task: Decision) -> None:
    """Send one part elsewhere: alone, in exchange for another, or with some that lie near it in the graph."""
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
    """Move so many of a part's nearest descendants or, backwards, ancestors to its host."""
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
