"""Fit the constants of the allocator `index`, and write them into simulation/tuning.py.

They are fitted under `marginal` on the benchmark's scenarios, with seeds that no published figure uses.
"""

import argparse
import copy

import numpy as np

from benchmarks.fit_rules import BEHIND_WEIGHT, COARSE_STEP, FINE_STEP, Constants, improved, write
from offramp.vehicular.episodes.episode import Episode
from offramp.vehicular.policies.evaluation import setup_for
from offramp.vehicular.scenario.named import BENCHMARK, EDITION_KEYS
from offramp.vehicular.scenario.parsing import load_scenario
from offramp.vehicular.simulation import tuning
from offramp.vehicular.system.building import build_system

FIRST_SEED = 100


class Trial:
    """`marginal@index` against `marginal@srpt`."""

    def __init__(self, seeds: range) -> None:
        systems = [build_system(load_scenario(name, EDITION_KEYS)) for name in BENCHMARK]
        self._index, srpt = (
            [[Episode(one, seed, allocator, setup_for(one, "marginal")) for seed in seeds] for one in systems]
            for allocator in ("index", "srpt")
        )
        self._srpt_costs = _costs(srpt, {})

    def behind(self, constants: Constants) -> np.ndarray:
        """For each scenario, the logarithm of the ratio of the costs."""
        return np.log(_costs(self._index, constants) / self._srpt_costs)

    def loss(self, constants: Constants) -> float:
        behind = self.behind(constants)
        return float(np.mean(behind + BEHIND_WEIGHT * behind.clip(0)))


def _costs(episodes: list[list[Episode]], constants: Constants) -> np.ndarray:
    def cost(fresh: Episode) -> float:
        episode = copy.copy(fresh)
        episode.state["tuning"] = tuning.tuning_record(**constants)
        episode.advance()
        return episode.state["totals"]["cost"].sum()

    return np.array([sum(map(cost, own)) for own in episodes])


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.fit_allocator", description=__doc__)
    parser.add_argument("--seeds", type=int, default=8)
    trial = Trial(range(FIRST_SEED, FIRST_SEED + parser.parse_args().seeds))
    constants = {name: value for name, value in tuning.FITTED.items() if name.startswith("index_")}
    for step in (COARSE_STEP, FINE_STEP):
        constants = improved(trial, constants, list(constants), step)
    write(constants)
