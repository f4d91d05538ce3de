"""Whole runs of a rule or a model during training, judged by the cost that is trained on."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from offramp.learning.model import Model
from offramp.vehicular.episodes.ended import apply_cost
from offramp.vehicular.episodes.user_code import name_of
from offramp.vehicular.policies.bundle import Bundle, Parts
from offramp.vehicular.policies.evaluation import setup_for
from offramp.vehicular.system.system import System, Window
from offramp.vehicular.training.batch import new_episode
from offramp.vehicular.training.windows import episode_slots, random_windows, tasks_per_slot
from offramp.vehicular.world.draws import TRAINING_SEEDS

EVALUATION_TASKS = 2_400


def trained_with(parts: Parts) -> dict[str, str]:
    """The names of the allocator, and of any cost and channel of the user's, for a model's notes."""
    named = parts._asdict().items()
    return {role: name_of(part) for role, part in named if role != "decider" and part is not None}


class Conversion(NamedTuple):
    """A linear map of a user's cost to the built-in cost's mean and spread, for which learners are tuned.

    That changes no ranking of policies. `harm` is what it rises by, where delay and loss raise the built-in
    cost by 1: it prices the estimates of what a task does to others.
    """

    factor: float = 1.0
    offset: float = 0.0
    harm: float = 1.0

    def of(self, costs: Any) -> Any:
        return self.factor * costs + self.offset

    def back(self, costs: Any) -> Any:
        return (costs - self.offset) / self.factor


class Trials:
    """The runs that judge a policy in training. All algorithms and seeds share them, so curves compare."""

    def __init__(self, system: System, parts: Parts) -> None:
        self._system, self._bundle = system, Bundle(parts)
        slots_needed, most = math.ceil(EVALUATION_TASKS / tasks_per_slot(system)), episode_slots(system)
        slots = min(most, max(slots_needed, most // 5))
        draw, count = random_windows(system, slots, np.random.default_rng(0)), math.ceil(slots_needed / slots)
        self._runs = [(TRAINING_SEEDS + number, draw()) for number in range(min(8, count))]

    def mean_cost(self, decider: Model | str) -> float:
        costs = np.concatenate([self.run(decider, *run)[1] for run in self._runs])
        return float(costs.sum() / max(1, len(costs)))

    def usual_cost(self) -> float:
        """`marginal`'s mean, at the built-in cost."""
        costs = np.concatenate([self.run("marginal", *run)[0]["cost"] for run in self._runs])
        return float(costs.sum() / max(1, len(costs)))

    def run(self, decider: Model | str, seed: int, window: Window) -> tuple[NDArray[Any], NDArray[Any]]:
        """One run's log, and each task's cost: the user's, if there is one."""
        system, parts = self._system, self._bundle.copy()
        episode = new_episode(
            system, seed, parts, setup_for(system, decider)._replace(keeps_log=True), window
        )
        episode.advance()
        log = priced = episode.ended_tasks()
        if parts.cost is not None:
            apply_cost(parts.cost, system, priced := log.copy())
        return log, priced["cost"]

    def conversion(self) -> Conversion:
        """The conversion, fitted to the tasks of a good rule and a bad one, between which a learner moves."""
        runs = [self.run(rule, *run) for rule in ("marginal", "random") for run in self._runs]
        log, own = (np.concatenate(arrays) for arrays in zip(*runs, strict=True))
        if not (len(own) and own.std() > 0):
            return Conversion(harm=0.0)
        factor = (log["cost"].std() or 1.0) / own.std()
        energies = log["energy_j"] * self._system.classes["weight"][log["task_class"]]
        slope = np.linalg.lstsq(np.column_stack([log["cost"], energies, np.ones(len(own))]), own)[0][0]
        return Conversion(factor, log["cost"].mean() - factor * own.mean(), max(0.0, factor * slope))
