"""What `assign` was given, read and checked: a factory's tables, or a benchmark file."""

import os
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from offramp.assignment.model import catalogue
from offramp.assignment.model.checker import Audit, check, check_matrices
from offramp.assignment.model.factory import Factory, grown
from offramp.assignment.model.floor import Floor
from offramp.assignment.model.pairs import build_plant
from offramp.assignment.model.plant import Plant
from offramp.assignment.model.problem import Problem
from offramp.errors import InputError
from offramp.readers.cflp import read_cflp
from offramp.readers.factory import FactoryTable, FactoryTables
from offramp.readers.gap import read_gap
from offramp.readers.source import Source, name_of


@dataclass(frozen=True, eq=False)
class Case:
    """A plant with the user's names and tables, and the checker of its plans."""

    devices: list[str]
    servers: list[str]
    plant: Plant  # always a minimisation
    audit: Callable[[np.ndarray, np.ndarray], Audit]  # of each device's server and backup
    resources: dict[str, str]  # name: unit
    factory: Factory | None = None
    tables: FactoryTables | None = None
    months: float = catalogue.DEFAULT_MONTHS  # over which purchase prices are spread
    sign: int = 1  # −1 where the user maximises
    ignored: dict[str, list[str]] = field(default_factory=dict)

    @classmethod
    def of_tables(
        cls,
        tables: FactoryTables,
        without: Collection[str],
        named: Collection[str],
        months: float = catalogue.DEFAULT_MONTHS,
        **model: Any,
    ) -> "Case":
        """A factory's case, in which the servers that an earlier plan has `named` are told apart."""
        devices, rows = grown(tables.devices.rows, model.get("growth", 0)), tables.servers.rows
        if model.get("links") is not None:
            rows = catalogue.in_each_zone(rows, model["links"])
        if tables.servers.lists_models:
            rows = catalogue.in_any_number(rows, devices.height)
        servers = catalogue.by_the_month(catalogue.single_servers(rows), months)
        if "servers" in devices.columns:
            devices = _with_known_servers(devices, [*tables.servers.rows["server"], *servers["server"]])
        runtimes = tables.runtimes.rows if tables.runtimes else None
        servers = catalogue.without(servers, without)
        factory = Factory(devices, servers, amounts=tables.amounts, runtimes=runtimes, **model)
        plant = build_plant(factory, named)
        names = devices["device"].to_list(), factory.servers["server"].to_list()
        units = {resource.name: resource.unit for resource in factory.resources}
        return cls(*names, plant, partial(check, factory), units, factory, tables, months)

    @classmethod
    def of_gap_file(cls, path: str | Path, number: int | None, maximise: bool) -> "Case":
        cost, need, capacity = read_gap(path, number)
        return cls._of_matrices(cost, need, capacity, np.zeros(len(capacity)), -1 if maximise else 1)

    @classmethod
    def of_cflp_file(cls, path: str | Path) -> "Case":
        cost, demand, capacity, price = read_cflp(path)
        return cls._of_matrices(cost, np.broadcast_to(demand, cost.shape), capacity, price, 1)

    @classmethod
    def _of_matrices(
        cls, cost: np.ndarray, need: np.ndarray, capacity: np.ndarray, price: np.ndarray, sign: int
    ) -> "Case":
        servers, devices = ([str(index + 1) for index in range(count)] for count in cost.shape)
        plant = Plant.of(Problem.from_matrices(sign * cost, need, capacity), price)
        audit = partial(check_matrices, cost, need, capacity, price)
        return cls(devices, servers, plant, audit, {"capacity": "units"}, sign=sign)

    @cached_property
    def floor(self) -> Floor | None:
        return Floor.of(self.factory) if self.factory else None

    @property
    def has_queues(self) -> bool:
        """Whether there are deadlines to simulate."""
        return self.factory is not None and self.factory.has_queues

    @property
    def single_rows(self) -> list[str]:
        """The rows that are one server for want of a count, and that a reader may take for products."""
        if self.tables is None or self.tables.servers.lists_models:
            return []
        rows = self.tables.servers.rows
        return rows["server"].filter(catalogue.for_sale_singly(rows)).to_list()

    @property
    def problem(self) -> Problem:
        return self.plant.kinds

    @property
    def rules(self) -> list[str]:
        return self.factory.rules if self.factory else list(self.resources)

    @property
    def further_rules(self) -> list[str]:
        """The rules that tie devices together and are no limits."""
        return [rule for rule in ("deadline", "apart", "survive 1") if rule in self.rules]

    def note_ignored(
        self,
        source: Source,
        role: str,
        table: FactoryTable,
        unused: Collection[str] = (),
        used: str | None = None,
    ) -> None:
        """Note as ignored the table's own columns but `used`, and those of ours that are `unused`."""
        name = name_of(source) if isinstance(source, str | os.PathLike) else f"the {role} data frame"
        known = [table.headers[column] for column in unused if column in table.headers]
        if headers := [header for header in (*table.ignored, *known) if header not in ("row", used)]:
            self.ignored[name] = list(dict.fromkeys([*self.ignored.get(name, []), *headers]))

    def tiers(self) -> np.ndarray:
        """Each device's rank by priority, from 0. Those with none come last."""
        if self.factory is None or "priority" not in (devices := self.factory.devices).columns:
            return np.zeros(len(self.devices), np.int64)
        cells = devices["priority"].replace("NA", None)
        priority = cells.str.replace(",", ".", literal=True).cast(float, strict=False)
        if (wrong := cells.is_not_null() & ~priority.is_finite().fill_null(False)).any():
            name, cell = devices.filter(wrong).select("device", "priority").row(0)
            raise InputError(f"device {name!r}, column priority: {cell!r} is not a number; 1 is placed first")
        return np.unique(priority.fill_null(np.inf).to_numpy(), return_inverse=True)[1]


def server_meant(name: pl.Expr, servers: Collection[str]) -> pl.Expr:
    """The server that a cell names. R saves an empty cell as NA, and pandas 2 as 2.0; an exact name wins."""
    meant = {"NA": None} | {f"{server}.0": server for server in servers if server.isdecimal()}
    return name.replace(meant | {server: server for server in servers})


def _with_known_servers(devices: pl.DataFrame, servers: list[str]) -> pl.DataFrame:
    listed = pl.col("servers").list.eval(server_meant(pl.element(), servers))
    empty = (listed.list.len() == 1) & listed.list.first().is_null()
    # An NA among other names stays, to be refused as an unknown name.
    devices = devices.with_columns(pl.when(~empty).then(listed.list.eval(pl.element().fill_null("NA"))))
    named = devices.select("device", "servers").drop_nulls().explode("servers", empty_as_null=False)
    unknown = named.filter(~pl.col("servers").is_in(servers))
    if unknown.height:
        device, name = unknown.row(0)
        raise InputError(
            f"device {device!r}, column servers: there is no server {name!r} (separate names with |)"
        )
    return devices
