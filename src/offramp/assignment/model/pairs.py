"""From a factory's rules to the pairs that they allow, one server at a time and never as a dense matrix."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import replace

import numpy as np
import polars as pl

from offramp.assignment.model.catalogue import first_of_each_kind, models_of
from offramp.assignment.model.factory import (
    DEFAULT_MAX_LOAD,
    MONTH_S,
    RANGE_TOLERANCE_M,
    Factory,
    column,
)
from offramp.assignment.model.plant import NO_GROUP, Plant
from offramp.assignment.model.problem import ROUNDING, Problem
from offramp.assignment.model.queueing import Queues, surely_late
from offramp.errors import InputError

MAX_PAIRS = 20_000_000
SHORTEST_DEGREE_OF_LATITUDE_M = 110_574

# Given a server and some devices, says which of them the rule lets it take.
Filter = Callable[[int, np.ndarray], np.ndarray]


def build_plant(factory: Factory, named: Collection[str] = ()) -> tuple[Plant, Queues | None]:
    """The plant whose valid plans keep all of the factory's rules, but for what only simulation can tell.

    `named` servers are told apart from the others of their row.
    """
    devices, servers = factory.devices, factory.servers
    first, server_count = np.arange(servers.height), servers.height
    if factory.is_monthly or factory.survive or "apart" in devices.columns:
        listed: Collection[str] = (
            devices["servers"].explode(empty_as_null=False).drop_nulls()
            if "servers" in devices.columns
            else []
        )
        first = first_of_each_kind(servers, {*named, *listed})
    factory = replace(factory, servers=(servers := servers[first]))
    kinds, count = build_problem(factory), np.diff(first, append=server_count)
    group = np.full(devices.height, NO_GROUP)
    if "apart" in devices.columns:
        mates = pl.when(pl.col("apart").count().over("apart") > 1).then(pl.col("apart").rank("dense"))
        group = devices.select(mates.cast(int).fill_null(NO_GROUP)).to_series().to_numpy()
    price = factory.weights[0] * column(servers, "price_per_month", 0)
    plant = Plant(kinds, count, price, group, factory.survive)
    if factory.weights[1] and not factory.has_queues:
        return plant, None
    network_s, service_s = _timing(factory)(kinds.server, kinds.device)
    if factory.is_monthly and not factory.weights[1]:
        plant = replace(plant, tie_break=factory.rate_hz(1)[kinds.device] * (network_s + service_s))
    if not factory.has_queues:
        return plant, None
    cores = column(servers, "cores", 1)
    first_come = np.zeros(servers.height, bool)
    if "scheduling" in servers.columns:
        first_come = servers["scheduling"].eq_missing("fifo").to_numpy()
    hardware = np.c_[column(servers, "speed_mips"), cores, first_come]
    return plant, Queues(
        factory.on_time,
        factory.rate_hz(0),
        ~np.isnan(column(devices, "period_s")),
        network_s,
        service_s,
        column(devices, "deadline_s", math.inf)[kinds.device] * (1 + ROUNDING) - network_s,
        cores,
        first_come,
        column(servers, "max_load", DEFAULT_MAX_LOAD),
        np.unique(hardware, axis=0, return_inverse=True)[1].ravel(),
    )


@np.errstate(over="ignore", invalid="ignore")  # refused at the end
def build_problem(factory: Factory) -> Problem:
    """The problem whose valid assignments are those that keep all of the factory's rules."""
    devices, servers, resources = factory.devices, factory.servers, factory.resources
    rules, everyone = filters(factory).values(), np.arange(devices.height)
    takers, pair_count = [], 0
    for index in range(servers.height):
        allowed = everyone
        for rule in rules:
            allowed = allowed[rule(index, allowed)]
        takers.append(allowed)
        pair_count += len(allowed)
        if pair_count > MAX_PAIRS:
            raise InputError(
                f"the tables allow over {MAX_PAIRS:,} device-server pairs, which is the limit: "
                "narrow them with range_m or a servers column, or split the plant"
            )
    device = np.concatenate(takers)
    order = np.argsort(device, kind="stable")
    device, server = device[order], np.repeat(np.arange(servers.height), [len(t) for t in takers])[order]

    money_weight, time_weight = factory.weights
    cost_per_s = (money_weight * column(servers, "price_per_s", 0) + time_weight) * (
        MONTH_S if factory.is_monthly else 1
    )
    cost = factory.rate_hz(1)[device] * cost_per_s[server] * np.add(*_timing(factory)(server, device))
    need, capacity = np.empty((pair_count, len(resources))), np.empty((servers.height, len(resources)))
    for index, resource in enumerate(resources):
        need[:, index], capacity[:, index] = resource.need[device], resource.capacity
    if not np.isfinite(cost.sum() + need.sum()):
        raise InputError(
            "the tables' numbers are so large or small that costs or loads overflow: check the units"
        )
    return Problem(np.searchsorted(device, np.arange(devices.height + 1)), server, cost, need, capacity)


def filters(factory: Factory) -> dict[str, Filter]:
    """The rules that one device and one server can break alone, by name."""
    devices, servers, rules = factory.devices, factory.servers, {}
    if "servers" in devices.columns:
        rules["placement"] = _placement(factory)
    if "range_m" in servers.columns:
        rules["coverage"] = _coverage(factory)
    if factory.links is not None:
        device_zone, server_zone, link = factory.zones
        rules["links"] = lambda server, some: link[device_zone[some], server_zone[server]] >= 0
    if "deadline_s" in devices.columns:
        rules["deadline"] = _deadline(factory)
    if "ram_gb" in devices.columns:
        rules["memory"] = _fits(column(devices, "ram_gb", 0), column(servers, "ram_gb", math.inf))
    return rules | {resource.name: _fits(resource.need, resource.capacity) for resource in factory.resources}


def _timing(factory: Factory) -> Callable[[np.ndarray | int, np.ndarray], tuple[np.ndarray, np.ndarray]]:
    """Given servers and devices: a task's time on the network, and on one core."""
    devices, servers, links = factory.devices, factory.servers, factory.links
    megabits, device_mbps = 8 * column(devices, "data_mb"), column(devices, "link_mbps")
    server_mbps, server_latency_s = column(servers, "link_mbps", math.inf), column(servers, "latency_s", 0)
    work_mi = column(devices, "work_mi")
    core_mips = column(servers, "speed_mips") / column(servers, "cores", 1)
    if links is not None:
        # Row −1 stands for zones with no link, which is a rule of its own.
        zone_mbps = np.r_[column(links, "link_mbps", math.inf), math.inf]
        zone_latency_s = np.r_[column(links, "latency_s", 0), 0]

    def times_s(server: np.ndarray | int, device: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mbps, latency_s = np.minimum(device_mbps[device], server_mbps[server]), server_latency_s[server]
        if links is not None:
            device_zone, server_zone, rows = factory.zones
            link = rows[device_zone[device], server_zone[server]]
            mbps, latency_s = np.minimum(mbps, zone_mbps[link]), latency_s + zone_latency_s[link]
        return megabits[device] / mbps + latency_s, work_mi[device] / core_mips[server]

    return times_s


def _fits(need: np.ndarray, capacity: np.ndarray) -> Filter:
    return lambda server, devices: need[devices] <= capacity[server] * (1 + ROUNDING)


def _deadline(factory: Factory) -> Filter:
    """Only what is necessary: the device could keep its deadline if it had the server to itself."""
    times_s, cores = _timing(factory), column(factory.servers, "cores", 1)
    deadline_s = column(factory.devices, "deadline_s", math.inf) * (1 + ROUNDING)
    poisson_hz = column(factory.devices, "rate_hz", 0) * (not factory.idle_servers)

    def meets(server: int, devices: np.ndarray) -> np.ndarray:
        network_s, service_s = times_s(server, devices)
        allowed_s = deadline_s[devices] - network_s
        late = surely_late(poisson_hz[devices], service_s, allowed_s, cores[server], factory.on_time)
        return (network_s + service_s <= deadline_s[devices]) & ~late

    return meets


def _placement(factory: Factory) -> Filter:
    names, models = factory.servers["server"].to_list(), models_of(factory.servers).to_list()
    listed, free = defaultdict(list), factory.devices["servers"].is_null().to_numpy()
    for index, cell in enumerate(factory.devices["servers"].to_list()):
        for name in cell or ():
            listed[name].append(index)

    def permits(server: int, devices: np.ndarray) -> np.ndarray:
        permitted = free.copy()
        permitted[listed[names[server]] + listed[models[server]]] = True
        return permitted[devices]

    return permits


def _coverage(factory: Factory) -> Filter:
    first, second = (column(factory.devices, axis) for axis in factory.axes)
    server_first, server_second = (column(factory.servers, axis) for axis in factory.axes)
    range_m = column(factory.servers, "range_m", math.inf)
    for kind, table, unclear in (
        ("device", factory.devices, np.isnan(first) != np.isnan(second)),
        ("server", factory.servers, np.isnan(server_first + server_second) & np.isfinite(range_m)),
    ):
        if unclear.any():
            name = table[kind][int(unclear.argmax())]
            raise InputError(f"{kind} {name!r} needs both {' and '.join(factory.axes)} for the coverage rule")
    unit_m = 1 if factory.axes[0] == "x_m" else SHORTEST_DEGREE_OF_LATITUDE_M

    def covers(server: int, devices: np.ndarray) -> np.ndarray:
        if range_m[server] == math.inf:
            return np.ones(len(devices), bool)
        reach_m, along = range_m[server] + RANGE_TOLERANCE_M, first[devices]
        near = np.flatnonzero(np.abs(along - server_first[server]) * unit_m <= reach_m)
        here = np.full(len(near), server_first[server]), np.full(len(near), server_second[server])
        covered = np.isnan(along)
        covered[near] = factory.distance_m(here, (along[near], second[devices[near]])) <= reach_m
        return covered

    return covers
