"""Which of `assign`'s settings go together, and the command that repeats them."""

import math
import os
from dataclasses import replace
from typing import Any

import numpy as np

from offramp.errors import InputError
from offramp.readers.tables.naming import entries_of
from offramp.studies.results.rerun import Rerun
from offramp.studies.shares import as_share, share_of

MAX_MOVE_COST = 1e12
MAX_GROWTH = 100
MODEL = ("memory", "money_weight", "time_weight", "idle_servers", "on_time", "growth", "months")
TABLES_ONLY = (*MODEL, "survive", "links", "runtimes", "without", "device_columns", "server_columns")
SOLVERS_TAKING = {"particles": ("random", "pso", "apso", "apso-sac"), "controller": ("apso-sac",)}
FILES = ("devices", "servers", "links", "runtimes", "plan", "gap", "cflp", "previous", "controller")


def _flag(name: str) -> str:
    return "--from" if name == "previous" else f"--{name.replace('_', '-')}"


def given_in(arguments: dict[str, Any]) -> dict[str, Any]:
    """The arguments that are set, checked and each in one form."""
    given = {name: value for name, value in arguments.items() if value is not None and value is not False}
    if (without := given.get("without")) is not None:
        given["without"] = [without] if isinstance(without, str | int) else list(without)
    if "on_time" in given:
        given["on_time"] = share_of(given["on_time"], "--on-time", 0.99)
    if "growth" in given:
        given["growth"] = _growth_of(given["growth"])
    if given.get("survive") is True:
        given["survive"] = 1
    _check(given)
    return given


def _growth_of(given: float | str) -> float:
    """A growth as a share. Above 1 it needs its % sign, since 30 could mean 30 %."""
    text = str(given).strip()
    if not 0 <= (growth := as_share(text)) <= (MAX_GROWTH if text.endswith("%") else 1):
        raise InputError(
            f"--growth {text}: must be a percentage from 0% to {MAX_GROWTH:,.0%}, such as 30%, "
            "or a share up to 1"
        )
    return growth


def _check(given: dict[str, Any]) -> None:
    """Refuse a setting that is out of range, or that would have no effect."""
    if sum(name in given for name in ("devices", "gap", "cflp")) != 1 or (
        "servers" in given and "devices" not in given
    ):
        raise InputError(
            "give a devices table and a servers table, or one workbook, or --gap FILE, or --cflp FILE"
        )
    if "servers" not in given and not isinstance(given.get("devices", ""), str | os.PathLike):
        raise InputError("give the servers too: only a workbook holds both tables")
    for name in given:
        if name in TABLES_ONLY and "devices" not in given:
            raise InputError(f"{_flag(name)} applies only to tables, without --gap or --cflp")
        if name in ("problem", "maximise") and "gap" not in given:
            raise InputError(f"{_flag(name)} applies only with --gap")
    if given.get("survive", 0) not in (0, 1):
        raise InputError(
            f"--survive takes 1, for the failure of any one server, or 0; not {given['survive']}"
        )
    if "move_cost" in given and "previous" not in given:
        raise InputError("--move-cost needs --from, the assignment that devices would move from")
    for name, solvers in SOLVERS_TAKING.items():
        if name in given and given["solver"] not in solvers:
            raise InputError(f"{_flag(name)} applies only to --solver {', '.join(solvers)}")
    for name, least in (("iterations", 1), ("particles", 1), ("seed", 0)):
        if not (isinstance(value := given.get(name, least), int | np.integer) and least <= value < 2**32):
            raise InputError(f"{_flag(name)} must be a whole number from {least} to {2**32 - 1}, not {value}")
    if not 0 < given.get("time_limit", 1) < math.inf:
        raise InputError(f"--time-limit must be a number of seconds above 0, not {given['time_limit']}")
    if not 0 < given.get("months", 1) < math.inf:
        raise InputError(f"--months must be a number above 0, not {given['months']}")
    if not 0 <= given.get("move_cost", 0) <= MAX_MOVE_COST:
        raise InputError(f"--move-cost must be from 0 to {MAX_MOVE_COST:g}, not {given['move_cost']}")


def rerun_of(command: str, given: dict[str, Any]) -> Rerun:
    tables: dict[str, Any] = {name: given[name] for name in ("devices", "servers") if name in given}
    flags = {
        "from" if name == "previous" else name: value for name, value in given.items() if name not in tables
    }
    flags |= {
        name: ",".join(entries_of(flags[name]))
        for name in ("device_columns", "server_columns")
        if name in flags
    }
    if flags.get("growth", 0) > 1:
        flags["growth"] = f"{100 * flags['growth']:.12g}%"
    rerun = Rerun.of(command, tables, flags, inputs=[given.get(name) for name in FILES])
    # Settings are recorded by their keywords.
    return replace(
        rerun,
        settings={"previous" if name == "from" else name: value for name, value in rerun.settings.items()},
    )
