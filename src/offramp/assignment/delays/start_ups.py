"""The share of start-ups in which a scene fails: in which some device misses too many deadlines.

Many start-ups are ranked by the waits in one plain cycle of each. Some are then simulated at length, each
for the ranks near its own. Start-ups with all clocks in step stand in for those too rare to be drawn.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from offramp.assignment.delays.misses import Verdict, judge_start_up
from offramp.assignment.delays.scene import Scene
from offramp.assignment.delays.simulation import Simulation
from offramp.assignment.model.floor import numbered

RANKED_TASKS, LENGTHY_TASKS = 1e5, 6e4  # at level 0: for ranking, and at most for one start-up
IF_ROBUST = 1 / 8  # a factor on the ranking's tasks, where all in step hold
IF_REPEATING = 3  # and where the ranking is the answer
IF_PROMISING = 12  # a factor on the hardest start-up's tasks, since it vouches for the others
LEVEL_FACTOR = 4
ROUGH = -1  # a level like 0 that gives only `failing`, and trusts a start-up in step that holds
FEWEST_START_UPS, TAIL = 16, 12  # TAIL ranks say how quickly waits grow rarer
IN_STEP = 48
STRATUM_GROWTH = 1.4  # each rank that may be simulated at length is so many times the one before
PATIENCE = 4  # after so many such ranks in a row that hold, the rest are taken to
EVEN_STRATA = 16  # where most fail


class Evidence(NamedTuple):
    """Shares of start-ups. Between `low` and `high` are those that were too close to call."""

    low: float
    failing: float
    high: float
    variance: float  # of `failing`, from the drawing of start-ups
    grain: float  # the share that one failing start-up stood for
    worst: Verdict
    typical: Verdict
    tasks: int  # that were simulated


def weigh(scene: Scene, on_time: float, seed: int, level: int) -> Evidence:
    """The evidence on a scene, which its arguments fix. Each level takes LEVEL_FACTOR times the work."""
    simulation = Simulation(scene, np.random.default_rng([seed, level - ROUGH, *scene.key]))
    scale = LEVEL_FACTOR ** max(level, 0)

    def at_length(phases_s: np.ndarray, *, is_hardest: bool = False) -> Verdict:
        if_promising = IF_PROMISING if is_hardest and level != ROUGH else 1
        return judge_start_up(simulation, phases_s, on_time, LENGTHY_TASKS * scale, if_promising)

    def vouched_for(phases_s: np.ndarray, harder: Callable[[], Verdict]) -> Verdict:
        """A start-up that looks good need not be proved if a harder one surely holds."""
        own = at_length(phases_s)
        if not own.keeps.all() and own.is_promising(on_time) and harder().keeps.all():
            return own._replace(keeps=harder().keeps)
        return own

    if scene.clock_count <= 1:
        only = at_length(simulation.start_ups(1)[0])
        low, failing, high = (float(test(only, on_time)) for test in (_breaks, _fails, _may_fail))
        return Evidence(low, failing, high, 0.0, 0.0, only, only, simulation.tasks)

    moment_s, window_s = 2 * simulation.warm_s, simulation.window_s(1)
    count = int(np.clip(RANKED_TASKS * scale / 4 / simulation.tasks_in(moment_s), 4, IN_STEP * scale))
    in_step_s = simulation.start_ups_in_step(count)
    stress = _screen(simulation, in_step_s, moment_s, on_time)
    worst = hardest = at_length(in_step_s[stress.order[0]], is_hardest=True)
    if level == ROUGH and not _fails(worst, on_time):
        return Evidence(0.0, 0.0, 0.0, 0.0, 0.0, worst, worst, simulation.tasks)
    if worst.keeps.all():  # the second hardest must agree
        worst = vouched_for(in_step_s[stress.order[1]], lambda: hardest)

    is_robust = worst.keeps.all()
    ranked_tasks = (
        RANKED_TASKS * scale * (IF_ROBUST if is_robust else IF_REPEATING if simulation.repeats else 1)
    )
    count = int(ranked_tasks / simulation.tasks_in(window_s))
    phases_s = simulation.start_ups(count := max(count, 2 if is_robust else FEWEST_START_UPS))
    screen = _screen(simulation, phases_s, window_s, on_time)

    @functools.cache
    def verdict(rank: int) -> Verdict:
        if rank == 0 and not is_robust:
            return at_length(phases_s[screen.order[0]], is_hardest=True)
        return vouched_for(phases_s[screen.order[rank]], lambda: verdict(0) if rank else hardest)

    if is_robust and verdict(0).keeps.all():
        return Evidence(0.0, 0.0, 0.0, 0.0, 0.0, worst, verdict(0), simulation.tasks)
    if simulation.repeats:
        low = failing = high = float(screen.failed.sum())
        variance, worst = 0.0, verdict(0) if failing else worst
    else:
        ranks, weights = _strata(verdict, count, on_time)
        broke, failed, doubted = (
            np.array([test(verdict(rank), on_time) for rank in ranks])
            for test in (_breaks, _fails, _may_fail)
        )
        low, failing, high = weights @ broke, weights @ failed, weights @ doubted
        high = max(high, count if _may_fail(verdict(count // 2), on_time) else 0)
        # Up to the last that failed, each stratum is one draw from its ranks.
        mixed = failed[: np.flatnonzero(failed).max(initial=0) + 2]
        variance = mixed.var() * (weights * (weights - 1))[: len(mixed)].sum() / 2
        if len(suspects := np.array(ranks)[failed if failed.any() else doubted]):
            worst = verdict(int(suspects[len(suspects) // 2]))
    unseen = 0.0 if is_robust or failing else _beyond(-np.sort(-screen.pressure), stress.pressure.max())
    variance += failing * (1 - failing / count) + 4 * unseen**2
    shares = low / count, (failing + unseen) / count, min((high + unseen) / count, 1), variance / count**2
    return Evidence(*shares, (0 < failing < count) / count, worst, verdict(count // 2), simulation.tasks)


def _strata(verdict: Callable[[int], Verdict], count: int, on_time: float) -> tuple[list[int], np.ndarray]:
    """The ranks that are simulated at length, and how many each stands for."""
    is_even = _fails(verdict(count // 2), on_time)
    edges = (
        np.linspace(0, count, EVEN_STRATA + 1)
        if is_even
        else STRATUM_GROWTH ** np.arange(math.log(count, STRATUM_GROWTH))
    )
    edges = np.unique(np.r_[0, edges, count].astype(int))
    ranks, held = [], 0
    for rank in ((edges[:-1] + edges[1:] - 1) // 2).tolist():
        ranks.append(rank)
        held = 0 if _fails(verdict(rank), on_time) else held + 1
        if held == PATIENCE and not is_even:
            break
    return ranks, np.diff(edges)[: len(ranks)].astype(float)


def _breaks(verdict: Verdict, _: float) -> bool:
    return bool(verdict.breaks.any())


def _may_fail(verdict: Verdict, _: float) -> bool:
    return not verdict.keeps.all()


def _fails(verdict: Verdict, on_time: float) -> bool:
    return bool(((verdict.missed > 1 - on_time) & ~verdict.keeps).any())


class _Screen(NamedTuple):
    """Start-ups, each run once with mean run times."""

    pressure: np.ndarray  # the largest share of its slack that a task waits
    failed: np.ndarray
    order: np.ndarray  # the likeliest to fail first


def _screen(simulation: Simulation, phases_s: np.ndarray, window_s: float, on_time: float) -> _Screen:
    scene, count = simulation.scene, len(phases_s)
    alone_s, high = scene.alone_s[: scene.judged], scene.high[: scene.judged]
    slack_s = scene.allowed_s - alone_s.sum(axis=1)
    slack_s = np.maximum(np.maximum(slack_s - (alone_s * (high - 1)).max(axis=1), slack_s / 10), 1e-9)
    # Waits of tasks with no deadline show how they crowd together in the way of others.
    slack_s[np.isinf(slack_s)] = slack_s[np.isfinite(slack_s)].max(initial=1) + alone_s.max()
    pressure, failed = np.zeros(count), np.zeros(count, bool)
    per_cycle = simulation.rate_hz[: scene.judged] * window_s
    # Where run times vary, twins on one trigger may take turns to be last, and so share their misses.
    twins = np.c_[scene.clock, numbered(scene.sources), scene.network.processors][: scene.judged]
    twins, spread = numbered(twins), ((high - 1) / 3) ** 2
    risk = np.zeros((count, twins.max() + 1))
    for tasks in simulation.runs(phases_s, window_s, at_means=True):
        if spread.any():
            deviation_s = np.sqrt((spread[tasks.source] * tasks.alone_s * tasks.stage_s).sum(axis=1)) + 1e-12
            chance = ndtr((tasks.delay_s - scene.allowed_s[tasks.source]) / deviation_s)
            np.add.at(risk, (tasks.run, twins[tasks.source]), chance)
        waited = (tasks.delay_s - tasks.alone_s.sum(axis=1)) / slack_s[tasks.source]
        np.maximum.at(pressure, tasks.run, waited)
        keys, late = np.unique((tasks.run * scene.judged + tasks.source)[tasks.late], return_counts=True)
        failed[keys[late > (1 - on_time + 1e-9) * per_cycle[keys % scene.judged]] // scene.judged] = True
    order = np.lexsort((-pressure, ~(failed & simulation.repeats)))
    if spread.any():  # by turns from both rankings
        risk /= np.maximum(np.bincount(twins, per_cycle), 1)
        by_turns = np.c_[np.lexsort((-pressure, -risk.max(axis=1))), order].ravel()
        order = by_turns[np.sort(np.unique(by_turns, return_index=True)[1])]
    return _Screen(pressure, failed, order)


def _beyond(pressure: np.ndarray, in_step: float) -> float:
    """How many of these start-ups were to be expected to fail, where none did but one in step does.

    The highest pressures are continued as an exponential tail, up to the slack or to the pressure in step.
    """
    top = pressure[: min(TAIL, len(pressure) // 3) + 1]
    scale, limit = top[:-1].mean() - top[-1], min(in_step, 1.0)
    if top[0] >= limit:
        return 1.0
    if scale < 1e-6:  # nothing to go by, unless waits are nowhere near
        return 1.0 if len(pressure) > 100 * TAIL or top[0] > limit / 2 else 1 / len(pressure) ** 2
    return min((len(top) - 1) * math.exp(-(limit - top[-1]) / scale), 1.0)
