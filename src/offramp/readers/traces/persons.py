"""Telling persons and containers from vehicles in SUMO's CSV and Parquet, where they share columns."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from offramp.errors import InputError
from offramp.readers.traces.points import NOT_VEHICLES, Points

MARKS = ("tag", "lane", "edge", "type")
DEFAULT_TYPES = ["DEFAULT_PEDTYPE", "DEFAULT_CONTAINERTYPE"]
ADVICE = "write the trace as XML, or with --person-fcd-output"


class Persons:
    """A vehicle is on a lane and a person on an edge, except in a mesoscopic run, which has no lanes."""

    def __init__(self, headers: Sequence[str]) -> None:
        ids = [header.removeprefix("timestep_") for header in headers if header.endswith("_id")]
        self._own_columns = len(ids) > 1 and "vehicle_id" in ids  # xml2csv.py
        self._person_first = bool(ids) and "vehicle_id" not in ids
        self._tagged = False
        self._named: list[NDArray[np.bool_]] = []
        self._laneless: list[NDArray[np.bool_]] = []

    def add(self, cells: pl.DataFrame) -> None:
        # A tag can stand in the wrong column, where persons and vehicles have different attributes.
        kinds = {"tag": ["person", "container"], "type": DEFAULT_TYPES}
        named = np.zeros(cells.height, bool)
        for name in kinds.keys() & set(cells.columns):
            named |= cells[name].cast(pl.String).is_in(kinds[name]).fill_null(False).to_numpy()
        self._named.append(named)
        if "lane" in cells.columns:
            self._laneless.append(cells["lane"].is_null().to_numpy())
        elif "edge" in cells.columns:
            self._laneless.append(cells["edge"].is_not_null().to_numpy())
        self._tagged = "tag" in cells.columns

    def remove_from(self, points: Points) -> None:
        if self._own_columns or not self._named:
            return
        person = np.concatenate(self._named)
        if self._laneless and not (laneless := np.concatenate(self._laneless)).all():
            person |= laneless
        elif self._person_first and not person[:1].all():
            raise InputError(
                f"{points.place}: it has persons that its columns do not tell from vehicles; {ADVICE}"
            )
        elif not self._tagged:
            points.notes.append(
                f"The file has no lanes, so persons could pass for vehicles. If it has any, {ADVICE}."
            )
        points.keep = ~person
        points.skipped[NOT_VEHICLES] += int(person.sum())
