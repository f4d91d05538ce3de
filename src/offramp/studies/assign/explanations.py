"""Why there is no assignment, or why a device was left out of one."""

import numpy as np

from offramp.assignment.model.reasons import (
    describe_shortage,
    find_shortage,
    why_crowded_out,
    why_no_backup,
    why_no_server,
    why_uncovered,
)
from offramp.assignment.solving.whole import Solution
from offramp.studies.assign.case import Case

REASONS_SHOWN = 3


def why_unanswered(case: Case, solution: Solution, solver: str, *, has_miss: bool) -> str | None:
    """Why there is no answer, or None. With `has_miss`, some plan keeps all rules but the deadlines."""
    if solution.status == "infeasible":
        reason = _why_infeasible(case, solution.outcome.prices)
        return f"no valid assignment exists: {reason}. With --allow-unassigned, as many are placed as fit"
    if solution.status == "unknown" and has_miss:
        return f"{solver} found no assignment that keeps the deadlines"
    if solution.status == "unknown":
        ending = "was interrupted before it found a" if solution.outcome.interrupted else "found no"
        remedy = "a longer --time-limit" if solver == "auto" else "--solver auto"
        rules = (
            f", or more servers for the {' and '.join(case.further_rules)} rule" if case.further_rules else ""
        )
        return f"{solver} {ending} valid assignment, though one may exist: try {remedy}{rules}"
    return None


def why_left_out(case: Case, devices: np.ndarray, loads: np.ndarray) -> dict[int, str]:
    reasons = _why_stranded(case)
    crowded = np.setdiff1d(devices, list(reasons))
    full = why_crowded_out(case.plant, loads, crowded, list(case.resources), case.further_rules)
    return reasons | dict(zip(crowded.tolist(), full, strict=True))


def _why_stranded(case: Case) -> dict[int, str]:
    """The devices that no server may take, each with the reason."""
    plant, options = case.plant, case.plant.options
    stranded = np.flatnonzero(options == 0)
    reasons = [f"no server has the capacity for device {device + 1}" for device in stranded]
    if case.factory and len(stranded):
        reasons = why_no_server(case.factory, stranded)
    found = dict(zip(stranded.tolist(), reasons, strict=True))
    for device in np.flatnonzero((options == 1) & plant.survives).tolist():
        only = case.servers[plant.first_server[plant.kinds.server[plant.kinds.first_pair[device]]]]
        found[device] = why_no_backup(case.devices[device], only)
    return found


def _why_infeasible(case: Case, prices: np.ndarray | None) -> str:
    if stranded := list(_why_stranded(case).values()):
        more = f". And so on: {len(stranded):,} devices in all" if len(stranded) > REASONS_SHOWN else ""
        return ". Also, ".join(stranded[:REASONS_SHOWN]) + more
    plant = case.plant
    if shortage := find_shortage(plant.pooled) or find_shortage(plant.pooled, prices):
        name, unit = list(case.resources.items())[shortage.resource]
        paper = ", or pass --memory per-task if tasks never run at the same time" if name == "memory" else ""
        shortage = shortage._replace(servers=np.flatnonzero(np.isin(plant.kind, shortage.servers)))
        return describe_shortage(shortage, name, unit, case.servers) + paper
    faults = [f"a limit on {' or '.join(case.resources)}"] if case.resources else []
    faults += [f"the {rule} rule" for rule in case.further_rules if rule != "deadline"]
    faults = faults or ["a deadline"]
    faults += ["the limit of a link between zones"] if plant.links else []
    return why_uncovered(plant, case.devices, case.servers, case.resources) or (
        f"every way to pack the devices breaks {' or '.join(faults)}; raise a limit or add a server"
    )
