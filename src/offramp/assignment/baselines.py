"""`greedy` and `random`: what a solver has to beat."""

import math
import time
from dataclasses import replace

import numpy as np

from offramp.assignment.incumbent import Incumbent, Model
from offramp.assignment.model.plant import Plant
from offramp.assignment.model.problem import ROUNDING, Problem
from offramp.assignment.solver import PAPER_ITERATIONS, Outcome, SolverSettings


def greedy(model: Model, settings: SolverSettings) -> Outcome:
    incumbent = Incumbent(model, settings)
    if (choice := greedy_choice(incumbent)) is not None:
        incumbent.offer(choice)
    return incumbent.outcome()


def greedy_choice(incumbent: Incumbent) -> np.ndarray | None:
    """A greedy choice: devices of most regret go first, each to its cheapest server that still has room.

    In a plant the largest go first, each where it adds least, buying as they go.
    """
    if isinstance(model := incumbent.problem, Plant):
        from offramp.assignment.search.plans.purchase_search import filled

        return filled(model, incumbent.settings.start, incumbent.budget)
    incumbent.budget.charge(calls=model.device_count / 10)
    return by_regret(model, incumbent.budget.deadline)


def by_regret(problem: Problem, deadline: float) -> np.ndarray | None:
    others = problem.cost.copy()
    others[problem.cheapest_choice(problem.cost)] = math.inf
    regret = problem.least_per_device(others) - problem.least_per_device(problem.cost)
    return first_fit(problem, np.argsort(-regret, kind="stable"), problem.cost, deadline)


def random_search(problem: Problem, settings: SolverSettings) -> Outcome:
    """The best of as many draws as a swarm makes. Each device takes any server that still has room for it."""
    incumbent, random, history = Incumbent(problem, settings), np.random.default_rng(settings.seed), []
    try:
        for draw in range((settings.iterations or PAPER_ITERATIONS) * settings.particles):
            choice = problem.first_pair[:-1] + random.integers(np.diff(problem.first_pair))
            if problem.overdrawn(choice).any():
                order = random.permutation(problem.device_count)
                choice = first_fit(
                    problem, order, random.random(len(problem.cost)), incumbent.budget.deadline
                )
            if choice is not None:
                incumbent.offer(choice)
            late = incumbent.budget.is_late
            if incumbent.choice is not None and (late or (draw + 1) % settings.particles == 0):
                history.append((draw // settings.particles + 1.0, incumbent.cost))
            if late:
                break
    except KeyboardInterrupt:
        incumbent.interrupted = True
    return replace(incumbent.outcome(), history=history, history_unit="iteration")


def first_fit(
    problem: Problem, order: np.ndarray, preference: np.ndarray, deadline: float
) -> np.ndarray | None:
    """The choice in which each device, in `order`, takes its pair of least `preference` that has room."""
    choice, room = problem.cheapest_choice(preference), problem.capacity * (1 + ROUNDING)
    for device in order if problem.resource_count else ():
        pairs = problem.pairs_of_device(device)
        fits = (problem.need[pairs] <= room[problem.server[pairs]]).all(axis=1)
        if not fits.any() or time.perf_counter() > deadline:
            return None
        choice[device] = pair = pairs.start + np.where(fits, preference[pairs], math.inf).argmin()
        room[problem.server[pair]] -= problem.need[pair]
    return choice
