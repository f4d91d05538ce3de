"""Prices for large problems: maximise the dual with each device's minimum softened, ever less."""

import math
from dataclasses import replace

import numpy as np
from scipy.optimize import Bounds, OptimizeResult, minimize

from offramp.assignment.bounds.prices import Relaxation
from offramp.assignment.budget import Budget
from offramp.assignment.model.problem import Problem
from offramp.compiled import kernel

COOLING = 4.0
STAGES = 30
TRUST_RADIUS = 16.0  # temperatures
STEPS_PER_STAGE = 120
SAMPLE_PAIRS = 100_000
SAMPLE_PAIRS_PER_DEVICE, SAMPLE_DEVICES_PER_SERVER, MOST_SAMPLED = 20, 5, 0.7  # or else it takes all
SETTLED = 2e-6  # of the bound: a stage that gains less is the last
NEGLIGIBLE = 16.0  # temperatures above a device's best, where a pair's share is 1e-7


def smoothed_relaxation(problem: Problem, budget: Budget) -> Relaxation:
    best = latest = Relaxation.at(problem, np.zeros_like(problem.capacity))
    temperature, repeats = problem.most_per_device(best.reduced_cost).mean() / COOLING or 1.0, 0
    for stage in range(STAGES):
        # Pairs far from a device's best are left out, so prices may move only so far as to keep them far.
        near = latest.reduced_cost <= (NEGLIGIBLE * temperature if stage else math.inf)
        radius = TRUST_RADIUS if stage else 1e6
        prices, hit_radius = _ascend(_sample(problem, near), latest.prices, temperature, radius, budget)
        before, latest = latest, Relaxation.at(problem, prices, temperature)
        budget.charge(calls=10, elements=5 * len(problem.cost))
        best = latest if stage == 0 or latest.bound > best.bound else best
        slack = max(abs(latest.bound - before.bound), 1e-3 * temperature * problem.device_count)
        if best.bound == math.inf or slack < SETTLED * abs(best.bound) or budget.is_spent:
            break
        if hit_radius and repeats < 2 and latest.bound > before.bound:
            repeats += 1
        else:
            temperature, repeats = temperature / COOLING, 0
    return best


def _sample(problem: Problem, near: np.ndarray) -> Problem:
    """The near pairs. While there are very many, those of a sample of devices, with capacities to match."""
    pairs = np.flatnonzero(near)
    share = max(
        SAMPLE_PAIRS / len(pairs),
        SAMPLE_PAIRS_PER_DEVICE * problem.device_count / len(pairs),
        SAMPLE_DEVICES_PER_SERVER * problem.server_count / problem.device_count,
    )
    if share > MOST_SAMPLED:
        return problem.restricted_to(pairs)
    sampled = np.random.default_rng(0).random(problem.device_count) < share
    part = problem.part(pairs[sampled[problem.device[pairs]]])
    needs = (
        np.add.reduceat(problem.need, problem.first_pair[:-1]) / np.diff(problem.first_pair)[:, None] + 1e-300
    )
    capacity = problem.capacity * needs[sampled].sum(axis=0) / needs.sum(axis=0)
    return replace(part, capacity=capacity)


def _ascend(
    problem: Problem, start: np.ndarray, temperature: float, radius: float, budget: Budget
) -> tuple[np.ndarray, bool]:
    """L-BFGS-B on prices, in units where a step of 1 changes a typical pair's cost by the temperature.

    Also says whether a price moved the whole `radius`.
    """
    limited = np.isfinite(problem.capacity)
    capacity = np.where(limited, problem.capacity, 0)
    unit = temperature / problem.typical_need
    pairs = problem.first_pair, problem.server, problem.cost, problem.need

    def loss(steps: np.ndarray) -> tuple[float, np.ndarray]:
        prices, loads = steps.reshape(start.shape) * unit, np.zeros_like(start)
        budget.charge(calls=1, elements=20 * start.size, soft_pairs=len(problem.cost))
        value = _soft_choices(pairs, prices, temperature, loads) - (prices * capacity).sum()
        return -value / temperature, ((capacity - loads) * unit / temperature).ravel()

    def stop_when_spent(intermediate_result: OptimizeResult) -> None:
        if budget.is_spent:
            raise StopIteration

    steps = (start / unit).ravel()
    bounds = Bounds(np.maximum(steps - radius, 0), np.where(limited.ravel(), steps + radius, 0))
    options = {"maxiter": STEPS_PER_STAGE, "ftol": 0, "gtol": 1e-3}
    found = minimize(
        loss, steps, jac=True, method="L-BFGS-B", bounds=bounds, callback=stop_when_spent, options=options
    )
    return np.maximum(found.x, 0).reshape(start.shape) * unit, np.abs(found.x - steps).max() > 0.99 * radius


@kernel
def _soft_choices(
    pairs: tuple[np.ndarray, ...], prices: np.ndarray, temperature: float, loads: np.ndarray
) -> float:
    """Sum each device's soft minimum of priced costs, and add its softly chosen needs to `loads`."""
    (first_pair, server, cost, need), shares, value = pairs, np.empty(len(prices)), 0.0
    for device in range(len(first_pair) - 1):
        first, count = first_pair[device], first_pair[device + 1] - first_pair[device]
        least, total = np.inf, 0.0
        for k in range(count):
            priced = cost[first + k]
            for r in range(need.shape[1]):
                priced += need[first + k, r] * prices[server[first + k], r]
            shares[k], least = priced, min(least, priced)
        for k in range(count):
            above = (shares[k] - least) / temperature
            shares[k] = math.exp(-above) if above < NEGLIGIBLE else 0.0
            total += shares[k]
        for k in range(count):
            if shares[k] > 0:
                share = shares[k] / total
                for r in range(need.shape[1]):
                    loads[server[first + k], r] += share * need[first + k, r]
        value += least - temperature * math.log(total)
    return value
