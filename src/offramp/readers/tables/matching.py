"""Which header is which column, and in what unit."""

import re
from collections.abc import Sequence

from offramp.errors import InputError
from offramp.readers.tables import units
from offramp.readers.tables.headers import (
    Column,
    Layout,
    Match,
    factors_of,
    is_own_name,
    rank_of,
    resembles,
    states_its_unit,
    unit_of_any,
    units_in,
)
from offramp.readers.tables.naming import UNWANTED

IGNORING = "start its header with # to have it ignored"
AXES = {"x_m", "y_m", "lat", "lon"}
POINTS = {
    Column("point", "point|geometry|(the)?geom|wkt"): ("x_m", "y_m"),
    Column("lat_lon", "lat(itude)?(lon|lng|long|longitude)"): ("lat", "lon"),
    Column("lon_lat", "(lon|lng|long|longitude)lat(itude)?"): ("lon", "lat"),
}
_OPENING = r"^(?i:POINT ?Z? ?)?[(\[]?\s*"
_NUMBER = r"[+-]?[\d.]+(?:[eE][+-]?\d+)?"
_REST = rf"(?:[ ,]+{_NUMBER})?\s*[)\]]?$"  # any height
POINT_PARTS = (
    rf"{_OPENING}({_NUMBER})(?:,\s*|\s+){_NUMBER}{_REST}",
    rf"{_OPENING}{_NUMBER}(?:,\s*|\s+)({_NUMBER}){_REST}",
)


def match_headers(place: str, headers: Sequence[str], layout: Layout) -> dict[str, Match]:
    """The layout's columns among `headers`. Nothing that might be meant as one is passed over."""
    matching = _Matching(headers, layout)
    if matching.faults:
        raise refusal(place, matching.faults)
    return matching.found


def refusal(place: str, faults: Sequence[str]) -> InputError:
    if len(faults) == 1:
        return InputError(f"{place}: {faults[0]}")
    return InputError("\n  - ".join([f"{place}: {len(faults)} things to mend:", *faults]))


class _Matching:
    """One match of headers to columns. It gathers every fault, so that the user mends them in one go."""

    def __init__(self, headers: Sequence[str], layout: Layout) -> None:
        self.headers, self.layout = headers, layout
        self.faults: list[str] = []
        self.found: dict[str, Match] = {}
        # Where Every Header Is Written So, "Data_Mb" does not mean bits.
        self.styled = all(header.istitle() for header in headers if re.search(r"\w[ _]\w", header))
        self.has_positions = any(column.name == "x_m" for column in layout.columns)
        self.given = self._given()
        self.own = {at: header for at, header in enumerate(headers) if header and at not in self.given}
        for column in layout.columns:
            faults = len(self.faults)
            self._find(column)
            if column.advisory and len(self.faults) > faults:
                del self.faults[faults:], self.found[column.name]
        self._find_point()
        for header in self.own.values():
            if not self._is_known(header):
                self._check_spare(header)
        self._check_complete()

    def _is_known(self, header: str) -> bool:
        columns = [*self.layout.columns, *(POINTS if self.has_positions else ())]
        return any(units_in(header, column) is not None for column in columns)

    def _given(self) -> dict[int, str]:
        """What the user calls the column at each position."""
        given: dict[int, str] = {}
        for name in self.layout.names:
            positions = name.positions_in(self.headers)
            which = repr(name.column) if isinstance(name.column, str) else name.column + 1
            if len(positions) != 1:
                count = "more than one" if positions else "no"
                self.faults.append(f"there is {count} column {which} to call {name.called!r}; {self._seen()}")
            elif positions[0] in given:
                self.faults.append(f"column {which} is named twice")
            elif name.in_order or name.called == UNWANTED or self._is_known(name.called):
                given[positions[0]] = name.called
            else:
                known = ", ".join(column.name for column in self.layout.columns)
                self.faults.append(f"{name.called!r} is not one of the names for a column here: {known}")
        return given

    def _find(self, column: Column) -> None:
        # "date" is the time only where nothing else is.
        others = {other.name for other in self.layout.columns if other is not column}
        meant = {at: text for at, text in self.given.items() if text.lower() not in others}
        own = {at: text for at, text in self.own.items() if not self._is_anothers(text, column)}
        for called in (meant, own, self.given):
            if named := {at: text for at, text in called.items() if units_in(text, column) is not None}:
                break
        else:
            return
        best = min(named, key=lambda at: rank_of(named[at], column))
        for at, text in named.items():
            tied = called is meant or rank_of(text, column) == rank_of(named[best], column)
            if at != best and (tied or states_its_unit(text, column)):
                way_out = f"keep one, and for the other {IGNORING}{self._or_name(f'{column.name}=HEADER')}"
                self.faults.append(f"both {named[best]!r} and {text!r} could be {column.name}; {way_out}")
                break
        factor = self._factor(named[best], self.headers[best], column)
        header = self.headers[best] or named[best]
        self.found[column.name] = Match(column, best, header, factor, named=self.given.get(best, ""))

    def _is_anothers(self, header: str, column: Column) -> bool:
        """Whether its unit, or lack of one, gives a header to a like column: "Link" or "Link (Mbps)"."""
        if units_in(header, column) is None:
            return False
        alike = (other for other in self.layout.columns if units_in(header, other) is not None)
        if column.kind == "text":
            return any(other.kind == "number" and units_in(header, other) for other in alike)
        return column.kind == "number" and any(
            other.kind == "text" and not units_in(header, column) for other in alike
        )

    def _find_point(self) -> None:
        """Find a column that holds both coordinates, as GIS tools write them: POINT (11.3 44.5)."""
        if not self.has_positions:
            return
        by_name = {column.name: column for column in self.layout.columns}
        own = {} if self.found.keys() & AXES else self.own
        for at, text in (own | self.given).items():
            for point, pair in POINTS.items():
                if units_in(text, point) is not None:
                    self.found = {name: match for name, match in self.found.items() if name not in AXES}
                    for name, part in zip(pair, POINT_PARTS, strict=True):
                        self.found[name] = Match(by_name[name], at, self.headers[at] or text, None, part)

    def _factor(self, called: str, header: str, column: Column) -> float | None:
        """The unit that the header states. The user's name for the column supplies one, or must agree."""
        if column.units is None:
            return None
        stated = units_in(called, column) or []
        factors = factors_of(stated, called, column.units, styled=self.styled and called == header)
        if called != header and (unit := unit_of_any(header, column.units)):
            headed = factors_of([unit], header, column.units, styled=self.styled)
            if is_own_name(called, column):  # in "data_mb=Payload (kB)" it only says which column
                factors = headed
            elif not factors or None not in headed or units.is_a_unit(unit):
                factors |= headed
            if None in factors and None in headed:
                way_out = f"state their unit in the name, as in '{column.quantity} (UNIT)={header}'"
                self.faults.append(
                    f"{header!r}, named {called!r}, is in {unit}, which "
                    + (
                        f"is no unit of {column.name}; give values in a unit{units.examples(column.units)}"
                        if units.is_a_unit(unit)
                        else f"is unknown or unclear; convert its values, or {way_out}"
                    )
                )
                return None
        shown = repr(called) if header in (called, "") else f"{header!r}, named {called!r},"
        if not factors and column.needs_unit:
            self.faults.append(f"the header {shown} states no unit; {units.advice(column.units)}")
        elif len(factors) > 1 or None in factors:
            self.faults.append(
                f"the unit of {shown} is unknown or unclear; {units.advice(column.units)}, or {IGNORING}"
            )
        return factors.pop() if factors else None

    def _check_spare(self, header: str) -> None:
        for column in self.layout.misplaced:
            stated = units_in(header, column)
            if stated is not None and (column.home == Column.home or _could_be(header, column)):
                self.faults.append(
                    f"{header!r} belongs in {column.home}, and has no effect here; move it, or {IGNORING}"
                )
                return
        for column in self.layout.columns:
            if column.name not in self.found and resembles(header, column):
                unit = " with the unit that its values are in" if column.quantity != column.name else ""
                self.faults.append(
                    f"{header!r} resembles {column.quantity}, but may mean something else. If it is the "
                    f"same thing, head it {column.quantity!r}{unit}; if not, {IGNORING}"
                )
                return

    def _check_complete(self) -> None:
        absent = [column for column in self.layout.columns if column.name not in self.found]
        lacking = [column.name for column in absent if column.required]
        groups = self.layout.either
        if groups and not any(name in self.found for group in groups for name in group):
            lacking.append(", or ".join(" and ".join(group) for group in groups))
        if lacking:
            example = f"{lacking[0].split()[0].strip(',')}=HEADER"
            self.faults.insert(
                0, f"no column for {'; nor for '.join(lacking)}; {self._seen()}{self._or_name(example)}"
            )

    def _seen(self) -> str:
        seen = ", ".join(repr(header[:40]) for header in self.headers[:20] if header)
        return f"the headers are {seen}" if seen else f"it has {len(self.headers)} columns and no header"

    def _or_name(self, example: str) -> str:
        way = self.layout.named_with
        return f". Columns can be named with {way}, as in {example!r}" if way else ""


def _could_be(header: str, column: Column) -> bool:
    """Whether a header may mean a setting. A bare "size" or "range" in a GPS log is something else."""
    return column.units is None or states_its_unit(header, column)
