"""Run times, triggers, GPUs, prices and shared links in a factory's tables."""

import polars as pl
import pytest
from scipy import stats

from offramp.errors import InputError
from offramp.readers.factory import read_factory, read_links
from offramp.readers.factory.mismatches import check_zones
from offramp.readers.factory.runtimes import MAX_P99_OVER_MEAN
from tests.readers.test_tables import workbook

TIMED = {"runtime_s": 0.01}


def table(key, columns):
    """As many rows as the longest list, named a, b and so on."""
    rows = max((len(cells) for cells in columns.values() if isinstance(cells, list)), default=1)
    return pl.DataFrame({key: list("abcdef"[:rows])} | columns, strict=False)


def read(devices=TIMED, servers=None, **more):
    devices = table("device", {"data_mb": 1, "link_mbps": 100} | devices)
    return read_factory(devices, table("server", servers or {}), **more)


def cells(read_table, *names):
    return read_table.rows.select(names).rows()


def test_headers_as_engineers_write_them(saved):
    devices = saved(
        "Device;Payload (kB);Link (Mbps);Runtime (ms);Runtime P99 (ms);GPU Time (ms);"
        "GPU Runtime 99th Percentile [ms];Cycle Time (s);Trigger;Offset (ms)\n"
        "cam;2300;1000;2;3,5;11;24;0,5;gate;40\n"
    )
    servers = saved(
        "Server,Speed,GPUs,GPU Speed (%),NIC (Gbps),Price (EUR),Owned\nt,1.2,2,40,10,900,1", "s.csv"
    )
    tables = read_factory(devices, servers)
    assert tables.devices.rows.drop("device", "row", "trigger").row(0, named=True) == pytest.approx(
        {"data_mb": 2.3, "link_mbps": 1000, "runtime_s": 0.002, "runtime_p99_s": 0.0035, "period_s": 0.5}
        | {"gpu_runtime_s": 0.011, "gpu_runtime_p99_s": 0.024, "offset_s": 0.04}
    )
    assert tables.servers.rows.drop("server", "row").row(0, named=True) == pytest.approx(
        {"speed": 1.2, "gpus": 2, "gpu_speed": 0.4, "link_mbps": 10_000, "price": 900, "owned": 1}
    )
    assert (tables.currency, tables.devices.ignored, tables.servers.ignored) == ("EUR", [], [])


def test_a_workbooks_sheets_are_known_by_their_columns(tmp_path):
    devices = [["Name", "Payload (kB)", "Link (Mbps)", "Runtime (ms)"], ["cam", 1, 100, 5]]
    path = workbook(tmp_path / "plant.xlsx", One=devices, Two=[["Name", "Speed"], ["box", 2]])
    tables = read_factory(path, path)
    assert cells(tables.devices, "device", "runtime_s") == [("cam", 0.005)]
    assert cells(tables.servers, "server", "speed") == [("box", 2)]


def test_what_is_left_out_has_a_plain_default():
    tables = read({"runtime_s": [None, 1], "gpu_runtime_s": [2, 0]}, {"gpus": [None, 1]})
    assert cells(tables.devices, "runtime_s", "gpu_runtime_s") == [(0, 2), (1, None)]
    assert cells(tables.servers, "speed", "gpus", "gpu_speed") == [(1, 0, 1), (1, 1, 1)]


def test_the_servers_speed_decides_between_two_kinds_of_work():
    both = {"work_mi": 30, "Runtime (ms)": 5}
    assert read(both, {"Speed (MIPS)": 100}).devices.ignored == ["Runtime (ms)"]
    assert read(both, {"speed": 2}).devices.ignored == ["work_mi"]
    assert read(TIMED, {"speed": 2, "speed_mips": 100}).servers.ignored == ["speed_mips"]


def test_gpus_in_both_tables_are_still_an_amount():
    old = read({"work_mi": 1, "GPUs": 0.5}, {"speed_mips": 1, "GPUs": 2})
    assert (list(old.amounts), "gpus" in old.servers.rows.columns) == (["GPUs"], False)
    timed = read({"gpu_runtime_s": 1, "GPUs": 0.5}, {"GPUs": 2})
    assert cells(timed.servers, "amount of GPUs", "gpus") == [(2, 2)]


def test_no_lognormal_passes_the_greatest_percentile():
    ratios = [(law := stats.lognorm(sigma / 100)).ppf(0.99) / law.mean() for sigma in range(228, 238)]
    assert max(ratios) == pytest.approx(MAX_P99_OVER_MEAN, rel=1e-4)


PERIODIC = TIMED | {"period_s": 1}
GPU_MEMORY = {"GPU Memory (GB)": 2}


@pytest.mark.parametrize(
    ("devices", "servers", "cause"),
    [
        ({}, {}, "no column for runtime_s, or work_mi"),
        ({"runtime_s": [1, None]}, {}, "row 1, column 'runtime_s': the cell is empty"),
        ({"Runtime": 1}, {}, "states no unit"),
        (TIMED | {"Runtime p99 (ms)": 9}, {}, "under the mean"),
        (TIMED | {"runtime_p99_s": 0.16}, {}, "over 14.97 times the mean"),
        (TIMED | {"gpu_runtime_p99_s": 1}, {}, "needs its mean, gpu_runtime_s"),
        (TIMED | {"Runtime p95 (ms)": 20}, {}, "resembles runtime_p99"),
        ({"work_mi": 2, "work_p99_mi": 1}, {"speed_mips": 1}, "under the mean"),
        ({"work_mi": 2, "runtime_p99_s": 1}, {"speed_mips": 1}, "resembles work_p99"),
        (TIMED, {"Speed (MIPS)": 4000}, "does not say how long"),
        (TIMED, {"Speed (GHz)": 3}, r"unit of 'Speed \(GHz\)'"),
        (TIMED, {"speed": [1, None]}, "the cell is empty"),
        ({"work_mi": 1}, {"speed": 1}, "run times"),
        (TIMED | {"work_mi": 1}, {"speed": 1, "speed_mips": 1}, "could be the work"),
        ({"gpu_runtime_s": 1}, {}, "add a column gpus"),
        ({"gpu_runtime_s": 1}, {"gpus": 1, "gpu_speed": [None]}, "needs their speed"),
        (TIMED | GPU_MEMORY, GPU_MEMORY | {"GPUs": 1}, "time on the GPU is not given"),
        (TIMED | {"period_s": [1, 2], "trigger": "t"}, {}, "'t' has two periods, 1 s and 2 s"),
        (TIMED | {"rate_hz": 1, "trigger": "t"}, {}, "a trigger needs period_s"),
        (TIMED | {"phase_s": 0}, {}, "an offset needs period_s"),
        (PERIODIC | {"trigger": ["Gate", "gate"]}, {}, "differ only in case"),
        (PERIODIC | {"offset_s": 0, "Line": "A"}, {}, "one clock for the whole plant"),
        (TIMED, {"count": 2, "owned": 3}, "more than the count"),
        (TIMED, {"owned": 1.5}, "not a whole number"),
        (TIMED, {"Price ($/h)": 1, "Price ($/month)": 730}, "could be the price"),
        (TIMED, {"Price (EUR)": 1, "Rent ($/month)": 1}, "different currencies"),
        (TIMED | {"apart": ["arms", "arms", "amrs"]}, {}, "group 'amrs' .* keeps nothing apart"),
        (TIMED | {"apart": ["line 1", "line 1", "line-1", "line-1"]}, {}, "differ only"),
        (TIMED | {"apart": ["b", "c", "a"]}, {}, "one group name"),
        (TIMED | {"apart": ["b", "A1"]}, {}, "group 'A1' .* keeps nothing apart"),
        (TIMED | {"apart": ["a", None]}, {}, "keeps nothing apart"),
    ],
)
def test_bad_input_is_refused_with_its_cause(devices, servers, cause):
    with pytest.raises(InputError, match=cause):
        read(devices, servers)


@pytest.mark.parametrize(
    ("apart", "groups"),
    [
        (["b", "a", "d", "c", None], ["a", "a", "c", "c", None]),
        (["b", None, "-"], ["b", "b", None]),
        (["a", "a", "x", "x"], ["a", "a", "x", "x"]),
    ],
)
def test_a_cell_may_name_the_partner_to_be_kept_apart(apart, groups):
    assert read(TIMED | {"Redundant Pair": apart}).devices.rows["apart"].to_list() == groups


def test_numbered_groups_are_not_numbered_devices():
    devices = read(TIMED | {"device": ["1", "2", "3", "4"], "apart": [None, None, "1", "1"]}).devices
    assert devices.rows["apart"].to_list() == [None, None, "1", "1"]


def test_a_line_fires_those_of_its_devices_that_share_a_period():
    columns = TIMED | {"period_s": [0.5, 0.5, 2, 0.5, 0.5, None]}
    lines = ["A", "A", "A", "B", "B", "B"]
    devices = read(columns | {"Line": lines}).devices
    assert devices.rows["trigger"].to_list() == [*["A every 0.5 s"] * 2, None, *["B every 0.5 s"] * 2, None]
    assert (devices.headers["trigger"], devices.ignored) == ("Line", [])
    assert "trigger" not in read(columns | {"#Line": lines}).devices.rows.columns


@pytest.mark.parametrize(
    ("header", "named", "column", "value"),
    [
        ("Price (USD/hour)", None, "price_per_month", 730),
        ("Hourly cost", None, "price_per_month", 730),
        ("Rent [€/day]", None, "price_per_month", 730 / 24),
        ("Lease per week", None, "price_per_month", 730 / 168),
        ("Annual fee", None, "price_per_month", 1 / 12),
        ("On demand (USD/hour)", "price_per_month=3", "price_per_month", 730),
        ("Tariff", "price ($/h)=Tariff", "price_per_month", 730),
        ("Tariff", "server,speed,price_per_month", "price_per_month", 1),
        ("Price (USD/hour)", "price_per_s=3", "price_per_s", 1 / 3600),
        ("Cost ($/s)", None, "price_per_s", 1),
        ("Purchase price (CHF)", None, "price", 1),
        ("Quote (EUR)", "price=3", "price", 1),
    ],
)
def test_a_prices_period_says_what_it_is_for(header, named, column, value):
    servers = read(TIMED, {"speed": 1, header: 1}, server_columns=named).servers
    assert servers.rows.drop("server", "speed", "row").row(0, named=True) == pytest.approx({column: value})


def test_bought_rented_and_owned_servers_share_a_table():
    prices = {"price": [900, None, None, None, None], "Rent ($/h)": [None, 0.1, None, None, None]}
    servers = read(TIMED, prices | {"$/month": [5, None, 60, None, None], "owned": ["", "no", "0", "3", ""]})
    assert cells(servers.servers, "price", "price_per_month", "owned", "count") == [
        *((900, 5, 0, None), (0, 73, 0, None), (0, 60, 0, None)),
        *((0, 0, 3, 3), (None, None, 0, None)),
    ]


def test_samples_take_the_place_of_a_mean_and_a_percentile(saved):
    samples = saved("Device,Runtime (ms)\nb,10\nb,30\n")
    tables = read({"runtime_s": [1, 1], "runtime_p99_s": 2}, runtimes=samples)
    assert cells(tables.devices, "runtime_s", "runtime_p99_s") == [(1, 2), (0.02, None)]
    assert cells(tables.runtimes, "device", "runtime_s") == [("b", 0.01), ("b", 0.03)]
    assert cells(read({"device": ["b"]}, runtimes=samples).devices, "runtime_s") == [(0.02,)]
    with pytest.raises(InputError, match="'a' has no run time"):
        read({"device": ["a", "b"]}, runtimes=samples)
    with pytest.raises(InputError, match="row 2: there is no device 'b'"):
        read(runtimes=samples)
    with pytest.raises(InputError, match="does not say how long"):
        read({"work_mi": [1, 1]}, {"speed_mips": 1}, runtimes=samples)


def test_rows_with_one_name_are_one_link(saved):
    text = "From,To,Link,Link (Gbps)\nA,B,up,1\nA,C,up,\nA,A,,10\nB,B,,\n"
    links = read_links(saved(text))
    assert cells(links, "link", "link_mbps") == [("up", 1000), ("up", 1000), (None, 10_000), (None, None)]
    check_zones(pl.DataFrame({"zone": ["A", "B"]}), pl.DataFrame({"server": ["anywhere"]}), links.rows)
    with pytest.raises(InputError, match="'up' has another speed"):
        read_links(saved(text.replace("up,\n", "up,2\n")))
    with pytest.raises(InputError, match="needs a speed"):
        read_links(saved("From,To,Link\nA,B,1000\n"))


@pytest.mark.parametrize(
    ("header", "named", "megabytes"),
    [
        ("Blob (kB)", "data_mb", 1e-3),
        ("Blob [Mbit]", "data", 1 / 8),
        ("blob_bytes", "data_mb", 1e-6),
        ("BlobKiB", "data_mb", 1.024e-3),
        ("Blob / GB", "data_mb", 1e3),
        ("Blob", "data_mb", 1),
        ("Blob (raw)", "data (kB)", 1e-3),
        ("Blob (raw)", "data_mb", "unknown or unclear"),
        ("Blob (kb)", "data_mb", "unknown or unclear"),
        ("Blob (GHz)", "data_mb", "in GHz, which is no unit of data_mb"),
        ("blob_ghz", "data (MB)", "no unit of data_mb"),
        ("Blob (kB)", "data (MB)", "unknown or unclear"),
    ],
)
def test_a_named_column_keeps_the_unit_of_its_header(header, named, megabytes):
    sources = table("device", TIMED | {"link_mbps": 1, header: 1}), table("server", {})
    if isinstance(megabytes, str):
        with pytest.raises(InputError, match=megabytes):
            read_factory(*sources, {named: header})
    else:
        assert read_factory(*sources, {named: header}).devices.rows["data_mb"][0] == pytest.approx(megabytes)


@pytest.mark.parametrize("header", ["server", "Server name"])
def test_a_table_of_names_alone_keeps_their_spaces(header, tmp_path):
    (tmp_path / "servers.csv").write_text(f"{header}\nold pc\nnew pc\n")
    devices = table("device", {"data_mb": 1, "link_mbps": 100} | TIMED)
    servers = read_factory(devices, tmp_path / "servers.csv").servers
    assert cells(servers, "server") == [("old pc",), ("new pc",)]
