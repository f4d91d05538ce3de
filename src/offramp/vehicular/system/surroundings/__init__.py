"""A place's buildings and radio map, and the tables that the engine reads of them for any sites there."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from offramp.readers.buildings import Buildings
from offramp.readers.radio_map import WORDING
from offramp.structs.layout import NONE, records
from offramp.vehicular.scenario.keys import Scenario
from offramp.vehicular.system.surroundings.mapping import FittedMap
from offramp.vehicular.system.surroundings.path_losses import path_laws
from offramp.vehicular.system.surroundings.walls import Walls
from offramp.vehicular.world.propagation import Antenna


@dataclass(frozen=True, eq=False)
class Surroundings:
    walls: Walls | None = None
    map: FittedMap | None = None

    @property
    def buildings(self) -> Buildings | None:
        return self.walls.buildings if self.walls else None

    @property
    def describes_serving_links(self) -> bool:
        """Whether the map has rows without a site, which say nothing of where sites should stand."""
        return self.map is not None and None in self.map.names

    @property
    def summary(self) -> str:
        """What is known of the place, in a few words; empty if nothing is."""
        parts = []
        if buildings := self.buildings:
            skipped = sum(buildings.skipped.values())
            others = f" ({skipped:,} other polygon{'s' * (skipped > 1)} skipped)" if skipped else ""
            parts.append(f"{buildings.count:,} building{'s' * (buildings.count > 1)}{others}")
        if self.map:
            width_m, rows = self.map.fit.width_m, self.map.row_count
            smoothing = f", smoothed over {width_m:g} m" if width_m else ""
            name = WORDING[self.map.read.quantity].name
            parts.append(f"a map of {name} ({rows:,} row{'s' * (rows > 1)}{smoothing})")
        return " and ".join(parts)

    @property
    def digest(self) -> str:
        return f"{self.buildings.digest if self.buildings else ''} {self.map.digest if self.map else ''}"

    def fields(self, scenario: Scenario, site_table: pl.DataFrame, sites: Any) -> dict[str, Any]:
        """The fields of `Propagation` for some sites, given as their table and their records."""
        places = {name: sites[name] for name in ("x_m", "y_m", "mast_m2")}
        antennas = records(Antenna, len(sites), layer=NONE, **places)
        fields = {"antennas": antennas, "has_one_law": not (self.walls or self.map)}
        fields["are_sites_alike"] = self.map is None and len(set(sites["mast_m2"])) == 1
        if self.walls:
            fields |= self.walls.fields(antennas)
        if self.map:
            fields |= self.map.fields(antennas, site_table, sites, scenario)
        scatter_db = self.map.scatter_db(antennas) if self.map else 0
        laws, antennas["law"] = path_laws(scenario, sites["mast_m2"], self.walls is not None, scatter_db)
        return fields | {"laws": laws}
