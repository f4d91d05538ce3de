"""What a task and the others on its route are expected to do to each other.

Those present enter one by one, as the queue's discipline has it. Those yet to come enter through the
queue's recent demand. The constants of `Tuning` scale these terms.
"""

import math
from typing import NamedTuple

from offramp.engine.disciplines import FIFO, INDEX, favours_short, hold_up_s, passes_over
from offramp.engine.records import INSTANT_S
from offramp.structs.routines import roughly
from offramp.vehicular.deciding.routes import local_run
from offramp.vehicular.simulation.state import Decision, Load, Route, State

LINK, CPU, OWN_CPU = range(3)  # in `State.loads`


class Outlook(NamedTuple):
    """What is expected of the share of a task that is sent away."""

    seconds: float
    risk: float
    energy_j: float
    harm: float  # the cost to others
    link_s: float  # the work that it is expected to get done
    cpu_s: float


@roughly
def measure_load(state: State, queue: int, backlog_s: float, share: float, load: Load) -> None:
    """Fill in a queue's `load`, from its recent demand."""
    demand, cores = state.demands[queue], state.queues[queue].cores
    per_stage = 1 / (demand.stages + 1e-30)
    per_core_s = 1 / (cores * (demand.span_s + state.now_s - demand.last_s + 1e-30))
    use = min(1.0, demand.work_s * per_core_s)
    if cores > 1 and share == 0:  # Sakasegawa's chance that the other cores are taken too
        taken = use ** (math.sqrt(2 * cores + 2) - 2)
        per_core_s, use = per_core_s * taken, use * taken
    load.queue = queue
    load.arrivals_hz = demand.stages * per_core_s
    load.use = use
    load.usual_s = demand.work_s * per_stage + 1e-30
    load.price = demand.short_cost / (demand.work_s + 1e-30)
    load.regret = demand.long_cost * per_stage + 1e-30
    load.backlog_s = backlog_s
    load.share = share


@roughly
def _at_most(cost: float, most: float) -> float:
    """A smooth minimum, since both are means over tasks that differ."""
    return cost * most / (cost + most)


@roughly
def _harm_in_line(load: Load, work_s: float) -> float:
    """First come, first served: the M/G/1 queue's λ·x·(W + x/2), but nobody pays more than their regret."""
    cost = load.price * (load.backlog_s + work_s / 2)
    return load.arrivals_hz * work_s * (1 + load.use) * _at_most(cost, load.regret)


@roughly
def harm_on_board(state: State, load: Load, work_s: float, is_late: bool) -> float:
    """What work on a vehicle costs its later tasks. A late one holds the CPU, and makes the next late too."""
    is_line = state.queues[load.queue].discipline == FIFO
    on_time_harm = state.tuning.on_board_harm if is_line else state.tuning.index_on_board_harm
    return (1.0 if is_late else on_time_harm) * _harm_in_line(load, work_s)


@roughly
def _meet_later(state: State, load: Load, work_s: float, wait_s: float) -> tuple[float, float]:
    """How long a stage waits for later arrivals, and what it costs them."""
    discipline = state.queues[load.queue].discipline
    if discipline == FIFO:
        return 0.0, state.tuning.line_harm * _harm_in_line(load, work_s)
    shorter = work_s / (work_s + load.usual_s)  # about the share of them that need less than it does
    overlap_s = work_s * (1 - shorter)  # and the mean of the lesser of its work and theirs
    arrivals_hz = load.arrivals_hz * (1 + load.use)
    if not favours_short(discipline):  # each that comes while it is there is held up by that much
        paid = _at_most(load.price * overlap_s, state.tuning.shared_regret * load.regret)
        harm = arrivals_hz * (state.tuning.shared_harm * work_s + state.tuning.shared_waiting * wait_s) * paid
        return shorter * load.use * (work_s + wait_s), harm
    # Only longer ones wait for it, and it takes no more than the place of a few of them.
    backlog_s = min(load.backlog_s, work_s)
    harm = arrivals_hz * load.price * overlap_s * (state.tuning.ranked_harm * overlap_s + backlog_s)
    return shorter * shorter * load.use * (work_s + wait_s), _at_most(
        harm, state.tuning.ranked_places * load.regret * shorter
    )


@roughly
def _meet_present(
    state: State, route: Route, upload_s: float, compute_s: float
) -> tuple[float, float, float]:
    """How long a task waits for those present, on the link and on the CPU, and what it costs them."""
    physics, link, cpu = state.physics, state.loads[LINK], state.loads[CPU]
    link_queue, cpu_queue = state.queues[link.queue], state.queues[cpu.queue]
    # During the upload, the CPU works off its backlog.
    staying = cpu.backlog_s / (cpu.backlog_s + state.tuning.draining * upload_s + 1e-30)
    cpu_share, link_wait_s, cpu_wait_s, harm = cpu.share * staying, 0.0, 0.0, 0.0
    doomed = 1.0 if passes_over(cpu_queue) else 0.5
    rival_loss = state.tuning.index_rival_loss if link_queue.discipline == INDEX else state.tuning.rival_loss
    for place in range(route.rival_count):
        rival = state.rivals[place]
        wait_s, link_harm_s = hold_up_s(link_queue, upload_s, min(rival.upload_s, rival.left_s))
        link_wait_s += wait_s * link.share * rival.count
        wait_s, cpu_harm_s = hold_up_s(cpu_queue, compute_s, min(rival.compute_s, rival.left_s))
        cpu_wait_s += wait_s * cpu_share * rival.count
        harm_s = link_harm_s * link.share + cpu_harm_s * cpu_share
        if rival.spare_s > 0:
            # Its waits are of the order of the backlog: the chance that this one tips it over its deadline.
            waits_s = link.backlog_s + cpu.backlog_s + harm_s
            per_s = 1 / (waits_s + state.tuning.rival_reach * rival.spare_s)
            pinch = waits_s * per_s
            price = physics.delay_weight + rival_loss * physics.loss_weight * pinch * per_s
            harm += rival.weight * harm_s * price * (1 - pinch * doomed)
    return link_wait_s, cpu_wait_s, harm


@roughly
def _wait_in_line(state: State, route: Route, upload_s: float) -> tuple[float, float]:
    """First come, first served: Lindley's recursion through both queues, with tasks that leave when due."""
    link, cpu = state.loads[LINK], state.loads[CPU]
    link_free_s = cpu_free_s = 0.0
    for place in range(route.rival_count):
        rival = state.rivals[place]
        sent_s = link_free_s + rival.count * rival.upload_s * link.share
        link_free_s = max(link_free_s, min(sent_s, rival.left_s))
        if sent_s < rival.left_s:
            computed_s = max(cpu_free_s, sent_s) + rival.count * rival.compute_s * cpu.share
            cpu_free_s = max(cpu_free_s, min(computed_s, rival.left_s))
    # During the upload the CPU works on, but tasks on other vehicles' own links may overtake this one.
    drained_s = upload_s * (1 - cpu.use * (route.link != state.sites[route.site].uplink))
    return link_free_s, max(0.0, cpu_free_s - link_free_s - drained_s)


@roughly
def risk_of(over_s: float, spread_s: float) -> float:
    """The chance that a time runs over its limit. The tails fall off almost as an exponential's do."""
    near = (4 * spread_s + 1e-30) / (4 * spread_s + abs(over_s) + 1e-30)
    tail = near * near * near * near / 2
    return tail if over_s <= 0 else 1 - tail


@roughly
def _served_in_line(left_s: float, work_s: float, spread_s: float) -> float:
    """The share of its work that a late stage gets done, if its turn comes with about `left_s` to go."""
    return min(1.0, max(0.0, left_s + spread_s) / (work_s + spread_s + 1e-30))


@roughly
def at_site(state: State, task: Decision, route: Route, fraction: float, limit_s: float) -> Outlook:
    """The outlook of a `fraction` of a task at an RSU or in the cloud, if it must be back in `limit_s`."""
    link, cpu = state.loads[LINK], state.loads[CPU]
    upload_s, compute_s = fraction * route.upload_s, fraction * route.compute_s
    alone_s = upload_s + compute_s + fraction * route.other_s + route.fixed_s
    is_strict = passes_over(state.queues[link.queue])
    if is_strict and alone_s > task.due_s - task.decided_s:
        return Outlook(alone_s, 1.0, 0.0, 0.0, 0.0, 0.0)
    is_line = FIFO in (state.queues[link.queue].discipline, state.queues[cpu.queue].discipline)
    if is_line:
        (link_wait_s, cpu_wait_s), harm = _wait_in_line(state, route, upload_s), 0.0
    else:
        link_wait_s, cpu_wait_s, harm = _meet_present(state, route, upload_s, compute_s)
    link_later_s, link_harm = _meet_later(state, link, upload_s, link_wait_s)
    cpu_later_s, cpu_harm = _meet_later(state, cpu, compute_s, cpu_wait_s)
    harm += link_harm + state.tuning.jamming_harm * route.jamming * upload_s * link.price * (1 + link.use)
    link_wait_s, cpu_wait_s = link_wait_s + link_later_s, cpu_wait_s + cpu_later_s
    seconds = alone_s + link_wait_s + cpu_wait_s
    wait_spread = state.tuning.line_spread if is_line else state.tuning.wait_spread
    spread_s = state.tuning.radio_spread * (upload_s + fraction * route.other_s) + wait_spread * (
        link_wait_s + cpu_wait_s
    )
    risky = state.tuning.index_risky_wait if state.queues[link.queue].discipline == INDEX else 1.0
    risk = risk_of(seconds - (1 - risky) * (link_wait_s + cpu_wait_s) - limit_s, spread_s)
    # It does no more once it is lost, and next to nothing if it is passed over.
    sent = computed = 1 - risk * is_strict
    if seconds > limit_s and is_line:
        sent = _served_in_line(limit_s - link_wait_s, upload_s, spread_s)
        computed = _served_in_line(limit_s - seconds + compute_s, compute_s, spread_s)
    elif seconds > limit_s:
        sent *= min(1.0, limit_s / (upload_s + link_wait_s + 1e-30))
        computed *= min(1.0, max(0.0, limit_s - upload_s - link_wait_s) / (compute_s + cpu_wait_s + 1e-30))
    harm = (harm * sent + cpu_harm * computed) * (not state.sites[route.site].is_given_up)
    return Outlook(
        seconds, risk, route.power_w * upload_s * sent, harm, upload_s * sent, compute_s * computed
    )


@roughly
def at_peer(state: State, task: Decision, route: Route, fraction: float, limit_s: float) -> Outlook:
    """The outlook of a `fraction` of a task on another vehicle, if it must be back in `limit_s`."""
    cpu, send_s, sharing = (
        state.loads[CPU],
        fraction * route.upload_s,
        1 + state.tuning.sidelink_sharing * route.rival_count,
    )
    there_s, back_s = (
        sharing * send_s + route.fixed_s / 2,
        sharing * fraction * route.other_s + route.fixed_s / 2,
    )
    start_s = max(there_s, cpu.backlog_s) + cpu.use * min(there_s, cpu.usual_s) / 2
    run_s, run_j, is_late = local_run(state, task, route.peer, fraction, start_s)
    seconds = start_s + run_s + back_s
    # A helper that must hurry ends at the deadline itself, which leaves no time for the way back.
    is_late |= task.decided_s + seconds > task.due_s + INSTANT_S
    risk = 1.0 if is_late else risk_of(seconds - limit_s, there_s + back_s)
    send_s *= min(1.0, limit_s / (there_s + 1e-30))
    energy_j = route.power_w * send_s + run_j + fraction * route.other_j * (not is_late)
    return Outlook(seconds, risk, energy_j, harm_on_board(state, cpu, run_s, is_late), send_s, run_s)
