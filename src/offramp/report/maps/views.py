"""The maps that are also saved as figures. Sites have a name, `site`, and may have a `range_m`."""

import itertools
import math
from collections.abc import Mapping

import numpy as np
import polars as pl

from offramp.report.content import Chart
from offramp.report.maps import layers
from offramp.report.maps.canvas import SIZE_WITH_AXES, Canvas, Drawing, Marker
from offramp.report.maps.layers import Backdrop, placed
from offramp.report.maps.site_names import site_names

MOST_CLASSED_POINTS = 20_000
POOR_TO_GOOD = ["#8c1d18", "#e0662b", "#e3b505", "#6fb56b", "#2a8fa8", "#1c3f8f"]


def site_map(sites: pl.DataFrame, points: pl.DataFrame, place: Backdrop, label: str = "Traffic") -> Chart:
    """Named sites over `points`, which the legend calls `label`. Each `kind` of site has its own marker."""
    sites, points = placed(sites), placed(points)
    canvas = Canvas.around([points], layers.longest_range_m(sites), kept=[sites])
    below = layers.backdrop(canvas, place) + layers.ranges(canvas, sites) + layers.dots(canvas, points, label)
    return canvas.chart(below + layers.sites(canvas, sites) + site_names(canvas, sites))


def link_map(servers: pl.DataFrame, devices: pl.DataFrame) -> Chart:
    """Devices, each joined to the server that its `site` names, or else marked as unassigned."""
    servers, devices = placed(servers), placed(devices)
    unassigned = devices.filter(pl.col("site").is_null())
    canvas = Canvas.around([devices], layers.longest_range_m(servers), kept=[servers, unassigned])
    return canvas.chart(
        layers.ranges(canvas, servers)
        + layers.dots(canvas, devices, "Device")
        + layers.links(canvas, devices.join(servers.select("site", to_x_m="x_m", to_y_m="y_m"), "site"))
        + layers.counts(canvas, unassigned, "Unassigned")
        + layers.sites(canvas, servers, "Server")
    )


def loss_maps(
    sites: pl.DataFrame, traffic: pl.DataFrame, losses: Mapping[str, pl.DataFrame], place: Backdrop
) -> dict[str, Chart]:
    """A map of each policy's lost tasks, all on one canvas and with one scale of sizes."""
    sites, traffic = placed(sites), placed(traffic)
    losses = {policy: placed(lost) for policy, lost in losses.items()}
    canvas = Canvas.around([sites, traffic], layers.longest_range_m(sites), size=SIZE_WITH_AXES)
    largest = max(max(layers.counted(canvas, lost)["count"], default=0) for lost in losses.values())
    below = layers.backdrop(canvas, place) + layers.ranges(canvas, sites)
    below, above = below + layers.dots(canvas, traffic, "Traffic"), layers.sites(canvas, sites)
    return {
        policy: canvas.chart(
            below + layers.counts(canvas, lost, "Lost tasks", largest) + above, has_axes=True
        )
        for policy, lost in losses.items()
    }


def class_map(
    sites: pl.DataFrame, points: pl.DataFrame, colours: Mapping[str, str], place: Backdrop
) -> Chart:
    """Points in the colour of their `label`. The first label is drawn on top."""
    sites, points = placed(sites), placed(points)
    canvas = Canvas.around([points], 0, kept=[sites])
    shown = points.sample(min(points.height, MOST_CLASSED_POINTS), seed=0)  # every nth would stripe a raster
    classes = Drawing()
    for label, colour in colours.items():
        dots = shown.filter(label=label).select("x_m", "y_m")
        classes.layers.insert(0, canvas.strokes(dots, colour, 2.6 if points.height > 300 else 5))
        classes.legend.update(
            canvas.legend_entry(label, points.filter(label=label), Marker(colour, "circle"))
        )
    return canvas.chart(layers.backdrop(canvas, place) + classes + layers.sites(canvas, sites))


def value_map(
    sites: pl.DataFrame, points: pl.DataFrame, unit: str, place: Backdrop, *, is_cost: bool = False
) -> Chart:
    """Points in classes of their `value`, between round numbers. More is better, unless it `is_cost`."""
    low, high = np.quantile(points["value"].to_numpy(), [0.01, 0.99]).tolist()
    rough = max(high - low, 1e-3 * abs(high), 1e-9) / (len(POOR_TO_GOOD) - 1)
    decade = 10 ** math.floor(math.log10(rough))
    step = decade * next(size for size in (1, 2, 5, 10) if size * decade >= rough)
    first, last = (math.floor(end / step + 1e-9) for end in (low, high))
    classes = np.floor(points["value"].to_numpy() / step + 1e-9).clip(first, last).astype(int) - first
    edges = [f"{step * number:.6g}".replace("-", "−") for number in range(first, last + 2)]
    labels = [f"{start} to {end} {unit}" for start, end in itertools.pairwise(edges)]
    if len(labels) > 1:
        labels[0], labels[-1] = f"Under {edges[1]} {unit}", f"{edges[-2]} {unit} or more"
    else:
        labels[0] = f"About {low:.4g} {unit}".replace("-", "−")
    shades = np.linspace(len(POOR_TO_GOOD) - 1, 0, len(labels)).round().astype(int)[:: 1 if is_cost else -1]
    colours = {label: POOR_TO_GOOD[shade] for label, shade in zip(labels, shades, strict=True)}
    return class_map(sites, points.with_columns(label=pl.Series(labels)[classes]), colours, place)
