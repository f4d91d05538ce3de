"""A name for Offramp's own code, under which all that it computed may be kept."""

import functools
import re
from pathlib import Path

from offramp.storage import digest

_ROOT = Path(__file__).parents[1]
# Lazy imports and "module:name" strings count too. Relative imports are banned by the linter.
_MENTION = re.compile(rb"offramp(?:(?:\.\w+)+|(?= import))")  # a literal start is quick to find


@functools.cache
def source_digest(module: str = "offramp", root: Path = _ROOT) -> str:
    """Changes with any edit to a module or package, or to what it imports of Offramp, however deep."""
    found: set[str] = set()
    waiting = list(_files(module, root))
    while waiting:
        if (file := waiting.pop()) not in found:
            found.add(file)
            waiting += _read(file, root)[1]
    return digest(_read(file, root)[0] for file in sorted(found))


@functools.cache
def _files(name: str, root: Path) -> tuple[str, ...]:
    """A module's file, or all of a package's. The name may go on to something inside a module."""
    path = name.replace(".", "/")
    if (root / path).is_dir():
        return tuple(file.relative_to(root).as_posix() for file in (root / path).rglob("*.py"))
    if (root / f"{path}.py").is_file():
        return (f"{path}.py",)
    return _files(name.rpartition(".")[0], root) if "." in name else ()


@functools.cache
def _read(file: str, root: Path) -> tuple[bytes, set[str]]:
    """A file's own digest, and the files that it mentions."""
    source = (root / file).read_bytes().replace(b"\r\n", b"\n")  # a clone on Windows is the same code
    mentioned = {other for name in set(_MENTION.findall(source)) for other in _files(name.decode(), root)}
    return digest([file.encode(), source]).encode(), mentioned
