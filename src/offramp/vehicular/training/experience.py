"""The vehicular model as a learner sees it: transitions from one of a vehicle's decisions to its next."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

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
from offramp.vehicular.training.ledger import Ledger
from offramp.vehicular.training.rewards import Reward
from offramp.vehicular.training.views import View, overview
from offramp.vehicular.training.windows import TrainingEpisodes, decisions_per_slot, episode_slots

# NumPy takes about as long over one step's rows as over several, so their transitions are booked together.
MOST_BOOKED_TOGETHER = 256  # decisions
LEAST_BOOKINGS = 2_000  # in a training, so that a short one never waits for its transitions
MOST_EPISODES = 64  # side by side; more would crowd each other out of the cache
MAX_VEHICLES_SIDE_BY_SIDE = 500_000


class _Step(NamedTuple):
    """Decisions, a row for each."""

    seen: NDArray[np.float32]
    actions: NDArray[np.float32]
    for_reward: NDArray[np.float64]  # the features that the reward reads
    previous_tickets: NDArray[np.int64]  # of their vehicles


class Experience:
    """Episodes of some systems side by side, as a `BatchedEnvironment`."""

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

        self._ledger = Ledger(self._seen.shape[1], 1 + len(view.meaning.reals), reward.note_width)
        self._unbooked: list[_Step] = []
        self._booked_together = min(MOST_BOOKED_TOGETHER, transitions / LEAST_BOOKINGS)
        self._nothing = Transitions(*(np.zeros(0, np.float32),) * 5)

    def observe(self) -> NDArray[np.float32]:
        return self._seen

    def step(self, actions: NDArray[np.float32]) -> Transitions:
        episodes, previous = self._episodes, self._last_ticket[self._owners]
        self._last_ticket[self._owners] = np.arange(episodes.decisions, episodes.decisions + len(actions))
        self._unbooked.append(_Step(self._seen, actions.copy(), self._for_reward, previous))
        episodes.step(self._in_full(actions, self._seen))
        is_due = episodes.decisions - self._ledger.decisions >= self._booked_together
        completed = self._book() if is_due or not episodes.waiting.all() else self._nothing
        self._read_waiting()
        return completed

    def _book(self) -> Transitions:
        """Enter the latest steps and the tasks that have ended, and replace the episodes that are over."""
        ledger, ended = self._ledger, self._episodes.settle()
        steps, self._unbooked = _Step._make(map(np.concatenate, zip(*self._unbooked, strict=True))), []
        notes = self._reward.notes(steps.for_reward, self._in_full(steps.actions, steps.seen))
        ledger.open(steps.seen, steps.actions, notes, steps.previous_tickets)
        ledger.pay(ended["ticket"], self._reward(ended, ledger.notes_of(ended["ticket"])))
        for place in np.flatnonzero(self._episodes.waiting == 0).tolist():
            ledger.cut_short(self._last_ticket[place])
            self._last_ticket[place] = -1
            self._start(place)
        return ledger.take_completed()

    def _in_full(self, actions: NDArray[np.float32], seen: NDArray[np.float32]) -> Any:
        """The Actions for some choices and their reals, as `decide_by_network` reads them."""
        taken = self._moves.take(actions[:, 0].astype(np.int64))
        for column, name in enumerate(self._view.meaning.reals, 1):
            reals = actions[:, column]
            if name == "fraction":
                taken["fraction"] = reach_of(reals)
            elif name == "power":
                taken["back_off_db"] = back_off_of(reach_of(reals))
            elif name == "frequency":
                taken["cpu_ghz"] = speed_of(reach_of(reals)) * seen[:, self._view.features.index("cpu_ghz")]
            else:
                taken["share"] = share_of(reals)
        return taken

    def _start(self, place: int) -> None:
        self._source.start_one(partial(self._episodes.start, place))

    def _read_waiting(self) -> None:
        waiting, rows = self._episodes.waiting, self._episodes.observe(self._columns)
        places, seen = np.arange(len(waiting)).repeat(waiting), rows[:, : self._width]
        if self._view.is_central:
            own = len(self._view.features) + len(self._view.unseen)
            seen = np.hstack([seen[:, :own], overview(self._episodes.addresses)[places], seen[:, own:]])
        self._seen, self._for_reward = seen.astype(np.float32), rows[:, self._width : -1]
        self._owners = places, rows[:, -1].astype(np.int64)
