"""The note on terms and the word on losses, in every study and output."""

import html
from pathlib import Path

import pytest

import offramp
from offramp.report.wording import percent
from tests.vehicular.test_models import constant

# Most of the road is out of range, and computing on board costs more than losing the task does.
COSTLY = {"rsu.range_m": 100, "cost.energy": 10, "cost.loss": 0, "duration_s": 5}
FREE = "for free, by choosing a target that cannot be reached, which {} may not"


def studied(study, policies, keys):
    Path("own.toml").write_text("".join(f"{key} = {str(value).lower()}\n" for key, value in keys.items()))
    if study == "compare":
        return offramp.compare("own.toml", policies, seeds=5, jobs=1)
    if study == "sweep":
        return offramp.sweep("own.toml", {"traffic.vehicles": [20]}, policies, seeds=5, jobs=1)
    return offramp.benchmark(policies, "own.toml", seeds=5, jobs=1)


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("study", ["compare", "sweep", "benchmark"])
def test_a_lead_by_giving_up_and_by_another_allocator_is_said_in_every_output(study, monkeypatch):
    result = studied(study, "edge@srpt,marginal@sqp", COSTLY)
    edge, marginal = (result.runs.filter(policy=name) for name in ("edge@srpt", "marginal@sqp"))
    assert result.terms == (
        "The terms differ: edge@srpt has the allocator srpt; marginal@sqp has the allocator sqp; "
        f"edge@srpt gives up {percent(edge['lost_no_coverage'].mean())} of its tasks "
        f"{FREE.format('marginal@sqp')}."
    )
    assert "But edge@srpt loses more tasks than marginal" in result.answer
    assert " against ".join(percent(own["loss_rate"].mean()) for own in (edge, marginal)) in result.answer
    monkeypatch.setattr(type(result), "sections", lambda _: [])  # charts take seconds
    result.save("out")
    page, latex = (Path("out", name).read_text() for name in ("report.html", "summary.tex"))
    assert result.to_json()["terms"] == result.terms
    for output in (str(result), html.unescape(page), result._repr_html_(), latex.replace(r"\%", "%")):
        assert result.terms in output


@pytest.mark.parametrize(
    ("policies", "keys"),
    [
        ("edge,marginal", {"rsu.range_m": 100, "duration_s": 5}),  # giving up does not pay
        ("edge,marginal", COSTLY | {"offload.drop": True}),  # marginal may too
        ("edge,random", COSTLY),  # both do
        ("edge@sqp,marginal", COSTLY | {"rsu.range_m": 2000}),  # all is in range; sqp is the scenario's
    ],
)
def test_nothing_is_said_where_no_lead_rests_on_it(policies, keys):
    assert studied("compare", policies, keys).terms is None


def test_a_sweep_says_where_giving_up_wins():
    fixed = {key: value for key, value in COSTLY.items() if key != "rsu.range_m"}
    result = offramp.sweep(
        vary={"rsu.range_m": [60, 100, 2000]}, policies="edge,marginal", set=fixed, seeds=5
    )
    assert "edge gives up as much as " in result.terms
    assert result.terms.endswith(
        f"{FREE.format('marginal')}. That holds for rsu.range_m = 60; rsu.range_m = 100."
    )
    assert [point["terms"] is None for point in result.to_json()["points"]] == [False, False, True]
    assert "But edge loses more tasks than marginal in 2 cases, most of all at rsu.range_m" in result.answer


@pytest.mark.parametrize("study", ["compare", "sweep"])
def test_a_lone_policy_has_no_terms_to_differ_from(study):
    terms = studied(study, "edge", {"rsu.range_m": 100, "duration_s": 5, "tasks.deadline_s": '"none"'}).terms
    assert terms.endswith("of edge's tasks failed where it sent them, and ran on their vehicles after all.")
    assert "differ" not in terms


def test_a_model_that_was_trained_on_another_cost_is_named():
    def thrift(tasks):
        return tasks["energy_j"]

    models = {"mine": constant([0, 1], cost="thrift"), "plain": constant([0, 1])}
    built_in, own = (
        offramp.compare(policies=models, seeds=1, set={"duration_s": 1}, cost=cost) for cost in (None, thrift)
    )
    said = "mine was trained with the cost thrift, but runs here with the built-in cost."
    assert built_in.to_json()["trained_otherwise"] == [said] == built_in.assumptions[1:]
    assert own.to_json()["trained_otherwise"] == [
        "plain was trained with the built-in cost, but runs here with the cost thrift."
    ]


def test_allocators_of_one_name_are_told_apart():
    one, other = (lambda tasks, by=by: tasks["cores"] / len(tasks["cores"]) / by for by in (1, 2))
    policies = {"a": ("edge", one), "b": ("edge", other), "c": ("local", one)}
    assert studied("compare", policies, {"duration_s": 1}).terms == (
        "The terms differ: a and c have the allocator <lambda>; b has the allocator <lambda> (2)."
    )
