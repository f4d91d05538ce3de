import math

import numpy as np
import pytest

from offramp.engine.disciplines import DISCIPLINES
from offramp.engine.pipelines import Network, Tasks, instants_s


def finish_times_s(arrival_s, work_s, cores, discipline):
    """At one processor, with nothing to send."""
    queue = np.array([cores], float), np.array([DISCIPLINES.index(discipline)])
    network, zeros = (
        Network(np.ones(1), *queue, np.array([[0, -1, -1]]), np.array([[0]])),
        np.zeros(len(work_s), int),
    )
    work = np.c_[zeros, np.maximum(work_s, 1e-300)]  # a task with no work at all would skip the processor
    return instants_s(network, Tasks(zeros, np.array(arrival_s, float), zeros, work))[:, 1]


def by_small_steps(arrival_s, work_s, cores, discipline):
    """Every task is looked at again at every event."""
    left, finish_s, now_s = work_s.copy(), np.full(len(work_s), np.nan), 0.0
    while np.isnan(finish_s).any():
        present = np.flatnonzero((arrival_s <= now_s) & np.isnan(finish_s))
        if discipline == "equal":
            share = min(1, cores / max(1, len(present)))
        else:
            present = present[np.argsort((left if discipline == "srpt" else arrival_s)[present])][:cores]
            share = 1
        until_s = min([*arrival_s[arrival_s > now_s], *(now_s + left[present] / share)])
        left[present] -= share * (until_s - now_s)
        finish_s[present[left[present] < 1e-11]], now_s = until_s, until_s
    return finish_s


@pytest.mark.parametrize("discipline", ["equal", "fifo", "srpt"])
@pytest.mark.parametrize("cores", [1, 3])
def test_each_task_finishes_when_brute_force_says(discipline, cores):
    random = np.random.default_rng(0)
    for load in (0.5, 1, 4):
        arrival_s = random.exponential(1, 150).cumsum()
        work_s = random.exponential(load * cores, 150) * (random.random(150) > 0.05)
        expected_s = by_small_steps(arrival_s, work_s, cores, discipline)
        np.testing.assert_allclose(
            finish_times_s(arrival_s, work_s, cores, discipline), expected_s, atol=1e-7
        )


@pytest.mark.parametrize("discipline", ["fifo", "equal"])
def test_several_cores_follow_erlang_c(discipline):
    cores, offered, random = 4, 3.0, np.random.default_rng(1)
    busy = offered**cores / math.factorial(cores) / (1 - offered / cores)
    waits = busy / (busy + sum(offered**k / math.factorial(k) for k in range(cores)))
    arrival_s = random.exponential(1 / offered, 1_000_000).cumsum()
    delay_s = finish_times_s(arrival_s, random.exponential(1, len(arrival_s)), cores, discipline) - arrival_s
    assert delay_s.mean() == pytest.approx(1 + waits / (cores - offered), rel=0.02)


def test_tasks_that_tie_are_served_oldest_first():
    for discipline in ("fifo", "srpt"):
        assert finish_times_s([0] * 40, [1] * 40, 1, discipline).tolist() == list(range(1, 41))


def test_p2_gives_no_task_more_than_a_core():
    # By the roots of their work the shares would be 0.2, 0.2 and 1.6.
    np.testing.assert_allclose(finish_times_s([0, 0, 0], [1, 1, 64], 2, "sqp"), [2, 2, 64], atol=1e-4)


def test_a_long_queue_that_puts_off_its_choices_keeps_its_cores_busy_and_its_claims_exact():
    random = np.random.default_rng(2)
    arrival_s, work_s = random.exponential(0.1, 700).cumsum(), random.exponential(1, 700)
    equal_s = by_small_steps(arrival_s, work_s, 2, "equal")
    np.testing.assert_allclose(finish_times_s(arrival_s, work_s, 2, "weighted"), equal_s, atol=1e-6)
    last_s = finish_times_s(arrival_s, work_s, 1, "sqp").max()
    assert last_s == pytest.approx(by_small_steps(arrival_s, work_s, 1, "fifo").max(), rel=1e-6)
