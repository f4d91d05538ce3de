"""From a case to its cheapest plan, or to the plan that came nearest."""

import math
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from offramp.assignment.delays.verification import Verifier
from offramp.assignment.model.pairs import build_plant
from offramp.assignment.model.plant import Plant
from offramp.assignment.model.samples import FEWEST_SAMPLES
from offramp.assignment.solver import SolverSettings
from offramp.assignment.solving.deadlines import Request, solve_on_time
from offramp.assignment.solving.necessary import with_necessary_limits
from offramp.assignment.solving.partial import solve_partly
from offramp.assignment.solving.whole import Solution, lower_bound, solve
from offramp.errors import InputError, some_of
from offramp.studies.assign.case import Case
from offramp.studies.assign.options import MAX_MOVE_COST
from offramp.studies.assign.previous import Previous

REPLAN_SHARE_PER_DEVICE = 7e-5  # of the default limit
MIN_REPLAN_SHARE = 0.07
NEAREST_SHARE = 0.05


@dataclass(frozen=True, eq=False)
class Search:
    """The search for one case's plan."""

    case: Case
    solver: str
    verifier: Verifier | None  # where there are deadlines to simulate
    before: Previous | None = None
    tiers: np.ndarray | None = None  # where devices may be left out
    keeps_places: bool = False  # a re-plan moves devices only where it must

    def soon(self, settings: SolverSettings) -> tuple[Solution, np.ndarray | None]:
        """A quick re-plan, which takes the usual time only if there is no answer sooner."""
        share = min(max(REPLAN_SHARE_PER_DEVICE * len(self.case.devices), MIN_REPLAN_SHARE), 1)
        quick, nearest = self.run(settings.share(share))
        if quick.outcome.interrupted or share == 1 or not (quick.status == "unknown" or quick.fell_back):
            return quick, nearest
        longer, nearest = self.run(settings.share(1 - share))
        return replace(longer, seconds=quick.seconds + longer.seconds), nearest

    def keeping(self, settings: SolverSettings) -> tuple[Solution, np.ndarray | None]:
        """The re-plan with the fewest moves, and then least cost. The bound is on any plan at all."""
        assert self.before is not None
        solution, nearest = replace(self, before=replace(self.before, move_cost=MAX_MOVE_COST)).run(settings)
        if (plan := solution.outcome.assignment) is None:
            return solution.having(bound=-math.inf), nearest
        plant = self.case.plant
        proved = with_necessary_limits(plant, self.verifier.floor) if self.verifier else plant
        solution = replace(solution.having(history=[], prices=None), cost=plant.cost_of(plan))
        return solution.bounded_by(lower_bound(proved)), None

    def run(self, settings: SolverSettings) -> tuple[Solution, np.ndarray | None]:
        """The solution, and if deadlines left it with no plan, the nearest miss."""
        plant, before, idle_cost = self.case.plant, self.before, np.zeros(len(self.case.devices))
        if before:
            cheapest, dearest = plant.cost_range
            capped = before.capped(dearest - cheapest)
            plant, idle_cost = capped.charged(plant), capped.move_cost * before.was_placed

        def attempt(plant: Plant, settings: SolverSettings) -> Solution:
            if self.tiers is None:
                return solve(plant, self.solver, settings)
            return solve_partly(plant, self.solver, settings, idle_cost, self.tiers)

        if self.verifier is None:
            solution, nearest = attempt(plant, settings), None
        else:
            request = Request(plant, self.solver, attempt, settings, self.tiers)
            solution, nearest = solve_on_time(request, self.verifier)
        if (plan := solution.outcome.assignment) is not None:
            solution = solution.having(assignment=plant.renumbered(plan))
        if plan is not None or solution.outcome.interrupted:
            nearest = None
        elif nearest is not None:
            nearest = plant.renumbered(nearest)
        elif self.verifier is not None:
            nearest = self._quickest(settings)
        return before.uncapped(solution, capped.move_cost, dearest) if before else solution, nearest

    def _quickest(self, settings: SolverSettings) -> np.ndarray | None:
        """A plan of little delay that keeps all rules but the deadlines."""
        assert self.case.factory is not None
        devices = self.case.factory.devices.drop("deadline_s")
        plant = build_plant(replace(self.case.factory, devices=devices, money_weight=0, time_weight=1))
        return solve(plant, "auto", replace(settings.share(NEAREST_SHARE), start=None)).outcome.assignment


def verifier_of(case: Case, seed: int) -> Verifier | None:
    """The judge of a case's deadlines, if it has any to simulate."""
    if case.floor is None or not case.has_queues:
        return None
    if (samples := (factory := case.floor.factory).runtimes) is not None:
        due = samples.join(factory.devices.drop_nulls("deadline_s"), "device", "semi")
        if len(few := due.group_by("device").len().filter(pl.col("len") < FEWEST_SAMPLES).sort("device")):
            raise InputError(
                f"--runtimes has under {FEWEST_SAMPLES} samples of {some_of(few['device'].to_list())}, which "
                "says nothing of the slow tasks: measure more, or give runtime_s and runtime_p99_s instead"
            )
    return Verifier(case.floor, seed)
