"""What a study's policies add to the facts that settle whether a key has an effect."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from offramp.studies.grid.points import Point
from offramp.vehicular.scenario.declaration import Facts, Stage
from offramp.vehicular.scenario.effects import check_effects


def check_keys(points: Sequence[Point], varied: Collection[str] = ()) -> None:
    """Check for keys that have no effect at any point. One is refused if it is varied, or else named."""
    check_effects(list(map(_facts_at, points)), varied)


def _facts_at(point: Point) -> Facts:
    allocators = [policy.allocator or point.system.scenario.allocator for policy in point.policies]
    return replace(
        point.system.facts,
        stage=Stage.STUDY,
        uses_scenarios_allocator=not all(policy.allocator for policy in point.policies),
        heeds_shares=any(one == "weighted" or not isinstance(one, str) for one in allocators),
        rules={one for policy in point.policies for one in policy.deciders if isinstance(one, str)},
    )
