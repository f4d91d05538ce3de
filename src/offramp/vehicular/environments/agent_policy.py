"""An environment's agent as a policy, in its own scenario or in one that offers other actions."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offramp.errors import InputError
from offramp.structs.layout import NONE, records
from offramp.vehicular.deciding.features import COLUMNS
from offramp.vehicular.environments.decisions import Buffers, Decisions
from offramp.vehicular.environments.exchange import UNBOUNDED, read_actions
from offramp.vehicular.episodes.actions import target_names
from offramp.vehicular.episodes.episode import MAX_BATCH
from offramp.vehicular.episodes.moves import offered_reals, offered_resources
from offramp.vehicular.episodes.user_code import name_of
from offramp.vehicular.simulation.state import DROP, LOCAL, Action

Agent = Callable[[NDArray[np.float32], NDArray[np.bool_]], Any]
Tasks = Mapping[str, NDArray[Any]]


class AgentPolicy:
    """An agent that sees and acts as in its environment, whatever the scenario.

    Targets are matched by name. One that the scenario lacks looks out of reach and is masked, and choosing it
    all the same gives the task up. A fraction, power, frequency or share is used where it is offered.
    """

    def __init__(self, agent: Agent, decisions: Decisions) -> None:
        self.__name__, self._agent, self._buffers = name_of(agent), agent, Buffers(decisions, MAX_BATCH)
        self.observed_features = decisions.features
        self._own_names = target_names(decisions.system.physics[0])
        self.known_targets = set(self._own_names.values())
        self.known_reals = (*offered_reals(decisions.system), *offered_resources(decisions.system))
        self._choices = np.array([move.target for move in decisions.actions.moves])
        self._features = [
            (name, "", "") if name in (*COLUMNS, *decisions.own_features) else name.rpartition("_")
            for name in decisions.features
        ]
        self._match(self._own_names)

    def __call__(self, tasks: Tasks) -> dict[str, NDArray[Any]]:
        if (offered := getattr(tasks, "target_names", self._own_names)) != self._offered:
            self._match(offered)
        numbers = self._numbers[self._choices]
        actions = self._ask(
            self._observations(tasks), tasks["target_allowed"][:, numbers] & (numbers != NONE)
        )
        return self._resources(tasks, actions) | self._placement(tasks, actions)

    def _match(self, offered: Mapping[int, str]) -> None:
        """Find the scenario's number for each of the environment's targets, or NONE."""
        by_name = {name: number for number, name in offered.items()}
        names = map(self._own_names.get, range(max(self._own_names) + 1))
        self._offered, self._numbers = offered, np.array([by_name.get(name or "", NONE) for name in names])

    def _observations(self, tasks: Tasks) -> NDArray[np.float32]:
        columns = [
            _of_target(tasks[name], name, self._numbers[int(target)]) if target else tasks[name]
            for name, _, target in self._features
        ]
        return np.asarray(np.minimum(columns, UNBOUNDED).T, np.float32)

    def _ask(self, observations: NDArray[np.float32], masks: NDArray[np.bool_]) -> Any:
        """The agent's answer as an Action for each row, with the environment's targets."""
        buffers, count = self._buffers, len(observations)
        buffers.masks[:count], actions = masks, records(Action, count)
        answer = self._agent(observations, masks)
        if isinstance(answer, list | tuple) and answer and isinstance(answer[0], Mapping):  # one for each row
            answer = {name: np.squeeze([own.get(name) for own in answer]) for name in answer[0]}
            answer |= {name: np.ravel(answer[name]) for name in answer if name != "fractions"}
        buffers.actions.write_all(answer, buffers.given[:count])
        if (place := read_actions(buffers.address, actions)) != NONE:
            raise buffers.refusal(place)
        return actions

    def _resources(self, tasks: Tasks, actions: Any) -> dict[str, NDArray[Any]]:
        most_dbm = tasks["tx_power_dbm"]
        power_dbm = np.minimum(actions["power_dbm"], most_dbm) - actions["back_off_db"]
        cpu_ghz = actions["cpu_ghz"] * (tasks["cpu_ghz"] if self._buffers.actions.has_scores else 1)
        return {
            "power_dbm": np.where(tasks["may_set_power"], power_dbm, most_dbm),
            "cpu_ghz": cpu_ghz * tasks["may_set_frequency"],
            "share": actions["share"] * tasks["may_set_share"],
        }

    def _placement(self, tasks: Tasks, actions: Any) -> dict[str, NDArray[Any]]:
        """What cannot be split goes whole to its target, if any of it would."""
        given, first = self._buffers.given[: len(actions)], self._buffers.actions.spread_column
        may_split, fraction = tasks["may_split"] > 0, actions["fraction"]
        if first and given[:, first].any() and may_split.all():
            fractions = np.zeros(tasks["target_allowed"].shape)
            fractions[:, LOCAL] = 1 - fraction
            for choice in np.flatnonzero(given[:, first + 1 :].any(axis=0)) + 1:
                fractions[:, self._in_scenario(self._choices[[choice]])[0]] += given[:, first + choice]
            return {"fractions": fractions}
        stays = ~may_split & (fraction == 0) & (actions["target"] != DROP)
        targets = self._in_scenario(np.where(stays, LOCAL, actions["target"]).astype(np.int64))
        return {"target": targets, "fraction": np.where(may_split, fraction, 1.0)}

    def _in_scenario(self, targets: NDArray[np.int64]) -> NDArray[np.int64]:
        numbers = self._numbers[targets]
        if DROP not in self._offered and NONE in numbers:
            raise InputError(
                f"it chose {self._own_names[targets[numbers == NONE][0]]}, which this scenario lacks: "
                "heed the mask, or set offload.drop = true to give such tasks up"
            )
        return np.where(numbers == NONE, DROP, numbers)


def _of_target(values: NDArray[Any], feature: str, target: int) -> NDArray[Any]:
    """One target's column of a feature. NONE gives that of a target out of reach, which costs the most."""
    if target != NONE:
        return values[:, target]
    if feature in ("target_cost", "target_marginal", "target_power_dbm"):
        return np.asarray(values.max(axis=1))
    return np.full(len(values), feature == "target_fraction")
