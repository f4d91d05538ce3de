"""UCB1 over the targets, then over grids of fractions and powers. All vehicles share what it learns."""

import math

from offramp.structs.layout import NONE
from offramp.structs.routines import inline, routine
from offramp.vehicular.deciding.inputs import bits_on_vehicle
from offramp.vehicular.simulation.experience import ARM_BITS
from offramp.vehicular.simulation.state import DROP, LOCAL, Decision, State
from offramp.vehicular.simulation.targets import expected_upload_bps, is_allowed

FRACTIONS, BACK_OFFS_DB = (1.0, 0.75, 0.5), (0.0, 6.0)
CONTEXTS = 3 * 8  # for whole tasks, for parts whose data is mostly on the vehicle, and for other parts
_GRID_ARMS = len(FRACTIONS) + len(BACK_OFFS_DB)
_TARGETS = -1  # in place of a grid's first arm


def arm_count(targets: int) -> int:
    """How many arms there are. A context has the grids', then the targets'. Arm 0 stands for none."""
    return 1 + CONTEXTS * (_GRID_ARMS + targets)


@routine
def decide_by_bandit(state: State, task: Decision) -> None:
    first = 1 + _context(state, task) * (len(state.arms) // CONTEXTS)
    task.ticket = 0
    task.target = _pull(state, task, first, _TARGETS, state.target_count)
    if state.physics.offers_split and task.part == NONE and task.target not in (LOCAL, DROP):
        task.fraction = FRACTIONS[_pull(state, task, first, 0, len(FRACTIONS))]
    if state.physics.offers_power and task.target not in (LOCAL, DROP):
        task.power_dbm -= BACK_OFFS_DB[_pull(state, task, first, len(FRACTIONS), len(BACK_OFFS_DB))]


@inline
def _context(state: State, task: Decision) -> int:
    """Whether the vehicle looks slower than the nearest RSU, and whether each looks too slow."""
    vehicle, site, queues = state.vehicles[task.vehicle], state.sites[task.nearest_site], state.queues
    local_s = task.cycles / vehicle.cpu_hz * (1 + queues[vehicle.cpu].count)
    own_bits = bits_on_vehicle(state, task)
    kind = 0 if task.part == NONE else 1 if 2 * own_bits >= task.size_bits else 2
    upload_s = own_bits / expected_upload_bps(
        state, site, vehicle, vehicle.tx_power_w * task.gain, site.usual_w
    )
    load = queues[site.uplink].count + queues[site.cpu].count / site.cores
    away_s = (upload_s + task.cycles / site.cpu_hz) * (1 + state.tuning.bandit_queue_slowing * load)
    return 8 * kind + 4 * (local_s > away_s) + 2 * (local_s > task.deadline_s) + (away_s > task.deadline_s)


@inline
def _arm_of(state: State, task: Decision, first: int, grid: int, choice: int) -> int:
    """The number of a choice's arm, or NONE for a target that cannot be reached."""
    if grid != _TARGETS:
        return first + grid + choice
    return first + _GRID_ARMS + choice if is_allowed(state, task, choice) else NONE


@routine
def _pull(state: State, task: Decision, first: int, grid: int, count: int) -> int:
    """The choice with the lowest confidence bound on its cost. Its arm is added to the task's ticket."""
    pulls, cost = 1.0, 0.0
    for choice in range(count):
        index = _arm_of(state, task, first, grid, choice)
        if index != NONE:
            pulls += state.arms[index].pulls
            cost += state.arms[index].pulls * state.arms[index].cost
    usual = cost / pulls + 1e-30
    width = state.tuning.bandit_exploration * usual * math.sqrt(math.log(pulls))
    best, lowest = 0, math.inf
    for choice in range(count):
        index = _arm_of(state, task, first, grid, choice)
        if index != NONE:
            arm = state.arms[index]
            # Each is tried once, and then counts as worse for every result that it still owes.
            bound = arm.cost - width / math.sqrt(arm.pulls) if arm.results else (2 * arm.pulls - 1) * usual
            if bound < lowest:
                best, lowest = choice, bound
    index = _arm_of(state, task, first, grid, best)
    state.arms[index].pulls += 1
    task.ticket = task.ticket << ARM_BITS | index
    return best
