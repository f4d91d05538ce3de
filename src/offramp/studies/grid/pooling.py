"""What a policy's runs are summed into as they arrive, so that no run has to keep its delays or sites."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offramp.vehicular.policies.evaluation import FIGURES
from offramp.vehicular.policies.watching import Arrays
from offramp.vehicular.simulation.endings import DELAY_BINS

PERCENTILES = (50, 95, 99)
_TASKS = FIGURES.index("tasks")


@dataclass(frozen=True)
class Pooled:
    """The percentiles and the sites' loads over all of a policy's runs at one point."""

    percentiles_s: list[float]
    site_tasks: NDArray[np.float64]  # means per run
    site_busy_s: NDArray[np.float64]


class Sums:
    def __init__(self) -> None:
        self._runs = self._tasks = 0
        self._done, self._done_s = np.zeros((2, DELAY_BINS))
        self._site_tasks: Any = 0.0
        self._site_busy_s: Any = 0.0

    def take(self, arrays: Arrays) -> list[float]:
        """Remove from a run's arrays what is summed, and return its own percentiles."""
        bins, done, means_s = (arrays.pop(f"delay_{name}") for name in ("bins", "tasks", "means_s"))
        tasks = int(arrays["figures"][_TASKS])
        self._runs += 1
        self._tasks += tasks
        self._done[bins] += done
        self._done_s[bins] += done * means_s.astype(np.float64)
        self._site_tasks += arrays.pop("site_tasks")
        self._site_busy_s += arrays.pop("site_busy_s")
        return _percentiles_s(done, means_s, tasks)

    def pooled(self) -> Pooled:
        percentiles_s = _percentiles_s(self._done, self._done_s / np.maximum(self._done, 1), self._tasks)
        return Pooled(percentiles_s, self._site_tasks / self._runs, self._site_busy_s / self._runs)


def _percentiles_s(done: NDArray[Any], means_s: NDArray[Any], tasks: int) -> list[float]:
    """PERCENTILES of all tasks' delays, each the mean of its bin; NaN where a lost task has that rank."""
    ranks = [max(1, -(-tasks * percent // 100)) for percent in PERCENTILES]
    places = done.cumsum().searchsorted(ranks).tolist()
    # The bins' means have single precision.
    return [float(f"{means_s[place]:.7g}") if place < len(done) else math.nan for place in places]
