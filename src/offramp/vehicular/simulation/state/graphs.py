"""The graphs of the classes that have one, and how far each open task has come through its own."""

from typing import Annotated

from offramp.structs.layout import Index, Record, Rows, Shared


class Graph(Record):
    """One for each class. A class of whole tasks has no parts."""

    input_bits: float  # these two of all its parts
    cycles: float
    is_chain: bool  # each part waits for the one before it
    first_part: Index  # in `graph_parts`, where each part follows all that it waits for
    part_count: Index
    first_root: Index  # in `successors`
    root_count: Index


class GraphPart(Record):
    cycles: float
    input_bits: float  # from the vehicle
    result_bits: float  # back to the vehicle, if no part follows it
    later_cycles: float  # on the longest path after it
    first_need: Index  # in `needs`
    need_count: Index
    first_successor: Index  # in `successors`, the one with the longest path first
    successor_count: Index
    is_on_vehicle: bool


class Need(Record):
    """What a part needs from one before it."""

    bits: float
    source: Index  # like every number of a part, counted within its graph


class Node(Record):
    """One part of an open task's graph. A task's nodes lie side by side."""

    task: Index
    waiting: Index  # for so many parts before it
    part: Index  # in `parts`, once it has been decided
    next: Index  # among those that are ready; or, in a task's first, the next spare run of nodes


class Graphs(Record):
    graphs: Annotated[Shared[Graph], "classes"]
    graph_parts: Annotated[Shared[GraphPart], "graph_parts"]
    needs: Annotated[Shared[Need], "needs"]
    successors: Annotated[Shared[Index], "successors"]
    fastest_hz: float  # of any CPU that a part could use

    nodes: Annotated[Rows[Node], "nodes"]
    used_nodes: Index
    spare_nodes: Annotated[Rows[Index], "classes"]  # the first spare run of each class's length
    first_ready_node: Index  # these wait for a decision
    last_ready_node: Index
    open_graphs: Index
