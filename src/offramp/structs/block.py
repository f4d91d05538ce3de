"""A record and all its arrays in one buffer, so that a copy cannot forget a field."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from offramp.structs.layout import LINE_BYTES, dtype_of, fields_of


class Block:
    """`block[name]` is a field's value or a view of its array. Compiled code takes the `address`."""

    def __init__(self, record: Any, sizes: Mapping[str, int], **values: Any) -> None:
        """Lay out a record. Fields that `values` leaves out are zero, or empty if they are shared."""
        self.record, self.sizes = record, dict(sizes)
        self._shared: dict[str, Any] = {}
        self._extents: dict[str, tuple[int, int]] = {}
        end = dtype_of(record).itemsize
        for name, field in fields_of(record).items():
            if field.kind == "own":
                length = math.prod(sizes[size] if isinstance(size, str) else size for size in field.shape)
                start = end + -end % LINE_BYTES
                self._extents[name], end = (start, length), start + length * dtype_of(field.item).itemsize
        self._adopt(aligned_bytes(end), 0)
        for name, extent in self._extents.items():
            self._head[name] = extent
        for name, value in values.items():
            self[name] = value

    def __getitem__(self, name: str) -> Any:
        if name in self._extents:
            start, length = self._extents[name]
            return np.frombuffer(self._bytes, dtype_of(fields_of(self.record)[name].item), length, start)
        return self._shared[name] if name in self._shared else self._head[name]

    def __setitem__(self, name: str, value: Any) -> None:
        field = fields_of(self.record)[name]
        if field.kind in ("shared", "record"):
            array = np.ascontiguousarray(value, dtype_of(field.item))
            self._shared = self._shared | {name: array}
            self._head[name] = array.ctypes.data, array.size
        elif field.kind == "own":
            self[name][: None if np.isscalar(value) else len(value)] = value
        else:
            self._head[name] = value

    def cell(self, name: str) -> Any:
        """A number as a view of length 1, which is far quicker to read and write."""
        return np.frombuffer(self._bytes, self._head.dtype, 1)[name].data

    def __copy__(self, memory: Any = None) -> "Block":
        """A copy, which lies in the bytes `memory` if they are enough."""
        twin, size = object.__new__(Block), len(self._bytes)
        twin.__dict__.update(self.__dict__)
        twin._adopt(
            memory[:size] if memory is not None and len(memory) >= size else aligned_bytes(size),
            self._bytes,
        )
        return twin

    copy = __copy__

    def room_for(self, count: int) -> Any:
        """Rows of bytes for many copies. The system gives one large array large pages, which are faster."""
        return aligned_bytes(count * (len(self._bytes) + -len(self._bytes) % LINE_BYTES)).reshape(count, -1)

    def resized(self, **sizes: int) -> "Block":
        """A copy whose arrays have grown, with zeros."""
        names = [name for name, field in fields_of(self.record).items() if field.kind in ("value", "inline")]
        values = {name: self[name] for name in (*names, *self._extents, *self._shared)}
        return Block(self.record, self.sizes | sizes, **values)

    def __getstate__(self) -> tuple[Any, ...]:
        return self.record, self.sizes, self._extents, self._bytes, self._shared

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.record, self.sizes, self._extents, content, shared = state
        self._adopt(
            aligned_bytes(len(content)), content
        )  # one that came from another process may be read-only
        self._shared = {}
        for name, array in shared.items():
            self[name] = array

    def _adopt(self, memory: Any, content: Any) -> None:
        memory[:] = content
        self._bytes, self.address = memory, memory.ctypes.data
        self._head = np.frombuffer(memory, dtype_of(self.record), 1)[0]


def aligned_bytes(size: int) -> Any:
    memory = np.empty(size + LINE_BYTES, np.uint8)
    return memory[-memory.ctypes.data % LINE_BYTES :][:size]
