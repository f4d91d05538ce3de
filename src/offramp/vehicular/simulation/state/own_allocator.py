"""What a user's allocator is asked."""

from typing import Annotated

from offramp.structs.layout import Index, Record, Rows


class QueuedTask(Record):
    """A task at a queue, under the names that the allocator sees."""

    work: float  # what is left, in gigacycles or megabits
    alone_s: float
    deadline_s: float  # from now
    slack_s: float
    cores: float
    task: int
    vehicle: int
    site: int
    task_class: int
    weight: float
    time_s: float  # when it arose
    now_s: float
    share: float  # that its action asked for
    given: float  # the answer
    stage: int


class AllocatorQuery(Record):
    asking_queue: Index
    asks_for_uplink: bool
    queued: Annotated[Rows[QueuedTask], "queued"]  # oldest first
    queued_count: int
    native_allocators: Annotated[Rows[int], 2]  # the addresses for a CPU and for an uplink, or 0
