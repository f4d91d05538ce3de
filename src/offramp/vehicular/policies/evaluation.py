"""Run one decider on one seed, and sum up what came of it."""

import math
import time
from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np
from numba.extending import is_jitted
from numpy.typing import NDArray

from offramp.errors import InputError
from offramp.learning.model import Model
from offramp.vehicular.deciding.features import FEATURES
from offramp.vehicular.deciding.rules import RULES
from offramp.vehicular.episodes import user_code
from offramp.vehicular.episodes.answers import write_answer
from offramp.vehicular.episodes.blank import Setup, blank_state
from offramp.vehicular.episodes.codes import ASK, NATIVE, NETWORK
from offramp.vehicular.episodes.ended import Cost
from offramp.vehicular.episodes.episode import MAX_BATCH, Episode, load_kernels
from offramp.vehicular.episodes.moves import check_fit
from offramp.vehicular.episodes.own_allocator import Allocator, native_allocators
from offramp.vehicular.episodes.own_channel import Channel
from offramp.vehicular.policies.metrics import Metrics, measure
from offramp.vehicular.policies.native import native_policy, seed_numba
from offramp.vehicular.policies.own_functions import keeps_no_state
from offramp.vehicular.policies.watching import Arrays, WatchedEpisode, log_room
from offramp.vehicular.simulation.state import ACCOUNTS, EVERYTHING, OUTCOMES, PAPERS
from offramp.vehicular.system.system import System, Window

# Means per task, and then what is not.
MEANS = (
    *("cost", "delay_s", "energy_j", "loss_rate", "waiting_s", *ACCOUNTS, "after_loss_s"),
    *(f"lost_{outcome}" for outcome in OUTCOMES[1:]),
    *("restart_rate", "rsu_energy_j"),
)
CLASS_FIGURES = (*MEANS, "done_delay_s", "tasks")
FIGURES = (*CLASS_FIGURES, "fairness", "seconds", "vehicles_within_energy", "vehicles_within_loss")


class Kept(NamedTuple):
    """Which tasks a run returns one by one."""

    until_s: float = math.inf  # those that arose before then
    with_parts: bool = False


class OwnFunctions(NamedTuple):
    """What a user gives a run, beside a policy and an allocator."""

    cost: Cost | None = None
    channel: Channel | None = None
    metrics: Metrics | None = None


ALL_TASKS, BUILT_IN = Kept(), OwnFunctions()


def simulate(
    system: System,
    decider: Any,
    allocator: Allocator,
    seed: int,
    window: Window | None = None,
    kept: Kept | None = None,
    own: OwnFunctions = BUILT_IN,
) -> Arrays:
    """What came of one run.

    | Array | Holds |
    |---|---|
    | `figures` | FIGURES. `done_delay_s` is NaN if no task was done |
    | `class_figures` | CLASS_FIGURES for each of the system's classes |
    | `metrics` | The value of each, if there are any |
    | `site_tasks`, `site_busy_s` | For each site; the time is that of an average core |
    | `delay_bins`, `delay_tasks`, `delay_means_s` | The filled bins of finished tasks' delays |
    | TASK_FIELDS | For each task that is `kept` |
    | `part_` and PART_FIELDS | For each part of those tasks, if the parts are kept too |
    """
    (cost, channel, metrics), has_ended = own, hasattr(decider, "ended")
    if has_ended and is_jitted(decider):
        raise InputError(
            f"policy {user_code.name_of(decider)} has `ended`, which needs it without numba.njit"
        )
    is_watched = has_ended or cost is not None
    setup = setup_for(system, decider)._replace(
        keeps_log=kept is not None or is_watched or bool(metrics),
        logged_at_once=log_room(system),
        keeps_parts=kept is not None and kept.with_parts,
        keeps_delays=True,
        logs_warmup=is_watched,
        has_channel=channel is not None,
    )
    load_kernels()  # so that `seconds` holds no compiling
    native_allocators(allocator)
    blank_state(system, allocator, setup)  # nor what all seeds share
    users = [
        part for part in (decider, allocator, cost, channel, *(metrics or {}).values()) if callable(part)
    ]
    if users:  # plain Python may call compiled helpers
        seed_numba(seed % 2**32)
    start = time.perf_counter()
    episode = WatchedEpisode(system, seed, allocator, setup, window, channel=channel)
    episode.cost, episode.policy, episode.keeps_rows = cost, decider if has_ended else None, bool(metrics)
    episode.kept_until_s = kept.until_s if kept else None
    episode.decider_name = f"policy {user_code.name_of(decider)}"
    with user_code.seeded_globals(seed) if users else nullcontext():
        reset_parts(seed, policy=decider, allocator=allocator, cost=cost, channel=channel)
        if setup.rule == ASK:
            _run_with_function(system, episode, decider)
        else:
            episode.advance()
        episode.finish()
        arrays = _summed_up(system, episode, time.perf_counter() - start)
        if metrics:
            arrays["metrics"] = np.array([*measure(metrics, system, episode.counted_rows()).values()])
    return arrays | episode.kept_tasks() if kept else arrays


def reset_parts(seed: int, **parts: Any) -> None:
    """Call `reset` on each part that has one, once, even if it has several roles."""
    for role, part in {id(part): (role, part) for role, part in parts.items()}.values():
        if hasattr(part, "reset"):
            user_code.call(f"{role} {user_code.name_of(part)}'s", part.reset, seed)


def setup_for(system: System, decider: Any) -> Setup:
    if isinstance(decider, str):
        return Setup(list(RULES).index(decider), RULES[decider].feature_set)
    if is_jitted(decider):
        native = native_policy(decider, system.target_count, system if system.own_columns.names else None)
        return Setup(NATIVE, native.feature_set, native_policy=native.entry.address)
    if not isinstance(decider, Model):
        return Setup(ASK, EVERYTHING, batch=MAX_BATCH if system.has_batches else 1)
    check_fit(decider, system)
    feature_set = PAPERS if set(decider.features) <= set(FEATURES) and not decider.masked else EVERYTHING
    return Setup(
        NETWORK, feature_set, decider, keeps_leavers_local=decider.notes.get("keeps_leavers_local", False)
    )


def _run_with_function(system: System, episode: WatchedEpisode, policy: Any) -> None:
    # A cost may share state with the policy. One that cannot is asked for many tasks at once.
    is_prompt = episode.policy is not None or not (episode.cost is None or keeps_no_state(episode.cost))
    layout = user_code.Layout(system)
    is_plain = True  # no fraction or power has been written
    while count := episode.advance():
        if is_prompt:
            episode.pass_on_ended()
        # A copy, which is theirs to keep.
        answer = user_code.call(
            "policy", policy, user_code.WaitingTasks(episode.observations[:count].copy(), layout)
        )
        if (
            is_plain
            and type(answer) is np.ndarray
            and answer.shape == (count,)
            and answer.dtype.kind in "biuf"
        ):
            episode.targets[:count] = answer
        else:
            write_answer(episode.decider_name, answer, episode.state, count, system.target_count)
            is_plain = False


def _jains_index(costs: NDArray[np.float64]) -> float:
    """Jain's index of fairness. It is NaN for a user's costs of both signs, which would cancel."""
    if costs.min() < 0 < costs.max():
        return np.nan
    return costs.sum() ** 2 / (len(costs) * (costs @ costs)) if costs.any() else 1.0


def _summed_up(system: System, episode: Episode, seconds: float) -> Arrays:
    state = episode.state
    totals, vehicles, sites, delays = state["totals"], state["vehicles"], state["sites"], state["delays"]
    by_class = np.array([_class_figures(row) for row in totals])
    overall = (
        {name: totals[name].sum(axis=0) for name in totals.dtype.names} if len(totals) > 1 else totals[0]
    )
    vehicles = vehicles[["tasks", "lost_tasks", "tasks_over_energy", "cost"]][vehicles["tasks"] > 0]
    fairness = within_energy = within_loss = 1.0
    if len(vehicles):
        costs, allowed = vehicles["cost"] / vehicles["tasks"], system.scenario.limits.loss_rate
        fairness = _jains_index(costs)
        within_energy -= np.count_nonzero(vehicles["tasks_over_energy"]) / len(vehicles)
        if allowed is not None:
            is_over = vehicles["lost_tasks"] > allowed * vehicles["tasks"] + 1e-9
            within_loss -= np.count_nonzero(is_over) / len(vehicles)
    bins = delays["tasks"].nonzero()[0]
    return {
        "figures": np.array([*_class_figures(overall), fairness, seconds, within_energy, within_loss]),
        "class_figures": by_class,
        "site_tasks": sites["tasks"].copy(),
        "site_busy_s": state["queues"]["busy_s"][sites["cpu"]] / sites["cores"],
        "delay_bins": bins.astype(np.uint16),
        "delay_tasks": delays["tasks"][bins].astype(np.uint32),
        "delay_means_s": (delays["delay_s"][bins] / delays["tasks"][bins]).astype(np.float32),
    }


def _class_figures(totals: Any) -> list[float]:
    """CLASS_FIGURES from a row of `Totals`, or from the sums of its fields."""
    (done, *lost), stages_s, delay_s = (
        totals["outcomes"].tolist(),
        totals["stage_s"].tolist(),
        totals["delay_s"],
    )
    rest_s = delay_s - sum(stages_s) - totals["after_loss_s"]
    waiting_s = rest_s if rest_s > 1e-9 * delay_s else 0.0  # less is only the sums' rounding
    sums = [totals["cost"], delay_s, totals["energy_j"], sum(lost), waiting_s, *stages_s]
    sums += [totals["after_loss_s"], *lost, totals["restarts"], totals["rsu_energy_j"]]
    tasks, done_delay_s = int(totals["tasks"]), totals["done_delay_s"] / done if done else math.nan
    return [*(total / max(1, tasks) for total in sums), done_delay_s, tasks]
