"""`auto`: prices, then search on two threads, one of which also works on the proof."""

import functools
import itertools
import math
import time

import numpy as np

from offramp.assignment.baselines import by_regret, by_size
from offramp.assignment.bounds.relaxation import relax
from offramp.assignment.exact import branch_and_bound, try_cheapest
from offramp.assignment.incumbent import Incumbent, meets
from offramp.assignment.model.plant import Plant
from offramp.assignment.model.problem import Problem
from offramp.assignment.solver import Outcome, SolverSettings

TINY_PAIRS = 200  # HiGHS mostly proves these sooner than the compiled search would load
TINY_NODES = 300
TINY_SHARE, PRICING_SHARE = 0.5, 0.4  # of the time, at most


def auto(problem: Problem, settings: SolverSettings) -> Outcome:
    incumbent = Incumbent(problem, settings)
    try_cheapest(incumbent)
    if len(problem.cost) <= TINY_PAIRS and not incumbent.stop[0]:
        incumbent.run([lambda: branch_and_bound(incumbent, TINY_NODES, settings.seed, TINY_SHARE)])
    if incumbent.stop[0]:
        return incumbent.outcome()
    # Greedy's answer is held in reserve, since a search that starts from it ends worse.
    reserve = prices = None
    try:
        reserve = by_regret(problem, incumbent.deadline + time.perf_counter() - incumbent.started)
        if reserve is not None and meets(incumbent.bound, problem.cost[reserve].sum()):
            incumbent.offer(reserve)
        if not incumbent.should_stop():
            with incumbent.loading():
                _load_kernels()
            prices = _search(incumbent, settings, reserve)
    except KeyboardInterrupt:
        incumbent.interrupt()
    if reserve is not None:
        incumbent.offer(reserve)
    return incumbent.outcome(prices)


def _search(incumbent: Incumbent, settings: SolverSettings, reserve: np.ndarray | None) -> np.ndarray:
    """Returns the prices."""
    from offramp.assignment.bounds.knapsacks import in_whole_units
    from offramp.assignment.search.first_choice import Builder
    from offramp.assignment.search.improvement import Search
    from offramp.assignment.search.proof import Prover

    problem, unit = in_whole_units(incumbent.problem)
    incumbent.problem = problem
    relaxation = relax(problem, PRICING_SHARE * (incumbent.deadline - time.perf_counter()))
    incumbent.prove(relaxation.bound)
    if incumbent.stop[0]:
        return relaxation.prices / unit

    @functools.cache
    def fall_back() -> None:
        fills = (by_size(problem, incumbent.deadline, spread=spread) for spread in (True, False))
        for choice in fills if reserve is None else [reserve]:
            if choice is not None:
                incumbent.offer(choice)

    def work(thread: int) -> None:
        random = np.random.default_rng([settings.seed, thread])
        builder = Builder(incumbent, relaxation, settings.start, random)
        search = Search(incumbent, relaxation, random)
        prover = Prover(incumbent, relaxation, settings) if thread == 0 else None
        for step in itertools.islice(itertools.count(), settings.iterations):
            if incumbent.should_stop():
                return
            if step == 0 or incumbent.choice is None:
                builder.step()
            else:
                search.step(incumbent.choice)
            if incumbent.choice is None and builder.has_started_again and thread == settings.threads - 1:
                fall_back()
            if prover:
                prover.step(unanswered=incumbent.choice is None and reserve is None)

    incumbent.run(functools.partial(work, thread) for thread in range(settings.threads))
    return relaxation.prices / unit


def auto_plan(plant: Plant, settings: SolverSettings) -> Outcome:
    incumbent = Incumbent(plant, settings)
    if plant.choice_count <= TINY_PAIRS * (1 + 2 * plant.survives):
        incumbent.run([lambda: branch_and_bound(incumbent, TINY_NODES, settings.seed, TINY_SHARE)])
    if incumbent.stop[0]:
        return incumbent.outcome()
    try:
        with incumbent.loading():
            from offramp.assignment.search.plans.buying import Buyer
            from offramp.assignment.search.plans.trials import greedy_plan

            _load_plan_kernels()
            if Buyer.has_tree(plant):
                _load_tree_kernels()
        if (reserve := greedy_plan(plant, settings).assignment) is not None and settings.start is not None:
            incumbent.offer(reserve)
        buyer = Buyer(incumbent, settings)

        def work(thread: int) -> None:
            for _ in itertools.islice(buyer.steps(thread), settings.iterations):
                if incumbent.should_stop():
                    return

        incumbent.run(functools.partial(work, thread) for thread in range(settings.threads))
        if reserve is not None:
            incumbent.offer(reserve)
    except KeyboardInterrupt:
        incumbent.interrupt()
    return incumbent.outcome()


@functools.cache
def _load_plan_kernels() -> None:
    from offramp.assignment.search.plans.trials import greedy_plan

    greedy_plan(Plant.of(_toy()), SolverSettings())


@functools.cache
def _load_tree_kernels() -> None:
    from offramp.assignment.bounds.tree import Tree

    _load_kernels()
    Tree(_toy(), np.ones(2), np.ones(1, bool)).step(math.inf)


def _toy() -> Problem:
    return Problem.from_matrices(np.ones((2, 2)), np.ones((2, 2)), np.ones(2))


@functools.cache
def _load_kernels() -> None:
    """Run every compiled loop once on a toy, so that compiling does not use up the time limit."""
    from offramp.assignment.bounds.knapsacks import knapsack_bounds
    from offramp.assignment.bounds.smoothing import smoothed_relaxation
    from offramp.assignment.search.annealing import Schedule, anneal
    from offramp.assignment.search.neighbourhoods import cut_out, merged, related_servers
    from offramp.assignment.search.propagation import Dive, propagate

    toy, choice, random, stop = _toy(), np.array([0, 3]), np.random.default_rng(0), np.ones(1, bool)
    relaxation = smoothed_relaxation(toy, time_limit_s=0)
    knapsack_bounds(toy, relaxation, 0, lambda: True)
    servers = related_servers(toy, choice, 0, 1, 1.0, random)
    cut_out(toy, choice, servers, random, noise=1.0)
    merged(toy, choice, anneal(toy, relaxation.prices, choice, Schedule(1, 1.0), random, stop))
    list(propagate(toy, relaxation.prices, Dive(1.0), random, stop))
