"""Who is served at a queue, and with what share. A new discipline needs only this file."""

import math

from offramp.engine.heaps import precedes, pushed
from offramp.engine.queues import account, catch_up, link, mark_stale, mark_untimed, set_weight
from offramp.engine.records import GRACE_S, SERVED, UNRANKED, WAITING, Engine, Queue, Stage
from offramp.engine.sqp import share_cores
from offramp.structs.layout import NONE
from offramp.structs.routines import inline, routine

DISCIPLINES = ("equal", "sqp", "srpt", "fifo", "weighted", "index")
EQUAL, SQP, SRPT, FIFO, WEIGHTED, INDEX = range(len(DISCIPLINES))
# `choose_shares` stops for the owner to set the weights or, under INDEX, to rank and call `serve_by_rank`.
OWNERS = len(DISCIPLINES)

SLACK_MARGIN_S = 0.02
LONG_QUEUE = 128
CHOICES_PER_TURNOVER = 16  # how often a long queue's shares are chosen, in as many events as it has stages


@inline
def _rank(queue: Queue, stage: Stage) -> float:
    """The order of service, lowest first."""
    if queue.discipline == INDEX:
        return stage.rank
    return stage.left / stage.expected_rate if queue.discipline == SRPT else stage.joined_s


@inline
def favours_short(discipline: int) -> bool:
    """Whether, as a rule, the stage with the least work left goes first."""
    return discipline in (SRPT, INDEX)


@inline
def passes_over(queue: Queue) -> bool:
    """Whether it leaves unserved a stage whose task cannot be on time."""
    return queue.discipline in (SRPT, INDEX)


@inline
def serves_all(queue: Queue) -> bool:
    """Whether every stage has a share at all times."""
    return queue.discipline in (EQUAL, WEIGHTED)


@inline
def served_stages(queue: Queue) -> int:
    """How many stages have a share, followers included."""
    return queue.served_count + queue.followers * serves_all(queue)


@inline
def hold_up_s(queue: Queue, new_s: float, present_s: float) -> tuple[float, float]:
    """How long a new stage would wait for one that is present, and that one for it."""
    if favours_short(queue.discipline):
        return (present_s, 0.0) if present_s <= new_s else (0.0, new_s)
    return (present_s, 0.0) if queue.discipline == FIFO else (min(new_s, present_s), min(new_s, present_s))


@inline
def _is_passed_over(engine: Engine, queue: Queue, stage: Stage) -> bool:
    if queue.discipline == INDEX:
        return stage.rank == math.inf
    if not passes_over(queue):
        return False
    return engine.now_s + stage.left / stage.expected_rate + stage.later_s > stage.due_s + GRACE_S


@routine
def choose_shares(engine: Engine) -> int:
    """Choose the shares at each queue that has changed. Returns one that waits for its owner, or NONE."""
    while engine.first_stale != NONE:
        index = engine.first_stale
        queue = engine.queues[index]
        engine.first_stale = queue.next_stale
        queue.is_stale = False
        mark_untimed(engine, index)
        if queue.count == 0:
            continue
        catch_up(engine, queue)
        if queue.discipline == EQUAL:
            while queue.waiting != NONE:
                set_weight(engine, queue, queue.waiting, 1.0)
            queue.pace = min(1.0, queue.cores / (queue.count + queue.outsiders))
        elif queue.discipline in (SQP, WEIGHTED):
            if not (queue.events_to_choice > 0 and _extend_shares(engine, queue)):
                _share_anew(engine, queue)
        elif queue.discipline in (INDEX, OWNERS):
            return index
        else:
            serve_by_rank(engine, queue)
    return NONE


@inline
def set_outsiders(engine: Engine, index: int, count: int) -> None:
    """Let so many stages of other queues take turns with those that a queue of one core serves."""
    queue = engine.queues[index]
    catch_up(engine, queue)
    queue.outsiders = count
    served = max(1, served_stages(queue))
    queue.pace = (1 if queue.discipline == EQUAL else served) / (served + count)
    mark_untimed(engine, index)


@inline
def join(engine: Engine, index: int) -> None:
    """Put a stage in its queue. It is served from the next `choose_shares`."""
    engine.stages[index].joined_s = engine.now_s
    rejoin(engine, index)


@routine
def rejoin(engine: Engine, index: int) -> None:
    """Like `join`, for a stage that keeps the time at which it first joined."""
    stage = engine.stages[index]
    queue = engine.queues[stage.queue]
    link(engine.stages, queue, index, queue.last, NONE)
    queue.count += 1
    stage.rank = UNRANKED
    wait(engine, queue, index)
    mark_stale(engine, stage.queue)


@routine
def reconsider(engine: Engine, index: int) -> None:
    """Rank a queue's stages again, after their expected rates have changed."""
    queue = engine.queues[index]
    queue.waiting = NONE
    member = queue.first
    while member != NONE:
        if engine.stages[member].phase != SERVED:
            wait(engine, queue, member)
        member = engine.stages[member].next
    mark_stale(engine, index)


@inline
def wait(engine: Engine, queue: Queue, index: int) -> None:
    """Put a stage that is in neither of its queue's heaps among those that wait."""
    stage = engine.stages[index]
    stage.phase = WAITING
    stage.key = _rank(queue, stage)
    queue.waiting = pushed(engine.stages, queue.waiting, index)


@routine
def serve_by_rank(engine: Engine, queue: Queue) -> None:
    """Give a core each to the stages of the lowest ranks, pre-empting others."""
    stages, index = engine.stages, queue.first
    for _ in range(queue.served_count):
        following = stages[index].next
        account(queue, stages[index])
        if _is_passed_over(engine, queue, stages[index]):
            set_weight(engine, queue, index, 0.0)
        index = following
    while queue.waiting != NONE:
        best = queue.waiting
        is_wanted = not _is_passed_over(engine, queue, stages[best])
        if is_wanted and queue.served_count >= queue.cores:
            worst, worst_rank, index = best, stages[best].key, queue.first
            for _ in range(queue.served_count):
                rank = _rank(queue, stages[index])
                if precedes(worst_rank, stages[worst].age, rank, stages[index].age):
                    worst, worst_rank = index, rank
                index = stages[index].next
            if worst == best:
                return
            set_weight(engine, queue, worst, 0.0)
            wait(engine, queue, worst)
        set_weight(engine, queue, best, 1.0 if is_wanted else 0.0)


@inline
def _unscaled_weight(queue: Queue, stage: Stage) -> float:
    """What its share is in proportion to, where no limit holds it."""
    return stage.claim if queue.discipline == WEIGHTED else math.sqrt(stage.left / stage.rate) + 1e-12


@routine
def _share_anew(engine: Engine, queue: Queue) -> None:
    """Choose every share. A long queue notes their scale, to go on with for a while."""
    if not queue.is_watched:  # or else its owner sets the pace
        queue.pace = 1.0
    if queue.discipline == SQP:
        _share_by_p2(engine, queue)
    else:
        _share_by_claims(engine, queue)
    is_long = queue.served_count > LONG_QUEUE and not queue.is_watched
    queue.events_to_choice = is_long * (queue.served_count // CHOICES_PER_TURNOVER)
    queue.weight_scale, queue.top_weight, index = math.inf, 0.0, queue.first
    for _ in range(queue.served_count * is_long):
        stage = engine.stages[index]
        queue.weight_scale = min(queue.weight_scale, stage.weight / _unscaled_weight(queue, stage))
        queue.top_weight = max(queue.top_weight, stage.weight)
        index = stage.next


@routine
def _extend_shares(engine: Engine, queue: Queue) -> bool:
    """Keep the weights, and add the new stages' on their scale, so that an event does not walk the queue.

    That is exact under WEIGHTED. False if a share would reach a whole core, or the total has moved far.
    """
    queue.events_to_choice -= 1
    while queue.waiting != NONE:
        weight = queue.weight_scale * _unscaled_weight(queue, engine.stages[queue.waiting])
        queue.top_weight = max(queue.top_weight, weight)
        set_weight(engine, queue, queue.waiting, weight)
    queue.pace = queue.cores / queue.weight
    return 0.5 < queue.pace < 2 and max(1.0, queue.pace) * queue.top_weight < 1


@routine
def _share_by_claims(engine: Engine, queue: Queue) -> None:
    """Give shares in proportion to the claims. What one would get beyond a core goes to the others."""
    stages, per_claim, capped = engine.stages, 0.0, -1
    while True:
        index, claims, full = queue.first, 0.0, 0
        while index != NONE:
            is_full = stages[index].claim * per_claim >= 1
            full += is_full
            claims += stages[index].claim * (not is_full)
            index = stages[index].next
        if full == capped or full == queue.count - queue.followers:
            break
        per_claim, capped = max(per_claim, (queue.cores - full) / claims), full
    index = queue.first
    for _ in range(queue.count - queue.followers):
        following = stages[index].next
        set_weight(engine, queue, index, min(1.0, stages[index].claim * per_claim))
        index = following


@inline
def slack_s(engine: Engine, stage: Stage) -> float:
    return stage.due_s - engine.now_s - stage.later_s - SLACK_MARGIN_S


@routine
def _share_by_p2(engine: Engine, queue: Queue) -> None:
    """Give the shares with the least total time, each at least what its deadline needs."""
    shares, index = engine.shares, queue.first
    for place in range(queue.count):
        stage, share = engine.stages[index], shares[place]
        account(queue, stage)
        slack = slack_s(engine, stage)
        share.time = stage.left / stage.rate
        share.lower = share.time / slack if slack > 0 else math.inf
        share.stage = index
        share.age = stage.age
        index = stage.next
    share_cores(shares, queue.count, queue.cores)
    for place in range(queue.count):
        set_weight(engine, queue, shares[place].stage, shares[place].share)
