"""A proved lower bound on any policy's cost, which counts congestion by putting prices on time."""

import math
from typing import Any

import numpy as np

from offramp.structs.block import Block
from offramp.structs.layout import NONE
from offramp.vehicular.episodes.blank import Setup
from offramp.vehicular.episodes.bound.prices import Stepping, raised_bound, with_bins
from offramp.vehicular.episodes.bound.schedules import total_cost
from offramp.vehicular.episodes.bound.survey import relaxations
from offramp.vehicular.episodes.episode import Episode
from offramp.vehicular.system.system import System

FULL_STEPS, LEAST_STEPS = 60, 10
TASK_STEPS = 900_000  # the most for all seeds together, which take under a second
USUAL_SEEDS = 10
TARGETS_PER_TASK = 3  # so many further RSUs or peers take as long again
HORIZON, HORIZON_WITHOUT_PRICES = 30.0, 1.5
BATCH_TASKS, BATCH_TASKS_PER_VEHICLE = 30_000, 10  # each batch has all the capacity, so memory stays small
STEPPING = Stepping()


def price_steps(system: System, seeds: float = USUAL_SEEDS) -> int:
    """How often the prices are improved: less often in a large study, and never in a very large one."""
    offload = system.scenario.offload
    tasks = system.expected_tasks * (1 + (offload.rsus - 1 + offload.peers) / TARGETS_PER_TASK)
    steps = min(FULL_STEPS, int(TASK_STEPS / max(1.0, tasks * seeds)))
    return steps if steps >= LEAST_STEPS else 0


def least_cost(
    system: System, seed: int, steps: int | None = None, stepping: Stepping = STEPPING
) -> tuple[float, int, int]:
    """The least total cost of a seed's counted tasks, how many they are, and how many arise out of range.

    Where the cloud is not offered, only the rule `cloud` uses it, and for every task. That rule then has a
    bound of its own, and the lower of the two counts.
    """
    steps = price_steps(system) if steps is None else steps
    state, physics = Episode(system, seed, "equal", Setup()).state, system.physics[0]
    cores = state["queues"]["cores"].copy()
    batch = max(BATCH_TASKS, BATCH_TASKS_PER_VEHICLE * len(system.vehicle_names))
    offered, all_in_cloud, tasks, uncovered = 0.0, 0.0, 0, 0
    for relaxed in relaxations(state, HORIZON if steps else HORIZON_WITHOUT_PRICES, batch):
        jobs, routes = relaxed["jobs"][: relaxed["job_count"]], relaxed["routes"][: relaxed["route_count"]]
        tasks, uncovered = tasks + len(jobs), uncovered + int(relaxed["uncovered"])
        relaxed["splits"], routes["is_open"] = (
            physics["offers_split"],
            physics["offers_cloud"] | ~routes["is_cloud"],
        )
        offered += _bound(relaxed, cores, steps, stepping)
        if not physics["offers_cloud"]:
            may_restart = np.repeat(jobs["may_restart"], jobs["end_route"] - jobs["first_route"])
            relaxed["splits"], routes["is_open"] = (
                False,
                routes["is_cloud"] | ((routes["link"] == NONE) & may_restart),
            )
            all_in_cloud += _bound(relaxed, cores, steps, stepping, offered - all_in_cloud)
    return offered if physics["offers_cloud"] else min(offered, all_in_cloud), tasks, uncovered


def _bound(relaxed: Block, cores: Any, steps: int, stepping: Stepping, enough: float = math.inf) -> float:
    lone = total_cost(relaxed.address, False)
    if steps == 0 or lone >= enough or relaxed["route_count"] == 0:
        return lone
    return max(lone, raised_bound(*with_bins(relaxed, cores, stepping), steps, stepping, enough))
