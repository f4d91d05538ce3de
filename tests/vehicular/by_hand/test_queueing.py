"""At the default slot, with negligible transfers and no deadlines."""

import math

import numpy as np
import polars as pl
import pytest

import offramp

pytestmark = pytest.mark.usefixtures("quick_bound")

# Work is uniform from 1e8 to 9e8 cycles, at load 0.5.
KEYS = {
    "duration_s": 20_000, "allocator": "equal", "rsu.count": 1, "rsu.range_m": 1000,
    "rsu.cpu_ghz": 1, "vehicle.cpu_ghz": 1, "radio.shadowing_db": 0, "tasks.size_mb": 1 / 8e6,
    "tasks.cycles_per_bit": [1e8, 9e8], "tasks.deadline_s": "none",
}  # fmt: skip
MEAN_S, MEAN_SQUARE_S2 = 0.5, 0.5**2 + 0.8**2 / 12


def mean_delay_s(policy, vehicles):
    keys = KEYS | {"traffic.vehicles": vehicles, "tasks.rate_hz": 1 / vehicles}
    row = offramp.compare(policies=[policy], seeds=3, set=keys, jobs=1).summary.row(0, named=True)
    assert row["loss_rate"] == 0
    return row["delay_s"]


def test_a_vehicle_is_an_m_g_1_queue():
    pollaczek_khinchine_s = MEAN_S + MEAN_SQUARE_S2 / (2 * (1 - MEAN_S))
    assert mean_delay_s("local", vehicles=1) == pytest.approx(pollaczek_khinchine_s, rel=0.03)


def test_an_rsu_with_equal_shares_is_processor_sharing():
    assert mean_delay_s("edge", vehicles=4) == pytest.approx(MEAN_S / (1 - MEAN_S), rel=0.03)


@pytest.mark.parametrize("allocator", ["equal", "fifo"])
def test_an_rsus_cores_follow_erlang_c(allocator):
    """Three of four cores are busy on average. Erlang's work is exponential, so it comes from a file."""
    random, count = np.random.default_rng(0), 200_000
    table = pl.DataFrame({"time_s": random.exponential(1 / 30, count).cumsum()}).with_columns(
        vehicle=pl.lit("a"), size_mb=1 / 8e6, cycles=random.exponential(1e8, count), deadline_s=math.inf
    )
    keys = {"tasks.file": table, "rsu.count": 1, "rsu.cpu_ghz": 1, "rsu.cores": 4, "allocator": allocator}
    busy = 3**4 / math.factorial(4) / (1 - 3 / 4)
    waits = busy / (busy + sum(3**k / math.factorial(k) for k in range(4)))
    delay_s = offramp.compare(policies=["edge"], seeds=1, set=keys, jobs=1).summary["delay_s"][0]
    assert delay_s == pytest.approx(0.1 * (1 + waits), rel=0.03)
