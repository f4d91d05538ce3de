"""From a factory's rules to the pairs that they allow, one server at a time and never as a dense matrix."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import replace

import numpy as np
import polars as pl

from offramp.assignment.model.catalogue import first_of_each_kind, models_of
from offramp.assignment.model.factory import MONTH_S, RANGE_TOLERANCE_M, Factory, column
from offramp.assignment.model.floor import AT_RANDOM, GPU, SEND, Floor
from offramp.assignment.model.links import SharedLinks
from offramp.assignment.model.plant import NO_GROUP, Plant
from offramp.assignment.model.problem import ROUNDING, Problem
from offramp.assignment.model.queueing import surely_late
from offramp.errors import InputError

MAX_PAIRS = 20_000_000
SHORTEST_DEGREE_OF_LATITUDE_M = 110_574

# Given a server and some devices, says which of them the rule lets it take.
Filter = Callable[[int, np.ndarray], np.ndarray]


def build_plant(factory: Factory, named: Collection[str] = ()) -> Plant:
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
    breaks_ties = factory.is_monthly and not factory.weights[1]
    if not breaks_ties and factory.links is None:
        return plant
    floor = Floor.of(factory)
    route = floor.route(kinds.server, kinds.device)
    mbps = (floor.sources["rate_hz"] * floor.sources["amount"][:, SEND])[kinds.device]
    if breaks_ties:
        # A link's load is the seconds of delay that it adds, each second, to whatever else is on it.
        delay_s = factory.rate_hz(1)[kinds.device] * route.time_s
        plant = replace(plant, tie_break=delay_s + mbps / floor.link_mbps[route.link])
    return replace(
        plant, links=SharedLinks(route.link, mbps, floor.link_mbps[:-1]).that_can_fill(kinds.device)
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
    cost = factory.rate_hz(1)[device] * cost_per_s[server] * Floor.of(factory).route(server, device).time_s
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
    floor = Floor.of(factory)
    if "gpu_runtime_s" in devices.columns:
        rules["a GPU"] = _fits(floor.sources["amount"][:, GPU] > 0, floor.processors[:, GPU])
    rate_hz, slowest_mbps = floor.sources["rate_hz"], min(floor.speed[:, SEND].min(), floor.link_mbps.min())
    if (rate_hz * floor.sources["amount"][:, SEND] > floor.sources["link_mbps"].clip(max=slowest_mbps)).any():
        rules["traffic"] = lambda server, some: (
            rate_hz[some] * floor.route(server, some).stage_s[:, SEND] <= 1 + ROUNDING
        )
    if "deadline_s" in devices.columns:
        rules["deadline"] = _deadline(floor)
    if "ram_gb" in devices.columns:
        rules["memory"] = _fits(column(devices, "ram_gb", 0), column(servers, "ram_gb", math.inf))
    return rules | {resource.name: _fits(resource.need, resource.capacity) for resource in factory.resources}


def _fits(need: np.ndarray, capacity: np.ndarray) -> Filter:
    return lambda server, devices: need[devices] <= capacity[server] * (1 + ROUNDING)


def _deadline(floor: Floor) -> Filter:
    """The necessary part of the deadline rule: the device could keep it with the server to itself."""
    factory, deadline_s, is_fixed = floor.factory, floor.sources["deadline_s"], floor.spread == 0
    poisson_hz = floor.sources["rate_hz"] * (floor.clock == AT_RANDOM) * (not factory.idle_servers)
    # Whichever amount is at its high quantile, the other is at least its least.
    high = np.ones_like(floor.spread) if factory.idle_servers else floor.quantile(factory.on_time)
    least = is_fixed | factory.idle_servers
    queued = np.flatnonzero(poisson_hz @ floor.sources["amount"])  # the stages of Poisson tasks

    def meets(server: int, devices: np.ndarray) -> np.ndarray:
        route = floor.route(server, devices)
        least_s = route.stage_s * least[devices]
        slack_s = deadline_s[devices] - route.latency_s - least_s.sum(axis=1)
        kept = (route.stage_s * high[devices] - least_s).max(axis=1) <= slack_s
        for stage in queued:
            own_s, processors = least_s[:, stage], max(floor.processors[server, stage], 1)
            kept &= ~surely_late(poisson_hz[devices], own_s, slack_s + own_s, processors, factory.on_time)
        return kept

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
