"""Keys that have an effect on the system, but none on the policies at hand."""

from collections.abc import Collection, Sequence

from offramp.errors import InputError, tell
from offramp.studies.grid.points import Point
from offramp.vehicular.scenario.effects import idle_throughout


def check_keys(points: Sequence[Point], varied: Collection[str] = ()) -> None:
    """One that is idle at every point is refused if it is varied. Otherwise it is named, since one scenario
    serves many policies."""
    scenarios = [point.system.scenario for point in points]
    for key, reason in idle_throughout(scenarios, list(map(_idle_keys, points))).items():
        if key in varied:
            raise InputError(f"{key} has no effect {reason}")
        tell(f"{key} has no effect {reason}")


def _idle_keys(point: Point) -> dict[str, str]:
    scenario, idle = point.system.scenario, {}
    if all(policy.allocator for policy in point.policies):
        idle["allocator"] = "where every policy names its own"
    if not scenario.cloud.offered and not any("cloud" in policy.deciders for policy in point.policies):
        keys = ["cloud.cpu_ghz", "cloud.backhaul_mbps", "cloud.latency_s"]
        idle |= dict.fromkeys(keys, "without cloud.offered = true or the policy cloud")
    if len(point.system.site_table) == 1:
        keys = ["radio.channels"]
        keys += ["rsu.handover"] if scenario.rsu.handover else []
        keys += ["offload.rsus"] if scenario.offload.rsus > 1 else []
        idle |= dict.fromkeys(keys, "with one RSU")
    return idle
