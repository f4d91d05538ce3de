import numpy as np
import pytest

from offramp.learning.replay import PrioritizedReplay, UniformReplay

ERRORS = np.array([0, -1, 2, 100, 0.3], np.float32)
CHANCES = (np.abs(ERRORS) + 0.01) ** 0.6 / ((np.abs(ERRORS) + 0.01) ** 0.6).sum()


def filled(kind, count=5, capacity=8):
    replay = kind(capacity, 1, np.random.default_rng(0))
    replay.refresh(replay.add(np.arange(count, dtype=np.float32)[:, None]), ERRORS[:count])
    return replay


def test_uniform_replay_draws_only_what_it_holds_and_evenly():
    places, weights = filled(UniformReplay).sample(50_000, 0)
    assert np.bincount(places) / 50_000 == pytest.approx([0.2] * 5, abs=0.01)
    assert (weights == 1).all()


def test_every_place_in_a_block_is_drawn_in_proportion_to_priority():
    replay = filled(PrioritizedReplay)
    draws = np.array([replay.sample(4, 0)[0] for _ in range(10_000)])
    for column in draws.T:
        assert np.bincount(column, minlength=5) / len(column) == pytest.approx(CHANCES, abs=0.012)


@pytest.mark.parametrize(("progress", "correction"), [(0, 0.4), (0.5, 0.7), (1, 1)])
def test_weights_undo_the_bias_more_as_training_goes_on(progress, correction):
    places, weights = filled(PrioritizedReplay).sample(1000, progress)
    expected = CHANCES[places] ** -correction
    assert weights == pytest.approx(expected / expected.mean(), rel=1e-4)


def test_a_new_transition_is_as_likely_as_the_likeliest():
    replay = filled(PrioritizedReplay)
    replay.add(np.zeros((1, 1), np.float32))
    counts = np.bincount(replay.sample(10_000, 0)[0])
    assert counts[5] == pytest.approx(counts[3], abs=2)


@pytest.mark.parametrize("count", [6, 20])
def test_the_oldest_rows_give_way(count):
    replay = filled(UniformReplay)
    replay.add(np.arange(5, 5 + count, dtype=np.float32)[:, None])
    assert sorted(replay.rows[:, 0]) == list(range(count - 3, count + 5))
