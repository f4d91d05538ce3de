"""What the tables of an assignment tell an engineer."""

import polars as pl
import pytest

import offramp

DEVICES = {
    "device": ["a", "b", "c"],
    "data_mb": 0.1,
    "work_mi": 100,
    "link_mbps": 100,
    "rate_hz": 2,
    "ram_gb": 4,
}
BOXES = {"server": ["box"], "count": 4, "Price (EUR/month)": 12_345.67, "speed_mips": 1000, "ram_gb": 16}


def assign(devices=None, servers=BOXES, **options):
    devices = pl.DataFrame(DEVICES | (devices or {}))
    return offramp.assign(devices, pl.DataFrame(servers), **{"solver": "greedy"} | options)


@pytest.mark.parametrize(("ram_gb", "limit", "share"), [(13, "memory", 12 / 13), (64, "CPU load", 600 / 800)])
def test_each_servers_fullest_limit_is_named(ram_gb, limit, share):
    servers = assign(servers=BOXES | {"ram_gb": ram_gb}).servers
    assert servers.select("fullest_limit", "fullest_share").row(0) == (limit, pytest.approx(share))


def test_money_keeps_its_cents_and_no_sum_passes_for_a_latency():
    result = assign()
    summary, bill, *_, answer = str(result).split("\n\n")
    assert [part.count("12,345.67") for part in (bill, answer)] == [2, 1]
    assert "12,345.67" in summary
    assert "Latency" not in summary


def test_a_price_under_one_costs_no_other_its_cents():
    servers = BOXES | {"server": ["big", "small"], "count": 1, "Price (EUR/month)": [12_345.67, 0.5]}
    bill = str(assign(servers=servers | {"ram_gb": [8, 4]})).split("\n\n")[1]
    assert (bill.count("12,345.67"), bill.count("0.50")) == (2, 2)


def test_the_summary_has_the_required_share_and_the_worst_device():
    result = assign({"deadline_s": [9.0, 0.7, 9.0]}, BOXES | {"count": 1}, on_time=0.5)
    summary = result.tables()[0].frame.row(0, named=True)
    assert (summary["required_share"], summary["worst_device"]) == (0.5, "b")
    assert summary["worst_share"] == result.on_time["b"] < 1
    assert result.devices["deadline_s"].to_list() == [9, 0.7, 9]


def test_the_bill_groups_a_model_across_halls():
    servers = BOXES | {"server": ["box-A", "box-B"], "count": 2, "Model": "Box", "ram_gb": 4}
    assert assign(servers=servers).bill.select("model", "count").rows() == [("Box", 3)]


def test_a_changed_backup_is_listed_but_is_no_move():
    earlier = pl.DataFrame({"device": ["a", "b", "c"], "server": "one", "backup": ["two", "gone", "two"]})
    servers = {"server": ["one", "two"], "price_per_month": 1, "speed_mips": 1000, "ram_gb": 16}
    result = assign(servers=servers, survive=1, previous=earlier, move_cost=5, solver="auto", iterations=10)
    assert result.csv_files()["moves.csv"].rows() == [("b", "one", "one", "gone", "two")]
    assert (result.moved, result.cost) == (0, 2)


def test_the_page_opens_with_a_search_that_says_why_a_device_is_unplaced():
    devices = {"device": [f"d{at}" for at in range(40)], "rate_hz": 0.01, "ram_gb": [99.0] + [0.1] * 39}
    result = assign(devices, allow_unassigned=True)
    table = result.page_tables()[1]
    assert table.search
    assert table.frame["why_unplaced"].to_list() == [result.unassigned["reason"].item()] + [None] * 39


def test_a_group_of_one_that_is_no_slip_is_named():
    result = assign({"apart": ["arms", "arms", "door"]})
    assert "The group 'door' has one device" in str(result)
    assert result.assignment["a"] != result.assignment["b"]


def test_the_page_of_a_nearest_miss_shows_where_the_time_goes():
    result = assign({"deadline_s": 0.05})
    [section] = result.sections()
    assert (result.cost, section.title) == (None, "Delays and links of the nearest miss")
    assert [figure.name for figure in section.items] == ["stages"]


def test_the_bill_sets_what_is_owned_apart_from_what_is_bought():
    servers = {"server": ["box"], "count": 4, "owned": 1, "price": 720, "speed_mips": 1000, "ram_gb": 4}
    bill = assign(servers=servers).bill.select("owned", "count", "total_price", "total_per_month")
    assert bill.rows() == [(True, 1, 0, 0), (False, 2, 1440, 40)]
