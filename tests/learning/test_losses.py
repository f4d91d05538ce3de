"""Each loss on networks small enough to work out by hand."""

import numpy as np
import pytest
from scipy.stats import norm

from offramp.learning.dqn import DQN
from offramp.learning.learner import Batch, value_loss
from offramp.learning.network import Layer
from offramp.learning.sac import SAC, SoftActorCritic, sample


def constant(*outputs, inputs=1):
    return (Layer(np.zeros((inputs, len(outputs)), np.float32), np.array(outputs, np.float32)),)


def one_transition(*, action=0, reward=1, discount=0.5):
    state = np.zeros((1, 1))
    return Batch(
        state, np.array([[action]]), np.array([reward]), state, np.array([discount]), 1, np.zeros((1, 2))
    )


@pytest.mark.parametrize(("double", "next_value"), [(False, 8), (True, 2)])
def test_double_lets_the_online_network_choose_and_the_target_judge(double, next_value):
    _, errors = DQN(1, (), 2, double, False).loss(constant(3, 5), constant(8, 2), one_transition())
    assert errors[0] == 3 - (1 + 0.5 * next_value)


def test_dueling_adds_the_centred_advantages_to_the_value():
    (layer,) = DQN(1, (), 2, False, True).policy(constant(10, 1, 5))
    assert layer.biases.tolist() == [8, 12]


def test_the_loss_is_weighted_and_linear_only_in_huge_errors():
    assert value_loss(np.array([3.0, -100.0]), np.array([2.0, 0.5])) == (2 * 4.5 + 0.5 * 950) / 2


def test_sac_aims_at_the_lower_target_critic_plus_the_entropy():
    def networks(*values):
        critics = tuple(constant(value, inputs=2) for value in values)
        return SoftActorCritic(constant(0, 0), critics, np.log(0.2))

    _, errors = SAC(1, (), 1).loss(networks(3, 4), networks(9, 6), one_transition())
    assert errors[0] == pytest.approx(3 - (1 + 0.5 * (6 - 0.2 * norm.logpdf(0))))


def test_the_density_of_an_action_is_the_slope_of_its_distribution():
    noise = np.linspace(-2, 2, 9)[:, None]
    actions, log_density = sample(np.tile([0.3, np.log(0.7)], (9, 1)), noise)
    below, above = (norm.cdf(np.arctanh(np.float64(actions)[:, 0] + h), 0.3, 0.7) for h in (-1e-6, 1e-6))
    assert np.exp(log_density) == pytest.approx((above - below) / 2e-6, rel=1e-4)
