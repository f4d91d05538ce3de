"""The plan's page, for whoever signs the order."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from offramp.readers.sites import SETTINGS
from offramp.report import charts, maps
from offramp.report.content import Figure, Section, Table
from offramp.report.wording import heading
from offramp.studies.coverage import map_sites
from offramp.studies.plan.periods import Inputs
from offramp.vehicular.planning.candidates import Choice
from offramp.vehicular.planning.positions import traffic_sample

MOST_MODELS = 6  # with more, new sites all look alike
TRAFFIC_POINTS = 3_000
POINTS_ON_STREETS = 1_000  # few enough that the streets show


def site_table(inputs: Inputs, sites: pl.DataFrame) -> Table:
    """The chosen sites, the new ones first. Its download is sites.csv, which a scenario takes."""
    if "existing" in sites.columns:
        sites = sites.with_columns(pl.col("existing").fill_null(False)).sort("existing", maintain_order=True)
    sites = sites.drop("x_m", "y_m", strict=False) if "lat" in sites.columns else sites
    return Table(with_currency(inputs, sites), "Sites", file="sites.csv")


def with_currency(inputs: Inputs, frame: pl.DataFrame) -> pl.DataFrame:
    """The frame as it is shown, with the currency in the price's heading."""
    if not inputs.currency:
        return frame
    return frame.drop("currency", strict=False).rename({"price": f"Price ({inputs.currency})"}, strict=False)


def map_section(inputs: Inputs, choice: Choice, place: maps.Backdrop) -> Section:
    period, candidates = inputs.periods[0], inputs.candidates
    everywhere = map_sites(period.system).with_columns(kind=_kinds(inputs, choice))
    chosen = everywhere.filter(choice)
    traffic = traffic_sample(period.system, TRAFFIC_POINTS if place.streets is None else POINTS_ON_STREETS)
    label = "Traffic" if period.scenario.traffic.points is None else "Users"
    is_new = ~candidates.is_existing[choice]
    by_kind = chosen.with_columns(is_new=is_new).sort("is_new", "kind", maintain_order=True)
    chart = maps.site_map(by_kind, traffic.unique(["x_m", "y_m"], maintain_order=True), place, label)
    note = "Rings are the RSUs' ranges. Zoom in for any name that has no room." + (
        f" The traffic is that of {period.name}." if inputs.periods[1:] else ""
    )
    items: list[Figure | Table] = [Figure("map", "Sites to build and to keep", chart, note, wide=True)]
    if (chosen["kind"] != "New").any():
        bill = chosen.with_columns(price=candidates.prices[choice]).group_by("kind")
        totals = bill.agg(sites=pl.len(), price=pl.sum("price")).sort("kind")
        shown = with_currency(inputs, totals) if candidates.has_prices else totals.drop("price")
        items.append(Table(shown, "Sites by kind"))
    return Section("Where", items=items)


class Curve(NamedTuple):
    """Loss against price."""

    steps: pl.DataFrame  # curve.csv
    choices: Sequence[Choice]  # each step's
    answer: int  # the row of the plan's own
    max_loss: float | None
    misses_target: bool


def curve_table(inputs: Inputs, curve: Curve) -> Table:
    return Table(
        with_currency(inputs, curve.steps),
        "Loss against price" if inputs.candidates.has_prices else "Loss against number of sites",
        "Each step is the best choice found at its price.",
        best=[curve.answer],
        best_means="The step that lost least." if curve.misses_target else "The chosen step.",
        file="curve.csv",
    )


def curve_section(inputs: Inputs, curve: Curve) -> Section:
    """The curve as a chart, and as a table that names each step's new sites."""
    across = "price" if inputs.candidates.has_prices else "sites"
    callout = pl.lit("Least loss" if curve.misses_target else "Chosen")
    chart = charts.lines(
        curve.steps.with_columns(callout=pl.when(pl.int_range(pl.len()) == curve.answer).then(callout)),
        charts.XAxis(across, inputs.currency and f"Price ({inputs.currency})"),
        "loss_rate",
        levels=None if curve.max_loss is None else {"Target": curve.max_loss},
    )
    names, table = inputs.table.rows["site"], curve_table(inputs, curve)
    lists = [
        ", ".join(names.filter(choice & inputs.candidates.is_for_sale)) or None for choice in curve.choices
    ]
    frame = table.frame.with_columns(new_sites=pl.Series(lists, dtype=pl.String))
    note = "A step need not contain the step before it."
    steps = replace(table, frame=frame, title="The sites of each step", file="")
    return Section("How much", items=[Figure("loss", table.title, chart, note), steps])


def _kinds(inputs: Inputs, choice: Choice) -> pl.Series:
    """Each candidate's kind: existing, or new with its model, which if unnamed is told by its settings."""
    rows, candidates = inputs.table.rows, inputs.candidates
    if column := inputs.model_column:
        models = inputs.table.own[column].to_list()
    else:
        for_sale = rows.filter(candidates.is_for_sale)
        varied = [one.name for one in SETTINGS if one.name != "channel" and for_sale[one.name].n_unique() > 1]
        models = [
            ", ".join(f"{heading(name)} {row[name]:g}" for name in varied if row[name] is not None)
            for row in rows.iter_rows(named=True)
        ]
    bought = choice & candidates.is_for_sale
    is_told = len(set(itertools.compress(models, bought))) <= MOST_MODELS
    return pl.Series(
        "Existing" if is_existing else f"New: {model}" if model and is_told else "New"
        for model, is_existing in zip(models, candidates.is_existing, strict=True)
    )
