"""Coverage and gains (eqs. 7-14)."""

import math
from typing import Any

from offramp.structs.layout import NONE
from offramp.structs.routines import inline, routine, routine_with
from offramp.vehicular.world.line_of_sight import Position, Ray, is_blocked, is_hidden, ray
from offramp.vehicular.world.mobility import is_on_road
from offramp.vehicular.world.powers import exp2, log2
from offramp.vehicular.world.propagation import MAPPED, TO_PEERS, TO_SITES, PathLaw, Propagation
from offramp.vehicular.world.radio_map import spot_for, spot_level
from offramp.vehicular.world.records import Site, Vehicle, World
from offramp.vehicular.world.shadowing import fading_gain, field_gain, knot_at

MAX_TIME_IN_RANGE_S = 60.0
EDGE_M = 1e-9  # a range's end is included, whatever interpolation rounds to
_FARTHEST_M2 = 1e30
_LINK_BITS = 15  # room for every site's number
_LAW_BITS = 16  # and for two laws a site


@inline
def squared(x: float, y: float) -> float:
    return x * x + y * y


@inline
def distance_m2(one: Any, other: Any) -> float:
    """The square of the horizontal distance."""
    return squared(one.x_m - other.x_m, one.y_m - other.y_m)


@inline
def reach_m2(range_m: Any) -> Any:
    return (range_m + EDGE_M) * (range_m + EDGE_M)


@inline
def covers(world: World, site: Site, vehicle: Vehicle, time_s: float) -> bool:
    return distance_m2(site, vehicle) <= reach_m2(site.range_m) and is_on_road(world, vehicle, time_s)


@routine
def time_in_range_s(x_m: float, y_m: float, x_mps: float, y_mps: float, range_m: float) -> float:
    """The time until something at (x, y) from a range's centre leaves it, if it keeps its velocity."""
    speed2, closing = squared(x_mps, y_mps), -(x_m * x_mps + y_m * y_mps)
    if speed2 == 0:
        return MAX_TIME_IN_RANGE_S
    inside_m2 = max(0.0, range_m * range_m - squared(x_m, y_m))
    return min(MAX_TIME_IN_RANGE_S, (closing + math.sqrt(closing * closing + speed2 * inside_m2)) / speed2)


@routine_with(forceinline=True, fastmath={"contract"})
def level_at(level: float, exponent: float, slant_m2: float) -> float:
    """A power law's logarithm to base 2."""
    slant_m2 = slant_m2 if slant_m2 > 1 else 1.0
    return level + exponent * log2(slant_m2 if slant_m2 < _FARTHEST_M2 else _FARTHEST_M2)


@inline
def power_law(level: float, exponent: float, slant_m2: float) -> float:
    return exp2(level_at(level, exponent, slant_m2))


@inline
def _slope(law: PathLaw, slant_m2: float) -> tuple[float, float]:
    return (law.far_level, law.far_exponent) if slant_m2 > law.break_m2 else (law.level, law.exponent)


@inline
def link_law(
    world: Propagation, site: int, x_m: float, y_m: float, slant_m2: float, serves: bool
) -> tuple[int, float, float]:
    """The number of the law between a site and a position, and its level and exponent there.

    Every gain to a site comes from this: the map's where it has one, or else the law for a clear or a blocked
    line. `serves` is false for a link that only interferes.
    """
    line = ray(site, x_m - world.antennas[site].x_m, y_m - world.antennas[site].y_m)
    return ray_law(world, site, (x_m, y_m), slant_m2, line, serves)


@inline
def ray_law(
    world: Propagation, site: int, end: Position, slant_m2: float, line: Ray, serves: bool
) -> tuple[int, float, float]:
    """The rest of `link_law`, for those who work out many rays at once."""
    spot = spot_for(world, site, end[0], end[1], serves) if len(world.spots) else NONE
    if spot != NONE:
        return MAPPED, spot_level(world, site, spot), 0.0
    return _modelled_law(world, site, end, slant_m2, line)


@inline
def _modelled_law(
    world: Propagation, site: int, end: Position, slant_m2: float, line: Ray
) -> tuple[int, float, float]:
    number = world.antennas[site].law + int(len(world.walls) > 0 and is_hidden(world, site, end, line))
    level, exponent = _slope(world.laws[number], slant_m2)
    return number, level, exponent


@inline
def map_shortfall(world: Propagation, site: int, x_m: float, y_m: float) -> float:
    """How far the map puts a serving link below the model, as a logarithm to base 2 that is never negative.

    The position's unmapped links lose as much, or else a distant site would hear it better than its own.
    """
    return _shortfall(world, site, x_m, y_m) if len(world.spots) else 0.0


@routine
def _shortfall(world: Propagation, site: int, x_m: float, y_m: float) -> float:
    spot, antenna = spot_for(world, site, x_m, y_m, True), world.antennas[site]
    if spot == NONE:
        return 0.0
    east_m, north_m = x_m - antenna.x_m, y_m - antenna.y_m
    slant_m2 = squared(east_m, north_m) + antenna.mast_m2
    _, level, exponent = _modelled_law(world, site, (x_m, y_m), slant_m2, ray(site, east_m, north_m))
    return max(0.0, level_at(level, exponent, slant_m2) - spot_level(world, site, spot))


@inline
def interfering_level(number: int, level: float, shortfall: float) -> float:
    """The level of a link that only interferes, under the law of that number."""
    return level if number == MAPPED else level - shortfall


@inline
def mean_gain(world: Propagation, site: int, x_m: float, y_m: float, serves: bool, shortfall: float) -> float:
    """The gain between a site and a position, without shadowing or fading."""
    antenna = world.antennas[site]
    slant_m2 = squared(antenna.x_m - x_m, antenna.y_m - y_m) + antenna.mast_m2
    number, level, exponent = link_law(world, site, x_m, y_m, slant_m2, serves)
    return power_law(interfering_level(number, level, shortfall), exponent, slant_m2)


@inline
def _path_gain(world: World, site: int, index: int, horizontal_m2: float) -> tuple[int, float]:
    """The law's number, and the mean gain."""
    vehicle, slant_m2 = world.vehicles[index], horizontal_m2 + world.sites[site].mast_m2
    number, level, exponent = TO_SITES, world.laws[TO_SITES].level, world.laws[TO_SITES].exponent
    if not world.has_one_law:
        number, level, exponent = link_law(world, site, vehicle.x_m, vehicle.y_m, slant_m2, True)
    return number, power_law(level, exponent, slant_m2)


@routine
def site_gain(world: World, site: int, index: int, horizontal_m2: float) -> float:
    """The gain between a site and a vehicle that has been located, both ways, for this slot."""
    number, gain = _path_gain(world, site, index, horizontal_m2)
    return gain * chance_gain(world, number, site, index)


@routine
def unfaded_gain(world: World, site: int, index: int, horizontal_m2: float) -> float:
    """`site_gain` without its fast fading."""
    number, gain = _path_gain(world, site, index, horizontal_m2)
    gain *= _shadowing_gain(world, number, site, index)
    return gain * _channel_factor(world, site, index) if len(world.links) else gain


@inline
def chance_gain(world: World, number: int, site: int, index: int) -> float:
    """A link's shadowing and fading under the law of that number, and what a user's channel makes of it."""
    gain = _shadowing_gain(world, number, site, index)
    if len(world.links):
        gain *= _channel_factor(world, site, index)
    return gain * fading_gain(world, world.laws[number], index, site) if world.physics.has_fading else gain


@routine
def _channel_factor(world: World, site: int, index: int) -> float:
    """What turns Offramp's gain into the user's; 1 for a link that has not been asked for in this slot."""
    span = world.link_spans[index]
    for place in range(span.first, span.stop if span.slot == world.slot + 1 else 0):
        if world.links[place].site == site:
            return world.links[place].factor
    return 1.0


@inline
def _shadowing_gain(world: World, number: int, site: int, index: int) -> float:
    law, vehicle = world.laws[number], world.vehicles[index]
    if law.shadowing_db == 0:
        return 1.0
    link, knot = site if world.physics.has_link_shadowing else 0, knot_at(law, vehicle.driven_m)
    key = (((knot << _LAW_BITS) + number) << _LINK_BITS) + link
    if vehicle.shadowing_key != key:
        vehicle.shadowing_key = key
        vehicle.shadowing = field_gain(world, law, index, link, knot)
    return vehicle.shadowing


@inline
def peer_path_gain(world: World, first: Vehicle, second: Vehicle) -> tuple[PathLaw, float]:
    """The law between two vehicles, and the mean gain."""
    ends = (first.x_m, first.y_m), (second.x_m, second.y_m)
    law = world.laws[TO_PEERS + int(len(world.walls) > 0 and is_blocked(world, ends[0], ends[1]))]
    level, exponent = _slope(law, distance_m2(first, second))
    return law, power_law(level, exponent, distance_m2(first, second))


@routine
def peer_gain(world: World, one: int, other: int) -> float:
    """Like `site_gain` between two vehicles, whose shadowing changes as either drives."""
    owner, link = min(one, other), -1 - max(one, other)
    first, second = world.vehicles[owner], world.vehicles[max(one, other)]
    law, gain = peer_path_gain(world, first, second)
    if law.shadowing_db > 0:
        gain *= field_gain(world, law, owner, link, knot_at(law, first.driven_m + second.driven_m))
    return gain * fading_gain(world, law, owner, link) if world.physics.has_fading else gain
