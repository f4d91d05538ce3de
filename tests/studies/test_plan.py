import itertools
import json
import re
import shlex
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import offramp
from offramp.studies.plan import runs, search
from offramp.studies.plan.causes import loss_shares
from offramp.studies.plan.judge import Judge, Limit
from offramp.studies.plan.periods import read_inputs
from offramp.studies.plan.simulator import Outcomes
from offramp.vehicular.planning.candidates import candidates_of
from offramp.vehicular.scenario.parsing import load_scenario
from offramp.vehicular.simulation.state import OUTCOMES
from offramp.vehicular.system.building import build_system
from tests.vehicular import cases

pytestmark = pytest.mark.usefixtures("quick_bound")

KEYS = {"duration_s": 20, "allocator": "srpt"}
CANDIDATES = cases.sites(*np.random.default_rng(5).uniform(0, 2000, 10).round())
MIDDLES_M = [250, 750, 1250, 1750]


@pytest.fixture(autouse=True)
def short_search(monkeypatch):
    monkeypatch.setattr(runs, "FULL_SEEDS", (10, 30))
    monkeypatch.setattr(search, "IDLE_ROUNDS", 1)
    monkeypatch.setattr(search, "CURVE_STEPS", 3)


def plan(candidates, max_loss=None, scenario="highway", keys=KEYS, **others):
    return offramp.plan(scenario, max_loss, candidates=candidates, set=keys, jobs=1, **others)


def loss(sites, keys=KEYS, seeds=20, end="loss_rate"):
    return offramp.compare(
        policies=["marginal"], seeds=seeds, set=keys | {"rsu.sites": sites}, jobs=1
    ).summary[end][0]


def test_it_is_within_one_site_of_exhaustive_search():
    found = plan(CANDIDATES, 0.1)
    assert found.to_json()["loss_rate"]["high"] <= 0.1
    assert loss(found.sites) <= 0.11
    two_fewer = list(itertools.combinations(range(10), found.sites.height - 2))
    assert min(loss(CANDIDATES[list(subset)]) for subset in two_fewer) > 0.1


@pytest.mark.parametrize(("seed", "max_loss"), [(0, 0.06), (1, 0.12)])
def test_no_site_can_go_or_be_swapped_for_a_cheaper_one_at_its_pole(seed, max_loss):
    places_m = np.random.default_rng(seed).uniform(0, 2000, 12).round().repeat(2)
    table = cases.sites(*places_m, price=[4, 9] * 12, range_m=[150.0, 350.0] * 12, cpu_ghz=[3.0, 12.0] * 12)
    chosen = [int(name[1:]) for name in plan(table, max_loss).sites["site"]]
    assert len({row // 2 for row in chosen}) == len(chosen)
    without = [[row for row in chosen if row != one] for one in chosen]
    swapped = [[row - (row == one) for row in chosen] for one in chosen if one % 2]
    assert min(loss(table[rows], seeds=30, end="loss_rate_high") for rows in without + swapped) > max_loss


def test_prices_steer_it_to_the_cheap_twin_of_each_site():
    twins = cases.sites(*MIDDLES_M, *(x_m + 5 for x_m in MIDDLES_M), price=[9.5] * 4 + [1.25] * 4)
    answer = plan(twins, "6%").to_json()
    assert (answer["sites"], answer["price"]) == (["r4", "r5", "r6", "r7"], 5)


def test_prices_keep_their_currency_and_a_budget_may_be_typed_as_it_is_printed():
    found = plan(cases.sites(*MIDDLES_M, price=[2000] * 4).rename({"price": "Price (EUR)"}), budget="9,000")
    assert "budget of 9,000 EUR: with 4 of the 4 candidates at a price of 8,000 EUR" in found.answer
    assert (str(found).count("Price (EUR)"), "Currency" in str(found)) == (3, False)
    assert [set(table["currency"]) for table in (found.sites, found.curve, found.curve_sites)] == [
        {"EUR"}
    ] * 3


def test_a_free_site_that_serves_nothing_is_left_out():
    sites = cases.sites(*MIDDLES_M, 90_000, price=[1, 1, 1, 1, 0])
    assert plan(sites, 0.06).to_json()["sites"] == ["r0", "r1", "r2", "r3"]


def test_no_site_is_needed_where_vehicles_cope_alone(tmp_path):
    found = plan(CANDIDATES, 0.6)
    assert found.to_json()["sites"] == []
    found.save(tmp_path)
    assert pl.read_csv(tmp_path / "sites.csv").is_empty()


def test_existing_sites_are_kept_at_no_price_and_hold_their_poles():
    existing = [True, False, False, False, False, True]
    found = plan(cases.sites(*MIDDLES_M, 250, 90_000, price=[70, 3, 3, 3, 0, None], existing=existing), 0.06)
    answer = found.to_json()
    assert (answer["sites"], answer["existing"]) == (["r0", "r1", "r2", "r3", "r5"], ["r0", "r5"])
    assert answer["price"] == found.sites["price"].sum() == 9
    assert answer["ignored"] == {}
    assert "has their pole: r4." in str(found)
    assert all({"r0", "r5"} <= set(step["sites"]) for step in answer["curve"])


def test_a_pole_is_its_name_or_else_its_position():
    table = cases.sites(1, 2, 1, 3, 3, 3, 4, 4, pole=["a", "a", None, "b", "c", "c", None, None])
    absent = {"existing": pl.lit(None, pl.Boolean), "price": pl.lit(None, pl.Float64)}
    poles = candidates_of(table.with_columns(**absent), "").poles
    groups = sorted(np.flatnonzero(poles == pole).tolist() for pole in set(poles))
    assert groups == [[0, 1, 2], [3], [4, 5], [6, 7]]


def test_a_budget_buys_the_best_that_it_can_and_nothing_useless():
    table = CANDIDATES[:6].with_columns(price=pl.Series([0.1, 0.2, 0.1, 0.2, 0.2, 0.1]))
    found = plan(table, budget=0.3)
    subsets = [table[list(rows)] for size in (2, 3) for rows in itertools.combinations(range(6), size)]
    least = min(loss(subset) for subset in subsets if subset["price"].sum() < 0.31)
    assert found.to_json()["price"] <= 0.3
    assert loss(found.sites) <= least + 0.01
    assert plan(cases.sites(*MIDDLES_M, 90_000), budget=100).to_json()["sites"] == ["r0", "r1", "r2", "r3"]


def test_each_step_of_the_curve_has_the_price_and_the_loss_of_its_sites():
    table = CANDIDATES.with_columns(price=pl.int_range(10, 20))
    found = plan(table, 0.1)
    answer = found.to_json()
    assert len(answer["curve"]) >= 4
    assert {name: answer[name] for name in ("sites", "loss_rate", "price")} in answer["curve"]
    assert found.curve["price"].is_sorted()
    assert found.curve["loss_rate"].is_sorted(descending=True)
    for number, step in list(enumerate(answer["curve"], 1))[1:]:
        sites = found.curve_sites.filter(step=number).drop("step")
        assert (sites["site"].to_list(), sites["price"].sum()) == (step["sites"], step["price"])
        assert loss(sites) == pytest.approx(step["loss_rate"]["mean"], rel=0.3)


def write_users(name, *lats):
    rows = [(lat, 11.3 + 1e-4 * user) for lat in lats for user in range(5)]
    pl.DataFrame(rows, ["Latitude", "Longitude"], orient="row").write_csv(f"{name}.csv")
    Path(f"{name}.toml").write_text(
        f'duration_s = 30\ntasks.size_mb = [0.1, 2]\ntraffic.points = "{name}.csv"\n'
    )


def test_one_choice_serves_periods_whose_fixed_users_stand_apart(command):
    write_users("day", 44.5)
    write_users("night", 44.52)
    flags = "--max-loss", "5%", "--set", "allocator=srpt", "--jobs", 1, "--json"
    answer = command("plan", "day.toml", "night.toml", *flags, "--out", "out").json
    assert sorted(pl.read_csv("out/sites.csv")["lat"]) == pytest.approx([44.5, 44.52])
    assert [period["scenario"] for period in answer["periods"]] == ["day.toml", "night.toml"]
    assert answer["loss_rate"]["high"] == max(one["loss_rate"]["high"] for one in answer["periods"]) <= 0.05
    again = shlex.split(json.loads(Path("out/run.json").read_text())["command"])[1:]
    assert command(*again, "--jobs", 1, "--json").json == answer


def test_the_busier_period_sets_the_number_of_sites():
    quiet, busy = ({"traffic.vehicles": count} for count in (10, 90))
    table = cases.sites(*range(100, 2000, 150))
    alone, both = (plan(table, 0.05, periods) for periods in (quiet, [quiet, busy]))
    assert loss(alone.sites, KEYS | busy) > 0.055 > loss(both.sites, KEYS | busy)
    assert "worst period, period 2" in both.answer


def test_a_site_that_only_relays_and_one_that_only_computes_are_both_bought():
    table = cases.sites(1000, 9000, 50_000, range_m=[1000.0, 1.0, 1.0], cpu_ghz=[0.001, 50.0, 0.001])
    keys = KEYS | {"offload.rsus": 2, "radio.link_mbps": 100}
    assert plan(table, 0.05, keys=keys).to_json()["sites"] == ["r0", "r1"]


FEATURES = [
    {
        "offload.rsus": 3,
        "offload.peers": 2,
        "offload.split": True,
        "offload.power": True,
        "offload.drop": True,
    },
    {
        "traffic.road": "grid",
        "traffic.blocks": 2,
        "radio.fading": "rayleigh",
        "rsu.handover": True,
        "rsu.cores": 2,
    },
    {"tasks.classes": [{"name": "a", "period_s": 2}, {"name": "b", "rate_hz": 0.5}], "cloud.offered": True},
]


@pytest.mark.parametrize("feature", FEATURES, ids=lambda keys: next(iter(keys)))
def test_the_loss_that_it_reports_is_that_of_the_system_as_set(feature):
    found = plan(None, keys=KEYS | feature | {"duration_s": 10}, budget=2)
    assert found.sites.height == 2
    measured = loss(found.sites, KEYS | feature | {"duration_s": 10}, seeds=60)
    assert found.summary["loss_rate"][0] == pytest.approx(measured, abs=0.025)


def test_without_deadlines_no_site_is_needed_and_the_answer_says_why():
    table = cases.sites(*MIDDLES_M, 500, 1500, handover=[True] * 6)
    keys = KEYS | {"tasks.deadline_s": "none", "rsu.backhaul_mbps": 500}
    found = plan(table, 0.05, keys=keys, policy="edge")
    assert found.to_json()["sites"] == []
    assert "No task has a deadline" in found.answer


def test_the_answer_is_the_same_on_any_number_of_cores(monkeypatch, tmp_path):
    alone = plan(CANDIDATES, 0.1)
    monkeypatch.setenv("OFFRAMP_CACHE", str(tmp_path))
    assert offramp.plan("highway", 0.1, candidates=CANDIDATES, set=KEYS, jobs=3).to_json() == alone.to_json()


def test_a_users_policy_is_planned_for():
    def always_edge(tasks):
        return np.ones(len(tasks["deadline_s"]), int)

    own, built_in = (plan(cases.sites(*MIDDLES_M), budget=2, policy=one) for one in (always_edge, "edge"))
    assert own.to_json() == built_in.to_json()


def test_a_missed_target_exits_3_and_still_writes_its_best_choice(command):
    cases.sites(250).write_csv("one.csv")
    flags = "--candidates", "one.csv", "--policy", "edge", "--jobs", 1, "--out", "out"
    printed = command("plan", "highway", "--max-loss", 0.01, *flags)
    assert printed.status == 3
    assert "1 of the 1 candidates" in printed.err
    assert "out of range" in printed.err
    assert "These sites reach 25.00 % of the traffic" in printed.err
    assert pl.read_csv("out/sites.csv")["site"].to_list() == ["r0"]
    assert not Path("out/sites.geojson").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--max-loss 5", "such as 0.05"),
        ("--max-loss 105%", "such as 0.05"),
        ("--max-loss few", "such as 0.05"),
        ("--max-loss 0", "cannot be confirmed"),
        ("", "either --max-loss"),
        ("--max-loss 5% --budget 3", "either --max-loss"),
        ("--budget nan", "must be a number"),
        ("--budget 9,5", "such as 9000"),
        ("--budget 9.000", "could be 9 or 9000"),
        ("--budget 3 --candidate-columns site,x,y", "without --candidates"),
        ("--budget 3 --candidates absent.csv", "no such file"),
        ("--budget 3 --candidates unpriced.csv", "'r1' has no price"),
        ("--budget 3 --candidates fast.csv --set rsu.cpu_ghz=9", "rsu.cpu_ghz has no effect"),
        ("--budget 3 --candidates fast.csv --set rsu.backhaul_mbps=9", "rsu.backhaul_mbps has no effect"),
    ],
)
def test_bad_input_is_refused_with_its_cause(command, flags, message):
    cases.sites(250, 750, price=[1, None]).write_csv("unpriced.csv")
    cases.sites(250, cpu_ghz=[20]).write_csv("fast.csv")
    printed = command("plan", *flags.split())
    assert (printed.status, message in printed.err) == (2, True), printed.err


def test_the_candidates_replace_the_scenarios_sites_but_not_its_road():
    found = plan(cases.sites(250, 750, 1250), 0.08, keys=KEYS | {"rsu.count": 2, "traffic.vehicles": 10})
    assert found.to_json()["sites"] == ["r0", "r1"]
    assert "traffic.zones = 2" in found.answer
    found = plan(cases.sites(250), 0.9, keys=KEYS | {"rsu.sites": CANDIDATES})
    assert found.to_json()["unused_keys"] == ["rsu.sites"]


def test_seeing_no_loss_certifies_no_more_than_the_tasks_allow(monkeypatch):
    monkeypatch.setattr(runs, "MOST_SEEDS", 100)
    keys = {"tasks.rate_hz": 0.01, "duration_s": 10, "tasks.deadline_s": 1000}  # 3 tasks a seed, none lost
    with pytest.raises(offramp.InputError, match="no loss in about 300 tasks"):
        plan(None, 0.001, keys=keys)
    sites = cases.sites(250, price=[3]).with_columns(Owner=pl.lit("city"))
    answer = plan(sites, 0.02, keys=keys, policy="local").to_json()
    assert answer["loss_rate"] == {"mean": 0, "low": 0, "high": pytest.approx(3.69 / 300, rel=0.2)}
    assert answer["ignored"] == {"the sites data frame": ["Owner"]}


def test_sites_go_out_with_the_users_columns_and_a_scenario_takes_them_back(command):
    rows = [(t, f"v{v}", 44.5 + 0.01 * (v % 2), 11.3 + 1e-4 * t) for t in range(20) for v in range(10)]
    pl.DataFrame(rows, ["time_s", "vehicle", "lat", "lon"], orient="row").write_csv("gps.csv")
    Path("poles.csv").write_text(
        "Ref,Lat,Lon,Quote (EUR),Model,Noise (dBm),Existing\n"
        "Süd,44.5,11.301,5,mini,-90,yes\nNord,44.51,11.301,7,maxi,-91,no\nFar,44.6,11.3,1,mini,-92,no\n",
        "utf-8",
    )
    flags = "--candidates", "poles.csv", "--candidate-columns", "site=Ref,price=Quote (EUR),-=Noise (dBm)"
    answer = command("plan", "gps.csv", "--max-loss", 0.1, *flags, "--jobs", 1, "--out", "out", "--json").json
    assert (answer["sites"], answer["price"]) == (["Süd", "Nord"], 7)
    features = json.loads(Path("out/sites.geojson").read_text("utf-8"))["features"]
    assert [one["geometry"]["coordinates"] for one in features] == [[11.301, 44.5], [11.301, 44.51]]
    own = {"Model": "maxi", "#Noise (dBm)": "-91"}
    assert features[1]["properties"] == {
        "site": "Nord",
        "price": 7,
        "currency": "EUR",
        "existing": False,
        **own,
    }
    drawn = Path("out/figures/map.svg").read_text("utf-8")
    assert [text in drawn for text in ("Süd", "Existing", "New: maxi", "Far")] == [True, True, True, False]
    for name in ("sites.csv", "sites.geojson"):
        again = command(
            "compare", "gps.csv", "--set", f"rsu.sites=out/{name}", "--policies", "marginal", "--json"
        )
        assert again.json["policies"][0]["loss_rate"]["mean"] <= 0.1


def test_a_long_seed_is_screened_on_windows_and_judged_whole(monkeypatch):
    monkeypatch.setattr(runs, "WINDOW_TASKS", 200)
    keys = KEYS | {"duration_s": 60}
    found = plan(cases.sites(*MIDDLES_M, 90_000), 0.06, keys=keys)
    assert found.to_json()["sites"] == ["r0", "r1", "r2", "r3"]
    assert found.summary["loss_rate"][0] == pytest.approx(loss(found.sites, keys), abs=0.01)


@pytest.mark.parametrize(("places_m", "reach"), [(MIDDLES_M, "100.00 %"), (MIDDLES_M[:2], "50.00 %")])
def test_late_tasks_are_put_down_to_coverage_only_where_it_is_short(places_m, reach):
    reason = plan(cases.sites(*places_m), 0.05, keys=KEYS | {"tasks.deadline_s": 0.5}).reason
    assert f"all the candidates together {reach}. The main cause is " in reason
    assert reason.count("missed deadlines") == 1
    assert "allocator" not in reason  # srpt already passes over hopeless tasks
    assert ("longer rsu.range_m" in reason) == (len(places_m) == 2)


@pytest.mark.parametrize(
    ("deadline_s", "cause", "innocent"),
    [(1, "coverage", "deadlines"), (0.001, "missed deadlines", "coverage")],
)
def test_a_missed_target_names_its_measured_cause_once(command, deadline_s, cause, innocent):
    """One of two users is out of range. A task takes 8 s on board, and 0.03 s at the RSU."""
    Path("users.csv").write_text("vehicle,x_m,y_m\nby,20,0\naway,5000,0\n")
    cases.sites(0).write_csv("one.csv")
    keys = ["traffic.points=users.csv", "vehicle.cpu_ghz=0.01", "radio.link_mbps=100", "tasks.size_mb=0.1"]
    keys += ["tasks.cycles_per_bit=100", f"tasks.deadline_s={deadline_s}", "duration_s=200"]
    flags = "--candidates", "one.csv", "--max-loss", "5%", "--jobs", 1
    printed = command("plan", *flags, *(f"--set={key}" for key in keys))
    assert (printed.status, (printed.out + printed.err).count("main cause")) == (3, 1)
    assert "all the candidates together 50.00 %" in printed.err
    assert re.search(rf"The main cause is {cause}[^,]*, with 100 % of the losses", printed.err)
    assert innocent not in printed.err


def test_coverage_is_charged_only_with_what_is_lost_beyond_the_rate_in_range():
    """20 % are late in range, so 20 of the 80 late tasks out of range would have been late anyway."""
    late = np.eye(len(OUTCOMES), dtype=int)[OUTCOMES.index("deadline")]
    done = np.eye(len(OUTCOMES), dtype=int)[0]
    shares = loss_shares(Outcomes(out_of_range=20 * done + 80 * late, in_range=80 * done + 20 * late))
    assert (shares["no_coverage"], shares["deadline"]) == pytest.approx((0.3, 0.2))


def test_the_highways_zones_may_be_given_for_the_candidates():
    table, keys = cases.sites(150, 450), KEYS | {"traffic.zones": 2, "traffic.zone_m": 300}
    for scenario in ("highway", "v2v"):  # which has an rsu.count of its own
        (period,) = read_inputs([scenario], keys, table, None).periods
        assert period.system.physics[["zones", "zone_m"]].tolist() == [(2, 300)]
    with pytest.raises(offramp.InputError, match=r"traffic\.zones and rsu\.count both"):
        read_inputs(["highway"], keys | {"rsu.count": 3}, table, None)


def test_each_rungs_windows_lie_evenly_over_a_trace(tmp_path, monkeypatch):
    monkeypatch.setattr(runs, "WINDOW_TASKS", 20)
    rows = [(t, f"v{v}", 10.0 * t, 0.0) for t in range(361) for v in range(3)]
    pl.DataFrame(rows, ["time_s", "vehicle", "x_m", "y_m"], orient="row").write_csv(tmp_path / "trace.csv")
    system = build_system(load_scenario(tmp_path / "trace.csv"))
    middles_s = [(one.first_slot + one.end_slot) / 20 for one in runs.spread_windows(system, 18)]
    for count in runs.RUNG_WINDOWS:
        assert sorted(middles_s[:count]) == pytest.approx((np.arange(count) + 0.5) * 360 / count, abs=8)


def test_a_lucky_first_look_does_not_overrule_a_full_measurement():
    class Simulator:
        """With its site, 3 % are lost. Without, none is on the first seeds, and then 12 %."""

        systems = (build_system(load_scenario(KEYS)),)

        def figures(self, choices, runs, description):
            def row(choice, number):
                return 10_000, 0.03 if choice[0] else 0.12 * (number >= 10)

            return [[np.array([row(one, number) for number in range(len(runs[0]))])] for one in choices]

    judge, limit, bare = Judge(Simulator(), 0.05), Limit(0.05, is_sure=True), np.array([False])
    judge.anchor_at(bare)
    judge.anchor_at(~bare)
    assert (judge.keeps(~bare, limit), judge.keeps(bare, limit)) == (True, False)
