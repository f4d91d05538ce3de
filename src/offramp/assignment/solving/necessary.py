"""Limits that every plan must keep if it keeps its deadlines, so that bounds may rest on them.

Whatever else is on a server, and in whatever order it serves, the last of a burst of like tasks cannot leave
before the burst's work is done. Periodic devices whose clocks fall close together make it each period.
"""

import numpy as np
from scipy.special import ndtri

from offramp.assignment.delays.verification import START_UPS
from offramp.assignment.model.floor import AT_RANDOM, FREE_RUNNING, NO_SAMPLES, SEND, Floor
from offramp.assignment.model.plant import Plant

LARGEST_BURST = 64
MAX_MODELS = 4  # of device, the busiest, that get a limit
MARGIN = 2  # a burst must fail so many times as often as is allowed, so that no simulation lets it pass


def with_necessary_limits(plant: Plant, floor: Floor) -> Plant:
    """The plant with a resource for some models of device: how many of them each kind of server can hold."""
    sources, servers = floor.sources, plant.first_server[:-1]
    is_bound = (floor.clock != AT_RANDOM) & np.isfinite(sources["deadline_s"]) & (sources["rate_hz"] > 0)
    urgency = np.bincount(
        floor.model, is_bound * sources["amount"][:, 1:].sum(axis=1) / sources["deadline_s"]
    )
    needs, limits = [], []
    for model in np.argsort(-urgency, kind="stable")[: min(np.count_nonzero(urgency), MAX_MODELS)]:
        is_like = floor.model == model
        if np.isfinite(most := _most_alike(floor, np.flatnonzero(is_like), servers)).any():
            needs.append(is_like[plant.kinds.device])
            limits.append(most)
    return plant.with_limits(np.array(needs).T, np.array(limits).T) if needs else plant


def _most_alike(floor: Floor, devices: np.ndarray, servers: np.ndarray) -> np.ndarray:
    """How many of these like devices each server can hold, whichever they are; inf if no limit is proved.

    The best case spreads them evenly over their clocks. Some g of those fall within a share w of the period
    of one another with a chance of g w^(g − 1).
    """
    source, clock = floor.sources[devices[0]], floor.clock[devices]
    clock_count = len(devices) if clock[0] == FREE_RUNNING else len(np.unique(clock))
    counts = np.arange(1, min(len(devices), LARGEST_BURST) + 1)
    overrun_s = _least_burst_s(floor, devices[0], servers, counts) - source["deadline_s"]
    window = np.clip(overrun_s * source["rate_hz"], 0, 0.5)
    most = np.full(len(servers), np.inf)
    for count in counts[::-1]:
        clocks = np.arange(1, min(count, clock_count) + 1)
        burst = count // len(clocks) * clocks + np.minimum(clocks, count % len(clocks))
        chance = clocks * window[:, burst - 1] ** (clocks - 1) * (window[:, burst - 1] > 0)
        most[chance.max(axis=1) > MARGIN * (1 - START_UPS)] = count - 1
    return most


def _least_burst_s(floor: Floor, device: int, servers: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """(servers, counts): a time from its first arrival that a burst takes too often for all to be on time.

    One stage works off the whole burst, and one task passes each other stage, where its time is fixed. A sum
    of n lognormal amounts is at least n times their geometric mean, which is lognormal too.
    """
    source, often = floor.sources[device], MARGIN * (1 - floor.factory.on_time) * counts[:, None]
    is_fixed, sigma = (source["sigma"] == 0) & (source["samples"] == NO_SAMPLES), source["sigma"]
    factor = np.exp(
        sigma * ndtri(np.clip(1 - often, 1e-9, 1 - 1e-9)) / np.sqrt(counts[:, None]) - sigma**2 / 2
    )
    factor = factor * np.array([*map(np.min, floor.samples), 1])[source["samples"]] * (often < 1)
    alone_s = source["amount"] / floor.speed[servers]
    each_s = alone_s / floor.processors[servers].clip(1)
    alone_s[:, SEND] = np.maximum(alone_s[:, SEND], source["amount"][SEND] / source["link_mbps"])
    others_s = (alone_s * is_fixed).sum(axis=1, keepdims=True) - alone_s * is_fixed
    burst_s = (counts[:, None] * factor * each_s[:, None] + others_s[:, None]).max(axis=2)
    return (burst_s + floor.latency_s[servers, None]) * (often[:, 0] < 1)
