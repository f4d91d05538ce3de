"""Single-source capacitated facility-location benchmarks, in Holmberg's layout or OR-Library's.

Both have m, n, and m pairs of capacity and fixed cost. Then Holmberg's has n demands and each facility's n
costs, and OR-Library's has each customer's demand and m costs. The counts agree, so only the lines tell.
"""

import re
from pathlib import Path

import numpy as np

from offramp.errors import InputError
from offramp.readers import limits
from offramp.readers.gap import Numbers, numbers_in
from offramp.readers.source import read_text


def read_cflp(path: str | Path) -> tuple[Numbers, Numbers, Numbers, Numbers]:
    """Costs [m, n] of serving a whole demand, demands [n], capacities [m] and fixed costs [m]."""
    text = read_text(path, limits.GAP_BYTES).rstrip("\0\x1a \t\n")  # old files end in padding
    if re.search(r"(?m)^\s*capacity\s", text[:100]):
        raise InputError(f"{path}: it stands for several problems; replace the word 'capacity' by a number")
    numbers = numbers_in(text, path)
    servers, devices = map(int, numbers[:2]) if len(numbers) > 1 else (0, 0)
    sizes_are_sound = min(servers, devices) > 0 and not (numbers[:2] % 1).any()
    if not sizes_are_sound or len(numbers) != 2 + 2 * servers + devices + servers * devices:
        raise InputError(
            f"{path}: its {len(numbers):,} numbers are not a facility-location problem (m, n, m pairs of "
            "capacity and fixed cost, n demands, m × n costs); is it cut off?"
        )
    lengths = np.array([length for line in text.split("\n") if (length := len(line.split()))])
    by_customer = _is_by_customer(lengths[servers + 1 :], servers, devices)
    if by_customer is None or (lengths[: servers + 1] != 2).any():
        raise InputError(
            f"{path}: its lines are laid out neither as Holmberg's nor as OR-Library's. After a line with m "
            "and n, and one with each capacity and fixed cost, give either the n demands and then each "
            "facility's n costs, or each customer's demand and then its m costs, each from a new line"
        )
    capacities, prices = numbers[2 : 2 + 2 * servers].reshape(servers, 2).T.copy()
    rest = numbers[2 + 2 * servers :]
    rows = rest.reshape(devices, -1).T.copy() if by_customer else rest.reshape(-1, devices)
    if min(capacities.min(), prices.min(), rows[0].min()) < 0:
        raise InputError(f"{path}: a capacity, a fixed cost or a demand is negative")
    return rows[1:], rows[0], capacities, prices


def _is_by_customer(lengths: np.ndarray, servers: int, devices: int) -> bool | None:
    """Whether it is OR-Library's layout, by the lengths of its wrapped lines. None if they do not tell."""
    if devices == 1:  # both layouts are the same
        return False
    if not len(lengths) or lengths.max() == 1:
        return None
    ends = lengths.cumsum()

    def has_breaks(first: int, every: int) -> bool:
        return bool(np.isin(np.arange(first, ends[-1] + 1, every), ends).all())

    has_customers = has_breaks(servers + 1, servers + 1)
    if has_customers and has_breaks(1, servers + 1):
        return True
    if has_breaks(devices, devices):
        # A line of m costs for each customer, below longer or shorter lines of demands, is a third layout.
        return None if lengths[0] != servers and (lengths[ends > devices] == servers).all() else False
    return has_customers or None
