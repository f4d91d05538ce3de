"""From rows in any order to legs, broken at absences and teleports."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from offramp.errors import InputError
from offramp.readers.trace import Coordinates, Trace
from offramp.readers.traces.breaks import SEVERAL_VEHICLES, Rows, joined
from offramp.readers.traces.clock import EPOCH_S, describe
from offramp.readers.traces.ground import project, settle_coordinates
from offramp.readers.traces.points import FARTHEST, NO_FIX, NO_POSITION, Points, Window
from offramp.storage import digest


def build_trace(points: Points, given: Coordinates | None) -> Trace:
    first_time_s, rows = _gather(points, given)
    dated = rows["time_s"].min() >= EPOCH_S
    rows["time_s"] = (rows["time_s"] - first_time_s).round(6)
    _sort(rows, points)
    _drop_unplaced(rows, points)
    if points.window:
        _crop(rows, points, points.window)
    coordinates = settle_coordinates(points, rows, given, dated=dated)
    projection = None
    if coordinates == "degrees":
        rows["x"], rows["y"], projection = project(points, rows["x"], rows["y"])

    starts = np.flatnonzero(np.append(True, ~joined(rows, points, dated=dated)))
    for name in rows.keys() & {"speed", "silence_s"}:
        del rows[name]
    names = np.array(list(points.names), object)
    legs = pl.DataFrame(
        {
            "time_s": rows["time_s"][starts],
            "name": pl.Series(names[rows.pop("vehicle")[starts]].tolist(), dtype=pl.String),
            "start": starts,
            "length": np.diff(starts, append=len(rows["x"])),
        }
    ).sort("time_s", "name")
    lengths = legs["length"].to_numpy()
    leg_start = np.append(0, lengths.cumsum())
    _take(rows, np.arange(leg_start[-1]) + (legs["start"].to_numpy() - leg_start[:-1]).repeat(lengths))
    vehicles = legs["name"].unique(maintain_order=True)
    leg_vehicle = legs["name"].cast(pl.Enum(vehicles)).to_physical().to_numpy().astype(np.int64)
    arrays = leg_vehicle, leg_start, rows["time_s"], rows["x"], rows["y"]
    traits = {name: list(map(values.get, vehicles)) for name, values in points.traits.items()}
    described = repr((vehicles.to_list(), traits)).encode()
    return Trace(
        vehicles.to_list(),
        *arrays,
        duration_s=float(rows["time_s"].max()),
        digest=digest([described, *(array.data.cast("B") for array in arrays)]),  # type: ignore[list-item]
        coordinates=coordinates,
        projection=projection,
        first_time=describe(first_time_s),
        skipped=dict(+points.skipped),
        notes=(*points.notes, *points.clock.notes),
        columns=points.columns,
        ignored=tuple(points.ignored),
        traits=traits,
    )


def _take(rows: Rows, which: NDArray[Any]) -> None:
    for name in rows:
        rows[name] = rows[name][which]


def _gather(points: Points, given: Coordinates | None) -> tuple[float, Rows]:
    """The file's first timestamp, with or without a vehicle, and the vehicles' rows."""
    rows: Rows = {}
    if points.names:
        first_time_s, rows["time_s"] = points.clock.seconds()
        for name, blocks in points.blocks.items():
            rows[name] = np.concatenate(blocks)
            blocks.clear()
        if points.keep is not None:
            _take(rows, points.keep)
        if points.kind == "samples" and points.stated == "degrees" and given != "metres":
            fixed = (rows["x"] != 0) | (rows["y"] != 0)
            # Receivers write 0, 0 for no fix. A trace that really is there has other points nearby.
            if (np.hypot(rows["x"][fixed], rows["y"][fixed]) > 1).all() and fixed.any():
                points.skipped[NO_FIX] += int((~fixed).sum())
                _take(rows, fixed)
    if not rows or not len(rows["x"]):
        where = " in the window; times count from its first timestamp" if points.window else ""
        raise InputError(f"{points.place}: the trace has no vehicles{where}")
    return first_time_s, rows


def _sort(rows: Rows, points: Points) -> None:
    """Sort by vehicle and time. Of rows that share both, the same one stays whatever the file's order."""
    in_order = (rows["time_s"][1:] >= rows["time_s"][:-1]).all()
    by_vehicle = np.argsort(rows["vehicle"], kind="stable") if in_order else None
    _take(rows, np.lexsort((rows["time_s"], rows["vehicle"])) if by_vehicle is None else by_vehicle)
    again = np.append(False, (np.diff(rows["vehicle"]) == 0) & (np.diff(rows["time_s"]) == 0))
    if not again.any():
        return
    tied = np.flatnonzero(again | np.append(again[1:], False))
    order = tied[np.lexsort([rows[name][tied] for name in ("y", "x", "time_s", "vehicle")])]
    rows["x"][tied], rows["y"][tied] = rows["x"][order], rows["y"][order]
    moved = again[1:] & ((np.diff(rows["x"]) != 0) | (np.diff(rows["y"]) != 0))
    if moved.mean() > (0.1 if points.unnamed else 0.5):
        other_cause = f"? {SEVERAL_VEHICLES}" if points.unnamed else ", or do several vehicles share an id?"
        raise InputError(
            f"{points.place}: many rows put a vehicle in a second place at the same time. Have the times "
            f"lost their seconds{other_cause}"
        )
    points.skipped["rows that repeat a vehicle's timestamp"] += int(again.sum())
    _take(rows, ~again)


def _drop_unplaced(rows: Rows, points: Points) -> None:
    """Drop the rows whose position SUMO did not know. They still show that a vehicle was on the road."""
    placed = (np.abs(rows["x"]) <= FARTHEST) & (np.abs(rows["y"]) <= FARTHEST)
    if placed.all():
        return
    if not placed.any():
        raise InputError(f"{points.place}: no row has a valid position")
    points.skipped[NO_POSITION] += int((~placed).sum())
    at = np.flatnonzero(placed)
    gaps_s = np.diff(rows["time_s"][: at[-1] + 1])
    _take(rows, placed)
    rows["silence_s"] = np.append(0, np.maximum.reduceat(gaps_s, at[:-1]))


def _crop(rows: Rows, points: Points, window: Window) -> None:
    """Keep the window's rows, and those between which a vehicle enters or leaves it."""
    time_s, same = rows["time_s"], np.diff(rows["vehicle"]) == 0
    late_enough = (time_s >= window.from_s) | np.append(same & (time_s[1:] > window.from_s), False)
    early_enough = (time_s <= window.to_s) | np.append(False, same & (time_s[:-1] < window.to_s))
    _take(rows, late_enough & early_enough)
    span = f"from {window.from_s:,.0f} s " + ("on" if window.to_s == np.inf else f"to {window.to_s:,.0f} s")
    if not len(rows["x"]):
        raise InputError(f"{points.place}: no vehicle is on the road {span} after its first timestamp")
    points.notes.append(f"Only the window {span} was read.")
