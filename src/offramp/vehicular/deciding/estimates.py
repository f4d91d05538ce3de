"""Each target's features: its best fraction and power, and what it is then expected to cost."""

import math

from offramp.structs.layout import NONE
from offramp.structs.routines import inline, routine
from offramp.vehicular.deciding.congestion import (
    CPU,
    LINK,
    OWN_CPU,
    at_peer,
    at_site,
    harm_on_board,
    measure_load,
)
from offramp.vehicular.deciding.energy import battery_toll, rsu_work_cost
from offramp.vehicular.deciding.features import OWN_WIDTH, TARGET_WIDTH, Target
from offramp.vehicular.deciding.rivals import gather_rivals
from offramp.vehicular.deciding.routes import (
    contended_shares,
    go_on_to_cloud,
    local_run,
    lower_power,
    route_to_peer,
    route_to_site,
)
from offramp.vehicular.deciding.rows import target_in
from offramp.vehicular.simulation.accounts import expected_cost, lost_cost, may_be_lost, task_cost
from offramp.vehicular.simulation.onboard import cpu_power_w, expected_start_s, frequency_hz
from offramp.vehicular.simulation.state import (
    CLOUD,
    DROP,
    LOCAL,
    UNFROZEN,
    Decision,
    Route,
    State,
)
from offramp.vehicular.simulation.targets import first_peer, is_allowed, is_offered, site_of

# What is added to a task's own cost: that to others, nothing, or the Lyapunov drift.
WHOLE_SYSTEM, OWN_COST, DRIFT = range(3)
NO_ESTIMATES = DRIFT + 1  # the objective of a rule that makes its own

FRACTION_STEP = 0.75
LEAST_FRACTION = 0.02
POWER_STEP_DB, POWER_STEPS = 3.0, 8
_POWER_STEP = 10 ** (-POWER_STEP_DB / 10)


@routine
def estimate_targets(state: State, task: Decision, row: int) -> None:
    """Fill in a whole task's target features. A rule is spared the targets that cannot win."""
    physics, failed, sees_all = state.physics, lost_cost(state, task), state.feature_set >= UNFROZEN
    lost = task_cost(state, task, min(task.deadline_s, task.due_s - task.time_s), 0.0, 1.0)
    first = row * state.row_width + OWN_WIDTH
    for column in range(first, first + state.target_count * TARGET_WIDTH):
        state.observations[column] = 0.0
    local = target_in(state, row, LOCAL)
    _estimate_local(state, task, local)
    best, best_cost, second, best_first_try = local.marginal, local.cost, lost, math.inf
    for target in range(LOCAL + 1, state.target_count):
        least = min(lost, _least_with_a_peer(state, task)) if target >= first_peer(physics) else 0.0
        can_win = is_offered(physics, target) and least <= best
        if not (can_win or sees_all):
            continue
        option = target_in(state, row, target)
        option.cost = option.marginal = failed
        option.power_dbm = local.power_dbm
        option.fraction = target != DROP
        option.id = NONE if target == DROP else site_of(state, task, target)
        option.allowed = is_allowed(state, task, target)
        first_try = math.inf
        if option.id != NONE:
            _look_ahead(state, task, target, state.route[0], option)
            first_try = _search(state, task, state.route[0], option, best_first_try)
            option.marginal = max(option.marginal, least)
        if can_win and option.allowed:
            best_cost = option.cost if option.marginal < best else best_cost
            best_first_try = min(best_first_try, first_try)
            best, second = min(best, option.marginal), min(second, max(best, option.marginal))
    task.fallback = second
    task.regret = max(0.0, second - best)
    if state.objective == WHOLE_SYSTEM and may_be_lost(task) and not physics.offers_drop:
        saved = _cost_if_spared(state, task, lost) - best_cost
        task.serving_gain = saved * (best < local.marginal)
        task.losing_gain = task.serving_gain - saved


@inline
def _cost_if_spared(state: State, task: Decision, lost: float) -> float:
    """A task's cost if no RSU served any task, but took those that are not worth running."""
    free_s = state.vehicles[task.vehicle].spared_at_s
    wait_s = max(0.0, free_s - task.decided_s)
    run_s, energy_j, is_late = local_run(state, task, task.vehicle, 1.0, wait_s)
    cost = expected_cost(state, task, wait_s + run_s, energy_j, 1.0 * is_late)
    stays = cost < lost or task.site == NONE
    task.spared_at_s = task.decided_s + wait_s + run_s if stays else free_s
    return cost if stays else lost


@routine
def marginal_of(state: State, task: Decision, target: int, fraction: float, power_dbm: float) -> float:
    """The marginal cost of one action. The first row of observations must be this task's, and is spoilt."""
    if fraction == 0 and target != DROP:
        target = LOCAL
    option, route = target_in(state, 0, target), state.route[0]
    is_plain = not (state.physics.offers_split or state.physics.offers_power)
    if is_plain or task.part != NONE or target == LOCAL or option.id == NONE:
        return option.marginal
    _look_ahead(state, task, target, route, option)
    lower_power(state, task, route, 10 ** ((power_dbm - state.vehicles[task.vehicle].tx_power_dbm) / 10))
    option.marginal = math.inf
    _try(state, task, route, fraction, option)
    return option.marginal


@inline
def _least_with_a_peer(state: State, task: Decision) -> float:
    """A lower bound on the cost with a peer: empty queues, the best frequency and a free sidelink."""
    physics = state.physics
    parts, slowing = (2.0, 2 ** (-1 / 3)) if physics.offers_split else (1.0, 1.0)
    hz = max(1.0, min(physics.cpu_hz[1], physics.cheapest_hz * slowing))
    run_s = task.cycles / hz
    return task_cost(state, task, run_s / parts, cpu_power_w(physics, hz) * run_s, 0.0)


@inline
def _estimate_local(state: State, task: Decision, option: Target) -> None:
    """Fill in the vehicle's own features. Its cost is exact, since nothing that comes later changes it."""
    vehicle, load = state.vehicles[task.vehicle], state.loads[OWN_CPU]
    option.allowed = True
    option.id = task.vehicle
    option.power_dbm = vehicle.tx_power_dbm
    option.cpu_ghz = vehicle.cpu_hz * 1e-9
    option.cpu_backlog_s = wait_s = max(0.0, vehicle.free_at_s - task.decided_s)
    measure_load(state, vehicle.cpu, wait_s, 1.0, load)
    wait_s = _own_wait_s(state, task, 1.0)
    run_s, energy_j, is_late = local_run(state, task, task.vehicle, 1.0, wait_s)
    risk, toll = battery_toll(state, task, task.vehicle, energy_j)
    option.cost = expected_cost(state, task, wait_s + run_s, energy_j, max(risk, 1.0 * is_late))
    option.marginal = option.cost + _charge_on_board(state, task, run_s, is_late)
    option.marginal += toll * (state.objective == WHOLE_SYSTEM)


@inline
def _own_wait_s(state: State, task: Decision, fraction: float) -> float:
    vehicle = state.vehicles[task.vehicle]
    return (
        expected_start_s(state, vehicle, fraction * task.cycles, task.decided_s, task.due_s) - task.decided_s
    )


@inline
def _charge_on_board(state: State, task: Decision, run_s: float, is_late: bool) -> float:
    load = state.loads[OWN_CPU]
    if state.objective == DRIFT:
        return state.tuning.lyapunov_vehicle_weight * drift(state, task, load.backlog_s, run_s)
    return harm_on_board(state, load, run_s, is_late) if state.objective == WHOLE_SYSTEM else 0.0


@inline
def drift(state: State, task: Decision, backlog_s: float, work_s: float) -> float:
    """The rise in half a backlog's square, over V. V is in the task's own units, so it suits any scale."""
    physics, scale_s = state.physics, task.deadline_s
    if scale_s == math.inf:
        scale_s = task.cycles / state.vehicles[task.vehicle].cpu_hz + 1e-30
    price = physics.delay_weight + state.tuning.lyapunov_loss * physics.loss_weight / task.deadline_s
    return (backlog_s + work_s / 2) * work_s * price / (state.tuning.lyapunov_v * scale_s)


@inline
def _look_ahead(state: State, task: Decision, target: int, route: Route, option: Target) -> None:
    if target >= first_peer(state.physics):
        route_to_peer(state, task, int(option.id), route, option)
        measure_load(state, route.cpu, option.cpu_backlog_s, 1.0, state.loads[CPU])
        return
    route_to_site(state, task, int(option.id), route, option)
    gather_rivals(state, route, option, False)
    if target == CLOUD:
        go_on_to_cloud(state, task, route, option)
    link_share, cpu_share = contended_shares(state, route)
    measure_load(state, route.link, option.link_backlog_s * link_share, link_share, state.loads[LINK])
    measure_load(
        state, max(0, route.cpu), option.cpu_backlog_s * (cpu_share > 0), cpu_share, state.loads[CPU]
    )


@inline
def _search(state: State, task: Decision, route: Route, option: Target, best_first_try: float) -> float:
    """Choose a target's fraction and power, if its first try is the best so far. Returns that try's cost."""
    physics, vehicle = state.physics, state.vehicles[task.vehicle]
    option.marginal = math.inf
    if not physics.offers_split:
        _try(state, task, route, 1.0, option)
        first_try = option.marginal
    else:
        local_s = _own_run_s(state, task)
        away_s, fixed_s = _roughly_s(state, task, route, option)
        lead_s = state.loads[OWN_CPU].backlog_s + local_s - fixed_s
        trial = _within_bounds(lead_s / (local_s + away_s))
        away_s = (_try(state, task, route, trial, option)[1] - fixed_s) / trial
        first_try = option.marginal
        if first_try < best_first_try:
            _choose_fraction(state, task, route, _within_bounds(lead_s / (local_s + away_s)), option)
    if physics.offers_power and first_try < best_first_try and (vehicle.link_bps == 0 or route.peer != NONE):
        _choose_power(state, task, route, option)
    return first_try


@inline
def _own_run_s(state: State, task: Decision) -> float:
    """The whole task's time on its vehicle, with no hurry."""
    return task.cycles / frequency_hz(state, state.vehicles[task.vehicle], task.cycles, math.inf)


@inline
def _roughly_s(state: State, task: Decision, route: Route, option: Target) -> tuple[float, float]:
    """The time away that grows with the fraction, and the time that does not."""
    if route.peer == NONE:
        return (route.upload_s + route.compute_s + route.other_s) * (1 + state.loads[LINK].use), route.fixed_s
    run_s = task.cycles / frequency_hz(state, state.vehicles[route.peer], task.cycles, math.inf)
    return (route.upload_s + route.other_s) * (1 + route.rival_count) + run_s, option.cpu_backlog_s


@inline
def _within_bounds(fraction: float) -> float:
    return min(1.0, fraction) if fraction > LEAST_FRACTION else LEAST_FRACTION


@inline
def _choose_fraction(state: State, task: Decision, route: Route, even: float, option: Target) -> None:
    """Choose the share to send: from where both shares end together, less while that pays, or else more."""
    if abs(even - option.fraction) > LEAST_FRACTION:
        _try(state, task, route, even, option)
    start = option.fraction
    while (
        option.fraction > LEAST_FRACTION
        and _try(state, task, route, option.fraction * FRACTION_STEP, option)[0]
    ):
        pass
    if start <= option.fraction < 1 and _try(state, task, route, (1 + start) / 2, option)[0]:
        _try(state, task, route, 1.0, option)


@inline
def _choose_power(state: State, task: Decision, route: Route, option: Target) -> None:
    """Lower the transmit power while that pays."""
    for _ in range(POWER_STEPS):
        lower_power(state, task, route, _POWER_STEP)
        if not _try(state, task, route, option.fraction, option)[0]:
            break
        option.power_dbm -= POWER_STEP_DB


@routine
def _try(state: State, task: Decision, route: Route, fraction: float, option: Target) -> tuple[bool, float]:
    """Take this fraction if it is the best so far. Returns whether it is, and the time of the part sent."""
    limit_s = max(0.0, min(task.due_s - task.decided_s, route.stay_s))
    if route.peer == NONE:
        away = at_site(state, task, route, fraction, limit_s)
    else:
        away = at_peer(state, task, route, fraction, limit_s)
    seconds, energy_j, risk = min(away.seconds, limit_s), away.energy_j, away.risk
    charge = away.harm if state.objective == WHOLE_SYSTEM else 0.0
    if state.objective == DRIFT:
        cpu_weight = 1.0 if route.peer == NONE else state.tuning.lyapunov_vehicle_weight
        charge = drift(state, task, option.link_backlog_s, away.link_s)
        charge += cpu_weight * drift(state, task, option.cpu_backlog_s, away.cpu_s)
    own_j = route.power_w * away.link_s  # from its own battery
    peer_risk, peer_toll = battery_toll(state, task, route.peer, (energy_j - own_j) * (route.peer != NONE))
    idle_s = seconds - away.link_s
    if fraction < 1:
        wait_s = _own_wait_s(state, task, 1 - fraction)
        run_s, local_j, is_late = local_run(state, task, task.vehicle, 1 - fraction, wait_s)
        seconds, energy_j, risk = max(seconds, wait_s + run_s), energy_j + local_j, max(risk, 1.0 * is_late)
        charge += _charge_on_board(state, task, run_s, is_late)
        own_j, idle_s = own_j + local_j, idle_s - run_s
    own_risk, own_toll = battery_toll(state, task, task.vehicle, own_j)
    risk = max(risk, own_risk, peer_risk)
    charge += (own_toll + peer_toll) * (state.objective == WHOLE_SYSTEM)
    energy_j += state.vehicles[task.vehicle].idle_w * max(0.0, idle_s)
    if not may_be_lost(task):
        charge += risk * _charge_on_board(state, task, fraction * _own_run_s(state, task), False)
    cost = expected_cost(state, task, seconds, energy_j, risk)
    if route.peer == NONE and route.cpu != NONE:
        cost += rsu_work_cost(state, task, option.cpu_ghz * 1e9, fraction * task.cycles)
    if not cost + charge < option.marginal:
        return False, away.seconds
    option.cost = cost
    option.marginal = cost + charge
    option.fraction = fraction
    return True, away.seconds
