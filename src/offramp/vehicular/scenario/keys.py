"""A scenario's keys. The defaults are the built-in `highway`."""

from collections.abc import Collection
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from offramp.engine.disciplines import DISCIPLINES
from offramp.readers.limits import SITE_ROWS
from offramp.vehicular.scenario.values import (
    ColumnNames,
    Dbm,
    DbmSpan,
    Deadline,
    NonNegative,
    Number,
    PathLossName,
    Positive,
    Source,
    Span,
    SpeedSpan,
)

FORMAT_VERSION = 2
MAX_VEHICLES = 1_000_000
MAX_CHOICES = 32  # of RSUs, and of peers
MAX_CLASSES = 100
FILE_KEYS = ("traffic.trace", "traffic.points", "traffic.network", "rsu.sites", "tasks.file")


class KeyGroup(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class TrafficKeys(KeyGroup):
    road: Literal["highway", "grid"] = "highway"
    vehicles: Annotated[int, Field(ge=1, le=MAX_VEHICLES), Number] = 30
    speed_mps: SpeedSpan | None = None
    speed_limit_mps: Positive = 33.3
    jam_vehicles: Positive = 80
    zones: Annotated[int, Field(ge=1, le=SITE_ROWS), Number] = 4
    zone_m: Positive = 500
    blocks: Annotated[int, Field(ge=1, le=100), Number] = 3
    trace: Source = None
    points: Source = None
    columns: ColumnNames | None = None
    fraction: Annotated[float, Field(gt=0, le=1), Number] = 1
    coordinates: Literal["metres", "degrees"] | None = None
    network: Source = None
    start_s: NonNegative = 0

    @property
    def source(self) -> Source:
        """The trace or the points; None on a built-in road."""
        return self.points if self.trace is None else self.trace


class VehicleKeys(KeyGroup):
    cpu_ghz: Span = (0.1, 1.0)
    tx_power_dbm: DbmSpan = (24, 24)
    kappa: NonNegative = 5e-27


class RsuKeys(KeyGroup):
    count: Annotated[int, Field(ge=1, le=SITE_ROWS), Number] | None = None
    spacing_m: Positive = 500
    sites: Source = None
    columns: ColumnNames | None = None
    range_m: Positive = 250
    cpu_ghz: Span = (5, 5)
    cores: Annotated[int, Field(ge=1, le=10_000), Number] = 1
    bandwidth_mhz: Positive = 20
    tx_power_dbm: Dbm = 30
    height_m: NonNegative = 25
    handover: bool = False
    backhaul_mbps: Positive = 1000
    backhaul_latency_s: NonNegative = 0.002


class RadioKeys(KeyGroup):
    path_loss: PathLossName = "36.885"
    loss_at_1m_db: Annotated[float, Field(ge=-100, le=300), Number] | None = None
    exponent: Annotated[float, Field(ge=0, le=10), Number] | None = None
    shadowing_db: Annotated[float, Field(ge=0, le=50), Number] | None = None
    fading: Literal["none", "rayleigh", "rician"] = "none"
    rician_k_db: Annotated[float, Field(ge=-30, le=60), Number] = 9
    noise_dbm_hz: Dbm | None = None
    noise_dbm: Dbm | None = None
    channels: Annotated[int, Field(ge=1, le=SITE_ROWS), Number] = 3
    carrier_ghz: Positive = 5.9
    whole_band: bool = False
    link_mbps: Span | None = None


class V2vKeys(KeyGroup):
    range_m: Positive = 100
    bandwidth_mhz: Positive = 10
    path_loss: Literal["37.885-highway", "37.885-urban", "37.885-urban-nlos"] | None = None


class OffloadKeys(KeyGroup):
    rsus: Annotated[int, Field(ge=1, le=MAX_CHOICES), Number] = 1
    peers: Annotated[int, Field(ge=0, le=MAX_CHOICES), Number] = 0
    split: bool = False
    power: bool = False
    drop: bool = False


class ClassKeys(KeyGroup):
    """What it leaves out of the last three comes from `tasks`."""

    name: Annotated[str, Field(min_length=1, coerce_numbers_to_str=True)]
    weight: NonNegative = 1
    rate_hz: Span | None = None
    period_s: Annotated[float, Field(ge=1e-6, le=1e15), Number] | None = None
    size_mb: Span | None = None
    cycles_per_bit: Span | None = None
    deadline_s: Deadline | None = None


class TasksKeys(KeyGroup):
    rate_hz: Span = (0.8, 0.8)
    size_mb: Span = (0.1, 5)
    cycles_per_bit: Span = (10, 40)
    deadline_s: Deadline = (1, 3)
    classes: Annotated[tuple[ClassKeys, ...], Field(min_length=1, max_length=MAX_CLASSES)] | None = None
    result_ratio: NonNegative = 0.05
    file: Source = None
    columns: ColumnNames | None = None

    @model_validator(mode="after")
    def _classes_say_how_tasks_arise(self) -> Self:
        names = [kind.name for kind in self.classes or ()]
        for kind in self.classes or ():
            if names.count(kind.name) > 1:
                raise ValueError(f"two classes are named {kind.name!r}")
            if self.file is None and (kind.rate_hz is None) == (kind.period_s is None):
                raise ValueError(f"the class {kind.name!r} needs either rate_hz or period_s")
            if self.file is not None and (idle := sorted(kind.model_fields_set - {"name", "weight"})):
                raise ValueError(f"{idle[0]} of the class {kind.name!r} has no effect beside tasks.file")
        return self


class CloudKeys(KeyGroup):
    offered: bool = False
    cpu_ghz: Positive = 10
    backhaul_mbps: Positive = 100
    latency_s: NonNegative = 0.1


class CostKeys(KeyGroup):
    delay: NonNegative = 0.6
    energy: NonNegative = 0.4
    loss: NonNegative = 2


class LimitsKeys(KeyGroup):
    energy_j: Positive | None = None
    loss_rate: Annotated[float, Field(ge=0, le=1), Number] | None = None


def _an_allocator(name: str) -> str:
    if name not in DISCIPLINES:
        raise ValueError(f"must be one of {', '.join(DISCIPLINES)}")
    return name


class Scenario(KeyGroup):
    format: Annotated[int, Field(ge=1), Number] = FORMAT_VERSION
    duration_s: Positive | None = None
    decisions: Literal["on-arrival", "slotted"] = "on-arrival"
    slot_s: Annotated[float, Field(ge=1e-6, le=3600), Number] = 0.1
    warmup_s: NonNegative = 0
    allocator: Annotated[str, AfterValidator(_an_allocator)] = "sqp"
    traffic: TrafficKeys = TrafficKeys()
    vehicle: VehicleKeys = VehicleKeys()
    rsu: RsuKeys = RsuKeys()
    radio: RadioKeys = RadioKeys()
    v2v: V2vKeys = V2vKeys()
    offload: OffloadKeys = OffloadKeys()
    tasks: TasksKeys = TasksKeys()
    cloud: CloudKeys = CloudKeys()
    cost: CostKeys = CostKeys()
    limits: LimitsKeys = LimitsKeys()
    # Not a key: those that a format-1 file gave. That format let some keys have no effect.
    stored_keys: frozenset[str] = frozenset()

    def given(self) -> dict[str, Any]:
        """The dotted keys that were set, with their values."""
        return self._dotted(with_defaults=False)

    def values(self) -> dict[str, Any]:
        """Every dotted key that has a value, defaults included."""
        return self._dotted(with_defaults=True)

    def without(self, keys: Collection[str]) -> Self:
        """As if these keys had not been given."""
        if not keys:
            return self
        kept = {key: value for key, value in self.given().items() if key not in keys}
        return self.of(kept | {"stored_keys": self.stored_keys})

    @classmethod
    def valid_keys(cls) -> list[str]:
        return [key for keys in _KEYS.values() for key in keys.values()]

    @classmethod
    def of(cls, keys: dict[str, Any]) -> Self:
        nested: dict[str, Any] = {}
        for key, value in keys.items():
            section, _, name = key.rpartition(".")
            if value is not None:
                (nested.setdefault(section, {}) if section else nested)[name] = value
        return cls.model_validate(nested)

    def _dotted(self, *, with_defaults: bool) -> dict[str, Any]:
        dotted = {}
        for section, keys in _KEYS.items():
            group = getattr(self, section) if section else self
            wanted = keys if with_defaults else group.model_fields_set
            for name, key in keys.items():
                if name in wanted and (value := getattr(group, name)) is not None:
                    dotted[key] = _plain(name, value)
        return dotted


_SECTIONS = {name: type(part) for name, part in Scenario() if isinstance(part, KeyGroup)}
# By section, each field's dotted key.
_KEYS = {"": {name: name for name in Scenario.model_fields if name not in (*_SECTIONS, "stored_keys")}} | {
    section: {name: f"{section}.{name}" for name in group.model_fields}
    for section, group in _SECTIONS.items()
}


def _plain(name: str, value: Any) -> Any:
    """As it would be typed: a constant is one number, and a class a mapping."""
    if not isinstance(value, tuple):
        return value
    if name != "classes":
        is_constant = len(value) == 2 and isinstance(value[0], int | float) and value[0] == value[1]
        return value[0] if is_constant else value
    return [
        {key: _plain(key, own) for key, own in kind if key in kind.model_fields_set and own is not None}
        for kind in value
    ]
