"""A plan's simulation and its statistics, against queueing theory and closed forms."""

import math

import numpy as np
import polars as pl
import pytest
from scipy import stats

from offramp.assignment.delays.figures import delays_of
from offramp.assignment.delays.verification import Verifier
from offramp.assignment.model.factory import Factory
from offramp.assignment.model.floor import Floor
from offramp.assignment.model.queueing import most_misses_if_shared, surely_late
from offramp.assignment.model.samples import with_tail


def on_one_server(count, devices, server=None, *, seed=0, **settings):
    """A verifier and its plan. Tasks take 10 ms and send nothing, unless said otherwise."""
    usual = {
        "device": [f"d{one}" for one in range(count)],
        "data_mb": 0.0,
        "link_mbps": 8.0,
        "runtime_s": 0.01,
    }
    servers = pl.DataFrame({"server": ["s"], "speed": 1.0} | (server or {}))
    factory = Factory(pl.DataFrame(usual | {"deadline_s": 9.0} | devices), servers, **settings)
    return Verifier(Floor.of(factory), seed), np.array([[0] * count, [-1] * count])


def delays(*arguments, **settings):
    verifier, plan = on_one_server(*arguments, **settings)
    return delays_of(verifier, plan[0])


def judged(*arguments, **settings):
    verifier, plan = on_one_server(*arguments, **settings)
    return verifier.judge(plan, 0.2)


def md1_wait_within(load, wait):
    """Erlang's formula, with time in service times."""
    terms = (
        (load * (k - wait)) ** k / math.factorial(k) * math.exp(load * (wait - k))
        for k in range(int(wait) + 1)
    )
    return (1 - load) * sum(terms)


FIFO, GPU = {"scheduling": "fifo"}, {"gpus": 1, "cores": 64}


def test_first_come_is_an_md1_queue():
    found = delays(50, {"rate_hz": 1.4, "deadline_s": 0.035}, FIFO).mean()
    assert found["mean_delay_s"][0] == pytest.approx(0.01 * (1 + 0.7 / 0.6), rel=0.03)
    assert found["on_time"][0] == pytest.approx(md1_wait_within(0.7, 2.5), abs=0.012)


def test_a_gpu_with_lognormal_times_follows_pollaczek_and_khinchine():
    sigma = 0.5
    p99_s = stats.lognorm(sigma, scale=0.01 * math.exp(-(sigma**2) / 2)).ppf(0.99)
    devices = {"rate_hz": 1.0, "runtime_s": 0.0, "gpu_runtime_s": 0.02, "gpu_runtime_p99_s": 2 * p99_s}
    found = delays(50, devices, GPU | {"gpu_speed": 2.0})["mean_delay_s"].mean()
    assert found == pytest.approx(0.01 + 50 * 0.01**2 * math.exp(sigma**2) / (2 * 0.5), rel=0.03)


def test_a_percentile_and_samples_come_back_as_given():
    assert delays(1, {"period_s": 1.0, "runtime_p99_s": 0.03})["p99_delay_s"][0] == pytest.approx(
        0.03, rel=0.05
    )
    samples = pl.DataFrame({"device": "d0", "runtime_s": [0.005] * 900 + [0.055] * 100})
    found = delays(1, {"period_s": 1.0, "deadline_s": 0.05}, runtimes=samples)
    assert (found["on_time"][0], found["p99_delay_s"][0]) == pytest.approx((0.9, 0.055), rel=0.01)


@pytest.mark.parametrize("count", [5, 20, 100])
@pytest.mark.parametrize("truth", [stats.lognorm(0.4), stats.expon(1), stats.norm(1, 0.1)])
def test_the_percentile_of_few_samples_is_exceeded_about_as_seldom_as_it_says(truth, count):
    """The longest sample alone would be exceeded by one task in count + 1. A light tail errs safely."""
    draws = truth.rvs((2000, count), random_state=0)
    p99 = [np.quantile(with_tail(samples, 0.99), 0.99, method="inverted_cdf") for samples in draws]
    assert (0.005 if truth.dist.name == "expon" else 0) < truth.sf(p99).mean() < 0.0125


@pytest.mark.parametrize("column", ["runtime_s", "data_mb"])
def test_a_shared_cpu_or_link_slows_all_sizes_alike(column):
    devices = {"rate_hz": [25.0, 2.5], "runtime_s": 0.0, "link_mbps": 1e6} | {column: [0.01, 0.1]}
    found = delays(2, devices, {"link_mbps": 8.0})["mean_delay_s"]
    assert found.to_list() == pytest.approx([0.01 / 0.5, 0.1 / 0.5], rel=0.06)


def test_a_trigger_fires_together_and_offsets_stagger_it():
    together = {"period_s": 1.0, "trigger": "line", "data_mb": 0.001}
    found = delays(3, together, FIFO | {"link_mbps": 8.0, "latency_s": 0.5})["mean_delay_s"]
    assert found.to_list() == pytest.approx([0.513, 0.523, 0.533])
    found = delays(3, together | {"offset_s": [0.0, 0.004, 1.5]}, FIFO)["mean_delay_s"]
    assert found.to_list() == pytest.approx([0.011, 0.017, 0.011])


@pytest.mark.parametrize(("period_s", "holds"), [(0.1, False), (4.0, True)])
def test_phases_stay_fixed_so_a_collision_fails_a_whole_start_up(period_s, holds):
    # Either waits over 5 ms if the other came in the 5 ms before it.
    judgement = judged(2, {"period_s": period_s, "deadline_s": 0.015}, FIFO, on_time=0.9)
    assert (judgement.holds, judgement.is_sure) == (holds, True)
    assert 1 - judgement.start_ups == pytest.approx(0.01 / period_s, rel=0.25)


def test_start_ups_are_counted_where_run_times_vary_too():
    """The later of two is late in over 1 % of its tasks if it comes within `window_s` of the earlier."""
    sigma, deadline_s = 0.2, 0.02
    times = stats.lognorm(sigma, scale=0.01 * math.exp(-(sigma**2) / 2))
    window_s = np.quantile(times.rvs((2, 200_000), np.random.default_rng(0)).sum(axis=0), 0.99) - deadline_s
    devices = {"period_s": 0.1, "deadline_s": deadline_s, "runtime_p99_s": times.ppf(0.99)}
    assert 1 - judged(2, devices, FIFO).start_ups == pytest.approx(2 * window_s / 0.1, rel=0.2)


def test_periods_that_drift_share_their_collisions_out():
    devices = {"period_s": [1.0, 1.0137], "deadline_s": 0.015}
    assert judged(2, devices, FIFO, on_time=0.98).start_ups > 0.999
    assert judged(2, devices, FIFO, on_time=0.999).start_ups < 0.1


@pytest.mark.parametrize(("factor", "holds"), [(0.9, False), (2.5, True)])
def test_a_deadline_holds_only_with_confidence(factor, holds):
    on_time = 1 - factor * (1 - md1_wait_within(0.6, 4))
    for seed in range(5):
        verifier, plan = on_one_server(
            1, {"rate_hz": 60.0, "deadline_s": 0.05}, FIFO, on_time=on_time, seed=seed
        )
        assert (not verifier.judge(plan, 0).lateness) == holds


def test_a_device_too_rare_to_be_seen_is_still_measured_and_judged():
    arguments = 3, {"rate_hz": [50.0, 1e-6, 1e-6], "deadline_s": [1.0, 1.0, 0.011]}, FIFO
    assert delays(*arguments)["mean_delay_s"].null_count() == 0
    (lateness,) = judged(*arguments).lateness
    assert lateness.part.devices[lateness.late].tolist() == [2]


def test_a_rare_device_is_late_behind_its_own_uploads():
    """Uploads of 1 s take over 1.5 s if they start within 0.5 s of another: 2 % of them at 0.02 Hz."""
    devices = {"rate_hz": [0.02, 2000.0], "data_mb": [1.0, 0.0], "deadline_s": [1.5, 9.0], "runtime_s": 1e-4}
    assert all(judged(2, devices, seed=seed).lateness for seed in range(5))


@pytest.mark.parametrize(("deadline_s", "holds"), [(5.0, True), (1.1, False)])
def test_bursts_of_short_tasks_cast_no_doubt_on_long_ones(deadline_s, holds):
    """Forty at once slow each other tenfold for 4 ms in 40. They and two others make a long task 1.1 s."""
    devices = {
        "rate_hz": [25.0] * 40 + [0.04] * 20,
        "arrivals": ["periodic"] * 40 + ["poisson"] * 20,
        "trigger": ["t"] * 40 + [None] * 20,
        "runtime_s": [4e-4] * 40 + list(np.linspace(1, 1.05, 20)),
        "deadline_s": [0.04] * 40 + [deadline_s] * 20,
    }
    verifier, plan = on_one_server(60, devices, {"cores": 4})
    assert (not verifier.judge(plan, 0).lateness) == holds


def test_the_formulas_bound_the_simulation_from_both_sides():
    random, proofs = np.random.default_rng(0), 0
    for _ in range(12):
        cores, load, stretch = int(random.integers(1, 5)), random.uniform(0.3, 0.85), random.uniform(1.2, 6)
        devices = {"rate_hz": load * cores / 0.01, "deadline_s": stretch * 0.01}
        missed = 1 - delays(1, devices, {"cores": cores})["on_time"][0]
        assert missed <= most_misses_if_shared(load, cores, np.array(stretch - 1)) + 0.003
        if surely_late(np.array(devices["rate_hz"]), 0.01, stretch * 0.01, cores, 0.99):
            proofs += 1
            assert missed > 0.01
    assert proofs >= 2
