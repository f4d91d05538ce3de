"""What users stored with a release opens whole in every later one. Add files here; never change them."""

import json
import tomllib
from pathlib import Path

import numpy as np
import polars as pl

import offramp
from offramp.vehicular.scenario.parsing import load_scenario

HERE = Path(__file__).parent


def test_a_model_of_version_1_keeps_its_values_and_still_beats_random():
    model = offramp.Model.load(HERE / "model-1.safetensors")
    near_and_slow, far_and_quick = [50, 1, 2, 0.3, 30, -80, 1, 2], [240, 1, 0.05, 0.9, 30, -110, 0, 0]
    values = model.outputs(np.array([near_and_slow, far_and_quick]))
    np.testing.assert_allclose(values, [[-6.13383, -3.82259], [-5.07410, -5.42200]], atol=1e-4)
    assert (model.updates, len(model.curves.reward), model.notes["policy"]) == (10_000, 20, "sq-ddto")
    own, random = offramp.compare(policies=[model, "random"], seeds=2).summary["cost"]
    assert own < random


def test_a_model_of_version_2_keeps_its_values_and_still_beats_random():
    model = offramp.Model.load(HERE / "model-2.safetensors")
    values = model.outputs(np.linspace(0, 1, 56)[None])
    np.testing.assert_allclose(values, [[4.80728, -1.13434, -5.33761, 0.03775]], atol=1e-4)
    assert (model.updates, len(model.curves.reward), model.notes["policy"]) == (50_000, 100, "ppo")
    keys = {"duration_s": 5, "offload.rsus": 2, "offload.split": True, "rsu.count": 3}
    own, random = offramp.compare(set=keys, policies=[model, "random"], seeds=2).summary["cost"]
    assert own < random / 2


def test_a_scenario_of_version_1_keeps_its_keys():
    assert load_scenario(HERE / "scenario-1.toml").given() == {
        "duration_s": 5,
        "allocator": "srpt",
        "traffic.vehicles": 12,
        "rsu.count": 2,
        "rsu.spacing_m": 400,
        "radio.technology": "shannon",
        "radio.path_loss": "37.885-highway",
        "tasks.size_mb": (0.5, 2),
        "cost.loss": 3,
    }


def test_a_scenario_of_version_2_keeps_its_keys_and_runs():
    given = load_scenario(HERE / "scenario-2.toml").given()
    written = pl.json_normalize(tomllib.loads((HERE / "scenario-2.toml").read_text()) | {"tasks": 0})
    classes = given.pop("tasks.classes")
    assert given.pop("radio.technology") == "shannon"
    assert json.loads(json.dumps(given)) == written.drop("tasks", "format").row(0, named=True)
    assert classes == [
        {"name": "camera", "period_s": 0.5, "size_mb": (0.1, 0.3)}
        | {"cycles_per_bit": 50, "deadline_s": 0.4, "weight": 3},
        {"name": "map", "rate_hz": (0.1, 0.5), "deadline_s": "none"},
    ]
    tasks = offramp.compare(HERE / "scenario-2.toml", ["marginal"], seeds=1, save_tasks=True).tasks
    assert tasks.filter(**{"class": "camera"}).height == 40 * 10
