"""Many episodes that step in one compiled call, for training and the vector environment."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from offramp.compiled import kernel
from offramp.structs.layout import NONE, dtype_of
from offramp.structs.machine import copy_bytes
from offramp.structs.native import address_of
from offramp.vehicular.episodes import loop
from offramp.vehicular.episodes.blank import Setup, blank_state
from offramp.vehicular.episodes.codes import OVER
from offramp.vehicular.episodes.ended import LOG_ROW, apply_cost
from offramp.vehicular.episodes.episode import Episode
from offramp.vehicular.policies.bundle import Bundle, Parts
from offramp.vehicular.policies.evaluation import reset_parts
from offramp.vehicular.policies.own_functions import keeps_no_state
from offramp.vehicular.simulation.graphs import has_graph
from offramp.vehicular.simulation.state import DROP, LOCAL, NO_COVERAGE, RoadTask, state_at
from offramp.vehicular.system.system import System, Window

# A decision whose task has ended. `row` is that task's, among the logs that were taken with it.
SETTLED = np.dtype(
    [("ticket", np.int64), ("row", np.int64), ("is_unreachable", bool)]
    + [(name, np.float64) for name in ("cost", "proximity", "fraction")],
    align=True,
)
TASKS_PER_CALL = 16  # of a cost that must be called for each episode apart
_ROW_BYTES = dtype_of(RoadTask).itemsize


def new_episode(
    system: System, seed: int, parts: Parts, setup: Setup, window: Window | None = None, memory: Any = None
) -> Episode:
    """A user's code that has a `reset` is told the seed."""
    reset_parts(seed, allocator=parts.allocator, cost=parts.cost, channel=parts.channel)
    return Episode(system, seed, parts.allocator, setup, window, memory, channel=parts.channel)


class Copies:
    """Episodes that lie side by side in memory. `addresses` are their states', until the next `advance`.

    Each episode has a copy of its own of any user's code that may keep a state.
    """

    def __init__(self, count: int, parts: Parts, setup: Setup) -> None:
        self.addresses, self._parts = np.zeros(count, np.int64), parts
        self._setup = setup._replace(copies=count)
        self._episodes: dict[int, Episode] = {}
        self._runs: dict[int, tuple[System, Parts]] = {}
        self._shares_parts = all(map(keeps_no_state, parts.functions))
        self._shares_cost = parts.cost is None or keeps_no_state(parts.cost)
        self._memory: Any = None
        self._bundle: Bundle | None = None

    @property
    def have_started(self) -> bool:
        return len(self._episodes) == len(self.addresses)

    def start(self, place: int, system: System, seed: int, window: Window | None = None) -> int:
        """Begin an episode in a place; each needs one before `advance`. Returns how many tasks wait."""
        if self._memory is None:
            self._memory = blank_state(system, self._parts.allocator, self._setup).room_for(
                len(self.addresses)
            )
            self._bundle = None if self._shares_parts else Bundle(self._parts)
        parts = self._bundle.copy() if self._bundle else self._parts
        self._shares_cost &= parts.cost is None or system is self._runs.get(0, (system,))[0]
        self._runs[place] = system, parts
        episode = new_episode(system, seed, parts, self._setup, window, self._memory[place])
        self._episodes[place], waiting = episode, episode.advance()
        self.addresses[place] = episode.state.address
        return waiting

    def advance(self) -> None:
        if loop.advance(self.addresses) < 0:
            for place in self._episodes:
                self.resume(place)

    def resume(self, place: int) -> None:
        """Give an episode what its loop stopped for, if anything."""
        episode = self._episodes[place]
        episode.resume(episode.state["status"])
        self.addresses[place] = episode.state.address

    def take_logs(self) -> tuple[NDArray[Any], NDArray[np.int64]]:
        """The tasks that have ended, episode by episode and at any user's cost, and how many each had."""
        rows, counts = _take_logs(self.addresses, 1)
        return self.priced(rows, counts), counts

    def priced(self, rows: NDArray[np.uint8], counts: NDArray[np.int64]) -> NDArray[Any]:
        """The bytes of so many ended tasks of each episode as a log, with any user's cost written in."""
        log = np.frombuffer(rows.data, LOG_ROW)
        if self._parts.cost is None:
            return log
        if self._shares_cost:
            apply_cost(self._parts.cost, self._runs[0][0], log)
            return log
        for place, (count, end) in enumerate(zip(counts.tolist(), counts.cumsum().tolist(), strict=True)):
            system, parts = self._runs[place]
            apply_cost(parts.cost, system, log[end - count : end])
        return log

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_memory": None, "_bundle": None}

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        self.__dict__.update(attributes)
        self.addresses = np.zeros_like(self.addresses)
        for place, episode in self._episodes.items():
            self.addresses[place] = episode.state.address


class EpisodeBatch(Copies):
    """Copies that a learner decides. Episode i has `waiting[i]` tasks to be decided, or 0 if it is over."""

    def __init__(self, count: int, parts: Parts, setup: Setup) -> None:
        super().__init__(count, parts, setup._replace(keeps_log=True))
        self.waiting, self.decisions = np.zeros(count, np.int64), 0

    def start(self, place: int, system: System, seed: int, window: Window | None = None) -> int:
        self.waiting[place] = waiting = super().start(place, system, seed, window)
        return waiting

    def observe(self, columns: NDArray[np.int64]) -> NDArray[np.float64]:
        """Some features of each waiting task, by episode."""
        return _gather(self.addresses, columns)

    def step(self, actions: NDArray[Any]) -> None:
        """Apply an Action to each row of `observe`."""
        _scatter(self.addresses, actions, self.decisions)
        self.decisions += len(actions)
        self.advance()
        _read_statuses(self.addresses, self.waiting)

    def settle(self) -> NDArray[Any]:
        """The decisions whose tasks have ended since the last call, as SETTLED.

        A decision's `ticket` is the number of its row, counted over all steps.
        """
        may_wait = not self._shares_cost and len(self._parts.users) == 1  # no other code shares its state
        rows, counts = _take_logs(self.addresses, TASKS_PER_CALL if may_wait else 1)
        settled = _settled(self.addresses, counts)
        if self._parts.cost is not None:
            settled["cost"] = self.priced(rows, counts)["cost"][settled["row"]]
        return settled


@kernel
def _gather(addresses: Any, columns: Any) -> Any:
    count = 0
    for address in addresses:
        count += state_at(address).batch_size
    rows, count = np.empty((count, len(columns))), 0
    for address in addresses:
        state = state_at(address)
        for row in range(state.batch_size):
            for place in range(len(columns)):
                rows[count, place] = state.observations[row * state.row_width + columns[place]]
            count += 1
    return rows


@kernel
def _scatter(addresses: Any, actions: Any, first_ticket: int) -> None:
    count = 0
    for address in addresses:
        state = state_at(address)
        for row in range(state.batch_size):
            given, action = actions[count], state.actions[row]
            action.target = given.target
            action.fraction = given.fraction
            action.power_dbm = given.power_dbm
            action.back_off_db = given.back_off_db
            action.cpu_ghz = given.cpu_ghz
            action.share = given.share
            count += 1
            action.ticket = first_ticket + count  # from 1, since a part that needs no decision has 0


@kernel
def _read_statuses(addresses: Any, statuses: Any) -> None:
    for place in range(len(addresses)):
        statuses[place] = state_at(addresses[place]).status


@kernel
def _take_logs(addresses: Any, least: int) -> tuple[Any, Any]:
    """The bytes of each log that has `least` tasks, or whose episode is over, and their counts."""
    counts = np.zeros(len(addresses), np.int64)
    for place in range(len(addresses)):
        state = state_at(addresses[place])
        counts[place] = state.log_count if state.log_count >= least or state.status == OVER else 0
    rows = np.empty(counts.sum() * _ROW_BYTES, np.uint8)
    end: Any = np.int64(rows.ctypes.data)
    for place in range(len(addresses)):
        state = state_at(addresses[place])
        copy_bytes(end, address_of(state.log, 0), counts[place] * _ROW_BYTES)
        end += counts[place] * _ROW_BYTES
        state.log_count -= counts[place]
    return rows, counts


@kernel
def _settled(addresses: Any, counts: Any) -> Any:
    """The decisions behind the logs that were just taken. Each of a graph's is paid for the whole task."""
    most = counts.sum()
    for address in addresses:
        most += state_at(address).part_log_count
    table, count, row = np.empty(most, SETTLED), 0, 0
    for place in range(len(addresses)):
        state, end = state_at(addresses[place]), 0
        for index in range(counts[place]):
            task = state.log[index]
            first, end, is_whole = end, end + task.part_count, not has_graph(state, task.task_class)
            for entry in range(first, first + 1 if is_whole else end):
                decision = table[count]
                decision.row, decision.cost, decision.proximity = row, task.cost, task.proximity
                decision.ticket, decision.fraction = task.ticket, task.fraction
                decision.is_unreachable = task.outcome == NO_COVERAGE and entry == first  # the newest
                if not is_whole:
                    part = state.part_log[entry]
                    if part.number == NONE or part.ticket == 0:  # nobody was asked
                        continue
                    decision.ticket, decision.fraction = part.ticket, part.target not in (LOCAL, DROP)
                decision.ticket -= 1
                count += 1
            row += 1
        if counts[place]:
            state.part_log_count = 0
    return table[:count]
