"""Sites, their ranges and what happens around them, to scale."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from offramp.errors import printable
from offramp.report import style
from offramp.report.content import Chart
from offramp.report.style import amount, chart, layer, text

MOST_POINTS = 5000
REPLAY_VEHICLES = 800  # in a frame
REPLAY_LOSSES = 20_000
CELL_PIXELS = 9
LABELS = {"sites": "RSU", "points": "Traffic", "marked": "Lost tasks", "unused": "Candidate"}
LOOKS = {  # colour and shape
    "points": ("#a3adb9", "circle"),
    "unused": (style.GREY, "square"),
    "marked": ("#b3300c", "diamond"),
    "sites": ("#0e2a47", "triangle-up"),
}


@dataclass(frozen=True)
class _Sheet:
    """The part of the plane that is shown, with one scale for both axes."""

    x_m: tuple[float, float]
    y_m: tuple[float, float]
    pixels_per_m: float
    labels: dict[str, str]  # of the kinds of mark that are on it

    @classmethod
    def around(
        cls, frames: Mapping[str, pl.DataFrame], labels: Mapping[str, str], width: int, height: int
    ) -> "_Sheet":
        places = pl.concat(frame.select(pl.col("x_m", "y_m").cast(pl.Float64)) for frame in frames.values())
        low, high = (corner.fill_null(0).row(0) for corner in (places.min(), places.max()))
        span_m = max(high[0] - low[0], high[1] - low[1]) or 1000
        # A straight road has no height, so its sheet is as high as the ranges reach, within reason.
        reach_m = min(max(_ranges(frames["sites"])["range_m"], default=0), span_m / 3)
        half = [max((b - a) / 2, reach_m, span_m / 14) + span_m / 30 for a, b in zip(low, high, strict=True)]
        x_m, y_m = (((a + b) / 2 - h, (a + b) / 2 + h) for a, b, h in zip(low, high, half, strict=True))
        shown = {kind: labels[kind] for kind in LOOKS if kind in frames and frames[kind].height}
        return cls(x_m, y_m, min(width / half[0], height / half[1]) / 2, shown)

    def draw(self, frame: pl.DataFrame, mark: dict[str, Any], **encoding: Any) -> Chart:
        for channel, domain in (("x", self.x_m), ("y", self.y_m)):
            encoding[channel] = amount(channel, f"{channel} (m)", domain=domain, nice=False, zero=False)
            ticks = max(3, round((domain[1] - domain[0]) * self.pixels_per_m / 70))
            encoding[channel]["axis"] |= {"grid": False, "tickCount": ticks, "format": ",~f"}
        # Rounding to a third of a pixel keeps the page small.
        decimals = max(0, math.ceil(math.log10(3 * self.pixels_per_m)))
        rounded = frame.with_columns(pl.col("x_m", "y_m").round(decimals)).rename({"x_m": "x", "y_m": "y"})
        return layer(rounded, {"clip": True, **mark}, **encoding)

    def marks(self, kind: str, frame: pl.DataFrame, mark: dict[str, Any], **encoding: Any) -> Chart:
        for index, channel in enumerate(("color", "shape")):
            scale = {
                "domain": [*self.labels.values()],
                "range": [LOOKS[shown][index] for shown in self.labels],
            }
            encoding[channel] = {
                "field": "kind",
                "type": "nominal",
                "scale": scale,
                "legend": {"title": None},
            }
        drawn = self.draw(frame, {"type": "point", "filled": True, "opacity": 1, **mark}, **encoding)
        return drawn | {"transform": [{"calculate": f"kinds.{kind}", "as": "kind"}]}

    def ranges(self, sites: pl.DataFrame) -> Chart:
        # A circle's size is the area of the square around it.
        discs = _ranges(sites).select("x_m", "y_m", size=(2 * pl.col("range_m") * self.pixels_per_m) ** 2)
        faint = 1 if discs.height <= 12 else 0.3
        mark = {
            "type": "point",
            "fill": style.BLUE,
            "stroke": style.BLUE,
            "strokeWidth": 0.6,
            "opacity": faint,
        }
        size = {"field": "size", "type": "quantitative", "scale": None}
        return self.draw(discs, mark | {"fillOpacity": 0.05, "strokeOpacity": 0.5}, size=size)

    def counted(self, places: pl.DataFrame) -> pl.DataFrame:
        cell = (pl.col("x_m", "y_m") * self.pixels_per_m / CELL_PIXELS).round().name.suffix("_cell")
        cells = _placed(places).group_by(cell, maintain_order=True).agg(pl.mean("x_m", "y_m"), tip=pl.len())
        return cells.select("x_m", "y_m", "tip")

    def sites(self, sites: pl.DataFrame, size: int) -> Chart:
        named = sites.select("x_m", "y_m", tip=text("site"))
        return self.marks("sites", named, {"size": size, "stroke": "white", "strokeWidth": 0.6})

    def chart(self, layers: list[Chart], params: Sequence[dict[str, Any]] = (), **more: Any) -> Chart:
        width, height = ((high - low) * self.pixels_per_m for low, high in (self.x_m, self.y_m))
        params = [{"name": "kinds", "value": dict(self.labels)}, *params]
        return chart(layers, width=round(width), height=round(height), params=params, **more)


def site_map(
    sites: pl.DataFrame,
    points: pl.DataFrame | None = None,
    *,
    marked: pl.DataFrame | None = None,
    sized_like: pl.DataFrame | None = None,
    unused: pl.DataFrame | None = None,
    links: pl.DataFrame | None = None,
    labels: Mapping[str, str] | None = None,
) -> Chart:
    """Sites over `points`, with `marked` places counted by cell, `unused` sites, and `links` as lines.

    Every table has `x_m` and `y_m`. Sites have `site` and may have `range_m`; links end at `to_x_m`,
    `to_y_m`. Two maps share a size scale if each is `sized_like` the other's marked places.
    """
    given = {"sites": sites, "points": points, "marked": marked, "unused": unused}
    frames = {kind: _placed(frame) for kind, frame in given.items() if frame is not None}
    labels = LABELS | dict(labels or {})
    sheet = _Sheet.around(frames, labels, style.WIDTH, style.WIDTH)
    if "marked" in sheet.labels:
        cells = sheet.counted(frames["marked"])
        sheet.labels["marked"] += f" (up to {max(cells['tip']):,} a dot)"
    layers = [sheet.ranges(frames["sites"])]
    if links is not None:
        ends = _thinned(_placed(links), MOST_POINTS).select("x_m", "y_m", x2="to_x_m", y2="to_y_m")
        line = {"type": "rule", "color": style.BLUE, "opacity": 0.35, "strokeWidth": 0.5}
        layers.append(sheet.draw(ends, line, x2={"field": "x2"}, y2={"field": "y2"}))
    if "points" in sheet.labels:
        dots = _thinned(frames["points"], MOST_POINTS).select("x_m", "y_m")
        layers.append(sheet.marks("points", dots, {"size": 4 if dots.height > 1000 else 10}))
    if "unused" in sheet.labels:
        layers.append(sheet.marks("unused", frames["unused"].select("x_m", "y_m"), {"size": 22}))
    if "marked" in sheet.labels:
        fullest = max([*cells["tip"], *([] if sized_like is None else sheet.counted(sized_like)["tip"])])
        scale = {"domain": [0, fullest], "range": [4, 260]}
        size = {"field": "tip", "type": "quantitative", "scale": scale, "legend": None}
        layers.append(sheet.marks("marked", cells, {"opacity": 0.8}, size=size))
    return sheet.chart([*layers, sheet.sites(frames["sites"], 60 if sites.height <= 30 else 36)])


def replay(
    sites: pl.DataFrame, positions: pl.DataFrame, losses: pl.DataFrame, policies: Sequence[str]
) -> Chart:
    """Vehicles (`time_s`, `vehicle`) under a time slider, with the nearest losses (`policy`, `time_s`)."""
    times = positions["time_s"].cast(pl.Float64).unique().sort()
    frames = pl.DataFrame({"time_s": times}).with_row_index("f")
    crowd = positions["time_s"].unique_counts()
    every = math.ceil(max(crowd) / REPLAY_VEHICLES)
    followed = positions.filter((pl.col("vehicle").rank("dense") - 1) % every == 0)
    share = math.ceil(losses.height / REPLAY_LOSSES)
    vehicles, lost = (
        _placed(frame)
        .cast({"time_s": pl.Float64})
        .sort("time_s")
        .join_asof(frames, on="time_s", strategy="nearest")
        for frame in (followed, _thinned(losses, REPLAY_LOSSES))
    )
    lost = lost.select(
        "x_m", "y_m", "f", p=pl.col("policy").cast(pl.String).cast(pl.Enum(policies)).to_physical()
    )
    labels = LABELS | {"points": _one_in("Vehicle", every), "marked": _one_in("Lost task", share)}
    sheet = _Sheet.around({"sites": sites, "points": positions, "marked": lost}, labels, 960, 560)
    moving = sheet.marks(
        "points", vehicles.select("x_m", "y_m", "f"), {"size": 18 if vehicles.height > 5000 else 45}
    )
    moving["transform"].append({"filter": "datum.f == frame"})
    losing = sheet.marks("marked", lost, {"size": 90, "opacity": 0.75})
    losing["transform"].append({"filter": "datum.f == frame && datum.p == policy"})
    slider = {"input": "range", "min": 0, "max": len(times) - 1, "step": 1, "name": "Time"}
    choice = {"input": "select", "options": [*range(len(policies))], "labels": [*map(printable, policies)]}
    params: list[dict[str, Any]] = [
        {"name": "times", "value": times.to_list()},
        {"name": "frame", "value": len(times) // 2, "bind": slider},
        {"name": "policy", "value": 0, "bind": choice | {"name": "Losses of"}},
    ]
    clock = {"text": {"expr": "format(times[frame], ',.1~f') + ' s'"}, "anchor": "end", "color": style.INK}
    return sheet.chart([sheet.ranges(sites), moving, losing, sheet.sites(sites, 90)], params, title=clock)


def _placed(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.cast({"x_m": pl.Float64, "y_m": pl.Float64}).filter(
        pl.col("x_m").is_finite(), pl.col("y_m").is_finite()
    )


def _ranges(sites: pl.DataFrame) -> pl.DataFrame:
    range_m = (pl.col("range_m") if "range_m" in sites.columns else pl.lit(None)).cast(pl.Float64)
    return sites.with_columns(range_m=range_m).filter(pl.col("range_m").is_finite())


def _thinned(frame: pl.DataFrame, most: int) -> pl.DataFrame:
    return frame.gather_every(math.ceil(frame.height / most) or 1)


def _one_in(label: str, every: int) -> str:
    return f"{label} (1 in {every})" if every > 1 else label
