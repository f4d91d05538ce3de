from pathlib import Path
from typing import TYPE_CHECKING

from offramp.cli import options
from offramp.cli.assignments import changed_keys
from offramp.errors import NoAnswerError, printable

if TYPE_CHECKING:
    from offramp.studies.plan.result import Plan


def plan(
    scenario: options.Repeated = None,
    *,
    max_loss: str | None = None,
    budget: str | None = None,
    candidates: Path | None = None,
    candidate_columns: str | None = None,
    policy: str = "marginal",
    allocator: options.Allocator = None,
    episodes: options.Episodes = None,
    set: options.Set = None,
    jobs: options.Jobs = None,
    cluster: options.Cluster = None,
    output: options.Output = options.OUTPUT,
) -> None:
    """Choose the cheapest RSU sites that keep task loss under a target, or the best that a budget buys.

    Parameters
    ----------
    scenario
        A TOML file, a trace file or a built-in scenario; by default highway. Several are periods that one
        choice of sites must serve.
    max_loss
        The share of tasks that may be lost in any period, such as 0.05 or 5%.
    budget
        Instead of --max-loss: the most to pay, such as 9,000, or the most new sites if there are no prices.
    candidates
        A table of sites, which may have the columns price, pole and existing. Default: the scenario's
        rsu.sites, or points along the traffic.
    candidate_columns
        Names for its columns, in order (site,lat,lon,-,price) or one by one (price=Quote,pole=3).
    policy
        Any policy that compare takes, such as marginal@index.
    """
    flags = options.keywords(locals(), scenario=scenario or "highway", set=changed_keys(set))
    from offramp.studies.plan.study import plan

    if reason := options.present(lambda: plan(**flags), **vars(output), as_text=_without_reason).reason:
        raise NoAnswerError(reason)


def _without_reason(result: "Plan") -> str:
    """The reason for a missed target is the command's error, and is printed there."""
    return str(result).removesuffix(printable(result.reason or "")).rstrip()
