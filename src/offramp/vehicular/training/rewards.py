"""What a learner is paid for a decision, once its task has ended. A part's is paid for the whole task."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from offramp.vehicular.simulation.state import DROP, LOCAL
from offramp.vehicular.training.trials import Conversion

PROXIMITY_WEIGHT = 0.1
OUT_OF_RANGE_REWARD = -100.0
RIVALS = 64  # the latest tasks that were sent away stand for those that a task will meet
_OF_THE_TASK = ("cpu_ghz", "size_mb", "gigacycles", "weight")


class Reward(Protocol):
    """The pay for each decision, in units of a usual cost: a network cannot tell tiny values apart."""

    features: tuple[str, ...]  # that it reads at a decision
    note_width: int

    def notes(self, rows: NDArray[np.float64], actions: Any) -> Any:
        """What it keeps of each decision, from the `features` and the Actions."""
        ...

    def __call__(self, ended: Any, notes: NDArray[np.float32]) -> NDArray[np.float64]: ...


class PapersReward:
    """The SQ-DDTO paper's reward (eqs. 39-45), with the physical delay."""

    features: tuple[str, ...] = ()
    note_width = 0

    def __init__(self, cost_unit: float = 1.0) -> None:
        self._cost_unit = cost_unit

    def notes(self, rows: NDArray[np.float64], actions: Any) -> Any:
        return 0

    def __call__(self, ended: Any, notes: NDArray[np.float32]) -> NDArray[np.float64]:
        proximity = PROXIMITY_WEIGHT * ended["proximity"] * (ended["fraction"] > 0)
        reward = -ended["cost"] / self._cost_unit - proximity
        return np.where(ended["is_unreachable"], OUT_OF_RANGE_REWARD, reward)


class OwnCostReward(PapersReward):
    """Minus the task's own cost, built in or a user's, with nothing added."""

    def __init__(self, cost_unit: float, conversion: Conversion) -> None:
        self._cost_unit, self._conversion = cost_unit, conversion

    def __call__(self, ended: Any, notes: NDArray[np.float32]) -> NDArray[np.float64]:
        return -self._conversion.of(ended["cost"]) / self._cost_unit


class SharedReward:
    """Minus the task's real cost, and what it was expected to cost the other tasks.

    Paid its own cost alone, each vehicle would crowd the RSU. The cost to others is known for a local task
    and for the fraction that `marginal` would send, and is taken to be linear in the fraction.
    At home it grows with the time that a lower frequency takes, and away with the task's share.
    """

    note_width = 3

    def __init__(self, targets: list[int], cost_unit: float, conversion: Conversion | None = None) -> None:
        self._conversion, names = conversion or Conversion(), ("cost", "marginal", "fraction")
        self.features = (*_OF_THE_TASK, *(f"target_{name}_{target}" for target in targets for name in names))
        self._rivals = np.ones((3, 1))  # their work, shares and weights
        self._targets, self._cost_unit = np.array(targets), cost_unit

    def notes(self, rows: NDArray[np.float64], actions: Any) -> Any:
        most_ghz, size_mb, gigacycles, weights = rows[:, : len(_OF_THE_TASK)].T
        options, targets = rows[:, len(_OF_THE_TASK) :].reshape(len(rows), -1, 3), actions["target"]
        cost, marginal, fraction = options[np.arange(len(rows)), self._targets.searchsorted(targets)].T
        at_home, away = (options[:, LOCAL, 1] - options[:, LOCAL, 0]) * (targets != DROP), marginal - cost
        if actions["cpu_ghz"].any():
            at_home *= most_ghz / actions["cpu_ghz"]
        if actions["share"].any():
            is_sent, work = (targets != LOCAL) & (targets != DROP), np.sqrt(size_mb * gigacycles) + 1e-12
            sent = np.array([work, actions["share"], weights + 1e-12])[:, is_sent]
            self._rivals = np.hstack([self._rivals, sent])[:, -RIVALS:]
            away[is_sent] *= hold_up_ratio(sent[0], sent[1], self._rivals)
        return np.column_stack([at_home, away, np.maximum(fraction, 1e-3)])

    def __call__(self, ended: Any, notes: NDArray[np.float32]) -> NDArray[np.float64]:
        at_home, away, suggested = notes.T
        share = ended["fraction"] / suggested
        harm = away * share + at_home * np.maximum(0, 1 - share)
        return -(self._conversion.of(ended["cost"]) + self._conversion.harm * harm) / self._cost_unit


def hold_up_ratio(work: NDArray[Any], shares: NDArray[Any], rivals: NDArray[Any]) -> NDArray[np.float64]:
    """How much each task holds up the rivals, by their weights, against what it would at equal shares.

    With r times a rival's share, it holds that one up by the lesser of its own work left and r times the
    rival's. Over all the ways that two arrivals can overlap, this sums to the product of their work if r = 1.
    """
    own, (other, other_shares, weights) = work[:, None], rivals
    ratio = shares[:, None] / other_shares
    served = np.minimum(own, ratio * other)  # of the task, while a rival that came with it is
    if_first = served * (own - served / 2)
    if_second = served * (other - served / (2 * ratio))
    return np.asarray((if_first + if_second) @ weights / (work * (other @ weights)))
