"""The generalized assignment problem as solvers see it: allowed pairs, and limits on what servers hold."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

UNASSIGNED = -1
# Three times 0.1 must fit in 0.3, so a load may pass its limit by the rounding of binary floats, and no more.
ROUNDING = 2e-15
CLOSE_CALL = 1e-9  # of a limit: a load so near to it is summed again without rounding


@dataclass(frozen=True, eq=False)
class Problem:
    """Choose one pair per device at least cost, with each server's summed needs within its capacity.

    Pairs are sorted by device, then by server. An *assignment* is an array of each device's server,
    a *choice* an array of each device's pair. With no resources, no device affects another.
    """

    first_pair: np.ndarray  # int64 (devices + 1,): device j owns the pairs first_pair[j]:first_pair[j + 1]
    server: np.ndarray  # int64 (pairs,)
    cost: np.ndarray  # float64 (pairs,)
    need: np.ndarray  # float64 (pairs, resources), not negative
    capacity: np.ndarray  # float64 (servers, resources), inf for no limit

    @classmethod
    def from_matrices(cls, cost: np.ndarray, need: np.ndarray, capacity: np.ndarray) -> "Problem":
        """From (servers, devices) matrices. `need` and `capacity` may have a last axis of resources."""
        servers, devices = cost.shape
        need, capacity = np.atleast_3d(need), np.array(capacity, float).reshape(servers, -1)
        device, server = np.nonzero((need <= capacity[:, None]).all(axis=2).T)
        return cls(
            np.searchsorted(device, np.arange(devices + 1)),
            np.ascontiguousarray(server),
            cost[server, device].astype(float),
            np.ascontiguousarray(need[server, device], float),
            capacity,
        )

    @property
    def device_count(self) -> int:
        return len(self.first_pair) - 1

    @property
    def server_count(self) -> int:
        return len(self.capacity)

    @property
    def resource_count(self) -> int:
        return self.capacity.shape[1]

    @property
    def has_stranded_device(self) -> bool:
        return not np.diff(self.first_pair).all()

    @cached_property
    def device(self) -> np.ndarray:
        """Each pair's device."""
        return np.repeat(np.arange(self.device_count), np.diff(self.first_pair))

    @cached_property
    def by_server(self) -> tuple[np.ndarray, np.ndarray]:
        """(first, pairs), where server s has pairs[first[s]:first[s + 1]]."""
        counts = np.bincount(self.server, minlength=self.server_count)
        return np.r_[0, counts.cumsum()], np.argsort(self.server, kind="stable")

    @cached_property
    def typical_need(self) -> np.ndarray:
        """Each resource's mean need, or 1 if nothing needs it."""
        mean = np.einsum("pr->r", self.need) / len(self.need)
        return np.where(mean > 0, mean, 1)

    @cached_property
    def has_whole_costs(self) -> bool:
        """Whether all costs are whole, and small enough that their sums are exact."""
        small = np.abs(self.cost).max(initial=0) * self.device_count < 2**53
        return bool(small and (self.cost == np.rint(self.cost)).all())

    @cached_property
    def cost_range(self) -> tuple[float, float]:
        """The least and the most that a choice can cost, even one that leaves devices out."""
        starts = np.unique(self.first_pair)[:-1]
        least, most = (extreme.reduceat(self.cost, starts) for extreme in (np.minimum, np.maximum))
        return math.fsum(least.clip(max=0)), math.fsum(most.clip(min=0))

    @cached_property
    def has_whole_needs(self) -> np.ndarray:
        """Whether all needs of each resource are whole."""
        return np.array([(needs == np.rint(needs)).all() for needs in self.need.T], bool)

    @cached_property
    def _pair_keys(self) -> np.ndarray:
        return self.device * self.server_count + self.server

    def pairs_of_device(self, device: int) -> slice:
        return slice(*self.first_pair[device : device + 2])

    def tightened(self, bound: np.ndarray | float) -> np.ndarray:
        """A bound, rounded up if all costs are whole."""
        return np.asarray(np.ceil(bound - 1e-6) if self.has_whole_costs else bound)

    def choice_of(self, assignment: np.ndarray) -> np.ndarray:
        """Each device's pair; UNASSIGNED where it has no server or one that it may not use."""
        keys = np.arange(self.device_count) * self.server_count + assignment
        pairs = np.searchsorted(self._pair_keys, keys).clip(max=len(self.cost) - 1)
        return np.where((assignment != UNASSIGNED) & (self._pair_keys[pairs] == keys), pairs, UNASSIGNED)

    def assignment_of(self, choice: np.ndarray) -> np.ndarray:
        return self.server[choice]

    def cost_of(self, choice: np.ndarray) -> float:
        return float(self.cost[choice].sum())

    def allows(self, choice: np.ndarray) -> bool:
        return UNASSIGNED not in choice and not self.overdrawn(choice).any()

    def least_per_device(self, values: np.ndarray) -> np.ndarray:
        """The least of each device's pairs' values. Every device must have a pair."""
        return np.minimum.reduceat(values, self.first_pair[:-1])

    def most_per_device(self, values: np.ndarray) -> np.ndarray:
        return np.maximum.reduceat(values, self.first_pair[:-1])

    def regrets(self, values: np.ndarray) -> np.ndarray:
        """Each pair's value above the least of its device."""
        return values - self.least_per_device(values)[self.device]

    def cheapest_choice(self, values: np.ndarray) -> np.ndarray:
        """Each device's first pair of least value."""
        ties = np.flatnonzero(values == self.least_per_device(values)[self.device])
        return ties[np.searchsorted(ties, self.first_pair[:-1])]

    def loads(self, choice: np.ndarray) -> np.ndarray:
        """What each server holds of each resource."""
        loads = np.zeros_like(self.capacity)
        for resource, needs in enumerate(self.need[choice].T):
            loads[:, resource] = np.bincount(self.server[choice], needs, self.server_count)
        return loads

    def overdrawn(self, choice: np.ndarray) -> np.ndarray:
        """Whether each limit is broken. Close calls are summed again without rounding."""
        loads, servers = self.loads(choice), self.server[choice]
        close = (np.abs(loads - self.capacity) < CLOSE_CALL * loads) & ~self.has_whole_needs
        for server, resource in np.argwhere(close):
            loads[server, resource] = math.fsum(self.need[choice[servers == server], resource])
        return loads > self.capacity * (1 + ROUNDING)

    def restricted_to(self, pairs: np.ndarray) -> "Problem":
        """The same devices and servers with only these pairs, given as ascending indices."""
        return replace(
            self,
            first_pair=np.searchsorted(pairs, self.first_pair),
            server=self.server[pairs],
            cost=self.cost[pairs],
            need=self.need[pairs],
        )

    def part(self, pairs: np.ndarray) -> "Problem":
        """The problem of only these pairs, and of only the devices that have any of them."""
        restricted = self.restricted_to(pairs)
        return replace(restricted, first_pair=np.unique(restricted.first_pair))


def in_order_of_appearance(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values as they first occur, and each value's place among them."""
    distinct, first, place = np.unique(values, return_index=True, return_inverse=True)
    order = np.argsort(first)
    return distinct[order], np.argsort(order)[place]
