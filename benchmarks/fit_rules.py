"""Fit a rule's constants on random scenarios, and write them into simulation/tuning.py.

No published figure uses these seeds. With --prune, a constant that earns under 0.1 % is set to 0 or 1,
and can then be deleted.
"""

import argparse
import copy
import itertools
import math
import re
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.graph_policies import graph_keys
from benchmarks.random_scenarios import varied_keys
from offramp.vehicular.deciding.rules import RULES
from offramp.vehicular.episodes.blank import Setup
from offramp.vehicular.episodes.episode import Episode
from offramp.vehicular.scenario.named import BENCHMARK, EDITION_KEYS
from offramp.vehicular.scenario.parsing import load_scenario
from offramp.vehicular.simulation import tuning
from offramp.vehicular.system.building import build_system

FIRST_SCENARIO = 1000
RIVALS = ("local", "edge-in-range", "best-response", "lyapunov")
PLAN = "plan"  # the constants of `marginal` on graphs
PLAN_RIVALS = ("heft", "best-response")
COARSE_STEP, FINE_STEP = 1.6, 1.25  # the factors by which a constant is tried up and down
LEAST_GAIN = 2e-4  # a smaller one is taken for noise
LEAST_EARNING = 1e-3
NEARLY_0 = 1e-9  # some are divisors
BEHIND_WEIGHT = 4  # falling behind another rule counts this much more than leading it

Constants = dict[str, float]


class Trial:
    """A rule on the fitting scenarios."""

    def __init__(self, group: str, scenarios: int, jobs: int) -> None:
        rule, keys, others = (
            ("marginal", graph_keys, PLAN_RIVALS) if group == PLAN else (group, varied_keys, RIVALS)
        )
        self.rule, self.pool = rule, ThreadPoolExecutor(jobs)
        numbers = range(FIRST_SCENARIO, FIRST_SCENARIO + scenarios)
        systems = [build_system(load_scenario("highway", keys(number))) for number in numbers]
        self.seeded = list(zip(systems, numbers, strict=True))
        named = [
            build_system(load_scenario(name, EDITION_KEYS if group == PLAN else {})) for name in BENCHMARK
        ]
        named = [system for system in named if bool(system.task_graphs) == (group == PLAN)]
        self.seeded += itertools.product(named, numbers[: scenarios // (20 if group == PLAN else 200)])
        self.episodes = self._episodes(rule)
        rivals = [self._log_costs(self._episodes(rival), {}) for rival in others if rival != rule]
        self.best_rival = np.min(rivals, axis=0)

    def loss(self, constants: Constants) -> float:
        """The mean logarithm of its cost over the best rival's. `marginal` must lead everywhere."""
        behind = self._log_costs(self.episodes, constants) - self.best_rival
        return float(np.mean(behind + BEHIND_WEIGHT * (self.rule == "marginal") * behind.clip(0)))

    def _episodes(self, rule: str) -> list[Episode]:
        setup = Setup(list(RULES).index(rule), RULES[rule].feature_set)
        return [Episode(system, seed, system.scenario.allocator, setup) for system, seed in self.seeded]

    def _log_costs(self, episodes: list[Episode], constants: Constants) -> np.ndarray:
        def run(fresh: Episode) -> float:
            episode = copy.copy(fresh)
            episode.state["tuning"] = tuning.tuning_record(**constants)
            episode.advance()
            return math.log(episode.state["totals"]["cost"].sum())

        return np.array(list(self.pool.map(run, episodes)))


def constants_of(rule: str) -> Constants:
    """`marginal`'s are those that name no rule."""
    return {
        name: value
        for name, value in tuning.FITTED.items()
        if next((known for known in (*RULES, PLAN, "index") if name.startswith(f"{known}_")), "marginal")
        == rule
    }


def improved(trial: Trial, constants: Constants, names: Iterable[str], step: float) -> Constants:
    """Move one constant at a time, for as long as that pays."""
    least = trial.loss(constants)
    for name in names:
        for factor in (step, 1 / step):
            before = least
            while True:
                moved = constants | {name: float(f"{constants[name] * factor:.2g}")}
                if not (loss := trial.loss(moved)) < least - LEAST_GAIN:
                    break
                constants, least = moved, loss
            if least < before:
                print(f"{name} = {constants[name]:g}: {100 * least:+.2f} %", flush=True)
                break
    return constants


def needless(trial: Trial, constants: Constants) -> Constants:
    """Those that earn too little against 0, which drops their term, or against 1; and that value."""
    least, found = trial.loss(constants), {}
    for name in constants:
        loss, plain = min((trial.loss(constants | found | {name: plain}), plain) for plain in (NEARLY_0, 1.0))
        print(f"{name} earns {100 * (loss - least):.2f} % against {plain:.0f}", flush=True)
        if loss - least < LEAST_EARNING:
            least, found[name] = loss, plain
    return found


def fitted(trial: Trial, constants: Constants, *, prunes: bool) -> Constants:
    constants = improved(trial, constants, list(constants), COARSE_STEP)
    dropped = needless(trial, constants) if prunes else {}
    return improved(
        trial, constants | dropped, [name for name in constants if name not in dropped], FINE_STEP
    )


def write(constants: Constants) -> None:
    source = Path(tuning.__file__)
    text = source.read_text("utf-8")
    for name, value in constants.items():
        text = re.sub(rf"(?<=    {name}: float = )\S+", repr(value), text)
    source.write_text(text, "utf-8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.fit_rules", description=__doc__)
    parser.add_argument(
        "rule", nargs="?", default="marginal", choices=["marginal", "lyapunov", "bandit", PLAN]
    )
    parser.add_argument("--scenarios", type=int, default=600)
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--prune", action="store_true")
    arguments = parser.parse_args()
    trial = Trial(arguments.rule, arguments.scenarios, arguments.jobs)
    write(fitted(trial, constants_of(arguments.rule), prunes=arguments.prune))
