"""A user's file as a stream of bytes or text, unpacked and held to the limits."""

import codecs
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
SAMPLES, SAMPLE_BYTES = 256, 2**16  # the stretches of a file in which its rows are counted
# An estimate of a file's size must pass a limit by these factors: from its start, and from those stretches.
EXTRAPOLATION_MARGIN, SAMPLING_MARGIN = 1.2, 1.005
READ_AHEAD_BYTES = 2**18  # the most that gzip takes from a file beyond what it has unpacked
BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf_32",
    codecs.BOM_UTF32_BE: "utf_32",
    codecs.BOM_UTF16_LE: "utf_16",
    codecs.BOM_UTF16_BE: "utf_16",
    codecs.BOM_UTF8: "utf_8_sig",
}


class TooLargeError(InputError):
    """A file past a limit on rows or bytes."""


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
        expected = self._count / self.share_read if self._count > 4 * BLOCK_BYTES else 0
        if max(self._size, self._count, expected / EXTRAPOLATION_MARGIN) > self._max_bytes:
            raise TooLargeError(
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
    if rows > max_rows or rows / share_read > EXTRAPOLATION_MARGIN * max_rows:
        raise TooLargeError(f"{name}: about {rows / share_read:,.0f} rows, and the limit is {max_rows:,}")


def check_length(path: Path, mark: bytes, max_rows: int) -> None:
    """Refuse, without parsing it, a file that has `mark` in each row and is even a little too long."""
    size = path.stat().st_size
    with path.open("rb") as file:
        if not file.peek(2).startswith(b"\x1f\x8b"):
            if size > max(max_rows, SAMPLES * SAMPLE_BYTES):
                marks = 0
                for sample in range(SAMPLES):
                    file.seek(sample * size // SAMPLES)
                    marks += file.read(SAMPLE_BYTES).count(mark)
                if (rows := marks * size // (SAMPLES * SAMPLE_BYTES)) > SAMPLING_MARGIN * max_rows:
                    check_rows(path, rows, max_rows)
            return
    if size * limits.PACKING_RATIO < max_rows * len(mark):
        return
    stream, rows = Stream(path), 0
    with io.BufferedReader(stream) as file:  # gzip cannot be sampled, but counting is quicker than parsing
        while chunk := file.read(BLOCK_BYTES):
            rows += chunk.count(mark)
            check_rows(path, rows, max_rows, stream.share_read)
            least_share = max(stream.share_read * size - READ_AHEAD_BYTES, 1) / size
            if rows / least_share < 0.9 * max_rows:
                return


@contextmanager
def open_text(
    path: Path, max_bytes: int = limits.UNPACKED_BYTES
) -> Iterator[tuple[io.TextIOWrapper, Stream]]:
    """The file as text with plain line ends, and the stream beneath."""
    encoding = _encoding_of(first_bytes(path, BLOCK_BYTES, max_bytes))
    stream = Stream(path, max_bytes)
    with io.TextIOWrapper(io.BufferedReader(stream), encoding) as text:
        try:
            yield text, stream
        except UnicodeError:
            stream.check_whole()
            raise InputError(f"{path}: not text in UTF-8, UTF-16 or Windows-1252; save it as UTF-8") from None


def _encoding_of(start: bytes) -> str:
    """The encoding, of those that editors and spreadsheets save in. Guessing more garbles short files."""
    if marked := [name for mark, name in BYTE_ORDER_MARKS.items() if start.startswith(mark)]:
        return marked[0]
    try:
        codecs.getincrementaldecoder("utf_8")().decode(start, final=len(start) < BLOCK_BYTES)
    except UnicodeDecodeError:
        return "cp1252"
    return "utf_8"


def read_text(source: str | os.PathLike[str], max_bytes: int) -> str:
    with open_text(existing_file(source), max_bytes) as (text, stream):
        content = text.read()
        stream.check_whole()
        return content
