"""Files of geographic points, as tables: GeoJSON, GPX and SUMO's points of interest."""

import json
import re
from pathlib import Path
from typing import Any

from offramp.errors import InputError
from offramp.readers import limits
from offramp.readers.source import read_text
from offramp.readers.tables.formats.known import foreign_xml
from offramp.readers.tables.sheet import Sheet, sheet_of_records
from offramp.readers.xml import feed, new_parser

Record = dict[str, str | None]

# Properties of these names would be rivals to the geometry.
POSITION_NAME = r"(?i)[xy](_m)?|lat(itude)?|lon|lng|long(itude)?|easting|northing"
POI_COLUMNS = {"id": "id", "x": "x_m", "y": "y_m", "lon": "lon", "lat": "lat", "type": "type", "name": "name"}


def json_of(path: Path) -> Any:
    try:
        return json.loads(read_text(path, limits.FEATURE_BYTES))
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{path}: not valid GeoJSON ({error})") from None


def from_geojson(path: Path) -> Sheet:
    """A row for each feature: its point, and its properties."""
    document = json_of(path)
    if not isinstance(document, dict) or document.get("type") not in ("FeatureCollection", "Feature"):
        raise InputError(
            f"{path}: JSON, but not GeoJSON; save it as CSV, or as a FeatureCollection of points"
        )
    records = []
    try:
        to_degrees = degrees_from(path, document)
        for number, feature in enumerate(document.get("features", [document]), 1):
            geometry: Any = feature.get("geometry") or {"type": "nothing"}
            points = (
                geometry["coordinates"] if geometry["type"] == "MultiPoint" else [geometry.get("coordinates")]
            )
            if geometry["type"] not in ("Point", "MultiPoint") or len(points) != 1:
                raise InputError(f"{path}: feature {number} is {str(geometry['type'])[:40]!r}, not one point")
            lon, lat = to_degrees(*points[0][:2])
            records.append({"lon": _text(lon), "lat": _text(lat)} | _properties(feature))
    except (AttributeError, KeyError, TypeError):
        raise InputError(f"{path}: not valid GeoJSON, at feature {len(records) + 1}") from None
    return _sheet(path, records, "features")


def degrees_from(path: Path, document: dict[str, Any]) -> Any:
    """The function that turns its positions into degrees, since GIS tools write and name other systems."""
    system = (document.get("crs") or {}).get("properties", {}).get("name", "CRS84")
    if system.endswith(("CRS84", ":4326")):
        return lambda lon, lat: (lon, lat)
    import pyproj

    try:
        return pyproj.Transformer.from_crs(system, "EPSG:4326", always_xy=True).transform
    except pyproj.exceptions.ProjError:
        raise InputError(f"{path}: its crs {system[:60]!r} is unknown; save it in WGS 84") from None


def _properties(feature: dict[str, Any]) -> Record:
    properties = {
        f"#{name}" if re.fullmatch(POSITION_NAME, name) else name: _text(value)
        for name, value in (feature.get("properties") or {}).items()
    }
    if "id" in feature and not {name.lower() for name in properties} & {"id", "name", "site"}:
        properties["id"] = _text(feature["id"])
    return properties


def _text(value: object) -> str | None:
    return value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def from_xml(path: Path, root: str) -> Sheet:
    if root == "gpx":
        return _sheet(path, _Gpx(path).records, "track points or waypoints")
    if root in ("additional", "add", "shapes", "pois"):
        return _sheet(path, _points_of_interest(path), "<poi> elements")
    raise foreign_xml(path, root)


def _sheet(path: Path, records: list[Record], what: str) -> Sheet:
    if not records:
        raise InputError(f"{path}: it has no {what}")
    return sheet_of_records(str(path), records)


def _points_of_interest(path: Path) -> list[Record]:
    """Each <poi> with its <param>s. Its other attributes, width and height among them, only draw it."""
    records: list[Record] = []
    opened: list[str] = []

    def start(name: str, attributes: dict[str, str]) -> None:
        if name == "poi":
            if not attributes.keys() & {"x", "lon"}:
                raise InputError(
                    f"{path}, line {parser.CurrentLineNumber}: give the <poi> x and y, not a place on a lane"
                )
            records.append(
                {header: attributes[key] for key, header in POI_COLUMNS.items() if key in attributes}
            )
        elif name == "param" and opened[-1:] == ["poi"]:
            records[-1].setdefault(attributes.get("key", ""), attributes.get("value"))
        opened.append(name)

    parser = new_parser(path)
    parser.StartElementHandler, parser.EndElementHandler = start, lambda _: opened.pop()
    list(feed(parser, path, max_bytes=limits.FEATURE_BYTES))
    return records


class _Gpx:
    """The points of its tracks, each track a vehicle; or in a file without tracks, its waypoints."""

    def __init__(self, path: Path) -> None:
        self._tracks: list[list[Record]] = []
        self._waypoints: list[Record] = []
        self._opened: list[tuple[str, Record]] = [("", {})]
        self._text: list[str] = []
        parser = new_parser(path)
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end
        parser.CharacterDataHandler = self._text.append
        list(feed(parser, path, max_bytes=limits.FEATURE_BYTES))
        if len(self._tracks) > 1:
            for number, track in enumerate(self._tracks, 1):
                for record in track:
                    record["vehicle"] = f"{path.name.partition('.')[0]} {number}"
        self.records = [record for track in self._tracks for record in track] or self._waypoints

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        name = tag.rpartition(":")[2]
        record: Record = {"lat": attributes.get("lat"), "lon": attributes.get("lon")}
        if name == "trk":
            self._tracks.append([])
        elif name == "trkpt" and self._tracks:
            self._tracks[-1].append(record)
        elif name == "wpt":
            self._waypoints.append(record)
        self._opened.append((name, record))
        self._text.clear()

    def _end(self, _: str) -> None:
        name = self._opened.pop()[0]
        parent, record = self._opened[-1]
        if (parent, name) in (("trkpt", "time"), ("wpt", "name")):
            record[name] = "".join(self._text)
