import numba
import numpy as np
import pytest

import offramp

FREE = {"duration_s": 5, "offload.rsus": 2, "offload.peers": 1, "offload.split": True, "offload.power": True}


def threshold(task):
    return (task["in_range"] > 0) & (task["local_time_s"] > 0.5)


@numba.njit
def marginal(task):
    best = np.where(task["target_allowed"] > 0, task["target_marginal"], np.inf).argmin()
    return best, task["target_fraction"][best], task["target_power_dbm"][best]


@pytest.mark.parametrize(("usual", "compiled"), [(threshold, numba.njit(threshold)), ("marginal", marginal)])
def test_a_compiled_policy_decides_as_its_twin(usual, compiled):
    tasks = offramp.compare(policies=[usual, compiled], seeds=2, set=FREE, save_tasks=True).tasks
    first, second = (own.drop("policy") for own in tasks.partition_by("policy"))
    assert first.equals(second)
    assert first["action"].n_unique() > 1


def test_a_compiled_allocator_shares_as_its_twin():
    def by_size(tasks):
        return tasks["gigacycles"] / tasks["gigacycles"].cumsum()[-1]  # NumPy and Numba sum in other orders

    usual, compiled = (
        offramp.compare(policies=[("edge", allocator)], seeds=1).summary["cost"][0]
        for allocator in (by_size, numba.njit(by_size))
    )
    assert usual == compiled


def test_its_random_draws_repeat():
    coin = numba.njit(lambda task: np.random.random() < 0.5)  # noqa: NPY002
    assert offramp.compare(policies=[coin, coin], seeds=2).summary["cost"].n_unique() == 1


def test_a_frequency_in_hertz_is_refused():
    policy = numba.njit(lambda task: (0, 1.0, np.inf, 5e8))
    with pytest.raises(offramp.InputError, match="must be in GHz"):
        offramp.compare(policies=[policy], seeds=1, set={"offload.frequency": True})


def fails(task):
    if task["time_s"] > 1:
        raise ValueError
    return 0


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (lambda task: 2, "cloud.offered"),
        (lambda task: task["speed"], "does not compile"),
        (fails, "exception"),
        (lambda task: task["target_allowed"][task["task_class"] + 6] > 0, "past an array"),
    ],
)
def test_its_faults_are_named(policy, message):
    with pytest.raises(offramp.InputError, match=message):
        offramp.compare(policies=[numba.njit(policy)], seeds=1)
