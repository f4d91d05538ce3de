"""Why devices cannot be placed, in the user's terms, and what would help."""

import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from offramp.assignment.model.covers import A_SERVER, APART, Covers
from offramp.assignment.model.factory import Factory
from offramp.assignment.model.pairs import filters
from offramp.assignment.model.plant import Plant
from offramp.assignment.model.problem import Problem
from offramp.errors import some_of

# For each rule: what the device asks, and the change that would help.
_WORDS = {
    "placement": ("placement", "list more servers for it"),
    "coverage": ("position", "raise a range_m or add a server near it"),
    "links": ("zone", "list a link from its zone to a server's, even if that is its own"),
    "deadline": ("deadline", "relax deadline_s, lower --on-time, or add a faster link or server"),
    "memory": ("memory need", "add a server with more ram_gb"),
    "a GPU": ("need of a GPU", "add a server with gpus"),
    "traffic": ("traffic", "it sends more than its link carries, so lower its rate or raise a link_mbps"),
    "link load": ("traffic", "add a server with a higher link_mbps"),
    "GPU load": ("GPU load", "lower its rate, raise a max_load or add a server with faster GPUs"),
    "CPU load": ("CPU load", "lower its rate_hz, raise a max_load or add a faster server"),
    "device count": ("need of a place", "raise a max_devices"),
}
_ALONE = {
    ("position",): "covers",
    ("need of a place",): "has a place for",
    ("zone",): "has a link to",
    ("need of a GPU",): "has a GPU for",
}


class Shortage(NamedTuple):
    """The devices that can use only `servers` need more of a resource than those hold."""

    resource: int
    servers: np.ndarray
    need: float
    capacity: float


def find_shortage(problem: Problem, prices: np.ndarray | None = None) -> Shortage | None:
    """A shortage on a set of the dearest servers: where nothing is valid, scarce ones' prices rise most."""
    for resource in range(problem.resource_count):
        order = np.arange(problem.server_count) if prices is None else np.argsort(-prices[:, resource])
        last_rank = problem.most_per_device(np.argsort(order)[problem.server])
        need = np.bincount(
            last_rank, problem.least_per_device(problem.need[:, resource]), len(order)
        ).cumsum()
        capacity = problem.capacity[order, resource].cumsum()
        if len(short := np.flatnonzero(need > capacity * (1 + 1e-9))):
            end = short[-1] if short[-1] == len(order) - 1 else (need - capacity).argmax()
            return Shortage(resource, np.sort(order[: end + 1]), need[end], capacity[end])
    return None


def describe_shortage(shortage: Shortage, name: str, unit: str, servers: Sequence[str]) -> str:
    missing = shortage.need - shortage.capacity
    # At least two digits of what is missing, but places come whole.
    decimals = 0 if unit == "places" else max(1, 1 - int(np.floor(np.log10(missing))))
    need, capacity, missing_text = (
        f"{amount:,.{decimals}f} {'place' if (amount, unit) == (1, 'places') else unit}"
        for amount in (shortage.need, shortage.capacity, missing)
    )
    if len(shortage.servers) == len(servers):
        return f"{name}: devices need {need}, servers hold {capacity}; add at least {missing_text}"
    scarce = some_of([servers[server] for server in shortage.servers])
    return (
        f"{name}: the devices that can use only {scarce} need {need}, and there is {capacity}; "
        f"add at least {missing_text} there, or let them use other servers"
    )


def why_uncovered(
    plant: Plant, devices: Sequence[str], servers: Sequence[str], resources: Mapping[str, str]
) -> str | None:
    """What all the servers together cannot cover, for groups or after a failure."""
    covers = Covers.of(plant)
    spare = covers.spare(plant.count[None])[0]
    if not (spare < 0).any():
        return None
    row = int(np.lexsort((spare, covers.resource >= 0, spare >= 0))[0])
    reach, device = np.flatnonzero(covers.worth[row, plant.kind] > 0), devices[covers.device[row]]
    names = some_of([servers[server] for server in reach.tolist()])
    if covers.resource[row] == A_SERVER:
        return why_no_backup(device, names)
    if covers.resource[row] == APART:
        spare_too = " with a spare" if plant.survives else ""
        wanted = int(covers.demand[row]) + plant.survives
        return (
            f"apart: the group of {device} needs {wanted} servers{spare_too}, "
            f"and can use only {names}; add {wanted - len(reach)} that it may use, or split the group"
        )
    left = covers.supply(plant.count[None])[0, row]
    name, unit = list(resources.items())[covers.resource[row]]
    shortage = describe_shortage(
        Shortage(covers.resource[row], reach, covers.demand[row], left), name, unit, servers
    )
    largest = servers[reach[covers.worth[row, plant.kind[reach]].argmax()]]
    return f"survive: once {largest} has failed, {shortage}" if plant.survives else shortage


def why_no_backup(device: str, server: str) -> str:
    return f"survive: {device} can use only {server}, so it has no backup; add a server that it may use"


def why_no_server(factory: Factory, devices: np.ndarray) -> list[str]:
    """The fewest rules that shut out each of these devices, which no server may take."""
    rules = filters(factory)
    passed: dict[int, np.ndarray] = {}  # for a set of rules, as bits: whether some server passes just those
    for server in range(factory.servers.height):
        bits = np.sum(
            [rule(server, devices).astype(int) << bit for bit, rule in enumerate(rules.values())], axis=0
        )
        for pattern in np.unique(bits).tolist():
            passed[pattern] = passed.get(pattern, False) | (bits == pattern)

    @functools.cache
    def fewest_rules(patterns: frozenset[int]) -> tuple[int, ...]:
        sets = (
            bits for size in range(len(rules)) for bits in itertools.combinations(range(len(rules)), size + 1)
        )
        return next(bits for bits in sets if not any(all(one >> bit & 1 for bit in bits) for one in patterns))

    words = [_WORDS.get(rule, (f"{rule} need", f"add a server with more {rule}")) for rule in rules]
    reasons = []
    for row, name in enumerate(factory.devices["device"].gather(devices)):
        patterns = frozenset(pattern for pattern, mask in passed.items() if mask[row])
        asks, helps = zip(*(words[bit] for bit in fewest_rules(patterns)), strict=True)
        together = " together" if len(asks) > 1 else ""
        unmet = _ALONE.get(asks, f"meets the {' and the '.join(asks)} of")
        reasons.append(f"no server {unmet} {name}{together}: {'; or '.join(helps)}")
    return reasons


def why_crowded_out(
    plant: Plant, loads: np.ndarray, devices: np.ndarray, resources: Sequence[str], other_rules: Sequence[str]
) -> list[str]:
    """The resources that are too full for each of these unassigned devices, which some server may take."""
    problem, too_full = plant.kinds, plant.lacks_room(loads)
    has_room = "the solver stopped before it found the room that is left for it"
    if other_rules:
        has_room = (
            f"where there is room for it, no way was found to keep the {' and '.join(other_rules)} rule"
        )
    reasons = []
    for device in devices:
        full = too_full[problem.pairs_of_device(device)]
        if not full.any(axis=1).all():
            reasons.append(has_room)
            continue
        blocking = full.all(axis=0) if full.all(axis=0).any() else full.any(axis=0)
        names = " or ".join(np.array(resources)[blocking])
        reasons.append(f"every server that it may use is at its {names} limit")
    return reasons
