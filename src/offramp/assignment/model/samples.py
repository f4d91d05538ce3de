"""Measured run times as a distribution to draw from, with the tail that a few of them cannot show."""

import math

import numpy as np

FEWEST_SAMPLES = 5
TAIL_SAMPLES = 3  # expected among the tasks that may be late; with fewer, samples may well miss the tail
TAIL_SHARE = 0.25  # of the samples: the longest, whose spread is continued
TAIL_POINTS, MOST_POINTS = 10, 10_000  # of a distribution: among the tasks that may be late, and in all


def misses_tail(count: int, on_time: float) -> bool:
    """Whether so many samples are too few to show the tasks that may be late."""
    return count * (1 - on_time) < TAIL_SAMPLES * (1 - 1e-9)


def with_tail(samples: np.ndarray, on_time: float) -> np.ndarray:
    """Equally likely run times, ascending. Of few samples, those that may be late are raised to a tail.

    Let the k longest of n samples exceed the next by S in all. If the tail is exponential, a new task exceeds
    that next one by over x with a chance of (k + 1) / (n + 1) × (1 + x / S)^−k.
    """
    samples, count = np.sort(samples), len(samples)
    if count < FEWEST_SAMPLES or not misses_tail(count, on_time):
        return samples
    longest = max(int(TAIL_SHARE * count), FEWEST_SAMPLES - 1)
    threshold, late = samples[-longest - 1], min(int(count * (1 - on_time) + 1e-9) + 1, longest)
    copies = math.ceil(min(TAIL_POINTS / (1 - on_time), MOST_POINTS) / count)
    chance = (np.arange(late * copies, 0, -1) - 0.5) / (copies * count) * (count + 1) / (longest + 1)
    tail = threshold + (samples[-longest:] - threshold).sum() * (chance ** (-1 / longest) - 1)
    points = samples.repeat(copies)
    points[-len(tail) :] = np.maximum(points[-len(tail) :], tail)
    return points
