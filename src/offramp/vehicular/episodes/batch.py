"""Many episodes that step in one compiled call, for training and the vector environment."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from offramp.compiled import kernel
from offramp.structs.layout import dtype_of
from offramp.vehicular.episodes import loop
from offramp.vehicular.episodes.blank import Setup, blank_state
from offramp.vehicular.episodes.episode import Episode
from offramp.vehicular.episodes.own_allocator import Allocator
from offramp.vehicular.simulation.state import Action, state_at
from offramp.vehicular.system.system import System, Window

ACTION = dtype_of(Action)
ENDED = np.dtype(
    [(name, np.int64) for name in ("place", "id", "ticket", "vehicle", "target", "outcome")]
    + [(name, np.float64) for name in ("cost", "proximity", "fraction")]
)


class Copies:
    """Episodes that lie side by side in memory. `addresses` are their states', until the next `advance`."""

    def __init__(self, count: int, allocator: Allocator, setup: Setup) -> None:
        self.addresses, self._allocator = np.zeros(count, np.int64), allocator
        self._setup = setup._replace(copies=count)
        self._episodes: dict[int, Episode] = {}
        self._memory: Any = None

    @property
    def have_started(self) -> bool:
        return len(self._episodes) == len(self.addresses)

    def start(self, place: int, system: System, seed: int, window: Window | None = None) -> int:
        """Begin an episode in a place; each needs one before `advance`. Returns how many tasks wait."""
        if self._memory is None:
            self._memory = blank_state(system, self._allocator, self._setup).room_for(len(self.addresses))
        episode = Episode(system, seed, self._allocator, self._setup, window, self._memory[place])
        self._episodes[place], waiting = episode, episode.advance()
        self.addresses[place] = episode.state.address
        return waiting

    def advance(self) -> None:
        if loop.advance(self.addresses) < 0:
            for place, episode in self._episodes.items():
                episode.resume(episode.state["status"])
                self.addresses[place] = episode.state.address

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_memory": None}

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        self.__dict__.update(attributes)
        self.addresses = np.zeros_like(self.addresses)
        for place, episode in self._episodes.items():
            self.addresses[place] = episode.state.address


class EpisodeBatch(Copies):
    """For training. Episode i has `waiting[i]` tasks to be decided; 0 means that it is over."""

    def __init__(self, count: int, allocator: Allocator, setup: Setup) -> None:
        super().__init__(count, allocator, setup._replace(keeps_log=True))
        self.waiting, self.decisions = np.zeros(count, np.int64), 0

    def start(self, place: int, system: System, seed: int, window: Window | None = None) -> int:
        self.waiting[place] = waiting = super().start(place, system, seed, window)
        return waiting

    def observe(self, columns: NDArray[np.int64]) -> NDArray[np.float64]:
        """Some features of each waiting task, by episode."""
        return _gather(self.addresses, columns)

    def step(self, actions: NDArray[Any]) -> NDArray[Any]:
        """Apply an ACTION to each row of `observe`. Returns the tasks that ended, as ENDED, by episode.

        A task's `ticket` is the number of its row, counted over all steps.
        """
        _scatter(self.addresses, actions, self.decisions)
        self.decisions += len(actions)
        self.advance()
        return _take_logs(self.addresses, self.waiting)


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
            action.ticket = first_ticket + count
            count += 1


@kernel
def _take_logs(addresses: Any, statuses: Any) -> Any:
    count = 0
    for address in addresses:
        count += state_at(address).log_count
    table, count = np.empty(count, ENDED), 0
    for place in range(len(addresses)):
        state = state_at(addresses[place])
        for index in range(state.log_count):
            task, ended = state.log[index], table[count]
            ended.place = place
            ended.id = task.id
            ended.ticket = task.ticket
            ended.vehicle = task.vehicle
            ended.target = task.target
            ended.outcome = task.outcome
            ended.cost = task.cost
            ended.proximity = task.proximity
            ended.fraction = task.fraction
            count += 1
        state.log_count, statuses[place] = 0, state.status
    return table
