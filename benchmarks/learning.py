"""Training against Stable-Baselines3 on one thread, and acting with a trained model.

Both sides get the same network, batch and transitions per update, on an environment that does no work.
Stable-Baselines3 is timed on fewer updates, so the figures are per update.
"""

import json
import time
import timeit
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np

from benchmarks.harness import Row, bologna, empty_cache, figure, medians, sized, time_command, times
from offramp.learning.environment import Transitions
from offramp.learning.model import Model
from offramp.learning.settings import Settings
from offramp.learning.training import train

PEER = "Stable-Baselines3"
FEATURES = 8
SIDE_BY_SIDE = 100
PEER_UPDATES = sized(500, 50)
UPDATES_PER_ROLLOUT = 50
LONG, SHORT = sized((20, 4), (1, 1))  # episodes, for about half a second of updates
SQ_DDTO = Settings(double=True, dueling=True, prioritized=True, episodes=LONG)
CASES = {
    "SQ-DDTO": SQ_DDTO,
    "DQN": Settings(episodes=LONG),
    "DDPG": Settings(algorithm="ddpg", episodes=LONG),
    "SAC, 64-64": Settings(
        algorithm="sac", episodes=SHORT, hidden=(64, 64), batch=256, transitions_per_update=1
    ),
    # A rollout is whole batches, so both sides make the same updates.
    "PPO, 5 passes (near our defaults)": Settings(
        algorithm="ppo", episodes=2 * SHORT, batch=250, transitions_per_update=50
    ),
    "PPO, 64-64, 10 passes (near theirs)": Settings(
        algorithm="ppo", episodes=LONG, hidden=(64, 64), batch=60, transitions_per_update=6
    ),
}
ROWS = np.random.default_rng(0).random((10_000, FEATURES), np.float32)


class EmptyBatch:
    start = 0

    def observe(self):
        return ROWS[self.start : self.start + SIDE_BY_SIDE]

    def step(self, actions):
        before, self.start = self.observe(), (self.start + SIDE_BY_SIDE) % len(ROWS)
        continues, ages = np.ones(SIDE_BY_SIDE, np.float32), np.arange(SIDE_BY_SIDE)[::-1]
        return Transitions(
            before, actions, -before[:, 0], self.observe(), continues, ages, ages - SIDE_BY_SIDE
        )


class EmptyEnv(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 1, (FEATURES,))
    row = 0

    def __init__(self, action_space):
        self.action_space = action_space

    def reset(self, *, seed=None, options=None):
        return ROWS[self.row], {}

    def step(self, action):
        reward, self.row = -float(ROWS[self.row, 0]), (self.row + 1) % len(ROWS)
        return ROWS[self.row], reward, False, False, {}


def train_ours(settings: Settings) -> Model:
    features, outputs = [f"x{k}" for k in range(FEATURES)], 3 if settings.algorithm == "sac" else 2
    return train(
        EmptyBatch(), settings, features=features, offset=0.5, scale=0.3, action_count=outputs, seed=0
    )


def train_peer(settings: Settings):
    """The agent, and its seconds per update. Its episodes run side by side too, which speeds acting."""
    import stable_baselines3 as sb3
    import torch
    from stable_baselines3.common.vec_env import DummyVecEnv

    torch.set_num_threads(1)
    kind, space = {
        "dqn": (sb3.DQN, gymnasium.spaces.Discrete(2)),
        "ddpg": (sb3.DDPG, gymnasium.spaces.Box(-1, 1, (1,))),
        "sac": (sb3.SAC, gymnasium.spaces.Box(-1, 1, (3,))),
        "ppo": (sb3.PPO, gymnasium.spaces.Discrete(2)),
    }[settings.algorithm]
    if settings.algorithm == "ppo":
        schedule = {
            "n_steps": round(UPDATES_PER_ROLLOUT * settings.transitions_per_update / SIDE_BY_SIDE),
            "n_epochs": round(settings.batch / settings.transitions_per_update),
            "ent_coef": settings.entropy_weight,
        }
    else:
        schedule = {
            "buffer_size": settings.replay_size,
            "learning_starts": 0,
            "train_freq": 1,
            "gradient_steps": round(SIDE_BY_SIDE / settings.transitions_per_update),
        }
    agent = kind(
        "MlpPolicy",
        DummyVecEnv([lambda: EmptyEnv(space)] * SIDE_BY_SIDE),
        batch_size=settings.batch,
        policy_kwargs={"net_arch": list(settings.hidden), "activation_fn": torch.nn.ReLU},
        device="cpu",
        seed=0,
        **schedule,
    )
    agent.learn(SIDE_BY_SIDE)
    start = time.perf_counter()
    agent.learn(round(PEER_UPDATES * settings.transitions_per_update), reset_num_timesteps=False)
    return agent, (time.perf_counter() - start) / PEER_UPDATES


def beside_peer(seconds: dict[str, float]) -> Row:
    cells = {name: f"{figure(1e6 * value)} µs" for name, value in seconds.items()}
    return cells | {"Ratio": times(seconds[PEER] / seconds["Offramp"])}


def updates(_: Path) -> Iterator[Row]:
    def one_round(settings: Settings) -> dict[str, float]:
        model = train_ours(settings)
        return {"Offramp": model.seconds / model.updates, PEER: train_peer(settings)[1]}

    for name, settings in CASES.items():
        yield {"One update": name, "Batch": settings.batch} | beside_peer(
            medians(3, partial(one_round, settings))
        )


def acting(_: Path) -> Iterator[Row]:
    model, agent = train_ours(SQ_DDTO), train_peer(SQ_DDTO)[0]
    actors = {"Offramp": model.act, PEER: partial(agent.predict, deterministic=True)}

    def one_round(rows: np.ndarray) -> dict[str, float]:
        return {name: timeit.timeit(partial(act, rows), number=1000) / 1000 for name, act in actors.items()}

    for count in (1, 60):
        yield {"Rows acted on": count} | beside_peer(medians(5, partial(one_round, ROWS[:count])))


def whole_command(data: Path) -> Iterator[Row]:
    def train_once(scenario, **options):
        with empty_cache() as folder:
            return time_command("train", "sq-ddto", scenario, out=folder / "model.safetensors", **options)

    train_once("highway", episodes=1)  # compiles
    for name, scenario in ({"`highway`": "highway"} | bologna(data)).items():
        before = [train_peer(SQ_DDTO)[1] for _ in range(3)]
        timing = train_once(scenario, json=True, **sized({}, {"episodes": 1}))
        loop = json.loads(timing.output)
        peer_s = loop["updates"] * np.median(before + [train_peer(SQ_DDTO)[1] for _ in range(3)])
        ours = {"The loop": loop["seconds"], "Whole command": timing.seconds}
        yield (
            {"`train sq-ddto`": name, "Updates": figure(loop["updates"]), PEER: f"{figure(peer_s)} s"}
            | {part: f"{figure(seconds)} s ({times(peer_s / seconds)})" for part, seconds in ours.items()}
            | {"Peak MB": figure(timing.peak_mb)}
        )
