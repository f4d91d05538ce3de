"""Between degrees and a trace's metres."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offramp.errors import InputError

Axis = NDArray[np.float64]


@dataclass(frozen=True)
class Projection:
    """A map projection in PROJ's notation, and the shift that SUMO adds to it."""

    definition: str
    offset_x_m: float = 0.0
    offset_y_m: float = 0.0

    @classmethod
    def around(cls, lon: float, lat: float) -> "Projection":
        """A projection that is true to the ground within 0.01 % for 120 km around, and 0.5 % for 900 km."""
        return cls(f"+proj=stere +lon_0={lon:.2f} +lat_0={lat:.2f} +ellps=WGS84 +units=m")

    def to_metres(self, lon: Axis, lat: Axis) -> tuple[Axis, Axis]:
        x_m, y_m = self._proj()(lon, lat)
        return np.atleast_1d(x_m) + self.offset_x_m, np.atleast_1d(y_m) + self.offset_y_m

    def to_degrees(self, x_m: Axis, y_m: Axis) -> tuple[Axis, Axis]:
        """Longitude and latitude."""
        lon, lat = self._proj()(x_m - self.offset_x_m, y_m - self.offset_y_m, inverse=True)
        return np.atleast_1d(lon), np.atleast_1d(lat)

    def _proj(self) -> Any:
        import pyproj

        try:
            return pyproj.Proj(self.definition)
        except pyproj.exceptions.ProjError as error:
            raise InputError(f"the SUMO network's projParameter cannot be used ({error})") from None
