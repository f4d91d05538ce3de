"""The learned policies by name: how each differs from its algorithm's default settings, and what it sees."""

from dataclasses import dataclass, field
from typing import Any

from offramp.errors import InputError

# RAW is EXTENDED with none of `marginal`'s estimates, in the reward either.
OBSERVATIONS = PAPER, EXTENDED, RAW = "paper", "extended", "raw"


@dataclass(frozen=True)
class Recipe:
    """A learned policy: its changes to the default `Settings`, and the family that it belongs to."""

    settings: dict[str, Any] = field(default_factory=dict)
    is_papers: bool = False  # with the paper's reward and schedule, and fraction and power on a grid
    corrects_marginal: bool = False


# Their reward already holds what a task does to later ones, so looking ahead would only add noise.
_SHARED = {"discount": 0.0, "final_learning_rate_share": 0.05}
_ON_POLICY = _SHARED | {"learning_rate": 0.003, "gae_lambda": 0.5}
LEARNED = {
    "dqn": Recipe(is_papers=True),
    "ddqn": Recipe({"double": True}, is_papers=True),
    "ddpg": Recipe({"algorithm": "ddpg"}, is_papers=True),
    "sq-ddto": Recipe({"double": True, "dueling": True, "prioritized": True}, is_papers=True),
    "ppo": Recipe({"algorithm": "ppo"} | _ON_POLICY),
    "mappo": Recipe({"algorithm": "mappo"} | _ON_POLICY),
    "sac": Recipe(
        {"algorithm": "sac", "episodes": 100, "batch": 128, "transitions_per_update": 16} | _SHARED
    ),
    "marginal-rl": Recipe(
        {"algorithm": "correction", "episodes": 80, "hidden": (30,), "batch": 512}
        | {"learning_rate": 0.008, "final_learning_rate_share": 0.1},
        corrects_marginal=True,
    ),
}


def is_learner(text: str) -> bool:
    """Whether it is a learned policy's name, with or without an observation, as in `ppo:raw`."""
    return text.partition(":")[0] in LEARNED


def recipe_of(learner: str) -> Recipe:
    return LEARNED[learner.partition(":")[0]]


def observation_of(learner: str, usual: str = PAPER) -> str:
    """The one that it names, or else the `usual` one."""
    name, colon, own = learner.partition(":")
    possible = (EXTENDED,) if LEARNED[name].corrects_marginal else OBSERVATIONS
    if colon and own not in possible:
        raise InputError(f"policy {learner!r}: the observation of {name} must be {' or '.join(possible)}")
    return own or (usual if usual in possible else EXTENDED)


def check_observation(observation: object) -> None:
    if observation not in OBSERVATIONS:
        raise InputError(f"--observation {observation}: must be {' or '.join(OBSERVATIONS)}")
