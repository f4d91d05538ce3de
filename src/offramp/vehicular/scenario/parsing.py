"""From a name, a file, a mapping or a data frame, plus changed keys, to a checked `Scenario`."""

import difflib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from offramp.errors import InputError
from offramp.readers.toml import read_toml
from offramp.vehicular.scenario.effects import clashes, idle_keys
from offramp.vehicular.scenario.keys import FILE_KEYS, FORMAT_VERSION, ClassKeys, Scenario
from offramp.vehicular.scenario.named import BUILT_IN, NAMES, check_namesakes, file_of, is_named


def load_scenario(
    source: Any = BUILT_IN, changes: Mapping[str, Any] | None = None, varied: Mapping[str, Any] | None = None
) -> Scenario:
    """`source` is a built-in name, a TOML file, a trace (file or data frame), a mapping or a `Scenario`."""
    place, keys = _keys_of(source)
    places = dict.fromkeys(keys, place)
    for flag, given in (("--set", changes), ("--vary", varied)):
        if not isinstance(given, Mapping | None):
            raise InputError(
                f"{flag[2:]}={given!r}: must map keys to values, as in {{'traffic.vehicles': 50}}"
            )
        changed = _with_files(_dotted(given or {}), Path(), flag)
        places |= dict.fromkeys(changed, flag)
        keys |= changed
    if isinstance(keys.get("format"), int) and keys["format"] > FORMAT_VERSION:
        raise InputError(f"{place}: format {keys['format']} needs a newer Offramp")
    valid_keys = Scenario.valid_keys()
    keys = _with_class_keys(keys, places)
    for key in keys:
        if key not in valid_keys:
            raise InputError(f"{places[key]}: unknown key {key}; did you mean {_nearest(key, valid_keys)}?")
    is_stored = isinstance(source, str | os.PathLike) and keys.get("format", 1) == 1
    is_recorded = places.get("format") == "--set" and keys["format"] == 1  # as 0.1.0's run.json has it
    stored = {key for key in keys if is_stored and places[key] == place}
    try:
        scenario = Scenario.of(keys | {"stored_keys": set(keys) if is_recorded else stored})
    except ValidationError as error:
        raise InputError(_explained(error.errors()[0], keys, places, place)) from None
    for key, reason in clashes(scenario).items():
        if keys.get(key) is not None and not (is_named(source) and key in stored):
            raise InputError(f"{place}: {key} has no effect {reason}")
    if is_named(source):  # its own keys give way to the user's, as defaults do
        return scenario.without(stored & (clashes(scenario) | idle_keys(scenario)).keys())
    return scenario


def _explained(fault: Any, keys: dict[str, Any], places: dict[str, str], place: str) -> str:
    key = ".".join(map(str, fault["loc"][:2]))
    cause = fault["msg"].removeprefix("Value error, ").replace("Input should", "must")
    if key == "tasks.classes" and len(fault["loc"]) > 3:
        number, name = fault["loc"][2:4]
        if fault["type"] == "extra_forbidden":
            cause = f"unknown key; did you mean {_nearest(name, list(ClassKeys.model_fields))}?"
        return f"{places[key]}: {key}, class {number + 1}, {name}: {cause}"
    if key == "tasks.classes" and "tuple" in cause:
        cause = "must be a list of classes, each under [[tasks.classes]]"
    return f"{places[key]}: {key} = {keys[key]!r}: {cause}" if key in keys else f"{place}: {cause}"


def _with_class_keys(keys: dict[str, Any], places: dict[str, str]) -> dict[str, Any]:
    """`tasks.classes.NAME.KEY` changes one key of one class."""
    for key in [key for key in keys if key.startswith("tasks.classes.")]:
        name, _, own = key.removeprefix("tasks.classes.").rpartition(".")
        classes = keys.get("tasks.classes")
        classes = classes if isinstance(classes, list | tuple) else []
        names = [str(kind.get("name")) if isinstance(kind, Mapping) else None for kind in classes]
        if name not in names:
            raise InputError(
                f"{places[key]}: {key}: no class is named {name!r}; each stands under [[tasks.classes]]"
            )
        changed = {own: keys.pop(key)}
        keys["tasks.classes"] = [
            {**kind, **changed} if known == name else kind for kind, known in zip(classes, names, strict=True)
        ]
    return keys


def class_keys(source: Any, changes: Mapping[str, Any]) -> dict[str, Any]:
    """The classes and the changes to single classes, as they were given."""
    keys = ({} if is_named(source) else _keys_of(source)[1]) | _dotted(changes)
    return {
        key: value for key, value in keys.items() if key.startswith("tasks.classes") and value is not None
    }


def _keys_of(source: Any) -> tuple[str, dict[str, Any]]:
    if isinstance(source, Scenario):
        return "the scenario", source.given()
    if isinstance(source, Mapping):
        return "the scenario", _with_files(_dotted(source), Path(), "the scenario")
    if not isinstance(source, str | os.PathLike):
        return "the scenario", {"traffic.trace": source}
    if is_named(source):
        check_namesakes(str(source))
        return str(source), _dotted(read_toml(file_of(str(source))))
    path = Path(source)
    if not path.exists():
        raise InputError(
            f"{path}: no such file; a scenario is a TOML file, a trace, or one of {', '.join(NAMES)}"
        )
    if path.suffix.lower() != ".toml":
        return str(path), {"traffic.trace": path}
    return str(path), _with_files(_dotted(read_toml(path)), path.parent, str(path))


def _dotted(keys: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in keys.items():
        key = f"{prefix}{name}"
        is_section = isinstance(value, Mapping) and not key.endswith(".columns")
        flat |= _dotted(value, f"{key}.") if is_section else {key: value}
    return flat


def _with_files(keys: dict[str, Any], folder: Path, place: str) -> dict[str, Any]:
    for key in FILE_KEYS:
        value = keys.get(key)
        if isinstance(value, str | os.PathLike):
            # A scenario written on Windows still opens elsewhere.
            keys[key] = folder / Path(os.fspath(value).replace("\\", "/")).expanduser()
            if not keys[key].exists():
                raise InputError(f"{place}: {key}: no such file: {keys[key]}")
        elif value is not None and not hasattr(value, "columns"):
            raise InputError(f"{place}: {key} = {value!r}: must be a file's path")
    return keys


def _nearest(key: str, valid_keys: list[str]) -> str:
    def likeness(valid: str) -> float:
        # A right name in the wrong section is as likely as a misspelt one.
        names = key.rpartition(".")[2], valid.rpartition(".")[2]
        return sum(difflib.SequenceMatcher(None, a.lower(), b).ratio() for a, b in ((key, valid), names))

    return max(valid_keys, key=likeness)
