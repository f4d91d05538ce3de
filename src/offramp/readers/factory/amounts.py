"""Headers of a factory's tables that no fixed list holds: amounts that both tables state."""

import re
import unicodedata
from collections.abc import Mapping
from typing import NamedTuple

from offramp.errors import InputError
from offramp.readers.tables import units
from offramp.readers.tables.headers import letters_of
from offramp.readers.tables.matching import IGNORING

_UNIT_AT_END = r"(?i)[_ ]([kmgt]i?b|[kmg]bps|k?w|watts|iops|t?flops|tops|mips|fps|count|units)$"
_COUNTED = r"(v?cpu|v?gpu|tpu|npu|fpga|core|thread|licen[cs]e|port|slot|channel|stream|session|seat)s?"
_LABELS = (
    r"hall|line|floor|level|building|site|plant|area|room|bay|cell|rack|row|station|zone|group|type|model|"
    r"class|version|year|date|age|id|no|number|nr|index|code|tag|vlan|subnet|address|serial|status|"
    r"height|altitude|elevation|z|temperature|voltage|unnamed"
)


class Amount(NamedTuple):
    """Something that devices need and servers hold."""

    name: str
    unit: str  # the servers'
    device_position: int
    server_position: int
    device_factor: float  # to the servers' unit


def shared_amounts(device_headers: Mapping[int, str], server_headers: Mapping[int, str]) -> list[Amount]:
    """The amounts that both tables state under one name, among their columns of numbers by position."""
    amounts: dict[str, Amount] = {}
    for at, header in server_headers.items():
        name, unit = _name_and_unit(header)
        words, key = words_of(name).split(), letters_of(name).lower()
        for device_at, device_header in device_headers.items():
            device_name, device_unit = _name_and_unit(device_header)
            if letters_of(device_name).lower() != key or not words or re.fullmatch(_LABELS, words[-1]):
                continue
            if key in amounts:
                raise InputError(f"two columns of one table are headed {name!r}: keep one, or {IGNORING}")
            if not (unit or device_unit or re.fullmatch(rf"{_COUNTED}|.*[^s]s", words[-1])):
                raise InputError(
                    f"both tables have numbers under {header!r}. If it is an amount that a server's devices "
                    f"share, add its unit in both, as in '{name} (count)'; if not, {IGNORING}"
                )
            amounts[key] = Amount(name, unit or "units", device_at, at, _factor(device_header, header))
    return list(amounts.values())


def words_of(text: str) -> str:
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", text).lower()
    return " ".join(re.findall(r"[^\W\d_]+|[$€£¥]", spaced))


def _name_and_unit(header: str) -> tuple[str, str]:
    header = unicodedata.normalize("NFKC", header)
    found = re.search(r"[(\[]\s*(.*?)\s*[)\]]?$", header) or re.search(r"\.\.(\w+)\.$", header)
    found = found or re.search(_UNIT_AT_END, header)
    return (header[: found.start()].strip(), found[1]) if found else (header, "")


def _factor(device_header: str, server_header: str) -> float:
    stated = [letters_of(_name_and_unit(header)[1]) for header in (device_header, server_header)]
    for known in (units.GIGABYTES, units.MEGABITS_PER_SECOND, {"w": 1, "watts": 1, "kw": 1e3}):
        need, held = (units.factor_of(unit, known, case_counts=False) for unit in stated)
        if need and held:
            return need / held
    if stated[0].lower() != stated[1].lower():
        raise InputError(
            f"the devices' {device_header!r} and the servers' {server_header!r} need the same unit"
        )
    return 1.0
