"""How many RSUs are needed, and where?"""

import math
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from offramp.errors import InputError
from offramp.runner import warm_workers
from offramp.studies.grid.jobs import Pool
from offramp.studies.grid.points import Point, check_counts, raise_first_failure, train_missing
from offramp.studies.grid.rerunning import as_toml, scenario_rerun
from offramp.studies.plan.causes import causes_of
from offramp.studies.plan.periods import Inputs, read_inputs
from offramp.studies.plan.result import Plan
from offramp.studies.plan.search import SiteSearch
from offramp.studies.plan.simulator import Simulator
from offramp.studies.results.rerun import Rerun
from offramp.studies.shares import share_of
from offramp.vehicular.policies.parsing import Policy, parse_policy, with_usual_allocator
from offramp.vehicular.policies.user_files import UserFiles
from offramp.vehicular.system.building import build_system


@warm_workers()
def plan(
    scenario: Any,
    max_loss: float | str | None = None,
    *,
    budget: float | str | None = None,
    candidates: Any = None,
    candidate_columns: Any = None,
    policy: Any = "marginal",
    allocator: Any = None,
    episodes: int | None = None,
    set: Mapping[str, Any] | None = None,
    jobs: int | None = None,
    cluster: str | None = None,
) -> Plan:
    """The cheapest sites with which `policy` loses at most `max_loss`, or the best that `budget` buys.

    A list of scenarios is a list of periods, which one choice must serve. `candidates` is a table of sites;
    by default the scenario's `rsu.sites`, or else points along the traffic. Without a `price` column each
    costs 1. If no choice that was tried meets the target, the result's `reason` says why.
    """
    check_counts(episodes=episodes, jobs=jobs)
    if (max_loss is None) == (budget is None):
        raise InputError("give either --max-loss, such as 5%, or --budget")
    budget = None if budget is None else _budget_of(budget)
    target = None if max_loss is None else share_of(max_loss, "--max-loss", 0.05)
    sources = list(scenario) if isinstance(scenario, list | tuple) else [scenario]
    loaded, pool = UserFiles(), Pool(jobs, cluster)
    chosen = with_usual_allocator(parse_policy(policy, loaded), allocator, loaded)
    if len(chosen.deciders) > 1:
        raise InputError(f"--policy {chosen.label}: give the one model that the RSUs will run")
    inputs = read_inputs(sources, set, candidates, candidate_columns)
    flags = {"max_loss": target, "budget": budget, "candidates": candidates, "policy": chosen.text}
    flags |= {"candidate_columns": _as_typed(candidate_columns), "episodes": episodes}
    rerun = _rerun(inputs, chosen, sources, set or {}, flags)
    if chosen.to_learn:  # once, on the first scenario's own sites
        point = Point(build_system(inputs.periods[0].scenario), [chosen])
        train_missing([point], 1, episodes, pool)
        raise_first_failure([point])
        chosen, inputs = point.policies[0], replace(inputs, unused_keys=[])
    systems = [period.system for period in inputs.periods]
    simulator = Simulator(systems, chosen.deciders[0], chosen.allocator, pool)
    search = SiteSearch(simulator, inputs.candidates, target)
    best = search.least_loss(budget or 0.0) if target is None else search.cheapest(target)
    steps, causes = search.curve(best, budget), ""
    if target is not None and best.loss_rate.mean > target:
        scenario = systems[best.worst_period].scenario
        causes = causes_of(search.outcomes(best), target, scenario, chosen.allocator or scenario.allocator)
    return Plan(inputs, chosen.label, target, budget, best, steps, causes, search.scrutiny(best), rerun)


def _budget_of(given: float | str) -> float:
    """The budget as a number. It may be written as a plan prints it: 9,000."""
    text = str(given).strip()
    if re.fullmatch(r"[1-9]\d{0,2}\.000", text):
        raise InputError(
            f"--budget {text} could be {text[:-4]} or {text.replace('.', '')}: write one of those"
        )
    try:
        budget = float(
            text.replace(",", "") if re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+(\.\d*)?", text) else text
        )
    except ValueError:
        budget = math.nan
    if not 0 <= budget < math.inf:
        raise InputError(f"--budget {text}: must be a number, 0 or more, such as 9000 or 9,000.50")
    return budget


def _as_typed(columns: Any) -> Any:
    if isinstance(columns, Mapping):
        columns = [f"{name}={header}" for name, header in columns.items()]
    if not isinstance(columns, list | tuple):
        return columns
    return "<file with its own headers>" if any("," in name for name in columns) else ",".join(columns)


def _rerun(
    inputs: Inputs,
    policy: Policy,
    sources: Sequence[Any],
    changes: Mapping[str, Any],
    flags: dict[str, Any],
) -> Rerun:
    points = [Point(replace(period.system, scenario=period.scenario), [policy]) for period in inputs.periods]
    alone = [scenario_rerun("plan", [point], flags, read=[flags["candidates"]]) for point in points]
    if len(alone) == 1:
        return alone[0]
    # One --set cannot spell out keys that differ by period, so the command names their files.
    files = {
        f"scenario_{number}": source
        if isinstance(source, str | os.PathLike)
        else f"<file of period {number}>"
        for number, source in enumerate(sources, 1)
    }
    return Rerun.of(
        "plan",
        files,
        {"set": [f"{key}={as_toml(value)}" for key, value in changes.items()], **flags},
        settings={"set": None, "periods": [one.settings["scenario"] for one in alone]},
        inputs=[file for one in alone for file in one.inputs],
    )
