"""A trace as the simulator sees it, whatever file it came from."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from offramp.readers.projection import Projection

Coordinates = Literal["metres", "degrees"]


@dataclass(frozen=True, eq=False)
class Trace:
    """Vehicles' movement as legs: stretches of rows with no absence or teleport between them.

    Legs are ordered by start time. Leg k is rows `leg_start[k]:leg_start[k + 1]`, in strictly rising time,
    and may be a single row. Time zero is the file's first timestamp, even that of an empty step.
    """

    vehicles: list[str] = field(repr=False)  # by first appearance, then name
    leg_vehicle: NDArray[np.int64]  # [legs], an index into `vehicles`
    leg_start: NDArray[np.int64]  # [legs + 1]
    time_s: NDArray[np.float64]  # [rows]
    x_m: NDArray[np.float64]  # [rows]
    y_m: NDArray[np.float64]  # [rows]
    duration_s: float  # from time zero to the last row
    digest: str  # changes whenever anything above does
    coordinates: Coordinates = "metres"  # of the file
    projection: Projection | None = None  # from degrees to x_m and y_m, where known
    network: str | None = None  # the path of its SUMO network, where known
    first_time: str = "0 s"  # time zero on the file's clock
    skipped: dict[str, int] = field(default_factory=dict)  # what was left out, and how many
    notes: tuple[str, ...] = ()  # how doubtful things were settled
    columns: dict[str, str] = field(default_factory=dict)  # the header that each column was taken from
    ignored: tuple[str, ...] = ()  # the other headers
    traits: dict[str, list[Any]] = field(default_factory=dict, repr=False)  # by column, each vehicle's value
    weights: NDArray[np.float64] | None = None  # each vehicle's tasks against another's, where they differ

    @property
    def span_s(self) -> float:
        """The time from the first row to the last, the same whether or not the file has its empty steps."""
        return round(self.duration_s - float(self.time_s[0]), 6)

    @property
    def leg_times_s(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """When each leg starts, and when it ends."""
        return self.time_s[self.leg_start[:-1]], self.time_s[self.leg_start[1:] - 1]

    def busy_and_vehicle_s(self, from_s: float = 0.0, to_s: float = np.inf) -> tuple[float, float]:
        """For how long anything is on the road, and the time spent there by all vehicles together."""
        starts_s, ends_s = (np.clip(times_s, from_s, to_s) for times_s in self.leg_times_s)
        reached_s = np.maximum.accumulate(ends_s)
        idle_s = np.maximum(0, starts_s[1:] - reached_s[:-1]).sum()
        return float(reached_s[-1] - starts_s[0] - idle_s), float((ends_s - starts_s).sum())

    def each_vehicles_s(self, from_s: float, to_s: float) -> NDArray[np.float64]:
        """Each vehicle's time on the road."""
        starts_s, ends_s = (np.clip(times_s, from_s, to_s) for times_s in self.leg_times_s)
        return np.bincount(self.leg_vehicle, ends_s - starts_s, len(self.vehicles)).astype(float)

    @cached_property
    def distance_m(self) -> float:
        """The distance driven by all vehicles, jumps aside."""
        steps_m = np.hypot(np.diff(self.x_m), np.diff(self.y_m))
        steps_m[self.leg_start[1:-1] - 1] = 0
        return float(steps_m.sum())

    @cached_property
    def extent_m(self) -> tuple[float, float, float, float]:
        """West, south, east and north."""
        return float(self.x_m.min()), float(self.y_m.min()), float(self.x_m.max()), float(self.y_m.max())
