"""Run any solver, and give its answer a proved bound and a status."""

import math
import pkgutil
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from offramp.assignment.bounds.relaxation import relax
from offramp.assignment.incumbent import Incumbent, meets
from offramp.assignment.model.covers import Covers
from offramp.assignment.model.plant import Plant
from offramp.assignment.model.problem import UNASSIGNED, Problem
from offramp.assignment.model.reasons import find_shortage
from offramp.assignment.solver import PLANT_SOLVERS, Outcome, Solver, SolverSettings, solver_named

Status = Literal["optimal", "feasible", "infeasible", "unknown"]
MIN_BOUND_S = 0.5  # for the bound of a solver that has none, even past the time limit
TIE_SHARE = 0.1  # of the time, for choosing among plans of equal cost
TIE_WEIGHT = 1e-7  # of the cost, for all tie-breaks together; the solvers can still tell that apart


class Lateness(NamedTuple):
    """On `server`, holding `devices` once `failed` has failed, the `late` ones are not surely on time."""

    server: int
    failed: int
    devices: np.ndarray
    pairs: np.ndarray  # theirs with its kind
    late: np.ndarray
    share: np.ndarray  # of each late one's tasks, those on time


@dataclass(frozen=True)
class Solution:
    status: Status
    outcome: Outcome
    seconds: float = 0.0
    cost: float = math.inf
    most_placeable: int | None = None  # proved; only where devices may stay unassigned, and all count alike
    placed_most: bool = True  # proved: no more can be placed, the more important first
    fell_back: bool = False  # on a quick fill, since the solver had no answer of its own
    delays: pl.DataFrame | None = None  # simulated, with a row for each device
    lateness: Sequence[Lateness] = ()  # of the last plan that simulation refused


INFEASIBLE = Solution("infeasible", Outcome(None, bound=math.inf))


def solve(problem: Problem, solver: Solver, settings: SolverSettings) -> Solution:
    """Place every device."""
    if problem.has_stranded_device or find_shortage(problem):
        return INFEASIBLE
    best = Incumbent(problem, settings)
    outcome = Outcome(None, interrupted=True)
    with suppress(KeyboardInterrupt):  # before the solver has anything, when the start may still be valid
        outcome = solver(problem, settings)
    if outcome.assignment is not None:
        choice = problem.choice_of(outcome.assignment)
        if not problem.allows(choice):
            raise RuntimeError("a solver gave an assignment that breaks a rule")
        best.offer(choice)
        if settings.start is not None and best.choice is not None:
            best.offer(_without_idle_moves(problem, best.choice, settings.start), or_equal=True)
    seconds = time.perf_counter() - best.started - outcome.loading_s
    best.prove(outcome.bound)
    prices = outcome.prices
    if prices is None:
        prices = np.zeros_like(problem.capacity)
        best.prove(math.fsum(problem.least_per_device(problem.cost)))
        spare_s = 0 if outcome.interrupted else settings.time_limit_s - seconds
        with suppress(KeyboardInterrupt):
            relaxation = relax(problem, max(spare_s, MIN_BOUND_S))
            best.prove(relaxation.bound)
            prices = relaxation.prices

    status = status_of(best.bound, best.cost)
    assignment = best.outcome().assignment
    return Solution(
        status, replace(outcome, assignment=assignment, bound=best.bound, prices=prices), seconds, best.cost
    )


def _without_idle_moves(problem: Problem, choice: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Send back each device whose move saved nothing, if its old server has room."""
    home, choice, room = problem.choice_of(start), choice.copy(), problem.capacity - problem.loads(choice)
    for device in np.flatnonzero(
        (home != UNASSIGNED) & (home != choice) & (problem.cost[home] <= problem.cost[choice])
    ):
        old, new = home[device], choice[device]
        if (problem.need[old] <= room[problem.server[old]]).all():
            room[problem.server[old]] -= problem.need[old]
            room[problem.server[new]] += problem.need[new]
            choice[device] = old
    return choice


def solve_plant(plant: Plant, solver: str, settings: SolverSettings) -> Solution:
    """Place every device, by the solver of this name. The outcome's assignment is a plan."""
    # Only auto follows tolerances. For the others they become limits, and then no bound is a proof.
    posed = plant if solver == "auto" else plant.with_tolerance_as_limit()
    if posed.kinds.has_stranded_device:
        solution = INFEASIBLE
    elif posed.is_plain:
        start = None if settings.start is None else np.atleast_2d(settings.start)[0]
        solution = solve(posed.kinds, solver_named(solver), replace(settings, start=start))
        if (hosts := solution.outcome.assignment) is not None:
            solution = replace(solution, outcome=replace(solution.outcome, assignment=plant.choice_of(hosts)))
    else:
        solution = _solve_beyond_limits(posed, solver, settings)
    if posed is plant:
        return solution
    prices = None if (prices := solution.outcome.prices) is None else prices[:, :-1]
    outcome = replace(solution.outcome, bound=-math.inf, prices=prices)
    return replace(solution, status="unknown" if outcome.assignment is None else "feasible", outcome=outcome)


def _solve_beyond_limits(plant: Plant, solver: str, settings: SolverSettings) -> Solution:
    covers = Covers.of(plant)
    if (covers.spare(plant.count[None]) < 0).any():
        return INFEASIBLE
    run, best = pkgutil.resolve_name(PLANT_SOLVERS[solver]), Incumbent(plant, settings)
    share = 1 if plant.tie_break is None else 1 - TIE_SHARE
    outcome = Outcome(None, interrupted=True)
    with suppress(KeyboardInterrupt):
        outcome = run(plant, replace(settings, time_limit_s=share * settings.time_limit_s))
    if outcome.assignment is not None:
        if not plant.allows(outcome.assignment):
            raise RuntimeError("a solver gave a plan that breaks a rule")
        best.offer(outcome.assignment)
    best.prove(outcome.bound)
    best.prove(math.fsum(plant.kinds.least_per_device(plant.kinds.cost)))
    loading_s, prices = outcome.loading_s, None
    with suppress(KeyboardInterrupt):
        breaks_ties = solver != "greedy" and not outcome.interrupted
        if breaks_ties and plant.tie_break is not None and best.choice is not None:
            ties = plant.tie_break / (plant.tie_break[plant.pairs_of(best.choice[0])].sum() or 1)
            tied = replace(plant.kinds, cost=plant.kinds.cost + TIE_WEIGHT * (best.cost or 1) * ties)
            brief = replace(settings, time_limit_s=TIE_SHARE * settings.time_limit_s, start=best.choice)
            second = run(replace(plant, kinds=tied), brief)
            loading_s += second.loading_s
            outcome = replace(outcome, interrupted=second.interrupted)
            if meets(best.cost, plant.cost_of(second.assignment)):
                best.choice, best.cost = second.assignment, plant.cost_of(second.assignment)
        if outcome.bound == -math.inf and not outcome.interrupted:
            from offramp.assignment.bounds.covering import cheapest_cover, cheapest_mix

            best.prove(cheapest_cover(plant, covers, cheapest_mix(plant, MIN_BOUND_S), MIN_BOUND_S)[0])
        if best.choice is not None and not plant.price.any() and not plant.survives:
            prices = relax(plant.pooled, MIN_BOUND_S).prices
    outcome = replace(outcome, assignment=best.choice, bound=best.bound, prices=prices)
    return Solution(
        status_of(best.bound, best.cost), outcome, time.perf_counter() - best.started - loading_s, best.cost
    )


def status_of(bound: float, cost: float) -> Status:
    """`cost` is inf where nothing valid was found."""
    if cost == math.inf:
        return "infeasible" if bound == math.inf else "unknown"
    return "optimal" if meets(bound, cost) else "feasible"
