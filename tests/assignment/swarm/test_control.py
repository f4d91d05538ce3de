import dataclasses

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from scipy.spatial.distance import cdist

from offramp.assignment.swarm.control import FEATURES, observe, run_controlled, steer
from offramp.assignment.swarm.controller import load_controller
from offramp.assignment.swarm.environment import SwarmBatch, SwarmEnv, instance_of_any_size
from offramp.assignment.swarm.landscape import landscape_of
from offramp.assignment.swarm.particles import new_swarm
from offramp.assignment.swarm.training import train_controller
from offramp.errors import InputError


def play(environment):
    observation, info = environment.reset(seed=0)
    observations, costs, rewards, ended = [observation], [info["best_cost"]], [], False
    while not ended:
        observation, reward, ended, _, info = environment.step(np.array([0.2, -0.5, -0.4]))
        observations.append(observation), costs.append(info["best_cost"]), rewards.append(reward)
    return np.array(observations), costs, rewards


def test_gymnasiums_checker_and_a_bad_action():
    environment = SwarmEnv()
    check_env(environment, skip_render_check=True)
    with pytest.raises(InputError, match="three finite numbers"):
        environment.step([0, np.nan, 0])


def test_rewards_add_up_to_the_share_of_the_way_to_the_optimum():
    problem = instance_of_any_size(0)
    _, costs, rewards = play(SwarmEnv(problem))
    optimum = problem.cost.reshape(problem.device_count, -1).min(axis=1).sum()
    assert len(costs) == 50
    assert sum(rewards) == pytest.approx(100 * (costs[0] - costs[-1]) / (costs[0] - optimum))


def test_observations_ignore_the_scale_of_costs():
    problem = instance_of_any_size(0)
    plain, scaled = (
        play(SwarmEnv(dataclasses.replace(problem, cost=problem.cost * k)))[0] for k in (1, 1024)
    )
    np.testing.assert_allclose(plain, scaled, atol=1e-6)
    assert 0 <= plain.min() <= plain.max() <= 1


def test_the_factor_is_that_of_root_mean_square_distances():
    swarm = new_swarm(landscape_of(instance_of_any_size(0)), 20, 50, 0)
    distances = np.sqrt(cdist(swarm.positions, swarm.positions, "sqeuclidean").mean(axis=1))
    factor = (distances[swarm.fitness.argmin()] - distances.min()) / np.ptp(distances)
    assert observe(swarm)[FEATURES.index("evolutionary_factor")] == pytest.approx(factor, abs=1e-3)


def test_the_compiled_controller_acts_as_the_model_does():
    model, land = load_controller(None), landscape_of(instance_of_any_size(0))
    compiled, plain = new_swarm(land, 20, 50, 0), new_swarm(land, 20, 50, 0)
    run_controlled(compiled, land, np.empty(3), model.offset, model.scale, tuple(map(tuple, model.network)))
    for _ in range(3):
        steer(plain, land, model.act(observe(plain)[None])[0])
    np.testing.assert_allclose(compiled.positions, plain.positions, atol=1e-4)


def test_a_batch_ends_an_episode_at_its_last_iteration_and_starts_anew():
    batch = SwarmBatch(2, seed=0)
    steps = [batch.step(np.zeros((2, 3), np.float32)) for _ in range(50)]
    assert [step.continues[0] for step in steps] == [1] * 48 + [0, 1]
    assert (steps[48].next_observations[0, 0], steps[49].observations[0, 0]) == pytest.approx((1, 0.02))


def test_the_shipped_controller_is_what_training_makes_by_default():
    shipped, short = load_controller(None), train_controller(episodes=1)
    assert (shipped.updates, shipped.seed) == (1_000_000, short.seed)
    assert shipped.settings.model_copy(update={"episodes": 1, "evaluate_every": 10}) == short.settings
    assert shipped.curves.reward[0] == pytest.approx(short.curves.reward[0], rel=0.1)
