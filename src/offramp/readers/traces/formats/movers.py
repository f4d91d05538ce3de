"""Which column of a table names its vehicles, where the headers alone leave a doubt."""

import re
from collections.abc import Mapping

import polars as pl

from offramp.errors import InputError
from offramp.readers.source import Source
from offramp.readers.tables.headers import Column, Layout, Match, rank_of, units_in
from offramp.readers.tables.sheet import Sheet
from offramp.readers.tables.table import InputTable, open_sheet

ROW_NUMBERS = 0.9  # of the rows: a column with more distinct values only numbers them
TOLD_APART = 0.75  # of the rows, at least, by their vehicle and time
_MOVER = "vehicle|veh|car|taxi|cab|bus|truck"
VEHICLE = Column(
    "vehicle",
    f"(timestep)?({_MOVER})(id|no|num|number|name)? (track|trip|trajectory|traj|trj)(id)? "
    "(device|driver|user|node|object|unit)(id)? uid id name tid (timestep)?(person|container)id",
    "text",
)
IDENTIFIER = r"(?i)^[^#]*(id|ident\w*|[ _]no|number|name|code|plate|imei|mmsi|vin|serial|tracker|label)\W*$"


def vehicle_column(
    source: Source, layout: Layout, sheet: Sheet, matches: Mapping[str, Match]
) -> Match | None:
    """The column that names the vehicles; None for the log of one."""
    chosen = matches.get("vehicle")
    if chosen and (chosen.named or rank_of(chosen.header, VEHICLE) <= 0):
        return chosen
    taken = {match.position for name, match in matches.items() if name != "vehicle"}
    taken |= {at for name in layout.names for at in name.positions_in(sheet.headers)}
    spare = {at: header for at, header in enumerate(sheet.headers) if at not in taken}
    rivals = {at: header for at, header in spare.items() if units_in(header, VEHICLE) is not None}
    if "uid" in rivals.values():  # scikit-mobility's tid numbers each user's trips
        rivals = {at: header for at, header in rivals.items() if header != "tid"}
    if not chosen:
        rivals = {at: header for at, header in spare.items() if re.match(IDENTIFIER, header)}
    if not rivals or (chosen and len(rivals) == 1 and chosen.header.lower() != "id"):
        return chosen
    found = {str(at): Match(VEHICLE, at, header, None) for at, header in rivals.items()}
    rows = _first_rows(source, layout, found, matches)
    likely = [match for name, match in found.items() if _could_be_vehicles(rows, name)]
    way = f"name it `vehicle`, in the header or with {layout.named_with}"
    if not chosen:
        if several := [match for match in likely if rows[str(match.position)].n_unique() > 1]:
            raise InputError(
                f"{sheet.place}: no column for vehicle. If {several[0].header!r} tells vehicles apart, "
                f"{way}; if the file is one vehicle's log, start that header with #"
            )
        return None
    if not likely:
        numbers = rows[str(chosen.position)].cast(pl.Int64, strict=False)
        numbers_rows = (numbers.diff().drop_nulls() > 0).all() and not numbers.has_nulls()
        if not (numbers_rows and rows["time"].is_unique().all()):
            return chosen
        others = {name: match for name, match in matches.items() if match is not chosen}
        return vehicle_column(source, layout, sheet, others)
    best = min(likely, key=lambda match: rank_of(match.header, VEHICLE))
    for other in likely:
        one, two = rows[str(best.position)], rows[str(other.position)].alias("other")
        if not one.n_unique() == two.n_unique() == pl.DataFrame([one, two]).n_unique():
            raise InputError(
                f"{sheet.place}: both {best.header!r} and {other.header!r} could be the vehicle. Say which "
                f"with {layout.named_with}: 'vehicle={best.header}' or 'vehicle={other.header}'"
            )
    return best


def _first_rows(
    source: Source, layout: Layout, rivals: dict[str, Match], matches: Mapping[str, Match]
) -> pl.DataFrame:
    times = {name: matches[name] for name in ("time_s", "date") if name in matches}
    with open_sheet(source, layout) as sheet:
        empty = pl.DataFrame(schema=dict.fromkeys([*rivals, *times], pl.String))
        rows = next(InputTable(sheet, rivals | times, layout.max_rows).cells(), empty)
    return rows.filter(pl.any_horizontal(pl.col(list(rivals)).is_not_null())).with_columns(
        time=pl.struct(*times)
    )


def _could_be_vehicles(rows: pl.DataFrame, name: str) -> bool:
    """Whether it has no gaps, does not number the rows, and tells apart rows of the same time."""
    if rows[name].has_nulls() or rows[name].n_unique() > ROW_NUMBERS * len(rows):
        return False
    return rows.select(name, "time").n_unique() > TOLD_APART * len(rows.drop("row").unique())
