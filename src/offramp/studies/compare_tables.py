"""A comparison's detail as plain tables: its tasks, its sites' load and its map."""

import math
from collections.abc import Sequence

import numpy as np
import polars as pl

from offramp.studies.grid import Point, Run
from offramp.studies.summaries import learning_curves
from offramp.vehicular.evaluation import TASK_FIELDS, simulate
from offramp.vehicular.positions import replay_frames, traffic_sample
from offramp.vehicular.records import OUTCOMES
from offramp.vehicular.scene import Scene

REPLAY_FRAMES = 30
TRAFFIC_POINTS = 3_000
MAX_DRAWN_TASKS = 300_000  # for each policy; a longer run is drawn from its start


def task_table(point: Point, runs: Sequence[Run]) -> pl.DataFrame:
    """The tasks of runs that kept them."""
    scene = point.scene
    policy = pl.Enum([policy.label for policy in point.policies])
    vehicles, sites, outcomes = (
        pl.Series(names, dtype=pl.Enum(names))
        for names in (scene.vehicle_names, scene.site_table["site"], OUTCOMES)
    )
    frames = []
    for run in runs:
        tasks = pl.DataFrame({name: run.arrays[name] for name in TASK_FIELDS})
        tasks = tasks.with_columns(
            policy=pl.lit(run.policy, policy),
            seed=pl.lit(run.seed),
            train_seed=pl.lit(run.train_seed, pl.Int32),
            time_s=pl.col("time_s").round(9),
            vehicle=vehicles.gather(tasks["vehicle"]),
            site=sites.gather(tasks["site"].replace(-1, None)),
            outcome=outcomes.gather(tasks["outcome"]),
        )
        frames.append(tasks.select("policy", "seed", *TASK_FIELDS, "train_seed").rename({"id": "task"}))
    return pl.concat(frames)


def map_sites(scene: Scene) -> pl.DataFrame:
    return scene.site_table.select("site", "x_m", "y_m").with_columns(
        range_m=scene.sites[0]["range_m"].copy()
    )


def report_tables(point: Point) -> dict[str, pl.DataFrame]:
    scene, seed = point.scene, point.runs["seed"][0]
    return {
        "tasks": task_table(point, _first_runs(point, seed)),
        "sites": map_sites(scene),
        "site_load": _site_load(point),
        "curves": learning_curves(point.policies),
        "positions": replay_frames(scene, seed, REPLAY_FRAMES),
        "traffic": traffic_sample(scene, TRAFFIC_POINTS),
    }


def _first_runs(point: Point, seed: int) -> list[Run]:
    """Each policy's run on one seed with its tasks, simulated again unless they were kept."""
    kept = [run for run in point.results if run.seed == seed and not run.train_seed and "id" in run.arrays]
    if kept:
        return kept
    scene = point.scene
    counted_from = int(scene.scenario.warmup_s / scene.scenario.slot_s)
    slots = math.ceil(scene.window.end_slot * MAX_DRAWN_TASKS / scene.expected_tasks)
    window = scene.window._replace(end_slot=min(scene.window.end_slot, counted_from + slots))
    runs = []
    for policy in point.policies:
        decider, allocator = policy.deciders[0], point.allocator_of(policy)
        arrays = simulate(scene, decider, allocator, seed, window, keeps_tasks=True)
        runs.append(Run(policy.label, None, seed, arrays))
    return runs


def _site_load(point: Point) -> pl.DataFrame:
    busy_s = max(point.scene.busy_and_vehicle_s[0], point.scene.scenario.slot_s)
    frames = []
    for policy in point.policies:
        own = [run.arrays for run in point.results if run.policy == policy.label]
        tasks, cpu_s = (
            np.mean([arrays[name] for arrays in own], axis=0) for name in ("site_tasks", "site_busy_s")
        )
        load = {
            "site": point.scene.site_table["site"],
            "tasks": tasks,
            "busy_share": np.minimum(1, cpu_s / busy_s),
        }
        frames.append(pl.DataFrame(load).with_columns(policy=pl.lit(policy.label)))
    return pl.concat(frames)
