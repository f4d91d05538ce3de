"""Tasks that have ended, as a user's code is shown them, and a user's cost of them."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from offramp.engine.records import DONE
from offramp.errors import InputError
from offramp.structs.layout import dtype_of
from offramp.vehicular.episodes import user_code
from offramp.vehicular.simulation.state import OUTCOMES, RoadTask
from offramp.vehicular.system.system import System

Cost = Callable[[Mapping[str, NDArray[Any]]], ArrayLike]
LOG_ROW = dtype_of(RoadTask)
_OUTCOME_NAMES = np.array(OUTCOMES)


class EndedTasks(Mapping[str, NDArray[Any]]):
    """An array for each name, with an element for each task, in the order in which they ended.

    An array is made when it is read, and is the reader's own. This is no `dict`, so that Gymnasium's vector
    wrappers keep it whole and do not try to stack arrays of different lengths.
    """

    __slots__ = ("_columns", "rows")

    def __init__(self, columns: "Columns", rows: bytes) -> None:
        """`rows` holds LOG_ROWs."""
        self._columns, self.rows = columns, rows

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self._columns.read(name, np.frombuffer(self.rows, LOG_ROW))

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns.names)

    def __len__(self) -> int:
        return len(self._columns.names)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Mapping)
            and list(self) == list(other)
            and all(np.array_equal(own, other[name], own.dtype.kind == "f") for name, own in self.items())
        )

    def __repr__(self) -> str:
        return repr(dict(self))


class Columns:
    """How a system's log becomes named arrays. It is small, since every `info` that is pickled holds it."""

    def __init__(self, system: System) -> None:
        self.names = (*_WHOLE, *_REAL, *_DERIVED, "weight", *system.own_columns.names)
        self._own = system.own_columns
        self._weights = system.classes["weight"].astype(float)

    def read(self, name: str, log: NDArray[Any]) -> NDArray[Any]:
        if name in _REAL:
            return log[name].astype(float)
        if name in _WHOLE:
            return log[_WHOLE[name]].astype(np.int64)
        if name == "weight":
            return self._weights.take(log["task_class"])
        if name in self._own.names:
            return self._own.read(name, log["id"], log["vehicle"])
        return _DERIVED[name](log)

    def of_vehicle(self, logs: Sequence[bytes], vehicle: int) -> EndedTasks:
        """Its own tasks, among several readings of a log."""
        log = np.frombuffer(b"".join(logs), LOG_ROW)
        return EndedTasks(self, log[log["vehicle"] == vehicle].tobytes())

    def of_copies(self, rows: NDArray[np.uint8], counts: NDArray[np.int64]) -> NDArray[np.object_]:
        """Each one's tasks, from the bytes of their logs in a row."""
        logs = np.split(rows, counts.cumsum()[:-1] * LOG_ROW.itemsize)
        return np.fromiter((EndedTasks(self, log.tobytes()) for log in logs), object)


_WHOLE = {"task": "id"} | {name: name for name in ("vehicle", "kind", "task_class", "target", "site")}
_REAL = ("time_s", "delay_s", "energy_j", "rsu_energy_j", "deadline_s", "battery_j", "fraction", "cost")
_DERIVED: dict[str, Callable[[Any], NDArray[Any]]] = {
    "lost": lambda log: log["outcome"] != DONE,
    "restarted": lambda log: log["is_restarted"].astype(bool),
    "outcome": lambda log: _OUTCOME_NAMES.take(log["outcome"]),
    "size_mb": lambda log: log["size_bits"] / 8e6,
    "gigacycles": lambda log: log["cycles"] / 1e9,
}
columns_of = functools.lru_cache(maxsize=16)(Columns)


def ended_tasks(system: System, log: NDArray[Any]) -> EndedTasks:
    """The tasks in some rows of an episode's log, which are copied."""
    return EndedTasks(columns_of(system), log.tobytes())


def apply_cost(cost: Cost, system: System, log: NDArray[Any]) -> None:
    """Replace the `cost` in rows of a log by a user's. It is shown Offramp's own under that name."""
    if not len(log):
        return
    tasks = ended_tasks(system, log)
    try:
        costs = user_code.as_array(getattr(cost, "py_func", cost)(tasks))  # Numba cannot take the mapping
    except (Exception, SystemExit) as error:
        hint = f"; it gets {', '.join(tasks)}" if isinstance(error, KeyError) else ""
        raise InputError(f"{user_code.failure(_who(cost), error)}{hint}") from error
    if costs.shape != log.shape:
        got = f"shape {costs.shape}" if costs.ndim else repr(costs.item())
        raise InputError(
            f"{_who(cost)} returned {got} for {len(log)} tasks: it must return an array of shape {log.shape}"
        )
    if costs.dtype.kind not in "biuf":
        raise InputError(f"{_who(cost)} returned {costs.tolist()[0]!r}: a cost must be a number")
    if not (is_finite := np.isfinite(costs)).all():
        place = is_finite.argmin()
        facts = ", ".join(f"{name} {tasks[name][place]}" for name in ("outcome", "delay_s", "deadline_s"))
        raise InputError(
            f"{_who(cost)} returned {costs[place]} for task {log['id'][place]} ({facts}): "
            "a cost must be finite"
        )
    log["cost"] = costs


def _who(cost: Cost) -> str:
    return f"cost {user_code.name_of(cost)}"
