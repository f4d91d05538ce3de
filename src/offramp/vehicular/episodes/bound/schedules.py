"""The least that each task can cost when it must pay for the time that it takes on uplinks and CPUs.

Work may be interrupted and shared in any way, so a stage is judged by its *mean busy time*: it ends at least
half its length after the mean instant of its work. That is linear in the work, so the cheapest schedule buys
every instant that costs less than some `multiplier`, and any value of that gives a lower bound on its cost.
docs/reference/methods.md has the proof.
"""

import math

from offramp.compiled import kernel
from offramp.structs.layout import NONE
from offramp.structs.routines import inline, routine, routine_with
from offramp.vehicular.episodes.bound.records import (
    ENDLESS_LEVEL,
    Job,
    Link,
    Relaxation,
    Route,
    Use,
    relaxation_at,
)

# These four change only how close the bound comes and how fast, never whether it holds.
PRICED_HORIZON = (
    1.3  # a task looks no further than where its delay alone costs this much more than it last paid
)
LEAST_BLEND = 0.05
WORK_TOLERANCE = 0.01
MAX_TRIES = 12


@kernel
def total_cost(address: int, is_priced: bool) -> float:
    """The sum of the jobs' least costs. Call it without prices first; with them it also fills `used_s`."""
    relaxed, total = relaxation_at(address), 0.0
    for index in range(relaxed.job_count):
        job = relaxed.jobs[index]
        cost = _priced_cost(relaxed, job) if is_priced else _lone_cost(relaxed, job)
        total += max(0.0, cost + job.offset)
    return total


@inline
def _lone_cost(relaxed: Relaxation, job: Job) -> float:
    cost = job.fallback_cost
    for index in range(job.first_route, job.end_route):
        route = relaxed.routes[index]
        if not route.is_open:
            continue
        upload_s = done_s = 0.0
        route.blend = 0.0 if route.link == NONE else 1.0 if route.is_cloud else 0.5
        route.upload[0].multiplier = route.cpu[0].multiplier = 0.0
        if route.link != NONE:
            link = relaxed.links[route.link]
            link.uploaded_s = _earliest_end_s(relaxed, link, job.ready_s)
            upload_s, done_s = link.upload_s, link.uploaded_s - job.ready_s
        start_s = job.ready_s + route.onward_latency_s + route.back_latency_s
        rest_s, left_s = (
            route.onward_s + route.work_s + _back_s(relaxed, route),
            _end_s(relaxed, route) - start_s,
        )
        route.linear = _energy_cost(relaxed, route) + route.airtime_price * upload_s
        route.linear += job.delay_price * (start_s - job.time_s)
        route.square = job.delay_price * (upload_s + rest_s) + route.slowness_cost
        route.most = min(1.0, max(0.0, left_s) / (upload_s + rest_s))
        route.lone_cost = math.inf
        if done_s + rest_s <= left_s:
            route.lone_cost = route.linear + job.delay_price * (done_s + rest_s) + route.slowness_cost
        cost = min(cost, route.lone_cost)
    if relaxed.splits:
        cost = min(job.fallback_cost, _split_cost(relaxed, job, 1.0))
    job.lone_cost = job.priced_cost = cost
    return cost


@inline
def _priced_cost(relaxed: Relaxation, job: Job) -> float:
    if job.lone_cost >= job.fallback_cost:
        return job.fallback_cost
    limit = PRICED_HORIZON * job.priced_cost if job.delay_price > 0 else math.inf
    until_s = job.time_s + limit / job.delay_price
    relaxed.piece_count = 0
    cost, best = 0.0 if relaxed.splits else job.fallback_cost, NONE
    for turn in range(job.first_route, job.end_route):
        index = turn + 1 if turn + 1 < job.end_route else job.first_route  # its own vehicle is seldom best
        route = relaxed.routes[index]
        if route.is_open and (relaxed.splits or route.lone_cost < cost):
            saving = _quote(relaxed, job, route, until_s)
            whole = max(route.lone_cost, route.linear + route.square - saving)
            if relaxed.splits:
                cost -= saving
            elif whole < cost and route.most == 1:
                cost, best = whole, index
    if relaxed.splits:
        cost += _split_cost(relaxed, job, 0.5)
    if cost < job.fallback_cost:
        for index in range(job.first_route, job.end_route):
            route = relaxed.routes[index]
            if index == best or (relaxed.splits and route.is_open):
                _book(relaxed, route.upload[0], route.share if relaxed.splits else 1.0)
                _book(relaxed, route.cpu[0], route.share if relaxed.splits else 1.0)
    job.priced_cost = max(job.lone_cost, min(cost, job.fallback_cost))
    return max(job.lone_cost, min(job.priced_cost, limit))


@inline
def _end_s(relaxed: Relaxation, route: Route) -> float:
    return route.end_s if route.link == NONE else relaxed.links[route.link].end_s


@inline
def _back_s(relaxed: Relaxation, route: Route) -> float:
    return 0.0 if route.link == NONE else route.back_s + relaxed.links[route.link].download_s


@inline
def _energy_cost(relaxed: Relaxation, route: Route) -> float:
    return route.energy_cost + (
        route.joule_price * relaxed.links[route.link].joules if route.joule_price else 0.0
    )


@inline
def _width_s(relaxed: Relaxation, level: int) -> float:
    return relaxed.slot_s * (1 << level) if level >= 0 else relaxed.slot_s / (1 << -level)


@inline
def _earliest_end_s(relaxed: Relaxation, link: Link, now_s: float) -> float:
    width_s, left = _width_s(relaxed, link.cell_level), 1.0
    for cell in range(link.cell_count):
        upload_s = relaxed.cells[link.cells_start + cell]
        end_s = max(now_s, relaxed.origin_s + (link.first_cell + cell + 1) * width_s)
        if now_s + left * upload_s <= end_s:
            return now_s + left * upload_s
        left, now_s = left - (end_s - now_s) / upload_s, end_s
    return math.inf


@inline
def _shortest_upload_s(relaxed: Relaxation, link: Link, until_s: float) -> float:
    last = int((until_s - relaxed.origin_s) / _width_s(relaxed, link.cell_level)) - link.first_cell
    upload_s = relaxed.cells[link.cells_start]
    for cell in range(1, min(last + 1, link.cell_count)):
        upload_s = min(upload_s, relaxed.cells[link.cells_start + cell])
    return upload_s


@routine
def _quote(relaxed: Relaxation, job: Job, route: Route, until_s: float) -> float:
    """Set the route's `linear`, `square` and `most` at these prices. Returns what must be taken off them."""
    whole, share = 1.0 * (not relaxed.splits), max(route.share, 1e-3) if relaxed.splits else 1.0
    end_s, back_s = min(until_s, _end_s(relaxed, route)) - route.back_latency_s, _back_s(relaxed, route)
    rest_s, start_s = route.onward_s + route.work_s + back_s, job.ready_s
    upload, cpu, blend, price = route.upload[0], route.cpu[0], route.blend, job.delay_price
    upload.first_piece = upload.end_piece = cpu.first_piece = cpu.end_piece = 0
    upload_s = saving = upload_age_s = route.linear = 0.0
    fits = True
    if route.link != NONE:
        link, last_s = relaxed.links[route.link], end_s - route.onward_latency_s - whole * rest_s
        upload_s = _shortest_upload_s(relaxed, link, last_s)
        fits = _lay_out(relaxed, job, route, True, (start_s, last_s), share)
        saving, upload_age_s = _buy(relaxed, upload, share)
        start_s = (start_s if relaxed.splits else link.uploaded_s + route.onward_s) + route.onward_latency_s
        route.linear = upload.multiplier
    if not route.is_cloud:
        fits &= _lay_out(relaxed, job, route, False, (start_s, end_s - whole * back_s), share)
        cpu_saving, cpu_age_s = _buy(relaxed, cpu, share)
        saving += cpu_saving
        route.linear += cpu.multiplier
        if route.link != NONE and fits:  # lean on whichever of the two says that the task ends later
            apart_s = share * (0.5 * (upload_s + route.work_s) + route.onward_s) + route.onward_latency_s
            lead = min(1.0, max(-1.0, (upload_age_s + apart_s - cpu_age_s) / apart_s))
            route.blend = min(1 - LEAST_BLEND, max(LEAST_BLEND, blend + relaxed.blend_step * lead))
    route.linear += _energy_cost(relaxed, route) + price * (
        blend * route.onward_latency_s + route.back_latency_s
    )
    after_s = blend * (0.5 * upload_s + rest_s) + (1 - blend) * (0.5 * route.work_s + back_s)
    route.square = price * after_s + route.slowness_cost
    left_s = max(0.0, end_s - route.onward_latency_s - job.ready_s)
    route.most = min(1.0, left_s / (upload_s + rest_s)) if relaxed.splits else 1.0 * fits
    return saving


@routine
def _lay_out(
    relaxed: Relaxation, job: Job, route: Route, is_upload: bool, span_s: tuple[float, float], share: float
) -> bool:
    """List the pieces of a span that could be among the cheapest for so much work. False if it cannot fit."""
    use = route.upload[0] if is_upload else route.cpu[0]
    link = relaxed.links[route.link if is_upload else 0]
    cell_level = link.cell_level if is_upload else ENDLESS_LEVEL
    level = cell_level if use.queue == NONE else min(cell_level, use.bin_level)
    slope = job.delay_price * (route.blend if is_upload else 1 - route.blend)
    airtime_price = route.airtime_price * is_upload
    free_s = -math.inf if use.queue == NONE else link.handover_s if is_upload else math.inf
    (now_s, end_s), width_s = span_s, _width_s(relaxed, level)
    number = int((min(now_s, end_s) - relaxed.origin_s) / width_s)
    count, room, high_multiplier, alone_s = relaxed.piece_count, 0.0, 0.0, route.work_s
    use.first_piece = count
    while now_s < end_s and (room < share or slope * (now_s - job.time_s) < high_multiplier):
        piece, price = relaxed.pieces[count], airtime_price
        next_s = max(now_s, min(end_s, relaxed.origin_s + (number + 1) * width_s))
        if is_upload:
            cell = (number >> (cell_level - level)) - link.first_cell
            alone_s = relaxed.cells[link.cells_start + min(max(cell, 0), link.cell_count - 1)]
        piece.place = NONE
        if next_s <= free_s:
            piece.place = use.bins_start + (number >> (use.bin_level - level))
            price += relaxed.prices[piece.place]
        piece.age_s, piece.length_s = now_s - job.time_s, next_s - now_s
        cost = price * alone_s + slope * piece.age_s
        tilt = 1e-4 * cost + 1e-15  # so that every piece rises; it is taken off the start
        piece.cost, piece.per_rise = cost - tilt, 1 / (slope * piece.length_s + tilt)
        piece.share = piece.length_s / alone_s
        if room < share and piece.share > 1e-9:
            high_multiplier = max(high_multiplier, cost + slope * piece.length_s)
        room += piece.share
        count, number, now_s = count + 1, number + 1, next_s
    use.end_piece = relaxed.piece_count = count
    use.high_multiplier = high_multiplier
    return room >= share


@routine_with(fastmath={"nnan", "nsz", "contract"})
def _buy(relaxed: Relaxation, use: Use, share: float) -> tuple[float, float]:
    """Find the `multiplier` that buys about a share, by false position.

    Returns what its pieces cost less than that, and the task's mean age in them.
    """
    pieces, first, end = relaxed.pieces, use.first_piece, use.end_piece
    low, high, room = use.high_multiplier, use.high_multiplier, 0.0
    for index in range(first, end):
        low, room = min(low, pieces[index].cost), room + pieces[index].share
    short, over, side = share, max(0.0, min(room - share, share)), 0
    multiplier = use.multiplier if low < use.multiplier < high else high
    for _ in range(MAX_TRIES if room > share else 0):
        excess = -share
        for index in range(first, end):
            piece = pieces[index]
            excess += piece.share * min(1.0, max(0.0, (multiplier - piece.cost) * piece.per_rise))
        if abs(excess) <= WORK_TOLERANCE * share:
            break
        if excess > 0:
            high, over, short, side = multiplier, excess, short * (0.5 if side > 0 else 1.0), 1
        else:
            low, short, over, side = multiplier, -excess, over * (0.5 if side < 0 else 1.0), -1
        multiplier = low + (high - low) * short / (short + over)
    saving, done, aged_s = 0.0, 1e-300, 0.0
    for index in range(first, end):
        piece = pieces[index]
        gain = max(0.0, multiplier - piece.cost)
        piece.taken = taken = min(1.0, gain * piece.per_rise)
        saving += piece.share * taken * (gain - 0.5 * taken / piece.per_rise)
        done += piece.share * taken
        aged_s += piece.share * taken * (piece.age_s + 0.5 * taken * piece.length_s)
    use.multiplier, use.done = multiplier, done
    return saving, aged_s / done


@routine
def _book(relaxed: Relaxation, use: Use, share: float) -> None:
    for index in range(use.first_piece, use.end_piece):
        piece = relaxed.pieces[index]
        if piece.place != NONE:
            relaxed.used_s[piece.place] += piece.taken * piece.length_s * min(2.0, share / use.done)


@inline
def _share_at(route: Route, multiplier: float) -> float:
    return (
        min(route.most, max(0.0, multiplier - route.linear) / (2 * route.square + 1e-300))
        if route.is_open
        else 0.0
    )


@routine
def _split_cost(relaxed: Relaxation, job: Job, step: float) -> float:
    """A bound on the cheapest shares that add up to 1, towards which the routes' own move by `step`."""
    low = high = room = 0.0
    for index in range(job.first_route, job.end_route):
        route = relaxed.routes[index]
        if route.is_open and route.most > 1e-12:
            high, room = max(high, route.linear + 2 * route.square * route.most), room + route.most
    if room < 1 - 1e-9:
        return math.inf
    for _ in range(20):
        multiplier, total = 0.5 * (low + high), 0.0
        for index in range(job.first_route, job.end_route):
            total += _share_at(relaxed.routes[index], multiplier)
        low, high = (multiplier, high) if total < 1 else (low, multiplier)
    cost = high
    for index in range(job.first_route, job.end_route):
        route = relaxed.routes[index]
        share = _share_at(route, high)
        cost += share * (route.linear + route.square * share - high) if share > 0 else 0.0
        route.share += step * (share - route.share)
    return cost
