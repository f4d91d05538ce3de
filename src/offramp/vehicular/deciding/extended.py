"""The extended features that describe a task's choices: whole, at full power, and at the nearest RSU.

Stored models and the paper's `greedy` read them, so their values are fixed, constants included.
"""

from offramp.engine.disciplines import hold_up_s
from offramp.structs.layout import NONE
from offramp.structs.routines import inline, routine
from offramp.vehicular.deciding.features import Observation
from offramp.vehicular.deciding.inputs import bits_on_vehicle
from offramp.vehicular.deciding.rivals import gather_rivals
from offramp.vehicular.deciding.routes import contended_shares, go_on_to_cloud, local_run, route_to_site
from offramp.vehicular.deciding.rows import observation_in, target_in
from offramp.vehicular.simulation.accounts import expected_cost, lost_cost
from offramp.vehicular.simulation.state import RSU, UNFROZEN, Decision, Route, State
from offramp.vehicular.simulation.targets import expected_download_s
from offramp.vehicular.simulation.utilization import USE_MEMORY_S, recent_use

# Seconds, for each second of work on a resource that is always in use.
LATER_WAIT, LATER_HARM, INTERFERENCE_HARM = 0.15, 1.15, 0.55
# A second of harm is passed on down the queue, and makes others likelier to miss a deadline.
HARM_AS_DELAY, HARM_AS_LOSS = 1.5, 0.35
# How far the real time may lie from its estimate, as shares of its two parts.
ALONE_SPREAD, WAIT_SPREAD = 0.5, 1.25


@routine
def describe_choices(state: State, task: Decision, row: int) -> None:
    seen, route, option = observation_in(state, row), state.route[0], target_in(state, row, RSU)
    start_s = seen.local_wait_s
    if task.part != NONE and task.site != NONE:  # what lies elsewhere must first come down
        away_bits, vehicle = task.size_bits - bits_on_vehicle(state, task), state.vehicles[task.vehicle]
        start_s = max(
            start_s, expected_download_s(state, state.sites[task.site], vehicle, task.gain, away_bits)
        )
    run_s, energy_j, is_late = local_run(state, task, task.vehicle, 1.0, start_s)
    seen.local_cost = expected_cost(state, task, start_s + run_s, energy_j, 1.0 * is_late)
    if task.site == NONE:
        seen.time_in_range_s = seen.uplink_mbps = seen.rsu_upload_backlog_s = seen.rsu_cpu_backlog_s = 0.0
        seen.rsu_uploads = seen.rsu_computing = seen.rsu_uplink_use = seen.rsu_cpu_use = 0.0
        seen.rsu_arrivals_hz = seen.rsu_upload_s = seen.rsu_wait_s = seen.rsu_squeeze = 0.0
        seen.interference_cost = 0.0
        seen.rsu_cost = seen.rsu_marginal = seen.cloud_cost = seen.cloud_marginal = lost_cost(state, task)
        return
    route_to_site(state, task, task.site, route, option)
    gather_rivals(state, route, option, True)
    site, faded = state.sites[task.site], 1 / (1 + (state.now_s - state.slot_start_s) / USE_MEMORY_S)
    uplink_use, cpu_use = recent_use(state, site)
    seen.time_in_range_s = option.time_in_range_s
    seen.uplink_mbps = option.link_mbps
    seen.rsu_upload_backlog_s = option.link_backlog_s
    seen.rsu_cpu_backlog_s = option.cpu_backlog_s
    seen.rsu_uploads = state.queues[route.link].count
    seen.rsu_computing = state.queues[route.cpu].count
    seen.rsu_uplink_use = uplink_use * faded
    seen.rsu_cpu_use = cpu_use * faded
    seen.rsu_arrivals_hz = site.arrivals_hz * faded
    seen.rsu_upload_s = min(route.upload_s, task.due_s - task.time_s)
    if state.feature_set == UNFROZEN:
        return
    seen.interference_cost = _harm_price(state, task) * INTERFERENCE_HARM * route.upload_s * route.jamming
    seen.rsu_cost, seen.rsu_marginal, seen.rsu_wait_s, seen.rsu_squeeze = _weigh(state, task, route, seen)
    go_on_to_cloud(state, task, route, option)
    seen.cloud_cost, seen.cloud_marginal, _, _ = _weigh(state, task, route, seen)


@inline
def _harm_price(state: State, task: Decision) -> float:
    physics = state.physics
    return HARM_AS_DELAY * physics.delay_weight + HARM_AS_LOSS * physics.loss_weight / task.deadline_s


@routine
def _weigh(
    state: State, task: Decision, route: Route, seen: Observation
) -> tuple[float, float, float, float]:
    """The task's own cost, its marginal cost, its wait and its squeeze."""
    link, cpu = state.queues[route.link], state.queues[max(0, route.cpu)]
    link_share, cpu_share = contended_shares(state, route)
    busy_s = route.upload_s * seen.rsu_uplink_use + route.compute_s * seen.rsu_cpu_use
    wait_s, harm_s, squeeze = LATER_WAIT * busy_s, LATER_HARM * busy_s, 0.0
    for place in range(route.rival_count):
        rival = state.rivals[place]
        link_wait_s, link_harm_s = hold_up_s(link, route.upload_s, rival.upload_s)
        cpu_wait_s, cpu_harm_s = hold_up_s(cpu, route.compute_s, rival.compute_s)
        wait_s += rival.count * (link_wait_s * link_share + cpu_wait_s * cpu_share)
        its_harm_s = link_harm_s * link_share + cpu_harm_s * cpu_share
        harm_s += rival.count * its_harm_s
        if rival.spare_s > 0:
            squeeze += rival.count * min(1.0, its_harm_s / rival.spare_s)

    # The time is uniform around its estimate; past the deadline or the range's end, the task is lost.
    alone_s = route.upload_s + route.compute_s + route.other_s + route.fixed_s
    limit_s = min(task.due_s - task.decided_s, route.stay_s)
    total_s, spread_s = alone_s + wait_s, ALONE_SPREAD * alone_s + WAIT_SPREAD * wait_s + 1e-300
    risk = min(1.0, max(0.0, 0.5 + (total_s - limit_s) / (2 * spread_s)))
    energy_j = route.power_w * route.upload_s * min(1.0, max(0.0, limit_s) / (alone_s + 1e-300))
    cost = expected_cost(state, task, min(total_s, limit_s), energy_j, risk)
    return cost, cost + seen.interference_cost + _harm_price(state, task) * harm_s, wait_s, squeeze
