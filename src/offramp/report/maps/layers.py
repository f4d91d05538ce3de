"""The things that maps show, each as Vega-Lite layers with its entries in the legend."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from offramp.report import style
from offramp.report.maps.canvas import Canvas, Drawing, Marker

MOST_POINTS = 5000
MOST_STREETS = 30_000  # segments; the longest are drawn
MOST_CORNERS = 100_000  # of buildings; the largest are drawn
NEAR = 0.6  # of the canvas from its centre: streets and buildings further out are left off
CELL_PIXELS = 9  # places within one are counted as one dot
POINT = Marker("#a3adb9", "circle")
LOSS = Marker("#b3300c", "diamond")
BUILDING = Marker("#ddd5c8", "square")
STREET = Marker("#c3cad4", "M-1.2,-.2H1.2V.2H-1.2Z")
LINK_COLOUR = "#8fb0cf"
SITE_COLOURS = ["#0e2a47", "#e08a00", "#00876c", "#b368a8", "#4aa8e0", "#8a6d3b", "#7a9a01"]
SITE_SHAPES = ["triangle-up", "circle", "square", "cross", "triangle-down", *style.SHAPES[8:11]]


class Backdrop(NamedTuple):
    """What is known of a place."""

    streets: pl.DataFrame | None = None  # the points of each `street`, in order
    buildings: pl.DataFrame | None = None  # the corners of each `ring`, in order


def backdrop(canvas: Canvas, place: Backdrop) -> Drawing:
    buildings = Drawing() if place.buildings is None else _buildings(canvas, place.buildings)
    return buildings + (Drawing() if place.streets is None else _streets(canvas, place.streets))


def dots(canvas: Canvas, points: pl.DataFrame, label: str) -> Drawing:
    shown = thinned(points, MOST_POINTS).select("x_m", "y_m")
    layer = canvas.strokes(
        shown, POINT.colour, 2 if points.height > 1000 else 3.2 if points.height > 200 else 5
    )
    return Drawing([layer], canvas.legend_entry(label, points, POINT))


def links(canvas: Canvas, starts: pl.DataFrame) -> Drawing:
    """Lines to `to_x_m` and `to_y_m`."""
    return Drawing([canvas.strokes(thinned(_segments(starts), MOST_POINTS), LINK_COLOUR, 0.5)])


def sites(canvas: Canvas, places: pl.DataFrame, label: str = "RSU") -> Drawing:
    """Markers that name their `site` in a tooltip. Each `kind`, if they have one, has its own."""
    kind = pl.col("kind").cast(pl.String).fill_null(label) if "kind" in places.columns else pl.lit(label)
    markers = map(Marker, itertools.cycle(SITE_COLOURS), itertools.cycle(SITE_SHAPES))
    drawing = Drawing()
    for alike, marker in zip(places.with_columns(kind=kind).partition_by("kind"), markers, strict=False):
        mark = marker.mark(size=60 if places.height <= 30 else 40, stroke="white", strokeWidth=0.6)
        layer = canvas.draw(alike.select("x_m", "y_m", tip=style.text("site")), mark)
        drawing += Drawing([layer], canvas.legend_entry(alike["kind"][0], alike, marker))
    return drawing


def ranges(canvas: Canvas, places: pl.DataFrame) -> Drawing:
    """A disc for each site that has a `range_m`."""
    discs = _with_ranges(places).select("x_m", "y_m", "range_m")
    mark = {
        "type": "point",
        "size": {"expr": "pow(2 * datum.range_m / view[2], 2)"},  # that of the square around it
        "fill": style.BLUE,
        "fillOpacity": 0.05,
        "stroke": style.BLUE,
        "strokeOpacity": 0.5,
        "strokeWidth": 0.6,
        "opacity": 1 if discs.height <= 12 else 0.3,
    }
    return Drawing([canvas.draw(discs, mark) | {"name": "ranges"}])


def counts(canvas: Canvas, places: pl.DataFrame, label: str, largest: int | None = None) -> Drawing:
    """A dot for each cell, as large as its count of places. Maps with one `largest` count share a scale."""
    cells = counted(canvas, places)
    own_largest = max(cells["count"], default=0)
    scale = {"domain": [0, largest or own_largest], "range": [4, 260]}
    size = {"field": "count", "type": "quantitative", "scale": scale, "legend": None}
    layer = canvas.draw(
        cells, LOSS.mark(opacity=0.8), size=size, tooltip=[{"field": "count", "title": label}]
    )
    return Drawing([layer], canvas.legend_entry(f"{label} (up to {own_largest:,} a dot)", places, LOSS))


def counted(canvas: Canvas, places: pl.DataFrame) -> pl.DataFrame:
    """The middle and the `count` of the places in each cell."""
    right, down = ((axis / CELL_PIXELS).round() for axis in canvas.pixels())
    cells = places.group_by(right=right, down=down, maintain_order=True)
    return cells.agg(pl.mean("x_m", "y_m"), count=pl.len()).select("x_m", "y_m", "count")


def placed(frame: pl.DataFrame, columns: Sequence[str] = ("x_m", "y_m")) -> pl.DataFrame:
    """The rows that have a position."""
    places = pl.col(*columns).cast(pl.Float64)
    return frame.with_columns(places).filter(pl.all_horizontal(places.is_finite()))


def longest_range_m(places: pl.DataFrame) -> float:
    return max(_with_ranges(places)["range_m"], default=0)


def thinned(frame: pl.DataFrame, most: int) -> pl.DataFrame:
    return frame.gather_every(math.ceil(frame.height / most) or 1)


def _buildings(canvas: Canvas, corners: pl.DataFrame) -> Drawing:
    right, down = canvas.pixels()
    is_near = (right.abs() < NEAR * canvas.width) & (down.abs() < NEAR * canvas.height)
    size_m = pl.col("x_m").max() - pl.col("x_m").min() + pl.col("y_m").max() - pl.col("y_m").min()
    near = corners.filter(is_near.any().over("ring"))
    largest = near.sort(size_m.over("ring"), descending=True, maintain_order=True).head(MOST_CORNERS)
    return Drawing([canvas.areas(largest, BUILDING.colour)], {"Building": BUILDING} if near.height else {})


def _streets(canvas: Canvas, points: pl.DataFrame) -> Drawing:
    ends = pl.col("x_m", "y_m").shift(-1).over("street").name.prefix("to_")
    right, down = canvas.pixels()
    length_m = ((pl.col("to_x_m") - pl.col("x_m")) ** 2 + (pl.col("to_y_m") - pl.col("y_m")) ** 2).sqrt()
    reach = NEAR * max(canvas.width, canvas.height) + length_m / canvas.m_per_pixel
    near = _segments(points.with_columns(ends)).filter(right.abs() < reach, down.abs() < reach)
    longest = near.filter(length_m.rank("ordinal", descending=True) <= MOST_STREETS)
    return Drawing([canvas.strokes(longest, STREET.colour, 1.2)], {"Street": STREET} if near.height else {})


def _segments(frame: pl.DataFrame) -> pl.DataFrame:
    return placed(frame, ("x_m", "y_m", "to_x_m", "to_y_m"))


def _with_ranges(places: pl.DataFrame) -> pl.DataFrame:
    range_m = (pl.col("range_m") if "range_m" in places.columns else pl.lit(None)).cast(pl.Float64)
    return places.with_columns(range_m=range_m).filter(pl.col("range_m").is_finite())
