"""What a model's outputs mean: in the engine, in an export, and beside other policies."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest

import offramp
from offramp.learning.model import Model
from offramp.learning.network import Layer
from offramp.learning.settings import Settings
from offramp.studies.grid.terms import as_sentence
from offramp.vehicular.environments.single import VehicularEnv
from offramp.vehicular.episodes.moves import offered_moves
from offramp.vehicular.policies.parsing import parse_policies
from offramp.vehicular.policies.terms import differences
from offramp.vehicular.scenario.parsing import load_scenario
from offramp.vehicular.system.building import build_system
from offramp.vehicular.training.views import FROZEN_ESTIMATES, view_of

STORED = offramp.Model.load(Path(__file__).parents[1] / "stored" / "model-1.safetensors")
FREE = {"offload.split": True, "offload.power": True, "duration_s": 3}
BOTH = ["fraction", "power"]


def constant(scores, raw=(), features=offramp.FEATURES, masked=False, **notes):
    """A model with the same outputs for every task."""
    width, outputs = len(features), np.float32([*scores, *raw])
    network = (Layer(np.zeros((width, len(outputs)), np.float32), outputs),)
    scaling = np.zeros(width, np.float32), np.ones(width, np.float32)
    others = {"notes": notes, "real_count": len(raw), "masked": masked}
    return Model(network, *scaling, tuple(features), len(scores), Settings(algorithm="ppo"), 0, **others)


def tasks_of(policy, keys):
    return offramp.compare(policies=[policy], set=keys, seeds=1, save_tasks=True).tasks


@pytest.mark.parametrize(("real", "fraction", "power_dbm"), [(0, 0.75, 18), (-0.6, 0.3, 7.2), (0.5, 1, 24)])
def test_reals_set_the_fraction_and_the_power(real, fraction, power_dbm):
    tasks = tasks_of(constant([0, 1], np.arctanh([real, real]), reals=BOTH), FREE)
    np.testing.assert_allclose(tasks["fraction"], fraction, rtol=1e-5)
    np.testing.assert_allclose(tasks["power_dbm"], power_dbm, rtol=1e-5)


def test_a_move_can_take_what_marginal_suggests():
    def by_hand(tasks):
        fraction, power_dbm = tasks["target_fraction"][:, 1], tasks["target_power_dbm"][:, 1]
        return {"target": 1, "fraction": fraction, "power_dbm": power_dbm}

    model = constant([0], masked=True, moves=[[1, -1, 0]])
    keys = FREE | {"rsu.range_m": 200}  # where its only move is not allowed, the task is lost
    compiled, plain = tasks_of(model, keys), tasks_of(by_hand, keys)
    assert "no_coverage" in compiled["outcome"]
    for column in ("fraction", "power_dbm", "cost"):
        np.testing.assert_allclose(compiled[column], plain[column], rtol=1e-4)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (constant([0, 1], moves=[[0, 1, 0]]), "1 moves, for 2 choices"),
        (constant([0], moves=[[0, 1, 0]] * 3), "3 moves, for 1 choices"),
        (constant([0], moves=None), "notes.moves"),
        (constant([0], moves=[[-5, 1, 0]]), "notes.moves.0"),
        (constant([0], moves=[[0.5, 1, 0]]), "notes.moves.0"),
        (constant([0], moves=[[1e30, 1, 0]]), "notes.moves.0"),
        (constant([0], moves=[[99, 1, 0]]), "the target 99"),
        (constant([0], moves=[[1, "half", 0]]), "notes.moves.0"),
        (constant([0], moves=[[1, np.nan, 0]]), "notes.moves.0"),
        (constant([0], moves=[[1, -0.5, 0]]), "from 0 to 1"),
        (constant([0], moves=[[1, -1, 0]]), "with masks"),
        (constant([0], moves=[[1, 1, -30]]), "notes.moves.0"),
        (constant([0], reals=["fraction"]), "its 0 reals"),
        (constant([0], [0]), "its 1 reals"),
        (constant([0], [0], reals=["speed"]), "notes.reals"),
        (constant([0], [0, 0], reals=BOTH[::-1]), "in that order"),
        (constant([0], [np.nan], reals=["power"]), "nan"),
        (constant([0], targets={"near": "RSU"}), "notes.targets"),
        (constant([0], keeps_leavers_local=[1]), "notes.keeps_leavers_local"),
        (constant([0], policy=7), "notes.policy"),
        (constant([0], features=["target_cost_" + "9" * 30]), "more targets"),
        (constant([0], features=["colour"]), "not an offloading policy"),
        (dataclasses.replace(constant([0]), action_count=2), "layers do not fit"),
        (dataclasses.replace(constant([0]), features=offramp.EXTENDED_FEATURES), "layers do not fit"),
    ],
)
def test_an_odd_model_is_refused_with_the_cause(model, cause):
    with pytest.raises(offramp.InputError, match=cause):
        tasks_of(model, FREE)


def test_a_damaged_file_is_named(command):
    constant([0, 1], moves=[[0, 1, 0]]).save("odd.safetensors")
    for arguments in (["compare", "--policies"], ["export", "--out", "odd.onnx"]):
        printed = command(*arguments, "odd.safetensors")
        assert printed.status == 2
        assert "odd.safetensors: damaged" in printed.err


def test_an_export_says_what_its_actions_mean(tmp_path):
    grid = constant([0, 1], moves=[[0, 1, 0], [4, 0.5, 6]], targets={"4": "peer 1"}, keeps_leavers_local=True)
    result = offramp.export(grid, tmp_path / "grid.onnx")
    wanted = {"action": 1, "target": 4, "name": "peer 1", "fraction": 0.5, "back_off_db": 6}
    assert result.to_json()["moves"][1] == wanted
    assert "peer 1" in str(result)
    assert "leaving rule is outside the network" in result.answer
    result = offramp.export(constant([0, 1], [0], reals=["fraction"]), tmp_path / "real.onnx")
    assert result.to_json()["moves"][1]["fraction"] is None
    assert "the fraction is min(1, 0.75 × (1 + r))" in str(result)
    assert "leaving" not in result.answer


def unequal_terms(policies, system):
    return as_sentence(found, is_contest=True) if (found := differences(policies, system)) else None


def test_one_sentence_says_where_terms_differ():
    def terms(keys, **policies):
        return unequal_terms(parse_policies(policies), build_system(load_scenario("highway", keys)))

    extended = {"features": offramp.EXTENDED_FEATURES}
    moves = offered_moves(build_system(load_scenario("highway", FREE)))
    grid = constant([0] * len(moves), moves=moves, **extended)
    free = constant([0, 1], [0, 0], reals=BOTH, **extended)
    assert terms({}, a="marginal", b="greedy", c="edge", d=len, e=constant([0, 1], **extended)) is None
    assert terms({}, a=STORED, b=constant([0, 1]), c="local") is None
    assert terms(FREE, a="marginal", b=free) is None
    assert terms({"cloud.offered": True}, old=STORED, rule="marginal", mine=len) == (
        "The terms differ: old sees only the paper's features; rule and mine see the extended features; "
        "old has only local and RSU; rule and mine have every action."
    )
    assert terms(FREE, a=grid, b="bandit") == (
        "The terms differ: a sees the extended features; b sees only the task and past outcomes."
    )
    assert terms(FREE, a=grid, b=free, c="greedy") == (
        "The terms differ: a has fraction and power only on a grid; b has every action; "
        "c has no choice of fraction or power."
    )


@pytest.mark.parametrize(("scenario", "observation"), [("highway", "full"), ("classes", "extended")])
def test_an_outside_agent_can_see_all_that_our_learners_do(scenario, observation):
    environment = VehicularEnv(scenario, observation=observation)
    ours = view_of("ppo", environment.decisions.system, "extended").features
    assert set(environment.features) == {*ours, *FROZEN_ESTIMATES}
    assert environment.reset(seed=0)[0].shape == (len(ours) + len(FROZEN_ESTIMATES),)


def test_the_terms_name_a_cloud_that_is_not_offered_and_an_agent_that_sees_less():
    def terms(policies, **keys):
        return unequal_terms(parse_policies(policies), build_system(load_scenario("highway", keys)))

    assert "the cloud is open only to cloud" in terms("cloud,edge")
    assert terms("cloud,edge", cloud={"offered": True}) is terms("cloud") is None
    agent = VehicularEnv().as_policy(lambda seen, masks: masks[:, 1])
    assert "mine sees only the paper's features" in terms({"mine": agent, "marginal": "marginal"})
