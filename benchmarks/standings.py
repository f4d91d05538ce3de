"""Write the tables of docs/results/benchmark.md. Finished work is stored, so a second run resumes."""

import argparse
from collections.abc import Iterator

import offramp
from benchmarks.harness import Row
from benchmarks.tables import publish
from offramp.report.wording import decimals_for
from offramp.studies.results.statistics import estimate
from offramp.vehicular.deciding.rules import RULES
from offramp.vehicular.policies.learned import LEARNED


def ranking(result) -> Iterator[Row]:
    """Each policy's score, and its cost in each scenario with the lowest in bold."""
    costs = {(row["scenario"], row["policy"]): row["cost"] for row in result.scenarios.to_dicts()}
    lowest = dict(result.scenarios.group_by("scenario").min().select("scenario", "cost").rows())
    for row in result.summary.to_dicts():
        cells = {
            "Policy": f"`{row['policy']}`",
            "Score": f"{row['score']:.2f} ± {row['score_high'] - row['score']:.2f}",
        }
        for name in result.names:
            cost = costs[name, row["policy"]]
            text = f"{cost:.{decimals_for(lowest[name])}f}"
            cells[f"`{name}`"] = f"**{text}**" if cost == lowest[name] else text
        yield cells


def marginal_rl(result) -> Iterator[Row]:
    """Its saving on `marginal`, paired by seed."""
    savings = []
    for name in result.names:
        runs = result.runs.filter(scenario=name).pivot(
            "policy", index="seed", values="cost", aggregate_function="mean"
        )
        saving = estimate(
            (100 * (runs["marginal"] - runs["marginal-rl"]) / runs["marginal"].mean()).to_numpy()
        )
        savings.append(saving.mean)
        yield {
            "Scenario": f"`{name}`",
            "Cost saved": f"{saving.mean:z.1f} ± {saving.high - saving.mean:.1f} %",
        }
    yield {"Scenario": "**Mean**", "Cost saved": f"{sum(savings) / len(savings):z.1f} %"}


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.standings", description=__doc__)
    parser.add_argument(
        "--learners", nargs="*", choices=LEARNED, default=list(LEARNED), help="to join the rules"
    )
    parser.add_argument("--train-seeds", type=int, default=1)
    parser.add_argument("--episodes", type=int, help="in place of each learner's own budget")
    arguments = parser.parse_args()
    training = {
        "train_seeds": arguments.train_seeds,
        "episodes": arguments.episodes,
        "observation": "extended",
    }
    given = {name: value for name, value in training.items() if value and arguments.learners}
    result = offramp.benchmark([*RULES, *arguments.learners], **given)
    if result.failures:
        raise result.failures[0].exception
    flags = " ".join(f"--{name.replace('_', '-')} {value}" for name, value in given.items())
    method = [f"The learners were trained on each scenario with `{flags}`."] if given else []
    publish("standings.ranking", [*ranking(result), result.answer, *method])
    if "marginal-rl" in arguments.learners:
        publish("standings.marginal_rl", [*marginal_rl(result), *method])
