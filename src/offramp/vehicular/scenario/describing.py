"""The starter file and the manual's tables, written from the declarations of the keys.

Run as a module on the manual's page, it renews the tables that stand between its marks.
"""

import math
import re
import sys
import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import tomlkit

from offramp.vehicular.scenario.declaration import Derived
from offramp.vehicular.scenario.groups import Declared, as_typed
from offramp.vehicular.scenario.keys import Scenario

STARTER_WIDTH = 100
STARTER_OPENING = """\
An Offramp scenario: the built-in highway, with every key at its default. Run it with

    offramp compare scenario.toml --policies local,edge,greedy

Remove a key's # to change it. Paths are relative to this file. [a, b] is a uniform draw, per vehicle or
per task, and a single number is a constant. MB is 1,000,000 bytes. A key that has no effect is an error.
Equation numbers are those of the SQ-DDTO paper."""
_MARKED_TABLE = re.compile(r"(<!-- table of (.+?) -->\n).*?(<!-- end of table -->)", re.DOTALL)


def starter_file() -> str:
    """A scenario file that explains every key, and sets none but `format`."""
    document, defaults = tomlkit.document(), Scenario().values()
    tables: dict[str, Any] = {"": document}
    for line in STARTER_OPENING.splitlines():
        document.add(tomlkit.comment(line))
    for key, declared in Scenario.declared().items():
        section, _, name = key.rpartition(".")
        if section not in tables:
            document[section] = tables[section] = tomlkit.table()
        else:
            tables[section].add(tomlkit.nl())
        table = tables[section]
        for line in textwrap.wrap(_explanation(declared), STARTER_WIDTH):
            table.add(tomlkit.comment(line))
        if key == "format":
            table[name] = defaults[key]
        else:
            table.add(tomlkit.comment(f"{name} = {_as_toml(defaults.get(key, declared.key.example))}"))
    return re.sub(r"(?m) +$", "", tomlkit.dumps(document))


def with_tables(page: str) -> str:
    """A page with its marked tables of keys renewed.

    A mark names `units`, a list, or sections; `top` stands for the keys that have no section.
    """

    def renewed(match: re.Match[str]) -> str:
        table = _table_of_units() if match[2] == "units" else _table_of_keys(match[2].split(", "))
        return f"{match[1]}\n{table}\n\n{match[3]}"

    return _MARKED_TABLE.sub(renewed, page)


def _explanation(declared: Declared) -> str:
    text = f"{declared.key.text}."
    if declared.entries:
        text += f" They are {', '.join(declared.entries.declared())}."
    if default := _default_in_words(declared):
        text += (
            "" if default == str(declared.key.example) else f" Default: {default[0].lower()}{default[1:]}."
        )
    elif declared.default is None:
        text += " Not set by default."
    return re.sub(r"\[(.*?)\]\(.*?\)", r"\1", text).replace("`", "")


def _default_in_words(declared: Declared) -> str:
    return declared.default.text if isinstance(declared.default, Derived) else declared.key.default_text


def _as_toml(value: Any) -> str:
    line = tomlkit.array()  # in which tables are inline
    line.append(value)
    return line.as_string()[1:-1]


def _table_of_keys(sections: Sequence[str]) -> str:
    keys = Scenario.declared()
    if sections[0] in keys and (entries := keys[sections[0]].entries):
        keys = entries.declared()
    else:
        keys = {key: one for key, one in keys.items() if (key.rpartition(".")[0] or "top") in sections}
    rows = ((f"`{key}`", _default_cell(declared), declared.key.text) for key, declared in keys.items())
    return _table(("Key", "Default", "Meaning"), rows)


def _default_cell(declared: Declared) -> str:
    cell = _default_in_words(declared)
    if not cell and declared.default is not None:
        cell = _as_toml(as_typed(declared.default))
        cell = f"`{cell}`" if isinstance(declared.default, str) else cell
    return f"{cell} †" if declared.key.is_ours else cell


def _table_of_units() -> str:
    def bound(side: str, value: float) -> str:
        if math.isinf(value):
            return ""
        return f"{side} {value:,.0f}".replace("-", "−") if abs(value) >= 1 else f"{side} {value:g}"

    units = dict.fromkeys(one.key.unit for one in Scenario.declared().values() if one.key.unit)
    rows = (
        (
            unit.keys,
            bound("Above", unit.doubted_above),
            bound("Above", unit.refused_above) or bound("Below", unit.refused_below),
        )
        for unit in units
    )
    return _table(("Keys", "A notice", "Refused"), rows)


def _table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    head, *body = (f"| {' | '.join(row)} |".replace("  ", " ") for row in (headers, *rows))
    return "\n".join([head, "|---" * len(headers) + "|", *body])


if __name__ == "__main__":
    path = Path(sys.argv[1])
    path.write_text(with_tables(path.read_text("utf-8")), "utf-8", newline="\n")
