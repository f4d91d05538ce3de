"""The earliest of n times, as a tournament tree of 2n floats. Each operation takes log n steps and no branch.

A tree starts filled with infinity, which stands for no time.
"""

import numpy as np

from offramp.structs.layout import Rows
from offramp.structs.native import prefetch
from offramp.structs.routines import inline


@inline
def set_timer(timers: Rows[float], owner: int, time_s: float) -> None:
    node = (len(timers) >> 1) + owner
    if timers[node] != time_s:
        timers[node] = time_s
        while node > 1:
            rival_s = timers[node ^ 1]
            time_s = rival_s if rival_s < time_s else time_s
            node >>= 1
            timers[node] = time_s


@inline
def earliest_s(timers: Rows[float]) -> float:
    return timers[1]


@inline
def earliest_owner(timers: Rows[float]) -> int:
    node, leaves, earliest = 1, len(timers) >> 1, _bits(timers[1])
    while 2 * node + 1 < leaves:  # two levels at once
        node *= 4
        first, second, third = (
            _bits(timers[node]) != earliest,
            _bits(timers[node + 1]) != earliest,
            _bits(timers[node + 2]) != earliest,
        )
        node += int(first) + int(first & second) + int(first & second & third)
    while node < leaves:
        node = 2 * node + (_bits(timers[2 * node]) != earliest)
    return node - leaves


@inline
def list_due(timers: Rows[float], after_s: float, until_s: float, owners: Rows[int]) -> int:
    """Fill `owners` with those whose times lie between, or with some if it is short. Returns how many."""
    leaves, head, tail = len(timers) >> 1, 0, 1
    owners[0] = 1
    while head < tail and owners[head] < leaves and tail + 2 <= len(owners):  # by levels, so leaves come last
        for node in (2 * owners[head], 2 * owners[head] + 1):
            owners[tail] = node
            tail += timers[node] <= until_s
        head += 1
    count = 0
    for place in range(head, tail):
        node = owners[place]
        owners[count] = node - leaves
        count += (node >= leaves) & (after_s < timers[node] <= until_s)
    return count


@inline
def prefetch_timer(timers: Rows[float], owner: int) -> None:
    """The levels that are too wide to stay in the cache."""
    for level in range(4):
        prefetch(timers, ((len(timers) >> 1) + owner) >> level)


@inline
def _bits(time_s: float) -> int:
    """A time's bits as an integer, which compares in a third of the time."""
    return int(np.float64(time_s).view(np.int64))
