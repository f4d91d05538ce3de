"""Movement as each node's waypoints, which is BonnMotion's own format and what ns-2's commands come to."""

import sys
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from offramp.errors import InputError
from offramp.readers import limits
from offramp.readers.source import check_rows, first_bytes, open_text
from offramp.readers.traces.clock import Clock
from offramp.readers.traces.points import FARTHEST, Points, Window

Waypoints = NDArray[np.float64]  # rows of time, x and y
WITH_HEIGHTS = "#3D"


def points_of(path: Path, nodes: Mapping[str, Waypoints], window: Window | None) -> Points:
    points = Points(str(path), Clock(str(path), in_seconds=True), "waypoints", stated="metres")
    rows = np.concatenate([np.empty((0, 3)), *nodes.values()])
    names = pl.Series(list(nodes), dtype=pl.String)
    vehicle = names.gather(np.arange(len(names)).repeat([len(waypoints) for waypoints in nodes.values()]))
    time_s, x, y = map(pl.Series, rows.T)
    points.clock.add(pl.Series([0.0]), np.zeros(1, np.int64))  # the simulation's own clock
    points.clock.add(time_s, np.ones(len(rows), np.int64))
    points.add(vehicle, x, y)
    points.window = window  # only now: waypoints far outside it still count
    return points


def is_bonnmotion(path: Path) -> bool:
    """Whether it is named so, or has lines of waypoints that differ in length as no table's do."""
    start = first_bytes(path, 2**16, sys.maxsize).decode("utf-8-sig", "replace")
    if ".movements" in map(str.lower, path.suffixes) or start.startswith(WITH_HEIGHTS):
        return True
    lines = [line for line in start.rpartition("\n")[0].splitlines() if line.strip()][:100]
    is_ragged = len({len(line.split()) for line in lines}) > 1
    return is_ragged and all(_waypoints(line, 3) is not None for line in lines)


def read_bonnmotion(path: Path, window: Window | None) -> Points:
    """A line for each node, of times and positions. A node stays at its last until all have stopped."""
    nodes: list[Waypoints] = []
    width, rows = 3, 0
    with open_text(path) as (text, stream):
        for number, line in enumerate(iter(lambda: text.readline(limits.NODE_BYTES), ""), 1):
            if line.startswith("#") or not line.strip():
                width = 4 if line.startswith(WITH_HEIGHTS) else width
                continue
            if len(line) == limits.NODE_BYTES:
                raise InputError(f"{path}, line {number}: longer than the limit of {len(line):,} characters")
            if (waypoints := _waypoints(line, width)) is None:
                stream.check_whole()
                raise InputError(
                    f"{path}, line {number}: not BonnMotion's waypoints, each a time, x and y, with times "
                    f"that rise from 0 or later. If they have heights too, start the file with {WITH_HEIGHTS}"
                )
            nodes.append(waypoints)
            check_rows(path, rows := rows + len(waypoints), limits.TRACE_ROWS)
        stream.check_whole()
    end_s = max((waypoints[-1, 0] for waypoints in nodes), default=0)
    for at, waypoints in enumerate(nodes):
        if waypoints[-1, 0] < end_s:
            nodes[at] = np.vstack([waypoints, [end_s, *waypoints[-1, 1:]]])
    return points_of(path, {str(at): waypoints for at, waypoints in enumerate(nodes)}, window)


def _waypoints(line: str, width: int) -> Waypoints | None:
    try:
        rows = np.array(line.split(), np.float64).reshape(-1, width)[:, :3]
    except ValueError:
        return None
    return rows if (np.abs(rows) <= FARTHEST).all() and (np.diff(rows[:, 0], prepend=0) >= 0).all() else None
