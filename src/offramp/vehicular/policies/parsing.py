"""From what a user writes for a policy to who decides and who allocates."""

import dataclasses
import difflib
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from offramp.errors import InputError
from offramp.learning.model import Model
from offramp.vehicular.deciding.rules import RULES
from offramp.vehicular.episodes import user_code
from offramp.vehicular.episodes.moves import meaning_of
from offramp.vehicular.episodes.own_allocator import Allocator
from offramp.vehicular.policies.curves import curves_of
from offramp.vehicular.policies.learned import LEARNED, is_learner, observation_of
from offramp.vehicular.policies.user_files import UserFiles
from offramp.vehicular.simulation.allocators import ALLOCATORS

DEFAULT_POLICIES = (
    "local",
    "edge",
    "cloud",
    "random",
    "greedy",
    "sq-ddto",
    "marginal",
    "marginal@srpt",
    "marginal@index",
)
_PYTHON_CODE = re.compile(r"(.+\.py):(\w+)")
_NOT_IN_LABELS = re.compile(r"[,=/\\]")

Decider = str | Model | Callable[..., Any]  # a rule's name, a trained model or a user's function


@dataclass(frozen=True)
class Policy:
    """Who decides and who allocates, under the label that results give them."""

    label: str
    deciders: tuple[Decider, ...]  # several are training runs of one policy
    allocator: Allocator | None = None  # None follows the scenario
    files: tuple[Path, ...] = ()
    text: str = "<model>"  # as a command names it, with a stand-in for what only Python can hold
    allocator_name: str = ""  # as it was given

    def train_seed(self, number: int) -> int | None:
        """The training run that a decider stands for; None for a rule."""
        return number if len(self.deciders) > 1 or isinstance(self.deciders[number], Model) else None

    @property
    def to_learn(self) -> str | None:
        """The name of a learned policy that has yet to be trained."""
        decider = next(iter(self.deciders), None)  # none are left if every training run failed
        return decider if isinstance(decider, str) and is_learner(decider) else None

    @property
    def runs_users_code(self) -> bool:
        return any(map(callable, (*self.deciders, self.allocator)))


def parse_policies(given: Any, loaded: UserFiles | None = None) -> list[Policy]:
    """The policies in a comma-separated string, a list, or a mapping from labels. None gives the defaults.

    Parts that are parsed with the same `loaded` share their files' state.
    """
    loaded = loaded or UserFiles()
    if given is None:
        given = DEFAULT_POLICIES
    if isinstance(given, str):
        given = list(dict.fromkeys(text.strip() for text in given.split(",") if text.strip()))
    if isinstance(given, Mapping):
        policies = [
            dataclasses.replace(parse_policy(one, loaded), label=str(label)) for label, one in given.items()
        ]
    else:
        policies = [
            _with_any_label(one, loaded) for one in (given if isinstance(given, Iterable) else [given])
        ]
    if not policies:
        raise InputError("--policies: name at least one policy")
    return with_unique_labels(policies)


def with_unique_labels(policies: Iterable[Policy]) -> list[Policy]:
    """The policies, with a number after each label that is already taken."""
    unique: dict[str, Policy] = {}
    for policy in policies:
        label, number = policy.label, 1
        while label in unique:
            label = f"{policy.label} ({(number := number + 1)})"
        unique[label] = dataclasses.replace(policy, label=label)
    return list(unique.values())


def spelled(policies: Sequence[Policy]) -> str:
    """What `parse_policies` reads as the same policies."""
    words = []
    for policy in policies:
        text = "<file whose path has no comma>" if "," in policy.text else policy.text
        words.append(
            text if policy.label == policy.text else f"{_NOT_IN_LABELS.sub('_', policy.label)}={text}"
        )
    return ",".join(words)


def _with_any_label(given: Any, loaded: UserFiles) -> Policy:
    """A policy, with any label that stands before it as in LABEL=POLICY. A path may hold the sign too."""
    if not isinstance(given, str) or "=" not in given or _has_path_with_sign(given):
        return parse_policy(given, loaded)
    label, _, text = given.partition("=")
    if sign := _NOT_IN_LABELS.search(label):
        raise InputError(
            f"policy {given!r}: the label {label.strip()!r} may not hold '{sign[0]}', "
            "and no file has the whole name"
        )
    policy = parse_policy(text, loaded)
    return dataclasses.replace(policy, label=label.strip() or policy.label)


def _has_path_with_sign(text: str) -> bool:
    """Whether its first = lies in the name of a file or folder that exists."""
    sign = text.index("=")
    starts = [0, *(joint.end() for joint in re.finditer("[@+]", text[:sign]))]
    ends = [*(end.start() for end in re.finditer(r"[@+:/\\]", text) if end.start() > sign), len(text)]
    return any(os.path.lexists(text[start:end]) for start in starts for end in ends)


def parse_policy(given: Any, loaded: UserFiles | None = None) -> Policy:
    """One policy: a name, model or function; a list of models or functions; or such with an allocator."""
    loaded = loaded or UserFiles()
    if isinstance(given, str | os.PathLike):
        text = os.fspath(given).strip()
        return dataclasses.replace(_from_text(text, loaded), text=text)
    if isinstance(given, Model):
        return Policy(meaning_of(given).policy, (given,))
    if isinstance(getattr(given, "model", None), Model) and not callable(given):  # what `train` returns
        return parse_policy(given.model)
    if isinstance(given, type):
        return parse_policy(given())
    if callable(given):
        return _users(user_code.name_of(given), given)
    if isinstance(given, tuple) and len(given) == 2:
        return _with_allocator(parse_policy(given[0], loaded), given[1], loaded)
    if isinstance(given, Mapping):
        raise InputError("a mapping from scenarios to policies is for `benchmark`: give one policy here")
    if isinstance(given, list) and given:
        return _joined([parse_policy(one, loaded) for one in given])
    raise InputError(f"{given!r} is not a policy: give a name, a model or a function")


def _from_text(text: str, loaded: UserFiles) -> Policy:
    head, at, allocator = text.rpartition("@")
    code = _PYTHON_CODE.fullmatch(text)
    if at and not Path(code[1] if code else text).exists():
        return _with_allocator(_from_text(head, loaded), allocator, loaded)
    if text in RULES:
        return Policy(text, (text,))
    if is_learner(text):
        observation_of(text)  # refuses one that it cannot have
        return Policy(text, (text,))
    if code and (Path(code[1]).exists() or "+" not in text):
        return _users(text, loaded.function(Path(code[1]), code[2]), Path(code[1]))
    path = Path(text)
    if path.suffix == ".py":
        raise InputError(f"{text}: say which function to use, as {text}:my_policy")
    if path.is_file():
        meaning_of(model := Model.load(path), text)  # refuses one that is no offloading policy
        return Policy(text, (model,), files=(path,))
    if text and (models := sorted(path.glob("*.safetensors"))):
        return dataclasses.replace(_joined(list(map(parse_policy, models))), label=text)
    if "+" in text:
        return dataclasses.replace(_joined([_from_text(one, loaded) for one in text.split("+")]), label=text)
    names = [*RULES, *LEARNED]
    close = difflib.get_close_matches(text.lower(), names, n=1)
    hint = f"did you mean {close[0]}?" if close else f"the names are {', '.join(names)}"
    raise InputError(f"policy {text!r}: no such file" if path.suffix else f"unknown policy {text!r}; {hint}")


def parse_allocator(given: Any, loaded: UserFiles | None = None) -> tuple[Allocator, tuple[Path, ...]]:
    """An allocator from a name, `file.py:function` or a function; and any file that it came from."""
    if isinstance(given, str) and (code := _PYTHON_CODE.fullmatch(given)):
        return (loaded or UserFiles()).function(Path(code[1]), code[2]), (Path(code[1]),)
    if isinstance(given, type):
        return given(), ()
    if not (callable(given) or (isinstance(given, str) and given in ALLOCATORS)):
        raise InputError(f"unknown allocator {given!r}: use {', '.join(ALLOCATORS)} or file.py:function")
    return given, ()


def with_usual_allocator(policy: Policy, given: Any, loaded: UserFiles) -> Policy:
    """The policy under the `given` allocator, unless that is None or it names its own. Its label stays."""
    if given is None:
        return policy
    allocated = dataclasses.replace(_with_allocator(policy, given, loaded), label=policy.label)
    return allocated if policy.allocator is None else policy


def as_spelled(given: Any) -> str:
    """An allocator or another part, as a command names it."""
    return given if isinstance(given, str) else _stand_in(given)


def _with_allocator(policy: Policy, given: Any, loaded: UserFiles) -> Policy:
    allocator, files = parse_allocator(given, loaded)
    name = user_code.name_of(given)
    text = f"{policy.text}@{as_spelled(given)}"
    return Policy(f"{policy.label}@{name}", policy.deciders, allocator, (*policy.files, *files), text, name)


def _users(label: str, function: Callable[..., Any], *files: Path) -> Policy:
    curves_of(function)  # refuses faulty ones before any work is done
    return Policy(label, (function,), files=files, text=_stand_in(function))


def _stand_in(function: Callable[..., Any]) -> str:
    return f"<function {re.sub(r'[^A-Za-z0-9_]', '', user_code.name_of(function))}>"


def _joined(parts: list[Policy]) -> Policy:
    deciders = tuple(decider for part in parts for decider in part.deciders)
    label = "+".join(dict.fromkeys(part.label for part in parts))
    if any(isinstance(decider, str) for decider in deciders) or any(part.allocator for part in parts):
        raise InputError(
            f"{label}: only models or your own agents can be joined as one policy, "
            "with one @allocator at the end"
        )
    files = tuple(file for part in parts for file in part.files)
    return Policy(label, deciders, files=files, text="+".join(part.text for part in parts))
