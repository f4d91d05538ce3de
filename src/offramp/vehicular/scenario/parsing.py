"""From a name, a file, a mapping or a data frame, plus changed keys, to a checked `Scenario`."""

import difflib
import os
from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from offramp.errors import InputError
from offramp.readers.toml import read_toml
from offramp.vehicular.scenario.declaration import Facts, Stage
from offramp.vehicular.scenario.effects import idle_keys
from offramp.vehicular.scenario.groups import Declared, Origin
from offramp.vehicular.scenario.keys import Scenario
from offramp.vehicular.scenario.migration import FORMAT_VERSION, Draft, checked_format, from_format, migrated
from offramp.vehicular.scenario.named import BUILT_IN, NAMES, check_namesakes, file_of, is_named

LISTS = {key: declared.entries for key, declared in Scenario.declared().items() if declared.entries}
LEAST_LIKENESS = 0.75  # of a name that is suggested for an unknown one, by difflib's ratio


def load_scenario(
    source: Any = BUILT_IN, changes: Mapping[str, Any] | None = None, varied: Mapping[str, Any] | None = None
) -> Scenario:
    """A checked scenario, with `changes` and a sweep's `varied` keys applied.

    `source` is a built-in name, a TOML file, a trace (file or data frame), a mapping or a `Scenario`.
    """
    return without_clashes(parse_scenario(source, changes, varied), source)


def parse_scenario(
    source: Any, changes: Mapping[str, Any] | None = None, varied: Mapping[str, Any] | None = None
) -> Scenario:
    """The first half of `load_scenario`: each key is sound, but may be ruled out by another."""
    place, (keys, origins) = _place_of(source), _draft_of(source)
    places = dict.fromkeys(keys, place)
    for flag, given in (("--set", changes), ("--vary", varied)):
        changed, version = _changed_keys(given, flag)
        places |= dict.fromkeys(changed, flag)
        keys |= changed
        origins = {key: origin for key, origin in origins.items() if key not in changed}
        keys, origins = from_format(version, Draft(keys, origins))
    keys = _with_entry_keys(keys, places)
    for key in keys:
        if key not in Scenario.declared():
            raise InputError(f"{places[key]}: unknown key {key}; {_hint(key, Scenario.declared())}")
    try:
        scenario = Scenario.of(keys, origins)
    except ValidationError as error:
        raise InputError(_explained(error.errors()[0], keys, places, place)) from None
    given = scenario.given()
    for key in LISTS.keys() & given.keys():
        name, count = Counter(entry["name"] for entry in given[key]).most_common(1)[0]
        if count > 1:
            raise InputError(f"{places[key]}: two {key.rpartition('.')[2]} are named {name!r}")
    return scenario


def without_clashes(scenario: Scenario, source: Any) -> Scenario:
    """The second half: a key that another rules out is refused, and a preset without effect gives way."""
    idle = idle_keys(Facts(scenario))
    presets = [key for key in idle if scenario.origin_of(key) is Origin.PRESET]
    for key, cause in idle.items():
        if cause.stage is Stage.GIVEN and key not in presets:
            raise InputError(f"{_place_of(source)}: {key} has no effect {cause.reason}")
    return scenario.without(presets)


def class_keys(source: Any, changes: Mapping[str, Any]) -> dict[str, Any]:
    """The lists, such as the classes, and the changes to single entries, as they were given."""
    keys = ({} if is_named(source) else _draft_of(source).keys) | dotted(changes)
    return {key: value for key, value in keys.items() if key.startswith(tuple(LISTS)) and value is not None}


def _place_of(source: Any) -> str:
    return str(Path(source)) if isinstance(source, str | os.PathLike) else "the scenario"


def _draft_of(source: Any) -> Draft:
    place = _place_of(source)
    if isinstance(source, Scenario):
        keys = source.given()
        return Draft(keys, {key: source.origin_of(key) for key in keys})
    if isinstance(source, Mapping):
        return migrated(_with_files(dotted(source), Path(), place), place, is_stored=False)
    if not isinstance(source, str | os.PathLike):
        return Draft({"traffic.trace": source}, {})
    if is_named(source):
        check_namesakes(place)
        keys = dotted(read_toml(file_of(place)))
        return Draft(keys, dict.fromkeys(keys, Origin.PRESET))
    path = Path(source)
    if not path.exists():
        raise InputError(
            f"{path}: no such file; a scenario is a TOML file, a trace, or one of {', '.join(NAMES)}"
        )
    if path.suffix.lower() != ".toml":
        return Draft({"traffic.trace": path}, {})
    keys, origins = migrated(dotted(read_toml(path)), place, is_stored=True)
    return Draft(_with_files(keys, path.parent, place), origins)


def _changed_keys(given: Mapping[str, Any] | None, flag: str) -> tuple[dict[str, Any], int]:
    """A flag's dotted keys, and their format, which the commands that 0.2.0 recorded may state."""
    if not isinstance(given, Mapping | None):
        raise InputError(f"{flag[2:]}={given!r}: must map keys to values, as in {{'traffic.vehicles': 50}}")
    keys = dotted(given or {})
    if (
        version := checked_format(keys.pop("format", FORMAT_VERSION), flag)
    ) == 1:  # it would let any key pass
        raise InputError(
            f"{flag} format=1: only a scenario's own file states that format. "
            f"For the radio of that time, give {flag} radio.technology=shannon instead"
        )
    return _with_files(keys, Path(), flag), version


def dotted(keys: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Keys in sections, as one flat mapping."""
    flat: dict[str, Any] = {}
    for name, value in keys.items():
        key = f"{prefix}{name}"
        is_section = isinstance(value, Mapping) and not key.endswith(".columns")
        flat |= dotted(value, f"{key}.") if is_section else {key: value}
    return flat


def _entry_key(key: str) -> tuple[str, str, str] | None:
    """The list, the entry and its own key, of a key such as `tasks.classes.alert.weight`."""
    for listed in LISTS:
        if key.startswith(f"{listed}."):
            name, _, own = key.removeprefix(f"{listed}.").rpartition(".")
            return listed, name, own
    return None


def _with_entry_keys(keys: dict[str, Any], places: dict[str, str]) -> dict[str, Any]:
    """The keys, with each change to a single entry moved into its list."""
    for key in list(keys):
        if not (parts := _entry_key(key)):
            continue
        listed, name, own = parts
        entries = keys[listed] if isinstance(keys.get(listed), list | tuple) else []
        names = [str(entry.get("name")) if isinstance(entry, Mapping) else None for entry in entries]
        if name not in names:
            missing = f"no {LISTS[listed].noun} is named {name!r}"
            raise InputError(f"{places[key]}: {key}: {missing}; each stands under [[{listed}]]")
        changed = {own: keys.pop(key)}
        keys[listed] = [
            {**entry, **changed} if known == name else entry
            for entry, known in zip(entries, names, strict=True)
        ]
    return keys


def _with_files(keys: Mapping[str, Any], folder: Path, place: str, prefix: str = "") -> dict[str, Any]:
    """The keys, with their paths leading from `folder`. `prefix` is that of an entry's keys."""
    found = dict(keys)
    for name, value in keys.items():
        declared = _declaration_of(key := f"{prefix}{name}")
        if declared and declared.names_a_file and value is not None and value is not declared.key.off:
            found[name] = _file_at(value, folder, f"{place}: {key}")
        elif key in LISTS and isinstance(value, list | tuple):
            found[name] = [
                _with_files(entry, folder, place, f"{key}.{entry.get('name')}.")
                if isinstance(entry, Mapping)
                else entry
                for entry in value
            ]
    return found


def _declaration_of(key: str) -> Declared | None:
    parts = _entry_key(key)
    return LISTS[parts[0]].declared().get(parts[2]) if parts else Scenario.declared().get(key)


def _file_at(value: Any, folder: Path, place: str) -> Any:
    if hasattr(value, "columns"):  # a data frame
        return value
    if place.endswith(".graph") and not isinstance(value, str | os.PathLike):  # its reader checks it
        return value
    if not isinstance(value, str | os.PathLike):
        raise InputError(f"{place} = {value!r}: must be a file's path")
    # A scenario written on Windows still opens elsewhere.
    path = folder / Path(os.fspath(value).replace("\\", "/")).expanduser()
    if not path.exists():
        raise InputError(f"{place}: no such file: {path}")
    return path


def _explained(fault: Any, keys: dict[str, Any], places: dict[str, str], place: str) -> str:
    key = ".".join(map(str, fault["loc"][:2]))
    cause = fault["msg"].removeprefix("Value error, ").replace("Input should", "must")
    if key in LISTS and len(fault["loc"]) > 3:
        number, name = fault["loc"][2:4]
        if fault["type"] == "extra_forbidden":
            cause = f"unknown key; {_hint(name, LISTS[key].declared())}"
        return f"{places[key]}: {key}, {LISTS[key].noun} {number + 1}, {name}: {cause}"
    if key in LISTS and "tuple" in cause:
        cause = f"must be a list of {fault['loc'][1]}, each under [[{key}]]"
    return f"{places[key]}: {key} = {keys[key]!r}: {cause}" if key in keys else f"{place}: {cause}"


def _hint(unknown: str, valid_keys: Collection[str]) -> str:
    """The key that was probably meant or, if none is like it, the keys that there are."""
    section, _, name = unknown.lower().replace("-", "_").rpartition(".")

    def is_alike(valid: str) -> bool:
        # A right name in the wrong section, or with another unit or none, is as likely as a misspelt one.
        own = valid.rpartition(".")[2]
        stem = own.rpartition("_")[0] or own
        return _likeness(name, own) >= LEAST_LIKENESS or stem in (name, name.rpartition("_")[0])

    if alike := list(filter(is_alike, valid_keys)):
        return f"did you mean {max(alike, key=lambda valid: _likeness(f'{section}.{name}', valid))}?"
    table = section or name
    if own := [key.removeprefix(f"{table}.") for key in valid_keys if key.startswith(f"{table}.")]:
        return f"[{table}] has {', '.join(own)}"
    tops = dict.fromkeys(f"[{key.partition('.')[0]}]" if "." in key else key for key in valid_keys)
    return f"there are {', '.join(tops)}"


def _likeness(one: str, other: str) -> float:
    return difflib.SequenceMatcher(None, one, other).ratio()
