"""Column names and numbers as a reader wants them."""

import datetime
import math

HOUR_S = 3600
DAY_S = 24 * HOUR_S
UNITS = {
    "s": "s",
    "ms": "ms",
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
SPELLINGS = {"rsu": "RSU", "rsus": "RSUs", "cpu": "CPU", "gpu": "GPU", "ram": "RAM"}
HEADINGS = {  # of shares, whose names say so only in order to be shown as percentages
    "start_ups_share": "Start-ups that hold",
    "headroom_share": "Headroom",
    "predicted_share": "Predicted on time",
    "bad_start_up_share": "Bad start-up share",
    "required_share": "Required on time",
    "worst_share": "Worst on time",
    "deadline_share": "Lost at deadline",
    "left_range_share": "Left range",
    "no_coverage_share": "No coverage",
    "dropped_share": "Dropped",
    "no_energy_share": "No energy",
}


def is_share(column: str) -> bool:
    """Whether a column holds fractions that read best as percentages."""
    return column.endswith(("loss_rate", "share")) or column in ("gap", "on_time")


def unit_of(name: str) -> str | None:
    """The unit that a column's or a key's name ends in."""
    *rest, last = name.split("_")
    return UNITS.get(last) if rest and rest[-1] != "per" else None


def heading(column: str) -> str:
    """A column's heading: "Delay (s)" for `delay_s`. A name with a space, a dot or a capital is kept."""
    if not (column.isidentifier() and column.islower()) or column == "p":
        return column
    if column in HEADINGS:
        return HEADINGS[column]
    words, unit = column.split("_"), unit_of(column)
    text = " ".join(SPELLINGS.get(word, word) for word in (words[:-1] if unit else words))
    return text[0].upper() + text[1:] + (f" ({unit})" if unit else "")


def key_heading(key: str) -> str:
    """A scenario key as the user types it, with its unit: "tasks.size_mb (MB)"."""
    return f"{key} ({unit})" if (unit := unit_of(key)) else key


def number(value: float) -> str:
    """A number with five significant digits at most, or with every whole digit."""
    return f"{value:,.0f}" if abs(value) >= 99_999.5 else f"{value:,.5g}"


def percent(share: float) -> str:
    """A share with two decimals, or as many as it takes for one that is not zero to show."""
    return f"{100 * share:.{max(2, decimals_for(100 * share, 2))}f} %"


def duration(seconds: float) -> str:
    """A length of time: in seconds up to two hours, then in hours, and from two days in days."""
    if seconds < 2 * HOUR_S:
        return f"{number(seconds)} s"
    value, unit = (seconds / HOUR_S, "hours") if seconds < 2 * DAY_S else (seconds / DAY_S, "days")
    return f"{value:,.{decimals_for(value)}f} {unit}"


def moment(seconds: float) -> str:
    """A time since the start: "12.5 s", "5:37:15" or "3 d 5:37:15"."""
    if seconds < HOUR_S:
        return f"{seconds:,.4g} s"
    days, rest_s = divmod(round(seconds), DAY_S)
    clock = str(datetime.timedelta(seconds=rest_s))
    return f"{days} d {clock}" if days else clock


def decimals_for(value: float, digits: int = 3) -> int:
    """The decimal places that show so many significant digits of a value."""
    if value == 0 or not math.isfinite(value):
        return 0
    return max(0, digits - 1 - math.floor(math.log10(abs(value))))


def significant(value: float, digits: int = 3) -> str:
    """A number with at least so many significant digits, and no exponent."""
    rounded = float(f"{value:.{digits}g}")  # 9.99 to two digits needs no decimal
    return f"{value:.{decimals_for(rounded, digits)}f}"


def p_value(p: float) -> str:
    return "< 0.001" if p < 0.001 else f"{p:.3f}"
