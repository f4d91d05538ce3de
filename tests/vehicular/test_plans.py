"""The rules on tasks made of parts, and what a policy sees of a part."""

import numpy as np
import polars as pl
import pytest

import offramp
from benchmarks.graph_policies import graph_keys, least_lone_cost, lone_cost, lone_keys, lone_system
from offramp.vehicular.deciding.rules import RULES
from offramp.vehicular.policies.evaluation import ALL_TASKS, simulate
from offramp.vehicular.scenario.parsing import load_scenario
from offramp.vehicular.system.building import build_system
from tests.vehicular import cases

# A megabyte takes a second, and a gigacycle a second on the vehicle.
PLAIN = {
    "radio.link_mbps": 8,
    "radio.technology": "shannon",
    "vehicle.cpu_ghz": 1,
    "cost.energy": 0,
    "allocator": "fifo",
    "tasks.deadline_s": 50,
}


def graph(*rows):
    return pl.DataFrame(list(rows), ["part", "cycles", "after", "input_mb", "output_mb"], orient="row")


def delay_s(rule, keys):
    system = lone_system(PLAIN | keys, 1)
    return simulate(system, rule, system.scenario.allocator, 0, kept=ALL_TASKS)["delay_s"][0]


def test_a_policy_sees_where_a_parts_inputs_lie():
    parts = graph(
        ("a", 1e9, None, 1.0, 0.5),
        ("b", 2e9, None, 0.0, 0.25),
        ("c", 3e9, "a|b", 0.125, 2.0),
        ("d", 4e9, "c", 0.0, 0.0),
    )
    seen = {}

    def policy(tasks):
        seen[round(tasks["gigacycles"][0])] = {name: tasks[name][0] for name in (*tasks, "target_move_mb")}
        return tasks["gigacycles"] < 1.5

    delay_s(policy, {"tasks.graph": parts, "offload.split": True})
    expected = {"part": 2, "parts_left": 2, "later_gigacycles": 4, "size_mb": 0.875, "output_mb": 2}
    expected |= {
        "input_on_vehicle_mb": 0.375,
        "input_at_rsus_mb": 0.5,
        "input_at_peers_mb": 0,
        "may_split": 0,
    }
    assert {name: seen[3][name] for name in expected} == pytest.approx(expected)
    assert seen[3]["target_move_mb"][:2] == pytest.approx([0.5, 0.375])


def test_the_cut_lies_where_the_data_is_small_and_heft_does_not_look_ahead():
    """Sending the second part costs 2 s and saves 0.9 s, but spares the third an upload of 5 s."""
    chain = graph(("a", 1e9, None, 9.0, 2.0), ("b", 1e9, "a", 0.0, 5.0), ("c", 1e10, "b", 0.0, 0.0))
    keys = {"tasks.graph": chain, "rsu.cpu_ghz": 10}
    assert delay_s("neurosurgeon", keys) == pytest.approx(1 + 2 + 0.1 + 1)
    assert delay_s("marginal", keys) == pytest.approx(1 + 2 + 0.1 + 1)
    assert delay_s("heft", keys) == pytest.approx(1 + 1 + 5 + 1)


def test_heft_runs_branches_side_by_side_the_longest_on_the_faster_cpu():
    fork = graph(("short", 1e9, None, 0.0, 0.0), ("long", 4e9, None, 0.0, 0.0))
    assert delay_s("heft", {"tasks.graph": fork, "rsu.cpu_ghz": 2}) == pytest.approx(2)


def test_heft_inserts_a_part_into_a_gap():
    """The vehicle idles while `a` is away. `c`, ranked after `b`, fits there."""
    parts = graph(("a", 8e9, None, 0.0, 0.0), ("b", 3e9, "a", 0.0, 0.0), ("c", 1e9, None, 3.75, 0.0))
    parts = parts.with_columns(on_vehicle=pl.col("part") == "b")
    system = lone_system(PLAIN | {"tasks.graph": parts, "rsu.cpu_ghz": 4}, 1)
    assert simulate(system, "heft", "fifo", 0, kept=ALL_TASKS)["fraction"][0] == pytest.approx(8 / 12)


@pytest.mark.parametrize("rule", ["heft", "neurosurgeon"])
@pytest.mark.parametrize(("size_mb", "target"), [(0.1, "rsu"), (5, "local")])
def test_a_whole_task_goes_where_it_ends_first(rule, size_mb, target):
    tasks = cases.tasks((0, "a", size_mb, 1e9, 50))
    (fate,) = cases.fates(rule, cases.parked(a=50), tasks, radio__link_mbps=8, cost__energy=0)
    assert (fate["delay_s"] < 0.9) == (target == "rsu")
    assert fate["delay_s"] <= 1 + 1e-9


@pytest.mark.parametrize("number", range(8))
def test_a_lone_task_costs_marginal_little_more_than_the_best_of_all_placements(number):
    keys, targets = lone_keys(number)
    assert lone_cost(keys, "marginal") <= 1.05 * least_lone_cost(keys, targets)


def test_marginal_costs_less_than_heft_under_load():
    systems = [build_system(load_scenario("highway", graph_keys(number))) for number in range(5)]
    own, hefts = (
        np.array([simulate(one, rule, one.scenario.allocator, 0)["figures"][0] for one in systems])
        for rule in ("marginal", "heft")
    )
    assert (own / hefts).mean() < 0.9


@pytest.mark.parametrize(
    ("number", "allocator"),
    [(5085, "srpt"), (1092, "sqp")],
    ids=["a fast RSU where no deadline is near", "a vehicle's energy costs more than a loss"],
)
def test_marginal_does_not_keep_parts_from_an_rsu_for_nothing(number, allocator):
    system = build_system(load_scenario("highway", graph_keys(number) | {"allocator": allocator}))
    own, hefts = (simulate(system, rule, allocator, 0)["figures"][0] for rule in ("marginal", "heft"))
    assert own < hefts


def test_the_least_target_marginal_of_a_part_is_marginals_choice():
    def least(tasks):
        return np.where(tasks["target_allowed"], tasks["target_marginal"], np.inf).argmin(axis=1)

    keys = {"tasks.graph": offramp.random_graph(20), "cloud.offered": True, "duration_s": 2}
    system = build_system(load_scenario("highway", keys))
    own, rules = (simulate(system, one, "srpt", 0, kept=ALL_TASKS)["cost"] for one in (least, "marginal"))
    assert own == pytest.approx(rules)


def test_a_policy_that_leaves_the_plan_sees_the_costs_from_where_it_is():
    """The plan is to send both parts. With the first kept, sending the second takes 3 s of upload."""
    chain, seen = graph(("a", 2e9, None, 0.0, 3.0), ("b", 1e9, "a", 0.0, 0.0)), []

    def local(tasks):
        seen.append(tasks["target_cost"][0, :2].copy())
        return [0]

    delay_s(local, {"tasks.graph": chain, "rsu.cpu_ghz": 10, "cost.delay": 1})
    assert seen[0][1] == pytest.approx(0.2 + 0.1)
    assert seen[1] == pytest.approx([2 + 1, 2 + 3 + 0.1])


@pytest.mark.parametrize("parts", [12, 300])
def test_every_rule_ends_every_task_with_all_freedoms(parts):
    keys = {"tasks.graph": offramp.random_graph(parts, density=0.2), "duration_s": 24 / parts + 0.2}
    system = build_system(load_scenario("all-freedoms", keys))
    runs = {rule: simulate(system, rule, "srpt", 0, kept=ALL_TASKS) for rule in RULES}
    assert len({len(run["cost"]) for run in runs.values()}) == 1
    assert runs["marginal"]["cost"].sum() < runs["local"]["cost"].sum()


def test_marginal_sends_a_task_that_its_battery_cannot_pay_for():
    tasks, keys = cases.tasks((0, "a", 2, 1e9, 50)), {"radio__link_mbps": 8, "cost__energy": 0}
    keys |= {"vehicle__kappa": 1e-26, "vehicle__tx_power_dbm": 20}
    (free,) = cases.fates("marginal", cases.parked(a=50), tasks, **keys)
    (short,) = cases.fates("marginal", cases.parked(a=50), tasks, vehicle__battery_j=5, **keys)
    assert (free["energy_j"], short["energy_j"]) == pytest.approx((10, 0.2))
    assert short["outcome"] == "done"
