"""The problem as HiGHS's linear or integer program, scaled so that its absolute tolerances suit any units."""

import itertools
import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import highspy
import numpy as np

from offramp.assignment.budget import SECONDS_EACH, Budget
from offramp.assignment.model.problem import Problem

_STATUS = highspy.HighsModelStatus
DEAREST_COLUMN = 2.0**20  # in branch and bound, where HiGHS's tolerances are absolute
BLIND_SPOT = 4e-6  # HiGHS may pass over an answer that is cheaper by its tolerance of 1e-6
ROOT_CHECKS = 50  # so many of its checks for an interrupt come between rounds of cuts, and far apart
FEWEST_PIVOTS, LEAST_TIME_S = 2_000, 0.05  # allowed however little is left, which settles a small program
MOST_COUNTED = 2**31 - 1


class Limits(NamedTuple):
    """The limits on one branch and bound."""

    budget: Budget
    nodes: int | None = None
    seed: int = 0


class Highs(highspy.Highs):
    """HiGHS on one core, with its work charged to a budget."""

    def __init__(self) -> None:
        super().__init__()
        self.set(output_flag=False, threads=1, mip_rel_gap=0.0, mip_abs_gap=0.0)

    def set(self, **options: bool | int | float | str) -> None:
        for name, value in options.items():
            self.setOptionValue(name, value)

    def add_rows(self, matrix: Any, lower: np.ndarray | float, upper: np.ndarray | float) -> None:
        """Add the rows of a SciPy matrix in CSR form."""
        rows = matrix.shape[0]
        least, most = np.full(rows, lower, float), np.full(rows, upper, float)
        self.addRows(rows, least, most, matrix.nnz, matrix.indptr[:-1], matrix.indices, matrix.data)

    def solve_linear(self, budget: Budget) -> bool:
        """Whether the optimum was found. Later calls start from the last solution."""
        rows, is_first = max(self.getNumRow(), 1), not self.getBasis().valid
        most = min(budget.left / SECONDS_EACH["pivots"] / rows + FEWEST_PIVOTS, MOST_COUNTED)
        self.set(simplex_iteration_limit=int(most))
        self._run(budget, self.getRunTime())
        pivots = max(self.getInfo().simplex_iteration_count, 0) * rows
        budget.charge(calls=3, entries=self.getNumNz() * (1 if is_first else 0.1), pivots=pivots)
        return self.getModelStatus() == _STATUS.kOptimal

    def solve_integer(self, limits: Limits) -> None:
        budget, size, checks = limits.budget, self.getNumNz(), itertools.count()
        self.set(
            random_seed=limits.seed % 2**31, mip_max_nodes=min(limits.nodes or MOST_COUNTED, MOST_COUNTED)
        )
        if budget.left < math.inf:  # these heuristics run for seconds without a check
            self.set(**{f"mip_heuristic_run_{name}": False for name in ("rins", "rens", "root_reduced_cost")})

        def check(event: Any) -> None:
            budget.charge(**{"root_checks" if next(checks) < ROOT_CHECKS else "node_checks": size})
            event.interrupt(budget.is_spent)

        before = budget.spent
        self.cbMipInterrupt.subscribe(check)
        self._run(budget, 0)
        self.cbMipInterrupt.unsubscribe(check)
        # Only now does it tell its iterations, which are the better measure.
        charged = (budget.spent - before) / SECONDS_EACH["mip_pivots"]
        uncharged = max(self.getInfo().simplex_iteration_count - charged, 0)
        budget.charge(calls=20, entries=4 * size, mip_pivots=uncharged)

    def _run(self, budget: Budget, earlier_s: float) -> None:
        """Solve on a thread of its own.

        HiGHS keeps a scheduler for each thread, sized by the first run there, and refuses runs of another
        size. On the caller's thread we would break their own use of HiGHS, or they ours.
        """
        self.set(time_limit=earlier_s + max(budget.deadline - time.perf_counter(), LEAST_TIME_S))
        with ThreadPoolExecutor(1) as pool:
            status = pool.submit(self.run).result()
        if status == highspy.HighsStatus.kError and self.getModelStatus() == _STATUS.kNotset:
            raise RuntimeError("HiGHS refused to run")


class Program:
    """A problem in HiGHS: one column a pair, one row a device, then one row a server and resource."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._model: Any = problem  # what judges answers
        least = problem.least_per_device(problem.cost)
        self._extra = extra = problem.cost - least[problem.device]
        self._base_cost = math.fsum(least)
        # Powers of two scale without rounding. The typical extra cost and each capacity come to about 1,000.
        typical = max(np.median(extra[extra > 0]), extra.max() * 1e-9) if extra.any() else 1
        self._cost_unit = float(_power_of_two(typical)) / 1024
        self._need_unit = _power_of_two(problem.capacity) / 1024

        devices, (pairs, resources) = problem.device_count, problem.need.shape
        self._highs = Highs()
        lower = np.r_[np.ones(devices), np.full(problem.capacity.size, -math.inf)]
        upper = np.r_[np.ones(devices), (problem.capacity / self._need_unit).ravel()]
        self._highs.addRows(len(lower), lower, upper, 0, *np.empty((3, 0)))
        rows = np.c_[problem.device, devices + problem.server[:, None] * resources + np.arange(resources)]
        needs = np.where(np.isfinite(problem.capacity)[problem.server], problem.need, 0)
        entries = np.c_[np.ones(pairs), needs / self._need_unit[problem.server]]
        starts = np.arange(pairs) * (resources + 1)
        bounds = np.zeros(pairs), np.full(pairs, math.inf)
        self._highs.addCols(
            pairs, extra / self._cost_unit, *bounds, rows.size, starts, rows.ravel(), entries.ravel()
        )

    def prices(self, budget: Budget) -> np.ndarray | None:
        """The linear relaxation's price of each limit; None if it has no solution, or takes too long."""
        if not self._highs.solve_linear(budget):
            return None
        duals = np.array(self._highs.getSolution().row_dual[self._problem.device_count :])
        return np.maximum(-duals, 0).reshape(self._need_unit.shape) * self._cost_unit / self._need_unit

    def branch_and_bound(
        self, offer: Callable[[np.ndarray], object], limits: Limits, start: np.ndarray | None = None
    ) -> float:
        """Pass each better valid choice to `offer`, and return the proved bound."""
        highs, model, columns = self._highs, self._model, np.arange(len(self._extra))
        highs.changeColsIntegrality(len(columns), columns, np.ones(len(columns), np.uint8))

        def offer_if_valid(values: np.ndarray) -> None:
            if model.allows(choice := self._answer(np.asarray(values))):
                offer(choice)

        highs.cbMipImprovingSolution.subscribe(lambda event: offer_if_valid(event.data_out.mip_solution))
        bound = -math.inf
        while not limits.budget.is_spent:
            dearest = self._rescale(
                math.inf if start is None else math.fsum(self._extra[self._columns(start)])
            )
            if start is not None:
                highs.setSolution(len(columns), columns, np.isin(columns, self._columns(start)).astype(float))
            highs.solve_integer(limits)
            if highs.getModelStatus() == _STATUS.kInfeasible:
                return math.inf if start is None else bound
            extra_bound = max(highs.getInfo().mip_dual_bound - BLIND_SPOT, 0) * self._cost_unit
            bound = max(bound, self._base_cost + extra_bound * (1 - 1e-14))
            if not highs.getSolution().value_valid:
                break
            values = np.array(highs.getSolution().col_value)
            if not model.allows(choice := self._answer(values)):
                self._cut_off(values)
                continue
            offer(choice)
            extra = math.fsum(self._extra[self._columns(choice)])
            if highs.getModelStatus() != _STATUS.kOptimal:
                break
            if extra - extra_bound <= 2e-11 * extra and not model.has_whole_costs:
                return model.cost_of(choice)
            if extra >= dearest or model.tightened(bound) >= model.cost_of(choice):
                break
            start = choice  # it rules out the dearest pairs, so the rest can be told apart more finely
        return bound

    def _rescale(self, most: float) -> float:
        """Shut out the pairs that alone add more than `most`, and return what the dearest other adds."""
        columns, usable = np.arange(len(self._extra)), self._extra <= most
        dearest = self._extra[usable].max()
        self._cost_unit = float(_power_of_two(dearest)) / DEAREST_COLUMN
        self._highs.changeColsCost(len(columns), columns, np.where(usable, self._extra, 0) / self._cost_unit)
        self._highs.changeColsBounds(len(columns), columns, np.zeros(len(columns)), usable.astype(float))
        return dearest

    def _answer(self, values: np.ndarray) -> np.ndarray:
        return self._problem.cheapest_choice(-values)

    def _columns(self, answer: np.ndarray) -> np.ndarray:
        """The columns that are 1 in an answer."""
        return answer

    def _cut_off(self, values: np.ndarray) -> None:
        """Cut off each set of devices that passes a limit by HiGHS's tolerance of 1e-6."""
        problem = self._problem
        choice = problem.cheapest_choice(-values[: len(problem.cost)])
        for server, resource in np.argwhere(problem.overdrawn(choice)):
            needs, here = problem.need[:, resource], problem.server == server
            held = choice[here[choice] & (needs[choice] > 0)]
            cover = np.union1d(held, np.flatnonzero(here & (needs >= needs[held].max())))
            self._highs.addRow(-math.inf, len(held) - 1, len(cover), cover, np.ones(len(cover)))


def _power_of_two(values: np.ndarray | float) -> np.ndarray:
    return np.ldexp(1.0, np.frexp(values)[1])
