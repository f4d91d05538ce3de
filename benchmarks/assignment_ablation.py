"""What each part of `auto` earns: the same work without it. Work is counted, so a busy machine will do."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks import assignment_plants as plants
from benchmarks.harness import Row, figure, sized
from offramp.assignment.model.plant import Plant
from offramp.assignment.parameters import Parameters
from offramp.assignment.solver import SolverSettings
from offramp.assignment.solving.whole import solve
from offramp.studies.assign.case import Case

EFFORT = sized(0.3, 0.01)
GAP = ["d20100", "d40400", "d401600", "e20100"]
CFLP = ["30-200-1", "60-200-1", "60-300-1", "80-400-5"]

# For each kind of instance: the parts that work on it, and the parameter that is 0 without each.
PARTS = {
    "Generalized assignment": {
        "Belief propagation": "propagation.share",
        "Its repairs": "propagation.failed_repairs",
        "Annealing beside it": "annealing.share",
        "The knapsack bound": "proof.knapsack_share",
        "HiGHS": "proof.share",
    },
    "Facility location": {
        "The tree": "facilities.tree_share",
        "Exchanges": "facilities.exchange_share",
        "The race": "facilities.race_share",
        "Ruin and recreate beside the race": "moves.share_beside_race",
    },
    "Priced servers with two limits": {
        "The tree": "facilities.tree_share",
        "Exchanges": "facilities.exchange_share",
        "The race": "facilities.race_share",
        "Ruin and recreate beside the race": "moves.share_beside_race",
    },
    "Catalogues with backups": {
        "The covering bound": "covering_share",
        "Trying its purchases": "moves.proposal_share",
        "Exchanges": "moves.exchange_share",
        "Replacements": "moves.replacing_share",
        "HiGHS": "proof.share",
    },
}


def instances(data: Path) -> dict[str, list[Plant]]:
    """Without the data folder there are only those that are drawn."""
    gap, cflp = (
        [data / kind / "instances" / name for name in names] for kind, names in (("gap", GAP), ("cflp", CFLP))
    )
    return {
        "Generalized assignment": [
            Case.of_gap_file(path, None, False).plant for path in gap if path.is_file()
        ],
        "Facility location": [Case.of_cflp_file(path).plant for path in cflp if path.is_file()],
        "Priced servers with two limits": [
            plants.two_limits(*size, seed=1) for size in ((30, 150), (60, 300), (120, 240))
        ],
        "Catalogues with backups": [
            plants.zoned(*size, seed=1) for size in ((24, 2), (200, 3), (600, 6), (2000, 24))
        ],
    }


def without(record, path: str):
    name, _, rest = path.partition(".")
    return replace(record, **{name: without(getattr(record, name), rest) if rest else 0})


def costs_and_bounds(cases: list[Plant], parameters: Parameters) -> np.ndarray:
    """Every run does the same work, unless it has a proof sooner."""
    fixed = replace(parameters, stopping=replace(parameters.stopping, cap=1))
    solutions = [solve(plant, "auto", SolverSettings(effort=EFFORT, parameters=fixed)) for plant in cases]
    return np.array([(solution.cost, solution.outcome.bound) for solution in solutions]).T


def parts(data: Path) -> Iterator[Row]:
    for kind, cases in instances(data).items():
        whole = costs_and_bounds(cases, Parameters())
        for part, path in PARTS[kind].items() if cases else ():
            cost, bound = (
                100 * (costs_and_bounds(cases, without(Parameters(), path)) - whole) / whole[0]
            ).mean(axis=1)
            yield {
                "Instances": kind,
                "Without": part,
                "Cost rises by": f"{figure(round(cost, 4), 2)} %",
                "Bound falls by": f"{figure(round(-bound, 4), 2)} %",
            }
