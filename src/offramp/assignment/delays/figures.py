"""Each device's delays under a plan, over many start-ups."""

import numpy as np
import polars as pl

from offramp.assignment.delays.scene import Scene
from offramp.assignment.delays.simulation import Counted, Simulation
from offramp.assignment.delays.verification import Verifier, overloaded
from offramp.assignment.model.floor import CPU, GPU, SEND
from offramp.assignment.model.problem import UNASSIGNED

TASKS_OF_EACH, FEWEST_TASKS = 2_000, 5  # wanted of each device, for its percentile; and given to the rarest
START_UPS_SEEN = 400
FEWEST_IN_A_SCENE, MOST_IN_A_SCENE, MOST_IN_ALL = 2e4, 1.5e6, 4e6  # tasks
WINDOW = 6  # in warm-ups
STAGE_COLUMNS = {"sending_s": SEND, "cpu_s": CPU, "gpu_s": GPU}


def delays_of(verifier: Verifier, hosts: np.ndarray) -> pl.DataFrame:
    """A row for each device on its entry in `hosts`, with the mean time of each stage.

    An unassigned one has nulls. One behind a backlog that grows for ever is never on time, and has no delay.
    """
    floor, parts = verifier.floor, list(verifier.joined_parts(hosts))
    stuck = np.concatenate(
        [hosts[:0], *(part.devices[overloaded(part.scene)[: len(part.devices)]] for part in parts)]
    )
    if len(stuck):
        hosts = np.where(np.isin(np.arange(len(hosts)), stuck), UNASSIGNED, hosts)
        parts = list(verifier.joined_parts(hosts))
    scenes = {part.scene.key: part.scene for part in parts}
    most = np.clip(MOST_IN_ALL / (len(scenes) or 1), FEWEST_IN_A_SCENE, MOST_IN_A_SCENE)
    found = {key: _figures(scene, verifier, most) for key, scene in scenes.items()}
    names = ["mean_delay_s", "p99_delay_s", "on_time", "slack_s", *STAGE_COLUMNS]
    figures = np.full((len(hosts), len(names)), np.nan)
    for scene, devices, servers in parts:
        figures[devices] = found[scene.key]
        figures[devices, :2] += floor.route(servers, devices).latency_s[:, None]
    figures[stuck, names.index("on_time")] = 0
    frame = pl.DataFrame(np.where(np.isfinite(figures), figures, np.nan), names, orient="row").fill_nan(None)
    return frame if floor.sources["amount"][:, GPU].any() else frame.drop("gpu_s")


def _figures(scene: Scene, verifier: Verifier, most_tasks: float) -> np.ndarray:
    simulation = Simulation(scene, np.random.default_rng([verifier.seed, *scene.key]))
    has_phases, rate_hz = scene.clock_count > 1, simulation.rate_hz[: scene.judged]
    window_s = simulation.window_s(2 if has_phases else WINDOW)
    per_run, rarest_hz = simulation.tasks_in(window_s), rate_hz[rate_hz > 0].min(initial=np.inf)
    runs = max(
        TASKS_OF_EACH / (rarest_hz * window_s), START_UPS_SEEN * has_phases, FEWEST_IN_A_SCENE / per_run
    )
    runs = 1 if simulation.repeats and not has_phases else max(int(min(runs, most_tasks / per_run)), 1)
    frames = [*map(_frame, simulation.runs(simulation.start_ups(runs), window_s))]
    seen = np.bincount(pl.concat(frames)["source"], minlength=scene.judged)
    for rare in np.flatnonzero(seen < (1 if simulation.repeats else FEWEST_TASKS)).tolist():
        frames += map(_frame, simulation.runs_around(simulation.start_ups(FEWEST_TASKS), rare))
    delay = pl.col("delay_s")
    figures = (
        pl.concat(frames)
        .group_by("source")
        .agg(
            delay.mean().alias("mean"),
            delay.quantile(0.99).alias("p99"),
            1 - pl.mean("late"),
            delay.quantile(verifier.on_time),
            *map(pl.mean, STAGE_COLUMNS),
        )
    )
    values = figures.sort("source").drop("source").to_numpy(writable=True)
    values[:, 3] = scene.allowed_s - values[:, 3]
    evidence = verifier.best_evidence(scene)
    if evidence and not has_phases and evidence.tasks > simulation.tasks:  # a close call took longer
        values[:, 2] = 1 - evidence.typical.missed
    return values.round(12)  # polars sums in an order that differs from run to run


def _frame(tasks: Counted) -> pl.DataFrame:
    stages = {name: tasks.stage_s[:, stage] for name, stage in STAGE_COLUMNS.items()}
    return pl.DataFrame({"source": tasks.source, "delay_s": tasks.delay_s, "late": tasks.late, **stages})
