"""What a solver is: a function of a model and settings that returns an outcome."""

import math
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from offramp.assignment.parameters import Parameters
from offramp.errors import InputError

SOLVERS = {
    "auto": "offramp.assignment.auto:auto",
    "exact": "offramp.assignment.exact:exact",
    "greedy": "offramp.assignment.baselines:greedy",
    "random": "offramp.assignment.baselines:random_search",
    "pso": "offramp.assignment.swarm.solvers:pso",
    "apso": "offramp.assignment.swarm.solvers:apso",
    "apso-sac": "offramp.assignment.swarm.solvers:apso_sac",
}
PLANT_SOLVERS = ("auto", "exact", "greedy")  # those that take a Plant as well as a Problem
PAPER_ITERATIONS = 50
PEERS_TIME_LIMIT_S = 10.0  # the default of the solvers that do not count their work
FEWEST_SHARED_ITERATIONS = 20


@dataclass(frozen=True)
class SolverSettings:
    """A solver's limits, seed and start. With neither limit, `auto` stops by the work that it has done."""

    time_limit_s: float = math.inf
    iterations: int | None = None  # None: PAPER_ITERATIONS for swarms and random search
    seed: int = 0
    particles: int = 50
    controller: Path | None = None  # apso-sac's model file; None for the one that ships
    start: np.ndarray | None = None  # an assignment or a plan to start from, perhaps partial or invalid
    effort: float = 1.0  # the share of the whole run's limit that these settings stand for
    parameters: Parameters = field(default_factory=Parameters)

    @classmethod
    def limited(
        cls, solver: str, time_limit_s: float | None, iterations: int | None, **others: Any
    ) -> "SolverSettings":
        """Settings with the limits that a user gave, or else the solver's default."""
        if time_limit_s is None:
            time_limit_s = math.inf if solver == "auto" or iterations else PEERS_TIME_LIMIT_S
        return cls(time_limit_s, iterations, **others)

    def share(self, fraction: float) -> "SolverSettings":
        """The settings of one of several solves that divide the limit between them, whichever it is."""
        seconds = fraction * self.time_limit_s if self.time_limit_s < math.inf else math.inf
        return replace(self, time_limit_s=seconds, effort=fraction * self.effort)

    @property
    def steps(self) -> float:
        """`auto`'s share of the iterations."""
        if self.iterations is None:
            return math.inf
        return max(math.ceil(self.effort * self.iterations), min(self.iterations, FEWEST_SHARED_ITERATIONS))


@dataclass(frozen=True)
class Outcome:
    """What a solver found and proved."""

    assignment: np.ndarray | None  # each device's server, or a plant's plan; None if none was found
    history: list[tuple[float, float]] = field(default_factory=list)  # (step, best valid cost so far)
    history_unit: str = "iteration"  # what a step is: "iteration" or "seconds"
    bound: float = -math.inf  # proved by the solver, if it can; inf proves that nothing is valid
    prices: np.ndarray | None = None  # (servers, resources) of the linear relaxation, if it was solved
    interrupted: bool = False  # by Ctrl-C
    loading_s: float = 0.0  # spent compiling, and not counted against the time limit
    used: float = 0.0  # the share of the whole run's limit that it took


# It takes a Problem, or a Plant if it is in PLANT_SOLVERS, in which every device has a pair.
# On Ctrl-C it returns what it has.
Solver = Callable[[Any, SolverSettings], Outcome]


def solver_named(name: str) -> Solver:
    if name not in SOLVERS:
        raise InputError(f"there is no solver {name!r}: choose from {', '.join(SOLVERS)}")
    return pkgutil.resolve_name(SOLVERS[name])
