import polars as pl
import pytest

from offramp.studies.papers import sq_ddto as reproduce_sq_ddto
from offramp.studies.papers import sq_ddto_experiments

pytestmark = pytest.mark.usefixtures("quick_bound")


def test_all_ten_figures_are_drawn_and_the_claims_follow_from_their_points(command, monkeypatch, tmp_path):
    monkeypatch.setattr(
        reproduce_sq_ddto, "QUICK", sq_ddto_experiments.Budget(train_seeds=1, seeds=2, episodes=1)
    )
    claims = command("reproduce", "sq-ddto", "--quick", "--jobs", 1, "--json", "--out", "out").json["claims"]
    assert {int(path.stem.split("-")[1]) for path in (tmp_path / "out/figures").glob("*.pdf")} == set(
        range(3, 13)
    )
    points = pl.read_csv("out/points.csv").filter(key="rsu.range_m")
    own, dqn = (points.filter(policy=policy)["loss_rate"].mean() for policy in ("sq-ddto", "dqn@equal"))
    claim = next(claim for claim in claims if claim["claim"] == "loss below dqn@equal")
    assert claim["saving_share"] == pytest.approx(1 - own / dqn)
    assert claim["reproduced"] == (claim["saving_share"] >= 0.3706 and claim["saving_share_low"] > 0)
    assert len(claims) == 18
    costs = dict(pl.read_csv("out/ablation.csv").select("policy", "cost").iter_rows())
    assert costs["edge, whole band"] < costs["edge"]
    assert costs["local, whole band"] == pytest.approx(costs["local"])
