"""How to train. The defaults are Table 2 of the SQ-DDTO paper, where it applies."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

UPDATES_PER_EPISODE = 500
_PAPER_EPISODES = 500
_PAPER_EPSILON_DECAY = 0.995

ON_POLICY = ("ppo", "mappo")
TAKE_REALS = ("sac", *ON_POLICY)
# Rollouts of 3,200 transitions, each used four times.
_ON_POLICY_DEFAULTS = {"episodes": 100, "batch": 256, "transitions_per_update": 64.0}
_ONLY_FOR = {
    **dict.fromkeys(("double", "dueling"), ("dqn",)),
    **dict.fromkeys(("prioritized", "replay_size", "warmup_transitions"), ("dqn", "ddpg", "sac")),
    **dict.fromkeys(("clip_range", "gae_lambda", "entropy_weight"), ON_POLICY),
}

Share = Annotated[float, Field(ge=0, le=1)]


class Settings(BaseModel):
    """A training's settings. It refuses unknown keys, non-finite numbers, and other algorithms' keys.

    Attributes:
        algorithm: `mappo` is `ppo` whose critic also sees the global features.
        double: With `dueling` and `prioritized`, it makes `dqn` SQ-DDTO's Algorithm 2.
        episodes: The budget, in 500 updates. PPO's default is 100.
        transitions_per_update: New experience for each update. PPO's default is 64, and its rollout is at
            least 50 times this.
        warmup_transitions: Gathered before the first update. Like `replay_size`, it is not for PPO.
        evaluate_every: Episodes between greedy evaluations.
        hidden: The ReLU layers of every network. `dueling` adds one as wide as the last to each stream.
        batch: The transitions in one update. PPO's default is 256.
        learning_rate: Adam's, for all networks.
        final_learning_rate_share: Below 1, the rate falls linearly to this share of itself.
        discount: The weight of the next decision's value.
        target_kept: The share of the target network that an update keeps.
        epsilon_decay: The ε of `dqn` and `ddpg` starts at 1, and decays each episode down to `epsilon_min`.
        entropy_weight: PPO's bonus for the choice's entropy, against advantages with a spread of 1.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    algorithm: Literal["dqn", "ddpg", "sac", "ppo", "mappo", "correction"] = "dqn"
    double: bool = False
    dueling: bool = False
    prioritized: bool = False

    episodes: PositiveInt = _PAPER_EPISODES
    transitions_per_update: PositiveFloat = 4.0
    warmup_transitions: PositiveInt = 1000
    evaluate_every: PositiveInt = 10

    hidden: tuple[PositiveInt, ...] = (64, 32, 16)
    batch: PositiveInt = 64
    learning_rate: PositiveFloat = 1e-3
    final_learning_rate_share: Share = 1.0
    discount: Share = 0.9
    target_kept: Share = 0.995
    replay_size: PositiveInt = 50_000

    epsilon_decay: Share = _PAPER_EPSILON_DECAY
    epsilon_min: Share = 0.01

    clip_range: PositiveFloat = 0.2
    gae_lambda: Share = 0.95
    entropy_weight: NonNegativeFloat = 0.01

    @model_validator(mode="before")
    @classmethod
    def _with_the_algorithms_defaults(cls, given: Any) -> Any:
        is_on_policy = isinstance(given, dict) and given.get("algorithm") in ON_POLICY
        return _ON_POLICY_DEFAULTS | given if is_on_policy else given

    @model_validator(mode="after")
    def _keys_belong_to_the_algorithm(self) -> Self:
        for key, algorithms in _ONLY_FOR.items():
            if self.algorithm not in algorithms and getattr(self, key) != Settings.model_fields[key].default:
                raise ValueError(f"{key} applies to {', '.join(algorithms)}, not to {self.algorithm}")
        return self

    @staticmethod
    def epsilon_decay_for(episodes: int) -> float:
        """The decay with which a run of any length ends at the same ε as the paper's."""
        return _PAPER_EPSILON_DECAY ** (_PAPER_EPISODES / episodes)

    def epsilon(self, episode: int) -> float:
        return max(self.epsilon_min, self.epsilon_decay**episode)

    def learning_rate_at(self, progress: float) -> float:
        """`progress` runs from 0 to 1 over the training."""
        return self.learning_rate * (1 - progress * (1 - self.final_learning_rate_share))
