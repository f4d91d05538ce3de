from functools import partial
from pathlib import Path

from offramp.cli import options
from offramp.cli.assignments import changed_keys


def train(
    policy: str,
    scenario: options.Scenario = "highway",
    *,
    out: Path,
    episodes: options.Episodes = None,
    seed: int = 0,
    set: options.Set = None,
    observation: str | None = None,
    learning_rate: float | None = None,
    discount: float | None = None,
    allocator: options.Allocator = None,
    cost: options.Cost = None,
    channel: options.Channel = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Train a learned policy on a scenario, or the swarm controller on random factories.

    Parameters
    ----------
    policy
        sq-ddto, dqn, ddqn, ddpg, ppo, mappo, sac or marginal-rl, with an optional @ALLOCATOR; or apso-sac.
    out
        The model file to write (safetensors).
    seed
        Fixes the first weights and the training episodes.
    observation
        What the learner sees: paper, the default; extended, which is all that marginal sees and estimates;
        or raw, which has none of marginal's estimates, in the reward either.
    learning_rate
        Default: 0.001; for ppo and mappo 0.003, and for marginal-rl 0.008.
    discount
        Default: the paper's 0.9, or for ppo, mappo and sac 0.
    """
    from offramp.studies.train import train

    study = partial(
        train,
        policy,
        scenario,
        episodes=episodes,
        seed=seed,
        set=changed_keys(set),
        observation=observation,
        learning_rate=learning_rate,
        discount=discount,
        allocator=allocator,
        cost=cost,
        channel=channel,
        out=out,
        overwrite=overwrite,
    )
    options.present(study, as_json=as_json)
