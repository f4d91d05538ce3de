"""How near the best entry comes to the lower bound. As a program, it compares other settings of its steps."""

import functools
import statistics
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Row, figure, sized
from offramp.studies.benchmark.entries import BEST_ALLOCATOR
from offramp.vehicular.episodes.bound import STEPPING, least_cost, price_steps
from offramp.vehicular.policies.evaluation import simulate
from offramp.vehicular.scenario.named import BENCHMARK, EDITION_KEYS
from offramp.vehicular.scenario.parsing import load_scenario
from offramp.vehicular.system.building import build_system
from offramp.vehicular.system.system import System

SEEDS, TUNING_SEED = range(sized(10, 1)), 100
VEHICLES = sized((3, 10, 20, 40, 80, 120, 200), (3,))  # beside the 30 of `highway` and the 50 of `rush-hour`
BEST = f"`marginal@{BEST_ALLOCATOR}`"


@functools.cache
def _systems() -> dict[str, System]:
    scenarios = {f"`{name}`": load_scenario(name, EDITION_KEYS) for name in BENCHMARK}
    for count in VEHICLES:
        keys = EDITION_KEYS | {"traffic.vehicles": count}
        scenarios[f"`highway`, {count} vehicles"] = load_scenario("highway", keys)
    return {name: build_system(scenario) for name, scenario in scenarios.items()}


def _mean_bound(system: System, steps: int) -> float:
    return statistics.mean(cost / tasks for cost, tasks, _ in (least_cost(system, s, steps) for s in SEEDS))


def _mean_cost(system: System, allocator: str) -> float:
    return statistics.mean(simulate(system, "marginal", allocator, seed)["figures"][0] for seed in SEEDS)


def gaps(_: Path) -> Iterator[Row | str]:
    ratios = []
    for name, system in _systems().items():
        cost, srpt_cost = _mean_cost(system, BEST_ALLOCATOR), _mean_cost(system, "srpt")
        steps = price_steps(system)
        bound, unpriced = _mean_bound(system, steps), _mean_bound(system, 0)
        ratios.append((cost / bound, cost / unpriced, cost / srpt_cost))
        yield {
            "Scenario": name,
            "Steps": steps,
            "At zero prices": figure(unpriced),
            "Bound": figure(bound),
            BEST: figure(cost),
            "Cost over bound": f"{cost / bound:.2f}",
            "Saved on `marginal@srpt`": f"{100 * (1 - cost / srpt_cost):z.1f} %",
        }
    mean, unpriced_mean, of_srpt = map(statistics.geometric_mean, zip(*ratios[: len(BENCHMARK)], strict=True))
    yield (
        f"The geometric mean over the benchmark is {mean:.2f}, where zero prices give {unpriced_mean:.2f}. "
        f"{BEST} costs {100 * (1 - of_srpt):.1f} % less than `marginal@srpt`."
    )


def compare_steppings() -> None:
    """Print what each setting would add to the bounds, on a seed that no table uses."""

    def mean_bound(**changes: float) -> float:
        stepping = STEPPING._replace(**changes)
        bounds = (least_cost(system, TUNING_SEED, stepping=stepping)[0] for system in _systems().values())
        return statistics.geometric_mean(bounds)

    usual = mean_bound()
    for name, value in STEPPING._asdict().items():
        for other in (0.75 * value, 1.25 * value):
            print(f"{name} = {other:.3g}: {mean_bound(**{name: other}) / usual - 1:+.2%}", flush=True)


if __name__ == "__main__":
    compare_steppings()
