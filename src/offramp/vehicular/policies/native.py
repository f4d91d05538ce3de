"""A policy written with `numba.njit`. The loop calls it by its address, so only the policy is compiled."""

import functools
import math
import random
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.core.errors import NumbaError
from numba.extending import overload

from offramp.compiled import kernel
from offramp.errors import InputError
from offramp.structs.native import pointer_to
from offramp.vehicular.deciding.features import (
    COLUMNS,
    EXTENDED_FEATURES,
    LABELS,
    OWN_WIDTH,
    TARGET_FEATURES,
    TARGET_WIDTH,
)
from offramp.vehicular.episodes.actions import RAISED
from offramp.vehicular.episodes.user_code import name_of, numbas_words
from offramp.vehicular.simulation.state import EVERYTHING, PAPERS, Action
from offramp.vehicular.system.own_columns import OwnColumns
from offramp.vehicular.system.system import System

_ESTIMATED = EXTENDED_FEATURES[EXTENDED_FEATURES.index("local_wait_s") :]
_USUAL = 1.0, math.inf, 0.0, 0.0  # the fraction, power_dbm, cpu_ghz and share that an answer leaves out
_action_at = pointer_to(Action)


class NativePolicy(NamedTuple):
    entry: Any  # a C function of a row's and an action's address
    feature_set: int


@functools.lru_cache(maxsize=64)
def native_policy(policy: Any, target_count: int, system: System | None = None) -> NativePolicy:
    """A user's policy, compiled for the loop. One that reads no estimates is spared their time.

    With a `system`, it also sees the user's own columns there.
    """
    own = system.own_columns if system else OwnColumns({}, {})
    try:
        return NativePolicy(_entry(policy, 0, own), PAPERS)
    except (NumbaError, TypeError, KeyError):
        pass
    try:
        return NativePolicy(_entry(policy, target_count, own), EVERYTHING)
    except (NumbaError, TypeError, KeyError) as error:
        raise InputError(
            f"policy {name_of(policy)} does not compile. It gets one task, whose features are numbers, and "
            "returns a target, or as many as it needs of (target, fraction, power_dbm, cpu_ghz, share). "
            f"Numba says: {numbas_words(error)}"
        ) from None


@kernel
def seed_numba(seed: int) -> None:
    """Seed the generators of compiled code, which are not Python's."""
    np.random.seed(seed)  # noqa: NPY002
    random.seed(seed)


def _entry(policy: Any, target_count: int, own: OwnColumns) -> Any:
    """The policy as a C function. Its task is its row, with whole ids and the targets transposed."""
    places: Any = {
        name: ("i8" if name in LABELS else "f8", 8 * place)
        for place, name in enumerate(COLUMNS)
        if target_count or name not in _ESTIMATED
    }
    for place, name in enumerate(TARGET_FEATURES if target_count else ()):
        places[name] = (
            ("i8" if name in LABELS else "f8", target_count),
            8 * (OWN_WIDTH + place * target_count),
        )
    width, own_count = OWN_WIDTH + TARGET_WIDTH * target_count, len(own.names)
    task = np.dtype(places | {name: ("f8", 8 * place) for place, name in enumerate(own.names, width)})
    columns = [*own.of_tasks.values(), *own.of_vehicles.values()]
    own_values, own_starts = np.concatenate([[0.0], *columns]), np.cumsum([1, *map(len, columns)])
    own_ids = np.array(
        [COLUMNS.index("task" if name in own.of_tasks else "vehicle") for name in own.names], int
    )
    by_feature = np.arange(OWN_WIDTH, width).reshape(target_count, TARGET_WIDTH).T.ravel()
    sources = np.r_[:OWN_WIDTH, by_feature]
    ids = np.flatnonzero(np.isin([*COLUMNS, *np.repeat(TARGET_FEATURES, target_count)], LABELS))
    # Numba checks no index unless asked, and a target that the scenario lacks would read as a number.
    policy = numba.jit(policy.py_func, **policy.targetoptions | {"boundscheck": True})

    @numba.cfunc("void(voidptr, int64)")
    def entry(row: Any, address: int) -> None:
        given, numbers = numba.carray(row, width, np.float64), np.empty(width + own_count)
        for place in range(width):
            numbers[place] = given[sources[place]]
        for place in range(own_count):
            numbers[width + place] = own_values[own_starts[place] + int(given[own_ids[place]])]
        whole = numbers.view(np.int64)
        for label in ids:
            whole[label] = numbers[label]
        action = _action_at(address)
        try:
            answer = _as_action(policy(numbers.view(task)[0]))
            action.target, action.fraction, action.power_dbm, action.cpu_ghz, action.share = answer
        except Exception:
            action.target = RAISED

    return entry


def _as_action(answer: Any) -> tuple[float, float, float, float, float]:
    raise NotImplementedError("only compiled code calls this")


@overload(_as_action, strict=False)
def _as_action_for(answer: Any) -> Any:
    if not isinstance(answer, numba.types.BaseTuple):
        return lambda answer: (1.0 * answer, *_USUAL)
    if not 1 <= len(answer) <= 1 + len(_USUAL):
        return None
    left_out = _USUAL[len(answer) - 1 :]

    def as_action(answer: Any) -> Any:
        whole = answer + left_out
        return 1.0 * whole[0], 1.0 * whole[1], 1.0 * whole[2], 1.0 * whole[3], 1.0 * whole[4]

    return as_action
