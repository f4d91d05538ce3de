"""Users' own Python policies and allocators: what they are given, calling them, and reading their answers."""

import random
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offramp.errors import InputError
from offramp.structs.block import Block
from offramp.vehicular.deciding.features import COLUMNS, LABELS, OWN_WIDTH, TARGET_FEATURES, TARGET_WIDTH
from offramp.vehicular.episodes.actions import target_names
from offramp.vehicular.simulation.state import DROP, LOCAL
from offramp.vehicular.system.system import System

_PLACES = {name: place for place, name in enumerate(COLUMNS)} | {"class": COLUMNS.index("task_class")}
_KINDS: dict[str, type] = dict.fromkeys((*LABELS, "class"), np.int64) | {"target_allowed": bool}
_ANSWERS = ("target", "fraction", "power_dbm", "cpu_ghz", "share")
MAX_QUOTED = 400  # characters of Numba's message, which goes on into its own workings
_SUM_SLACK = 1e-5  # of fractions, after a way through float32


class WaitingTasks(Mapping[str, NDArray[Any]]):
    """The tasks to be decided: an array for each feature's name, with one element or one row a task."""

    __slots__ = ("_layout", "_rows")

    def __init__(self, rows: NDArray[np.float64], layout: "Layout") -> None:
        self._rows, self._layout = rows, layout

    @property
    def target_names(self) -> Mapping[int, str]:
        """The targets on offer, by number."""
        return self._layout.target_names

    def __getitem__(self, name: str) -> NDArray[Any]:
        if name in self._layout.own_names:
            return self._layout.own.read(name, self["task"], self["vehicle"])
        column = self._rows[self._layout.places[name]]
        return column.astype(_KINDS[name]) if name in _KINDS else column

    def __iter__(self) -> Iterator[str]:
        return iter(self._layout.listed)

    def __len__(self) -> int:
        return len(self._layout.listed)

    def __repr__(self) -> str:
        return repr(dict(self))


class Layout:
    def __init__(self, system: System) -> None:
        """The targets' features are always there. As no data frame holds them, listing them is a choice."""
        own, end = system.own_columns, OWN_WIDTH + system.target_count * TARGET_WIDTH
        by_target = {
            name: slice(OWN_WIDTH + place, end, TARGET_WIDTH) for place, name in enumerate(TARGET_FEATURES)
        }
        self.places = {name: (slice(None), place) for name, place in (_PLACES | by_target).items()}
        self.own, self.own_names = own, own.names
        self.listed = (*COLUMNS, *own.names, *(TARGET_FEATURES if system.has_freedoms else ()))
        self.target_names = target_names(system.physics[0])


def name_of(given: object) -> str:
    """Of a policy or an allocator, given by name or as a function."""
    return given if isinstance(given, str) else getattr(given, "__name__", type(given).__name__)


def failure(who: str, error: BaseException, given: object = None) -> InputError:
    """One message for an exception in a user's code, with the line that raised it and what it was given."""
    ours = str(Path(__file__).parents[1])
    frames = [
        frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(ours)
    ]
    theirs = [frame for frame in frames if frame.filename == frames[0].filename]
    place = f" at {Path(theirs[-1].filename).name}, line {theirs[-1].lineno}" if theirs else ""
    hint = ""
    if isinstance(error, KeyError) and isinstance(given, WaitingTasks):
        hint = f"; the features are {', '.join(dict.fromkeys((*given, *TARGET_FEATURES)))}"
    elif isinstance(error, KeyError) and isinstance(given, Mapping):
        hint = f"; it gets {', '.join(given)}"
    return InputError(f"{who} raised {type(error).__name__}{place}: {error}{hint}")


def numbas_words(error: Exception) -> str:
    """Why a user's function does not compile."""
    return " ".join(str(error).partition("During:")[0].split())[:MAX_QUOTED]


def call(role: str, function: Callable[..., Any], argument: object) -> Any:
    try:
        return function(argument)
    except (Exception, SystemExit) as error:
        raise failure(f"{role} {name_of(function)}", error, argument) from error


@contextmanager
def seeded_globals(seed: int) -> Iterator[None]:
    """So that a policy that draws from `np.random` or `random` repeats, in any process."""
    numpy_state, python_state = np.random.get_state(), random.getstate()  # noqa: NPY002
    np.random.seed(divmod(seed, 2**32))  # noqa: NPY002
    random.seed(seed)
    try:
        yield
    finally:
        np.random.set_state(numpy_state)  # noqa: NPY002
        random.setstate(python_state)


def as_array(answer: Any) -> NDArray[Any]:
    """One of objects where NumPy can make none."""
    try:
        return np.asarray(answer)
    except (ValueError, TypeError, RuntimeError):
        return np.array(repr(answer), object)


def write_actions(who: str, answer: Any, actions: NDArray[Any]) -> None:
    """An array of targets, or a mapping of arrays. The simulation checks the values."""
    parts = answer if isinstance(answer, Mapping) else {"target": answer}
    if "target" not in parts or not set(parts).issubset(_ANSWERS):
        raise InputError(
            f"{who} returned the keys {', '.join(map(repr, parts))}: it must give 'target', "
            "and may give 'fraction', 'power_dbm', 'cpu_ghz' and 'share'; 'fractions' replaces the first two"
        )
    actions["fraction"], actions["power_dbm"], actions["has_fractions"] = 1.0, np.inf, False
    actions["cpu_ghz"] = actions["share"] = 0.0
    for name, given in parts.items():
        values, count = as_array(given), len(actions)
        is_for_all = parts is answer and values.shape == ()
        if not (values.shape == (count,) or is_for_all):
            got = f"shape {values.shape}" if values.ndim else repr(values.item())
            raise InputError(
                f"{who} returned {got} for {count} tasks: it must return an array of shape ({count},)"
            )
        if values.dtype.kind not in "biuf" and not all(isinstance(value, Real) for value in values.flat):
            what = "action" if name == "target" else name
            raise InputError(f"{who} returned the {what} {values.ravel().tolist()[0]!r}: it must be a number")
        actions[name] = values
        if name == "power_dbm" and np.inf in actions[name]:
            raise InputError(f"{who} returned the power_dbm inf: leave it out for the vehicle's most")


def write_answer(who: str, answer: Any, state: Block, count: int, target_count: int) -> None:
    """As `write_actions` for the `count` waiting tasks, but `fractions` may give a share for each target."""
    actions = state["actions"][:count]
    if not (isinstance(answer, Mapping) and "fractions" in answer):
        write_actions(who, answer, actions)
        return
    if replaced := [name for name in ("target", "fraction") if name in answer]:
        raise InputError(
            f"{who} returned both 'fractions' and {replaced[0]!r}, which it replaces: remove one"
        )
    physics = state["physics"][0]
    if not physics["offers_split"]:
        raise InputError(f"{who} returned fractions: splitting a task needs offload.split = true")
    given = as_array(answer["fractions"])
    if given.shape not in ((count, target_count), (target_count,)) or given.dtype.kind not in "biuf":
        got = f"of shape {given.shape}" if given.dtype.kind in "biuf" else "that are not an array of numbers"
        raise InputError(
            f"{who} returned fractions {got} for {count} tasks: "
            f"they must have the shape ({count}, {target_count}), as target_allowed has"
        )
    given = np.broadcast_to(given, (count, target_count))
    shares = checked_shares(f"{who} returned", given, range(target_count), target_names(physics))
    is_part = state["arrivals"]["part"][actions["arrival"]] >= 0
    if (np.count_nonzero(shares[is_part], axis=1) > 1).any():
        raise InputError(f"{who} returned fractions that split a part of a graph: give it one target")
    target, fraction, is_spread = as_one_target(shares)
    others = {name: given for name, given in answer.items() if name != "fractions"}
    write_actions(who, {"target": target, "fraction": fraction} | others, actions)
    actions["has_fractions"] = is_spread
    rows = state["fractions"].reshape(len(state["actions"]), -1)[:count]
    rows[:, :target_count], rows[:, target_count:] = shares, 0


def as_one_target(shares: NDArray[np.float64]) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """For each row: the column of the largest share that is sent, all that is sent, and if several are."""
    away = shares[:, LOCAL + 1 :]
    largest = np.where(away.any(axis=1), LOCAL + 1 + away.argmax(axis=1), LOCAL)
    return largest, 1 - shares[:, LOCAL], np.count_nonzero(away, axis=1) > 1


def checked_shares(
    lead: str, given: NDArray[Any], targets: Sequence[int], names: Mapping[int, str]
) -> NDArray[np.float64]:
    """Rows of fractions, with a column for each of `targets`. `names` has the targets that are offered."""
    shares = given.astype(float)
    sums = shares.sum(axis=1, keepdims=True)
    is_withheld = np.array([target not in names for target in targets])
    offered = ", ".join(f"{number} ({name})" for number, name in names.items())
    for is_wrong, rule in (
        (~(shares >= 0), "each must be from 0 to 1"),
        (abs(sums - 1) > _SUM_SLACK, "they must add up to 1, with the local share first"),
        ((shares > 0) & is_withheld, f"the targets offered are {offered}"),
        ((shares > 0) & (shares < sums) & np.equal(targets, DROP), "a task is given up whole or not at all"),
    ):
        if is_wrong.any():
            raise InputError(f"{lead} the fractions {shares[is_wrong.any(axis=1)][0].tolist()}: {rule}")
    return shares / sums
