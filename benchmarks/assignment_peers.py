"""General solvers on an assignment problem, each in a process of its own, since HiGHS and OR-Tools clash."""

import json
import math
import pickle
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from offramp.assignment.model.problem import Problem

CORE_PAIRS = 4  # for each device, by reduced cost


def run_peer(
    name: str, problem: Problem, seconds: float, price: np.ndarray | None = None
) -> tuple[float, float]:
    """The peer's cost (inf for no answer) and proved bound."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "case").write_bytes(
            pickle.dumps((problem, seconds, *([] if price is None else [price])))
        )
        command = [sys.executable, "-m", __name__, name, Path(folder, "case")]
        return tuple(json.loads(subprocess.check_output(command)))


def highs(problem: Problem, seconds: float, price: np.ndarray | None = None) -> tuple[float, float]:
    model = _run_highs(problem, seconds, integer=True, price=price)
    info = model.getInfo()
    return info.objective_function_value if model.getSolution().value_valid else math.inf, info.mip_dual_bound


def highs_core(problem: Problem, seconds: float) -> tuple[float, float]:
    """HiGHS on the linear relaxation's cheapest columns only."""
    started = time.perf_counter()
    relaxed = _run_highs(problem, seconds, integer=False).getSolution()
    order = np.lexsort((-np.array(relaxed.col_value), np.round(relaxed.col_dual, 7), problem.device))
    rank = np.arange(len(order)) - problem.first_pair[problem.device]
    core = problem.restricted_to(np.sort(order[rank < CORE_PAIRS]))
    return highs(core, max(seconds - (time.perf_counter() - started), 0))[0], -math.inf


def cp_sat(problem: Problem, seconds: float) -> tuple[float, float]:
    """For whole numbers and one resource, with two workers."""
    from ortools.sat.python import cp_model

    model, total = cp_model.CpModel(), cp_model.LinearExpr.weighted_sum
    chosen = np.array([model.new_bool_var("") for _ in problem.cost])
    for options in np.split(chosen, problem.first_pair[1:-1]):
        model.add_exactly_one(options.tolist())
    for server, (capacity,) in enumerate(problem.capacity):
        here = problem.server == server
        model.add(total(chosen[here].tolist(), problem.need[here, 0].astype(int).tolist()) <= int(capacity))
    model.minimize(total(chosen.tolist(), problem.cost.astype(int).tolist()))
    solver = cp_model.CpSolver()
    solver.parameters.max_time_in_seconds, solver.parameters.num_workers = seconds, 2
    found = solver.solve(model) in (cp_model.OPTIMAL, cp_model.FEASIBLE)
    return solver.objective_value if found else math.inf, solver.best_objective_bound


def _run_highs(problem: Problem, seconds: float, *, integer: bool, price: np.ndarray | None = None):
    """The textbook model, with HiGHS's defaults but for one thread and no gap at which to stop early."""
    import highspy

    model, (pairs, resources), ones = highspy.Highs(), problem.need.shape, np.ones(problem.device_count)
    for option, value in {
        "output_flag": False,
        "threads": 1,
        "time_limit": float(seconds),
        "mip_rel_gap": 0.0,
    }.items():
        model.setOptionValue(option, value)
    upper = np.r_[ones, problem.capacity.ravel() * (price is None)]
    model.addRows(len(upper), np.r_[ones, np.full(problem.capacity.size, -math.inf)], upper, 0, [], [], [])
    rows = np.c_[problem.device, len(ones) + problem.server[:, None] * resources + np.arange(resources)]
    matrix = np.arange(pairs) * (resources + 1), rows.ravel(), np.c_[np.ones(pairs), problem.need].ravel()
    model.addCols(pairs, problem.cost, np.zeros(pairs), np.ones(pairs), rows.size, *matrix)
    if price is not None:  # a column for each server, which gives its capacity and allows each of its pairs
        for server, capacity in enumerate(problem.capacity):
            model.addCol(
                price[server],
                0,
                1,
                resources,
                len(ones) + server * resources + np.arange(resources),
                -capacity,
            )
        columns = np.c_[np.arange(pairs), pairs + problem.server].ravel()
        model.addRows(
            pairs,
            np.full(pairs, -math.inf),
            np.zeros(pairs),
            2 * pairs,
            2 * np.arange(pairs),
            columns,
            np.tile([1.0, -1.0], pairs),
        )
    if integer:
        count = model.getNumCol()
        model.changeColsIntegrality(count, np.arange(count), np.ones(count, np.uint8))
    model.run()
    return model


PEERS = {"HiGHS": highs, "HiGHS on a core": highs_core, "CP-SAT": cp_sat}

if __name__ == "__main__":
    _, peer, case = sys.argv
    print(json.dumps(PEERS[peer](*pickle.loads(Path(case).read_bytes()))))
