"""Train Stable-Baselines3's PPO on the Gymnasium environment, then compare it like any other policy.

Needs `pip install stable-baselines3`.
"""

import gymnasium
import numpy as np
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

import offramp


def train_agent(steps: int = 200_000):
    copies = [lambda: gymnasium.make("offramp:offramp/Vehicular-v0", scenario="highway")] * 16
    # The features have natural units, which a network needs scaled.
    environment = VecNormalize(DummyVecEnv(copies))
    # A task's cost comes dozens of steps after its decision, so discounting would favour slow tasks.
    patience = {"gamma": 0.995, "gae_lambda": 0.98}
    # The seed is one that the comparison below does not use.
    agent = PPO(
        "MlpPolicy",
        environment,
        n_steps=512,
        batch_size=1024,
        n_epochs=4,
        learning_rate=1e-3,
        seed=1000,
        **patience,
    )
    agent.learn(steps)

    def ppo(tasks):
        observations = np.column_stack([tasks[name] for name in offramp.FEATURES])
        return agent.predict(environment.normalize_obs(observations), deterministic=True)[0]

    return ppo


if __name__ == "__main__":
    print(offramp.compare("highway", ["random", "edge", train_agent(), "marginal"]))
