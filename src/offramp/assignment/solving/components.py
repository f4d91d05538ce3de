"""The independent parts of a plant, such as halls that share no server. Equal ones are solved once."""

import hashlib
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from offramp.assignment.model.links import NO_LINK, SharedLinks
from offramp.assignment.model.plant import NO_GROUP, Plant
from offramp.assignment.model.problem import UNASSIGNED, Problem, in_order_of_appearance

MAX_DISTINCT = 30  # with more, setting each one up would take longer than one search of them all


@dataclass(frozen=True, eq=False)
class Component:
    """A part of a plant, and where it occurs in the whole."""

    plant: Plant
    start: np.ndarray | None
    copies: list[tuple[np.ndarray, np.ndarray]]  # for each, the whole plant's devices and servers

    def write(self, own: np.ndarray, plan: np.ndarray) -> None:
        """Put its `own` plan into the whole plant's, once for each copy."""
        for devices, servers in self.copies:
            plan[:, devices] = np.r_[servers, UNASSIGNED][own]


def components_of(plant: Plant, start: np.ndarray | None = None) -> list[Component]:
    """The distinct components; none if the plant is best taken whole."""
    of_device, of_kind = _labels(plant)
    if len(labels := np.unique(of_device)) == 1 or plant.dummy_kinds:
        return []
    distinct: dict[bytes, Component] = {}
    for label in labels:
        devices, kinds = np.flatnonzero(of_device == label), np.flatnonzero(of_kind == label)
        part, servers = _part(plant, devices, kinds), np.flatnonzero(of_kind[plant.kind] == label)
        own_start = (
            None if start is None else plant.numbered_among(servers, plant.choice_of(start)[:, devices])
        )
        key = _digest(part, own_start)
        distinct.setdefault(key, Component(part, own_start, [])).copies.append((devices, servers))
        if len(distinct) > MAX_DISTINCT:
            return []
    return list(distinct.values())


def _labels(plant: Plant) -> tuple[np.ndarray, np.ndarray]:
    """Each device's component and each kind's. Devices are joined by the kinds and links they may use."""
    kinds, devices = plant.kinds, plant.device_count
    ends, size = [(kinds.device, devices + kinds.server)], devices + kinds.server_count
    if plant.links:
        crossing = plant.links.link != NO_LINK
        ends.append((kinds.device[crossing], size + plant.links.link[crossing]))
        size += len(plant.links.capacity)
    rows, columns = (np.concatenate(side, dtype=np.int32) for side in zip(*ends, strict=True))
    graph = sparse.coo_array((np.ones(len(rows), bool), (rows, columns)), (size, size))
    labels = sparse.csgraph.connected_components(graph, directed=False)[1]
    return labels[:devices], labels[devices : devices + kinds.server_count]


def _part(plant: Plant, devices: np.ndarray, kinds: np.ndarray) -> Plant:
    whole, options = plant.kinds, np.diff(plant.kinds.first_pair)[devices]
    first_pair = np.r_[0, options.cumsum()]
    pairs = np.arange(first_pair[-1]) + np.repeat(whole.first_pair[devices] - first_pair[:-1], options)
    server, links = np.searchsorted(kinds, whole.server[pairs]), None
    if plant.links and (link := plant.links.link[pairs]).max() != NO_LINK:
        link, used = _renumbered(link, NO_LINK)
        links = SharedLinks(link, plant.links.need[pairs], plant.links.capacity[used])
    return replace(
        plant,
        kinds=Problem(first_pair, server, whole.cost[pairs], whole.need[pairs], whole.capacity[kinds]),
        count=plant.count[kinds],
        price=plant.price[kinds],
        group=_renumbered(plant.group[devices], NO_GROUP)[0],
        links=links,
        **{name: values[pairs] for name, values in plant.pair_extras.items()},
    )


def _renumbered(numbers: np.ndarray, none: int) -> tuple[np.ndarray, np.ndarray]:
    """The numbers from 0 in the order in which they occur, `none` aside; and the old one of each."""
    new = numbers.copy()
    old, new[numbers != none] = in_order_of_appearance(numbers[numbers != none])
    return new, old


def _digest(plant: Plant, start: np.ndarray | None) -> bytes:
    kinds, links, digest = plant.kinds, plant.links, hashlib.sha256()
    arrays = [kinds.first_pair, kinds.server, kinds.cost, kinds.need, kinds.capacity, plant.count]
    arrays += [plant.price, plant.group, *plant.pair_extras.values(), *([] if start is None else [start])]
    for array in arrays + ([links.link, links.need, links.capacity] if links else []):
        digest.update(repr(array.shape).encode() + array.tobytes())
    return digest.digest()
