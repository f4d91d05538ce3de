import pytest

from offramp.errors import InputError
from offramp.readers.gap import read_gap
from offramp.readers.toml import read_toml

PROBLEM = "2 3\n1 2 3 4\n5 6 7 8 9\n10 11 12 13 14\n"


@pytest.mark.parametrize(
    ("text", "problem"), [(PROBLEM, None), (f"1 {PROBLEM}", None), (f"2 1 1 0 0 0 {PROBLEM}", 1)]
)
def test_gap(saved, text, problem):
    read = [part.tolist() for part in read_gap(saved(text), problem)]
    assert read == [[[1, 2, 3], [4, 5, 6]], [[7, 8, 9], [10, 11, 12]], [13, 14]]


@pytest.mark.parametrize(
    ("text", "problem", "cause"),
    [
        (f"2 {PROBLEM} {PROBLEM}", None, "pick --problem 0 to 1"),
        (PROBLEM, 1, "no problem 1"),
        (PROBLEM, -1, "no problem -1"),
        (PROBLEM[:-4], None, "cut off"),
        ("100000000 100000000 1", None, "cut off"),
        (PROBLEM.replace("7", "x"), None, "line 3: 'x' is not a number"),
        (PROBLEM.replace("7", "-7"), None, "negative"),
    ],
)
def test_bad_gap(saved, text, problem, cause):
    with pytest.raises(InputError, match=cause):
        read_gap(saved(text), problem)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_toml_as_saved(saved, encoding, end):
    path = saved(f'[traffic]{end}trace = "Köln.xml"{end}', encoding=encoding)
    assert read_toml(path) == {"traffic": {"trace": "Köln.xml"}}


@pytest.mark.parametrize(
    ("line", "hint"),
    [
        ("slot_s = 0,1", "decimal point"),
        ("allocator = “sqp”", "straight quotes"),
        ("allocator = sqp", "in quotes"),
        (r'trace = "C:\Users\city.xml"', "single quotes"),
    ],
)
def test_bad_toml_gets_the_line_and_a_hint(saved, line, hint):
    with pytest.raises(InputError, match=f"line 2.*{hint}"):
        read_toml(saved(f"a = 1\n{line}\n"))
