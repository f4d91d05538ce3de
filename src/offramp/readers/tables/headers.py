"""The columns that a kind of table has, and how people spell their headers and units."""

import difflib
import functools
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from offramp.readers import limits
from offramp.readers.tables.naming import ColumnNames, Name
from offramp.readers.tables.units import Units, factor_of, is_a_unit

MONEY = r"[$€£¥]|\b(?:usd|eur|gbp|cny)\b"
LONGEST_HEADER = 80  # a longer cell is a title or a note
REQUIRED_SCORE = 10  # of a required or named column in a row of headers, where any other scores 1
SIMILARITY = 0.8  # from which a word is taken for a slip of the fingers
_NO_UNIT = r"(?i:epsg|utm|wgs|yy|hh|gmt|utc|unix|epoch)|^[A-Z]{2,3}T\b"  # a datum, format or time zone


@dataclass(frozen=True, eq=False)
class Column:
    """A column that a table may have."""

    name: str
    called: str  # patterns, best first, for its header in lower case without spaces or unit
    kind: Literal["number", "whole", "flag", "text", "raw"] = "number"
    units: Units | None = None
    required: bool = False
    needs_unit: bool = True  # "RAM" alone could be MB or GB
    low: float = 0
    high: float = 1e15  # with inf, a cell may say inf
    above_low: bool = False
    resembles: str | None = None  # a pattern for words that suggest this column
    home: str = "the other table"  # where it belongs, if it is misplaced
    advisory: bool = False  # only used to check others, so that a doubt about it is no fault
    if_beyond: str = ""  # advice for a value out of bounds
    blank: str | None = None  # a pattern for what loggers write in place of no value

    @property
    def quantity(self) -> str:
        """The name without its unit."""
        return re.sub("(_per)?_[a-z]+$", "", self.name) if self.units and self.needs_unit else self.name


@dataclass(frozen=True)
class Layout:
    """A kind of table."""

    name: str
    columns: Sequence[Column]
    max_rows: int
    misplaced: Sequence[Column] = ()  # settings and other tables' columns, which would have no effect here
    either: Sequence[Sequence[str]] = ()  # groups of columns, of which it needs one
    named_with: str = ""  # the key or flag through which a user names its columns
    names: Sequence[Name] = ()  # those that the user gave
    max_bytes: int = limits.UNPACKED_BYTES

    def plus(self, *columns: Column) -> "Layout":
        return replace(self, columns=(*self.columns, *columns))

    def named(self, columns: ColumnNames) -> "Layout":
        return replace(self, names=Name.each_of(columns))

    def score(self, headers: Sequence[str]) -> int:
        """How much a row looks like this table's header."""
        cells = [header for header in headers if header and not is_value(header)]
        named = [name for name in self.names if isinstance(name.column, str) and name.positions_in(headers)]
        found = [
            column for column in self.columns if any(units_in(cell, column) is not None for cell in cells)
        ]
        if len(named) + len(found) < 2 <= sum(map(is_value, headers)):  # a row of data that says "bus"
            return 0
        return REQUIRED_SCORE * len(named) + sum(REQUIRED_SCORE if one.required else 1 for one in found)


@dataclass(frozen=True)
class Match:
    """Where a column was found."""

    column: Column
    position: int
    header: str
    factor: float | None  # None where the header states no unit
    part: str | None = None  # a pattern whose first group is the value, where a cell holds two
    named: str = ""  # what the user has called it, if anything

    @property
    def called(self) -> str:
        return self.named or self.header


def is_value(cell: str) -> bool:
    """Whether it is a number, a time or a point, which a header hardly ever is."""
    return bool(re.fullmatch(r"[+-]?\.?\d[\d.,:/ TZeE+-]*|POINT ?\(.*", cell))


def states_its_unit(header: str, column: Column) -> bool:
    stated = units_in(header, column) or []
    known = column.units if column.kind == "number" else None
    return any(factor_of(unit, known or {}, case_counts=False) for unit in stated)


def rank_of(header: str, column: Column) -> int:
    """How well a header fits, the least best: Offramp's own name, then the column's patterns in order."""
    if letters_of(header).lower() == letters_of(column.name):
        return -1
    return [_split(header, pattern, column) is None for pattern in column.called.split()].index(False)


def is_own_name(header: str, column: Column) -> bool:
    """Whether it is Offramp's own name for the column, as the manual writes it."""
    return header.lower() == column.name


def factors_of(stated: Sequence[str], header: str, known: Units, *, styled: bool) -> set[float | None]:
    """Each reading of the units that a header states; None for one that is not known."""
    bracketed = len(_name_and_bracket(header)) > 1
    case_counts = bracketed or not (styled or header.islower())
    factors = {factor_of(unit, known, case_counts=case_counts) for unit in stated}
    if stated and header.istitle() and not bracketed:
        factors.add(factor_of(stated[0], known, case_counts=False))
    return factors


def unit_of_any(header: str, known: Units) -> str | None:
    """The unit in a header of any name, as letters: what is in brackets, or last words that are a unit."""
    name, *bracket = _name_and_bracket(header)
    if bracket and (unit := letters_of(bracket[0])):
        return None if re.search(_NO_UNIT, bracket[0]) else unit
    words = re.split(r"[\s_.]+|(?<=[a-z]{2})(?=[A-Z])", re.sub(r"\s/|/\s", " ", name).strip())
    if words[-2:-1] == ["of"]:  # time of day
        return None
    endings = [letters_of("".join(words[-count:])) for count in (3, 2, 1) if count < len(words)]
    own = (unit for unit in endings if factor_of(unit, known, case_counts=False))
    return next(own, None) or next((unit for unit in endings if len(unit) > 2 and is_a_unit(unit)), None)


@functools.lru_cache(maxsize=2**14)
def units_in(header: str, column: Column) -> list[str] | None:
    """The units that a header states if it names the column, else None."""
    if len(header) > LONGEST_HEADER or header.startswith("#") or sum(map(str.isdigit, header)) > 4:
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
    name, stated = letters_of(before), [unit for unit in map(letters_of, bracket) if unit]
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


def letters_of(text: str) -> str:
    return re.sub(r"[\W_]", "", text.replace("/", "per").replace("%", "percent"))


def resembles(header: str, column: Column) -> bool:
    if column.resembles is None or header.startswith("#") or len(header) > LONGEST_HEADER:
        return False
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", header).lower()
    words = " ".join(re.findall(r"\bp\d\d+|[a-z]+", re.sub(MONEY, " price ", spaced)))
    name, longest = column.name.replace("_", " "), max(column.name.split("_"), key=len)
    # A slip of the fingers seldom changes the first letter, and another one makes another word: VRAM.
    return bool(
        re.search(rf"\b({column.resembles})\b", words)
        or (words[:1] == name[0] and difflib.get_close_matches(name, [words], cutoff=SIMILARITY))
        or (len(longest) > 7 and difflib.get_close_matches(longest, words.split(), cutoff=SIMILARITY))
    )
