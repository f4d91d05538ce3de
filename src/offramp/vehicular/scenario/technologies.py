"""The radio technologies, and the defaults that each sets. docs/models/radio.md has the sources."""

import math
from typing import NamedTuple

PAPERS_RADIO = "shannon"
THERMAL_NOISE_DBM_HZ = -174


class RateCurve(NamedTuple):
    """A link's rate: min(max_bit_per_hz, efficiency × log₂(1 + SINR)), and nothing below the least SINR."""

    efficiency: float
    max_bit_per_hz: float | None
    least_sinr_db: float

    @classmethod
    def between(cls, efficiency: float, least_sinr_db: float, top_sinr_db: float) -> "RateCurve":
        return cls(efficiency, round(efficiency * math.log2(1 + 10 ** (top_sinr_db / 10)), 2), least_sinr_db)


class Technology(NamedTuple):
    """A radio technology's defaults. A field that is None leaves the SQ-DDTO paper's assumption."""

    title: str
    uplink: RateCurve
    downlink: RateCurve
    sidelink: RateCurve
    latency_s: float  # of each transfer
    is_half_duplex: bool  # a site's uploads and downloads share one band
    bandwidth_mhz: float
    carrier_ghz: float
    path_loss: str
    rsu_height_m: float
    rsu_power_dbm: float
    rsu_antenna_dbi: float
    rsu_noise_figure_db: float | None
    vehicle_power_dbm: float = 23
    vehicle_antenna_dbi: float = 3
    vehicle_noise_figure_db: float | None = 9
    sidelink_carrier_ghz: float | None = 5.9


_SHANNON = RateCurve(1, None, -math.inf)
_NR_UPLINK = RateCurve.between(0.4, -10, 22)
_LTE_UPLINK = RateCurve(0.4, 2.0, -10)
# What acknowledged frames of 1,500 bytes deliver in the eight modes. test_technologies.py derives it again.
_WAVE = RateCurve(0.21, 1.52, 4.1)

_NR = Technology(
    title="5G NR",
    uplink=_NR_UPLINK,
    downlink=RateCurve.between(0.6, -10, 30),
    sidelink=_NR_UPLINK,
    latency_s=0.008,
    is_half_duplex=False,
    bandwidth_mhz=20,
    carrier_ghz=3.5,
    path_loss="38.901-uma-nlos",
    rsu_height_m=25,
    rsu_power_dbm=46,
    rsu_antenna_dbi=8,
    rsu_noise_figure_db=5,
)
TECHNOLOGIES = {
    "nr": _NR,
    "lte": _NR._replace(
        title="LTE",
        uplink=_LTE_UPLINK,
        downlink=RateCurve(0.6, 4.4, -10),
        sidelink=_LTE_UPLINK,
        latency_s=0.012,
        carrier_ghz=2,
        path_loss="36.885",
    ),
    "802.11p": Technology(
        title="802.11p",
        uplink=_WAVE,
        downlink=_WAVE,
        sidelink=_WAVE,
        latency_s=0.00025,
        is_half_duplex=True,
        bandwidth_mhz=10,
        carrier_ghz=5.9,
        path_loss="mixed",
        rsu_height_m=5,
        rsu_power_dbm=23,
        rsu_antenna_dbi=3,
        rsu_noise_figure_db=9,
    ),
    PAPERS_RADIO: Technology(
        title="Shannon's limit",
        uplink=_SHANNON,
        downlink=_SHANNON,
        sidelink=_SHANNON,
        latency_s=0,
        is_half_duplex=False,
        bandwidth_mhz=20,
        carrier_ghz=5.9,
        path_loss="36.885",
        rsu_height_m=25,
        rsu_power_dbm=30,
        rsu_antenna_dbi=0,
        rsu_noise_figure_db=None,
        vehicle_power_dbm=24,
        vehicle_antenna_dbi=0,
        vehicle_noise_figure_db=None,
        sidelink_carrier_ghz=None,
    ),
}
