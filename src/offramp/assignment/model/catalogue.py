"""From a table of what can be bought to single servers, and from those to kinds of interchangeable ones."""

from collections.abc import Collection

import numpy as np
import polars as pl

from offramp.errors import InputError
from offramp.readers.limits import SERVER_ROWS

DEFAULT_MONTHS = 36


def in_each_zone(servers: pl.DataFrame, links: pl.DataFrame) -> pl.DataFrame:
    """The servers, with a row NAME-ZONE in each linked zone for one with no zone. `model` keeps its name."""
    if "zone" not in servers.columns:
        servers = servers.with_columns(zone=pl.lit(None, pl.String))
    anywhere = pl.col("zone").is_null()
    if not servers["zone"].has_nulls():
        return servers
    if len(placed := servers.filter(anywhere & (pl.col("owned") > 0 if "owned" in servers else False))):
        raise InputError(
            f"server {placed['server'][0]!r} is owned, so it stands somewhere: give it a zone, "
            "and list those still to be bought in a row of their own"
        )
    zones = links["server_zone"].unique(maintain_order=True).to_list()
    if servers["zone"].null_count() * len(zones) > SERVER_ROWS:
        raise InputError(f"the servers with no zone come to over {SERVER_ROWS:,} in the {len(zones):,} zones")
    return (
        servers.with_columns(
            pl.when(anywhere).then(pl.lit(zones)).otherwise(pl.concat_list("zone")).alias("in"),
            model="server",
        )
        .explode("in", empty_as_null=False)
        .with_columns(
            server=pl.when(anywhere).then(pl.format("{}-{}", "server", "in")).otherwise("server"), zone="in"
        )
        .drop("in")
    )


def for_sale_singly(servers: pl.DataFrame) -> pl.Series:
    """Whether each row has a price, and no count, position or owned server to say how many there are."""
    has_price = pl.any_horizontal(pl.lit(False), pl.col("^price(_per_month)?$") > 0)
    is_fixed = pl.any_horizontal(
        pl.lit(False), pl.col("^(count|x_m|lat)$").is_not_null(), pl.col("^owned$") > 0
    )
    return servers.with_columns(single=(has_price & ~is_fixed).fill_null(False))["single"]


def enough_copies(devices: int, rows: int, other_servers: int) -> int:
    """The most servers that a plan could want of each of so many rows, within the limit on servers."""
    return max(min(devices + 1, (SERVER_ROWS - other_servers) // rows), 1)


def in_any_number(models: pl.DataFrame, devices: int) -> pl.DataFrame:
    """A table of products, with enough of each for which it gives no count."""
    if not (is_open := for_sale_singly(models)).any():
        return models
    count = models.get_column("count", default=pl.repeat(None, models.height, dtype=pl.Int64, eager=True))
    copies = enough_copies(devices, int(is_open.sum()), int(count.fill_null(1).sum()))
    return models.with_columns(count=count.set(is_open, copies))


def by_the_month(servers: pl.DataFrame, months: float) -> pl.DataFrame:
    """Single servers, with any purchase price spread over `months` and added to `price_per_month`."""
    if "price" not in servers.columns:
        return servers
    if "owned" in servers.columns:
        servers = servers.with_columns(price=pl.when("owned").then(0.0).otherwise("price"))
    rent = pl.col("price_per_month") if "price_per_month" in servers.columns else 0
    return servers.with_columns(price_per_month=rent + pl.col("price") / months)


def single_servers(servers: pl.DataFrame) -> pl.DataFrame:
    """A row for each server. One with a count becomes NAME-1, NAME-2 and so on, the owned ones first.

    `model` keeps the name of the user's row, and `owned` becomes true or false.
    """
    if not {"count", "model"} & {*servers.columns}:
        return servers.with_columns(pl.col("^owned$") > 0)
    if "count" not in servers.columns:
        servers = servers.with_columns(count=pl.lit(None, pl.Int64))
    copies = servers["count"].fill_null(1)
    if not 0 < (total := copies.cast(pl.Float64).sum()) <= SERVER_ROWS:
        raise InputError(f"the servers' counts come to {total:,.0f}, and must come to 1 to {SERVER_ROWS:,}")
    number = pl.int_range(1, pl.len() + 1).over("server")
    numbered = pl.format("{}-{}", "server", number)
    singles = servers[np.repeat(np.arange(servers.height), copies)].with_columns(
        pl.col("^owned$") >= number,
        model=models_of(servers).name,
        server=pl.when(pl.col("count").is_null()).then("server").otherwise(numbered),
    )
    names = pl.concat([singles["server"], servers.filter(pl.col("count").is_not_null())["server"]])
    if len(twice := names.filter(names.is_duplicated())):
        raise InputError(
            f"{twice[0]!r} names both a row of servers and one of a row with a count or no zone: rename one"
        )
    return singles.drop("count")


def models_of(servers: pl.DataFrame) -> pl.Series:
    """The name of each single server's row."""
    return servers["model" if "model" in servers.columns else "server"]


def without(servers: pl.DataFrame, names: Collection[str]) -> pl.DataFrame:
    """The servers but those named. A row's name stands for all its servers."""
    if unknown := [
        name for name in names if name not in servers["server"] and name not in models_of(servers)
    ]:
        raise InputError(f"--without: there is no server {unknown[0]!r}")
    left = servers.filter(~(servers["server"].is_in(list(names)) | models_of(servers).is_in(list(names))))
    if not left.height:
        raise InputError("--without leaves no server")
    return left


def first_of_each_kind(servers: pl.DataFrame, named: Collection[str]) -> np.ndarray:
    """Where each kind starts. A row's servers are one kind, but for those that a rule or plan has `named`."""
    alone, row = pl.col("server").is_in(list(named)), pl.struct(models_of(servers).name, "^(zone|owned)$")
    starts = servers.select((alone | alone.shift() | row.ne_missing(row.shift())).fill_null(True))
    return np.flatnonzero(starts.to_series())
