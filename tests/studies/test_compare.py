import contextlib
import json
import shlex
import signal
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import polars as pl
import psutil
import pytest
from scipy import stats

import offramp
from offramp.studies.compare import tables

POLICIES = """
import numpy as np
def fine(tasks):
    print("thinking")
    return tasks["in_range"]
def scalar(tasks): return 1
def column(tasks): return tasks["in_range"][:, None]
def seven(tasks): return tasks["in_range"] * 7
def half(tasks): return tasks["in_range"] / 2
def words(tasks): return ["edge"] * len(tasks["in_range"])
def typo(tasks): return tasks["distance"]
def greedy_shares(tasks): return tasks["alone_s"] * 0 + 2
"""
INTERRUPTIBLE = """
import pathlib, signal
signal.signal(signal.SIGINT, signal.default_int_handler)  # a test runner may have it ignored
pathlib.Path("started").touch()
def f(tasks): return tasks["in_range"]
"""


def test_json_holds_the_means_over_seeds_with_t_intervals(command):
    Path("mine.py").write_text(POLICIES)
    printed = command("compare", "--policies", "edge@equal,mine.py:fine", "--seeds", 4, "--json")
    edge, mine = printed.json["policies"]
    assert (edge["policy"], edge["allocator"], mine["policy"], mine["allocator"]) == (
        "edge@equal",
        "equal",
        "mine.py:fine",
        "sqp",
    )
    tasks = offramp.compare(policies=["edge@equal"], seeds=4, save_tasks=True).tasks
    costs = tasks.group_by("seed").agg(pl.mean("cost"))["cost"].to_numpy()
    interval = stats.t.interval(0.95, 3, costs.mean(), stats.sem(costs))
    assert [edge["cost"][end] for end in ("mean", "low", "high")] == pytest.approx([costs.mean(), *interval])
    assert edge["tasks"] == mine["tasks"] == tasks.height
    assert (
        command("compare", "--policies", "local", "--seeds", 1, "--json").json["policies"][0]["cost"]["low"]
        is None
    )


def test_out_holds_the_tasks_and_a_command_that_repeats_the_run(command):
    Path("city").mkdir()
    Path("city/sites.csv").write_text("site,x_m,y_m\n=cmd,300,10\nb,900,10\n")
    Path("city/a b.toml").write_text(
        'duration_s = 5\n[rsu]\nsites = "sites.csv"\n[tasks]\nsize_mb = [1, 2]\n'
    )
    first = command(
        "compare",
        "city/a b.toml",
        "--policies",
        "edge,marginal",
        "--seeds",
        2,
        "--set",
        "radio.path_loss=36.885",
        "--save-tasks",
        "--out",
        "out",
    )
    assert first.status == 0
    tasks = pl.read_csv("out/tasks.csv")
    assert tasks.columns[:11] == [
        "policy",
        "seed",
        "task",
        "vehicle",
        "time_s",
        "action",
        "site",
        "delay_s",
        "energy_j",
        "cost",
        "outcome",
    ]
    assert set(tasks["site"]) == {"'=cmd", "b", None}
    Path("city/a b.toml").unlink()
    words = shlex.split(json.loads(Path("out/run.json").read_text())["command"])[1:]
    assert command(*words, "--out", "again").status == 0
    assert Path("again/summary.csv").read_text() == Path("out/summary.csv").read_text()
    assert "--overwrite" in command(*words, "--out", "out").err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--set traffic.vehicels=3", "--set: unknown key traffic.vehicels; did you mean traffic.vehicles?"),
        ("--set range_m=3", "did you mean rsu.range_m?"),
        ("--set rsu.range_m=-3", "rsu.range_m = -3: must be greater than 0"),
        ("--set rsu.range_m=nan", "rsu.range_m = nan"),
        ("--set rsu.range_m=true", "must be a number"),
        ("--set tasks.size_mb=[5,1]", "the range is reversed"),
        ("--set tasks.size_mb=[1,2,3]", "one number or a range"),
        ("--set rsu.sites=none.csv", "rsu.sites: no such file: none.csv"),
        ("--set traffic.fraction=0.5", "traffic.fraction has no effect without traffic.trace"),
        ("--set warmup_s=50", "leaves no task to count"),
        ("--set duration_s=1e12", "past the limit"),
        ("--set tasks.rate_hz=1e6 --set duration_s=1", "past the limit"),
        ("--set format=99", "needs a newer Offramp"),
        ("--set vehicles", "write KEY=VALUE"),
        ("trace.csv --set traffic.vehicles=3", "traffic.vehicles has no effect beside traffic.trace"),
        ("trace.csv --set traffic.start_s=1200", "count from the trace's first timestamp"),
        (
            "trace.csv --set tasks.file=tasks.csv",
            "tasks.csv, row 3, column vehicle: the trace has no 'ghost'",
        ),
        ("bad.toml", "bad.toml: rsu.cpu_ghz = 'fast'"),
        ("none.toml", "none.toml: no such file"),
        ("--seeds 0", "--seeds 0"),
        ("--save-tasks", "needs --out"),
        ("--policies egde", "did you mean edge?"),
        ("--policies edge@fast", "unknown allocator 'fast'"),
        ("--policies none.safetensors", "no such file"),
        ("--policies trace.csv", "trace.csv"),
        ("--policies mine.py:absent", "has no function named absent"),
        ("--policies mine.py:scalar", "policy scalar returned 1 for"),
        ("--policies mine.py:column", "policy column returned shape"),
        ("--policies mine.py:seven", "returned the action 7"),
        ("--policies mine.py:half", "returned the action 0.5"),
        ("--policies mine.py:words", "returned the action 'edge'"),
        ("--policies mine.py:typo", "raised KeyError at mine.py, line 11"),
        ("--policies edge@mine.py:greedy_shares", "at most 1 in all"),
    ],
)
def test_bad_input_gets_exit_2_and_one_message(command, arguments, message):
    Path("mine.py").write_text(POLICIES)
    Path("bad.toml").write_text('[rsu]\ncpu_ghz = "fast"\n')
    Path("trace.csv").write_text(
        "time_s,vehicle,x_m,y_m\n" + "".join(f"{t},a,{1000 + 10 * t},0\n" for t in range(20))
    )
    Path("tasks.csv").write_text("time_s,vehicle,size_mb,cycles,deadline_s\n0,a,1,1e8,2\n0,ghost,1,1e8,2\n")
    printed = command(
        "compare", *arguments.split(), *([] if "--policies" in arguments else ["--policies", "edge"])
    )
    assert (printed.status, printed.out, printed.err.count("\n")) == (2, "", 1)
    assert message in printed.err


def recorded(result):
    return shlex.split(result.rerun().record()["command"])[1:]


def test_the_recorded_command_runs_the_same_or_is_refused(command):
    def edge(tasks):
        return 0 * tasks["task"]

    def srpt(tasks):
        return np.full(len(tasks["alone_s"]), 1 / len(tasks["alone_s"]))

    def run(policies, scenario="highway", **keys):
        return offramp.compare(scenario, policies, seeds=2, set={"duration_s": 3} | keys)

    Path("lr=1.py").write_text(POLICIES)
    Path("a,b.py").write_text(POLICIES)
    for policies in ({"edge": "local", "ε=0.1, a/b": ("edge", "srpt")}, ["edge", "edge", "lr=1.py:fine"]):
        again = command(*recorded(result := run(policies)), "--json").json["policies"]
        assert [entry["cost"]["mean"] for entry in again] == result.summary["cost"].to_list()
    assert [entry["policy"] for entry in again] == ["edge", "edge (2)", "lr=1.py:fine"]

    model = offramp.Model.load(Path(__file__).parents[1] / "stored" / "model-1.safetensors")
    trace = pl.DataFrame({"time_s": range(9), "vehicle": "a", "x_m": range(0, 90, 10), "y_m": 0})
    sites = pl.DataFrame({"site": ["a"], "x_m": 0, "y_m": 0})
    objects = [run([policy]) for policy in (model, [model, model], edge, ("edge", srpt), "a,b.py:fine")]
    for result in (*objects, run("edge", trace), run("edge", **{"rsu.sites": sites})):
        assert result.rerun().record()["stand_ins"]
        assert command(*recorded(result)).status == 2


def test_no_interval_goes_below_zero_or_takes_no_loss_for_certain():
    wide = []
    for vehicles in range(20, 26):
        keys = {"tasks.rate_hz": 0.004, "tasks.deadline_s": 1000, "traffic.vehicles": vehicles}
        [entry] = offramp.compare(policies="local", seeds=2, set=keys).to_json()["policies"]
        binomial_high = 1 - 0.025 ** (1 / entry["tasks"])
        assert entry["loss_rate"] == {"mean": 0, "low": 0, "high": pytest.approx(binomial_high)}
        wide += [found for found in map(entry.get, ("cost", "energy_j")) if found["high"] > 2 * found["mean"]]
    assert {found["low"] for found in wide} == {0}


@pytest.mark.parametrize("words", ["compare --policies edge", "sweep --policies edge --vary cost.loss=1,2"])
def test_unused_columns_are_named_everywhere(command, words):
    Path("sites.csv").write_text("site,x_m,y_m,Owner\na,300,10,city\n")
    words = [*words.split(), "--seeds", 1, "--set", "rsu.sites=sites.csv", "--set", "duration_s=3"]
    assert command(*words, "--json").json["ignored"] == {"sites.csv": ["Owner"]}
    line = "Columns not used: Owner (in sites.csv)."
    assert line in command(*words, "--out", "out").out
    assert line in Path("out/report.html").read_text()


@pytest.mark.parametrize("most_drawn", [1e9, 1200])
def test_the_replay_covers_what_is_drawn_and_a_map_counts_the_whole_seed(monkeypatch, most_drawn):
    monkeypatch.setattr(tables, "MAX_DRAWN_TASKS", most_drawn)
    keys = {"duration_s": 1200, "traffic.vehicles": 5}
    lost = offramp.compare(policies="local", seeds=1, set=keys, save_tasks=True).tasks
    lost_s = lost.filter(pl.col("outcome") != "done")["time_s"]
    replay, loss_map = offramp.compare(policies="local", seeds=1, set=keys).sections()[-1].items
    assert loss_map.note.startswith(f"{len(lost_s):,} lost in the first seed.")
    end_s = min(1200, most_drawn / 4)
    assert ("up to 300 s" in loss_map.note) == ("up to 300 s" in replay.note) == (end_s < 1200)
    [drawn] = [layer["data"]["values"] for layer in replay.chart["layer"] if layer.get("name") == "losses"]
    frames = ((lost_s.filter(lost_s < end_s) + 1e-7) // (end_s / 60)).cast(int)
    assert np.bincount([row["f"] for row in drawn]).tolist() == np.bincount(frames).tolist()


class Agent:
    def __init__(self, threshold_s=0.5, curves=None):
        self.threshold_s, self.learning_curves = threshold_s, curves

    def __call__(self, tasks):
        return tasks["local_time_s"] > self.threshold_s


def test_a_list_of_agents_is_one_policy_with_the_spread_of_its_training_runs(command):
    agents = [Agent(threshold_s, {"reward": [threshold_s]}) for threshold_s in (0, 0.5, 99)]
    apart = offramp.compare(policies=agents, seeds=4).summary
    joined = offramp.compare(policies={"mine": agents}, seeds=4)
    assert (
        joined.runs["train_seed"].unique().sort().to_list()
        == joined.curves["train_seed"].to_list()
        == [0, 1, 2]
    )
    assert joined.summary["cost"].item() == pytest.approx(apart["cost"].mean())
    assert joined.summary["cost_high"].item() > apart["cost"].max()
    assert joined.sections()[-1].items[-1].subject == "mine"

    Path("mine.py").write_text(POLICIES)
    words = "--policies", "both=mine.py:fine+mine.py:fine@srpt", "--seeds", 2, "--json"
    [entry] = command("compare", *words).json["policies"]
    assert (entry["policy"], entry["allocator"]) == ("both", "srpt")
    assert "can be joined" in command("compare", "--policies", "edge+mine.py:fine").err


def test_own_learning_curves_join_the_report_and_faulty_ones_are_refused(tmp_path):
    agents = [
        Agent(curves={"reward": np.array([-3, -2])}),
        Agent(curves=pl.DataFrame({"episode": [5, 10], "loss": [0.5, None]})),
    ]
    offramp.compare(policies=dict(zip("ab", agents, strict=True)), seeds=1).save(tmp_path)
    assert pl.read_csv(tmp_path / "curves.csv").drop("greedy_cost").rows() == [
        ("a", 0, 1, -3, None),
        ("a", 0, 2, -2, None),
        ("b", 0, 5, None, 0.5),
        ("b", 0, 10, None, None),
    ]
    assert {path.stem for path in tmp_path.glob("figures/learning*")} == {"learning-reward", "learning-loss"}
    for faulty in ({"rewards": [1]}, {"reward": [1], "loss": [1, 2]}, {"reward": ["high"]}, [1, 2], 7):
        with pytest.raises(offramp.InputError, match="learning_curves must map"):
            offramp.compare(policies=[Agent(curves=faulty)])


def test_limits_say_whether_they_held_and_for_how_many_vehicles():
    keys = {"limits.energy_j": 0.05, "limits.loss_rate": 0.2}
    result = offramp.compare(policies=["local", "edge"], seeds=1, set=keys, save_tasks=True)
    local, edge = (entry["limits"] for entry in result.to_json()["policies"])
    by_vehicle = (
        result.tasks.filter(policy="edge")
        .group_by("vehicle")
        .agg(pl.max("energy_j"), (pl.col("outcome") != "done").mean())
    )
    assert local["energy_j"] == {"limit": 0.05, "held": True, "vehicle_share": 1}
    assert (local["loss_rate"]["held"], edge["loss_rate"]["held"], edge["energy_j"]["held"]) == (
        False,
        True,
        False,
    )
    assert edge["energy_j"]["vehicle_share"] == pytest.approx((by_vehicle["energy_j"] <= 0.05).mean())
    assert edge["loss_rate"]["vehicle_share"] == pytest.approx((by_vehicle["outcome"] <= 0.2).mean())


def test_a_policy_object_is_reset_for_each_seed_and_an_allocator_can_be_python():
    class Edge:
        def reset(self, seed):
            offramp.record(given=seed)

        def __call__(self, tasks):
            return np.ones(len(tasks["task"]), int)

    def even(tasks):
        return np.full(len(tasks["alone_s"]), 1 / len(tasks["alone_s"]))

    result = offramp.compare(policies=[(Edge(), even), "edge@equal"], seeds=3)
    assert result.records["given"].to_list() == [0, 1, 2]
    costs = result.summary["cost"]
    assert costs[0] == pytest.approx(costs[1], abs=1e-9)


@pytest.mark.parametrize("jobs", [1, 2])
def test_each_policy_file_has_the_modules_beside_it(command, jobs):
    for folder, action in (("v1", 1), ("v2", 0)):
        Path(folder).mkdir()
        Path(folder, "neighbour.py").write_text(f"ACTION = {action}")
        Path(folder, "p.py").write_text("import neighbour\ndef f(t): return t['task'] * 0 + neighbour.ACTION")
    printed = command(
        "compare", "--policies", "v1/p.py:f,v2/p.py:f,edge,local", "--seeds", 2, "--jobs", jobs, "--json"
    )
    costs = [entry["cost"]["mean"] for entry in printed.json["policies"]]
    assert costs[:2] == pytest.approx(costs[2:])


def test_a_policy_that_draws_from_numpy_repeats_and_leaves_the_callers_draws_alone():
    def coin(tasks):
        return np.random.randint(2, size=len(tasks["task"]))  # noqa: NPY002

    before = np.random.get_state()[1].copy()  # noqa: NPY002
    first, second = offramp.compare(policies=[coin, coin], seeds=2).summary["cost"]
    assert first == second
    assert (np.random.get_state()[1] == before).all()  # noqa: NPY002


def test_the_parts_of_the_delay_add_up_and_the_coverage_is_said():
    result = offramp.compare(policies=["edge@equal"], seeds=5, set={"rsu.range_m": 125})
    parts = result.runs.select("upload_s", "compute_s", "download_s", "after_loss_s")
    np.testing.assert_allclose(parts.sum_horizontal(), result.runs["delay_s"])  # equal shares never wait
    assert f"RSUs: 4; {100 - 100 * result.runs['lost_no_coverage'].mean():.0f} % of the tasks" in str(result)


def test_models_are_kept_for_the_same_scenario_only(own_cache):
    def stored():
        with contextlib.closing(sqlite3.connect(next((own_cache / "runs").iterdir()))) as store:
            return store.execute("SELECT count(*) FROM runs").fetchone()[0]

    for keys, count in (({}, 2), ({}, 2), ({"rsu.cpu_ghz": 4}, 4)):
        offramp.compare(policies=["dqn"], seeds=2, train_seeds=2, episodes=1, set=keys, jobs=1)
        assert stored() == count


def test_the_command_collects_a_policys_garbage_and_closes_its_files(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import gc\nlog = open('log', 'a')\n"
        "def f(tasks):\n  print(gc.isenabled(), file=log)\n  return tasks['in_range']\n"
    )
    words = ["compare", "--policies", "mine.py:f", "--seeds", "1", "--set", "duration_s=1"]
    subprocess.run([sys.executable, "-m", "offramp", *words], cwd=tmp_path, check=True, capture_output=True)
    assert set((tmp_path / "log").read_text().split()) == {"True"}


def test_ctrl_c_leaves_nothing_behind(tmp_path):
    (tmp_path / "mine.py").write_text(INTERRUPTIBLE)
    words = ["compare", "--policies", "edge,mine.py:f", "--set", "duration_s=1e7", "--out", "out"]
    offramp.compare(policies=["edge"], seeds=1)  # compiles
    process = subprocess.Popen(
        [sys.executable, "-m", "offramp", *words], cwd=tmp_path, stderr=subprocess.PIPE, text=True
    )
    while not (tmp_path / "started").exists() and process.poll() is None:
        time.sleep(0.05)
    study = psutil.Process(process.pid)
    running_from_s = study.cpu_times().user + 1.5  # by then it is in the compiled loop
    while study.cpu_times().user < running_from_s and process.poll() is None:
        time.sleep(0.05)
    process.send_signal(signal.SIGINT)
    assert (process.communicate()[1], process.returncode) == ("offramp: interrupted\n", 130)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["mine.py", "started"]


def test_bologna_has_an_rsu_for_ten_vehicles_and_marginal_wins(shared_data):
    trace = shared_data / "sumo" / "bologna-acosta.fcd.xml.gz"
    result = offramp.compare(
        trace, ["marginal", "local", "edge", "random", "greedy"], seeds=1, set={"duration_s": 30}
    )
    assert result.point.system.site_table.height == 59
    assert result.bound < result.summary["cost"][0] == result.summary["cost"].min()


def test_a_report_names_its_scenario_and_has_a_table_of_the_causes_of_loss():
    result = offramp.compare("sparse", "edge", seeds=2, set={"duration_s": 5})
    assert result.title.endswith("on sparse, with duration_s = 5")
    assert "Scenario: sparse, with duration_s = 5." in str(result)
    assert result.rerun().arguments[:2] == ["compare", "sparse"]
    [causes] = [item for part in result.sections() for item in part.items if item.title == "Causes of loss"]
    row, runs = causes.frame.row(0, named=True), result.runs
    assert row["no_coverage_share"] == pytest.approx(runs["lost_no_coverage"].mean()) != 0
    assert row["loss_rate"] == pytest.approx(runs["loss_rate"].mean())
