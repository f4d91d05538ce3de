import shutil
import subprocess
import xml.etree.ElementTree as ET

import pytest

from tests.report.samples import AWKWARD

COLUMN_PT = 252  # of a two-column paper
# Pairs of upright labels that overlap. A name on a map is drawn twice, for its halo.
OVERLAPS = """charts => charts.flatMap((chart) => {
  const labels = [...chart.querySelectorAll("text")]
    .filter((it) => it.__data__.opacity !== 0 && !((it.__data__.angle ?? 0) % 90))
    .map((it) => [it.textContent, it.getBoundingClientRect()]);
  return labels.flatMap(([text, a], at) => labels.slice(0, at).filter(([other, b]) => other !== text
    && Math.min(a.right, b.right) - Math.max(a.left, b.left) > 0.5
    && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 0.5).map(([other]) => [text, other]));
})"""


def tooltip(page, figure, marks, number=0):
    page.mouse.move(0, 0)
    page.locator(f"[data-name='{figure}'] {marks}.role-mark > *").nth(number).hover()
    return page.inner_text("#vg-tooltip-element.visible").split("\n")


def test_tooltips_have_labels_and_intervals(page_of):
    page = page_of("charts")
    policy, key = f"Policy: {AWKWARD[0]}", f"{AWKWARD[1]}.b[0]: 1"
    assert tooltip(page, "lines", ".mark-symbol") == [policy, key, "Cost: 1.000 ± 1.500"]
    assert tooltip(page, "long", ".mark-symbol", 7) == ["traffic.vehicles: 7", "Cost: 8.0 ± 1.0"]
    assert tooltip(page, "loads", ".mark-rect") == [policy, "Cost: 1.000 ± 1.500", "Limit: 6"]


def test_an_empty_slice_takes_no_tooltip(page_of):
    page = page_of("charts")
    tips = "all => all.map((it) => it.__data__.tooltip).filter(Boolean)"
    stack, none = (page.locator(f"[data-name={name}] .role-mark > *") for name in ("stack", "no-stack"))
    assert stack.evaluate_all(tips) == ["Policy: a\nUpload\nTime (s): 1", "Policy: a\nCompute\nTime (s): 2"]
    assert none.evaluate_all(tips) == []


def test_plan_marks_its_chosen_step(page_of):
    page = page_of("plan")
    [marked] = page.locator("tr.best").all_inner_texts()
    assert "1,900" in marked
    assert "* The chosen step." in page.inner_text("main")
    label = page.locator("[data-name=loss]").get_by_text("Chosen", exact=True)
    assert label.evaluate("it => it.__data__.datum.x") == 1900


@pytest.mark.parametrize(
    ("name", "device"), [("charts", "desk"), ("plan", "desk"), ("maps", "desk"), ("maps", "phone")]
)
def test_no_labels_overlap(page_of, name, device):
    assert page_of(name, device).locator(".chart").evaluate_all(OVERLAPS) == []


@pytest.mark.parametrize("name", ["charts", "maps", "plan", "assign"])
def test_saved_figures_have_labels_of_7_pt_in_one_column(folder_of, name):
    sizes_pt = {}
    for path in folder_of(name).glob("figures/*.svg"):
        svg = ET.parse(path).getroot()
        least = min(float(text.get("font-size").removesuffix("px")) for text in svg.iterfind(".//{*}text"))
        sizes_pt[path.name] = least * COLUMN_PT / float(svg.get("width"))
    assert min(sizes_pt.values()) >= 7, sizes_pt


@pytest.mark.skipif(not shutil.which("pdftohtml"), reason="Poppler is not on PATH")
@pytest.mark.parametrize("name", ["tables", "plan"])
def test_a_printed_page_has_every_column_and_no_font_under_7_pt(page_of, tmp_path, name):
    page = page_of(name)
    searches = page.locator("input[type=search]").all()[:1]
    for search in searches:  # printing 500 rows would take seconds
        search.fill("cam-119")
        page.wait_for_function("document.querySelector('.searched')")
    page.pdf(path=tmp_path / "printed.pdf", format="A4")
    for search in searches:
        search.fill("")
    arguments = ["pdftohtml", "-xml", "-i", "-stdout", "-zoom", "3", tmp_path / "printed.pdf"]
    printed = ET.fromstring(subprocess.check_output(arguments))
    assert min(int(font.get("size")) for font in printed.iter("fontspec")) >= 3 * 7
    if name == "tables":
        text = "".join(printed.itertext())
        assert [text.count(f"{1934 + number:,}]") for number in range(14)] == [2] * 14
