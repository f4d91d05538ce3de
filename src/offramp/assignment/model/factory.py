"""A plant's devices and servers, and which rules their columns switch on."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from offramp.assignment.model.catalogue import models_of
from offramp.errors import InputError
from offramp.readers.factory import amount_column
from offramp.readers.factory.prices import MONTH_H

Memory = Literal["shared", "per-task"]
DEFAULT_MAX_LOAD = 0.8
DEFAULT_ON_TIME = 0.99
MONTH_S = MONTH_H * 3600
RANGE_TOLERANCE_M = 1e-8  # the rounding of map coordinates, so that a device at the very edge is in range


class Resource(NamedTuple):
    """Something that a server's devices use up together."""

    name: str
    unit: str
    need: np.ndarray  # (devices,)
    capacity: np.ndarray  # (servers,), inf for no limit


def column(table: pl.DataFrame, name: str, default: float = math.nan) -> np.ndarray:
    """A column of numbers, with `default` for an empty cell or an absent column."""
    if name not in table.columns:
        return np.full(table.height, float(default))
    return table[name].cast(pl.Float64).fill_null(default).to_numpy()


@dataclass(frozen=True, eq=False)
class Factory:
    """The tables, with nulls for empty cells, and the model's settings. Half a rule is refused."""

    devices: pl.DataFrame
    servers: pl.DataFrame  # a row for each single server
    memory: Memory = "shared"
    money_weight: float | None = None
    time_weight: float | None = None
    idle_servers: bool = False
    on_time: float = DEFAULT_ON_TIME
    survive: bool = False
    links: pl.DataFrame | None = None
    amounts: Mapping[str, str] = field(default_factory=dict)  # the unit of each further resource, by name
    runtimes: pl.DataFrame | None = None  # measured samples, whose means are in `devices`
    growth: float = 0.0  # the share by which the rates in `devices` are above the user's

    def __post_init__(self) -> None:
        if self.memory not in ("shared", "per-task"):
            raise InputError(f"memory must be 'shared' or 'per-task', not {self.memory!r}")
        if not 0 < self.on_time < 1:
            raise InputError(
                f"--on-time must be a share above 0 and below 1, such as 0.99, not {self.on_time}"
            )
        for name, weight in zip(("money", "time"), self.weights, strict=True):
            if not 0 <= weight < math.inf:
                raise InputError(f"the {name} weight must be a number from 0 up, not {weight}")
        prices = [name for name in ("price_per_s", "price_per_month") if name in self.servers.columns]
        if not self.weights[1] and not (self.weights[0] and prices):
            raise InputError("with these weights and columns nothing has a cost: set a time weight above 0")
        for price in prices:
            if (empty := self.servers[price].is_null()).any():
                name = models_of(self.servers).filter(empty)[0]
                raise InputError(
                    f"server {name!r}, column {price}: the cell is empty; write 0 for a free server"
                )
        self._refuse_half_rules()
        if self.links is not None:
            self._refuse_missing_zones()

    @property
    def is_monthly(self) -> bool:
        """Whether servers are paid for by the month, and so all costs are a month's."""
        return "price_per_month" in self.servers.columns

    @property
    def weights(self) -> tuple[float, float]:
        """The cost of one unit of money, and of one second of a task's time."""
        money, time = (1.0, 0.0) if self.is_monthly else (10.0, 0.01)
        return (
            money if self.money_weight is None else self.money_weight,
            time if self.time_weight is None else self.time_weight,
        )

    @property
    def has_rates(self) -> bool:
        return not {"rate_hz", "period_s"}.isdisjoint(self.devices.columns)

    @property
    def has_queues(self) -> bool:
        """Whether there are deadlines to keep at the servers' real loads."""
        return not self.idle_servers and bool(np.isfinite(column(self.devices, "deadline_s")).any())

    def rate_hz(self, default: float) -> np.ndarray:
        rate_hz, period_s = column(self.devices, "rate_hz", default), column(self.devices, "period_s")
        return np.where(np.isnan(period_s), rate_hz, 1 / period_s)

    @cached_property
    def work(self) -> np.ndarray:
        """A task's mean work on the CPU: millions of instructions, or seconds on a core of speed 1."""
        return np.fmin(column(self.devices, "work_mi"), column(self.devices, "runtime_s"))

    @cached_property
    def core_speed(self) -> np.ndarray:
        """The work that one core of each server does in a second."""
        servers = self.servers
        return np.fmin(column(servers, "speed_mips") / column(servers, "cores", 1), column(servers, "speed"))

    @cached_property
    def shared_links(self) -> tuple[np.ndarray, np.ndarray, list[str]]:
        """The link of each row of `links`, and each link's speed in Mbit/s and name."""
        if self.links is None:
            return np.zeros(0, int), np.zeros(0), []
        name = pl.col("link") if "link" in self.links.columns else pl.lit(None, pl.String)
        rows = self.links.select(
            name=name.fill_null(pl.format("{} to {}", "device_zone", "server_zone")),
            key=pl.struct(name, own=pl.when(name.is_null()).then(pl.int_range(pl.len()))).rank("dense"),
        )
        _, first, link = np.unique(rows["key"], return_index=True, return_inverse=True)
        return link, column(self.links, "link_mbps", math.inf)[first], rows["name"].gather(first).to_list()

    @cached_property
    def zones(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each device's zone, each server's, and for any two the row of `links`, or −1."""
        assert self.links is not None
        own, listed = [], []
        for kind, table in (("device", self.devices), ("server", self.servers)):
            names = pl.Enum(table["zone"].unique(maintain_order=True))
            own.append(table["zone"].cast(names).to_physical().to_numpy())
            listed.append(
                self.links[f"{kind}_zone"].cast(names, strict=False).to_physical().cast(int).fill_null(-1)
            )
        # The last row and column are for unknown zones.
        rows = np.full([int(zones.max()) + 2 for zones in own], -1, np.int32)
        rows[listed[0], listed[1]] = np.arange(self.links.height)
        return own[0], own[1], rows

    @property
    def axes(self) -> tuple[str, str]:
        """The columns that hold positions."""
        tables = self.devices.columns, self.servers.columns
        planar = all("x_m" in names for names in tables) or not any("lat" in names for names in tables)
        return ("x_m", "y_m") if planar else ("lat", "lon")

    @property
    def rules(self) -> list[str]:
        """The names of the rules that are on."""
        devices, servers = self.devices.columns, self.servers.columns
        switches = {
            f"memory ({self.memory})": "ram_gb" in devices,
            "CPU load": self.has_rates,
            "GPU load": self.has_rates and "gpu_runtime_s" in devices,
            "link load": self.has_rates,
            "device count": "max_devices" in servers,
            **dict.fromkeys(self.amounts, True),
            "deadline (idle servers)" if self.idle_servers else "deadline": "deadline_s" in devices,
            "coverage": "range_m" in servers,
            "links": self.links is not None,
            "placement": "servers" in devices,
            "apart": "apart" in devices,
            "survive 1": self.survive,
        }
        return [rule for rule, on in switches.items() if on]

    @property
    def resources(self) -> list[Resource]:
        """The limits that couple devices."""
        devices, servers, resources = self.devices, self.servers, []
        if "ram_gb" in devices.columns and self.memory == "shared":
            ram_gb = column(devices, "ram_gb", 0), column(servers, "ram_gb", math.inf)
            resources.append(Resource("memory", "GB", *ram_gb))
        if self.has_rates:
            rate_hz, max_load = self.rate_hz(0), column(servers, "max_load", DEFAULT_MAX_LOAD)
            whole = np.fmin(
                column(servers, "speed_mips"), column(servers, "speed") * column(servers, "cores", 1)
            )
            unit = "MIPS" if "work_mi" in devices.columns else "cores"
            resources.append(Resource("CPU load", unit, rate_hz * self.work, max_load * whole))
            if "gpu_runtime_s" in devices.columns:
                gpus = column(servers, "gpus") * column(servers, "gpu_speed", 1)
                need = rate_hz * column(devices, "gpu_runtime_s", 0)
                resources.append(Resource("GPU load", "GPUs", need, max_load * gpus))
            if "link_mbps" in servers.columns:
                mbps = rate_hz * 8 * column(devices, "data_mb"), column(servers, "link_mbps", math.inf)
                resources.append(Resource("link load", "Mbit/s", *mbps))
        if "max_devices" in servers.columns:
            places = column(servers, "max_devices", math.inf)
            resources.append(Resource("device count", "places", np.ones(devices.height), places))
        for name, unit in self.amounts.items():
            resources.append(
                Resource(
                    name, unit, column(devices, amount_column(name), 0), column(servers, amount_column(name))
                )
            )
        return resources

    def distance_m(self, start: Sequence[np.ndarray], end: Sequence[np.ndarray]) -> np.ndarray:
        """The distances between points given along `axes`: a straight line, or the geodesic on WGS 84."""
        if self.axes[0] == "x_m":
            return np.hypot(start[0] - end[0], start[1] - end[1])
        from pyproj import Geod

        # Lists, since pyproj takes an array of one element for a scalar.
        return np.array(Geod(ellps="WGS84").inv(*(axis.tolist() for axis in (*start[::-1], *end[::-1])))[2])

    def _refuse_missing_zones(self) -> None:
        for kind, table in (("device", self.devices), ("server", self.servers)):
            if "zone" not in table.columns:
                raise InputError("--links needs a zone column in both the devices' and the servers' table")
            if table["zone"].has_nulls():
                name = table.filter(pl.col("zone").is_null())[kind][0]
                raise InputError(f"{kind} {name!r}, column zone: the cell is empty, and --links needs it")

    def _refuse_half_rules(self) -> None:
        present = {f"the devices' {name}" for name in self.devices.columns}
        present |= {f"the servers' {name}" for name in self.servers.columns}
        present |= {"the devices' rate_hz"} if self.has_rates else set()
        coverage = [f"the {table}' {axis}" for table in ("devices", "servers") for axis in self.axes]
        positions = {f"the {table}' {axis}" for table in ("devices", "servers") for axis in ("x_m", "lat")}
        memory = ["the devices' ram_gb", "the servers' ram_gb"]
        for rule, switches, needed in (
            ("memory", set(memory), memory),
            ("CPU load", {"the servers' max_load"}, ["the devices' rate_hz"]),
            ("coverage", {"the servers' range_m", *positions}, [*coverage, "the servers' range_m"]),
        ):
            given, missing = sorted(switches & present), [name for name in needed if name not in present]
            if given and missing:
                hint = (
                    " (positions are x_m, y_m or lat, lon, alike in both tables)"
                    if rule == "coverage"
                    else ""
                )
                raise InputError(
                    f"{given[0]} column is half of the {rule} rule: add {', '.join(missing)}{hint}, "
                    "or remove the rule's columns"
                )
        if "deadline_s" in self.devices.columns and not (self.has_rates or self.idle_servers):
            raise InputError(
                "the devices' deadline_s column needs rate_hz, since a server's load sets its delay: "
                "add rate_hz or period_s, or pass --idle-servers to check each device as if it ran alone"
            )


def grown(devices: pl.DataFrame, growth: float) -> pl.DataFrame:
    """The devices with every rate higher by this share."""
    return devices.with_columns(pl.col("^rate_hz$") * (1 + growth), pl.col("^period_s$") / (1 + growth))
