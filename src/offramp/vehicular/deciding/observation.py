"""What is known of a task when it is decided. Nothing here reads the future."""

import math

from offramp.structs.layout import NONE
from offramp.structs.routines import inline, routine
from offramp.vehicular.deciding.estimates import NO_ESTIMATES, estimate_targets
from offramp.vehicular.deciding.extended import describe_choices
from offramp.vehicular.deciding.inputs import describe_inputs, describe_moves
from offramp.vehicular.deciding.plans.choices import estimate_part
from offramp.vehicular.deciding.rows import observation_in
from offramp.vehicular.simulation.batteries import charge_j
from offramp.vehicular.simulation.state import BLIND, EVERYTHING, EXTENDED, OFFERED, UNFROZEN, Decision, State
from offramp.vehicular.world.mobility import is_on_road
from offramp.vehicular.world.powers import log2
from offramp.vehicular.world.shadowing import OCTAVES_PER_DB

NO_BATTERY_J = 1e30  # finite, even in a network's single precision


@inline
def observe(state: State, task: Decision, row: int) -> None:
    """Fill in as much of a row as the decider reads."""
    if state.feature_set not in (BLIND, OFFERED):
        _describe(state, task, row)
    if state.feature_set in (EXTENDED, UNFROZEN, EVERYTHING):
        describe_choices(state, task, row)
    if state.feature_set >= OFFERED and state.objective != NO_ESTIMATES:
        if task.part == NONE:
            estimate_targets(state, task, row)
        else:
            estimate_part(state, task, row)
    if state.feature_set >= UNFROZEN:
        describe_moves(state, task, row)


@routine
def _describe(state: State, task: Decision, row: int) -> None:
    seen, vehicle = observation_in(state, row), state.vehicles[task.vehicle]
    seen.distance_m = math.sqrt(task.distance_m2)
    seen.in_range = task.site != NONE
    seen.local_time_s = task.cycles / vehicle.cpu_hz
    seen.cpu_ghz = vehicle.cpu_hz * 1e-9
    seen.speed_mps = vehicle.speed_mps * is_on_road(state, vehicle, task.decided_s)
    seen.gain_db = log2(task.gain) / OCTAVES_PER_DB
    seen.local_queue = state.queues[vehicle.cpu].count
    seen.unfinished_tasks = vehicle.unfinished_tasks
    seen.size_mb = task.size_bits / 8e6
    seen.gigacycles = task.cycles * 1e-9
    seen.deadline_s = task.due_s - task.decided_s
    seen.local_wait_s = max(0.0, vehicle.free_at_s - task.decided_s)
    seen.tx_power_dbm = vehicle.tx_power_dbm
    seen.weight = state.classes[task.task_class].weight
    seen.time_s = task.decided_s
    seen.task = task.id
    seen.vehicle = task.vehicle
    seen.site = task.site
    seen.task_class = task.task_class
    seen.may_split = state.physics.offers_split and task.part == NONE
    seen.may_set_power = state.physics.offers_power
    seen.may_set_frequency = state.physics.offers_frequency
    seen.may_set_share = state.physics.offers_share
    seen.kind = vehicle.kind
    seen.battery_j = NO_BATTERY_J
    if state.physics.has_batteries and vehicle.battery_j < math.inf:
        seen.battery_j = charge_j(vehicle, task.decided_s)
    describe_inputs(state, task, seen)
