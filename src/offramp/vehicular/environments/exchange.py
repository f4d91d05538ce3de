"""Where an environment and its episodes exchange actions, observations and rewards, in compiled code.

An exchange has a row for each decision that is open at once: one, or one for each copy, or one for each
vehicle that has a task in the slot.
"""

import math
from typing import Annotated, Any

import numpy as np

from offramp.compiled import kernel
from offramp.engine.records import INSTANT_S
from offramp.structs.layout import NONE, Index, Record, Rows, Shared, Single
from offramp.structs.native import part, pointer_to
from offramp.structs.routines import inline, routine
from offramp.vehicular.deciding.estimates import marginal_of
from offramp.vehicular.deciding.network import back_off_of, share_of, speed_of
from offramp.vehicular.deciding.observation import observe
from offramp.vehicular.episodes.actions import take_action
from offramp.vehicular.simulation.graphs import has_graph
from offramp.vehicular.simulation.state import Action, Decision, RoadTask, State, state_at
from offramp.vehicular.simulation.targets import is_allowed

UNBOUNDED = 1e30  # Gymnasium warns of infinite bounds


class Exchange(Record):
    """An environment's spaces, and the buffers that its steps read and write."""

    columns: Annotated[Shared[Index], "columns"]
    # A user's columns follow those: first the tasks' by id, then the vehicles'.
    own_values: Annotated[Shared[float], "own_values"]
    own_starts: Annotated[Shared[int], "own_columns"]
    own_task_columns: Index
    moves: Annotated[Shared[Action], "choices"]
    low: Annotated[Shared[float], "width"]  # of each number of an action
    high: Annotated[Shared[float], "width"]
    has_scores: bool
    fraction_column: Index  # in an action; these five are 0 if there is none
    power_dbm_column: Index
    cpu_ghz_column: Index
    share_column: Index
    spread_column: Index
    charges_early: bool  # a task's expected cost, at its decision
    pays_costs: bool  # or else Python adds them to the rewards

    given: Annotated[Rows[float], "rows", "width"]
    seen: Annotated[Rows[Single], "rows", "inputs"]
    masks: Annotated[Rows[Annotated[int, np.int8]], "rows", "choices"]
    task_ids: Annotated[Rows[int], "rows"]
    vehicles: Annotated[Rows[int], "rows"]
    task_counts: Annotated[Rows[int], "rows"]
    rewards: Annotated[Rows[float], "rows"]
    row_count: Index  # those taken in this slot

    # Only for copies.
    statuses: Annotated[Rows[int], "rows"]
    logs: Annotated[Rows[int], "rows"]  # their addresses
    ended_counts: Annotated[Rows[int], "rows"]

    # Only where vehicles are agents.
    row_of: Annotated[Rows[Index], "agents"]  # one more than its row, or 0
    payment_of: Annotated[Rows[Index], "agents"]  # its place among the `payers`, if it is one
    payers: Annotated[Rows[int], "agents"]
    payments: Annotated[Rows[float], "agents"]
    payer_count: int


exchange_at = pointer_to(Exchange)


@kernel
def apply_action(exchange_address: int, address: int) -> int:
    """Decide the task that waits. Returns NONE, or the place in `given` of an impossible number."""
    exchange = exchange_at(exchange_address)
    fault = first_fault(exchange, 1)
    if fault == NONE:
        give_action(exchange, state_at(address), 0)
    return fault


@kernel
def write_outcome(exchange_address: int, address: int, ended: int) -> tuple[float, int, int]:
    """Pay for the log's first `ended` tasks, and show the one that waits. Returns reward, id and vehicle."""
    exchange = exchange_at(exchange_address)
    write_row(exchange, state_at(address), 0, ended)
    reward, exchange.rewards[0] = exchange.rewards[0], 0.0
    return reward, exchange.task_ids[0], exchange.vehicles[0]


@kernel
def apply_slot_actions(exchange_address: int, address: int) -> int:
    """Decide a ready part, or each vehicle's whole tasks of the coming slot. Returns as `apply_action`."""
    exchange, state = exchange_at(exchange_address), state_at(address)
    fault, action = first_fault(exchange, exchange.row_count), state.actions[0]
    if fault == NONE and state.batch_size:
        give_action(exchange, state, 0)
        return NONE
    for index in range(state.arrival_count if fault == NONE else 0):
        task = state.arrivals[index]
        if has_graph(state, task.task_class):
            continue
        if exchange.charges_early:
            _observe(state, task)
        row = exchange.row_of[task.vehicle] - 1
        _decide(exchange, state, task, row)
        take_action(state, task, action)
        task.fractions_row = 1 + row if _spread(exchange, state, task, row, 1 + row) else NONE
    return fault


@kernel
def write_slot_outcome(exchange_address: int, address: int, ended: int) -> int:
    """Give a row to each vehicle with a ready part or a whole task in the coming slot. Counts them."""
    exchange, state = exchange_at(exchange_address), state_at(address)
    _settle(exchange, state, 0, ended)
    for row in range(exchange.row_count):
        exchange.row_of[exchange.vehicles[row]] = 0
    exchange.row_count = state.batch_size
    if state.batch_size:
        _write_observation(exchange, state, state.arrivals[state.actions[0].arrival], 0)
        return 1
    for index in range(state.arrival_count):
        task = state.arrivals[index]
        if task.is_started or has_graph(state, task.task_class):
            continue
        _observe(state, task)  # even one that is not shown, since later estimates learn from each
        if exchange.row_of[task.vehicle]:
            exchange.task_counts[exchange.row_of[task.vehicle] - 1] += 1
        else:
            _write_observation(exchange, state, task, exchange.row_count)
            exchange.row_count += 1
            exchange.row_of[task.vehicle] = exchange.row_count
    return exchange.row_count


@kernel
def read_actions(exchange_address: int, actions: Any) -> int:
    """Fill in an Action for each row, with no episode. A box's `cpu_ghz` is for 1 GHz."""
    exchange = exchange_at(exchange_address)
    fault = first_fault(exchange, len(actions))
    for row in range(len(actions) if fault == NONE else 0):
        _read(exchange, row, actions[row], 1.0)
    return fault


@routine
def _observe(state: State, task: Decision) -> None:
    observe(state, task, 0)


@inline
def first_fault(exchange: Exchange, rows: int) -> int:
    width = len(exchange.low)
    for row in range(rows):
        given = part(exchange.given, row * width, width)
        for column in range(width):
            if not exchange.low[column] <= given[column] <= exchange.high[column]:
                return row * width + column
        if not exchange.has_scores and given[0] != int(given[0]):
            return row * width
    return NONE


@inline
def _read(exchange: Exchange, row: int, action: Action, most_ghz: float) -> None:
    width, choices = len(exchange.low), len(exchange.moves)
    given, mask = part(exchange.given, row * width, width), part(exchange.masks, row * choices, choices)
    choice = 0 if exchange.has_scores else int(given[0])
    for other in range(1, choices if exchange.has_scores else 0):
        if mask[other] and given[other] > given[choice]:
            choice = other
    move = exchange.moves[choice]
    action.target, action.fraction, action.back_off_db = move.target, move.fraction, move.back_off_db
    action.power_dbm, action.cpu_ghz, action.share = math.inf, 0.0, 0.0
    if exchange.fraction_column:
        value = given[exchange.fraction_column]
        action.fraction = (value + 1) / 2 if exchange.has_scores else value
    if exchange.power_dbm_column and exchange.has_scores:
        action.back_off_db = back_off_of((given[exchange.power_dbm_column] + 1) / 2)
    elif exchange.power_dbm_column:
        action.power_dbm = given[exchange.power_dbm_column]
    if exchange.cpu_ghz_column:
        value = given[exchange.cpu_ghz_column]
        action.cpu_ghz = most_ghz * speed_of((value + 1) / 2) if exchange.has_scores else value
    if exchange.share_column:
        value = given[exchange.share_column]
        action.share = share_of(value) if exchange.has_scores else value


@inline
def give_action(exchange: Exchange, state: State, row: int) -> None:
    task = state.arrivals[state.actions[0].arrival]
    _decide(exchange, state, task, row)
    state.actions[0].has_fractions = _spread(exchange, state, task, row, 0)


@inline
def _spread(exchange: Exchange, state: State, task: Decision, row: int, fractions_row: int) -> bool:
    """Whether the task goes to several targets, which a part never does. If so, fills a row of fractions."""
    first = row * len(exchange.low) + exchange.spread_column
    if exchange.spread_column == 0 or exchange.given[first] == 0 or task.part != NONE:
        return False
    for choice in range(1, len(exchange.moves)):
        state.fractions[fractions_row * state.target_count + int(exchange.moves[choice].target)] = (
            exchange.given[first + choice]
        )
    return True


@routine
def _decide(exchange: Exchange, state: State, task: Decision, row: int) -> None:
    """Fill in the first of `state.actions`. The task's ticket, which ends up in the log, holds its charge.

    A part's estimate is that of its whole task, so it takes the place of the last part's.
    """
    action, vehicle, charge = state.actions[0], state.vehicles[task.vehicle], 0.0
    _read(exchange, row, action, vehicle.cpu_hz * 1e-9)
    action.power_dbm = min(action.power_dbm, vehicle.tx_power_dbm)
    # A task of the warm-up is never settled.
    if exchange.charges_early and task.time_s >= state.first_counted_s - INSTANT_S:
        power_dbm = action.power_dbm - action.back_off_db
        charge = marginal_of(state, task, int(action.target), action.fraction, power_dbm)
        _pay(exchange, row, task.vehicle, charge)
    action.ticket = int(np.float64(charge).view(np.int64))
    if exchange.charges_early and task.part != NONE:
        whole = state.tasks[task.task]
        _pay(exchange, row, task.vehicle, -_charge_of(whole))
        whole.ticket = action.ticket


@inline
def _charge_of(task: RoadTask) -> float:
    return float(np.int64(task.ticket).view(np.float64))


@routine
def write_row(exchange: Exchange, state: State, row: int, ended: int) -> None:
    _settle(exchange, state, row, ended)
    if state.batch_size:
        _write_observation(exchange, state, state.arrivals[state.actions[0].arrival], row)
        return
    inputs, choices = len(exchange.columns) + len(exchange.own_starts), len(exchange.moves)
    for column in range(inputs):
        exchange.seen[row * inputs + column] = 0
    for choice in range(choices):
        exchange.masks[row * choices + choice] = choice == 0
    exchange.task_ids[row] = exchange.vehicles[row] = NONE
    exchange.task_counts[row] = 0


@inline
def _settle(exchange: Exchange, state: State, row: int, ended: int) -> None:
    for index in range(ended):
        task = state.log[index]
        _pay(exchange, row, task.vehicle, task.cost * exchange.pays_costs - _charge_of(task))


@inline
def _pay(exchange: Exchange, row: int, vehicle: int, cost: float) -> None:
    if len(exchange.payers) == 0:
        exchange.rewards[row] -= cost
        return
    place = exchange.payment_of[vehicle]
    if place >= exchange.payer_count or exchange.payers[place] != vehicle:  # left from an earlier step
        place = exchange.payment_of[vehicle] = exchange.payer_count
        exchange.payers[place], exchange.payments[place] = vehicle, 0.0
        exchange.payer_count += 1
    exchange.payments[place] -= cost


@inline
def _write_observation(exchange: Exchange, state: State, task: Decision, row: int) -> None:
    """Copy a task's features, which are in the state's first row of observations, and its mask."""
    inputs, choices = len(exchange.columns) + len(exchange.own_starts), len(exchange.moves)
    for column in range(len(exchange.columns)):
        exchange.seen[row * inputs + column] = min(state.observations[exchange.columns[column]], UNBOUNDED)
    for own in range(len(exchange.own_starts)):
        key = task.id if own < exchange.own_task_columns else task.vehicle
        exchange.seen[row * inputs + len(exchange.columns) + own] = exchange.own_values[
            exchange.own_starts[own] + key
        ]
    for choice in range(choices):
        target = int(exchange.moves[choice].target)
        exchange.masks[row * choices + choice] = is_allowed(state, task, target)
    exchange.task_ids[row], exchange.vehicles[row], exchange.task_counts[row] = task.id, task.vehicle, 1
