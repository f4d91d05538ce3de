"""The benchmark's entries. Each is a policy with its allocator, and is named for both."""

import dataclasses
import difflib
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from offramp.errors import InputError
from offramp.vehicular.deciding.rules import RULES
from offramp.vehicular.policies.parsing import (
    Policy,
    parse_allocator,
    parse_policies,
    with_unique_labels,
    with_usual_allocator,
)
from offramp.vehicular.policies.user_files import UserFiles
from offramp.vehicular.scenario.named import NAMES

BEST_ALLOCATOR = "index"  # for every rule, as `python -m benchmarks.allocators` shows
PER_SCENARIO = "per-scenario"  # the label of a mapping that has none, and whose policies have several
MISSPELT = 0.85  # the likeness of a name with a letter too few, but not of "urban-ppo" to "urban"


class Entries(NamedTuple):
    """Each scenario's policies, with the same labels in the same order."""

    by_scenario: dict[str, list[Policy]]
    entrants: list[str]  # the labels of those that are not built-in rules
    joined: list[str]  # the labels of the rules that joined unasked
    as_given: list[Policy]  # before they got their allocators, for the command that repeats the study


def parse_entries(given: Any, scenarios: Sequence[str], allocator: Any, loaded: UserFiles) -> Entries:
    """The entries for `benchmark`'s `policies` and `allocator`. Unless one is a rule, the rules join them."""
    entries = [] if given is None else _by_entry(given, scenarios, loaded)
    asked = len(entries)
    if not any(map(_is_rule, entries)):
        taken = {entry[0].label for entry in entries}
        rules = parse_policies({f"{rule} (built in)" if rule in taken else rule: rule for rule in RULES})
        entries += [[rule] * len(scenarios) for rule in rules]
    allocated = [[_allocated(policy, allocator, loaded) for policy in entry] for entry in entries]
    for entry in allocated:
        _check_alike(entry, scenarios)
    by_scenario = {
        name: with_unique_labels(_named_with_allocator(entry[place]) for entry in allocated)
        for place, name in enumerate(scenarios)
    }
    labels = [policy.label for policy in by_scenario[scenarios[0]]]
    entrants = [label for label, entry in zip(labels, entries, strict=True) if not _is_rule(entry)]
    return Entries(by_scenario, entrants, labels[asked:], [entry[0] for entry in entries])


def _by_entry(given: Any, scenarios: Sequence[str], loaded: UserFiles) -> list[list[Policy]]:
    """For each entry, its policy in each scenario."""
    if isinstance(given, Mapping) and _is_keyed_by_scenario(given, scenarios):
        given = [given]
    elif isinstance(given, Iterable) and not isinstance(given, str | Mapping):
        given = list(given)
    entrants = [*given.values()] if isinstance(given, Mapping) else given if isinstance(given, list) else []
    if not any(map(_is_by_scenario, entrants)):
        return [[policy] * len(scenarios) for policy in parse_policies(given, loaded)]
    by_scenario = []
    for name in scenarios:
        own = [_in_scenario(entrant, name, scenarios) for entrant in entrants]
        labelled = dict(zip(given, own, strict=True)) if isinstance(given, Mapping) else own
        by_scenario.append(parse_policies(labelled, loaded))
    return [
        _as_one(entry) if _is_by_scenario(entrant) else [entry[0]] * len(scenarios)
        for entrant, *entry in zip(entrants, *by_scenario, strict=True)
    ]


def _is_keyed_by_scenario(given: Mapping[Any, Any], scenarios: Sequence[str]) -> bool:
    """Whether its keys are meant as scenarios and not as labels, even if one is missing or misspelt."""
    keys = {str(_as_name(key)) for key in given}
    near = [key for key in keys if difflib.get_close_matches(key, [*scenarios, *NAMES], cutoff=MISSPELT)]
    is_near = len(near) == len(keys) > 1 and not keys.isdisjoint(scenarios)
    return is_near or keys.issuperset(scenarios)


def _as_name(key: object) -> object:
    return os.fspath(key) if isinstance(key, os.PathLike) else key


def _is_by_scenario(entrant: Any) -> bool:
    """Whether it is a mapping from scenarios to policies, alone or in a pair with an allocator."""
    return isinstance(entrant[0] if isinstance(entrant, tuple) and entrant else entrant, Mapping)


def _in_scenario(entrant: Any, name: str, scenarios: Sequence[str]) -> Any:
    if not _is_by_scenario(entrant):
        return entrant
    if isinstance(entrant, tuple):
        return _in_scenario(entrant[0], name, scenarios), *entrant[1:]
    policies = {_as_name(key): policy for key, policy in entrant.items()}
    if unknown := [key for key in policies if key not in (*scenarios, *NAMES)]:
        raise InputError(f"a policy is given for {unknown[0]!r}, which is not among {', '.join(scenarios)}")
    if missing := [scenario for scenario in scenarios if scenario not in policies]:
        raise InputError(f"a mapping has no policy for {', '.join(missing)}: add one, or choose `scenarios`")
    return policies[name]


def _as_one(entry: Sequence[Policy]) -> list[Policy]:
    """The policies of a mapping under one label, which no command can spell."""
    label = entry[0].label if len({policy.label for policy in entry}) == 1 else PER_SCENARIO
    return [dataclasses.replace(policy, label=label, text="<model for each scenario>") for policy in entry]


def _is_rule(entry: Sequence[Policy]) -> bool:
    return all(policy.text.partition("@")[0] in RULES and not policy.runs_users_code for policy in entry)


def _allocated(policy: Policy, common: Any, loaded: UserFiles) -> Policy:
    if common is None:
        return with_usual_allocator(policy, BEST_ALLOCATOR, loaded)
    if policy.allocator not in (None, parse_allocator(common, loaded)[0]):
        raise InputError(f"--allocator puts every policy on one, but {policy.label} names another")
    return with_usual_allocator(policy, common, loaded)


def _check_alike(entry: Sequence[Policy], scenarios: Sequence[str]) -> None:
    """One score needs one allocator, and as many training runs everywhere."""
    first = entry[0]
    for name, policy in zip(scenarios, entry, strict=True):
        if policy.allocator_name != first.allocator_name:
            raise InputError(
                f"{first.label} has the allocator {first.allocator_name} in {scenarios[0]} and "
                f"{policy.allocator_name} in {name}: an entry has one"
            )
        if (len(policy.deciders), not policy.to_learn) != (len(first.deciders), not first.to_learn):
            raise InputError(f"{first.label} needs as many training runs in {name} as in {scenarios[0]}")


def _named_with_allocator(policy: Policy) -> Policy:
    ending = f"@{policy.allocator_name}"
    is_named = re.search(rf"{re.escape(ending)}( \(\d+\))?$", policy.label)
    return policy if is_named else dataclasses.replace(policy, label=policy.label + ending)
