"""What `marginal-rl` learns from: each action tried on a copy of the episode, against the same future.

An action's reward is minus the cost of all tasks near its RSU, with `marginal` deciding the later ones, less
the mean over the actions. So it charges for exactly the congestion that the action causes there.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offramp.compiled import kernel
from offramp.learning.environment import Transitions
from offramp.vehicular import engine
from offramp.vehicular.episode import NO_ACTIONS, Episode
from offramp.vehicular.experience import TrainingEpisodes
from offramp.vehicular.records import COLUMNS, EXTENDED_FEATURES
from offramp.vehicular.rules import MARGINAL
from offramp.vehicular.scene import Scene
from offramp.vehicular.state import State, blank_state

HORIZON_DEADLINES = 1.0  # for how long tasks go on arriving in a rollout
MAX_HORIZON_SLOTS = 100
CLOSE_CALL = 0.25  # of a lost task's cost; where `marginal`'s choice wins by more, it is taken as right
_ESTIMATES = [COLUMNS.index(name) for name in ("local_cost", "rsu_marginal", "cloud_marginal")]
_SITE, _DEADLINE = COLUMNS.index("site"), COLUMNS.index("deadline_s")


class Rollouts:
    """A `BatchedEnvironment` that gives a transition for every action of a decision."""

    def __init__(self, scenes: Sequence[Scene], allocator: str, random: np.random.Generator) -> None:
        self._episodes, self._allocator, self._random = TrainingEpisodes(scenes, random), allocator, random
        self._actions = np.arange(scenes[0].action_count)
        self._waiting = 0
        self._advance(NO_ACTIONS)

    def observe(self) -> NDArray[np.float32]:
        return self._episode.observations[: self._waiting, : len(EXTENDED_FEATURES)].astype(np.float32)

    def step(self, actions: NDArray[np.float32]) -> Transitions:
        seen, costs = self.observe().repeat(len(self._actions), axis=0), self._costs()
        rewards = (costs.mean(axis=1, keepdims=True) - costs).astype(np.float32).ravel()
        tried = np.tile(self._actions, self._waiting).astype(np.float32)[:, None]
        self._advance(actions[:, 0].astype(np.int64))
        return Transitions(seen, tried, rewards, seen, np.zeros(len(seen), np.float32))

    def _costs(self) -> NDArray[np.float64]:
        """[waiting tasks, actions], up to a constant for each task."""
        scenario, rows = self._scene.scenario, self._episode.observations[: self._waiting]
        estimates = rows[:, _ESTIMATES[: len(self._actions)]]
        margins = estimates - estimates.min(axis=1, keepdims=True)
        deadline_s = self._scene.usual_deadline_s
        close = CLOSE_CALL * (scenario.cost.delay * deadline_s + scenario.cost.loss)
        costs = np.minimum(margins, close)
        tried = np.flatnonzero(((margins < close).sum(axis=1) > 1) & (rows[:, _SITE] >= 0))
        if len(tried):
            # A batch has one task an RSU, so one rollout serves them all.
            slots = min(MAX_HORIZON_SLOTS, math.ceil(HORIZON_DEADLINES * deadline_s / scenario.slot_s))
            actions, sites = margins.argmin(axis=1), rows[tried, _SITE].astype(np.int64)
            shifts = self._random.integers(len(self._actions), size=len(tried))
            for action in self._actions:
                actions[tried] = (shifts + action) % len(self._actions)
                twin = fork(self._episode.state, MARGINAL, slots)
                status = engine.advance(twin, actions)
                while status != engine.OVER:
                    status = engine.advance(twin, NO_ACTIONS)
                costs[tried, actions[tried]] = site_costs(twin)[sites]
        return costs

    def _advance(self, actions: NDArray[np.int64]) -> None:
        self._waiting = self._episode.advance(actions) if self._waiting else 0
        if not self._waiting:
            self._episodes.start_one(self._start)

    def _start(self, scene: Scene, seed: int, window: Any) -> int:
        self._scene, self._episode = (
            scene,
            Episode(scene, seed, self._allocator, extended=True, window=window),
        )
        self._waiting = self._episode.advance()
        return self._waiting


@kernel
def fork(state: State, rule: int, slots: int) -> State:
    """A copy with the same future, which follows `rule` and has arrivals for at most `slots` more slots."""
    twin = blank_state()
    twin.model, twin.by_channel, twin.legs, twin.rows = state.model, state.by_channel, state.legs, state.rows
    twin.file_tasks, twin.scratch, twin.zone_counts = state.file_tasks, state.scratch, state.zone_counts
    twin.allocator, twin.rule, twin.is_extended = state.allocator, rule, True
    twin.first_counted_s, twin.end_slot = state.first_counted_s, min(state.end_slot, state.slot + 1 + slots)
    twin.streams, twin.slot, twin.now_s = state.streams.copy(), state.slot, state.now_s
    twin.vehicles, twin.present, twin.present_count = (
        state.vehicles.copy(),
        state.present.copy(),
        state.present_count,
    )
    twin.next_leg, twin.next_file_task = state.next_leg, state.next_file_task
    twin.next_id, twin.next_arrival = state.next_id, state.next_arrival
    twin.tasks, twin.first_spare, twin.first_local = state.tasks.copy(), state.first_spare, state.first_local
    twin.offloaded_count, twin.sites, twin.next_site = (
        state.offloaded_count,
        state.sites.copy(),
        state.next_site,
    )
    twin.arrivals, twin.arrival_count = state.arrivals.copy(), state.arrival_count
    twin.decided_count, twin.batch_size, twin.was_empty = (
        state.decided_count,
        state.batch_size,
        state.was_empty,
    )
    twin.observations, twin.totals, twin.log = state.observations[:1].copy(), state.totals.copy(), state.log
    return twin


@kernel
def site_costs(state: State) -> Any:
    costs = np.empty(len(state.sites))
    for index in range(len(costs)):
        costs[index] = state.sites[index].cost
    return costs
