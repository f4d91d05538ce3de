"""A point's runs as means with intervals, for tables and JSON."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from offramp.studies.grid.points import Point
from offramp.studies.grid.pooling import PERCENTILES
from offramp.studies.results.ranking import cheapest, samples
from offramp.studies.results.statistics import estimate, partial_estimate, share_estimate
from offramp.vehicular.episodes.bound import FULL_STEPS
from offramp.vehicular.episodes.user_code import name_of
from offramp.vehicular.policies.curves import CURVES, curves_of
from offramp.vehicular.policies.evaluation import CLASS_FIGURES
from offramp.vehicular.policies.parsing import Policy

MEASURES = {
    "cost": "Cost per task",
    "delay_s": "Delay",
    "energy_j": "Energy per task",
    "loss_rate": "Task loss",
}
CLASS_MEASURES = (*MEASURES, "done_delay_s")
RSU_ENERGY = "rsu_energy_j"  # a measure only where RSUs take any
_UNKNOWN = {"mean": None, "low": None, "high": None}


def policies_json(point: Point) -> list[dict[str, Any]]:
    grids = {name: samples(point.runs, name) for name in (*CLASS_MEASURES, "fairness", "tasks", "seconds")}
    metrics = {name: samples(point.runs, column) for name, column in point.metric_columns.items()}
    rsu_energy = samples(point.runs, RSU_ENERGY) if point.runs[RSU_ENERGY].sum() else {}
    classes = _classes(point)
    entries = []
    for policy in point.policies:
        label = policy.label
        if label in grids["cost"]:
            percentiles_s = zip(PERCENTILES, point.pooled[label].percentiles_s, strict=True)
            entry = {
                "policy": label,
                "allocator": name_of(point.allocator_of(policy)),
                **_estimates(point, {name: grid[label] for name, grid in grids.items()}),
                "seconds": float(grids["seconds"][label].sum(axis=1).mean()),
                "fairness": _fairness(grids["fairness"][label]),
                "delay_percentiles_s": {str(at): None if math.isnan(s) else s for at, s in percentiles_s},
                "classes": classes.get(label, {}),
            }
            if rsu_energy:
                entry[RSU_ENERGY] = asdict(estimate(rsu_energy[label]).not_negative())
            if metrics:
                entry["metrics"] = {name: asdict(estimate(grid[label])) for name, grid in metrics.items()}
            entries.append(entry | ({"limits": limits} if (limits := _limits(point, label)) else {}))
    return entries


def _fairness(grid: NDArray[np.float64]) -> dict[str, Any]:
    return dict(_UNKNOWN) if np.isnan(grid).any() else asdict(estimate(grid).not_negative().at_most(1.0))


def _estimates(point: Point, grids: Mapping[str, NDArray[np.float64]]) -> dict[str, Any]:
    tasks = int(grids["tasks"][0].sum())  # training runs face the same tasks, so those count once
    estimates = {name: partial_estimate(grids[name]) for name in CLASS_MEASURES if name != "loss_rate"}
    estimates["loss_rate"] = share_estimate(grids["loss_rate"], tasks)
    for name, found in estimates.items():
        if found and (name != "cost" or point.own.cost is None):  # a user's may be negative
            estimates[name] = found.not_negative()
    return {"tasks": tasks} | {
        name: asdict(found) if (found := estimates[name]) else dict(_UNKNOWN) for name in CLASS_MEASURES
    }


def _classes(point: Point) -> dict[str, dict[str, Any]]:
    """Estimates by policy and class, over the seeds that have such tasks. No class is named ""."""
    names = point.system.class_names
    if names == [None] or not point.results:
        return {}
    keys, figures = point.run_keys(), np.array([run.arrays["class_figures"] for run in point.results])
    classes: dict[str, dict[str, Any]] = {policy.label: {} for policy in point.policies}
    for place, name in enumerate(names):
        runs = keys.hstack(pl.DataFrame(figures[:, place], list(CLASS_FIGURES), orient="row"))
        runs = runs.filter(pl.col("tasks") > 0)
        grids = {measure: samples(runs, measure) for measure in (*CLASS_MEASURES, "tasks")}
        for label, own in classes.items():
            own[name or ""] = (
                _estimates(point, {measure: grid[label] for measure, grid in grids.items()})
                if label in grids["tasks"]
                else {"tasks": 0} | {measure: dict(_UNKNOWN) for measure in CLASS_MEASURES}
            )
    return classes


def ignored_columns(points: Sequence[Point]) -> dict[str, list[str]]:
    """By file, the columns that any of the points did not use."""
    ignored: dict[str, list[str]] = {}
    for point in points:
        for file, columns in point.system.ignored.items():
            ignored[file] = list(dict.fromkeys([*ignored.get(file, []), *columns]))
    return ignored


def run_table(point: Point) -> pl.DataFrame:
    """The figures of each run that the same seed always gives."""
    return point.runs.drop("seconds", "vehicles_within_energy", "vehicles_within_loss").fill_nan(None)


def bound_json(point: Point) -> dict[str, float | None] | None:
    if not point.bounds:
        return None
    return asdict(estimate(point.bounds).not_negative()) | {"steps": point.bound_steps}


def bound_notes(points: Sequence[Point]) -> list[str]:
    """For a result's assumptions: one note if any bound took fewer steps than it could use."""
    steps = [point.bound_steps for point in points if point.bounds]
    if (least := min(steps, default=FULL_STEPS)) == FULL_STEPS:
        return []
    if least == 0:
        where = " of the largest runs" if any(steps) else ""
        return [f"To save time, the lower bound{where} leaves out congestion, so it may be far looser."]
    count = least if least == max(steps) else f"as few as {least}"
    return [f"To save time, the lower bound took {count} of its {FULL_STEPS} steps, so it may be looser."]


def summary_rows(point: Point, entries: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """`policies_json`'s entries, flat."""
    columns = point.metric_columns
    return [
        {name: entry[name] for name in ("policy", "allocator", "tasks")}
        | flat(entry, [name for name in (*MEASURES, RSU_ENERGY) if name in entry])
        | flat({column: entry["metrics"][name] for name, column in columns.items()}, columns.values())
        for entry in entries
    ]


def flat(entry: Mapping[str, Any], measures: Iterable[str]) -> dict[str, float | None]:
    """Estimates as the cells of a table."""
    ends = (("mean", ""), ("low", "_low"), ("high", "_high"))
    return {name + suffix: entry[name][end] for name in measures for end, suffix in ends}


def are_cheapest(entries: list[dict[str, Any]]) -> list[bool]:
    """Which of `policies_json`'s entries to mark: none, unless another is dearer."""
    lowest = cheapest({entry["policy"]: entry["cost"]["mean"] for entry in entries})
    return [entry["policy"] in lowest and len(lowest) < len(entries) for entry in entries]


def _limits(point: Point, label: str) -> dict[str, dict[str, Any]]:
    """Whether C5 and C6 held overall, and for what share of the vehicles that had tasks."""
    limits = point.system.scenario.limits
    if limits.energy_j is None and limits.loss_rate is None:
        return {}
    runs = point.runs.filter(policy=label)
    means = (
        runs.select("loss_rate", "vehicles_within_energy", "vehicles_within_loss").mean().row(0, named=True)
    )
    held = {}
    if limits.energy_j is not None:
        share = means["vehicles_within_energy"]
        held["energy_j"] = {"limit": limits.energy_j, "held": share == 1, "vehicle_share": share}
    if limits.loss_rate is not None:
        overall = means["loss_rate"] <= limits.loss_rate
        held["loss_rate"] = {
            "limit": limits.loss_rate,
            "held": overall,
            "vehicle_share": means["vehicles_within_loss"],
        }
    return held


def learning_curves(policies: list[Policy]) -> pl.DataFrame:
    """A row for each episode of each training run that has curves."""
    schema = {"policy": pl.String, "train_seed": pl.Int64, "episode": pl.Int64}
    frames = [
        curves.select(pl.lit(policy.label).alias("policy"), pl.lit(number, pl.Int64).alias("train_seed"), "*")
        for policy in policies
        for number, decider in enumerate(policy.deciders)
        if (curves := curves_of(decider)) is not None
    ]
    return pl.concat([pl.DataFrame(schema=schema | dict.fromkeys(CURVES, pl.Float64)), *frames])
