"""The part of a plant that is simulated together: some servers, their devices, and others on their links."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from offramp.assignment.model.floor import AT_RANDOM, CPU, FREE_RUNNING, GPU, SEND, Floor
from offramp.assignment.model.problem import in_order_of_appearance
from offramp.engine.disciplines import EQUAL, FIFO
from offramp.engine.pipelines import Network
from offramp.structs.layout import NONE

OWN_LINK, ZONE_LINK, SERVER_LINK = range(3)  # the columns of a source's links
NEGLIGIBLE = 0.005  # of a deadline: others' data that together take less count only by their mean load


@dataclass(frozen=True, eq=False)
class Scene:
    """Sources of tasks on a network, the judged ones first. It has no names, so equal scenes are one."""

    network: Network
    sources: np.ndarray  # SOURCE, with processors' amounts in seconds
    clock: np.ndarray  # from 0, or AT_RANDOM
    allowed_s: np.ndarray  # (judged,): the deadline less the latency
    high: np.ndarray  # (sources, stages): a time on a processor that is rarely exceeded, over the mean
    samples: list[np.ndarray]

    @cached_property
    def key(self) -> bytes:
        arrays = *self.network, self.sources, self.clock, self.allowed_s
        return hashlib.blake2b(b"|".join(one.tobytes() for one in arrays), digest_size=16).digest()

    def grown(self, factor: float) -> "Scene":
        """The scene with every rate so many times as high."""
        sources = self.sources.copy()
        sources["rate_hz"] *= factor
        return replace(self, sources=sources)

    @property
    def judged(self) -> int:
        return len(self.allowed_s)

    @cached_property
    def clock_count(self) -> int:
        return int(self.clock.max(initial=-1)) + 1

    @cached_property
    def alone_s(self) -> np.ndarray:
        """(sources, stages): mean times with nothing else under way."""
        alone_s = self.sources["amount"].copy()
        alone_s[:, SEND] /= np.r_[self.network.link_rate, np.inf][self.network.links].min(axis=1)
        return alone_s

    @cached_property
    def visits(self) -> tuple[np.ndarray, np.ndarray]:
        """(sources, 5): each one's queues, links before processors, and a task's time on all of each."""
        network, amount = self.network, self.sources["amount"]
        queue = np.c_[network.links, network.processors + len(network.link_rate)]
        is_used = np.c_[network.links, network.processors] != NONE
        speed = np.r_[network.link_rate, network.cores][queue * is_used]
        return queue * is_used, amount[:, [SEND, SEND, SEND, CPU, GPU]] / speed * is_used

    def by_queue(self, values: np.ndarray) -> np.ndarray:
        """For each visit, the sum of `values` over all visits to its queue."""
        queue, time_s = self.visits
        return np.bincount(queue.ravel(), values.ravel())[queue] * (time_s > 0)

    @cached_property
    def load(self) -> np.ndarray:
        """For each visit, the share of the time for which its queue is busy."""
        return self.by_queue(self.sources["rate_hz"][:, None] * self.visits[1])


class Scenes:
    """Cuts scenes out of a floor."""

    def __init__(self, floor: Floor, on_time: float) -> None:
        self.floor, self._high = floor, np.maximum(floor.quantile(1 - (1 - on_time) / 10), 1)

    def scene(
        self, devices: np.ndarray, servers: np.ndarray, others: np.ndarray, their_servers: np.ndarray
    ) -> tuple[Scene, np.ndarray]:
        """The scene of `devices` on `servers`, and those devices in its order.

        `others` share links between zones with them. They only send, and their own servers' links hold each
        of them back alone.
        """
        floor = self.floor
        # The table's order settles who is first among devices that fire together.
        order = np.lexsort((devices, np.where(floor.clock[devices] < 0, floor.model[devices], -1), servers))
        devices, servers = devices[order], servers[order]
        route, link_mbps = floor.route(servers, devices), floor.link_mbps.copy()
        allowed_s = floor.sources["deadline_s"][devices] - route.latency_s
        sources, link = floor.sources[np.r_[devices, others]], route.link
        if len(others):
            theirs, their_link = sources[len(devices) :], floor.route(their_servers, others).link
            theirs["link_mbps"] = np.minimum(theirs["link_mbps"], floor.speed[their_servers, SEND])
            theirs["amount"][:, CPU:] = theirs["sigma"] = theirs["deadline_s"] = 0
            theirs["samples"] = NONE
            megabits, count = theirs["amount"][:, SEND], len(link_mbps)
            least_s = np.full(count, np.inf)
            np.minimum.at(least_s, link, allowed_s)
            slight = megabits * np.bincount(their_link)[their_link] / link_mbps[their_link]
            slight = (slight < NEGLIGIBLE * least_s[their_link]) & (theirs["rate_hz"] * slight < NEGLIGIBLE)
            link_mbps -= np.bincount(their_link, slight * megabits * theirs["rate_hz"], count)
            kept = np.lexsort((floor.clock[others], theirs["link_mbps"], floor.model[others], their_link))
            kept = kept[~slight[kept]]
            sources, link = np.r_[sources[: len(devices)], theirs[kept]], np.r_[link, their_link[kept]]
            others = others[kept]
        sources["amount"][: len(devices), CPU:] /= floor.speed[servers, CPU:]
        everyone = np.r_[devices, others]
        clock = floor.clock[everyone]
        clock = np.where(clock == FREE_RUNNING, -3 - np.arange(len(clock)), clock)
        clock[clock != AT_RANDOM] = in_order_of_appearance(clock[clock != AT_RANDOM])[1]
        network = self._network(sources, servers, link, link_mbps)
        return Scene(network, sources, clock, allowed_s, self._high[everyone], floor.samples), devices

    def _network(
        self, sources: np.ndarray, servers: np.ndarray, link: np.ndarray, link_mbps: np.ndarray
    ) -> Network:
        floor, count = self.floor, len(sources)
        (hosts, host), (crossed, crossing) = map(in_order_of_appearance, (servers, link))
        rate = np.r_[sources["link_mbps"], link_mbps[crossed], floor.speed[hosts, SEND]]
        links, processors = np.full((count, 3), NONE), np.full((count, 2), NONE)
        links[:, OWN_LINK], links[:, ZONE_LINK] = np.arange(count), count + crossing
        links[: len(host), SERVER_LINK] = count + len(crossed) + host
        links[np.isinf(rate[links])] = NONE
        processors[: len(host)] = 2 * host[:, None] + np.arange(2)
        discipline = np.c_[np.where(floor.first_come[hosts], FIFO, EQUAL), np.full(len(hosts), FIFO)]
        cores = np.maximum(floor.processors[hosts, CPU:], 1)
        return Network(rate, cores.ravel(), discipline.ravel(), links, processors)
