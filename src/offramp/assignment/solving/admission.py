"""Admission control by formula: how many may share a server and be on time. Simulation corrects it."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import bdtrc, ndtri

from offramp.assignment.delays.verification import START_UPS
from offramp.assignment.model.floor import AT_RANDOM, CPU, GPU, SEND, Floor
from offramp.assignment.model.queueing import most_misses_if_shared

LOADS = np.r_[np.geomspace(1e-7, 0.05, 60), np.linspace(0.05, 0.999, 400)[1:]]
LEEWAYS = np.geomspace(1e-4, 1e4, 400)
DOUBLINGS = 12  # more like devices than 2 to this power count as any number
LARGER_BURSTS = (1, 1.3, 1.7, 2.5, 4)  # times the smallest that is late
MOST_BURST_MISSES, MOST_MISSES = 0.4, 0.9  # the shares of late tasks beyond which the formulas fail
MOST_FIFO_LOAD = 0.8  # that a first-come CPU is taken to run at


class Tasks(NamedTuple):
    """Some devices' tasks, each on a server."""

    on_time: float
    periodic_count: int  # in the whole plant, with a deadline
    rate_hz: np.ndarray
    is_poisson: np.ndarray
    together: np.ndarray  # how many like it fire at its instant
    alone_s: np.ndarray  # (tasks, stages)
    spread: np.ndarray  # (tasks, stages)
    each_s: np.ndarray  # (tasks, stages + 1): on the whole of each queue of the server, then between zones
    slack_s: np.ndarray
    processors: np.ndarray  # (tasks, stages)
    first_come: np.ndarray
    max_load: np.ndarray
    hardware: np.ndarray

    @classmethod
    def of(
        cls, floor: Floor, server: np.ndarray, device: np.ndarray, together: np.ndarray, is_near: np.ndarray
    ) -> "Tasks":
        route, sources = floor.route(server, device), floor.sources[device]
        processors = floor.processors[server].clip(1)
        each_s = sources["amount"] / floor.speed[server] / processors
        link_s = sources["amount"][:, SEND] / floor.link_mbps[route.link]
        # Wherever they go, a trigger's tasks share their link between zones, at times with another's.
        sharing = np.minimum(2 * together, np.bincount(floor.model)[floor.model])[device] * is_near
        route.stage_s[:, SEND] = np.maximum(route.stage_s[:, SEND], sharing * link_s)
        return cls(
            floor.factory.on_time,
            int(((floor.clock != AT_RANDOM) & np.isfinite(floor.sources["deadline_s"])).sum()),
            sources["rate_hz"],
            floor.clock[device] == AT_RANDOM,
            together[device],
            route.stage_s,
            floor.spread[device],
            np.c_[each_s, link_s],
            np.maximum(sources["deadline_s"] - route.time_s, 0),
            processors,
            floor.first_come[server],
            floor.max_load[server],
            floor.hardware[server],
        )

    @property
    def load(self) -> np.ndarray:
        return self.rate_hz[:, None] * self.each_s


def most_alike(tasks: Tasks, each_s: np.ndarray, optimism: float) -> np.ndarray:
    """How many like each could share queues of which one task takes `each_s`; inf for any number."""
    misses = min(optimism * (1 - tasks.on_time), MOST_BURST_MISSES)
    takes_turns = np.c_[np.zeros(len(each_s), bool), tasks.first_come, np.ones(len(each_s), bool)]

    def overrun_s(burst: np.ndarray) -> np.ndarray:
        """By how much the last of so many tasks at once is late."""
        turns = np.where(
            takes_turns, np.ceil(burst[:, None] / tasks.processors) * tasks.processors, burst[:, None]
        )
        stage_s = np.maximum(tasks.alone_s, turns * each_s)
        variance = tasks.spread**2 * np.maximum(tasks.alone_s**2, burst[:, None] * each_s**2)
        late_s = (stage_s - tasks.alone_s).sum(axis=1) + ndtri(1 - misses) * np.sqrt(variance.sum(axis=1))
        return late_s - tasks.slack_s * (1 + 1e-9)

    at_once = _largest(lambda burst: overrun_s(burst) <= 0, len(each_s))
    # Clocks that fall within the overrun of one another make a burst that is late.
    bursts = [np.ceil((at_once // tasks.together + 1) * larger) for larger in LARGER_BURSTS]
    windows = [np.minimum(overrun_s(burst * tasks.together).clip(0) * tasks.rate_hz, 1) for burst in bursts]
    risk = optimism * (1 - START_UPS) * tasks.together / max(tasks.periodic_count, 1)

    def is_rare(clocks: np.ndarray) -> np.ndarray:
        chances = (
            np.where(
                clocks >= burst, bdtrc(np.minimum(burst - 2, clocks - 1), clocks.astype(int) - 1, window), 0
            )
            for burst, window in zip(bursts, windows, strict=True)
        )
        return functools.reduce(np.maximum, chances) <= risk

    periodic = np.maximum(
        at_once, tasks.together * _largest(is_rare, len(each_s)) * (at_once >= tasks.together)
    )
    # In heavy traffic, the waits of Poisson tasks are exponential.
    with np.errstate(all="ignore"):
        odds = 2 * tasks.slack_s / ((each_s * (1 + tasks.spread**2)).max(axis=1) * -math.log(misses))
        poisson = np.nan_to_num(1 / (1 + 1 / odds) / (tasks.rate_hz * each_s.max(axis=1)), nan=math.inf)
    most = np.where(tasks.is_poisson, np.floor(poisson).clip(1), periodic)
    return np.where((most >= 2**DOUBLINGS) | np.isinf(tasks.slack_s), math.inf, most)


def strain_of(tasks: Tasks) -> np.ndarray:
    """What each adds to others' delays on the CPU: its load or, first come first served, rate × time²."""
    own_s = tasks.alone_s[:, CPU]
    weight = np.where(tasks.first_come, own_s * (1 + tasks.spread[:, CPU] ** 2), 1 / tasks.processors[:, CPU])
    return tasks.rate_hz * own_s * weight


def tolerance_of(tasks: Tasks, optimism: float) -> np.ndarray:
    """The strain of Poisson tasks at which each would miss `optimism` times as often as it may."""
    tolerance, misses = (
        np.full(len(tasks.rate_hz), math.inf),
        min(optimism * (1 - tasks.on_time), MOST_MISSES),
    )
    cores, own_s = tasks.processors[:, CPU], tasks.alone_s[:, CPU]
    wait_s = np.maximum(tasks.slack_s - (tasks.alone_s * tasks.spread)[:, [CPU, GPU]].sum(axis=1), 0)
    for count in np.unique(cores):
        alike = (cores == count) & (own_s > 0) & (wait_s < math.inf)
        tolerance[alike] = np.interp(
            wait_s[alike] / own_s[alike], LEEWAYS, _bearable_loads(int(count), misses)
        )
    tolerance[tolerance >= tasks.max_load] = math.inf
    # First come, first served, waits in heavy traffic are exponential, as on one core of all the speed.
    bursts = 2 * cores**2 * (1 - np.minimum(tasks.max_load, MOST_FIFO_LOAD)) * wait_s / -math.log(misses)
    return np.where(tasks.first_come, bursts, tolerance)


@functools.cache
def _bearable_loads(cores: int, misses: float) -> np.ndarray:
    """For each of LEEWAYS, the highest of LOADS at which `most_misses_if_shared` is at most `misses`."""
    kept = (most_misses_if_shared(LOADS[:, None], cores, LEEWAYS) <= misses).sum(axis=0)
    return np.r_[0, LOADS][kept]


def _largest(is_fine: Callable[[np.ndarray], np.ndarray], count: int) -> np.ndarray:
    """For each of `count` cases, the largest whole number from 1 that is fine."""
    most = np.ones(count)
    for power in reversed(range(DOUBLINGS)):
        most += 2**power * is_fine(most + 2**power)
    return most
