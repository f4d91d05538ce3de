"""The lower bound, against a linear program, exhaustive search and random policies. MIXES=500 runs more."""

import itertools
import os

import numpy as np
import pytest
from scipy.optimize import linprog

import offramp
from offramp.vehicular.episodes import bound
from offramp.vehicular.episodes.blank import Setup
from offramp.vehicular.episodes.bound import least_cost, price_steps
from offramp.vehicular.episodes.bound.schedules import total_cost
from offramp.vehicular.episodes.bound.survey import relaxations
from offramp.vehicular.episodes.episode import Episode
from offramp.vehicular.policies.evaluation import ALL_TASKS, simulate
from offramp.vehicular.scenario.parsing import load_scenario
from offramp.vehicular.system.building import build_system
from tests.vehicular import cases, mixes

SEEDS = range(int(os.environ.get("MIXES", 24)))
MODES = "on-arrival", "slotted"
TICK_S = 0.01
# Every upload goes at 80 Mbit/s, so that a megabyte takes 0.1 s, and only delay and loss count.
STEADY = {
    "radio.technology": "shannon", "radio.shadowing_db": 0, "radio.max_bit_per_hz": 4, "cost.delay": 1,
    "cost.energy": 0, "tasks.result_ratio": 0, "vehicle.cpu_ghz": 1, "rsu.cpu_ghz": 5,
    "cloud.latency_s": 2,
}  # fmt: skip


def at_one_rsu(rows, **keys):
    moves = cases.parked(**dict.fromkeys((row[1] for row in rows), 20))
    given = {"tasks.file": cases.tasks(*rows), "rsu.sites": cases.sites(0)}
    return build_system(load_scenario(moves, given | keys))


def total(system, policy, allocator, seed=0):
    return simulate(system, policy, allocator, seed, kept=ALL_TASKS)["cost"].sum()


def time_indexed_least(releases, uploads, works, due, cores):
    """In ticks. A task is sent in any share, and each stage ends half its length after its mean instant."""
    count, ticks = len(releases), releases.max() + due
    middles = np.arange(ticks) + 0.5
    sent, ends = np.arange(count), count + np.arange(count)
    busy = 2 * count + np.arange(2 * count * ticks).reshape(2, count, ticks)
    costs, upper = np.zeros(busy.max() + 1), np.full(busy.max() + 1, np.inf)
    rows, limits, balances = [], [], []

    def row(*terms):
        values = np.zeros(len(costs))
        for where, value in terms:
            values[where] += value
        return values

    for task, (release, upload, work) in enumerate(zip(releases, uploads, works, strict=True)):
        costs[ends[task]], costs[sent[task]], upper[sent[task]] = 1, -release - 5 * work, 1
        for stage, (length, first, end) in enumerate([(upload, 0, due - work), (work, upload, due)]):
            own = busy[stage, task]
            upper[own[: release + first]] = upper[own[release + end :]] = 0
            balances.append(row((own, 1), (sent[task], -length)))
            rows += [row((one, 1), (sent[task], -1)) for one in own]
        uploaded, worked = (busy[0, task], middles / upload), (busy[1, task], middles / work)
        rows.append(row(uploaded, (sent[task], (upload + work) / 2), (worked[0], -worked[1])))
        rows.append(row(worked, (sent[task], work / 2), (ends[task], -1)))
    limits = [0] * len(rows) + [1] * ticks + [cores] * ticks
    rows += [row((busy[stage, :, tick], 1)) for stage in range(2) for tick in range(ticks)]
    bounds = np.column_stack([np.zeros(len(upper)), upper])
    return linprog(costs, rows, limits, balances, np.zeros(len(balances)), bounds).fun + 5 * works.sum()


@pytest.mark.parametrize("seed", range(4))
def test_it_comes_close_to_a_time_indexed_linear_program(seed):
    random, cores = np.random.default_rng(seed), 1 + seed % 2
    releases, uploads, works = random.integers([0, 3, 6], [12, 12, 15], (6, 3)).T
    rows = [
        (TICK_S * release, f"v{task}", 10 * TICK_S * upload, 5e9 * TICK_S * work, 0.8)
        for task, (release, upload, work) in enumerate(zip(releases, uploads, works, strict=True))
    ]
    system = at_one_rsu(rows, **STEADY, **{"rsu.cores": cores})
    least = TICK_S * time_indexed_least(releases, uploads, works, 80, cores)
    assert least_cost(system, 0, 0)[0] == pytest.approx(TICK_S * (uploads + works).sum(), rel=1e-4)
    assert least > 1.3 * TICK_S * (uploads + works).sum()
    fine = bound.STEPPING._replace(bins_per_stage=12, last_step=0.003)
    assert 0.98 * least < least_cost(system, 0, 1000, fine)[0] < 1.002 * least
    assert 0.93 * least < least_cost(system, 0)[0]


def in_order(order):
    """The allocator that serves the tasks that come first in an order, and interrupts the others."""

    def allocator(seen):
        return 1.0 * (np.argsort(np.argsort(np.array(order)[seen["task"]])) < seen["cores"])

    allocator.uplink = True
    return allocator


@pytest.mark.parametrize("seed", range(len(SEEDS) // 6))
def test_it_lies_below_and_near_the_best_of_all_placements_and_priorities(seed):
    random = np.random.default_rng(seed)
    spans = [0, 0.3, 1e8, 0.4], [0.2, 4, 8e8, 2]
    rows = [
        (time_s, f"v{task % 3}", *others)
        for task, (time_s, *others) in enumerate(random.uniform(*spans, (4, 4)))
    ]
    keys = {"radio.fading": ("none", "rayleigh")[seed % 2], "rsu.cores": 1 + (seed % 3 == 2)}
    system = at_one_rsu(rows, **keys, **{"radio.technology": "shannon", "offload.drop": True})
    plans = [np.array(plan) for plan in itertools.product((0, 1, 3), repeat=4)]
    best = min(
        total(system, lambda tasks, plan=plan: plan[tasks["task"]], in_order(order))
        for plan in plans
        for order in itertools.permutations(range(4))
        if all(order[task] == task for task in np.flatnonzero(plan != 1))
    )
    assert least_cost(system, 0, 0)[0] < least_cost(system, 0, 300)[0] <= best
    assert least_cost(system, 0)[0] > 0.7 * best


def test_a_burst_at_one_cpu_costs_what_the_shortest_first_does():
    """Smith's rule is optimal, and its mean busy times are too."""
    works_s = np.array([0.05, 0.1, 0.2, 0.4])
    rows = [(0.0, f"v{task}", 1e-6, 5e9 * work_s, np.inf) for task, work_s in enumerate(works_s)]
    system = at_one_rsu(rows, **STEADY | {"vehicle.cpu_ghz": 0.01})
    fine = bound.STEPPING._replace(bins_per_stage=20, last_step=0.003)
    assert 0.97 < least_cost(system, 0, 1000, fine)[0] / works_s.cumsum().sum() <= 1


def test_shares_for_several_targets_do_not_beat_it():
    """Three equal CPUs, whose links take no time, do a third each."""
    keys = STEADY | {"offload.split": True, "offload.rsus": 2, "vehicle.cpu_ghz": 5}
    system = at_one_rsu([(0.0, "v", 1e-6, 3e9, 5)], **keys | {"rsu.sites": cases.sites(0, 40)})
    thirds = total(system, lambda _: {"fractions": np.array([[1, 1, 0, 0, 1]]) / 3}, "equal")
    assert 0.999 * thirds < least_cost(system, 0)[0] <= thirds == pytest.approx(0.2, rel=1e-4)


def test_a_cloud_that_is_not_offered_serves_only_the_rule_that_sends_all_there():
    rows = [(0.0, "near", 1e-6, 1e8, 9), (3.0, "near", 1e-6, 5e9, 9)]
    for latency_s, least in ((0.5, 0.02 + 1), (0.1, 0.11 + 0.6)):
        system = at_one_rsu(rows, **STEADY | {"cloud.latency_s": latency_s})
        assert least_cost(system, 0)[0] == pytest.approx(least, rel=1e-4)
    offered = at_one_rsu(rows, **STEADY | {"cloud.latency_s": 0.1, "cloud.offered": True})
    assert least_cost(offered, 0)[0] == pytest.approx(0.02 + 0.6, rel=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_a_lone_chain_costs_what_its_best_placement_does(seed):
    random = np.random.default_rng(seed)
    chain = [
        {"part": f"p{number}", "cycles": cycles, "output_mb": output_mb}
        | ({"after": f"p{number - 1}"} if number else {"input_mb": 1})
        | ({"on_vehicle": True} if number == seed > 1 else {})
        for number, (cycles, output_mb) in enumerate(random.uniform([1e7, 0.01], [3e8, 1], (4, 2)).tolist())
    ]
    keys = {"tasks.graph": chain, "tasks.deadline_s": 9, "duration_s": 20}
    keys["tasks.classes"] = [{"name": "chain", "period_s": 10}]
    keys |= STEADY | {"cost.energy": 0.4, "vehicle.frequency": "cheapest", "rsu.sites": cases.sites(0)}
    del keys["tasks.result_ratio"]
    system = build_system(load_scenario(cases.parked(v=20), keys))
    best = min(
        total(system, lambda parts, plan=plan: plan[parts["part"]], "fifo")
        for plan in map(np.array, itertools.product((0, 1), repeat=4))
    )
    assert 0.999 * best < least_cost(system, 0)[0] <= best


def mix_with_all(seed):
    """Also with graphs, radios and the freedoms that the SimPy model lacks."""
    random = np.random.default_rng([seed, 2])
    keys = (mixes.mix_with_parts if seed % 3 == 0 else mixes.random_mix)(seed, MODES[seed % 2]).keys
    further = [
        {"vehicle.battery_j": [0.2, 6], "vehicle.harvest_w": 0.3},
        {"vehicle.cores": 2},
        {"vehicle.idle_w": 0.2},
        {"vehicle.kappa": 1e-28},
        {"offload.frequency": True},
        {"offload.share": True, "allocator": "weighted"},
        {"rsu.kappa": 1e-29, "rsu.idle_w": 1, "cost.rsu_energy": 0.05},
        {"warmup_s": 1},
    ]
    for changes in further:
        keys |= changes if random.random() < 0.3 else {}
    return keys


class AnyFreedom(mixes.AnyShares):
    def __call__(self, waiting):
        actions, random = super().__call__(waiting), np.random.default_rng(waiting["task"][0])
        for name, key in (("cpu_ghz", "offload.frequency"), ("share", "offload.share")):
            if self.keys.get(key):
                actions[name] = random.uniform(0.1, 2, len(waiting["task"]))
        return actions


def lone_costs(system, seed):
    """Of each task, oldest first, with the cloud open."""
    (relaxed,) = relaxations(Episode(system, seed, "equal", Setup()).state, bound.HORIZON, 10**6)
    relaxed["splits"], relaxed["routes"]["is_open"] = system.scenario.offload.split, True
    total_cost(relaxed.address, False)
    jobs = relaxed["jobs"][: relaxed["job_count"]]
    return jobs["lone_cost"] + jobs["offset"]


def test_no_policy_beats_it_on_any_mix_nor_any_task_its_lone_cost():
    lifts = []
    for seed in SEEDS:
        keys = mix_with_all(seed)
        system = build_system(load_scenario(changes=keys))
        whole = [number for number in range(len(system.classes)) if number not in system.task_graphs]
        least, lone = least_cost(system, seed, 150)[0], lone_costs(system, seed)
        policies = "local", "edge", "cloud", "marginal", AnyFreedom(keys, whole)
        for policy, allocator in itertools.product(policies, ("sqp", "srpt", "weighted", "index")):
            run = simulate(system, policy, allocator, seed, kept=ALL_TASKS)
            assert least <= run["cost"].sum(), (seed, policy, allocator)
            assert (lone <= run["cost"][np.lexsort((run["id"], run["time_s"]))]).all(), (seed, policy)
        lifts.append(least / least_cost(system, seed, 0)[0])
    assert np.median(lifts) > 1.005  # so the prices were put to the test


@pytest.mark.parametrize("vehicles", [10, 50, 120])
def test_the_best_rule_is_near_it_on_a_highway(vehicles):
    system = build_system(load_scenario("highway", {"traffic.vehicles": vehicles, "duration_s": 20}))
    assert 1 < total(system, "marginal", "index") / least_cost(system, 0)[0] < 1.4


def test_batches_change_nothing_at_zero_prices_and_little_at_others(monkeypatch):
    system = build_system(load_scenario("all-freedoms", {"duration_s": 15}))
    whole = least_cost(system, 0, 0), least_cost(system, 0)[0]
    monkeypatch.setattr(bound, "BATCH_TASKS", 150)
    monkeypatch.setattr(bound, "BATCH_TASKS_PER_VEHICLE", 0)
    assert least_cost(system, 0, 0) == pytest.approx(whole[0])
    assert 0.85 < least_cost(system, 0)[0] / whole[1] < 1.01


def test_larger_runs_take_fewer_steps():
    steps = [price_steps(build_system(load_scenario("highway", {"duration_s": s}))) for s in (6, 300, 3000)]
    assert steps[0] == bound.FULL_STEPS > steps[1] > steps[2] == 0
    highway = build_system(load_scenario("highway"))
    assert [price_steps(highway, seeds) for seeds in (10, 50, 100)] == [60, 15, 0]


def test_a_result_says_when_its_bound_took_fewer_steps(monkeypatch):
    def said(duration_s):
        result = offramp.compare("highway", ["local"], seeds=1, set={"duration_s": duration_s})
        return result.to_json()["bound"]["steps"], " ".join(result.assumptions[1:])

    monkeypatch.setattr(bound, "TASK_STEPS", 2500)
    assert said(1) == (60, "")
    assert said(10) == (
        10,
        "To save time, the lower bound took 10 of its 60 steps, so it may be looser.",
    )
    assert said(20) == (0, "To save time, the lower bound leaves out congestion, so it may be far looser.")
