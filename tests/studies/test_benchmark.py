import json
import re
import shlex
from pathlib import Path
from types import SimpleNamespace

import gymnasium
import numpy as np
import polars as pl
import pytest
from scipy.stats import gmean

import offramp
from offramp.studies.benchmark.entries import BEST_ALLOCATOR, parse_entries
from offramp.studies.benchmark.score import score_runs
from offramp.studies.grid.rerunning import policy_flags
from offramp.studies.results.ranking import samples
from offramp.studies.results.statistics import estimate
from offramp.vehicular.deciding.rules import RULES
from offramp.vehicular.policies.own_parts import OwnParts
from offramp.vehicular.policies.parsing import parse_policies
from offramp.vehicular.policies.user_files import UserFiles
from offramp.vehicular.scenario.named import BENCHMARK, EDITION, NAMES

BEST = f"@{BEST_ALLOCATOR}"
SHORT = {"seeds": 2, "set": {"duration_s": 2}, "jobs": 1}
MINE = """
def act(tasks):
    return (tasks["in_range"] > 0) & (tasks["local_time_s"] > 0.5)

def picky(tasks):
    assert tasks["size_mb"].min() >= 0.1
    return act(tasks)
"""


def test_a_policy_of_zeros_and_ones_is_ranked_beside_the_rules_everywhere(command):
    Path("mine.py").write_text(MINE)
    words = ["--seeds", 2, "--set", "duration_s=2", "--jobs", 1, "--json"]
    document = command("benchmark", "--policies", "mine.py:act", *words).json
    assert (document["edition"], [own["scenario"] for own in document["scenarios"]]) == (
        EDITION,
        [*BENCHMARK],
    )
    assert {place["policy"].removesuffix(f"@{place['allocator']}") for place in document["ranking"]} == {
        "mine.py:act",
        *RULES,
    }
    scores = [place["score"]["mean"] for place in document["ranking"]]
    assert scores == sorted(scores)
    for place in document["ranking"]:
        ratios = [
            entry["cost"]["mean"] / own["bound"]["mean"]
            for own in document["scenarios"]
            for entry in own["policies"]
            if entry["policy"] == place["policy"]
        ]
        assert min(ratios) > 1
        assert place["score"]["mean"] == pytest.approx(gmean(ratios))
    (alone,) = command("compare", "urban", "--policies", f"mine.py:act{BEST}", *words).json["policies"]
    assert document["scenarios"][NAMES.index("urban")]["policies"][0] | {"seconds": 0} == alone | {
        "seconds": 0
    }


def test_the_report_holds_a_command_that_repeats_it(command):
    Path("town.toml").write_text("duration_s = 5")
    words = ["--policies", "edge,marginal", "--scenarios", "sparse,town.toml", "--seeds", 2, "--jobs", 1]
    first = command("benchmark", *words, "--allocator", "fifo", "--set", "rsu.cores=2", "--out", "out")
    assert "marginal@fifo has the best score" in first.out
    for table in ("summary", "grid", "scenarios", "runs", "delays"):
        assert set(pl.read_csv(f"out/{table}.csv")["policy"]) == {"marginal@fifo", "edge@fifo"}
    grid = pl.read_csv("out/grid.csv")
    assert gmean(grid.select("sparse", "town.toml"), axis=1) == pytest.approx(grid["score"].to_numpy())
    assert f"{grid['sparse'][1]:.2f} & {grid['town.toml'][1]:.2f}" in Path("out/grid.tex").read_text()
    assert {"score.svg", "cost-sparse.svg"} <= {path.name for path in Path("out/figures").iterdir()}
    again = shlex.split(json.loads(Path("out/run.json").read_text())["command"])[1:]
    assert command(*again, "--jobs", 1).out == first.out


def test_a_policy_that_fails_somewhere_has_no_score(command):
    Path("mine.py").write_text(MINE)
    words = ["--scenarios", "highway,milliseconds", "--seeds", 2, "--jobs", 1]
    printed = command("benchmark", "--policies", "mine.py:picky,local@fifo", *words, "--json", "--out", "out")
    assert printed.status == 2
    assert [(place["policy"], place["rank"]) for place in printed.json["ranking"]] == [
        ("local@fifo", 1),
        (f"mine.py:picky{BEST}", None),
    ]
    assert "no score" in Path("out/report.html").read_text()


def test_a_score_says_how_it_departs_from_the_edition():
    result = offramp.benchmark("local", seeds=1, set={"duration_s": 1}, jobs=1)
    assert f"over {len(BENCHMARK)} changed scenarios" in result.answer
    del result.sweep.flags["set"]  # as if they had run whole, which takes long
    assert f"of edition {EDITION}, but on 1 and not its 10 seeds" in result.answer


def test_one_policy_and_one_seed_suffice():
    assert "local@sqp scores" in str(offramp.benchmark("local@sqp", ["highway"], seeds=1))


def test_an_entry_is_named_with_its_allocator_whatever_its_label():
    result = offramp.benchmark("Ours=lyapunov@fifo,marginal,marginal@sqp", "highway", **SHORT)
    assert dict(result.scenarios.select("policy", "allocator").rows()) == {
        "Ours@fifo": "fifo",
        f"marginal{BEST}": BEST_ALLOCATOR,
        "marginal@sqp": "sqp",
    }
    with pytest.raises(offramp.InputError, match="puts every policy on one, but Ours names another"):
        offramp.benchmark("Ours=lyapunov@fifo", allocator="sqp")


def test_the_terms_set_an_entrant_beside_the_best_rule_alone():
    result = offramp.benchmark([(stay, "fifo")], "highway", **SHORT)
    assert set(re.findall(r"[\w-]+@\w+", result.terms)) == {"stay@fifo", result.summary["policy"][0]}


def test_the_terms_say_what_an_agent_from_another_scenario_cannot_do():
    environment = gymnasium.make("offramp:offramp/Vehicular-v0", scenario="highway")
    agent = environment.as_policy(lambda observations, masks: masks[:, 1])
    terms = offramp.benchmark([agent, "marginal"], "all-freedoms", **SHORT).terms
    assert "has only local and RSU, with no choice of fraction or power" in terms


def test_every_built_in_scenario_offers_drop_and_a_users_file_stays_as_it_is(tmp_path):
    (town := tmp_path / "town.toml").write_text("duration_s = 2")
    policies = [lambda tasks: np.full(len(tasks["task"]), 3), "local"]
    result = offramp.benchmark(policies, [*BENCHMARK, town], seeds=1, set={"duration_s": 1}, jobs=1)
    assert result.scenarios.filter(policy=f"<lambda>{BEST}")["loss_rate"].to_list() == [1] * len(BENCHMARK)
    assert ["town.toml" in failure.label for failure in result.failures] == [True]


def stay(tasks):
    return tasks["in_range"] * 0


def send(tasks):
    return tasks["in_range"] * 0 + 1


@pytest.mark.parametrize(
    ("enter", "label"),
    [
        (lambda own: {"mine": own, "local": "local", "edge": "edge"}, "mine@fifo"),
        (lambda own: [(own, "fifo"), "local", "edge"], "per-scenario@fifo"),
        (lambda own: own, "per-scenario@fifo"),
    ],
)
def test_a_mapping_enters_a_policy_for_each_scenario_under_one_score(enter, label):
    policies = enter({"urban": send, "highway": stay})
    result = offramp.benchmark(policies, "highway,urban", allocator="fifo", **SHORT)
    grid = result.grid.rows_by_key("policy", named=True, unique=True)
    ratios = [grid["local@fifo"]["highway"], grid["edge@fifo"]["urban"]]
    assert [*grid[label].values()] == pytest.approx([gmean(ratios), *ratios])


@pytest.mark.parametrize(
    ("own", "message"),
    [
        ({"highway": stay}, "no policy for urban"),
        ({"highway": stay, "urban": stay, "urbn": stay}, "'urbn', which is not among"),
        ({"highway": (stay, "fifo"), "urban": (stay, "sqp")}, "an entry has one"),
        ({"highway": stay, "urban": [stay, send]}, "as many training runs"),
    ],
)
def test_a_mapping_that_cannot_have_one_score_is_refused(own, message):
    with pytest.raises(offramp.InputError, match=message):
        offramp.benchmark([own], "highway,urban")


@pytest.mark.parametrize(
    ("keys", "message"),
    [(["highway", "urban"], "no policy for v2v"), (["higway", "urban", "v2v"], "'higway'")],
)
def test_a_slip_in_a_bare_mapping_does_not_turn_its_scenarios_into_labels(keys, message):
    with pytest.raises(offramp.InputError, match=message):
        offramp.benchmark(dict.fromkeys(keys, stay), "highway,urban,v2v")


@pytest.mark.parametrize("labels", [["v2v"], ["v2v", "mine"], ["urban", "urban-ppo"]])
def test_a_label_may_be_a_scenarios_name(labels):
    entries = parse_entries(dict.fromkeys(labels, stay), ["urban", "v2v"], None, UserFiles())
    assert entries.entrants == [label + BEST for label in labels]


@pytest.mark.parametrize(
    ("policies", "episodes", "observation", "notices"),
    [
        ("edge", None, "raw", ["--observation has no effect here"]),
        ("edge", 5, "paper", ["--episodes has no effect here"]),
        ("ppo,marginal-rl", 5, "raw", ["--observation raw has no effect on marginal-rl"]),
        ("ppo:raw,marginal-rl", 5, "paper", []),
    ],
)
def test_a_training_option_without_effect_is_named(capsys, policies, episodes, observation, notices):
    policy_flags(parse_policies(policies), 2, 3, episodes, observation)
    assert re.findall(r"--\w.*?no effect (?:here|on [\w-]+)", capsys.readouterr().err) == notices


@pytest.mark.parametrize(("given", "message"), [("urbn", "one of highway, rush-hour"), (",", "give files")])
def test_unknown_scenarios_are_refused(command, given, message):
    printed = command("benchmark", "--scenarios", given)
    assert (printed.status, message in printed.err) == (2, True)


def test_the_scores_interval_covers_the_truth():
    random, policies, covered = np.random.default_rng(0), parse_policies("local"), 0
    for _ in range(400):
        shared = random.normal(0, 0.1, 10)  # a seed's luck, in all scenarios
        points = [
            SimpleNamespace(
                own=OwnParts(),
                policies=policies,
                bounds=list(scale * (1 + shared / 2)),
                runs=pl.DataFrame({"policy": "local", "train_seed": None, "seed": range(10), "cost": costs}),
            )
            for scale, ratio in ((0.01, 2), (5, 8))
            for costs in [scale * ratio * (1 + shared + random.normal(0, 0.1, 10))]
        ]
        score = estimate(samples(score_runs(points), "cost")["local"])
        covered += score.low <= 4 <= score.high
    assert 0.92 <= covered / 400 <= 0.98


@pytest.mark.parametrize(
    "words",
    [["compare"], ["sweep", "--vary", "traffic.vehicles=30"], ["benchmark", "--scenarios", "highway"]],
)
def test_learners_see_what_they_are_given_and_unequal_terms_are_said(command, monkeypatch, words):
    monkeypatch.setenv("OFFRAMP_CACHE", str(Path.cwd().parent / "models"))  # trained once for all three
    words = [*words, "--policies=dqn,marginal", "--episodes=1", "--train-seeds=1", "--seeds=2", "--jobs=1"]
    assert re.search(r"dqn\S* sees only the paper's features", command(*words).out)
    printed = command(*words, "--observation", "extended")
    assert (printed.status, "terms differ" in printed.out) == (0, False)
    assert command(*words, "--observation", "all").status == 2


def test_the_answer_places_only_the_best_two_of_many_entrants():
    policies = {"one": stay, "two": stay, "three": stay, "marginal": "marginal", "greedy": "greedy"}
    result = offramp.benchmark(policies, "classes", seeds=2)
    assert (result.answer.count("is number 3 of 5"), result.summary.height) == (2, 5)


def test_it_has_a_comparisons_tables_and_curves_and_gives_tied_policies_one_rank(monkeypatch):
    monkeypatch.setattr(stay, "learning_curves", {"reward": [1.0, 2.0]}, raising=False)
    policies = {"one": stay, "two": stay, "marginal": "marginal", "greedy": "greedy"}
    result = offramp.benchmark(policies, "classes", seeds=2)
    assert result.curves["reward"].to_list() == [1, 2, 1, 2]
    assert result.delays.height == 4 < result.classes.height
    assert f"one{BEST} is number 3 of 4" in result.answer
    assert f"two{BEST} is number 3 of 4" in result.answer
    (learning,) = (section for section in result.sections() if section.title == "Learning")
    assert [figure.heading for figure in learning.items] == ["Training reward: classes"]


def test_one_policy_can_use_a_freedom_only_where_it_is_offered():
    def gentle(tasks):
        power_dbm = tasks["tx_power_dbm"] - tasks["may_set_power"]
        return {"target": 1, "fraction": 1 - tasks["may_split"] / 2, "power_dbm": power_dbm}

    result = offramp.benchmark([gentle, "edge"], "highway,all-freedoms", allocator="sqp", seeds=1)
    plain, free = (own["cost"].n_unique() for own in result.scenarios.partition_by("scenario"))
    assert (result.failures, plain, free) == ([], 1, 2)
