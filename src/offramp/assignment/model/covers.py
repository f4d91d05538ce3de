"""What any purchase must cover: devices that can use only some kinds need enough of those."""

from dataclasses import dataclass

import numpy as np

from offramp.assignment.model.plant import NO_GROUP, Plant

MAX_SETS = 200
MAX_WORK = 3e7  # pairs × sets of kinds
A_SERVER, APART = -1, -2  # in place of a resource


@dataclass(frozen=True, eq=False)
class Covers:
    """For each row, the bought servers' summed worth meets the demand, even after a failure if one counts."""

    worth: np.ndarray  # (rows, kinds), at most the demand
    demand: np.ndarray  # (rows,)
    resource: np.ndarray  # (rows,): or A_SERVER, or APART
    device: np.ndarray  # (rows,): one of those that make the demand
    may_fail: np.ndarray  # bool (kinds,)

    @classmethod
    def of(cls, plant: Plant) -> "Covers":
        kinds, options, rows = plant.kinds, plant.options, []
        needs = np.array([kinds.least_per_device(needs) for needs in kinds.need.T]).reshape(
            -1, plant.device_count
        )
        most_sets = int(np.clip(MAX_WORK / len(kinds.cost), 2, MAX_SETS))

        def reach_of(devices: np.ndarray) -> np.ndarray:
            reach = np.zeros(len(plant.count), bool)
            for device in devices:
                reach[kinds.server[kinds.pairs_of_device(device)]] = True
            return reach

        # Devices with the same options have the same sum of random tags. The choosiest come first.
        tags = np.random.default_rng(0).integers(2**40, size=len(plant.count))
        choosy = np.unique(np.add.reduceat(tags[kinds.server], kinds.first_pair[:-1]), return_index=True)[1]
        choosy = choosy[np.argsort(options[choosy], kind="stable")][:most_sets]
        everything = np.ones(len(plant.count), bool)
        for device, reach in [(0, everything), *((one, reach_of(one[None])) for one in choosy)]:
            confined = kinds.least_per_device(reach[kinds.server])
            for resource, demand in enumerate(needs @ confined):
                rows.append((np.where(reach, kinds.capacity[:, resource], 0), demand, resource, device))
            if plant.is_real[reach].all():
                rows.append((reach, 1, A_SERVER, device))
        grouped = np.flatnonzero(plant.group != NO_GROUP)
        grouped = grouped[np.argsort(plant.group[grouped], kind="stable")]
        groups = np.split(grouped, np.unique(plant.group[grouped], return_index=True)[1][1:])
        groups.sort(key=lambda members: options[members].sum() / (len(members) or 1) ** 2)
        for members in groups[:MAX_SETS]:
            if plant.is_real[reach := reach_of(members)].all():
                rows.append((reach, len(members), APART, members[:1].sum()))
        rows = [row for row in rows if row[1] > 0]
        worth, demands, resources, devices = (np.array([row[part] for row in rows]) for part in range(4))
        worth = np.minimum(worth.reshape(len(rows), len(plant.count)), demands[:, None]).astype(float)
        return cls(worth, demands.astype(float), resources, devices, plant.is_real & plant.survives)

    def supply(self, purchases: np.ndarray) -> np.ndarray:
        """What is left of each row after its worst failure, for (purchases, kinds) numbers of servers."""
        supply = purchases @ self.worth.T
        if self.may_fail.any():
            at_risk = (purchases > 0) & self.may_fail
            for row, worth in enumerate(self.worth):
                supply[:, row] -= (at_risk * worth).max(axis=1)
        return supply

    def spare(self, purchases: np.ndarray) -> np.ndarray:
        """By what share each purchase exceeds each row's demand, rounding forgiven."""
        return self.supply(purchases) / self.demand - (1 - 1e-9)
