"""A vehicle's CPU, whose frequency is chosen as its queue changes, and the forecast of when it is free."""

import math
from typing import Any

from offramp.engine.disciplines import passes_over
from offramp.engine.queues import set_rate, work_left
from offramp.engine.records import GRACE_S, INSTANT_S, SERVED, WAITING
from offramp.engine.sqp import solve_p2
from offramp.structs.layout import NONE
from offramp.structs.routines import inline, routine
from offramp.vehicular.simulation.batteries import draw_energy, mark_out_of_energy
from offramp.vehicular.simulation.state import RoadStage, RoadVehicle, State
from offramp.vehicular.world.fleet import BY_SQP, FULL_SPEED, WITH_QUEUE
from offramp.vehicular.world.records import Physics, Vehicle

WEIGHED_STAGES = 32  # the most of a queue that raise its frequency, by which it has already tripled


@inline
def max_frequency_hz(physics: Physics, vehicle: Vehicle, cycles: float) -> float:
    """The vehicle's maximum, or less where that would break the energy limit (C5)."""
    if physics.max_energy_j == math.inf:
        return vehicle.cpu_hz
    return min(vehicle.cpu_hz, math.sqrt(physics.max_energy_j / (vehicle.kappa * cycles)))


@inline
def cpu_power_w(processor: Any, hz: float) -> float:
    """The power of a core at a frequency (eq. 15), for anything that has a `kappa`."""
    return float(processor.kappa * hz * hz * hz)


@routine
def frequency_bounds_hz(state: State, vehicle: Vehicle, cycles: float, left_s: float) -> tuple[float, float]:
    """The lowest and highest frequency of P2. Where the deadline cannot be met, the lowest is 0."""
    max_hz = max_frequency_hz(state.physics, vehicle, cycles)
    if vehicle.frequency == FULL_SPEED or vehicle.cheapest_hz >= max_hz or left_s <= INSTANT_S:
        return max_hz, max_hz
    return min(max_hz, cycles / left_s) if cycles <= max_hz * (left_s + GRACE_S) else 0.0, max_hz


@inline
def frequency_hz(state: State, vehicle: Vehicle, cycles: float, left_s: float) -> float:
    """The cheapest frequency that meets the deadline: P2's closed form."""
    min_hz, max_hz = frequency_bounds_hz(state, vehicle, cycles, left_s)
    return max(min_hz, min(max_hz, vehicle.cheapest_hz), 1.0)


@inline
def top_frequency_hz(state: State, vehicle: Vehicle, stage: RoadStage) -> float:
    """The highest frequency that a stage may run at: the one that its action set, if it did."""
    part = state.parts[stage.part]
    top_hz = max_frequency_hz(state.physics, vehicle, part.cycles)
    return min(top_hz, part.cpu_hz) if part.cpu_hz > 0 else top_hz


@inline
def _planned_end_s(state: State, vehicle: Vehicle, stage: RoadStage, start_s: float) -> float:
    """When a stage should end, to leave `later_s` after it, or as much as its vehicle's speed allows."""
    if stage.later_s == 0:
        return stage.due_s
    soonest_s = start_s + stage.left / max_frequency_hz(state.physics, vehicle, stage.left)
    return max(stage.due_s - stage.later_s, min(stage.due_s, soonest_s))


@routine
def start_computing(state: State, stage: RoadStage) -> None:
    vehicle = state.vehicles[stage.vehicle]
    left_s = _planned_end_s(state, vehicle, stage, state.now_s) - state.now_s
    hz = frequency_hz(state, vehicle, stage.left, left_s)
    if state.parts[stage.part].cpu_hz > 0:
        hz = top_frequency_hz(state, vehicle, stage)
    elif vehicle.frequency == BY_SQP:
        min_hz, max_hz = frequency_bounds_hz(state, vehicle, stage.left, left_s)
        if min_hz < max_hz:
            share, cheapest = state.shares[0], vehicle.cheapest_hz / max_hz
            energy = 1 / (1 + 2 * cheapest * cheapest * cheapest)  # its part of the cost at full speed
            share.time = 1 - energy
            share.lower = min_hz / max_hz
            share.share = hz / max_hz
            solve_p2(state.shares, 1, energy)
            hz = max_hz * share.share
    if not _run_at(state, vehicle, stage, hz):
        mark_out_of_energy(state, stage)
    elif state.queues[vehicle.cpu].waiting != NONE:
        hurry(state, vehicle)


@inline
def _run_at(state: State, vehicle: RoadVehicle, stage: RoadStage, hz: float) -> bool:
    """Set a stage's frequency. False if the battery cannot pay for that."""
    power_w = cpu_power_w(vehicle, hz)
    if state.physics.has_batteries:
        set_rate(state, stage, stage.rate)  # which books what it has done so far
        run_s = min(stage.left / hz, stage.due_s - state.now_s)
        if not draw_energy(state, stage, power_w * run_s, run_s):
            return False
    set_rate(state, stage, hz)
    stage.power_w = power_w
    return True


@routine
def hurry(state: State, vehicle: RoadVehicle) -> None:
    """Speed up what is running, as far as the tasks behind it need. None is lost that full speed would save.

    With several cores, any task that waits brings them all to full speed.
    """
    queue = state.queues[vehicle.cpu]
    if not vehicle.minds_its_queue:
        return
    index = queue.first
    for _ in range(queue.served_count):
        stage = state.stages[index]
        top_hz = top_frequency_hz(state, vehicle, stage)
        if stage.rate < top_hz and not stage.is_changed:  # one that is about to start will hurry itself
            hz = top_hz / _allowed_stretch(state, vehicle) if queue.cores == 1 else top_hz
            if vehicle.frequency == WITH_QUEUE:
                hz = max(hz, min(top_hz, _scaled_hz(state, vehicle, stage)))
            is_hopeless = work_left(state, queue, stage) > top_hz * (stage.due_s + GRACE_S - state.now_s)
            if hz > stage.rate and not is_hopeless:
                _run_at(state, vehicle, stage, hz)
        index = stage.next


@inline
def class_weight(state: State, stage: RoadStage) -> float:
    return state.classes[state.tasks[stage.task].task_class].weight


@inline
def _scaled_hz(state: State, vehicle: RoadVehicle, stage: RoadStage) -> float:
    """The cheapest frequency if each second saved is saved for all that wait: their weight's cube root."""
    index, waiting = state.queues[vehicle.cpu].first, 0.0
    for _ in range(min(WEIGHED_STAGES, state.queues[vehicle.cpu].count)):
        other = state.stages[index]
        waiting += class_weight(state, other) * (other.phase == WAITING and other.task != stage.task)
        index = other.next
    return float(vehicle.cheapest_hz * (1 + waiting / (class_weight(state, stage) + 1e-30)) ** (1 / 3))


@inline
def _allowed_stretch(state: State, vehicle: RoadVehicle) -> float:
    """How many times longer than at full speed its queue may take, with the same tasks on time."""
    queue, last_due_s = state.queues[vehicle.cpu], state.now_s + state.longest_deadline_s
    index, clock_s, work_s, stretch = queue.first, state.now_s, 1e-300, math.inf
    while index != NONE and clock_s < last_due_s and stretch > 1:
        stage = state.stages[index]
        run_s = work_left(state, queue, stage) / top_frequency_hz(state, vehicle, stage)
        if clock_s + run_s <= stage.due_s + GRACE_S:
            clock_s, work_s = clock_s + run_s, work_s + run_s
            stretch = min(stretch, (stage.due_s - stage.later_s - state.now_s) / work_s)
        elif not passes_over(queue):  # it holds the CPU until it is due, at any speed
            clock_s = max(clock_s, stage.due_s)
        index = stage.next
    return max(1.0, stretch)


@routine
def expected_run(
    state: State, vehicle: Vehicle, cycles: float, start_s: float, due_s: float
) -> tuple[float, float, bool]:
    """The seconds and joules that some work takes from `start_s`, and whether it is late."""
    left_s = max(0.0, due_s - start_s)
    hz = frequency_hz(state, vehicle, cycles, left_s)
    run_s = min(cycles / hz, left_s)
    return run_s, cpu_power_w(vehicle, hz) * run_s, start_s + cycles / hz > due_s + GRACE_S


@inline
def expected_start_s(state: State, vehicle: RoadVehicle, cycles: float, from_s: float, due_s: float) -> float:
    """When work that joins a vehicle's queue will start. Those before it hurry if that saves it."""
    start_s = max(from_s, vehicle.free_at_s)
    latest_s = due_s - cycles / max_frequency_hz(state.physics, vehicle, cycles)
    return latest_s if max(from_s, vehicle.soonest_free_s) <= latest_s < start_s else start_s


@inline
def extend_forecast(state: State, vehicle: RoadVehicle, stage: RoadStage) -> None:
    """Add a stage that is about to join. It is exact for one core that serves in line and never hurries."""
    queue = state.queues[vehicle.cpu]
    if queue.count + 1 >= queue.cores:
        _extend(state, vehicle, stage, 1 / queue.cores)


@inline
def _extend(state: State, vehicle: RoadVehicle, stage: RoadStage, per_core: float) -> None:
    start_s = expected_start_s(state, vehicle, stage.left, state.now_s, stage.due_s)
    top_s = stage.left / top_frequency_hz(state, vehicle, stage)
    if state.parts[stage.part].cpu_hz > 0:
        run_s = max(0.0, min(top_s, stage.due_s - start_s))
    else:
        run_s = expected_run(
            state, vehicle, stage.left, start_s, _planned_end_s(state, vehicle, stage, start_s)
        )[0]
    vehicle.free_at_s = start_s + run_s * per_core
    soonest_s = max(state.now_s, vehicle.soonest_free_s)
    soonest_s = max(soonest_s, min(soonest_s + top_s * per_core, stage.due_s))
    vehicle.soonest_free_s = soonest_s if vehicle.minds_its_queue else vehicle.free_at_s


@routine
def renew_forecast(state: State, vehicle: RoadVehicle) -> None:
    queue = state.queues[vehicle.cpu]
    vehicle.free_at_s = vehicle.soonest_free_s = state.now_s
    index = queue.first if queue.count >= queue.cores else NONE
    while index != NONE:
        stage = state.stages[index]
        if stage.phase == SERVED:
            left_s = min(stage.due_s - state.now_s, work_left(state, queue, stage) / stage.rate)
            vehicle.free_at_s = vehicle.soonest_free_s = vehicle.free_at_s + left_s / queue.cores
        else:
            _extend(state, vehicle, stage, 1 / queue.cores)
        index = stage.next
