"""Graphs and wide splits on links of 80 Mbit/s, where a megabyte takes 0.1 s. RSUs have 10 GHz."""

import json
import math

import numpy as np
import polars as pl
import pytest

import offramp
from offramp.engine.records import DONE, STAGES
from offramp.errors import InputError
from offramp.vehicular.episodes.episode import Episode
from offramp.vehicular.policies.evaluation import setup_for
from offramp.vehicular.scenario.parsing import load_scenario
from offramp.vehicular.system.building import build_system
from tests.vehicular import cases

LOCAL, RSU, CLOUD, DROP, FURTHER = range(5)
CHAIN = [
    {"part": "a", "cycles": 1e9, "input_mb": 1, "output_mb": 2},
    {"part": "b", "cycles": 2e9, "after": "a", "output_mb": 0.5},
]
N_SHAPE = [
    {"part": "a", "cycles": 1e8, "output_mb": 1},
    {"part": "b", "cycles": 5e9, "input_mb": 1, "output_mb": 1},
    {"part": "c", "cycles": 2e8, "after": "a|b"},
    {"part": "d", "cycles": 1e9, "after": "b", "output_mb": 3},
]


def in_turn(*targets):
    left = list(targets)
    return lambda _: np.array([left.pop(0)])


def run(policy, graph=None, deadline_s=10.0, moves=None, sites=(0,), **keys):
    tasks = pl.DataFrame({"time_s": [0.0], "vehicle": "v", "deadline_s": deadline_s})
    given = {"tasks.graph": graph, "rsu.sites": cases.sites(*sites), "radio.technology": "shannon"}
    given["tasks.file"] = tasks if graph is not None else tasks.with_columns(size_mb=4.0, cycles=4e9)
    given |= {"radio.link_mbps": 80, "vehicle.cpu_ghz": 1, "rsu.cpu_ghz": 10, "allocator": "equal"}
    given |= {key.replace("__", "."): value for key, value in keys.items()}
    moves = cases.parked(v=10) if moves is None else moves
    return offramp.compare(moves, [policy], seeds=1, set=given, save_tasks=True)


@pytest.mark.parametrize(
    ("targets", "delay_s"),
    [
        ((LOCAL, LOCAL), 1 + 2),
        ((RSU, RSU), 0.1 + 0.1 + 0.2 + 0.05),  # a's output does not move
        ((LOCAL, RSU), 1 + 0.2 + 0.2 + 0.05),
        ((RSU, LOCAL), 0.1 + 0.1 + 0.2 + 2),
        ((RSU, FURTHER), 0.1 + 0.1 + (0.002 + 0.016) + 0.2 + (0.002 + 0.004) + 0.05),
        ((RSU, CLOUD), 0.1 + 0.1 + (0.1 + 0.16) + 0.2 + 0.05),
        ((CLOUD, LOCAL), 0.1 + (0.1 + 0.08) + 0.1 + 0.16 + 0.2 + 2),
    ],
)
def test_a_chain_pays_for_each_move(targets, delay_s):
    result = run(in_turn(*targets), CHAIN, sites=(0, 1000), offload__rsus=2, cloud__offered=True)
    assert result.tasks["delay_s"].to_list() == pytest.approx([delay_s])
    assert result.parts["action"].to_list() == list(targets)


def test_an_n_shape_waits_only_for_what_each_part_needs():
    parts = run(in_turn(RSU, LOCAL, RSU, LOCAL), N_SHAPE).parts  # the longest path is decided first
    assert parts.select("part", "place").rows() == [
        ("b", "rsu"),
        ("a", "vehicle"),
        ("d", "rsu"),
        ("c", "vehicle"),
    ]
    times_s = parts.select("decided_s", "arrived_s", "computed_s", "ended_s").to_numpy()
    expected_s = [(0, 0.1, 0.6, 0.6), (0, 0, 0.1, 0.1), (0.6, 0.6, 0.7, 1.0), (0.6, 0.7, 0.9, 0.9)]
    np.testing.assert_allclose(times_s, expected_s, atol=1e-9)


def test_parts_that_tie_on_a_vehicle_run_longest_first():
    graph = [{"part": f"p{size}", "cycles": size * 1e8} for size in (2, 5, 1, 4, 3, 6)]
    assert run("local", graph).parts.sort("computed_s")["part"].to_list() == [f"p{6 - k}" for k in range(6)]


def test_a_part_on_the_vehicle_is_not_asked_about():
    result = run(in_turn(RSU), [CHAIN[0] | {"on_vehicle": True}, CHAIN[1]])
    assert result.parts["place"].to_list() == ["vehicle", "rsu"]
    assert result.parts["energy_j"].sum() == pytest.approx(result.tasks["energy_j"][0])


def test_the_deadline_is_the_whole_tasks_and_stops_its_parts():
    result = run("local", [*CHAIN, {"part": "c", "cycles": 1e6, "after": "b"}], deadline_s=2)
    assert result.tasks.select("outcome", "delay_s", "cycles").row(0) == ("deadline", 2, 3.001e9)
    assert result.parts["outcome"].to_list() == ["done", "stopped", "not_started"]
    assert result.tasks["energy_j"][0] == pytest.approx(5e-27 * 1e27 * 2)


def driving(*xs_m):
    """A position each second."""
    return cases.trace([(float(at), "v", float(x_m), 0.0) for at, x_m in enumerate([*xs_m, *[xs_m[-1]] * 9])])


def test_a_later_part_is_decided_where_the_vehicle_then_is():
    result = run(
        in_turn(LOCAL, RSU),
        [CHAIN[0] | {"cycles": 6e9}, CHAIN[1]],
        moves=driving(*range(0, 481, 80)),
        sites=(0, 500),
    )
    assert result.parts["site"].to_list() == [None, "r1"]


def test_with_no_deadline_what_is_not_on_the_vehicle_starts_again_there():
    graph = [CHAIN[0], CHAIN[1] | {"cycles": 3e10}]
    result = run(in_turn(LOCAL, RSU), graph, math.inf, driving(0, 80, 160, 240, 320))
    assert result.tasks.select("outcome", "delay_s").row(0) == ("done", pytest.approx(3.2 + 30))
    assert result.parts.select("part", "outcome").rows() == [("a", "done"), ("b", "stopped"), (None, "done")]


@pytest.mark.parametrize("policy", ["local@sqp", "edge@sqp", "edge@srpt", "marginal"])
def test_parts_without_work_or_data_only_join_others(policy):
    ends = [{"part": "start", "cycles": 0}, {"part": "end", "cycles": 0, "after": "b"}]
    result = run(
        policy,
        [ends[0], CHAIN[0] | {"after": "start"}, CHAIN[1], ends[1]],
        allocator=None,
        limits__energy_j=50,
    )
    assert result.tasks["outcome"].to_list() == ["done"]
    assert np.isfinite(result.tasks["cost"][0])


def shared(fractions, **keys):
    given = {"offload__split": True, "offload__rsus": 2, "offload__drop": True, "sites": (0, 1000)} | keys
    return run(lambda _: fractions if isinstance(fractions, dict) else {"fractions": fractions}, **given)


def test_fractions_share_a_task_among_targets():
    result = shared([[0.1, 0.3, 0, 0, 0.6]])
    # The uploads share the link until the smaller is sent. The further RSU's share ends last.
    further_s = 0.36 + (0.002 + 0.0192) + 0.24 + (0.002 + 0.00096) + 0.012
    assert result.tasks.select("delay_s", "action", "fraction").row(0) == pytest.approx(
        (further_s, FURTHER, 0.9)
    )
    assert result.parts["cycles"].to_list() == pytest.approx([1.2e9, 2.4e9, 0.4e9])
    assert result.parts["ended_s"].to_list() == pytest.approx([0.24 + 0.12 + 0.006, further_s, 0.4])


def test_fractions_of_one_target_are_a_plain_split():
    assert shared([0.25, 0.75, 0, 0, 0]).tasks.equals(shared({"target": RSU, "fraction": 0.75}).tasks)


@pytest.mark.parametrize(
    ("fractions", "keys", "message"),
    [
        ([0.5, 0.5, 0, 0, 0], {"offload__split": False}, "needs offload.split"),
        ([0.5, 0.5], {}, r"shape \(1, 5\)"),
        ("half", {}, "not an array of numbers"),
        ([0.5, 0.4, 0, 0, 0], {}, "add up to 1"),
        ([1.5, -0.5, 0, 0, 0], {}, "from 0 to 1"),
        ([math.nan, 1, 0, 0, 0], {}, "from 0 to 1"),
        ([0.5, 0, 0.5, 0, 0], {}, "targets offered are"),
        ([0.5, 0, 0, 0.5, 0], {}, "given up whole"),
        ({"fractions": [1, 0, 0, 0, 0], "target": 0}, {}, "both 'fractions' and 'target'"),
        ([0.5, 0.5, 0, 0, 0], {"graph": CHAIN}, "split a part"),
    ],
)
def test_impossible_fractions_are_refused(fractions, keys, message):
    with pytest.raises(InputError, match=message):
        shared(fractions, **keys)


def test_a_saved_comparison_has_the_parts_and_draws_them(tmp_path):
    run("edge", N_SHAPE).save(tmp_path)
    assert pl.read_csv(tmp_path / "parts.csv")["part"].sort().to_list() == list("abcd")
    assert "RSU r0" in (tmp_path / "figures" / "timeline-edge.svg").read_text("utf-8")
    assert (tmp_path / "figures" / "places-edge.svg").exists()
    assert (
        json.loads((tmp_path / "run.json").read_text("utf-8"))["settings"]["scenario"]["tasks.graph"]
        == N_SHAPE
    )


def test_a_task_keeps_no_stage_for_the_edges_that_it_has_passed():
    graph = offramp.random_graph(300, width=10, density=1)
    keys = {"traffic.vehicles": 1, "traffic.speed_mps": 0, "rsu.range_m": 5000, "tasks.deadline_s": 100}
    keys |= {"tasks.classes": [{"name": "all", "period_s": 50, "graph": graph}]}
    system = build_system(load_scenario(changes=keys))
    episode = Episode(system, 0, "equal", setup_for(system, "random"))
    episode.advance()
    assert episode.state["totals"]["outcomes"][0, DONE] == 1
    assert 300 < episode.state["pools"]["used"][STAGES] < 500 < len(system.graphs["needs"]) / 3
