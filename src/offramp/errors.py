"""The two ways in which a command fails without being at fault."""

import importlib
from types import ModuleType


class InputError(ValueError):
    """Bad input. The message names the file, the place and the cause; the command exits with 2."""


class NoAnswerError(RuntimeError):
    """Sound input that has no valid answer. The message gives the reason; the command exits with 3."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra installs it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f"this needs the '{extra}' extra: run pip install '.[{extra}]' in Offramp's folder"
        ) from error
