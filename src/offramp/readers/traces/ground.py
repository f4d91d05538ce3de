"""Whether a trace is in metres or degrees, and its positions on the ground."""

import numpy as np

from offramp.errors import InputError
from offramp.readers.projection import Axis, Projection
from offramp.readers.trace import Coordinates
from offramp.readers.traces.breaks import SAMPLED_STEPS, Rows
from offramp.readers.traces.points import Points

EARTH_DIAMETER_M = 12_742_000
MAX_STRETCH = 0.005  # reached 900 km from the middle
CRAWL = 1e-3  # a second: in metres nothing moves so slowly, and in degrees no vehicle so fast


def settle_coordinates(points: Points, rows: Rows, given: Coordinates | None, *, dated: bool) -> Coordinates:
    shown: Coordinates | None
    x, y, pace = rows["x"], rows["y"], _pace(rows)
    speeds = rows["speed"][:: 1 + len(x) // SAMPLED_STEPS]
    mean_speed = np.nansum(speeds) / max(np.isfinite(speeds).sum(), 1)
    metres_per_unit = mean_speed / pace if pace and mean_speed > 0.1 else 0
    if max(-x.min(), x.max()) > 180 or max(-y.min(), y.max()) > 90:
        shown, why = "metres", "its values are too large for degrees"
        if not points.stated and max(np.abs(x).max(), np.abs(y).max()) <= 180 and 0 < pace < CRAWL:
            raise InputError(
                f"{points.place}: x and y look like latitude and longitude; name them lat and lon"
            )
    elif points.stated == "degrees" and given == "metres" and points.kind == "samples" and pace > 100 * CRAWL:
        shown, why = "metres", "it moves too fast for degrees"
    elif points.stated and points.kind != "sumo":
        shown, why = points.stated, "its headers say so" if points.columns else "its format says so"
        if shown == "metres" and 0 < pace < CRAWL and max(np.ptp(x), np.ptp(y)) < 1:
            raise InputError(f"{points.place}: all rows lie within a metre; name degrees lat and lon")
    elif 0.2 < metres_per_unit < 5 or 1e4 < metres_per_unit < 1e6:
        # Before SUMO's own word: on a network without a projection, --fcd-output.geo still gives metres.
        shown, why = "metres" if metres_per_unit < 5 else "degrees", "its speeds show it"
    elif dated and not points.stated and not given and 0 < pace < CRAWL / 2:
        shown, why = "degrees", "in metres nothing would move; x is taken for the longitude"
    else:
        shown, why = points.stated, "its header says so"
    if shown and given and shown != given:
        raise InputError(f"{points.place}: coordinates is {given!r}, but the trace is in {shown}: {why}")
    if shown:
        points.notes.append(f"The trace is in {shown}: {why}.")
    if settled := shown or given:
        return settled
    raise InputError(
        f"{points.place}: x and y could be metres or degrees, and the file does not say. Set "
        "traffic.coordinates (for inspect, --coordinates) to metres or degrees"
    )


def _pace(rows: Rows) -> float:
    """The mean speed in the file's own unit, from a sample of steps, jumps aside."""
    at = np.arange(0, len(rows["x"]) - 1, 1 + len(rows["x"]) // SAMPLED_STEPS)
    at = at[rows["vehicle"][at] == rows["vehicle"][at + 1]]
    time_s, x, y = (rows[name][at + 1] - rows[name][at] for name in ("time_s", "x", "y"))
    speeds = np.hypot(x, y) / time_s
    return float(speeds.clip(max=np.quantile(speeds, 0.99, method="lower")).mean()) if len(at) else 0.0


def project(points: Points, lon: Axis, lat: Axis) -> tuple[Axis, Axis, Projection]:
    """Metres east and north of the trace's middle."""
    projection = Projection.around(*(float(np.quantile(axis, 0.5, method="lower")) for axis in (lon, lat)))
    x_m, y_m = (axis.clip(-1e8, 1e8) for axis in projection.to_metres(lon, lat))
    stretch = (np.hypot(x_m, y_m) / EARTH_DIAMETER_M) ** 2
    if stretch.clip(max=0.1).mean() > MAX_STRETCH:  # clipped, so that a receiver's few glitches do not count
        raise InputError(f"{points.place}: the trace is too wide for one flat map; split it by region")
    if far := int((stretch > MAX_STRETCH).sum()):
        points.notes.append(
            f"{far:,} rows lie over 900 km from its middle, where distances come out up to "
            f"{100 * stretch.max():.1f} % too long."
        )
    return x_m, y_m, projection
