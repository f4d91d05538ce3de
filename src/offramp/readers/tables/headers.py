"""Which header is which column, and in what unit."""

import difflib
import functools
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from offramp.errors import InputError
from offramp.readers.tables.units import Units, factor_of

IGNORING = "start a header with # to have its column ignored"
_MONEY = r"[$€£¥]|\b(?:usd|eur|gbp|cny)\b"


@dataclass(frozen=True, eq=False)
class Column:
    """A column that a table may have."""

    name: str
    called: str  # patterns, best first, for its header in lower case without spaces or unit
    kind: Literal["number", "whole", "text", "raw"] = "number"
    units: Units | None = None
    required: bool = False
    needs_unit: bool = True  # "RAM" alone could be MB or GB
    low: float = 0
    high: float = 1e15
    above_low: bool = False
    resembles: str | None = None  # a pattern for words that suggest this column


@dataclass(frozen=True)
class Layout:
    """A kind of table."""

    name: str
    columns: Sequence[Column]
    max_rows: int
    misplaced: Sequence[Column] = ()  # columns of a related table that would have no effect here

    def score(self, headers: Sequence[str]) -> int:
        """How much a row looks like this table's header."""
        return sum(
            1 + 9 * column.required
            for column in self.columns
            if any(_unit_in(header, column) is not None for header in headers if header)
        )


@dataclass(frozen=True)
class Match:
    """Where a column was found."""

    column: Column
    position: int
    header: str
    factor: float | None  # None where the header states no unit


def match_headers(place: str, headers: Sequence[str], layout: Layout) -> dict[str, Match]:
    """The layout's columns among `headers`. Nothing that might be meant as one is passed over."""
    found = {}
    # Where Every Header Is Written So, "Data_Mb" does not mean bits.
    styled = all(header.istitle() for header in headers if re.search(r"\w[ _]\w", header))
    for column in layout.columns:
        if (position := _position_of(place, column, headers)) is not None:
            header = headers[position]
            found[column.name] = Match(column, position, header, _factor(place, header, column, styled))
    spare = [h for h in headers if h and all(_unit_in(h, column) is None for column in layout.columns)]
    absent = [column for column in layout.columns if column.name not in found]
    if missing := [column.name for column in absent if column.required]:
        raise missing_columns(place, ", ".join(missing), headers)
    for header in spare:
        for column in absent:
            if _resembles(header, column):
                raise InputError(f"{place}: {header!r} resembles {column.name}; rename it so, or {IGNORING}")
        for column in layout.misplaced:
            if _unit_in(header, column) is not None:
                raise InputError(f"{place}: {header!r} belongs in the other table; move it, or {IGNORING}")
    return found


def missing_columns(place: str, wanted: str, headers: Sequence[str]) -> InputError:
    seen = ", ".join(repr(header[:40]) for header in headers[:20] if header) or "missing"
    return InputError(f"{place}: no column for {wanted}; the headers are {seen}")


def _position_of(place: str, column: Column, headers: Sequence[str]) -> int | None:
    named = [at for at, header in enumerate(headers) if _unit_in(header, column) is not None]
    ranks = {at: _rank(headers[at], column) for at in named}
    best = [at for at in named if ranks[at] == min(ranks.values())]
    rivals = best + [at for at in named if at not in best and _states_its_unit(headers[at], column)]
    if len(rivals) > 1:
        one, other = (headers[at] for at in rivals[:2])
        raise InputError(f"{place}: both {one!r} and {other!r} could be {column.name}; {IGNORING}")
    return best[0] if best else None


def _states_its_unit(header: str, column: Column) -> bool:
    stated = _unit_in(header, column) or []
    units = column.units if column.kind == "number" else None
    return any(factor_of(unit, units or {}, case_counts=False) for unit in stated)


def _rank(header: str, column: Column) -> int:
    """Offramp's own name wins; then, as for "SITE_ID" beside "NAME", the earlier pattern."""
    if _letters(header).lower() == _letters(column.name):
        return -1
    return [_split(header, pattern, column) is None for pattern in column.called.split()].index(False)


def _factor(place: str, header: str, column: Column, styled: bool) -> float | None:
    stated = _unit_in(header, column) or []
    if column.units is None or not (stated or column.needs_unit):
        return None
    if not stated:
        raise InputError(f"{place}: the header {header!r} states no unit; add one, as in {column.name}")
    bracketed = len(_name_and_bracket(header)) > 1
    case_counts = bracketed or not (styled or header.islower())
    factors = {factor_of(unit, column.units, case_counts=case_counts) for unit in stated}
    if header.istitle() and not bracketed:
        factors.add(factor_of(stated[0], column.units, case_counts=False))
    if len(factors) > 1 or None in factors:
        raise InputError(
            f"{place}: the unit of {header!r} is unknown or unclear; state it as in {column.name} "
            f"(MB is megabytes, Mbit megabits), or {IGNORING}"
        )
    return factors.pop()


@functools.lru_cache(maxsize=2**14)
def _unit_in(header: str, column: Column) -> list[str] | None:
    """The units that a header states if it names the column, else None."""
    if len(header) > 80 or header.startswith("#") or sum(map(str.isdigit, header)) > 4:
        return None
    splits = (_split(header, pattern, column) for pattern in column.called.split())
    return next((units for units in splits if units is not None), None)


def _name_and_bracket(header: str) -> list[str]:
    """A header, split at its first bracket. R rewrites "Speed (MI/s)" as "Speed..MI.s."."""
    header = unicodedata.normalize("NFKC", header)
    if from_r := re.fullmatch(r"(\w[\w.]*?)\.\.([\w.]*\w)\.", header):
        return [from_r[1], re.sub(r"\.(?=(s|sec|second|min|minute|h|hour|day)$)", "/", from_r[2])]
    return re.split(r"[(\[]", header, maxsplit=1)


def _split(header: str, pattern: str, column: Column) -> list[str] | None:
    before, *bracket = _name_and_bracket(header)
    name, stated = _letters(before), [unit for unit in map(_letters, bracket) if unit]
    if name and re.fullmatch(pattern, name.lower()):
        return stated
    for cut in range(len(name)) if column.units else ():
        if re.fullmatch(pattern, name[:cut].lower()) and any(
            factor_of(unit, column.units or {}, case_counts=False)
            for unit in (name[cut:], name[cut:].upper())
        ):
            return [name[cut:], *stated]
    # The slash of "Data / MB" only sets off the unit.
    return _split(header.replace("/", " ", 1), pattern, column) if column.units and "/" in before else None


def _letters(text: str) -> str:
    return re.sub(r"[\W_]", "", text.replace("/", "per").replace("%", "percent"))


def _resembles(header: str, column: Column) -> bool:
    if column.resembles is None or header.startswith("#") or len(header) > 80:
        return False
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", header).lower()
    words = " ".join(re.findall(r"[a-z]+", re.sub(_MONEY, " price ", spaced)))
    spellings = [column.name.replace("_", " "), max(column.name.split("_"), key=len)]
    return bool(
        re.search(rf"\b({column.resembles})\b", words)
        or difflib.get_close_matches(spellings[0], [words], cutoff=0.8)
        or (len(spellings[1]) > 7 and difflib.get_close_matches(spellings[1], words.split(), cutoff=0.8))
    )
