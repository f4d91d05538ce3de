"""Buildings as the engine reads them: a grid of walls, and each site's table of sight."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offramp.compiled import kernel
from offramp.readers import cache
from offramp.readers.buildings import Buildings
from offramp.sources import source_digest
from offramp.storage import digest
from offramp.structs.block import Block
from offramp.structs.layout import dtype_of, records
from offramp.vehicular.system.surroundings.grids import binned
from offramp.vehicular.world.line_of_sight import WEDGES, fill_wedges
from offramp.vehicular.world.propagation import Antenna, Propagation, Wall, Wedge, propagation_at

CELL_M = 16.0  # about a house


@dataclass(frozen=True, eq=False)
class Walls:
    buildings: Buildings
    # By a site's position: its wedges, and the footprints that it stands on.
    _sights: dict[tuple[float, float], tuple[Any, Any]] = field(default_factory=dict)

    @cached_property
    def _grid(self) -> dict[str, Any]:
        ends_m, footprints = self.buildings.walls
        grid, starts, listed = binned(
            np.minimum(ends_m[:, :2], ends_m[:, 2:]), np.maximum(ends_m[:, :2], ends_m[:, 2:]), CELL_M
        )
        ends = dict(zip(("x_m", "y_m", "to_x_m", "to_y_m"), ends_m[listed].T, strict=True))
        walls = records(Wall, len(listed), building=footprints[listed], **ends)
        return {"wall_grid": grid, "wall_starts": starts.astype(np.int32), "walls": walls}

    def fields(self, antennas: Any) -> dict[str, Any]:
        """The walls' fields of `Propagation`. It also sets those of `antennas` that point into them."""
        places = list(zip(antennas["x_m"].tolist(), antennas["y_m"].tolist(), strict=True))
        if new := [place for place in dict.fromkeys(places) if place not in self._sights]:
            self._sights.update(zip(new, self._look_from(np.array(new)), strict=True))
        wedges, roofs = zip(*(self._sights[place] for place in places), strict=True)
        return self._grid | {"wedges": np.concatenate(wedges), "roofs": _listed(antennas, roofs)}

    def _look_from(self, places_m: NDArray[np.float64]) -> list[tuple[Any, Any]]:
        standing, footprints = self.buildings.under(places_m)
        roofs = np.split(footprints, np.searchsorted(standing, np.arange(1, len(places_m))))

        def look() -> cache.Arrays:
            antennas = records(Antenna, len(places_m), x_m=places_m[:, 0], y_m=places_m[:, 1])
            own = {"roofs": _listed(antennas, roofs), "wedges": records(Wedge, len(places_m) * WEDGES)}
            place = Block(Propagation, {}, antennas=antennas, **own, **self._grid)
            _fill_all_wedges(place.address)
            return {"wedges": place["wedges"].view(np.int16)}

        inputs = source_digest(__name__), self.buildings.digest, digest([places_m.tobytes()])
        wedges = cache.kept("sight", [], inputs, look)["wedges"].view(dtype_of(Wedge))
        return list(zip(wedges.reshape(-1, WEDGES), roofs, strict=True))

    def __getstate__(self) -> dict[str, Any]:
        return {"buildings": self.buildings, "_sights": self._sights}


def _listed(antennas: Any, roofs: Any) -> NDArray[np.int32]:
    """All the antennas' roofs in one array, into which they then point."""
    counts = np.array(list(map(len, roofs)))
    antennas["roof_stop"] = counts.cumsum()
    antennas["first_roof"] = antennas["roof_stop"] - counts
    return np.concatenate(roofs).astype(np.int32)


@kernel
def _fill_all_wedges(address: int) -> None:
    place = propagation_at(address)
    for site in range(len(place.antennas)):
        fill_wedges(place, site)
