"""What must hold under every mix of features. MIXES=500 runs that many."""

import itertools
import os

import numpy as np
import pytest

from offramp.engine.records import DONE
from offramp.vehicular.deciding.rules import RULES
from offramp.vehicular.episodes import blank, episode
from offramp.vehicular.episodes.actions import target_names
from offramp.vehicular.episodes.bound import least_cost
from offramp.vehicular.policies import evaluation
from offramp.vehicular.policies.evaluation import ALL_TASKS, simulate
from offramp.vehicular.policies.watching import TASK_FIELDS
from offramp.vehicular.scenario.parsing import load_scenario
from offramp.vehicular.simulation.state import NO_COVERAGE
from offramp.vehicular.system.building import build_system
from tests.vehicular import cases, mixes

SEEDS = range(int(os.environ.get("MIXES", 30)))
MODES = "on-arrival", "slotted"
ARRIVAL = "id", "vehicle", "time_s", "size_bits", "cycles", "deadline_s", "task_class"


def test_all_policies_face_the_same_tasks_and_stay_above_the_bound():
    for seed in SEEDS:
        mix = mixes.random_mix(seed, MODES[seed % 2])
        system, allocator = mix.system(), mixes.ALLOCATORS[seed % 4]
        runs = {rule: simulate(system, rule, allocator, seed, kept=ALL_TASKS) for rule in RULES}
        runs["any"] = simulate(system, mixes.AnyAction(mix.keys), mixes.by_urgency, seed, kept=ALL_TASKS)
        runs["index"] = simulate(system, mixes.AnyAction(mix.keys), "index", seed, kept=ALL_TASKS)
        least, count, _ = least_cost(system, seed)
        for run in runs.values():
            assert len(np.unique(run["id"])) == len(run["id"]) == count, seed
            assert all(np.array_equal(run[name], runs["any"][name]) for name in ARRIVAL), seed
            assert 0 <= least <= run["cost"].sum() + 1e-9, seed
        assert NO_COVERAGE not in runs["marginal"]["outcome"], seed


def test_no_action_takes_a_task_that_is_alone_below_the_bound():
    """Every target with a grid of fractions and powers, which comes near the bound."""
    ratios = []
    for seed in SEEDS:
        random = np.random.default_rng(seed)
        size_mb, deadline_s = 10 ** random.uniform(-1.5, 0.5), random.choice([0.3, 1, 3, np.inf])
        one = cases.tasks(
            (random.uniform(1, 4), "v0", size_mb, size_mb * 10 ** random.uniform(7.5, 9), deadline_s)
        )
        mix = mixes.random_mix(seed, MODES[seed % 2], **{"tasks.file": one})
        mix.keys.update({"tasks.classes": None, "tasks.cycles_per_bit": None, "cost.loss": 20})
        system = mix.system()
        actions = itertools.product(
            target_names(system.physics[0]),
            [0.15, 0.4, 0.6, 0.75, 0.85, 0.92, 0.97, 1] if mix.keys["offload.split"] else [1],
            [0, 5, 12, 25] if mix.keys.get("offload.power") else [0],
        )
        best = min(
            simulate(system, acting(*action), allocator, seed)["figures"][0]
            for action in actions
            for allocator in ("equal", "srpt")
        )
        ratios.append(least_cost(system, seed)[0] / best)
        assert ratios[-1] <= 1 + 1e-9, seed
    assert np.median(ratios) > 0.8


def test_without_a_deadline_no_task_is_lost_and_failing_never_pays():
    """Sending every task nowhere costs just what computing it on the vehicle does."""
    for seed in SEEDS:
        mix = mixes.random_mix(seed, MODES[seed % 2])
        if "tasks.file" in mix.keys:
            mix.keys["tasks.file"] = mix.keys["tasks.file"].with_columns(deadline_s=np.inf)
        for kind in mix.keys.get("tasks.classes", ()):
            kind["deadline_s"] = "none"
        mix.keys["offload.drop"] = False
        system, allocator = mix.system(), mixes.ALLOCATORS[seed % 5]
        for policy in ("edge", "marginal", mixes.AnyAction(mix.keys)):
            assert set(simulate(system, policy, allocator, seed, kept=ALL_TASKS)["outcome"]) == {DONE}, seed
        assert set(simulate(system, policy, "index", seed, kept=ALL_TASKS)["outcome"]) == {DONE}, seed
        nowhere = system.with_sites(cases.sites(1e6))
        local, edge = (simulate(nowhere, rule, allocator, seed, kept=ALL_TASKS) for rule in ("local", "edge"))
        np.testing.assert_allclose(edge["cost"], local["cost"], err_msg=f"seed {seed}")


def acting(target, fraction, back_off_db):
    return lambda waiting: {
        "target": [target],
        "fraction": fraction,
        "power_dbm": waiting["tx_power_dbm"] - back_off_db,
    }


@pytest.mark.parametrize("decisions", MODES)
def test_all_policies_face_the_same_shadowing_and_fading(decisions):
    def gains_db(target):
        seen = {}

        def spy(waiting):
            seen.update(zip(waiting["task"], waiting["gain_db"], strict=True))
            return np.full(len(waiting["task"]), target)

        simulate(system, spy, "srpt", 0)
        return seen

    for rsus in (1, 3):
        keys = {"decisions": decisions, "duration_s": 5, "radio.fading": "rayleigh", "offload.peers": 1}
        system = build_system(load_scenario(changes=keys | {"offload.rsus": rsus}))
        assert gains_db(0) == gains_db(1) == gains_db(4)


CROWD = {
    "duration_s": 1, "traffic.vehicles": 70, "traffic.speed_mps": [50, 300], "rsu.count": 40,
    "rsu.spacing_m": 20, "rsu.range_m": 15, "rsu.handover": True, "rsu.cores": 2, "radio.channels": 1,
    "offload.rsus": 32, "offload.peers": 32, "v2v.range_m": 400, "offload.split": True, "offload.power": True,
    "offload.drop": True, "cloud.offered": True, "tasks.result_ratio": 1,
    "tasks.classes": [{"name": k} | ({"period_s": 20} if k % 2 else {"rate_hz": 0.1}) for k in range(100)],
}  # fmt: skip


@pytest.mark.parametrize("decisions", MODES)
@pytest.mark.parametrize("keys", [CROWD, {"duration_s": 3, "tasks.rate_hz": 12}], ids=["crowd", "batches"])
def test_pools_that_grow_change_nothing(keys, decisions, monkeypatch):
    def runs(room):
        monkeypatch.setattr(blank, "FIRST_ROOM", (room, room))
        monkeypatch.setattr(evaluation, "log_room", lambda _: room)
        system = build_system(load_scenario(changes=keys | {"decisions": decisions}))
        pairs = ("marginal", "sqp"), ("edge", "srpt"), (mixes.AnyAction(keys), mixes.by_urgency)
        return [simulate(system, *pair, 0, kept=ALL_TASKS) for pair in pairs]

    grown, grow = set(), episode.Episode._grow

    def noting(self):
        before = self.state.sizes
        grow(self)
        grown.update(name for name, size in self.state.sizes.items() if size > before[name])

    monkeypatch.setattr(episode.Episode, "_grow", noting)
    roomy = runs(8192)
    assert not grown
    for small, large in zip(runs(2), roomy, strict=True):
        for name in TASK_FIELDS:
            np.testing.assert_allclose(small[name], large[name], atol=1e-9, err_msg=name)
    assert grown >= {"tasks", "parts", "stages", "edges", "arrivals", "log"}


def test_prefetching_changes_no_result(monkeypatch):
    def fates(seed):
        mix = mixes.random_mix(seed, MODES[seed % 2])
        run = simulate(mix.system(), "marginal", mixes.ALLOCATORS[seed % 4], seed, kept=ALL_TASKS)
        return [run[name] for name in TASK_FIELDS]

    plain = list(map(fates, SEEDS))
    monkeypatch.setattr(blank, "CACHED_RECORDS", 0)
    np.testing.assert_equal(list(map(fates, SEEDS)), plain)
