"""Where vehicles are at a slot's start: on the highway, on the urban grid or along a trace."""

import math

from offramp.structs.layout import NONE
from offramp.structs.native import prefetch
from offramp.structs.routines import inline, routine
from offramp.vehicular.world.draws import (
    BATTERY,
    FLEET,
    LINK_RATE,
    TURN,
    as_uniform,
    looked_up,
    uniform,
    within,
)
from offramp.vehicular.world.records import GRID, HIGHWAY, TRACE, Vehicle, World

MIN_HIGHWAY_SPEED_MPS = 1.0
BLOCK_X_M, BLOCK_Y_M = 433.0, 250.0  # 3GPP TR 36.885, table A.1.2-1
VEHICLES_AHEAD = 48  # that are fetched early


@routine
def draw_fleet(world: World) -> None:
    physics, streams, count = world.physics, world.streams, len(world.vehicles)
    places = max(1, round(physics.fraction * count))
    for index in range(count):
        vehicle = world.vehicles[index]
        vehicle.takes_part = uniform(streams, FLEET) * (count - index) < places
        places -= vehicle.takes_part
        _equip(world, index)
        vehicle.link_bps = within(physics.link_bps, as_uniform(looked_up(world.seed, LINK_RATE, index, 0)))
        vehicle.leaves_s = -1.0
        vehicle.shadowing_key = vehicle.zone = NONE
        if physics.road <= GRID:
            pace = uniform(streams, FLEET)
            vehicle.own_speed = (
                within(physics.speed_mps, pace) if physics.has_own_speeds else 0.8 + 0.4 * pace
            )
            vehicle.leaves_s = math.inf
            if physics.road == HIGHWAY:
                vehicle.x_m = physics.zones * physics.zone_m * uniform(streams, FLEET)
            else:
                _place_on_grid(world, vehicle)


@inline
def _equip(world: World, index: int) -> None:
    vehicle = world.vehicles[index]
    equipment = world.equipment[vehicle.equipment]
    vehicle.cpu_hz = within(equipment.cpu_hz, uniform(world.streams, FLEET))
    vehicle.tx_power_dbm = within(equipment.tx_power_dbm, uniform(world.streams, FLEET))
    vehicle.tx_power_w = 10 ** (vehicle.tx_power_dbm / 10 - 3)
    vehicle.kind = equipment.kind
    vehicle.kappa = equipment.kappa
    vehicle.cheapest_hz = equipment.cheapest_hz
    vehicle.idle_w = equipment.idle_w
    battery, harvest = looked_up(world.seed, BATTERY, index, 0), looked_up(world.seed, BATTERY, index, 1)
    vehicle.battery_j = vehicle.charge_j = within(equipment.battery_j, as_uniform(battery))
    vehicle.net_harvest_w = within(equipment.harvest_w, as_uniform(harvest)) - equipment.idle_w
    vehicle.charged_s = math.inf  # until it first appears


@inline
def is_on_road(world: World, vehicle: Vehicle, time_s: float) -> bool:
    return vehicle.appears_s - world.instant_s <= time_s <= vehicle.leaves_s + world.instant_s


@inline
def located(world: World, index: int) -> Vehicle:
    """The vehicle, at its place for this slot. A trace is followed only for those that are asked for."""
    vehicle = world.vehicles[index]
    if world.physics.road == TRACE:
        time_s = world.slot_start_s if world.slot_start_s > vehicle.appears_s else vehicle.appears_s
        time_s = time_s if time_s < vehicle.leaves_s else vehicle.leaves_s
        # At a row's own time the velocity is still that of the stretch just driven, not of the future one.
        while time_s > vehicle.row_s + world.instant_s:
            head_for(world, vehicle, vehicle.row + 1)
        ahead_s = vehicle.row_s - time_s
        vehicle.x_m = vehicle.row_x_m - vehicle.x_mps * ahead_s
        vehicle.y_m = vehicle.row_y_m - vehicle.y_mps * ahead_s
        vehicle.driven_m = vehicle.row_driven_m - vehicle.speed_mps * ahead_s
    return vehicle


@inline
def _periods_m(world: World) -> tuple[float, float]:
    """The width and height after which a built-in road wraps around."""
    physics = world.physics
    if physics.road == GRID:
        return physics.blocks * BLOCK_X_M, physics.blocks * BLOCK_Y_M
    return physics.zones * physics.zone_m if physics.road == HIGHWAY else math.inf, math.inf


@inline
def next_wrap(world: World, vehicle: Vehicle) -> tuple[float, float, float]:
    """The seconds until a vehicle reaches a built-in road's end at its velocity, and its jump there."""
    width_m, height_m = _periods_m(world)
    if world.physics.road == TRACE or vehicle.speed_mps == 0:
        return math.inf, 0.0, 0.0
    if vehicle.x_mps != 0:
        end_m = width_m * (vehicle.x_mps > 0)
        return (end_m - vehicle.x_m) / vehicle.x_mps, width_m - 2 * end_m, 0.0
    end_m = height_m * (vehicle.y_mps > 0)
    return (end_m - vehicle.y_m) / vehicle.y_mps, 0.0, height_m - 2 * end_m


@inline
def place_after(world: World, vehicle: Vehicle, seconds: float) -> tuple[float, float]:
    """Where a vehicle will be if it keeps its velocity."""
    wrap_s, jump_x_m, jump_y_m = next_wrap(world, vehicle)
    x_m, y_m = vehicle.x_m + vehicle.x_mps * seconds, vehicle.y_m + vehicle.y_mps * seconds
    return (x_m + jump_x_m, y_m + jump_y_m) if seconds >= wrap_s else (x_m, y_m)


@routine
def head_for(world: World, vehicle: Vehicle, row: int) -> None:
    """Turn a vehicle from the row that it was driving towards, to a later one or the same."""
    goal = world.rows[row]
    prefetch(world.rows, row + 2)
    stretch_s = goal.time_s - vehicle.row_s if row > vehicle.row else 1.0
    vehicle.x_mps = (goal.x_m - vehicle.row_x_m) / stretch_s
    vehicle.y_mps = (goal.y_m - vehicle.row_y_m) / stretch_s
    vehicle.speed_mps = math.sqrt(vehicle.x_mps * vehicle.x_mps + vehicle.y_mps * vehicle.y_mps)
    vehicle.row_driven_m += vehicle.speed_mps * stretch_s
    vehicle.row = row
    vehicle.row_s = goal.time_s
    vehicle.row_x_m = goal.x_m
    vehicle.row_y_m = goal.y_m


@routine
def drive_highway(world: World) -> None:
    """Move each vehicle on by a slot. Speeds change only when some vehicle enters another zone."""
    physics, vehicles, zone_counts = world.physics, world.vehicles, world.zone_counts
    zones, slot_s = physics.zones, physics.slot_s
    road_m, zones_per_m = zones * physics.zone_m, 1 / physics.zone_m
    has_changed = False
    for index in range(len(vehicles)):
        vehicle = vehicles[index]
        prefetch(vehicles, index + VEHICLES_AHEAD, 1)
        vehicle.driven_m += vehicle.speed_mps * slot_s
        vehicle.x_m += vehicle.speed_mps * slot_s
        if (vehicle.x_m * zones_per_m >= vehicle.zone + 1) | (vehicle.x_m >= road_m):
            has_changed = True
            if vehicle.zone != NONE:
                zone_counts[vehicle.zone] -= 1
            if vehicle.x_m >= road_m:
                vehicle.x_m -= road_m * math.floor(vehicle.x_m / road_m)
            vehicle.zone = min(int(vehicle.x_m * zones_per_m), zones - 1)
            zone_counts[vehicle.zone] += 1
    limit_mps, per_vehicle = physics.speed_limit_mps, 1 / physics.jam_vehicles
    for index in range(len(vehicles) if has_changed else 0):
        vehicle = vehicles[index]
        prefetch(vehicles, index + VEHICLES_AHEAD, 1)
        zone_mps = limit_mps * (1 - zone_counts[vehicle.zone] * per_vehicle)  # eq. 20
        speed_mps = max(MIN_HIGHWAY_SPEED_MPS, zone_mps * vehicle.own_speed)
        vehicle.speed_mps = vehicle.x_mps = vehicle.own_speed if physics.has_own_speeds else speed_mps


@inline
def _place_on_grid(world: World, vehicle: Vehicle) -> None:
    """Put a vehicle anywhere on the streets. They cross in mid-block, so the edges wrap in mid-street."""
    streams, blocks = world.streams, world.physics.blocks
    before_m = uniform(streams, FLEET) * (BLOCK_X_M + BLOCK_Y_M)
    sign = 1.0 if uniform(streams, FLEET) < 0.5 else -1.0
    east, north = (sign, 0.0) if before_m < BLOCK_X_M else (0.0, sign)
    vehicle.row_driven_m = before_m if before_m < BLOCK_X_M else before_m - BLOCK_X_M
    vehicle.x_m = (int(uniform(streams, FLEET) * blocks) + 0.5) * BLOCK_X_M - east * vehicle.row_driven_m
    vehicle.y_m = (int(uniform(streams, FLEET) * blocks) + 0.5) * BLOCK_Y_M - north * vehicle.row_driven_m
    vehicle.speed_mps = vehicle.own_speed
    vehicle.x_mps = east * vehicle.own_speed
    vehicle.y_mps = north * vehicle.own_speed


@routine
def drive_grid(world: World) -> None:
    """Move each vehicle on by a slot. At a junction half go straight on, and a quarter turn either way."""
    width_m, height_m = _periods_m(world)
    for index in range(len(world.vehicles)):
        vehicle, left_s = world.vehicles[index], world.physics.slot_s
        while vehicle.speed_mps > 0 and left_s > 0:
            step_s = min(left_s, (vehicle.row_driven_m - vehicle.driven_m) / vehicle.speed_mps)
            vehicle.x_m += vehicle.x_mps * step_s
            vehicle.y_m += vehicle.y_mps * step_s
            vehicle.driven_m += vehicle.speed_mps * step_s
            left_s -= step_s
            if left_s > 0:
                vehicle.row += 1
                turn = as_uniform(looked_up(world.seed, TURN, index, vehicle.row))
                if turn < 0.5:
                    side = 1.0 if turn < 0.25 else -1.0
                    vehicle.x_mps, vehicle.y_mps = -side * vehicle.y_mps, side * vehicle.x_mps
                vehicle.row_driven_m += BLOCK_X_M if vehicle.x_mps != 0 else BLOCK_Y_M
        vehicle.x_m -= width_m * math.floor(vehicle.x_m / width_m)
        vehicle.y_m -= height_m * math.floor(vehicle.y_m / height_m)
