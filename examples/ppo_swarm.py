"""Train PPO to steer the particle swarm, which the APSO-SAC paper leaves as future work.

pip install stable-baselines3
python examples/ppo_swarm.py [STEPS]
"""

import sys

import gymnasium
import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from offramp.assignment.swarm.controller import load_controller
from offramp.assignment.swarm.environment import instance_of_any_size

SWARM = "offramp:offramp/Swarm-v0"


def mean_return(act):
    """The per cent of the way to the optimum that a controller covers, on instances that it never saw."""
    total, seeds = 0.0, range(1000, 1100)
    for seed in seeds:
        swarm = gymnasium.make(SWARM, problem=instance_of_any_size(seed))
        (observation, _), ended = swarm.reset(seed=seed), False
        while not ended:
            observation, reward, ended, _, _ = swarm.step(act(observation))
            total += reward
    return total / len(seeds)


if __name__ == "__main__":
    torch.set_num_threads(1)
    swarms = VecNormalize(make_vec_env(lambda: gymnasium.make(SWARM), n_envs=32), norm_obs=False)
    agent = PPO("MlpPolicy", swarms, n_steps=98, batch_size=392, policy_kwargs={"log_std_init": -1}, seed=0)
    agent.learn(int(sys.argv[1]) if len(sys.argv) > 1 else 300_000)

    sac, random = load_controller(None), np.random.default_rng(0)
    controllers = {
        "random coefficients": lambda observation: random.uniform(-1, 1, 3),
        "PPO": lambda observation: agent.predict(observation, deterministic=True)[0],
        "the shipped SAC": lambda observation: sac.act(observation[None])[0],
    }
    for name, act in controllers.items():
        print(f"{name}: {mean_return(act):.1f} % of the way to the optimum")
