"""SUMO's headers for floating-car data in CSV and Parquet."""

import re
from collections.abc import Sequence


def tidy(headers: Sequence[str]) -> list[str]:
    """The headers as SUMO spells them, should a spreadsheet have changed that."""
    return [header.lower().replace(" ", "_") for header in headers]


def is_sumo(headers: Sequence[str]) -> bool:
    names = tidy(headers)
    plain = names[:2] == ["time", "id"] and {"x", "y"} < set(names)
    return "timestep_time" in names or (plain and bool({"pos", "slope", "lane", "edge", "tag"} & set(names)))


def sumo_attributes(headers: Sequence[str]) -> list[str]:
    """The attribute behind each header, in any header style.

    SUMO names the columns after whatever it writes first, so vehicles may stand under `person_x`.
    xml2csv.py gives each kind its own columns; then only the vehicles' count.
    """
    bare = [header.removeprefix("timestep_") for header in tidy(headers)]
    kind = "vehicle" if "vehicle_id" in bare else "person|container"
    return [re.sub(f"^({kind})_", "", header) for header in bare]
