"""Column names and numbers as a reader wants them."""

import math

UNITS = {
    "s": "s",
    "j": "J",
    "m": "m",
    "mb": "MB",
    "gb": "GB",
    "hz": "Hz",
    "mhz": "MHz",
    "ghz": "GHz",
    "mps": "m/s",
    "mbps": "Mbit/s",
    "db": "dB",
    "dbm": "dBm",
    "mips": "MIPS",
}
SPELLINGS = {"rsu": "RSU", "rsus": "RSUs", "cpu": "CPU", "ram": "RAM"}


def is_share(column: str) -> bool:
    """Whether a column holds fractions that read best as percentages."""
    return column.endswith(("loss_rate", "share")) or column == "gap"


def heading(column: str) -> str:
    """`delay_s` becomes "Delay (s)". A name with a space, a dot or a capital is kept."""
    if not (column.isidentifier() and column.islower()) or column == "p":
        return column
    words = column.split("_")
    unit = f" ({UNITS[words.pop()]})" if len(words) > 1 and words[-1] in UNITS and words[-2] != "per" else ""
    text = " ".join(SPELLINGS.get(word, word) for word in words)
    return text[0].upper() + text[1:] + unit


def decimals_for(value: float, digits: int = 3) -> int:
    """The decimal places that show so many significant digits of a value."""
    if value == 0 or not math.isfinite(value):
        return 0
    return max(0, digits - 1 - math.floor(math.log10(abs(value))))


def p_value(p: float) -> str:
    return "< 0.001" if p < 0.001 else f"{p:.3f}"
