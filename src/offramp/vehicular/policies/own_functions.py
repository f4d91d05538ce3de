"""A user's cost, channel or metric, as it is given and as episodes that run side by side may share it."""

import dis
import inspect
import math
import re
from collections.abc import Callable
from numbers import Number
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from offramp.errors import InputError
from offramp.vehicular.policies.user_files import UserFiles


def parse_function(role: str, given: Any, loaded: UserFiles) -> Callable[..., Any] | None:
    """A user's function, from itself, an object, a class that needs no arguments, or FILE.py:NAME."""
    if isinstance(given, str) and (code := re.fullmatch(r"(.+\.py):(\w+)", given)):
        return loaded.function(Path(code[1]), code[2])
    function = given() if isinstance(given, type) else given
    if function is not None and not callable(function):
        raise InputError(f"{role} {given!r}: give a function, or name one as file.py:function")
    return function


def keeps_no_state(function: Any) -> bool:
    """Whether it is sure to be a formula: a function that reads only its argument, constants and NumPy."""
    function = getattr(function, "py_func", function)
    if not isinstance(function, FunctionType) or vars(function) or function.__kwdefaults__:
        return False
    code, found = function.__code__, inspect.getclosurevars(function)
    read = *found.nonlocals.values(), *found.globals.values(), *(function.__defaults__ or ())
    return (
        all(value is np or value is math or isinstance(value, Number | str | np.ufunc) for value in read)
        and not any(isinstance(constant, CodeType) for constant in code.co_consts)
        and not any(step.opname in ("STORE_GLOBAL", "STORE_DEREF") for step in dis.get_instructions(code))
    )
