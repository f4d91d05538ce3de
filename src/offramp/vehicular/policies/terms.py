"""Whether the policies of a comparison may see and do the same."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from offramp.learning.model import Model
from offramp.vehicular.deciding.features import FEATURES
from offramp.vehicular.deciding.network import SUGGESTED
from offramp.vehicular.deciding.rules import RULES
from offramp.vehicular.episodes.actions import target_names
from offramp.vehicular.episodes.moves import (
    Meaning,
    Move,
    meaning_of,
    offered_moves,
    offered_reals,
    offered_resources,
)
from offramp.vehicular.episodes.own_allocator import Allocator
from offramp.vehicular.episodes.user_code import name_of
from offramp.vehicular.policies.parsing import Decider, Policy
from offramp.vehicular.simulation.state import DROP, LOCAL, RSU
from offramp.vehicular.system.system import System

# Giving a task up is taken to explain a lead if it need save no more than so many of the rival's mean costs.
MOST_SAVED_COSTS = 100
_SIGHTS = {
    "paper": "only the paper's features",
    "extended": "the extended features",
    "raw": "the extended features without marginal's estimates",
    "outcomes": "only the task and past outcomes",
}


class GivingUp(NamedTuple):
    """Policies that gave tasks up by choosing a target out of reach, and cost less than one that may not."""

    shares: dict[str, float]  # of each one's tasks
    rivals: list[str]


def giving_up(
    policies: Sequence[Policy], system: System, costs: Mapping[str, float], shares: Mapping[str, float]
) -> GivingUp:
    """Who led by giving up, from each policy's cost and its share of tasks lost without coverage."""
    barred = [one.label for one in policies if all(_may_not_give_up(own, system) for own in one.deciders)]
    pairs = [
        (label, rival)
        for label, share in shares.items()
        for rival in barred
        if 0 < costs[rival] - costs[label] < MOST_SAVED_COSTS * share * costs[rival]
    ]
    return GivingUp(
        {label: shares[label] for label, _ in pairs}, list(dict.fromkeys(rival for _, rival in pairs))
    )


def _may_not_give_up(decider: Decider, system: System) -> bool:
    """Whether it chooses only among targets that can be reached, of which dropping is not one."""
    if isinstance(decider, str):
        is_masked = decider in RULES and (
            RULES[decider].does in ("all offered", "any place") or decider == "edge-in-range"
        )
    else:
        is_masked = isinstance(decider, Model) and decider.masked
    return is_masked and all(move.target != DROP for move in _actions(decider, system).moves)


def differences(policies: Sequence[Policy], system: System) -> list[str]:
    """How policies differ in features, actions, allocators, and the use of a cloud that is not offered.

    Blind rules, such as `local` and `edge`, are what their names say, and are left out of the first two.
    """
    deciders = [(policy.label, decider) for policy in policies for decider in policy.deciders]
    seeing = [
        (label, decider)
        for label, decider in deciders
        if not isinstance(decider, str) or (decider in RULES and RULES[decider].sees != "nothing")
    ]
    limits = [(label, _limits(_actions(decider, system), system)) for label, decider in seeing]
    found = [
        _clauses([(label, _sight(decider)) for label, decider in seeing], "sees", "see"),
        _clauses(limits, "has", "have"),
        _clauses(_allocators(policies, system), "has", "have"),
    ]
    in_cloud = [label for label, decider in deciders if isinstance(decider, str) and decider == "cloud"]
    if 0 < len(in_cloud) < len(deciders) and not system.scenario.cloud.offered:
        found.append([f"the cloud is open only to {listed(in_cloud)}, unless cloud.offered is set"])
    return ["; ".join(clauses) for clauses in found if clauses]


def _allocators(policies: Sequence[Policy], system: System) -> list[tuple[str, str]]:
    """Each policy's label and its allocator in words. Different functions of one name are numbered."""
    namesakes: dict[str, list[Allocator]] = {}
    terms = []
    for policy in policies:
        allocator = policy.allocator or system.scenario.allocator
        if allocator not in (known := namesakes.setdefault(name := name_of(allocator), [])):
            known.append(allocator)
        number = f" ({place + 1})" if (place := known.index(allocator)) else ""
        terms.append((policy.label, f"the allocator {name}{number}"))
    return terms


def _sight(decider: Decider) -> str:
    if isinstance(decider, str):
        return _SIGHTS[RULES[decider].sees]
    if isinstance(decider, Model):
        is_papers = set(decider.features) <= set(FEATURES) and not decider.masked
        if decider.masked and not any("marginal" in feature for feature in decider.features):
            return _SIGHTS["raw"]
    else:
        is_papers = getattr(decider, "observed_features", None) == FEATURES  # an environment's `as_policy`
    return _SIGHTS["paper" if is_papers else "extended"]


def _actions(decider: Decider, system: System) -> Meaning:
    targets = target_names(system.physics[0])
    if isinstance(decider, Model):
        return meaning_of(decider)
    if isinstance(decider, str) and RULES[decider].does == "any place":
        return Meaning(moves=tuple(Move(target) for target in targets if target != DROP))
    if isinstance(decider, str) and RULES[decider].does != "all offered":
        return Meaning(moves=(Move(LOCAL), Move(RSU)))
    if decider == "bandit":
        return Meaning(moves=tuple(offered_moves(system)))
    if known := getattr(decider, "known_targets", None):  # an environment's `as_policy`
        moves = tuple(Move(target) for target, name in targets.items() if name in known)
        return Meaning(moves=moves, reals=getattr(decider, "known_reals", ()))
    resources = () if isinstance(decider, str) else offered_resources(system)
    return Meaning(moves=tuple(map(Move, targets)), reals=(*offered_reals(system), *resources))


def _limits(meaning: Meaning, system: System) -> str:
    offered, targets = target_names(system.physics[0]), {move.target for move in meaning.moves}
    away = [move for move in meaning.moves if move.target not in (LOCAL, DROP)]
    values = {"fraction": {move.fraction for move in away}, "power": {move.back_off_db for move in away}}
    tried = {  # how many values each freedom has that is not continuous
        name: len(values[name])
        for name in offered_reals(system)
        if name not in meaning.reals and SUGGESTED not in values["fraction"]
    }
    limits = []
    if set(offered) - targets == {DROP} and len(targets) > 2:
        limits.append("every target but drop")
    elif set(offered) - targets:
        limits.append(f"only {listed([name for target, name in offered.items() if target in targets])}")
    fixed = [name for name, count in tried.items() if count <= 1]
    fixed += [name for name in offered_resources(system) if name not in meaning.reals]
    if fixed:
        limits.append(f"no choice of {' or '.join(fixed)}")
    if gridded := [name for name, count in tried.items() if count > 1]:
        limits.append(f"{listed(gridded)} only on a grid")
    return ", with ".join(limits) or "every action"


def _clauses(terms: Sequence[tuple[str, str]], singular: str, plural: str) -> list[str]:
    groups: dict[str, list[str]] = {}
    for label, term in dict.fromkeys(terms):
        groups.setdefault(term, []).append(label)
    if len(groups) < 2:
        return []
    return [
        f"{listed(labels)} {plural if len(labels) > 1 else singular} {term}"
        for term, labels in groups.items()
    ]


def listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
