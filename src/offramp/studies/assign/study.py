"""Assign devices to servers at least cost."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from offramp.assignment.model.factory import Memory
from offramp.assignment.solver import PLANT_SOLVERS, SolverSettings, solver_named
from offramp.errors import InputError
from offramp.readers.factory import read_assignment
from offramp.readers.source import Source, name_of
from offramp.readers.tables.naming import ColumnNames
from offramp.studies.assign import options
from offramp.studies.assign.case import Case
from offramp.studies.assign.copies import cheaper_with_copies
from offramp.studies.assign.previous import Previous
from offramp.studies.assign.reading import case_of
from offramp.studies.assign.report import AssignResult
from offramp.studies.assign.solving import Search, verifier_of


def assign(
    devices: "Source | None" = None,
    servers: "Source | None" = None,
    *,
    solver: str = "auto",
    memory: Memory | None = None,
    time_limit: float | None = None,
    iterations: int | None = None,
    seed: int = 0,
    previous: "Source | None" = None,
    move_cost: float | None = None,
    allow_unassigned: bool = False,
    on_time: float | str | None = None,
    growth: float | str | None = None,
    survive: int | None = None,
    without: str | Sequence[str] | None = None,
    links: "Source | None" = None,
    runtimes: "Source | None" = None,
    months: float | None = None,
    idle_servers: bool = False,
    money_weight: float | None = None,
    time_weight: float | None = None,
    particles: int | None = None,
    controller: str | Path | None = None,
    gap: str | Path | None = None,
    problem: int | None = None,
    maximise: bool = False,
    cflp: str | Path | None = None,
    device_columns: ColumnNames = None,
    server_columns: ColumnNames = None,
) -> AssignResult:
    """The cheapest valid plan, from two tables (paths or data frames), one workbook, or a benchmark file.

    The keywords are the flags of `offramp assign`, with `previous` for --from. Where there is no valid
    assignment the result's `status` and `reason` say so; only bad input raises.
    """
    given = options.given_in(locals())
    solver_named(solver)
    earlier = None if previous is None else read_assignment(previous)
    case = case_of(given, earlier)
    _refuse_what_cannot_be_honoured(case, given)
    before = None
    if previous is not None and earlier is not None:
        if not earlier["device"].is_in(case.devices).any():
            raise InputError(f"{name_of(previous)}: none of its devices is among those to assign")
        before = Previous.of(earlier, case, move_cost or 0)

    model_file = None if controller is None else Path(controller)
    start = before.start if before else None
    settings = SolverSettings.limited(
        solver,
        time_limit,
        iterations,
        seed=seed,
        particles=particles or SolverSettings.particles,
        controller=model_file,
        start=start,
    )
    tiers = case.tiers() if allow_unassigned else None
    has_own_limit = "time_limit" in given or "iterations" in given
    is_quick = before and solver == "auto" and case.plant.is_plain and not has_own_limit
    adds_devices = before is not None and not before.was_placed.all()
    keeps = adds_devices and move_cost is None and tiers is None and not case.plant.is_plain
    search = Search(case, solver, verifier_of(case, seed), before, tiers, keeps)
    solution, nearest = (search.keeping if keeps else search.soon if is_quick else search.run)(settings)
    result = AssignResult(search, solution, options.rerun_of("assign", given), nearest)
    if solver == "auto" and before is None and tiers is None:
        result.with_copies = cheaper_with_copies(case, solution, settings)
    return result


def _refuse_what_cannot_be_honoured(case: Case, given: dict[str, Any]) -> None:
    if given["solver"] not in PLANT_SOLVERS and not case.plant.is_plain:
        rules = [f"the {rule} rule" for rule in case.further_rules if rule != "deadline"]
        rules += ["prices for having a server"] if case.factory is None or case.factory.is_monthly else []
        rules += ["links that servers share"] if case.plant.links else []
        raise InputError(
            f"--solver {given['solver']} cannot honour {' or '.join(rules)}: "
            f"use one of {', '.join(PLANT_SOLVERS)}"
        )
