from functools import partial

from offramp.cli import options
from offramp.cli.assignments import changed_keys


def benchmark(
    *,
    policies: str | None = None,
    scenarios: str | None = None,
    seeds: options.Seeds = 10,
    train_seeds: options.TrainSeeds = 3,
    episodes: options.Episodes = None,
    observation: options.Observation = "paper",
    set: options.Set = None,
    allocator: str | None = None,
    cost: options.Cost = None,
    metric: options.Metric = None,
    channel: options.Channel = None,
    jobs: options.Jobs = None,
    cluster: options.Cluster = None,
    out: options.Out = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Rank policies on the named scenarios, with a score. Run again, it does only what is missing.

    Parameters
    ----------
    policies
        Comma-separated, as for compare: mine.py:act, for example. Unless one is a built-in rule, all the
        rules join them.
    scenarios
        Comma-separated names or files. Default: all the built-in scenarios, each with drop on offer.
    allocator
        Puts every policy on this one, for a contest of placement alone. Default: the best, for each policy
        that names none.
    """
    from offramp.studies.benchmark.study import benchmark

    study = partial(
        benchmark,
        policies,
        scenarios,
        seeds=seeds,
        train_seeds=train_seeds,
        episodes=episodes,
        observation=observation,
        set=changed_keys(set),
        allocator=allocator,
        cost=cost,
        metrics=metric,
        channel=channel,
        jobs=jobs,
        cluster=cluster,
    )
    options.fail_on(options.present(study, as_json=as_json, out=out, overwrite=overwrite).failures)
