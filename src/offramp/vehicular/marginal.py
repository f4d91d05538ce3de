"""What each action is expected to cost the task itself, and to add to the whole system's cost."""

from offramp.compiled import kernel
from offramp.vehicular.accounts import task_cost
from offramp.vehicular.allocators import cloud_s
from offramp.vehicular.onboard import local_run
from offramp.vehicular.records import COMPUTE, EQUAL, NONE, RSU, SRPT, UPLOAD, Record
from offramp.vehicular.state import State


@kernel
def estimate_costs(state: State, task: Record, seen: Record) -> None:
    model, vehicle = state.model[0], state.vehicles[task.vehicle]
    P = model.tune
    waited_s = state.now_s - task.time_s
    # P2's closed form gives what SQP would find.
    allocator = EQUAL if state.allocator == EQUAL else SRPT
    start_s = state.now_s + seen.local_wait_s
    run_s, energy_j, is_lost = local_run(model, allocator, vehicle, task, start_s, state.scratch)
    delay_s = task.deadline_s if is_lost else waited_s + seen.local_wait_s + run_s
    seen.local_cost = task_cost(model, delay_s, energy_j, is_lost)
    blocked_s2 = run_s * (seen.local_wait_s + run_s / 2)
    seen.local_marginal = seen.local_cost + model.delay_weight * P[0] * model.rate_hz * blocked_s2

    seen.rsu_cost = seen.cloud_cost = task_cost(model, task.deadline_s, 0.0, 1.0)
    seen.rsu_marginal = seen.cloud_marginal = seen.rsu_cost
    if task.site == NONE:
        return

    site, tasks = state.sites[task.site], state.tasks
    upload_s, compute_s = task.size_bits / (1e6 * seen.uplink_mbps), task.cycles / site.cpu_hz
    is_srpt = state.allocator == SRPT
    own_up = own_cpu = others_up = others_cpu = 0.0
    index = site.first_task
    while index != NONE:
        other = tasks[index]
        index = other.next
        if other.stage == UPLOAD:
            left_s = other.left / other.rate
            seen.rsu_upload_backlog_s += left_s
            mine, theirs = _hold_up_s(is_srpt, upload_s, left_s)
            own_up += mine
            others_up += theirs
        if other.stage <= COMPUTE and other.action == RSU:
            left_s = (other.left if other.stage == COMPUTE else other.cycles) / site.cpu_hz
            seen.rsu_cpu_backlog_s += left_s
            mine, theirs = _hold_up_s(is_srpt, compute_s, left_s)
            own_cpu += mine
            others_cpu += theirs
    k = 1 + 8 * is_srpt
    up_total = upload_s * (1 + P[k] * site.uplink_use) + own_up
    cpu_total = compute_s * (1 + P[k] * site.cpu_use) + own_cpu * P[k + 1]
    up_ext = P[k + 2] * others_up + P[k + 3] * upload_s * site.uplink_use
    cpu_ext = P[k + 4] * others_cpu + P[k + 5] * compute_s * site.cpu_use
    price = model.delay_weight + P[k + 6] * model.loss_weight / task.deadline_s
    limit_s = min(seen.deadline_s, seen.time_in_range_s + model.slot_s / 2)
    energy_j = vehicle.tx_power_w * min(upload_s, limit_s)
    total_s = up_total + task.expected_download_s
    seen.rsu_cost = _own(model, task, waited_s, total_s + cpu_total, limit_s, energy_j, P[k + 7])
    seen.rsu_marginal = seen.rsu_cost + price * (up_ext + cpu_ext)
    seen.cloud_cost = _own(model, task, waited_s, total_s + cloud_s(model, task), limit_s, energy_j, P[k + 7])
    seen.cloud_marginal = seen.cloud_cost + price * up_ext


@kernel
def _hold_up_s(is_srpt: bool, own_s: float, other_s: float) -> tuple[float, float]:
    if not is_srpt:
        return min(own_s, other_s), min(own_s, other_s)
    return (other_s, 0.0) if other_s <= own_s else (0.0, own_s)


@kernel
def _own(model: Record, task: Record, waited_s: float, total_s: float, limit_s: float, energy_j: float, spread: float) -> float:
    risk = min(1.0, max(0.0, 0.5 + (total_s - limit_s) / (2 * spread * total_s)))
    delay_s = risk * task.deadline_s + (1 - risk) * (waited_s + min(total_s, limit_s))
    return task_cost(model, delay_s, energy_j, risk)
