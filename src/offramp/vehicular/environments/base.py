"""What every environment can do, whichever library's it is."""

import pickle

import cloudpickle
import numpy as np
from numpy.typing import NDArray

from offramp.seeding import Seedable
from offramp.vehicular.environments.agent_policy import Agent, AgentPolicy
from offramp.vehicular.environments.decisions import Decisions
from offramp.vehicular.episodes.moves import Move

Observation = NDArray[np.float32]


class Environment(Seedable):
    decisions: Decisions

    @property
    def features(self) -> tuple[str, ...]:
        """The name of each number in an observation."""
        return self.decisions.features

    @property
    def moves(self) -> list[Move]:
        """For each choice and each entry of a mask: its target, fraction, and decibels below full power."""
        return self.decisions.actions.moves

    def as_policy(self, agent: Agent) -> AgentPolicy:
        """A policy for `compare`, from a function of rows of observations and masks that gives actions."""
        return AgentPolicy(agent, self.decisions)

    def __getstate__(self) -> bytes:
        """So that even `copy.copy` shares no episode, and an allocator from a file can be pickled."""
        return cloudpickle.dumps(vars(self))

    def __setstate__(self, state: bytes) -> None:
        super().__setstate__(pickle.loads(state))
