"""A plant of many zones, narrowed so that each device keeps to a few neighbouring ones.

It then falls into small components, many of them equal, which are quick to search and to simulate.
"""

import numpy as np

from offramp.assignment.model.factory import Factory
from offramp.assignment.model.plant import Plant
from offramp.assignment.model.problem import UNASSIGNED

FEWEST_DEVICES, FEWEST_ZONES = 500, 8  # of a plant that is worth narrowing
DISTRICT_DEVICES = 80  # zones share their servers in districts of up to so many devices


def narrowed(plant: Plant, factory: Factory, start: np.ndarray | None) -> Plant | None:
    """The plant in districts, plus the pairs of `start`. None if it is small, or a device lacks servers."""
    if factory.links is None or plant.device_count < FEWEST_DEVICES:
        return None
    device_zone, server_zone, _ = factory.zones
    kinds, kind_zone = plant.kinds, server_zone[plant.first_server[:-1]]
    if len(np.unique(kind_zone)) < FEWEST_ZONES:
        return None
    home = _home_zones(plant, device_zone, kind_zone)[device_zone]
    district, held, number = np.full(kind_zone.max() + 1, -1), 0, 0
    population = np.bincount(home, minlength=len(district))
    for zone in dict.fromkeys(kind_zone.tolist()):  # in the order of the servers' table
        if held and held + population[zone] > DISTRICT_DEVICES:
            held, number = 0, number + 1
        district[zone], held = number, held + population[zone]
    kept = district[home][kinds.device] == district[kind_zone][kinds.server]
    if start is not None:
        pairs = plant.pairs_of(start)
        kept[pairs[pairs != UNASSIGNED]] = True
    narrow = plant.restricted_to(np.flatnonzero(kept))
    return None if kept.all() or (narrow.options <= plant.survives).any() else narrow


def _home_zones(plant: Plant, device_zone: np.ndarray, kind_zone: np.ndarray) -> np.ndarray:
    """For each zone of devices, the zone of servers that suits it best. Of equal ones, the emptiest."""
    kinds, size = plant.kinds, np.bincount(device_zone)
    delay = kinds.cost if plant.tie_break is None else plant.tie_break
    home, population = np.zeros(len(size), np.int64), np.zeros(kind_zone.max() + 1)
    best = {}
    for zone, device in zip(*np.unique(device_zone, return_index=True), strict=True):
        pairs = kinds.pairs_of_device(device)
        best[zone] = kind_zone[kinds.server[pairs]][delay[pairs] <= delay[pairs].min() * (1 + 1e-9)]
    for zone in sorted(best, key=lambda zone: len(best[zone])):
        home[zone] = best[zone][population[best[zone]].argmin()]
        population[home[zone]] += size[zone]
    return home
