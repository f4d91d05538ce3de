"""Why an action is impossible, in the user's terms."""

import math
from typing import Any

from offramp.errors import InputError
from offramp.structs.block import Block
from offramp.vehicular.episodes.loop import MOST_GHZ, POWER_SLACK_DB
from offramp.vehicular.simulation.state import CLOUD, DROP, FIRST_FURTHER, LOCAL, RSU

RAISED = -math.inf  # as the target of a compiled policy that did so


def target_names(physics: Any) -> dict[int, str]:
    """Of those that are offered."""
    names = {LOCAL: "local", RSU: "RSU"}
    if physics["offers_cloud"]:
        names[CLOUD] = "cloud"
    if physics["offers_drop"]:
        names[DROP] = "drop"
    further = [f"RSU {rank + 1}" for rank in range(1, physics["rsus"])]
    peers = [f"peer {rank + 1}" for rank in range(physics["peers"])]
    return names | dict(enumerate([*further, *peers], FIRST_FURTHER))


def refusal(state: Block, who: str) -> InputError:
    """For a batch that `is_possible` has refused."""
    faults = (
        fault(state["physics"][0], action, state["vehicles"][state["arrivals"][action["arrival"]]["vehicle"]])
        for action in state["actions"][: state["batch_size"]]
    )
    return InputError(f"{who} returned {next(filter(None, faults))}")


def fault(physics: Any, action: Any, vehicle: Any) -> str | None:
    names, most_dbm = target_names(physics), vehicle["tx_power_dbm"]
    target, fraction, power_dbm = (float(action[name]) for name in ("target", "fraction", "power_dbm"))
    if target == RAISED:
        return (
            "no action, since it raised an exception, or read past an array. Without numba.njit it says where"
        )
    if target not in names:
        offered = ", ".join(f"{number} ({name})" for number, name in names.items())
        key = {CLOUD: "cloud.offered = true", DROP: "offload.drop = true"}.get(target)  # type: ignore[call-overload]
        if target >= FIRST_FURTHER and target.is_integer():
            key = "more offload.rsus or offload.peers"
        return f"the action {target:g}: the targets offered are {offered}" + (
            f"; it needs {key}" if key else ""
        )
    if not 0 <= fraction <= 1:
        return f"the fraction {fraction:g}: it must be from 0 to 1"
    if not (physics["offers_split"] or fraction == 1 or (fraction == 0 and target in (LOCAL, DROP))):
        return f"the fraction {fraction:g}: splitting a task needs offload.split = true"
    if power_dbm != math.inf and not -300 <= power_dbm <= most_dbm + POWER_SLACK_DB:
        return (
            f"the power_dbm {power_dbm:g}: it must be from -300 to the vehicle's tx_power_dbm of {most_dbm:g}"
        )
    if not physics["offers_power"] and power_dbm < most_dbm - POWER_SLACK_DB:
        return f"the power_dbm {power_dbm:g}: choosing the power needs offload.power = true"
    for name, key in (("cpu_ghz", "frequency"), ("share", "share")):
        if action[name] and not physics[f"offers_{key}"]:
            return f"the {name} {action[name]:g}: choosing it needs offload.{key} = true"
        if not 0 <= action[name] < math.inf:
            return f"the {name} {action[name]:g}: it must be a positive number, or 0 for the usual one"
    if action["cpu_ghz"] > MOST_GHZ:
        return f"the cpu_ghz {action['cpu_ghz']:g}: it must be in GHz"
    return None
