"""Generalized-assignment benchmarks in OR-Library's format."""

import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from offramp.errors import InputError
from offramp.readers import limits
from offramp.readers.source import read_text

Numbers = NDArray[np.float64]


def read_gap(path: str | Path, problem: int | None = None) -> tuple[Numbers, Numbers, Numbers]:
    """Costs [m, n], needs [m, n] and capacities [m]. `problem` picks one of several, counting from 0."""
    problems = _split(path, numbers_in(read_text(path, limits.GAP_BYTES), path))
    if problem is None and len(problems) > 1:
        raise InputError(f"{path} holds {len(problems)} problems: pick --problem 0 to {len(problems) - 1}")
    if not 0 <= (problem or 0) < len(problems):
        raise InputError(f"{path} has no problem {problem}: it holds {len(problems)}, counted from 0")
    numbers = problems[problem or 0]
    servers, devices = int(numbers[0]), int(numbers[1])
    costs, needs = numbers[2:-servers].reshape(2, servers, devices)
    capacities = numbers[-servers:]
    if min(needs.min(), capacities.min()) < 0:
        raise InputError(f"{path}: a need or a capacity is negative")
    return costs, needs, capacities


def numbers_in(text: str, path: str | Path) -> Numbers:
    """All of a file's numbers. Fortran, which wrote many, leaves out a zero on either side of the point."""
    number = r"[+-]?(?:\d{1,15}(?:\.\d*)?|\.\d+)(?:[eE][+-]?0?\d)?"
    if stray := re.search(rf"(?<!\S)(?!{number}(?!\S))\S{{1,30}}", text, re.ASCII):
        line = text.count("\n", 0, stray.start()) + 1
        raise InputError(f"{path}, line {line}: {stray[0]!r} is not a number of at most 15 digits")
    return np.fromstring(text.strip(), sep=" ")


def _split(path: str | Path, numbers: Numbers) -> list[Numbers]:
    """A file's problems. It has one, or a count and that many: only one reading uses all its numbers."""
    if _length(numbers) == len(numbers):
        return [numbers]
    problems, rest = [], numbers[1:]
    while (length := _length(rest)) and length <= len(rest):
        problems.append(rest[:length])
        rest = rest[length:]
    if problems and len(problems) == numbers[0] and not len(rest):
        return problems
    raise InputError(
        f"{path}: its {len(numbers):,} numbers are neither one GAP problem (m, n, m × n costs, m × n needs, "
        "m capacities) nor a count and that many problems; is it cut off?"
    )


def _length(numbers: Numbers) -> int | None:
    """How many numbers the problem that starts here takes."""
    if len(numbers) < 2 or any(size < 1 or size % 1 for size in numbers[:2]):
        return None
    servers, devices = int(numbers[0]), int(numbers[1])
    return 2 + 2 * servers * devices + servers
