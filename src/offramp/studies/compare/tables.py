"""A comparison's detail as plain tables: its tasks, its sites' load and its map."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from offramp.studies.compare.parts import drawn_parts
from offramp.studies.compare.report import CURVE_POINTS, FirstSeed
from offramp.studies.coverage import map_sites
from offramp.studies.grid.points import Point, Run
from offramp.vehicular.episodes.replay import replay_frames
from offramp.vehicular.planning.positions import traffic_sample
from offramp.vehicular.policies.evaluation import FIGURES, Kept, simulate
from offramp.vehicular.policies.parsing import Policy
from offramp.vehicular.policies.watching import TASK_FIELDS
from offramp.vehicular.simulation.state import OUTCOMES
from offramp.vehicular.system.system import System, Window

REPLAY_FRAMES = 60
TRAFFIC_POINTS = 3_000
TASK_COLUMNS = (
    *("policy", "seed", "task", "vehicle", "time_s", "action", "site"),
    *("delay_s", "energy_j", "cost", "outcome"),
    *("train_seed", "size_mb", "cycles", "deadline_s", "class", "fraction", "power_dbm", "peer"),
    *("kind", "restarted", "rsu_energy_j", "battery_j"),
)
MAX_DRAWN_TASKS = 2_000_000  # for each policy, to bound memory; a longer run is drawn from its start


def task_table(point: Point, runs: Sequence[Run]) -> pl.DataFrame:
    """The tasks of runs that kept them."""
    system = point.system
    policy = pl.Enum([policy.label for policy in point.policies])
    kind_names: list[str | None] = [kind.name for kind in system.scenario.vehicle.kinds or ()] or [None]
    vehicles, sites, outcomes, classes, kinds = (
        pl.Series(names, dtype=pl.Enum(pl.Series(names, dtype=pl.String).drop_nulls()))
        for names in (
            system.vehicle_names,
            system.site_table["site"],
            OUTCOMES,
            system.class_names,
            kind_names,
        )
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
            task=pl.col("id"),
            action=pl.col("target").cast(pl.Int64),
            size_mb=pl.col("size_bits") / 8e6,
            deadline_s=pl.col("deadline_s").replace(math.inf, None),
            power_dbm=pl.when(pl.col("fraction") > 0).then("power_dbm"),
            peer=vehicles.gather(tasks["peer"].replace(-1, None)),
            kind=kinds.gather(tasks["kind"]),
            restarted=pl.col("is_restarted"),
            battery_j=pl.col("battery_j").replace(math.inf, None),
            **{"class": classes.gather(tasks["task_class"])},
        )
        frames.append(tasks.select(*TASK_COLUMNS, "x_m", "y_m"))
    return pl.concat(frames)


def first_seed(point: Point) -> FirstSeed:
    system, seed = point.system, point.runs["seed"][0]
    window = _drawn_window(system)
    losses, delays, parts = [], [], {}
    for policy in point.policies:
        run = _run_with_tasks(point, policy, seed, window)
        tasks = task_table(point, [run]).filter(pl.col("time_s") < _drawn_until_s(system))
        if system.task_graphs and (drawn := drawn_parts(system, run, tasks)):
            parts[policy.label] = drawn
        losses.append(
            tasks.select("policy", "outcome", "time_s", "x_m", "y_m").filter(pl.col("outcome") != "done")
        )
        if tasks.height:
            delays.append(_done_within(tasks).with_columns(policy=pl.lit(policy.label)))
    drawn_s = window.end_slot * system.scenario.slot_s
    return FirstSeed(
        seed=seed,
        losses=pl.concat(losses),
        delays=pl.concat(delays) if delays else pl.DataFrame(),
        sites=map_sites(system),
        positions=replay_frames(system, seed, REPLAY_FRAMES, drawn_s),
        traffic=traffic_sample(system, TRAFFIC_POINTS),
        end_s=system.start_s + drawn_s,
        is_whole=window == system.window,
        parts=parts,
    )


def tasks_to_draw(point: Point, seeds: int) -> Callable[[Policy, int, int], float | None]:
    """Which tasks `evaluate` must keep for `first_seed`: a user's code is never run again, unlike ours."""
    system, first = point.system, None
    if any(map(point.runs_users_code, point.policies)):
        runs = (simulate(system, "local", "equal", seed, _drawn_window(system)) for seed in range(seeds))
        first = next((seed for seed, run in enumerate(runs) if run["figures"][FIGURES.index("tasks")]), 0)
    until_s = _drawn_until_s(system)
    return lambda policy, run, seed: (
        until_s if (run, seed) == (0, first) and point.runs_users_code(policy) else None
    )


def _drawn_until_s(system: System) -> float:
    window = _drawn_window(system)
    return math.inf if window == system.window else system.start_s + window.end_slot * system.scenario.slot_s


def _drawn_window(system: System) -> Window:
    counted_from = int(system.scenario.warmup_s / system.scenario.slot_s)
    slots = math.ceil(
        system.window.end_slot * MAX_DRAWN_TASKS / (system.expected_tasks * system.parts_per_task)
    )
    return system.window._replace(end_slot=min(system.window.end_slot, counted_from + slots))


def _run_with_tasks(point: Point, policy: Policy, seed: int, window: Window) -> Run:
    """The run of the policy's first model, simulated again unless its tasks were kept."""
    run = next(run for run in point.results if (run.policy, run.seed) == (policy.label, seed))
    if "id" in run.arrays:
        return run
    parts = point.parts_of(policy, policy.deciders[0])
    arrays = parts.simulate(point.system, seed, window, kept=Kept(with_parts=bool(point.system.task_graphs)))
    return Run(policy.label, None, seed, arrays)


def _done_within(tasks: pl.DataFrame) -> pl.DataFrame:
    steps_s = np.linspace(0, tasks["delay_s"].to_numpy().max(), CURVE_POINTS)
    done = np.searchsorted(tasks["delay_s"].filter(tasks["outcome"] == "done").sort(), steps_s, side="right")
    return pl.DataFrame({"delay_s": steps_s, "done_share": done / tasks.height})


def site_load(point: Point) -> pl.DataFrame:
    """A row for each policy and site, with its `tasks` and the `busy_share` of its CPU."""
    busy_s = max(point.system.busy_and_vehicle_s[0], point.system.scenario.slot_s)
    frames = []
    for policy in point.policies:
        pooled = point.pooled[policy.label]
        load = {
            "site": point.system.site_table["site"],
            "tasks": pooled.site_tasks,
            "busy_share": np.minimum(1, pooled.site_busy_s / busy_s),
        }
        frames.append(pl.DataFrame(load).with_columns(policy=pl.lit(policy.label)))
    return pl.concat(frames)
