import json
import math

import polars as pl
import pytest

import offramp
from offramp.assignment.generator import table_ii
from offramp.assignment.solver import SOLVERS, Outcome
from offramp.cli import main
from offramp.errors import InputError
from tests.assignment import oracle


def plant(devices=None, servers=None):
    """Three devices that each take 1 s on `cheap` or `dear`, at a cost of 0.11 or 0.31."""
    device_table = {"device": ["a", "b", "=c"], "data_mb": 5.0, "work_mi": 50.0, "link_mbps": 80.0}
    server_table = {"server": ["cheap", "dear"], "speed_mips": 100.0, "price_per_s": [0.01, 0.03]}
    return pl.DataFrame(device_table | (devices or {})), pl.DataFrame(server_table | (servers or {}))


def saved(folder, tables):
    paths = [str(folder / name) for name in ("devices.csv", "servers.csv")]
    for table, path in zip(tables, paths, strict=True):
        table.write_csv(path)
    return paths


def test_cost_money_and_latency_follow_the_formula():
    devices, servers = plant({"rate_hz": [0.5, 0.25, 0.25]})
    document = offramp.assign(devices, servers, money_weight=2, time_weight=3).to_json()
    assert [document[name] for name in ("cost", "money", "latency_s")] == pytest.approx([3.02, 0.01, 1])
    unpriced = offramp.assign(
        devices, servers.drop("price_per_s").with_columns(speed_mips=pl.Series([100, 250]))
    )
    assert (unpriced.cost, set(unpriced.assignment.values())) == (pytest.approx(0.007), {"dear"})


@pytest.mark.parametrize("solver", ["auto", "exact", "greedy", "random"])
def test_every_solver_has_the_optimum_as_its_bound_on_the_papers_instance(solver):
    factory = table_ii()
    result = offramp.assign(factory.devices, factory.servers, memory="per-task", solver=solver)
    assert result.bound == pytest.approx(27.81917, abs=1e-5)
    assert result.cost == (pytest.approx(83.7, abs=2) if solver == "random" else result.bound)
    assert result.gap == pytest.approx(1 - result.bound / result.cost)


@pytest.mark.parametrize("name", ["gap1", "gap12"])
@pytest.mark.parametrize("maximise", [False, True])
def test_or_librarys_optima_are_proved(shared_data, name, maximise):
    known = pl.read_csv(shared_data / "gap" / "best_known.csv")
    for number in range(5):
        row = known.row(by_predicate=pl.col("instance") == f"{name}-{number}", named=True)
        result = offramp.assign(
            gap=shared_data / "gap" / f"{name}.txt", problem=number, maximise=maximise, iterations=500
        )
        best = row["best_known_max" if maximise else "best_known_min"]
        assert (result.status, result.cost, result.bound) == ("optimal", best, best)


@pytest.mark.parametrize(
    ("devices", "servers", "words"),
    [
        (
            {"ram_gb": 2},
            {"ram_gb": 2.5},
            "memory: devices need 6.0 GB, servers hold 5.0 GB; add at least 1.0 GB",
        ),
        ({"ram_gb": 2}, {"ram_gb": 3}, "every way to pack the devices breaks a limit on memory"),
        (
            {"ram_gb": [1, 9, 1]},
            {"ram_gb": 8},
            "no server meets the memory need of b: add a server with more",
        ),
        ({"rate_hz": 0.1, "deadline_s": [9.0, 0.9, 9.0]}, {}, "no server meets the deadline of b"),
        ({"x_m": [0, 5, 6], "y_m": 0}, {"x_m": 0, "y_m": 0, "range_m": 5}, "no server covers =c"),
        (
            {"ram_gb": 2, "servers": ["cheap", None, None]},
            {"ram_gb": [1, 9]},
            "placement and the memory need of a together",
        ),
        (
            {"servers": ["dear", "dear", None]},
            {"max_devices": [9, 1]},
            "can use only dear need 2 places, and there is 1 place;",
        ),
        ({}, {"max_devices": 0}, "no server has a place for a"),
    ],
)
def test_infeasibility_is_explained(devices, servers, words):
    result = offramp.assign(*plant(devices, servers))
    assert (result.status, result.cost, result.assignment) == ("infeasible", None, None)
    assert words in result.reason


def test_unassigned_devices_are_listed_with_their_reasons():
    result = offramp.assign(*plant({"ram_gb": [2, 9, 3]}, {"ram_gb": [2, 1]}), allow_unassigned=True)
    assert (result.status, result.assignment) == ("optimal", {"a": "cheap"})
    crowded = offramp.assign(*plant({"work_mi": [50, 99, 50]}, {"max_devices": 1}), allow_unassigned=True)
    assert crowded.unassigned.rows() == [("b", "every server that it may use is at its device count limit")]
    assert "Placed 2 of 3 devices" in crowded.answer
    assert offramp.assign(*plant({"ram_gb": 9}, {"ram_gb": 1}), allow_unassigned=True).assignment == {}


def test_one_more_place_saves_what_the_report_estimates():
    before, after = (offramp.assign(*plant({}, {"max_devices": [places, 9]})) for places in (1, 2))
    assert before.binding.select("server", "saving_per_unit").rows() == [
        ("cheap", pytest.approx(before.cost - after.cost))
    ]


@pytest.mark.parametrize("move_cost", [0, 0.03, 1e6])
def test_replanning_equals_brute_force(move_cost):
    was = ["s0", "gone", "s2", None, "s1"]
    previous = pl.DataFrame(
        {"device": ["d0", "d1", "d2", "left", "d4"], "server": ["s0", "gone", "s2", "s0", "s1"]}
    )
    for seed in range(5):
        devices, servers = oracle.tiny_plant(seed, ("prices", "load"))
        best = min(
            oracle.cost_of(devices, servers, hosts)
            + move_cost * sum(name not in (None, f"s{host}") for name, host in zip(was, hosts, strict=True))
            for hosts in oracle.every_assignment(devices, servers)
        )
        assert best < math.inf
        result = offramp.assign(
            oracle.frame(devices), oracle.frame(servers), previous=previous, move_cost=move_cost
        )
        assert result.cost == pytest.approx(best, rel=1e-12)
        assert ("d1", "gone", result.assignment["d1"]) in result.moves.rows()


def test_a_move_that_saves_nothing_is_not_made():
    previous = pl.DataFrame({"device": ["a", "b", "=c"], "server": ["dear", "gone", "cheap"]})
    result = offramp.assign(*plant({}, {"price_per_s": 0.01}), previous=previous)
    assert result.moves.rows() == [("b", "gone", "cheap")]


@pytest.mark.parametrize(
    ("names", "cells", "hosts"),
    [
        (["1", "2"], ["NA", "2.0", "1.0|2.0"], ["1", "2", "1"]),
        (["1", "2"], [None, 2.0, 1.0], ["1", "2", "1"]),
        (["1", "NA"], ["NA", None, "1.0"], ["NA", "1", "1"]),
        (["2", "2.0"], ["2.0", "2", "NA"], ["2.0", "2", "2"]),
    ],
)
def test_server_names_are_read_as_r_and_pandas_save_them(tmp_path, names, cells, hosts):
    listed = offramp.assign(*saved(tmp_path, plant({"servers": cells}, {"server": names})))
    assert list(listed.assignment.values()) == hosts
    previous = pl.DataFrame({"device": ["a", "b"], "server": cells[:2]})
    again = offramp.assign(*plant({}, {"server": names}), previous=previous, move_cost=9)
    assert (list(again.assignment.values())[:2], again.move_charges) == (hosts[:2], 0)


@pytest.mark.parametrize(("cell", "name"), [("NA|1", "NA"), ("3.0", "3.0"), ("2.5", "2.5")])
def test_other_unknown_names_are_still_refused(cell, name):
    with pytest.raises(InputError, match=f"no server '{name}'"):
        offramp.assign(*plant({"servers": cell}, {"server": ["1", "2"]}))


def test_a_partial_answer_needs_no_search_and_keeps_the_previous_plan(monkeypatch):
    monkeypatch.setitem(SOLVERS, "auto", f"{__name__}:gives_up")
    tables = plant({"ram_gb": [1, 3, 2]}, {"ram_gb": [3, 2]})
    assert offramp.assign(*tables, allow_unassigned=True).assignment == {"a": "cheap", "=c": "cheap"}
    previous = pl.DataFrame({"device": ["a", "b", "=c"], "server": [None, "cheap", "dear"]})
    again = offramp.assign(*tables, allow_unassigned=True, previous=previous)
    assert again.assignment == {"b": "cheap", "=c": "dear"}


def test_a_cost_that_meets_its_bound_has_no_gap_though_more_might_fit():
    tables = plant({"ram_gb": 2}, {"ram_gb": 3, "price_per_s": 0.01})
    result = offramp.assign(*tables, solver="greedy", allow_unassigned=True)
    assert (result.status, result.gap) == ("feasible", 0)
    assert "0.22, which is the best possible for that many. At most 3 can fit." in result.answer


def test_the_checker_stops_an_answer_to_a_wrongly_built_problem(monkeypatch):
    monkeypatch.setattr("offramp.assignment.model.pairs.filters", lambda factory: {})
    with pytest.raises(RuntimeError, match="placement of a"):
        offramp.assign(*plant({"servers": "dear"}))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"solver": "best"}, "no solver 'best'"),
        ({"time_limit": math.nan}, "--time-limit must be"),
        ({"iterations": 0}, "--iterations must be"),
        ({"seed": -1}, "--seed must be"),
        ({"move_cost": 1}, "needs --from"),
        ({"maximise": True}, "only with --gap"),
        ({"gap": "file"}, "or --gap FILE"),
        ({"particles": 9}, "only to --solver random"),
        ({"money_weight": -1}, "money weight"),
        ({"money_weight": 0, "time_weight": 0}, "nothing has a cost"),
        ({"previous": pl.DataFrame({"device": ["z"], "server": ["cheap"]})}, "none of its devices"),
    ],
)
def test_bad_settings_are_refused(options, words):
    with pytest.raises(InputError, match=words):
        offramp.assign(*plant(), **options)


def test_the_command_saves_a_report_that_the_next_run_starts_from(tmp_path, capsys):
    place = {"lat": 48.1, "lon": 11.5}
    paths = saved(tmp_path, plant(place, place | {"range_m": 50, "max_devices": 2}))
    assert main(["assign", *paths, "--json", "--out", str(tmp_path / "out")]) == 0
    document, table = json.loads(capsys.readouterr().out), pl.read_csv(tmp_path / "out" / "assignment.csv")
    assert table.columns == ["device", "server", "time_s", "cost"]
    assert table["cost"].sum() == pytest.approx(document["cost"]) == 0.53
    assert {path.stem for path in (tmp_path / "out" / "figures").iterdir()} == {
        "device-count",
        "map",
        "progress",
    }

    paths = saved(tmp_path, plant())
    assert (
        main(
            [
                "assign",
                *paths,
                "--json",
                "--from",
                str(tmp_path / "out" / "assignment.csv"),
                "--move-cost",
                "1",
            ]
        )
        == 0
    )
    again = json.loads(capsys.readouterr().out)
    assert (again["assignment"], again["moves"]) == (document["assignment"], [])


def gives_up(problem, settings):
    return Outcome(None)


@pytest.mark.parametrize(("places", "status"), [(1, "infeasible"), (2, "unknown")])
def test_no_answer_exits_with_3_and_still_prints_json(tmp_path, capsys, monkeypatch, places, status):
    monkeypatch.setitem(SOLVERS, "auto", f"{__name__}:gives_up")
    assert main(["assign", *saved(tmp_path, plant({}, {"max_devices": places})), "--json"]) == 3
    printed = capsys.readouterr()
    document = json.loads(printed.out)
    assert document["status"] == status
    assert document["reason"] in printed.err


def test_a_long_answer_is_summed_up_by_server_and_given_whole_in_the_report():
    factory = table_ii(100, 12)
    result = offramp.assign(
        factory.devices, factory.servers, allow_unassigned=True, solver="greedy", iterations=1
    )
    assert result.unassigned.height + len(result.assignment) == 100
    assert "Servers in use: the first 10 of 12" in str(result)
    devices, servers = result.page_tables()[1], result.sections()[0].items[0]
    assert (
        devices.frame["why_unplaced"].count()
        == devices.frame["server"].null_count()
        == result.unassigned.height
    )
    assert servers.frame["cost"].sum() == pytest.approx(result.cost)


@pytest.mark.parametrize("move_cost", [1e9, 1e12])
def test_a_huge_move_cost_gives_the_cheapest_plan_of_the_fewest_moves(move_cost):
    for seed in range(8):
        devices, servers = oracle.tiny_plant(seed, ("prices", "load"), devices=6)
        previous = pl.DataFrame({"device": [row["device"] for row in devices], "server": "s0"})
        plans = (
            (6 - hosts.count(0), oracle.cost_of(devices, servers, hosts))
            for hosts in oracle.every_assignment(devices, servers)
        )
        moves, cost = min(plan for plan in plans if plan[1] < math.inf)
        result = offramp.assign(
            oracle.frame(devices), oracle.frame(servers), previous=previous, move_cost=move_cost
        )
        assert (result.status, result.moves.height) == ("optimal", moves)
        assert result.devices["cost"].sum() == pytest.approx(cost, rel=1e-9)


def test_savings_with_devices_left_out_are_those_of_the_placed_devices():
    devices, servers = plant({"ram_gb": 1}, {"max_devices": 1, "ram_gb": 50})
    result = offramp.assign(devices, servers, allow_unassigned=True)
    assert result.binding.select("server", "resource", "saving_per_unit").rows() == [
        ("cheap", "device count", pytest.approx(0.31 - 0.11))
    ]


def test_a_tiny_gap_and_the_progress_charts_times_are_in_plain_digits():
    result = offramp.assign(*plant())
    result.status, result.gap, result.seconds = "feasible", 1e-11, 1.23456789
    result.solution.outcome.history[:] = [(0.0123456789, result.cost)]
    assert "within 0.0001 % of the best possible" in result.answer
    chart = result.sections()[-1].items[0].chart
    assert chart["layer"][-1]["encoding"]["x"]["axis"]["values"] == [0.01, 1.23]
