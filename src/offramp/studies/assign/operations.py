"""A checked plan as the tables that a plant works from: devices, servers, limits and a bill of materials."""

import re

import numpy as np
import polars as pl

from offramp.assignment.model.catalogue import models_of
from offramp.assignment.model.checker import Audit
from offramp.assignment.model.problem import UNASSIGNED
from offramp.readers.catalogues import model_header
from offramp.readers.factory import FactoryTable
from offramp.studies.assign.case import Case
from offramp.studies.assign.previous import Previous


def device_table(case: Case, plan: np.ndarray, audit: Audit, delays: pl.DataFrame | None) -> pl.DataFrame:
    """A row for each device, with nulls for an unassigned one."""
    names = pl.Series([*case.servers, None], dtype=pl.String)
    columns = {"server": names.gather(plan[0])} | (
        {"backup": names.gather(plan[1])} if case.plant.survives else {}
    )
    figures = pl.DataFrame({"time_s": audit.time_s, "cost": audit.device_cost}).cast(pl.Float64)
    if delays is not None and case.factory:
        figures = figures.with_columns(case.factory.devices["deadline_s"]).hstack(delays)
    frame = pl.DataFrame({"device": case.devices, **columns}).hstack(figures)
    frame = frame.with_columns(pl.when(pl.col("server").is_not_null()).then(pl.col(figures.columns)))
    return (
        frame
        if case.tables is None
        else _beside(frame, _own(case.tables.devices, "priority", "zone", "apart"))
    )


def server_table(case: Case, plan: np.ndarray, audit: Audit) -> pl.DataFrame:
    """The servers that the plan uses, each with the limit that it is nearest, at its worst failure."""
    count, placed = len(case.servers), plan[0] != UNASSIGNED
    columns = {"server": case.servers, "devices": np.bincount(plan[0, placed], minlength=count)}
    if case.plant.survives:
        columns["backs_up"] = np.bincount(plan[1, plan[1] != UNASSIGNED], minlength=count)
    if case.resources:
        capacity = case.problem.capacity[case.plant.kind]
        shares = np.divide(audit.worst_loads, capacity, out=np.zeros(capacity.shape), where=capacity > 0)
        names = pl.Series(list(case.resources)).gather(shares.argmax(axis=1))
        columns["fullest_limit"] = names.set(pl.Series(~shares.any(axis=1)), None)
        columns["fullest_share"] = shares.max(axis=1)
    columns["cost"] = np.bincount(plan[0, placed], audit.device_cost[placed], count) + audit.server_cost
    frame = pl.DataFrame(columns)
    if case.factory and case.tables:
        if case.factory.is_monthly:
            frame = frame.with_columns(
                case.factory.servers["price_per_month"], currency=pl.lit(case.tables.currency, pl.String)
            )
        frame = _beside(frame, _own(case.tables.servers, "zone"), _rows_of_servers(case))
    return frame[case.plant.bought(plan)]


def model_column(case: Case) -> str | None:
    """The user's own column by which the bill groups servers."""
    factory, tables = case.factory, case.tables
    if factory is None or tables is None or not factory.is_monthly or tables.servers.lists_models:
        return None
    header = model_header(tables.servers.own.columns)
    is_category = header and "count" in tables.servers.headers and re.search(r"(?i)type|kind", header)
    return None if is_category else header


def bill_of_materials(case: Case, plan: np.ndarray) -> pl.DataFrame:
    """A row for each model at one price, with those that are already owned in a row of their own.

    Servers are one model if they come from one row, or the user's model column says so.
    """
    if case.factory is None or case.tables is None or not case.factory.is_monthly:
        return pl.DataFrame()
    servers, own = case.factory.servers, case.tables.servers.own
    models = models_of(servers)
    if header := model_column(case):
        named = own[header].gather(_rows_of_servers(case))
        models = named.zip_with(named.is_not_null(), models)
    terms = [name for name in ("owned", "price", "price_per_month") if name in servers.columns]
    totals = {"price": "total_price", "price_per_month": "total_per_month"}
    amounts = []
    for name in terms:
        amounts.append(pl.col(name))
        if name in totals:
            amounts.append((pl.col("count") * pl.col(name)).alias(totals[name]))
    return (
        servers.select("server", *terms, model=models)[case.plant.bought(plan)]
        .group_by("model", *terms, maintain_order=True)
        .agg(count=pl.len().cast(int), servers=pl.col("server").str.join(", "))
        .select(
            "model", "count", *amounts, currency=pl.lit(case.tables.currency, pl.String), servers="servers"
        )
    )


def move_table(devices: pl.DataFrame, previous: Previous) -> pl.DataFrame:
    """The devices that had a server and now have another, or none, or another backup."""
    moves = devices.select("device", pl.Series("from", previous.names, pl.String), to="server")
    has_changed = pl.col("from").ne_missing(pl.col("to"))
    if "backup" in devices.columns:
        moves = moves.with_columns(backup_from=previous.backups, backup_to=devices["backup"])
        has_changed |= pl.col("backup_from").ne_missing(pl.col("backup_to"))
    return moves.filter(pl.col("from").is_not_null() & has_changed)


def limit_table(case: Case, plan: np.ndarray, audit: Audit, prices: np.ndarray | None) -> pl.DataFrame:
    """Each server's loads against its limits. Where servers are bought, only those are listed."""
    plant, problem, resources = case.plant, case.problem, len(case.resources)
    saving = np.zeros_like(problem.capacity)
    if prices is not None and prices.any():
        # Smoothing leaves traces of a price on limits that do not bind.
        worth = prices * problem.typical_need
        # A limit with room for any device that could come holds nothing back.
        shut_out = plant.lacks_room(audit.loads)
        shut_out &= (plant.pairs_of(plan[0])[problem.device] != np.arange(len(problem.cost)))[:, None]
        full = np.array([np.bincount(problem.server, mask, len(prices)) > 0 for mask in shut_out.T]).T
        saving = np.where((worth > 1e-4 * worth.max()) & full, prices, 0)
    listed = plant.bought(plan) if plant.price.any() else np.arange(len(case.servers))
    columns = {
        "server": pl.Series(case.servers).gather(listed.repeat(resources)),
        "resource": pl.Series(list(case.resources) * len(listed), dtype=pl.String),
        "unit": pl.Series(list(case.resources.values()) * len(listed), dtype=pl.String),
        "load": audit.loads[listed].ravel(),
        **({"worst_load": audit.worst_loads[listed].ravel()} if plant.survives else {}),
        "limit": pl.Series(problem.capacity[plant.kind[listed]].ravel()).replace(np.inf, None),
        "saving_per_unit": saving[plant.kind[listed]].ravel(),
    }
    return pl.DataFrame(columns)


def _rows_of_servers(case: Case) -> pl.Series:
    """Each single server's place in the user's table."""
    assert case.factory is not None
    assert case.tables is not None
    names = case.tables.servers.rows["server"]
    return models_of(case.factory.servers).replace_strict(names, pl.int_range(len(names), eager=True))


def _own(table: FactoryTable, *known: str) -> pl.DataFrame:
    """The user's own columns, and some `known` ones under the user's headers."""
    carried = [table.rows[name].alias(table.headers[name]) for name in known if name in table.headers]
    return pl.DataFrame(
        [*table.own.drop("row", strict=False), *(one for one in carried if one.name not in table.own.columns)]
    )


def _beside(frame: pl.DataFrame, own: pl.DataFrame, rows: pl.Series | None = None) -> pl.DataFrame:
    """The frame with the user's own columns. A header that would be read back as ours is marked with #."""
    if not own.width:
        return frame
    taken = rf"(?i)({'|'.join(frame.columns)}|backup|(assigned.?)?server.*|device.?(id|no|number|name)?)"
    own = own.rename(lambda header: f"# {header}" if re.fullmatch(taken, header) else header)
    return frame.hstack(own if rows is None else own[rows])
