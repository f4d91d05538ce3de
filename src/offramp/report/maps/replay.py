"""A run, frame by frame, on a map that only the page shows."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from offramp.errors import printable
from offramp.report.content import Chart
from offramp.report.maps import layers
from offramp.report.maps.canvas import Canvas, Drawing
from offramp.report.maps.layers import LOSS, POINT, Backdrop, placed
from offramp.report.wording import moment

MOST_VEHICLES = 800  # in a frame
MOST_LOSSES = 20_000
SIZE = (960, 560)


class Recording(NamedTuple):
    """What moved and what was lost in a run."""

    positions: pl.DataFrame  # a row for each `vehicle` in each frame, which starts at `time_s`
    losses: pl.DataFrame  # a row for each lost task, with its `policy` and `time_s`
    policies: Sequence[str]  # in the order of the menu
    end_s: float  # of the last frame


def replay(sites: pl.DataFrame, recording: Recording, place: Backdrop) -> Chart:
    """The vehicles at the start of each frame, with one policy's losses until the next."""
    sites, positions = placed(sites), placed(recording.positions).cast({"time_s": pl.Float64})
    losses = placed(recording.losses).filter(pl.col("time_s") <= recording.end_s)
    times_s = positions["time_s"].unique().sort()
    every = math.ceil(max(positions["time_s"].unique_counts()) / MOST_VEHICLES)
    followed = positions.filter((pl.col("vehicle").rank("dense") - 1) % every == 0)
    # Tasks may arise before the first frame that has vehicles, which then starts with them.
    starts_s = [float(np.min(losses["time_s"].to_numpy(), initial=times_s[0])), *times_s[1:]]
    vehicles, lost = (
        frame.with_columns(f=np.searchsorted(starts_s[1:], frame["time_s"].round(6) + 1e-6))
        for frame in (followed, layers.thinned(losses, MOST_LOSSES))
    )
    policy = pl.col("policy").cast(pl.String).cast(pl.Enum(recording.policies)).to_physical()
    canvas = Canvas.around([sites, positions, lost], layers.longest_range_m(sites), size=SIZE)
    moving = canvas.strokes(vehicles, "#8793a1", 4.5 if vehicles.height > 5000 else 7, by="f")
    losing = canvas.draw(lost.select("x_m", "y_m", "f", p=policy), LOSS.mark(size=90, opacity=0.75))
    action = Drawing(
        [
            moving | {"name": "vehicles", "transform": [{"filter": "datum.f == frame"}]},
            losing | {"name": "losses", "transform": [{"filter": "datum.f == frame && datum.p == policy"}]},
        ],
        {
            _one_in("Vehicle", every): POINT,
            _one_in("Lost task", math.ceil(losses.height / MOST_LOSSES)): LOSS,
        },
    )
    below = layers.backdrop(canvas, place) + layers.ranges(canvas, sites)
    whole = canvas.chart(below + action + layers.sites(canvas, sites), has_axes=True)
    title = {"text": {"expr": "spans[frame]"}, "anchor": "end", "fontSize": 13}
    return whole | {"params": whole["params"] + _controls(recording, starts_s), "title": title}


def _controls(recording: Recording, starts_s: Sequence[float]) -> list[dict[str, Any]]:
    edges = map(moment, [*starts_s, recording.end_s])
    labels = list(map(printable, recording.policies))
    slider = {"input": "range", "min": 0, "max": len(starts_s) - 1, "step": 1, "name": "Time"}
    menu = {"input": "select", "options": [*range(len(labels))], "labels": labels, "name": "Losses of"}
    return [
        {"name": "spans", "value": [f"{start} to {end}" for start, end in itertools.pairwise(edges)]},
        {"name": "frame", "value": 0, "bind": slider},
        {"name": "policy", "value": 0, "bind": menu},
    ]


def _one_in(label: str, every: int) -> str:
    return f"{label} (1 in {every})" if every > 1 else label
