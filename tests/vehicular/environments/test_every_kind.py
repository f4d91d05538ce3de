import copy
import pickle

import gymnasium
import numpy as np
import polars as pl
import pytest

import offramp
from tests.vehicular.environments.playing import (
    FREE,
    GRAPH,
    KEYS,
    KINDS,
    PARTS,
    RESOURCES,
    Game,
    compared_tasks,
    ended_so_far,
    make,
)

pytestmark = [pytest.mark.parametrize("kind", KINDS), pytest.mark.usefixtures("quick_bound")]


@pytest.mark.parametrize(
    ("keys", "options"),
    [
        (KEYS, {}),
        (KEYS | {"decisions": "slotted", "cloud.offered": True}, {"reward": "expected"}),
        (FREE, {"reward": "expected", "observation": "extended"}),
        (FREE | {"decisions": "slotted", "radio.fading": "rayleigh"}, {"actions": "discrete"}),
        (FREE | {"traffic.road": "grid"}, {"actions": "box", "reward": "expected"}),
        (PARTS, {"observation": "extended"}),
        (
            PARTS | {"decisions": "slotted", "offload.split": True, "offload.power": True},
            {"reward": "expected"},
        ),
        (PARTS | {"tasks.classes": PARTS["tasks.classes"][1:]}, {"reward": "expected", "actions": "box"}),
        (RESOURCES, {}),
        (FREE | RESOURCES, {"actions": "box"}),
        # So many tasks that the episode's memory grows.
        ({"duration_s": 1, "tasks.rate_hz": 70}, {"reward": "expected"}),
    ],
)
def test_rewards_add_up_to_minus_compares_cost(kind, keys, options):
    game = Game(kind, 1, set=keys, render_mode=None, **options)
    total = sum(reward for _, reward in game.finish())
    tasks = compared_tasks(game.environment.as_policy(game.agent), keys, 1)
    assert tasks["action"].n_unique() > 1
    assert total == pytest.approx(-tasks["cost"].sum(), rel=1e-9)


@pytest.mark.parametrize("how", [copy.copy, copy.deepcopy, lambda one: pickle.loads(pickle.dumps(one))])
def test_a_copy_goes_on_like_the_original_and_apart_from_it(kind, how, tmp_path):
    (tmp_path / "mine.py").write_text(
        "def share(tasks):\n    return tasks['alone_s'] / tasks['alone_s'].sum()"
    )
    options = {"observation": "extended", "reward": "expected", "allocator": f"{tmp_path}/mine.py:share"}
    game = Game(kind, 0, set=FREE | {"duration_s": 2.5}, **options)
    for _ in range(15):
        game.step()
    twin = copy.copy(game)
    twin.environment = how(game.environment)
    steps = game.finish()
    assert np.any(steps[0][0])
    assert twin.finish() == steps
    np.testing.assert_equal(twin.environment.reset(), game.environment.reset())


@pytest.mark.parametrize(("keys", "observation"), [(KEYS, "paper"), (KEYS, "extended"), (FREE, "extended")])
def test_the_reward_changes_no_observation(kind, keys, observation):
    games = (Game(kind, 0, set=keys, observation=observation, reward=name) for name in ("ended", "expected"))
    usual, early = ([seen for seen, _ in game.finish()] for game in games)
    assert usual == early


def squared_delay(tasks):
    return tasks["delay_s"] ** 2 - 5 * ~tasks["lost"]


@pytest.mark.parametrize("reward", ["ended", "expected"])
def test_rewards_are_a_users_cost_of_the_tasks_that_ended(kind, reward):
    game = Game(kind, 1, set=PARTS, cost=squared_delay, reward=reward)
    total, ended = ended_so_far(game)
    table = compared_tasks(game.environment.as_policy(game.agent), PARTS, 1)
    wanted = table["delay_s"].to_numpy() ** 2 - 5 * (table["outcome"] == "done").to_numpy()
    assert total == pytest.approx(-wanted.sum())
    ids, costs = (np.concatenate([tasks[name] for tasks in ended]) for name in ("task", "cost"))
    assert sorted(ids) == table["task"].to_list()
    np.testing.assert_allclose(costs[ids.argsort()], wanted)


def weaker(links):
    return links["gain_db"] - 20


def test_a_users_channel_and_metrics_give_what_they_do_in_compare(kind):
    own = {"channel": weaker, "metrics": {"worst": lambda tasks: tasks["energy_j"].max()}}
    game = Game(kind, 0, set=KEYS, **own)
    total, policy = sum(reward for _, reward in game.finish()), game.environment.as_policy(game.agent)
    tasks = offramp.compare(policies=[policy], seeds=1, set=KEYS, save_tasks=True, channel=weaker).tasks
    assert -total == pytest.approx(tasks["cost"].sum())
    assert -total > 1.02 * compared_tasks(policy, KEYS)["cost"].sum()
    infos = game.environment.infos if kind == "turns" else game.info
    metrics = (infos["vehicle_3"] if kind in ("turns", "parallel") else infos)["metrics"]
    assert metrics["worst"] == pytest.approx(tasks["energy_j"].max())


def test_a_users_columns_end_the_extended_observation(kind):
    points = pl.DataFrame({"vehicle": ["a", "b"], "x_m": [0, 9], "y_m": 0, "mode": [5.0, -7.0]})
    tasks = {"time_s": [0.05, 0.0], "vehicle": ["a", "b"], "size_mb": 1, "cycles": 1e8, "value": [2.0, 3.0]}
    keys = {"traffic.points": points, "tasks.file": pl.DataFrame(tasks)}
    keys |= {"tasks.features": ["value"], "vehicle.features": ["mode"]}
    game = Game(kind, 0, set=keys, observation="extended")
    assert game.environment.features[-2:] == ("value", "mode")
    assert np.ravel(game.seen["vehicle_b"] if kind == "parallel" else game.seen)[-2:].tolist() == [3, -7]
    total = sum(reward for _, reward in game.finish())
    assert -total == pytest.approx(compared_tasks(game.environment.as_policy(game.agent), keys)["cost"].sum())


def test_a_task_that_is_lost_before_the_first_decision_is_paid_for(kind):
    rows = [
        {"time_s": 0.0, "vehicle": "0", "deadline_s": 0.01},
        {"time_s": 1.0, "vehicle": "0", "deadline_s": 5.0},
    ]
    keys = {"tasks.graph": GRAPH, "tasks.file": pl.DataFrame(rows)}
    total, ended = ended_so_far(Game(kind, 0, set=keys, cost=lambda tasks: 1 + tasks["task"]))
    assert total == -3
    assert next(tasks for tasks in ended if len(tasks["task"]))["outcome"][0] == "deadline"


def test_the_last_step_shows_no_task(kind):
    assert not np.any(Game(kind, 0, set=KEYS).finish()[-1][0])


def test_a_step_needs_a_reset(kind):
    with pytest.raises(gymnasium.error.ResetNeeded):
        make(kind).step(0)


@pytest.mark.parametrize("option", ["observation", "actions", "reward"])
def test_an_unknown_option_is_refused(kind, option):
    with pytest.raises(offramp.InputError, match=f"{option}='best': must be"):
        make(kind, **{option: "best"})


def first_seen(environment, kind):
    """In the first steps of a new episode."""
    game = Game(kind, None, environment)
    return [game.step()[0] for _ in range(8)]


@pytest.mark.parametrize("was_reset", [False, True])
@pytest.mark.parametrize("how", [copy.deepcopy, lambda one: pickle.loads(pickle.dumps(one))])
def test_copies_of_an_environment_that_was_never_seeded_play_different_episodes(kind, how, was_reset):
    environment = make(kind, set=KEYS)
    if was_reset:
        environment.reset()
    one, other, original = (
        first_seen(own, kind) for own in (how(environment), how(environment), environment)
    )
    assert one != other != original != one


def test_a_copy_finishes_an_episode_that_had_no_seed_like_the_original(kind):
    game = Game(kind, None, set=KEYS)
    assert copy.deepcopy(game).finish() == game.finish()


def test_a_seed_holds_for_copies_after_later_resets_without_one(kind):
    environment = make(kind, set=KEYS)
    environment.reset(seed=0)
    environment.reset()
    assert first_seen(copy.deepcopy(copy.deepcopy(environment)), kind) == first_seen(environment, kind)
