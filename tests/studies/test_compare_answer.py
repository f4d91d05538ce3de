import numpy as np
import polars as pl
import pytest
from scipy import stats

from offramp.studies.compare.report import mean_curves
from offramp.studies.results.ranking import clear_winners, differences_table, samples
from offramp.studies.results.verdict import answer, finding
from offramp.studies.sweep.headline import headline


def runs_of(**costs):
    rows = [
        (policy, run if np.ndim(grid) == 2 else None, seed, cost)
        for policy, grid in costs.items()
        for (run, seed), cost in np.ndenumerate(np.atleast_2d(grid))
        if not np.isnan(cost)
    ]
    schema = {"policy": pl.String, "train_seed": pl.Int64, "seed": pl.Int64, "cost": pl.Float64}
    return pl.DataFrame(rows[::-1], schema=schema, orient="row")


def test_pairing_finds_a_lead_that_the_seeds_spread_would_hide():
    runs = runs_of(local=[9, 9.1, 9, 9], edge=[1.5, 2.51, 3.49, 2.5], marginal=[1, 2, 3, 2])
    assert answer(runs) == (
        "marginal has the lowest cost, 2.00 per task: 20 % below edge. "
        "The difference is significant (p < 0.001, 4 seeds)."
    )


def test_the_correction_counts_all_pairs():
    costs = {"a": [1, 2, 3, 4], "b": [1.5, 2, 3.6, 4.1], "c": [3, 4.1, 5, 6.1], "d": [3.1, 6, 5, 9]}
    p = dict(differences_table(runs_of(**costs)).frame.select("policy", "p").iter_rows())
    assert p["c"] == pytest.approx(6 * stats.ttest_rel(costs["a"], costs["c"]).pvalue)


@pytest.mark.parametrize(
    ("costs", "phrase"),
    [
        ({"a": [1, 2]}, "a costs 1.50 per task."),
        ({"a": [1], "b": [2]}, "at least two seeds"),
        ({"a": [1, 2], "b": [1, 2], "c": [3, 3]}, "tie for the lowest cost"),
        ({"a": [[0.2] * 9, [1.0] * 9, [1.2] * 9], "b": [1.1] * 9}, "is not significant"),
        ({"a": [[1, 2, 3]], "b": [2, 3, 4]}, "one training run"),
        ({"a": [1, 2, 3], "b": [2, 3, 4], "c": [0, 0, 90]}, "lead is not significant over c."),
        ({"a": [1, 2, np.nan, 3], "b": [2, 3, 3, 4]}, "3 seeds"),
        ({}, "No run finished."),
    ],
)
def test_the_answer_claims_no_more_than_the_runs_show(costs, phrase):
    assert phrase in answer(runs_of(**costs))


def test_a_winner_must_lead_all_others_and_survive_the_count_of_points():
    clear = runs_of(a=[1, 2, 3], b=[2, 3.01, 4])
    tied = runs_of(a=[1, 2, 3], b=[1, 2, 3], c=[2, 3.01, 4])
    unsure = runs_of(a=[1, 2, 3], b=[2, 3.01, 4], c=[0, 0, 90])
    winners = clear_winners([clear, tied, unsure, runs_of(a=[1], b=[9]), runs_of(a=[1, 2]), runs_of()])
    assert (winners[0], winners[1].endswith("(a tie)"), winners[2:]) == ("a", True, [None] * 4)
    equals = [runs_of(a=a, b=b) for a, b in np.random.default_rng(0).normal(9, 1, (100, 2, 5))]
    assert sum("is significant" in answer(runs) for runs in equals) > 0
    assert clear_winners(equals) == [None] * 100


@pytest.mark.parametrize(
    ("losses", "tasks", "said"),
    [
        ({"a": [0.4, 0.41, 0.42], "b": [0.02] * 3}, 1000, "b: 41.00 % against 2.00 %."),
        ({"a": [0.3, 0.5], "b": [0, 0]}, 1000, "b: 40.00 % against 0.00 %."),  # no t-test finds it
        ({"a": [0.4], "b": [0.1]}, 1000, "b: 40.00 % against 10.00 %."),
        ({"a": [0.4, 0.4], "b": [0.4, 0.4], "c": [0.1, 0.1]}, 1000, "c: 40.00 % against 10.00 %."),
        ({"a": [0.4], "b": [0.1]}, 10, ""),
        ({"a": [0.5, 0.1, 0.2], "b": [0.1, 0.2, 0.1]}, 1000, ""),
        ({"a": [0.02] * 3, "b": [0.4, 0.41, 0.42]}, 1000, ""),
    ],
)
def test_a_winner_that_loses_clearly_more_tasks_is_said_to(losses, tasks, said):
    costs = pl.col("policy").replace_strict({"a": 1.0, "b": 2.0, "c": 3.0})
    runs = runs_of(**losses).with_columns(loss_rate="cost", cost=costs, tasks=tasks)
    assert finding(runs) == answer(runs) + (said and f" But a loses more tasks than {said}")


def test_a_sweeps_headline_counts_the_points_that_its_table_marks():
    def said(*points):
        runs = [runs_of(**costs) for costs in points]
        return headline(runs, clear_winners(runs))

    sure, unsure = {"a": [1, 1.001, 1], "b": [2, 2, 2]}, {"a": [1, 9, 17], "b": [20, 9, 1]}
    assert said(sure, *[unsure] * 9) == (
        "The cheapest policy is a at 10 of 10 points, 10 to 50 % below b. "
        "The lead is significant at 1 of those points; at the rest it could be chance."
    )
    assert said(
        sure | {"c": [3] * 3}, {"a": [3], "b": [3], "c": [4]}, {"a": [1], "b": [1], "c": [1]}
    ).startswith(
        "The cheapest policy is a at 2 of 3 points (1 tied), 25 to 50 % below the next; "
        "b at 1 (1 tied), 25 % below c. At the other 1, none is cheaper than another."
    )
    assert "a at 1 of 1 point, 3.0 below b." in said({"a": [-2], "b": [1]})


def test_costs_that_differ_by_rounding_do_not_differ():
    costs = np.array([0.1, 0.7, 0.3, 0.9])
    row = differences_table(runs_of(a=costs, b=costs * (1 + 4e-16))).frame.row(0, named=True)
    assert (row["extra_cost"], row["significant"]) == (0, False)


def test_samples_are_ordered_and_leave_out_a_seed_that_one_run_lacks():
    assert samples(runs_of(a=[[1, 2, 3], [4, np.nan, 6]]), "cost")["a"].tolist() == [[1, 3], [4, 6]]


def test_a_long_curve_is_averaged_in_blocks_with_the_run_as_the_unit():
    episodes = pl.DataFrame({"episode": range(500)}).join(
        pl.DataFrame({"train_seed": [0, 1, 2]}), how="cross"
    )
    curves = episodes.with_columns(policy=pl.lit("a"), reward=pl.col("episode") + pl.col("train_seed"))
    curve = mean_curves(curves, "reward", "policy")
    assert curve["episode"].to_list() == list(range(4, 500, 5))
    assert curve.row(0)[2:] == pytest.approx((3, *stats.ttest_1samp([2, 3, 4], 0).confidence_interval()))
