"""The vehicular model as a learner sees it: transitions from one of a vehicle's decisions to its next."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offramp.learning.environment import Transitions
from offramp.vehicular.deciding.features import column_of, feature_set_for
from offramp.vehicular.deciding.network import back_off_of, reach_of, share_of, speed_of
from offramp.vehicular.episodes.blank import Setup
from offramp.vehicular.episodes.episode import MAX_BATCH
from offramp.vehicular.episodes.moves import as_actions
from offramp.vehicular.policies.bundle import Parts
from offramp.vehicular.system.system import System
from offramp.vehicular.training.batch import EpisodeBatch
from offramp.vehicular.training.rewards import Reward
from offramp.vehicular.training.views import View, overview
from offramp.vehicular.training.windows import TrainingEpisodes, decisions_per_slot, episode_slots

LEDGER_ROWS = 2**18  # a transition still open after this many later decisions is dropped
MOST_EPISODES = 64  # side by side; more would crowd each other out of the cache
MAX_VEHICLES_SIDE_BY_SIDE = 500_000


class Experience:
    """A `BatchedEnvironment`."""

    def __init__(
        self,
        systems: Sequence[System],
        parts: Parts,
        view: View,
        reward: Reward,
        random: np.random.Generator,
        transitions: float,
    ) -> None:
        """`transitions` is about how many will be asked for."""
        self._source, self._view, self._reward = TrainingEpisodes(systems, random), view, reward
        self._moves = as_actions(view.meaning.moves)
        mask = [f"target_allowed_{move.target}" for move in view.meaning.moves] if view.masked else []
        names = [*view.features, *view.unseen, *mask]
        self._columns = np.array(list(map(column_of, [*names, *reward.features, "vehicle"])))
        self._width = len(names)

        # A step should bring many decisions, and each episode should get well past its start.
        vehicles, system = max(len(system.vehicle_names) for system in systems), systems[0]
        count = (
            np.clip(256 // len(system.site_table), 4, MOST_EPISODES) if system.has_batches else MOST_EPISODES
        )
        count = min(count, max(8, transitions // (decisions_per_slot(system) * episode_slots(system) / 4)))
        count = int(min(count, 1 + MAX_VEHICLES_SIDE_BY_SIDE // vehicles))
        setup = Setup(
            feature_set=feature_set_for([*names, *reward.features], view.masked),
            batch=MAX_BATCH if all(system.has_batches for system in systems) else 1,
            keeps_parts=any(system.task_graphs for system in systems),
            keeps_leavers_local=view.meaning.keeps_leavers_local,
        )
        self._episodes = EpisodeBatch(count, parts, setup)
        self._last_ticket = np.full((count, vehicles), -1)
        for place in range(count):
            self._start(place)
        self._read_waiting()

        # By ticket: a transition is complete when it has both its reward and its next decision.
        self._observations, self._actions, self._notes = (
            np.zeros((LEDGER_ROWS, width), np.float32)
            for width in (self._seen.shape[1], 1 + len(view.meaning.reals), reward.note_width)
        )
        self._rewards, self._lacks = np.zeros(LEDGER_ROWS, np.float32), np.zeros(LEDGER_ROWS, np.int8)
        self._next_tickets = np.zeros(LEDGER_ROWS, np.int64)

    def observe(self) -> NDArray[np.float32]:
        return self._seen

    def step(self, actions: NDArray[np.float32]) -> Transitions:
        tickets, taken = self._episodes.decisions + np.arange(len(actions)), self._in_full(actions)
        rows = tickets % LEDGER_ROWS
        self._observations[rows], self._actions[rows], self._lacks[rows] = self._seen, actions, 2
        self._notes[rows] = self._reward.notes(self._for_reward, taken)
        # A vehicle's last transition is cut short, not terminal: it leads back to its own observation.
        self._next_tickets[rows] = tickets
        previous = self._last_ticket[self._owners]
        self._last_ticket[self._owners] = tickets
        ended = self._episodes.step(taken)
        rewards = self._reward(ended, self._notes.take(ended["ticket"] % LEDGER_ROWS, axis=0))
        complete = [
            self._supply(previous, self._next_tickets, tickets),
            self._supply(ended["ticket"], self._rewards, rewards),
        ]
        for place in np.flatnonzero(self._episodes.waiting == 0).tolist():
            complete.append(self._supply(self._last_ticket[place]))
            self._last_ticket[place] = -1
            self._start(place)
        self._read_waiting()
        rows, latest = np.concatenate(complete), self._episodes.decisions - 1
        next_tickets = self._next_tickets[rows]
        return Transitions(
            self._observations.take(rows, axis=0),
            self._actions.take(rows, axis=0),
            self._rewards[rows],
            self._observations.take(next_tickets % LEDGER_ROWS, axis=0),
            np.ones(len(rows), np.float32),
            (latest - rows) % LEDGER_ROWS,
            latest - next_tickets,
        )

    def _in_full(self, actions: NDArray[np.float32]) -> Any:
        """As `decide_by_network` reads a choice and its reals."""
        taken = self._moves.take(actions[:, 0].astype(np.int64))
        for column, name in enumerate(self._view.meaning.reals, 1):
            reals = actions[:, column]
            if name == "fraction":
                taken["fraction"] = reach_of(reals)
            elif name == "power":
                taken["back_off_db"] = back_off_of(reach_of(reals))
            elif name == "frequency":
                taken["cpu_ghz"] = (
                    speed_of(reach_of(reals)) * self._seen[:, self._view.features.index("cpu_ghz")]
                )
            else:
                taken["share"] = share_of(reals)
        return taken

    def _supply(
        self, tickets: NDArray[np.int64], ledger: Any = None, values: Any = None
    ) -> NDArray[np.int64]:
        """Give open transitions one missing part. Returns the rows of those that are now complete."""
        is_open = tickets >= max(0, self._episodes.decisions - LEDGER_ROWS)
        rows = tickets[is_open] % LEDGER_ROWS
        if ledger is not None:
            ledger[rows] = values[is_open]
        self._lacks[rows] -= 1
        return rows[self._lacks[rows] == 0]

    def _start(self, place: int) -> None:
        self._source.start_one(partial(self._episodes.start, place))

    def _read_waiting(self) -> None:
        waiting, rows = self._episodes.waiting, self._episodes.observe(self._columns)
        places, seen = np.repeat(np.arange(len(waiting)), waiting), rows[:, : self._width]
        if self._view.is_central:
            own = len(self._view.features) + len(self._view.unseen)
            seen = np.hstack([seen[:, :own], overview(self._episodes.addresses)[places], seen[:, own:]])
        self._seen, self._for_reward = seen.astype(np.float32), rows[:, self._width : -1]
        self._owners = places, rows[:, -1].astype(np.int64)
