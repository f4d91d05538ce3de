"""A sweep's answer: who is the cheapest where, by how much, and how surely.

It counts the same points as its table marks: those where a policy has the lowest mean, and another is dearer.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import polars as pl

from offramp.report.wording import significant
from offramp.studies.results import ranking, verdict


class Lead(NamedTuple):
    """How far the cheapest policies of a point are ahead."""

    policies: list[str]  # several if they tie
    runner_up: str
    cost: float
    runner_ups_cost: float
    is_significant: bool


def headline(runs: Sequence[pl.DataFrame], winners: Sequence[str | None]) -> str:
    """The answer, from each point's runs and its policy with a significant lead, if it has one."""
    rankings = list(map(ranking.ranking, runs))
    leads = [lead for lead in map(_lead, rankings, winners) if lead]
    if len(policies := {policy for costs in rankings for policy in costs}) == 1:
        costs = [cost for own in rankings for cost in own.values()]
        low, high = significant(min(costs)), significant(max(costs))
        return f"{policies.pop()} costs from {low} to {high} per task over {len(costs):,} points."
    if not leads:
        return "No policy is cheaper than another at any point."
    clauses: list[str] = []
    for policy, count in Counter(policy for lead in leads for policy in lead.policies).most_common():
        total = "" if clauses else f" of {len(runs):,} point{'s' * (len(runs) > 1)}"
        clauses.append(
            f"{policy} at {count:,}{total}{_margin([one for one in leads if policy in one.policies])}"
        )
    rest = (
        f" At the other {left:,}, none is cheaper than another." if (left := len(runs) - len(leads)) else ""
    )
    return f"The cheapest policy is {'; '.join(clauses)}.{rest} {_certainty(leads)}"


def heavier_losses(runs: Mapping[str, pl.DataFrame]) -> str:
    """Sentences on winners that lose more tasks than a rival, from the runs of the points that have one."""
    won: dict[str, dict[str, pl.DataFrame]] = {}
    rivals: dict[str, Counter[str]] = {}  # the sums of their places behind it
    for point, own in runs.items():
        best, *others = ranking.ranking(own)
        won.setdefault(best, {})[f"at {point}"] = own
        rivals.setdefault(best, Counter()).update({rival: place for place, rival in enumerate(others, 1)})
    return "".join(
        verdict.heavier_losses(best, sorted(rivals[best], key=rivals[best].__getitem__), points)
        for best, points in won.items()
    )


def _lead(costs: dict[str, float], winner: str | None) -> Lead | None:
    cheapest = ranking.cheapest(costs)
    if len(cheapest) == len(costs):
        return None
    runner_up = list(costs)[len(cheapest)]
    return Lead(cheapest, runner_up, costs[cheapest[0]], costs[runner_up], winner is not None)


def _margin(leads: Sequence[Lead]) -> str:
    """Words such as ", 3.1 to 20 % below edge". Costs of a user's own may be negative, and have no ratio."""
    are_ratios = all(lead.cost >= 0 for lead in leads)
    margins = [
        100 * (1 - lead.cost / lead.runner_ups_cost) if are_ratios else lead.runner_ups_cost - lead.cost
        for lead in leads
    ]
    span = " to ".join(dict.fromkeys(significant(end(margins), 2) for end in (min, max)))
    runners_up = {lead.runner_up for lead in leads}
    rival = runners_up.pop() if len(runners_up) == 1 else "the next"
    ties = sum(len(lead.policies) > 1 for lead in leads)
    return f" ({ties:,} tied)" * bool(ties) + f", {span}{' %' * are_ratios} below {rival}"


def _certainty(leads: Sequence[Lead]) -> str:
    sure = sum(lead.is_significant for lead in leads)
    if sure == len(leads):
        return "Every lead is significant."
    if not sure:
        return "No lead is significant: try more seeds."
    return f"The lead is significant at {sure:,} of those points; at the rest it could be chance."
