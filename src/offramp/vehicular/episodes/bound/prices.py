"""Prices for the bins of every queue, raised where the tasks ask for more time than there is."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from offramp.engine.records import GRACE_S
from offramp.structs.block import Block
from offramp.structs.layout import NONE
from offramp.vehicular.episodes.bound.records import ENDLESS_LEVEL, LEAST_LEVEL
from offramp.vehicular.episodes.bound.schedules import total_cost

MAX_BINS_PER_ROUTE = 256  # on average, which keeps time and memory linear in the tasks


class Stepping(NamedTuple):
    """The subgradient steps' settings. Any give a true bound; `python -m benchmarks.bounds` tries others."""

    bins_per_stage: float = 3.0
    first_step: float = 0.55  # as a share of a price and its queue's usual one
    last_step: float = 0.05
    usual_share: float = 3.5
    memory: float = 0.68  # the part of a step's direction that is the last one's
    most_excess: float = 3.0  # of a bin's demand over its capacity, that a step takes into account
    blend_step: float = 0.5  # as a multiple of the prices' step


class Bins(NamedTuple):
    """The capacity and the scale of price of each bin that some route could use."""

    capacity_s: NDArray[Any]
    usual_price: NDArray[Any]  # at which its queue's tasks would cost twice as much as alone


def with_bins(relaxed: Block, cores: NDArray[Any], stepping: Stepping) -> tuple[Block, Bins]:
    """A copy of a relaxation whose lone costs are known, with a price for each bin. `cores` is by queue."""
    jobs, routes = relaxed["jobs"][: relaxed["job_count"]], relaxed["routes"][: relaxed["route_count"]]
    owners = np.repeat(np.arange(len(jobs)), jobs["end_route"] - jobs["first_route"])
    queues = np.concatenate([routes[name]["queue"][:, 0] for name in ("upload", "cpu")])
    (uses,) = np.nonzero(queues != NONE)
    queues, route = queues[uses], uses % max(1, len(routes))
    work_s = np.concatenate([relaxed["links"]["upload_s"][routes["link"]], routes["work_s"]])[uses]
    start_s = jobs["ready_s"][owners[route]] - relaxed["origin_s"]
    end_s = routes["end_s"][route] - relaxed["origin_s"]
    work_s = np.minimum(work_s, end_s - start_s)

    def sums(values: Any) -> Any:
        return np.bincount(queues, values, len(cores)) + 1e-300

    wanted_s = np.maximum(sums(work_s) / stepping.bins_per_stage, sums(end_s - start_s) / MAX_BINS_PER_ROUTE)
    wanted_s = np.maximum(wanted_s / sums(None), 10 * GRACE_S)
    levels = np.log2(wanted_s / relaxed["slot_s"]).round().clip(LEAST_LEVEL, ENDLESS_LEVEL)
    widths_s = relaxed["slot_s"] * 2.0**levels
    # A bin to spare at each end allows for rounding.
    first, last = ((times_s / widths_s[queues]).astype(np.int64) for times_s in (start_s, end_s))
    starts, queue_of_bin = _packed(queues, first - 1, last + 2)

    capacity_s = (cores * widths_s)[queue_of_bin]
    for ago_s in (GRACE_S, 3 * GRACE_S):  # a task that is all but done at its deadline is spared the rest
        np.add.at(capacity_s, starts + ((end_s - ago_s) / widths_s[queues]).clip(first).astype(int), GRACE_S)
    most_pieces = (last - first).max(initial=0) + relaxed["links"]["cell_count"].max() + 4
    most_routes = (jobs["end_route"] - jobs["first_route"]).max(initial=0)
    relaxed = relaxed.resized(bins=len(capacity_s), pieces=int(2 * most_routes * most_pieces))
    for name, is_own in (("upload", uses < len(routes)), ("cpu", uses >= len(routes))):
        relaxed["routes"][name]["bins_start"][route[is_own], 0] = starts[is_own]
        relaxed["routes"][name]["bin_level"][route[is_own], 0] = levels[queues[is_own]]
    usual_price = sums(jobs["lone_cost"][owners[route]]) / sums(work_s)
    return relaxed, Bins(capacity_s, usual_price[queue_of_bin])


def _packed(queues: Any, first: Any, end: Any) -> tuple[Any, Any]:
    """Lay ranges of bins side by side. Returns where each one's bin 0 would be, and each bin's queue."""
    order = np.lexsort((first, queues))
    apart = np.unique(queues, return_inverse=True)[1][order] * (end.max(initial=0) + 2) + 1
    reached = np.maximum.accumulate(apart + end[order])
    skipped = np.maximum(0, apart + first[order] - np.append(0, reached)[:-1]).cumsum()
    starts = np.empty_like(first)
    starts[order] = apart - skipped
    return starts, np.repeat(queues[order], np.diff(reached - skipped, prepend=0))


def priced_bound(relaxed: Block, bins: Bins) -> float:
    """The bound at the present prices: what the jobs pay, less the value of all capacity."""
    relaxed["used_s"] = 0.0
    return total_cost(relaxed.address, True) - float((relaxed["prices"] * bins.capacity_s).sum())


def raised_bound(
    relaxed: Block, bins: Bins, steps: int, stepping: Stepping, enough: float = math.inf
) -> float:
    """The best bound in so many subgradient steps from zero prices, or the first that is `enough`."""
    prices, used_s = relaxed["prices"], relaxed["used_s"]
    prices[:] = 0.0
    best, direction, mean = 0.0, np.zeros_like(prices), np.zeros_like(prices)
    per_capacity = 1 / bins.capacity_s
    least_scale = stepping.usual_share * bins.usual_price
    for done, step in enumerate(np.geomspace(stepping.first_step, stepping.last_step, steps)):
        relaxed["blend_step"] = stepping.blend_step * step
        best = max(best, priced_bound(relaxed, bins))
        if best >= enough or (done == 0 and (used_s <= bins.capacity_s).all()):
            return best
        excess = np.minimum(used_s * per_capacity - 1, stepping.most_excess)
        direction += (1 - stepping.memory) * (excess - direction)
        prices += step * direction * (prices + least_scale)
        np.maximum(prices, 0.0, out=prices)
        mean += (prices - mean) * min(1.0, 8 / (done + 1))
    prices[:] = mean  # the steps zigzag around the best prices
    return max(best, priced_bound(relaxed, bins), priced_bound(relaxed, bins))
