import numpy as np

from offramp.learning.choices import Choices
from offramp.learning.correction import Correction
from offramp.learning.network import forward
from offramp.learning.settings import Settings


def true_costs(load, estimates):
    """The estimates miss a bend in the cost of the last two choices, which are of one kind."""
    return estimates + np.abs(load - 50) / 100 * [0, 1, 1]


def tried(random, count=25_600):
    """The cost that follows is mostly noise, and a part that no choice changes."""
    load, estimates = random.uniform(0, 100, (count, 1)), random.uniform(1, 2, (count, 3))
    made = np.eye(3)[random.integers(3, size=count)]
    costs = (made * true_costs(load, estimates)).sum(axis=1) - load[:, 0] / 50 + random.normal(0, 0.5, count)
    return Choices(load, estimates[..., None], made - 1 / 3, costs)


def test_it_starts_as_the_estimates_and_finds_what_they_miss():
    random = np.random.default_rng(0)
    settings = Settings(algorithm="correction", hidden=(30,), batch=512, learning_rate=0.01)
    load, own, *_ = sample = tried(random)
    correction = Correction(sample, (0, 1, 1), 0, 1.0, settings, random)

    def costs():
        return -forward(correction.mean().as_network(1), np.hstack([load, own[..., 0]]))

    np.testing.assert_allclose(costs(), own[..., 0], rtol=1e-6)
    for _ in range(20):
        correction.learn(tried(random), 0)
    errors = np.diff(costs() - true_costs(load, own[..., 0]))
    assert np.abs(errors).mean(axis=0).max() < 0.02  # the estimates are off by 0.25
