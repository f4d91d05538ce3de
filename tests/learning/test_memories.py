import numpy as np
import pytest

from offramp.learning.environment import Transitions
from offramp.learning.learners.dqn import DQN
from offramp.learning.learners.learner import ActorCritic
from offramp.learning.learners.ppo import PPO
from offramp.learning.loop.replay import PrioritizedReplay, UniformReplay
from offramp.learning.loop.rollout import Rollout
from offramp.learning.loop.updates import new_state
from offramp.learning.network import Layer
from offramp.learning.settings import Settings
from offramp.learning.spaces import Spaces
from tests.learning.test_losses import constant

ERRORS = np.array([0, -1, 2, 100, 0.3])
# By line 13 of Algorithm 2 an error is reward + 0.5 × 8 − 4. A double one would be reward + 0.5 × 2 − 4.
STATE = new_state(constant(4, 5))._replace(target=new_state(constant(8, 2)).online)


def chances(errors):
    priorities = (np.abs(errors) + 0.01) ** 0.6
    return priorities / priorities.sum()


def add(replay, rewards):
    """A transition's observation is its number."""
    numbers = replay.added + np.arange(len(rewards))[:, None]
    replay.add(
        numbers,
        0 * numbers,
        Transitions(numbers, 0 * numbers, np.array(rewards), numbers, np.ones(len(rewards))),
    )


def filled(kind, capacity=8):
    learner, settings = DQN(Spaces(1, 2), (), True, False), Settings(replay_size=capacity, discount=0.5)
    add(replay := kind(learner, settings, np.random.default_rng(0)), ERRORS)
    return replay


def draw(replay, count, progress=0):
    replay.start_rating(STATE)
    rows, weights = replay.draw(count, STATE, progress)
    return rows[:, 0].astype(int), weights


def test_uniform_replay_draws_only_what_it_holds_and_evenly():
    numbers, weights = draw(filled(UniformReplay), 50_000)
    assert np.bincount(numbers) / 50_000 == pytest.approx([0.2] * 5, abs=0.01)
    assert (weights == 1).all()


def test_every_place_in_a_block_is_drawn_in_proportion_to_the_priority_at_storing():
    replay = filled(PrioritizedReplay)
    draws = np.array([draw(replay, 4)[0] for _ in range(10_000)])
    for column in draws.T:
        assert np.bincount(column, minlength=5) / len(column) == pytest.approx(chances(ERRORS), abs=0.012)


@pytest.mark.parametrize(("progress", "correction"), [(0, 0.4), (0.5, 0.7), (1, 1)])
def test_weights_undo_the_bias_more_as_training_goes_on(progress, correction):
    numbers, weights = draw(filled(PrioritizedReplay), 1000, progress)
    expected = chances(ERRORS)[numbers] ** -correction
    assert weights == pytest.approx(expected / expected.mean(), rel=1e-4)


def test_new_transitions_get_their_own_priorities_and_old_ones_keep_their_latest():
    replay, new = filled(PrioritizedReplay, 603), np.random.default_rng(0).normal(0, 3, 600)
    replay.refresh(np.float32(7 * draw(replay, 10_000)[0]))
    add(replay, new)
    counts = np.bincount(draw(replay, 100_000)[0])
    assert counts == pytest.approx([0, 0, *100_000 * chances([14, 21, 28, *new])], abs=2)


def test_a_block_drawn_during_an_update_leaves_that_updates_rows_and_errors_alone():
    replay = filled(PrioritizedReplay)
    replay.start_rating(STATE)
    rows, _ = replay.draw(10_000, STATE, 0)
    numbers = rows[:, 0].copy()
    add(replay, [50.0])
    assert set(replay.draw(10_000, STATE, 0)[0][:, 0]) == set(range(5))  # the sixth has no priority yet
    assert (rows[:, 0] == numbers).all()
    replay.refresh(7 * numbers)
    counts = np.bincount(draw(replay, 100_000)[0])
    assert counts == pytest.approx(100_000 * chances([0, 7, 14, 21, 28, 50]), abs=2)


@pytest.mark.parametrize("count", [6, 20])
def test_the_oldest_rows_give_way(count):
    add(replay := filled(UniformReplay), np.zeros(count))
    assert sorted(replay.rows[:, 0]) == list(range(count - 3, count + 5))


def test_advantages_follow_each_agents_decisions_in_whatever_order_they_come():
    random, count = np.random.default_rng(0), 700
    agents, (values, rewards) = random.integers(9, size=count), random.normal(size=(2, count))
    continues, following = random.random(count) > 0.1, np.full(count, -1)
    for agent in range(9):
        own = np.flatnonzero(agents == agent)
        following[own[:-1]] = own[1:]
    has_come = random.permutation(count)[:600]
    observations = np.column_stack([values, np.arange(count)]).astype(np.float32)
    seen = observations, np.zeros((count, 1)), rewards, observations[following], continues
    settings = Settings(algorithm="ppo", discount=0.9, gae_lambda=0.8)
    rollout = Rollout(PPO(Spaces(2, 2), (), 0.2, 0), settings, random)
    rollout.add(observations, seen[1], None)
    ages = count - 1 - np.arange(count)
    next_ages = np.where(following < 0, ages, ages[following])
    for part in np.split(has_come, 3):
        late = Transitions(*(column[part] for column in (*seen, ages, next_ages)))
        rollout.add(observations[:0], seen[1][:0], late)
    networks = ActorCritic(constant(0, 0, inputs=2), (Layer(np.eye(2, 1), np.zeros(1)),))
    rows, _ = rollout.draw(1200, new_state(networks), 0)

    def lambda_return(k):
        later = lambda_return(following[k]) if following[k] in has_come else values[following[k]]
        return rewards[k] + 0.9 * continues[k] * (0.2 * values[following[k]] + 0.8 * later)

    numbers = rows[:, 1].astype(int)
    assert sorted(numbers[:600]) == sorted(numbers[600:]) == sorted(has_come)
    returns = np.array([lambda_return(k) for k in numbers])
    assert rows[:, -1] == pytest.approx(returns, abs=1e-4)
    advantages = returns - values[numbers]
    assert rows[:, -2] == pytest.approx((advantages - advantages.mean()) / advantages.std(), abs=1e-4)
    assert not rollout.is_ready(0)


def test_a_late_transition_keeps_the_likelihood_that_it_was_chosen_with():
    rollout, zeros = (
        Rollout(PPO(Spaces(1, 2), (), 0.2, 0), Settings(), np.random.default_rng(0)),
        np.zeros((2, 1)),
    )

    def step(odds, ages):
        rollout.add(zeros, zeros, Transitions(zeros, zeros, np.zeros(2), zeros, np.zeros(2), np.array(ages)))
        networks = ActorCritic(constant(np.log(odds), 0), constant(0))
        return sorted(np.exp(rollout.draw(2, new_state(networks), 0)[0][:, -3]))

    assert step(1, [0, 2]) == pytest.approx([0.5, 0.5])  # the second is from before the training, and dropped
    assert step(3, [0, 3]) == pytest.approx([0.5, 0.75])
