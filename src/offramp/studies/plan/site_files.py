"""Chosen sites as they go out: with the user's own columns, and as GeoJSON."""

import json
from contextlib import suppress

import polars as pl

from offramp.errors import InputError
from offramp.readers.sites import SITES, SiteTable, with_degrees
from offramp.readers.tables.matching import match_headers
from offramp.readers.trace import Trace


def own_columns(table: SiteTable) -> pl.DataFrame:
    """The user's own columns. One that would read back as one of Offramp's gets # before its header."""

    def safe(header: str) -> str:
        with suppress(InputError):
            matches = match_headers("", ["site", "x_m", "y_m", header], SITES)
            if all(match.header != header for match in matches.values()):
                return header
        return f"#{header}"

    return table.own.rename(safe)


def as_geojson(places: pl.DataFrame, sites: pl.DataFrame, trace: Trace | None) -> str | None:
    """A point for each row of `places`, with that of `sites` as its properties. None without degrees."""
    located = with_degrees(places, trace)
    if located is None or (places.is_empty() and not (trace and trace.projection)):
        return None
    properties = sites.drop("x_m", "y_m", "lat", "lon", strict=False)
    features = [
        {"type": "Feature", "geometry": {"type": "Point", "coordinates": point}, "properties": own}
        for point, own in zip(located.select("lon", "lat").rows(), properties.to_dicts(), strict=True)
    ]
    return (
        json.dumps({"type": "FeatureCollection", "features": features}, ensure_ascii=False, indent=1) + "\n"
    )
