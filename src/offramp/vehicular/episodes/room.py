"""Room in an episode's arrays. The loop checks it, since no index is, and stops for Python to grow them."""

from offramp.engine.pools import spare
from offramp.engine.records import EDGES, STAGES, TASKS
from offramp.structs.block import Block
from offramp.structs.routines import inline
from offramp.vehicular.episodes.codes import NEEDS_ROOM
from offramp.vehicular.simulation.state import State

# The sizes that grow together. `State.short_arrays` has a bit for each group.
_GROUPS = ("tasks", "parts shares", "stages queued", "edges", "log", "part_log", "nodes", "arrivals", "links")
_TASKS, _PARTS, _STAGES, _EDGES, _LOG, _PART_LOG, NODES, ARRIVALS, LINKS = (
    1 << place for place in range(len(_GROUPS))
)


@inline
def short_for(state: State, decisions: int) -> int:
    """The arrays that are too short for so many decisions.

    A task that may start again keeps a part spare, and the logs have room for all that is open to end.
    """
    tasks = state.pools[TASKS].taken + decisions
    parts = state.part_pool[0].taken + decisions * state.parts_per_decision
    stages, restarts = decisions * state.stages_per_decision, tasks * state.may_restart
    return (
        _TASKS * (len(state.tasks) < tasks)
        | _PARTS * (len(state.parts) < parts + restarts)
        | _STAGES * (spare(state.pools[STAGES], state.stages) < stages + restarts)
        | _EDGES * (spare(state.pools[EDGES], state.edges) < stages)
        | _LOG * (0 < len(state.log) < state.log_count + tasks)
        | _PART_LOG * (0 < len(state.part_log) < state.part_log_count + parts + tasks)
    )


@inline
def stop_for_room(state: State, short_arrays: int) -> int:
    """Note which arrays are short, and return the loop's status."""
    state.short_arrays = short_arrays
    return NEEDS_ROOM


def grown(state: Block) -> Block:
    """A copy in which the arrays that the loop found short are twice as long."""
    short = int(state["short_arrays"])
    names = [name for place, group in enumerate(_GROUPS) if short >> place & 1 for name in group.split()]
    state["needs_deadlines"] |= "tasks" in names
    return state.resized(**{name: 2 * state.sizes[name] for name in names})
