"""The best single cut (Neurosurgeon, Kang et al., 2017): the first parts stay, and the rest go to one target.

Parts and transfers are taken to run one after another, as in a chain, so one sweep prices every cut.
"""

from offramp.structs.routines import inline, routine
from offramp.vehicular.deciding.inputs import bits_between
from offramp.vehicular.deciding.plans.hosts import (
    Transfer,
    busy_for_s,
    seconds_of,
    transfer_between,
    transfer_home,
)
from offramp.vehicular.deciding.plans.subtasks import needs_input, parts_of
from offramp.vehicular.simulation.accounts import task_cost
from offramp.vehicular.simulation.state import LOCAL, Decision, State


@routine
def plan_by_cut(state: State, task: Decision) -> None:
    """Make the cut that costs least in delay, energy and any stations' prices, behind their backlogs."""
    local_wait = task_cost(state, task, state.stations[state.hosts[LOCAL].cpu].backlog_s, 0.0, 0.0)
    all_may_leave = state.movable_count == len(parts_of(state, task))
    best_target, best_kept, least = LOCAL, 0, 0.0
    for target in range(LOCAL + 1, state.target_count):
        host = state.hosts[target]
        if not host.is_open:
            continue
        cut(state, LOCAL, 0)
        wait_s = busy_for_s(state.stations[host.out]) + busy_for_s(state.stations[host.cpu])
        extra = task_cost(state, task, wait_s, 0.0, 0.0)
        for kept in range(state.movable_count - 1, -1, -1):
            number = state.subtasks[kept].movable
            extra += serial_cost(state, task, number, target) - serial_cost(state, task, number, LOCAL)
            extra -= local_wait if kept == 0 and all_may_leave else 0.0
            state.subtasks[number].host = target
            if extra < least:
                best_target, best_kept, least = target, kept, extra
    cut(state, best_target, best_kept)


@routine
def cut(state: State, target: int, kept: int) -> None:
    """Keep so many of the movable parts on the vehicle, and send the others to a target."""
    for place in range(state.movable_count):
        state.subtasks[state.subtasks[place].movable].host = LOCAL if place < kept else target


@routine
def serial_cost(state: State, task: Decision, number: int, target: int) -> float:
    """The cost of a part's work at a host and of all its transfers, with its neighbours where they are."""
    parts, host = parts_of(state, task), state.hosts[target]
    own = parts[number]
    cost = task_cost(state, task, own.cycles / host.hz, own.cycles * host.j_per_cycle, 0.0)
    cost += own.cycles / host.hz * state.stations[host.cpu].surcharge
    if needs_input(own):
        cost += _cost_of(state, task, LOCAL, target, transfer_between(state, LOCAL, target, own.input_bits))
    for need in range(own.first_need, own.first_need + own.need_count):
        source = state.subtasks[state.needs[need].source].host
        cost += _cost_of(
            state, task, source, target, transfer_between(state, source, target, state.needs[need].bits)
        )
    for entry in range(own.first_successor, own.first_successor + own.successor_count):
        successor = state.successors[entry]
        bits = bits_between(state, number, parts[successor])
        destination = state.subtasks[successor].host
        cost += _cost_of(state, task, target, destination, transfer_between(state, target, destination, bits))
    if own.successor_count == 0:
        cost += _cost_of(state, task, target, LOCAL, transfer_home(state, target, own.result_bits))
    return cost


@inline
def _cost_of(state: State, task: Decision, source: int, destination: int, transfer: Transfer) -> float:
    back, out = state.stations[state.hosts[source].back], state.stations[state.hosts[destination].out]
    surcharge = transfer.back_s * back.surcharge + transfer.out_s * out.surcharge
    return task_cost(state, task, seconds_of(transfer), transfer.energy_j, 0.0) + surcharge
