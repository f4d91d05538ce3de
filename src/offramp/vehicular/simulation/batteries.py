"""Vehicles' batteries. Work pays for what it is expected to need when it starts, and settles later."""

from offramp.structs.routines import inline, routine
from offramp.vehicular.simulation.state import RoadStage, State
from offramp.vehicular.world.records import Vehicle

ROUNDING = 1e-9  # of a battery


@inline
def charge_j(vehicle: Vehicle, time_s: float) -> float:
    """What a battery holds that is not yet promised. It is below 0 while work lives on its harvest."""
    gained_j = vehicle.net_harvest_w * max(0.0, time_s - vehicle.charged_s)
    return min(vehicle.battery_j, max(vehicle.charge_j + gained_j, min(0.0, vehicle.charge_j)))


@inline
def _pay(state: State, vehicle: Vehicle, joules: float) -> None:
    vehicle.charge_j = min(vehicle.battery_j, charge_j(vehicle, state.now_s) - joules)
    vehicle.charged_s = state.now_s


@routine
def draw_energy(state: State, stage: RoadStage, joules: float, seconds: float) -> bool:
    """Pay for the rest of a stage's work on `stage.vehicle`. False if battery and harvest fall short."""
    vehicle, owed_j = state.vehicles[stage.vehicle], stage.energy_j + joules - stage.paid_j
    held_j = charge_j(vehicle, state.now_s) + max(0.0, vehicle.net_harvest_w) * seconds
    if owed_j > held_j + ROUNDING * vehicle.battery_j:
        return False
    _pay(state, vehicle, owed_j)
    stage.paid_j += owed_j
    return True


@inline
def settle_energy(state: State, stage: RoadStage) -> None:
    """Charge or refund what a stage that has left its queue used beyond what it paid for."""
    if state.physics.has_batteries and stage.paid_j != stage.energy_j:
        _pay(state, state.vehicles[stage.vehicle], stage.energy_j - stage.paid_j)
        stage.paid_j = stage.energy_j


@inline
def mark_out_of_energy(state: State, stage: RoadStage) -> None:
    """Mark its task to be ended for want of energy, once all else at this instant is in order."""
    task = state.tasks[stage.task]
    if not task.is_out_of_energy:
        task.is_out_of_energy = True
        task.next_out_of_energy = state.first_out_of_energy
        state.first_out_of_energy = stage.task
