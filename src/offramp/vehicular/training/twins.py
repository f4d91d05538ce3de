"""Runs that meet the same tasks, and differ only in how chance settles their close decisions.

What a decision did shows in how the tasks around it fared, against the same tasks in the run's twins.
The decisions on a graph's parts each get their task's credit.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from offramp.compiled import kernel, kernel_with
from offramp.learning.choices import Choices, Scorers
from offramp.vehicular.deciding.features import column_of
from offramp.vehicular.deciding.rows import target_in
from offramp.vehicular.episodes.blank import Setup
from offramp.vehicular.policies.bundle import Parts
from offramp.vehicular.simulation.state import UNFROZEN, state_at
from offramp.vehicular.system.system import System
from offramp.vehicular.training.batch import Copies
from offramp.vehicular.training.views import features_of_a_target, features_of_task
from offramp.vehicular.training.windows import TrainingEpisodes

TASKS_AT_ONCE, MOST_TWINS, MOST_FAMILIES = 64_000, 8, 4
HORIZON = 1.0  # in deadlines: a task that arises x of these after a decision counts (1 + x) / exp(x)
UNTRIED_GAP = 5.0  # in temperatures; a target that is so far behind the best is not tried
STEPS_PER_READING = 16  # of the logs
_ENDED = np.dtype([(name, np.float64) for name in ("cost", "time_s", "ended_s")] + [("site", np.int64)])


class Inputs(NamedTuple):
    """What a target's scorer reads: the task's features, and its own."""

    common: tuple[str, ...]
    own: tuple[str, ...]

    @classmethod
    def of(cls, system: System) -> "Inputs":
        own = tuple(name for name in features_of_a_target(system) if name != "target_allowed")
        return cls(features_of_task(system), own)

    def of_all(self, targets: Sequence[int]) -> tuple[str, ...]:
        return (*self.common, *(f"{name}_{target}" for target in targets for name in self.own))


class _Explorer(NamedTuple):
    """A policy that draws each target with a chance that falls with its scorer's cost."""

    targets: Any
    columns: Any  # of an observation: the common features, and then each target's own
    common: int  # how many are common
    scorers: Scorers
    temperature: float


class Twins:
    """Families of twin runs, side by side. Each run makes one decision a step."""

    def __init__(
        self,
        system: System,
        parts: Parts,
        targets: Sequence[int],
        source: TrainingEpisodes,
        run_tasks: float,
        random: np.random.Generator,
    ) -> None:
        self._source, self._random, self._targets = source, random, np.array(targets)
        self._size = int(np.clip(TASKS_AT_ONCE // run_tasks, 2, MOST_TWINS))
        self.count = self._size * int(np.clip(TASKS_AT_ONCE // (self._size * run_tasks), 1, MOST_FAMILIES))
        self._runs = Copies(self.count, parts, Setup(feature_set=UNFROZEN, keeps_log=True))
        self._inputs = Inputs.of(system)
        self._columns = np.array(list(map(column_of, self._inputs.of_all(targets))))
        self._horizon_s, self._neighbours = HORIZON * system.usual_deadline_s, _neighbours(system)
        # By step and run: the features and then the surprises, and the task's id.
        self._rows = np.zeros((1, self.count, len(self._columns) + len(targets)), np.float32)
        self._ids = np.zeros((1, self.count), np.int64)

    def play(self, scorers: Scorers, temperature: float) -> tuple[Choices, Any]:
        """New runs, with chances that fall as exp(−cost / temperature). Also returns all tasks' costs."""
        for first in range(0, self.count, self._size):
            run = self._source.draw()
            for place in range(first, first + self._size):
                self._runs.start(place, *run)
        step, addresses, logs = 0, self._runs.addresses, []
        explorer = _Explorer(self._targets, self._columns, len(self._inputs.common), scorers, temperature)
        draws = self._random.random(self._ids.shape)
        while _step(addresses, step, explorer, draws, self._rows, self._ids):
            self._runs.advance()
            if (step := step + 1) == len(self._rows):
                self._rows, self._ids = _doubled(self._rows), _doubled(self._ids)
                draws = self._random.random(self._ids.shape)
            if step % STEPS_PER_READING == 0:
                logs.append(self._runs.take_logs())
        rows = self._rows[:step]
        ended, tasks = _by_task([*logs, self._runs.take_logs()], self._ids[:step])
        costs = ended["cost"].reshape(len(ended), self.count // self._size, self._size)
        excess = (costs - costs.mean(axis=2, keepdims=True)) * (self._size / (self._size - 1))
        credits = _credits(ended, excess.reshape(ended.shape), self._horizon_s, self._neighbours)
        was_open = rows[..., len(self._columns) :].any(axis=2)
        common, own, surprises = np.hsplit(rows[was_open], [len(self._inputs.common), len(self._columns)])
        own = own.reshape(len(own), len(self._targets), len(self._inputs.own))
        credits = credits[tasks[was_open], np.nonzero(was_open)[1]]
        return Choices(common, own, surprises, credits), ended["cost"][ended["site"] > 0]


def _by_task(logs: Sequence[tuple[Any, Any]], ids: Any) -> tuple[Any, Any]:
    """_ENDED by task, oldest first, and run, with sites counted from 1. Also the row of each of the `ids`."""
    log = np.frombuffer(b"".join(log.tobytes() for log, _ in logs), logs[0][0].dtype)
    counts = np.array([counts for _, counts in logs])
    runs = np.tile(np.arange(ids.shape[1], dtype=np.int16), len(counts)).repeat(counts.ravel())
    ended, rows = np.zeros((counts.sum(axis=0).max(), ids.shape[1]), _ENDED), np.zeros_like(ids)
    for run, own in enumerate(np.split(runs.argsort(kind="stable"), counts.sum(axis=0).cumsum()[:-1])):
        own = own[np.lexsort((log["id"][own], log["time_s"][own]))]
        for name in ("cost", "time_s", "ended_s"):
            ended[name][: len(own), run] = log[name][own]
        ended["site"][: len(own), run] = log["nearest_site"][own] + 1
        by_id = log["id"][own].argsort(kind="stable")
        if len(own):  # a run that was over holds older ids
            rows[:, run] = by_id.take(log["id"][own[by_id]].searchsorted(ids[:, run]), mode="clip")
    return ended, rows


def _doubled(array: Any) -> Any:
    return np.concatenate([array, np.zeros_like(array)])


def _neighbours(system: System) -> Any:
    """For each site, those around which a decision can be felt: itself, and more with a choice of RSU."""
    from scipy.spatial import KDTree

    points_m = np.column_stack([system.sites["x_m"], system.sites["y_m"]])
    count = min(len(points_m), 4 * system.scenario.offload.rsus - 3)
    nearest, own = KDTree(points_m).query(points_m, range(1, count + 1))[1], np.arange(len(points_m))
    nearest[:, 0] = np.where((nearest == own[:, None]).any(axis=1), nearest[:, 0], own)  # sites may coincide
    return nearest


@kernel_with(fastmath={"reassoc", "contract", "nsz"})
def _step(addresses: Any, step: int, explorer: _Explorer, draws: Any, rows: Any, ids: Any) -> bool:
    """Decide the task that waits in each run. False if none does."""
    targets, columns, common, (hidden, output), temperature = explorer
    units, chances, is_waiting = np.empty(output.shape[1], np.float32), np.empty(len(targets)), False
    for run in range(len(addresses)):
        state, row = state_at(addresses[run]), rows[step, run]
        row[len(columns) :] = 0
        if not state.batch_size:
            continue
        is_waiting = True
        for place in range(len(columns)):
            row[place] = state.observations[columns[place]]
        for choice in range(len(targets)):
            chances[choice] = math.inf
            if target_in(state, 0, targets[choice]).allowed:
                chances[choice] = _cost_of(choice, common, row, hidden[choice], output[choice], units)
        chosen = _draw(chances, temperature, draws[step, run])
        for choice in range(len(targets)):
            row[len(columns) + choice] = (choice == chosen) - chances[choice]
        option, action = target_in(state, 0, targets[chosen]), state.actions[0]
        action.target = targets[chosen]
        action.fraction = option.fraction
        action.power_dbm = option.power_dbm
        ids[step, run] = state.arrivals[action.arrival].id
    return is_waiting


@kernel_with(fastmath={"reassoc", "contract", "nsz"}, inline="always")
def _cost_of(choice: int, common: int, row: Any, hidden: Any, output: Any, units: Any) -> float:
    for unit in range(len(units)):
        units[unit] = hidden[-1, unit]
    own = len(hidden) - 1 - common
    for place in range(common + own):
        value = row[place if place < common else place + choice * own]
        for unit in range(len(units)):
            units[unit] += value * hidden[place, unit]
    cost = np.float32(0)
    for unit in range(len(units)):
        cost += max(units[unit], np.float32(0)) * output[unit]
    return float(cost)


@kernel_with(inline="always")
def _draw(values: Any, temperature: float, uniform: float) -> int:
    """Draw a choice, and turn the costs in `values` into chances. If none is a number, it is the first."""
    least, total, chosen = values.min(), 0.0, 0
    for choice in range(len(values)):
        gap = (values[choice] - least) / temperature
        values[choice] = math.exp(-gap) if gap < UNTRIED_GAP else 0.0
        total += values[choice]
    for choice in range(len(values)):
        if values[choice] > 0:
            values[choice] /= total
            chosen = choice if uniform >= 0 else chosen
            uniform -= values[choice]
    return chosen


@kernel
def _credits(ended: Any, excess: Any, horizon_s: float, neighbours: Any) -> Any:
    """For each decision, the excess cost of the tasks near it: those still open, itself, and later ones."""
    credits = np.zeros(excess.shape)
    for run in range(ended.shape[1]):
        tasks = ended[: np.count_nonzero(ended[:, run]["site"]), run]
        by_end, closed = np.argsort(tasks["ended_s"], kind="mergesort"), 0
        near = np.zeros(len(neighbours))
        for step in range(len(tasks)):
            task = tasks[step]
            while by_end[closed] < step and tasks[by_end[closed]].ended_s <= task.time_s:
                near[tasks[by_end[closed]].site - 1] -= excess[by_end[closed], run]
                closed += 1
            for site in neighbours[task.site - 1]:
                credits[step, run] += near[site]
            near[task.site - 1] += excess[step, run]
        # Sums weighed by 1 / exp(x) and by x / exp(x), as of each site's latest task.
        plain, lagged, latest_s = np.zeros((3, len(neighbours)))
        for step in range(len(tasks) - 1, -1, -1):
            task = tasks[step]
            for site in neighbours[task.site - 1]:
                x = max(0.0, latest_s[site] - task.time_s) / horizon_s
                kept, latest_s[site] = math.exp(-x), task.time_s
                plain[site], lagged[site] = kept * plain[site], kept * (lagged[site] + x * plain[site])
                credits[step, run] += plain[site] + lagged[site]
            credits[step, run] += excess[step, run]
            plain[task.site - 1] += excess[step, run]
    return credits
