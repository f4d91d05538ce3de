"""The allocator `index`, against closed forms and the best of all orders."""

import itertools

import numpy as np
import polars as pl
import pytest
from scipy.optimize import minimize

from tests.vehicular.cases import always, fates, parked, tasks, trace

TINY_MB, RSU_HZ = 1e-7, 5e9
KEYS = {"allocator": "index", "tasks__result_ratio": 0}


def ran(policy, rows, name="delay_s", moves=None, **keys):
    table = rows if isinstance(rows, pl.DataFrame) else tasks(*rows)
    moves = parked(**dict.fromkeys(table["vehicle"], 20)) if moves is None else moves
    return np.array([row[name] for row in fates(policy, moves, table, **KEYS | keys)])


def burst(works_s, deadlines_s):
    both = enumerate(zip(works_s, deadlines_s, strict=True))
    return tasks(*[(0, f"v{task}", TINY_MB, RSU_HZ * work_s, due_s) for task, (work_s, due_s) in both])


def least_cost(works_s, deadlines_s, weights):
    """Over all orders on one core, in which a task that would be late is left out."""
    costs = []
    for order in itertools.permutations(range(len(works_s))):
        cost = now_s = 0.0
        for task in order:
            is_late = now_s + works_s[task] > deadlines_s[task]
            now_s += 0 if is_late else works_s[task]
            cost += weights[task] * (0.6 * deadlines_s[task] + 2 if is_late else 0.6 * now_s)
        costs.append(cost)
    return min(costs)


def test_with_time_to_spare_it_finds_the_best_order_for_weighted_tasks():
    works_s, weights = np.random.default_rng(0).uniform([0.05, 0.2], [0.5, 5], (6, 2)).T
    table = burst(works_s, 6 * [90]).with_columns(pl.Series("class", list("abcdef")))
    classes = [{"name": name, "weight": own} for name, own in zip("abcdef", weights.tolist(), strict=True)]
    cost = ran("edge", table, "cost", tasks__classes=classes).sum()
    assert cost == pytest.approx(least_cost(works_s, 6 * [90], weights), rel=1e-4)


def test_under_tight_deadlines_it_comes_far_nearer_to_the_best_order_than_srpt():
    random, gaps = np.random.default_rng(1), {"index": 0.0, "srpt": 0.0}
    for _ in range(12):
        works_s, deadlines_s = random.uniform([0.05, 0.3], [0.4, 1.3], (5, 2)).T
        least = least_cost(works_s, deadlines_s, np.ones(5))
        for allocator in gaps:
            cost = ran("edge", burst(works_s, deadlines_s), "cost", allocator=allocator).sum()
            assert cost > least - 1e-4
            gaps[allocator] += cost - least
    assert gaps["index"] < 0.5 * gaps["srpt"]


@pytest.mark.parametrize("cores", [1, 3])
def test_where_loss_is_free_it_is_srpt_even_in_a_long_queue(cores):
    random = np.random.default_rng(2)
    rows = [
        (random.uniform(0, 2), f"v{task % 9}", *random.uniform([0.1, 1e8], [1, 2e9]), 8) for task in range(90)
    ]
    keys = {"cost__loss": 0, "rsu__cores": cores}
    assert ran("edge", rows, **keys) == pytest.approx(ran("edge", rows, **keys, allocator="srpt"), abs=1e-6)


def test_a_vehicle_that_is_about_to_leave_goes_first():
    moves = trace([(0.0, "leaves", 241.0, 0.0), (9.0, "leaves", 421.0, 0.0)])
    moves = moves.vstack(parked(stays=20))
    rows = [(0, "leaves", TINY_MB, 0.4 * RSU_HZ, 9), (0, "stays", TINY_MB, 0.3 * RSU_HZ, 9)]
    assert ran("edge", rows, moves=moves) == pytest.approx([0.4, 0.7], abs=1e-4)
    assert ran("edge", rows, "outcome", moves, allocator="srpt").tolist() == ["left_range", "done"]


def test_a_share_whose_task_waits_for_another_gives_way():
    def policy(waiting):
        return always(1, fraction=np.where(waiting["task"] == 0, 0.2, 1))(waiting)

    rows = [(0, "split", TINY_MB, 2.5e9, 90), (0, "whole", TINY_MB, 1e9, 90)]
    keys = {"offload__split": True, "vehicle__frequency": "highest"}
    assert ran(policy, rows, **keys) == pytest.approx([2, 0.2], abs=1e-4)
    assert ran(policy, rows, **keys, allocator="srpt") == pytest.approx([2, 0.3], abs=1e-4)


def test_a_vehicle_runs_a_burst_at_the_best_frequencies():
    gigacycles, kappa = np.array([0.1, 0.2, 0.4]), 5e-27

    def cost(ghz):
        return 0.6 * (gigacycles / ghz).cumsum().sum() + 0.4 * kappa * 1e27 * gigacycles @ ghz**2

    rows = [(0, "a", 1, 1e9 * own, 90) for own in gigacycles[::-1]]
    least = minimize(cost, np.ones(3), bounds=3 * [(0.1, 1)]).fun
    assert ran("local", rows, "cost", vehicle__kappa=kappa).sum() == pytest.approx(least, rel=1e-5)


def test_a_vehicle_spends_nothing_on_a_task_that_cannot_be_on_time():
    rows = [(0, "a", 1, 3e9, 1), (0.1, "a", 1, 1e8, 1)]
    assert ran("local", rows, "outcome").tolist() == ["deadline", "done"]
    assert ran("local", rows, "energy_j")[0] == 0
