"""Users' own Python policies and allocators: what they are given, and calling them."""

import random
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offramp.errors import InputError
from offramp.vehicular.deciding.features import COLUMNS, LABELS, OWN_WIDTH, TARGET_FEATURES, TARGET_WIDTH
from offramp.vehicular.episodes.actions import target_names
from offramp.vehicular.system.system import System

_PLACES = {name: place for place, name in enumerate(COLUMNS)} | {"class": COLUMNS.index("task_class")}
_KINDS: dict[str, type] = dict.fromkeys((*LABELS, "class"), np.int64) | {"target_allowed": bool}
MAX_QUOTED = 400  # characters of Numba's message, which goes on into its own workings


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
    """The name of a policy or an allocator, given by name or as a function."""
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
    """An answer as an array, which is of objects where NumPy can make no other."""
    try:
        return np.asarray(answer)
    except (ValueError, TypeError, RuntimeError):
        return np.array(repr(answer), object)
