"""A comparison's parts of tasks: their table, and what the report draws of it."""

import polars as pl

from offramp.studies.compare.part_figures import DRAWN_PARTS, PLACES, DrawnParts
from offramp.studies.grid.points import Run
from offramp.vehicular.policies.watching import PART_FIELDS
from offramp.vehicular.simulation.state import CLOUD, DROP, LOCAL
from offramp.vehicular.system.system import System

OF_ITS_TASK = ("policy", "seed", "task", "vehicle", "class", "train_seed")
PART_COLUMNS = (
    *("policy", "seed", "task", "vehicle", "class", "part", "action", "place", "site", "peer", "cycles"),
    *("decided_s", "arrived_s", "computed_s", "ended_s", "compute_s", "energy_j", "outcome", "train_seed"),
)
PART_OUTCOMES = ("done", "stopped", "not_started")


def part_table(system: System, run: Run, tasks: pl.DataFrame) -> pl.DataFrame:
    """The parts of `tasks`, which are rows of the run's `task_table`.

    A share of a whole task has no name, nor has the work that starts again on a vehicle.
    """
    parts = pl.DataFrame({name: run.arrays[f"part_{name}"] for name in PART_FIELDS}, nan_to_null=True)
    parts = parts.rename({"id": "task"}).drop("vehicle", "task_class")
    graphs = _graph_parts(system).cast({"class": tasks["class"].dtype, "number": parts["number"].dtype})
    wanted = tasks.select("task", "class").join(
        graphs, on="class", nulls_equal=True, maintain_order="left_right"
    )
    unstarted = wanted.join(parts, on=("task", "number"), how="anti", maintain_order="left")
    parts = pl.concat([parts, unstarted.select("task", "number", "cycles")], how="diagonal")
    parts = parts.join(tasks.select(OF_ITS_TASK), on="task", maintain_order="left")
    parts = parts.join(
        graphs.drop("cycles"), on=("class", "number"), how="left", nulls_equal=True, maintain_order="left"
    )
    target = pl.col("target")
    place = pl.coalesce(
        pl.when(pl.col("site") >= 0).then(pl.lit("rsu")),
        pl.when(pl.col("peer") >= 0).then(pl.lit("peer")),
        pl.when(target == LOCAL).then(pl.lit("vehicle")),
        pl.when(target == CLOUD).then(pl.lit("cloud")),
    )
    was_refused = (target == DROP) | (
        (pl.col("ended_s") == pl.col("decided_s")) & pl.col("arrived_s").is_null()
    )
    names = {"site": system.site_table["site"], "peer": pl.Series(system.vehicle_names)}
    parts = parts.with_columns(
        *(
            own.cast(tasks[name].dtype).gather(parts[name].replace(-1, None)).alias(name)
            for name, own in names.items()
        ),
        action=target.cast(pl.Int64),
        place=pl.when(~was_refused).then(place).cast(pl.Enum(list(PLACES))),
        outcome=pl.col("is_done")
        .replace_strict([True, False, None], PART_OUTCOMES, return_dtype=pl.String)
        .cast(pl.Enum(PART_OUTCOMES)),
    )
    return parts.sort("task", maintain_order=True).select(PART_COLUMNS)


def _graph_parts(system: System) -> pl.DataFrame:
    schema = pl.Schema({"class": pl.String, "number": pl.Int64, "part": pl.String, "cycles": pl.Float64})
    rows = [
        (system.class_names[kind], number, *part)
        for kind, graph in system.task_graphs.items()
        for number, part in enumerate(zip(graph.names, graph.cycles.tolist(), strict=True))
    ]
    parts = pl.DataFrame(rows, schema, orient="row")
    return parts.cast({"part": pl.Enum(parts["part"].unique(maintain_order=True))})


def drawn_parts(system: System, run: Run, tasks: pl.DataFrame) -> DrawnParts | None:
    """What is drawn of a run. Its timeline is of the median task done, among those with the most parts."""
    parts = part_table(system, run, tasks).filter(pl.col("part").is_not_null())
    if parts.is_empty():
        return None
    label = pl.concat_str(pl.col("class", "part").cast(pl.String), separator=": ", ignore_nulls=True)
    places = (
        parts.group_by("class", "part")
        .agg(((pl.col("place") == place).sum() / pl.len()).alias(place) for place in PLACES)
        .sort("class", "part")
        .with_columns(label=label if parts["class"].n_unique() > 1 else pl.col("part").cast(pl.String))
    )
    largest = parts.group_by("task").len().filter(pl.col("len") == pl.max("len"))
    alike = tasks.join(largest, on="task", how="semi").sort("delay_s", "task")
    done = alike.filter(outcome="done")
    task = (done if done.height else alike).row(done.height // 2, named=True)
    timeline = parts.filter(task=task["task"]).drop_nulls("place")
    return DrawnParts(places.head(DRAWN_PARTS), timeline.head(DRAWN_PARTS), task, places.height > DRAWN_PARTS)
