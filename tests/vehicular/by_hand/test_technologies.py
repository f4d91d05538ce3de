"""Each technology against its sources, which docs/models/radio.md names."""

import math

import numpy as np
import polars as pl
import pytest

from offramp.errors import InputError
from offramp.vehicular.scenario.named import NAMES
from offramp.vehicular.scenario.parsing import load_scenario
from offramp.vehicular.system.building import build_system
from tests.vehicular.cases import always, fates, parked, tasks

# For each mode of 802.11p: its bits in a symbol of 8 µs, and the SINR in dB that u-blox's receiver needs.
WAVE_MODES = [(24, 4.1), (36, 5.6), (48, 6.5), (72, 9), (96, 11.7), (144, 15.5), (192, 19.9), (216, 22)]
MEGABYTE = tasks((0, "a", 1, 1e-3, 90))
BAND_MHZ, NOISE_DBM = 10, -100


def task_at(technology, sinr_db, result_ratio=0, **keys):
    """One megabyte from 100 m, with that SINR both ways."""
    law = {
        "radio__loss_at_1m_db": 20 - NOISE_DBM - sinr_db,
        "radio__exponent": 0,
        "radio__noise_dbm": NOISE_DBM,
    }
    ends = {"vehicle__tx_power_dbm": 20, "rsu__tx_power_dbm": 20, "rsu__bandwidth_mhz": BAND_MHZ}
    ends |= {"radio__rsu_antenna_dbi": 0, "radio__vehicle_antenna_dbi": 0}
    keys = {
        "radio__technology": technology,
        "radio__latency_s": 0,
        "tasks__result_ratio": result_ratio,
    } | keys
    return fates("edge", parked(a=100), MEGABYTE, **law, **ends, **keys)[0]


def bit_per_hz(seconds):
    return 8 / BAND_MHZ / seconds


@pytest.mark.parametrize(
    ("technology", "sinr_db", "up", "down"),
    [
        ("nr", -9.9, 0.0562, 0.0843),
        ("nr", 10, 1.384, 2.076),
        ("nr", 22, 2.927, 4.390),
        ("nr", 45, 2.927, 5.980),
        ("lte", 10, 1.384, 2.076),
        ("lte", 45, 2.0, 4.4),
    ],
)
def test_cellular_rates_are_3gpps_attenuated_bound(technology, sinr_db, up, down):
    upload_s, both_s = (task_at(technology, sinr_db, ratio)["delay_s"] for ratio in (0, 1))
    assert (bit_per_hz(upload_s), bit_per_hz(both_s - upload_s)) == pytest.approx((up, down), rel=2e-3)


@pytest.mark.parametrize(("bits_per_symbol", "sinr_db"), WAVE_MODES)
def test_802_11p_carries_what_acknowledged_frames_do(bits_per_symbol, sinr_db):
    """The curve is smooth, and so is above the two BPSK modes, which a faster one follows closely."""
    frame_us = 40 + 8 * math.ceil((12_000 + 22) / bits_per_symbol)
    waits_us = 110 + 13 * 15 / 2 + 32 + 64  # AIFS, the mean backoff, SIFS and the acknowledgement
    delivered = 12_000 / (frame_us + waits_us) / BAND_MHZ
    simulated = bit_per_hz(task_at("802.11p", sinr_db + 1e-6)["delay_s"])
    assert simulated == pytest.approx(delivered, rel=0.09, abs=0.12 if bits_per_symbol < 48 else 0)


@pytest.mark.parametrize(("technology", "least_db"), [("nr", -10), ("lte", -10), ("802.11p", 4.1)])
def test_nothing_gets_through_below_the_least_sinr(technology, least_db):
    assert task_at(technology, least_db + 0.1)["outcome"] == "done"
    assert task_at(technology, least_db - 0.1)["outcome"] != "done"


def test_the_uplinks_own_keys_leave_the_downlink_alone():
    keys = {"radio__efficiency": 0.75, "radio__max_bit_per_hz": 5}
    assert bit_per_hz(task_at("nr", 10, **keys)["delay_s"]) == pytest.approx(0.75 * math.log2(11))
    assert task_at("nr", 45, 1, **keys)["delay_s"] == pytest.approx(0.8 / 5 + 0.8 / 5.98)


@pytest.mark.parametrize(
    ("technology", "target", "apart_m", "budget_db", "loss_db", "band_mhz", "efficiency"),
    [
        ("nr", 1, 600, 23 + 3 + 8 - 5, 13.54 + 39.08 * math.log10(600.46) + 20 * math.log10(3.5), 20, 0.4),
        ("lte", 1, 900, 23 + 3 + 8 - 5, 128.1 + 37.6 * math.log10(0.90031), 20, 0.4),
        (
            "802.11p",
            1,
            400,
            23 + 3 + 3 - 9,
            32.4 + 25 * math.log10(400.015) + 20 * math.log10(5.9),
            10,
            0.21,
        ),
        ("nr", 4, 900, 23 + 3 + 3 - 9, 32.4 + 20 * math.log10(900 * 5.9), 10, 0.4),
    ],
)
def test_the_link_budget_of_the_defaults(
    technology, target, apart_m, budget_db, loss_db, band_mhz, efficiency
):
    keys = {
        "radio__technology": technology,
        "rsu__range_m": 5000,
        "tasks__result_ratio": 0,
        "vehicle__kappa": 0,
    }
    keys |= {"offload__peers": 1, "v2v__range_m": 1000}
    (row,) = fates(always(target), parked(a=apart_m, b=0), MEGABYTE, **keys)
    sinr_db = budget_db - loss_db + 174 - 10 * math.log10(band_mhz * 1e6)
    seconds = 8 / (band_mhz * efficiency * math.log2(1 + 10 ** (sinr_db / 10)))
    assert row["energy_j"] == pytest.approx(10**-0.7 * seconds, rel=1e-3)


@pytest.mark.parametrize(("technology", "slowing"), [("802.11p", 2), ("lte", 1)])
def test_only_under_802_11p_does_a_download_slow_an_upload(technology, slowing):
    keys = {"radio__technology": technology, "tasks__result_ratio": 1}
    alone = fates("edge", parked(a=20, b=20), tasks((5, "b", 0.1, 1e-3, 90)), **keys)[0]
    both = fates("edge", parked(a=20, b=20), tasks((0, "a", 7.5, 1e-3, 90), (5, "b", 0.1, 1e-3, 90)), **keys)
    assert both[1]["delay_s"] == pytest.approx(slowing * alone["delay_s"], rel=0.01)


def ping_s(technology):
    keys = {"radio__technology": technology, "tasks__result_ratio": 1}
    return fates("edge", parked(a=100), tasks((0, "a", 1e-4, 1, 1)), **keys)[0]["delay_s"]


def test_a_round_trip_takes_the_latency_twice():
    assert list(map(ping_s, ("nr", "lte", "802.11p"))) == pytest.approx([0.016, 0.024, 0.0006], abs=1e-4)


def test_the_round_trip_is_that_of_a_drive_which_did_not_set_it(shared_data):
    measured_ms = np.loadtxt(shared_data / "drive" / "urban_n78_v30_run02.txt", skiprows=1, usecols=2)
    assert 1000 * ping_s("nr") == pytest.approx(measured_ms.mean(), rel=0.05)
    assert 1000 * ping_s("nr") == pytest.approx(np.median(measured_ms), rel=0.1)


def test_only_a_real_place_gets_a_real_radio_unasked():
    points = {"traffic.points": pl.DataFrame({"x_m": [0], "y_m": 0})}
    assert {load_scenario(name).radio.technology for name in NAMES if name != "streets"} == {"shannon"}
    assert (
        load_scenario(changes=points).radio.technology == load_scenario(parked(a=0)).radio.technology == "nr"
    )
    assert load_scenario("rush-hour", points).radio.technology == "shannon"


def test_a_fixed_rate_replaces_the_whole_radio():
    keys = {"radio__link_mbps": 8, "radio__technology": None, "tasks__result_ratio": 1}
    assert fates("edge", parked(a=100), MEGABYTE, **keys)[0]["delay_s"] == pytest.approx(2)
    with pytest.raises(InputError, match=r"radio\.technology has no effect"):
        build_system(load_scenario(changes={"radio.link_mbps": 8, "radio.technology": "lte"}))
