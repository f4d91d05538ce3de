"""The SQ-DDTO paper's experiments: what is trained, and where it is evaluated."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from offramp.learning.model import Model
from offramp.runner import results_of, warm_workers
from offramp.studies.grid.jobs import Pool, training_job
from offramp.studies.grid.points import Point, evaluate, raise_first_failure
from offramp.vehicular.policies.parsing import Policy, parse_policies
from offramp.vehicular.scenario.parsing import load_scenario
from offramp.vehicular.system.building import build_system
from offramp.vehicular.system.system import System
from offramp.vehicular.training.training import settings_for

VEHICLES, RATE, RANGE = "traffic.vehicles", "tasks.rate_hz", "rsu.range_m"
SLOTTED: dict[str, Any] = {"decisions": "slotted"}
SWEPT: dict[str, tuple[float, ...]] = {
    VEHICLES: (10, 20, 30, 40, 50),
    RATE: (0.4, 0.6, 0.8, 1.0, 1.2),
    RANGE: (100, 150, 200, 250, 300),
}
RULES = ("local", "edge", "cloud", "random", "greedy")
BASELINES = ("dqn", "ddqn", "ddpg")
OURS = ("marginal", "marginal@srpt")


class Budget(NamedTuple):
    """How much each variant is trained and evaluated."""

    train_seeds: int
    seeds: int
    episodes: int


FULL, QUICK = Budget(5, 10, 500), Budget(2, 3, 30)


@dataclass(frozen=True)
class Variant:
    """A learner with its allocator and any changes to its settings."""

    name: str
    allocator: str = "sqp"
    changes: dict[str, Any] = field(default_factory=dict)


# Figures 3-6, trained on `highway`. Equal variants train once.
CONVERGENCE = {name: Variant(name) for name in ("sq-ddto", "dqn", "ddqn")}
LEARNING_RATES = {
    f"{rate:g}": Variant("sq-ddto", changes={"learning_rate": rate}) for rate in (0.1, 0.01, 0.001, 0.0001)
}
DISCOUNTS = {
    f"{discount:g}": Variant("sq-ddto", changes={"discount": discount}) for discount in (0.9, 0.95, 0.99)
}

# Figures 7-12 and the ablation, trained across the swept ranges.
ABLATIONS = {
    "without dueling": Variant("sq-ddto", changes={"dueling": False}),
    "without double": Variant("sq-ddto", changes={"double": False}),
    "without prioritized replay": Variant("sq-ddto", changes={"prioritized": False}),
    "without SQP": Variant("sq-ddto", "equal"),
}
ACROSS = {
    **{name: Variant(name) for name in ("sq-ddto", *BASELINES)},
    **{f"{name}@equal": Variant(name, "equal") for name in BASELINES},
    **ABLATIONS,
}
# Eqs. 9 and 13 read literally, trained across the numbers of vehicles.
WHOLE_BAND = {name: Variant(name) for name in ("sq-ddto", *BASELINES)}


class Experiments(NamedTuple):
    """The trained policies and evaluated points behind the paper's figures."""

    budget: Budget
    convergence: list[Policy]
    learning_rates: list[Policy]
    discounts: list[Policy]
    points: dict[str, list[Point]]  # for each swept key, a point for each value
    whole_band: list[Point]  # for each number of vehicles


@warm_workers()
def run_experiments(budget: Budget, pool: Pool) -> Experiments:
    highway = build_system(load_scenario(changes=SLOTTED))
    systems = {
        key: [build_system(load_scenario(changes=SLOTTED | {key: value})) for value in values]
        for key, values in SWEPT.items()
    }
    distinct = {
        system.digest: system for system in (highway, *(system for row in systems.values() for system in row))
    }
    groups = [(variants, [highway]) for variants in (CONVERGENCE, LEARNING_RATES, DISCOUNTS)]
    groups.append((ACROSS, list(distinct.values())))
    literal = [
        build_system(load_scenario(changes=SLOTTED | {"radio.whole_band": True, VEHICLES: count}))
        for count in SWEPT[VEHICLES]
    ]
    groups.append((WHOLE_BAND, literal))
    convergence, learning_rates, discounts, across, learned_literally = _train(groups, budget, pool)
    rules = parse_policies([*RULES, *(f"{rule}@equal" for rule in RULES), *OURS])
    points = {digest: Point(system, [*across, *rules]) for digest, system in distinct.items()}
    whole_band = [Point(system, [*learned_literally, *parse_policies(RULES)]) for system in literal]
    evaluate([*points.values(), *whole_band], budget.seeds, pool, is_stored=True)
    raise_first_failure([*points.values(), *whole_band])
    swept = {key: [points[system.digest] for system in row] for key, row in systems.items()}
    return Experiments(budget, convergence, learning_rates, discounts, swept, whole_band)


def _train(
    groups: list[tuple[dict[str, Variant], list[System]]], budget: Budget, pool: Pool
) -> list[list[Policy]]:
    jobs = []
    for variants, systems in groups:
        for label, variant in variants.items():
            settings = settings_for(variant.name, systems, episodes=budget.episodes, **variant.changes)
            for seed in range(budget.train_seeds):
                job = training_job(variant.name, systems, variant.allocator, settings, seed)
                jobs.append(dataclasses.replace(job, label=f"{label}: {job.label}"))
    models = map(Model.from_bytes, results_of(pool.run(jobs, "Training")))
    return [
        [
            Policy(label, tuple(next(models) for _ in range(budget.train_seeds)), variant.allocator)
            for label, variant in variants.items()
        ]
        for variants, _ in groups
    ]
