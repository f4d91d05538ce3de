"""MIXES=100 runs that many for each mode and allocator."""

import os

import numpy as np
import pytest

from offramp.vehicular.policies.evaluation import Kept, simulate
from offramp.vehicular.simulation.state import OUTCOMES
from tests.vehicular import cases, mixes
from tests.vehicular.simpy_model.journeys import DROP, LOCAL, Task
from tests.vehicular.simpy_model.model import Model

MIXES = int(os.environ.get("MIXES", 20))
FATES = set(OUTCOMES) - {"no_energy"}  # the plain model has no batteries
EVERYTHING = {
    *FATES, "vehicle to cloud", "peer", "left a peer", "sidelink contention", "split", "interference",
    "restart", "further RSU in range", "further RSU out of range", "more tasks than cores",
    "handover in upload", "handover in compute", "handover in wait", "handover in download",
}  # fmt: skip
PLACES = "vehicle", "peer", "RSU", "cloud"
EVERYTHING_OF_PARTS = {
    *FATES, *(f"{one} to {other}" for one in PLACES for other in PLACES if one != other), "peer to peer",
    "RSU to RSU", "wide split", "restart of a graph", "data out of reach", "left a peer", "half duplex",
    "stall", "not heard", "more tasks than cores",
    "handover in upload", "handover in compute", "handover in download",
}  # fmt: skip
FEATURES = (
    "offload.power", "radio.link_mbps", "radio.whole_band", "radio.exponent", "radio.noise_dbm",
    "limits.energy_j", "tasks.classes", "tasks.file",
)  # fmt: skip


def both(mix, allocator, seed, **tolerances):
    """The engine's arrays, and the plain model with its tasks after the same actions."""
    system, kinds = mix.system(), mix.keys.get("tasks.classes", [{"weight": 1}])
    whole = [number for number, kind in enumerate(kinds) if "graph" not in kind]
    policy = mixes.AnyShares(mix.keys, whole) if system.task_graphs else mixes.AnyAction(mix.keys)
    ours = simulate(system, policy, allocator, seed, kept=Kept(with_parts=True))
    actions = policy.actions
    if not system.task_graphs:
        actions = {task: [(shares_of(*action[:2]), float(action[2]))] for task, action in actions.items()}
    names = "id", "task_class", "time_s", "vehicle", "size_bits", "cycles", "deadline_s"
    tasks = [
        Task(*rest, kinds[kind]["weight"], actions.get(number, []), kinds[kind].get("graph"))
        for number, kind, *rest in zip(*(ours[name].tolist() for name in names), strict=True)
    ]
    slots = round(mixes.TRACE_S / mix.keys["slot_s"]) + 3
    drawn = unfaded = cases.drawn_by_seed(system, slots, seed)
    if mix.keys["radio.technology"] != "shannon" and mix.keys.get("radio.fading", "none") != "none":
        unfaded = cases.drawn_by_seed(
            mix._replace(keys=mix.keys | {"radio.fading": "none"}).system(), slots, seed
        )
    legs = [mix.legs[name] for name in system.vehicle_names]
    model = Model(mix.keys | {"allocator": allocator}, legs, (drawn, unfaded), **tolerances)
    model.run(tasks)
    return ours, model, tasks


def shares_of(target, fraction):
    shares = {target: 1} if target in (LOCAL, DROP) else {target: float(fraction), LOCAL: float(1 - fraction)}
    return {int(one): share for one, share in shares.items() if share}


def assert_same_fates(ours, model, tasks, seed):
    assert [OUTCOMES[outcome] for outcome in ours["outcome"]] == [task.outcome for task in tasks], seed
    np.testing.assert_allclose(
        np.column_stack([ours["delay_s"], ours["energy_j"], ours["cost"]]),
        [(task.delay_s, task.energy_j, model.cost(task)) for task in tasks],
        rtol=0,
        atol=1e-6,
        err_msg=f"seed {seed}",
    )


def assert_same_parts(ours, tasks, seed):
    """Those of graphs that were computed, and when."""
    is_computed = (ours["part_number"] >= 0) & ~np.isnan(ours["part_computed_s"])
    columns = (ours[f"part_{name}"][is_computed].tolist() for name in ("id", "number", "computed_s"))
    expected = {
        (number, part.name): part.computed_s
        for number, task in zip(ours["id"].tolist(), tasks, strict=True)
        for part in task.parts
        if part.name is not None and part.computed_s is not None
    }
    found = {(task, part): time_s for task, part, time_s in zip(*columns, strict=True)}
    assert found == pytest.approx(expected, abs=1e-6), seed


def test_graphs_and_wide_splits_have_the_same_fates_on_every_radio():
    reached = set()
    for seed in range(3 * MIXES):
        mix = mixes.mix_with_parts(seed, "slotted" if seed % 2 else "on-arrival")
        ours, model, tasks = both(mix, mixes.ALLOCATORS[seed // 2 % len(mixes.ALLOCATORS)], seed)
        assert_same_fates(ours, model, tasks, seed)
        assert_same_parts(ours, tasks, seed)
        reached |= model.reached
    assert reached >= EVERYTHING_OF_PARTS


@pytest.mark.parametrize("decisions", ["on-arrival", "slotted"])
def test_every_task_has_the_same_fate(decisions):
    reached, features = set(), set()
    for number in range(MIXES * len(mixes.ALLOCATORS)):
        seed = 2 * number + (decisions == "slotted")
        mix = mixes.random_mix(seed, decisions)
        ours, model, tasks = both(mix, mixes.ALLOCATORS[number % len(mixes.ALLOCATORS)], seed)
        assert_same_fates(ours, model, tasks, seed)
        reached |= model.reached
        features |= {key for key in FEATURES if mix.keys.get(key) is not None and mix.keys[key] is not False}
        features |= {mix.keys.get("radio.fading"), "no deadline" * bool(np.isinf(ours["deadline_s"]).any())}
        features |= set(mix.keys["rsu.sites"].columns)
    assert reached >= EVERYTHING
    assert features >= {*FEATURES, "rayleigh", "rician", "no deadline", *mixes.PER_SITE}


def test_tasks_that_pile_up_without_a_deadline_have_the_same_fates():
    """The plain model follows each transfer, where the engine follows flows of them."""
    pile = {"name": "all", "weight": 1, "rate_hz": 9, "size_mb": [0.5, 3], "deadline_s": "none"}
    for seed in range(MIXES // 2):
        keys, legs = mixes.random_mix(seed, "slotted", **{"offload.power": False, "tasks.classes": [pile]})
        keys.pop("tasks.file", None)
        assert_same_fates(*both(mixes.Mix(keys, legs), mixes.ALLOCATORS[seed % 4], seed), seed)


def test_the_uplinks_tolerances_hardly_change_the_cost():
    """Against the plain model with interference followed exactly, on one channel."""
    costs = []
    for seed in range(MIXES * 2):
        mix = mixes.random_mix(seed, "on-arrival")
        if mix.keys.get("radio.channels") == 1 and mix.keys["rsu.sites"].height > 1:
            allocator = mixes.ALLOCATORS[seed % len(mixes.ALLOCATORS)]
            ours, model, tasks = both(mix, allocator, seed, tolerance=0, drift=0)
            costs.append((ours["cost"].sum(), sum(map(model.cost, tasks))))
    with_them, exact = np.transpose(costs)
    assert 0 < np.abs(with_them - exact).sum() / exact.sum() < 0.002
