"""An environment's actions: their space, and how each becomes a row of numbers for compiled code."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from offramp.errors import InputError, tell
from offramp.vehicular.deciding.network import POWER_SPAN_DB
from offramp.vehicular.environments.masks import MaskedBox, MaskedDict, MaskedMultiDiscrete
from offramp.vehicular.episodes.actions import target_names
from offramp.vehicular.episodes.answers import as_one_target, checked_shares
from offramp.vehicular.episodes.moves import Move, offered_moves
from offramp.vehicular.episodes.user_code import as_array
from offramp.vehicular.system.system import System

FORMS = ("exact", "discrete", "box")
_KEYS = {"fraction": "offload.split", "power_dbm": "offload.power"}
_RESOURCES = {"cpu_ghz": "offload.frequency", "share": "offload.share"}  # for which 0 is the usual
_KEYS |= _RESOURCES
MOST_SHARE = 100.0
_NUMBERS = frozenset((int, float, bool, np.int64, np.int32, np.float32, np.float64))


class Actions:
    """An environment's actions, as rows: a choice among the `moves` or a score for each, then the `reals`.

    Where a task can be spread over several targets, it goes on at `spread_column` with whether this one is,
    and then with the share of each choice but the local one.
    """

    def __init__(self, system: System, form: str) -> None:
        if form not in FORMS:
            raise InputError(f"actions={form!r}: must be one of {', '.join(map(repr, FORMS))}")
        offload, self._names = system.scenario.offload, target_names(system.physics[0])
        self.has_scores = form == "box"
        self.moves = offered_moves(system) if form == "discrete" else list(map(Move, self._names))
        powers_dbm, most_hz = system.fleet.equipment["tx_power_dbm"], system.fleet.equipment["cpu_hz"].max()
        spans = {
            "fraction": (0.0, 1.0),
            "power_dbm": (float(powers_dbm.min()) - POWER_SPAN_DB, float(powers_dbm.max())),
            "cpu_ghz": (0.0, float(most_hz) / 1e9),
            "share": (0.0, MOST_SHARE),
        }
        self._offered = [name for name in spans if getattr(offload, _KEYS[name].partition(".")[2])]
        self.reals = [] if form == "discrete" else self._offered
        if unused := [key for name, key in _RESOURCES.items() if name in self._offered and not self.reals]:
            tell(f"actions='discrete' makes no use of {' or '.join(unused)}: use 'exact' or 'box'")
        self._spans = {"target": (0, len(self.moves) - 1)} | {name: spans[name] for name in self.reals}
        self._columns = {name: column for column, name in enumerate(self._spans)}
        scores = [(-1.0, 1.0)] * (len(self.moves) + len(self.reals))
        bounds = scores if self.has_scores else list(self._spans.values())
        self.real_columns = dict(zip(self.reals[::-1], range(len(bounds))[::-1], strict=False))
        self._takes_fractions = form == "exact" and offload.split
        self.spread_column = len(bounds) if self._takes_fractions and len(self.moves) > 2 else 0
        low, high = np.array(bounds + [(0.0, 1.0)] * len(self.moves) * bool(self.spread_column), float).T
        # A bound may have been through float32.
        self.low, self.high = np.minimum(low, np.float32(low)), np.maximum(high, np.float32(high))
        self._left_out = [0.0 if name in _RESOURCES else spans[name][1] for name in self.reals]
        self._left_out += [0.0] * (len(low) - len(bounds))
        self.is_number = len(low) == 1

    def space(self, copies: int | None = None) -> spaces.Space[Any]:
        """A new space, with random numbers of its own, of one action or of one for each of some `copies`."""
        shape, count, spans = () if copies is None else (copies,), len(self.moves), self._spans
        if self.has_scores:
            return MaskedBox(-1, 1, (*shape, len(self.low)), np.float32)
        choice = MaskedMultiDiscrete(np.full(shape, count)) if shape else spaces.Discrete(count)
        reals = {name: spaces.Box(spans[name][0], spans[name][1], shape, np.float32) for name in self.reals}
        return MaskedDict([("target", choice), *reals.items()]) if reals else choice

    def write(self, action: Any, cells: Any, row: int) -> None:
        """Write one action into a flat memoryview of rows. Compiled code checks the values."""
        first, kind = row * len(self.low), type(action)
        if self.is_number and kind in _NUMBERS:
            cells[first] = action
            return
        if kind is dict and not self.has_scores and action.keys() == self._columns.keys():
            try:
                for name, column in self._columns.items():
                    cells[first + column] = action[name]
                if self.spread_column:
                    cells[first + self.spread_column] = 0
                return
            except TypeError:
                pass
        self.write_all(action, np.asarray(cells)[first : first + len(self.low)])

    def write_all(self, actions: Any, rows: NDArray[np.float64]) -> None:
        """Write an action in each row. Left out, a fraction or power is the most, and all else the usual."""
        if self.has_scores:
            rows[:] = self._numbers(actions, "action", rows.shape)
            return
        if not self.is_number:
            rows[..., 1:] = self._left_out
        parts = actions if isinstance(actions, Mapping) else {"target": actions}
        if "fractions" in parts:
            parts = self._without_fractions(parts, rows)
        if "target" not in parts:
            raise InputError(f"the action {actions!r} is not in {self.space()}: it has no 'target'")
        for name, values in parts.items():
            if name not in self._columns:
                cause = f"needs {_KEYS[name]} = true" if name in _KEYS else "is no part of an action"
                cause = "needs actions='exact'" if name in self._offered else cause
                raise InputError(f"the action is not in {self.space()}: {name!r} {cause}")
            what = "action" if name == "target" else name
            rows[..., self._columns[name]] = self._numbers(values, what, rows.shape[:-1])

    def _without_fractions(self, parts: Mapping[str, Any], rows: NDArray[np.float64]) -> dict[str, Any]:
        """Write the shares, and put their largest target and their sum in their place."""
        if not self._takes_fractions:
            need = "actions='exact'" if "fraction" in self._offered else "offload.split = true"
            raise InputError(f"the action is not in {self.space()}: 'fractions' needs {need}")
        if replaced := [name for name in ("target", "fraction") if name in parts]:
            raise InputError(f"the action has both 'fractions' and {replaced[0]!r}, which it replaces")
        given, shape = as_array(parts["fractions"]), (*rows.shape[:-1], len(self.moves))
        if given.shape not in (shape, shape[-1:]) or given.dtype.kind not in "biuf":
            raise InputError(
                f"the action's fractions must be numbers in the mask's shape, {shape}, with one for each of: "
                + ", ".join(self._names.values())
            )
        given = np.broadcast_to(given, shape).reshape(-1, shape[-1])
        shares = checked_shares("the action has", given, list(self._names), self._names)
        choice, fraction, is_spread = as_one_target(shares)
        if self.spread_column:
            rows[..., self.spread_column :] = np.column_stack([is_spread, shares[:, 1:]]).reshape(shape)
        others = {name: values for name, values in parts.items() if name != "fractions"}
        return {"target": choice.reshape(shape[:-1]), "fraction": fraction.reshape(shape[:-1])} | others

    def refusal(self, value: float, column: int, whose: str = "") -> InputError:
        """The error for a number that is out of bounds, or a choice that is not whole."""
        name = "number" if self.has_scores else "action" if column == 0 else self.reals[column - 1]
        cause = f"it must be from {self.low[column]:g} to {self.high[column]:g}"
        if name == "action" and len(self.moves) == len(self._names):
            choices = ", ".join(f"{choice} ({name})" for choice, name in enumerate(self._names.values()))
            cause = f"the choices are {choices}; cloud.offered and the offload keys give more"
        return InputError(f"the {name} {value:g}{whose} is not in {self.space()}: {cause}")

    def _numbers(self, given: Any, what: str, shape: tuple[int, ...]) -> NDArray[Any]:
        values = as_array(given)
        if values.dtype.kind not in "biuf" and not all(isinstance(value, Real) for value in values.flat):
            raise InputError(f"the {what} {given!r} is not in {self.space()}: it must be made of numbers")
        if values.shape == shape or (what in _KEYS and values.shape == ()):
            return values
        if values.shape != (*shape, 1):
            raise InputError(
                f"the {what} is not in {self.space()}: its shape is {values.shape}, and must be {shape}"
            )
        return values[..., 0]
