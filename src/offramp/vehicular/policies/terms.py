"""Whether the policies of a comparison may see and do the same."""

from collections.abc import Sequence

from offramp.learning.model import Model
from offramp.vehicular.deciding.features import FEATURES
from offramp.vehicular.deciding.network import SUGGESTED
from offramp.vehicular.deciding.rules import RULES
from offramp.vehicular.episodes.actions import target_names
from offramp.vehicular.episodes.moves import Meaning, Move, meaning_of, offered_moves, offered_reals
from offramp.vehicular.policies.parsing import Decider, Policy
from offramp.vehicular.simulation.state import DROP, LOCAL, RSU
from offramp.vehicular.system.system import System

_SIGHTS = {
    "paper": "only the paper's features",
    "extended": "the extended features",
    "outcomes": "only the task and past outcomes",
}


def unequal_terms(policies: Sequence[Policy], system: System) -> str | None:
    """One sentence on where the policies differ in what they may see or do; None where they do not."""
    return as_sentence(found) if (found := differences(policies, system)) else None


def as_sentence(found: Sequence[str]) -> str:
    return f"The terms differ: {'; '.join(found)}."


def differences(policies: Sequence[Policy], system: System) -> list[str]:
    """In sight, in actions, and in the use of a cloud that is not offered.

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
    ]
    in_cloud = [label for label, decider in deciders if isinstance(decider, str) and decider == "cloud"]
    if 0 < len(in_cloud) < len(deciders) and not system.scenario.cloud.offered:
        found.append([f"the cloud is open only to {_listed(in_cloud)}, unless cloud.offered is set"])
    return ["; ".join(clauses) for clauses in found if clauses]


def _sight(decider: Decider) -> str:
    if isinstance(decider, str):
        return _SIGHTS[RULES[decider].sees]
    if isinstance(decider, Model):
        is_papers = set(decider.features) <= set(FEATURES) and not decider.masked
    else:
        is_papers = getattr(decider, "observed_features", None) == FEATURES  # an environment's `as_policy`
    return _SIGHTS["paper" if is_papers else "extended"]


def _actions(decider: Decider, system: System) -> Meaning:
    targets = target_names(system.physics[0])
    if isinstance(decider, Model):
        return meaning_of(decider)
    if isinstance(decider, str) and RULES[decider].does != "all offered":
        return Meaning(moves=(Move(LOCAL), Move(RSU)))
    if decider == "bandit":
        return Meaning(moves=tuple(offered_moves(system)))
    return Meaning(moves=tuple(map(Move, targets)), reals=offered_reals(system))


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
    if set(offered) - targets:
        limits.append(f"only {_listed([name for target, name in offered.items() if target in targets])}")
    if fixed := [name for name, count in tried.items() if count <= 1]:
        limits.append(f"no choice of {' or '.join(fixed)}")
    if gridded := [name for name, count in tried.items() if count > 1]:
        limits.append(f"{_listed(gridded)} only on a grid")
    return ", with ".join(limits) or "every action"


def _clauses(terms: Sequence[tuple[str, str]], singular: str, plural: str) -> list[str]:
    groups: dict[str, list[str]] = {}
    for label, term in dict.fromkeys(terms):
        groups.setdefault(term, []).append(label)
    if len(groups) < 2:
        return []
    return [
        f"{_listed(labels)} {plural if len(labels) > 1 else singular} {term}"
        for term, labels in groups.items()
    ]


def _listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
