"""Why a choice of sites misses its target, from what became of the tasks in and out of their range."""

from offramp.studies.plan.simulator import Outcomes
from offramp.vehicular.episodes.own_allocator import Allocator
from offramp.vehicular.scenario.keys import Scenario
from offramp.vehicular.simulation.state import OUTCOMES

COVERAGE = "no_coverage"
NAMES = {
    COVERAGE: "coverage (tasks that arise out of range)",
    "deadline": "missed deadlines",
    "left_range": "vehicles leaving their RSU's range",
    "dropped": "tasks that the policy gives up",
    "no_energy": "empty batteries",
}


def causes_of(outcomes: Outcomes, max_loss: float, scenario: Scenario, allocator: Allocator) -> str:
    """The main cause, and any other that alone would miss the target, each with its share and remedies."""
    shares, sentences = loss_shares(outcomes), list[str]()
    for cause in sorted(shares, key=lambda cause: -shares[cause]):
        if not sentences or shares[cause] > max_loss:
            opening = "Another is" if sentences else "The main cause is"
            part = shares[cause] / (sum(shares.values()) or 1)
            remedies = _remedies(cause, scenario, allocator)
            sentences.append(
                f"{opening} {NAMES[cause]}, with {100 * part:.0f} % of the losses; try {remedies}."
            )
    return " ".join(sentences)


def loss_shares(outcomes: Outcomes) -> dict[str, float]:
    """The share of all tasks that each cause loses.

    A task out of range may be computed on board and end as late, so its outcome does not name the cause.
    Coverage is charged with what such tasks lose beyond those in range, and the rest is divided as in range.
    """
    everywhere = outcomes.in_range + outcomes.out_of_range
    loss = everywhere[1:].sum() / max(1, everywhere.sum())
    in_range = outcomes.in_range[1:] / max(1, outcomes.in_range.sum())
    if in_range.sum() > loss:  # no loss is put down to coverage
        in_range = in_range * loss / in_range.sum()
    shares = dict(zip(OUTCOMES[1:], in_range.tolist(), strict=True))
    shares[COVERAGE] += float(loss - in_range.sum())
    return shares


def _remedies(cause: str, scenario: Scenario, allocator: Allocator) -> str:
    """The remedies for a cause that the scenario has not used up."""
    remedies = {
        COVERAGE: {"more candidates": True, "a longer rsu.range_m": True},
        "deadline": {
            "the index allocator": allocator not in ("index", "srpt"),
            "faster RSUs": True,
            "a higher radio.link_mbps" if scenario.radio.link_mbps else "more band or channels": True,
        },
        "left_range": {"rsu.handover": not scenario.rsu.handover, "a longer rsu.range_m": True},
        "dropped": {"a higher cost.loss": True, "faster RSUs": True, "more candidates": True},
        "no_energy": {"a higher vehicle.battery_j or vehicle.harvest_w": True, "more candidates": True},
    }
    return ", or ".join(remedy for remedy, applies in remedies[cause].items() if applies)
