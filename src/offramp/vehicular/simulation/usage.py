"""The time and energy that a task's stages have used, booked to its parts and to the task."""

from offramp.engine.pools import give_back
from offramp.engine.records import FINISHED, STAGES
from offramp.structs.layout import NONE
from offramp.structs.routines import inline, routine
from offramp.vehicular.simulation.batteries import settle_energy
from offramp.vehicular.simulation.state import ACCOUNT_OF_ROLE, AT_RSU, Part, RoadStage, RoadTask, State


@inline
def last_stage(part: Part) -> int:
    return part.work if part.output == NONE else part.output


@inline
def has_ended(state: State, part: Part) -> bool:
    return part.work != NONE and state.stages[last_stage(part)].phase == FINISHED


@inline
def book_time(part: Part, stage: RoadStage) -> None:
    part.stage_s[ACCOUNT_OF_ROLE[stage.role]] += stage.served_s
    stage.served_s = 0.0


@inline
def book_remaining(state: State, task: RoadTask) -> None:
    """Book all that is not yet booked of a task that has ended."""
    index = _first_unbooked(state, task)
    while index != NONE:
        _book(state, task, state.stages[index])
        index = state.stages[index].next_in_task


@routine
def book_ended_parts(state: State, task: RoadTask) -> None:
    """Book a graph's oldest parts as they end, and free their inputs.

    A large graph would otherwise keep a stage for each edge, and outgrow the processor's cache.
    """
    stages, index = state.stages, _first_unbooked(state, task)
    while index != NONE and has_ended(state, state.parts[stages[index].part]):
        part = state.parts[stages[index].part]
        while index != part.work:
            _book(state, task, stages[index])
            part.freed_j += stages[index].energy_j
            give_back(state.pools[STAGES], stages, index)
            index = stages[index].next_in_task
        part.first_input = index
        if task.last_booked == NONE:
            task.first_stage = index
        else:
            stages[task.last_booked].next_in_task = index
        _book(state, task, stages[part.work])
        if part.output != NONE:
            _book(state, task, stages[part.output])
        task.last_booked = last_stage(part)
        index = stages[task.last_booked].next_in_task


@inline
def _first_unbooked(state: State, task: RoadTask) -> int:
    return task.first_stage if task.last_booked == NONE else state.stages[task.last_booked].next_in_task


@inline
def _book(state: State, task: RoadTask, stage: RoadStage) -> None:
    if stage.role == AT_RSU:
        task.rsu_energy_j += stage.energy_j
    else:
        task.energy_j += stage.energy_j
        settle_energy(state, stage)
    book_time(state.parts[stage.part], stage)
