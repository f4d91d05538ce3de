"""A vehicle's CPU: first come, first served, at a frequency chosen when each stage starts."""

import math

from offramp.engine.queues import set_rate, work_left
from offramp.engine.records import GRACE_S, INSTANT_S, SERVED
from offramp.engine.sqp import solve_p2
from offramp.structs.layout import NONE
from offramp.structs.routines import inline, routine
from offramp.vehicular.simulation.allocators import BY_SQP, FULL_SPEED
from offramp.vehicular.simulation.state import RoadStage, RoadVehicle, State
from offramp.vehicular.world.records import Physics, Vehicle


@inline
def max_frequency_hz(physics: Physics, vehicle: Vehicle, cycles: float) -> float:
    """The vehicle's maximum, or less where that would break the energy limit (C5)."""
    if physics.max_energy_j == math.inf:
        return vehicle.cpu_hz
    return min(vehicle.cpu_hz, math.sqrt(physics.max_energy_j / (physics.kappa * cycles)))


@inline
def cpu_power_w(physics: Physics, hz: float) -> float:
    """Eq. 15."""
    return physics.kappa * hz * hz * hz


@routine
def frequency_bounds_hz(state: State, vehicle: Vehicle, cycles: float, left_s: float) -> tuple[float, float]:
    """P2's. Where the deadline cannot be met, there is no lower one."""
    max_hz = max_frequency_hz(state.physics, vehicle, cycles)
    if state.on_board == FULL_SPEED or state.physics.cheapest_hz >= max_hz or left_s <= INSTANT_S:
        return max_hz, max_hz
    return min(max_hz, cycles / left_s) if cycles <= max_hz * (left_s + GRACE_S) else 0.0, max_hz


@inline
def frequency_hz(state: State, vehicle: Vehicle, cycles: float, left_s: float) -> float:
    """P2's closed form."""
    min_hz, max_hz = frequency_bounds_hz(state, vehicle, cycles, left_s)
    return max(min_hz, min(max_hz, state.physics.cheapest_hz), 1.0)


@inline
def _planned_end_s(state: State, vehicle: Vehicle, stage: RoadStage, start_s: float) -> float:
    """A helper leaves `later_s` for the result's way back, or as much of that as its speed allows."""
    if stage.later_s == 0:
        return stage.due_s
    soonest_s = start_s + stage.left / max_frequency_hz(state.physics, vehicle, stage.left)
    return max(stage.due_s - stage.later_s, min(stage.due_s, soonest_s))


@routine
def start_computing(state: State, stage: RoadStage) -> None:
    vehicle = state.vehicles[stage.vehicle]
    left_s = _planned_end_s(state, vehicle, stage, state.now_s) - state.now_s
    hz = frequency_hz(state, vehicle, stage.left, left_s)
    if state.on_board == BY_SQP:
        min_hz, max_hz = frequency_bounds_hz(state, vehicle, stage.left, left_s)
        if min_hz < max_hz:
            share, cheapest = state.shares[0], state.physics.cheapest_hz / max_hz
            energy = 1 / (1 + 2 * cheapest * cheapest * cheapest)  # its part of the cost at full speed
            share.time = 1 - energy
            share.lower = min_hz / max_hz
            share.share = hz / max_hz
            solve_p2(state.shares, 1, energy)
            hz = max_hz * share.share
    set_rate(state, stage, hz)
    stage.power_w = cpu_power_w(state.physics, hz)


@routine
def expected_run(
    state: State, vehicle: Vehicle, cycles: float, start_s: float, due_s: float
) -> tuple[float, float, bool]:
    """The seconds and joules that some work takes from `start_s`, and whether it is late."""
    left_s = max(0.0, due_s - start_s)
    hz = frequency_hz(state, vehicle, cycles, left_s)
    run_s = min(cycles / hz, left_s)
    return run_s, cpu_power_w(state.physics, hz) * run_s, start_s + cycles / hz > due_s + GRACE_S


@inline
def extend_forecast(state: State, vehicle: RoadVehicle, stage: RoadStage) -> None:
    """Exact, unless a task in the queue is lost elsewhere."""
    start_s = max(state.now_s, vehicle.free_at_s)
    end_s = _planned_end_s(state, vehicle, stage, start_s)
    vehicle.free_at_s = start_s + expected_run(state, vehicle, stage.left, start_s, end_s)[0]


@routine
def renew_forecast(state: State, vehicle: RoadVehicle) -> None:
    queue = state.queues[vehicle.cpu]
    vehicle.free_at_s = state.now_s
    index = queue.first
    while index != NONE:
        stage = state.stages[index]
        if stage.phase == SERVED:
            vehicle.free_at_s = min(stage.due_s, state.now_s + work_left(state, queue, stage) / stage.rate)
        else:
            extend_forecast(state, vehicle, stage)
        index = stage.next
