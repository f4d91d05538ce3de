"""What the two PettingZoo environments share: an agent for each vehicle, and a view of the whole system."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.error import ResetNeeded

from offramp.compiled import kernel
from offramp.vehicular.environments.base import Environment, Observation
from offramp.vehicular.environments.decisions import Decisions
from offramp.vehicular.environments.exchange import UNBOUNDED
from offramp.vehicular.environments.infos import ACTION_MASK, CHOICE_MASK, Info, new_info
from offramp.vehicular.episodes.episode import Episode
from offramp.vehicular.simulation.state import state_at
from offramp.vehicular.simulation.utilization import recent_use
from offramp.vehicular.world.mobility import is_on_road, located

VEHICLE_STATE = (
    *("on_road", "x_m", "y_m", "x_mps", "y_mps", "cpu_ghz", "local_queue", "unfinished_tasks"),
    *("waiting_tasks", "waiting_mb", "waiting_gigacycles"),
)
SITE_STATE = ("uploads", "computing", "downloads", "uplink_use", "cpu_use", "arrivals_hz")


class Fleet(Environment):
    render_mode = None

    def _name_agents(self, decisions: Decisions) -> None:
        self.decisions, system = decisions, decisions.system
        self.possible_agents = [f"vehicle_{name}" for name in system.vehicle_names]
        self.agents: list[str] = []
        self.observation_spaces = dict.fromkeys(self.possible_agents, decisions.observation_space())
        self._action_spaces: dict[str, Any] = dict.fromkeys(self.possible_agents)
        size = len(self.possible_agents) * len(VEHICLE_STATE) + len(system.sites) * len(SITE_STATE) + 1
        self.state_space = spaces.Box(-UNBOUNDED, UNBOUNDED, (size,), np.float32)
        is_discrete = isinstance(decisions.actions.space(), spaces.Discrete)
        self._mask_key = ACTION_MASK if is_discrete else CHOICE_MASK
        self._only_local = (np.arange(len(self.moves)) == 0).astype(np.int8)
        self._only_local.flags.writeable = False

    def observation_space(self, agent: str) -> spaces.Space[Any]:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space[Any]:
        """An agent's space, made when first asked for, since a city has a great many agents."""
        if self._action_spaces[agent] is None:
            self._action_spaces[agent] = self.decisions.actions.space()
        return self._action_spaces[agent]

    @cached_property
    def action_spaces(self) -> dict[str, spaces.Space[Any]]:
        return {agent: self.action_space(agent) for agent in self.possible_agents}

    @property
    def state_features(self) -> list[str]:
        """The name of each number in `state()`."""
        sites = [f"site_{number}" for number in range(len(self.decisions.system.sites))]
        parts = (self.possible_agents, VEHICLE_STATE), (sites, SITE_STATE)
        return [*(f"{one}.{name}" for owners, names in parts for one in owners for name in names), "time_s"]

    def state(self) -> Observation:
        """Every vehicle, every RSU and the time, for a central critic."""
        if (episode := self._current_episode()) is None:
            raise ResetNeeded("call reset() first")
        return _overview(episode.state.address)

    def _info(self, entries: dict[str, Any], logs: Sequence[bytes] = (), vehicle: int = 0) -> Info:
        """An agent's `info`, whose `ended` tasks are the vehicle's among those logs."""
        return new_info(entries, partial(self.decisions.columns.of_vehicle, logs, vehicle))

    def _current_episode(self) -> Episode | None:
        raise NotImplementedError


@kernel
def _overview(address: int) -> Any:
    state = state_at(address)
    split = len(state.vehicles) * len(VEHICLE_STATE)
    whole = np.zeros(split + len(state.sites) * len(SITE_STATE) + 1, np.float32)
    for index in range(len(state.vehicles)):
        vehicle, at = state.vehicles[index], index * len(VEHICLE_STATE)
        if vehicle.is_present and is_on_road(state, vehicle, state.now_s):
            located(state, index)
            whole[at] = 1
            whole[at + 1], whole[at + 2] = vehicle.x_m, vehicle.y_m
            whole[at + 3], whole[at + 4] = vehicle.x_mps, vehicle.y_mps
        whole[at + 5] = vehicle.cpu_hz * 1e-9
        whole[at + 6], whole[at + 7] = state.queues[vehicle.cpu].count, vehicle.unfinished_tasks
    has_ready_part = state.batch_size > 0 and state.actions[0].arrival == state.arrival_count
    for index in range(state.arrival_count + has_ready_part):
        task = state.arrivals[index]
        # Only the parallel environment shows tasks before their time.
        if not task.is_started and (state.pauses_each_slot or task.decided_s <= state.now_s):
            at = task.vehicle * len(VEHICLE_STATE)
            whole[at + 8] += 1
            whole[at + 9] += task.size_bits / 8e6
            whole[at + 10] += task.cycles * 1e-9
    for index in range(len(state.sites)):
        site, at = state.sites[index], split + index * len(SITE_STATE)
        whole[at], whole[at + 1] = state.queues[site.uplink].count, state.queues[site.cpu].count
        whole[at + 2] = state.queues[site.downlink].count
        whole[at + 3], whole[at + 4] = recent_use(state, site)
        whole[at + 5] = site.arrivals_hz
    whole[len(whole) - 1] = state.now_s
    return whole
