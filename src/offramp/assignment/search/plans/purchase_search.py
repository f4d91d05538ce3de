"""Search under any rules: fit all devices on a cheaper purchase, or rearrange them on the present one.

A *purchase* is here the number of servers of each kind.
"""

from collections import Counter, deque

import numpy as np

from offramp.assignment.bounds.covering import Covering
from offramp.assignment.budget import Budget
from offramp.assignment.incumbent import Incumbent
from offramp.assignment.model.covers import Covers
from offramp.assignment.model.plant import Plant
from offramp.assignment.model.problem import UNASSIGNED
from offramp.assignment.parameters import Range
from offramp.assignment.search.loop import Operator
from offramp.assignment.search.plans.loads import Devices
from offramp.assignment.search.plans.ruin_recreate import Effort, RuinRecreate
from offramp.assignment.solver import SolverSettings
from offramp.errors import InputError

MAX_SURVIVING_SERVERS = 3_000  # in play at once; the table of who backs up whom grows with their square
MAX_PROPOSALS = 50
MAX_SPARES = 1_000  # unbought servers in play at once
TRIM_CANDIDATES = 8
TIE_RENT = 0.1  # of a device's mean rent: what packing pays to avoid a pair of mean tie-break
LONGEST_TRY = 0.1  # of the whole limit
RESTART_BUILDS = 10  # once in so many tries at a first plan, a random part of the draft is given up
EXCHANGE_CHANCES = (0.9, 0.4, 0.3)  # that a first, second and third server goes, and that one comes
ROOM_APPEAL, APPEAL_NOISE = 2, 0.5  # of an exchange, against the logarithm of its tries
MOST_REARRANGED = 1_000  # devices that a rearrangement's steps are counted for


def filled(
    plant: Plant, start: np.ndarray | None, budget: Budget, order: np.ndarray | None = None
) -> np.ndarray | None:
    """What is valid of `start`, and the other devices each where it adds least: in `order`, or by size."""
    incumbent = Incumbent(plant, SolverSettings(start=start), budget)
    PurchaseSearch(incumbent).build(order)
    return incumbent.choice


def with_best_backups(plant: Plant, plan: np.ndarray) -> np.ndarray:
    """The plan with the same servers in use, and backups of less tie-break where there is room."""
    assert plant.tie_break is not None
    devices = Devices.of(plant)._replace(regret=plant.kinds.regrets(plant.tie_break))
    servers = plant.bought(plan)
    moved = RuinRecreate(plant, devices, servers, np.zeros(len(servers)), Budget()).with_best_backups(plan)
    return moved if (moved[0] == plan[0]).all() and plant.allows(moved) else plan


class PurchaseSearch:
    """The operators of ruin and recreate. They go by a `covering`'s prices and rows, or else by costs."""

    def __init__(self, incumbent: Incumbent, covering: Covering | None = None) -> None:
        self._incumbent, self._covering, self._random = incumbent, covering, incumbent.random
        self._plant = plant = incumbent.problem
        self._parameters = parameters = incumbent.parameters.moves
        self._packing = self._saving = Devices.of(plant)
        self._planned, self._rent = np.zeros(len(plant.count)), 0.0  # the relaxation's purchase and mean rent
        if covering is not None:
            rent = covering.pool.of_all_pairs(covering.prices.rent)
            self._planned, self._rent = parameters.margin * covering.fractional_counts, rent.mean()
            if plant.tie_break is not None and (ties := plant.kinds.regrets(plant.tie_break)).any():
                rent += TIE_RENT * plant.kinds.least_per_device(rent).mean() * ties / ties.mean()
            self._packing = self._packing._replace(regret=plant.kinds.regrets(plant.kinds.cost + rent))
            self._saving = self._saving if plant.price.any() else self._packing
        self._rent = (
            self._rent or self._packing.regret.mean() or plant.price.mean() / plant.device_count or 1.0
        )
        self._mean_regret = self._saving.regret.mean()
        incumbent.budget.charge(calls=5, elements=2 * self._packing.need.size + 5 * len(plant.kinds.cost))
        self._floor = plant.kinds.least_per_device(plant.kinds.cost).sum()
        start = incumbent.settings.start
        self._draft = plant.choice_of(np.full(plant.device_count, UNASSIGNED) if start is None else start)
        self._by_size = np.argsort(-self._packing.size, kind="stable")
        # Kinds at one price are one model, in different zones.
        self._model = np.unique(plant.price, return_inverse=True)[1]
        self._own_covers: Covers | None = None
        self._tries: Counter[bytes] = Counter()
        self._builds = self._rearrangements = 0
        self._proposals: deque[np.ndarray] = deque(maxlen=MAX_PROPOSALS)
        self.operators = [
            Operator(self._try_proposal, parameters.proposal_share),
            Operator(self._rearrange, parameters.rearranging_share),
            Operator(self._exchange, parameters.exchange_share),
            Operator(self._replace, parameters.replacing_share),
        ]

    def propose(self, purchase: np.ndarray) -> None:
        """Note a purchase that is worth a try."""
        self._proposals.appendleft(self._with_free(purchase))

    def build(self, order: np.ndarray | None = None) -> bool:
        """Work on a first plan, buying as the linear relaxation would and then whatever is needed."""
        plant, random = self._plant, self._random
        if self._incumbent.choice is not None:
            return False
        effort = self._packing_effort(self._builds) if self._builds else Effort(self._rent)
        self._builds += 1
        if self._builds % RESTART_BUILDS == RESTART_BUILDS - 1:
            is_given_up = random.random(plant.device_count) < random.random()
            self._draft = np.where(is_given_up, UNASSIGNED, self._draft)
        planned = np.ceil(self._planned - 1e-6).astype(np.int64) * (plant.count > 1)
        for growth in range(32):
            used = self._purchase_of(self._draft)
            purchase = np.minimum(np.maximum(planned, used) + 2 * 2**growth, plant.count)
            servers = self._servers(purchase, self._draft)
            kind = plant.kind[servers]
            price = np.where(servers - plant.first_server[kind] < self._planned[kind], 0, plant.price[kind])
            has_spares = not (used == purchase)[purchase < plant.count].any()
            last = has_spares and (growth > 0 or (purchase == plant.count).all())
            search = RuinRecreate(plant, self._packing, servers, price, self._incumbent.budget)
            own = effort._replace(patience=effort.patience * last)
            self._draft = self._run(search, self._draft, own, order)
            if last or UNASSIGNED not in self._draft[0]:
                break
        self._offer(self._draft)
        return True

    def _rearrange(self) -> bool:
        """Lower the devices' own costs, with the present servers and a few more to choose from."""
        plant, plan = self._plant, self._incumbent.choice
        if plan is None or not self._mean_regret:
            return False
        spares = self._random.random(len(plant.count)) < self._parameters.spare_servers / len(plant.count)
        purchase = self._with_free(self._purchase_of(plan) + spares)
        self._offer(self._rearranged(plan, self._servers(purchase, plan)))
        return True

    def _try_proposal(self) -> bool:
        """Try the least tried of the proposals that could be cheaper, and of those the latest."""
        if (plan := self._incumbent.choice) is None:
            return False
        most = self._plant.price @ self._purchase_of(plan) + self._leeway(plan)
        hopeful = [
            one for one in self._proposals if self._plant.price @ one < most and self._covers(one[None]) >= 0
        ]
        self._proposals = deque(hopeful, MAX_PROPOSALS)
        purchase = min(hopeful, key=lambda one: self._tries[one.tobytes()], default=None)
        if purchase is None or self._tries[purchase.tobytes()] >= self._parameters.max_retries:
            return False
        servers, trial = self._fitted(purchase, plan)
        if UNASSIGNED in trial[0]:  # the bound's purchases are often a little short, or in the wrong zones
            spares = self._plant.count * np.isin(self._model, self._model[purchase > 0])
            trial = self._trimmed(self._completed(trial, servers, spares))
        self._polish(trial)
        return True

    def _replace(self) -> bool:
        """Give up some servers, buy one or two models for their devices, and shed what is not needed."""
        plant, random, plan = self._plant, self._random, self._incumbent.choice
        if plan is None:
            return False
        bought = plant.bought(plan)
        if not len(paid := bought[plant.price[plant.kind[bought]] > 0]):
            return False
        first, model = random.choice(paid), self._model[plant.kind[paid]]
        gone = random.choice(paid, min(int(random.integers(1, 5)), len(paid)), replace=False)
        if (scope := random.random()) < self._parameters.whole_models:
            # What a failure can take away falls only when all of the largest are gone.
            gone = paid[model >= self._model[plant.kind[first]]]
        elif scope < 3 * self._parameters.whole_models:
            gone = paid[plant.kind[paid] == plant.kind[first]][: random.integers(1, 9)]
        freed = plant.price[plant.kind[gone]].sum()
        outlay = self._parameters.outlay * freed
        affordable = np.floor(outlay / np.maximum(plant.price, 1e-6 * freed)).astype(np.int64)
        models = random.choice(self._model[affordable > 0], random.integers(1, 4)).tolist()
        if random.random() < self._parameters.preferred_models:
            models = self._preferred_model(plan, gone, affordable > 0) or models
        rest = np.where(np.isin(plan, gone), UNASSIGNED, plan)
        trial = self._completed(rest, np.setdiff1d(bought, gone), affordable * np.isin(self._model, models))
        self._polish(self._trimmed(trial))
        return True

    def _preferred_model(self, plan: np.ndarray, gone: np.ndarray, is_affordable: np.ndarray) -> list[int]:
        """A model on which a device of the servers that are `gone` would cost less, if there is any."""
        kinds, regret = self._plant.kinds, self._saving.regret
        if not len(devices := np.flatnonzero(np.isin(plan[0], gone))):
            return []
        device = self._random.choice(devices)
        pairs = np.arange(*kinds.first_pair[device : device + 2])
        present = regret[pairs[kinds.server[pairs] == self._plant.kind[plan[0, device]]]]
        better = kinds.server[pairs[(regret[pairs] < present) & is_affordable[kinds.server[pairs]]]]
        return self._random.permutation(self._model[better])[:1].tolist()

    def _by_waste(self, plan: np.ndarray) -> np.ndarray:
        """The servers that it pays for, roughly the dearest for what they hold first."""
        plant, bought = self._plant, self._plant.bought(plan)
        use = np.bincount(plan[0], self._packing.size, plant.server_count)[bought] + 0.1
        waste = plant.price[plant.kind[bought]] / use * self._random.uniform(0.5, 1, len(use))
        self._incumbent.budget.charge(calls=2, elements=3 * plan.size)
        return bought[np.argsort(-waste)[: np.count_nonzero(waste)]]

    def _completed(self, draft: np.ndarray, servers: np.ndarray, spares: np.ndarray) -> np.ndarray:
        """The draft on its `servers`, and on as few as it needs of so many `spares` of each kind."""
        plant = self._plant
        spares = np.minimum(spares, MAX_SPARES // max(int(np.count_nonzero(spares)), 1) + 1)
        held = self._servers(self._with_free(plant.counts_of(servers) + spares), draft)
        return self._packed(draft, held, np.where(np.isin(held, draft), 0, plant.price[plant.kind[held]]))

    def _trimmed(self, plan: np.ndarray) -> np.ndarray:
        """Give up little-used servers one by one, for as long as their devices fit on the others."""
        plant = self._plant
        while UNASSIGNED not in plan[0]:
            bought, ranked = plant.bought(plan), self._by_waste(plan)[:TRIM_CANDIDATES]
            options = plant.counts_of(bought) - (plant.kind[ranked, None] == np.arange(len(plant.count)))
            if (
                self._incumbent.budget.is_spent
                or not (able := self._covers(self._with_free(options)) >= 0).any()
            ):
                break
            trial = self._packed(plan, np.setdiff1d(bought, ranked[able.argmax()]))
            if UNASSIGNED in trial[0]:
                break
            plan = trial
        return plan

    def _exchange(self) -> bool:
        """Try an exchange of a few servers that is cheaper or as dear, roomy and little tried."""
        plant, random, plan = self._plant, self._random, self._incumbent.choice
        if plan is None or not plant.price.any():
            return False
        now = self._with_free(self._purchase_of(plan))
        options = self._sampled_exchanges(now)
        saving, leeway = (now - options) @ plant.price, self._leeway(plan) + 1e-12 * plant.price.max()
        is_level = random.random() < self._parameters.level_exchanges
        options = options[np.abs(saving) <= leeway if is_level else saving > 0]
        spare = self._covers(options)
        options, spare = options[spare >= 0], spare[spare >= 0]
        if len(options):
            tries = np.array([self._tries[purchase.tobytes()] for purchase in options])
            roominess = (spare - spare.min()) / (np.ptp(spare) or 1)
            appeal = (
                ROOM_APPEAL * roominess - np.log1p(tries) + APPEAL_NOISE * random.gumbel(size=len(options))
            )
            self._polish(self._fitted(options[appeal.argmax()], plan)[1])
        return True

    def _sampled_exchanges(self, now: np.ndarray) -> np.ndarray:
        """Purchases with up to three servers gone and up to three added."""
        plant, random, samples = self._plant, self._random, self._parameters.sampled_exchanges
        pools = np.flatnonzero(now * plant.price > 0), np.flatnonzero(now < plant.count)
        options = np.tile(now, (samples, 1))
        for sign, pool in zip((-1, 1), pools, strict=True):
            for chance in EXCHANGE_CHANCES if len(pool) else ():
                kinds = random.choice(pool, samples)
                options[np.arange(samples), kinds] += sign * (random.random(samples) < chance)
        self._incumbent.budget.charge(calls=4, elements=options.size)
        return options[((options >= 0) & (options <= plant.count)).all(axis=1) & (options != now).any(axis=1)]

    def _covers(self, purchases: np.ndarray) -> np.ndarray:
        """By what share each purchase exceeds the demand that it covers least."""
        covers = self._covering.covers if self._covering else self._own_covers
        if covers is None:
            covers = self._own_covers = Covers.of(self._plant)
        rows = len(covers.demand) * covers.may_fail.any()
        self._incumbent.budget.charge(calls=0.3 + rows / 15, elements=purchases.size * rows / 4)
        return covers.spare(purchases).min(axis=1, initial=1)

    def _fitted(self, purchase: np.ndarray, plan: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A purchase's servers and a draft on them. Each new one takes over from one that goes."""
        plant, random = self._plant, self._random
        self._tries[purchase.tobytes()] += 1
        servers, bought = self._servers(purchase, plan), plant.bought(plan)
        gone, new = (
            random.permutation(np.setdiff1d(*sets)) for sets in ((bought, servers), (servers, bought))
        )
        successor = np.r_[np.arange(plant.server_count), UNASSIGNED]
        successor[gone[: len(new)]] = new[: len(gone)]
        return servers, self._packed(successor[plan], servers, tries=self._tries[purchase.tobytes()])

    def _packed(
        self, start: np.ndarray, servers: np.ndarray, price: np.ndarray | None = None, tries: int = 1
    ) -> np.ndarray:
        """A draft with as many devices as fit on these servers, which are paid for unless given a `price`."""
        price = np.zeros(len(servers)) if price is None else price
        search = RuinRecreate(self._plant, self._packing, servers, price, self._incumbent.budget)
        return self._run(search, start, self._packing_effort(tries))

    def _polish(self, trial: np.ndarray) -> None:
        """Offer a trial, rearranged first if it buys other servers and could be the best."""
        plant, best = self._plant, self._incumbent.choice
        if UNASSIGNED not in trial[0] and self._mean_regret:
            servers = plant.bought(trial)
            is_new = best is None or (plant.counts_of(servers) != self._purchase_of(best)).any()
            if is_new and plant.price[plant.kind[servers]].sum() + self._floor < self._incumbent.cost:
                trial = self._rearranged(trial, servers)
        self._offer(trial)

    def _packing_effort(self, tries: int) -> Effort:
        parameters, random = self._parameters, self._random
        patience = Range(
            parameters.patience.low, parameters.patience.high * min(tries, parameters.max_retries)
        )
        return Effort(self._rent * parameters.tightness.draw(random), patience=int(patience.draw(random)))

    def _rearranged(self, plan: np.ndarray, servers: np.ndarray) -> np.ndarray:
        plant, parameters, random = self._plant, self._parameters, self._random
        self._rearrangements += 1
        fewest, most = parameters.steps_per_device.low, parameters.steps_per_device.high
        each = Range(fewest, min(10 + 4 * self._rearrangements, most)).draw(random)
        regret = self._saving.regret[plant.pairs_of(plan[0])].mean() or self._mean_regret
        steps, temperature = (
            each * min(plant.device_count, MOST_REARRANGED),
            parameters.temperature.draw(random),
        )
        price = plant.price[plant.kind[servers]]
        search = RuinRecreate(plant, self._saving, servers, price, self._incumbent.budget)
        return self._run(search, plan, Effort(self._rent, steps=int(steps), temperature=temperature * regret))

    def _run(
        self, search: RuinRecreate, start: np.ndarray, effort: Effort, order: np.ndarray | None = None
    ) -> np.ndarray:
        effort = effort._replace(misfit=float(effort.misfit), work=self._incumbent.share(LONGEST_TRY).work)
        order = self._by_size if order is None else order
        return search.run(start, order, effort, int(self._random.integers(2**32)))

    def _leeway(self, plan: np.ndarray) -> float:
        """How much dearer a purchase may be, for what it could save of the devices' own costs."""
        own_costs = self._plant.kinds.cost[self._plant.pairs_of(plan[0])].sum()
        return self._parameters.leeway * max(own_costs - self._floor, 0)

    def _with_free(self, purchase: np.ndarray) -> np.ndarray:
        """The purchase within what is for sale, and with every server that costs nothing."""
        return np.where(self._plant.price > 0, np.minimum(purchase, self._plant.count), self._plant.count)

    def _purchase_of(self, plan: np.ndarray) -> np.ndarray:
        self._incumbent.budget.charge(calls=0.5, elements=2 * plan.size)
        return self._plant.counts_of(self._plant.bought(plan))

    def _servers(self, purchase: np.ndarray, plan: np.ndarray) -> np.ndarray:
        """So many of each kind, by preference those that `plan` uses most."""
        plant, placed = self._plant, plan != UNASSIGNED
        purchase = np.minimum(purchase, (1 + plant.survives) * plant.device_count)
        use = np.bincount(plan[placed], np.tile(self._packing.size, (2, 1))[placed], plant.server_count)
        ranked = np.lexsort((-use * self._random.uniform(0.5, 1, len(use)), plant.kind))
        servers = np.sort(ranked[np.arange(len(use)) - plant.first_server[plant.kind] < purchase[plant.kind]])
        self._incumbent.budget.charge(calls=1, elements=plan.size + 8 * len(use))
        if plant.survives and len(servers) > MAX_SURVIVING_SERVERS:
            raise InputError(
                f"--survive weighs up to {MAX_SURVIVING_SERVERS:,} servers at once, and this plant has more: "
                "split it, or list like servers in one row with a count"
            )
        return servers

    def _offer(self, plan: np.ndarray) -> None:
        if UNASSIGNED not in plan[0]:
            self._incumbent.offer(plan, or_equal=True)
