"""Ranks and tests choices of sites, with no more simulation than each question needs.

All choices climb one ladder of runs, so they differ only by their sites. The anchor has climbed it all, and
another choice's loss is taken as the anchor's plus their difference on the runs that both have seen.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from offramp.studies.plan.runs import (
    RUNG_SEEDS,
    RUNG_SHARES,
    Run,
    confirming_seed_count,
    expected_tasks,
    full_seed_count,
    ladder,
)
from offramp.studies.plan.simulator import LOSS, TASKS, Figures, Measurement, Outcomes, Simulator
from offramp.studies.results.statistics import Estimate
from offramp.vehicular.planning.candidates import Choice
from offramp.vehicular.world.draws import PLANNING_SEEDS

GLANCE, SCREEN, RANK, FULL = 0, 1, 2, len(RUNG_SHARES) - 1  # rungs
CLIMBING_TOGETHER = 3  # so that one unlucky glance does not rule out a good choice
TELLING_LOSSES = 30  # with fewer on a rung, chance would do the ranking
HOPE_ERRORS = 0.6  # binomial standard errors; on shared runs, choices differ by about so many by chance
CLEAR_ERRORS = 2.0  # standard errors from a limit, beyond which a choice need climb no further
LOSING_ERRORS = 1.0  # the same above a limit after the screen, since giving up wrongly costs little there
UNSEEN_LOSSES = 3  # the rule of three: runs that agree exactly may still hide so many


class Limit(NamedTuple):
    loss: float
    is_sure: bool  # whether it holds for the upper end of the interval, or only for the mean
    last_rung: int = FULL


@dataclass(eq=False)
class Trial:
    """A choice, and how far it has climbed."""

    choice: Choice
    rung: int = -1
    means: NDArray[np.float64] = field(default_factory=lambda: np.empty(0))  # [periods], on that rung


class Judge:
    def __init__(self, simulator: Simulator, max_loss: float | None) -> None:
        self._simulator, self._seeds = simulator, itertools.count(PLANNING_SEEDS)
        self._max_loss = max_loss
        self._full_counts = [full_seed_count(system, max_loss) for system in simulator.systems]
        self._sketch_counts = [
            max(RUNG_SEEDS[FULL - 1], round(RUNG_SHARES[RANK] * count)) for count in self._full_counts
        ]
        ladders = map(ladder, simulator.systems, self._full_counts, itertools.repeat(self._seeds))
        self._rungs = list(zip(*ladders, strict=True))  # the runs of each period
        self._tasks = np.array([min(map(expected_tasks, simulator.systems, runs)) for runs in self._rungs])
        self._trials: dict[bytes, Trial] = {}
        self._anchor: list[list[Figures]] = []  # on each rung
        self._anchor_losses: list[Estimate] = []
        self._luck = np.zeros((len(self._rungs), len(simulator.systems)))  # how much more a rung loses
        self.description = "Searching"

    @property
    def trials(self) -> list[Trial]:
        return list(self._trials.values())

    def glance_at(self, choices: Sequence[Choice]) -> None:
        self._climb([choice for choice in choices if choice.tobytes() not in self._trials], GLANCE)

    def losses(self, choice: Choice) -> NDArray[np.float64]:
        """The best guess so far, for each period."""
        trial = self._trials[choice.tobytes()]
        return np.maximum(0, trial.means - self._luck[trial.rung])

    def loss(self, choice: Choice) -> float:
        return float(self.losses(choice).max())

    def best_of(self, choices: Sequence[Choice], rung: int) -> Choice:
        """The leaders climb until the first is on `rung` and can be told apart. The earlier wins a tie."""
        trials = [self._trials[choice.tobytes()] for choice in choices]
        while True:
            first, *_ = leaders = sorted(trials, key=self._hope)[:CLIMBING_TOGETHER]
            lowest = min(trial.rung for trial in leaders)
            if first.rung >= self.telling_rung(first.choice, rung) and lowest >= SCREEN:
                return first.choice
            self._climb([trial.choice for trial in leaders if trial.rung == lowest], lowest + 1)

    def telling_rung(self, choice: Choice, lowest: int) -> int:
        """The first from `lowest` on which it loses enough tasks to be compared with others."""
        losses = self.loss(choice) * self._tasks
        return next((rung for rung in range(lowest, FULL) if losses[rung] >= TELLING_LOSSES), FULL)

    def anchor_at(self, choice: Choice) -> Measurement:
        self._anchor = [self._climb([choice], rung)[0] for rung in reversed(range(FULL + 1))][::-1]
        means = np.array(list(map(_means, self._anchor)))
        self._luck = means - means[FULL]
        measured = Measurement(choice, self._anchor[FULL])
        self._anchor_losses = measured.loss_rates
        return measured

    def is_promising(self, choice: Choice, limit: Limit) -> bool:
        """Whether it is worth asking if it `keeps` a limit that holds for the upper end of the interval."""
        reach = min(((one.high or 0) - one.mean for one in self._anchor_losses), default=0)
        return self._hope(self._trials[choice.tobytes()]) + reach <= limit.loss

    def plausible(self, choices: Sequence[Choice], limit: Limit) -> list[bool]:
        """Whether each might keep the limit, after a first look."""
        return [
            self._range(figures, SCREEN, limit)[0] <= limit.loss for figures in self._climb(choices, SCREEN)
        ]

    def keeps(self, choice: Choice, limit: Limit) -> bool:
        """Whether a choice keeps the limit. It climbs until that is clear, from the rung it has reached."""
        reached = self._trials.get(choice.tobytes(), Trial(choice)).rung
        for rung in range(min(max(reached, SCREEN), limit.last_rung), limit.last_rung + 1):
            figures = self._climb([choice], rung)[0]
            low, middle, high = self._range(figures, rung, limit)
            if rung == FULL and limit.is_sure:
                return Measurement(choice, figures).most_loss <= limit.loss
            if not low <= limit.loss < high:
                break
        return middle <= limit.loss

    def confirm(self, choice: Choice) -> Measurement:
        full = Measurement(choice, self._climb([choice], FULL)[0]).loss_rates
        counts = list(map(confirming_seed_count, self._full_counts, full, itertools.repeat(self._max_loss)))
        return self._afresh([choice], counts)[0]

    def sketch(self, choices: Sequence[Choice]) -> list[Measurement]:
        """Measure choices on fresh seeds, with wider intervals than `confirm` gives."""
        return self._afresh(choices, self._sketch_counts)

    def sketch_runs(self) -> list[list[Run]]:
        """Fresh runs for each period, as many as a sketch has."""
        return self._fresh_runs(self._sketch_counts)

    def outcomes(self, choice: Choice, period: int) -> Outcomes:
        """What became of a choice's tasks, on enough fresh seeds to lose many."""
        runs = self._rungs[self.telling_rung(choice, RANK)][period]
        return self._simulator.outcomes(
            period, choice, [run._replace(seed=next(self._seeds)) for run in runs]
        )

    def _afresh(self, choices: Sequence[Choice], counts: Sequence[int]) -> list[Measurement]:
        figures = self._simulator.figures(choices, self._fresh_runs(counts), self.description)
        return list(map(Measurement, choices, figures))

    def _fresh_runs(self, counts: Sequence[int]) -> list[list[Run]]:
        """Whole seeds that nothing else has used, or will."""
        return [[Run(next(self._seeds)) for _ in range(count)] for count in counts]

    def _climb(self, choices: Sequence[Choice], rung: int) -> list[list[Figures]]:
        results = self._simulator.figures(choices, self._rungs[rung], self.description)
        for choice, figures in zip(choices, results, strict=True):
            trial = self._trials.setdefault(choice.tobytes(), Trial(choice))
            if rung > trial.rung:
                trial.rung, trial.means = rung, _means(figures)
        return results

    def _hope(self, trial: Trial) -> float:
        """A trial's loss less what chance may have added, so that what has had few runs gets more."""
        loss = self.loss(trial.choice)
        error = 0 if trial.rung == FULL else math.sqrt(loss / self._tasks[trial.rung])
        return max(0.0, loss - HOPE_ERRORS * error)

    def _range(self, figures: Sequence[Figures], rung: int, limit: Limit) -> list[float]:
        """What a full measurement would give in the worst period: at least, most likely and at most."""
        ranges = []
        for own, anchor, full in zip(figures, self._anchor[rung], self._anchor_losses, strict=True):
            middle, below, above = (full.high or 0) if limit.is_sure else full.mean, 1.0, 1.0
            if len(own) > 1:
                more = own[:, LOSS] - anchor[:, LOSS]
                middle += more.mean()
                error, unseen = more.std(ddof=1) / math.sqrt(len(more)), UNSEEN_LOSSES / own[:, TASKS].sum()
                below = max((CLEAR_ERRORS if rung == SCREEN else LOSING_ERRORS) * error, unseen)
                above = max(CLEAR_ERRORS * error, unseen)
            ranges.append((middle - below, middle, middle + above))
        return np.max(ranges, axis=0).tolist()


def _means(figures: Sequence[Figures]) -> NDArray[np.float64]:
    return np.array([own[:, LOSS].sum() / max(1, len(own)) for own in figures])
