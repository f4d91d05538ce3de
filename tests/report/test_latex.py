import re
import shutil
import subprocess

import numpy as np
import polars as pl
import pytest

from offramp.report.cells import columns
from offramp.report.content import Table
from offramp.report.latex import as_latex

pytestmark = pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not on PATH")
WORDS = [
    "marginal",
    "edge@srpt",
    "WORKSTATION-A1",
    "models/run_3/policy.safetensors",
    "the",
    "Zürich",
    "m" * 45,
]
HEADINGS = ["cost", "loss_rate", "worst_load_mbps", "traffic.vehicles", "Total (EUR a month)", "done_delay_s"]


def faults_of(folder, tables, font="10pt"):
    """What pdflatex says is wrong, or does not fit, in an A4 article."""
    (folder / "tables.tex").write_text("\n".join(map(as_latex, tables)), encoding="utf-8")
    start = rf"\documentclass[a4paper,{font}]{{article}}\usepackage{{booktabs}}\begin{{document}}"
    (folder / "paper.tex").write_text(start + r"\input{tables}\end{document}")
    arguments = ["pdflatex", "-interaction=nonstopmode", "-draftmode", "paper"]
    run = subprocess.run(arguments, cwd=folder, capture_output=True, text=True, errors="replace")
    return [line for line in run.stdout.splitlines() if line.startswith(("!", "Overfull"))] or run.returncode


def random_table(random):
    rows, cells = random.choice([1, 4, 70]), {}
    for number in range(random.integers(1, 17)):
        name = f"c{number}_{random.choice(HEADINGS)}"
        if random.random() < 0.3:
            most_words = random.choice([2, 2, 15])
            cells[name] = [
                " ".join(random.choice(WORDS, random.integers(1, most_words))) for _ in range(rows)
            ]
            continue
        cells[name] = random.random(rows) * 10.0 ** random.integers(-3, 6)
        if random.random() < 0.6:
            cells |= {f"{name}_low": 0.8 * cells[name], f"{name}_high": random.choice([1.2, 2]) * cells[name]}
    note = " ".join(random.choice(WORDS, random.choice([0, 40])))
    return Table(pl.DataFrame(cells), keys=random.integers(1, 5), best=[0], footnote=note)


@pytest.mark.parametrize("font", ["11pt", "12pt"])  # these have the fewest ems across, and lines down
def test_any_table_fits_an_a4_page_and_keeps_every_figure(tmp_path, font):
    random = np.random.default_rng(int(font[:2]))
    tables = [random_table(random) for _ in range(15)]
    assert faults_of(tmp_path, tables, font) == 0
    for table in tables:
        figures = " ".join(cell for column in columns(table) if column.numeric for cell in column.cells)
        digits = r"\d+(?:[.,]\d+)*"
        assert set(re.findall(digits, figures)) <= set(re.findall(digits, as_latex(table)))


def test_pdflatex_compiles_any_label(tmp_path):
    letters = "".join(
        map(chr, [*range(0x500), *range(0x1E00, 0x2800), *range(0x3000, 0x3010), 0xFEFF, 0x1F697])
    )
    labels = ["ε-greedy", "[1]", "(l)", "*", "Zu\u0308rich", "边缘"]
    labels += [letters[start : start + 40] for start in range(0, len(letters), 40)]
    table = Table(pl.DataFrame({"λ_%": labels}), best=[1])
    assert "$\\varepsilon$-greedy" in as_latex(table)
    assert faults_of(tmp_path, [table]) == 0
