"""Run one decider on one seed, and sum up what came of it."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offramp.errors import InputError
from offramp.learning.model import Model
from offramp.vehicular import user_code
from offramp.vehicular.episode import Allocator, Episode
from offramp.vehicular.records import COLUMNS, COMPUTE, DOWNLOAD, FEATURES, IN_CLOUD, OUTCOMES, UPLOAD
from offramp.vehicular.scene import Scene, Window

Arrays = dict[str, NDArray[Any]]
Decide = Callable[[NDArray[np.float64]], NDArray[np.int64]]

# Means per task, and then what is not.
MEANS = (
    *("cost", "delay_s", "energy_j", "loss_rate", "waiting_s", "upload_s", "compute_s", "download_s"),
    *(f"lost_{outcome}" for outcome in OUTCOMES[1:]),
)
FIGURES = (*MEANS, "tasks", "seconds", "vehicles_within_energy", "vehicles_within_loss")
TASK_FIELDS = (
    "id",
    "vehicle",
    "time_s",
    "action",
    "site",
    "delay_s",
    "energy_j",
    "cost",
    "outcome",
    "x_m",
    "y_m",
)


def simulate(
    scene: Scene,
    decider: Any,
    allocator: Allocator,
    seed: int,
    window: Window | None = None,
    keeps_tasks: bool = False,
) -> Arrays:
    """`figures` in FIGURES' order, `site_tasks`, `site_busy_s`, and the tasks' TASK_FIELDS if kept."""
    _compile(scene)
    start = time.perf_counter()
    rule = decider if isinstance(decider, str) else None
    extended = not isinstance(decider, Model) or decider.features != FEATURES
    episode = Episode(
        scene,
        seed,
        allocator,
        rule=rule,
        extended=extended and not rule,
        keeps_log=keeps_tasks,
        window=window,
    )
    decide = None if rule else _deciding(decider, scene, seed)
    count, observations = episode.advance(), episode.observations
    while decide and count:
        count = episode.advance(decide(observations[:count]))
    seconds = time.perf_counter() - start
    arrays = {
        "figures": _figures(episode, seconds, scene.scenario.limits.loss_rate),
        "site_tasks": episode.sites["tasks"],
        "site_busy_s": episode.sites["busy_s"],
    }
    if keeps_tasks:
        tasks = episode.ended_tasks()
        order = np.argsort(tasks["id"])
        arrays |= {name: tasks[name][order] for name in TASK_FIELDS}
    return arrays


_is_compiled = False


def _compile(scene: Scene) -> None:
    """So that `seconds` never holds compiling, or loading compiled code."""
    global _is_compiled
    if not _is_compiled:
        _is_compiled = Episode(scene, 0, "equal", window=Window(0, 0, 0.0)).advance() == 0


def _deciding(decider: Any, scene: Scene, seed: int) -> Decide:
    action_count = scene.action_count
    if isinstance(decider, Model):
        if decider.action_count > action_count:
            raise InputError("the model was trained with the cloud as an action: set cloud.offered = true")
        places = [COLUMNS.index(name) for name in decider.features]
        columns = slice(len(places)) if places == list(range(len(places))) else np.array(places)
        return lambda rows: decider.act(rows[:, columns])
    if hasattr(decider, "reset"):
        user_code.call("policy", decider.reset, seed)
    who = f"policy {user_code.name_of(decider)}"

    def decide(rows: NDArray[np.float64]) -> NDArray[np.int64]:
        answer = user_code.call("policy", decider, user_code.Tasks(rows.copy()))  # theirs to keep
        return user_code.checked_actions(who, answer, len(rows), action_count)

    return decide


def _figures(episode: Episode, seconds: float, max_loss_rate: float | None) -> NDArray[np.float64]:
    totals, vehicles = episode.totals[0], episode.vehicles
    count, stage_s, lost = int(totals["tasks"]), totals["stage_s"].tolist(), totals["outcomes"][1:].tolist()
    stages_s = stage_s[UPLOAD], stage_s[COMPUTE] + stage_s[IN_CLOUD], stage_s[DOWNLOAD]
    waiting_s = max(0.0, totals["delay_s"] - sum(stages_s))
    sums = totals["cost"], totals["delay_s"], totals["energy_j"], sum(lost), waiting_s, *stages_s, *lost
    if count == 0:
        return np.zeros(len(FIGURES))
    over_energy = np.count_nonzero(vehicles["tasks_over_energy"])
    allowed = 1.0 if max_loss_rate is None else max_loss_rate
    over_loss = np.count_nonzero(vehicles["lost_tasks"] > allowed * vehicles["tasks"] + 1e-9)
    with_tasks = np.count_nonzero(vehicles["tasks"])
    within = 1 - over_energy / with_tasks, 1 - over_loss / with_tasks
    return np.array([*(total / count for total in sums), count, seconds, *within])
