from typing import Annotated

import numba
import numpy as np

from offramp.engine.timers import earliest_owner, list_due, set_timer
from offramp.structs.block import Block
from offramp.structs.layout import Index, Record, Rows
from offramp.structs.native import pointer_to


class Clocks(Record):
    timers: Annotated[Rows[float], "owners", 2]
    due: Annotated[Rows[Index], "room"]


clocks_at = pointer_to(Clocks)


@numba.njit
def earliest_and_due(address, times_s, after_s, until_s):
    clocks = clocks_at(address)
    for owner in range(len(times_s)):
        set_timer(clocks.timers, owner, times_s[owner])
    return earliest_owner(clocks.timers), list_due(clocks.timers, after_s, until_s, clocks.due)


def test_timers_against_a_plain_search():
    random = np.random.default_rng(0)
    for count in (*range(1, 20), 100, 1000):
        times_s, (after_s, until_s) = random.random(count), np.sort(random.random(2))
        expected = set(np.flatnonzero((after_s < times_s) & (times_s <= until_s)))
        for room in (2 * count + 1, 5):
            block = Block(Clocks, {"owners": count, "room": room}, timers=np.inf)
            earliest, found = earliest_and_due(block.address, times_s, after_s, until_s)
            assert earliest == times_s.argmin()
            due = set(block["due"][:found])
            assert due == expected if room > 2 * count else due <= expected
