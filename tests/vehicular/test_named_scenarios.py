from pathlib import Path

import numpy as np
import pytest

import offramp
from offramp.errors import InputError
from offramp.vehicular.scenario import named
from offramp.vehicular.scenario.keys import Scenario
from offramp.vehicular.scenario.parsing import load_scenario
from offramp.vehicular.system.building import build_system


def test_each_file_has_a_name_and_highway_is_the_defaults():
    assert {path.stem for path in named.file_of("highway").parent.glob("*.toml")} == set(named.NAMES)
    assert load_scenario("highway").values() == Scenario().values()


@pytest.mark.parametrize("name", named.BENCHMARK)
def test_each_is_a_contest(name, capsys):
    summary = offramp.compare(name, "local,edge,cloud,random,marginal", seeds=3, jobs=1).summary
    *blind, informed = summary["cost"]
    assert informed < 0.8 * min(blind)
    assert 0 < summary["loss_rate"][-1] < 0.3
    assert "no effect" not in capsys.readouterr().err


def test_the_grids_buildings_line_its_streets_and_cover_the_rest():
    buildings = build_system(load_scenario("streets", {"traffic.blocks": 2})).surroundings.buildings
    points_m = np.random.default_rng(0).uniform((0, 0), (2 * 433, 2 * 250), (2000, 2))
    from_street_m = np.abs(points_m % (433, 250) - (433 / 2, 250 / 2)).min(axis=1)
    assert buildings.under(points_m)[0].tolist() == np.flatnonzero(from_street_m >= 10).tolist()


def test_its_own_keys_give_way_to_the_users():
    assert "v2v.range_m" not in load_scenario("v2v", {"offload.peers": 0}).given()
    assert "radio.noise_dbm_hz" not in load_scenario("urban", {"radio.noise_dbm": -95}).given()
    with pytest.raises(InputError, match=r"radio\.channels has no effect"):
        load_scenario("devices", {"radio.channels": 2})


def test_a_namesake_is_never_hidden_in_silence(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name in ("urban", "highway", "heavy.toml"):
        Path(name).touch()
    with pytest.raises(InputError, match=r"write \./urban"):
        load_scenario("urban")
    assert (
        load_scenario("./urban").traffic.trace == load_scenario(Path("urban")).traffic.trace == Path("urban")
    )
    load_scenario("highway"), load_scenario("heavy")
    told = capsys.readouterr().err
    assert "./highway for" in told
    assert "./heavy.toml for" in told
