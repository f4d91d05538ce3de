"""Which actions are possible, in compiled code; and why one is not, in the user's terms."""

import math
from typing import Any

from offramp.errors import InputError
from offramp.structs.block import Block
from offramp.structs.routines import inline, routine
from offramp.vehicular.simulation.state import CLOUD, DROP, FIRST_FURTHER, LOCAL, RSU, Action, Decision, State
from offramp.vehicular.simulation.targets import is_offered

RAISED = -math.inf  # as the target of a compiled policy that did so
LEAST_SHARE = 1e-9
MOST_GHZ = 1e6  # a frequency above this is in hertz
POWER_SLACK_DB = 1e-4  # a vehicle's most, after a way through float32


@routine
def is_possible(state: State, task: Decision, action: Action) -> bool:
    """Whether the scenario allows an action. Without a freedom, only the value that needs none will do."""
    physics, most_dbm = state.physics, state.vehicles[task.vehicle].tx_power_dbm
    if not (0 <= action.target < state.target_count and action.target == int(action.target)):
        return False
    is_whole = action.fraction == 1 or (action.fraction == 0 and action.target in (LOCAL, DROP))
    least_dbm = -300.0 if physics.offers_power else most_dbm - POWER_SLACK_DB
    return (
        is_offered(physics, int(action.target))
        and (0 <= action.fraction <= 1 if physics.offers_split else is_whole)
        and (action.cpu_ghz == 0 or (physics.offers_frequency and 0 < action.cpu_ghz <= MOST_GHZ))
        and (action.share == 0 or (physics.offers_share and 0 < action.share < math.inf))
        and (action.power_dbm == math.inf or least_dbm <= action.power_dbm <= most_dbm + POWER_SLACK_DB)
    )


@inline
def take_action(state: State, task: Decision, action: Action) -> None:
    task.target = int(action.target)
    task.fraction = action.fraction
    task.power_dbm = min(action.power_dbm, state.vehicles[task.vehicle].tx_power_dbm) - action.back_off_db
    task.cpu_hz = 1e9 * action.cpu_ghz
    task.share = min(max(action.share, LEAST_SHARE), 1 / LEAST_SHARE) if action.share > 0 else 1.0
    task.ticket = action.ticket
    task.is_decided = True


def target_names(physics: Any) -> dict[int, str]:
    """The names of the targets that are offered, by number."""
    names = {LOCAL: "local", RSU: "RSU"}
    if physics["offers_cloud"]:
        names[CLOUD] = "cloud"
    if physics["offers_drop"]:
        names[DROP] = "drop"
    further = [f"RSU {rank + 1}" for rank in range(1, physics["rsus"])]
    peers = [f"peer {rank + 1}" for rank in range(physics["peers"])]
    return names | dict(enumerate([*further, *peers], FIRST_FURTHER))


def refusal(state: Block, who: str) -> InputError:
    """The error for a batch that `is_possible` has refused."""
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
