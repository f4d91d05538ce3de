"""Place as many devices as fit, the most important first, and then at least cost."""

import math
import time
from dataclasses import replace
from typing import Any

import numpy as np

from offramp.assignment.baselines import first_fit
from offramp.assignment.bounds.relaxation import relax
from offramp.assignment.budget import Budget
from offramp.assignment.model.links import NO_LINK
from offramp.assignment.model.plant import Plant
from offramp.assignment.model.problem import UNASSIGNED, Problem
from offramp.assignment.solver import Outcome, SolverSettings
from offramp.assignment.solving.whole import BOUND_WORK, Solution, solve

COUNTING_SHARE = 0.5  # of the limit, at most, for placing as many as fit
LEAST_COSTING_SHARE = 0.1  # for the cost, even if that overran


def solve_partly(
    plant: Plant, solver: str, settings: SolverSettings, idle_cost: np.ndarray, tier: np.ndarray
) -> Solution:
    """The best partial plan. Leaving one out costs its `idle_cost`; no number outweighs an earlier `tier`."""
    placeable = plant.options > plant.survives
    plan, stranded_cost = np.full((2, plant.device_count), UNASSIGNED), idle_cost[~placeable].sum()
    if not placeable.any():
        return Solution("optimal", Outcome(plan, bound=stranded_cost), cost=stranded_cost, most_placeable=0)
    plant = plant.only(placeable)
    settings = replace(settings, start=None if settings.start is None else settings.start[..., placeable])
    tier = np.unique(tier[placeable], return_inverse=True)[1]
    if plant.kinds.resource_count or not plant.has_only_limits:
        solution = _most_then_cheapest(plant, solver, settings, idle_cost[placeable], tier)
    else:
        solution = replace(solve(plant, solver, settings), most_placeable=plant.device_count)
    outcome = solution.outcome
    if outcome.assignment is None:
        return solution
    plan[:, placeable] = np.where(outcome.assignment < plant.server_count, outcome.assignment, UNASSIGNED)
    history = [(step, cost + stranded_cost) for step, cost in outcome.history]
    prices = outcome.prices
    if prices is not None and len(prices) > len(plant.count):
        prices = _prices_among(plant, plan[0, placeable] != UNASSIGNED)
    solution = solution.having(assignment=plan, history=history, bound=outcome.bound + stranded_cost)
    return replace(solution.having(prices=prices), cost=solution.cost + stranded_cost)


def _prices_among(plant: Plant, placed: np.ndarray) -> np.ndarray:
    """The prices among the placed devices alone, since a dummy server's hold the worth of placing more."""
    if not placed.any():
        return np.zeros_like(plant.kinds.capacity)
    problem = plant.only(placed).pooled
    roomier = replace(problem, capacity=problem.capacity + 0.01 * problem.typical_need)
    return relax(roomier, Budget(BOUND_WORK)).prices


def _most_then_cheapest(
    plant: Plant, solver: str, settings: SolverSettings, idle_cost: np.ndarray, tier: np.ndarray
) -> Solution:
    """Solve a problem for each tier and one for the cost, since huge prices would drown the rest."""
    started, tiers = time.perf_counter(), tier.max() + 1
    kinds = replace(plant.kinds, cost=np.zeros_like(plant.kinds.cost))
    free = replace(plant, kinds=kinds, price=np.zeros_like(plant.price), tie_break=None)
    places = np.full(tiers, math.inf)
    unlimited = _with_dummy_servers(free, np.ones(len(tier)), tier, places)

    def waiting(plan: np.ndarray) -> list[int]:
        return np.bincount(tier[plan[0] >= plant.server_count], minlength=tiers).tolist()

    start = _filled(unlimited, settings.start, tier)
    spent_s, fewest, proved, fell_back, interrupted = time.perf_counter() - started, 0, True, False, False
    used = 0.0
    for turn in range(tiers):
        left = COUNTING_SHARE - used / settings.effort
        if waiting(start)[turn] and (interrupted or (turn and left <= 0)):
            proved = False
        elif waiting(start)[turn]:
            # The fill is only something to fall back on, since a search that starts from it places fewer.
            counting = _with_dummy_servers(free, (tier == turn).astype(float), tier, places)
            share = max(left, 0) / min(sum(map(bool, waiting(start)[turn:])), 3)
            own = replace(settings.share(share), start=start if turn else settings.start)
            most = solve(counting, solver, own)
            spent_s, used = spent_s + most.seconds, used + most.used
            interrupted, found = most.outcome.interrupted, most.outcome.assignment
            if found is not None:
                start = min(start, found, _filled(unlimited, found, tier), key=waiting)
            fewest, fell_back = int(max(most.outcome.bound, 0)), fell_back or found is None
            proved &= waiting(start)[turn] <= fewest
        places[turn] = waiting(start)[turn]
    costed = _with_dummy_servers(plant, idle_cost, tier, places) if places.any() else plant
    left = 0 if interrupted else max(1 - used / settings.effort, LEAST_COSTING_SHARE)
    cheapest = solve(costed, solver, replace(settings.share(left), start=start))
    delay = spent_s * (cheapest.outcome.history_unit == "seconds")
    history = [(step + delay, cost) for step, cost in cheapest.outcome.history]
    return Solution(
        cheapest.status if proved or cheapest.outcome.assignment is None else "feasible",
        replace(
            cheapest.outcome,
            history=history,
            interrupted=interrupted or cheapest.outcome.interrupted,
            used=used + cheapest.used,
        ),
        spent_s + cheapest.seconds,
        cheapest.cost,
        plant.device_count - fewest if tiers == 1 else None,
        proved,
        fell_back,
    )


def _filled(counting: Plant, previous: np.ndarray | None, tier: np.ndarray) -> np.ndarray:
    """A valid plan. In each tier devices stay put while there is room, then the smallest go first."""
    problem, real_servers = counting.kinds, counting.server_count - counting.dummy_kinds
    size = (problem.need / problem.typical_need).sum(axis=1)
    preference = np.where(counting.is_real[problem.server], size, size.max() + 1)
    if previous is not None:
        previous = counting.choice_of(np.where(previous < real_servers, previous, UNASSIGNED))
        stayed = counting.pairs_of(previous[0])
        preference[stayed[stayed != UNASSIGNED]] = -1
    order, dummies = np.lexsort((problem.least_per_device(preference), tier)), real_servers + tier
    if counting.is_plain:
        choice = first_fit(problem, order, preference, math.inf)
        assert choice is not None  # all fit on the dummies
        hosts = problem.server[choice]
        # A running total can round in a load's favour.
        return counting.choice_of(np.where(problem.overdrawn(choice)[hosts].any(axis=1), dummies, hosts))
    from offramp.assignment.search.plans.purchase_search import filled

    plan = filled(counting, previous, Budget(), order)
    return counting.choice_of(dummies) if plan is None else plan


def _with_dummy_servers(plant: Plant, cost: np.ndarray, tier: np.ndarray, places: np.ndarray) -> Plant:
    """The plant with a dummy for each tier, whose `places` count in the first resource at a usual need."""
    problem, ends, dummies = plant.kinds, plant.kinds.first_pair[1:], len(places)
    if not problem.resource_count:
        problem = replace(
            problem, need=np.zeros((len(problem.cost), 1)), capacity=np.ones((problem.server_count, 1))
        )
    needs = problem.need[problem.need[:, 0] > 0, 0]
    need, capacity = np.zeros(problem.resource_count), np.full((dummies, problem.resource_count), math.inf)
    need[0] = np.quantile(needs, 0.5, method="lower") if len(needs) else 1
    capacity[:, 0] = places * need[0]
    kinds = Problem(
        problem.first_pair + np.arange(len(problem.first_pair)),
        np.insert(problem.server, ends, problem.server_count + tier),
        np.insert(problem.cost, ends, cost),
        np.insert(problem.need, ends, need, axis=0),
        np.vstack([problem.capacity, capacity]),
    )
    extras: dict[str, Any] = {
        name: np.insert(values, ends, math.inf if name == "tolerance" else 0)
        for name, values in plant.pair_extras.items()
    }
    if links := plant.links:
        link, link_need = np.insert(links.link, ends, NO_LINK), np.insert(links.need, ends, 0)
        extras["links"] = replace(links, link=link, need=link_need)
    count, price = np.r_[plant.count, np.ones(dummies, np.int64)], np.r_[plant.price, np.zeros(dummies)]
    return replace(plant, kinds=kinds, count=count, price=price, dummy_kinds=dummies, **extras)
