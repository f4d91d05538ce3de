import re
import shlex
import xml.etree.ElementTree as ET
from pathlib import Path

import pytest

import offramp
from tests.runner.test_cluster import dask, scheduler  # noqa: F401  (fixtures)

COUNTING = """
from pathlib import Path
def policy(tasks):
    return tasks["local_time_s"] > float(Path("threshold.txt").read_text())
policy.reset = lambda seed: Path("log.txt").open("a").write(".")
def fragile(tasks):
    assert tasks["vehicle"].max() < 10, "too many"
    return tasks["in_range"]
"""
SHORT = "--set", "duration_s=3"


def test_each_point_is_what_compare_gives(command):
    printed = command(
        "sweep",
        "--vary",
        "traffic.vehicles=10,20",
        "--vary",
        "tasks.size_mb=[1,2],3",
        *SHORT,
        "--policies",
        "edge,marginal",
        "--seeds",
        2,
        "--json",
        "--out",
        "out",
    )
    points = printed.json["points"]
    assert [list(point["set"].values()) for point in points] == [[10, [1, 2]], [10, 3], [20, [1, 2]], [20, 3]]
    alone = offramp.compare(
        policies="edge,marginal", seeds=2, set=points[2]["set"] | {"duration_s": 3}
    ).to_json()
    assert [entry["cost"] for entry in points[2]["policies"]] == [
        entry["cost"] for entry in alone["policies"]
    ]
    assert len(list(Path("out/figures").glob("*.pdf"))) == 2 * 2 * 4
    drawn = ET.parse("out/figures/cost-by-tasks.size_mb-at-traffic.vehicles-20.svg")
    labels = {text.text for text in drawn.iterfind(".//{*}text")}
    assert labels >= {"Cost per task: traffic.vehicles = 20", "tasks.size_mb (MB)", "1–2", "3"}


def test_a_figure_is_named_for_the_sign_of_a_held_value_too():
    vary = {"vehicle.tx_power_dbm": [-10, 10], "duration_s": [2]}
    figures = offramp.sweep(vary=vary, policies="edge", seeds=1, jobs=1).sections()[1].items
    assert [figure.name.partition(" = ")[2] for figure in figures[::4]] == ["minus 10", "10"]


def test_ranges_stand_at_their_middles():
    result = offramp.sweep(vary={"tasks.size_mb": [[4, 6], 1, [1, 2]]}, policies="edge", seeds=1, jobs=1)
    assert [row["x"] for row in result.sections()[0].items[0].chart["layer"][0]["data"]["values"]] == [
        5,
        1,
        1.5,
    ]


def test_a_list_of_points_runs_those_alone_and_repeats_from_its_command(command):
    Path("base.toml").write_text("duration_s = 3\n[rsu]\ncpu_ghz = 2\n")
    Path("other.toml").write_text("duration_s = 2\n")
    listed = [{"traffic.vehicles": 5, "rsu.cpu_ghz": 9}, {"tasks.size_mb": [1, 2], "allocator": "srpt"}, {}]
    result = offramp.sweep("base.toml", policies="edge", points=listed, seeds=2, jobs=1)
    alone = [offramp.compare("base.toml", "edge", seeds=2, set=keys).summary["cost"][0] for keys in listed]
    assert result.summary["cost"].to_list() == alone
    assert result.summary["rsu.cpu_ghz"].to_list() == [9, 2, 2]
    assert len(result.sections()[0].items) == 4
    named = [{"scenario": "base.toml"}, {"scenario": "other.toml", "traffic.vehicles": 5}]
    crossed = offramp.sweep(vary={"cost.loss": [1, 2]}, policies="edge", points=named, seeds=2, jobs=1)
    assert crossed.summary["cost"][1] == alone[2]
    for first in (result, crossed):
        again = command(*shlex.split(first.rerun().record()["command"])[1:], "--jobs", 1, "--json").json
        assert [(point["set"], point["policies"][0]["cost"]) for point in again["points"]] == [
            (point["set"], point["policies"][0]["cost"]) for point in first.to_json()["points"]
        ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "or give --point"),
        ("--point cost.loss=1,2", "write KEY=VALUE"),
        ("--point cost.loss=1,cost.loss=2", "sets a key twice"),
        ("--point cost.loss=1 --vary cost.loss=2", "both --point and --vary"),
        ("--point cost.loss=1 --set cost.loss=2", "both --set and --point"),
        ("--point scenario=highway --point cost.loss=1", "all must"),
        ("a.toml --point scenario=highway", "give none beside"),
    ],
)
def test_unclear_points_are_refused(command, arguments, message):
    printed = command("sweep", *arguments.split())
    assert (printed.status, message in printed.err) == (2, True)


def test_the_headline_gives_the_lead_and_says_whether_it_could_be_chance():
    def answer(seeds):
        vary = {"rsu.cpu_ghz": [5, 6]}
        return offramp.sweep(vary=vary, policies="local,marginal", seeds=seeds, jobs=1).answer

    lead = r"The cheapest policy is marginal at 2 of 2 points, \d+( to \d+)? % below local\. "
    assert re.fullmatch(lead + r"Every lead is significant\.", answer(5))
    assert re.fullmatch(lead + r"No lead is significant: try more seeds\.", answer(1))


def test_only_what_is_missing_or_changed_runs_again(command):
    def runs(values, seeds):
        Path("log.txt").write_text("")
        assert (
            command(
                "sweep",
                "--vary",
                f"traffic.vehicles={values}",
                *SHORT,
                "--policies",
                "mine.py:policy",
                "--seeds",
                seeds,
                "--jobs",
                1,
            ).status
            == 0
        )
        return len(Path("log.txt").read_text())

    Path("threshold.txt").write_text("0.5")
    Path("mine.py").write_text(COUNTING)
    assert [runs("5", 2), runs("5", 2)] == [2, 2]  # it does not say what it loads
    Path("mine.py").write_text(COUNTING + "policy.files = ['threshold.txt']\n")
    assert [runs("5", 2), runs("5", 2), runs("5", 3), runs("5,6", 3)] == [2, 0, 1, 3]
    Path("threshold.txt").write_text("0.6")
    assert runs("5", 2) == 2
    Path("mine.py").write_text(Path("mine.py").read_text().replace(">", "<"))
    assert runs("5", 2) == 2


def test_a_changed_input_file_is_never_stale(tmp_path):
    def loss(x_m):
        (tmp_path / "sites.csv").write_text(f"site,x_m,y_m\na,{x_m},0\n")
        keys = {"rsu.sites": tmp_path / "sites.csv", "duration_s": 3}
        return offramp.sweep(vary={"rsu.cpu_ghz": [5]}, policies=["edge"], seeds=2, set=keys).summary[
            "loss_rate"
        ][0]

    assert loss(1000) < loss(9000) == 1


def test_a_failing_run_is_reported_and_the_rest_go_on(command):
    Path("mine.py").write_text(COUNTING)
    printed = command(
        "sweep",
        "--vary",
        "traffic.vehicles=5,40",
        *SHORT,
        "--policies",
        "edge,mine.py:fragile",
        "--seeds",
        2,
        "--json",
    )
    assert [len(point["policies"]) for point in printed.json["points"]] == [2, 1]
    assert len(printed.json["failures"]) == 2
    assert printed.status == 2
    assert "traffic.vehicles = 40: mine.py:fragile, seed 0" in printed.err


def test_a_bad_value_is_refused_before_anything_runs(command, own_cache):
    printed = command("sweep", "--vary", "traffic.vehicles=5,-1", "--policies", "edge")
    assert "--vary: traffic.vehicles = -1" in printed.err
    assert not (own_cache / "runs").exists()


@pytest.mark.parametrize("where", ["cores", "cluster"])
def test_results_are_the_same_wherever_they_run(where, request, tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(COUNTING)
    (tmp_path / "trace.csv").write_text(
        "time_s,vehicle,x_m,y_m\n"
        + "".join(f"{t},v{v},{1000 + v * t},0\n" for t in range(20) for v in range(8))
    )

    def runs(**pool):
        policies = ["random", "dqn", f"{tmp_path / 'mine.py'}:fragile"]
        vary = {"tasks.rate_hz": [1, 2]}
        return offramp.sweep(
            tmp_path / "trace.csv", vary, policies, seeds=2, train_seeds=1, episodes=1, **pool
        ).runs

    serial, pool = runs(jobs=1), {"jobs": 2}
    monkeypatch.setenv("OFFRAMP_CACHE", str(tmp_path / "other"))
    if where == "cluster":
        address, _ = request.getfixturevalue("scheduler")
        request.getfixturevalue("dask")("worker", address, "--nthreads", "1", "--no-nanny")
        pool = {"cluster": address}
    assert runs(**pool).equals(serial)
    assert runs(jobs=1).equals(serial)  # resumed
    assert serial.height == 12
