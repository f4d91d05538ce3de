"""Run the benchmark with the rules and learners, and write the standings of docs/results/benchmark.md.

Each training is stored as it ends, so a second run resumes, with the same learners or more.
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import polars as pl
from scipy.stats import kendalltau

import offramp
from benchmarks.harness import Row
from benchmarks.tables import publish
from offramp.studies.benchmark.result import Benchmark
from offramp.vehicular.deciding.rules import RULES
from offramp.vehicular.policies.learned import EXTENDED, LEARNED, RAW

PROGRAM = "python -m benchmarks.standings"
CORRECTED = "marginal-rl"
REFERENCES = ("marginal@srpt", "marginal@sqp")  # beside its best, they show what the allocator is worth
LEARNERS = (CORRECTED, "sac", "ppo", "mappo", "sq-ddto")  # each further one adds about an hour of one core
RADIOS = ("nr", "lte", "802.11p")
ON_A_REAL_RADIO = "streets"
CLEAR_LEAD = 0.01


class Standings(NamedTuple):
    """All that the tables are drawn from."""

    grid: list[dict]  # with each score's `score_high`
    radios: dict[str, dict[str, float]]  # each rule's score, by technology
    answer: str
    command: str

    @property
    def scores(self) -> dict[str, float]:
        return {row["policy"]: row["score"] for row in self.grid}

    def entry(self, name: str) -> dict | None:
        """The best row of a rule or learner, with any allocator."""
        return next((row for row in self.grid if row["policy"].partition("@")[0] == name), None)


def learner_entries(learners: list[str]) -> list[str]:
    """Each with `marginal`'s estimates and without, unless it can have or names only one observation."""
    entries = []
    for name in learners:
        has_two = name in LEARNED and not LEARNED[name].corrects_marginal
        entries += [f"{name}:{EXTENDED}", f"{name}:{RAW}"] if has_two else [name]
    return entries


def completed(result: Benchmark) -> Benchmark:
    if result.failures:
        raise result.failures[0].exception
    return result


def measure(given: argparse.Namespace) -> Standings:
    """Run what is missing, and save the standings and the whole report."""
    rules = [*RULES, *REFERENCES]
    radios = {}
    for radio in RADIOS:
        result = completed(offramp.benchmark(rules, set={"radio.technology": radio}, jobs=given.jobs))
        radios[radio] = dict(result.summary.select("policy", "score").rows())
    training = {"train_seeds": given.train_seeds} | ({"episodes": given.episodes} if given.episodes else {})
    entries = [*rules, *learner_entries(given.learners)]
    result = completed(offramp.benchmark(entries, **training, jobs=given.jobs))
    grid = result.grid.with_columns(result.summary["score_high"]).to_dicts()
    flags = " ".join(f"--{name.replace('_', '-')} {value}" for name, value in training.items())
    command = f"{PROGRAM} --learners {' '.join(given.learners)} {flags}"
    standings = Standings(grid, radios, result.answer, command)
    given.out.mkdir(parents=True, exist_ok=True)
    (given.out / "standings.json").write_text(json.dumps(standings._asdict(), indent=1), "utf-8")
    result.save(given.out / "report", overwrite=True)
    return standings


def score_cell(row: dict | None) -> str:
    return f"{row['score']:.2f} ± {row['score_high'] - row['score']:.2f}" if row else ""


def ranking(standings: Standings) -> Iterator[Row | str]:
    """Each entry's score, and its cost over the bound in each scenario, with the lowest in bold."""
    lowest = pl.DataFrame(standings.grid).drop("policy", "score", "score_high").min().row(0, named=True)
    for row in standings.grid:
        yield {"Entry": f"`{row['policy']}`", "Score": score_cell(row)} | {
            f"`{name}`": f"**{row[name]:.2f}**" if row[name] == least else f"{row[name]:.2f}"
            for name, least in lowest.items()
        }
    yield standings.answer
    yield f"This table and the next two are from one run of `{standings.command}`."


def learners(standings: Standings) -> Iterator[Row | str]:
    """Each learner's score with `marginal`'s estimates and without, and `marginal-rl`'s lead."""
    others = []
    for name in LEARNED:
        aided, raw = (standings.entry(f"{name}:{observation}") for observation in (EXTENDED, RAW))
        others += filter(None, (aided, raw))
        if aided := aided or standings.entry(name):
            yield {
                "Learner": f"`{name}`",
                "With the estimates": score_cell(aided),
                "Without": score_cell(raw),
            }
    corrected, rule = standings.entry(CORRECTED), standings.entry("marginal")
    if corrected and rule and others:
        rival = min(others, key=lambda row: row["score"])
        leads = 1 - corrected["score"] / rival["score"] >= CLEAR_LEAD
        yield (
            f"`{CORRECTED}` costs {against(corrected, rule)} and {against(corrected, rival)}, so it "
            f"{'leads' if leads else 'does not lead'} the other learners by {100 * CLEAR_LEAD:.0f} %."
        )


def against(row: dict, rival: dict) -> str:
    change = 100 * (row["score"] / rival["score"] - 1)
    return f"{abs(change):.1f} % {'less' if change < 0 else 'more'} than `{rival['policy']}`"


def radios(standings: Standings) -> Iterator[Row | str]:
    """The rules' scores and ranks under each real radio, and how far each order agrees with the usual one."""
    usual = {
        label: score for label, score in standings.scores.items() if label in standings.radios[RADIOS[0]]
    }
    columns = {"The benchmark": usual} | {f"`{radio}`": scores for radio, scores in standings.radios.items()}
    for label in usual:
        yield {"Entry": f"`{label}`"} | {
            heading: f"{own[label]:.2f} ({sorted(own.values()).index(own[label]) + 1})"
            for heading, own in columns.items()
        }
    yield {"Entry": "Kendall's τ"} | {heading: agreement(usual, own) for heading, own in columns.items()}
    alone = {row["policy"]: row[ON_A_REAL_RADIO] for row in standings.grid}
    yield (
        f"In `{ON_A_REAL_RADIO}`, where the learners too are trained on `nr`, the cheapest entry is "
        f"`{min(alone, key=alone.__getitem__)}`, and the order of all {len(alone)} entries agrees with the "
        f"whole ranking at τ = {agreement(standings.scores, alone)}."
    )


def agreement(one: dict[str, float], other: dict[str, float]) -> str:
    return f"{kendalltau(list(one.values()), [other[label] for label in one]).statistic:.2f}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(PROGRAM, description=__doc__)
    parser.add_argument("--learners", nargs="*", default=LEARNERS, help=f"any of {', '.join(LEARNED)}")
    parser.add_argument("--train-seeds", type=int, default=3)
    parser.add_argument("--episodes", type=int, help="in place of each learner's own budget")
    parser.add_argument("--jobs", type=int, help="cores; by default all")
    parser.add_argument("--out", type=Path, default=Path("out/standings"), help="for the figures and report")
    parser.add_argument("--redraw", action="store_true", help="run nothing, and draw the tables from --out")
    arguments = parser.parse_args()
    if arguments.redraw:
        found = Standings(**json.loads((arguments.out / "standings.json").read_text("utf-8")))
    else:
        found = measure(arguments)
    for table in (ranking, learners, radios):
        publish(f"standings.{table.__name__}", table(found))
