"""Values that were probably typed in another unit than their key's."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from offramp.errors import InputError, tell
from offramp.readers import limits
from offramp.vehicular.scenario.keys import Scenario


class Unit(NamedTuple):
    """A value between the two bounds may be meant, as a way to say that a step takes no time."""

    meaning: str
    doubted_above: float
    refused_above: float = math.inf


# By how the keys' names end.
UNITS = {
    "cpu_ghz": Unit("in GHz, so 5e9 cycles a second is 5", 1e3, limits.CPU_GHZ),
    "carrier_ghz": Unit("in GHz, so 5,900 MHz is 5.9", 1e3, 1e3),
    "bandwidth_mhz": Unit("in MHz, so 20e6 Hz is 20", 1e4, limits.BANDWIDTH_MHZ),
    "size_mb": Unit("in megabytes, so 8e6 bits is 1", 1e4, limits.TASK_MB),
    "_mbps": Unit("in Mbit/s, so 1e8 bits a second is 100", 4e5),
    "latency_s": Unit("in seconds, so 20 ms is 0.02", 4),
    "kappa": Unit("in joules a cycle per Hz², so with speeds in GHz 1e-9 is 1e-27", 1e-20, 1e-15),
}
LOWEST_TOTAL_NOISE_DBM = -150  # thermal noise over 250 Hz
LOUDEST_DENSITY_DBM_HZ = -130


def check_magnitudes(scenarios: Sequence[Scenario]) -> None:
    """Refuse what no system has, and name what few have. Format 1 had no limits, so its files open."""
    doubts = {}
    for scenario in scenarios:
        for key, value, unit in _amounts(scenario):
            if value > unit.refused_above and key not in scenario.stored_keys:
                limit = f"is past the limit of {unit.refused_above:g}"
                raise InputError(f"{key} = {value:g} {limit}: the key is {unit.meaning}")
            if value > unit.doubted_above:
                doubts[key] = f"{key} = {value:g} is used as written, but the key is {unit.meaning}"
    for doubt in doubts.values():
        tell(doubt)
    _check_noise(scenarios)


def _amounts(scenario: Scenario) -> Iterator[tuple[str, float, Unit]]:
    """The given keys that have a unit to check, with the upper end of any range."""
    given = scenario.given()
    for kind in given.pop("tasks.classes", ()):
        given |= {f"tasks.classes.{kind['name']}.{key}": value for key, value in kind.items()}
    for key, value in given.items():
        for ending, unit in UNITS.items():
            if key.endswith(ending):
                yield key, max(value) if isinstance(value, tuple) else value, unit


def _check_noise(scenarios: Sequence[Scenario]) -> None:
    if any((scenario.radio.noise_dbm_hz or -math.inf) > LOUDEST_DENSITY_DBM_HZ for scenario in scenarios):
        tell("radio.noise_dbm_hz is far above thermal noise, −174: a total goes in radio.noise_dbm")
    for scenario in scenarios:
        if (total := scenario.radio.noise_dbm) is not None and total < LOWEST_TOTAL_NOISE_DBM:
            doubt = f"radio.noise_dbm = {total:g} is a total over the band, and far below thermal noise"
            advice = "a density in dBm/Hz goes in radio.noise_dbm_hz"
            if "radio.noise_dbm" not in scenario.stored_keys:
                raise InputError(f"{doubt}: {advice}")
            return tell(f"the scenario file's {doubt}. It is used as written, but {advice}")
    return None
