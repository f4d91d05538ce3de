from typing import Annotated

from cyclopts import Parameter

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
    metrics: Annotated[options.Metric, Parameter(name="--metric")] = None,
    channel: options.Channel = None,
    jobs: options.Jobs = None,
    cluster: options.Cluster = None,
    output: options.Output = options.OUTPUT,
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
    flags = options.keywords(locals(), set=changed_keys(set))
    from offramp.studies.benchmark.study import benchmark

    options.fail_on(options.present(lambda: benchmark(**flags), **vars(output)).failures)
