"""A SUMO network: its map projection and its streets."""

import dataclasses
import itertools
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from offramp.errors import InputError
from offramp.readers.projection import Axis, Projection
from offramp.readers.trace import Trace
from offramp.readers.xml import elements

MARGIN_M = 1000
NO_PROJECTION = ("", "!", "-", ".")  # none, or SUMO's own rough one
NOT_FOR_CARS = {"pedestrian", "bicycle", "ship", "rail", "rail_urban", "rail_electric", "rail_fast", "subway"}


class Location(NamedTuple):
    offset_m: Axis
    low_m: Axis
    high_m: Axis
    projection: Projection | None  # to the network's own x and y


def with_network(trace: Trace, path: Path) -> Trace:
    """The trace with its network, and if it is in metres, with any projection that the network has."""
    location = _location(path)
    trace = dataclasses.replace(trace, network=str(path.resolve()))
    if trace.coordinates == "degrees" or location.projection is None:
        return trace
    centre_m = np.reshape(trace.extent_m, (2, 2)).mean(axis=0)
    for shift_m in (location.offset_m, 0 * location.offset_m):  # --fcd-output.utm leaves the offset out
        point_m = centre_m - shift_m + location.offset_m
        if (location.low_m - MARGIN_M <= point_m).all() and (point_m <= location.high_m + MARGIN_M).all():
            projection = Projection(location.projection.definition, *shift_m.tolist())
            return dataclasses.replace(trace, projection=projection)
    raise InputError(
        f"{path}: the trace lies outside this network; is it the one that the trace was made on?"
    )


def from_network(trace: Trace, x_m: Axis, y_m: Axis) -> tuple[Axis, Axis] | None:
    """Positions on the trace's network, in the trace's frame. None if the two cannot be related."""
    own = _location(Path(trace.network)).projection if trace.network else None
    if own is None or trace.projection is None:
        return (x_m, y_m) if trace.coordinates == "metres" else None
    if trace.coordinates == "degrees":
        return trace.projection.to_metres(*own.to_degrees(x_m, y_m))
    return (
        x_m - own.offset_x_m + trace.projection.offset_x_m,
        y_m - own.offset_y_m + trace.projection.offset_y_m,
    )


def in_each_frame(trace: Trace, x_m: Axis, y_m: Axis) -> list[tuple[Axis, Axis]]:
    """In the trace's frame, positions that may be in its own metres, its network's, or that one's UTM."""
    offset_m = _location(Path(trace.network)).offset_m if trace.network else np.zeros(2)
    frames = [(x_m, y_m) if trace.coordinates == "metres" else None, from_network(trace, x_m, y_m)]
    frames.append(from_network(trace, x_m + offset_m[0], y_m + offset_m[1]))
    if trace.network and np.hypot(*offset_m) < 20 * MARGIN_M:  # too small to tell by where the sites land
        frames.pop()
    return [frame for frame in frames if frame]


def read_streets(trace: Trace) -> pl.DataFrame | None:
    """The points of each street of the trace's network, in order: street, name, lanes, x_m and y_m.

    A street is one direction of a road between two junctions. None where no network is known.
    """
    if trace.network is None:
        return None
    streets: list[tuple[str | None, list[str]]] = []
    shapes: list[str] = []
    for name, attributes in elements(Path(trace.network)):
        if name == "edge":
            shapes = []
            if attributes.get("function", "normal") == "normal":
                streets.append((attributes.get("name"), shapes))
        elif name == "lane" and not set(attributes.get("allow", "all").split()) <= NOT_FOR_CARS:
            shapes.append(attributes.get("shape", ""))
    middles = [(name, len(lanes), lanes[len(lanes) // 2].split()) for name, lanes in streets if lanes]
    schema = pl.Schema({"name": pl.String(), "lanes": pl.Int64(), "point": pl.List(pl.String)})
    points = pl.DataFrame(middles, schema, orient="row").with_row_index("street").explode("point")
    pairs = points["point"].str.split(",").list
    x_m, y_m = (pairs.get(at, null_on_oob=True).cast(pl.Float64, strict=False).to_numpy() for at in (0, 1))
    if not np.isfinite(x_m + y_m).all():
        raise InputError(f"{trace.network}: a lane's shape is not a list of positions")
    placed = from_network(trace, x_m, y_m) if len(points) else None
    return placed and points.drop("point").with_columns(x_m=placed[0], y_m=placed[1])


def _location(path: Path) -> Location:
    top = itertools.islice(elements(path), 1000)
    return location_of(path, next((attributes for name, attributes in top if name == "location"), {}))


def location_of(path: Path, location: dict[str, str]) -> Location:
    """The location in the attributes of a <location> element, which SUMO's polygons may have too."""
    try:
        offset_m = np.array(location["netOffset"].split(",")[:2], float).reshape(2)
        low_m, high_m = np.array(location["convBoundary"].split(","), float).reshape(2, 2)
        definition = location["projParameter"]
    except (KeyError, ValueError):
        raise InputError(f"{path}: not a SUMO network, which starts with a <location> element") from None
    projection = None if definition in NO_PROJECTION else Projection(definition, *offset_m.tolist())
    return Location(offset_m, low_m, high_m, projection)
