"""An episode whose ended tasks go to a user's cost and policy, the metrics and the tables."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from offramp.vehicular.episodes import user_code
from offramp.vehicular.episodes.ended import LOG_ROW, Cost, apply_cost, ended_tasks
from offramp.vehicular.episodes.episode import Episode
from offramp.vehicular.system.system import System

Arrays = dict[str, NDArray[Any]]

TASK_FIELDS = (
    *("id", "vehicle", "time_s", "target", "site", "delay_s", "energy_j", "cost", "outcome", "x_m", "y_m"),
    *("size_bits", "cycles", "deadline_s", "task_class", "fraction", "power_dbm", "peer"),
    *("kind", "is_restarted", "rsu_energy_j", "battery_j"),
)
PART_FIELDS = (
    *("id", "vehicle", "task_class", "number", "target", "site", "peer", "cycles", "decided_s", "arrived_s"),
    *("computed_s", "ended_s", "compute_s", "energy_j", "is_done"),
)
LOGGED_AT_ONCE = 4_000


def log_room(system: System) -> int:
    """The log's first size, for a `Setup`. Growing it takes as long as a thousand tasks do."""
    return int(min(1.5 * system.expected_tasks, LOGGED_AT_ONCE))


class WatchedEpisode(Episode):
    """An episode that passes on its ended tasks. It empties a long log, so unwanted ones take no memory."""

    cost: Cost | None = None
    policy: Any = None  # if it has `ended`
    kept_until_s: float | None = None  # the tasks that arose before then are kept for `kept_tasks`
    keeps_rows = False  # for `counted_rows`

    def __init__(self, system: System, *arguments: Any, **keywords: Any) -> None:
        super().__init__(system, *arguments, **keywords)
        self._system = system
        self._kept: list[Arrays] = []
        self._rows: list[bytes] = []
        self._class_costs = np.zeros(len(system.classes))
        self._vehicle_costs = np.zeros(len(system.vehicle_names))

    def pass_on_ended(self) -> None:
        if self._log_count[0]:
            self._empty_log()

    def finish(self) -> None:
        """Pass on the last tasks, once it is over. The state's sums then hold any cost of the user's."""
        self._empty_log()
        if self.cost is not None:
            self.state["totals"]["cost"] = self._class_costs
            self.state["vehicles"]["cost"] = self._vehicle_costs

    def counted_rows(self) -> NDArray[Any]:
        """The whole log, but for the warm-up."""
        return np.frombuffer(b"".join(self._rows), LOG_ROW)

    def kept_tasks(self) -> Arrays:
        """TASK_FIELDS in the order of the ids, and any parts, each task's in the order of their decisions."""
        kept = {name: np.concatenate([own[name] for own in self._kept]) for name in self._kept[0]}
        order = np.argsort(kept["id"])
        parts_order = np.argsort(-kept.get("part_id", order[:0]), kind="stable")[::-1]
        return {name: own[order if name in TASK_FIELDS else parts_order] for name, own in kept.items()}

    def _grow(self) -> None:
        if max(self.state["log_count"], self.state["part_log_count"]) >= LOGGED_AT_ONCE:
            self._empty_log()
        else:
            super()._grow()

    def _empty_log(self) -> None:
        tasks = self.ended_tasks()
        if self.cost is not None:
            apply_cost(self.cost, self._system, tasks)
            costs = tasks["cost"] * tasks["is_counted"]
            np.add.at(self._class_costs, tasks["task_class"], costs)
            np.add.at(self._vehicle_costs, tasks["vehicle"], costs)
        if self.policy is not None and len(tasks):
            who = f"policy {user_code.name_of(self.policy)}'s"
            user_code.call(who, self.policy.ended, ended_tasks(self._system, tasks))
        if self.keeps_rows:
            self._rows.append(tasks[tasks["is_counted"]].tobytes())
        if self.kept_until_s is not None:
            self._keep(tasks)

    def _keep(self, tasks: NDArray[Any]) -> None:
        is_kept = tasks["is_counted"] & (tasks["time_s"] < self.kept_until_s)
        kept = {name: tasks[name][is_kept] for name in TASK_FIELDS}
        if self.state.sizes["part_log"]:
            parts = self.ended_parts()
            is_kept = np.isin(parts["id"], kept["id"])
            kept |= {f"part_{name}": parts[name][is_kept] for name in PART_FIELDS}
        self._kept.append(kept)
