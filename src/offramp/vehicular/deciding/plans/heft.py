"""HEFT (Topcuoglu, Hariri and Wu, 2002): by falling upward rank, each part goes where it would end first.

Each core is a processor, busy at first with its backlog. As in the simulation, a part's data sets out when
all parts before it are done, and its transfers share their links.
"""

import math

from offramp.engine.heaps import pushed, without
from offramp.structs.layout import NONE
from offramp.structs.routines import inline, routine
from offramp.vehicular.deciding.plans.cuts import serial_cost
from offramp.vehicular.deciding.plans.hosts import busy_for_s, seconds_of, transfer_between, transfer_home
from offramp.vehicular.deciding.plans.subtasks import needs_input, parts_of
from offramp.vehicular.simulation.accounts import task_cost
from offramp.vehicular.simulation.state import LOCAL, Decision, GraphPart, State
from offramp.vehicular.simulation.state.plans import UNDECIDED

MOST_LOOKED_BACK = 256  # of a core's parts, for a gap to insert into; it keeps the time linear
LEAST_PRICE = 1e-9  # of a second, for scenarios in which delay is free


@routine
def plan_by_heft(state: State, task: Decision, cost_weight: float) -> None:
    """Give each undecided part a host. Those that have been decided count as done.

    HEFT itself has a `cost_weight` of 0. Above that, a part also minds its cost at each host, with the parts
    after it where they are now.
    """
    parts, first = parts_of(state, task), NONE
    _rank_upwards(state, task)
    for number in range(len(parts)):
        state.subtasks[number].end_s = 0.0
        for target in range(state.target_count):
            state.last_on_core[target * len(parts) + number] = NONE
        if state.subtasks[number].real_phase == UNDECIDED:
            state.jobs[number].key = -state.subtasks[number].rank_s
            state.jobs[number].age = number
            first = pushed(state.jobs, first, number)  # type: ignore[arg-type]
    while first != NONE:
        number, first = first, without(state.jobs, first, first)  # type: ignore[arg-type]
        _schedule(state, task, number, cost_weight)


@inline
def _rank_upwards(state: State, task: Decision) -> None:
    """Rank each part by its longest path to the end, at the mean speed of the targets and of their links."""
    parts, hosts, pairs = parts_of(state, task), 0, 1e-30
    s_per_cycle = latency_s = bit_s = 0.0
    for one in range(state.target_count):
        if state.hosts[one].is_open:
            hosts += 1
            s_per_cycle += 1 / state.hosts[one].hz
            for other in range(state.target_count):
                if state.hosts[other].is_open and other != one:
                    pairs += 1
                    latency_s += seconds_of(transfer_between(state, one, other, 0.0))
                    bit_s += seconds_of(transfer_between(state, one, other, 1.0))
    s_per_cycle, s_per_bit, latency_s = s_per_cycle / hosts, (bit_s - latency_s) / pairs, latency_s / pairs
    for number in range(len(parts)):
        is_last = parts[number].successor_count == 0
        state.subtasks[number].rank_s = is_last * (latency_s + parts[number].result_bits * s_per_bit)
    for number in range(len(parts) - 1, -1, -1):
        own, subtask = parts[number], state.subtasks[number]
        subtask.rank_s += own.cycles * (1 / state.hosts[LOCAL].hz if own.is_on_vehicle else s_per_cycle)
        for need in range(own.first_need, own.first_need + own.need_count):
            source = state.subtasks[state.needs[need].source]
            source.rank_s = max(
                source.rank_s, subtask.rank_s + latency_s + state.needs[need].bits * s_per_bit
            )


@inline
def _schedule(state: State, task: Decision, number: int, cost_weight: float) -> None:
    own, count = parts_of(state, task)[number], len(parts_of(state, task))
    subtask, soonest_s, best_core, best_later = state.subtasks[number], math.inf, NONE, NONE
    for target in range(1 if own.is_on_vehicle else state.target_count):
        host = state.hosts[target]
        if not host.is_open:
            continue
        station, run_s = state.stations[host.cpu], own.cycles / host.hz
        ready_s = max(_gathered_s(state, own, target), busy_for_s(station))
        after_s = seconds_of(transfer_home(state, target, own.result_bits)) * (own.successor_count == 0)
        if cost_weight > 0:
            second = task_cost(state, task, 1.0, 0.0, 0.0) + LEAST_PRICE
            after_s += cost_weight * serial_cost(state, task, number, target) / second
        for core in range(
            target * count, target * count + (int(station.cores) if station.cores < count else 0)
        ):
            start_s, later = _first_gap(state, core, ready_s, run_s)
            if start_s + run_s + after_s < soonest_s:
                soonest_s, best_core, best_later = start_s + run_s + after_s, core, later
                subtask.host, subtask.start_s, subtask.end_s = target, start_s, start_s + run_s
            if start_s == ready_s:
                break
        if station.cores >= count and ready_s + run_s + after_s < soonest_s:  # there is a core for every part
            soonest_s, best_core = ready_s + run_s + after_s, NONE
            subtask.host, subtask.start_s, subtask.end_s = target, ready_s, ready_s + run_s
    if best_core != NONE and best_later == NONE:
        subtask.earlier, state.last_on_core[best_core] = state.last_on_core[best_core], number
    elif best_core != NONE:
        subtask.earlier, state.subtasks[best_later].earlier = state.subtasks[best_later].earlier, number


@inline
def _gathered_s(state: State, own: GraphPart, target: int) -> float:
    """When all of a part's data would be at a target."""
    ready_s = back_s = out_s = delay_s = 0.0
    if needs_input(own):
        back_s, out_s, delay_s, _ = transfer_between(state, LOCAL, target, own.input_bits)
    for need in range(own.first_need, own.first_need + own.need_count):
        source = state.subtasks[state.needs[need].source]
        transfer = transfer_between(state, source.host, target, state.needs[need].bits)
        ready_s, delay_s = max(ready_s, source.end_s), max(delay_s, transfer.delay_s)
        back_s, out_s = back_s + transfer.back_s, out_s + transfer.out_s
    link_free_s = busy_for_s(state.stations[state.hosts[target].out]) if out_s > 0 else 0.0
    return max(ready_s + back_s, link_free_s) + out_s + delay_s


@inline
def _first_gap(state: State, core: int, ready_s: float, run_s: float) -> tuple[float, int]:
    """When a part could start on a core, and the part that would follow it there, or NONE."""
    index, later = state.last_on_core[core], NONE
    start_s = ready_s if index == NONE else max(ready_s, state.subtasks[index].end_s)
    for _ in range(MOST_LOOKED_BACK):
        if index == NONE or state.subtasks[index].start_s < ready_s + run_s:
            break
        earlier = state.subtasks[index].earlier
        free_s = ready_s if earlier == NONE else max(ready_s, state.subtasks[earlier].end_s)
        if free_s + run_s <= state.subtasks[index].start_s:
            start_s, later = free_s, index
        index = earlier
    return start_s, later
