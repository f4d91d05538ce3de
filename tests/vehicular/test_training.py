import dataclasses
import re
import runpy
from pathlib import Path
from unittest import mock

import numpy as np
import polars as pl
import pytest
from onnx.reference import ReferenceEvaluator

import offramp
from offramp.learning.model import Model
from offramp.vehicular.deciding.features import column_of
from offramp.vehicular.episodes.blank import Setup
from offramp.vehicular.episodes.moves import as_actions
from offramp.vehicular.policies.bundle import Parts
from offramp.vehicular.scenario.parsing import load_scenario
from offramp.vehicular.simulation.state import PAPERS
from offramp.vehicular.system.building import build_system
from offramp.vehicular.training.batch import EpisodeBatch
from offramp.vehicular.training.experience import Experience
from offramp.vehicular.training.rewards import PapersReward, SharedReward, hold_up_ratio
from offramp.vehicular.training.trials import Trials
from offramp.vehicular.training.views import view_of
from tests.vehicular import cases
from tests.vehicular.environments.playing import PARTS, RESOURCES

PAPER_RULES = ["local", "edge", "cloud", "random", "greedy"]
# Users who never move, with tasks of milliseconds beside tasks with no deadline.
EVERYTHING = {
    "duration_s": 2,
    "traffic.points": pl.DataFrame({"x_m": [0, 40, 90, 300, 320, 900], "y_m": 0}),
    "rsu.sites": cases.sites(0, 400),
    "rsu.handover": True,
    "radio.fading": "rayleigh",
    "radio.technology": "shannon",
    "cloud.offered": True,
    "tasks.classes": [
        {"name": "control", "period_s": 0.01, "size_mb": 0.002, "deadline_s": 0.01, "weight": 2},
        {"name": "maps", "rate_hz": 5, "size_mb": [0.01, 0.2], "deadline_s": "none"},
    ],
    "offload.rsus": 2,
    "offload.peers": 1,
} | dict.fromkeys(["offload.split", "offload.power", "offload.drop"], True)


@pytest.mark.parametrize("transitions", [100, 1e6])  # a long training books several steps together
def test_a_transition_leads_from_a_vehicles_decision_to_its_next_with_the_papers_reward(transitions):
    # A task's local time names it: a's are 0.1, 0.2 and 0.3 s, b's 0.4 and 0.5 s.
    rows = [
        (time_s, name, 1, k * 1e8, 2)
        for k, (time_s, name) in enumerate([(0, "a"), (2, "a"), (4, "a"), (1, "b"), (3, "b")], 1)
    ]
    keys = {
        "tasks.file": cases.tasks(*rows),
        "rsu.sites": cases.sites(0),
        "radio.shadowing_db": 0,
        "radio.technology": "shannon",
        "vehicle.cpu_ghz": 1,
    }
    moves = cases.parked(a=100, b=900)
    system = build_system(load_scenario(moves, keys))
    view = view_of("dqn", system, "paper")
    experience = Experience(
        [system], Parts("dqn", "equal"), view, PapersReward(), np.random.default_rng(0), transitions
    )
    seen = {}
    for _ in range(10):
        step = experience.step(np.ones((len(experience.observe()), 1), np.float32))
        assert step.continues.all()
        for before, reward, after in zip(
            step.observations, step.rewards, step.next_observations, strict=True
        ):
            seen[round(before[2] * 10)] = round(after[2] * 10), reward
    costs = [row["cost"] for row in cases.fates("edge", moves, keys["tasks.file"])]
    assert [seen[k][0] for k in range(1, 6)] == [2, 3, 3, 5, 5]
    assert [seen[k][1] for k in range(1, 6)] == pytest.approx(
        [*(-cost - 0.1 * 100 / 250 for cost in costs[:3]), -100, -100]
    )


def test_a_task_is_charged_for_others_by_the_fraction_that_it_sent():
    reward = SharedReward([0, 1, 3], cost_unit=0.1)
    # Cost, marginal and fraction: at home it harms by 0.2, and by 0.6 with half of it at the RSU.
    rows = np.tile([2, 1, 1, 1, 1, 1.2, 0, 2, 2.6, 0.5, 3, 3, 0], (5, 1))  # after the task's own four
    ended = {"cost": np.ones(5), "fraction": np.array([0, 0.25, 0.5, 1, 0])}
    actions = as_actions([(target, 1, 0) for target in (0, 1, 1, 1, 3)])
    assert reward(ended, reward.notes(rows, actions)) == pytest.approx([-12, -14, -16, -22, -10])
    actions["cpu_ghz"], actions["share"] = 1, 1  # half the vehicle's most
    assert reward(ended, reward.notes(rows, actions)) == pytest.approx([-14, -15, -16, -22, -10])


@pytest.mark.parametrize(("work", "share"), [(1, 1), (0.3, 4), (3, 0.2), (3, 1.5)])
def test_the_hold_up_of_a_share_is_that_of_two_tasks_on_one_processor(work, share):
    def held_up(share):
        """The sum of a rival's waits, over its times of arrival. Its work and its share are 1."""
        after_s = np.linspace(-1, work, 2001)
        own, other, waits = work - after_s.clip(0), 1 + after_s.clip(max=0), 0
        for _ in range(4000):
            served = 1e-3 * share / (1 + share) * ((own > 0) & (other > 0))
            own, other, waits = own - served, other - served / share, waits + served.sum()
        return waits

    ratio = hold_up_ratio(np.array([work]), np.array([share]), np.ones((3, 1)))
    assert ratio == pytest.approx([held_up(share) / held_up(1)], rel=0.01)


@mock.patch("offramp.vehicular.episodes.bound.TASK_STEPS", 0)  # the bound is not read
def costs(policies, scenario="highway", **options):
    return offramp.compare(scenario, policies, train_seeds=1, jobs=1, **options).summary["cost"]


def test_sq_ddto_beats_the_papers_rules():
    assert costs([*PAPER_RULES, "sq-ddto"], "rush-hour", episodes=100).arg_min() == len(PAPER_RULES)


@pytest.mark.parametrize("name", ["dqn", "ddqn", "ddpg"])
def test_each_learner_beats_random_and_keeps_to_coverage(name):
    keys = {"rsu.range_m": 150}
    result = offramp.compare(policies=["random", name], set=keys, train_seeds=1, episodes=25, seeds=3, jobs=1)
    random, learned = result.summary["cost"]
    assert result.bound < learned < 0.85 * random
    assert result.runs.filter(policy=name)["lost_no_coverage"].mean() < 0.02


@pytest.mark.parametrize("name", ["ppo", "mappo", "sac"])
def test_with_the_extended_features_a_learner_comes_near_marginal(name):
    marginal, learned = costs(["marginal", name], "rush-hour", episodes=5, observation="extended")
    assert learned < 1.05 * marginal


def local_is_dear(tasks):
    """Far from the built-in cost in scale, sign and aim: it rewards losing a task at an RSU."""
    return 1e4 * (tasks["target"] == 0) - 1e6


@pytest.mark.parametrize("name", ["dqn", "ppo", "marginal-rl"])
def test_a_learner_trains_on_a_users_cost(name):
    keys, observation = {"tasks.size_mb": [0.5, 3], "traffic.vehicles": 60}, "extended"
    model = offramp.train(name, set=keys, episodes=4, observation=observation, cost=local_is_dear).model
    tasks = offramp.compare(policies=["marginal", model], set=keys, seeds=1, save_tasks=True).tasks
    usual, learned = ((own["action"] == 0).mean() for own in tasks.partition_by("policy"))
    assert learned < 0.7 * usual
    assert model.notes["cost"] == "local_is_dear"
    assert model.curves.evaluation[-1] == pytest.approx(1e4 * learned - 1e6, abs=1e3)
    assert 1e6 - 1e4 <= model.curves.reward[-1] <= 1e6


def test_the_command_trains_under_a_users_channel(command, tmp_path):
    (tmp_path / "mine.py").write_text("def dead(links):\n    return links['gain_db'] - 80\n")
    out = tmp_path / "model.safetensors"
    flags = (
        "--episodes",
        "3",
        "--channel",
        f"{tmp_path}/mine.py:dead",
        "--allocator",
        "srpt",
        "--out",
        str(out),
    )
    assert command("train", "ppo", *flags).status == 0
    assert [Model.load(out).notes[role] for role in ("channel", "allocator")] == ["dead", "srpt"]
    assert (offramp.compare(policies=[out], seeds=1, save_tasks=True).tasks["action"] == 0).mean() > 0.8


def test_the_built_in_cost_as_a_users_own_is_converted_to_itself():
    system = build_system(load_scenario("highway"))
    same = Trials(system, Parts("", "sqp", lambda tasks: 50 * tasks["cost"] + 5)).conversion()
    assert same == pytest.approx((0.02, -0.1, 1))
    assert Trials(system, Parts("", "sqp", lambda tasks: tasks["energy_j"])).conversion().harm < 1e-9


def test_each_decision_on_a_part_is_paid_for_its_whole_task():
    system = build_system(load_scenario("highway", PARTS | {"warmup_s": 0}))
    batch = EpisodeBatch(
        2, Parts("", "sqp", lambda tasks: tasks["task"]), Setup(feature_set=PAPERS, keeps_parts=True)
    )
    for place in range(2):
        batch.start(place, system, place)
    random, ids, paid = np.random.default_rng(0), [], []
    while batch.waiting.any():
        ids += batch.observe(np.array([column_of("task")]))[:, 0].tolist()
        targets = random.choice([0, 1, 2, 4], batch.waiting.sum())
        batch.step(as_actions([(target, 1, 0) for target in targets]))
        if random.random() < 0.3 or not batch.waiting.any():
            paid += batch.settle()[["ticket", "cost"]].tolist()
    assert sorted(paid) == list(enumerate(ids))
    assert len(ids) > 3 * len(set(ids))


@pytest.mark.parametrize("name", ["sq-ddto", "ppo", "marginal-rl"])
def test_a_learner_learns_where_parts_should_run(name):
    keys = PARTS | {"duration_s": 50}
    random, learned = costs(["random", name], set=keys, episodes=3, seeds=3, observation="extended")
    assert learned < 0.85 * random


def test_a_raw_learner_learns_with_none_of_marginals_estimates(monkeypatch):
    monkeypatch.setattr(SharedReward, "__init__", None)
    model = offramp.train("ppo:raw", episodes=3).model
    assert not [name for name in model.features if re.search("cost|marginal|fraction", name)]
    result = offramp.compare(policies=[model, "greedy"], seeds=3, jobs=1)
    assert result.summary["cost"][0] < result.summary["cost"][1]
    assert "ppo:raw sees the extended features without marginal's estimates" in result.terms
    with pytest.raises(offramp.InputError, match="the observation of marginal-rl must be extended"):
        offramp.train("marginal-rl:raw")


def test_marginal_rl_improves_on_marginal():
    marginal, improved = costs("marginal,marginal-rl", "milliseconds", episodes=3, seeds=20)
    assert improved < 0.98 * marginal


def test_marginal_rl_is_marginal_where_its_training_fails():
    model = offramp.train("marginal-rl", "all-freedoms", episodes=1, learning_rate=1000).model
    marginal, kept = costs(["marginal", model], "all-freedoms", seeds=2)
    assert kept == pytest.approx(marginal, rel=1e-6)


@pytest.mark.parametrize(
    ("name", "observation"),
    [
        ("sq-ddto", "extended"),
        ("ddpg", "paper"),
        ("mappo", "paper"),
        ("sac", "extended"),
        ("marginal-rl", None),
    ],
)
def test_with_every_freedom_a_model_decides_in_the_engine_as_it_does_in_numpy(name, observation):
    model = offramp.train(name, set=EVERYTHING, episodes=1, observation=observation).model
    model = dataclasses.replace(model, notes=model.notes | {"keeps_leavers_local": False})
    moves = np.array(model.notes["moves"])
    targets = moves[:, 0].astype(int)
    assert set(targets) == set(range(6))
    assert ("target_marginal_5" in model.features) == (observation != "paper")
    assert not {"rsu_wait_s", "rsu_cost", "cloud_marginal"} & set(model.features)

    def column(tasks, feature):
        name, _, target = feature.rpartition("_")
        return tasks[name][:, int(target)] if target.isdecimal() else tasks[feature]

    def in_numpy(tasks):
        rows = np.column_stack([column(tasks, feature) for feature in model.features])
        allowed = tasks["target_allowed"][:, targets] if model.masked else None
        choice, *reals = np.ravel(model.act(rows, allowed))
        target, fraction, back_off_db = moves[int(choice)]
        if fraction == -1:
            fraction, power_dbm = (
                tasks[key][0, int(target)] for key in ("target_fraction", "target_power_dbm")
            )
            back_off_db = 24 - power_dbm
        elif reals:
            fraction, back_off_db = min(1, 0.75 + 0.75 * reals[0]), 6 - 18 * reals[1]
        return {"target": [target], "fraction": max(0, fraction), "power_dbm": 24 - max(0, back_off_db)}

    keys = EVERYTHING | {"duration_s": 0.2}
    tasks = offramp.compare(policies=[model, in_numpy], set=keys, seeds=1, save_tasks=True).tasks
    compiled, plain = tasks.partition_by("policy")
    assert compiled["action"].equals(plain["action"])
    np.testing.assert_allclose(compiled["cost"], plain["cost"], rtol=1e-3)


def test_a_model_sets_frequency_and_share_as_its_export_says(tmp_path):
    keys = RESOURCES | {"traffic.vehicles": 60, "vehicle.cpu_ghz": [0.5, 2]}
    model = offramp.train("ppo", set=keys, episodes=1).model
    model = dataclasses.replace(model, notes=model.notes | {"keeps_leavers_local": False})
    exported = offramp.export(model, tmp_path / "policy.onnx").to_json()
    assert exported["reals"] == ["frequency", "share"]
    assert "most × (0.1 + 0.9 × min(1, 0.75 × (1 + r)))" in exported["reading"][1]
    assert "8 to the power r" in exported["reading"][2]
    graph = ReferenceEvaluator(str(tmp_path / "policy.onnx"))

    def in_onnx(tasks):
        rows = np.column_stack([tasks[name] for name in model.features]).astype(np.float32)
        target, speed, share = graph.run(["action"], {"observations": rows})[0].T
        cpu_ghz = tasks["cpu_ghz"] * (0.1 + 0.9 * np.minimum(1, 0.75 * (1 + speed)))
        return {"target": target, "cpu_ghz": cpu_ghz, "share": 8**share}

    tasks = offramp.compare(policies=[model, in_onnx], set=keys, seeds=1, save_tasks=True).tasks
    compiled, plain = tasks.partition_by("policy")
    assert compiled["action"].n_unique() == 2
    np.testing.assert_allclose(compiled["cost"], plain["cost"], rtol=1e-3)
    with pytest.raises(offramp.InputError, match=r"set offload\.frequency = true"):
        offramp.compare(policies=[model], seeds=1)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["ppo", "--observation", "all"], "must be paper or extended"),
        (["marginal-rl", "--observation", "paper"], "builds on marginal"),
        (["marginal-rl", "--discount", "0.9"], "so it has none"),
        (["apso-sac", "--observation", "paper"], "only --episodes and --seed"),
    ],
)
def test_a_flag_that_would_do_nothing_is_refused(command, flags, cause):
    printed = command("train", *flags, "--out", "model.safetensors")
    assert printed.status == 2
    assert cause in printed.err


def test_a_saved_model_is_the_same_policy_and_a_seed_gives_the_same_file(tmp_path):
    files = [tmp_path / f"{name}.safetensors" for name in "abc"]
    trained = [
        offramp.train("sq-ddto", episodes=2, seed=seed, out=file)
        for seed, file in zip((1, 1, 2), files, strict=True)
    ]
    assert files[0].read_bytes() == files[1].read_bytes() != files[2].read_bytes()
    assert trained[0].to_json()["updates"] == 1000
    result = offramp.compare(
        policies=[trained[0], files[0], tmp_path, f"{files[0]}+{files[2]}@srpt"], seeds=2
    )
    assert result.summary["cost"][0] == result.summary["cost"][1]
    assert result.runs.group_by("policy", maintain_order=True).len()["len"].to_list() == [2, 2, 6, 4]
    with pytest.raises(offramp.InputError, match="--overwrite"):
        offramp.train("sq-ddto", episodes=2, out=files[0])


def test_marginal_is_no_worse_than_any_rule_of_the_paper_far_from_the_defaults():
    for keys in (
        {"traffic.vehicles": 10}, {"traffic.vehicles": 100}, {"tasks.rate_hz": 0.2}, {"tasks.rate_hz": 2},
        {"rsu.range_m": 100}, {"rsu.range_m": 300}, {"cost.energy": 4}, {"cost.loss": 0}, {"cost.loss": 20},
    ):  # fmt: skip
        assert costs(["marginal", *PAPER_RULES], set=keys, seeds=5).arg_min() == 0, keys


def test_the_example_gains_by_choosing_frequency_and_share():
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "resources.py"))
    alone, with_resources, _ = example["train_and_compare"](episodes=6, seeds=3).summary["cost"]
    assert with_resources < 0.98 * alone
