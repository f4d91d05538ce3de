"""`marginal` against every other rule, on highways drawn at random, far from the defaults."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import Row, figure, sized
from offramp.vehicular.deciding.rules import RULES
from offramp.vehicular.policies.evaluation import simulate
from offramp.vehicular.scenario.parsing import load_scenario
from offramp.vehicular.system.building import build_system

SCENARIOS, SEEDS = sized(200, 3), range(5)
UNBOUND = ("edge", "cloud", "random", "greedy")
SAME_MEANS = {"offload.drop": True, "cloud.offered": True}
TASKS = 2000  # expected in a run
RSUS = 4
USUAL_UPLINK_BPS = 1e8  # of the default radio, for setting the load


def random_keys(number: int) -> dict[str, Any]:
    """Load is the tasks' rate over the most that vehicles and RSUs could serve together, from 0.2 to 1.6."""
    random = np.random.default_rng([14, number])

    def spread(low: float, high: float) -> float:
        return math.exp(random.uniform(math.log(low), math.log(high)))

    vehicles, size_mb, vehicle_ghz, rsu_ghz = (
        int(spread(10, 80)),
        spread(0.02, 3),
        spread(0.3, 3),
        spread(2, 40),
    )
    cycles_per_bit = spread(10, min(1000, 500 / size_mb))
    local_s, compute_s = (8e-3 * size_mb * cycles_per_bit / ghz for ghz in (vehicle_ghz, rsu_ghz))
    upload_s = 8e6 * size_mb / USUAL_UPLINK_BPS
    rate_hz = random.uniform(0.2, 1.6) * (vehicles / local_s + RSUS / max(upload_s, compute_s))
    deadline_s = spread(1.5, 15) * min(local_s, upload_s + compute_s)

    def around(mean: float) -> list[float]:
        width = random.uniform(0.1, 0.9)
        return [mean * (1 - width), mean * (1 + width)]

    return {
        "duration_s": TASKS / rate_hz,
        "allocator": str(random.choice(["equal", "sqp", "srpt", "fifo"])),
        "traffic.vehicles": vehicles,
        "vehicle.cpu_ghz": around(vehicle_ghz),
        "vehicle.kappa": spread(1e-28, 5e-27),
        "rsu.cpu_ghz": rsu_ghz,
        "rsu.range_m": random.uniform(150, 400),
        "radio.channels": int(random.integers(1, 5)),
        "tasks.rate_hz": rate_hz / vehicles,
        "tasks.size_mb": around(size_mb),
        "tasks.cycles_per_bit": around(cycles_per_bit),
        "tasks.deadline_s": around(deadline_s),
    }


def mean_costs(scenario: str, keys: dict[str, Any], rules: Iterable[str]) -> dict[str, float]:
    system = build_system(load_scenario(scenario, keys))
    allocator = system.scenario.allocator
    return {
        rule: np.mean([simulate(system, rule, allocator, seed)["figures"][0] for seed in SEEDS])
        for rule in rules
    }


def leads(_: Path) -> Iterator[Row]:
    """`cloud` uses what is not offered, and a blind rule gives a task up by sending it from out of range."""
    ratios: dict[str, list[float]] = {}
    for number in range(SCENARIOS):  # `marginal`, `lyapunov` and `bandit` were tuned on those from 1000 up
        costs = mean_costs("highway", random_keys(number), RULES)
        own = costs.pop("marginal")
        ratios.setdefault("The best that keeps to what is offered and in range", []).append(
            min(costs[rule] for rule in costs if rule not in UNBOUND) / own
        )
        for rule, cost in costs.items():
            ratios.setdefault(f"`{rule}`", []).append(cost / own)
        if min(costs[rule] for rule in UNBOUND) * 1.01 < own:
            own = mean_costs("highway", random_keys(number) | SAME_MEANS, ["marginal"])["marginal"]
        ratios.setdefault(
            "The best of the others, given `drop` and the cloud where it needs them", []
        ).append(min(costs[rule] for rule in UNBOUND) / own)
    for rival, own in ratios.items():
        behind = 100 * (1 / np.array(own) - 1)
        yield {
            "Against": rival,
            "Ahead on average": f"{figure(-behind.mean(), 2)} %",
            "Scenarios over 1 % behind": np.count_nonzero(behind > 1),
            "Behind at worst": f"{figure(max(0.0, behind.max()), 2)} %",
        }
