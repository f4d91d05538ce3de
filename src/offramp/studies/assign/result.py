"""The answer of `assign`. Its cost comes from the checker, and one that breaks a rule is never built."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from offramp.assignment.incumbent import meets
from offramp.assignment.model.problem import UNASSIGNED
from offramp.assignment.solving.whole import Solution
from offramp.errors import some_of
from offramp.report.wording import number, percent
from offramp.studies.assign import operations
from offramp.studies.assign.assumptions import assumptions_of
from offramp.studies.assign.copies import Purchase
from offramp.studies.assign.explanations import why_left_out, why_unanswered
from offramp.studies.assign.findings import Findings, start_up_words
from offramp.studies.assign.money import Money
from offramp.studies.assign.solving import Search
from offramp.studies.results.rerun import Rerun
from offramp.studies.results.result import Result

LEAST_SHOWN_GAP = 1e-6


class CheckedAssignment(Result):
    """A checked plan. Its `status`, `cost`, `assignment`, `open` and so on are as in the JSON document."""

    title = "Device assignment"
    with_copies: Purchase | None = None  # a better plan, if rows with no count can be bought several times

    def __init__(
        self, search: Search, solution: Solution, rerun: Rerun, nearest: np.ndarray | None = None
    ) -> None:
        """`nearest` is the nearest miss, where the solution has no plan."""
        case, previous, verifier = search.case, search.before, search.verifier
        self.case, self.solution, self.solver, self._search = case, solution, search.solver, search
        self.status, self.seconds = solution.status, solution.seconds
        self._previous, self._rerun = previous, rerun
        hosts, bound = solution.outcome.assignment, case.sign * solution.outcome.bound
        self._plan = np.full((2, len(case.devices)), UNASSIGNED) if hosts is None else hosts
        self._hosts, self.money = self._plan[0], Money.of(case)
        self.audit = case.audit(*self._plan)
        # Of the plan, or else of the nearest miss.
        self.findings = Findings(case, self._plan, self.audit, None if hosts is None else verifier)
        if nearest is not None:
            self.findings = Findings(case, nearest, case.audit(*nearest), verifier)
        self.bound = bound if math.isfinite(bound) else None
        self.cost: float | None = None
        self.gap: float | None = None
        self.moved = int(previous.moved(self._hosts).sum()) if previous and hosts is not None else 0
        self.move_charges = self.moved * previous.move_cost if previous else 0.0
        if hosts is None:
            return
        self._confirm()
        self.cost = self.audit.cost + case.sign * self.move_charges
        if self.status == "optimal" or (
            not self.move_charges and meets(solution.outcome.bound, case.sign * self.cost)
        ):
            self.bound, self.gap = self.cost, 0.0
        elif self.cost and self.bound is not None:
            self.gap = abs((self.cost - bound) / self.cost)

    def _confirm(self) -> None:
        if not self.findings.holds:
            raise RuntimeError(f"the checker refused the solver's answer: {some_of(self.findings.causes)}")

    @cached_property
    def assignment(self) -> dict[str, str] | None:
        """Each placed device's server."""
        if self.cost is None:
            return None
        return dict(self.devices.select("device", "server").drop_nulls().iter_rows())

    @cached_property
    def open(self) -> list[str]:
        """The servers that are used, if only as backups."""
        return self._servers_of(self._plan)

    @cached_property
    def on_time(self) -> dict[str, float]:
        """The simulated share of each placed device's tasks that meet its deadline."""
        return self._by_device("on_time")

    @cached_property
    def mean_delay_s(self) -> dict[str, float]:
        """The simulated mean delay of each placed device."""
        return self._by_device("mean_delay_s")

    def _by_device(self, figure: str) -> dict[str, float]:
        if figure not in self.devices.columns or self._delays is None:
            return {}
        return dict(self.devices.select("device", figure).drop_nulls().iter_rows())

    @property
    def _delays(self) -> pl.DataFrame | None:
        return None if self.solution.outcome.assignment is None else self.findings.delays

    @property
    def start_ups(self) -> float | None:
        """The share of start-ups in which every device is on time often enough."""
        return None if self.cost is None else self.findings.start_ups

    @property
    def headroom(self) -> float | None:
        """The growth of the table's rates at which the plan first fails, at `first_limit`."""
        return None if self.cost is None else self.findings.headroom.growth

    @property
    def first_limit(self) -> str | None:
        return None if self.cost is None else self.findings.headroom.first_limit

    @cached_property
    def earlier_faults(self) -> list[str]:
        """Why the devices of an earlier plan could not all have stayed where they were."""
        if self._previous is None or self.cost is None or not self.moves.height:
            return []
        plan = self._previous.start
        audit = self.case.audit(*plan)
        audit = replace(
            audit, violations=[one for one in audit.violations if not one.startswith("backup of")]
        )
        return Findings(self.case, plan, audit, self._search.verifier).causes

    @cached_property
    def failover(self) -> dict[str, dict[str, str]]:
        """For each server that is used, where its devices go if it fails."""
        if not self.case.plant.survives:
            return {}
        moves: dict[str, dict[str, str]] = {server: {} for server in self.open}
        for device, server, backup in (
            self.devices.select("device", "server", "backup").drop_nulls().iter_rows()
        ):
            moves[server][device] = backup
        return moves

    @property
    def ignored(self) -> dict[str, list[str]]:
        return self.case.ignored

    @cached_property
    def devices(self) -> pl.DataFrame:
        """Each device with its server and figures, as in assignment.csv."""
        return operations.device_table(self.case, self._plan, self.audit, self._delays)

    @cached_property
    def servers(self) -> pl.DataFrame:
        """The servers that are used, with their devices and cost."""
        return operations.server_table(self.case, self._plan, self.audit)

    @cached_property
    def bill(self) -> pl.DataFrame:
        """What to buy, by model. Empty without a price_per_month."""
        return operations.bill_of_materials(self.case, self._plan)

    @cached_property
    def moves(self) -> pl.DataFrame:
        """`device`, `from`, `to`, and with backups `backup_from`, `backup_to`, where any has changed."""
        if self._previous is None or self.solution.outcome.assignment is None:
            return pl.DataFrame(schema=dict.fromkeys(("device", "from", "to"), pl.String))
        return operations.move_table(self.devices, self._previous)

    @cached_property
    def unassigned(self) -> pl.DataFrame:
        """`device`, `reason` for each device that an answer leaves out."""
        rows = []
        if self.cost is not None and len(left_out := np.flatnonzero(self._hosts == UNASSIGNED)):
            reasons = why_left_out(self.case, left_out, self.audit.worst_loads)
            rows = [(self.case.devices[device], reasons[device]) for device in left_out.tolist()]
        return pl.DataFrame(rows, dict.fromkeys(("device", "reason"), pl.String), orient="row")

    @cached_property
    def limits(self) -> pl.DataFrame:
        """Each server's `load` against each `limit`, and the estimated `saving_per_unit` more of it."""
        prices = None if self.cost is None else self.solution.outcome.prices
        return operations.limit_table(self.case, self._plan, self.audit, prices)

    @cached_property
    def binding(self) -> pl.DataFrame:
        """The rows of `limits` where more would save something, the most first."""
        return self.limits.filter(pl.col("saving_per_unit") > 0).sort("saving_per_unit", descending=True)

    @cached_property
    def reason(self) -> str | None:
        """Why there is no assignment."""
        causes = self.findings.causes if self._has_miss else []
        reason = why_unanswered(self.case, self.solution, self.solver, has_miss=self._has_miss)
        if causes:
            changes = "".join(f". To keep its deadlines, {change}" for change in self.findings.changes)
            servers = some_of(self._servers_of(self.findings.plan))
            reason = f"{reason}. The nearest miss is on {servers}, and {'; and '.join(causes)}{changes}"
        return reason and ". ".join([reason, *self._copies_words()])

    def _copies_words(self) -> list[str]:
        if self.with_copies is None:
            return []
        cost, counts = self.with_copies
        servers = some_of([f"{count:,} × {name}" for name, count in counts.items()])
        return [
            f"That is with one server for each row that has no count. If more can be bought, give a count: "
            f"{servers} would do, {self._cost_words(cost)}"
        ]

    def _cost_words(self, cost: float) -> str:
        if self.money.is_cost and not self.move_charges:
            return f"for {self.money.words(cost)}"
        return f"at a {'cost' if self.case.sign > 0 else 'value'} of {number(cost)}"

    @property
    def _has_miss(self) -> bool:
        return self.findings.plan is not self._plan

    def _servers_of(self, plan: np.ndarray) -> list[str]:
        return [self.case.servers[server] for server in self.case.plant.bought(plan)]

    @cached_property
    def summary(self) -> pl.DataFrame:
        figures = {"solver": self.solver, "status": self.status, "cost": self.cost, "bound": self.bound}
        figures |= {"gap": self.gap, **self._parts, "seconds": round(self.seconds, 3)}
        figures["currency"] = self.money.currency
        return pl.DataFrame([{name: value for name, value in figures.items() if value is not None}])

    @property
    def _parts(self) -> dict[str, Any]:
        if self.cost is None:
            return {}
        charges = {"move_charges": self.move_charges} if self._previous else {}
        monthly = {"price_per_month": self.audit.money} if self.bill.width else {}
        return {"money": self.audit.money, **monthly, "latency_s": self.audit.latency_s, **charges}

    @property
    def answer(self) -> str:
        if self.cost is None:
            reason = self.reason or ""
            return f"{reason[:1].upper()}{reason[1:]}."
        sentences = [self._placement(), *(f"{words}." for words in self._copies_words())]
        if self.bill.width and (self.move_charges or not self.money.is_cost):
            sentences.append(f"The price is {self.money.words(self.audit.money or 0)}.")
        most = self.solution.most_placeable
        if self.unassigned.height and self.solution.placed_most:
            sentences.append(
                "No more can fit unless a higher priority gives way." if most is None else "No more can fit."
            )
        elif self.unassigned.height and most is not None:
            sentences.append(f"At most {most:,} can fit.")
        sentences += self._promise()
        if self._previous:
            sentences.append(f"Devices moved: {self.moved:,}.")
        if self._search.keeps_places and self.status != "optimal":
            sentences.append(
                "Places were kept wherever possible; with --move-cost 0 any saving moves a device."
            )
        if self.earlier_faults:
            sentences.append(f"The earlier plan no longer holds, since {'; and '.join(self.earlier_faults)}.")
        if self.solution.outcome.interrupted:
            sentences.append("The search was interrupted.")
        return " ".join([*sentences, *self._terms()])

    def _promise(self) -> list[str]:
        """The sentences on the deadlines and headroom of a plan that holds."""
        sentences, judgement = [], self.findings.judgement
        if self.on_time and self.start_ups is not None and self.case.factory and judgement:
            worst = self.devices.select(pl.min_horizontal(pl.col("^(on_time|failover_share)$").min())).item()
            also = ", counting the failure of any one server" if self.case.plant.survives else ""
            close = "" if judgement.is_sure else " That is too near the limit to be sure of."
            sentences.append(
                f"In {start_up_words(self.start_ups)} of simulated start-ups every device has "
                f"{100 * self.case.factory.on_time:g} % of its tasks on time{also}, and over all of them the "
                f"worst device had {percent(math.floor(worst * 1e4) / 1e4)}.{close}"
            )
        if self.headroom is not None:
            growth = "at least " * self.findings.headroom.is_least + number(round(100 * self.headroom, 1))
            sentences.append(
                f"The table's rates can grow by {growth} %, and the first limit is {self.first_limit}."
            )
        return sentences

    def _terms(self) -> list[str]:
        assumed = assumptions_of(self.case)
        rules = f"Rules: {', '.join(self.case.rules) or 'none'}."
        return [rules, f"Assumed: {'; '.join(assumed)}."] if assumed else [rules]

    def _placement(self) -> str:
        assert self.cost is not None
        total, left_out = len(self.case.devices), self.unassigned.height
        what = f"all {total:,} devices" if total > 1 else "the device"
        if left_out:
            what = f"{total - left_out:,} of {total:,} devices"
        if self.bill.width or self.case.plant.price.any():
            what += " on 1 server" if len(self.open) == 1 else f" on {len(self.open):,} servers"
        amount = self._cost_words(self.cost)
        best = "the best possible for that many" if left_out else "the best possible"
        if self.status == "optimal":
            return f"Placed {what} {amount}, which is proved optimal."
        if self.gap is None:
            return f"Placed {what} {amount}."
        if not self.gap:
            return f"Placed {what} {amount}, which is {best}."
        gap_percent = float(f"{100 * max(self.gap, LEAST_SHOWN_GAP):.3g}")
        return f"Placed {what} {amount}, within {number(gap_percent)} % of {best}."

    def to_json(self) -> dict[str, Any]:
        names = ("status", "cost", "bound", "gap", "seconds", "assignment", "reason", "solver", "open")
        document = {name: getattr(self, name) for name in (*names, "failover", "ignored")}
        miss = self.findings.to_json() if self._has_miss else None
        document |= (Findings(self.case, self._plan, self.audit, None) if miss else self.findings).to_json()
        document["nearest_miss"] = miss and miss | {"assignment": self._nearest_assignment()}
        document |= {"assumptions": assumptions_of(self.case), "earlier_faults": self.earlier_faults}
        document["delays"] = []
        if (delays := self._delays) is not None:
            document["delays"] = (
                self.devices.select("device", *delays.columns).drop_nulls("on_time").to_dicts()
            )
        document["currency"] = self.money.currency
        document["with_copies"] = self.with_copies and self.with_copies._asdict()
        lists = {name: getattr(self, name).to_dicts() for name in ("moves", "unassigned", "binding", "bill")}
        extras = {"rules": self.case.rules, "interrupted": self.solution.outcome.interrupted}
        return document | self._parts | extras | lists

    def _nearest_assignment(self) -> dict[str, str]:
        return {
            name: self.case.servers[at]
            for name, at in zip(self.case.devices, self.findings.plan[0], strict=True)
        }

    def rerun(self) -> Rerun:
        return self._rerun

    def csv_files(self) -> Mapping[str, pl.DataFrame]:
        if self.cost is None and self._has_miss:
            plan = self.findings.plan
            miss = operations.device_table(self.case, plan, self.case.audit(*plan), self.findings.delays)
            return {"nearest-miss.csv": miss, "late.csv": self.findings.late}
        if self.cost is None:
            return {}
        extras = {
            "late.csv": self.findings.late,
            "links-used.csv": self.findings.links,
            "limits.csv": self.limits,
            "unassigned.csv": self.unassigned,
            "bill.csv": self.bill,
            "servers-used.csv": self.servers,
        }
        files = {"assignment.csv": self.devices} | {
            name: frame for name, frame in extras.items() if frame.height
        }
        return files | ({"moves.csv": self.moves} if self._previous else {})

    def text_files(self) -> Mapping[str, str]:
        from offramp.studies.assign.kubernetes import manifest_files

        return {} if self.case.factory is None else manifest_files(self.case.factory, self.devices)
