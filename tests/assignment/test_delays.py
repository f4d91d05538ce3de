"""The simulation of a server, and the queueing formulas, against theory and SimPy."""

import math

import numpy as np
import pytest

from offramp.assignment.model.queueing import most_misses_if_shared, surely_late
from offramp.assignment.solving.simulation import Demand, Evidence


def simulated(
    rate_hz,
    service_s,
    allowed_s,
    *,
    cores=1,
    first_come=False,
    periodic=False,
    tasks=3e5,
    on_time=0.99,
    seed=0,
):
    arrays = np.broadcast_arrays(
        np.array(rate_hz, float, ndmin=1), periodic, np.array(service_s, float), np.array(allowed_s, float)
    )
    evidence = Evidence(Demand(*arrays, cores, first_come), on_time, np.random.default_rng(seed))
    evidence.simulate(tasks, keep_delays=True)
    return evidence


def md1_wait_within(load, wait):
    """Erlang's formula, with time in service times."""
    terms = (
        (load * (k - wait)) ** k / math.factorial(k) * math.exp(load * (wait - k))
        for k in range(int(wait) + 1)
    )
    return (1 - load) * sum(terms)


def test_first_come_is_an_md1_queue():
    evidence = simulated(70, 0.01, 0.035, first_come=True)
    assert evidence.delays["mean"][0] == pytest.approx(0.01 * (1 + 0.7 / 0.6), rel=0.02)
    assert evidence.share[0] == pytest.approx(md1_wait_within(0.7, 2.5), abs=0.006)
    assert md1_wait_within(0.7, evidence.delays["p99"][0] / 0.01 - 1) == pytest.approx(0.99, abs=0.002)


def test_sharing_slows_all_sizes_alike():
    evidence = simulated([30, 3], [0.01, 0.1], math.inf, tasks=6e5)
    assert evidence.delays["mean"].to_list() == pytest.approx([0.01 / 0.4, 0.1 / 0.4], rel=0.03)


def test_two_periodic_devices_collide_as_often_as_their_phases_say():
    assert simulated(70, 0.01, 0.01, periodic=True, tasks=1e4).share[0] == 1
    # One waits over 5 ms if the other came in the 5 ms before it, which is so for 5 % of phases.
    evidence = simulated([10, 10], 0.01, 0.015, periodic=True, first_come=True, tasks=1e5)
    assert evidence.share == pytest.approx([0.95, 0.95], abs=0.01)


def simpy_delays(rate_hz, service_s, cores, first_come, until_s):
    """Device 0 is periodic, and the others are Poisson."""
    simpy = pytest.importorskip("simpy")
    world, random, delays = simpy.Environment(), np.random.default_rng(1), [[] for _ in rate_hz]
    pool, running, changed = simpy.Resource(world, cores), set(), [world.event()]

    def announce():
        changed[0].succeed()
        changed[0] = world.event()

    def task(device):
        came, left = world.now, service_s[device]
        if first_come:
            with pool.request() as turn:
                yield turn
                yield world.timeout(left)
        else:
            running.add(me := object())
            announce()
            while left > 1e-12:
                speed, since = min(1, cores / len(running)), world.now
                yield world.timeout(left / speed) | changed[0]
                left -= speed * (world.now - since)
            running.remove(me)
            announce()
        delays[device].append(world.now - came)

    def source(device):
        while True:
            yield world.timeout((random.exponential() if device else 1) / rate_hz[device])
            world.process(task(device))

    for device in range(len(rate_hz)):
        world.process(source(device))
    world.run(until_s)
    return [np.array(own) for own in delays]


@pytest.mark.parametrize("first_come", [False, True])
def test_several_cores_agree_with_simpy(first_come):
    rate_hz, service_s, allowed_s = [40, 30, 10], [0.01, 0.02, 0.08], [0.015, 0.03, 0.1]
    theirs = simpy_delays(rate_hz, service_s, 3, first_come, 200)
    ours = simulated(
        rate_hz, service_s, allowed_s, cores=3, first_come=first_come, periodic=[True, False, False]
    )
    assert ours.delays["mean"].to_list() == pytest.approx([own.mean() for own in theirs], rel=0.06)
    assert ours.share == pytest.approx(
        [(own <= most).mean() for own, most in zip(theirs, allowed_s, strict=True)], abs=0.025
    )


def test_the_formulas_bound_the_simulation_from_both_sides():
    random, proofs = np.random.default_rng(0), 0
    for seed in range(20):
        cores, load, stretch = int(random.integers(1, 5)), random.uniform(0.3, 0.85), random.uniform(1.2, 6)
        service_s = np.array([0.01, 0.01 * random.uniform(0.2, 8)])
        mixed = simulated(
            load * cores / 2 / service_s,
            service_s,
            stretch * service_s,
            cores=cores,
            periodic=[False, seed % 2 == 1],
            tasks=4e4,
        )
        assert 1 - mixed.share.min() <= most_misses_if_shared(load, cores, np.array(stretch - 1)) + 0.003
        alone = simulated(
            load * cores / 0.01, 0.01, stretch * 0.01, cores=cores, first_come=seed % 2 == 1, tasks=4e4
        )
        if surely_late(np.array(load * cores / 0.01), 0.01, stretch * 0.01, cores, 0.99):
            proofs += 1
            assert alone.share[0] < 0.99
    assert proofs >= 3


@pytest.mark.parametrize(("factor", "holds"), [(0.9, False), (2.5, True)])
def test_a_deadline_holds_only_with_confidence(factor, holds):
    misses = 1 - md1_wait_within(0.6, 4)
    verdicts = [
        simulated(60, 0.01, 0.05, first_come=True, on_time=1 - factor * misses, tasks=3e4, seed=seed).holds[0]
        for seed in range(20)
    ]
    assert verdicts == [holds] * 20


def test_a_device_too_rare_to_be_seen_is_still_measured_and_judged():
    evidence = simulated([500, 1e-6, 1e-6], 0.001, [1, 1, 0.0011], first_come=True, tasks=5e4)
    assert evidence.delays.height == 3
    assert evidence.holds.tolist() == [True, True, False]


def test_lucky_phases_are_not_taken_for_evidence():
    """These miss 5 % of deadlines over all phases, though in most runs they miss none."""
    for seed in range(20):
        assert not simulated(
            [10, 10], 0.01, 0.015, periodic=True, first_come=True, on_time=0.96, tasks=200, seed=seed
        ).holds.any()
