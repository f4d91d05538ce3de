"""The state of one search: its best valid choice, its best bound, and what is left of its budget."""

import math
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Generic, TypeVar

import numpy as np

from offramp.assignment.budget import Budget
from offramp.assignment.model.plant import Plant
from offramp.assignment.model.problem import Problem
from offramp.assignment.solver import Outcome, SolverSettings
from offramp.interrupts import ctrl_c_calls

LOADING_SHARE, MAX_LOADING_S = 0.3, 1.5  # the most of a time limit that loading code may take
FEWEST_STALLED_STEPS = 60
Model = TypeVar("Model", Problem, Plant)


class Incumbent(Generic[Model]):
    """The best `choice` so far, which for a plant is a plan. An inner search gets a part of a `budget`."""

    def __init__(self, problem: Model, settings: SolverSettings, budget: Budget | None = None) -> None:
        self.problem: Model = problem
        self.settings, self.parameters = settings, settings.parameters
        self.random = np.random.default_rng(settings.seed)
        self.choice: np.ndarray | None = None
        self.cost, self.bound = math.inf, -math.inf
        self.steps = self.stalled_steps = 0
        self.interrupted = False
        self.started, has_clock = time.perf_counter(), settings.time_limit_s < math.inf
        # The work that the search expects to do, of which its slow parts may take shares.
        self._horizon = (
            settings.time_limit_s if has_clock else settings.effort * self.parameters.stopping.work
        )
        self._stops_by_work = budget is None and not has_clock and settings.iterations is None
        self.budget = budget or Budget(
            self._horizon if self._stops_by_work else math.inf, settings.time_limit_s
        )
        self._history: list[tuple[float, float]] = []
        self._paused_s, self._milestone = 0.0, math.inf
        if settings.start is not None and problem.allows(choice := problem.choice_of(settings.start)):
            self.offer(choice)

    @property
    def is_proved(self) -> bool:
        return self.bound == math.inf or meets(self.bound, self.cost)

    @property
    def is_over(self) -> bool:
        patience = max(self.parameters.stopping.patience * self.problem.device_count**2, FEWEST_STALLED_STEPS)
        stalled = self.choice is not None and self.stalled_steps >= patience
        return self.is_proved or self.budget.is_spent or self.steps >= self.settings.steps or stalled

    def share(self, fraction: float) -> Budget:
        """A part of the budget for something that could otherwise take it all."""
        return self.budget.part(fraction * self._horizon, fraction)

    def offer(self, choice: np.ndarray, *, or_equal: bool = False) -> None:
        """Keep `choice` if it is valid and the cheapest yet."""
        cost = self.problem.cost_of(choice)
        self.budget.charge(calls=choice.ndim - 0.5, elements=choice.size * choice.ndim)
        if cost > self.cost or (cost == self.cost and not or_equal):
            return
        self.budget.charge(calls=choice.ndim**2, elements=4 * choice.size * choice.ndim)
        if self.problem.allows(choice):
            if cost < self.cost:
                self._note_gain(cost)
            self.choice, self.cost = choice, cost

    def prove(self, bound: float) -> None:
        """Take note of a lower bound."""
        self.bound = max(self.bound, float(self.problem.tightened(bound)))

    def _note_gain(self, cost: float) -> None:
        stopping, budget = self.parameters.stopping, self.budget
        self._history.append((time.perf_counter() - self.started, cost))
        self.stalled_steps = 0
        if self._stops_by_work and cost < self._milestone - stopping.progress * abs(cost):
            self._milestone = cost
            budget.work = max(
                budget.work, min(stopping.extension * budget.spent, stopping.cap * self._horizon)
            )

    @contextmanager
    def loading(self) -> Iterator[None]:
        """A stretch of loading code, which counts against a time limit only so far, since it may compile."""
        before = time.perf_counter()
        yield
        counted_s = min(LOADING_SHARE * self.settings.time_limit_s, MAX_LOADING_S)
        pause_s = max(time.perf_counter() - before - counted_s, 0)
        self.started += pause_s
        self.budget.deadline += pause_s
        self._paused_s += pause_s

    def interrupt(self) -> None:
        self.interrupted = self.budget.stop[0] = True

    def run(self, work: Callable[[], object]) -> None:
        """Do `work` in a thread, while this one watches the clock and Ctrl-C, which compiled loops cannot."""
        # An exception could come while the thread starts or ends, and would lose the best so far.
        with ctrl_c_calls(self.interrupt), ThreadPoolExecutor(1) as pool:
            future = pool.submit(work)
            try:
                while not future.done() and not self.budget.is_late:
                    wait([future], timeout=0.02)
            finally:
                self.budget.stop[0] |= not future.done()
        future.result()

    def outcome(self, prices: np.ndarray | None = None) -> Outcome:
        settings, seconds = self.settings, time.perf_counter() - self.started
        used = max(self.steps / settings.steps, seconds / max(settings.time_limit_s, 1e-9))
        if self._stops_by_work:
            used = self.budget.spent / max(self._horizon, 1e-9)
        return Outcome(
            None if self.choice is None else self.problem.assignment_of(self.choice),
            self._history,
            "seconds",
            self.bound,
            prices,
            self.interrupted,
            self._paused_s,
            settings.effort * used,
        )


def meets(bound: float, cost: float) -> bool:
    """Whether the bound proves the cost optimal, but for rounding."""
    return cost < math.inf and cost - bound <= min(1e-12 * abs(cost), max(0.5, 4 * math.ulp(cost)))
