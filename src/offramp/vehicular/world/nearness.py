"""The nearest sites and vehicles. They are sorted along the longer axis, and a search goes outwards.

Unlike a grid, this needs no cell size and is not slowed by far outliers.
"""

import math
from typing import Any

from offramp.structs.layout import NONE, Rows
from offramp.structs.native import part
from offramp.structs.routines import inline, routine
from offramp.vehicular.world.mobility import is_on_road, located
from offramp.vehicular.world.propagation import MAPPED, TO_SITES
from offramp.vehicular.world.radio import level_at, link_law, reach_m2, squared
from offramp.vehicular.world.records import Point, Vehicle, World


@inline
def along_m(world: World, x_m: float, y_m: float) -> float:
    return y_m if world.physics.is_along_y else x_m


@inline
def first_from(line: Rows[Point], from_m: float) -> int:
    """The first place that is not before `from_m`."""
    low, count = 0, len(line)
    while count > 1:
        low += (line[low + count // 2 - 1].along_m < from_m) * (count // 2)
        count -= count // 2
    return low + (count > 0 and line[low].along_m < from_m)


@routine
def find_nearest(world: World, line: Rows[Point], x_m: float, y_m: float, wanted: int, range_m: float) -> int:
    """Put the nearest in `world.found`, the first listed on a tie, and return how many there are.

    With a finite `range_m`, the longest reach in the line, only those count that reach the place.
    """
    found, count, own_m = world.found, 0, along_m(world, x_m, y_m)
    limit_m2, start = reach_m2(range_m), first_from(line, own_m)
    for side in range(2):
        place = start - side
        while 0 <= place < len(line):
            point = line[place]
            place += 1 - 2 * side
            if (point.along_m - own_m) * (point.along_m - own_m) > limit_m2:
                break
            apart_m2 = squared(point.x_m - x_m, point.y_m - y_m)
            if apart_m2 > limit_m2 or (apart_m2 > point.reach_m2 and range_m < math.inf):
                continue
            rank = count
            while rank > 0 and (
                found[rank - 1].distance_m2 > apart_m2
                or (found[rank - 1].distance_m2 == apart_m2 and found[rank - 1].index > point.index)
            ):
                found[rank] = found[rank - 1]
                rank -= 1
            found[rank].distance_m2 = apart_m2
            found[rank].index = point.index
            count = min(count + 1, wanted)
            if count == wanted:
                limit_m2 = found[count - 1].distance_m2
    return count


@inline
def covering_site(world: World, x_m: float, y_m: float) -> int:
    """The site with the best mean gain of those that have a place in range; or NONE.

    Under one law that is taken to be the nearest.
    """
    if not world.has_one_law:
        return _strongest_site(world, x_m, y_m)
    count = find_nearest(world, world.site_line, x_m, y_m, 1, world.physics.longest_range_m)
    return world.found[0].index if count else NONE


@routine
def _strongest_site(world: World, x_m: float, y_m: float) -> int:
    """The first listed on a tie."""
    line, own_m = world.site_line, along_m(world, x_m, y_m)
    limit_m2, start = reach_m2(world.physics.longest_range_m), first_from(line, own_m)
    best, best_law, best_level, best_m2 = NONE, NONE, -math.inf, 0.0
    for side in range(2):
        place = start - side
        while 0 <= place < len(line) and (line[place].along_m - own_m) ** 2 <= limit_m2:
            site, apart_m2 = line[place].index, squared(line[place].x_m - x_m, line[place].y_m - y_m)
            is_near = apart_m2 <= min(limit_m2, line[place].reach_m2)
            place += 1 - 2 * side
            if not is_near:
                continue
            slant_m2 = apart_m2 + world.antennas[site].mast_m2
            law, level, exponent = link_law(world, site, x_m, y_m, slant_m2, False)
            if law == best_law and law != MAPPED and slant_m2 > best_m2:
                continue
            level = level_at(level, exponent, slant_m2)
            if level > best_level or (level == best_level and site < best):
                best, best_law, best_level, best_m2 = site, law, level, slant_m2
            if world.are_sites_alike and law == TO_SITES:  # none beats a nearer one that is in sight
                limit_m2 = apart_m2
    return best


@inline
def nearest_site(world: World, vehicle: Vehicle, time_s: float) -> tuple[int, int]:
    """The site that a vehicle observes, and the one that serves it: the same, or NONE if out of range."""
    serving = covering_site(world, vehicle.x_m, vehicle.y_m) if is_on_road(world, vehicle, time_s) else NONE
    if serving != NONE:
        return serving, serving
    find_nearest(world, world.site_line, vehicle.x_m, vehicle.y_m, 1, math.inf)
    return world.found[0].index, serving


@routine
def find_peers(world: World, vehicle: Vehicle) -> int:
    """The nearest in range of those on the road at the slot's start. One may be the vehicle itself."""
    physics, line = world.physics, world.peer_line
    if world.peer_line_slot != world.slot + 1:
        world.peer_line_slot = world.slot + 1
        count = 0
        for place in range(world.peer_count):
            other = world.vehicles[line[place].index]
            other.is_in_line = is_on_road(world, other, world.slot_start_s)
            line[count].index = line[place].index
            count += other.is_in_line
        staying = count
        for place in range(world.present_count):
            other = world.vehicles[world.present[place]]
            if not other.is_in_line and is_on_road(world, other, world.slot_start_s):
                other.is_in_line = True
                line[count].index = world.present[place]
                count += 1
        world.peer_count = count
        line_up(world, part(line, 0, count), count - staying)
    line = part(line, 0, world.peer_count)
    return find_nearest(world, line, vehicle.x_m, vehicle.y_m, physics.peers + 1, physics.v2v_range_m)


@inline
def mark_place(world: World, point: Point, index: int) -> None:
    vehicle = located(world, index)
    point.index = index
    point.x_m = vehicle.x_m
    point.y_m = vehicle.y_m
    point.along_m = along_m(world, vehicle.x_m, vehicle.y_m)
    point.reach_m2 = math.inf


@routine
def line_up(world: World, line: Any, newcomers: int) -> None:
    """Renew vehicles' places, and sort them. Shell's sort is linear on a line that is nearly in order."""
    for place in range(len(line)):
        mark_place(world, line[place], line[place].index)
    spare, gap = world.peer_line[len(world.peer_line) - 1], 1
    while 9 * gap < newcomers:
        gap = 3 * gap + 1
    while gap > 0:
        for place in range(gap, len(line)):
            if line[place].along_m < line[place - gap].along_m:
                world.peer_line[len(world.peer_line) - 1] = line[place]
                while place >= gap and line[place - gap].along_m > spare.along_m:
                    line[place] = line[place - gap]
                    place -= gap
                line[place] = spare
        gap //= 3
