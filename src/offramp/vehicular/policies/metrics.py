"""A user's own figures of a run."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import polars as pl
from numpy.typing import NDArray

from offramp.errors import InputError
from offramp.vehicular.episodes import user_code
from offramp.vehicular.episodes.ended import ended_tasks
from offramp.vehicular.policies.own_functions import parse_function
from offramp.vehicular.policies.user_files import UserFiles
from offramp.vehicular.system.system import System

Metrics = Mapping[str, Callable[[pl.DataFrame], Any]]


def named_metrics(given: Any) -> dict[str, Any]:
    """Metrics by name, from a mapping or from NAME=FILE.py:NAME. The default name is the function's."""
    if given is None or isinstance(given, Mapping):
        pairs = list((given or {}).items())
    else:
        pairs = list(map(_with_name, given if isinstance(given, list | tuple) else [given]))
    names = [name for name, _ in pairs]
    for name, metric in pairs:
        if not (isinstance(name, str) and name) or metric is None:
            raise InputError(f"metric {name!r}: give a name and a function, as NAME=file.py:function")
        if names.count(name) > 1:
            raise InputError(f"two metrics are named {name}: give each its own, as NAME=file.py:function")
    return dict(pairs)


def _with_name(given: Any) -> tuple[str, Any]:
    if not isinstance(given, str):
        return user_code.name_of(given), given
    name, sign, code = given.partition("=")
    return (name.strip(), code.strip()) if sign else (given.rpartition(":")[2], given)


def parse_metrics(given: Any, loaded: UserFiles) -> dict[str, Any]:
    """Each one's function, by its name."""
    return {name: parse_function(f"metric {name}", one, loaded) for name, one in named_metrics(given).items()}


def measure(metrics: Metrics, system: System, log: NDArray[Any]) -> dict[str, float]:
    """Each metric of a run's log. Its frame has the arrays that a cost gets, with the oldest task first."""
    if not len(log):
        return dict.fromkeys(metrics, math.nan)
    tasks = pl.DataFrame(dict(ended_tasks(system, log))).sort("time_s", "task")
    return {name: _value(name, metric, tasks.clone()) for name, metric in metrics.items()}


def _value(name: str, metric: Callable[[pl.DataFrame], Any], tasks: pl.DataFrame) -> float:
    own_name = user_code.name_of(metric)
    who = f"metric {name}" if own_name == name else f"metric {name} ({own_name})"
    try:
        value = user_code.as_array(metric(tasks))
    except (Exception, SystemExit) as error:
        raise user_code.failure(who, error) from error
    if value.size == 1 and value.dtype.kind in "biuf" and math.isfinite(value.item()):
        return float(value.item())
    got = repr(value.item()) if value.size == 1 else f"shape {value.shape}"
    raise InputError(
        f"{who} returned {got} for a run of {tasks.height} tasks: it must return one finite number"
    )
