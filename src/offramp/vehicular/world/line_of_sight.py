"""Whether a wall stands between two positions.

A walk through the grid of walls is exact. A site also has a table of wedges, which settles most of its
links with one look-up, and leaves the rest to the walk. The tables change no result, and in Bad Hersfeld
they settle 99 % of links.
"""

import numpy as np

from offramp.structs.layout import Rows
from offramp.structs.native import part
from offramp.structs.routines import inline, routine
from offramp.vehicular.world.propagation import Propagation, Wall, Wedge, cell_span

WEDGES = 1024  # a power of two, so that none straddles an axis
HORIZON_M = 1500.0  # a table knows the walls so far from its site
_SLACK = 1e-5  # far more than any rounding, of a distance as a share, and of a position in cells

STEPS_PER_M = 8  # so that a wedge takes four bytes, and a town's tables stay in the processor's cache
MOST_STEPS = 2**15 - 1

Position = tuple[float, float]
Ray = tuple[int, int]  # a line's place in `Propagation.wedges`, and its length in steps


@inline
def _bearing(x_m: float, y_m: float) -> float:
    """A direction in wedges, anticlockwise from the south. It rises with the angle, with no arctangent."""
    north = y_m / (abs(x_m) + abs(y_m) + 1e-300)
    return (1 + north if x_m >= 0 else 3 - north) * (WEDGES / 4)


@inline
def _steps(length_m: float) -> int:
    steps = length_m * STEPS_PER_M
    return np.int32(steps if steps < MOST_STEPS else MOST_STEPS)  # type: ignore[return-value]


@inline
def ray(site: int, east_m: float, north_m: float) -> Ray:
    """The ray to a position so far from a site. It reads no table, so it can run in vector instructions."""
    wedge = int(np.int32(_bearing(east_m, north_m))) & (WEDGES - 1)
    return site * WEDGES + wedge, np.int64(_steps(abs(east_m) + abs(north_m)))  # type: ignore[return-value]


@inline
def is_hidden(world: Propagation, site: int, end: Position, line: Ray) -> bool:
    """Whether a building, other than those that the site stands on, blocks its line to a position."""
    wedge, steps = world.wedges[line[0]], line[1]
    if (steps - wedge.clear_steps) | (
        wedge.blocked_steps - steps
    ) < 0:  # one branch, which is easy to predict
        return steps > wedge.blocked_steps
    antenna = world.antennas[site]
    roofs = part(world.roofs, antenna.first_roof, antenna.roof_stop - antenna.first_roof)
    away_m = abs(end[0] - antenna.x_m) + abs(end[1] - antenna.y_m)
    clear_share = wedge.clear_steps / (STEPS_PER_M * away_m + 1e-300)
    return _meets_wall(world, (antenna.x_m, antenna.y_m), end, clear_share, roofs)


@inline
def is_blocked(world: Propagation, start: Position, end: Position) -> bool:
    return _meets_wall(world, start, end, 0.0, part(world.roofs, 0, 0))


@routine
def _meets_wall(
    world: Propagation, start: Position, end: Position, clear_share: float, roofs: Rows[int]
) -> bool:
    """Whether a line meets a wall, row by row of the grid. Its first `clear_share` is known not to."""
    grid, walls, starts = world.wall_grid, world.walls, world.wall_starts
    east_m, north_m = end[0] - start[0], end[1] - start[1]
    x, y = (end[0] - grid.x_m) * grid.cells_per_m, (end[1] - grid.y_m) * grid.cells_per_m
    cells_per_m = (1 - clear_share) * grid.cells_per_m
    from_x, from_y = x - east_m * cells_per_m, y - north_m * cells_per_m
    south, north = min(y, from_y), max(y, from_y)
    is_level = north - south < _SLACK
    slope = 0.0 if is_level else east_m / north_m
    first_row, row_stop = cell_span(south - _SLACK, north + _SLACK, grid.rows)
    for step in range(row_stop - first_row):
        row = first_row + step if north_m > 0 else row_stop - 1 - step
        one = from_x if is_level else x + (min(max(float(row), south), north) - y) * slope
        other = x + (min(max(row + 1.0, south), north) - y) * slope
        first, stop = cell_span(min(one, other) - _SLACK, max(one, other) + _SLACK, grid.columns)
        for index in range(starts[row * grid.columns + first], starts[row * grid.columns + stop]):
            if _crosses(walls[index], start, east_m, north_m) and not _is_among(walls[index], roofs):
                return True
    return False


@inline
def _crosses(wall: Wall, start: Position, east_m: float, north_m: float) -> bool:
    """Whether a line crosses or touches a wall. One along a wall touches the next wall's end."""
    x_m, y_m = wall.x_m - start[0], wall.y_m - start[1]
    to_x_m, to_y_m = wall.to_x_m - start[0], wall.to_y_m - start[1]
    side, to_side = east_m * y_m - north_m * x_m, east_m * to_y_m - north_m * to_x_m
    start_side = x_m * to_y_m - y_m * to_x_m
    return (side * to_side <= 0) & (start_side * (start_side + side - to_side) <= 0) & (side != to_side)


@inline
def _is_among(wall: Wall, buildings: Rows[int]) -> bool:
    is_found = False
    for index in range(len(buildings)):
        is_found |= buildings[index] == wall.building
    return is_found


@routine
def fill_wedges(world: Propagation, site: int) -> None:
    """Work out a site's table."""
    antenna, grid, wedges = world.antennas[site], world.wall_grid, part(world.wedges, site * WEDGES, WEDGES)
    for index in range(WEDGES):
        wedges[index].clear_steps = _steps(HORIZON_M)
        wedges[index].blocked_steps = MOST_STEPS
    roofs = part(world.roofs, antenna.first_roof, antenna.roof_stop - antenna.first_roof)
    x, y = (antenna.x_m - grid.x_m) * grid.cells_per_m, (antenna.y_m - grid.y_m) * grid.cells_per_m
    horizon = HORIZON_M * grid.cells_per_m + 1
    first_row, row_stop = cell_span(y - horizon, y + horizon, grid.rows)
    for row in range(first_row, row_stop):
        width = horizon + 1 - abs(row + 0.5 - y)
        first, stop = cell_span(x - width, x + width, grid.columns)
        starts = part(world.wall_starts, row * grid.columns, grid.columns + 1)
        for index in range(starts[first], starts[stop]):
            wall = world.walls[index]
            if not _is_among(wall, roofs):
                one = wall.x_m - antenna.x_m, wall.y_m - antenna.y_m
                other = wall.to_x_m - antenna.x_m, wall.to_y_m - antenna.y_m
                _cast_shadow(wedges, one, other)


@inline
def _cast_shadow(wedges: Rows[Wedge], one: Position, other: Position) -> None:
    """Enter a wall in the wedges that it spans. In each, |x| + |y| is least and most at the ends."""
    first, last = int(_bearing(one[0], one[1])), int(_bearing(other[0], other[1]))
    area_m2 = one[0] * other[1] - one[1] * other[0]
    count = (last - first if area_m2 >= 0 else first - last) & (WEDGES - 1)
    is_edge_on = count > WEDGES // 2 + 1  # and rounding has put its ends in the wrong order
    if (area_m2 < 0) != is_edge_on:
        one, other, first, area_m2 = other, one, last, -area_m2
    count = WEDGES - count if is_edge_on else count
    entry_m, end_m = abs(one[0]) + abs(one[1]), abs(other[0]) + abs(other[1])
    farthest_m = max(entry_m, end_m)
    for step in range(count + 1):
        exit_m = end_m
        if step < count:
            turn = ((first + step + 1) & (WEDGES - 1)) * (4 / WEDGES)
            north = turn - 1 if turn <= 2 else 3 - turn
            east = 1 - abs(north) if turn <= 2 else abs(north) - 1
            exit_m = area_m2 / (east * (other[1] - one[1]) - north * (other[0] - one[0]))
            exit_m = min(exit_m, farthest_m) if exit_m > 0 else 0.0
        wedge = wedges[(first + step) & (WEDGES - 1)]
        wedge.clear_steps = min(wedge.clear_steps, _steps(min(entry_m, exit_m) * (1 - _SLACK)))
        if 0 < step < count:
            wedge.blocked_steps = min(wedge.blocked_steps, _steps(max(entry_m, exit_m) * (1 + _SLACK)))
        entry_m = exit_m
