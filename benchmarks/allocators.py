"""Rank the allocators for each rule of the benchmark, on seeds that no result uses."""

import statistics

from offramp.studies.benchmark.entries import BEST_ALLOCATOR
from offramp.vehicular.deciding.rules import RULES
from offramp.vehicular.policies.evaluation import FIGURES, simulate
from offramp.vehicular.scenario.named import BENCHMARK, EDITION_KEYS
from offramp.vehicular.scenario.parsing import load_scenario
from offramp.vehicular.simulation.allocators import ALLOCATORS
from offramp.vehicular.system.building import build_system
from offramp.vehicular.system.system import System

SEEDS = range(1000, 1004)


def mean_cost(system: System, rule: str, allocator: str) -> float:
    runs = (simulate(system, rule, allocator, seed)["figures"] for seed in SEEDS)
    return statistics.fmean(figures[FIGURES.index("cost")] for figures in runs)


if __name__ == "__main__":
    systems = [build_system(load_scenario(name, EDITION_KEYS)) for name in BENCHMARK]
    for rule in RULES:
        costs = {
            allocator: statistics.geometric_mean(mean_cost(system, rule, allocator) for system in systems)
            for allocator in ALLOCATORS
        }
        ranked = sorted(costs, key=costs.__getitem__)
        ratios = ", ".join(f"{name} {costs[name] / costs[BEST_ALLOCATOR]:.3f}" for name in ranked)
        print(f"{rule}, against its cost under {BEST_ALLOCATOR}: {ratios}", flush=True)
