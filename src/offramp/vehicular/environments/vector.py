"""The native Gymnasium vector environment."""

from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from offramp.errors import InputError
from offramp.structs.layout import NONE
from offramp.structs.machine import code_of
from offramp.vehicular.environments.base import Environment, Observation
from offramp.vehicular.environments.copies import STOPPED, collect, step_copies, write_copy
from offramp.vehicular.environments.decisions import Buffers, Decisions, Options, start_episode
from offramp.vehicular.environments.infos import new_info
from offramp.vehicular.environments.threads import SpinningPool
from offramp.vehicular.episodes import loop
from offramp.vehicular.scenario.parsing import BUILT_IN
from offramp.vehicular.training.batch import Copies

_HAS_INFO = ("_task_ids", "_costs", "_task", "_vehicle", "_action_mask")


@cache
def _loops_code() -> int:
    return code_of(loop.advance)


class VehicularVectorEnv(Environment, VectorEnv[Any, Any, Any]):
    """`num_envs` copies of `VehicularEnv` that step in one compiled call.

    One that has ended starts again at the next step. In `info`, `task_ids` and `costs` have a row for each
    copy, padded with -1 and 0, and `ended` has a mapping for each.

    The copies share so many `threads`, which changes no result. By default there is one for each core, for
    as long as that is quicker than one.
    """

    metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP, "render_modes": []}  # noqa: RUF012

    def __init__(
        self,
        num_envs: int = 1,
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
        threads: int | None = None,
        render_mode: None = None,
    ) -> None:
        if num_envs < 1:
            raise InputError(f"num_envs={num_envs}: must be at least 1")
        if threads is not None and not (isinstance(threads, int) and threads >= 1):
            raise InputError(f"threads={threads!r}: must be a whole number of at least 1")
        given = Decisions(
            Options(scenario, set, observation, actions, reward, allocator, cost, channel, metrics)
        )
        self.decisions, self.num_envs, self._threads = given, num_envs, SpinningPool(num_envs, threads)
        self._buffers, self._all = Buffers(given, num_envs, pays_costs=cost is None), np.ones(num_envs, bool)
        self.single_observation_space = given.observation_space()
        self.single_action_space = given.actions.space()
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = given.actions.space(num_envs)
        self._copies, self._over = Copies(num_envs, given.parts, given.setup), list[int]()

        self._logs: list[list[bytes]] = [[] for _ in range(num_envs)]  # of each episode, if there are metrics

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """A single seed n gives the copies seeds n, n + 1 and so on. `options["reset_mask"]` picks copies."""
        count = self.num_envs
        if not isinstance(seed, Sequence | np.ndarray):
            seed = [None if seed is None else int(seed) + place for place in range(count)]
        mask = np.asarray((options or {}).get("reset_mask", np.ones(count, bool)))
        if mask.shape != (count,) or mask.dtype != bool or len(seed) != count:
            raise InputError(f"reset_mask must have a boolean, and a list a seed, for each of {count} copies")
        if not (self._copies.have_started or mask.all()):
            raise ResetNeeded("the first reset() must start every copy")
        places = np.flatnonzero(mask).tolist()
        first_seed = next((int(n) for n in map(seed.__getitem__, places) if n is not None), None)
        super().reset(seed=first_seed)
        self._is_seeded |= first_seed is not None
        for place in places:
            self._start(place, seed[place])
        seen, *_, info = self._outcome()
        return seen, info

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        buffers, copies = self._buffers, self._copies
        if not copies.have_started:
            raise ResetNeeded("call reset() first")
        buffers.actions.write_all(actions, buffers.given)
        outcome = self._threads.run(step_copies, buffers.address, copies.addresses, _loops_code())
        if outcome == STOPPED:
            for place in np.flatnonzero(buffers.statuses < 0).tolist():
                copies.resume(place)
                write_copy(buffers.address, copies.addresses[place], place, False)
        elif outcome != NONE:
            raise buffers.refusal(outcome, "copy {}".format)
        for place in self._over:
            self._start(place, None)
        return self._outcome()

    def action_masks(self) -> NDArray[np.bool_]:
        return self._buffers.masks.astype(bool)

    def _start(self, place: int, seed: int | None) -> None:
        start_episode(partial(self._copies.start, place, self.decisions.system), seed, self.np_random)
        write_copy(self._buffers.address, self._copies.addresses[place], place, True)
        self._logs[place] = []

    def _outcome(self) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        buffers = self._buffers
        rewards, task_ids, costs, log_bytes, counts = collect(buffers.address)
        if self.decisions.parts.cost is not None:
            costs[task_ids != NONE] = self._copies.priced(log_bytes, counts)["cost"]
            rewards -= costs.sum(axis=1)
        tasks = buffers.task_array.copy()
        is_over = tasks == NONE
        self._over = is_over.nonzero()[0].tolist()
        entries = {
            "task_ids": task_ids,
            "costs": costs,
            "task": tasks,
            "vehicle": buffers.vehicle_array.copy(),
            "action_mask": buffers.masks.copy(),
        }
        info = new_info(entries, partial(self.decisions.columns.of_copies, log_bytes, counts))
        info.update(dict.fromkeys(_HAS_INFO, self._all.copy()))
        if self.decisions.metrics:
            info.update(self._measured(info["ended"], is_over))
        return buffers.seen.copy(), rewards, is_over, is_over.copy(), info

    def _measured(self, ended: Any, is_over: NDArray[np.bool_]) -> dict[str, Any]:
        """The metrics of the episodes that are over, laid out as Gymnasium's own vector environments do."""
        for logs, tasks in zip(self._logs, ended, strict=True):
            logs.append(tasks.rows)
        if not self._over:
            return {}
        metrics = {name: np.zeros(self.num_envs) for name in self.decisions.metrics}
        for place in self._over:
            for name, value in self.decisions.measured(self._logs[place]).items():
                metrics[name][place] = value
        return {
            "metrics": metrics | {f"_{name}": is_over.copy() for name in metrics},
            "_metrics": is_over.copy(),
        }
