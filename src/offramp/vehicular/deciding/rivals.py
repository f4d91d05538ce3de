"""The tasks that are already on a route. A long queue is judged by a sample, to bound the time of a look."""

from offramp.engine.disciplines import passes_over
from offramp.engine.records import FINISHED, OPEN, UNREACHED
from offramp.structs.routines import inline, roughly, routine
from offramp.vehicular.deciding.features import Target
from offramp.vehicular.simulation.flows import members_and_work
from offramp.vehicular.simulation.state import AT_RSU, SAMPLE_SIZE, RoadQueue, RoadStage, Route, Sample, State

UNKNOWN_S = 1e100  # the time left to a task that another site holds
STALE = 1 / 8  # a sample is drawn again once this share of its queue has come or gone


@routine
def gather_rivals(state: State, route: Route, seen: Target, takes_all: bool) -> None:
    """List a route's rivals: the tasks on its CPU and its link, and those coming from other sites."""
    cpu = state.queues[route.cpu]
    unseen_count, unseen_cycles, is_sampled = 1.0 * cpu.promised_count, cpu.promised_cycles, False
    route.rival_count = 0
    seen.link_backlog_s = seen.cpu_backlog_s = 0.0
    for own in (route.cpu, route.link):
        queue = state.queues[own]
        index, size, count = queue.first, queue.count - queue.followers, 1.0
        is_long = size > SAMPLE_SIZE and not takes_all
        if is_long:
            size = _renew_sample(state, own, state.samples[own])
            count, is_sampled = (queue.count - queue.followers) / size, True
        for place in range(size):
            index = state.samples[own].stages[place] if is_long else index
            stood_for = _add_rival(state, route, seen, queue, index, count)
            if own == route.link and _work_of(state, index).queue == route.cpu:
                unseen_count -= stood_for
                is_sampled |= stood_for > count
                unseen_cycles -= stood_for * _work_of(state, index).left
            index = state.stages[index].next
    if unseen_count > 0.5:
        cycles = cpu.promised_cycles / cpu.promised_count if is_sampled else unseen_cycles / unseen_count
        rival = state.rivals[route.rival_count]
        rival.upload_s = 0.0
        rival.compute_s = cycles / (seen.cpu_ghz * 1e9)
        rival.left_s = rival.spare_s = UNKNOWN_S
        rival.count = rival.weight = unseen_count
        seen.cpu_backlog_s += unseen_count * rival.compute_s
        route.rival_count += 1
    seen.cpu_backlog_s /= cpu.cores


@roughly
def _add_rival(state: State, route: Route, seen: Target, queue: RoadQueue, index: int, count: float) -> float:
    """List a stage as `count` rivals or flows of them, unless its queue passes it over. Returns how many."""
    stage = work = state.stages[index]
    members, left = members_and_work(state, queue, stage)
    upload_s, count = 0.0, count * members
    if stage.role != AT_RSU:
        work = _work_of(state, index)
        upload_s, left = left / stage.expected_rate, work.left * (work.role == AT_RSU)
    compute_s, rival = left / work.rate, state.rivals[route.rival_count]
    rival.left_s = stage.due_s - state.now_s
    rival.spare_s = rival.left_s - upload_s - compute_s - work.later_s
    if rival.spare_s >= 0 or not passes_over(queue):
        rival.upload_s = upload_s
        rival.compute_s = compute_s * (work.queue == route.cpu)
        rival.count = count
        rival.weight = count * state.classes[state.tasks[stage.task].task_class].weight
        seen.link_backlog_s += count * min(upload_s, max(0.0, rival.left_s))
        seen.cpu_backlog_s += count * rival.compute_s
        route.rival_count += 1
    return count


@inline
def _work_of(state: State, index: int) -> RoadStage:
    """The work of a transfer's part."""
    return state.stages[state.parts[state.stages[index].part].work]


@inline
def _is_still_there(state: State, index: int, queue: int, since_s: float) -> bool:
    stage = state.stages[index]
    is_queued = stage.queue == queue and UNREACHED < stage.phase < FINISHED
    return is_queued and stage.joined_s <= since_s and state.tasks[stage.task].outcome == OPEN


@routine
def _renew_sample(state: State, own: int, sample: Sample) -> int:
    """Bring a queue's sample up to date, and return its size. Only a stale one is drawn again."""
    queue, size = state.queues[own], 0
    listed = queue.count - queue.followers
    for place in range(sample.size):
        sample.stages[size] = sample.stages[place]
        size += _is_still_there(state, sample.stages[place], own, sample.drawn_s)
    if size < (1 - STALE) * SAMPLE_SIZE or abs(listed - sample.among) > STALE * sample.among:
        # The list is roughly in order of arrival, so even steps along it meet all ages.
        index, reached, size = queue.first, 0, SAMPLE_SIZE
        for place in range(SAMPLE_SIZE):
            while reached < (2 * place + 1) * listed // (2 * SAMPLE_SIZE):
                index, reached = state.stages[index].next, reached + 1
            sample.stages[place] = index
        sample.drawn_s = state.now_s
        sample.among = listed
    sample.size = size
    return size
