"""A share as users type it."""

import math

from offramp.errors import InputError


def as_share(text: str) -> float:
    """0.3 for "0.3" or "30%", and NaN for what is neither."""
    try:
        return float(f"{text[:-1].strip()}e-2" if text.endswith("%") else text)
    except ValueError:
        return math.nan


def share_of(given: float | str, flag: str, example: float) -> float:
    text = str(given).strip()
    if not 0 <= (share := as_share(text)) <= 1:
        raise InputError(
            f"{flag} {text}: must be a share from 0 to 1, such as {example}, or as in {example:.0%}"
        )
    return share
