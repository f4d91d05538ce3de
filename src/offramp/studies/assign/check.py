"""Judge a given plan by the rules of `assign`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from offramp.assignment.model.catalogue import models_of
from offramp.assignment.model.factory import Memory
from offramp.assignment.model.problem import UNASSIGNED
from offramp.assignment.solver import Outcome, SolverSettings
from offramp.assignment.solving.whole import Solution
from offramp.errors import InputError, some_of
from offramp.readers.factory import read_assignment
from offramp.readers.source import Source, name_of
from offramp.readers.tables.naming import ColumnNames
from offramp.report.wording import number
from offramp.studies.assign import options
from offramp.studies.assign.case import Case, server_meant
from offramp.studies.assign.previous import Previous
from offramp.studies.assign.reading import case_of
from offramp.studies.assign.report import AssignResult
from offramp.studies.assign.solving import Search, verifier_of

REPAIR_SHARE = 0.4  # of the search's default limit
MOVING_ALL = 0.25  # of the plan's cost: what a repair counts for moving every device


def check(
    devices: Source,
    servers: "Source | None" = None,
    *,
    plan: Source,
    memory: Memory | None = None,
    seed: int = 0,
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
    device_columns: ColumnNames = None,
    server_columns: ColumnNames = None,
) -> "CheckResult":
    """Whether a plan holds: a table of `device`, `server` and optionally `backup`.

    The keywords are the flags of `offramp check`. If the plan fails, the result's `holds` is false and its
    `reason` says why; only bad input raises.
    """
    given = options.given_in(locals())
    rows = read_assignment(plan)
    case = case_of(given, rows)
    refuse_unknown_names(case, rows, given)
    if rows["backup"].count() and not (survive or without):
        case.ignored.setdefault(name_of(plan), []).append("backup")
    earlier = Previous.of(rows, case, 0)
    if not allow_unassigned:
        case = _placing_all(case)
    search = Search(case, "check", verifier_of(case, seed))
    result = CheckResult(
        search, Solution("feasible", Outcome(earlier.start)), options.rerun_of("check", given)
    )
    result.repairing = earlier, SolverSettings(seed=seed, start=earlier.start).share(REPAIR_SHARE)
    return result


class CheckResult(AssignResult):
    """The verdict on a plan. It is like the result of `assign`, with `holds`, and with no bound."""

    title = "Check of a plan"
    repairing: tuple[Previous, SolverSettings]

    def _confirm(self) -> None:
        self.holds = self.findings.holds
        self.status = "feasible" if self.holds else "infeasible"

    @cached_property
    def reason(self) -> str | None:
        """Why the plan does not hold."""
        return None if self.holds else f"the plan does not hold, since {'; and '.join(self.findings.causes)}"

    @cached_property
    def repair(self) -> AssignResult | None:
        """A plan near it that holds, if this one does not and one was found."""
        if self.holds:
            return None
        earlier, settings = self.repairing
        earlier = replace(earlier, move_cost=MOVING_ALL * abs(self.cost or 1) / len(self.case.devices))
        search = replace(self._search, solver="auto", before=earlier)
        solution = search.run(settings)[0]
        if solution.outcome.assignment is None:
            return None
        search = replace(search, before=replace(earlier, move_cost=0))
        return AssignResult(search, Solution("feasible", Outcome(solution.outcome.assignment)), self.rerun())

    @cached_property
    def unassigned(self) -> pl.DataFrame:
        left_out = self.devices.filter(pl.col("server").is_null())
        return left_out.select("device", reason=pl.lit("the plan gives it no server")).head(left_out.height)

    @cached_property
    def summary(self) -> pl.DataFrame:
        figures = {"holds": self.holds, "cost": self.cost, **self._parts, "currency": self.money.currency}
        figures |= {"start_ups_share": self.start_ups, "headroom_share": self.headroom}
        return pl.DataFrame([{name: value for name, value in figures.items() if value is not None}])

    @property
    def answer(self) -> str:
        price = f" The price is {self.money.words(self.audit.money or 0)}." if self.bill.width else ""
        if self.reason is None:
            return " ".join([f"The plan holds.{price}", *self._promise(), *self._terms()])
        sentences = [
            "The plan does not hold.",
            *(f"{one[0].upper()}{one[1:]}." for one in self.findings.causes),
        ]
        sentences += [price.strip()] if price else []
        sentences += [f"To keep its deadlines, {change}." for change in self.findings.changes]
        sentences += self._repair_words()
        if self.headroom:
            sentences.append(f"It holds up to a growth of {number(round(100 * self.headroom, 1))} %.")
        return " ".join([*sentences, *self._terms()])

    def _repair_words(self) -> list[str]:
        if self.repair is None:
            return ["No plan that holds was found among these servers."]
        repair, steps = self.repair, []
        for verb, one, other in (("add", repair, self), ("drop", self, repair)):
            if names := [server for server in one.open if server not in other.open]:
                steps.append(f"{verb} {some_of(names, 4)}")
        moved = int((repair.devices["server"].ne_missing(self.devices["server"])).sum())
        steps.append(f"move {moved:,} device{'s' * (moved > 1)}" if moved else "change its backups")
        price = f", for {repair.money.words(repair.audit.money or 0)}" if repair.bill.width else ""
        return [f"The nearest plan found that holds would {', and '.join(steps)}{price}."]

    def to_json(self) -> dict[str, Any]:
        names = ("cost", "open", "assignment", "failover")
        repair = self.repair and {name: getattr(self.repair, name) for name in names}
        return {"holds": self.holds, **super().to_json(), "repair": repair}

    def csv_files(self) -> Mapping[str, pl.DataFrame]:
        return {**super().csv_files(), **({"repaired-plan.csv": self.repair.devices} if self.repair else {})}

    def text_files(self) -> Mapping[str, str]:
        """No manifests for a plan that fails."""
        return super().text_files() if self.holds else {}


def _placing_all(case: Case) -> Case:
    """The case in which a device with no server breaks a rule."""

    def audit(home: np.ndarray, backup: np.ndarray) -> Any:
        found = case.audit(home, backup)
        missing = [f"a server for {case.devices[device]}" for device in np.flatnonzero(home == UNASSIGNED)]
        return replace(found, violations=missing + found.violations)

    return replace(case, audit=audit)


def refuse_unknown_names(case: Case, rows: pl.DataFrame, given: dict[str, Any]) -> None:
    assert case.factory is not None
    place, models = name_of(given["plan"]), models_of(case.factory.servers)
    if len(unknown := rows["device"].filter(~rows["device"].is_in(case.devices))):
        raise InputError(f"{place}: the devices' table has no {some_of([*map(repr, unknown)])}")
    names = pl.concat(rows.select(server_meant(pl.col("server", "backup"), case.servers)).get_columns())
    gone = tuple(f"{name}-" for name in given.get("without", ()))
    for name in names.filter(~names.is_in(case.servers)).drop_nulls():
        if not f"{name}-".startswith(gone):
            row = [
                server for server, model in zip(case.servers, models, strict=True) if name.startswith(model)
            ]
            hint = f"; that row has {some_of(row, 3)}" if row else ""
            raise InputError(f"{place}: there is no server {name!r}{hint}")
