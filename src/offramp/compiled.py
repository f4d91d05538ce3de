"""The one way to compile a function with Numba. Whatever is wrong with its cache costs only time."""

import functools
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

from offramp.errors import tell
from offramp.sources import source_digest
from offramp.storage import cache_folder, sealed, unsealed, write_atomically

Function = TypeVar("Function", bound=Callable[..., Any])
_USUAL: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel_with(**options: Any) -> Callable[[Function], Function]:
    """Like `kernel`, with further Numba options."""

    def decorate(function: Function) -> Function:
        jit = functools.partial(numba.njit, function, **_USUAL, **options)
        return cast(Function, _cached(jit, function.__module__) or jit())

    return decorate


kernel = kernel_with()


def _cached(jit: Callable[..., Any], module: str) -> Any:
    """A dispatcher with a cache, or None if ours cannot be written: Numba's would miss an edited callee."""
    cache = Path(os.environ.get("NUMBA_CACHE_DIR") or cache_folder("compiled"))
    # Numba misses edits to a callee in another file, so the key is all that the module imports.
    folder = cache / source_digest(module)
    config: Any = numba.config
    if config.DISABLE_JIT:
        return None
    users_cache, config.CACHE_DIR = config.CACHE_DIR, str(folder)
    try:
        dispatcher = jit(cache=True)
    except RuntimeError:  # no place at all can be written
        dispatcher = None
    finally:
        config.CACHE_DIR = users_cache
    if dispatcher is None or not Path(dispatcher.stats.cache_path).is_relative_to(folder):
        _tell_unkept(cache)
        return None
    dispatcher.compile = functools.partial(_compile, dispatcher, cache)
    return dispatcher


def _compile(dispatcher: Any, cache: Path, signature: Any) -> Any:
    """Compile, or load files whose seal is whole. Numba would run damaged ones, and never reads the seal."""
    usual = functools.partial(type(dispatcher).compile, dispatcher, signature)
    if isinstance(signature, tuple) and signature in dispatcher.overloads:
        return usual()
    folder = Path(dispatcher.stats.cache_path)
    files = functools.partial(folder.glob, f"*.{dispatcher.__name__}-*.nb[ic]")

    def discard() -> None:
        for file in files():  # all, since the index numbers the others
            with suppress(OSError):
                file.unlink()

    if not all(map(_is_whole, files())):
        discard()
    misses = dispatcher.stats.cache_misses.total()
    try:
        usual()
        if dispatcher.stats.cache_misses.total() > misses:
            _seal([file for file in files() if not _is_whole(file)])
    except OSError:  # in saving, so the code is in memory by now
        discard()
        _tell_unkept(cache)
    return usual()


def _is_whole(file: Path) -> bool:
    try:
        return unsealed(file.read_bytes()) is not None
    except OSError:
        return False


def _seal(files: list[Path]) -> None:
    for file in files:
        with suppress(FileNotFoundError):  # another process discarded it
            write_atomically(file, sealed(file.read_bytes()))


@functools.cache
def _tell_unkept(cache: Path) -> None:
    tell(f"compiled code cannot be kept in {cache}, which is full or cannot be written, so starts are slow")
