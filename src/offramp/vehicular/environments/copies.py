"""The vector environment's step, in compiled code. One thread takes a copy from action to observation."""

from typing import Any

import numpy as np

from offramp.compiled import kernel
from offramp.structs.layout import NONE, dtype_of
from offramp.structs.machine import call_kernel, copy_bytes
from offramp.structs.native import address_of, pointer_to
from offramp.structs.routines import inline, routine
from offramp.vehicular.environments.exchange import Exchange, exchange_at, first_fault, give_action, write_row
from offramp.vehicular.environments.threads import (
    CALLER,
    Counters,
    await_items,
    await_round,
    claim,
    counters_at,
    open_round,
    report,
)
from offramp.vehicular.episodes.codes import OVER
from offramp.vehicular.simulation.state import RoadTask, State, state_at

STOPPED = -2  # some copy needs Python, and its row's status says why
_ROW_BYTES = dtype_of(RoadTask).itemsize
_task_at = pointer_to(RoadTask)


@kernel
def step_copies(
    counters_address: int, thread: int, is_helped: bool, exchange_address: int, addresses: Any, advance: int
) -> int:
    """Step every copy, as a round of a `SpinningPool`. `advance` is the `code_of` the loop.

    Returns NONE, STOPPED, or the place of an impossible number; then no copy has moved.
    """
    counters, exchange = counters_at(counters_address), exchange_at(exchange_address)
    if thread == CALLER:
        fault = first_fault(exchange, counters.items)
        if fault != NONE:
            return fault
    number = open_round(counters, is_helped) if thread == CALLER else await_round(counters, 0)
    while number != NONE:
        _take_part(counters, thread, number, exchange, addresses, advance)
        if thread == CALLER:
            await_items(counters, number)
            for row in range(counters.items):
                if exchange.statuses[row] < 0:
                    return STOPPED
            break
        number = await_round(counters, number)
    return NONE


@kernel
def write_copy(exchange_address: int, address: int, row: int, is_new: bool) -> None:
    """Write the row of a copy that Python has resumed or started. A new one's ended tasks wait for a step."""
    exchange, state = exchange_at(exchange_address), state_at(address)
    _write_outcome(exchange, state, row, 0 if is_new else state.log_count)


@kernel
def collect(exchange_address: int) -> tuple[Any, Any, Any, Any, Any]:
    """The rewards, and of the tasks that ended: padded rows of ids and costs, their bytes, and the counts."""
    exchange, width, total = exchange_at(exchange_address), 0, 0
    rows = len(exchange.rewards)
    rewards, counts = np.empty(rows), np.empty(rows, np.int64)
    for row in range(rows):
        rewards[row], counts[row] = exchange.rewards[row], exchange.ended_counts[row]
        exchange.rewards[row] = exchange.ended_counts[row] = 0
        width, total = max(width, counts[row]), total + counts[row]
    ids, costs = np.full((rows, width), -1), np.zeros((rows, width))
    log_bytes = np.empty(total * _ROW_BYTES, np.uint8)
    end: Any = np.int64(log_bytes.ctypes.data)
    for row in range(rows):
        for index in range(counts[row]):
            task = _task_at(exchange.logs[row] + index * _ROW_BYTES)
            ids[row, index], costs[row, index] = task.id, task.cost
        copy_bytes(end, exchange.logs[row], counts[row] * _ROW_BYTES)
        end += counts[row] * _ROW_BYTES
    return rewards, ids, costs, log_bytes, counts


@inline
def _take_part(
    counters: Counters, thread: int, number: int, exchange: Exchange, addresses: Any, advance: int
) -> None:
    done = 0
    for turn in range(counters.threads):
        row = claim(counters, (thread + turn) % counters.threads, number)
        while row != NONE:
            _step(exchange, addresses[row], row, advance)
            done += 1
            row = claim(counters, (thread + turn) % counters.threads, number)
    report(counters, thread, done)


@routine
def _step(exchange: Exchange, address: int, row: int, advance: int) -> None:
    state, status = state_at(address), OVER
    if state.batch_size:
        give_action(exchange, state, row)
        status = call_kernel(advance, address)
        if status >= 0:
            _write_outcome(exchange, state, row, state.log_count)
    exchange.statuses[row] = status


@routine
def _write_outcome(exchange: Exchange, state: State, row: int, ended: int) -> None:
    """Write a copy's row, and point to its log, which stays as it is until the next step."""
    write_row(exchange, state, row, ended)
    exchange.logs[row], exchange.ended_counts[row] = address_of(state.log, 0), ended
    state.log_count -= ended
