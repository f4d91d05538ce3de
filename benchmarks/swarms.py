"""The swarms against pyswarms with a vectorised cost, and against each other, at 50 × 50."""

import contextlib
import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.harness import Row, empty_cache, figure, medians, seconds_of, times
from offramp.assignment.generator import table_ii
from offramp.assignment.model.pairs import build_problem
from offramp.assignment.model.problem import Problem
from offramp.assignment.solver import PAPER_ITERATIONS, SolverSettings, solver_named

SIZES = (50, 5), (250, 20), (1000, 50)


def pyswarms_seconds(problem: Problem) -> float:
    devices, servers = problem.device_count, problem.server_count
    starts = problem.first_pair[:-1]

    def cost(positions):
        return problem.cost[starts + positions.astype(np.intp)].sum(axis=1)

    # pyswarms opens a log file in the working folder, even on import.
    with empty_cache() as folder, contextlib.chdir(folder):
        from pyswarms.single import GlobalBestPSO

        bounds = np.zeros(devices), np.full(devices, np.nextafter(servers, 0))
        swarm = GlobalBestPSO(SolverSettings.particles, devices, {"w": 0.9, "c1": 2, "c2": 2}, bounds)
        return seconds_of(partial(swarm.optimize, cost, PAPER_ITERATIONS, verbose=False))


def one_round(problem: Problem) -> dict[str, float]:
    return {"pyswarms": pyswarms_seconds(problem)} | {
        f"`{name}`": seconds_of(partial(solver_named(name), problem, SolverSettings(math.inf)))
        for name in ("pso", "apso", "apso-sac")
    }


def runs(_: Path) -> Iterator[Row]:
    for devices, servers in SIZES:
        seconds = medians(15, partial(one_round, build_problem(table_ii(devices, servers, seed=2000))))
        yield (
            {"Devices × servers": f"{devices:,} × {servers}"}
            | {name: f"{figure(1000 * own, 2)} ms" for name, own in seconds.items()}
            | {"pyswarms / `pso`": times(seconds["pyswarms"] / seconds["`pso`"])}
        )
