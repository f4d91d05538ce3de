"""An allocator names a discipline for each kind of queue, and how a vehicle chooses its frequency."""

from typing import NamedTuple

from offramp.engine.disciplines import DISCIPLINES, EQUAL, FIFO, INDEX, OWNERS, SQP
from offramp.vehicular.world.fleet import BY_SQP, CLOSED_FORM, FULL_SPEED, WITH_QUEUE


class Allocation(NamedTuple):
    cpu: int  # an RSU's
    uplink: int
    frequency: int = CLOSED_FORM
    downlink: int = EQUAL
    on_board: int = FIFO


# Each of the engine's disciplines is an allocator; three differ from that pattern.
ALLOCATORS = {name: Allocation(code, code) for code, name in enumerate(DISCIPLINES)} | {
    "equal": Allocation(EQUAL, EQUAL, FULL_SPEED),
    "sqp": Allocation(SQP, EQUAL, BY_SQP),
    "index": Allocation(INDEX, INDEX, WITH_QUEUE, INDEX, INDEX),
}


def allocation_of(allocator: object) -> Allocation:
    """An allocator's disciplines. A user's function shares the CPU, and any `uplink` of it the uplink."""
    if isinstance(allocator, str):
        return ALLOCATORS[allocator]
    return Allocation(OWNERS, OWNERS if getattr(allocator, "uplink", None) else EQUAL)
