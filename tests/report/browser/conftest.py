"""One browser and a few small reports, each of which is opened at most once on each device."""

import functools
import shutil

import numpy as np
import polars as pl
import pytest

import offramp
from offramp.report import charts, maps
from offramp.report.content import Figure, Section, Table
from tests.report.samples import AWKWARD, STREETS, grid, write

PATIENCE_MS = 300_000  # only ends a test that hangs, however busy the machine is
DEVICES = {
    "desk": {"viewport": {"width": 1160, "height": 900}},
    "phone": {"viewport": {"width": 390, "height": 800}, "has_touch": True, "is_mobile": True},
}


def _tables(folder):
    cameras = [*(f"cam-{1200 - at}" for at in range(1200)), AWKWARD[0], "cam"]
    costs = [None, *(float((7 * at) % 1202 + 995) for at in range(1, 1202))]
    devices = pl.DataFrame({"device": cameras, "cost": costs})
    points = grid(**{"traffic.vehicles": [150, 1500, 50], "rsu.range_m": [1500, 50, 150]}, cost=[0.15])
    wide = pl.DataFrame({"traffic.vehicles": [10, 20], "radio.path_loss": "37.885-urban-nlos"})
    wide = wide.with_columns(policy=pl.lit("models/" + "x" * 60))
    for number in range(14):
        name, mean = f"measure{number}", 1234.0 + number
        wide = wide.with_columns(**{name: mean, f"{name}_low": mean - 200, f"{name}_high": mean + 700})
    names = pl.DataFrame({"model": "a", "servers": ["tower-A-1, tower-A-2"], "note": "some words " * 40})
    tables = [Table(devices, "Long", best=[1201]), Table(devices.head(12), "Short"), Table(names, "Names")]
    tables += [Table(points, "Points", keys=2, best=[8], search=True), Table(wide, "Wide", keys=3, best=[1])]
    write(folder, tables=tables)


def _charts(folder):
    key = AWKWARD[1] + ".b[0]"
    frame = pl.DataFrame({"policy": AWKWARD * 2, key: [1] * 5 + [2] * 5}).with_columns(
        cost=pl.Series([1, 2, 3, 4, 5, 2, 3, 5, None, float("nan")], dtype=pl.Float64),
        limit=pl.Series([6, None, float("inf"), 5, 5] * 2, dtype=pl.Float64),
    )
    frame = frame.with_columns(cost_low=pl.col("cost") - 1.5, cost_high=pl.col("cost") + 1.5)
    long = grid(x=range(20)).with_columns(cost=pl.col("x") + 1.0, cost_low="x", cost_high=pl.col("x") + 2.0)
    stages = pl.DataFrame({"policy": ["a"], "upload_s": 1.0, "waiting_s": 4.5683e-16, "compute_s": 2.0})
    stage_names = {"upload_s": "Upload", "waiting_s": "Waiting", "compute_s": "Compute"}
    cells = grid(policy=AWKWARD, site=[f"north-east-{number}" for number in range(12)], busy_share=[0.5])
    drawn = {
        "lines": charts.lines(frame, key, "cost", "policy", levels={"Optimum": 0.5}, log_y=True),
        "names": charts.lines(frame.head(5), "policy", "cost"),
        "long": charts.lines(long, charts.XAxis("x", "traffic.vehicles"), "cost"),
        "bars": charts.bars(frame.tail(5), "policy", "cost", levels={"Lower bound": 6.4}),
        "loads": charts.loads(frame.head(5), "policy", "cost", "limit"),
        "stack": charts.stacked_bars(stages, "policy", stage_names, "Time (s)"),
        "no-stack": charts.stacked_bars(stages.with_columns(lost=0), "policy", {"lost": "Lost"}, "loss_rate"),
        "../heat": charts.heatmap(cells, "policy", "site", "busy_share", AWKWARD[1]),
    }
    write(folder, [Section(AWKWARD[0], AWKWARD[0], [Figure(name, name, one) for name, one in drawn.items()])])


def _maps(folder):
    random = np.random.default_rng(0)
    points = pl.DataFrame(np.vstack([random.uniform(0, 2000, (500, 2)), [[9e5, 0]] * 3]), ["x_m", "y_m"])
    two = pl.DataFrame({"site": ["Depot", "Gate"], "x_m": [500.0, 1500], "y_m": 1000.0, "range_m": 250})
    crowd = pl.DataFrame(random.normal([1000, 300], 90, (25, 2)), ["x_m", "y_m"])
    crowd = crowd.with_columns(site=pl.format("Mast {}", pl.int_range(25)), kind=pl.lit("New"))
    sites = pl.concat([two.with_columns(kind=pl.lit("Existing")), crowd], how="diagonal")
    times_s = [0.0, 400.0, 800.0, 90_000.0]  # with an idle day
    positions = pl.DataFrame({"time_s": times_s, "vehicle": 0, "x_m": [0, 100, 200, 300], "y_m": 0})
    lost_s = {"a": [0, 399.9, 400, 800, 801, 89_999, 90_001, 99_999], AWKWARD[0]: [500.0, 600]}
    losses = pl.concat(
        grid(policy=[name], time_s=np.array(own), x_m=[50], y_m=[0]) for name, own in lost_s.items()
    )
    road, nothing = two.with_columns(y_m=0), maps.Backdrop()
    replay = maps.replay(road, maps.Recording(positions, losses, list(lost_s), 90_400), nothing)
    figures = [
        Figure("sites", "Sites", maps.site_map(sites, points, maps.Backdrop(STREETS)), wide=True),
        Figure("replay", "Replay", replay, interactive=True),
        Figure(
            "lost", "Lost tasks", maps.loss_maps(road, positions, {"a": losses}, nothing)["a"], subject="a@b"
        ),
        Figure(
            "links",
            "Links",
            maps.link_map(two, points.head(3).with_columns(site=pl.Series(["Gate", None, None]))),
        ),
    ]
    write(folder, [Section("Maps", items=figures)])


def _plan(folder):
    """In Buenos Aires, which is west and south."""
    places = pl.DataFrame({"lat": [-34.6037, -34.6081, -34.6125], "lon": [-58.3816, -58.3712, -58.3604]})
    own = {"site": ["=cmd()", "-north", "south"], "Price (EUR)": [900, 1000, 1500], "Floor": [-1, -2, 3]}
    keys = {"traffic.points": places, "duration_s": 5}
    candidates = pl.DataFrame(own).hstack(places)
    offramp.plan(keys, budget=2000, candidates=candidates, policy="edge", jobs=1).save(folder)


def _assign(folder):
    devices = {"device": ["=a", "b", "big"], "data_mb": 0.1, "work_mi": 100, "link_mbps": 100, "rate_hz": 2}
    devices |= {"ram_gb": [4, 4, 99], "Floor": [-1, -2, 0]}
    servers = {"server": ["box"], "Price (EUR/month)": 12.5, "speed_mips": 1000, "ram_gb": 16}
    tables = map(pl.DataFrame, (devices, servers))
    offramp.assign(*tables, solver="greedy", allow_unassigned=True).save(folder)


@pytest.fixture(scope="package")
def folder_of(tmp_path_factory):
    """The folder of a report, by its name."""
    writers = {"tables": _tables, "charts": _charts, "maps": _maps, "plan": _plan, "assign": _assign}

    @functools.cache
    def written(name):
        writers[name](folder := tmp_path_factory.mktemp(name))
        return folder

    return written


@pytest.fixture(scope="package")
def _pages(folder_of, tmp_path_factory):
    playwright = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("Chromium is not on PATH")
    faults = []

    @functools.cache
    def opened(name, device):
        alone = tmp_path_factory.mktemp("sent") / "report.html"
        shutil.copy(folder_of(name) / "report.html", alone)
        page = contexts[device].new_page()
        page.set_default_timeout(PATIENCE_MS)
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("request", lambda request: request.url == alone.as_uri() or faults.append(request.url))
        page.goto(alone.as_uri())
        assert faults == []
        page.wait_for_function("!document.querySelector('.chart:not(.drawn)')")
        assert page.locator(".chart").count() == page.locator(".chart:has(.role-mark *)").count()
        assert page.locator("img").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") == DEVICES[device]["viewport"]["width"]
        return page

    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(
            executable_path=chromium, args=["--disable-gpu"], timeout=PATIENCE_MS
        )
        contexts = {name: browser.new_context(offline=True, **device) for name, device in DEVICES.items()}
        yield opened, faults
        browser.close()


@pytest.fixture
def page_of(_pages):
    """A report's page, sent alone. Any console message, dialog or request fails the test."""
    opened, faults = _pages
    faults.clear()
    yield lambda name, device="desk": opened(name, device)
    assert faults == []
