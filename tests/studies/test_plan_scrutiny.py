"""A plan on a real radio: where it builds, and what it says of its load and its margins."""

import numpy as np
import polars as pl
import pytest

import offramp
from offramp.studies.plan import runs, search
from offramp.studies.plan.scrutiny import with_more_traffic
from offramp.vehicular.planning.calibration import FIRST_GUESS, guesses_of
from offramp.vehicular.planning.loss_estimate import estimated_loss, survey_sites
from offramp.vehicular.scenario.parsing import load_scenario
from offramp.vehicular.system.building import build_system
from tests.vehicular import cases

TASKS = {"tasks.size_mb": 0.1, "tasks.cycles_per_bit": 500, "tasks.deadline_s": 0.3, "tasks.rate_hz": 1}
TASKS |= {"vehicle.cpu_ghz": 0.1, "duration_s": 20, "allocator": "srpt"}


@pytest.fixture(autouse=True)
def short_search(monkeypatch):
    monkeypatch.setattr(runs, "FULL_SEEDS", (10, 30))
    monkeypatch.setattr(search, "IDLE_ROUNDS", 1)


def users(*xs_m):
    return {"traffic.points": pl.DataFrame({"x_m": xs_m, "y_m": 0})}


def test_its_figures_are_those_of_simulating_the_answer():
    keys = TASKS | users(*range(150, 250, 15), 5000) | {"radio.extra_loss_db": 12, "duration_s": 100}
    found = offramp.plan("highway", budget=1, candidates=cases.sites(0), policy="edge", set=keys, jobs=1)
    figures = found.to_json()

    def loss_rate(changes):
        changed = keys | {"rsu.sites": cases.sites(0)} | changes
        return offramp.compare(policies="edge", seeds=60, set=changed, jobs=1).summary["loss_rate"][0]

    for name, changes in {
        "worse_link": {"radio.extra_loss_db": 18},
        "more_traffic": {"tasks.rate_hz": 1.3},
    }.items():
        strained = figures[f"loss_rate_{name}"]
        assert strained["mean"] == pytest.approx(loss_rate(changes), abs=strained["high"] - strained["low"])
    assert figures["loss_rate_worse_link"]["mean"] > figures["loss_rate"]["high"]
    assert "6 dB worse" in found.answer
    assert "seeds' noise" in found.answer


def test_the_load_and_the_vehicles_let_down_follow_from_who_is_in_range():
    """Three users of four make a task a second each, which takes a core 0.08 s."""
    keys = TASKS | users(10, 20, 30, 5000) | {"tasks.deadline_s": 3, "radio.link_mbps": 50, "duration_s": 200}
    found = offramp.plan("highway", budget=1, candidates=cases.sites(0), policy="edge", set=keys, jobs=1)
    assert found.site_load.row(0) == ("r0", pytest.approx(0.75, rel=0.03), pytest.approx(0.24, rel=0.05))
    assert found.to_json()["vehicles_losing_half"] == 0.25
    assert found.to_json()["loss_rate_worse_link"] is None


def test_a_point_is_let_down_for_each_of_its_users():
    points = pl.DataFrame({"x_m": [10, 5000, 6000], "y_m": 0, "Population": [8, 1, None]})
    keys = TASKS | {"traffic.points": points, "tasks.deadline_s": 3, "radio.link_mbps": 50}
    found = offramp.plan("highway", budget=1, candidates=cases.sites(0), policy="edge", set=keys, jobs=1)
    assert "20.00 % of users lose over half" in found.answer


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {
            "tasks.classes": [
                {"name": "a", "rate_hz": [1, 2]},
                {"name": "b", "period_s": 0.5, "size_mb": [1, 2]},
            ]
        },
        {"tasks.file": cases.tasks(*((0.37 * k, f"v{k % 3}", 1, 1e6, 1) for k in range(100)))},
    ],
)
def test_more_traffic_is_three_tenths_more_tasks(keys):
    system = build_system(load_scenario(changes=keys))
    busier = with_more_traffic(system)
    assert busier.expected_tasks == pytest.approx(1.3 * system.expected_tasks)
    tasks = busier.file_tasks
    assert (
        len(set(tasks["id"])) == len(set(zip(tasks["vehicle"], tasks["time_s"], strict=True))) == len(tasks)
    )
    assert (np.diff(tasks["slot"]) >= 0).all()


def estimates(keys):
    survey = survey_sites([system := build_system(load_scenario(changes=TASKS | keys))])
    guess = guesses_of(FIRST_GUESS[None])[0]
    return [estimated_loss(survey, 0, choice, guess) for choice in np.eye(len(system.sites), dtype=bool)]


def test_the_estimate_knows_the_radios_latency_and_reach():
    keys = users(100) | {"rsu.sites": cases.sites(0)}
    assert estimates(keys | {"radio.latency_s": 0.1}) > estimates(keys | {"radio.latency_s": 0})
    assert estimates(keys | {"radio.extra_loss_db": 50}) == [1]


def test_it_builds_on_the_corner_that_sees_down_both_streets(tmp_path):
    """Two streets meet at a block's corner. The site in its yard is nearer to every user, but walled in."""
    block = '<poly id="block" type="building" shape="5,5 200,5 200,30 30,30 30,200 5,200 5,5"/>'
    (polygons := tmp_path / "town.poly.xml").write_text(f"<additional>{block}</additional>")
    streets = pl.DataFrame({"x_m": [140, 160, 180, 0, 0, 0], "y_m": [0, 0, 0, 140, 160, 180]})
    posts = cases.sites(0, 80, y_m=[0.0, 80])
    keys = {"traffic.points": streets, "radio.technology": "802.11p"}
    corner, yard = estimates(keys | {"rsu.sites": posts})
    assert yard <= corner
    keys |= {"radio.buildings": polygons}
    corner, yard = estimates(keys | {"rsu.sites": posts})
    assert corner < yard
    found = offramp.plan("highway", budget=1, candidates=posts, set=TASKS | keys, jobs=1)
    assert found.sites["site"].to_list() == ["r0"]
    assert found.to_json()["radio"]["buildings"] == 1
