"""One episode's state. Each owner declares its own fields, and `State` lays them all in one block."""

from typing import Annotated

from offramp.engine.records import Engine
from offramp.structs.layout import Rows
from offramp.structs.native import pointer_to
from offramp.vehicular.simulation.state.codes import (
    ACCOUNT_OF_ROLE,
    ACCOUNTS,
    AT_RSU,
    BACKHAUL,
    BLIND,
    CLOUD,
    CLOUD_LINK,
    DELAYS,
    DOWNLOAD,
    DROP,
    DROPPED,
    EVERYTHING,
    EXTENDED,
    FIRST_FURTHER,
    IN_CLOUD,
    LATENCY_BACK,
    LATENCY_OUT,
    LEFT_RANGE,
    LOCAL,
    NO_COVERAGE,
    NO_ENERGY,
    OFFERED,
    ON_BOARD,
    OUTCOMES,
    PAPERS,
    RSU,
    SIDELINK_BACK,
    SIDELINK_OUT,
    UNFROZEN,
    UPLOAD,
)
from offramp.vehicular.simulation.state.deciding import (
    SAMPLE_SIZE,
    Action,
    Bandit,
    Decision,
    Estimates,
    Load,
    Network,
    Questions,
    Rival,
    Route,
    Sample,
)
from offramp.vehicular.simulation.state.graphs import Graph, GraphPart, Graphs, Need
from offramp.vehicular.simulation.state.links import Links
from offramp.vehicular.simulation.state.own_allocator import AllocatorQuery
from offramp.vehicular.simulation.state.prefetching import Coming, Prefetching
from offramp.vehicular.simulation.state.radio import Airwaves, Cell, Rsu
from offramp.vehicular.simulation.state.results import Results, Totals
from offramp.vehicular.simulation.state.tasks import (
    Journeys,
    Part,
    RoadQueue,
    RoadStage,
    RoadTask,
    RoadVehicle,
)
from offramp.vehicular.world.records import World

__all__ = [
    "ACCOUNTS",
    "ACCOUNT_OF_ROLE",
    "AT_RSU",
    "BACKHAUL",
    "BLIND",
    "CLOUD",
    "CLOUD_LINK",
    "DELAYS",
    "DOWNLOAD",
    "DROP",
    "DROPPED",
    "EVERYTHING",
    "EXTENDED",
    "FIRST_FURTHER",
    "IN_CLOUD",
    "LATENCY_BACK",
    "LATENCY_OUT",
    "LEFT_RANGE",
    "LOCAL",
    "NO_COVERAGE",
    "NO_ENERGY",
    "OFFERED",
    "ON_BOARD",
    "OUTCOMES",
    "PAPERS",
    "RSU",
    "SAMPLE_SIZE",
    "SIDELINK_BACK",
    "SIDELINK_OUT",
    "UNFROZEN",
    "UPLOAD",
    "Action",
    "Cell",
    "Coming",
    "Decision",
    "Graph",
    "GraphPart",
    "Load",
    "Need",
    "Part",
    "Rival",
    "RoadQueue",
    "RoadStage",
    "RoadTask",
    "RoadVehicle",
    "Route",
    "Rsu",
    "Sample",
    "State",
    "Totals",
    "state_at",
]  # fmt: skip


class State(
    Engine,
    World,
    Journeys,
    Graphs,
    Links,
    Airwaves,
    Questions,
    Estimates,
    Bandit,
    Network,
    Results,
    Prefetching,
    AllocatorQuery,
):
    queues: Annotated[Rows[RoadQueue], "queues"]
    tasks: Annotated[Rows[RoadTask], "tasks"]
    stages: Annotated[Rows[RoadStage], "stages"]
    sites: Annotated[Rows[Rsu], "sites"]
    vehicles: Annotated[Rows[RoadVehicle], "vehicles"]
    arrivals: Annotated[Rows[Decision], "arrivals"]

    pauses_each_slot: bool

    # Where the loop stands.
    status: int  # what `advance` last returned
    short_arrays: int  # when it stops for room: see episodes/room.py
    needs_pause: bool
    needs_deadlines: bool  # the pool has grown
    was_empty: bool
    slots_passed: int  # on entering this slot, until it has been opened; then 0
    is_listing: bool  # its links, for a user's channel


state_at = pointer_to(State)
