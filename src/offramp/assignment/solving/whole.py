"""Run any solver, and give its answer a proved bound and a status."""

import math
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from offramp.assignment.bounds.relaxation import relax
from offramp.assignment.budget import Budget
from offramp.assignment.incumbent import Incumbent, Model, meets
from offramp.assignment.model.covers import Covers
from offramp.assignment.model.plant import Plant
from offramp.assignment.model.problem import UNASSIGNED, Problem
from offramp.assignment.model.reasons import find_shortage
from offramp.assignment.parameters import TIE_BREAKING
from offramp.assignment.solver import Outcome, Solver, SolverSettings, solver_named
from offramp.assignment.solving.components import Component, components_of

Status = Literal["optimal", "feasible", "infeasible", "unknown"]
BOUND_WORK = 2.0  # for the bound or prices of a solver that has none, on top of the limit
LEAST_LEFT = 0.3  # of the limit, for the later parts of a plant however long the first took
TIE_WEIGHT = 1e-7  # of the cost, for all tie-breaks together; the solvers can still tell that apart


@dataclass(frozen=True)
class Solution:
    """A solver's outcome, with its cost and what is proved of it."""

    status: Status
    outcome: Outcome
    seconds: float = 0.0
    cost: float = math.inf
    most_placeable: int | None = None  # proved; only where devices may stay unassigned, and all count alike
    placed_most: bool = True  # proved: no more can be placed, the more important first
    fell_back: bool = False  # on a quick fill, since the solver had no answer of its own

    @classmethod
    def of(cls, plant: Plant, plan: np.ndarray) -> "Solution":
        """A valid plan, of which nothing is proved."""
        return cls("feasible", Outcome(plan), cost=plant.cost_of(plan))

    @property
    def used(self) -> float:
        """The share of the whole run's limit that it took."""
        return self.outcome.used

    def having(self, **fields: Any) -> "Solution":
        """The solution with these fields of its outcome changed."""
        return replace(self, outcome=replace(self.outcome, **fields))

    def bounded_by(self, bound: float) -> "Solution":
        """The solution with this bound in place of its own, and the status that follows."""
        return replace(self.having(bound=bound), status=status_of(bound, self.cost))


INFEASIBLE = Solution("infeasible", Outcome(None, bound=math.inf))


def solve(model: Model, solver: str | Solver, settings: SolverSettings) -> Solution:
    """Place every device. The outcome's assignment is a plan if the model is a plant."""
    if isinstance(model, Plant) and model.tolerance is not None and solver != "auto":
        # Only auto follows tolerances. For the others they become limits, and then no bound is a proof.
        prices = (solution := solve(model.with_tolerance_as_limit(), solver, settings)).outcome.prices
        return solution.having(prices=None if prices is None else prices[:, :-1]).bounded_by(-math.inf)
    if isinstance(model, Plant) and model.is_plain:
        start = None if settings.start is None else np.atleast_2d(settings.start)[0]
        solution = solve(model.kinds, solver, replace(settings, start=start))
        hosts = solution.outcome.assignment
        return solution if hosts is None else solution.having(assignment=model.choice_of(hosts))
    if _is_plainly_short(model):
        return INFEASIBLE
    if solver == "auto" and isinstance(model, Plant) and (parts := components_of(model, settings.start)):
        return _solve_apart(model, parts, settings)
    run, best = solver_named(solver) if isinstance(solver, str) else solver, Incumbent(model, settings)
    has_ties = isinstance(model, Plant) and model.tie_break is not None and solver != "greedy"
    outcome = _checked(run, model, settings.share(1 - has_ties * settings.parameters.tie_share))
    if outcome.assignment is not None:
        best.offer(model.choice_of(outcome.assignment))
        if isinstance(model, Problem) and settings.start is not None and best.choice is not None:
            best.offer(_without_idle_moves(model, best.choice, settings.start), or_equal=True)
    if has_ties and best.choice is not None and not outcome.interrupted:
        outcome = _break_ties(run, best, outcome)
    seconds, prices = time.perf_counter() - best.started - outcome.loading_s, outcome.prices
    best.prove(outcome.bound)
    with suppress(KeyboardInterrupt):
        prices = _complete_bound(best, outcome)
    outcome = replace(outcome, assignment=best.outcome().assignment, bound=best.bound, prices=prices)
    return Solution(status_of(best.bound, best.cost), outcome, seconds, best.cost)


def lower_bound(plant: Plant, work: float = BOUND_WORK) -> float:
    """What no valid plan costs less than, found without a search. It does not use the tolerances."""
    from offramp.assignment.bounds.covering import Covering

    if _is_plainly_short(plant):
        return math.inf
    if parts := components_of(plant):
        return math.fsum(len(one.copies) * lower_bound(one.plant, work / len(parts)) for one in parts)
    covering = Covering(plant, Covers.of(plant), Budget(work))
    while not covering.is_done:
        covering.step()
    return float(plant.tightened(covering.bound))


def _solve_apart(plant: Plant, parts: list[Component], settings: SolverSettings) -> Solution:
    """Solve each part, the smallest first, in its devices' share of what is left of the limit."""
    plan, bounds, solutions = np.full((2, plant.device_count), UNASSIGNED), [], list[Solution]()
    waiting = sum(part.plant.device_count for part in parts)
    for part in sorted(parts, key=lambda part: part.plant.device_count):
        is_interrupted = any(one.outcome.interrupted for one in solutions)
        left = max(1 - sum(one.used for one in solutions) / (settings.effort or 1), LEAST_LEFT)
        own = replace(settings.share(left * part.plant.device_count / waiting), start=part.start)
        solutions.append(solution := solve(part.plant, "greedy" if is_interrupted else "auto", own))
        waiting -= part.plant.device_count
        bound = solution.cost if solution.status == "optimal" else solution.outcome.bound
        bounds += [bound] * len(part.copies)
        if solution.outcome.assignment is None:
            break
        part.write(solution.outcome.assignment, plan)
    seconds, is_whole = sum(one.seconds for one in solutions), UNASSIGNED not in plan[0]
    cost, bound = plant.cost_of(plan) if is_whole else math.inf, math.fsum(bounds)
    if is_whole and all(one.status == "optimal" for one in solutions):
        bound = cost
    elif not is_whole and bound < math.inf:
        bound = -math.inf
    outcome = Outcome(
        plan if is_whole else None,
        [(seconds, cost)] if is_whole else [],
        "seconds",
        bound,
        _pooled_prices(plant) if is_whole else None,
        interrupted=any(one.outcome.interrupted for one in solutions),
        loading_s=sum(one.outcome.loading_s for one in solutions),
        used=sum(one.used for one in solutions),
    )
    return Solution(status_of(bound, cost), outcome, seconds, cost)


def _pooled_prices(plant: Plant) -> np.ndarray | None:
    """The limits' prices. With priced servers or backups they would not say what room is worth."""
    return None if plant.price.any() or plant.survives else relax(plant.pooled, Budget(BOUND_WORK)).prices


def _is_plainly_short(model: Model) -> bool:
    if isinstance(model, Problem):
        return model.has_stranded_device or bool(find_shortage(model))
    return model.kinds.has_stranded_device or bool((Covers.of(model).spare(model.count[None]) < 0).any())


def _checked(solver: Solver, model: Model, settings: SolverSettings) -> Outcome:
    outcome = Outcome(None, interrupted=True)
    with suppress(KeyboardInterrupt):  # before the solver has anything, when the start may still be valid
        outcome = solver(model, settings)
    if outcome.assignment is not None and not model.allows(model.choice_of(outcome.assignment)):
        raise RuntimeError("a solver gave an answer that breaks a rule")
    return outcome


def _break_ties(solver: Solver, best: Incumbent, first: Outcome) -> Outcome:
    """Among the plans that cost no more than the best, seek the least tie-break. Backups count last."""
    plant, plan, settings = best.problem, best.choice, best.settings
    assert plan is not None
    ties = plant.tie_break / (np.abs(plant.tie_break[plant.pairs_of(plan[0])]).sum() or 1)
    tied = replace(plant.kinds, cost=plant.kinds.cost + TIE_WEIGHT * (abs(best.cost) or 1) * ties)
    settings = replace(settings.share(settings.parameters.tie_share), start=plan, parameters=TIE_BREAKING)
    second = _checked(solver, replace(plant, kinds=tied), settings)
    if second.assignment is not None and meets(best.cost, plant.cost_of(second.assignment)):
        plan = second.assignment
    with suppress(KeyboardInterrupt):
        if plant.survives and not second.interrupted:
            from offramp.assignment.search.plans.purchase_search import with_best_backups

            plan = with_best_backups(plant, plan)
    best.choice, best.cost = plan, plant.cost_of(plan)
    loading_s, used = first.loading_s + second.loading_s, first.used + second.used
    return replace(first, interrupted=second.interrupted, loading_s=loading_s, used=used)


def _complete_bound(best: Incumbent, outcome: Outcome) -> np.ndarray | None:
    """Prove what the solver left out, and return the limits' prices where they say what room is worth."""
    model, work = best.problem, BOUND_WORK * (0.1 if outcome.interrupted else 1)
    problem = model.kinds if isinstance(model, Plant) else model
    best.prove(math.fsum(problem.least_per_device(problem.cost)))
    if isinstance(model, Plant):
        if outcome.bound == -math.inf and not outcome.interrupted:
            best.prove(lower_bound(model))
        return None if best.choice is None else _pooled_prices(model)
    if outcome.prices is not None:
        return outcome.prices
    relaxation = relax(model, Budget(work))
    best.prove(relaxation.bound)
    return relaxation.prices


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


def status_of(bound: float, cost: float) -> Status:
    """What a bound proves of a cost, which is inf where nothing valid was found."""
    if cost == math.inf:
        return "infeasible" if bound == math.inf else "unknown"
    return "optimal" if meets(bound, cost) else "feasible"
