"""Sites' names beside their markers, each shown from the zoom at which it covers nothing.

Zooming moves the sites apart and leaves the names their size. So two boxes overlap over one interval of
zooms, and a name is free from the end of its last such interval. Zoom 1 is the canvas's own scale.
"""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from offramp.report import style
from offramp.report.content import Chart
from offramp.report.maps.canvas import Canvas, Drawing

MOST_NAMES = 150
LETTERS = 30
MARKER = np.array([4.0, 4.0])  # half its size, in pixels
GAP = np.array([5.0, 5.0])  # from a site to the nearest edge of its name
SIDES = np.array([(1, 0), (-1, 0), (0, -1), (0, 1), (1, -1), (1, 1), (-1, -1), (-1, 1)])  # right and down
PHONE_ZOOM = 0.8  # a side that is free from there on is as good as any
Pairs = NDArray[np.float64]  # [..., 2], in pixels right and down


def site_names(canvas: Canvas, sites: pl.DataFrame) -> Drawing:
    """The names. A file cannot be zoomed, so if any has no room there, it numbers the sites and has a key."""
    if not 0 < sites.height <= MOST_NAMES:
        return Drawing()
    name = style.text("site")
    short = pl.format("{}…{}", name.str.head(LETTERS // 2), name.str.tail(LETTERS // 2 - 1))
    sites = sites.select(
        "x_m", "y_m", name=pl.when(name.str.len_chars() > LETTERS).then(short).otherwise(name)
    )
    named, do_all_fit = _labels(canvas, sites)
    if do_all_fit:
        return Drawing(named)
    number = pl.int_range(1, pl.len() + 1).cast(pl.String)
    numbered, _ = _labels(canvas, sites.with_columns(name=number))
    entries = sites.select("x_m", "y_m", series=number + ": " + pl.col("name"))
    key = style.legend(entries["series"], [0], style.FIGURE_WIDTH, LETTERS + 5, symbolSize=0, rowPadding=1)
    in_file = [*numbered, canvas.draw(entries, {"type": "point", "size": 0}, strokeWidth=key)]
    return Drawing([one | style.PAGE_ONLY for one in named] + [one | style.FILE_ONLY for one in in_file])


def _labels(canvas: Canvas, sites: pl.DataFrame) -> tuple[list[Chart], bool]:
    """Layers of each `name`, and whether all show without zooming. Earlier rows choose their side first."""
    right, down = canvas.pixels()
    centres = sites.select(right=right, down=down).to_numpy()
    sizes = np.array([(style.label_width([one], LETTERS), style.FONT_SIZE + 3) for one in sites["name"]])
    offsets, zooms = _placement(centres, sizes / 2, np.array([canvas.width, canvas.height]) / 2)
    placed = sites.with_columns(dx=offsets[:, 0], dy=offsets[:, 1], most_m=canvas.m_per_pixel / zooms)
    mark = {"type": "text", "dx": {"expr": "datum.dx"}, "dy": {"expr": "datum.dy"}}
    halo = {"stroke": "white", "strokeWidth": 2.5, "strokeJoin": "round"}
    if_free = {"transform": [{"filter": "view[2] <= datum.most_m"}]}
    layers = [canvas.draw(placed, one, text={"field": "name"}) | if_free for one in (mark | halo, mark)]
    return layers, bool((zooms <= 1).all())


def _placement(centres: Pairs, half_sizes: Pairs, half_canvas: Pairs) -> tuple[Pairs, NDArray[np.float64]]:
    """The offset of each name's middle from its site, and the least zoom at which it is shown."""
    count = len(centres)
    # The boxes to keep clear of: every marker, and then the names that are placed.
    anchors, offsets = np.vstack([centres, centres]), np.zeros((2 * count, 2))
    halves, zooms = np.vstack([np.tile(MARKER, (count, 1)), half_sizes]), np.zeros(2 * count)
    for site, own in enumerate(range(count, 2 * count)):
        options = SIDES * (halves[own] + GAP)
        apart, shift = centres[site] - anchors[:own], options[:, None] - offsets[:own]
        first, last = _overlap_zooms(apart, shift, halves[own] + halves[:own])
        free_from = np.where(last > np.maximum(first, zooms[:own]), last, 0).max(axis=1)
        overhang = options * np.sign(centres[site]) + halves[own]
        inside_from = (overhang / np.maximum(half_canvas - np.abs(centres[site]), 1)).max(axis=1)
        needed = np.maximum(free_from, inside_from)
        side = np.argmin(np.maximum(needed, PHONE_ZOOM))
        offsets[own], zooms[own] = options[side], needed[side]
    return offsets[count:], zooms[count:]


def _overlap_zooms(apart: Pairs, shift: Pairs, reach: Pairs) -> tuple[NDArray[np.float64], ...]:
    """The interval of zooms in which |zoom × apart + shift| < reach along both axes."""
    apart = np.where(apart == 0, 1e-12, apart)
    ends = np.stack([(-reach - shift) / apart, (reach - shift) / apart])
    return ends.min(axis=0).max(axis=-1), ends.max(axis=0).min(axis=-1)
