"""Rank policies on the named scenarios, beside the built-in rules."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from offramp.errors import InputError
from offramp.runner import warm_workers
from offramp.studies.benchmark.entries import parse_entries
from offramp.studies.benchmark.result import EDITION_SEEDS, Benchmark
from offramp.studies.grid.effects import check_keys
from offramp.studies.grid.jobs import Pool
from offramp.studies.grid.own_model import check_channel
from offramp.studies.grid.points import Point, check_counts, evaluate, train_missing
from offramp.studies.grid.rerunning import as_toml, policy_flags
from offramp.studies.sweep.axes import SCENARIO, checked_axes, combinations
from offramp.studies.sweep.result import Sweep
from offramp.vehicular.policies.learned import PAPER
from offramp.vehicular.policies.own_parts import OwnParts
from offramp.vehicular.policies.parsing import as_spelled
from offramp.vehicular.policies.user_files import UserFiles
from offramp.vehicular.scenario.keys import Scenario
from offramp.vehicular.scenario.named import BENCHMARK, BUILT_IN, EDITION_KEYS, NAMES, is_named
from offramp.vehicular.scenario.parsing import dotted, load_scenario
from offramp.vehicular.system.building import build_systems


@warm_workers()
def benchmark(
    policies: Any = None,
    scenarios: str | Iterable[str | os.PathLike[str]] | None = None,
    *,
    seeds: int = EDITION_SEEDS,
    train_seeds: int = 3,
    episodes: int | None = None,
    observation: str = PAPER,
    set: Mapping[str, Any] | None = None,
    allocator: Any = None,
    cost: Any = None,
    metrics: Any = None,
    channel: Any = None,
    jobs: int | None = None,
    cluster: str | None = None,
) -> Benchmark:
    """Score policies, given as to `compare`, on all the named scenarios or on those names and files.

    A policy may also be a mapping from each scenario to its own. Unless one is a built-in rule, all the rules
    join them. Learned policies given by name are trained on each scenario. As in a sweep, finished runs are
    stored, and those that fail are listed in `failures`.

    A policy that names no allocator gets the best, and `allocator` puts them all on one. `set` changes keys
    in every scenario. `cost`, `metrics` and `channel` are as for `compare`.
    """
    check_counts(seeds=seeds, train_seeds=train_seeds, episodes=episodes, jobs=jobs)
    names, loaded, pool = _scenario_names(scenarios), UserFiles(), Pool(jobs, cluster)
    entries = parse_entries(policies, names, allocator, loaded)
    own = OwnParts.parse(loaded, cost=cost, channel=channel, metrics=metrics)
    systems = build_systems([_in_edition(name, set) for name in names])
    points = [
        Point(system, entries.by_scenario[name], label=f"{SCENARIO} = {name}: ", own=own)
        for name, system in zip(names, systems, strict=True)
    ]
    flags = policy_flags(entries.as_given, seeds, train_seeds, episodes, observation) | own.flags
    if allocator is not None:
        flags["allocator"] = as_spelled(allocator)
    if set:
        flags["set"] = [f"{key}={as_toml(value)}" for key, value in dotted(set).items()]
    check_channel(points)
    check_keys(points)
    train_missing(points, train_seeds, episodes, pool, seeds=seeds, observation=observation)
    evaluate(points, seeds, pool, is_stored=True)
    axes = checked_axes({SCENARIO: names}, None, {})
    result = Benchmark(entries, Sweep(axes, combinations(axes), points, flags, BUILT_IN, {}))
    if all(point.runs.is_empty() for point in points):
        raise result.failures[0].exception if result.failures else InputError("no task arrived in any run")
    return result


def _in_edition(name: str, changes: Mapping[str, Any] | None) -> Scenario:
    """A built-in scenario gets the edition's keys, and a user's file stays as it is."""
    return load_scenario(load_scenario(name, EDITION_KEYS) if is_named(name) else name, changes)


def _scenario_names(given: Any) -> list[str]:
    if given is None:
        return list(BENCHMARK)
    if isinstance(given, str):
        given = filter(None, map(str.strip, given.split(",")))
    listed = list(given) if isinstance(given, Iterable) and not isinstance(given, Mapping) else [given]
    if not listed or not all(isinstance(one, str | os.PathLike) for one in listed):
        raise InputError(f"--scenarios: give files, or any of {', '.join(NAMES)}")
    texts = (f"./{one}" if one not in NAMES and os.fspath(one) in NAMES else os.fspath(one) for one in listed)
    return list(dict.fromkeys(texts))
