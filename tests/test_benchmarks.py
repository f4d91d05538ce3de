"""`make bench` writes each table into one page, and touches nothing else there."""

import ast
import re
from pathlib import Path

import pytest

from benchmarks.harness import figure
from benchmarks.tables import PAGES, publish

PAGE = "Before\n\n<!-- a.one -->\n\nold\n\n<!-- end -->\n\nBetween\n\n<!-- a.two -->\n\n<!-- end -->\n"


@pytest.fixture
def page(tmp_path):
    (tmp_path / "other.md").write_text("No table")
    (tmp_path / "page.md").write_text(PAGE)
    return tmp_path / "page.md"


def test_a_table_replaces_only_its_own_place(page):
    publish("a.one", [{"x": 1}, {"x": r"\1", "y": 2}, "A note."], page.parent)
    table = "| x | y |\n| --- | --- |\n| 1 |  |\n| \\1 | 2 |\n\nA note."
    assert page.read_text() == PAGE.replace("old", table)


def test_a_table_that_fails_or_has_no_data_keeps_its_old_figures(page):
    with pytest.raises(ZeroDivisionError):
        publish("a.one", ({"x": 1 / number} for number in (1, 0)), page.parent)
    publish("a.one", [], page.parent)
    assert page.read_text() == PAGE


def test_each_table_has_one_place_and_make_bench_or_a_command_on_its_page_writes_it():
    folder = Path(__file__).parents[1] / "benchmarks"
    pages = [page.read_text("utf-8") for page in PAGES.glob("*.md")]
    places = [(place, page) for page in pages for place in re.findall(r"<!-- (\w+\.\w+) -->", page)]
    listed = (folder / "__main__.py").read_text("utf-8").split('TABLES = """')[1].split('"""')[0].split()
    assert sorted(place for place, _ in places) == sorted({*listed, *dict(places)})
    for place, page in places:
        module, function = place.split(".")
        assert place in listed or f"python -m benchmarks.{module}" in page
        source = ast.parse((folder / f"{module}.py").read_text("utf-8"))
        assert function in [getattr(node, "name", None) for node in source.body]


@pytest.mark.parametrize(
    ("value", "text"), [(12345.6, "12,346"), (1.2, "1.20"), (-0.0000123456, "−0.0000123"), (0, "0")]
)
def test_a_figure_has_three_digits_and_no_exponent(value, text):
    assert figure(value) == text
