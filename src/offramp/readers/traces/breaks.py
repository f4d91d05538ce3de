"""Where a vehicle's movement breaks off, and whether the movement is credible at all."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from offramp.errors import InputError
from offramp.readers.traces.points import Points

TELEPORT_MPS = 100
SILENCE_S = 120  # irregular sampling: a pause this short is never an absence
LONGEST_SILENCE_S = 3600  # with dates: a longer one always is
MISSED_SAMPLES = 2  # in a row, of a table on a regular step

USUAL_GAPS = 5  # irregular sampling: a pause of so many of a vehicle's is an absence
GRID_TOLERANCE, REGULAR_SHARE = 0.01, 2 / 3  # of a step; and of the gaps, which are one step if it is regular

NOISE_M = 50  # a receiver that stands still wanders less
TURNING_SHARE = 0.6  # of its long steps: one vehicle does not turn back more often
SAMPLED_STEPS = 100_000
# Stated speeds over those between positions. A straight line is shorter than the road, more so if long.
LEAST_RATIO, SHORT_DETOUR, LONG_DETOUR, LONG_STEP_M = 0.6, 1.5, 4, 200

STANDING_MPS = 0.1  # SUMO's own threshold
SIDESTEP_M = 10  # a change of lanes moves a vehicle at once, at any speed
JUNCTION_M = 50  # so does crossing a junction, in a network without internal lanes
ACCELERATION_MPS2 = 5

# vehicle, time_s, x, y and speed, by vehicle and time; and silence_s, if rows between them were dropped
Rows = dict[str, NDArray[Any]]

SEVERAL_VEHICLES = "If the file holds several vehicles, name their column `vehicle`"


def joined(rows: Rows, points: Points, *, dated: bool) -> NDArray[np.bool_]:
    """For each row but the last, whether its vehicle drives on to the next."""
    same = np.diff(rows["vehicle"]) == 0
    if not same.any():
        raise InputError(
            f"{points.place}: no vehicle has two rows with different times, so nothing moves. Positions "
            "that never move go in traffic.points"
        )
    gaps_s = np.diff(rows["time_s"])
    silences_s = rows["silence_s"][1:] if "silence_s" in rows else gaps_s
    present = same & (silences_s <= _longest_silence_s(rows, silences_s, same, points, dated))
    steps_m = np.hypot(np.diff(rows["x"]), np.diff(rows["y"]))
    if points.kind == "samples" and not dated:
        _check_time_unit(rows, points, np.flatnonzero(same), steps_m, gaps_s)
    jumps = present & (steps_m > TELEPORT_MPS * (1 + 1e-9) * gaps_s)
    jumped, steps = int(jumps.sum()), int(present.sum())
    if jumped > (max(0.1 * steps, 1) if points.unnamed else max(0.5 * steps, min(10, max(steps - 1, 2)))):
        raise InputError(
            f"{points.place}: {jumped:,} of {steps:,} steps are faster than {TELEPORT_MPS} m/s. Are the "
            "times in seconds (name a spreadsheet's days time_days), and the coordinates metres or degrees "
            "as stated?" + (f" {SEVERAL_VEHICLES}" if points.unnamed else "")
        )
    if points.unnamed:
        _check_one_track(rows, points, present & (steps_m > NOISE_M))
    if points.kind == "sumo":
        jumps[_short_teleports(rows["speed"], present, steps_m, gaps_s)] = True
    points.skipped["absences"] += int((same & ~present).sum())
    points.skipped["teleports"] += int(jumps.sum())
    return present & ~jumps


def _check_one_track(rows: Rows, points: Points, long: NDArray[np.bool_]) -> None:
    """Refuse a log that goes back and forth, as several vehicles' rows do when taken for one's."""
    at = np.flatnonzero(long[:-1] & long[1:])
    headers = [header for header in points.ignored if not header.startswith("#")]
    if headers and len(at) > max(5, 0.2 * len(long)):
        onward = sum((m[at + 1] - m[at]) * (m[at + 2] - m[at + 1]) for m in (rows["x"], rows["y"]))
        if np.mean(onward < 0) > TURNING_SHARE:
            raise InputError(
                f"{points.place}: as one vehicle's log, it turns back at most steps. {SEVERAL_VEHICLES}; if "
                f"not, start these headers with #: {', '.join(map(repr, headers[:20]))}"
            )


def _short_teleports(
    speeds_mps: NDArray[np.float32],
    present: NDArray[np.bool_],
    steps_m: NDArray[np.float64],
    gaps_s: NDArray[np.float64],
) -> NDArray[np.intp]:
    """The steps in which SUMO moved a stuck vehicle to a street nearby, usually at full speed."""
    at = np.flatnonzero(present & (speeds_mps[:-1] < STANDING_MPS) & (steps_m > SIDESTEP_M))
    reachable_mps = ACCELERATION_MPS2 * gaps_s[at]
    beyond_m = steps_m[at] - np.maximum(speeds_mps[at + 1], reachable_mps) * gaps_s[at]
    return at[beyond_m > np.where(speeds_mps[at + 1] > reachable_mps, SIDESTEP_M, JUNCTION_M)]


def _check_time_unit(
    rows: Rows,
    points: Points,
    at: NDArray[np.intp],
    steps_m: NDArray[np.float64],
    gaps_s: NDArray[np.float64],
) -> None:
    """Refuse times that a speed column, be it in m/s, mph or km/h, shows to be in another unit."""
    at = at[:: 1 + len(at) // SAMPLED_STEPS]
    stated = (rows["speed"][at] + rows["speed"][at + 1]) / 2 * (points.speed_unit_mps or 1)
    moving = (rows["speed"][at] > 0) & (rows["speed"][at + 1] > 0) & (stated > 2) & (steps_m[at] > 0)
    if moving.sum() < max(2, 0.05 * len(at)):
        return
    ratio = float(np.median(stated[moving] * gaps_s[at[moving]] / steps_m[at[moving]]))
    detours = SHORT_DETOUR if np.median(steps_m[at[moving]]) < LONG_STEP_M else LONG_DETOUR
    if not LEAST_RATIO < ratio < detours * (1 if points.speed_unit_mps else 3.6):
        raise InputError(
            f"{points.place}: the speeds in {points.columns['speed']!r} are {ratio:.3g} times what the "
            f"positions and {points.columns['time_s']!r} give. State the times' unit, as in time_ms or "
            "time_min; or if the speeds are at fault, start their header with # to have them ignored"
        )


def _longest_silence_s(
    rows: Rows, gaps_s: NDArray[np.float64], same: NDArray[np.bool_], points: Points, dated: bool
) -> float | NDArray[np.float64]:
    """The longest time between a vehicle's rows that is not an absence."""
    if points.kind == "waypoints":
        return np.inf
    step_s = float(np.quantile(gaps_s[same], 0.5, method="lower"))
    if points.kind == "sumo":
        return 1.5 * step_s
    vehicle = rows["vehicle"][1:]
    usual = pl.DataFrame({"vehicle": vehicle[same], "gap": gaps_s[same]}).group_by("vehicle").median()
    usual_s = np.zeros(vehicle.max() + 1)
    usual_s[usual["vehicle"].to_numpy()] = usual["gap"].to_numpy()
    if dated:
        return (USUAL_GAPS * usual_s).clip(SILENCE_S, LONGEST_SILENCE_S)[vehicle]
    steps = gaps_s[same] / step_s
    on_a_grid = (np.abs(steps - steps.round()) < GRID_TOLERANCE * steps).all()
    regular = on_a_grid and (np.abs(steps - 1) < GRID_TOLERANCE).mean() >= REGULAR_SHARE
    return ((MISSED_SAMPLES + 1.5) * usual_s if regular else (USUAL_GAPS * usual_s).clip(SILENCE_S))[vehicle]
