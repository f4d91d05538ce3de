"""Judge a plan as it is and after each failure, simulating for as long as it takes to be sure."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy import sparse

from offramp.assignment.delays.misses import Verdict
from offramp.assignment.delays.scene import OWN_LINK, SERVER_LINK, ZONE_LINK, Scene, Scenes
from offramp.assignment.delays.start_ups import LEVEL_FACTOR, Evidence, weigh
from offramp.assignment.model.floor import SEND, Floor
from offramp.assignment.model.links import NO_LINK
from offramp.assignment.model.problem import UNASSIGNED

START_UPS = 0.99  # a plan must hold in this share of them
TARGET_FAILING = 0.8 * (1 - START_UPS)  # the share that may fail in a plan that is to hold beyond doubt
TOP_LEVEL = 3
DOUBT_TASKS = 1.2e7  # for the close calls of one plan, or as many as judging another in its place would take
STANDARD_ERRORS = 2.5
PRECISION, PRECISION_TASKS = 0.002, 3e6  # wanted of the share of start-ups, where so many tasks give it
HOPELESS = 1.3  # times the failures allowed: the search does not wait to be sure of such a plan
SAMPLED_SERVERS = 6  # say how long a plan's others will take
MAX_JOINED = 600  # devices, of servers that share links and are simulated as one
OVERLOAD = 1 + 1e-9
PARTS = ("own link", "link between zones", "link", "CPU", "GPU")  # a task's route; the last three a server's
ON_SERVER_LINK, ON_CPU = SERVER_LINK, SERVER_LINK + 1


class Part(NamedTuple):
    """A scene, with the devices that it judges and their servers."""

    scene: Scene
    devices: np.ndarray
    servers: np.ndarray


class Lateness(NamedTuple):
    """Once `failed` has failed, the `late` among a part's devices miss too many deadlines."""

    part: Part
    failed: int
    late: np.ndarray  # places among the part's devices, the worst first
    missed: np.ndarray  # of each late one's tasks, in a start-up that fails
    blamed: np.ndarray  # for each late one, which of PARTS
    failing: float  # the share of start-ups

    @property
    def is_slight(self) -> bool:
        """Whether a plan could hold with this one fault."""
        return self.failing < TARGET_FAILING


@dataclass(frozen=True)
class Judgement:
    """Whether a plan keeps its deadlines, and if not, where."""

    start_ups: float  # the share that hold, at the worst failure
    is_sure: bool  # that it is above, or below, START_UPS
    failover_share: np.ndarray  # of each device's tasks, on time in a typical start-up at its worst failure
    lateness: list[Lateness] = field(default_factory=list)  # the most failing first; empty if it surely holds

    @property
    def holds(self) -> bool:
        return self.start_ups >= START_UPS


class Verifier:
    """Judges plans server by server, with the traffic on their links. No scene is simulated twice."""

    def __init__(self, floor: Floor, seed: int, first_level: int = 0) -> None:
        self._first_level, self._levels = first_level, dict[bytes, int]()  # the highest of each scene
        self.floor, self.seed, self.on_time, self.tasks = floor, seed, floor.factory.on_time, 0
        self._scenes = Scenes(floor, self.on_time)
        self._known: dict[tuple[bytes, int], Evidence] = {}

    def judge(self, plan: np.ndarray, effort: float = 1, *, fail_fast: bool = False) -> Judgement:
        """Judge a plan. Less `effort` leaves close calls open sooner, and `fail_fast` ends at one fault."""
        usual = self.usual_parts(plan)
        if fail_fast and (plan[1] != UNASSIGNED).any():
            judgement = self._settle(usual, {}, 0)
            if judgement.is_sure and not judgement.holds:
                return judgement
        return self._settle(usual, dict(self.failures(plan)), effort, fail_fast=fail_fast)

    def judge_fully(self, plan: np.ndarray) -> Judgement:
        """Judge a plan, and what fails again as a whole: `judge` counts servers that fail together twice."""
        judgement = self.judge(plan)
        least = 1.0
        for failed in dict.fromkeys(one.failed for one in judgement.lateness if not judgement.holds):
            hosts = np.where((plan[0] == failed) & (failed != UNASSIGNED), plan[1], plan[0])
            whole = self._settle(dict(enumerate(self.joined_parts(hosts))), {}, 1)
            # No fewer fail than at any one server, and no more than at all of them apart.
            alone = max(one.failing for one in judgement.lateness if one.failed == failed)
            least = min(least, max(min(whole.start_ups, 1 - alone), judgement.start_ups))
            if least < START_UPS:
                return Judgement(least, judgement.is_sure, judgement.failover_share, judgement.lateness)
        return judgement if judgement.holds else Judgement(least, False, judgement.failover_share)

    def tasks_to_judge(self, plan: np.ndarray) -> float:
        """Roughly what a first look at a plan and all its failures would simulate."""
        usual = self.usual_parts(plan)
        sample = list(usual.values())[:: math.ceil(len(usual) / SAMPLED_SERVERS)]
        each = np.mean([self.evidence(part.scene, self._first_level).tasks for part in sample])
        return float(each) * len(tally(usual, dict(self.failures(plan)))[0])

    def usual_parts(self, plan: np.ndarray) -> dict[int, Part]:
        """Each server's part, while none has failed."""
        return dict(self._server_parts(plan[0], np.unique(plan[0])))

    def joined_parts(self, hosts: np.ndarray) -> Iterator[Part]:
        """Servers whose devices share links as one part with nothing left out, unless they are too many."""
        placed, link = np.flatnonzero(hosts != UNASSIGNED), self._links_that_bind(hosts)
        servers, crossing = len(self.floor.speed), np.flatnonzero(link != NO_LINK)
        size = servers + len(self.floor.link_mbps)
        graph = sparse.coo_array(
            (np.ones(len(crossing)), (hosts[crossing], servers + link[crossing])), (size, size)
        )
        group = sparse.csgraph.connected_components(graph, directed=False)[1][hosts[placed]]
        for one in np.unique(group):
            if len(devices := placed[group == one]) > MAX_JOINED:
                yield from (part for _, part in self._server_parts(hosts, np.unique(hosts[devices])))
            else:
                yield self._part(hosts, devices, devices[:0])

    def _links_that_bind(self, hosts: np.ndarray) -> np.ndarray:
        """Each device's link between zones, unless that carries all that its devices can send at once."""
        floor, placed, link = self.floor, np.flatnonzero(hosts != UNASSIGNED), np.full(len(hosts), NO_LINK)
        link[placed] = floor.route(hosts[placed], placed).link
        most_mbps = np.bincount(link % len(floor.link_mbps), floor.sources["link_mbps"], len(floor.link_mbps))
        return np.where((most_mbps > floor.link_mbps)[link], link, NO_LINK)

    def _server_parts(self, hosts: np.ndarray, servers: np.ndarray) -> Iterator[tuple[int, Part]]:
        link = self._links_that_bind(hosts)
        for server in servers[servers != UNASSIGNED].tolist():
            there = hosts == server
            is_shared = np.zeros(len(self.floor.link_mbps), bool)
            is_shared[link[there]], is_shared[NO_LINK] = True, False
            yield server, self._part(hosts, np.flatnonzero(there), np.flatnonzero(is_shared[link] & ~there))

    def _part(self, hosts: np.ndarray, devices: np.ndarray, others: np.ndarray) -> Part:
        scene, devices = self._scenes.scene(devices, hosts[devices], others, hosts[others])
        return Part(scene, devices, hosts[devices])

    def failures(self, plan: np.ndarray) -> Iterator[tuple[int, dict[int, Part]]]:
        """For each server that may fail, the parts of those that get its devices or more on their links."""
        home, backup = plan
        usual_link = self._links_that_bind(home)
        for failed in np.unique(home[(backup != UNASSIGNED) & (home != UNASSIGNED)]).tolist():
            hosts = home.copy()
            np.copyto(hosts, backup, where=home == failed)
            link = self._links_that_bind(hosts)
            busier = link[(link != usual_link) & (link != NO_LINK)]
            touched = np.unique(hosts[(home == failed) | np.isin(link, busier)])
            yield failed, dict(self._server_parts(hosts, touched))

    def _settle(
        self,
        usual: dict[int, Part],
        failures: dict[int, dict[int, Part]],
        effort: float,
        fail_fast: bool = False,
    ) -> Judgement:
        """Look longer at the scenes that leave most doubt, until there is none or the effort is spent."""
        scenes, copies = tally(usual, failures)
        place = {scene.key: index for index, scene in enumerate(scenes)}
        levels = np.array([self._levels.get(scene.key, self._first_level) for scene in scenes], int)
        spent, allowed = 0.0, -math.log(START_UPS)
        doubt_tasks = max(DOUBT_TASKS, sum(self.evidence(one, self._first_level).tasks for one in scenes))
        while True:
            found = [self.evidence(*pair) for pair in zip(scenes, levels.tolist(), strict=True)]
            shares = np.array([one[:5] for one in found]).reshape(-1, 5)
            low, failing, high = (copies @ -np.log1p(-shares[:, :3].clip(max=1 - 1e-12))).T
            error = STANDARD_ERRORS * np.sqrt(copies**2 @ shares[:, 3])
            # As in Wilson's interval, few failures may well be too few.
            skew = STANDARD_ERRORS**2 / 2 * (copies * shares[:, 4]).max(axis=1, initial=0)
            in_doubt, fails = high + error + skew > allowed, low - error > allowed
            weight = copies[in_doubt if in_doubt.any() else error > PRECISION].max(axis=0, initial=0)
            doubt = weight * (shares[:, 2] - shares[:, 0] + np.sqrt(shares[:, 3])) * (levels < TOP_LEVEL)
            cost = np.array([LEVEL_FACTOR * one.tasks for one in found])
            doubt *= spent + cost <= effort * (doubt_tasks if in_doubt.any() else PRECISION_TASKS)
            if fails.any() or not doubt.any() or (fail_fast and failing.max() > HOPELESS * allowed):
                break
            levels[chosen := doubt.argmax()] += 1
            self._levels[scenes[chosen].key], spent = int(levels[chosen]), spent + cost[chosen]
        worst_share, lateness = np.full(len(self.floor.sources), np.nan), []
        is_wrong = fails if fails.any() else in_doubt
        wrong = shares[:, 0] if fails.any() else shares[:, 2] + np.sqrt(shares[:, 3])
        for row, (failed, parts) in enumerate([(UNASSIGNED, usual), *failures.items()]):
            own = [place[part.scene.key] for part in parts.values()]
            # Those are late that make a fair part of what this state adds.
            notable = min(allowed / 2, wrong[own].max(initial=0) / 4)
            for index, part in zip(own, parts.values(), strict=True):
                worst_share[part.devices] = np.fmin(
                    worst_share[part.devices], 1 - found[index].typical.missed
                )
                if is_wrong[row] and wrong[index] > notable:
                    lateness.append(lateness_in(part, failed, found[index], self.on_time))
        lateness.sort(key=lambda one: (one.failed != UNASSIGNED, -one.failing, -one.missed[0]))
        start_ups = math.exp(-failing.max())
        return Judgement(round(start_ups, 9), bool(fails.any() or not in_doubt.any()), worst_share, lateness)

    def best_evidence(self, scene: Scene) -> Evidence | None:
        return self._known.get((scene.key, self._levels.get(scene.key, self._first_level)))

    def evidence(self, scene: Scene, level: int) -> Evidence:
        if (key := (scene.key, level)) not in self._known:
            self._known[key] = _without_simulating(scene) or weigh(scene, self.on_time, self.seed, level)
            self.tasks += self._known[key].tasks
        return self._known[key]


def tally(usual: dict[int, Part], failures: dict[int, dict[int, Part]]) -> tuple[list[Scene], np.ndarray]:
    """The distinct scenes, and how often each occurs in each state of the plant, the normal one first."""
    scenes = {part.scene.key: part.scene for parts in (usual, *failures.values()) for part in parts.values()}
    place = {key: index for index, key in enumerate(scenes)}
    copies = np.zeros((1 + len(failures), len(scenes)))
    for part in usual.values():
        copies[:, place[part.scene.key]] += 1
    for row, (failed, parts) in enumerate(failures.items(), 1):
        for server in {failed, *parts} & usual.keys():
            copies[row, place[usual[server].scene.key]] -= 1
        for part in parts.values():
            copies[row, place[part.scene.key]] += 1
    return list(scenes.values()), copies


def overloaded(scene: Scene) -> np.ndarray:
    """Whether each source has a queue on its route that gets more than it can serve."""
    return scene.load.max(axis=1) > OVERLOAD


def _without_simulating(scene: Scene) -> Evidence | None:
    """The evidence where there is no deadline, or a backlog that grows for ever; otherwise None."""
    breaks = overloaded(scene)[: scene.judged] & np.isfinite(scene.allowed_s)
    if np.isfinite(scene.allowed_s).any() and not overloaded(scene).any():
        return None
    breaks |= overloaded(scene).any() and not breaks.any() and np.isfinite(scene.allowed_s)
    load = scene.load[: scene.judged]
    verdict = Verdict(breaks * 1.0, ~breaks, breaks, np.c_[load[:, :ON_CPU].max(axis=1), load[:, ON_CPU:]])
    failing = float(breaks.any())
    return Evidence(failing, failing, failing, 0.0, 0.0, verdict, verdict, 0)


def lateness_in(part: Part, failed: int, evidence: Evidence, on_time: float) -> Lateness:
    verdict, scene = evidence.worst, part.scene
    late = np.flatnonzero(
        verdict.breaks | (~verdict.keeps & (verdict.missed >= min(verdict.missed.max() / 2, 1 - on_time)))
    )
    late = late[np.argsort(-verdict.missed[late], kind="stable")] if len(late) else np.zeros(1, int)
    blame = verdict.blame[late]
    stage = np.where(blame.any(axis=1), blame.T, scene.alone_s[late].T).argmax(axis=0)
    # Among links, the one that would take longest over a task of each of its devices, or else is overloaded.
    burst_s = scene.by_queue(scene.visits[1]) + 1e9 * (scene.load > OVERLOAD)
    link = burst_s[late][:, [OWN_LINK, ZONE_LINK, SERVER_LINK]].argmax(axis=1)
    blamed = np.where(stage == SEND, link, stage + SERVER_LINK)
    return Lateness(part, failed, late, verdict.missed[late], blamed, evidence.failing)
