import base64
import csv
import gzip
import io
import json
import re

import polars as pl
import pytest

import offramp
from offramp.readers.sites import read_site_table
from offramp.vehicular.scenario.parsing import load_scenario
from offramp.vehicular.system.building import build_system

# Every link's name and content. Browsers throttle a run of real downloads.
CONTENTS = "links => links.map((link) => [link.download, link.dataset.gzip])"


def downloads(page):
    pairs = {
        (name, gzip.decompress(base64.b64decode(text)))
        for name, text in page.locator("a[download]").evaluate_all(CONTENTS)
    }
    assert len(pairs) == len({name.casefold() for name, _ in pairs}), "one name has two contents"
    return dict(pairs)


def clicked(page, title):
    with page.expect_download() as download:
        page.locator(f".top:has(h3:text-is('{title}'))").get_by_text("CSV").click()
    return download.value


@pytest.mark.parametrize("name", ["plan", "assign"])
def test_a_page_sent_alone_gives_every_file_of_its_folder(page_of, folder_of, name):
    files = downloads(page_of(name))
    saved = {path.name: path.read_bytes() for path in folder_of(name).rglob("*") if path.is_file()}
    assert {name for name in saved if files.get(name) != saved[name]} == {"report.html", "run.json"}
    rows = [csv.reader(io.StringIO(files[name].decode())) for name in files if name.endswith(".csv")]
    cells = {cell for table in rows for row in table for cell in row}
    assert {cell for cell in cells if re.match(r"'-\d|[=+@]|-\D", cell)} == set()
    assert {"-1", "-2"} <= cells
    assert any(cell.startswith("'=") for cell in cells)


def test_sites_in_the_west_and_south_read_back(page_of, tmp_path):
    page = page_of("plan")
    assert "-58.381600" in page.inner_text("main")
    download = clicked(page, "Sites")
    download.save_as(tmp_path / download.suggested_filename)
    (tmp_path / "sites.geojson").write_bytes(geojson := downloads(page)["sites.geojson"])
    expected = [("=cmd()", -34.6037, -58.3816), ("-north", -34.6081, -58.3712)]
    users = pl.DataFrame(expected, ["vehicle", "lat", "lon"], orient="row")
    trace = build_system(load_scenario({"traffic.points": users})).traffic.trace
    for name in ("sites.csv", "sites.geojson"):
        assert read_site_table(tmp_path / name, trace).rows.select("site", "lat", "lon").rows() == expected
    assert json.loads(geojson)["features"][0]["geometry"]["coordinates"] == [-58.3816, -34.6037]


def test_an_assignment_reads_back_as_a_plan(page_of, tmp_path):
    clicked(page_of("assign"), "Find a device").save_as(tmp_path / "plan.csv")
    devices = pl.DataFrame({"device": ["=a", "b"], "data_mb": 1, "link_mbps": 9, "work_mi": 1})
    servers = pl.DataFrame({"server": ["other", "box"], "speed_mips": 9, "price_per_month": [1, 2]})
    result = offramp.assign(devices, servers, previous=tmp_path / "plan.csv", move_cost=9, iterations=1)
    assert result.assignment == {"=a": "box", "b": "box"}


def test_a_cut_table_is_whole_in_its_csv(page_of):
    files = downloads(page_of("tables"))
    assert pl.read_csv(files["long.csv"]).height == 1202
    assert b"and 702 more rows" in files["long.tex"]
