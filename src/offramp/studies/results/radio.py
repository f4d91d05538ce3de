"""The radio that a result assumed, in words and as JSON."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from offramp.vehicular.planning.positions import traffic_sample, uplink_rates_bps
from offramp.vehicular.scenario.groups import Origin
from offramp.vehicular.scenario.technologies import PAPERS_RADIO
from offramp.vehicular.system.system import System

SAMPLED_POSITIONS = 1_000


class Radio(NamedTuple):
    """What a system's radio is, and the rate that it gives."""

    technology: str | None  # None where a fixed rate replaces it
    median_uplink_mbps: float | None  # of a lone upload, over the traffic that is reached; None if none is
    latency_s: float
    buildings: int
    has_map: bool
    description: str
    advice: str

    @classmethod
    def of(cls, system: System) -> "Radio":
        radio, place = system.scenario.radio, system.surroundings
        sample = traffic_sample(system, SAMPLED_POSITIONS, is_regular=True)
        rates_bps = uplink_rates_bps(system, sample["x_m"].to_numpy(), sample["y_m"].to_numpy())
        return cls(
            None if radio.link_mbps else radio.technology,
            float(np.median(rates_bps[rates_bps > 0])) / 1e6 if rates_bps.any() else None,
            radio.latency_s,
            place.buildings.count if place.buildings else 0,
            place.map is not None,
            _described(system),
            _advice(system),
        )

    def to_json(self) -> dict[str, Any]:
        names = "technology", "median_uplink_mbps", "latency_s", "buildings"
        return {name: getattr(self, name) for name in names} | {"map": self.has_map}


def radio_note(radios: Sequence[Radio]) -> str:
    """One sentence for each distinct radio, with the span of its median rates; then any advice."""
    medians: dict[str, list[float | None]] = {}
    for radio in radios:
        medians.setdefault(radio.description, []).append(radio.median_uplink_mbps)
    sentences = [f"Radio: {description}; {_rates(own)}." for description, own in medians.items()]
    return " ".join([*sentences, *dict.fromkeys(radio.advice for radio in radios if radio.advice)])


def _rates(medians_mbps: Sequence[float | None]) -> str:
    if not (known := [median for median in medians_mbps if median is not None]):
        return "no RSU reaches the traffic"
    ends = dict.fromkeys(f"{float(f'{end:.3g}'):,g}" for end in (min(known), max(known)))
    return f"a lone upload's median rate is {' to '.join(ends)} Mbit/s"


def _described(system: System) -> str:
    scenario = system.scenario
    if scenario.radio.link_mbps:
        sidelink = f", and {scenario.technology.title} between vehicles" if scenario.offload.peers else ""
        return f"a fixed rate{sidelink}"
    own = [key for key in ("radio.efficiency", "radio.max_bit_per_hz") if key in scenario.given()]
    changed = f" with your {' and '.join(own)}" if own else ""
    return (
        f"{scenario.technology.title}{changed}, with {system.surroundings.summary or 'no buildings or map'}"
    )


def _advice(system: System) -> str:
    """Advice on choosing the radio, at a real place where the user did not."""
    scenario = system.scenario
    if system.traffic is None or scenario.radio.link_mbps:
        return ""
    if "radio.technology" not in scenario.given():
        return f'radio.technology chooses another, such as "{PAPERS_RADIO}" for the results of Offramp 0.2.'
    if scenario.origin_of("radio.technology") is Origin.PRESET:
        return (
            "That radio has no ceiling or latency; the scenario is built in, or states an older format. "
            'For a real place, set radio.technology to "nr", "lte" or "802.11p".'
        )
    return ""
