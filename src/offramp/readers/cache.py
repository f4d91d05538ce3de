"""Traces, buildings and the like, kept for the next run."""

import contextlib
import dataclasses
import json
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from offramp.sources import source_digest
from offramp.storage import cache_folder, digest, write_atomically

HASHED_BYTES = 2**25
KEPT_BYTES = 5 * 10**9  # of each kind

Arrays = dict[str, NDArray[Any]]


def kept(kind: str, inputs: Sequence[Path], options: object, make: Callable[[], Arrays]) -> Arrays:
    """`make()`, unless it has been done for these files as they are now. The readers' code is the version."""
    key = _key(inputs, options)
    entry = cache_folder(kind) / f"{key}.safetensors"
    with contextlib.suppress(OSError, safetensors.SafetensorError, ValueError, KeyError, TypeError):
        return _load(entry)
    arrays = make()
    if _key(inputs, options) == key:  # and not changed meanwhile
        with contextlib.suppress(OSError):  # a cache that cannot be written costs only time
            checksum = np.array([_checksum(entry, arrays)])
            write_atomically(entry, safetensors.numpy.save(arrays | {"checksum": checksum}))
            _drop_oldest(entry.parent)
    return arrays


def packed(record: Any) -> Arrays:
    """A dataclass as its arrays, and one more that has the other fields as JSON."""
    fields = {field.name: getattr(record, field.name) for field in dataclasses.fields(record)}
    arrays = {name: fields.pop(name) for name, value in list(fields.items()) if isinstance(value, np.ndarray)}
    return arrays | {"rest": np.frombuffer(json.dumps(fields, default=dataclasses.asdict).encode(), np.uint8)}


def unpacked(arrays: Arrays) -> dict[str, Any]:
    """The fields of what was packed."""
    fields: dict[str, Any] = json.loads(arrays["rest"].tobytes())
    return fields | {name: array for name, array in arrays.items() if name != "rest"}


def _key(inputs: Sequence[Path], options: object) -> str:
    code = source_digest("offramp.readers").encode()
    return digest([code, repr(options).encode(), *(digest(_identity(path)).encode() for path in inputs)])


def _identity(path: Path) -> Iterator[bytes]:
    """What a file is known by: its content or, if large, its start and a change time that none can set."""
    status = path.stat()
    with path.open("rb") as file:
        yield file.read(HASHED_BYTES)
    if status.st_size > HASHED_BYTES:
        yield repr((path.resolve(), status.st_size, status.st_mtime_ns, status.st_ctime_ns)).encode()


def _load(entry: Path) -> Arrays:
    arrays = safetensors.numpy.load_file(entry)
    if arrays.pop("checksum").tolist() != [_checksum(entry, arrays)]:
        raise ValueError(f"{entry} is damaged")
    return arrays


def _checksum(entry: Path, arrays: Arrays) -> int:
    """A checksum of each array in turn, since sealing the file would hold a large trace twice more."""
    parts = {name: (array.dtype.str, array.shape, zlib.crc32(array.data)) for name, array in arrays.items()}
    return zlib.crc32(repr((entry.name, sorted(parts.items()))).encode())


def _drop_oldest(folder: Path) -> None:
    total = 0
    for entry in sorted(folder.glob("*.safetensors"), key=lambda entry: -entry.stat().st_mtime):
        total += entry.stat().st_size
        if total > KEPT_BYTES:
            entry.unlink()
