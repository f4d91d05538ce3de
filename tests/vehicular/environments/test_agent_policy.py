"""An agent in scenarios that offer other actions than its environment."""

import numpy as np
import pytest

import offramp
from offramp.vehicular.environments.single import VehicularEnv

pytestmark = pytest.mark.usefixtures("quick_bound")

SHORT = {"duration_s": 3}


def cost(policy, scenario, **keys):
    return offramp.compare(scenario, [policy], seeds=1, jobs=1, set=SHORT | keys).summary["cost"][0]


def first_peer_or_local(number):
    return lambda tasks: np.where(tasks["target_allowed"][:, number], number, 0)


def test_a_target_is_known_by_its_name_and_not_its_number():
    environment = VehicularEnv("v2v")
    choice = [move.target for move in environment.moves].index(4)
    agent = environment.as_policy(lambda seen, masks: np.where(masks[:, choice], choice, 0))
    assert cost(agent, "all-freedoms") == cost(first_peer_or_local(6), "all-freedoms")  # after two more RSUs
    assert cost(agent, "urban") == cost("local", "urban")  # where 4 is the second RSU


@pytest.mark.parametrize("scenario", ["highway", "v2v", "urban"])
def test_it_sees_each_targets_own_features(scenario):
    keys = {"offload.rsus": 3, "offload.peers": 4}
    environment = VehicularEnv(set=keys, observation="full")
    columns = [environment.features.index(f"target_marginal_{move.target}") for move in environment.moves]
    agent = environment.as_policy(
        lambda seen, masks: np.where(masks, seen[:, columns], np.inf).argmin(axis=1)
    )

    def in_python(tasks):
        return np.where(tasks["target_allowed"], tasks["target_marginal"].astype("f"), np.inf).argmin(axis=1)

    assert cost(agent, scenario) == cost(in_python, scenario)


def test_a_freedom_is_used_only_where_it_is_offered():
    environment = VehicularEnv("low-power")
    agent = environment.as_policy(
        lambda seen, masks: {"target": masks[:, 0] * 1, "fraction": 0.5, "power_dbm": 9}
    )
    assert cost(agent, "highway") == cost("edge", "highway")
    assert cost(agent, "all-freedoms") != cost("edge", "all-freedoms")


def test_choosing_a_target_that_is_not_there_gives_the_task_up_or_is_refused():
    agent = VehicularEnv("v2v").as_policy(lambda seen, masks: np.full(len(seen), 2))
    with pytest.raises(offramp.InputError, match="it chose peer 1, which this scenario lacks"):
        cost(agent, "highway")
    assert offramp.benchmark([agent, "local"], "highway", seeds=1, set=SHORT).scenarios["loss_rate"][0] == 1


@pytest.mark.parametrize(("scenario", "actions"), [("highway", "exact"), ("all-freedoms", "box")])
def test_one_agent_enters_every_scenario(scenario, actions):
    environment = VehicularEnv(scenario, observation="full", actions=actions)
    random, shape = np.random.default_rng(0), environment.action_space.shape

    def agent(seen, masks):
        return random.uniform(-1, 1, (len(seen), *shape)) if shape else masks[:, 1]

    policies = [environment.as_policy(agent), "local"]
    result = offramp.benchmark(policies, seeds=1, set={"duration_s": 1}, jobs=1)
    assert (result.failures, result.summary["score"].null_count()) == ([], 0)
