"""Which keys have no effect, given the others. Nothing that the user gave is ignored in silence.

The scenario alone shows most of them. `system/building.py` adds those that its sites leave idle, and
`studies/grid/idle.py` those that the policies do; `idle_throughout` judges them all.
"""

from collections.abc import Iterator, Mapping, Sequence

from offramp.errors import InputError, tell
from offramp.vehicular.scenario.keys import Scenario

_HIGHWAY = (
    "traffic.speed_limit_mps",
    "traffic.jam_vehicles",
    "traffic.zones",
    "traffic.zone_m",
    "rsu.spacing_m",
)
_ROADS = ("traffic.road", "traffic.vehicles", "traffic.speed_mps", "traffic.blocks", *_HIGHWAY)
_TASK = ("tasks.size_mb", "tasks.cycles_per_bit", "tasks.deadline_s")
_TO_SITES = (
    *("radio.path_loss", "radio.loss_at_1m_db", "radio.exponent", "radio.channels", "radio.whole_band"),
    *("rsu.bandwidth_mhz", "rsu.tx_power_dbm", "rsu.height_m"),
)
# A key on the left makes those on the right meaningless.
REPLACES = {
    "traffic.trace": _ROADS,
    "traffic.points": (*_ROADS, "traffic.trace"),
    "traffic.speed_mps": ("traffic.speed_limit_mps", "traffic.jam_vehicles"),
    "rsu.sites": ("rsu.count", "rsu.spacing_m"),
    "radio.noise_dbm": ("radio.noise_dbm_hz",),
    "radio.exponent": ("radio.path_loss",),
    "radio.link_mbps": _TO_SITES,
    "tasks.file": ("tasks.rate_hz", *_TASK),
    "tasks.classes": ("tasks.rate_hz",),
}
# The keys on the right have no effect without one of those on the left.
NEEDS = {
    ("traffic.trace",): ("traffic.start_s",),
    ("traffic.trace", "traffic.points"): (
        *("traffic.fraction", "traffic.coordinates", "traffic.network", "traffic.columns"),
    ),
    ("rsu.sites",): ("traffic.zones", "traffic.zone_m", "rsu.columns"),
    ("radio.exponent",): ("radio.loss_at_1m_db",),
    ("radio.loss_at_1m_db",): ("radio.exponent",),
    ("tasks.file",): ("tasks.columns",),
}


def clashes(scenario: Scenario) -> dict[str, str]:
    """The keys that others rule out by being given or not, with the reason."""
    given = scenario.given()
    reasons: dict[str, str] = {}
    for needed, keys in NEEDS.items():
        if given.keys().isdisjoint(needed):
            reasons |= dict.fromkeys(keys, f"without {' or '.join(needed)}")
    for key, replaced in REPLACES.items():
        if key in given:
            reasons |= dict.fromkeys(replaced, f"beside {key}, which replaces it: remove one")
    return reasons


def idle_keys(scenario: Scenario) -> dict[str, str]:
    """The keys that the values of others leave without effect, with the reason."""
    return {key: reason for keys, reason in _idle(scenario) for key in keys}


def _idle(scenario: Scenario) -> Iterator[tuple[Sequence[str], str]]:
    radio, offload, classes = scenario.radio, scenario.offload, scenario.tasks.classes
    if scenario.traffic.road == "grid":
        yield (*_HIGHWAY, "rsu.count"), "on the grid, which has an RSU at each junction: see traffic.blocks"
    else:
        yield ["traffic.blocks"], 'unless traffic.road = "grid"'
    if not offload.peers:
        yield ("v2v.range_m", "v2v.bandwidth_mhz", "v2v.path_loss"), "unless offload.peers is at least 1"
        if radio.link_mbps:
            unused = ["radio.carrier_ghz", "radio.noise_dbm", "radio.noise_dbm_hz"]
            unused += ["offload.power"] if offload.power else []  # these three may say that there is none
            unused += ["radio.shadowing_db"] if radio.shadowing_db else []
            unused += ["radio.fading"] if radio.fading != "none" else []
            yield unused, "beside radio.link_mbps, which fixes the rate"
        elif radio.exponent is not None:
            yield ["radio.carrier_ghz"], "on a power law of your own: it is part of radio.loss_at_1m_db"
        elif radio.path_loss == "36.885":
            yield (
                ["radio.carrier_ghz"],
                'under radio.path_loss = "36.885", a macro-cell formula for 2 GHz only. The 37.885 ones '
                "follow the carrier, but are for low antennas (see rsu.height_m); radio.loss_at_1m_db and "
                "radio.exponent give any other law",
            )
    if radio.fading != "rician":
        yield ["radio.rician_k_db"], 'unless radio.fading = "rician"'
    for key in _TASK if classes else ():
        if all(getattr(kind, key.removeprefix("tasks.")) is not None for kind in classes or ()):
            yield [key], "where every class sets its own"


def in_effect(scenario: Scenario) -> dict[str, object]:
    """Every dotted key that has a value and an effect, defaults included."""
    idle = clashes(scenario) | idle_keys(scenario)
    return {key: value for key, value in scenario.values().items() if key not in idle}


def idle_throughout(scenarios: Sequence[Scenario], idle: Sequence[Mapping[str, str]]) -> dict[str, str]:
    """The keys that are `idle` in each of a study's scenarios that gives them, with a reason."""
    pairs = [(scenario.given(), own) for scenario, own in zip(scenarios, idle, strict=True)]
    effective = {key for given, own in pairs for key in given if key not in own}
    return {key: own[key] for given, own in pairs for key in given if key not in effective}


def without_idle(scenarios: Sequence[Scenario], idle: Sequence[Mapping[str, str]]) -> list[Scenario]:
    """Refuse a key that is idle throughout. One from a format-1 file is dropped."""
    reasons = idle_throughout(scenarios, idle)
    for key, reason in reasons.items():
        if any(key in scenario.given().keys() - scenario.stored_keys for scenario in scenarios):
            raise InputError(f"{key} has no effect {reason}")
    for key, reason in reasons.items():
        tell(f"the scenario file's {key} is left out, since it has no effect {reason}")
    return [scenario.without(reasons) for scenario in scenarios]
