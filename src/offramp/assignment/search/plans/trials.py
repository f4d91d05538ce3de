"""Search under any rules: fit all devices on a cheaper purchase, or rearrange them on the present one."""

from collections import Counter, deque
from dataclasses import replace
from functools import partial

import numpy as np

from offramp.assignment.bounds.covering import Mix, cheapest_mix
from offramp.assignment.incumbent import Incumbent
from offramp.assignment.model.covers import Covers
from offramp.assignment.model.plant import Plant
from offramp.assignment.model.problem import UNASSIGNED
from offramp.assignment.search import log_uniform
from offramp.assignment.search.plans.loads import Devices
from offramp.assignment.search.plans.refilling import Effort, refill
from offramp.assignment.solver import Outcome, SolverSettings
from offramp.errors import InputError

MAX_SURVIVING_SERVERS = 3_000  # in play at once; the table of who backs up whom grows with their square
SAMPLED_CHANGES = 400


def greedy_plan(plant: Plant, settings: SolverSettings) -> Outcome:
    """`greedy` for a plant: the largest devices first, each where it adds least, buying as it goes."""
    incumbent = Incumbent(plant, settings)
    filling(incumbent, settings.start).step()
    return incumbent.outcome()


def filling(incumbent: Incumbent, start: np.ndarray | None) -> "Trials":
    guidance = Guidance(incumbent.problem, Covers.of(incumbent.problem), None)
    return Trials(incumbent, guidance, start, np.random.default_rng(0))


class Guidance:
    """What all threads' trials go by."""

    def __init__(self, plant: Plant, covers: Covers, time_limit_s: float | None) -> None:
        """Without a `time_limit_s` it goes by costs alone."""
        kinds, guessed = plant.kinds, plant
        if plant.strain is not None and plant.tolerance is not None:
            # Within each tolerance, the devices' shares of their own tolerances add up to 1 at most.
            need = np.c_[kinds.need, np.minimum(plant.strain / np.maximum(plant.tolerance, 1e-300), 2)]
            guessed = replace(
                plant,
                kinds=replace(kinds, need=need, capacity=np.c_[kinds.capacity, np.ones(len(plant.count))]),
            )
        self.mix = Mix(np.zeros_like(guessed.kinds.capacity), np.zeros(len(plant.count)))
        if time_limit_s is not None:
            self.mix = cheapest_mix(guessed, time_limit_s)
        self.covers, rent = self.mix.added_to(covers, guessed), self.mix.rent(guessed)
        self.packing = Devices.of(plant, kinds.cost + rent)
        self.saving = Devices.of(plant, kinds.cost) if plant.price.any() else self.packing
        self.floor = kinds.least_per_device(kinds.cost).sum()
        self.snugness = (
            rent.mean() or self.packing.guide.mean() or plant.price.mean() / plant.device_count or 1.0
        )
        self.proposals: deque[np.ndarray] = deque(maxlen=50)  # purchases to try, as numbers of each kind


class Trials:
    """One thread's share of the work on an incumbent."""

    def __init__(
        self, incumbent: Incumbent, guidance: Guidance, start: np.ndarray | None, random: np.random.Generator
    ) -> None:
        self._incumbent, self._guidance, self._random = incumbent, guidance, random
        self._draw = partial(log_uniform, random)
        self._plant: Plant = incumbent.problem
        nowhere = np.full(self._plant.device_count, UNASSIGNED)
        self.draft = self._plant.choice_of(nowhere if start is None else start)
        self._by_size = np.argsort(-guidance.packing.size, kind="stable")
        self._tries: Counter[bytes] = Counter()
        self._steps = 0

    def step(self, proposal: np.ndarray | None = None) -> None:
        """`proposal` is a purchase to try, as the number of each kind."""
        plant, guidance, plan = self._plant, self._guidance, self._incumbent.choice
        self._steps += 1
        if plan is None:
            self.build(self._by_size, int(self._draw(20, 500 * self._steps)) if self._steps > 1 else 0)
            return
        extra = plant.kinds.cost[plant.pairs_of(plan[0])].sum() - guidance.floor
        paid = plant.price[plant.kind[plant.bought(plan)]].sum()
        if proposal is not None:
            self._try(proposal, plan, polish=extra > 0)
        elif not paid or self._random.random() < np.clip(3 * extra / paid, 0.1 * (extra > 0), 0.6):
            spares = self._random.random(len(plant.count)) < 4 / len(plant.count)
            servers = self._servers(
                np.minimum(self._counts(plan) + spares + plant.count * (plant.price == 0), plant.count), plan
            )
            effort = Effort(0, self._cost_steps(), self._temperature(plan), guidance.snugness)
            self._offer(
                self._refilled(guidance.saving, servers, plant.price[plant.kind[servers]], plan, effort)
            )
        elif (counts := self._next_purchase(plan, dearer_by=0.1 * extra)) is not None:
            self._try(counts, plan, polish=extra > 0)

    def build(self, order: np.ndarray, patience: int) -> None:
        """Go on with the draft, buying as the linear relaxation would and then whatever is needed."""
        plant, guidance, random = self._plant, self._guidance, self._random
        if self._steps % 10 == 9:
            self.draft = np.where(random.random(plant.device_count) < random.random(), UNASSIGNED, self.draft)
        planned = np.ceil(1.1 * guidance.mix.servers - 1e-6).astype(np.int64) * (plant.count > 1)
        for growth in range(32):
            counts = np.minimum(np.maximum(planned, self._counts(self.draft)) + 2 * 2**growth, plant.count)
            servers = self._servers(counts, self.draft)
            kind = plant.kind[servers]
            price = np.where(
                servers - plant.first_server[kind] < guidance.mix.servers[kind] * 1.1, 0, plant.price[kind]
            )
            last = not (self._counts(self.draft) == counts)[counts < plant.count].any() and (
                growth > 0 or (counts == plant.count).all()
            )
            effort = Effort(
                patience * last, 0, 0.0, guidance.snugness * (self._draw(0.3, 30) if patience else 1)
            )
            self.draft = self._refilled(guidance.packing, servers, price, self.draft, effort, order)
            if last or UNASSIGNED not in self.draft[0]:
                break
        self._offer(self.draft)

    def _try(self, counts: np.ndarray, plan: np.ndarray, *, polish: bool) -> None:
        """Each new server starts with the devices of one that goes."""
        plant, guidance = self._plant, self._guidance
        self._tries[counts.tobytes()] += 1
        servers, bought = self._servers(counts, plan), plant.bought(plan)
        heir = np.r_[np.arange(plant.server_count), UNASSIGNED]
        gone, new = (
            self._random.permutation(np.setdiff1d(*sets)) for sets in ((bought, servers), (servers, bought))
        )
        heir[gone[: len(new)]] = new[: len(gone)]
        patience = int(self._draw(100, 1000 * min(self._tries[counts.tobytes()], 10)))
        effort = Effort(patience, 0, 0.0, guidance.snugness * self._draw(0.3, 30))
        trial = self._refilled(guidance.packing, servers, np.zeros(len(servers)), heir[plan], effort)
        if polish and UNASSIGNED not in trial[0]:
            effort = Effort(0, self._cost_steps(), self._temperature(trial), guidance.snugness)
            trial = self._refilled(guidance.saving, servers, plant.price[plant.kind[servers]], trial, effort)
        self._offer(trial)

    def _next_purchase(self, plan: np.ndarray, dearer_by: float) -> np.ndarray | None:
        """A proposal, or else an exchange of servers that is cheaper, roomy and little tried."""
        plant, guidance, random, now = self._plant, self._guidance, self._random, self._counts(plan)
        if guidance.proposals and random.random() < 0.2:
            counts = guidance.proposals[random.integers(len(guidance.proposals))]
            if plant.price @ (counts - now) < dearer_by and random.random() < 3 / (
                3 + self._tries[counts.tobytes()]
            ):
                return counts
        samples = (
            int(np.clip(4e6 / guidance.covers.worth.size, 30, SAMPLED_CHANGES))
            if guidance.covers.may_fail.any()
            else SAMPLED_CHANGES
        )
        pools = np.flatnonzero(now * plant.price > 0), np.flatnonzero(now < plant.count)
        options = np.tile(now, (samples, 1))
        for sign, pool in zip((-1, 1), pools, strict=True):
            for chance in (0.9, 0.4, 0.3) if len(pool) else ():
                options[np.arange(samples), random.choice(pool, samples)] += sign * (
                    random.random(samples) < chance
                )
        options = np.where(plant.price == 0, plant.count, options)
        saving = (now - options) @ plant.price
        level = random.random() < 0.3
        sound = (
            (options >= 0).all(axis=1)
            & (options <= plant.count).all(axis=1)
            & (options != now)[:, plant.price > 0].any(axis=1)
        )
        options = options[sound & (saving >= -dearer_by if level else saving > 0)]
        spare = guidance.covers.spare(options).min(axis=1, initial=1)
        options, spare = options[spare >= 0], spare[spare >= 0]
        if not len(options):
            return None
        tries = np.array([self._tries[counts.tobytes()] for counts in options])
        roominess = (spare - spare.min()) / (np.ptp(spare) or 1)
        return options[(roominess * 2 - np.log1p(tries) + 0.5 * random.gumbel(size=len(options))).argmax()]

    def _counts(self, plan: np.ndarray) -> np.ndarray:
        return self._plant.counts_of(self._plant.bought(plan))

    def _servers(self, counts: np.ndarray, plan: np.ndarray) -> np.ndarray:
        """So many of each kind, by preference those that `plan` uses most."""
        plant = self._plant
        counts = np.minimum(counts, (1 + plant.survives) * plant.device_count)
        use = np.bincount(
            plan[plan != UNASSIGNED],
            np.tile(self._guidance.packing.size, (2, 1))[plan != UNASSIGNED],
            plant.server_count,
        )
        ranked = np.lexsort((-use * self._random.uniform(0.5, 1, len(use)), plant.kind))
        servers = np.sort(ranked[np.arange(len(use)) - plant.first_server[plant.kind] < counts[plant.kind]])
        if plant.survives and len(servers) > MAX_SURVIVING_SERVERS:
            raise InputError(
                f"--survive weighs up to {MAX_SURVIVING_SERVERS:,} servers at once, and this plant has more: "
                "split it, or list like servers in one row with a count"
            )
        return servers

    def _refilled(
        self,
        devices: Devices,
        servers: np.ndarray,
        price: np.ndarray,
        wish: np.ndarray,
        effort: Effort,
        order: np.ndarray | None = None,
    ) -> np.ndarray:
        order, stop = self._by_size if order is None else order, self._incumbent.stop
        return refill(self._plant, devices, servers, price, wish, order, effort, self._random, stop)

    def _offer(self, plan: np.ndarray) -> None:
        if UNASSIGNED not in plan[0]:
            self._incumbent.offer(plan, or_equal=True)

    def _cost_steps(self) -> int:
        return int(self._draw(3, min(10 + 2 * self._steps, 150)) * min(self._plant.device_count, 1000))

    def _temperature(self, plan: np.ndarray) -> float:
        regret = self._guidance.saving.guide[self._plant.pairs_of(plan[0])].mean()
        return self._draw(0.02, 2) * (
            regret or self._guidance.saving.guide.mean() or 1e-9 * self._guidance.snugness
        )
