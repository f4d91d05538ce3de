"""What a result calls its scenario."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from offramp.errors import some_of
from offramp.studies.results.rerun import plain
from offramp.vehicular.scenario.keys import Scenario

NAMED_CHANGES = 3
LONGEST_VALUE = 30  # letters; a key with a longer value is only named


def scenario_name(source: Any, scenario: Scenario, changes: Mapping[str, Any] | None) -> str:
    """A scenario's built-in name or its file's, or else its trace's, with the keys that were changed."""
    files = (one for one in (source, scenario.traffic.source) if isinstance(one, str | os.PathLike))
    name = Path(next(files, "your scenario")).name
    values = {key: Path(str(plain(value))).name for key, value in (changes or {}).items()}  # files by name
    changed = [f"{key} = {text}" if len(text) <= LONGEST_VALUE else key for key, text in values.items()]
    return f"{name}, with {some_of(changed, NAMED_CHANGES)}" if changed else name
