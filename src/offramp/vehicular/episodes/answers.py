"""A Python policy's answer, checked for its form and written as actions."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offramp.errors import InputError
from offramp.structs.block import Block
from offramp.vehicular.episodes.actions import target_names
from offramp.vehicular.episodes.user_code import as_array
from offramp.vehicular.simulation.state import DROP, LOCAL

_ANSWERS = ("target", "fraction", "power_dbm", "cpu_ghz", "share")
_SUM_SLACK = 1e-5  # of fractions, after a way through float32


def _write_actions(who: str, answer: Any, actions: NDArray[Any]) -> None:
    """Fill in actions from an array of targets, or a mapping of arrays. The loop checks the values."""
    parts = answer if isinstance(answer, Mapping) else {"target": answer}
    if "target" not in parts or not set(parts).issubset(_ANSWERS):
        raise InputError(
            f"{who} returned the keys {', '.join(map(repr, parts))}: it must give 'target', "
            "and may give 'fraction', 'power_dbm', 'cpu_ghz' and 'share'; 'fractions' replaces the first two"
        )
    actions["fraction"], actions["power_dbm"], actions["has_fractions"] = 1.0, np.inf, False
    actions["cpu_ghz"] = actions["share"] = 0.0
    for name, given in parts.items():
        values, count = as_array(given), len(actions)
        is_for_all = parts is answer and values.shape == ()
        if not (values.shape == (count,) or is_for_all):
            got = f"shape {values.shape}" if values.ndim else repr(values.item())
            raise InputError(
                f"{who} returned {got} for {count} tasks: it must return an array of shape ({count},)"
            )
        if values.dtype.kind not in "biuf" and not all(isinstance(value, Real) for value in values.flat):
            what = "action" if name == "target" else name
            raise InputError(f"{who} returned the {what} {values.ravel().tolist()[0]!r}: it must be a number")
        actions[name] = values
        if name == "power_dbm" and np.inf in actions[name]:
            raise InputError(f"{who} returned the power_dbm inf: leave it out for the vehicle's most")


def write_answer(who: str, answer: Any, state: Block, count: int, target_count: int) -> None:
    """Fill in the actions of the `count` waiting tasks. `fractions` may give a share for each target."""
    actions = state["actions"][:count]
    if not (isinstance(answer, Mapping) and "fractions" in answer):
        _write_actions(who, answer, actions)
        return
    if replaced := [name for name in ("target", "fraction") if name in answer]:
        raise InputError(
            f"{who} returned both 'fractions' and {replaced[0]!r}, which it replaces: remove one"
        )
    physics = state["physics"][0]
    if not physics["offers_split"]:
        raise InputError(f"{who} returned fractions: splitting a task needs offload.split = true")
    given = as_array(answer["fractions"])
    if given.shape not in ((count, target_count), (target_count,)) or given.dtype.kind not in "biuf":
        got = f"of shape {given.shape}" if given.dtype.kind in "biuf" else "that are not an array of numbers"
        raise InputError(
            f"{who} returned fractions {got} for {count} tasks: "
            f"they must have the shape ({count}, {target_count}), as target_allowed has"
        )
    given = np.broadcast_to(given, (count, target_count))
    shares = checked_shares(f"{who} returned", given, range(target_count), target_names(physics))
    is_part = state["arrivals"]["part"][actions["arrival"]] >= 0
    if (np.count_nonzero(shares[is_part], axis=1) > 1).any():
        raise InputError(f"{who} returned fractions that split a part of a graph: give it one target")
    target, fraction, is_spread = as_one_target(shares)
    others = {name: given for name, given in answer.items() if name != "fractions"}
    _write_actions(who, {"target": target, "fraction": fraction} | others, actions)
    actions["has_fractions"] = is_spread
    rows = state["fractions"].reshape(len(state["actions"]), -1)[:count]
    rows[:, :target_count], rows[:, target_count:] = shares, 0


def as_one_target(shares: NDArray[np.float64]) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """For each row: the column of the largest share that is sent, all that is sent, and if several are."""
    away = shares[:, LOCAL + 1 :]
    largest = np.where(away.any(axis=1), LOCAL + 1 + away.argmax(axis=1), LOCAL)
    return largest, 1 - shares[:, LOCAL], np.count_nonzero(away, axis=1) > 1


def checked_shares(
    lead: str, given: NDArray[Any], targets: Sequence[int], names: Mapping[int, str]
) -> NDArray[np.float64]:
    """Rows of fractions, with a column for each of `targets`. `names` has the targets that are offered."""
    shares = given.astype(float)
    sums = shares.sum(axis=1, keepdims=True)
    is_withheld = np.array([target not in names for target in targets])
    offered = ", ".join(f"{number} ({name})" for number, name in names.items())
    for is_wrong, rule in (
        (~(shares >= 0), "each must be from 0 to 1"),
        (abs(sums - 1) > _SUM_SLACK, "they must add up to 1, with the local share first"),
        ((shares > 0) & is_withheld, f"the targets offered are {offered}"),
        ((shares > 0) & (shares < sums) & np.equal(targets, DROP), "a task is given up whole or not at all"),
    ):
        if is_wrong.any():
            raise InputError(f"{lead} the fractions {shares[is_wrong.any(axis=1)][0].tolist()}: {rule}")
    return shares / sums
