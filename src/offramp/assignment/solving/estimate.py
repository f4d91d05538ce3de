"""An estimate of deadlines in a solver's terms, which learns from each plan that simulation refuses.

A device takes 1/n of a server's link, CPU or GPU if n like it are estimated to be on time there. Besides, a
CPU's summed strain stays within the tolerance of each device on it, which shields the sensitive ones.
None of this is necessary for a plan to hold, so no bound may rest on it.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from offramp.assignment.delays.scene import ZONE_LINK
from offramp.assignment.delays.verification import ON_CPU, ON_SERVER_LINK, START_UPS, Lateness
from offramp.assignment.model.floor import AT_RANDOM, SEND, STAGES, Floor, numbered
from offramp.assignment.model.links import NO_LINK, SharedLinks
from offramp.assignment.model.plant import Plant
from offramp.assignment.model.problem import UNASSIGNED
from offramp.assignment.solving.admission import Tasks, most_alike, strain_of, tolerance_of

UNGUIDED = math.inf  # the optimism at which only corrections hold anything back
DETOUR_SLACK = 0.5  # the share of a task's slack that a detour's link may take, and so may its server
NOTABLE = 0.15  # of the largest share of a queue: those who take less are not held to blame
MANY_PAIRINGS = 50  # with more, a correction for one holds for all that are more sensitive
# Where a device was late, the load falls by a factor: its allowed misses over its real ones, to a power.
BACKOFF_POWER, STRONGEST_BACKOFF = 0.15, 0.7
ON_LINK = len(STAGES)  # the column of shares for links between zones


class Correction(NamedTuple):
    """Pairings that were too much together, and the factor by which their load must fall."""

    column: int | None  # of the shares; None where the `blamed` were too sensitive for the strain
    present: np.ndarray
    blamed: np.ndarray
    backoff: float
    is_slight: bool  # they fail so seldom that a plan may have a few such servers


class Estimate:
    """Shares and tolerances for each *pairing*, which is the pairs of like devices, servers and links."""

    def __init__(self, plant: Plant, floor: Floor, *, may_limit_links: bool) -> None:
        self._plant, self._floor, kinds = plant, floor, plant.kinds
        server = plant.first_server[kinds.server]
        self._link, latency_s, _ = floor.route(server, kinds.device)
        mbps, burst_group = floor.link_mbps[self._link], numbered(np.c_[floor.model, floor.clock])
        together = np.where(floor.clock >= 0, np.bincount(burst_group)[burst_group], 1)
        key = numbered(np.c_[floor.model, together])[kinds.device] * (floor.hardware.max() + 1)
        key += floor.hardware[server]
        for values in (mbps, latency_s):
            distinct = np.unique(values)
            key = key * len(distinct) + np.searchsorted(distinct, values)
        placeable = kinds.part(np.arange(len(mbps)))
        is_detour = mbps < placeable.most_per_device(mbps)[placeable.device]
        _, first, self._pairing = np.unique(2 * key + is_detour, return_index=True, return_inverse=True)
        self._is_detour = is_detour[first] & may_limit_links
        links = np.where(may_limit_links, self._link, NO_LINK)
        has_choice = placeable.least_per_device(links) < placeable.most_per_device(links)
        self._has_other_link = has_choice[placeable.device]
        self._tasks = Tasks.of(floor, server[first], kinds.device[first], together, ~is_detour[first])
        self._strain, self._corrections = strain_of(self._tasks), list[Correction]()
        self._has_poisson = bool((floor.sources["rate_hz"][floor.clock == AT_RANDOM] > 0).any())
        self._shares: dict[float, np.ndarray] = {}
        self.trusted: np.ndarray | None = None  # a plan, perhaps partial, that is known to hold

    @property
    def has_detours(self) -> bool:
        """Whether some device may cross a slower link between zones than it has to."""
        return bool(self._is_detour.any())

    def server_shares(self, optimism: float) -> np.ndarray:
        """(pairs, stages): what each is estimated to take of its server's queues, corrections aside."""
        return self._estimated(optimism)[self._pairing, :ON_LINK]

    def guided(self, optimism: float, *, is_local: bool = False) -> Plant:
        """The plant under the estimate, or itself if nothing binds. `optimism` is a factor on the misses."""
        plant, pairing = self._plant, self._pairing
        shares, tolerance = self._corrected(optimism)
        binds = (shares > self._tasks.load * (1 + 1e-9)).any(axis=0)
        if (columns := np.flatnonzero(binds[:ON_LINK])).size:
            need = shares[:, columns][pairing]
            plant = plant.with_limits(need, np.maximum(self._trusted_loads(need), 1) * (1 + 1e-9))
        if np.isfinite(tolerance).any():
            strain, tolerance = self._strain[pairing], tolerance[pairing]
            if self.trusted is not None:
                pairs = self._plant.pairs_of(self.trusted)
                pairs = pairs[pairs != UNASSIGNED]
                borne = self._trusted_loads(strain)[plant.kinds.server[pairs]]
                tolerance[pairs] = np.maximum(tolerance[pairs], borne)
            plant = replace(plant, strain=strain, tolerance=tolerance)
        if binds[ON_LINK]:
            plant = replace(plant, links=self._links(shares[pairing, ON_LINK]))
        hopeless = ((shares.max(axis=1) > 1 + 1e-6) | (is_local & self._is_detour))[pairing]
        return plant.restricted_to(np.flatnonzero(~hopeless)) if hopeless.any() else plant

    def learn(self, plan: np.ndarray, lateness: list[Lateness], mildest_backoff: float) -> None:
        """Note a correction for each server on which the plan was late."""
        plant, on_time = self._plant, self._floor.factory.on_time
        shares = self._estimated(1.0)
        home, backup = plant.pairs_of(plan)
        for one in lateness:
            pairs = np.where((plan[0] == one.failed) & (plan[0] != UNASSIGNED), backup, home)
            victim, part = one.part.devices[one.late[0]], int(one.blamed[0])
            present, own = self._pairing[pairs[one.part.devices]], self._pairing[pairs[victim]]
            excess = min(one.missed[0] / (1 - on_time), max(one.failing / (1 - START_UPS), 1))
            backoff = float(np.clip(max(excess, 1) ** -BACKOFF_POWER, STRONGEST_BACKOFF, mildest_backoff))
            on_link = (self._link[pairs] == self._link[pairs[victim]]) & (pairs != UNASSIGNED)
            if part == ZONE_LINK and self._has_other_link[pairs[on_link]].any() and on_link.sum() > 1:
                column, present = ON_LINK, self._pairing[pairs[on_link]]
            elif part >= ON_SERVER_LINK and shares[own, part - ON_SERVER_LINK] > 0:
                column = part - ON_SERVER_LINK
            else:  # the link cannot be helped, so the server must leave it more time
                column = int(shares[own, :ON_LINK].argmax())
            kinds, copies = np.unique(present, return_counts=True)
            taken = copies * shares[kinds, column]
            is_notable = taken >= NOTABLE * taken.max()
            if (is_notable & self._is_detour[kinds]).any():
                is_notable &= self._is_detour[kinds]
            is_sensitive = self._tasks.is_poisson[own] or taken[kinds == own].sum() < taken.sum() / 2
            if part == ON_CPU and is_sensitive and self._strain[present].sum() > self._strain[own]:
                late = self._pairing[pairs[one.part.devices[one.late]]]
                correction = Correction(None, present, late, backoff, one.is_slight)
            else:
                backoff = max(backoff, mildest_backoff**2)
                correction = Correction(column, present, kinds[is_notable], backoff, one.is_slight)
            self._corrections.append(correction)

    def forget_slight(self) -> None:
        """Drop the corrections for servers that were late only because the plan had so many like them."""
        self._corrections = [one for one in self._corrections if not one.is_slight]

    def _estimated(self, optimism: float) -> np.ndarray:
        """(pairings, stages + 1): the share that each takes of a server's queues, and of its link."""
        if optimism not in self._shares:
            tasks, shares = self._tasks, self._tasks.load.copy()
            if optimism < UNGUIDED:
                link_s, is_detour = tasks.each_s[:, ON_LINK], self._is_detour
                shares[:, :ON_LINK] = _server_shares(tasks, link_s, optimism)
                # A detour's link has a limit of its own, so a server can take devices from several.
                spared = tasks._replace(slack_s=DETOUR_SLACK * tasks.slack_s)
                apart = _server_shares(spared, 0 * link_s, optimism)
                shares[is_detour, :ON_LINK] = np.minimum(shares[:, :ON_LINK], apart)[is_detour]
                on_link = tasks if optimism > 1 else spared  # the two waits seldom add up in full
                shares[:, ON_LINK] = is_detour / most_alike(on_link, np.outer(link_s, [1, 0, 0]), optimism)
            self._shares[optimism] = np.maximum(shares, tasks.load)
        return self._shares[optimism]

    def _corrected(self, optimism: float) -> tuple[np.ndarray, np.ndarray]:
        shares, strain = self._estimated(optimism).copy(), self._strain
        tolerance = np.full(len(strain), math.inf)
        if self._has_poisson and optimism < UNGUIDED:
            tolerance = tolerance_of(self._tasks, optimism)
        safe, hardware = tolerance_of(self._tasks, 1.0), self._tasks.hardware
        for column, present, blamed, backoff, _ in self._corrections:
            if column is None:
                # So too for all that are more sensitive, on like servers.
                alike = (
                    (hardware == hardware[blamed[0]])
                    & (safe < safe[blamed].max())
                    & (len(strain) > MANY_PAIRINGS)
                )
                alike[blamed] = True
                tolerance[alike] = np.minimum(tolerance[alike], strain[present].sum() * backoff)
            elif len(present) == 1:
                shares[present, column] = 2
            elif shares[present, column].sum() < 1 / backoff:
                shape = np.maximum(self._estimated(1.0)[:, column], 1e-9)
                is_blamed = np.isin(present, blamed)
                wanted = 1 / backoff - shares[present[~is_blamed], column].sum()
                raised = np.minimum(shape[blamed] * wanted / shape[present[is_blamed]].sum(), 1)
                shares[blamed, column] = np.maximum(shares[blamed, column], raised)
        return shares, np.maximum(tolerance, strain)

    def _links(self, share: np.ndarray) -> SharedLinks | None:
        """The links between zones as limits on the pairs' shares, with room for the trusted plan."""
        whole = np.ones(len(self._floor.link_mbps) - 1)
        if (links := SharedLinks(self._link, share, whole).that_can_fill(self._plant.kinds.device)) is None:
            return self._plant.links
        if self.trusted is None:
            return replace(links, capacity=whole + 1e-9)
        pairs = self._plant.pairs_of(self.trusted)
        placed = pairs[0] != UNASSIGNED
        borne = links.worst_loads(pairs[:, placed], self.trusted[0, placed])
        return replace(links, capacity=np.maximum(borne, 1) * (1 + 1e-9))

    def _trusted_loads(self, need: np.ndarray) -> np.ndarray:
        """The most that a server of each kind holds in the trusted plan, after any failure."""
        most = np.zeros((len(self._plant.count), *need.shape[1:]))
        if self.trusted is not None:
            np.maximum.at(most, self._plant.kind, self._plant.worst_loads(self.trusted, need))
        return most


def _server_shares(tasks: Tasks, link_s: np.ndarray, optimism: float) -> np.ndarray:
    """(pairings, stages): the share of each queue of a server whose devices all take `link_s` of one link."""
    own_s = tasks.each_s[:, :ON_LINK]
    each_s = own_s * np.where(tasks.is_poisson[:, None], [1, 0, 1], 1)
    each_s[:, SEND] = np.maximum(each_s[:, SEND], link_s)
    part = own_s * (each_s > 0) / np.maximum(each_s.max(axis=1), 1e-300)[:, None]
    # Where the link is the narrowest, the server's own queues count in its place.
    part /= np.where(part.any(axis=1), part.max(axis=1), 1)[:, None]
    return part / most_alike(tasks, each_s, optimism)[:, None]
