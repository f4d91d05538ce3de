"""Taking and giving back the places of a pool. Spare places are chained through a field of their records."""

from typing import Any

from offramp.engine.records import Pool
from offramp.structs.layout import NONE
from offramp.structs.native import prefetch
from offramp.structs.routines import inline


@inline
def spare(pool: Pool, rows: Any) -> int:
    return len(rows) - pool.taken


@inline
def take(pool: Pool, rows: Any) -> int:
    """Take a spare place, which the caller has checked that there is. The records have a field `next`."""
    index = pool.first_spare
    pool.taken += 1
    if index == NONE:
        pool.used += 1
        return pool.used - 1
    pool.first_spare = rows[index].next
    prefetch(rows, pool.first_spare)
    return index


@inline
def give_back(pool: Pool, rows: Any, index: int) -> None:
    rows[index].next = pool.first_spare
    pool.first_spare = index
    pool.taken -= 1
