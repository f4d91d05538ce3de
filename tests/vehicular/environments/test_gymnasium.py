import copy
import re
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector.utils import batch_space
from gymnasium.wrappers.vector import DictInfoToList

import offramp
from tests.spying import Seen
from tests.vehicular import cases
from tests.vehicular.environments.playing import FREE, ID, KEYS, compared_tasks

pytestmark = pytest.mark.usefixtures("quick_bound")


def threshold(observations):
    return (observations[..., 1] > 0) & (observations[..., 2] > 0.5)


def total_cost(seed, allocator="sqp"):
    def policy(tasks):
        return threshold(np.column_stack([tasks[name] for name in offramp.FEATURES]))

    return compared_tasks((policy, allocator), KEYS, seed)["cost"].sum()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("observation", ["paper", "extended"])
def test_gymnasium_accepts_it(observation):
    environment = gymnasium.make(
        ID, observation=observation, set={"cloud.offered": observation == "extended"}
    )
    check_env(environment.unwrapped)
    assert environment.observation_space.shape == (
        (8,) if observation == "paper" else (len(offramp.EXTENDED_FEATURES),)
    )
    assert environment.action_space.n == (2 if observation == "paper" else 3)


@pytest.mark.parametrize("imports", ["offramp, gymnasium", "gymnasium"])
def test_it_is_registered_whichever_is_imported_first(imports):
    code = f"import {imports}; import offramp; print(gymnasium.spec('offramp/Vehicular-v0').name)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "Vehicular"


def test_rewards_add_up_to_minus_compares_cost():
    environment = gymnasium.make(ID, set=KEYS)
    (seen, _), total, ended, is_over = environment.reset(seed=2), 0.0, [], False
    while not is_over:
        seen, reward, _, is_over, info = environment.step(int(threshold(seen)))
        assert reward == pytest.approx(-sum(info["costs"]))
        total, ended = total + reward, [*ended, *info["task_ids"]]
    assert total == pytest.approx(-total_cost(2))
    assert len(ended) == len(set(ended))
    with pytest.raises(gymnasium.error.ResetNeeded):
        environment.step(0)


@pytest.mark.parametrize("action", [2, -1, 0.5, None])
def test_a_wrong_action_is_refused(action):
    environment = gymnasium.make(ID).unwrapped
    environment.reset(seed=0)
    with pytest.raises(offramp.InputError, match="not in Discrete"):
        environment.step(action)


def oldest_first(tasks):
    return np.arange(len(tasks["alone_s"])) == 0


@pytest.mark.parametrize("allocator", ["sqp", oldest_first])
def test_the_vector_environment_steps_like_gymnasiums_own(allocator):
    native = gymnasium.make_vec(ID, 3, set=KEYS, allocator=allocator)
    looped = gymnasium.make_vec(ID, 3, vectorization_mode="sync", set=KEYS, allocator=allocator)
    assert type(native).__name__ == "VehicularVectorEnv"
    seen, totals, is_first = native.reset(seed=0)[0], np.zeros(3), np.ones(3, bool)
    np.testing.assert_array_equal(seen, looped.reset(seed=0)[0])
    for _ in range(400):
        actions = threshold(seen).astype(int)
        ours, theirs = native.step(actions), looped.step(actions)
        for own, other in zip(ours[:4], theirs[:4], strict=True):
            np.testing.assert_array_equal(own[is_first], other[is_first])
        seen, totals, is_first = ours[0], totals + ours[1] * is_first, is_first & ~ours[3]
        assert seen in native.observation_space
    assert not is_first.any()
    assert totals == pytest.approx([-total_cost(seed, allocator) for seed in range(3)])
    assert len(DictInfoToList(native).step(actions)[4]) == 3


@pytest.mark.filterwarnings("error", "ignore:.*symmetric and normalized")
@pytest.mark.parametrize("actions", ["exact", "discrete", "box"])
def test_gymnasium_accepts_every_freedom(actions):
    check_env(gymnasium.make(ID, set=FREE, observation="extended", actions=actions, reward="expected"))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("actions", ["discrete", "box"])
def test_stable_baselines3_accepts_every_freedom(actions):
    checker = pytest.importorskip(
        "stable_baselines3.common.env_checker", reason="it comes with the bench extra"
    )
    checker.check_env(gymnasium.make(ID, set=FREE, actions=actions))


@pytest.mark.parametrize("actions", ["discrete", "box"])
def test_with_every_freedom_it_has_the_plain_types_that_stable_baselines3_needs(actions):
    environment = gymnasium.make(ID, set=FREE, actions=actions)
    space, count = environment.action_space, len(environment.moves)
    assert space == (
        gymnasium.spaces.Box(-1, 1, (count + 2,)) if actions == "box" else gymnasium.spaces.Discrete(count)
    )
    environment.reset(seed=0)
    seen, *rest = environment.step(np.array([space.sample()])[0])
    assert (seen.dtype, seen.ndim) == (np.float32, 1)
    assert list(map(type, rest)) == [float, bool, bool, dict]


def test_an_outside_learner_nears_marginal_from_the_expected_reward():
    """As in the Stable-Baselines3 example, but by least squares on the rewards of random actions."""
    keys, random = {"traffic.vehicles": 50}, np.random.default_rng(0)
    environment = gymnasium.make_vec(ID, 16, set=keys, observation="extended", reward="expected")
    seen, steps = environment.reset(seed=1000)[0], []
    for actions in random.integers(2, size=(1000, 16)):
        following, rewards, *_ = environment.step(actions)
        steps.append((seen, actions, rewards))
        seen = following
    rows, actions, rewards = map(np.concatenate, zip(*steps, strict=True))
    weights = np.transpose([np.linalg.lstsq(rows[actions == k], rewards[actions == k])[0] for k in (0, 1)])
    agent = environment.as_policy(lambda rows, masks: np.where(masks, rows @ weights, -np.inf).argmax(axis=1))
    marginal, learned = offramp.compare(policies=["marginal", agent], seeds=3, set=keys).summary["cost"]
    assert learned < 1.15 * marginal


@pytest.mark.parametrize(("deadline_s", "may_drop"), [(2, 1), ("none", 0)])
def test_the_mask_allows_dropping_only_with_a_deadline(deadline_s, may_drop):
    environment = gymnasium.make(ID, set={"offload.drop": True, "tasks.deadline_s": deadline_s})
    assert environment.reset(seed=0)[1]["action_mask"][2] == may_drop


def test_a_generator_that_was_assigned_counts_as_a_seed():
    environment = gymnasium.make(ID, set=KEYS)
    environment.np_random = np.random.default_rng(0)
    np.testing.assert_equal(copy.deepcopy(environment).reset(), environment.reset())


@pytest.mark.parametrize("copies", [1, 4])
@pytest.mark.parametrize("actions", ["exact", "discrete", "box"])
def test_the_vector_environment_samples_with_its_own_mask(actions, copies):
    environment = gymnasium.make_vec(ID, copies, set=FREE, actions=actions)
    space, (_, info), forbidden = environment.action_space, environment.reset(seed=0), 0
    assert space == batch_space(environment.single_action_space, copies)
    space.seed(0)
    for _ in range(50):
        masks, sample = info["action_mask"], space.sample(info["action_mask"])
        assert sample in space
        if actions != "box":
            assert masks[range(copies), sample["target"] if actions == "exact" else sample].all()
        forbidden, info = forbidden + (masks == 0).sum(), environment.step(sample)[4]
    assert forbidden


@pytest.mark.parametrize("mode", ["vector_entry_point", "sync"])
@pytest.mark.parametrize("actions", ["exact", "discrete", "box"])
def test_any_sample_is_a_possible_action(actions, mode):
    environment = gymnasium.make_vec(ID, 4, mode, set=FREE, observation="extended", actions=actions)
    environment.reset(seed=0)
    environment.action_space.seed(0)
    for _ in range(150):
        seen, *_, info = environment.step(environment.action_space.sample())
        assert seen in environment.observation_space
        assert info["action_mask"].shape == (4, 32 if actions == "discrete" else 7)


@pytest.mark.parametrize("observation", ["paper", "extended"])
def test_it_shows_what_a_python_policy_is_shown(observation):
    shown, targets = Seen(), [0, 1, 3, 4, 5, 6, 7]

    def last_allowed(tasks):
        shown.append({name: values[0].copy() for name, values in tasks.items()})
        return (tasks["target_allowed"] * np.arange(8)).argmax(axis=1)

    compared_tasks(last_allowed, FREE)
    environment = gymnasium.make(ID, set=FREE, observation=observation)
    assert [move[0] for move in environment.moves] == targets
    assert ("target_cpu_ghz_7" in environment.features) == (observation == "extended")
    seen, info = environment.reset(seed=0)
    for task in shown:
        task |= {f"{name}_{k}": task[name][k] for name in task if name.startswith("target_") for k in targets}
        np.testing.assert_allclose(seen, [task[name] for name in environment.features], 1e-6, 1e-30)
        np.testing.assert_array_equal(info["action_mask"], task["target_allowed"][targets])
        np.testing.assert_array_equal(info["action_mask"], environment.action_masks())
        assert info["action_mask"][environment.action_space.sample(info["action_mask"])["target"]]
        seen, _, is_over, _, info = environment.step(np.flatnonzero(info["action_mask"])[-1])
    assert is_over
    assert not seen.any()
    assert len({tuple(task["target_allowed"]) for task in shown}) > 2


@pytest.mark.parametrize(
    ("actions", "action", "target", "fraction", "power_dbm"),
    [
        ("exact", {"target": 3, "fraction": np.array([0.25]), "power_dbm": 12}, 4, 0.25, 12),
        ("exact", {"target": 1}, 1, 1, 24),
        ("discrete", 4, 1, 0.75, 18),
        ("box", [-1, 0.5, 0, 0.5, -0.5], 1, 0.75, 6),
    ],
)
def test_an_action_means_what_the_docs_say(actions, action, target, fraction, power_dbm):
    keys = {"duration_s": 5, "offload.split": True, "offload.power": True, "offload.drop": True}
    keys |= {"offload.rsus": 2} if target > 1 else {}
    environment, total, is_over = gymnasium.make(ID, set=keys, actions=actions), 0.0, False
    environment.reset(seed=0)
    while not is_over:
        _, reward, is_over, _, _ = environment.step(action)
        total -= reward
    answer = {"target": [target], "fraction": fraction, "power_dbm": power_dbm}
    assert total == pytest.approx(compared_tasks(lambda _: answer, keys)["cost"].sum())


@pytest.mark.parametrize(
    ("keys", "actions", "action", "cause"),
    [
        ({"offload.drop": True}, "exact", 3, r"0 \(local\), 1 \(RSU\), 2 \(drop\)"),
        ({}, "exact", {"target": 1, "fraction": 0.5}, "needs offload.split = true"),
        ({}, "exact", "1", "made of numbers"),
        (FREE, "exact", {"target": 1, "fraction": 1.5, "power_dbm": 20}, "fraction 1.5 .* from 0 to 1"),
        (FREE, "exact", {"target": 1, "fraction": np.nan}, "fraction nan"),
        (FREE, "exact", {"target": 1, "power_dbm": 24}, "power_dbm 24 .* from -6 to 23.1"),
        (FREE, "exact", {"target": 1, "power": 20}, "'power' is no part"),
        (FREE, "exact", {"fraction": 1}, "no 'target'"),
        (FREE, "discrete", {"target": 1, "fraction": 0.5}, "needs actions='exact'"),
        (FREE, "box", np.zeros(3), r"must be \(9,\)"),
        (FREE, "box", np.full(9, 2), "from -1 to 1"),
    ],
)
def test_an_impossible_action_is_refused_with_its_cause_and_changes_nothing(keys, actions, action, cause):
    environment, twin = (gymnasium.make(ID, set=keys, actions=actions, reward="expected") for _ in range(2))
    environment.reset(seed=0), twin.reset(seed=0)
    with pytest.raises(offramp.InputError, match=cause):
        environment.step(action)
    good = twin.action_space.sample()
    np.testing.assert_equal(environment.step(good), twin.step(good))


def test_the_vector_environment_names_the_copy_at_fault_and_steps_none():
    environment, twin = (gymnasium.make_vec(ID, 3, reward="expected") for _ in range(2))
    environment.reset(seed=0), twin.reset(seed=0)
    with pytest.raises(offramp.InputError, match="action 2 of copy 1"):
        environment.step([1, 2, 0])
    np.testing.assert_equal(environment.step([0, 1, 0]), twin.step([0, 1, 0]))


@pytest.mark.parametrize("keys", [{"offload.drop": True}, FREE])
def test_the_expected_reward_comes_with_the_decision_and_is_settled_at_the_end(keys):
    keys = keys | {"duration_s": 5, "warmup_s": 0}
    environment = gymnasium.make(ID, set=keys, observation="extended", reward="expected")
    (seen, info), charged, is_over = environment.reset(seed=0), {}, False
    while not is_over:
        choice, features = (
            info["task"] % len(environment.moves),
            dict(zip(environment.features, seen, strict=True)),
        )
        target, action = environment.moves[choice].target, {"target": choice}
        if "offload.split" in keys and target not in (0, 3):
            action |= {name: features[f"target_{name}_{target}"] for name in ("fraction", "power_dbm")}
            action["power_dbm"] = max(action["power_dbm"], -6)
        charged[info["task"]] = charge = features[f"target_marginal_{target}"]
        seen, reward, is_over, _, info = environment.step(action)
        surprise = sum(info["costs"]) - sum(map(charged.pop, info["task_ids"]))
        assert reward == pytest.approx(-charge - surprise, abs=1e-4)
    assert not charged


def test_the_charge_is_for_the_fraction_and_power_that_were_chosen():
    """Where only energy counts and the channel is steady, the expected cost is the real one."""
    keys = {"traffic.trace": cases.parked(a=100), "rsu.sites": cases.sites(0), "allocator": "equal"}
    keys |= {"radio.technology": "shannon"}
    keys |= {"tasks.file": cases.tasks((0, "a", 1, 1e8, 2), (1e-3, "a", 1, 1e8, 2)), "vehicle.cpu_ghz": 1}
    keys |= {
        "radio.shadowing_db": 0,
        "cost.delay": 0,
        "cost.loss": 0,
        "offload.split": True,
        "offload.power": True,
    }
    environment, charges = gymnasium.make(ID, set=keys, reward="expected"), set()
    for fraction, power_dbm in (1, 24), (0.5, 24), (0.5, 10), (0, 24):
        environment.reset(seed=0)
        _, reward, *_, info = environment.step({"target": 1, "fraction": fraction, "power_dbm": power_dbm})
        assert info["task_ids"] == []
        info = environment.step(0)[4]
        assert -reward == pytest.approx(info["costs"][info["task_ids"].index(0)])
        charges.add(reward)
    assert len(charges) == 4


class Ranks:
    """A task costs as much as there were tasks before it in its episode."""

    def reset(self, seed):
        self.count = 0

    def __call__(self, tasks):
        self.count += len(tasks["task"])
        return np.arange(self.count - len(tasks["task"]), self.count)


def test_each_copy_has_its_own_state_of_a_cost():
    environment, costs = gymnasium.make_vec(ID, 3, set=KEYS, cost=Ranks), [[], [], []]
    environment.reset(seed=0)
    for _ in range(80):
        _, rewards, *_, info = environment.step(np.ones(3, int))
        for own, tasks, reward in zip(costs, info["ended"], rewards, strict=True):
            own += tasks["cost"].tolist()
            assert reward == -tasks["cost"].sum()
    assert all(own == list(range(len(own))) and len(own) > 10 for own in costs)


@pytest.mark.parametrize(
    ("actions", "action", "cpu_ghz"),
    [("exact", {"target": 0, "cpu_ghz": 0.5}, 0.5), ("exact", 0, 2), ("box", [1, 0, 0, 1], 1.1)],
)
def test_an_action_sets_the_frequency(actions, action, cpu_ghz):
    keys = {
        "tasks.file": cases.tasks((0, "0", 1, 1e8, 2)),
        "vehicle.cpu_ghz": 2,
        "vehicle.frequency": "highest",
    }
    keys |= {"offload.frequency": True, "offload.share": True, "allocator": "weighted"}
    environment = gymnasium.make(ID, set=keys, actions=actions)
    environment.reset(seed=0)
    assert environment.step(action)[4]["ended"]["delay_s"] == pytest.approx([0.1 / cpu_ghz])


def test_reset_mask_starts_only_the_copies_that_it_picks():
    ours, theirs = (gymnasium.make_vec(ID, 3, mode, set=KEYS) for mode in ("vector_entry_point", "sync"))
    with pytest.raises(gymnasium.error.ResetNeeded):
        ours.reset(options={"reset_mask": np.array([True, False, True])})
    runs = []
    for environment in ours, theirs:
        environment.reset(seed=0)
        before = [environment.step(np.ones(3, int))[:4] for _ in range(40)]
        seen = environment.reset(seed=10, options={"reset_mask": np.array([False, True, False])})[0]
        np.testing.assert_array_equal(seen[::2], before[-1][0][::2])
        runs.append([seen, *(environment.step(np.ones(3, int))[:4] for _ in range(40))])
    np.testing.assert_equal(*runs)


def test_the_manuals_examples_run(capsys):
    page = (Path(__file__).parents[3] / "docs" / "guides" / "environments.md").read_text("utf-8")
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), {})
    assert "last_allowed" in capsys.readouterr().out
