"""A user's allocator: asked from Python for the shares of one queue, or compiled for the loop to call."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numba
import numpy as np
from numba.core.errors import NumbaError
from numba.extending import is_jitted
from numpy.typing import ArrayLike, NDArray

from offramp.compiled import kernel
from offramp.errors import InputError, tell
from offramp.structs.block import Block
from offramp.structs.layout import dtype_of
from offramp.vehicular.episodes import user_code
from offramp.vehicular.simulation.own_allocator import give_shares
from offramp.vehicular.simulation.state import state_at
from offramp.vehicular.simulation.state.own_allocator import QueuedTask

Allocator = str | Callable[[Mapping[str, NDArray[Any]]], ArrayLike]
_QUEUED: Any = dtype_of(QueuedTask)


def _seen_as(work: str) -> Any:
    """The fields of a `QueuedTask` that an allocator sees, with the work under that name."""
    fields = {work if name == "work" else name: _QUEUED.fields[name] for name in _QUEUED.names[:-2]}
    kinds, offsets = zip(*fields.values(), strict=True)
    return np.dtype({"names": [*fields], "formats": kinds, "offsets": offsets, "itemsize": _QUEUED.itemsize})


_SEEN = _seen_as("gigacycles"), _seen_as("megabits")  # at a CPU, and on an uplink


def ask_allocator(state: Block, allocator: Any) -> None:
    queued, is_uplink = state["queued"][: state["queued_count"]], bool(state["asks_for_uplink"])
    seen = np.frombuffer(bytearray(queued), _SEEN[is_uplink])
    function = _functions(allocator)[is_uplink]
    function = getattr(function, "py_func", function)  # Numba cannot take the mapping
    inputs = {name: seen[name] for name in _SEEN[is_uplink].names}
    shares = user_code.as_array(user_code.call("allocator", function, inputs))
    if shares.shape == queued.shape and shares.dtype.kind in "biuf":
        queued["given"] = shares
        if _give(state.address):
            return
    cores = queued["cores"][0]
    limit = "at most 1 in all" if cores == 1 else f"none above 1 core, and at most {cores:g} in all"
    raise InputError(
        f"allocator {user_code.name_of(function)} returned {shares.tolist()!r} for "
        f"{len(queued)} tasks: it must give each a share, none negative and {limit}"
    )


def native_allocators(allocator: Allocator) -> list[int]:
    """The addresses at which the loop can call it for a CPU and for an uplink; 0 where it cannot."""
    entries = (
        _entry(function, seen) if is_jitted(function) else None
        for function, seen in zip(_functions(allocator), _SEEN, strict=True)
    )
    return [entry.address if entry else 0 for entry in entries]


def _functions(allocator: Any) -> tuple[Any, Any]:
    uplink = getattr(allocator, "uplink", None)
    return allocator, uplink if callable(uplink) or not uplink else allocator


@functools.lru_cache(maxsize=64)
def _entry(allocator: Any, seen: Any) -> Any:
    """A C function of the queued tasks' address and count. If it fails, it leaves the shares at NaN."""
    checked = numba.jit(allocator.py_func, **allocator.targetoptions | {"boundscheck": True})

    def entry(address: Any, count: int) -> None:
        queued = numba.carray(address, count, _QUEUED)
        try:
            shares = checked(numba.carray(address, count, seen))
        except Exception:
            return
        if len(shares) == count:
            for place in range(count):
                queued[place].given = shares[place]

    try:
        return numba.cfunc("void(voidptr, int64)")(entry)
    except (NumbaError, TypeError, KeyError) as error:
        said = user_code.numbas_words(error)
        tell(f"allocator {user_code.name_of(allocator)} does not compile, so it runs as plain Python: {said}")
        return None


@kernel
def _give(address: int) -> bool:
    return give_shares(state_at(address))
