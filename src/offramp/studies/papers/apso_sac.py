"""`offramp reproduce apso-sac`: the paper's figures 2-4 and numbers, beside what it does not compare with."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from offramp.assignment.solver import PAPER_ITERATIONS, SolverSettings
from offramp.assignment.swarm.controller import load_controller
from offramp.assignment.swarm.experiment import (
    CONSTANTS,
    MANY_RUNS,
    PAPER_RUNS,
    UNSEEN_SEEDS,
    Experiment,
    Runs,
    run_experiment,
)
from offramp.learning.settings import UPDATES_PER_EPISODE
from offramp.report import charts
from offramp.report.content import Figure, Section, Table
from offramp.studies.results.result import Rerun, Result
from offramp.studies.results.statistics import differences, estimate

PAPER_COST = {"pso": 81.69, "apso": 76.39, "apso-sac": 58.5}
PAPER_TIME_OVER_PSO = {"pso": 1.0, "apso": 2.1, "apso-sac": 1.0}  # "up to 110 %" more; "the same runtime"
PAPER_FIGURES = {"pso": 2, "apso": 3, "apso-sac": 4}


def reproduce_apso_sac(*, quick: bool = False) -> "ApsoSacReproduction":
    """Run the swarms on the paper's instance and on unseen ones, with the shipped controller."""
    return ApsoSacReproduction(quick, run_experiment(quick))


@dataclass(frozen=True, repr=False)
class ApsoSacReproduction(Result):
    """The result of `reproduce apso-sac`."""

    quick: bool
    experiment: Experiment

    title = "APSO-SAC, reproduced"

    @property
    def answer(self) -> str:
        cost = {name: runs.costs.mean() for name, runs in self.experiment.on_paper.items()}
        excess = dict(self.unseen.select("method", "cost_over_optimum").iter_rows())
        return (
            f"On the paper's instance apso-sac costs {cost['apso-sac']:.1f} "
            f"({self.experiment.costs_of_many['apso-sac'].mean():.1f} over {MANY_RUNS:,} runs; "
            f"the paper: {PAPER_COST['apso-sac']}), "
            f"pso {cost['pso']:.1f} and the exact optimum {cost['exact']:.2f}. On {len(UNSEEN_SEEDS)} unseen "
            f"instances apso-sac costs {excess['apso-sac']:.2f} times the optimum, apso {excess['apso']:.2f} "
            f"and tuned constants {excess[CONSTANTS]:.2f}."
        )

    @functools.cached_property
    def summary(self) -> pl.DataFrame:
        many = {name: float(costs.mean()) for name, costs in self.experiment.costs_of_many.items()}
        return pl.DataFrame(
            {
                "method": name,
                "paper_cost": PAPER_COST.get(name),
                **estimate(runs.costs[0]).columns("cost"),
                f"cost_of_{MANY_RUNS}_runs": many.get(name),
                "time_ms": 1000 * runs.seconds,
                "time_over_pso": runs.seconds / self.experiment.on_paper["pso"].seconds,
                "paper_time_over_pso": PAPER_TIME_OVER_PSO.get(name),
            }
            for name, runs in self.experiment.on_paper.items()
        )

    @functools.cached_property
    def unseen(self) -> pl.DataFrame:
        return _against_controller(self.experiment.on_unseen)

    @functools.cached_property
    def reordered(self) -> pl.DataFrame:
        return _against_controller(self.experiment.on_reordered)

    def tables(self) -> list[Table]:
        tuned = "; ".join(
            f"{name}: w {w}, c1 {c1}, c2 {c2}, speed limit {limit}, perturbation {spread}"
            for name, (w, c1, c2, limit, spread) in self.experiment.constants.items()
        )
        paired = "The difference is paired by instance; p has Holm's correction."
        return [
            Table(self.summary, f"The paper's instance, {PAPER_RUNS} runs", f"Tuned on other runs. {tuned}."),
            Table(self.unseen, f"{len(UNSEEN_SEEDS)} unseen instances, 50 × 5 to 1,000 × 50", paired),
            Table(self.reordered, "The same, with the two dearest servers first and last", paired),
        ]

    def sections(self) -> list[Section]:
        curves = self._curves()
        optimum = {"Exact optimum": float(self.experiment.on_paper["exact"].costs.mean())}
        figures = [
            Figure(
                f"figure-{number}-{name}",
                f"Figure {number}: {name}",
                charts.lines(
                    curves.filter(method=name), "iteration", "best_cost", levels={"Paper": PAPER_COST[name]}
                ),
            )
            for name, number in PAPER_FIGURES.items()
        ]
        together = charts.lines(curves, "iteration", "best_cost", "method", levels=optimum)
        controller = load_controller(None)
        learned = pl.DataFrame(
            {
                "training_steps": np.multiply(controller.curves.evaluated_episodes, UPDATES_PER_EPISODE),
                "Way to the optimum covered (%)": controller.curves.evaluation,
            }
        )
        return [
            Section(
                "Best cost by iteration",
                f"The mean of {PAPER_RUNS} runs on the paper's instance, with its 95 % interval.",
                [*figures, Figure("all-methods", "All methods", together)],
            ),
            Section(
                "The controller's training",
                "The shipped controller, run greedily on training instances as it learned.",
                [
                    Figure(
                        "training",
                        "Learning curve",
                        charts.lines(learned, learned.columns[0], learned.columns[1]),
                    )
                ],
            ),
        ]

    def csv_files(self) -> dict[str, pl.DataFrame]:
        return {"curves.csv": self._curves(), "unseen.csv": self.unseen, "reordered.csv": self.reordered}

    def to_json(self) -> dict[str, Any]:
        tables = {"paper_instance": self.summary, "unseen": self.unseen, "reordered": self.reordered}
        return {name: table.to_dicts() for name, table in tables.items()} | {
            "constants": self.experiment.constants
        }

    def rerun(self) -> Rerun:
        settings = {
            "particles": SolverSettings.particles,
            "iterations": PAPER_ITERATIONS,
            "constants": self.experiment.constants,
        }
        return Rerun.of("reproduce", {"paper": "apso-sac"}, {"quick": self.quick}, settings=settings)

    def _curves(self) -> pl.DataFrame:
        return pl.DataFrame(
            {"method": name, "iteration": iteration, **estimate(costs).columns("best_cost")}
            for name, runs in self.experiment.on_paper.items()
            if name != "exact"
            for iteration, costs in enumerate(runs.curves[0].T, 1)
        )


def _against_controller(runs: dict[str, Runs]) -> pl.DataFrame:
    ratios = {
        name: (own.costs / runs["exact"].costs).mean(axis=1) for name, own in runs.items() if name != "exact"
    }
    gaps = differences({name: own for name, own in ratios.items() if name != "apso-sac"}, ratios["apso-sac"])
    return pl.DataFrame(
        {
            "method": name,
            **estimate(own).columns("cost_over_optimum"),
            **(gaps[name].estimate.columns("above_controller") | {"p": gaps[name].p} if name in gaps else {}),
            "time_over_pso": runs[name].seconds / runs["pso"].seconds,
        }
        for name, own in ratios.items()
    )
