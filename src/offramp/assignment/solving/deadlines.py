"""Search on an estimate of delays, simulate the plan, and correct the estimate until a plan holds."""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from offramp.assignment.delays.verification import Judgement, Verifier
from offramp.assignment.model.plant import Plant
from offramp.assignment.model.problem import UNASSIGNED
from offramp.assignment.solver import PLANT_SOLVERS, Outcome, SolverSettings
from offramp.assignment.solving.estimate import UNGUIDED, Estimate
from offramp.assignment.solving.local_search import MOST_DEVICES, LocalSearch
from offramp.assignment.solving.necessary import with_necessary_limits
from offramp.assignment.solving.rebalancing import is_slight, rebalanced, with_triggers_spread
from offramp.assignment.solving.whole import Solution, lower_bound, status_of
from offramp.assignment.solving.zones import narrowed

CAUTIOUS, HOPEFUL = 1.0, 6.0  # how many times the allowed misses the estimate lets through
WARY = (1e-7, 1e-4, 1e-2)  # likewise, for a plan with so much margin that it is quick to judge
WARY_PREMIUM = 0.1  # the share that this margin may add to the cost
FEW_CHOICES = 400  # with more, learning from no estimate at all takes too many rounds
GENTLE_ROUNDS, MAX_ROUNDS = 6, 25
# The mildest factor on a late server's load: after the gentle rounds, in them, and where rounds are cheap.
LATE_BACKOFF, GENTLE_BACKOFF, FINE_BACKOFF = 0.85, 0.96, 0.98
REBALANCINGS = 4
CLEARLY = 0.97  # a plan of the same price is worth simulating if its tie-break is below this share
RETRY_SHARE = 0.05  # of the limit
TASKS_IN_A_LIMIT = 2e7  # simulating so many counts as the whole of the default limit
TASKS_A_SECOND = 2e6  # of a longer one
FIRST_EFFORT, LATER_EFFORT = 0.8, 0.15  # for close calls, before and after a plan holds

Attempt = Callable[[Plant, SolverSettings], Solution]


class Stage(NamedTuple):
    """Rounds of solving and simulating under one estimate."""

    optimism: float
    share: float  # of the limit, for its first round
    most_rounds: int = MAX_ROUNDS
    is_local: bool = False  # each device keeps to its fastest links between zones
    keeps_places: bool = False  # devices stay where the start has them, at any price


class Request(NamedTuple):
    """What to solve, and how."""

    plant: Plant
    solver: str
    attempt: Attempt
    settings: SolverSettings
    tier: np.ndarray | None  # ranks the devices, if some may be left out

    @property
    def is_usual(self) -> bool:
        """Whether `auto` is to place every device."""
        return self.solver == "auto" and self.tier is None

    @property
    def limit_tasks(self) -> float:
        """How many simulated tasks count as the whole limit."""
        limit_s = self.settings.time_limit_s
        return max(TASKS_IN_A_LIMIT, TASKS_A_SECOND * limit_s if limit_s < math.inf else 0)


def solve_on_time(request: Request, verifier: Verifier) -> tuple[Solution, np.ndarray | None]:
    """The best plan that holds; and the one that came nearest, of those that did not."""
    plant, start = request.plant, request.settings.start
    if not len(plant.kinds.cost) or (request.tier is None and plant.kinds.has_stranded_device):
        return request.attempt(plant, request.settings), None
    if request.is_usual and (narrow := narrowed(plant, verifier.floor.factory, start)):
        solution, nearest = solve_on_time(request._replace(plant=narrow), verifier)
        if solution.outcome.assignment is not None or solution.outcome.interrupted:
            return solution.bounded_by(lower_bound(with_necessary_limits(plant, verifier.floor))), nearest
    rounds = _Rounds(request, verifier)
    try:
        if start is not None:
            rounds.take_over(start)
        for stage in _stages(request, rounds.estimate):
            if not rounds.is_over:
                rounds.settle(stage)
        rounds.prove()
        if request.is_usual and plant.device_count <= MOST_DEVICES:
            rounds.search_locally()
    except KeyboardInterrupt:
        rounds.interrupted = True
    return rounds.result(), rounds.nearest


def _stages(request: Request, estimate: Estimate) -> list[Stage]:
    plant, start = request.plant, request.settings.start
    if request.solver != "auto" or estimate.guided(CAUTIOUS) is plant:
        stages = [Stage(UNGUIDED, 1.0)]
    elif plant.choice_count <= FEW_CHOICES:
        stages = [Stage(UNGUIDED, 0.4), Stage(CAUTIOUS, 0.3)]
    elif plant.is_plain:  # its own solver is the stronger one, and gives the better bound
        stages = [Stage(UNGUIDED, 0.35, 1), Stage(CAUTIOUS, 0.35), Stage(HOPEFUL, 0.15), Stage(UNGUIDED, 0.1)]
    else:
        stages = [Stage(CAUTIOUS, 0.25), Stage(HOPEFUL, 0.15), Stage(CAUTIOUS, 0.2), Stage(UNGUIDED, 0.05, 3)]
    if request.is_usual and start is None and estimate.has_detours:
        stages.insert(0, Stage(CAUTIOUS, 0.15, is_local=True))
    if request.is_usual and start is not None and not plant.is_plain:
        stages.insert(0, Stage(CAUTIOUS, 0.15, keeps_places=True))
    return stages


class _Rounds:
    """The plans that were tried, those that held or were refused, and the estimate that learns from them."""

    def __init__(self, request: Request, verifier: Verifier) -> None:
        self._request, self._verifier, plant = request, verifier, request.plant
        self._placeable = plant.options > 0
        self.estimate = Estimate(plant, verifier.floor, may_limit_links=request.solver in PLANT_SOLVERS)
        self._tried: list[Solution] = []  # with a bound only where it is a proof
        self._best: Solution | None = None
        self._outdone: list[Solution] = []  # they held too
        self._refused: list[tuple[np.ndarray, Judgement]] = []
        self._bound, self._started, self._loading_s = -math.inf, time.perf_counter(), 0.0
        self._held_unguided = self.interrupted = False

    @property
    def is_over(self) -> bool:
        if self.interrupted or self._held_unguided or any(one.status == "infeasible" for one in self._tried):
            return True
        if self._best is None:
            return False
        spent = sum(one.used for one in self._tried) + self._verifier.tasks / self._request.limit_tasks
        return self._with_best_bound(self._best).status == "optimal" or spent > self._request.settings.effort

    @property
    def nearest(self) -> np.ndarray | None:
        def nearness(refused: tuple[np.ndarray, Judgement]) -> tuple[float, float]:
            return refused[1].start_ups, np.nanmean(refused[1].failover_share)

        return max(self._refused, key=nearness)[0] if self._refused else None

    def take_over(self, start: np.ndarray) -> None:
        """Trust an earlier plan that holds, whatever the estimate says. If whole, it is an answer."""
        plant = self._request.plant
        start = np.where(plant.pairs_of(start) == UNASSIGNED, UNASSIGNED, start)
        start[1, start[0] == UNASSIGNED] = UNASSIGNED
        if (start[0] != UNASSIGNED).any() and self._verifier.judge_fully(start).holds:
            self.estimate.trusted = start
            if UNASSIGNED not in start[0] and plant.allows(start):
                self._best = Solution.of(plant, start)

    def settle(self, stage: Stage) -> None:
        """Solve, simulate and learn, until a plan holds or is no better than one that did."""
        plant, _, _, settings, _ = self._request
        if stage.keeps_places and self._best:
            return
        start = self._best.outcome.assignment if self._best else settings.start
        if self._best:  # this stage may buy other servers, and fewer of those that were slightly late
            self.estimate.forget_slight()
        for turn in range(stage.most_rounds):
            guided = self.estimate.guided(stage.optimism, is_local=stage.is_local)
            own = replace(settings.share(RETRY_SHARE if turn else stage.share), start=start)
            solution = self._solve(_pinned(guided, settings.start) if stage.keeps_places else guided, own)
            if not (self._best or self._refused or stage.keeps_places) and self._is_slow_to_judge(solution):
                stage, guided, solution = self._with_margin(stage, solution) or (stage, guided, solution)
            start, self.interrupted = solution.outcome.assignment, solution.outcome.interrupted
            if start is None or not self._is_better(solution):
                return
            if not (judgement := self._judge(solution)).lateness:
                self._held_unguided = guided is plant and not stage.keeps_places
                return
            backoff = GENTLE_BACKOFF if plant.choice_count > FEW_CHOICES else FINE_BACKOFF
            self.estimate.learn(start, judgement.lateness, backoff if turn < GENTLE_ROUNDS else LATE_BACKOFF)
            if self._request.tier is None and not self.interrupted:
                self._rebalance(start, judgement, self.estimate.guided(stage.optimism))
            if self.is_over:
                return

    def _is_slow_to_judge(self, solution: Solution) -> bool:
        plan, request = solution.outcome.assignment, self._request
        if plan is None or solution.outcome.interrupted or not request.is_usual:
            return False
        return self._verifier.tasks_to_judge(plan) > request.limit_tasks * request.settings.effort

    def _with_margin(self, stage: Stage, tight: Solution) -> tuple[Stage, Plant, Solution] | None:
        """The wariest plan that costs little more. Close calls take long to judge, and one of many fails."""
        settings = replace(self._request.settings.share(stage.share), start=self._request.settings.start)
        for optimism in WARY:
            guided = self.estimate.guided(optimism, is_local=stage.is_local)
            wary = self._solve(guided, settings)
            is_cheap = wary.outcome.assignment is not None and wary.cost <= (1 + WARY_PREMIUM) * tight.cost
            if is_cheap or wary.outcome.interrupted:
                return stage._replace(optimism=optimism), guided, wary
        return None

    def _rebalance(self, plan: np.ndarray, judgement: Judgement, guided: Plant) -> None:
        plant = self._request.plant
        for _ in range(REBALANCINGS):
            if not is_slight(judgement) or (eased := rebalanced(plant, guided, plan, judgement)) is None:
                return
            plan, solution = eased, Solution.of(plant, eased)
            if not self._is_better(solution):
                return
            judgement = self._judge(solution)

    def _is_better(self, solution: Solution) -> bool:
        """Whether it is cheaper than the best that holds or, at one price, clearly better on ties."""
        if self._best is None or self._rank(solution) != self._rank(self._best):
            return self._best is None or self._rank(solution) < self._rank(self._best)
        plant = self._request.plant
        if plant.tie_break is None:
            return False
        new, old = (
            plant.tie_break[pairs[pairs != UNASSIGNED]].sum()
            for one in (solution, self._best)
            if (plan := one.outcome.assignment) is not None
            for pairs in [plant.pairs_of(plan[0])]
        )
        return bool(new < CLEARLY * old)

    def prove(self) -> None:
        if self._request.tier is None and not self.interrupted and not self._held_unguided:
            self._bound = lower_bound(with_necessary_limits(self._request.plant, self._verifier.floor))

    def search_locally(self) -> None:
        """Give up servers of the best plan and move its devices, for as long as a cheaper plan holds."""
        plant, effort = self._request.plant, self._request.settings.effort
        search, best = (
            LocalSearch(plant, self.estimate.server_shares(CAUTIOUS), self._verifier, effort),
            None,
        )
        while self._best and self._best is not best and not (self.interrupted or self._held_unguided):
            outcome = self._with_best_bound(best := self._best).outcome
            assert outcome.assignment is not None
            for plan in search.cheaper_than(outcome.assignment, outcome.bound):
                if not self._judge(Solution.of(plant, plan)).lateness:
                    break

    def result(self) -> Solution:
        # Judging later plans may have thrown more light on the servers of the best.
        while self._best and (plan := self._best.outcome.assignment) is not None:
            if self._verifier.judge_fully(plan).holds:
                break
            self._best = self._outdone.pop() if self._outdone else None
        while self._request.tier is not None and self._refused and not (self._best or self.interrupted):
            # There is always a partial answer: taking off late devices only makes the others sooner.
            plan, judgement = self._refused[-1]
            plan = plan.copy()
            for one in judgement.lateness:
                plan[:, one.part.devices[one.late[: math.ceil(len(one.late) / 4)]]] = UNASSIGNED
            self._judge(Solution("feasible", Outcome(plan), placed_most=False))
        if self._best:
            solution = self._with_best_bound(self._best)
        else:
            bound = max((self._bound, *(one.outcome.bound for one in self._tried)))
            prices = self._tried[0].outcome.prices if self._tried else None
            solution = Solution(status_of(bound, math.inf), Outcome(None, bound=bound, prices=prices))
        seconds = time.perf_counter() - self._started - self._loading_s
        return replace(solution.having(interrupted=self.interrupted), seconds=seconds)

    def _solve(self, guided: Plant, settings: SolverSettings) -> Solution:
        plant, solution = self._request.plant, self._request.attempt(guided, settings)
        outcome = solution.outcome
        self._loading_s += outcome.loading_s
        if guided is not plant:
            prices = None if outcome.prices is None else outcome.prices[:, : plant.kinds.resource_count]
            plan = outcome.assignment
            cost = solution.cost if plan is None or self._request.tier is not None else plant.cost_of(plan)
            is_whole = plan is not None and UNASSIGNED not in plan[0, self._placeable]
            history = outcome.history if math.isclose(cost, solution.cost) else []
            solution = Solution("unknown", outcome, solution.seconds, cost, None, is_whole)
            solution = solution.having(prices=prices, history=history).bounded_by(-math.inf)
        is_free = self._request.settings.start is None and self._request.tier is None
        if is_free and (plan := solution.outcome.assignment) is not None:
            solution = solution.having(assignment=with_triggers_spread(plant, self._verifier.floor, plan))
        self._tried.append(solution)
        return solution

    def _judge(self, solution: Solution) -> Judgement:
        plan = solution.outcome.assignment
        assert plan is not None
        judgement = self._verifier.judge(plan, LATER_EFFORT if self._best else FIRST_EFFORT, fail_fast=True)
        if judgement.lateness and not (judgement.is_sure or self._best or self._refused):
            # All later rounds learn from the first refusal, so haste must not decide it.
            judgement = self._verifier.judge(plan, FIRST_EFFORT)
        if judgement.lateness:
            self._refused.append((plan, judgement))
        else:
            self._outdone += [self._best] if self._best else []
            self._best = solution
        return judgement

    def _rank(self, solution: Solution) -> tuple[list[int], float]:
        plan, tier = solution.outcome.assignment, self._request.tier
        assert plan is not None
        left_out = [] if tier is None else np.bincount(tier, plan[0] == UNASSIGNED).astype(int).tolist()
        return left_out, float(f"{solution.cost:.12g}")

    def _with_best_bound(self, solution: Solution) -> Solution:
        """The solution with the best bound of any round that placed as many devices."""
        peers = [
            one
            for one in (solution, *self._tried)
            if self._request.tier is None
            or (one.outcome.assignment is not None and self._rank(one)[0] == self._rank(solution)[0])
        ]
        bound = max(self._bound, *(one.outcome.bound for one in peers))
        placed_most = any(one.placed_most for one in peers)
        most = min(
            (one.most_placeable for one in self._tried if one.most_placeable is not None), default=None
        )
        status = status_of(bound, solution.cost) if placed_most else "feasible"
        solution = solution.having(bound=bound)
        return replace(solution, status=status, placed_most=placed_most, most_placeable=most)


def _pinned(plant: Plant, start: np.ndarray | None) -> Plant:
    """The plant in which moving a device from the start costs more than anything else could."""
    assert start is not None
    kinds, (cheapest, dearest) = plant.kinds, plant.cost_range
    was = plant.pairs_of(start[0])[kinds.device]
    moves = (was != UNASSIGNED) & (was != np.arange(len(was)))
    return replace(plant, kinds=replace(kinds, cost=kinds.cost + math.ceil(dearest - cheapest + 1) * moves))
