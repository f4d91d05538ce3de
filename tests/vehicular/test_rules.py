"""The rules that weigh their choices, on problems small enough to know the answer."""

import itertools

import numpy as np
import polars as pl
import pytest

import offramp
from offramp.vehicular.simulation.tuning import Tuning
from tests.spying import Seen
from tests.vehicular import cases

pytestmark = pytest.mark.usefixtures("quick_bound")

WEIGHING = ["best-response", "lyapunov", "marginal"]
FREEDOMS = {f"offload.{name}": True for name in ("split", "power", "drop")} | {
    "offload.rsus": 3,
    "offload.peers": 2,
    "rsu.handover": True,
    "cloud.offered": True,
}


def run(policy, rows, sites=None, x_m=50, **keys):
    """The tasks' fates. Every vehicle stands at `x_m`."""
    moves = cases.parked(1000, **dict.fromkeys((row[1] for row in rows), x_m))
    return pl.DataFrame(
        cases.fates(policy, moves, cases.tasks(*rows), sites, **keys), infer_schema_length=None
    )


def least_cost(rows, **keys):
    """By trying every way of sending each task to the RSU or not."""
    plans = map(np.array, itertools.product((0, 1), repeat=len(rows)))
    return min(
        run(lambda tasks, plan=plan: plan[tasks["task"]], rows, **keys)["cost"].sum() for plan in plans
    )


@pytest.mark.parametrize("rule", ["best-response", "marginal"])
@pytest.mark.parametrize(("size_mb", "cycles"), [(5, 1e8), (0.1, 1e9), (3, 2e8), (1, 2e8)])
def test_a_lone_task_goes_where_it_is_cheapest(rule, size_mb, cycles):
    rows = [(0, "a", size_mb, cycles, 5)]
    assert run(rule, rows)["cost"].sum() == pytest.approx(least_cost(rows))


def test_best_response_serves_itself_and_marginal_the_system():
    """The second task takes 0.5 s at home, or 0.4 s at the RSU, where it holds the first up 0.2 s."""
    rows = [(0, "a", 1e-4, 4e9, 100), (0.01, "b", 1e-4, 0.5e9, 100)]
    keys = {"rsu__cpu_ghz": 2.5, "cost__energy": 0}
    assert run("best-response", rows, **keys)["delay_s"].to_list() == pytest.approx([1.8, 0.4], abs=1e-3)
    assert run("marginal", rows, **keys)["cost"].sum() == pytest.approx(least_cost(rows, **keys))
    assert run("marginal", rows, **keys)["delay_s"].to_list() == pytest.approx([1.6, 0.5], abs=1e-3)


def test_lyapunov_shares_a_burst_out_in_proportion_to_speed():
    rows = [(0, f"v{number}", 1e-4, 1e9, 100) for number in range(40)]
    sites = cases.sites(0, 100, cpu_ghz=[10, 30])
    fates = run("lyapunov", rows, sites, offload__rsus=2, vehicle__cpu_ghz=0.02, allocator="fifo")
    assert fates["delay_s"].max() == pytest.approx(40 / (10 + 30), rel=0.11)


def test_lyapunov_keeps_a_backlog_shorter_than_best_response_does():
    """Selfish tasks fill a line until it is as slow as their own 2 s."""
    rows = [(0, f"v{number}", 1e-4, 2e9, 3) for number in range(30)]
    keys = {"rsu__cpu_ghz": 21, "cost__energy": 0, "cost__loss": 0, "allocator": "fifo"}
    sent = {rule: (run(rule, rows, **keys)["delay_s"] < 1.99).sum() for rule in ("best-response", "lyapunov")}
    assert sent["best-response"] == 20
    # The n-th pays n·x and a drift of (n − ½)·x²/(V × 3 s), with x = 2/21 s.
    work_s = 2 / 21
    costs = [n * work_s + (n - 0.5) * work_s**2 / (Tuning.lyapunov_v * 3) for n in range(1, 31)]
    assert sent["lyapunov"] == sum(cost < 2 for cost in costs) < 20


@pytest.mark.parametrize(
    ("keys", "best"),
    [
        ({"rsu__cpu_ghz": 10}, 1),
        ({"rsu__cpu_ghz": 0.5, "cost__energy": 0}, 0),
        ({"rsu__cpu_ghz": 1.5, "cloud__offered": True, "cloud__cpu_ghz": 100}, 2),
    ],
)
def test_bandit_settles_on_the_best_arm(keys, best):
    rows = [(3 * number, "a", 0.1, 1e9, 2.9) for number in range(200)]
    least = run(lambda tasks: np.full(len(tasks["task"]), best), rows[:1], **keys)["cost"][0]
    costs = run("bandit", rows, **keys)["cost"].to_numpy()
    assert costs[:3].max() > 1.5 * least
    assert np.isclose(costs[100:], least).mean() > 0.9


@pytest.mark.parametrize("rule", [*WEIGHING, "bandit"])
def test_two_equal_cpus_get_half_each(rule):
    rows = [(3 * number, "a", 1e-4, 1e9, 2.9) for number in range(300 if rule == "bandit" else 1)]
    fates = run(rule, rows, rsu__cpu_ghz=1, cost__energy=0, offload__split=True)
    if rule == "lyapunov":  # the RSU's backlog weighs more than the vehicle's
        assert 0 < fates["fraction"][0] <= 0.5
    else:
        assert fates["fraction"].tail(100).median() == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize("rule", WEIGHING)
def test_a_hopeless_task_is_lost_for_the_least(rule):
    rows = [(0, "a", 1, 1e11, 1)]
    assert run(rule, rows, offload__drop=True)["outcome"][0] == "dropped"
    assert run(rule, rows, allocator="srpt")["energy_j"][0] == 0
    assert run(rule, rows, x_m=5000)["outcome"][0] == "deadline"


@pytest.mark.parametrize(
    "road",
    [
        {"rsu.count": 1, "rsu.range_m": 400, "rsu.spacing_m": 1000},
        {"traffic.road": "grid", "traffic.blocks": 1},
    ],
    ids=["highway", "grid"],
)
def test_marginal_foresees_the_end_of_a_built_in_road(road):
    """There a vehicle jumps away from its peers. At a steady speed, nothing else is a surprise."""
    keys = road | {
        "traffic.speed_mps": 30,
        "vehicle.cpu_ghz": [0.5, 4],
        "rsu.cpu_ghz": 0.01,
        "cost.loss": 100,
    }
    keys |= {"offload.peers": 2, "v2v.range_m": 150, "cost.energy": 0, "tasks.deadline_s": 30}
    tasks = offramp.compare(policies=["marginal"], seeds=5, set=keys, save_tasks=True).tasks
    at_peers = tasks.filter(pl.col("action") > 3)
    assert at_peers.height > 500
    assert (at_peers["outcome"] == "left_range").mean() < 0.003


def test_the_wait_in_a_line_is_foreseen_exactly():
    """Through both queues, behind tasks that leave at their deadlines, served in part or not at all."""
    rows = [
        (0, "a", 2, 5e9, 0.5),
        (0.001, "b", 3, 1e9, 0.002),
        (0.002, "c", 1, 5e9, 0.4),
        (0.003, "d", 1, 2e9, 9),
    ]
    rows.append((0.004, "e", 1, 1e9, 1000))
    foreseen = Seen()

    def offload(tasks):
        foreseen.append(tasks["target_cost"][0, 1])
        return np.ones(len(tasks["task"]), int)

    fates = run(offload, rows, allocator="fifo", tasks__result_ratio=0)
    assert fates["outcome"].to_list() == 3 * ["deadline"] + 2 * ["done"]
    assert foreseen[-1] == pytest.approx(fates["cost"][-1], rel=1e-3)


@pytest.mark.parametrize(("rsu_ghz", "is_given_up"), [(1, True), (8, False)])
def test_an_rsu_that_can_do_little_takes_the_lost_causes_of_overloaded_vehicles(rsu_ghz, is_given_up):
    keys = {"allocator": "fifo", "traffic.vehicles": 40, "rsu.range_m": 400, "rsu.cpu_ghz": rsu_ghz}
    keys |= {"vehicle.cpu_ghz": 1, "vehicle.kappa": 1e-28, "duration_s": 40, "tasks.rate_hz": 4}
    keys |= {"tasks.size_mb": [0.15, 0.25], "tasks.cycles_per_bit": 250, "tasks.deadline_s": [0.6, 0.8]}
    result = offramp.compare(policies=["marginal", "best-response"], seeds=1, set=keys, save_tasks=True)
    lost = result.tasks.filter(
        pl.col("policy").cast(pl.String).str.starts_with("marginal"), pl.col("outcome") != "done"
    )
    assert ((lost["action"] == 0).mean() < 0.2) == is_given_up
    assert result.runs["cost"][0] < 1.02 * result.runs["cost"][1]  # it takes some tasks to find out


def test_marginal_makes_way_for_a_class_that_weighs_more():
    """As above, but the RSU now saves the second task 0.6 s, against 0.2 s of the first's."""
    tasks = cases.tasks((0, "a", 1e-4, 20e9, 100), (0.01, "b", 1e-4, 0.5e9, 100))
    tasks = tasks.with_columns(pl.Series("class", ["first", "second"]))
    keys = {"rsu__cpu_ghz": 2.5, "vehicle__cpu_ghz": 0.5, "cost__energy": 0}
    for weight, delay_s in ((1, 0.4), (10, 1.0)):
        classes = [{"name": "first", "weight": weight}, {"name": "second"}]
        fates = cases.fates("marginal", cases.parked(a=50, b=50), tasks, tasks__classes=classes, **keys)
        assert fates[1]["delay_s"] == pytest.approx(delay_s, abs=1e-3)


@pytest.mark.parametrize("rule", [*WEIGHING, "bandit"])
def test_a_rule_uses_all_that_is_offered_and_only_what_it_can_reach(rule):
    keys = FREEDOMS | {"traffic.vehicles": 80, "rsu.range_m": 200, "duration_s": 15}
    tasks = offramp.compare(policies=[rule], seeds=1, set=keys, save_tasks=True).tasks
    assert "no_coverage" not in tasks["outcome"].to_list()
    assert tasks["action"].n_unique() >= 5
    assert tasks["fraction"].is_between(0.01, 0.99).any()
    assert (tasks["power_dbm"] < 24).any()


@pytest.mark.parametrize("rule", [*WEIGHING, "bandit"])
def test_later_tasks_change_no_decision(rule):
    random = np.random.default_rng(0)
    rows = [(0.1 * k, f"v{k % 5}", random.uniform(0.1, 3), random.uniform(1e8, 1e9), 2) for k in range(80)]
    keys = {"offload__split": True, "offload__peers": 2}
    whole, start = (run(rule, own, **keys).select("action", "fraction") for own in (rows, rows[:50]))
    assert whole.head(50).equals(start)


def test_the_targets_features_are_all_that_marginal_reads():
    def least_marginal(tasks):
        best = np.where(tasks["target_allowed"], tasks["target_marginal"], np.inf).argmin(axis=1)
        chosen = {
            name: tasks[f"target_{name}"][np.arange(len(best)), best] for name in ("fraction", "power_dbm")
        }
        return {"target": best} | chosen

    keys = FREEDOMS | {"traffic.vehicles": 80, "duration_s": 10}
    runs = offramp.compare(policies=["marginal", least_marginal], seeds=1, set=keys).runs
    assert runs["cost"][0] == runs["cost"][1]


def backlogs(allocator, keys):
    """At each decision in range: the queues' lengths, their backlogs, and what a sample makes of those."""
    rows = Seen()

    def spy(tasks):
        names = ("rsu_uploads", "rsu_computing", "rsu_upload_backlog_s", "rsu_cpu_backlog_s")
        sampled = [tasks[f"target_{name}_backlog_s"][:, 1] for name in ("link", "cpu")]
        rows.append(np.column_stack([tasks[name] for name in names] + sampled)[tasks["in_range"] > 0])
        return tasks["in_range"]

    offramp.compare(policies=[(spy, allocator)], seeds=1, set={"duration_s": 5} | keys)
    return np.split(np.concatenate(rows), 3, axis=1)


@pytest.mark.parametrize("allocator", ["equal", "srpt", "fifo"])
@pytest.mark.parametrize("jam", [{}, {"tasks.size_mb": [0.02, 0.1], "tasks.cycles_per_bit": [500, 1500]}])
def test_a_sample_of_a_long_queue_gives_its_backlog(allocator, jam):
    lengths, exact, sampled = backlogs(allocator, {"tasks.rate_hz": 15} | jam)
    is_short, is_long = lengths.max(axis=1) <= 16, lengths.max(axis=1) > 50
    assert is_short.sum() > 50
    assert is_long.sum() > 500
    assert sampled[is_short] == pytest.approx(exact[is_short])
    jammed = int(bool(jam))
    errors = sampled[is_long, jammed] / exact[is_long, jammed] - 1
    assert abs(errors.mean()) < 0.1
    assert abs(errors).mean() < 0.2
