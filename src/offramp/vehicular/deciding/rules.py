"""The policies that need no training. A new one needs only this file: a name, what it sees, and a branch."""

from typing import NamedTuple

from offramp.structs.layout import NONE
from offramp.structs.routines import inline
from offramp.vehicular.deciding.bandit import decide_by_bandit
from offramp.vehicular.deciding.estimates import DRIFT, NO_ESTIMATES, OWN_COST
from offramp.vehicular.deciding.plans.choices import follow_plan, make_plan
from offramp.vehicular.deciding.plans.subtasks import has_plan
from offramp.vehicular.deciding.routes import is_about_to_leave
from offramp.vehicular.deciding.rows import observation_in, target_in
from offramp.vehicular.simulation.state import BLIND, CLOUD, EXTENDED, LOCAL, OFFERED, RSU, Decision, State
from offramp.vehicular.world.draws import COIN, uniform


class Rule(NamedTuple):
    feature_set: int
    sees: str  # "nothing", "paper", "extended", or "outcomes" beside the task's own figures
    does: str  # "one target", "local or RSU", "any place" (whole, at full power) or "all offered"


RULES = {
    "local": Rule(BLIND, "nothing", "one target"),
    "edge": Rule(BLIND, "nothing", "one target"),
    "cloud": Rule(BLIND, "nothing", "one target"),
    "random": Rule(BLIND, "nothing", "local or RSU"),
    "edge-in-range": Rule(BLIND, "paper", "local or RSU"),
    "greedy": Rule(EXTENDED, "extended", "local or RSU"),
    "bandit": Rule(BLIND, "outcomes", "all offered"),
    "best-response": Rule(OFFERED, "extended", "all offered"),
    "lyapunov": Rule(OFFERED, "extended", "all offered"),
    "marginal": Rule(OFFERED, "extended", "all offered"),
    "heft": Rule(OFFERED, "extended", "any place"),
    "neurosurgeon": Rule(OFFERED, "extended", "any place"),
}
ALL_LOCAL, ALL_EDGE, ALL_CLOUD, RANDOM, EDGE_IN_RANGE, GREEDY, BANDIT, BEST_RESPONSE, LYAPUNOV, MARGINAL = (
    range(10)
)
HEFT, NEUROSURGEON = range(MARGINAL + 1, len(RULES))
# The first two differ from `marginal` in nothing else.
OBJECTIVES = {BEST_RESPONSE: OWN_COST, LYAPUNOV: DRIFT, HEFT: NO_ESTIMATES, NEUROSURGEON: NO_ESTIMATES}


@inline
def plan_on_arrival(state: State, part: Decision) -> None:
    """A baseline plans with a task's first part, even if that part leaves it no choice."""
    if state.objective == NO_ESTIMATES and not has_plan(state, part):
        make_plan(state, part, state.rule == HEFT)


@inline
def decide_by_rule(state: State, task: Decision) -> None:
    """Set a task's action by the episode's rule, from the first row of observations."""
    rule, target = state.rule, LOCAL
    task.fraction = 1.0
    task.power_dbm = state.vehicles[task.vehicle].tx_power_dbm
    if rule == ALL_EDGE:
        target = RSU
    elif rule == ALL_CLOUD:
        target = CLOUD
    elif rule == RANDOM:
        target = RSU if uniform(state.streams, COIN) < 0.5 else LOCAL
    elif rule == EDGE_IN_RANGE:
        target = LOCAL if task.site == NONE or is_about_to_leave(state, task) else RSU
    elif rule == GREEDY:
        seen, vehicle = observation_in(state, 0), state.vehicles[task.vehicle]
        target = vehicle.greedy_target
        vehicle.greedy_target = RSU if seen.rsu_cost < seen.local_cost else LOCAL
    elif rule in (HEFT, NEUROSURGEON):
        target = follow_plan(state, task, rule == HEFT)
    elif rule == BANDIT:
        decide_by_bandit(state, task)
        return
    elif rule in (BEST_RESPONSE, LYAPUNOV, MARGINAL):
        for other in range(1, state.target_count):
            option = target_in(state, 0, other)
            if option.allowed and option.marginal < target_in(state, 0, target).marginal:
                target = other
        task.fraction = target_in(state, 0, target).fraction
        task.power_dbm = target_in(state, 0, target).power_dbm
    task.target = target
