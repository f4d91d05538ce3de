"""The docs' examples run, and their tables and links keep up with the code."""

import re
import runpy
import shlex
from pathlib import Path

import pytest

import offramp
from offramp.cli.describing import with_flags
from offramp.vehicular.deciding.features import COLUMNS, TARGET_FEATURES
from offramp.vehicular.deciding.rules import RULES
from offramp.vehicular.policies.learned import LEARNED
from offramp.vehicular.scenario.describing import with_tables
from offramp.vehicular.scenario.keys import Scenario
from offramp.vehicular.scenario.named import NAMES

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]
TUTORIALS = [DOCS / "index.md", *sorted(DOCS.glob("tutorials/*.md")), DOCS / "guides/own-policy.md"]
TUTORIALS.remove(DOCS / "tutorials/rehearse.md")  # it needs a service, so test_rehearse.py runs it


@pytest.mark.parametrize("page", TUTORIALS, ids=lambda page: page.stem)
def test_a_tutorial_runs_as_written(page, command):
    blocks, names = re.findall(r"```(python|console)\n(.*?)```", page.read_text("utf-8"), re.DOTALL), {}
    assert blocks
    for language, block in blocks:
        if language == "python":
            exec(block, names)
        for line in re.findall(r"^\$ offramp (.*)", block, re.MULTILINE):
            printed = command(*shlex.split(line))
            assert printed.status == 0, (line, printed.err)


@pytest.mark.parametrize(
    ("example", "name"), [("own_policy", "patient"), ("own_allocator", "earliest_deadline")]
)
def test_an_example_runs_and_beats_a_blind_rule(example, name):
    own = runpy.run_path(str(ROOT / "examples" / f"{example}.py"), run_name="__main__")[name]
    costs = offramp.compare(policies=["random", own if example == "own_policy" else ("edge", own)]).summary[
        "cost"
    ]
    assert costs[1] < costs[0]


@pytest.mark.parametrize("example", ["cooperative_vehicles", "orchestrated_applications"])
def test_a_published_system_runs_as_written(example, capsys):
    runpy.run_path(str(ROOT / "examples" / f"{example}.py"), run_name="__main__")
    assert "marginal" in capsys.readouterr().out


def test_the_example_of_a_problem_of_ones_own_learns_when_to_offload(capsys):
    runpy.run_path(str(ROOT / "examples" / "own_problem.py"), run_name="__main__")
    assert capsys.readouterr().out == "[0 1]\n"


def test_the_stable_baselines3_example_nears_marginal_on_a_small_budget():
    pytest.importorskip("stable_baselines3", reason="it comes with the bench extra")
    example = runpy.run_path(str(ROOT / "examples" / "sb3_agent.py"))
    agent = example["train_agent"](60_000)
    costs = offramp.compare(policies=["marginal", agent], seeds=3, set=example["BUSY"]).summary["cost"]
    assert costs[1] < 1.15 * costs[0]


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("reference/scenarios.md", [*Scenario.declared(), *NAMES]),
        ("models/policies.md", [*RULES, *LEARNED]),
        ("guides/own-policy.md", [*COLUMNS, *TARGET_FEATURES]),
    ],
)
def test_every_name_is_documented(page, names):
    text = (DOCS / page).read_text("utf-8")
    assert [name for name in names if f"`{name}`" not in text] == []


@pytest.mark.parametrize("name", [name for name in offramp.__all__ if name.islower()])
def test_every_command_is_listed_and_its_help_explains_every_flag(name, command, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    assert f"### `{name}`" in (DOCS / "reference/commands.md").read_text("utf-8")
    flags = re.findall(r"^\W+(--[a-z-]+)([^[\n]*)", command(name, "--help").out, re.MULTILINE)
    assert flags
    assert [flag for flag, explanation in flags if not re.search("[a-z]", explanation)] == []


def test_the_tables_of_keys_are_those_that_the_declarations_give():
    page = (DOCS / "reference/scenarios.md").read_text("utf-8")
    assert with_tables(page) == page, "run the command at the top of scenario/keys.py"
    assert with_tables(page.replace("| 0.002 |", "| 0.003 |")) == page


def test_the_tables_of_flags_are_those_that_the_declarations_give():
    page = (DOCS / "reference/commands.md").read_text("utf-8")
    assert with_flags(page) == page, "run the command at the top of cli/describing.py"
    assert with_flags(page.replace("| `--seeds` |", "| `--runs` |")) == page
    assert "| `--seeds` |" in page
    assert "`*`" not in page


def test_the_api_page_has_every_public_name():
    text = (DOCS / "reference/python.md").read_text("utf-8")
    assert [name for name in offramp.__all__ if not re.search(rf"offramp[\w.]*\.{name}\b", text)] == []


def test_the_worked_diffs_still_fit_the_source():
    text = (DOCS / "reference/architecture.md").read_text("utf-8")
    diffs = re.findall(r"```diff\n--- (\S+)\n(.*?)```", text, re.DOTALL)
    assert diffs
    for path, hunks in diffs:
        source = (ROOT / "src" / "offramp" / path).read_text("utf-8")
        for hunk in hunks.split("@@\n"):
            before, after = (
                "".join(line[1:] for line in hunk.splitlines(keepends=True) if line[0] != other)
                for other in "+-"
            )
            # A reader may have followed the example.
            assert source.count("\n" + before) == 1 or "\n" + after in source, (path, before)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text("utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]
