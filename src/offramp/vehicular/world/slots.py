"""The passing of slots, and who is on the road in each."""

import math

import numpy as np

from offramp.engine.records import INSTANT_S
from offramp.structs.routines import inline, routine
from offramp.vehicular.world.draws import (
    SITE_CPU,
    WORKLOAD,
    as_uniform,
    exponential,
    keyed,
    looked_up,
    seed_streams,
    within,
)
from offramp.vehicular.world.mobility import draw_fleet, drive_grid, drive_highway, head_for
from offramp.vehicular.world.records import GRID, HIGHWAY, TRACE, World
from offramp.vehicular.world.workload import start_periods


@routine
def begin(world: World, seed: int, first_slot: int) -> None:
    """Draw all that lasts for an episode, and stand at the end of the slot before the first."""
    physics = world.physics
    seed_streams(world.streams, seed)
    world.seed = keyed(np.uint64(seed), -1)
    world.next_arrival = exponential(world.streams, WORKLOAD)
    world.begun_s = physics.origin_s + first_slot * physics.slot_s
    world.slot = first_slot - 1
    world.slot_start_s = physics.origin_s + world.slot * physics.slot_s
    for index in range(len(world.sites)):
        site = world.sites[index]
        site.cpu_hz = within(site.cpu_span_hz, as_uniform(looked_up(world.seed, SITE_CPU, index, 0)))
    draw_fleet(world)
    if physics.road != TRACE:
        for index in range(len(world.vehicles)):
            _appear(world, index, world.begun_s)


@inline
def next_busy_slot(world: World) -> int:
    """The next slot in which anything is on the road or arrives, so that idle months cost nothing."""
    if world.present_count > 0:
        return world.slot + 1
    slot = min((_next_appearance_s(world) - world.physics.origin_s) / world.physics.slot_s, world.end_slot)
    if world.next_file_task < len(world.file_tasks):
        slot = min(slot, world.file_tasks[world.next_file_task].slot)
    return max(world.slot + 1, math.floor(slot))


@routine
def enter_slot(world: World, slot: int) -> None:
    """Move on. Only a trace can skip slots. The slot's arrivals are then still to be drawn."""
    physics = world.physics
    world.slot = slot
    world.slot_start_s = physics.origin_s + slot * physics.slot_s
    world.instant_s = INSTANT_S + 1e-15 * world.slot_start_s
    world.arrival_count = 0
    world.is_drawing = slot < world.end_slot
    if physics.road == TRACE and world.slot_start_s > world.first_leaving_s + world.instant_s:
        _forget_those_gone(world)
    if physics.road == HIGHWAY:
        drive_highway(world)
    elif physics.road == GRID:
        drive_grid(world)
    else:
        _start_legs(world)


@inline
def _next_appearance_s(world: World) -> float:
    is_over = world.next_leg == len(world.legs)
    return math.inf if is_over else world.rows[world.legs[world.next_leg].first_row].time_s


@inline
def _forget_those_gone(world: World) -> None:
    staying, first_leaving_s = 0, math.inf
    for place in range(world.present_count):
        vehicle = world.vehicles[world.present[place]]
        vehicle.is_present = world.slot_start_s <= vehicle.leaves_s + world.instant_s
        if vehicle.is_present:
            world.present[staying] = world.present[place]
            staying += 1
            first_leaving_s = min(first_leaving_s, vehicle.leaves_s)
    world.present_count = staying
    world.first_leaving_s = first_leaving_s


@inline
def _start_legs(world: World) -> None:
    """Put the slot's new legs on the road. In continuous time, later ones wait at their first point."""
    now_s = world.slot_start_s + world.instant_s
    until_s = now_s if world.physics.is_slotted else now_s + world.physics.slot_s - 2 * world.instant_s
    for place in range(world.next_leg, len(world.legs)):
        leg = world.legs[place]
        vehicle, first = world.vehicles[leg.vehicle], world.rows[leg.first_row]
        if first.time_s > until_s:
            return
        # One whose vehicle is still on its last leg waits for the next slot, which looks again from there.
        world.next_leg += place == world.next_leg and not (vehicle.is_present and first.time_s > now_s)
        leaves_s = world.rows[leg.last_row].time_s
        if vehicle.takes_part and not vehicle.is_present and world.slot_start_s <= leaves_s + world.instant_s:
            vehicle.appears_s = vehicle.row_s = first.time_s
            vehicle.leaves_s = leaves_s
            vehicle.x_m = vehicle.row_x_m = first.x_m
            vehicle.y_m = vehicle.row_y_m = first.y_m
            # Far from any earlier leg's shadowing, however much of that leg was followed.
            vehicle.driven_m = vehicle.row_driven_m = 1e4 * (place + 1)
            vehicle.row = leg.first_row
            head_for(world, vehicle, min(leg.first_row + 1, leg.last_row))
            world.first_leaving_s = min(world.first_leaving_s, leaves_s)
            _appear(world, leg.vehicle, max(first.time_s, world.slot_start_s))


@routine
def _appear(world: World, index: int, time_s: float) -> None:
    world.vehicles[index].is_present = True
    world.present[world.present_count] = index
    world.present_count += 1
    world.vehicles[index].charged_s = min(world.vehicles[index].charged_s, time_s)
    start_periods(world, index, time_s)
