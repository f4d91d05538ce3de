"""Algorithm 1: sequential quadratic programming for P2, at a shared CPU and at a lone one alike.

    minimise Σ time_i / x_i + energy × x_i²   subject to   x_i ≥ lower_i,  Σ x_i ≤ 1

The x are shares of a processor. The objective is separable, so the BFGS matrix is kept as one block per
share (partitioned updating), and a step costs O(n). The constraints are linear and the start satisfies
them, so every iterate does: the ℓ₁ merit function's penalty is zero, and it equals the objective.
"""

import math

from offramp.engine.records import Share
from offramp.structs.layout import Rows
from offramp.structs.routines import inline, routine

MAX_ITERATIONS = 100
MAX_LINE_TRIALS = 40
TOLERANCE = 1e-6
MIN_SHARE = 1e-12  # the objective has a pole at zero
ARMIJO, WOLFE, DAMPING = 1e-4, 0.9, 0.2


@routine
def share_cores(work: Rows[Share], count: int, cores: float) -> None:
    """Solve P2 with no energy and at most one core each. It reorders `work`.

    While the lower bounds do not fit, the largest (the newest on a tie) becomes 0.
    """
    for i in range(count):
        work[i].share = 1.0
        if work[i].lower > 1:
            work[i].lower = 0.0
    while count > cores:
        needed, largest = 0.0, work[0]
        for i in range(count):
            needed += work[i].lower
            if work[i].lower > largest.lower or (
                work[i].lower == largest.lower and work[i].age > largest.age
            ):
                largest = work[i]
        if needed > cores:
            largest.lower = 0.0
            continue
        total = roots = 1e-300
        for i in range(count):
            work[i].share = math.sqrt(work[i].time)
            total += work[i].time
            roots += work[i].share
        for i in range(count):
            work[i].share /= roots  # the best, if no bound holds it
            work[i].time /= total
            work[i].lower /= cores
        solve_p2(work, count, 0.0)
        largest = work[0]
        for i in range(count):
            work[i].share *= cores
            work[i].lower *= cores
            if work[i].share > largest.share:
                largest = work[i]
        if largest.share <= 1:
            return
        # It takes a whole core, and the rest are solved again.
        count, cores, last = count - 1, cores - 1, work[count - 1]
        largest.stage, last.stage = last.stage, largest.stage
        largest.time, largest.lower, largest.age = last.time, last.lower, last.age
        last.share = 1.0


@routine
def solve_p2(work: Rows[Share], count: int, energy: float) -> None:
    """Solve P2 from the shares in `work`, made feasible. The lower bounds must add up to at most 1."""
    room, wanted = 1.0, 1e-300
    for i in range(count):
        work[i].lower = max(work[i].lower, MIN_SHARE)
        work[i].share = max(0.0, work[i].share - work[i].lower)
        room -= work[i].lower
        wanted += work[i].share
    granted = min(1.0, max(room, 0.0) / wanted)
    for i in range(count):
        share = work[i].share = work[i].lower + granted * work[i].share
        work[i].gradient = _slope(work[i].time, energy, share)
        work[i].curvature = max(2 * work[i].time / (share * share * share) + 2 * energy, MIN_SHARE)  # B₀
    for _ in range(MAX_ITERATIONS):
        is_last = _solve_subproblem(work, count) < TOLERANCE
        length = 1.0 if is_last else _wolfe_length(work, count, energy)
        for i in range(count):
            _move(work, i, length * work[i].step, energy)
        if is_last:
            return


@inline
def _slope(time: float, energy: float, share: float) -> float:
    return 2 * energy * share - time / (share * share)


@routine
def _solve_subproblem(work: Rows[Share], count: int) -> float:
    """Solve eqs. 32-33 by an active set. Returns the largest step, relative to its share."""
    for i in range(count):
        work[i].is_free = True
    is_settled = False
    while not is_settled:  # fixing a share at its bound raises the multiplier, so none is ever freed
        excess, give = -1.0, 0.0
        for i in range(count):
            if work[i].is_free:
                excess += work[i].share - work[i].gradient / work[i].curvature
                give += 1 / work[i].curvature
            else:
                excess += work[i].lower
        multiplier = max(excess, 0.0) / give if give > 0 else 0.0
        is_settled = True
        for i in range(count):
            if work[i].is_free:
                work[i].step = -(work[i].gradient + multiplier) / work[i].curvature
                if work[i].share + work[i].step < work[i].lower:
                    work[i].step = work[i].lower - work[i].share
                    work[i].is_free = False
                    is_settled = False
    largest = 0.0
    for i in range(count):
        largest = max(largest, abs(work[i].step) / work[i].share)
    return largest


@routine
def _wolfe_length(work: Rows[Share], count: int, energy: float) -> float:
    """Bisect for the strong Wolfe conditions. A step longer than 1 could leave the feasible set."""
    first_slope = 0.0
    for i in range(count):
        first_slope += work[i].gradient * work[i].step
    short, long, length = 0.0, 1.0, 1.0
    if first_slope > -1e-14:  # flat to rounding
        return length
    for _ in range(MAX_LINE_TRIALS):
        change = slope = 0.0
        for i in range(count):
            before, moved = work[i].share, length * work[i].step
            after = max(before + moved, work[i].lower)
            change += moved * (energy * (before + after) - work[i].time / (before * after))
            slope += work[i].step * _slope(work[i].time, energy, after)
        if change > ARMIJO * length * first_slope or slope > -WOLFE * first_slope:
            long = length
        elif slope < WOLFE * first_slope and length < 1:
            short = length
        else:
            break
        length = (short + long) / 2
    return length


@routine
def _move(work: Rows[Share], i: int, moved: float, energy: float) -> None:
    """Take the step of eq. 34, then Powell's damped BFGS update: for a block of one, a floored secant."""
    work[i].share = min(1.0, max(work[i].share + moved, work[i].lower))
    gradient = _slope(work[i].time, energy, work[i].share)
    if abs(moved) > 1e-9 * work[i].share:
        work[i].curvature = max((gradient - work[i].gradient) / moved, DAMPING * work[i].curvature)
    work[i].gradient = gradient
