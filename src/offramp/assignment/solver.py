"""What a solver is: a function of a problem and settings that returns an outcome."""

import math
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from offramp.assignment.model.problem import Problem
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
PLANT_SOLVERS = {  # those that honour prices, counts, groups and backups
    "auto": "offramp.assignment.auto:auto_plan",
    "exact": "offramp.assignment.exact:exact_plan",
    "greedy": "offramp.assignment.search.plans.trials:greedy_plan",
}
THREADS = 2
PAPER_ITERATIONS = 50
MAX_EXACT_PAIRS = 200_000  # beyond this HiGHS overruns its time limit before it has any answer


@dataclass(frozen=True)
class SolverSettings:
    time_limit_s: float = 10.0  # may be inf when `iterations` is set
    iterations: int | None = None  # None: PAPER_ITERATIONS for swarms and random search, no limit for others
    seed: int = 0
    particles: int = 50
    controller: Path | None = None  # apso-sac's model file; None for the one that ships
    start: np.ndarray | None = None  # an assignment or a plan to start from, perhaps partial or invalid

    @property
    def threads(self) -> int:
        """Threads race, so a run that must repeat exactly has only one."""
        return THREADS if self.iterations is None else 1


@dataclass(frozen=True)
class Outcome:
    assignment: np.ndarray | None  # each device's server, or a plant's plan; None if none was found
    history: list[tuple[float, float]] = field(default_factory=list)  # (step, best valid cost so far)
    history_unit: str = "iteration"  # what a step is: "iteration" or "seconds"
    bound: float = -math.inf  # proved by the solver, if it can; inf proves that nothing is valid
    prices: np.ndarray | None = None  # (servers, resources) of the linear relaxation, if it was solved
    interrupted: bool = False  # by Ctrl-C
    loading_s: float = 0.0  # spent compiling, and not counted against the time limit


# Every device of the problem has a pair. On Ctrl-C a solver returns what it has.
Solver = Callable[[Problem, SolverSettings], Outcome]


def solver_named(name: str) -> Solver:
    if name not in SOLVERS:
        raise InputError(f"there is no solver {name!r}: choose from {', '.join(SOLVERS)}")
    return pkgutil.resolve_name(SOLVERS[name])
