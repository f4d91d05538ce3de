"""Compare policies over a grid or a list of scenario settings."""

from collections.abc import Iterable, Mapping
from typing import Any

from offramp.errors import InputError
from offramp.runner import warm_workers
from offramp.studies.grid.effects import check_keys
from offramp.studies.grid.jobs import Pool
from offramp.studies.grid.own_model import check_channel
from offramp.studies.grid.points import Point, check_counts, evaluate, train_missing
from offramp.studies.grid.rerunning import policy_flags
from offramp.studies.results.scenario_name import scenario_name
from offramp.studies.sweep.axes import SCENARIO, checked_axes, combinations, described
from offramp.studies.sweep.result import Sweep
from offramp.vehicular.policies.learned import PAPER
from offramp.vehicular.policies.own_parts import OwnParts
from offramp.vehicular.policies.parsing import parse_policies, with_usual_allocator
from offramp.vehicular.policies.user_files import UserFiles
from offramp.vehicular.scenario.keys import Scenario
from offramp.vehicular.scenario.named import BUILT_IN, is_named
from offramp.vehicular.scenario.parsing import class_keys, load_scenario
from offramp.vehicular.system.building import build_systems


@warm_workers()
def sweep(
    scenario: Any = BUILT_IN,
    vary: Mapping[str, Iterable[Any]] | None = None,
    policies: Any = None,
    *,
    points: Iterable[Mapping[str, Any]] | None = None,
    seeds: int = 10,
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
) -> Sweep:
    """`compare` at every combination of the values in `vary`, which maps dotted keys to lists.

    `points` lists settings to visit in place of a full grid; given both, each point is run with each
    combination. The key "scenario" gives a point a scenario of its own.

    Each finished run is stored, so calling again does only what is missing. A run that fails is listed in the
    result's `failures`, and the rest go on.
    """
    check_counts(seeds=seeds, train_seeds=train_seeds, episodes=episodes, jobs=jobs)
    axes = checked_axes(vary, points, set or {})
    loaded = UserFiles()
    chosen = [with_usual_allocator(policy, allocator, loaded) for policy in parse_policies(policies, loaded)]
    own = OwnParts.parse(loaded, cost=cost, channel=channel, metrics=metrics)
    grid, fixed, pool = combinations(axes), set or {}, Pool(jobs, cluster)
    scenarios = [_scenario_at(scenario, fixed, varied) for varied in grid]
    visited = [
        Point(system, list(chosen), label=f"{described(varied)}: ", own=own)
        for system, varied in zip(build_systems(scenarios), grid, strict=True)
    ]
    name, classes = scenario if is_named(scenario) else BUILT_IN, class_keys(scenario, fixed)
    flags: dict[str, Any] = {}
    for axis in axes:
        flags.setdefault(axis.flag, []).extend(axis.arguments())
    flags |= policy_flags(chosen, seeds, train_seeds, episodes, observation) | own.flags
    check_channel(visited)
    check_keys(visited, [key for axis in axes for key in axis.keys])
    train_missing(visited, train_seeds, episodes, pool, seeds=seeds, observation=observation)
    evaluate(visited, seeds, pool, is_stored=True)
    shared = "" if SCENARIO in grid[0] else scenario_name(scenario, scenarios[0], fixed)
    result = Sweep(axes, grid, visited, flags, name, classes, shared)
    if all(point.runs.is_empty() for point in visited):
        raise result.failures[0].exception if result.failures else InputError("no task arrived in any run")
    return result


def _scenario_at(scenario: Any, fixed: Mapping[str, Any], varied: dict[str, Any]) -> Scenario:
    keys = dict(varied)
    if SCENARIO in keys and not (isinstance(scenario, str) and scenario == BUILT_IN):
        raise InputError("each point names its own scenario, so give none beside them")
    return load_scenario(keys.pop(SCENARIO, scenario), fixed, keys)
