"""The command that gives a result again, and never another one."""

import math
import os
import re
import shlex
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mslex

# Written for what only Python can hold. No file or policy has such a name, so the command is refused.
STAND_IN = re.compile(r"<(?:data frame|graph|model|function|file)\b[^<>]*>")


def command_line(*words: object) -> str:
    """An `offramp` command, quoted for this system's shell. Windows' Command Prompt has no single quotes."""
    return (mslex if sys.platform == "win32" else shlex).join(["offramp", *map(str, words)])


def plain(value: Any) -> Any:
    """A setting as JSON can hold it."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    if isinstance(value, Mapping):
        return {name: plain(part) for name, part in value.items()}
    if hasattr(value, "columns"):
        return "<data frame>"
    if hasattr(value, "edges"):
        return "<graph>"
    if hasattr(value, "model_dump"):
        return plain(value.model_dump(exclude_unset=True))
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    return value.tolist() if hasattr(value, "tolist") else value


@dataclass(frozen=True)
class Rerun:
    """What it takes to get a result again."""

    arguments: Sequence[str]  # the command's words after `offramp`, unquoted
    settings: Mapping[str, Any]  # plain values, lists and mappings
    inputs: Sequence[Path] = ()  # the files that were read, which saving does not clear away

    @classmethod
    def of(
        cls,
        command: str,
        positional: Mapping[str, Any],
        flags: Mapping[str, Any],
        *,
        settings: Mapping[str, Any] | None = None,
        inputs: Iterable[Any] = (),
    ) -> "Rerun":
        """The command with these arguments, which are also recorded as settings, under `settings`.

        A value that is None or False is left out, a flag that is True stands alone, and a list repeats it.
        Of `inputs`, the paths are kept.
        """
        words = [str(plain(value)) for value in positional.values() if value is not None]
        arguments = [command, *(f"./{word}" if word.startswith("-") else word for word in words)]
        for name, values in flags.items():
            for value in values if isinstance(values, list) else [values]:
                arguments += _flag(f"--{name.replace('_', '-')}", plain(value))
        given = {**positional, **flags, **(settings or {})}
        recorded = {name: plain(value) for name, value in given.items() if value is not None}
        return cls(arguments, recorded, [Path(one) for one in inputs if isinstance(one, str | os.PathLike)])

    def record(self) -> dict[str, Any]:
        """The command and settings, as run.json holds them."""
        words = [*map(str, self.arguments)]
        stand_ins = list(dict.fromkeys(found for word in words for found in STAND_IN.findall(word)))
        return {
            "command": command_line(*words),
            "stand_ins": stand_ins,
            "settings": {**self.settings},
        }


def _flag(flag: str, value: Any) -> list[str]:
    if value is None or value is False:
        return []
    if value is True:
        return [flag]
    return [f"{flag}={value}"] if str(value).startswith("-") else [flag, str(value)]
