"""What a plan does on the floor: whether it holds, its headroom, and if it fails, what is to blame."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from offramp.assignment.delays.figures import delays_of
from offramp.assignment.delays.scene import OWN_LINK, ZONE_LINK
from offramp.assignment.delays.verification import OVERLOAD, PARTS, START_UPS, Judgement, Lateness, Verifier
from offramp.assignment.delays.what_if import Culprit, culprits_of, most_growth, speed_ups
from offramp.assignment.model.checker import Audit
from offramp.assignment.model.floor import GPU, SEND
from offramp.assignment.model.links import NO_LINK
from offramp.assignment.model.problem import UNASSIGNED
from offramp.errors import some_of
from offramp.report.content import Table
from offramp.report.wording import number, percent
from offramp.studies.assign.case import Case

GROWING = ("CPU load", "GPU load", "link load")  # the resources that rates use up
LACKS = {"a server for ": "server", "backup of ": "backup on another server"}  # by how a violation starts
MAX_FACTOR = 1000.0  # on the rates: headroom is not sought beyond it
SHOWN_LATE, SHOWN_LINKS = 10, 5
LATE_NOTE = (
    "On time is over all start-ups; bad start-up share is that on time in one that fails, at the failure "
    "named. Late by is the delay that the required share of tasks stay within, less the deadline."
)


class Headroom(NamedTuple):
    growth: float | None  # of the user's rates, at which the plan first fails; None if no rate matters
    first_limit: str | None
    is_least: bool = False  # it holds there, and queues nearer to full were not simulated


class Findings:
    """A plan's figures, each worked out when asked for. With no `verifier`, no deadline is simulated."""

    def __init__(self, case: Case, plan: np.ndarray, audit: Audit, verifier: Verifier | None) -> None:
        self._case, self._audit, self._verifier, self.plan = case, audit, verifier, plan
        self._served = plan if verifier is None else np.array([self._where_served(row) for row in plan])
        self._cut_off = (self._served[0] == UNASSIGNED) & (plan[0] != UNASSIGNED)

    @cached_property
    def judgement(self) -> Judgement | None:
        return self._verifier.judge_fully(self._served) if self._verifier else None

    @property
    def holds(self) -> bool:
        return not self._audit.violations and (self.judgement is None or self.judgement.holds)

    @property
    def start_ups(self) -> float | None:
        """The share in which every device is on time often enough, at the worst failure."""
        if self.judgement is None:
            return None
        return 0.0 if self._cut_off.any() else self.judgement.start_ups

    @cached_property
    def delays(self) -> pl.DataFrame | None:
        """The simulated delays, in a row for each device."""
        if self._verifier is None or self.judgement is None:
            return None
        delays = delays_of(self._verifier, self._served[0])
        delays = delays.with_columns(delays["on_time"].scatter(np.flatnonzero(self._cut_off), 0.0))
        if not self._case.plant.survives:
            return delays
        share = pl.Series(self.judgement.failover_share).fill_nan(None)
        return delays.with_columns(failover_share=pl.min_horizontal(share, "on_time"))

    @cached_property
    def links(self) -> pl.DataFrame:
        """The mean load of each link between zones that is used."""
        if self._case.factory is None or self._audit.link_mbps is None:
            return pl.DataFrame()
        (usual, worst), (_, speeds, names) = self._audit.link_mbps, self._case.factory.shared_links
        columns = {"link": pl.Series(names, dtype=pl.String), "load_mbps": usual}
        columns |= {"worst_load_mbps": worst} if self._case.plant.survives else {}
        frame = pl.DataFrame(columns | {"limit_mbps": pl.Series(speeds).replace(np.inf, None)})
        order = np.argsort(-worst / speeds, kind="stable")
        return frame[order[worst[order] > 0]]

    @cached_property
    def headroom(self) -> Headroom:
        factory = self._case.factory
        if factory is None or not factory.has_rates or (self.plan[0] == UNASSIGNED).all():
            return Headroom(None, None)
        (factor, limit), is_least = self._tightest_load(), False
        least = 1.0 if self.holds else 1 / (1 + factory.growth)
        is_of_rates = [one.startswith((*GROWING, "traffic", "load of")) for one in self._audit.violations]
        if not self.holds and (not factory.growth or factor < least or not all(is_of_rates)):
            return Headroom(0.0, self.causes[0])
        if self._verifier is not None:
            most = min(factor, MAX_FACTOR if self.holds else 1)
            found, lateness = most_growth(self._verifier, self._served, least, max(most, least))
            if lateness is not None:
                factor, limit = found, f"the deadline of {self._late_words(lateness)}"
            elif found < most:
                factor, is_least = found, True
            elif factor > most and not self.holds:
                factor, limit = 1 / 1.01, self.causes[0]
        if factor >= MAX_FACTOR:
            return Headroom(None, None)
        growth = math.floor((factor * (1 + factory.growth) - 1) * 1e3 + 1e-6) / 1e3
        return Headroom(max(growth, 0), limit, is_least)

    @cached_property
    def late(self) -> pl.DataFrame:
        """The devices that miss too many deadlines, each at its worst, and what held it up."""
        case, rows = self._case, []
        for one in self._lateness:
            failed = None if one.failed == UNASSIGNED else case.servers[one.failed]
            for place, missed, culprit in zip(one.late, one.missed, self._culprits(one), strict=True):
                server = case.servers[one.part.servers[place]]
                rows.append((int(one.part.devices[place]), server, failed, 1 - missed, self._name(culprit)))
        schema = {"at": int, "server": str, "failed": str, "bad_start_up_share": float, "blame": str}
        frame = pl.DataFrame(rows, schema, orient="row").unique("at", keep="first", maintain_order=True)
        if not rows or self.delays is None:
            return pl.DataFrame(schema={"device": pl.String})
        figures = self.delays[frame["at"]].select(
            "on_time", "mean_delay_s", late_by_s=pl.when(pl.col("slack_s") < 0).then(-pl.col("slack_s"))
        )
        frame = frame.hstack(figures).with_columns(device=pl.Series(case.devices).gather(frame["at"]))
        when = ["failed"] if case.plant.survives else []
        frame = frame.select("device", "server", *when, *figures.columns, "bad_start_up_share", "blame")
        return frame.sort("on_time", "bad_start_up_share", maintain_order=True)

    @cached_property
    def causes(self) -> list[str]:
        """Why it fails: each broken rule, and what is to blame for late devices."""
        broken = _in_words(self._audit.violations)
        if not self.late.height or self.start_ups is None:
            return broken
        late, names = self.late, self.late["device"].to_list()
        blamed = (
            late["blame"].value_counts(sort=False).sort("count", "blame", descending=[True, False])["blame"]
        )
        worst = late.row(0, named=True)
        figures = [
            f"has {percent(worst['bad_start_up_share'])} of its tasks on time in a start-up that fails"
        ]
        figures += [f"once {worst['failed']} has failed"] if worst.get("failed") else []
        figures += (
            [f"and is late by {number(round(1e3 * worst['late_by_s'], 1))} ms"] if worst["late_by_s"] else []
        )
        return [
            *broken,
            f"its deadlines hold in {start_up_words(self.start_ups)} of start-ups, short of "
            f"{100 * START_UPS:g} %: {some_of(names, 3)} {'are' if len(names) > 1 else 'is'} held up by "
            f"{some_of(blamed.to_list(), 3)}, and {worst['device']} {' '.join(figures)}",
        ]

    @cached_property
    def changes(self) -> list[str]:
        """Changes of which each would keep the deadlines, with every device where it is."""
        if not self._lateness or self._verifier is None or self.judgement is None or self.delays is None:
            return []
        changes = []
        if factors := speed_ups(self._verifier, self._served, self.judgement):
            faster = [self._faster(culprit, factor) for culprit, factor in factors.items()]
            changes.append(f"make {some_of(faster, 4)}")
        late_by_s = self.late["late_by_s"]
        if not changes and not late_by_s.has_nulls():
            late_ms = math.ceil(1e3 * late_by_s.to_numpy().max())
            changes.append(f"lengthen the late devices' deadlines by at least {late_ms:,} ms")
        return changes

    def tables(self) -> list[Table]:
        shown = []
        for frame, most, title, note in (
            (self.late, SHOWN_LATE, "Late devices", LATE_NOTE),
            (self.links, SHOWN_LINKS, "Links between zones", ""),
        ):
            if frame.height:
                more = f": the first {most} of {frame.height:,}" if frame.height > most else ""
                shown.append(Table(frame.head(most), title + more, note))
        return shown

    def to_json(self) -> dict[str, Any]:
        by_device: dict[str, Any] = {"on_time": {}, "mean_delay_s": {}}
        if self.delays is not None:
            placed = self.delays.with_columns(device=pl.Series(self._case.devices)).drop_nulls("on_time")
            by_device = {name: dict(placed.select("device", name).iter_rows()) for name in by_device}
        return by_device | {
            "start_ups": self.start_ups,
            "headroom": self.headroom.growth,
            "first_limit": self.headroom.first_limit,
            "broken": self._audit.violations,
            "late": self.late.to_dicts(),
            "changes": self.changes,
            "links": self.links.to_dicts(),
        }

    @property
    def _lateness(self) -> list[Lateness]:
        return [] if self.judgement is None or self.judgement.holds else self.judgement.lateness

    def _where_served(self, servers: np.ndarray) -> np.ndarray:
        """The servers, but none for a device that overloads its link, or has no link or GPU there."""
        assert self._verifier is not None
        floor = self._verifier.floor
        lacks = (floor.sources["amount"][:, GPU] > 0) & (floor.processors[servers, GPU] == 0)
        traffic = floor.sources["rate_hz"] * floor.sources["amount"][:, SEND]
        lacks |= traffic > OVERLOAD * floor.sources["link_mbps"]
        if floor.factory.links is not None:
            lacks |= floor.route(servers, np.arange(len(servers))).link == NO_LINK
        return np.where(lacks, UNASSIGNED, servers)

    def _tightest_load(self) -> tuple[float, str]:
        """The factor on the rates at which a mean load first reaches its limit, and that limit."""
        case, audit, floor = self._case, self._audit, self._case.floor
        assert floor is not None
        assert audit.link_mbps is not None
        traffic = floor.sources["rate_hz"] * floor.sources["amount"][:, SEND] * (self.plan[0] != UNASSIGNED)
        links = floor.factory.shared_links[2]
        loads = [
            ("the load of {}'s own link", case.devices, traffic / floor.sources["link_mbps"]),
            ("the load of the link {}", links, audit.link_mbps[1] / floor.link_mbps[:-1]),
        ]
        for index, resource in enumerate(floor.factory.resources):
            if resource.name in GROWING:
                share = audit.worst_loads[:, index] / np.maximum(resource.capacity, 1e-300)
                loads.append((f"the {resource.name} of {{}}", case.servers, share))
        words, names, share = max(loads, key=lambda load: load[2].max(initial=0))
        return 1 / max(share.max(), 1e-300), words.format(names[share.argmax()])

    def _culprits(self, lateness: Lateness) -> list[Culprit]:
        assert self._verifier is not None
        return culprits_of(self._verifier.floor, lateness)

    def _late_words(self, lateness: Lateness) -> str:
        device = self._case.devices[lateness.part.devices[lateness.late[0]]]
        after = (
            "" if lateness.failed == UNASSIGNED else f" once {self._case.servers[lateness.failed]} has failed"
        )
        return f"{device}, at {self._name(self._culprits(lateness)[0])}{after}"

    def _name(self, culprit: Culprit) -> str:
        case, (part, owner) = self._case, culprit
        assert case.factory is not None
        if part == ZONE_LINK:
            return f"the link {case.factory.shared_links[2][owner]}"
        return f"the {PARTS[part]} of {(case.devices if part == OWN_LINK else case.servers)[owner]}"

    def _faster(self, culprit: Culprit, factor: float) -> str:
        return f"{self._name(culprit)} {factor:g} times as fast"


def _in_words(violations: list[str]) -> list[str]:
    words = []
    for start, what in LACKS.items():
        if names := [one.removeprefix(start) for one in violations if one.startswith(start)]:
            words.append(f"it gives no {what} to {some_of(names)}")
    others = [one for one in violations if not one.startswith(tuple(LACKS))]
    return [*words, f"it breaks the rule on {some_of(others)}"] if others else words


def start_up_words(share: float) -> str:
    """A share in per cent, rounded down so that one that falls short does not look enough."""
    return f"{math.floor(share * 1e3 + 1e-6) / 10:g} %"
