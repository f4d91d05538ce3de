"""How to train. The defaults are Table 2 of the SQ-DDTO paper."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, model_validator

UPDATES_PER_EPISODE = 500
_PAPER_EPISODES = 500
_PAPER_EPSILON_DECAY = 0.995

Share = Annotated[float, Field(ge=0, le=1)]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    algorithm: Literal["dqn", "ddpg", "sac"] = "dqn"
    double: bool = False
    dueling: bool = False
    prioritized: bool = False

    episodes: PositiveInt = _PAPER_EPISODES
    transitions_per_update: PositiveFloat = 4.0
    warmup_transitions: PositiveInt = 1000
    evaluate_every: PositiveInt = 10  # episodes

    hidden: tuple[PositiveInt, ...] = (64, 32, 16)
    batch: PositiveInt = 64
    learning_rate: PositiveFloat = 1e-3
    final_learning_rate_share: Share = 1.0  # below 1, the rate falls linearly to this share of itself
    discount: Share = 0.9
    target_kept: Share = 0.995  # the share of the target network that an update keeps
    replay_size: PositiveInt = 50_000

    epsilon_decay: Share = _PAPER_EPSILON_DECAY  # per episode, from 1
    epsilon_min: Share = 0.01

    @model_validator(mode="after")
    def _switches_belong_to_dqn(self) -> Self:
        if self.algorithm != "dqn" and (self.double or self.dueling):
            raise ValueError(f"double and dueling apply to dqn, not to {self.algorithm}")
        return self

    @staticmethod
    def epsilon_decay_for(episodes: int) -> float:
        """The decay with which a run of any length ends at the same ε as the paper's."""
        return _PAPER_EPSILON_DECAY ** (_PAPER_EPISODES / episodes)

    def epsilon(self, episode: int) -> float:
        return max(self.epsilon_min, self.epsilon_decay**episode)
