"""What a user's code notes during a run, which comes back as a table from any process or from the store."""

import functools
import io
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from offramp.errors import InputError, tell

MAX_CELLS = 20_000_000  # in one run


def record(**values: Any) -> None:
    """Add a row to the result's `records`, from a policy or an allocator of your own.

    Each keyword is a column. Its value is a number, a truth value, text or None; or a list or array of
    those, which adds a row for each element. `compare`, `sweep` and `benchmark` keep the records.
    """
    if (records := _current.get()) is None:
        _tell_unkept()
    else:
        records.add(values)


class Records:
    """The rows that one run has recorded."""

    def __init__(self) -> None:
        self._columns: dict[str, list[Any]] = {}
        self._height = 0

    def add(self, values: dict[str, Any]) -> None:
        cells = {name: _plain(name, value) for name, value in values.items()}
        lengths = {name: len(own) for name, own in cells.items() if isinstance(own, list)}
        if len(set(lengths.values())) > 1:
            each = ", ".join(f"{name} has {length}" for name, length in lengths.items())
            raise InputError(f"offramp.record needs arrays of one length, but {each}")
        count = next(iter(lengths.values()), int(bool(cells)))
        for name, own in cells.items():
            column = self._columns.setdefault(name, [])
            column += [None] * (self._height - len(column))
            column += own if name in lengths else [own] * count
        self._height += count
        if self._height * len(self._columns) > MAX_CELLS:
            raise InputError(f"offramp.record takes at most {MAX_CELLS:,} cells in a run")

    def as_arrays(self) -> dict[str, NDArray[np.uint8]]:
        """The rows for a run's result: in Arrow's format under "records", if there are any."""
        if not self._height:
            return {}
        columns = {name: own + [None] * (self._height - len(own)) for name, own in self._columns.items()}
        pl.DataFrame(columns, strict=False).write_ipc(file := io.BytesIO())
        return {"records": np.frombuffer(file.getvalue(), np.uint8)}


def records_in(array: NDArray[np.uint8]) -> pl.DataFrame:
    """The table of what `Records.as_arrays` gave."""
    return pl.read_ipc(io.BytesIO(array.tobytes()))


@contextmanager
def recording() -> Iterator[Records]:
    token = _current.set(records := Records())
    try:
        yield records
    finally:
        _current.reset(token)


_current: ContextVar[Records | None] = ContextVar("records", default=None)


def _plain(name: str, value: Any) -> Any:
    """One of Python's own values, or a list of them, so that later changes to an array do not show."""
    if value is None or type(value) in (bool, int, float, str):
        return value
    array = np.fromiter(value, object) if isinstance(value, list | tuple) else np.asarray(value)
    if array.ndim <= 1 and array.dtype.kind in "biufU":
        return array.tolist()
    if array.ndim == 1 and array.dtype.kind == "O":
        cells = [_plain(name, one) for one in array]
        if not any(isinstance(one, list) for one in cells):
            return cells
    got = f"of shape {array.shape}" if array.ndim > 1 else f"a {type(value).__name__}"
    raise InputError(f"offramp.record takes numbers, text or flat lists of them, but {name} is {got}")


@functools.cache
def _tell_unkept() -> None:
    tell("offramp.record has no effect here: only evaluations in compare, sweep and benchmark keep it")
