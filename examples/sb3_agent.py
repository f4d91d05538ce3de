"""Train Stable-Baselines3's PPO on the Gymnasium environment, then compare it like any other policy.

Needs `pip install stable-baselines3`.
"""

import gymnasium
import numpy as np
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

import offramp


def train_agent(steps: int = 100_000):
    copies = [lambda: gymnasium.make("offramp:offramp/Vehicular-v0", scenario="highway")] * 16
    # The features have natural units, which a network needs scaled.
    environment = VecNormalize(DummyVecEnv(copies), gamma=0.95)
    # The seed is one that the comparison below does not use.
    agent = PPO(
        "MlpPolicy", environment, n_steps=256, batch_size=512, learning_rate=1e-3, gamma=0.95, seed=1000
    )
    agent.learn(steps)

    def ppo(tasks):
        observations = np.column_stack([tasks[name] for name in offramp.FEATURES])
        return agent.predict(environment.normalize_obs(observations), deterministic=True)[0]

    return ppo


if __name__ == "__main__":
    print(offramp.compare("highway", ["random", "edge", train_agent(), "marginal"]))
