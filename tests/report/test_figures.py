"""Figures as files, without a browser."""

import re
import xml.etree.ElementTree as ET

import polars as pl

from offramp.report import charts, drawing, maps
from offramp.report.content import Figure, Section
from tests.report.samples import AWKWARD, comparison, write


def test_a_city_report_is_small_and_each_map_has_its_policy_and_streets(tmp_path):
    policies = [*AWKWARD[1:], *(f"policy {number}" for number in range(5))]
    sections = comparison(policies, vehicles=600, sites=60, tasks=140_000, classes=AWKWARD)
    assert write(tmp_path, sections).stat().st_size < 5e6

    def labels(name):
        return {text.text.strip() for text in ET.parse(tmp_path / "figures" / name).iterfind(".//{*}text")}

    assert labels("cost.svg") >= {*AWKWARD[1:4], r"\x1b[2J{{7*7}}"}
    assert labels("map-policy-4.svg") >= {"Lost tasks: policy 4", "Street"}
    replay = sections[-1].items[0].chart
    [frames] = [layer["data"]["values"] for layer in replay["layer"] if layer.get("name") == "vehicles"]
    assert frames[0]["path"].count("M") >= 595  # a few may coincide


def test_many_policies_each_have_a_look_and_like_names_each_a_file(tmp_path):
    names = [f"p{number}" for number in range(13)]
    frame = pl.DataFrame({"policy": names, "x": 1, "cost": range(13)})
    figures = [Figure(name, "Cost", charts.lines(frame, "x", "cost", "policy")) for name in ("a@b", "A-b")]
    write(tmp_path, [Section("Cost", items=figures)])
    assert {path.name for path in tmp_path.glob("figures/*.svg")} == {"a-b.svg", "A-b-2.svg"}
    [dots] = ET.parse(tmp_path / "figures" / "a-b.svg").iterfind(
        ".//{*}g[@class='mark-symbol role-mark layer_1_marks']"
    )
    assert len({dot.get("fill") for dot in dots}) == len({dot.get("d") for dot in dots}) == 13


def test_a_chart_gives_the_same_files_whatever_was_drawn_before_it():
    sites = pl.DataFrame({"site": ['clip7"'], "x_m": 0, "y_m": 0, "range_m": 1e9})
    first, second = drawing.drawn([maps.site_map(sites, sites, maps.Backdrop())] * 2)
    assert first["svg"] == second["svg"]
    assert sorted(first["pdf"].split()) == sorted(second["pdf"].split())  # its dictionaries have no order
    svg = first["svg"].decode()
    assert set(re.findall(r"url\(#(\w+)", svg)) == set(re.findall(r' id="(\w+)', svg)) != set()
    assert ">clip7" in svg
