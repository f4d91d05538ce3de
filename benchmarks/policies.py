"""What policies cost, on seeds that they were not tuned or trained on."""

import runpy
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import offramp
from benchmarks.harness import FREEDOMS, RULES, Row, bologna, figure, sized, two_at_a_time

BUSY = "rush-hour"
POLICIES = f"{RULES},sq-ddto,lyapunov,lyapunov@index,marginal,marginal@index"
SAVINGS = [  # the rival, and who saves on it
    ("sq-ddto", "marginal"),
    ("sq-ddto", "marginal@index"),
    ("lyapunov", "marginal"),
    ("lyapunov@index", "marginal@index"),
]
EXAMPLE = "examples/sb3_agent.py"
LEARNERS = [EXAMPLE, "ppo", "mappo", "marginal-rl"]
BRIEFLY = sized({}, {"episodes": 1})
SHORT = sized({}, {"duration_s": 5})


def scenarios(data: Path) -> dict[str, tuple[object, int]]:
    """Each with its number of seeds."""
    return {"50 vehicles": (BUSY, sized(20, 2))} | {
        name: (trace, sized(5, 2)) for name, trace in bologna(data).items()
    }


def saved(cost: float, rivals: float) -> str:
    return f"{100 * (1 - cost / rivals):z.1f} %".replace("-", "−")


def cost_and_loss(means: dict) -> str:
    cost, spread = means["cost"], means["cost_high"] - means["cost"]
    return f"{cost:.3f} ± {spread:.3f}, {figure(100 * means['loss_rate'], 2)} % lost"


def against_sq_ddto(data: Path) -> Iterator[Row]:
    results = {
        name: offramp.compare(scenario, POLICIES, seeds=seeds, set=SHORT, train_seeds=sized(3, 1), **BRIEFLY)
        for name, (scenario, seeds) in scenarios(data).items()
    }
    means = {
        name: result.summary.rows_by_key("policy", named=True, unique=True)
        for name, result in results.items()
    }
    for policy in POLICIES.split(","):
        yield {"Policy": f"`{policy}`"} | {name: cost_and_loss(own[policy]) for name, own in means.items()}
    yield {"Policy": "Lower bound"} | {name: figure(result.bound) for name, result in results.items()}
    for rival, policy in SAVINGS:
        yield {"Policy": f"`{policy}` saves on `{rival}`"} | {
            name: saved(own[policy]["cost"], own[rival]["cost"]) for name, own in means.items()
        }


def learners(_: Path) -> Iterator[Row]:
    yield from two_at_a_time(partial(trained, learner) for learner in LEARNERS)


def trained(learner: str) -> Row:
    if learner == EXAMPLE:
        train = partial(
            runpy.run_path(str(Path(__file__).parents[1] / EXAMPLE))["train_agent"], sized(500_000, 100)
        )
    else:
        train = partial(offramp.train, learner, BUSY, observation="extended", **BRIEFLY)
    start = time.perf_counter()
    agent, seconds = train(), time.perf_counter() - start
    result = offramp.compare(BUSY, {"agent": agent, "rule": "marginal"}, seeds=sized(100, 2), jobs=1)
    cost, marginals = result.summary["cost"]
    return {
        "Learner": f"`{learner}`",
        "Training": f"{figure(seconds, 2)} s",
        "Cost": figure(cost),
        "Saved on `marginal`": saved(cost, marginals),
    }


def freedoms(data: Path) -> Iterator[Row]:
    """This compares systems, not policies."""

    def costs(keys: dict) -> dict[str, float]:
        return {
            name: offramp.compare(scenario, "marginal@srpt", set=keys | SHORT, seeds=seeds).summary["cost"][0]
            for name, (scenario, seeds) in scenarios(data).items()
        }

    plain = costs({})
    yield {"The system offers": "Nothing more"} | {name: figure(cost) for name, cost in plain.items()}
    offers = {f"`{key} = {str(value).lower()}`": {key: value} for key, value in FREEDOMS.items()}
    for offer, keys in (offers | {"All six": FREEDOMS}).items():
        yield {"The system offers": offer} | {
            name: f"{figure(cost)} ({saved(cost, plain[name])})" for name, cost in costs(keys).items()
        }
