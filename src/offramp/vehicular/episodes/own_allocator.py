"""A user's allocator, asked for the shares of one queue."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from offramp.compiled import kernel
from offramp.engine.disciplines import slack_s
from offramp.engine.queues import set_weight, work_left
from offramp.engine.records import INSTANT_S
from offramp.errors import InputError
from offramp.structs.block import Block
from offramp.vehicular.episodes import user_code
from offramp.vehicular.simulation.state import UPLOAD, state_at

Allocator = str | Callable[[Mapping[str, NDArray[np.float64]]], ArrayLike]
_STAGE, _AGE, _WORK, _ALONE, _DEADLINE, _SLACK, _CORES, _ROWS = range(8)


def ask_allocator(state: Block, allocator: Any) -> None:
    table, is_uplink = _asked(state.address)
    count, cores = table.shape[1], table[_CORES, 0]
    if count > 1:
        table = table[:, table[_AGE].argsort()]
    inputs = {"megabits": table[_WORK] / 1e6} if is_uplink else {"gigacycles": table[_WORK] / 1e9}
    inputs |= {"alone_s": table[_ALONE], "deadline_s": table[_DEADLINE], "slack_s": table[_SLACK]}
    inputs["cores"] = table[_CORES]
    function = allocator.uplink if is_uplink and callable(allocator.uplink) else allocator
    function = getattr(function, "py_func", function)  # Numba cannot take the mapping
    shares = user_code.as_array(user_code.call("allocator", function, inputs))
    is_sound = shares.shape == (count,) and shares.dtype.kind in "biuf"
    if not (is_sound and _give(state.address, table[_STAGE].copy(), shares.astype(float))):
        limit = "at most 1 in all" if cores == 1 else f"none above 1 core, and at most {cores:g} in all"
        raise InputError(
            f"allocator {user_code.name_of(function)} returned {shares.tolist()!r} for "
            f"{count} tasks: it must give each a share, none negative and {limit}"
        )


@kernel
def _asked(address: int) -> tuple[Any, bool]:
    state = state_at(address)
    queue = state.queues[state.asking_queue]
    table, index = np.empty((_ROWS, queue.count)), queue.first
    for place in range(queue.count):
        stage = state.stages[index]
        table[_STAGE, place], table[_AGE, place], table[_CORES, place] = index, stage.age, queue.cores
        # One that ends with another has no work left, and shares in proportion would be 0/0.
        table[_WORK, place] = max(work_left(state, queue, stage), stage.rate * INSTANT_S)
        table[_ALONE, place] = table[_WORK, place] / stage.expected_rate
        table[_DEADLINE, place], table[_SLACK, place] = stage.due_s - state.now_s, slack_s(state, stage)
        index = stage.next
    return table, state.stages[queue.first].role == UPLOAD


@kernel
def _give(address: int, stages: Any, shares: Any) -> bool:
    state = state_at(address)
    queue, total = state.queues[state.asking_queue], 0.0
    for share in shares:
        total += share if 0 <= share <= 1 + 1e-6 else np.inf
    if total > queue.cores * (1 + 1e-6):
        return False
    for place, share in enumerate(shares):
        set_weight(state, queue, int(stages[place]), min(1.0, share / max(1.0, total / queue.cores)))
    return True
