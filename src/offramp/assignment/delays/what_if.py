"""A plan under other conditions: how far its rates may grow, and what must be faster for it to hold."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from offramp.assignment.delays.scene import OWN_LINK, ZONE_LINK
from offramp.assignment.delays.start_ups import ROUGH
from offramp.assignment.delays.verification import (
    ON_SERVER_LINK,
    START_UPS,
    Judgement,
    Lateness,
    Verifier,
    lateness_in,
    tally,
)
from offramp.assignment.model.floor import AT_RANDOM, Floor
from offramp.assignment.model.problem import UNASSIGNED

PRECISION = 1.015  # of a factor on the rates
CHEAP_TASKS = 3.5e5  # a close call that took no more is looked at again
NEAR_MISSES = 1 / 3  # of those allowed: a short run that sees more must show that they are few enough
MOST_RANDOM_LOAD = 0.92  # of a queue with Poisson tasks; nearer to full, its backlog takes too long to settle
SPEED_UPS = (1.1, 1.25, 1.5, 2, 2.5, 3, 4, 6, 10)
MAX_TRIALS, TRIAL_TASKS = 16, 1.2e7


class Culprit(NamedTuple):
    """A link or processor that holds up a late device."""

    part: int  # which of PARTS
    owner: int  # a device, a link between zones or a server


def most_growth(
    verifier: Verifier, plan: np.ndarray, least: float, most: float
) -> tuple[float, Lateness | None]:
    """The factor on every rate, between these, up to which deadlines hold; and who is late just beyond it."""
    usual, failures = verifier.usual_parts(plan), dict(verifier.failures(plan))
    scenes, copies = tally(usual, failures)
    failing, first = np.zeros(len(scenes)), None
    random_load = max((one.load[one.clock == AT_RANDOM].max(initial=0) for one in scenes), default=0)
    most = max(min(most, MOST_RANDOM_LOAD / max(random_load, 1e-300)), least)

    near = NEAR_MISSES * (1 - verifier.on_time)

    def holds(factor: float, suspects: np.ndarray) -> bool:
        grown = [scenes[one].grown(factor) for one in suspects]
        is_single = np.array([scene.clock_count <= 1 for scene in grown])
        for level in (ROUGH, 1):
            found = [verifier.evidence(scene, level) for scene in grown]
            # Where one start-up stands for all, a short run is too noisy to be given the benefit of a doubt.
            is_open = is_single & [one.low < one.high and one.worst.missed.max() > near for one in found]
            failing[suspects] = np.maximum([one.failing for one in found], is_open)
            excess = (copies[:, suspects] @ failing[suspects]).max() - (1 - START_UPS)
            error = np.sqrt(copies[:, suspects] ** 2 @ [one.variance + one.grain**2 for one in found]).max()
            is_clear = abs(excess) > 2 * error and not any(is_open)
            if is_clear or sum(one.tasks for one in found) > CHEAP_TASKS:
                break
        return bool(excess <= 0)

    # A scene that holds at some factor is not simulated at a lower one, so the fullest go first.
    for index in np.argsort([-scene.load.max() for scene in scenes], kind="stable"):
        if not holds(most, suspects := np.union1d(np.flatnonzero(failing), [index])):
            low, high, worst = least, most, suspects[failing[suspects].argmax()]
            while high > low * PRECISION:
                if holds(middle := math.sqrt(low * high), suspects):
                    low = middle
                else:
                    high, worst = middle, suspects[failing[suspects].argmax()]
            holds(most := low, suspects)
            first = scenes[worst], high
            if most == least:
                break
    if first is None:
        return most, None
    states = [(UNASSIGNED, usual), *failures.items()]
    failed, part = next(
        (at, one) for at, parts in states for one in parts.values() if one.scene.key == first[0].key
    )
    grown = first[0].grown(first[1])
    return most, lateness_in(
        part._replace(scene=grown), failed, verifier.evidence(grown, ROUGH), verifier.on_time
    )


def culprits_of(floor: Floor, lateness: Lateness) -> list[Culprit]:
    """The culprit of each late device."""
    devices, servers = lateness.part.devices[lateness.late], lateness.part.servers[lateness.late]
    owners = np.select(
        [lateness.blamed == OWN_LINK, lateness.blamed == ZONE_LINK],
        [devices, floor.route(servers, devices).link],
        servers,
    )
    return list(map(Culprit, lateness.blamed.tolist(), owners.tolist()))


def speed_ups(verifier: Verifier, plan: np.ndarray, judgement: Judgement) -> dict[Culprit, float] | None:
    """Make what is to blame faster, a step at a time, until the plan holds. None if it never did."""
    steps: dict[Culprit, int] = {}
    floor, spent = verifier.floor, 0
    for _ in range(MAX_TRIALS):
        blamed = {culprit for one in judgement.lateness for culprit in culprits_of(floor, one)}
        raised = {
            one: steps.get(one, -1) + 1 for one in sorted(blamed) if steps.get(one, -1) + 1 < len(SPEED_UPS)
        }
        if not raised or spent > TRIAL_TASKS:
            break
        steps |= raised
        factors = {culprit: SPEED_UPS[step] for culprit, step in steps.items()}
        trial = Verifier(_faster(floor, factors), verifier.seed, ROUGH)
        judgement, spent = trial.judge(plan, 0, fail_fast=True), spent + trial.tasks
        if judgement.holds:
            return factors
    return None


def _faster(floor: Floor, factors: dict[Culprit, float]) -> Floor:
    sources, speed, link_mbps = floor.sources.copy(), floor.speed.copy(), floor.link_mbps.copy()
    for (part, owner), factor in factors.items():
        if part == OWN_LINK:
            sources["link_mbps"][owner] *= factor
        elif part == ZONE_LINK:
            link_mbps[owner] *= factor
        else:
            speed[owner, part - ON_SERVER_LINK] *= factor
    return replace(floor, sources=sources, speed=speed, link_mbps=link_mbps)
