"""A user's code as it is in memory, state included, as bytes that load as a copy in any process."""

import inspect
import io
import marshal
import random
import re
import sys
import sysconfig
from collections.abc import Callable, Collection, Mapping
from functools import lru_cache
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
import numba
import numpy as np
from numba.extending import is_jitted

from offramp.storage import digest

_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_CACHED = type(lru_cache(int))
_MODULE_DETAILS = ("__name__", "__package__", "__path__", "__file__")


def pickled(parts: Mapping[str, Any], functions: Collection[Any]) -> bytes:
    """The parts with the user's own modules, which a worker may lack or find edited."""
    return _Pickler(functions).dumps(parts)


def code_digest(value: object, also: Collection[str] = ()) -> str:
    """A name for its code and state in memory. The modules in `also` count as the user's."""
    return digest([_Pickler((), also, is_for_key=True).dumps(value)])


class _Pickler(cloudpickle.Pickler):
    """cloudpickle, corrected where a copy would share with the original, or split what was one."""

    def __init__(
        self, parts: Collection[Any], also: Collection[str] = (), *, is_for_key: bool = False
    ) -> None:
        self._file = io.BytesIO()
        super().__init__(self._file)
        self._parts, self._also, self._is_for_key = parts, also, is_for_key
        self._registered: list[ModuleType] = []
        self._jitted: set[int] = set()
        self._modules: dict[int, _Call] = {}  # by the id of their globals

    def dumps(self, value: object) -> bytes:
        try:
            self.dump(value)
        finally:
            for module in self._registered:
                cloudpickle.unregister_pickle_by_value(module)
        return self._file.getvalue()

    def reducer_override(self, part: Any) -> Any:
        for module in (random, np.random):  # each run seeds these, so a copy must not have its own
            if part is _global_generator(module):
                return _global_generator, (module,)
        if isinstance(part, CodeType) and not self._is_for_key:
            return marshal.loads, (marshal.dumps(part),)  # with its file's name, for errors and debuggers
        if isinstance(part, ModuleType) and part.__name__ != "__main__" and self._is_own(part.__name__):
            state = {name: value for name, value in vars(part).items() if name != "__builtins__"}
            return _same, (self._module(vars(part)),), state
        if isinstance(part, _CACHED) and self._is_own(part.__module__):
            return _cached, (part.__wrapped__, part.cache_parameters())  # or only its name would go
        if is_jitted(part) and self._is_own(part.py_func.__module__):
            return self._reduced_jitted(part)
        if isinstance(part, FunctionType | type):
            self._register(part.__module__)
        if isinstance(part, FunctionType):
            self._module(part.__globals__)
        reduced = super().reducer_override(part)
        if inspect.isclass(part) and reduced is not NotImplemented:
            # Given its random id, cloudpickle would load a class by overwriting the user's own.
            make, arguments, *state = reduced
            return make, tuple(None if _is_id(one) else one for one in arguments), *state
        return reduced

    def _module(self, namespace: dict[str, Any]) -> "_Call":
        """The copy of a module, whose attributes are its functions' globals, as in the original."""
        if id(namespace) not in self._modules:
            details = {name: namespace[name] for name in _MODULE_DETAILS if name in namespace}
            module = self._modules[id(namespace)] = _Call(_new_module, details)
            self.globals_ref[id(namespace)] = _Call(vars, module)
        return self._modules[id(namespace)]

    def _reduced_jitted(self, part: Any) -> Any:
        """A Numba function's recipe. Numba freezes globals, so a copy is compiled from their values now."""
        declared = () if part._can_compile else tuple(part.nopython_signatures)
        recipe = part.py_func, declared, part.targetoptions | {"locals": part.locals}
        usual = vars(numba.jit(part.py_func))
        own = {name: value for name, value in vars(part).items() if name not in usual and name[0] != "_"}
        is_part = any(part is one for one in self._parts)
        key = None if self._is_for_key else code_digest((recipe, list(own), is_part))
        if id(part) in self._jitted:  # met again among its own globals, which must load before it compiles
            recipe = part.py_func, (), recipe[-1]
        self._jitted.add(id(part))
        return _jitted, (key, is_part, *recipe), own | {"py_func": part.py_func}

    def _register(self, name: str) -> None:
        is_new = name in sys.modules and name not in cloudpickle.list_registry_pickle_by_value()
        if is_new and name != "__main__" and self._is_own(name) and sys.modules[name].__name__ == name:
            self._registered.append(sys.modules[name])
            cloudpickle.register_pickle_by_value(self._registered[-1])

    def _is_own(self, module_name: str) -> bool:
        """Whether a module is the user's, and not Offramp's, Python's or an installed one."""
        if module_name == "__main__" or module_name not in sys.modules:
            return True
        file = getattr(sys.modules[module_name], "__file__", None) or ""
        package = module_name.partition(".")[0]
        if not file.endswith(".py") or package == "offramp" or package in sys.stdlib_module_names:
            return False
        return module_name in self._also or not (file.startswith(_INSTALLED) or "-packages" in file)


class _Call:
    """A stand-in that loads as what a call returns."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self._reduced = function, arguments

    def __reduce__(self) -> Any:
        return self._reduced


def _new_module(details: dict[str, Any]) -> ModuleType:
    vars(module := ModuleType("")).update(details)
    return module


def _same(value: object) -> object:
    return value


def _global_generator(module: ModuleType) -> object:
    return module.random.__self__


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return lru_cache(**parameters)(function)


def _jitted(key: str, is_part: bool, function: Any, signatures: Any, options: dict[str, Any]) -> Any:
    """A loaded Numba function. Copies share machine code; a helper with none takes this copy's globals."""
    if function.__module__ not in sys.modules:
        function.__module__ = None  # or Numba cannot link a recursive call
    kept = _kept_under(key)
    if not (kept and (is_part or kept[0].signatures or kept[0].py_func is function)):
        kept[:] = [numba.jit(**options)(function)]
    if signatures and not kept[0].signatures:
        for signature in signatures:
            kept[0].compile(signature)
        kept[0].disable_compile()
    return kept[0]


@lru_cache(maxsize=1024)
def _kept_under(key: str) -> list[Any]:
    return []


def _is_id(argument: object) -> bool:
    return isinstance(argument, str) and re.fullmatch("[0-9a-f]{32}", argument) is not None
