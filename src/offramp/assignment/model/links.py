"""Limits that several servers share: the links between zones."""

from dataclasses import dataclass, replace

import numpy as np

from offramp.assignment.model.problem import UNASSIGNED

NO_LINK = -1


@dataclass(frozen=True, eq=False)
class SharedLinks:
    """Each pair crosses at most one link, and the pairs in use on a link stay within its capacity."""

    link: np.ndarray  # int64 (pairs,), or NO_LINK
    need: np.ndarray  # float64 (pairs,)
    capacity: np.ndarray  # float64 (links,)

    def that_can_fill(self, device: np.ndarray) -> "SharedLinks | None":
        """The links that could be overloaded, if any. `device` is each pair's."""
        count = len(self.capacity) + 1
        link = self.link % count  # the last is for pairs that cross none
        _, once = np.unique(device * count + link, return_index=True)
        can_fill = np.bincount(link[once], self.need[once], count) > np.r_[self.capacity, np.inf]
        return replace(self, link=np.where(can_fill[link], self.link, NO_LINK)) if can_fill.any() else None

    def of_pairs(self, pairs: np.ndarray) -> "SharedLinks":
        return replace(self, link=self.link[pairs], need=self.need[pairs])

    def worst_loads(self, pairs: np.ndarray, home: np.ndarray) -> np.ndarray:
        """Each link's load after the failure that adds most to it.

        `pairs` has two rows: each device's pair with its server `home`, and with its backup or UNASSIGNED.
        """
        count, backed = len(self.capacity) + 1, np.flatnonzero(pairs[1] != UNASSIGNED)
        link, need = self.link[pairs] % count, self.need[pairs]  # the last is for pairs that cross none
        loads, added = np.bincount(link[0], need[0], count), np.zeros(count)
        keys, key = np.unique((home * count + link)[:, backed].ravel(), return_inverse=True)
        np.maximum.at(added, keys % count, np.bincount(key, np.r_[-need[0, backed], need[1, backed]]))
        return (loads + added)[:-1]

    def allow(self, pairs: np.ndarray, home: np.ndarray) -> bool:
        return bool((self.worst_loads(pairs, home) <= self.capacity * (1 + 1e-12)).all())
