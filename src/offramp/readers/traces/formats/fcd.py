"""SUMO's floating-car data in XML."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from offramp.errors import InputError
from offramp.readers import limits
from offramp.readers.own_columns import as_trait
from offramp.readers.source import CutOffError, check_length, check_rows
from offramp.readers.traces.clock import Clock
from offramp.readers.traces.points import NOT_VEHICLES, UNLIMITED, Points, Window
from offramp.readers.xml import feed, is_true, new_parser

MAX_DEPTH = 20
_VALUE = '"[ !#-%\'-;=-~]*"'  # printable ASCII with nothing to unescape
SUMOS_VEHICLE = rf"^ *<vehicle id={_VALUE} x={_VALUE} y={_VALUE}( [a-zA-Z0-9_.]+={_VALUE})*/>\r?$"


def read_fcd(path: Path, window: Window | None, traits: Sequence[str] = ()) -> Points:
    if not window:
        check_length(path, b"<vehicle ", limits.TRACE_ROWS)
    reader = _Reader(path, window, traits)
    max_bytes = UNLIMITED if window else limits.UNPACKED_BYTES
    try:
        for share_read in feed(reader.parser, path, reader.take_vehicles, max_bytes):
            reader.flush()
            if reader.points.past_window:
                break
            if not window:
                check_rows(path, reader.points.rows, limits.TRACE_ROWS, share_read)
    except CutOffError:
        raise reader.points.cut_off(reader.last_complete_time) from None
    reader.flush()
    return reader.points


class _Reader:
    def __init__(self, path: Path, window: Window | None, traits: Sequence[str]) -> None:
        self.path = path
        self.optional = ("speed", *traits)  # the attributes besides id, x and y
        self.width = 3 + len(self.optional)
        self.points = Points(str(path), Clock(str(path), in_seconds=True), "sumo", window)
        self.cells: list[str | None] = []  # the attributes of each vehicle since the last flush
        self.times: list[str] = []
        self.step_starts: list[int] = []  # the vehicles before each of `times`
        self.last_complete_time: str | None = None
        self.depth = 0
        self.plain = True  # no comment or CDATA section, which could hide lines, has followed the root
        self.taken: tuple[list[pl.Series], list[int]] | None = None  # as `cells` and `step_starts`
        self.parser = new_parser(path)
        self.parser.CommentHandler = self._comment
        self.parser.StartElementHandler = self._root
        self.parser.EndElementHandler = self._end

    def _comment(self, text: str) -> None:
        """Read the options that SUMO records at the top, the only sign that x and y are degrees."""
        if not self.depth and re.search(r"<fcd-output\s", text):
            geo = re.search(r'<fcd-output\.geo value="(\w+)"', text)
            self._set_geo(geo[1] if geo else "false")

    def _set_geo(self, value: str) -> None:
        self.points.stated = "degrees" if is_true(value) else "metres"

    def _root(self, *_: object) -> None:
        self.depth = 1
        self.parser.StartElementHandler = self._start

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        self.depth += 1
        try:
            if name == "vehicle" and self.depth == 3 and self.times:
                self.cells += attributes["id"], attributes["x"], attributes["y"]
                self.cells += map(attributes.get, self.optional)
            elif name == "timestep":
                self.times.append(attributes["time"])
                self.step_starts.append(len(self.cells) // self.width)
            elif name in ("person", "container"):
                self.points.skipped[NOT_VEHICLES] += 1
            elif name == "fcd-output.geo":  # under --write-metadata, the options are elements
                self._set_geo(attributes["value"])
            elif name == "fcd-output":
                self.points.stated = self.points.stated or "metres"
            elif name == "vehicle" or self.depth > MAX_DEPTH:
                raise InputError(
                    f"{self.path}, line {self.parser.CurrentLineNumber}: <{name}> is out of place"
                )
        except KeyError as missing:
            raise InputError(
                f"{self.path}, line {self.parser.CurrentLineNumber}: <{name}> has no {missing}"
            ) from None

    def _end(self, name: str) -> None:
        self.depth -= 1
        if name == "timestep":
            self.last_complete_time = self.times[-1]

    def take_vehicles(self, chunk: bytes) -> bytes:
        """Blank a chunk's vehicles and read them with polars, if all are laid out as SUMO does it.

        That is over twice as fast as a call from the parser for each. The parser still sees the rest.
        """
        if b"!" in chunk or b"?" in chunk:  # ten times as quick to find as the pattern
            self.plain &= not re.search(
                rb"<[!?]", chunk if self.depth else chunk.partition(b"<fcd-export")[2]
            )
        if not (self.plain and self.times and chunk.isascii()):
            return chunk
        lines = pl.Series([chunk.decode()]).str.split("\n").explode()
        is_vehicle = lines.str.contains(SUMOS_VEHICLE)
        rest = lines.set(is_vehicle, "").str.join("\n").item()
        is_step = lines.str.contains("^ *<timestep ")
        if "<vehicle" in rest or rest.count("<timestep") != is_step.sum():
            return chunk
        vehicles = lines.filter(is_vehicle)
        _, name, _, x, _, y, others = vehicles.str.splitn('"', 7).struct.unnest()
        afters = (others.str.splitn(f' {own}="', 2).struct.unnest().to_series(1) for own in self.optional)
        optional = [after.str.splitn('"', 2).struct.unnest().to_series(0) for after in afters]
        self.taken = [name, x, y, *optional], [0, *is_vehicle.cum_sum().filter(is_step)]
        return rest.encode()

    def flush(self) -> None:
        """Turn the cells gathered so far into arrays. The present step may go on."""
        parsed = [pl.Series(self.cells[at :: self.width], dtype=pl.String) for at in range(self.width)]
        (vehicle, x, y, speed, *traits), step_starts = self.taken or (parsed, self.step_starts)
        for name, cells in zip(self.optional[1:], traits, strict=True):
            self.points.add_trait(name, vehicle, as_trait(name, cells))
        times = pl.Series(self.times, dtype=pl.String)
        if len(step_starts) != len(times):
            raise InputError(f"{self.path}, before line {self.parser.CurrentLineNumber}: a broken <timestep>")
        if (unread := self.points.clock.add(times, np.diff([*step_starts, len(vehicle)]))).any():
            raise InputError(f"{self.path}: {times.filter(unread)[0][:40]!r} is not a time")
        self.points.add(vehicle, self._numbers(x, vehicle), self._numbers(y, vehicle), speed)
        self.cells, self.times, self.taken = [], self.times[-1:], None
        self.step_starts = [0] * len(self.times)

    def _numbers(self, cells: pl.Series, vehicle: pl.Series) -> pl.Series:
        numbers = cells.cast(pl.Float64, strict=False)
        if (wrong := numbers.is_null()).any():
            name, cell = vehicle.filter(wrong)[0][:60], cells.filter(wrong)[0][:40]
            raise InputError(f"{self.path}: vehicle {name!r} is at {cell!r}, which is not a position")
        return numbers
