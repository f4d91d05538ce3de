"""SUMO's headers for floating-car data in CSV and Parquet."""

import re
from collections.abc import Sequence


def is_sumo(headers: Sequence[str]) -> bool:
    plain = list(headers[:2]) == ["time", "id"] and bool({"pos", "slope", "edge", "tag"} & set(headers))
    return plain or "timestep_time" in headers


def sumo_attributes(headers: Sequence[str]) -> list[str]:
    """The attribute behind each header, in any header style.

    SUMO names the columns after whatever it writes first, so vehicles may stand under `person_x`.
    xml2csv.py gives each kind its own columns; then only the vehicles' count.
    """
    bare = [header.removeprefix("timestep_") for header in headers]
    kind = "vehicle" if "vehicle_id" in bare else "person|container"
    return [re.sub(f"^({kind})_", "", header) for header in bare]
