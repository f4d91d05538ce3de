"""What the parts of one vehicle have in common, so that a slot takes no longer for their number."""

from typing import Annotated

from offramp.engine.records import Pool
from offramp.structs.layout import Index, Record, Rows

FLOWS_PER_VEHICLE = 8  # of its sites, peers and powers; any further transfers are followed one by one


class Connection(Record):
    """The parts of one vehicle that need the same site and peer to stay in range: see connections.py."""

    vehicle: Index
    site: Index  # either may be NONE
    peer: Index
    first_part: Index
    next: Index  # of its vehicle, or among the spare
    listed_at: Index  # in `State.open_connections`


class Flow(Record):
    """Transfers that always have the same rate, of which only the head is in their queue: see flows.py."""

    # What each member has had since the flow began, up to the time when the head took over.
    sent_bits: float
    energy_j: float
    served_s: float
    # The head's own accounts at that time.
    head_bits: float
    head_energy_j: float
    head_served_s: float
    claim: float  # of each member
    follower_bits: float  # the sum of their bits, counted from the flow's beginning
    queue: Index
    size: Index  # 0 if it is spare
    head: Index
    followers: Index  # a heap, in the order of their service


class Links(Record):
    connections: Annotated[Rows[Connection], "parts"]
    connection_pool: Annotated[Rows[Pool], 1]
    open_connections: Annotated[Rows[Index], "parts"]  # as many as the pool has given out
    away_count: Index  # the parts in them
    flows: Annotated[Rows[Flow], "flowing_vehicles", FLOWS_PER_VEHICLE]  # empty if all tasks have deadlines
