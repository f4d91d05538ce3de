import io

import polars as pl

from offramp.report import wording
from offramp.report.cells import columns
from offramp.report.content import Table
from offramp.report.latex import as_latex
from offramp.report.tables import as_text, write_csv


def test_no_figure_or_interval_is_rounded_to_zero():
    frame = pl.DataFrame(
        [(0.5, 0.4, 0.6), (0.0211, 0.0209, 0.0213), (0.4, 0.4, 0.4), (0.00002, 0.0, 0.00005)],
        ["energy_j", "energy_j_low", "energy_j_high"],
        orient="row",
    )
    expected = ["0.500 ± 0.100", "0.0211 ± 0.0002", "0.400", "0.00002 [0.00000, 0.00005]"]
    assert columns(Table(frame))[0].cells == expected


def test_numbers_and_times_read_well():
    assert [*map(wording.number, (0.6886416667, 1931, 42_615_435.2))] == ["0.68864", "1,931", "42,615,435"]
    assert [*map(wording.duration, (296, 9000, 42_615_435))] == ["296 s", "2.50 hours", "493 days"]
    assert [*map(wording.percent, (0, 0.1234, 3.1e-5))] == ["0.00 %", "12.34 %", "0.0031 %"]


def test_the_winner_is_marked_in_text_and_latex():
    table = Table(pl.DataFrame({"policy": ["a", "b"], "cost": [2, 1]}), best=[1])
    assert [line.split() for line in as_text(table).splitlines()[2:4]] == [["a", "2"], ["b", "1", "*"]]
    assert "a & 2 \\\\\n\\textbf{b} & \\textbf{1}" in as_latex(table)


def test_rounding_noise_is_zero_but_small_settings_and_measures_stay():
    frame = pl.DataFrame({"vehicle.kappa": [1e-28, 1.0], "waiting_s": [4.5683e-16, -1e-13], "upload_s": 2e-7})
    frame = frame.with_columns(compute_s=0.5, error_per_bit=3e-13, limit=pl.Series([1e15, 4]))
    first_row = [column.cells[0] for column in columns(Table(frame))]
    assert first_row[:5] == ["1e-28", "0", "2e-07", "0.5", "3e-13"]
    assert [column.cells[1] for column in columns(Table(frame))][1::4] == ["0", "4"]


def test_in_csv_a_users_numbers_stay_numbers_and_their_text_stays_text():
    own = {"floor": ["-1", "2.5", None], "name": ["-1", "-a", "=b"], "sum": ["-1", "-1+2", "+3"]}
    write_csv(pl.DataFrame(own), file := io.BytesIO())
    assert file.getvalue().decode().split()[1:] == ["-1,'-1,'-1", "2.5,'-a,'-1+2", ",'=b,'+3"]
