"""A link's gain by the map: that of the nearest of its spots, if any is within reach.

A map is kept as its own points, not as a raster, so that rows at any spacing are followed exactly.
"""

import math

from offramp.structs.layout import NONE
from offramp.structs.routines import inline, routine
from offramp.vehicular.world.powers import exp2, log2
from offramp.vehicular.world.propagation import Propagation, cell_span

NO_SIGNAL = 1e-12  # the SINR that stands for a rate of 0


@routine
def spot_for(world: Propagation, site: int, x_m: float, y_m: float, serves: bool) -> int:
    """The map's spot for a link, or NONE. Rows that name no site describe only a link that `serves`."""
    spot = _nearest_spot(world, world.antennas[site].layer, x_m, y_m)
    return _nearest_spot(world, world.serving_layer, x_m, y_m) if spot == NONE and serves else spot


@inline
def spot_level(world: Propagation, site: int, spot: int) -> float:
    """The gain's logarithm to base 2."""
    antenna = world.antennas[site]
    scaled = antenna.map_scale * world.spots[spot].value
    return antenna.map_level + (log2(max(NO_SIGNAL, exp2(scaled) - 1)) if world.maps_rates else scaled)


@routine
def _nearest_spot(world: Propagation, layer: int, x_m: float, y_m: float) -> int:
    if layer == NONE:
        return NONE
    grid, starts = world.layers[layer], world.spot_starts
    x, y = (x_m - grid.x_m) * grid.cells_per_m, (y_m - grid.y_m) * grid.cells_per_m
    nearest, nearest_m2 = NONE, world.spot_reach_m * world.spot_reach_m
    radius = min(0.5, world.spot_reach_m * grid.cells_per_m)  # in cells; the first look mostly settles it
    while True:
        first_row, row_stop = cell_span(y - radius, y + radius, grid.rows)
        first, stop = cell_span(x - radius, x + radius, grid.columns)
        for row in range(first_row, row_stop):
            cell = grid.first + row * grid.columns
            for index in range(starts[cell + first], starts[cell + stop]):
                east_m, north_m = world.spots[index].x_m - x_m, world.spots[index].y_m - y_m
                if east_m * east_m + north_m * north_m < nearest_m2:
                    nearest, nearest_m2 = index, east_m * east_m + north_m * north_m
        if math.sqrt(nearest_m2) * grid.cells_per_m <= radius:
            return nearest
        radius = math.sqrt(nearest_m2) * grid.cells_per_m
