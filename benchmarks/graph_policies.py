"""`marginal` on tasks made of parts: against `heft` under load, and against exhaustive search alone."""

import itertools
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import offramp
from benchmarks.harness import Row, figure, sized
from benchmarks.random_scenarios import RSUS, USUAL_UPLINK_BPS
from offramp.vehicular.policies.evaluation import ALL_TASKS, simulate
from offramp.vehicular.scenario.parsing import load_scenario
from offramp.vehicular.system.building import build_system
from offramp.vehicular.system.system import System

SCENARIOS = range(7000, 7000 + sized(100, 2))  # the constants were fitted on those from 1000
LONE_TASKS = range(7000, 7000 + sized(60, 2))
ALLOCATORS = ["equal", "sqp", "srpt", "fifo", "index"]
SEEDS = range(3)
PARTS = 4000  # expected in a run
RIVALS = ("heft", "neurosurgeon", "best-response", "lyapunov", "bandit", "greedy", "edge-in-range", "local")
APART_S = 100.0  # between two tries of a lone task


def _spread(random: np.random.Generator, low: float, high: float) -> float:
    return math.exp(random.uniform(math.log(low), math.log(high)))


def _graph(random: np.random.Generator, parts: int, cycles: float, rsu_ghz: float) -> pl.DataFrame:
    return offramp.random_graph(
        parts,
        width=int(_spread(random, 1, 1 + parts / 2)),
        density=random.uniform(0.1, 0.7),
        ccr=_spread(random, 0.1, 5),
        jump=int(random.integers(1, 3)),
        cycles=cycles,
        cpu_ghz=rsu_ghz,
        seed=int(random.integers(2**32)),
    )


def graph_keys(number: int) -> dict[str, Any]:
    """A highway with one random graph, at 0.4 to 1.1 times the rate that vehicles and RSUs could serve."""
    random = np.random.default_rng([24, number])
    vehicles, parts = int(_spread(random, 15, 60)), int(_spread(random, 4, 50))
    vehicle_ghz, rsu_ghz, cycles = (
        _spread(random, 0.5, 2.5),
        _spread(random, 4, 30),
        _spread(random, 2e8, 3e9),
    )
    graph = _graph(random, parts, cycles, rsu_ghz)
    local_s, compute_s = cycles / vehicle_ghz / 1e9, cycles / rsu_ghz / 1e9
    upload_s = 8e6 * graph["input_mb"].sum() / USUAL_UPLINK_BPS["shannon"]
    rate_hz = random.uniform(0.4, 1.1) * (vehicles / local_s + RSUS / max(upload_s, compute_s))
    deadline_s = _spread(random, 1.5, 6) * local_s
    freedoms = {
        "offload.peers": 2,
        "offload.rsus": 2,
        "rsu.cores": 2,
        "rsu.handover": True,
        "cloud.offered": True,
    }
    return {
        "duration_s": PARTS / parts / rate_hz * max(1, parts / 10),
        "allocator": str(random.choice(ALLOCATORS)),
        "traffic.vehicles": vehicles,
        "vehicle.cpu_ghz": [0.6 * vehicle_ghz, 1.4 * vehicle_ghz],
        "rsu.cpu_ghz": rsu_ghz,
        "tasks.graph": graph,
        "tasks.rate_hz": rate_hz / vehicles,
        "tasks.deadline_s": [0.7 * deadline_s, 1.3 * deadline_s],
    } | {key: value for key, value in freedoms.items() if random.random() < 0.25}


def _mean_cost(system: System, rule: str) -> float:
    return np.mean([simulate(system, rule, system.scenario.allocator, seed)["figures"][0] for seed in SEEDS])


def under_load(_: Path) -> Iterator[Row]:
    systems = [build_system(load_scenario("highway", graph_keys(number))) for number in SCENARIOS]
    own = np.array([_mean_cost(system, "marginal") for system in systems])
    for rule in RIVALS:
        saved = 100 * (1 - own / [_mean_cost(system, rule) for system in systems])
        yield {
            "Against": f"`{rule}`",
            "Ahead on average": f"{figure(saved.mean(), 2)} %",
            "Scenarios behind": np.count_nonzero(saved < 0),
            "Behind at worst": f"{figure(max(0.0, -saved.min()), 2)} %",
        }


def lone_system(keys: dict[str, Any], tasks: int) -> System:
    """One parked vehicle near one RSU, whose tasks never meet."""
    times_s = APART_S * np.arange(tasks)
    trace = pl.DataFrame({"time_s": [0.0, APART_S * tasks], "vehicle": "a", "x_m": 100.0, "y_m": 0.0})
    keys = dict(keys)
    given = {
        "tasks.file": pl.DataFrame(
            {"time_s": times_s, "vehicle": "a", "deadline_s": keys.pop("tasks.deadline_s")}
        ),
        "rsu.sites": pl.DataFrame({"site": ["r"], "x_m": 0.0, "y_m": 0.0}),
        "radio.shadowing_db": 0,
    }
    return build_system(load_scenario(trace, given | keys))


def least_lone_cost(keys: dict[str, Any], targets: int) -> float:
    """Every way to place the parts, each run in the simulation."""
    plans = np.array(list(itertools.product(range(targets), repeat=len(keys["tasks.graph"]))))
    system = lone_system(keys, len(plans))

    def policy(tasks: Any) -> np.ndarray:
        return plans[tasks["task"], tasks["part"]]

    return float(simulate(system, policy, system.scenario.allocator, 0, kept=ALL_TASKS)["cost"].min())


def lone_cost(keys: dict[str, Any], rule: str) -> float:
    system = lone_system(keys, 1)
    return float(simulate(system, rule, system.scenario.allocator, 0)["figures"][0])


def lone_keys(number: int) -> tuple[dict[str, Any], int]:
    """With its number of targets: up to 10 parts for the vehicle and an RSU, or up to 7 with the cloud."""
    random, has_cloud = np.random.default_rng([25, number]), number % 3 == 0
    parts, vehicle_ghz = int(random.integers(4, 8 if has_cloud else 11)), _spread(random, 0.7, 3)
    rsu_ghz, cycles = vehicle_ghz * _spread(random, 1, 6), _spread(random, 2e8, 3e9)
    keys = {
        "allocator": str(random.choice(ALLOCATORS)),
        "tasks.graph": _graph(random, parts, cycles, rsu_ghz),
        "tasks.deadline_s": _spread(random, 1, 6) * cycles / vehicle_ghz / 1e9,
        "vehicle.cpu_ghz": vehicle_ghz,
        "vehicle.kappa": _spread(random, 1e-29, 1e-27),
        "rsu.cpu_ghz": rsu_ghz,
    }
    return keys | ({"cloud.offered": True} if has_cloud else {}), 2 + has_cloud


def alone(_: Path) -> Iterator[Row]:
    cases = [lone_keys(number) for number in LONE_TASKS]
    least = np.array([least_lone_cost(*case) for case in cases])
    for rule in ("marginal", "heft", "neurosurgeon"):
        above = 100 * ([lone_cost(keys, rule) for keys, _ in cases] / least - 1).round(6)
        yield {
            "Rule": f"`{rule}`",
            "Above the best on average": f"{above.mean():z.2f} %",
            "Tasks over 5 % above": np.count_nonzero(above > 5),
            "At worst": f"{above.max():z.1f} %",
        }
