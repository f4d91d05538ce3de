"""Recomputes a plan's cost and every rule from the user's own data, apart from the solvers."""

import math
from dataclasses import dataclass

import numpy as np
import polars as pl

from offramp.assignment.model.catalogue import models_of
from offramp.assignment.model.factory import DEFAULT_MAX_LOAD, MONTH_S, RANGE_TOLERANCE_M, Factory, column
from offramp.assignment.model.problem import ROUNDING, UNASSIGNED
from offramp.readers.factory import amount_column


@dataclass(frozen=True)
class Audit:
    """What a plan costs and which rules it breaks. Arrays hold 0 for an unassigned device."""

    violations: list[str]
    device_cost: np.ndarray
    server_cost: np.ndarray  # for having each server: 0 unless it is used
    loads: np.ndarray  # (servers, resources)
    worst_loads: np.ndarray  # the same, each after the failure that adds most to it
    time_s: np.ndarray | None = None  # of one task on an idle server
    money: float | None = None
    latency_s: float | None = None
    link_mbps: np.ndarray | None = None  # (2, links): between zones, normally and at the worst failure

    @property
    def cost(self) -> float:
        return math.fsum(np.r_[self.device_cost, self.server_cost])


def check(factory: Factory, assignment: np.ndarray, backup: np.ndarray | None = None) -> Audit:
    """Audit each device's server and backup. Unassigned devices cost nothing and break no rule.

    Deadlines are checked here only under `idle_servers`. Otherwise they are for simulation to judge.
    """
    servers, placed = factory.servers, np.flatnonzero(assignment != UNASSIGNED)
    backup = np.full(len(assignment), UNASSIGNED) if backup is None else backup
    backed = placed[(backup[placed] != UNASSIGNED) & (backup[placed] != assignment[placed])]
    devices, home = factory.devices[placed], assignment[placed]
    violations, time_s = _check_pairs(factory, devices, home)
    violations += [
        f"{fault} on its backup"
        for fault in _check_pairs(factory, factory.devices[backed], backup[backed])[0]
    ]
    if factory.survive:
        violations += [
            f"backup of {name}" for name in factory.devices["device"].gather(np.setdiff1d(placed, backed))
        ]
    if "apart" in devices.columns:
        homes = devices.select("device", "apart", host=home).drop_nulls()
        moved = factory.devices[backed].select("device", "apart", host=backup[backed])
        together = (
            homes.filter(pl.len().over("apart", "host") > 1),
            moved.join(homes, ["apart", "host"], "semi"),
        )
        violations += [f"apart of {name}" for name in pl.concat(together)["device"]]

    every = factory.devices
    rate_hz = np.fmin(column(every, "rate_hz"), 1 / column(every, "period_s"))
    mbps = np.nan_to_num(rate_hz) * 8 * column(every, "data_mb")
    max_load = column(servers, "max_load", DEFAULT_MAX_LOAD)
    shared = {
        "memory": (column(every, "ram_gb", 0), column(servers, "ram_gb", math.inf)),
        "CPU load": (
            np.nan_to_num(rate_hz) * (column(every, "work_mi", 0) + column(every, "runtime_s", 0)),
            max_load
            * (column(servers, "speed_mips", 0) + column(servers, "speed", 0) * column(servers, "cores", 1)),
        ),
        "GPU load": (
            np.nan_to_num(rate_hz) * column(every, "gpu_runtime_s", 0),
            max_load * column(servers, "gpus") * column(servers, "gpu_speed", 1),
        ),
        "link load": (mbps, column(servers, "link_mbps", math.inf)),
        "device count": (np.ones(every.height), column(servers, "max_devices", math.inf)),
    }
    for name in factory.amounts:
        shared[name] = column(every, amount_column(name), 0), column(servers, amount_column(name))
    loads, worst_loads = np.zeros((2, servers.height, len(factory.resources)))
    for index, resource in enumerate(factory.resources):
        needs, limits = shared[resource.name]
        loads[:, index], worst_loads[:, index] = _loads(needs, assignment, backup, servers.height)
        overdrawn = servers["server"].filter(_exceeds(worst_loads[:, index], limits))
        violations += [f"{resource.name} of {name}" for name in overdrawn]

    link_mbps = _link_loads(factory, mbps, np.array([assignment, backup]))
    _, speeds, names = factory.shared_links
    violations += [
        f"load of the link {names[one]}" for one in np.flatnonzero(link_mbps[1] > speeds * (1 + 2e-12))
    ]

    busy_s, span_s = np.nan_to_num(rate_hz[placed], nan=1) * time_s, MONTH_S if factory.is_monthly else 1
    money = column(servers, "price_per_s", 0)[home] * busy_s * span_s
    rent = column(servers, "price_per_month", 0) * np.isin(
        np.arange(servers.height), np.r_[home, backup[backed]]
    )
    (money_weight, time_weight), (device_cost, idle_time_s) = factory.weights, np.zeros((2, len(assignment)))
    device_cost[placed], idle_time_s[placed] = money_weight * money + time_weight * busy_s * span_s, time_s
    all_money = (
        math.fsum(np.r_[money, rent]) if factory.is_monthly or "price_per_s" in servers.columns else None
    )
    return Audit(
        violations,
        device_cost,
        money_weight * rent,
        loads,
        worst_loads,
        idle_time_s,
        all_money,
        math.fsum(busy_s),
        link_mbps,
    )


def check_matrices(
    cost: np.ndarray,
    need: np.ndarray,
    capacity: np.ndarray,
    price: np.ndarray,
    assignment: np.ndarray,
    backup: np.ndarray,
) -> Audit:
    """Audit a plan for a benchmark's (servers, devices) matrices, where there are no backups."""
    placed = np.flatnonzero(assignment != UNASSIGNED)
    hosts = assignment[placed]
    device_cost = np.zeros(len(assignment))
    device_cost[placed] = cost[hosts, placed]
    loads = _sums(need[hosts, placed], hosts, len(capacity))[:, None]
    violations = [f"capacity of {server + 1}" for server in np.flatnonzero(_exceeds(loads[:, 0], capacity))]
    return Audit(violations, device_cost, price * np.isin(np.arange(len(price)), hosts), loads, loads)


def _check_pairs(
    factory: Factory, devices: pl.DataFrame, servers: np.ndarray
) -> tuple[list[str], np.ndarray]:
    """The rules that each device breaks on its server alone, and its task's time there."""
    hosts, broken = factory.servers[servers], {}
    mbps = np.minimum(column(devices, "link_mbps"), column(hosts, "link_mbps", math.inf))
    latency_s = column(hosts, "latency_s", 0)
    if factory.links is not None:
        ends = pl.DataFrame({"device_zone": devices["zone"], "server_zone": hosts["zone"]})
        links = ends.join(
            factory.links.with_columns(listed=True), ends.columns, "left", maintain_order="left"
        )
        mbps = np.minimum(mbps, column(links, "link_mbps", math.inf))
        latency_s = latency_s + column(links, "latency_s", 0)
        broken["links"] = links["listed"].is_null().to_numpy()
    compute_s = column(devices, "work_mi") * column(hosts, "cores", 1) / column(hosts, "speed_mips")
    if "runtime_s" in devices.columns:
        compute_s = column(devices, "runtime_s") / column(hosts, "speed")
    compute_s = compute_s + column(devices, "gpu_runtime_s", 0) / column(hosts, "gpu_speed", 1)
    broken["GPU"] = (column(devices, "gpu_runtime_s", 0) > 0) & (column(hosts, "gpus", 0) == 0)
    rate_hz = np.nan_to_num(np.fmin(column(devices, "rate_hz"), 1 / column(devices, "period_s")))
    broken["traffic"] = _exceeds(rate_hz * 8 * column(devices, "data_mb"), mbps)
    time_s = 8 * column(devices, "data_mb") / mbps + latency_s + compute_s
    broken["memory"] = _exceeds(column(devices, "ram_gb", 0), column(hosts, "ram_gb", math.inf))
    if not factory.has_queues:
        broken["deadline"] = _exceeds(time_s, column(devices, "deadline_s", math.inf))
    if "range_m" in hosts.columns:
        points = ([column(table, axis) for axis in factory.axes] for table in (hosts, devices))
        broken["coverage"] = (
            factory.distance_m(*points) > column(hosts, "range_m", math.inf) + RANGE_TOLERANCE_M
        )
    if "servers" in devices.columns:
        rows = zip(devices["servers"].to_list(), hosts["server"], models_of(hosts), strict=True)
        broken["placement"] = np.array(
            [cell is not None and {*names}.isdisjoint(cell) for cell, *names in rows], bool
        )
    return [
        f"{rule} of {name}" for rule, mask in broken.items() for name in devices["device"].filter(mask)
    ], time_s


def _link_loads(factory: Factory, mbps: np.ndarray, plan: np.ndarray) -> np.ndarray:
    """The load of each link between zones: normally, and after the failure that adds most."""
    link, speeds, _ = factory.shared_links
    loads = np.zeros((2, len(speeds)))
    if factory.links is None:
        return loads
    rows = factory.links.select("device_zone", "server_zone", link=link)
    zones = pl.concat([factory.servers["zone"], pl.Series([None], dtype=pl.String)])
    devices = pl.DataFrame({"device_zone": factory.devices["zone"], "mbps": mbps, "home": plan[0]})
    usual, moved = (
        devices.with_columns(server_zone=zones.gather(servers)).join(rows, ["device_zone", "server_zone"])
        for servers in plan
    )
    loads[:] = _sums(usual["mbps"].to_numpy(), usual["link"].to_numpy(), len(speeds))
    changes = (
        pl.concat([moved, usual.with_columns(-pl.col("mbps"))]).group_by("link", "home").agg(pl.sum("mbps"))
    )
    added = changes.group_by("link").agg(pl.max("mbps").clip(0))
    loads[1, added["link"]] += added["mbps"].to_numpy()
    return loads


def _loads(
    needs: np.ndarray, home: np.ndarray, backup: np.ndarray, server_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each server's load, normally and after the failure that adds most."""
    placed, backed = home != UNASSIGNED, (home != UNASSIGNED) & (backup != UNASSIGNED)
    loads, added = _sums(needs[placed], home[placed], server_count), np.zeros(server_count)
    if backed.any():
        failovers, failover = np.unique(np.c_[home, backup][backed], axis=0, return_inverse=True)
        np.maximum.at(added, failovers[:, 1], _sums(needs[backed], failover.ravel(), len(failovers)))
    return loads, loads + added


def _exceeds(amount: np.ndarray, limit: np.ndarray) -> np.ndarray:
    # Twice the solvers' allowance, since the same formula rounds differently in another order.
    return amount > limit * (1 + 2 * ROUNDING)


def _sums(needs: np.ndarray, hosts: np.ndarray, server_count: int) -> np.ndarray:
    groups = np.split(needs[np.argsort(hosts)], np.bincount(hosts, minlength=server_count).cumsum()[:-1])
    return np.array([math.fsum(group) for group in groups])
