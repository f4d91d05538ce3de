"""What the environments share: a system, its spaces, its seeds and the buffers of its steps."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from offramp.errors import InputError, tell
from offramp.structs.block import Block
from offramp.vehicular.deciding.features import EXTENDED_FEATURES, FEATURES, column_of
from offramp.vehicular.environments.actions import Actions
from offramp.vehicular.environments.exchange import UNBOUNDED, Exchange
from offramp.vehicular.episodes.blank import Setup
from offramp.vehicular.episodes.ended import LOG_ROW, apply_cost, columns_of
from offramp.vehicular.episodes.episode import Episode
from offramp.vehicular.episodes.moves import as_actions, check_share
from offramp.vehicular.policies.bundle import Parts
from offramp.vehicular.policies.metrics import measure
from offramp.vehicular.policies.own_parts import OwnParts
from offramp.vehicular.policies.parsing import parse_allocator
from offramp.vehicular.policies.user_files import UserFiles
from offramp.vehicular.scenario.parsing import load_scenario
from offramp.vehicular.simulation.state import EVERYTHING, EXTENDED, PAPERS
from offramp.vehicular.system.building import build_system
from offramp.vehicular.training.batch import new_episode
from offramp.vehicular.training.views import features_of_targets, features_of_task
from offramp.vehicular.training.windows import MAX_EMPTY_EPISODES
from offramp.vehicular.world.draws import TRAINING_SEEDS


class Options(NamedTuple):
    """What every environment takes."""

    scenario: Any
    set: Mapping[str, Any] | None
    observation: str
    actions: str
    reward: str
    allocator: Any
    cost: Any
    channel: Any
    metrics: Any


class Decisions:
    """The problem that an environment poses: its system, the user's code, its features and its actions."""

    def __init__(self, options: Options) -> None:
        observation, reward, loaded = options.observation, options.reward, UserFiles()
        if observation not in ("paper", "extended", "full"):
            raise InputError(f"observation={observation!r}: must be 'paper', 'extended' or 'full'")
        if reward not in ("ended", "expected"):
            raise InputError(f"reward={reward!r}: must be 'ended' or 'expected'")
        self.system = build_system(load_scenario(options.scenario, options.set))
        allocator = parse_allocator(options.allocator or self.system.scenario.allocator, loaded)[0]
        own = OwnParts.parse(loaded, cost=options.cost, channel=options.channel, metrics=options.metrics)
        self.parts, self.metrics = Parts("", allocator, own.cost, own.channel), own.metrics
        self._logs: list[bytes] = []  # of the latest `episode`, if there are metrics
        self.columns = columns_of(self.system)
        self.actions, self.charges_early = Actions(self.system, options.actions), reward == "expected"
        check_share(self.system, allocator)
        if self.charges_early and self.parts.cost is not None:
            tell(
                "reward='expected' charges a decision with an estimate of the built-in cost, and yours only "
                "when the task ends, so a learner must look ahead to see it"
            )
        self.features = FEATURES if observation == "paper" else EXTENDED_FEATURES
        system, of_task = self.system, features_of_task(self.system, with_frozen=True)
        needs_more = system.has_freedoms or system.scenario.tasks.classes or of_task[-1] != "weight"
        if observation == "full" or (observation == "extended" and needs_more):
            self.features = (*of_task, *features_of_targets(system))
        feature_set = PAPERS if observation == "paper" else EXTENDED
        if self.charges_early or len(self.features) > len(EXTENDED_FEATURES):
            feature_set = EVERYTHING
        self.setup = Setup(feature_set=feature_set, keeps_log=True)
        self.own_features = () if observation == "paper" else system.own_columns.names  # they come last
        self.features += self.own_features

    def observation_space(self) -> spaces.Space[Any]:
        signed, flags = ("gain_db", "deadline_s", "tx_power_dbm", "target_"), ("in_range", "target_allowed")
        low, high = [], []
        for name in self.features:
            is_own = name in self.own_features
            is_flag = name.startswith(flags) and not is_own
            low.append(-UNBOUNDED * (is_own or name == "part" or (name.startswith(signed) and not is_flag)))
            high.append(1 if is_flag else UNBOUNDED)
        return spaces.Box(np.array(low, np.float32) + 0, np.array(high, np.float32))

    def episode(self, seed: int) -> Episode:
        self._logs = []
        return new_episode(self.system, seed, self.parts, self.setup)

    def take_log(self, episode: Episode) -> NDArray[Any]:
        """The tasks that ended since the last call, still in the episode's memory, at any user's cost."""
        log = episode.ended_tasks()
        if self.parts.cost is not None:
            apply_cost(self.parts.cost, self.system, log)
        if self.metrics:
            self._logs.append(log.tobytes())
        return log

    def measured(self, logs: Sequence[bytes] | None = None) -> dict[str, float]:
        """The user's metrics of all of an episode's logs: by default the latest `episode`'s."""
        log = np.frombuffer(b"".join(self._logs if logs is None else logs), LOG_ROW)
        return measure(self.metrics, self.system, log)


def start_episode(start: Callable[[int], int], seed: int | None, random: np.random.Generator) -> None:
    """Call `start` with `seed`, which is then `compare`'s, or with training seeds until a task waits."""
    if seed is not None:
        if not start(int(seed) % 2**63):
            raise InputError(f"seed {seed} has no task: raise duration_s or tasks.rate_hz")
    elif not any(
        start(TRAINING_SEEDS + int(random.integers(TRAINING_SEEDS))) for _ in range(MAX_EMPTY_EPISODES)
    ):
        raise InputError("the scenario has almost no tasks: raise duration_s or tasks.rate_hz")


class Buffers:
    """An `Exchange` as Python sees it. Its arrays are written again at each step, so hand out only copies."""

    def __init__(self, decisions: Decisions, count: int, agents: int = 0, pays_costs: bool = True) -> None:
        self.actions = actions = decisions.actions
        sizes = {"inputs": len(decisions.features), "choices": len(actions.moves), "width": len(actions.low)}
        own, names = decisions.system.own_columns, decisions.own_features
        own_values = [(own.of_tasks | own.of_vehicles)[name] for name in names]
        self._exchange = Block(
            Exchange,
            sizes | {"rows": count, "agents": agents},
            columns=list(map(column_of, decisions.features[: len(decisions.features) - len(names)])),
            own_values=np.concatenate([[], *own_values]),
            own_starts=np.cumsum([0, *map(len, own_values)])[:-1],
            own_task_columns=len(own.of_tasks),
            moves=as_actions(actions.moves),
            low=actions.low,
            high=actions.high,
            has_scores=actions.has_scores,
            **{f"{name}_column": column for name, column in actions.real_columns.items()},
            spread_column=actions.spread_column,
            charges_early=decisions.charges_early,
            pays_costs=pays_costs,
        )
        self._take_views()

    def refusal(self, place: int, owner: Callable[[int], str] | None = None) -> InputError:
        """The error for the number at a place in `cells`. `owner` names a row."""
        row, column = divmod(place, self.given.shape[1])
        return self.actions.refusal(self.cells[place], column, f" of {owner(row)}" if owner else "")

    def payments(self) -> Iterator[tuple[int, float]]:
        """Each vehicle that has had a reward since the last call, with that reward."""
        count, self._payer_count[0] = self._payer_count[0], 0
        return zip(self._payers[:count].tolist(), self._payments[:count].tolist())  # noqa: B905

    def __getstate__(self) -> tuple[Any, ...]:
        return self.actions, self._exchange

    def __setstate__(self, parts: tuple[Any, ...]) -> None:
        self.actions, self._exchange = parts
        self._take_views()

    def _take_views(self) -> None:
        """View the block's arrays: as memoryviews where single numbers are used, which is far quicker."""
        exchange, self.address = self._exchange, self._exchange.address
        self.given, self.seen, self.masks = (
            exchange[name].reshape(exchange.sizes["rows"], -1) for name in ("given", "seen", "masks")
        )
        self.first_seen, self.first_mask = self.seen[0], self.masks[0]
        self.task_array, self.vehicle_array = exchange["task_ids"], exchange["vehicles"]
        self.cells, self.task_ids, self.vehicles, self.task_counts, self._payers, self._payments = (
            exchange[name].data
            for name in ("given", "task_ids", "vehicles", "task_counts", "payers", "payments")
        )
        self._payer_count, self.statuses = exchange.cell("payer_count"), exchange["statuses"]
