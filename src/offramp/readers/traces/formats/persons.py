"""Telling persons and containers from vehicles in SUMO's CSV and Parquet, where they share columns."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from offramp.errors import InputError
from offramp.readers.tables.formats.sumo import sumo_attributes, tidy
from offramp.readers.traces.points import NOT_VEHICLES, Points

MARKS = ("tag", "lane", "edge", "type")
KINDS = {"tag": ["person", "container"], "type": ["DEFAULT_PEDTYPE", "DEFAULT_CONTAINERTYPE"]}
ADVICE = "write the trace as XML, or with --person-fcd-output"


class Persons:
    """Which rows are persons: those on an edge and no lane, except in a mesoscopic run, which has none."""

    def __init__(self, headers: Sequence[str]) -> None:
        ids = [header.removeprefix("timestep_") for header in tidy(headers) if header.endswith("_id")]
        self._own_columns = len(ids) > 1 and "vehicle_id" in ids  # xml2csv.py
        self._person_first = bool(ids) and "vehicle_id" not in ids
        self._tagged = "tag" in sumo_attributes(headers)
        self._named: list[NDArray[np.bool_]] = []
        self._laneless: list[NDArray[np.bool_]] = []
        self._unnamed_person = False

    def add(self, cells: pl.DataFrame) -> None:
        named = np.zeros(cells.height, bool)
        for mark in KINDS.keys() & set(cells.columns):
            named |= cells[mark].cast(pl.String).is_in(KINDS[mark]).fill_null(False).to_numpy()
        self._named.append(named)
        if "lane" in cells.columns:
            self._laneless.append(cells["lane"].is_null().to_numpy())
        elif "edge" in cells.columns:
            self._laneless.append(cells["edge"].is_not_null().to_numpy())
        if not self._laneless or self._laneless[-1].all():
            self._unnamed_person |= _has_unnamed_person(cells.with_columns(named=named))

    def remove_from(self, points: Points) -> None:
        if self._own_columns or not self._named:
            return
        person = np.concatenate(self._named)
        if self._laneless and not (laneless := np.concatenate(self._laneless)).all():
            person |= laneless
        elif self._unnamed_person or (self._person_first and not person[:1].all()):
            raise InputError(f"{points.place}: its columns do not tell its persons from vehicles; {ADVICE}")
        elif not self._tagged:
            points.notes.append(
                f"With no lanes, a person could pass for a vehicle. If there are any, {ADVICE}."
            )
        points.keep = ~person
        points.skipped[NOT_VEHICLES] += int(person.sum())


def _has_unnamed_person(cells: pl.DataFrame) -> bool:
    """Whether a row follows its step's vehicles, which SUMO writes in order of id before its persons."""
    time, name, named = pl.col("time_s"), pl.col("vehicle"), pl.col("named")
    if cells["vehicle"].dtype != pl.String or cells["time_s"].rle().len() > cells["time_s"].n_unique():
        return False  # rewritten by another program
    past_vehicles = (time == time.shift()) & ((name <= name.shift()) | named.shift())
    return bool(cells.select((past_vehicles & ~named).any()).item())
