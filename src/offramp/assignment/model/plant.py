"""An assignment problem with the rules that go beyond limits: purchases, groups, backups and deadlines."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from offramp.assignment.model.links import SharedLinks
from offramp.assignment.model.problem import CLOSE_CALL, ROUNDING, UNASSIGNED, Problem

NO_GROUP = -1


@dataclass(frozen=True, eq=False)
class Plant:
    """Servers come in *kinds* of interchangeable ones, and `kinds` is the problem with one server of each.

    Servers are numbered kind after kind. A *plan* is an array of two rows: each device's server, and its
    backup or UNASSIGNED. A server is bought if a plan names it in either row.
    """

    kinds: Problem
    count: np.ndarray  # int64 (kinds,)
    price: np.ndarray  # float64 (kinds,), paid for each server that is bought
    group: np.ndarray  # int64 (devices,): those of one group never share a server
    survives: bool = False  # whichever server fails, its devices fit on their backups
    # The estimate of deadlines: a server's summed strain stays within the tolerance of each device on it.
    # It guides the search only. No bound may use it, since it is not a necessary condition.
    strain: np.ndarray | None = None  # (pairs,)
    tolerance: np.ndarray | None = None  # (pairs,)
    tie_break: np.ndarray | None = None  # (pairs,): a second cost, which decides between plans of equal cost
    # So many of the last kinds are dummies that hold unplaced devices, which need no backup or distance.
    dummy_kinds: int = 0
    links: SharedLinks | None = None  # they hold after a failure too; None if none can fill up

    @classmethod
    def of(cls, problem: Problem, price: np.ndarray | None = None) -> "Plant":
        """The plant with one server of each kind, and no further rule."""
        servers, groups = problem.server_count, np.full(problem.device_count, NO_GROUP)
        return cls(problem, np.ones(servers, np.int64), np.zeros(servers) if price is None else price, groups)

    @property
    def device_count(self) -> int:
        return self.kinds.device_count

    @property
    def server_count(self) -> int:
        return len(self.kind)

    @cached_property
    def kind(self) -> np.ndarray:
        """Each server's kind."""
        return np.repeat(np.arange(len(self.count)), self.count)

    @cached_property
    def first_server(self) -> np.ndarray:
        """Each kind's first server, and then the number of servers."""
        return np.r_[0, self.count.cumsum()]

    @cached_property
    def is_real(self) -> np.ndarray:
        """Whether each kind is a server and not a dummy."""
        return np.arange(len(self.count)) < len(self.count) - self.dummy_kinds

    @property
    def pair_extras(self) -> dict[str, Any]:
        """The fields that have a value for each pair, where they are set."""
        fields = {"strain": self.strain, "tolerance": self.tolerance, "tie_break": self.tie_break}
        return {name: values for name, values in fields.items() if values is not None}

    @property
    def has_only_limits(self) -> bool:
        """Whether the bought servers pose a generalized assignment problem."""
        coupled = self.survives or self.tolerance is not None or self.links is not None
        return not (coupled or (self.group != NO_GROUP).any())

    @property
    def is_plain(self) -> bool:
        """Whether `kinds` says it all."""
        simple = self.has_only_limits and self.tie_break is None
        return simple and not self.price.any() and bool((self.count == 1).all())

    @cached_property
    def has_whole_costs(self) -> bool:
        whole_prices = (self.price == np.rint(self.price)).all() and self.price @ self.count < 2**52
        return self.kinds.has_whole_costs and bool(whole_prices)

    @cached_property
    def cost_range(self) -> tuple[float, float]:
        cheapest, dearest = self.kinds.cost_range
        return cheapest, dearest + float(self.price @ self.count)

    @cached_property
    def options(self) -> np.ndarray:
        """How many servers each device may use."""
        return np.bincount(self.kinds.device, self.count[self.kinds.server], self.device_count)

    @cached_property
    def choice_count(self) -> int:
        """The ways to give one device a server, and a backup if it needs one, summed over devices."""
        return int((self.options ** (1 + self.survives)).sum())

    @cached_property
    def pooled(self) -> Problem:
        """A relaxation in which all servers of a kind are one."""
        return replace(self.kinds, capacity=self.kinds.capacity * self.count[:, None])

    def tightened(self, bound: np.ndarray | float) -> np.ndarray:
        return self.kinds.tightened(bound) if self.has_whole_costs else np.asarray(bound)

    def among(self, servers: np.ndarray) -> Problem:
        """The problem of limits on these servers alone, given in ascending order and numbered from 0."""
        kinds, copies = self.kinds, self.counts_of(servers)
        ends = np.r_[0, copies[kinds.server].cumsum()]
        pairs = np.repeat(np.arange(len(kinds.cost)), copies[kinds.server])
        server = (copies.cumsum() - copies)[kinds.server[pairs]] + np.arange(len(pairs)) - ends[pairs]
        capacity = kinds.capacity[self.kind[servers]]
        return Problem(ends[kinds.first_pair], server, kinds.cost[pairs], kinds.need[pairs], capacity)

    def choice_of(self, assignment: np.ndarray) -> np.ndarray:
        """The plan for an assignment, or for a plan."""
        if assignment.ndim == 2:
            return assignment
        return np.array([assignment, np.full_like(assignment, UNASSIGNED)])

    def assignment_of(self, plan: np.ndarray) -> np.ndarray:
        return plan

    def pairs_of(self, servers: np.ndarray) -> np.ndarray:
        """Each device's pair with the kind of its entry in `servers`, or UNASSIGNED."""
        return self.kinds.choice_of(np.where(servers == UNASSIGNED, UNASSIGNED, self.kind[servers]))

    def bought(self, plan: np.ndarray) -> np.ndarray:
        return np.unique(plan[plan != UNASSIGNED])

    def counts_of(self, servers: np.ndarray) -> np.ndarray:
        """How many of these servers are of each kind."""
        return np.bincount(self.kind[servers], minlength=len(self.count))

    def numbered_among(self, servers: np.ndarray, plan: np.ndarray) -> np.ndarray:
        """The plan with each server's place among `servers`, and UNASSIGNED for any other."""
        number = np.full(self.server_count + 1, UNASSIGNED)
        number[servers] = np.arange(len(servers))
        return number[plan]

    def worst_loads(self, plan: np.ndarray, need: np.ndarray) -> np.ndarray:
        """Each server's sum of its pairs' rows of `need`, after the failure that adds most to it."""
        (home, backup), pairs = plan, self.pairs_of(plan)
        placed, backed = plan != UNASSIGNED
        loads, added = np.zeros((2, self.server_count, *need.shape[1:]))
        np.add.at(loads, home[placed], need[pairs[0, placed]])
        failovers, failover = np.unique((backup * self.server_count + home)[backed], return_inverse=True)
        moved = np.zeros((len(failovers), *need.shape[1:]))
        np.add.at(moved, failover, need[pairs[1, backed]])
        np.maximum.at(added, failovers // self.server_count, moved)
        return loads + added

    def renumbered(self, plan: np.ndarray) -> np.ndarray:
        """The same plan on the first servers of each kind."""
        bought, number = self.bought(plan), np.full(self.server_count + 1, UNASSIGNED)
        kind = self.kind[bought]
        number[bought] = self.first_server[kind] + np.arange(len(kind)) - np.searchsorted(kind, kind)
        return number[plan]

    def lacks_room(self, loads: np.ndarray) -> np.ndarray:
        """For each pair and resource: whether no server of its kind has room for it, at these loads."""
        least_loads = np.minimum.reduceat(loads, self.first_server[:-1])
        return self.kinds.need > (self.kinds.capacity - least_loads)[self.kinds.server]

    def cost_of(self, plan: np.ndarray) -> float:
        prices = self.price[self.kind[self.bought(plan)]]
        return float(self.kinds.cost[self.pairs_of(plan[0])].sum() + prices.sum())

    def allows(self, plan: np.ndarray) -> bool:
        """Whether a plan keeps every rule. Sums that come close to a limit are taken without rounding."""
        (home, backup), pairs = plan, self.pairs_of(plan)
        real = self.is_real[self.kind[home]]
        backed = real & self.survives
        if UNASSIGNED in pairs[0] or ((pairs[1] != UNASSIGNED) != backed).any():
            return False
        if (backed & ((home == backup) | ~self.is_real[self.kind[backup]])).any():
            return False
        keys = (self.group * self.server_count + plan)[:, real & (self.group != NO_GROUP)]
        if len(np.unique(keys[0])) < keys.shape[1] or (self.survives and np.isin(keys[1], keys[0]).any()):
            return False
        if self.links is not None and not self.links.allow(pairs, home):
            return False

        # The states of servers: each as it is normally, then each with the devices of one failed server.
        moving = np.flatnonzero(backed)
        failovers, failover = np.unique(
            backup[moving] * self.server_count + home[moving], return_inverse=True
        )
        host = np.r_[np.arange(self.server_count), failovers // self.server_count]
        held, state = np.r_[pairs[0], pairs[1, moving]], np.r_[home, failover + self.server_count]

        def sums(values: np.ndarray) -> np.ndarray:
            totals = np.bincount(state, values[held], len(host))
            totals[self.server_count :] += totals[host[self.server_count :]]
            return totals

        for resource, needs in enumerate(self.kinds.need.T):
            loads, limits = sums(needs), self.kinds.capacity[self.kind[host], resource]
            is_close = (loads > limits * (1 + ROUNDING)) & (loads < limits * (1 + CLOSE_CALL))
            for close in np.flatnonzero(is_close):
                loads[close] = math.fsum(needs[held[(state == close) | (state == host[close])]])
            if (loads > limits * (1 + ROUNDING)).any():
                return False
        if self.strain is None or self.tolerance is None:
            return True
        least = np.full(len(host), math.inf)
        np.minimum.at(least, state, self.tolerance[held])
        return bool((sums(self.strain) <= np.minimum(least, least[host]) * (1 + 1e-9)).all())

    def with_tolerance_as_limit(self) -> "Plant":
        """The plant for solvers that know only limits: a kind's strain is limited by its least tolerance."""
        if self.strain is None or self.tolerance is None:
            return self
        pairs = np.flatnonzero(self.strain <= self.tolerance)
        plant, limit = self.restricted_to(pairs), np.full(len(self.count), math.inf)
        np.minimum.at(limit, plant.kinds.server, self.tolerance[pairs])
        return replace(plant.with_limits(self.strain[pairs], limit), strain=None, tolerance=None)

    def with_limits(self, need: np.ndarray, capacity: np.ndarray) -> "Plant":
        """The plant with further resources: what each pair needs of them, and what each kind holds."""
        need, capacity = np.c_[self.kinds.need, need], np.c_[self.kinds.capacity, capacity]
        return replace(self, kinds=replace(self.kinds, need=need, capacity=capacity))

    def restricted_to(self, pairs: np.ndarray) -> "Plant":
        """The same devices and servers with only these pairs, given as ascending indices."""
        extras = {name: values[pairs] for name, values in self.pair_extras.items()}
        links = self.links and self.links.of_pairs(pairs)
        return replace(self, kinds=self.kinds.restricted_to(pairs), links=links, **extras)

    def only(self, devices: np.ndarray) -> "Plant":
        """The plant of the devices in this mask, each of which has a pair."""
        pairs = np.flatnonzero(devices[self.kinds.device])
        return replace(self.restricted_to(pairs), kinds=self.kinds.part(pairs), group=self.group[devices])
