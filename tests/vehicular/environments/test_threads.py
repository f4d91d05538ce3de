import copy

import gymnasium
import numpy as np
import pytest

import offramp
from offramp.vehicular.environments.threads import ThreadingTrials
from tests.vehicular.environments.playing import FREE, ID, PARTS


@pytest.mark.parametrize("keys", [FREE, PARTS, {"tasks.rate_hz": 70, "duration_s": 0.2}])
def test_threads_change_no_result(keys):
    options = {
        "set": keys | {"duration_s": keys["duration_s"] / 3},
        "observation": "full",
        "reward": "expected",
    }
    alone, shared = (gymnasium.make_vec(ID, 7, threads=threads, **options) for threads in (1, 3))
    np.testing.assert_equal(alone.reset(seed=0), shared.reset(seed=0))
    alone.action_space.seed(0)
    ends = 0
    for step in range(300):
        shared = copy.deepcopy(shared) if step == 100 else shared
        actions = alone.action_space.sample()
        ours, theirs = alone.step(actions), shared.step(actions)
        np.testing.assert_equal(ours, theirs)
        ends += ours[2].sum()
    assert ends
    assert list(ours[4]["ended"]) == list(theirs[4]["ended"])


def test_no_threads_is_refused():
    with pytest.raises(offramp.InputError, match="threads=0"):
        gymnasium.make_vec(ID, 2, threads=0)


def test_help_is_used_only_while_it_is_quicker():
    now = [0.0]
    trials = ThreadingTrials(lambda: now[0])

    def helped_share(helped_s):
        helped = 0
        for _ in range(50_000):
            is_helped = trials.wants_help()
            helped += is_helped
            now[0] += helped_s if is_helped else 1e-4
        return helped / 50_000

    assert helped_share(6e-5) > 0.95
    assert helped_share(3e-4) < 0.1  # the cores have become busy
    assert helped_share(6e-5) > 0.8
