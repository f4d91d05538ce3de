"""Transfers without a deadline gather in flows. Those with a distant one do not, and must fare alike."""

import numpy as np
import pytest

from offramp.vehicular.episodes.episode import Episode
from offramp.vehicular.policies.evaluation import ALL_TASKS, setup_for, simulate
from offramp.vehicular.scenario.parsing import load_scenario
from offramp.vehicular.system.building import build_system
from tests.vehicular import cases

OVERLOADED = {
    "duration_s": 8, "decisions": "slotted", "traffic.vehicles": 8, "tasks.rate_hz": 10,
    "tasks.cycles_per_bit": 1, "rsu.count": 4, "rsu.range_m": 400, "rsu.handover": True,
}  # fmt: skip
LINKS = {
    "uplinks": {},
    "downlinks": {"tasks.size_mb": [0.05, 0.5], "tasks.result_ratio": 12},
    "half duplex": {"radio.technology": "802.11p", "tasks.size_mb": [0.05, 0.5], "rsu.count": 8},
    "batteries": {"vehicle.battery_j": 1e4},
}


def overloaded(deadline_s, keys):
    return build_system(load_scenario(changes=OVERLOADED | keys | {"tasks.deadline_s": deadline_s}))


def both(keys, policy, allocator):
    return (
        simulate(overloaded(deadline_s, keys), policy, allocator, 0, kept=ALL_TASKS)
        for deadline_s in ("none", 3000)
    )


def assert_alike(keys, policy, allocator):
    flowing, single = both(keys, policy, allocator)
    assert not flowing["is_restarted"].any()
    for name in ("delay_s", "energy_j", "site_busy_s"):
        np.testing.assert_allclose(flowing[name], single[name], rtol=1e-6, err_msg=name)


@pytest.mark.parametrize("allocator", ["equal", "srpt", "fifo", "weighted"])
@pytest.mark.parametrize("links", LINKS)
def test_flows_change_no_result(links, allocator):
    assert_alike(LINKS[links], "edge", allocator)


@pytest.mark.parametrize("links", ["uplinks", "downlinks"])
def test_they_cost_index_nothing(links):
    """It renews only the first ranks of a long queue, and flows shorten that."""
    flowing, single = both(LINKS[links], "edge", "index")
    assert 0.8 < flowing["delay_s"].mean() / single["delay_s"].mean() < 1.01


def test_sidelinks_flows_change_no_result():
    keys = {"offload.peers": 1, "traffic.speed_mps": 0, "v2v.range_m": 1000}
    assert_alike(keys, cases.always(4), "equal")


def test_a_slot_follows_vehicles_and_not_their_tasks():
    system = overloaded("none", {"duration_s": 30})
    episode = Episode(system, 0, "equal", setup_for(system, "edge")._replace(pauses_each_slot=True))
    for _ in range(300):
        episode.advance()
    queues = episode.state["queues"][episode.state["sites"]["uplink"]]
    assert queues["count"].sum() > 1000
    assert (queues["count"] - queues["followers"]).sum() < 100
    assert episode.state["connection_pool"]["taken"] <= 3 * 8
