import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.wrappers.vector import DictInfoToList
from pettingzoo.test import api_test, seed_test

import offramp

ID = "offramp:offramp/Vehicular-v0"
KEYS = {"duration_s": 5, "rsu.range_m": 200, "warmup_s": 1}


def threshold(observations):
    return (observations[..., 1] > 0) & (observations[..., 2] > 0.5)


def total_cost(seed, allocator="sqp"):
    def policy(tasks):
        return threshold(np.column_stack([tasks[name] for name in offramp.FEATURES]))

    tasks = offramp.compare(policies=[(policy, allocator)], seeds=seed + 1, set=KEYS, save_tasks=True).tasks
    return tasks.filter(seed=seed)["cost"].sum()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("observation", ["paper", "extended"])
def test_gymnasium_accepts_it(observation):
    environment = gymnasium.make(
        ID, observation=observation, set={"cloud.offered": observation == "extended"}
    )
    check_env(environment.unwrapped)
    assert environment.observation_space.shape == (
        (8,) if observation == "paper" else (len(offramp.EXTENDED_FEATURES),)
    )
    assert environment.action_space.n == (2 if observation == "paper" else 3)


@pytest.mark.parametrize("imports", ["offramp, gymnasium", "gymnasium"])
def test_it_is_registered_whichever_is_imported_first(imports):
    code = f"import {imports}; import offramp; print(gymnasium.spec('offramp/Vehicular-v0').name)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "Vehicular"


def test_rewards_add_up_to_minus_compares_cost():
    environment = gymnasium.make(ID, set=KEYS)
    (seen, _), total, ended, is_over = environment.reset(seed=2), 0.0, [], False
    while not is_over:
        seen, reward, _, is_over, info = environment.step(int(threshold(seen)))
        assert reward == pytest.approx(-sum(info["costs"]))
        total, ended = total + reward, [*ended, *info["task_ids"]]
    assert total == pytest.approx(-total_cost(2))
    assert len(ended) == len(set(ended))
    with pytest.raises(gymnasium.error.ResetNeeded):
        environment.step(0)


@pytest.mark.parametrize("action", [2, -1, 0.5, None])
def test_a_wrong_action_is_refused(action):
    environment = gymnasium.make(ID).unwrapped
    environment.reset(seed=0)
    with pytest.raises(offramp.InputError, match="not in Discrete"):
        environment.step(action)


def oldest_first(tasks):
    return np.arange(len(tasks["alone_s"])) == 0


@pytest.mark.parametrize("allocator", ["sqp", oldest_first])
def test_the_vector_environment_steps_like_gymnasiums_own(allocator):
    native = gymnasium.make_vec(ID, 3, set=KEYS, allocator=allocator)
    looped = gymnasium.make_vec(ID, 3, vectorization_mode="sync", set=KEYS, allocator=allocator)
    assert type(native).__name__ == "VehicularVectorEnv"
    seen, totals, is_first = native.reset(seed=0)[0], np.zeros(3), np.ones(3, bool)
    np.testing.assert_array_equal(seen, looped.reset(seed=0)[0])
    for _ in range(400):
        actions = threshold(seen).astype(int)
        ours, theirs = native.step(actions), looped.step(actions)
        for own, other in zip(ours[:4], theirs[:4], strict=True):
            np.testing.assert_array_equal(own[is_first], other[is_first])
        seen, totals, is_first = ours[0], totals + ours[1] * is_first, is_first & ~ours[3]
        assert seen in native.observation_space
    assert not is_first.any()
    assert totals == pytest.approx([-total_cost(seed, allocator) for seed in range(3)])
    assert len(DictInfoToList(native).step(actions)[4]) == 3


def test_pettingzoo_accepts_it_and_agents_pay_for_their_own_tasks():
    api_test(offramp.VehicularAgentsEnv(set=KEYS), num_cycles=200)
    seed_test(lambda: offramp.VehicularAgentsEnv(set=KEYS), num_cycles=200)
    environment = offramp.VehicularAgentsEnv(set=KEYS)
    environment.reset(seed=0)
    totals = dict.fromkeys(environment.agents, 0.0)
    for agent in environment.agent_iter():
        _, reward, _, is_over, _ = environment.last()
        totals[agent] -= reward
        environment.step(None if is_over else 1)
    tasks = offramp.compare(policies=["edge"], seeds=1, set=KEYS, save_tasks=True).tasks
    assert totals == pytest.approx(
        {f"vehicle_{k}": tasks.filter(vehicle=str(k))["cost"].sum() for k in range(30)}
    )
