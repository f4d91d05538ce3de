"""The PettingZoo environment in which all agents act at once."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium.error import ResetNeeded

from offramp.errors import InputError, import_extra
from offramp.structs.layout import NONE
from offramp.vehicular.environments.base import Observation
from offramp.vehicular.environments.decisions import Buffers, Decisions, Options, start_episode
from offramp.vehicular.environments.exchange import apply_slot_actions, write_slot_outcome
from offramp.vehicular.environments.fleet import Fleet
from offramp.vehicular.episodes.codes import NEW_SLOT
from offramp.vehicular.episodes.episode import Episode
from offramp.vehicular.scenario.parsing import BUILT_IN

if TYPE_CHECKING:
    from pettingzoo import ParallelEnv
else:
    ParallelEnv = import_extra("pettingzoo", "pettingzoo").ParallelEnv

Infos = dict[str, dict[str, Any]]


class VehicularParallelEnv(Fleet, ParallelEnv[str, Observation, Any]):
    """A step is a slot, with an agent for each vehicle. The options are those of `VehicularEnv`.

    The `active_agents` have a task in the coming slot. Each sees its oldest, and its action holds for all
    of them, each at its own time. The others are idle: they see zeros, and need give no action.
    A step also ends when a graph's part is ready, and then only its vehicle is active.
    An agent's `info` has `is_active`, `action_mask`, the `task` that it sees, its `task_count`, and its
    tasks that `ended`. With real actions, the mask is listed as `choice_mask`.
    Each pays for its own tasks. All end together, and the last step runs until every task has ended.
    """

    metadata = {"name": "offramp_vehicular_parallel_v0", "render_modes": []}  # noqa: RUF012

    def __init__(
        self,
        scenario: Any = BUILT_IN,
        *,
        set: Mapping[str, Any] | None = None,
        observation: str = "paper",
        actions: str = "exact",
        reward: str = "ended",
        allocator: Any = None,
        cost: Any = None,
        channel: Any = None,
        metrics: Any = None,
        render_mode: None = None,
    ) -> None:
        self._name_agents(
            Decisions(Options(scenario, set, observation, actions, reward, allocator, cost, channel, metrics))
        )
        self.active_agents: list[str] = []
        agents = self.possible_agents
        # A task starts later than it is decided, so each vehicle's fractions wait in a row of their own.
        rows = 1 + len(agents) * bool(self.decisions.actions.spread_column)
        self.decisions.setup = self.decisions.setup._replace(pauses_each_slot=True, batch=rows)
        self._buffers, self._known = Buffers(self.decisions, len(agents), len(agents)), frozenset(agents)
        # Most agents are idle in most slots, so a step copies these and changes only a few entries.
        nothing = np.zeros(len(self.features), np.float32)
        nothing.flags.writeable = False
        self._unseen: dict[str, Observation] = dict.fromkeys(agents, nothing)
        self._unpaid, self._unended = dict.fromkeys(agents, 0.0), dict.fromkeys(agents, False)

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Observation], Infos]:
        if seed is not None or self._np_random is None:
            self._np_random = np.random.default_rng(None if seed is None else int(seed) % 2**63)
        self._is_seeded |= seed is not None
        self.agents = []
        start_episode(self._start, seed, self._np_random)
        self.agents, self._idle = list(self.possible_agents), self._idle_infos()
        return self._observations_and_infos(0, ())

    def step(
        self, actions: Mapping[str, Any]
    ) -> tuple[dict[str, Observation], dict[str, float], dict[str, bool], dict[str, bool], Infos]:
        if not self.agents:
            raise ResetNeeded("no episode is under way: call reset()")
        self._apply(actions)
        is_over = not self._advance()
        if is_over:
            self.agents, self._idle = [], self._idle_infos()  # wrappers write to the last ones
        log = self.decisions.take_log(self._episode)
        logs = (log.tobytes(),)
        seen, infos = self._observations_and_infos(len(log), logs)
        rewards, names, idle = self._unpaid.copy(), self.possible_agents, self._idle
        for vehicle, reward in self._buffers.payments():
            rewards[agent := names[vehicle]] = reward
            if infos[agent] is idle[agent]:
                infos[agent] = self._info(idle[agent], logs, vehicle)
        if is_over and self.decisions.metrics:
            metrics = self.decisions.measured()
            for info in infos.values():
                info["metrics"] = dict(metrics)
        ends = dict.fromkeys(names, True) if is_over else self._unended
        return seen, rewards, ends.copy(), ends.copy(), infos

    def _apply(self, actions: Mapping[str, Any]) -> None:
        buffers, active = self._buffers, self.active_agents
        if not (type(actions) is dict or isinstance(actions, Mapping)):
            raise InputError(
                f"the actions must be a mapping from agents' names, not {type(actions).__name__}"
            )
        if not self._known.issuperset(actions):
            stranger = next(name for name in actions if name not in self._known)
            raise InputError(f"there is no agent {stranger!r}: the first is {self.possible_agents[0]!r}")
        write, cells = buffers.actions.write, buffers.cells
        for row, agent in enumerate(active):
            if agent not in actions:
                raise InputError(f"{agent} has a task, and so needs an action")
            try:
                write(actions[agent], cells, row)
            except InputError as error:
                raise InputError(f"{agent}: {error}") from None
        if active and (place := apply_slot_actions(buffers.address, self._episode.state.address)) != NONE:
            raise buffers.refusal(place, self.active_agents.__getitem__)

    def _start(self, seed: int) -> bool:
        self._episode = self.decisions.episode(seed)
        return self._advance()

    def _advance(self) -> bool:
        """To a ready part, or the next slot in which tasks may arrive. False: every task has ended."""
        episode = self._episode
        if (status := episode.advance()) != NEW_SLOT:
            return bool(status)
        if episode.state["slot"] < self.decisions.system.window.end_slot:
            return True
        episode.state["pauses_each_slot"] = False
        return bool(episode.advance())

    def _observations_and_infos(
        self, ended: int, logs: tuple[bytes, ...]
    ) -> tuple[dict[str, Observation], Infos]:
        buffers, names, seen, infos = (
            self._buffers,
            self.possible_agents,
            self._unseen.copy(),
            self._idle.copy(),
        )
        count = write_slot_outcome(buffers.address, self._episode.state.address, ended)
        self.active_agents = active = []
        observations, masks = buffers.seen[:count].copy(), buffers.masks[:count].copy()
        vehicles, tasks, counts, mask_key = (
            buffers.vehicles,
            buffers.task_ids,
            buffers.task_counts,
            self._mask_key,
        )
        for row in range(count):
            active.append(agent := names[vehicles[row]])
            seen[agent] = observations[row]
            entries = {
                "is_active": True,
                mask_key: masks[row],
                "task": tasks[row],
                "task_count": counts[row],
            }
            infos[agent] = self._info(entries, logs, vehicles[row])
        return seen, infos

    def _idle_infos(self) -> Infos:
        idle = {"is_active": False, self._mask_key: self._only_local, "task": NONE, "task_count": 0}
        return {agent: self._info(idle) for agent in self.possible_agents}

    def _current_episode(self) -> Episode | None:
        return getattr(self, "_episode", None)
