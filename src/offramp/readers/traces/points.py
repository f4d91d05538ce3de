"""A trace's rows as a file gives them, gathered block by block."""

import sys
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from offramp.errors import InputError
from offramp.readers import limits
from offramp.readers.own_columns import TYPE
from offramp.readers.source import check_rows
from offramp.readers.trace import Coordinates
from offramp.readers.traces.clock import Clock

NOT_VEHICLES = "rows of persons and containers"
NO_FIX = "rows without a fix"
NO_POSITION = "rows with an invalid position"
FARTHEST = 1e8  # SUMO writes -2^30 for a position that it does not know
MARGIN_S = 600  # around a window, for the rows between which a vehicle enters and leaves it
UNLIMITED = sys.maxsize


@dataclass
class Window:
    """The part of a file to keep. It counts from the file's earliest time, which any block may lower."""

    from_s: float
    to_s: float
    zero_s: float | None = None
    moved: bool = False  # whether rows were judged by a wrong zero, so that the file must be read again
    style: str | None = None  # of its times, once the whole file has settled it

    def keeps(self, seconds: NDArray[np.float64], first_s: float) -> NDArray[np.bool_]:
        if self.zero_s is None or (self.style is None and first_s != self.zero_s):
            self.zero_s, self.moved = first_s, self.zero_s is not None
        since_s = seconds - self.zero_s
        return (since_s >= self.from_s - MARGIN_S) & (since_s <= self.to_s + MARGIN_S)


@dataclass
class Points:
    """The rows so far, and what the file has said of them."""

    place: str
    clock: Clock
    # Samples may miss an absence or a fix; SUMO's miss nothing; waypoints are joined however far apart.
    kind: Literal["samples", "sumo", "waypoints"] = "samples"
    window: Window | None = None
    stated: Coordinates | None = None  # what the file says of x and y
    speed_unit_mps: float | None = None  # where the file states it
    unnamed: bool = False  # whether a file was taken for one vehicle's log
    names: dict[str, int] = field(default_factory=dict)
    blocks: dict[str, list[NDArray[Any]]] = field(default_factory=dict)  # vehicle (of `names`), x, y, speed
    keep: NDArray[np.bool_] | None = None  # the rows that are vehicles, if not all
    skipped: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
    columns: dict[str, str] = field(default_factory=dict)
    ignored: list[str] = field(default_factory=list)
    traits: dict[str, dict[str, Any]] = field(default_factory=dict)  # by column, then by vehicle
    rows: int = 0
    past_window: bool = False  # whether the rest of the file can be left unread

    def __post_init__(self) -> None:
        if self.window and self.window.style:
            self.clock.styles = [self.window.style]

    def add(
        self, vehicle: pl.Series, x: pl.Series, y: pl.Series, speed: pl.Series | None = None
    ) -> NDArray[np.bool_]:
        """Add a block, whose times have just gone to `clock`. Returns which of its rows are kept."""
        kept = np.ones(len(vehicle), bool)
        if self.window and len(vehicle):
            first_s, seconds = self.clock.latest()
            kept = self.window.keeps(seconds, first_s)
            self.past_window = self.kind == "sumo" and seconds[-1] - first_s > self.window.to_s + MARGIN_S
            self.clock.keep_of_latest(kept)
            vehicle, x, y = vehicle.filter(kept), x.filter(kept), y.filter(kept)
            speed = None if speed is None else speed.filter(kept)
        self.rows += len(vehicle)
        check_rows(f"{self.place}{', in the window' if self.window else ''}", self.rows, limits.TRACE_ROWS)
        names = vehicle.unique()
        codes = np.array([self.names.setdefault(name, len(self.names)) for name in names], np.int32)
        block = {"vehicle": codes[vehicle.cast(pl.Enum(names)).to_physical().to_numpy()]}
        block |= {"x": x.to_numpy(), "y": y.to_numpy(), "speed": _speeds(speed, len(vehicle))}
        for name, values in block.items():
            self.blocks.setdefault(name, []).append(values)
        return kept

    def add_trait(self, name: str, vehicle: pl.Series, cells: pl.Series) -> None:
        """Note a column that describes each vehicle as a whole. Of several types, the first counts."""
        pairs = pl.DataFrame({"vehicle": vehicle, "value": cells}).drop_nulls().unique(maintain_order=True)
        for own, value in pairs.iter_rows():
            known = self.traits.setdefault(name, {}).setdefault(own, value)
            if known != value and name != TYPE:
                raise InputError(
                    f"{self.place}, column {name}: vehicle {own[:60]!r} has both {known} and {value}, "
                    "but a vehicle's feature is one number"
                )

    def cut_off(self, last_complete_time: object) -> InputError:
        reached = "No time step is complete"
        if last_complete_time is not None:
            reached = f"The last complete time is {last_complete_time}"
        cause = " Is SUMO still running, or was it killed?" if self.kind == "sumo" else ""
        return InputError(f"{self.place}: the file is cut off.{cause} {reached}")


def _speeds(cells: pl.Series | None, count: int) -> NDArray[np.float32]:
    """A block's speeds. They only help to check the rest, so one that cannot be read is NaN."""
    if cells is None:
        return np.broadcast_to(np.float32(np.nan), count)
    speeds = cells.cast(pl.Float32, strict=False)
    if speeds.null_count() > cells.null_count() and cells.dtype == pl.String:
        speeds = cells.str.replace(",", ".", literal=True).cast(pl.Float32, strict=False)
    return speeds.set(~speeds.is_between(0, 1e9).fill_null(False), None).to_numpy()
