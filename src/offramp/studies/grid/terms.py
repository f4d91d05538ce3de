"""The note on where the policies of a study did not meet on equal terms."""

from collections.abc import Sequence
from typing import NamedTuple

from offramp.report.wording import percent
from offramp.studies.grid.points import Point
from offramp.studies.results.ranking import ranking, samples
from offramp.vehicular.policies.terms import GivingUp, differences, giving_up, listed

NOTED_RESTARTS = 0.05  # of a policy's tasks


class Terms(NamedTuple):
    """How the policies' terms differ at one point."""

    differences: list[str]
    given_up: GivingUp
    is_contest: bool  # there are several policies

    @property
    def note(self) -> str | None:
        found = [*self.differences, *([giving_up_clause([self.given_up])] if self.given_up.shares else [])]
        return as_sentence(found, self.is_contest) if found else None


def terms_at(point: Point) -> Terms:
    """The terms of the policies that have a result at a point."""
    costs = ranking(point.runs)
    policies = [policy for policy in point.policies if policy.label in costs]
    shares = {label: float(grid.mean()) for label, grid in samples(point.runs, "lost_no_coverage").items()}
    found = differences(policies, point.system) + [
        f"{percent(share)} of {label}'s tasks failed where it sent them, and ran on their vehicles after all"
        for label, grid in samples(point.runs, "restart_rate").items()
        if (share := float(grid.mean())) >= NOTED_RESTARTS
    ]
    return Terms(found, giving_up(policies, point.system, costs, shares), len(point.policies) > 1)


def as_sentence(found: Sequence[str], is_contest: bool) -> str:
    return f"{'The terms differ: ' if is_contest else ''}{'; '.join(found)}."


def giving_up_clause(found: Sequence[GivingUp]) -> str:
    """The words on who gave tasks up for free, at one point or several."""
    labels = list(dict.fromkeys(label for one in found for label in one.shares))
    rivals = list(dict.fromkeys(rival for one in found for rival in one.rivals))
    shares = [share for one in found for share in one.shares.values()]
    most = ("as much as " if len(set(shares)) > 1 else "") + percent(max(shares))
    gives = f"give up {most} of their" if len(labels) > 1 else f"gives up {most} of its"
    return (
        f"{listed(labels)} {gives} tasks for free, by choosing a target that cannot be reached, "
        f"which {listed(rivals)} may not"
    )
