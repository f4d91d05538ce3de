"""Which seeds and windows a choice of sites is simulated on."""

import math
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from offramp.errors import InputError
from offramp.studies.results.statistics import Estimate, binomial_interval
from offramp.vehicular.system.system import System, Window
from offramp.vehicular.training.windows import random_windows

FULL_TASKS = 1_200_000  # a full measurement has about so many, within FULL_SEEDS
FULL_SEEDS = 10, 300  # the fewest and the most
TARGET_LOSSES = 20  # it needs tasks enough to lose so many at the target, if need be on more seeds
MOST_SEEDS = 2_000
CONFIRMING_SHARES = 1 / 3, 2  # of a full measurement's seeds: the least and the most
CONFIRMING_ROOM = 3.0  # times the interval's reach above the mean, wanted between the mean and the target
RUNG_SHARES = (1 / 80, 1 / 20, 1 / 7, 1 / 3, 1)  # of a full measurement's seeds
RUNG_SEEDS = (1, 4, 10, 4, 10)  # the fewest
RUNG_WINDOWS = (2, 6, 18)  # where one seed is long, the first rungs are at least so many windows of it
WINDOW_TASKS = 8_000
LONG_SEED_WINDOWS = 5
DRAWN_WINDOWS = 2_000  # from which evenly spread ones are picked
MOST_FILLING_SHARE = 0.1  # of the busy time, for a window's queues to fill before its tasks count


class Run(NamedTuple):
    seed: int
    window: Window | None = None


def full_seed_count(system: System, max_loss: float | None) -> int:
    tasks = system.expected_tasks
    count = int(np.clip(FULL_TASKS // tasks, *FULL_SEEDS))
    if max_loss is None:
        return count
    wanted = TARGET_LOSSES / (max_loss * tasks) if max_loss else count
    count = max(count, math.ceil(min(wanted, MOST_SEEDS)))
    if (least := binomial_interval(0, count * tasks)[1]) > max_loss:
        raise InputError(
            f"--max-loss {max_loss:g} cannot be confirmed: with no loss in about {count * tasks:,.0f} tasks, "
            f"the true share may still be {least:.2g}; raise the target, or duration_s"
        )
    return count


def confirming_seed_count(full_count: int, loss_rate: Estimate, max_loss: float | None) -> int:
    """Enough that what had `loss_rate` on a full measurement seldom fails by chance: more if it is close."""
    share = 1.0
    if max_loss is not None:
        reach, room = (loss_rate.high or 0) - loss_rate.mean, max_loss - loss_rate.mean
        share = np.clip((CONFIRMING_ROOM * reach / room) ** 2 if room else math.inf, *CONFIRMING_SHARES)
    return int(np.clip(share * full_count, FULL_SEEDS[0], MOST_SEEDS))


def ladder(system: System, full_count: int, seeds: Iterator[int]) -> list[list[Run]]:
    """The runs of each rung, from a glance to a full measurement. A rung reuses those below it if it can."""
    whole = [Run(seed) for seed in islice(seeds, full_count)]
    counts = np.maximum(RUNG_SEEDS, np.rint(np.multiply(RUNG_SHARES, full_count)).astype(int))
    if system.expected_tasks < LONG_SEED_WINDOWS * WINDOW_TASKS:
        return [whole[:count] for count in np.maximum.accumulate(counts)]
    factor = math.ceil(counts[len(RUNG_WINDOWS) - 1] / RUNG_SEEDS[len(RUNG_WINDOWS) - 1])
    windows = list(map(Run, seeds, spread_windows(system, factor * RUNG_WINDOWS[-1])))
    on_windows = [windows[: factor * count] for count in RUNG_WINDOWS]
    return on_windows + [whole[:count] for count in counts[len(RUNG_WINDOWS) :]]


def expected_tasks(system: System, runs: list[Run]) -> float:
    return len(runs) * (WINDOW_TASKS if runs[0].window else system.expected_tasks)


def spread_windows(system: System, count: int) -> list[Window]:
    """The first 2, 6, 18 and so on each lie evenly over the tasks, since a site's worth changes with time."""
    slot_s = system.scenario.slot_s
    busy_slots = system.busy_and_vehicle_s[0] / slot_s
    filling = min(math.ceil(system.usual_deadline_s / slot_s), int(MOST_FILLING_SHARE * busy_slots))
    slots = filling + math.ceil(busy_slots * WINDOW_TASKS / system.expected_tasks)
    draw = random_windows(system, slots, np.random.default_rng(0))
    drawn, shares = sorted(draw() for _ in range(DRAWN_WINDOWS)), [1 / 4, 3 / 4]
    while len(shares) < count:
        shares += [share + side / (3 * len(shares)) for side in (-1, 1) for share in shares]
    return [
        window._replace(first_counted_s=system.start_s + (window.first_slot + filling) * slot_s)
        for window in (drawn[int(share * len(drawn))] for share in shares[:count])
    ]
