"""The runs behind `offramp reproduce apso-sac`."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from offramp.assignment.generator import table_ii
from offramp.assignment.model.pairs import build_problem
from offramp.assignment.model.problem import Problem
from offramp.assignment.solver import PAPER_ITERATIONS, Solver, SolverSettings, solver_named
from offramp.assignment.swarm.control import Controls
from offramp.assignment.swarm.environment import (
    FIRST_TRAINING_SEED,
    instance_of_any_size,
    with_dearest_servers_outermost,
)
from offramp.assignment.swarm.solvers import constant_swarm
from offramp.assignment.swarm.tuning import tune_constants
from offramp.progress import progress_bar

PAPER_RUNS = 10
MANY_RUNS = 1000  # ten leave an interval wider than the gaps between the best swarms
UNSEEN_SEEDS = range(1000, 1030)
CONSTANTS, FITTED_CONSTANTS = "constants", "constants fitted to it"
REORDERED_CONSTANTS = "constants for dear outer servers"


@dataclass(frozen=True)
class Runs:
    """One method's runs on some problems."""

    curves: np.ndarray  # [problems, seeds, iterations]: the best cost so far
    seconds: float  # of one run: the median over seeds, averaged over problems

    @property
    def costs(self) -> np.ndarray:
        return self.curves[..., -1]


@dataclass(frozen=True)
class Experiment:
    """The tuned constants, and each method's runs on the paper's instance and on unseen ones."""

    constants: dict[str, Controls]
    on_paper: dict[str, Runs]
    costs_of_many: dict[str, np.ndarray]  # of the swarms, by seed, on the paper's instance
    on_unseen: dict[str, Runs]
    on_reordered: dict[str, Runs]


def run_experiment(quick: bool) -> Experiment:
    """Run every method. `quick` tunes on fewer runs, and runs each unseen instance once, not five times."""
    tuning_runs, unseen_runs = (10, 1) if quick else (100, 5)
    paper, unseen = build_problem(table_ii()), [instance_of_any_size(seed) for seed in UNSEEN_SEEDS]
    with progress_bar("Reproducing APSO-SAC", 6) as advance:
        training = [instance_of_any_size(FIRST_TRAINING_SEED + number) for number in range(tuning_runs)]
        constants = {}
        for name, problems in (
            (CONSTANTS, training),
            (REORDERED_CONSTANTS, list(map(with_dearest_servers_outermost, training))),
            (FITTED_CONSTANTS, [paper] * tuning_runs),
        ):
            constants[name] = tune_constants(problems)
            advance(1)
        solvers = {name: solver_named(name) for name in ("random", "pso", "apso", "apso-sac", "exact")}
        solvers |= {name: _with_constants(values) for name, values in constants.items()}
        on_paper = {name: _run(solver, [paper], PAPER_RUNS) for name, solver in solvers.items()}
        del solvers["random"]
        swarms = {name: solver for name, solver in solvers.items() if name != "exact"}
        many = {name: _run(solver, [paper], MANY_RUNS).costs[0] for name, solver in swarms.items()}
        advance(1)
        del solvers[FITTED_CONSTANTS]
        on_unseen = {name: _run(solver, unseen, unseen_runs) for name, solver in solvers.items()}
        advance(1)
        reordered = [with_dearest_servers_outermost(problem) for problem in unseen]
        on_reordered = {name: _run(solver, reordered, unseen_runs) for name, solver in solvers.items()}
        advance(1)
    return Experiment(constants, on_paper, many, on_unseen, on_reordered)


def _with_constants(values: Controls) -> Solver:
    return lambda problem, settings: constant_swarm(problem, settings, values)


def _run(solver: Solver, problems: Sequence[Problem], seeds: int) -> Runs:
    solver(problems[0], SolverSettings(math.inf))  # compiles, outside the timing
    curves, seconds = np.empty((len(problems), seeds, PAPER_ITERATIONS)), []
    for index, problem in enumerate(problems):
        for run in range(seeds):
            start = time.perf_counter()
            outcome = solver(problem, SolverSettings(math.inf, seed=index * seeds + run))
            seconds.append(time.perf_counter() - start)
            curves[index, run] = problem.cost[problem.choice_of(np.asarray(outcome.assignment))].sum()
            if outcome.history_unit == "iteration":
                for iteration, cost in outcome.history:
                    curves[index, run, int(iteration) - 1 :] = cost
    return Runs(curves, float(np.median(np.reshape(seconds, (-1, seeds)), axis=1).mean()))
