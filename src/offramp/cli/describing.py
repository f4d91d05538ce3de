"""The manual's tables of flags, written from the commands' declarations.

After a change to a flag, `python -m offramp.cli.describing docs/reference/commands.md` renews them.
"""

import re
import sys
from pathlib import Path

from cyclopts import Argument

from offramp.cli import COMMANDS, app

_MARKED_TABLES = re.compile(r"(<!-- tables of flags -->\n).*?(<!-- end of tables -->)", re.DOTALL)


def with_flags(page: str) -> str:
    """The page with a section for each command between its marks."""
    explained: dict[tuple[str, str], str] = {}
    sections = "\n\n".join(_section(command, explained) for command in COMMANDS)
    return _MARKED_TABLES.sub(lambda marks: f"{marks[1]}\n{sections}\n\n{marks[2]}", page)


def _section(command: str, explained: dict[tuple[str, str], str]) -> str:
    """A command's own flags. `explained` has the command under which each flag and meaning first stood."""
    rows = ["| Argument | Meaning |", "|---|---|"]
    shared: dict[str, list[str]] = {}
    for argument in app[command].assemble_argument_collection(parse_docstring=True):
        if argument.children:  # a record of flags, which follow it
            continue
        name, meaning = f"`{_name(argument)}`", _meaning(argument)
        first = explained.setdefault((name, meaning), command)
        if first == command:
            rows.append(f"| {name} | {meaning} |")
        else:
            shared.setdefault(first, []).append(name)
    also = "; and ".join(f"`{first}`'s {', '.join(names)}" for first, names in shared.items())
    summary = COMMANDS[command] + (f" It shares {also}." if also else "")
    return "\n".join([f"### `{command}`", "", summary, "", *rows])


def _name(argument: Argument) -> str:
    return argument.name.lstrip("-").upper() if argument.field_info.is_positional else argument.name


def _meaning(argument: Argument) -> str:
    text = " ".join((argument.parameter.help or "").split()).replace("|", r"\|")
    if argument.required:
        return text if argument.field_info.is_positional else f"{text} Required."
    default = argument.field_info.default
    return text if default is None or default is False else f"{text} Default: {default}."


if __name__ == "__main__":
    path = Path(sys.argv[1])
    path.write_text(with_flags(path.read_text("utf-8")), "utf-8", newline="\n")
