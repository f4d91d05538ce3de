"""A sweep's charts: each measure along each axis, with the other axes held."""

import itertools
import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import polars as pl

from offramp.report import charts
from offramp.report.content import Figure, Section
from offramp.report.wording import heading, key_heading, number
from offramp.studies.grid.summaries import MEASURES
from offramp.studies.results.rerun import plain
from offramp.studies.sweep.axes import Axis, cell, described

MAX_PANELS = 6  # for each axis: the combinations of the other axes that are drawn


def axis_section(
    axes: Sequence[Axis], along: int, summaries: Sequence[pl.DataFrame], metrics: Iterable[str] = ()
) -> Section:
    """The charts along one axis, from each point's summary, in the order of `combinations`."""
    measures = MEASURES | {column: heading(column) for column in metrics}
    axis, others = axes[along], [*axes[:along], *axes[along + 1 :]]
    lengths = [len(one.steps) for one in axes]
    panels = np.moveaxis(np.arange(len(summaries)).reshape(lengths), along, -1).reshape(-1, lengths[along])
    title = ", ".join(map(key_heading, axis.keys))
    places, ticks = _places(axis)
    figures = []
    for points, steps in zip(
        panels[:MAX_PANELS], itertools.product(*(o.steps for o in others)), strict=False
    ):
        rows = [
            summaries[point].with_columns(x=pl.lit(place))
            for point, place in zip(points, places, strict=True)
            if summaries[point].height
        ]
        if not rows:
            continue
        frame = pl.concat(rows, how="diagonal_relaxed")
        held = ", ".join(map(described, steps))
        for measure, name in measures.items():
            lines = charts.lines(frame, charts.XAxis("x", title, ticks), measure, "policy")
            file = f"{measure.replace('_', '-')} by {' '.join(axis.keys)}" + (f" at {held}" if held else "")
            file = re.sub(r"(?<=[ \[])-(?=\d)", "minus ", file)  # a file's name keeps no sign
            figures.append(Figure(file, name, lines, subject=held))
    text = "Whiskers or bands are 95 % intervals."
    if ticks:
        text += " A range stands at its middle."
    if len(panels) > MAX_PANELS:
        text += f" Drawn: {MAX_PANELS} of the other keys' {len(panels):,} combinations."
    return Section(f"Against {', '.join(axis.keys)}", text, figures)


def _places(axis: Axis) -> tuple[list[Any], dict[float, str] | None]:
    """Where each step stands on a chart, by value if it has one; and the names of ranges."""
    steps = [[plain(step.get(key)) for key in axis.keys] for step in axis.steps]
    spans = [_ends(values[0]) if len(values) == 1 else [] for values in steps]
    if all(spans):
        middles = [math.fsum(ends) / len(ends) for ends in spans]
        if all(len(ends) == 1 for ends in spans):
            return middles, None
        if len(set(middles)) == len(middles):
            return middles, dict(zip(middles, (_label(values[0]) for values in steps), strict=True))
    return [", ".join(map(_label, values)) for values in steps], None


def _ends(value: Any) -> list[float]:
    """The ends of a range, or a number alone; none for anything else."""
    ends = value if isinstance(value, list) else [value]
    return ends if all(type(end) in (int, float) for end in ends) else []


def _label(value: Any) -> str:
    return "–".join(map(number, _ends(value))) or ("as given" if value is None else str(cell(value)))
