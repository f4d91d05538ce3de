import json
from pathlib import Path

import numpy as np
import pytest

from offramp.assignment.solver import SolverSettings
from offramp.assignment.swarm.environment import instance_of_any_size
from offramp.assignment.swarm.solvers import apso_sac
from offramp.studies.papers.apso_sac import reproduce_apso_sac
from offramp.studies.results.statistics import difference


@pytest.fixture(scope="module")
def result():
    return reproduce_apso_sac(quick=True)


def test_costs_on_the_papers_instance(result):
    cost = dict(result.summary.select("method", "cost").iter_rows())
    assert cost["exact"] == pytest.approx(27.81917, abs=1e-5)
    assert 80 <= cost["pso"] <= 84
    assert cost["apso"] <= 76.39


@pytest.mark.xfail(strict=True, reason="its 1,000 seeded runs average 58.7 ± 0.3")
def test_the_controller_reaches_the_papers_cost(result):
    assert result.experiment.costs_of_many["apso-sac"].mean() <= 58.5


def test_the_controller_beats_that_of_the_first_release_on_unseen_instances():
    problems = [instance_of_any_size(seed) for seed in range(3000, 3300)]
    first, shipped = (
        [
            apso_sac(problem, SolverSettings(seed=seed, controller=path)).history[-1][1]
            for seed, problem in enumerate(problems)
        ]
        for path in (Path(__file__).parents[1] / "stored" / "controller-1.safetensors", None)
    )
    assert difference(np.log(first), np.log(shipped)).estimate.low > 0


def test_the_papers_order_is_significant(result):
    costs = result.experiment.costs_of_many
    for better, worse in (("apso-sac", "apso"), ("apso", "pso")):
        assert difference(costs[worse], costs[better]).estimate.low > 0
    for table in (result.unseen, result.reordered):
        for row in table.filter(table["method"].is_in(["pso", "apso"])).iter_rows(named=True):
            assert row["above_controller"] > 0
            assert row["p"] < 0.05


def test_the_figures_end_at_the_tables_costs(result):
    last = result.csv_files()["curves.csv"].filter(iteration=50).join(result.summary, on="method")
    assert last["best_cost"].to_list() == pytest.approx(last["cost"].to_list())
    names = [figure.name for figure in result.sections()[0].items]
    assert names[:3] == ["figure-2-pso", "figure-3-apso", "figure-4-apso-sac"]
    assert len(json.loads(json.dumps(result.to_json(), allow_nan=False))["paper_instance"]) == 8
