"""A radio map that was fitted to a user's table, as a figure, in words and as JSON."""

from typing import Any

import polars as pl

from offramp.readers.radio_map import WORDING
from offramp.report.content import Figure
from offramp.report.maps import Backdrop, value_map
from offramp.vehicular.system.surroundings.mapping import FittedMap
from offramp.vehicular.system.surroundings.smoothing import FEWEST_STRETCHES


def radio_map_figure(fitted: FittedMap, sites: pl.DataFrame, place: Backdrop) -> Figure:
    wording, spots = WORDING[fitted.read.quantity], fitted.spots
    note, is_loss = map_verdict(fitted), fitted.read.quantity == "loss_db"
    if fitted.names[1:]:
        best = pl.min("value") if is_loss else pl.max("value")
        spots, note = spots.group_by("x_m", "y_m", maintain_order=True).agg(best), f"The best site's. {note}"
    chart = value_map(sites, spots, wording.unit, place, is_cost=is_loss)
    return Figure("radio-map", f"The map's {wording.name}", chart, note)


def map_verdict(fitted: FittedMap) -> str:
    fit, (name, _, unit) = fitted.fit, WORDING[fitted.read.quantity]
    use = f"is smoothed over {fit.width_m:g} m" if fit.width_m else "is followed as it is"
    if fit.error is None:
        return f"The map of {name} {use}. Its error is unknown, as it has under {FEWEST_STRETCHES} stretches."
    unsmoothed = f"{fit.unsmoothed_error:.3g} unsmoothed and " if fit.width_m else ""
    return (
        f"The map of {name} {use}. On {fit.stretches:,} held-out stretches its error is {fit.error:.3g} "
        f"{unit} (root mean square), against {unsmoothed}{fit.mean_error:.3g} for its mean alone."
    )


def map_json(fitted: FittedMap) -> dict[str, Any]:
    fit = fitted.fit
    return {
        "quantity": fitted.read.quantity,
        "columns": fitted.read.headers,
        "rows": fitted.row_count,
        "rows_without_a_value": fitted.read.empty_rows,
        "sites": sum(name is not None for name in fitted.names),
        "reach_m": fit.reach_m,
        "smoothing_m": fit.width_m,
        "error_unit": WORDING[fitted.read.quantity].error_unit,
        "scatter": fit.scatter,
        "held_out_stretches": fit.stretches,
        "held_out_error": fit.error,
        "unsmoothed_error": fit.unsmoothed_error,
        "error_of_the_mean": fit.mean_error,
    }
