"""Scenario keys as they are typed after --set, --vary and --point."""

import re
import tomllib
from typing import Any

from offramp.errors import InputError


def changed_keys(assignments: list[str] | None) -> dict[str, Any]:
    pairs = (_key_and_text("--set", assignment) for assignment in assignments or [])
    return {key: _value(text) for key, text in pairs}


def varied_keys(assignments: list[str] | None) -> dict[str, list[Any]]:
    values: dict[str, list[Any]] = {}
    for key, text in (_key_and_text("--vary", assignment) for assignment in assignments or []):
        values.setdefault(key, []).extend(map(_value, _split(text)))
    return values


def point_keys(point: str) -> dict[str, Any]:
    pairs = [_key_and_text("--point", assignment) for assignment in _split(point)]
    if len(dict(pairs)) < len(pairs):
        raise InputError(f"--point {point}: sets a key twice; repeat --point for another point")
    return {key: _value(text) for key, text in pairs}


def _key_and_text(flag: str, assignment: str) -> tuple[str, str]:
    key, equals, text = assignment.partition("=")
    if not equals:
        raise InputError(f"{flag} {assignment}: write KEY=VALUE, as in traffic.vehicles=50")
    return key.strip(), text


def _value(text: str) -> Any:
    """A TOML value; a bare word is a string."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text.strip()


def _split(text: str) -> list[str]:
    """At the commas that are outside brackets, braces and quotes."""
    parts, depth = [""], 0
    for token in re.findall(r""""(?:\\.|[^"\\])*"|'[^']*'|.""", text, re.DOTALL):
        depth = max(0, depth + (token in ("[", "{")) - (token in ("]", "}")))
        if token == "," and not depth:
            parts.append("")
        else:
            parts[-1] += token
    return [part for part in parts if part.strip()]
