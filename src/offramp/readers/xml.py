"""XML, streamed, with entities refused."""

import io
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from xml.etree import ElementTree
from xml.parsers import expat

from offramp.errors import InputError
from offramp.readers import limits
from offramp.readers.source import BLOCK_BYTES, CutOffError, Stream, first_bytes

FIRST_CHUNK_BYTES = 2**16


def is_true(value: str) -> bool:
    """Whether SUMO takes an attribute's value for true."""
    return value.lower() in ("1", "true", "yes", "on", "x", "t")


def root_of(path: Path) -> str | None:
    """The name of the outermost element, without any prefix. None if the file is not XML."""
    start = first_bytes(path, 4 * FIRST_CHUNK_BYTES, sys.maxsize).replace(b"\0", b"")
    if not re.match(rb"[\s\xef\xbb\xbf\xfe\xff]*<", start):
        return None
    root = re.search(rb"<(?:\w+:)?([A-Za-z_][\w.-]*)", re.sub(rb"(?s)<!--.*?(-->|\Z)", b"", start))
    return root[1].decode() if root else ""


def new_parser(path: Path) -> expat.XMLParserType:
    def refuse(*_: object) -> None:
        raise InputError(f"{path}: it declares XML entities, which Offramp does not expand")

    parser = expat.ParserCreate()
    parser.EntityDeclHandler = refuse
    return parser


def feed(
    parser: expat.XMLParserType,
    path: Path,
    thin: Callable[[bytes], bytes] = bytes,
    max_bytes: int = limits.UNPACKED_BYTES,
) -> Iterator[float]:
    """Parse the file in growing chunks of whole lines, less what `thin` takes out. Yields the share read."""
    stream = Stream(path, max_bytes)
    with io.BufferedReader(stream) as file:
        fed, size = 0, FIRST_CHUNK_BYTES
        while chunk := file.read(size) + file.readline(limits.LINE_BYTES):
            chunk, size = thin(chunk), min(2 * size, BLOCK_BYTES)
            try:
                parser.Parse(chunk)
            except InputError:
                raise
            except (expat.ExpatError, LookupError, ValueError) as error:  # the last two: a declared encoding
                raise InputError(f"{path}: not well-formed XML ({error})") from None
            fed += len(chunk)
            if fed - parser.CurrentByteIndex > limits.TAG_BYTES:
                raise InputError(
                    f"{path}: a tag or comment is longer than the limit of {limits.TAG_BYTES:,} bytes"
                )
            yield stream.share_read
    stream.check_whole()
    try:
        parser.Parse(b"", True)
    except expat.ExpatError:
        raise CutOffError(f"{path}: the file is cut off") from None


def tree_of(path: Path, max_bytes: int) -> ElementTree.Element:
    """The root element of a small file, which is read whole."""
    parser, builder = new_parser(path), ElementTree.TreeBuilder()
    parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
    parser.CharacterDataHandler = builder.data
    list(feed(parser, path, max_bytes=max_bytes))
    return builder.close()


def elements(path: Path) -> Iterator[tuple[str, dict[str, str]]]:
    """Each element's name and attributes."""
    found: list[tuple[str, dict[str, str]]] = []
    parser = new_parser(path)
    parser.StartElementHandler = lambda name, attributes: found.append((name, attributes))
    for _ in feed(parser, path):
        yield from found
        found.clear()
    yield from found
