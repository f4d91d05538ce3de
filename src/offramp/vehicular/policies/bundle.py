"""All that a run is given. What is a user's code is copied as one, so that no run sees what another did."""

import functools
import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from offramp.errors import InputError, tell
from offramp.learning.model import Model
from offramp.storage import digest
from offramp.vehicular.episodes.own_allocator import Allocator
from offramp.vehicular.episodes.user_code import name_of
from offramp.vehicular.policies.copying import code_digest, pickled
from offramp.vehicular.policies.evaluation import Kept, OwnFunctions, simulate
from offramp.vehicular.policies.parsing import Decider
from offramp.vehicular.policies.watching import Arrays
from offramp.vehicular.system.system import System, Window


class Parts(NamedTuple):
    """What a run is given: each a built-in name, a model or a user's code. A new kind is one more field."""

    decider: Decider
    allocator: Allocator
    cost: Any = None
    channel: Any = None
    metrics: Any = None  # a user's functions, by name

    @property
    def users(self) -> dict[str, Any]:
        """The parts that are a user's code, by field."""
        return {name: part for name, part in self._asdict().items() if _functions_of(part)}

    @property
    def functions(self) -> list[Any]:
        """All the user's functions among the parts."""
        return [function for part in self for function in _functions_of(part)]

    def simulate(
        self, system: System, seed: int, window: Window | None = None, kept: Kept | None = None
    ) -> Arrays:
        """`simulate` with these parts."""
        own = OwnFunctions(self.cost, self.channel, self.metrics)
        return simulate(system, self.decider, self.allocator, seed, window, kept, own)


def _functions_of(part: Any) -> list[Any]:
    return [part] if callable(part) else list(part.values()) if isinstance(part, dict) else []


class Bundle:
    """Parts as they are now. In a copy they share with each other what they shared, and nothing else."""

    def __init__(self, parts: Parts) -> None:
        self._parts, self._obstacle, self.is_users = parts, "", bool(parts.users)
        self._code: Any = None  # as an array, since a large one is then sent to workers only once
        if users := parts.users:
            try:
                pickle.loads(code := pickled(users, parts.functions))
            except Exception as error:  # it holds a lock or an open file, say
                self._obstacle = str(error)
                names = " with ".join(map(name_of, parts.functions))
                tell(f"{names} cannot be copied, so each run starts from the last one's state: {error}")
            else:
                self._code = np.frombuffer(code, np.uint8)

    def __getstate__(self) -> dict[str, Any]:
        if self._obstacle:
            raise TypeError(self._obstacle)
        return {"_parts": self._parts._replace(**dict.fromkeys(self._parts.users, "")), "_code": self._code}

    def copy(self) -> Parts:
        """The parts for one run."""
        if self._code is None:
            return self._parts
        try:
            return self._parts._replace(**pickle.loads(self._code.data))
        except ImportError as error:
            raise InputError(f"every worker needs the packages that your code imports: {error}") from error

    def run(self, work: Callable[..., bytes], *arguments: Any) -> bytes:
        """A job's function: `work` gets a copy, and then the arguments."""
        return work(self.copy(), *arguments)

    @functools.cached_property
    def key(self) -> str | None:
        """A name for what the parts do. None unless a user's code lists all that it loads, in `files`."""
        users = self._parts.functions
        built_in = [_built_in_key(part) for part in self._parts]
        if not users:
            return str(built_in)
        if self._obstacle or any(getattr(part, "files", None) is None for part in users):
            return None
        files = [file for part in users for file in _files_of(part)]
        # One that is imported only during a run may be older in memory than on disk.
        imported = [sys.modules.get(file.stem) for file in files if file.suffix == ".py"]
        homes = [getattr(part, "__module__", "") for part in users]  # an installed one may be upgraded
        try:
            in_memory = code_digest((self._parts.users, imported), also=homes).encode()
        except Exception:
            return None
        return f"{built_in} {digest([in_memory, *(file.read_bytes() for file in files)])}"


def _built_in_key(part: Any) -> str:
    if isinstance(part, Model):
        return _model_digest(part)
    return "" if _functions_of(part) else str(part)


@functools.lru_cache(maxsize=256)
def _model_digest(model: Model) -> str:
    return digest([model.to_bytes()])


def _files_of(part: Any) -> list[Path]:
    """Its source, and those that it declares."""
    code = getattr(part, "__code__", None) or getattr(type(part).__call__, "__code__", None)
    source = Path(code.co_filename if code else "")
    files = [source] if source.is_file() else []
    for name in [part.files] if isinstance(part.files, str | Path) else part.files:
        # A relative name may be meant from the current folder or from the code's, so both count.
        if not (found := [path for path in (Path(name), source.parent / name) if path.is_file()]):
            raise InputError(f"{name_of(part)} declares the file {name}, which does not exist")
        files += found
    return files
