"""The tasks that arise in a slot: generated, or from a file."""

import math

from offramp.engine.timers import earliest_owner, earliest_s, set_timer
from offramp.structs.routines import inline, routine
from offramp.vehicular.world.draws import (
    CLASS,
    CLASS_RATE,
    OWNER,
    PHASE,
    WORKLOAD,
    as_uniform,
    exponential,
    looked_up,
    uniform,
    within,
)
from offramp.vehicular.world.fleet import makes, weighted_owner
from offramp.vehicular.world.mobility import is_on_road
from offramp.vehicular.world.records import TRACE, Arrival, World


@routine
def draw_arrivals(world: World) -> bool:
    """Fill `world.arrivals`. False if it is full: give it more room, and call again."""
    while world.is_drawing:
        if world.arrival_count == len(world.arrivals):
            return False
        world.is_drawing = _read_one(world) if world.physics.has_task_file else _generate_one(world)
    return True


@routine
def start_periods(world: World, vehicle: int, from_s: float) -> None:
    """Time a vehicle's first task of each periodic class, at a random phase."""
    equipment = world.equipment[world.vehicles[vehicle].equipment]
    for task_class in range(len(world.classes)):
        period_s = world.classes[task_class].period_s / equipment.rate_factor
        if 0 < period_s < math.inf and makes(equipment, task_class):
            phase_s = period_s * as_uniform(looked_up(world.seed, PHASE, vehicle, task_class))
            first_s = phase_s + period_s * math.ceil((from_s - phase_s) / period_s)
            set_timer(world.periods, vehicle * len(world.classes) + task_class, first_s)


@inline
def _generate_one(world: World) -> bool:
    """Draw the next arrival, or return False at the slot's end.

    One Poisson process serves all vehicles and classes, at the highest rates, and is then thinned.
    """
    physics, streams, start_s = world.physics, world.streams, world.slot_start_s
    per_vehicle = physics.poisson_hz * physics.slot_s
    is_weighted = len(world.rate_sums) > 0 and world.present_count > 0
    makers = world.rate_sums[len(world.rate_sums) - 1] if is_weighted else 1.0 * world.present_count
    expected = per_vehicle * makers
    time_s, periodic_s = math.inf, earliest_s(world.periods)
    if world.next_arrival < expected:
        time_s = start_s + (0.0 if physics.is_slotted else physics.slot_s * world.next_arrival / expected)
    ahead_s = world.instant_s if physics.is_slotted else physics.slot_s
    is_periodic = periodic_s <= time_s and periodic_s < start_s + ahead_s
    if is_periodic:
        owner = earliest_owner(world.periods)
        vehicle, task_class = owner // len(world.classes), owner % len(world.classes)
        is_kept = is_on_road(world, world.vehicles[vehicle], periodic_s)
        rate_factor = world.equipment[world.vehicles[vehicle].equipment].rate_factor
        period_s = world.classes[task_class].period_s / rate_factor
        set_timer(world.periods, owner, periodic_s + period_s if is_kept else math.inf)
        time_s = start_s if physics.is_slotted else periodic_s
    elif time_s < math.inf:
        # Laid over the vehicles in turn, it gives each a Poisson count for the slot.
        place = world.next_arrival / per_vehicle
        if not physics.is_slotted:
            place = uniform(streams, OWNER) * makers
        if is_weighted:
            vehicle, task_class = weighted_owner(world, place / makers), 0
        else:
            vehicle, task_class = world.present[min(int(place), world.present_count - 1)], 0
        rate_hz = uniform(streams, CLASS) * physics.poisson_hz
        while rate_hz >= world.classes[task_class].rate_hz[1] and task_class + 1 < len(world.classes):
            rate_hz -= world.classes[task_class].rate_hz[1]
            task_class += 1
        rates_hz = world.classes[task_class].rate_hz
        is_kept = rate_hz < rates_hz[0] or rate_hz < within(
            rates_hz, as_uniform(looked_up(world.seed, CLASS_RATE, vehicle, task_class))
        )
        if world.has_choosy_vehicles:
            equipment = world.equipment[world.vehicles[vehicle].equipment]
            is_kept = (is_kept or equipment.has_own_rate) and makes(equipment, task_class)
        if physics.road == TRACE:
            is_kept = is_kept and is_on_road(world, world.vehicles[vehicle], time_s)
    else:
        world.next_arrival -= expected
        return False
    size_bits = within(world.classes[task_class].size_bits, uniform(streams, WORKLOAD))
    cycles = size_bits * within(world.classes[task_class].cycles_per_bit, uniform(streams, WORKLOAD))
    deadline_s = within(world.classes[task_class].deadline_s, uniform(streams, WORKLOAD))
    if not is_periodic:
        world.next_arrival += exponential(streams, WORKLOAD)
    if is_kept and time_s < physics.end_s:
        arrival = _new_arrival(world, time_s, deadline_s)
        arrival.id, arrival.vehicle, arrival.task_class = world.next_id, vehicle, task_class
        arrival.size_bits, arrival.cycles = size_bits, cycles
        world.next_id += 1
    return True


@inline
def _read_one(world: World) -> bool:
    if (
        world.next_file_task == len(world.file_tasks)
        or world.file_tasks[world.next_file_task].slot > world.slot
    ):
        return False
    row = world.file_tasks[world.next_file_task]
    world.next_file_task += 1
    if row.slot == world.slot and world.vehicles[row.vehicle].takes_part:
        arrival = _new_arrival(world, row.time_s, row.deadline_s)
        arrival.id, arrival.vehicle, arrival.task_class = row.id, row.vehicle, row.task_class
        arrival.size_bits, arrival.cycles = row.size_bits, row.cycles
    return True


@inline
def _new_arrival(world: World, time_s: float, deadline_s: float) -> Arrival:
    """Add a task to the slot's, with its times. The caller says whose and how large it is."""
    arrival = world.arrivals[world.arrival_count]
    world.arrival_count += 1
    arrival.time_s = time_s
    arrival.decided_s = world.slot_start_s if world.physics.is_slotted else max(time_s, world.slot_start_s)
    arrival.deadline_s = deadline_s
    arrival.due_s = time_s + deadline_s if deadline_s < math.inf else world.physics.last_due_s
    arrival.is_decided = arrival.is_started = False
    return arrival
