"""The cost, channel and metrics that a user gives a study, for all its policies."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from offramp.vehicular.episodes.ended import Cost
from offramp.vehicular.episodes.own_channel import Channel
from offramp.vehicular.episodes.user_code import name_of
from offramp.vehicular.policies.metrics import Metrics, named_metrics, parse_metrics
from offramp.vehicular.policies.own_functions import parse_function
from offramp.vehicular.policies.parsing import as_spelled
from offramp.vehicular.policies.user_files import UserFiles


@dataclass(frozen=True)
class OwnParts:
    cost: Cost | None = None
    channel: Channel | None = None
    metrics: Metrics = field(default_factory=dict)
    flags: dict[str, Any] = field(default_factory=dict)  # as a command names them
    files: tuple[Path, ...] = ()

    @classmethod
    def parse(cls, loaded: UserFiles, *, cost: Any, channel: Any, metrics: Any) -> "OwnParts":
        """The parts as given. `loaded` is the policies', so that all share their files' state."""
        named = named_metrics(metrics)
        functions = parse_function("cost", cost, loaded), parse_function("channel", channel, loaded)
        given = {role: one for role, one in (("cost", cost), ("channel", channel)) if one is not None}
        flags: dict[str, Any] = {role: as_spelled(one) for role, one in given.items()}
        if named:
            flags["metric"] = [f"{name}={as_spelled(one)}" for name, one in named.items()]
        texts = [one for one in (*given.values(), *named.values()) if isinstance(one, str)]
        files = tuple(Path(text.rpartition(":")[0]) for text in texts)
        return cls(*functions, parse_metrics(named, loaded), flags, files)

    @property
    def names(self) -> dict[str, str]:
        """The names of the parts that change what a task costs, for which the lower bound does not hold."""
        parts = {"cost": self.cost, "channel": self.channel}
        return {role: name_of(part) for role, part in parts.items() if part is not None}

    @property
    def has_any(self) -> bool:
        return bool(self.names or self.metrics)
