"""A user's file as a stream of bytes or text, unpacked and held to the limits."""

import gzip
import io
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from offramp.errors import InputError
from offramp.readers import limits

if TYPE_CHECKING:
    import pandas
    import polars

Source: TypeAlias = "str | os.PathLike[str] | polars.DataFrame | pandas.DataFrame"

BLOCK_BYTES = 2**23
# On short files, a wider choice turns "São João" into Chinese. UTF-16 and UTF-32 are known by their mark.
ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]


class CutOffError(InputError):
    """A file that ends in mid-stream."""


def name_of(source: Source) -> str:
    """What messages call a source."""
    return os.fspath(source) if isinstance(source, str | os.PathLike) else "the data frame"


def existing_file(source: str | os.PathLike[str]) -> Path:
    """The path of a regular file that has content."""
    path = Path(source)
    if not path.is_file():
        raise InputError(f"{path}: {'this is not a file' if path.exists() else 'there is no such file'}")
    if not path.stat().st_size:
        raise InputError(f"{path}: the file is empty")
    return path


class Stream(io.RawIOBase):
    """The bytes of a file, plain or gzip."""

    def __init__(self, path: Path, max_bytes: int = limits.UNPACKED_BYTES) -> None:
        self._file = path.open("rb")
        self.path = path
        self._size = path.stat().st_size
        self._max_bytes = max_bytes
        self._count = 0
        packed = self._file.peek(2).startswith(b"\x1f\x8b")
        self._content = gzip.GzipFile(fileobj=self._file) if packed else self._file
        self.cut_off = False

    @property
    def share_read(self) -> float:
        return max(self._file.tell(), 1) / self._size

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            count = self._content.readinto1(buffer)
        except EOFError:  # What came before the cut is still wanted, for the last complete time.
            self.cut_off = True
            return 0
        except (gzip.BadGzipFile, zlib.error) as error:
            raise InputError(f"{self.path}: the gzip file is damaged ({error})") from None
        self._count += count
        if max(self._size, self._count) > self._max_bytes or (
            self._count > 4 * BLOCK_BYTES and self._count / self.share_read > 1.2 * self._max_bytes
        ):
            raise InputError(
                f"{self.path}: larger than the limit of {self._max_bytes // 10**6:,} MB, unpacked"
            )
        if self._count > 4 * BLOCK_BYTES + limits.PACKING_RATIO * self._file.tell():
            raise InputError(f"{self.path}: unpacks to over {limits.PACKING_RATIO} times its size, the limit")
        return count

    def close(self) -> None:
        if hasattr(self, "_file"):
            self._file.close()
        super().close()

    def check_whole(self) -> None:
        if self.cut_off:
            raise CutOffError(f"{self.path}: the file is cut off")


def first_bytes(path: Path, count: int, max_bytes: int = limits.UNPACKED_BYTES) -> bytes:
    with io.BufferedReader(Stream(path, max_bytes)) as stream:
        return stream.read(count)


def check_rows(name: object, rows: int, max_rows: int, share_read: float = 1.0) -> None:
    """Refuse too many rows as soon as the part read so far shows that they are coming."""
    if rows > max_rows or rows / share_read > 1.2 * max_rows:
        raise InputError(f"{name}: about {rows / share_read:,.0f} rows, and the limit is {max_rows:,}")


@contextmanager
def open_text(
    path: Path, max_bytes: int = limits.UNPACKED_BYTES
) -> Iterator[tuple[io.TextIOWrapper, Stream]]:
    """The file as text with plain line ends, and the stream beneath."""
    from charset_normalizer import from_bytes

    sample = first_bytes(path, BLOCK_BYTES, max_bytes)
    if len(sample) == BLOCK_BYTES:
        sample = sample.rstrip(bytes(range(128, 256)))  # not half a character
    # The first that decodes it all. Judging more than a character's looks, it takes some UTF-8 for cp1252.
    match = from_bytes(sample, steps=1, chunk_size=1, threshold=100, cp_isolation=ENCODINGS).best()
    unreadable = InputError(f"{path}: not text in UTF-8, UTF-16 or Windows-1252; save it as UTF-8")
    if match is None:
        raise unreadable
    stream = Stream(path, max_bytes)
    encoding = "utf_8_sig" if match.encoding == "utf_8" else match.encoding
    with io.TextIOWrapper(io.BufferedReader(stream), encoding) as text:
        try:
            yield text, stream
        except UnicodeError:
            stream.check_whole()
            raise unreadable from None


def read_text(source: str | os.PathLike[str], max_bytes: int) -> str:
    with open_text(existing_file(source), max_bytes) as (text, stream):
        content = text.read()
        stream.check_whole()
        return content
