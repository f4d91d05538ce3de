"""The canvas that a map is drawn on: what it shows of the plane, at one scale for both axes.

Every position follows the parameter `view`, [x_m, y_m, metres a pixel] at the centre, which the page changes
to pan and zoom.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from offramp.report import style
from offramp.report.content import Chart

FAR_SHARE = 0.1  # on each side, of the places that may lie so far from the rest as to be left outside
FAR_SPANS = 1.5  # how far that is, in widths of the rest
GRID_STEPS = 6000  # along the longer side; positions are rounded to one
# The most that a saved map takes, with a scale bar or with axes. The page fits it anew.
SIZE, SIZE_WITH_AXES = (style.FIGURE_WIDTH,) * 2, (style.WIDTH - 10, style.FIGURE_WIDTH)
LEGEND_LETTERS = 48


class Marker(NamedTuple):
    colour: str
    shape: str

    def mark(self, **more: Any) -> dict[str, Any]:
        filled = {"type": "point", "filled": True, "opacity": 1}
        return filled | {"color": self.colour, "shape": self.shape, **more}


@dataclass(frozen=True)
class Drawing:
    """Layers, from the bottom up, and their entries in the legend. Adding another draws it on top."""

    layers: list[Chart] = field(default_factory=list)
    legend: dict[str, Marker] = field(default_factory=dict)

    def __add__(self, above: "Drawing") -> "Drawing":
        return Drawing(self.layers + above.layers, self.legend | above.legend)


@dataclass(frozen=True)
class Canvas:
    centre_m: tuple[float, float]
    m_per_pixel: float
    width: int
    height: int
    extent_m: list[float]  # west, south, east and north of everything, far places included

    @classmethod
    def around(
        cls,
        frames: Sequence[pl.DataFrame],
        range_m: float,
        *,
        kept: Sequence[pl.DataFrame] = (),
        size: Sequence[int] = SIZE,
    ) -> "Canvas":
        """The least canvas that shows the `kept` places, and the frames' but for any far from the rest."""
        places = np.concatenate([frame.select("x_m", "y_m").to_numpy() for frame in (*kept, *frames)])
        places = places if len(places) else np.zeros((1, 2))
        first = np.quantile(places, FAR_SHARE, axis=0, method="lower")
        last = np.quantile(places, 1 - FAR_SHARE, axis=0, method="higher")
        slack_m = FAR_SPANS * max(last - first) or math.inf
        is_shown = ((first - slack_m <= places) & (places <= last + slack_m)).all(axis=1)
        is_shown |= np.arange(len(places)) < sum(map(len, kept))
        low, high = places[is_shown].min(axis=0), places[is_shown].max(axis=0)
        span_m = max(high - low) or 1000
        # A straight road has no height, so its canvas is as high as the ranges reach, within reason.
        size_m = np.maximum(high - low, max(2 * min(range_m, span_m / 3), span_m / 7)) + span_m / 15
        m_per_pixel = float(max(size_m / size))
        pixels = (size_m / m_per_pixel).round().astype(int).tolist()
        extent_m = [*places.min(axis=0).tolist(), *places.max(axis=0).tolist()]
        return cls(tuple(((low + high) / 2).tolist()), m_per_pixel, pixels[0], pixels[1], extent_m)

    @property
    def step_m(self) -> float:
        return self.m_per_pixel * max(self.width, self.height) / GRID_STEPS

    def pixels(self) -> tuple[pl.Expr, pl.Expr]:
        """A row's position in pixels, right of and below the centre."""
        x_m, y_m = self.centre_m
        return (pl.col("x_m") - x_m) / self.m_per_pixel, (y_m - pl.col("y_m")) / self.m_per_pixel

    def legend_entry(self, label: str, places: pl.DataFrame, marker: Marker) -> dict[str, Marker]:
        """An entry for any places, which counts those that lie outside."""
        right, down = self.pixels()
        if outside := places.filter((right.abs() > self.width / 2) | (down.abs() > self.height / 2)).height:
            label += f", {outside:,} further out"
        return {label: marker} if places.height else {}

    def draw(self, frame: pl.DataFrame, mark: dict[str, Any], **encoding: Any) -> Chart:
        """A mark at each row's `x_m` and `y_m`."""
        for index, (channel, length) in enumerate((("x", "width"), ("y", "height"))):
            ends = ", ".join(f"view[{index}] {sign} view[2] * {length} / 2" for sign in "-+")
            scale = {"domain": {"expr": f"[{ends}]"}, "nice": False, "zero": False}
            encoding[channel] = {"field": channel, "type": "quantitative", "scale": scale, "axis": None}
        decimals = max(0, math.ceil(-math.log10(self.step_m)))
        rounded = frame.with_columns(pl.col("x_m", "y_m").round(decimals)).rename({"x_m": "x", "y_m": "y"})
        return style.layer(rounded, {"clip": True, **mark}, **encoding)

    def strokes(self, frame: pl.DataFrame, colour: str, width: float, by: str | None = None) -> Chart:
        """Each row as a dot, or as a line if it has `to_x_m` and `to_y_m`.

        Thousands of marks are slow to draw and large to store, so all are one path, or one for each `by`.
        """
        right, down = self._steps()
        frame = frame.with_columns(path=pl.format("M{},{}", right, down))
        if "to_x_m" in frame.columns:
            frame, end = frame.with_columns(x_m="to_x_m", y_m="to_y_m"), pl.format("L{},{}", right, down)
        else:
            end = pl.lit("h.1")
        path = (pl.col("path") + end).unique(maintain_order=True).str.join("")
        paths = frame.group_by(by, maintain_order=True).agg(path) if by else frame.select(path)
        return self._paths(paths, stroke=colour, strokeWidth=width, strokeCap="round")

    def areas(self, corners: pl.DataFrame, colour: str) -> Chart:
        """Polygons as one path. The corners of each `ring` are in order."""
        right, down = self._steps()
        move = pl.when(pl.col("ring").is_first_distinct()).then(pl.lit("M")).otherwise(pl.lit("L"))
        paths = corners.select(path=pl.format("{}{},{}", move, right, down).str.join(""))
        return self._paths(paths, filled=True, fill=colour)

    def _steps(self) -> list[pl.Expr]:
        return [(axis * self.m_per_pixel / self.step_m).round().cast(pl.Int64) for axis in self.pixels()]

    def _paths(self, paths: pl.DataFrame, **paint: Any) -> Chart:
        paths = paths.filter(pl.col("path") != "").with_columns(x_m=self.centre_m[0], y_m=self.centre_m[1])
        # A symbol's path is in units of half the side of a square of its size.
        size = {"expr": f"pow({2 * self.step_m} / view[2], 2)"}
        mark = {"type": "point", "size": size, "opacity": 1, "shape": {"expr": "datum.path"}}
        return self.draw(paths, mark | paint)

    def chart(self, drawing: Drawing, *, has_axes: bool = False) -> Chart:
        """The finished map, with its legend, and with a scale bar unless it has axes in metres."""
        room = SIZE_WITH_AXES[0] if has_axes else SIZE[0]
        layers = [*drawing.layers, self._legend(drawing.legend, room)]
        return style.chart(
            list(map(_with_axes, layers)) if has_axes else layers + _SCALE_BAR,
            width=self.width,
            height=self.height,
            params=[{"name": "view", "value": [*self.centre_m, self.m_per_pixel]}, *_SCALE_BAR_PARAMS],
            view={"stroke": None if has_axes else style.GREY, "strokeWidth": 0.5},
            usermeta={"extent_m": self.extent_m, "margin": style.FIGURE_WIDTH + 12 - room},
        )

    def _legend(self, markers: dict[str, Marker], room: float) -> Chart:
        labels = pl.DataFrame({"series": list(markers)}, {"series": pl.String})
        labels = labels.select(style.text("series"), x_m=self.centre_m[0], y_m=self.centre_m[1])
        looks = {"color": [one.colour for one in markers.values()]}
        looks["shape"] = [one.shape for one in markers.values()]
        encoding = {
            channel: style.legend(labels["series"], own, room, LEGEND_LETTERS, symbolSize=70)
            for channel, own in looks.items()
        }
        return self.draw(labels, {"type": "point", "filled": True, "size": 0}, **encoding)


def _with_axes(layer: Chart) -> Chart:
    encoding = dict(layer["encoding"])
    for channel, length in (("x", "width"), ("y", "height")):
        ticks = {"tickCount": {"expr": f"max(2, {length} / 90)"}, "format": ",~f", "grid": False}
        encoding[channel] = encoding[channel] | {"axis": {"title": f"{channel} (m)", **ticks}}
    return layer | {"encoding": encoding}


# The longest of 1, 2 or 5 times a power of ten that fits in a quarter of the canvas.
_SCALE_BAR_PARAMS = [
    {"name": "room_m", "expr": "view[2] * width / 4"},
    {"name": "decade_m", "expr": "pow(10, floor(log(room_m) / LN10))"},
    {"name": "bar_m", "expr": "decade_m * (room_m >= 5 * decade_m ? 5 : room_m >= 2 * decade_m ? 2 : 1)"},
]
_BAR = {"type": "rule", "x2": {"expr": "10 + bar_m / view[2]"}, "y2": {"expr": "height - 10"}, "size": 3}
_LENGTH = {"expr": "bar_m < 1000 ? format(bar_m, '~r') + ' m' : bar_m / 1000 + ' km'"}
_SCALE_BAR: list[Chart] = [
    {
        "data": {"values": [{}]},
        "mark": {"color": style.INK, **mark},
        "encoding": {"x": {"value": 10}, "y": {"value": {"expr": f"height - {above}"}}},
    }
    for above, mark in ((10, _BAR), (19, {"type": "text", "text": _LENGTH, "align": "left"}))
]
