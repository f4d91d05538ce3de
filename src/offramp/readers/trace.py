"""A trace as the simulator sees it, whatever file it came from."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Trace:
    """Vehicles' movement as legs: stretches of rows with no absence or teleport between them.

    Legs are ordered by start time. Leg k is rows `leg_start[k]:leg_start[k + 1]`, in strictly rising time.
    Time zero is the first timestamp.
    """

    vehicles: list[str]
    leg_vehicle: NDArray[np.int64]  # [legs], an index into `vehicles`
    leg_start: NDArray[np.int64]  # [legs + 1]
    time_s: NDArray[np.float64]  # [rows]
    x_m: NDArray[np.float64]  # [rows]
    y_m: NDArray[np.float64]  # [rows]
    duration_s: float
    digest: str  # changes whenever anything above does
