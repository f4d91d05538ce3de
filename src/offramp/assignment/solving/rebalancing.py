"""Small changes to a plan that lessen its delays in ways that solvers do not see."""

import numpy as np

from offramp.assignment.delays.verification import TARGET_FAILING, Judgement
from offramp.assignment.model.floor import Floor, numbered
from offramp.assignment.model.plant import Plant
from offramp.assignment.model.problem import UNASSIGNED

SERVERS_TRIED = 20


def is_slight(judgement: Judgement) -> bool:
    """Whether the plan would hold with any one of its late servers."""
    return len(judgement.lateness) > 1 and all(one.failing and one.is_slight for one in judgement.lateness)


def rebalanced(plant: Plant, guided: Plant, plan: np.ndarray, judgement: Judgement) -> np.ndarray | None:
    """The plan with a device taken off some of many servers that each fail in a few start-ups.

    Each goes to the cheapest server on which `guided` has room. None if none has.
    """
    plan, kinds, excess, moved = plan.copy(), guided.kinds, 1 - judgement.start_ups - TARGET_FAILING, False
    for one in judgement.lateness:
        if moved and excess <= 0:
            break
        device = one.part.devices[one.late[0]]
        row = int(plan[0, device] == one.failed)
        pairs = guided.pairs_of(plan[0])
        loads = np.zeros((plant.server_count, kinds.resource_count))
        np.add.at(loads, plan[0, pairs != UNASSIGNED], kinds.need[pairs[pairs != UNASSIGNED]])
        pair_with = np.full(len(plant.count), UNASSIGNED)
        own = np.arange(kinds.first_pair[device], kinds.first_pair[device + 1])
        pair_with[kinds.server[own]] = own
        pair, is_new = pair_with[plant.kind], ~np.isin(np.arange(plant.server_count), plan)
        fits = (pair != UNASSIGNED) & (loads + kinds.need[pair] <= kinds.capacity[plant.kind]).all(axis=1)
        fits[plan[:, device][plan[:, device] != UNASSIGNED]] = False
        cost = kinds.cost[pair] + is_new * plant.price[plant.kind]
        order = np.lexsort((cost if guided.tie_break is None else guided.tie_break[pair], cost))
        for server in order[fits[order]][:SERVERS_TRIED]:
            trial = plan.copy()
            trial[row, device] = server
            if plant.allows(trial):
                plan, excess, moved = trial, excess - one.failing, True
                break
    return plan if moved else None


def with_triggers_spread(plant: Plant, floor: Floor, plan: np.ndarray) -> np.ndarray:
    """The same places, with interchangeable devices dealt out so that each server has few of each trigger.

    They then seldom come at once, and like servers hold like devices, which is simulated only once.
    """
    kinds, random = plant.kinds, np.random.default_rng(0)
    tag = random.random(len(plant.count))[kinds.server] * (1 + kinds.cost + kinds.need.sum(axis=1))
    zone = np.zeros(len(floor.clock)) if floor.factory.links is None else floor.factory.zones[0]
    alike = numbered(np.c_[floor.model, zone, plant.group, np.bincount(kinds.device, tag, len(zone))])
    burst_group = numbered(np.c_[alike, floor.clock])
    by_group, turn = np.argsort(burst_group, kind="stable"), np.empty(len(burst_group), int)
    turn[by_group] = np.arange(len(burst_group)) - np.searchsorted(
        burst_group[by_group], burst_group[by_group]
    )
    new = np.empty_like(plan)
    new[:, np.lexsort((floor.clock, turn, alike))] = plan[:, np.lexsort((*plan[::-1], alike))]
    return new if plant.allows(new) else plan
