"""What lies behind a point's means, as tables: delays, fairness, classes, stages and causes of loss."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from offramp.report.content import Table
from offramp.studies.grid.points import PERCENTILE_COLUMNS, Point
from offramp.studies.grid.summaries import CLASS_MEASURES, flat
from offramp.vehicular.policies.evaluation import MEANS
from offramp.vehicular.scenario.values import NO_DEADLINE
from offramp.vehicular.system.system import System

NO_CLASS = "(none)"
CAUSES = [name for name in MEANS if name.startswith("lost_")]
STAGES = [name for name in MEANS if name.endswith("_s") and name != "delay_s"]
OTHERS = ("restart_rate", "rsu_energy_j")


def delay_rows(entries: Sequence[dict[str, Any]]) -> pl.DataFrame:
    """Each policy's delays and fairness, from `policies_json`'s entries."""
    rows = [
        {"policy": entry["policy"], **flat(entry, ["done_delay_s"])}
        | dict(zip(PERCENTILE_COLUMNS, entry["delay_percentiles_s"].values(), strict=True))
        | flat(entry, ["fairness"])
        for entry in entries
    ]
    return _frame(rows)


def class_rows(entries: Sequence[dict[str, Any]]) -> pl.DataFrame:
    rows = [
        {"policy": entry["policy"], "class": name or NO_CLASS, "tasks": own["tasks"]}
        | flat(own, CLASS_MEASURES)
        for entry in entries
        for name, own in entry["classes"].items()
    ]
    return _frame(rows)


def stage_rows(point: Point) -> pl.DataFrame:
    return point.runs.group_by("policy", maintain_order=True).agg(pl.col(*STAGES, *CAUSES, *OTHERS).mean())


def delay_table(frame: pl.DataFrame, keys: int = 1) -> Table:
    note = (
        "Done delay is of finished tasks. Percentiles are of all tasks, and absent where too few "
        "finished. Fairness is Jain's index of the vehicles' costs."
    )
    return Table(
        frame.with_columns(pl.col(PERCENTILE_COLUMNS).round_sig_figs(3)),
        "Delay and fairness",
        note,
        keys=keys,
    )


def class_table(frame: pl.DataFrame, point: Point, keys: int = 1) -> Table:
    shown = frame.drop(f"done_delay_s{end}" for end in ("", "_low", "_high"))
    note = "A class's cost includes its weight." if point.own.cost is None else ""
    return Table(shown, "By class", note, keys=keys + 1)


def stage_table(frame: pl.DataFrame, points: Sequence[Point], keys: int = 1) -> Table:
    shown = frame.drop(set.intersection(*map(impossible, points)))
    shown = shown.rename({cause: f"{cause.removeprefix('lost_')}_share" for cause in CAUSES}, strict=False)
    note = "Mean seconds per task in each stage, then the share of all tasks that was lost to each cause."
    return Table(shown, "Time by stage and losses by cause", note, keys=keys)


def impossible(point: Point) -> set[str]:
    """The stages and causes that its system cannot have. One that did occur is never among them."""
    return {name for name in _ruled_out(point.system) if not point.runs[name].sum()}


def _ruled_out(system: System) -> list[str]:
    scenario = system.scenario
    traffic, tasks = scenario.traffic, scenario.tasks
    deadlines = [kind.deadline_s or tasks.deadline_s for kind in tasks.classes or ()] or [tasks.deadline_s]
    has_deadlines = any(deadline != NO_DEADLINE for deadline in deadlines)
    is_possible = {
        "download_s": tasks.result_ratio > 0,
        "backhaul_s": scenario.offload.rsus > 1 or system.sites["hands_over"].any(),
        "after_loss_s": has_deadlines,
        "lost_deadline": has_deadlines,
        "lost_left_range": traffic.points is None and traffic.speed_mps != (0, 0),
        "lost_dropped": scenario.offload.drop,
        "lost_no_energy": system.physics["has_batteries"][0],
        **dict.fromkeys(OTHERS, False),
    }
    return [name for name, can_be in is_possible.items() if not can_be]


def _frame(rows: list[dict[str, Any]]) -> pl.DataFrame:
    """Rows as a frame, in which a figure that no row has is still a number."""
    return pl.DataFrame(rows, infer_schema_length=None).cast({pl.Null: pl.Float64})
