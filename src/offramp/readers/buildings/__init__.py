"""Buildings' footprints, in the frame of the traffic among them."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from offramp.errors import InputError, tell
from offramp.readers import cache
from offramp.readers.buildings.formats import FORMATS, read_outlines
from offramp.readers.buildings.outlines import Outlines
from offramp.readers.placing import from_degrees, nearest_frame
from offramp.readers.projection import Axis
from offramp.readers.source import Source, existing_file
from offramp.readers.trace import Trace
from offramp.readers.traces.formats.sumo_run import SumoConfiguration, is_configuration
from offramp.readers.traces.network import in_each_frame, location_of
from offramp.storage import digest

FAR_M = 1000  # from all the traffic, for the nearest building
# So much traffic so far from any building suggests a file of only part of the place.
OPEN_SHARE, OPEN_M = 0.2, 250
TRAFFIC_POINTS = 5000
# Traffic that is this often indoors, against the same traffic moved aside, is not on these streets.
MISPLACED_SHARE, MISPLACED_BUILDINGS, ASIDE_M = 0.7, 30, 40
_WHAT = "the buildings"


@dataclass(frozen=True, eq=False)
class Buildings:
    footprints: Any  # an array of shapely's polygons
    count: int  # a building may have several
    skipped: dict[str, int]  # the files' other shapes, by kind

    @cached_property
    def walls(self) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
        """[walls, (x_m, y_m, to_x_m, to_y_m)], and the footprint of each."""
        import shapely

        rings, footprints = shapely.get_rings(self.footprints, return_index=True)
        points_m, ring = shapely.get_coordinates(rings, return_index=True)
        is_wall = (ring[:-1] == ring[1:]) & (points_m[:-1] != points_m[1:]).any(axis=1)
        return np.hstack([points_m[:-1], points_m[1:]])[is_wall], footprints[ring[:-1][is_wall]]

    @property
    def corners(self) -> pl.DataFrame:
        """The corners to draw, as `ring`, `x_m` and `y_m`. Courtyards run the other way round."""
        import shapely

        rings = shapely.get_rings(shapely.orient_polygons(self.footprints))
        points_m, ring = shapely.get_coordinates(rings, return_index=True)
        return pl.DataFrame({"ring": ring, "x_m": points_m[:, 0], "y_m": points_m[:, 1]})

    @cached_property
    def digest(self) -> str:
        return digest(array.tobytes() for array in self.walls)

    @cached_property
    def _tree(self) -> Any:
        import shapely

        return shapely.STRtree(self.footprints)

    def under(self, points_m: NDArray[np.float64]) -> NDArray[np.int64]:
        """[(point, footprint), pairs], for each point on a footprint or within a millimetre, by point."""
        import shapely

        pairs: NDArray[np.int64] = self._tree.query(shapely.points(points_m), "dwithin", 1e-3)
        return pairs

    def away_m(self, points_m: NDArray[np.float64]) -> NDArray[np.float64]:
        """The distance from each point to its nearest building."""
        import shapely

        found = self._tree.query_nearest(shapely.points(points_m), return_distance=True, all_matches=False)
        return np.asarray(found[1])

    def __getstate__(self) -> dict[str, Any]:
        return {"footprints": self.footprints, "count": self.count, "skipped": self.skipped}


def read_buildings(source: Source, trace: Trace | None) -> Buildings:
    """The buildings of a file of polygons, or a SUMO configuration's. With no trace they line a road."""
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"radio.buildings names a file, and cannot be a data frame; {FORMATS}")
    path = existing_file(source)
    is_named = not is_configuration(path)
    buildings = _read([path] if is_named else SumoConfiguration(path).additional_files(), trace, is_named)
    if not buildings.count:
        others = ", ".join(f"{count:,} {kind[:40]}" for kind, count in list(buildings.skipped.items())[:8])
        found = f"only other shapes ({others}). A building has the type or the property 'building'"
        raise InputError(
            f"{path}: it holds no buildings, {found if others else f'nor any polygon; {FORMATS}'}"
        )
    if trace:
        check_near(path, buildings, _sample_m(trace))
        _check_streets(path, buildings, trace)
    return buildings


def own_buildings(source: Source, trace: Trace) -> Buildings | None:
    """The buildings of a trace that is a SUMO configuration or Veins' launch file, if it has any."""
    if not (
        isinstance(source, str | os.PathLike) and Path(source).is_file() and is_configuration(Path(source))
    ):
        return None
    buildings = _read(SumoConfiguration(Path(source)).additional_files(), trace, False)
    return buildings if buildings.count else None


def _read(paths: Sequence[Path], trace: Trace | None, is_named: bool) -> Buildings:
    import shapely

    footprints, count, skipped = [np.empty(0, object)], 0, Counter[str]()
    for path in paths:
        outlines = _outlines(path, is_named)
        count, skipped = count + outlines.count, skipped + Counter(outlines.skipped)
        if outlines.count:
            starts = outlines.ring_start, outlines.polygon_start
            points_m = _placed(path, outlines, trace)
            footprints.append(shapely.from_ragged_array(shapely.GeometryType.POLYGON, points_m, starts))
    return Buildings(np.concatenate(footprints), count, dict(skipped.most_common()))


def _outlines(path: Path, is_named: bool) -> Outlines:
    arrays = cache.kept(
        "buildings", [path], is_named, lambda: cache.packed(read_outlines(path, is_named=is_named))
    )
    return Outlines(**cache.unpacked(arrays))


def _placed(path: Path, outlines: Outlines, trace: Trace | None) -> NDArray[np.float64]:
    points_m, in_degrees = outlines.points.copy(), outlines.is_in_degrees
    if in_degrees.any():
        if trace is None:
            raise InputError(
                f"{path}: the buildings are in degrees, and a built-in road lies nowhere on the earth. "
                "Give a trace or points of that place, or SUMO's polygons in the road's metres"
            )
        if trace.projection is None:
            raise InputError(
                f"{path}: the buildings are in degrees and the traffic is in metres. Set traffic.network to "
                "the trace's SUMO network, which must have a map projection, or give polygons in metres"
            )
        lon, lat = points_m[in_degrees].T
        points_m[in_degrees] = np.column_stack(from_degrees(str(path), lon, lat, trace, _WHAT))
    if trace and not in_degrees.all():
        x_m, y_m = points_m[~in_degrees].T
        points_m[~in_degrees] = np.column_stack(_from_metres(path, outlines.location, x_m, y_m, trace))
    if not (np.abs(points_m) < 1e8).all():
        raise InputError(f"{path}: some buildings lie off the map. Are longitude and latitude swapped?")
    return points_m


def _from_metres(
    path: Path, location: dict[str, str], x_m: Axis, y_m: Axis, trace: Trace
) -> tuple[Axis, Axis]:
    """Metres in the trace's frame. A file that states its projection may be of another cut of the map."""
    own = location_of(path, location).projection if "projParameter" in location else None
    if own and trace.projection and own != trace.projection:
        return trace.projection.to_metres(*own.to_degrees(x_m, y_m))
    frames = in_each_frame(trace, x_m, y_m)
    if own and not trace.projection:
        frames.append((x_m - own.offset_x_m, y_m - own.offset_y_m))  # as --fcd-output.utm writes a trace
    if not frames:
        raise InputError(
            f"{path}: the buildings are in metres and the trace is in degrees. Set traffic.network to the "
            "SUMO network that they stand on"
        )
    return nearest_frame(frames, trace)


def _sample_m(trace: Trace) -> NDArray[np.float64]:
    every = 1 + len(trace.x_m) // TRAFFIC_POINTS
    return np.unique(np.column_stack([trace.x_m[::every], trace.y_m[::every]]), axis=0)


def check_near(path: object, buildings: Buildings, traffic_m: NDArray[np.float64]) -> None:
    """Refuse buildings far from the traffic, which would block nothing without a word."""
    away_m = buildings.away_m(traffic_m)
    if away_m.min() > FAR_M:
        raise InputError(
            f"{path}: the nearest building is {away_m.min() / 1000:,.1f} km from the traffic. Are they of "
            "another place, or in other coordinates, such as another network's, or latitude before longitude?"
        )
    if (share := (away_m > OPEN_M).mean()) > OPEN_SHARE:
        tell(
            f"{path}: {100 * share:.0f} % of the traffic's positions are over {OPEN_M} m from any building, "
            "and count as open ground. Does the file cover the whole place?"
        )


def _check_streets(path: Path, buildings: Buildings, trace: Trace) -> None:
    """Refuse buildings that a small shift has laid across the streets. Still users may be indoors."""
    points_m = _sample_m(trace)
    indoors, entered = (len(np.unique(side)) for side in buildings.under(points_m))
    if entered < MISPLACED_BUILDINGS or not trace.distance_m:
        return
    shifts_m = ASIDE_M * np.array([(1, 0.5), (-0.5, 1), (-1, -0.5), (0.5, -1)])
    by_chance = np.mean([len(np.unique(buildings.under(points_m + shift_m)[0])) for shift_m in shifts_m])
    if indoors > MISPLACED_SHARE * by_chance:
        raise InputError(
            f"{path}: {indoors / len(points_m):.0%} of the traffic's positions lie inside buildings, about "
            "as many as by chance. Are the two in different coordinates, such as those of two networks?"
        )
