"""The PettingZoo environment in which agents take turns."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium.error import ResetNeeded

from offramp.errors import import_extra
from offramp.structs.layout import NONE
from offramp.vehicular.environments.base import Observation
from offramp.vehicular.environments.decisions import Buffers, Options
from offramp.vehicular.environments.fleet import Fleet
from offramp.vehicular.environments.single import VehicularEnv
from offramp.vehicular.episodes.episode import Episode
from offramp.vehicular.scenario.parsing import BUILT_IN

if TYPE_CHECKING:
    from pettingzoo import AECEnv
else:
    AECEnv = import_extra("pettingzoo", "pettingzoo").AECEnv


class VehicularAgentsEnv(Fleet, AECEnv[str, Observation, Any]):
    """`VehicularEnv` with an agent for each vehicle, named `vehicle_<its name>`.

    The agent to act is the one whose task is oldest. It pays for its own tasks, and observes its latest.
    Its `info["ended"]` has those that ended since its last turn. All agents end together, with the last task.
    """

    metadata = {"name": "offramp_vehicular_v0", "render_modes": [], "is_parallelizable": False}  # noqa: RUF012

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
        super().__init__()
        self._single = VehicularEnv(
            **Options(
                scenario, set, observation, actions, reward, allocator, cost, channel, metrics
            )._asdict()
        )
        self._name_agents(self._single.decisions)
        self._single.buffers = Buffers(self.decisions, 1, len(self.possible_agents))

    def observe(self, agent: str) -> Observation:
        return self._latest[agent]

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        first = self._single.reset(seed=seed)
        self.agents = list(self.possible_agents)
        self.rewards = dict.fromkeys(self.agents, 0.0)
        self._cumulative_rewards = dict.fromkeys(self.agents, 0.0)
        self.terminations = dict.fromkeys(self.agents, False)
        self.truncations = dict.fromkeys(self.agents, False)
        idle = {"task": NONE, self._mask_key: self._only_local}
        self.infos: dict[str, dict[str, Any]] = {agent: self._info(idle) for agent in self.agents}
        self._unread: dict[int, list[bytes]] = {}  # by vehicle, the logs since its last turn that it is in
        self._latest = dict.fromkeys(self.agents, np.zeros(len(self.features), np.float32))
        self._rewarded: list[str] = []
        self._select(*first)

    def step(self, action: Any) -> None:
        if not self.agents:
            raise ResetNeeded("no episode is under way: call reset()")
        if self.truncations[self.agent_selection]:
            self._was_dead_step(action)
            return
        seen, _, _, is_over, info = self._single.step(action)
        # Only the few that change are touched, so a step costs the same with any number of agents.
        self._cumulative_rewards[self.agent_selection] = 0.0
        while self._rewarded:
            self.rewards[self._rewarded.pop()] = 0.0
        for vehicle, reward in self._single.buffers.payments():
            agent = self.possible_agents[vehicle]
            self.rewards[agent] = reward
            self._cumulative_rewards[agent] += reward
            self._rewarded.append(agent)
            self._unread.setdefault(vehicle, []).append(info["ended"].rows)
        if is_over:
            self.terminations, self.truncations = (dict.fromkeys(self.agents, True) for _ in range(2))
            self._latest = dict.fromkeys(self.agents, seen)
            for vehicle, agent in enumerate(self.agents):
                self.infos[agent] = self._info(self.infos[agent], self._unread.pop(vehicle, ()), vehicle)
                if "metrics" in info:
                    self.infos[agent]["metrics"] = dict(info["metrics"])
        else:
            self._select(seen, info)

    def close(self) -> None:
        self._single.close()

    def _select(self, seen: Observation, info: dict[str, Any]) -> None:
        agent = self.agent_selection = self.possible_agents[info["vehicle"]]
        self._latest[agent] = seen
        entries = {"task": info["task"], self._mask_key: info["action_mask"]}
        self.infos[agent] = self._info(entries, self._unread.pop(info["vehicle"], ()), info["vehicle"])

    def _current_episode(self) -> Episode | None:
        return getattr(self._single, "episode", None)
