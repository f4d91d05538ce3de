"""The events whose records are being fetched: see simulation/prefetching.py."""

from typing import Annotated

from offramp.structs.layout import Index, Record, Rows


class Coming(Record):
    """An event that is being fetched. What is not known of it yet is NONE."""

    queue: Index
    stage: Index
    task: Index
    vehicle: Index
    site: Index


class Prefetching(Record):
    prefetch_distance: Index  # in arrivals; 0 where the state fits in the cache
    prefetch_span_s: float
    listed_until_s: float  # the events up to then have been listed
    coming: Annotated[Rows[Coming], "coming"]
    coming_count: int
    fetched_count: int
    due_owners: Annotated[Rows[Index], "coming", 8]
