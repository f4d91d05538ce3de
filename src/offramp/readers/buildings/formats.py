"""The files that hold buildings: SUMO's polygons, which Veins uses too, and GeoJSON."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offramp.errors import InputError
from offramp.readers.buildings.outlines import BUILDING, Outlines, Shape
from offramp.readers.source import first_bytes
from offramp.readers.tables.formats.features import degrees_from, json_of
from offramp.readers.xml import elements, is_true, root_of

FORMATS = "give SUMO's polygons or GeoJSON"
OTHER_ROOTS = {
    "osm": "OpenStreetMap's own XML; turn it into SUMO's polygons with polyconvert --osm-files",
    "net": "a SUMO network, which has no buildings; give the polygons that polyconvert makes for it",
    "obstacles": "obstacles in OMNeT++'s coordinates, whose y runs south; give Veins' .poly.xml instead",
}
# OpenStreetMap's keys for areas that are something else.
OTHER_KEYS = ("landuse", "natural", "leisure", "water", "waterway", "highway", "boundary", "place", "amenity")
SMALLEST_M = 0.01  # a polygon within the range of degrees that is narrower than this is in degrees


def read_outlines(path: Path, *, is_named: bool) -> Outlines:
    """A file's buildings. If it `is_named` as such, that includes polygons that have no type."""
    root = root_of(path)
    if root in OTHER_ROOTS and is_named:
        raise InputError(f"{path}: this is {OTHER_ROOTS[root]}")
    if root is not None:
        return Outlines.of(*_sumo_shapes(path), takes_untyped=is_named)
    if not re.match(rb"[\s\xef\xbb\xbf\xfe\xff]*\{", first_bytes(path, 1000).replace(b"\0", b"")):
        raise InputError(f"{path}: no buildings can be read from this kind of file; {FORMATS}")
    return Outlines.of(_geojson_shapes(path), {}, takes_untyped=True)


def _sumo_shapes(path: Path) -> tuple[list[Shape], dict[str, str]]:
    shapes, location = [], {}
    for name, attributes in elements(path):
        if name == "location":
            location = attributes
        elif name == "poly":
            kind = attributes.get("type", "").lower().partition(".")[0]  # as in building.yes
            kind = "" if kind == "unknown" else kind  # polyconvert's word for none
            ring = _sumo_ring(path, attributes) if kind in (BUILDING, "") else np.empty((0, 2))
            is_in_degrees = is_true(attributes.get("geo", "")) or _seems_degrees(ring)
            shapes.append(Shape(kind, [[ring]], is_in_degrees))
    return shapes, location


def _sumo_ring(path: Path, attributes: dict[str, str]) -> NDArray[np.float64]:
    try:
        return _ring([point.split(",") for point in attributes["shape"].split()])
    except (KeyError, ValueError):
        name = attributes.get("id", "")[:60]
        raise InputError(f"{path}: the shape of polygon {name!r} is not a list of positions") from None


def _ring(points: Any) -> NDArray[np.float64]:
    """A ring's corners, without any heights."""
    ring = np.array([point[:2] for point in points], float).reshape(len(points), 2)
    if not np.isfinite(ring).all():
        raise ValueError
    return ring


def _could_be_degrees(ring: NDArray[np.float64]) -> bool:
    return bool((np.abs(ring) <= (180, 90)).all())


def _seems_degrees(ring: NDArray[np.float64]) -> bool:
    """Whether a ring is too small for metres. Older versions of SUMO wrote degrees with no mark."""
    return len(ring) > 2 and abs(ring[0, 0]) <= 180 and 0 < np.ptp(ring, axis=0).max() < SMALLEST_M


def _geojson_shapes(path: Path) -> list[Shape]:
    document, shapes = json_of(path), []
    if not isinstance(document.get("type"), str) or document["type"] == "Topology":
        raise InputError(f"{path}: JSON, but not GeoJSON; {FORMATS}")
    try:
        to_degrees = degrees_from(path, document)
        for feature in document.get("features", [document]):
            geometry = feature["geometry"] if feature.get("type") == "Feature" else feature
            polygons = [
                [np.column_stack(to_degrees(*_ring(ring).T)) for ring in rings]
                for rings in _polygons(geometry)
            ]
            shapes.append(Shape(_kind(feature.get("properties") or {}), polygons, True))
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(f"{path}: not valid GeoJSON, at feature {len(shapes) + 1}") from None
    if not all(_could_be_degrees(ring) for shape in shapes for rings in shape.polygons for ring in rings):
        raise InputError(
            f"{path}: its coordinates are not longitudes and latitudes, in that order, and it names no other "
            "crs. Save it in WGS 84"
        )
    return shapes


def _polygons(geometry: dict[str, Any] | None) -> list[Any]:
    match (geometry or {}).get("type"), geometry:
        case "Polygon", {"coordinates": rings}:
            return [rings]
        case "MultiPolygon", {"coordinates": polygons}:
            return list(polygons)
        case "GeometryCollection", {"geometries": parts}:
            return [polygon for part in parts for polygon in _polygons(part)]
        case "LineString", {"coordinates": line} if line[:1] == line[-1:]:  # as osmium writes a closed way
            return [[line]]
    return []


def _kind(properties: dict[str, Any]) -> str:
    """What a feature is, by OpenStreetMap's tags, a type as in SUMO, or Geofabrik's `fclass`."""
    tags = properties.get("tags") if isinstance(properties.get("tags"), dict) else properties
    tags = {key.lower(): str(value).lower() for key, value in (tags or {}).items() if value not in (None, "")}
    if "building" in tags:
        return "building=no" if tags["building"] in ("no", "false", "0") else BUILDING
    if tags.get("type", "").startswith(BUILDING) or tags.get("fclass") == BUILDING:
        return BUILDING
    return next((key for key in OTHER_KEYS if key in tags), "")
