"""The report's figures of tasks' parts."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import polars as pl

from offramp.report import charts
from offramp.report.content import Figure, Section

PLACES = {"vehicle": "Vehicle", "rsu": "RSU", "peer": "Peer", "cloud": "Cloud"}
DRAWN_PARTS = 200


class DrawnParts(NamedTuple):
    """What the report draws of one policy's run."""

    places: pl.DataFrame  # a row for each part of a graph: label, and a share for each of PLACES
    timeline: pl.DataFrame  # one task's rows of `part_table`
    task: Mapping[str, object]  # and its row of `task_table`
    is_cut: bool  # to DRAWN_PARTS


def parts_section(drawn: Mapping[str, DrawnParts], seed_name: str) -> Section:
    """The section on parts, from what is drawn of each policy."""
    figures = []
    for policy, own in drawn.items():
        cut = f" Only the first {DRAWN_PARTS} parts are drawn." * own.is_cut
        shares = charts.stacked_bars(own.places.with_columns(part="label"), "part", PLACES, "task_share")
        note = f"{seed_name}. A bar ends below 100 % by the share of tasks that never started that part.{cut}"
        figures.append(Figure(f"places-{policy}", "Where each part ran", shares, note, subject=policy))
        if own.timeline.height:
            which = "has the median delay of those done" if own.task["outcome"] == "done" else "was lost"
            note = f"Task {own.task['task']} of the first seed, which {which}.{cut}"
            figures.append(
                Figure(f"timeline-{policy}", "A task's timeline", _timeline(own), note, subject=policy)
            )
    text = (
        "In a timeline, a thick bar is a part at its CPU, with any wait there. A thin one is its data on "
        "the way there, or a result on the way back."
    )
    return Section("Parts", text, figures)


def _timeline(drawn: DrawnParts) -> dict[str, object]:
    since_start = pl.col("decided_s", "arrived_s", "computed_s", "ended_s") - np.float64(drawn.task["time_s"])  # type: ignore[arg-type]
    spans = drawn.timeline.with_columns(since_start).select(
        name="part",
        series=pl.col("place").cast(pl.String).replace(PLACES),
        where=pl.coalesce(pl.col("site", "peer").cast(pl.String)),
        first="decided_s",
        start="arrived_s",
        end=pl.coalesce("computed_s", "ended_s"),
        last="ended_s",
    )
    return charts.timeline(spans, list(PLACES.values()), "Time since the task arose (s)")
