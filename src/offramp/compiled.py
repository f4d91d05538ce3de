"""The one way to compile a function with Numba."""

import functools
import inspect
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

from offramp.storage import cache_folder, digest

Function = TypeVar("Function", bound=Callable[..., Any])


# What compiled code of any folder may call or depend on.
_SHARED_SOURCES = ("compiled.py", "splitmix.py", "learning/network.py")


@functools.cache
def _cache_for(folder: Path) -> str:
    # Numba misses edits to a callee in another file, so the key is all compiled sources of the folder.
    own = (path.read_bytes() for path in sorted(folder.glob("*.py")))
    shared = [(Path(__file__).parent / name).read_bytes() for name in _SHARED_SOURCES]
    root = Path(os.environ.get("NUMBA_CACHE_DIR") or cache_folder("compiled"))
    return str(root / digest([*shared, *(source for source in own if b"offramp.compiled" in source)]))


def kernel_with(**options: Any) -> Callable[[Function], Function]:
    """Like `kernel`, with further Numba options."""

    def decorate(function: Function) -> Function:
        users_cache = numba.config.CACHE_DIR  # type: ignore[attr-defined]
        numba.config.CACHE_DIR = _cache_for(Path(inspect.getfile(function)).parent)  # type: ignore[attr-defined]
        try:
            usual: Any = {"cache": True, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
            return cast(Function, numba.njit(**usual, **options)(function))
        finally:
            numba.config.CACHE_DIR = users_cache  # type: ignore[attr-defined]

    return decorate


kernel = kernel_with()
