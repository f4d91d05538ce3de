"""Plans that hold on shared links and triggers, and `check`, through the command and the Python call."""

import itertools

import numpy as np
import polars as pl
import pytest

import offramp
from offramp.assignment.solving import deadlines
from offramp.assignment.solving.estimate import Estimate
from offramp.assignment.solving.local_search import _cheaper_neighbours
from offramp.errors import InputError


def cameras(count, **columns):
    """Each sends for 8 ms and runs for 20 ms."""
    usual = {"device": [f"c{one}" for one in range(count)], "data_mb": 1.0, "link_mbps": 1000.0}
    return pl.DataFrame(usual | {"runtime_s": 0.02, "period_s": 1.0, "deadline_s": 0.1} | columns)


def boxes(**columns):
    return pl.DataFrame(
        {"server": ["box"], "count": 4, "price_per_month": 100.0, "scheduling": "fifo"} | columns
    )


def plan(*servers, **columns):
    return pl.DataFrame({"device": [f"c{one}" for one in range(len(servers))], "server": servers} | columns)


def links(mbps, **columns):
    return pl.DataFrame({"device_zone": "A", "server_zone": ["A", "B"], "link_mbps": mbps} | columns)


def test_a_burst_needs_more_servers_than_its_mean_load():
    result = offramp.assign(cameras(8, trigger="line"), boxes(), iterations=20)
    assert (result.cost, result.start_ups, max(result.mean_delay_s.values())) == (
        200,
        1,
        pytest.approx(0.088),
    )
    assert "fixed run times" in result.answer
    assert offramp.check(cameras(8, trigger="line"), boxes(), plan=result.devices).holds
    staggered = cameras(8, trigger="line", offset_s=[one / 10 for one in range(8)])
    assert offramp.assign(staggered, boxes(), iterations=20).cost == 100


def test_the_cpu_and_the_gpus_are_separate_queues():
    servers = boxes(server=["cpu", "one", "two"], gpus=[0, 1, 2], price_per_month=[1, 100, 150], cores=8)
    result = offramp.assign(cameras(6, trigger="line", gpu_runtime_s=0.02), servers, iterations=20)
    assert (result.open, max(result.mean_delay_s.values())) == (["two-1"], pytest.approx(0.088))


def test_every_link_limits_its_mean_load():
    devices = cameras(4, period_s=0.1, zone="A").drop("deadline_s")  # 80 Mbit/s each
    assert (
        "sends more than its link carries"
        in offramp.assign(devices.with_columns(link_mbps=50), boxes()).reason
    )
    assert offramp.assign(devices, boxes(link_mbps=170.0)).cost == 200
    servers = boxes(server=["near", "far"], zone=["A", "B"], price_per_month=[100, 10], max_devices=2)
    assert offramp.assign(devices, servers, links=links([1000, 1000])).cost == 20
    assert offramp.assign(devices, servers, links=links([1000, 200])).cost == 110
    assert offramp.assign(devices, servers, links=links([300, 300], link="cell")).status == "infeasible"


def test_a_server_with_no_zone_is_bought_where_it_is_nearest():
    result = offramp.assign(cameras(1, zone="A"), boxes(), links=links([100, 1000]))
    assert (result.open, result.cost) == (["box-B-1"], 100)
    with pytest.raises(InputError, match="is owned, so it stands somewhere"):
        offramp.assign(cameras(1, zone="A"), boxes(price=1.0, owned=1), links=links([100, 1000]))


def test_a_purchase_is_spread_over_months_and_what_is_owned_is_not_bought():
    devices, servers = (
        cameras(3).drop("deadline_s"),
        boxes(price=3600.0, owned=1, max_devices=1, price_per_month=5.0),
    )
    assert [offramp.assign(devices, servers, months=months).cost for months in (None, 12)] == [215, 615]


def test_headroom_is_the_growth_at_which_a_plan_first_fails():
    devices = cameras(2, period_s=0.1, trigger="line")
    result = offramp.assign(devices, boxes())
    assert (result.cost, result.headroom, result.first_limit) == (100, 1, "the CPU load of box-1")
    assert [offramp.assign(devices, boxes(), growth=growth).cost for growth in ("99%", "101%")] == [100, 200]
    grown = offramp.check(devices, boxes(), plan=result.devices, growth="150%")
    assert (grown.holds, grown.headroom) == (False, pytest.approx(1, abs=0.002))
    # Two free clocks collide in 2 × 2 ms of each period, which is 1 % of start-ups at 0.4 s.
    free = offramp.check(cameras(2, deadline_s=0.046, period_s=0.5), boxes(), plan=plan("box-1", "box-1"))
    assert free.headroom == pytest.approx(0.25, abs=0.1)
    assert "at the CPU of box-1" in free.first_limit


def test_check_blames_a_link_and_says_what_would_help(command, tmp_path):
    cameras(6, trigger="line", zone="A", runtime_s=0.001).write_csv(tmp_path / "d.csv")
    boxes(server=["near", "far"], zone=["A", "B"], price_per_month=[100, 10]).write_csv(tmp_path / "s.csv")
    links([10_000, 400], link=["hall", "uplink"]).write_csv(tmp_path / "l.csv")
    plan(*["far-1"] * 6).write_csv(tmp_path / "p.csv")
    arguments = "check", "d.csv", "s.csv", "--links", "l.csv", "--json", "--plan"
    printed = command(*arguments, "p.csv")
    found = printed.json
    assert (printed.status, found["holds"], found["start_ups"], found["headroom"]) == (3, False, 0, 0)
    assert found["mean_delay_s"]["c0"] == pytest.approx(0.121)
    assert {row["blame"] for row in found["late"]} == {"the link uplink"}
    assert max(row["late_by_s"] for row in found["late"]) == pytest.approx(0.026)
    assert (found["changes"], found["repair"]["cost"] <= 110) == (
        ["make the link uplink 1.5 times as fast"],
        True,
    )
    plan(*found["repair"]["assignment"].values()).write_csv(tmp_path / "p.csv")
    repaired = command(*arguments, "p.csv")
    assert (repaired.status, repaired.json["holds"]) == (0, True)


def test_check_reports_whatever_rule_a_plan_breaks():
    swamped = offramp.check(cameras(3, period_s=0.03), boxes(), plan=plan("box-1", "box-1", "box-2"))
    assert (swamped.on_time, swamped.mean_delay_s) == (
        {"c0": 0, "c1": 0, "c2": 1},
        {"c2": pytest.approx(0.028)},
    )
    assert "CPU load of box-1" in swamped.reason
    assert "no server to c1" in offramp.check(cameras(2), boxes(), plan=plan("box-1")).reason
    assert offramp.check(cameras(2), boxes(), plan=plan("box-1"), allow_unassigned=True).holds
    assert "no backup on another server to c0" in str(
        offramp.check(cameras(1), boxes(), plan=plan("box-1"), survive=1)
    )
    no_gpu = offramp.check(
        cameras(1, gpu_runtime_s=0.01), boxes(server=["a", "b"], gpus=[0, 1]), plan=plan("a-1")
    )
    assert (no_gpu.holds, no_gpu.on_time, no_gpu.repair.open) == (False, {"c0": 0}, ["b-1"])


def test_check_judges_each_failure():
    devices = cameras(6, trigger="line")
    given = plan(*["box-1"] * 3, *["box-2"] * 3, backup=["box-2"] * 3 + ["box-3"] * 3)
    assert offramp.check(devices, boxes(), plan=given).holds
    late = offramp.check(devices, boxes(), plan=given, survive=1).findings.late
    assert late.select("device", "server", "failed").rows() == [
        ("c4", "box-2", "box-1"),
        ("c5", "box-2", "box-1"),
    ]
    assert not offramp.check(devices, boxes(), plan=given, without="box-1").holds
    assert offramp.check(devices, boxes(), plan=given, without="box-2").holds


def test_with_no_plan_the_nearest_miss_is_explained(tmp_path):
    result = offramp.assign(cameras(6, trigger="line"), boxes(count=1), iterations=10)
    miss = result.to_json()["nearest_miss"]
    assert (result.assignment, [row["device"] for row in miss["late"]]) == (None, ["c4", "c5"])
    assert miss["changes"] == ["make the CPU of box-1 1.5 times as fast"]


def test_a_replan_places_newcomers_and_says_why_an_old_plan_fails():
    spread, devices = plan("box-1", "box-2"), cameras(3, trigger="line")
    kept = offramp.assign(devices, boxes(), previous=spread, iterations=20)
    assert (kept.cost, kept.moves.height) == (200, 0)
    assert offramp.assign(devices, boxes(), previous=spread, move_cost=0, iterations=20).cost == 100
    crowded = offramp.assign(
        cameras(5, trigger="line"), boxes(), previous=plan(*["box-1"] * 5), iterations=20
    )
    assert crowded.moves.height == 1
    assert "no longer holds" in crowded.answer
    assert "c4 is held up by the CPU of box-1" in crowded.answer


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"plan": plan("rack")}, "there is no server 'rack'"),
        ({"plan": plan("box-9")}, "that row has box-1"),
        ({"plan": plan("box-1", backup=["other"])}, "there is no server 'other'"),
        ({"plan": plan("box-1", "box-1")}, "has no 'c1'"),
        ({"growth": 30}, "such as 30%"),
        ({"growth": "-5%"}, "from 0%"),
        ({"months": 12}, "only to servers with a purchase price"),
        ({"months": 0}, "above 0"),
    ],
)
def test_bad_input_is_refused(options, words):
    with pytest.raises(InputError, match=words):
        offramp.check(cameras(1), boxes(), **{"plan": plan("box-1")} | options)


def varied(trigger, count, gpu_s, **columns):
    times = {
        "runtime_s": 0.004,
        "runtime_p99_s": 0.007,
        "gpu_runtime_s": gpu_s,
        "gpu_runtime_p99_s": 1.7 * gpu_s,
    }
    names = [f"{trigger}{one}" for one in range(count)]
    return cameras(count, device=names, trigger=trigger, **times, **columns)


@pytest.mark.parametrize(
    ("fast_price", "time_limit", "cost"), [(105, None, 105), (150, None, 100), (105, 20, 100)]
)
def test_a_plan_too_slow_to_judge_gives_way_to_a_cheap_margin(monkeypatch, fast_price, time_limit, cost):
    monkeypatch.setattr(deadlines, "TASKS_IN_A_LIMIT", 1)
    # The slow server is an M/D/1 queue at a load of 0.6, where 0.2 % of tasks take over 70 ms.
    devices = cameras(60, data_mb=0.0, runtime_s=0.01, deadline_s=0.07).rename({"period_s": "rate_hz"})
    servers = boxes(server=["slow", "fast"], count=2, speed=[1.0, 10.0], price_per_month=[100, fast_price])
    assert offramp.assign(devices, servers, time_limit=time_limit).cost == cost


def test_no_server_is_bought_that_simulation_can_do_without():
    lines = [
        varied("a", 3, 0.015, data_mb=0.5, period_s=0.2, deadline_s=0.08),
        varied("b", 2, 0.012, data_mb=2.0, period_s=0.25, deadline_s=0.15),
        varied("c", 3, 0.01, data_mb=1.5, period_s=0.2, deadline_s=0.1),
    ]
    box = {"count": 10, "cores": 6, "speed": 0.6, "gpus": 1, "gpu_speed": 0.7, "link_mbps": 1000.0}
    devices, servers = pl.concat(lines), boxes(scheduling="shared", **box)
    more = {
        "cores": 8,
        "speed": 1.3,
        "gpu_speed": 2.0,
        "link_mbps": 1e4,
        "price_per_month": 530.0,
        "count": 3,
    }
    servers = pl.concat([servers, boxes(scheduling="shared", **box | more | {"server": ["rack"]})])
    result = offramp.assign(devices, servers)
    assert result.cost == 300
    assert offramp.check(devices, servers, plan=result.devices, seed=1).holds


@pytest.mark.parametrize("seed", range(2))
def test_the_headroom_of_random_tasks_is_not_overstated(seed):
    """A short task is late just when a long one is running, which is 4.5 % of the time."""
    times = {"runtime_s": [0.18, 6e-5], "rate_hz": [0.25, 400], "deadline_s": [4.5, 0.001]}
    devices = cameras(2, data_mb=0.001, **times).drop("period_s")
    result = offramp.check(devices, boxes(), plan=plan("box-1", "box-1"), on_time=0.94, seed=seed)
    assert result.headroom <= 0.06 / 0.045 - 1


def test_headroom_short_of_a_full_link_is_called_a_least():
    devices = cameras(1, rate_hz=10.0, runtime_s=0.001, deadline_s=100.0).drop("period_s")
    assert "can grow by at least 1,050 %" in offramp.check(devices, boxes(), plan=plan("box-1")).answer


def test_a_backup_on_the_same_server_is_none_and_is_repaired():
    given = plan("box-1", "box-1", "box-2", backup=["box-1", "box-3", "box-3"])
    devices, servers = cameras(3, period_s=0.1, deadline_s=0.05), boxes(count=3, scheduling="shared")
    result = offramp.check(devices, servers, plan=given, survive=1)
    assert result.reason.endswith("it gives no backup on another server to c0")
    assert result.repair.cost == 300


def test_a_result_names_what_a_table_left_out_that_bears_on_the_bill():
    def assumed(servers, **more):
        return "; ".join(offramp.assign(cameras(1, zone="A"), servers, **more).to_json()["assumptions"])

    def samples(count):
        return pl.DataFrame({"device": ["c0"] * count, "runtime_s": 0.02})

    across = pl.DataFrame({"device_zone": ["A", "B"], "server_zone": ["B", "A"]})
    two_zones = pl.concat([cameras(1, zone="A"), cameras(1, device="other", zone="B")])
    assert "no link within A, B, since" in offramp.assign(two_zones, boxes(), links=across).answer
    assert "no more than one of box" in assumed(boxes().drop("count"))
    assert "longest sample, of as few as 20" in assumed(boxes(), runtimes=samples(20))
    complete = assumed(boxes(), links=links([1000, 1000]), runtimes=samples(300))
    assert not any(words in complete for words in ("no link within", "no more than one", "sample"))


def test_few_samples_do_not_vouch_for_a_deadline_just_above_them():
    def check(count):
        samples = pl.DataFrame({"device": "c0", "runtime_s": np.linspace(0.02, 0.09, count)})
        return offramp.check(cameras(1), boxes(), plan=plan("box-1"), runtimes=samples)

    assert (check(10).holds, check(1000).holds) == (False, True)
    with pytest.raises(InputError, match="under 5 samples of c0"):
        check(4)


def test_a_row_with_no_count_is_one_server_unless_it_is_a_model():
    devices = cameras(3).drop("deadline_s")
    servers = boxes(server=["small", "big"], price_per_month=[100, 500], max_devices=[1, 3]).drop("count")
    assert offramp.assign(devices, servers.rename({"server": "Model"})).cost == 300
    named = offramp.assign(devices, servers)
    assert (named.cost, named.to_json()["with_copies"]) == (500, {"cost": 300, "counts": {"small": 3}})
    assert "3 × small would do, for 300 a month" in named.answer
    assert offramp.assign(devices, servers.with_columns(count=1)).with_copies is None
    assert "2 × box would do" in offramp.assign(cameras(8, trigger="line"), boxes().drop("count")).reason


def test_the_estimate_lets_a_server_take_devices_from_several_uplinks():
    """Each uplink has time for 12 frames and the server for 45, so five halls of four fit."""
    halls = list("BCDEF")
    devices = cameras(20, zone=halls * 4, trigger="line", runtime_s=0.002)
    servers = boxes(server=["hub", *halls], zone=["A", *halls], count=1)
    ends = {"device_zone": halls * 2, "server_zone": ["A"] * 5 + halls, "link_mbps": [1e3] * 5 + [1e4] * 5}
    result = offramp.check(devices, servers, plan=plan(*["hub-1"] * 20), links=pl.DataFrame(ends))
    estimate = Estimate(result.case.plant, result.case.floor, may_limit_links=True)
    assert result.holds
    assert estimate.guided(1.0).allows(result.findings.plan)


def test_the_estimate_forgets_a_server_that_only_just_failed_but_no_other():
    result = offramp.check(cameras(5, trigger="line"), boxes(), plan=plan(*["box-1"] * 5))
    crowded, (lateness,) = result.findings.plan, result.findings.judgement.lateness
    for failing, is_forgotten in ((0.004, True), (0.5, False)):
        estimate = Estimate(result.case.plant, result.case.floor, may_limit_links=True)
        estimate.learn(crowded, [lateness._replace(failing=failing)], 0.96)
        assert not estimate.guided(np.inf).allows(crowded)
        estimate.forget_slight()
        assert estimate.guided(np.inf).allows(crowded) == is_forgotten


@pytest.mark.parametrize("header", ["FPS", "Frame rate (fps)", "Frame rate (Hz)", "Frames per second"])
def test_a_frame_rate_is_a_period(header):
    devices = cameras(8, Line="L1", **{header: 0.5})
    assert offramp.assign(devices.drop("period_s"), boxes(), iterations=20).cost == 200
    with pytest.raises(InputError, match="also has a rate or a period"):
        offramp.assign(devices, boxes())


@pytest.mark.parametrize(
    ("device_header", "server_header"),
    [("Max runtime (ms)", "#"), ("WCET (ms)", "#"), ("#", "Network (Gbit/s)"), ("#", "LAN (Mbps)")],
)
def test_a_header_that_would_tighten_a_deadline_is_not_passed_over(device_header, server_header):
    with pytest.raises(InputError, match="resembles"):
        offramp.assign(cameras(1, **{device_header: 60}), boxes(**{server_header: 1}))


def test_dollars_have_commas_between_thousands(tmp_path):
    (path := tmp_path / "servers.csv").write_text('Server,Unit price\nbox,"$3,600"\n')
    assert offramp.assign(cameras(1), path).cost == 100


def test_a_small_plants_neighbours_are_all_its_cheaper_plans_in_order():
    cost, places = np.random.default_rng(0).random((3, 6)), np.array([0, 1, 2, 0, 1, 2])
    cost[1, 0] = np.inf

    def total(plan):
        return cost[plan, range(6)].sum()

    cheaper = [list(plan) for plan in itertools.product(range(3), repeat=6) if total(plan) < total(places)]
    assert _cheaper_neighbours(places, cost).tolist() == sorted(cheaper, key=total) != []


def test_a_cheaper_plan_three_moves_away_is_not_lost_when_memory_is_added():
    devices = pl.DataFrame(
        {
            "device": list("abcdefgh"),
            "data_mb": [6, 6, 4, 0.2, 0.2, 1, 2, 20.0],
            "work_mi": [180, 180, 120, 40, 40, 60, 90, 500],
            "link_mbps": [400, 400, 200, 100, 100, 100, 50, 100],
            "ram_gb": [3, 3, 2, 1, 1, 1.5, 2, 4.0],
            "rate_hz": [2, 2, 2, 5, 5, 1, 1, 0.1],
            "deadline_s": [1, 1, 1, 0.15, 0.15, 0.5, 1.5, None],
            "servers": [None] * 3 + ["x|y"] * 2 + [None] * 3,
        },
        strict=False,
    )
    servers = pl.DataFrame(
        {"server": list("xyz"), "speed_mips": [1500, 1500, 4000], "price_per_s": [0.02, 0.025, 0.06]}
    ).with_columns(max_load=pl.Series([0.7, 0.7, 0.8]), max_devices=pl.Series([3, 3, None]))
    less, more = (
        offramp.assign(devices, servers.with_columns(ram_gb=pl.Series([gb, 6, 16]))).cost for gb in (6, 8)
    )
    assert more <= less
