"""Each vehicle's kind and equipment, as the simulation reads them."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from offramp.errors import InputError, tell
from offramp.readers.own_columns import TYPE
from offramp.readers.source import name_of
from offramp.structs.layout import NONE, records
from offramp.vehicular.scenario.keys import KindKeys, Scenario
from offramp.vehicular.world.fleet import AS_THE_ALLOCATOR, CLOSED_FORM, FULL_SPEED, Equipment

FREQUENCIES = {None: AS_THE_ALLOCATOR, "cheapest": CLOSED_FORM, "highest": FULL_SPEED}
RATE_COLUMNS = ("rate_hz", "users")
# For each key of `vehicle`, its field of Equipment, and the way there.
_FIELDS: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "cpu_ghz": ("cpu_hz", lambda ghz: np.multiply(ghz, 1e9)),
    "battery_j": ("battery_j", lambda joules: joules or math.inf),
    "frequency": ("frequency", FREQUENCIES.get),
    **{name: (name, np.asarray) for name in ("tx_power_dbm", "kappa", "harvest_w", "idle_w", "cores")},
}
_ALL_CLASSES = np.iinfo(np.uint64).max
_GOLDEN = (math.sqrt(5) - 1) / 2


class FleetTable(NamedTuple):
    equipment: Any  # Equipment records
    rows: NDArray[np.int32]  # each vehicle's among those
    users: NDArray[np.float64]  # how many each vehicle stands for, as a point may for a town

    def fields(self) -> dict[str, Any]:
        """The fleet's fields of the state."""
        factors = self.equipment["rate_factor"][self.rows]
        is_weighted = bool((factors != 1).any())
        is_choosy = (self.equipment["classes"] != _ALL_CLASSES).any() or self.equipment["has_own_rate"].any()
        return {
            "equipment": self.equipment,
            "rate_sums": factors.cumsum() if is_weighted else factors[:0],
            "has_choosy_vehicles": bool(is_choosy or is_weighted),
        }

    def rates_hz(self, classes: Any) -> NDArray[np.float64]:
        """For each row of equipment and each class, the tasks that such a vehicle makes in a second."""
        equipment, periods_s = self.equipment, classes["period_s"]
        made = np.unpackbits(equipment["classes"].astype("<u8").view(np.uint8), axis=1, bitorder="little")
        rates_hz = np.where(
            equipment["has_own_rate"][:, None], classes["rate_hz"][:, 1], classes["rate_hz"].mean(axis=1)
        )
        rates_hz += (periods_s > 0) / np.where(periods_s > 0, periods_s, 1)
        return rates_hz * made[:, : len(classes)] * equipment["rate_factor"][:, None]


def fleet_table(
    scenario: Scenario, count: int, class_names: Sequence[str | None], traits: Mapping[str, Sequence[Any]]
) -> FleetTable:
    """A fleet of `count` vehicles. `traits` is what their table says of each, which overrides its kind."""
    kinds = scenario.vehicle.kinds or (KindKeys(name="usual"),)
    equipment = records(Equipment, len(kinds), kind=np.arange(len(kinds)), rate_factor=1)
    for row, kind in zip(equipment, kinds, strict=True):
        for key, (field, convert) in _FIELDS.items():
            row[field] = convert(getattr(scenario.vehicle if getattr(kind, key) is None else kind, key))
        made = [kind.classes is None or name in kind.classes for name in class_names]
        bits = np.packbits(made + [kind.classes is None] * (128 - len(made)), bitorder="little")
        row["classes"] = bits.view("<u8")
    rows = _kinds_of(kinds, traits.get(TYPE) if scenario.vehicle.kinds else None, count)
    if scenario.traffic.points is not None and traits.keys() & {*_FIELDS, *RATE_COLUMNS}:
        equipment, rows = _with_own_values(scenario, equipment[rows], traits), np.arange(count)
    energy_price = scenario.cost.energy * equipment["kappa"]
    with np.errstate(divide="ignore", invalid="ignore"):
        cheapest_hz = np.cbrt(scenario.cost.delay / (2 * energy_price))
    equipment["cheapest_hz"] = np.where(energy_price > 0, cheapest_hz, math.inf)
    users = [1 if value is None else value for value in traits.get("users", [None] * count)]
    return FleetTable(equipment, rows.astype(np.int32), np.array(users, np.float64))


def _with_own_values(scenario: Scenario, equipment: Any, traits: Mapping[str, Sequence[Any]]) -> Any:
    place = name_of(scenario.traffic.points)
    for column in RATE_COLUMNS:
        rival = "tasks.file" if scenario.tasks.file is not None else None
        if column == "rate_hz" and scenario.tasks.classes:
            rival = rival or "tasks.classes, which have their own; a column of users multiplies those"
        if column in traits and rival:
            raise InputError(f"{place}: its column of {column} has no effect beside {rival}")
    for key, values in traits.items():
        for vehicle, value in enumerate(values):
            if value is None:
                continue
            if key in _FIELDS:
                equipment[_FIELDS[key][0]][vehicle] = _FIELDS[key][1](value)
            elif key in RATE_COLUMNS:
                equipment["rate_factor"][vehicle] *= value / (
                    scenario.tasks.rate_hz[1] if key == "rate_hz" else 1
                )
                equipment["has_own_rate"][vehicle] |= key == "rate_hz"
    if "harvest_w" in traits and np.isinf(equipment["battery_j"]).all():
        raise InputError(f"{place}: its column of harvest_w has no effect without a battery")
    return equipment


def _kinds_of(kinds: Sequence[KindKeys], types: Sequence[str | None] | None, count: int) -> NDArray[np.int64]:
    """A vehicle's type picks its kind by name. The others are divided among the kinds that no type names."""
    numbers = {kind.name.casefold(): number for number, kind in enumerate(kinds)}
    rows = np.array([numbers.get((name or "").casefold(), NONE) for name in types or [None] * count])
    named, is_left = set(rows.tolist()), rows == NONE
    others = [number for number in range(len(kinds)) if number not in named]
    for kind in (kinds[number] for number in sorted(named - {NONE}) if kinds[number].share is not None):
        tell(f"the share of the kind {kind.name!r} has no effect, since the vehicles' types pick it")
    if not is_left.any():
        for number in others:
            tell(f"no vehicle has the type {kinds[number].name!r}, so that kind has no effect")
        return rows
    strangers = sorted({name or "" for name, left in zip(types or (), is_left, strict=False) if left})[::-1]
    if not others:
        raise InputError(
            f"vehicle.kinds: no kind is named for the type {strangers[0]!r}; add it, or a kind for the rest"
        )
    if strangers and strangers[0]:
        into = ", ".join(kinds[number].name for number in others)
        tell(f"vehicles of a type that names no kind, such as {strangers[0]!r}, are taken for: {into}")
    rest = max(0, 1 - sum(kind.share or 0 for kind in kinds)) / max(
        1, sum(kinds[k].share is None for k in others)
    )
    shares = (
        np.array([rest if kinds[number].share is None else kinds[number].share for number in others]) + 1e-12
    )
    rows[is_left] = np.take(others, _by_shares(shares / shares.sum(), int(is_left.sum())))
    for kind in (kinds[number] for number in others if number not in rows and kinds[number].share != 0):
        tell(f"no vehicle is of the kind {kind.name!r}, since its share comes to less than one vehicle")
    return rows


def _by_shares(shares: NDArray[np.float64], count: int) -> NDArray[np.int64]:
    """Each vehicle's kind. A kind gets its share to within a vehicle, spread evenly through the list."""
    ranks = (np.arange(count) * _GOLDEN % 1).argsort().argsort()
    return np.searchsorted((shares.cumsum()[:-1] * count).round(), ranks, side="right")
