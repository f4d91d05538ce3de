"""What the delays of a plant's tasks depend on. A task is sent, runs on a CPU, and then perhaps on a GPU."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from offramp.assignment.model.factory import DEFAULT_MAX_LOAD, Factory, column
from offramp.assignment.model.links import NO_LINK
from offramp.assignment.model.problem import ROUNDING
from offramp.assignment.model.samples import with_tail
from offramp.readers.factory.runtimes import Z_99

SEND, CPU, GPU = STAGES = range(3)
AT_RANDOM, FREE_RUNNING = -2, -1  # in place of a clock: Poisson, or periodic with a phase of its own
NO_SAMPLES = -1

# Devices with equal records make the same tasks, if perhaps at other instants.
SOURCE = np.dtype(
    [
        ("rate_hz", float),
        ("offset_s", float),
        ("deadline_s", float),
        ("link_mbps", float),
        ("amount", float, 3),  # for each stage: megabits, then mean work on the CPU and on the GPU
        ("sigma", float, 3),  # of a lognormal amount
        ("samples", np.int64, 3),  # which of `Floor.samples` an amount is drawn from
    ]
)


class Route(NamedTuple):
    """How some devices' tasks would be served, each on a server of its own and alone."""

    link: np.ndarray  # between the zones, or NO_LINK
    latency_s: np.ndarray
    stage_s: np.ndarray  # (devices, stages): mean times

    @property
    def time_s(self) -> np.ndarray:
        return self.latency_s + self.stage_s.sum(axis=1)


@dataclass(frozen=True, eq=False)
class Floor:
    """A factory's devices, servers and links as the arrays that simulation and its estimates read."""

    factory: Factory
    sources: np.ndarray  # SOURCE (devices,)
    clock: np.ndarray  # the same number for devices that keep one phase; or AT_RANDOM, or FREE_RUNNING
    samples: list[np.ndarray]  # measured run times over their mean
    speed: np.ndarray  # (servers, stages): of its link in Mbit/s, of one core, and of one GPU
    processors: np.ndarray  # (servers, stages): 1, its cores and its GPUs
    first_come: np.ndarray  # (servers,): on the CPU
    latency_s: np.ndarray
    max_load: np.ndarray
    link_mbps: np.ndarray  # of each link between zones, and then inf for NO_LINK

    @classmethod
    def of(cls, factory: Factory) -> "Floor":
        devices, servers = factory.devices, factory.servers
        sources = np.zeros(devices.height, SOURCE)
        sources["rate_hz"], sources["offset_s"] = factory.rate_hz(0), column(devices, "offset_s", 0)
        sources["deadline_s"] = column(devices, "deadline_s", math.inf) * (1 + ROUNDING)
        sources["link_mbps"] = column(devices, "link_mbps")
        amount = np.c_[8 * column(devices, "data_mb"), factory.work, column(devices, "gpu_runtime_s", 0)]
        cpu_p99 = np.fmin(column(devices, "runtime_p99_s"), column(devices, "work_p99_mi"))
        sources["amount"] = amount
        with np.errstate(all="ignore"):
            tail = np.log(np.c_[cpu_p99, column(devices, "gpu_runtime_p99_s")] / amount[:, CPU:])
        sigma = Z_99 - np.sqrt(np.maximum(Z_99**2 - 2 * tail, 0))
        sources["sigma"][:, CPU:] = np.where(tail > 0, sigma, 0)
        sources["samples"], samples = _samples(factory)
        first_come = np.zeros(servers.height, bool)
        if "scheduling" in servers.columns:
            first_come = servers["scheduling"].eq_missing("fifo").to_numpy()
        return cls(
            factory,
            sources,
            _clocks(devices),
            samples,
            np.c_[
                column(servers, "link_mbps", math.inf), factory.core_speed, column(servers, "gpu_speed", 1)
            ],
            np.c_[np.ones(servers.height), column(servers, "cores", 1), column(servers, "gpus", 0)],
            first_come,
            column(servers, "latency_s", 0),
            column(servers, "max_load", DEFAULT_MAX_LOAD),
            np.r_[factory.shared_links[1], math.inf],
        )

    @cached_property
    def hardware(self) -> np.ndarray:
        """The same number for servers that would queue the same tasks alike."""
        return numbered(np.c_[self.speed, self.processors, self.first_come, self.latency_s])

    @cached_property
    def model(self) -> np.ndarray:
        """The same number for devices that make the same tasks, and in the same way."""
        return numbered(numbered(self.sources) * 3 + np.minimum(self.clock, 0) + 2)

    @cached_property
    def spread(self) -> np.ndarray:
        """(devices, stages): each amount's standard deviation over its mean."""
        measured = np.array([*map(np.std, self.samples), 0])[self.sources["samples"]]
        return np.sqrt(np.expm1(self.sources["sigma"] ** 2)) + measured

    def quantile(self, share: float) -> np.ndarray:
        """(devices, stages): what this share of amounts stay within, over their mean."""
        from scipy.special import ndtri

        sigma = self.sources["sigma"]
        measured = [np.quantile(some, share, method="inverted_cdf") for some in self.samples]
        return np.exp(sigma * ndtri(share) - sigma**2 / 2) * np.array([*measured, 1])[self.sources["samples"]]

    def route(self, server: np.ndarray | int, device: np.ndarray) -> Route:
        link, latency_s = np.full(len(device), NO_LINK), self.latency_s[server] + np.zeros(len(device))
        if self.factory.links is not None:
            device_zone, server_zone, rows = self.factory.zones
            row = rows[device_zone[device], server_zone[server]]  # −1 for no link, which is a rule of its own
            link = np.r_[self.factory.shared_links[0], NO_LINK][row]
            latency_s = latency_s + self._link_latency_s[row]
        stage_s = self.sources["amount"][device]
        mbps = np.minimum(self.sources["link_mbps"][device], self.speed[server, SEND])
        stage_s[:, SEND] /= np.minimum(mbps, self.link_mbps[link])
        stage_s[:, CPU:] /= self.speed[server, CPU:]
        return Route(link, latency_s, stage_s)

    @cached_property
    def _link_latency_s(self) -> np.ndarray:
        assert self.factory.links is not None
        return np.r_[column(self.factory.links, "latency_s", 0), 0]


def numbered(rows: np.ndarray) -> np.ndarray:
    """The same number for equal rows, from 0 and in an order that depends only on their values."""
    rows = np.ascontiguousarray(rows)
    whole = rows.view(f"V{rows.nbytes // max(len(rows), 1) or 1}").ravel()
    return np.unique(whole, return_inverse=True)[1]


def _clocks(devices: pl.DataFrame) -> np.ndarray:
    """Each device's clock. The plant's own is 0, and triggers follow."""
    clock = np.where(np.isnan(column(devices, "offset_s")), FREE_RUNNING, 0)
    if "trigger" in devices.columns:
        trigger = devices["trigger"].rank("dense").cast(int).fill_null(0).to_numpy()
        clock = np.where(trigger > 0, trigger, clock)
    return np.where(np.isnan(column(devices, "period_s")), AT_RANDOM, clock)


def _samples(factory: Factory) -> tuple[np.ndarray, list[np.ndarray]]:
    """Which set of samples each amount is drawn from, and the sets. Those measured alike share one."""
    which, sets = np.full((factory.devices.height, len(STAGES)), NO_SAMPLES), dict[bytes, int]()
    numbers = {name: index for index, name in enumerate(factory.devices["device"])}
    for stage, name in ((CPU, "runtime_s"), (GPU, "gpu_runtime_s")):
        if factory.runtimes is not None and name in factory.runtimes.columns:
            measured = factory.runtimes.drop_nulls(name).group_by("device").agg(name).sort("device")
            for device, samples_s in measured.rows():
                if min(samples_s) < max(samples_s):
                    relative = with_tail(np.array(samples_s), factory.on_time) / np.mean(samples_s)
                    which[numbers[device], stage] = sets.setdefault(relative.tobytes(), len(sets))
    return which, [np.frombuffer(one) for one in sets]
