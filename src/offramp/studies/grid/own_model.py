"""What a study checks and says when the cost, the channel or some metrics are the user's."""

from collections.abc import Sequence
from typing import Any

from offramp.errors import InputError
from offramp.learning.model import Model
from offramp.studies.grid.points import Point
from offramp.vehicular.policies.terms import listed


def check_channel(points: Sequence[Point]) -> None:
    if points[0].own.channel is not None and all(map(_has_fixed_links, points)):
        raise InputError(
            f"channel {points[0].own.names['channel']} would have no effect, "
            "since radio.link_mbps replaces the radio with fixed rates"
        )


def own_json(points: Sequence[Point]) -> dict[str, Any]:
    """The names of any cost and channel, and what follows from them."""
    names, training = points[0].own.names, _training_notes(points)
    own = {"own": names | {"note": _parts_notes(points)[0]}} if names else {}
    return own | ({"trained_otherwise": training} if training else {})


def own_notes(points: Sequence[Point]) -> list[str]:
    """For a result's assumptions: what follows from the user's parts, here and in any model's training."""
    return _parts_notes(points) + _training_notes(points)


def _training_notes(points: Sequence[Point]) -> list[str]:
    """A note for each model that runs with another cost or channel than it learned, as far as names tell."""
    notes = (
        f"{policy.label} was trained with {_named(role, model.notes.get(role))}, "
        f"but runs here with {_named(role, point.own.names.get(role))}."
        for point in points
        for policy in point.policies
        for model in policy.deciders
        for role in ("cost", "channel")
        if isinstance(model, Model) and model.notes.get(role) != point.own.names.get(role)
    )
    return list(dict.fromkeys(notes))


def _named(role: str, name: object) -> str:
    return f"the built-in {role}" if name is None else f"the {role} {name}"


def _parts_notes(points: Sequence[Point]) -> list[str]:
    """One note on the user's cost and channel, or none."""
    names, notes = points[0].own.names, []
    if "cost" in names:
        notes.append(
            f"The cost is your own, {names['cost']}. The built-in rules still aim at the built-in cost."
        )
    if "channel" in names:
        fixed = ", except under radio.link_mbps" if any(map(_has_fixed_links, points)) else ""
        notes.append(
            f"The gains between vehicles and their RSUs are from your channel, {names['channel']}{fixed}. "
            "The radio's median rate, the choice of RSU, interference and the sidelink are without it."
        )
    if names:
        notes.append(
            f"No lower bound is given, since Offramp's does not hold for your {listed(list(names))}."
        )
    return [" ".join(notes)] if notes else []


def _has_fixed_links(point: Point) -> bool:
    return point.system.scenario.radio.link_mbps is not None
