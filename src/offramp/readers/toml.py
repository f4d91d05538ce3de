"""Scenario files."""

import re
import tomllib
from pathlib import Path
from typing import Any

from offramp.errors import InputError
from offramp.readers import limits
from offramp.readers.source import read_text

HINTS = {
    r"[\u2018\u2019\u201c\u201d]": "use straight quotes",
    r'"[^"]*\\': "write a path with / or in single quotes",
    r"=\s*-?\d+,\d": "write a number with a decimal point and no commas",
    r"=\s*(True|False|TRUE|FALSE)\b": "write true or false in lower case",
    r"[\u00a0\u200b\u3000]": "the line holds an invisible character; type its spaces again",
    r"=\s*[^\W\d]": "text goes in quotes",
}


def read_toml(path: str | Path) -> dict[str, Any]:
    """The keys of a TOML file, whatever its encoding and line ends."""
    text = read_text(path, limits.SETTINGS_BYTES)
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid TOML: {error}{_about_line(text, str(error))}") from None


def _about_line(text: str, message: str) -> str:
    place = re.search(r"at line (\d+)", message)
    if not place:
        return ""
    line = text.split("\n")[int(place[1]) - 1].strip()[:100]
    hint = next((f"; {hint}" for pattern, hint in HINTS.items() if re.search(pattern, line)), "")
    return f" in {line!r}{hint}"
