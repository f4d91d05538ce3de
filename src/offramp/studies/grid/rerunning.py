"""The command and the settings that repeat a study of a scenario."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from offramp.errors import tell
from offramp.studies.grid.points import Point
from offramp.studies.results.rerun import Rerun, plain
from offramp.vehicular.policies.learned import PAPER, check_observation, observation_of
from offramp.vehicular.policies.parsing import Policy, spelled
from offramp.vehicular.scenario import effects
from offramp.vehicular.scenario.keys import Scenario
from offramp.vehicular.scenario.named import BUILT_IN, is_named
from offramp.vehicular.scenario.parsing import LISTS

TRACE, TECHNOLOGY = "traffic.trace", "radio.technology"


def as_toml(value: Any) -> str:
    value = plain(value)
    if isinstance(value, dict):
        pairs = (f"{name} = {as_toml(part)}" for name, part in value.items() if part is not None)
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(as_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False)


def policy_flags(
    policies: Sequence[Policy], seeds: int, train_seeds: int, episodes: int | None, observation: str
) -> dict[str, Any]:
    """The flags that repeat the policies, and their training if there is any. Call it before that."""
    check_observation(observation)
    flags: dict[str, Any] = {"policies": spelled(policies), "seeds": seeds}
    learners = dict.fromkeys(policy.to_learn for policy in policies if policy.to_learn)
    if not learners:
        for flag, is_given in (("--observation", observation != PAPER), ("--episodes", episodes is not None)):
            if is_given:
                tell(f"{flag} has no effect here: it is for learners that are given by name, and trained")
        return flags
    for learner in learners:
        if observation not in (PAPER, own := observation_of(learner, observation)):
            tell(f"--observation {observation} has no effect on {learner}, which sees the {own} features")
    return flags | {"train_seeds": train_seeds, "episodes": episodes, "observation": observation}


def scenario_rerun(
    command: str,
    points: Sequence[Point],
    flags: Mapping[str, Any],
    varied: Sequence[Collection[str]] | None = None,
    read: Iterable[Any] = (),
    *,
    name: str = BUILT_IN,
    classes: Mapping[str, Any] | None = None,
) -> Rerun:
    """The command that repeats a study. It spells out every key, so it outlasts the scenario's file.

    `varied` holds, for each point, the keys that the flags give it. Where those change single classes, the
    command starts from `classes`, the keys that gave them. Where they replace keys of a built-in scenario,
    it needs that scenario's `name`.
    """
    systems, varied = [point.system for point in points], varied or [()] * len(points)
    given = _shared([_spelt_out(system.scenario) for system in systems], varied)
    if classes is not None:
        given = {key: value for key, value in given.items() if key not in LISTS}
        given |= {key: value for key, value in classes.items() if any(key not in own for own in varied)}
    in_effect = [effects.in_effect(system.scenario) | {"duration_s": system.duration_s} for system in systems]
    # As the first argument, a trace of such a name would be taken for another kind of scenario.
    trace = given.get(TRACE, BUILT_IN)
    is_first = name == BUILT_IN and not is_named(trace) and Path(trace).suffix.lower() != ".toml"
    scenario = given.pop(TRACE) if is_first else name
    inputs = {file for system in systems for file in system.input_files}
    inputs |= {file for policy in points[0].policies for file in policy.files} | {*points[0].own.files}
    return Rerun.of(
        command,
        {"scenario": scenario},
        {"set": [f"{key}={as_toml(value)}" for key, value in given.items()], **flags},
        settings={"set": None, "scenario": _shared(in_effect, varied)},
        inputs=[*sorted(inputs), *read],
    )


def _spelt_out(scenario: Scenario) -> dict[str, Any]:
    """The given keys. At a real place they name the radio, whose default depends on the release."""
    radio = {} if scenario.traffic.source is None else {TECHNOLOGY: scenario.radio.technology}
    return scenario.given() | radio


def _shared(scenarios: Sequence[Mapping[str, Any]], varied: Sequence[Collection[str]]) -> dict[str, Any]:
    """The keys that have one value at all the points that do not vary them."""
    shared = {}
    for key in dict.fromkeys(key for keys in scenarios for key in keys):
        values = [plain(keys.get(key)) for keys, own in zip(scenarios, varied, strict=True) if key not in own]
        if values and values[0] is not None and values.count(values[0]) == len(values):
            shared[key] = values[0]
    return shared
