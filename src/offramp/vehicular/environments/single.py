"""The Gymnasium environment."""

from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

from offramp.structs.layout import NONE
from offramp.vehicular.environments.base import Environment, Observation
from offramp.vehicular.environments.decisions import Buffers, Decisions, Options, start_episode
from offramp.vehicular.environments.exchange import apply_action, write_outcome
from offramp.vehicular.episodes.ended import EndedTasks
from offramp.vehicular.scenario.parsing import BUILT_IN


class VehicularEnv(Environment, gymnasium.Env[Observation, Any]):
    """A step decides one task, the oldest that waits, or one part of a task that has a graph.

    | | |
    |---|---|
    | `observation` | The task's `features`: the `"paper"`'s 8, `"extended"`, or `"full"` with each target's |
    | `actions` | `"exact"`: a target, in a `Dict` with any fraction and power; `"discrete"`; or `"box"` |
    | `reward` | Minus the cost of the tasks that `"ended"`, or minus the change in `"expected"` cost |
    | `cost`, `channel`, `metrics` | Your own, as in `compare`. The last `info` has the `metrics` |
    | `info` | Those `ended`, their `task_ids` and `costs`; the next's `task`, `vehicle` and `action_mask` |
    | End | The last step pays for all tasks that are left. It is terminal, and a truncation too |

    `reset(seed=n)` gives the tasks of `compare`'s seed n; without a seed, those of a training seed.
    """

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
        self.decisions = Decisions(
            Options(scenario, set, observation, actions, reward, allocator, cost, channel, metrics)
        )
        self.observation_space = self.decisions.observation_space()
        self.action_space = self.decisions.actions.space()
        self.buffers, self._waiting = Buffers(self.decisions, 1), 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        self._is_seeded |= seed is not None
        start_episode(self._start, seed, self.np_random)
        # A graph's task can end before the first decision. It is paid for at the first step.
        seen, *_, info = self._outcome(())
        return seen, info

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        if not self._waiting:
            raise gymnasium.error.ResetNeeded("no episode is under way: call reset()")
        buffers, episode = self.buffers, self.episode
        buffers.actions.write(action, buffers.cells, 0)
        if (place := apply_action(buffers.address, episode.state.address)) != NONE:
            raise buffers.refusal(place)
        self._waiting = episode.advance()
        return self._outcome(self.decisions.take_log(episode))

    def action_masks(self) -> NDArray[np.bool_]:
        """`info["action_mask"]`, under the name that sb3-contrib asks for."""
        return self.buffers.first_mask.astype(bool)

    def _start(self, seed: int) -> int:
        self.episode = self.decisions.episode(seed)
        self._waiting = self.episode.advance()
        return self._waiting

    def _outcome(self, log: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        buffers, count, is_over = self.buffers, len(log), not self._waiting
        reward, task, vehicle = write_outcome(buffers.address, self.episode.state.address, count)
        info = {
            "task_ids": log["id"].tolist() if count else [],  # since wrappers cannot stack ragged arrays
            "costs": log["cost"].tolist() if count else [],
            "ended": EndedTasks(self.decisions.columns, log.tobytes() if count else b""),
            "task": task,
            "vehicle": vehicle,
            "action_mask": buffers.first_mask.copy(),
        }
        if is_over and self.decisions.metrics:
            info["metrics"] = self.decisions.measured()
        return buffers.first_seen.copy(), reward, is_over, is_over, info
