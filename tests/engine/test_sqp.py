import numba
import numpy as np
import pytest
from scipy.optimize import minimize

from offramp.engine.records import Share
from offramp.engine.sqp import share_cores, solve_p2
from offramp.structs.layout import records
from tests.vehicular.simpy_model.shares import p2_shares

compiled_share_cores = numba.njit(lambda work, cores: share_cores(work, len(work), cores))
compiled_p2 = numba.njit(lambda work, energy: solve_p2(work, 1, energy))


def solved(seconds, bounds):
    work = records(Share, len(seconds), time=seconds, lower=bounds, age=np.arange(len(seconds)))
    compiled_share_cores(work, 1.0)
    return work["share"], work["lower"]


def random_problem(random, decades):
    count = random.integers(1, 25)
    bounds = random.exponential(random.choice([0.2, 0.8, 3]) / count, count)
    return 10 ** random.uniform(-decades, 0, count), np.where(random.random(count) < 0.1, np.inf, bounds)


def test_rsu_shares_match_the_closed_form_even_when_the_bounds_do_not_fit():
    random, infeasible = np.random.default_rng(0), 0
    for _ in range(2000):
        seconds, bounds = random_problem(random, decades=8)
        shares, kept = solved(seconds, bounds)
        np.testing.assert_allclose(shares, p2_shares(seconds, bounds), rtol=1e-4)
        assert shares.sum() <= 1 + 1e-9
        assert (shares >= kept).all()
        infeasible += bounds[np.isfinite(bounds)].sum() > 1
    assert infeasible > 200


def test_rsu_shares_match_slsqp():
    random = np.random.default_rng(1)
    for _ in range(60):
        seconds, bounds = random_problem(random, decades=1.5)
        shares, kept = solved(seconds, bounds)
        weights = seconds / seconds.sum() / len(seconds)
        peer = minimize(
            lambda x, w=weights: (w / x).sum(),
            kept + (1 - kept.sum()) / len(kept),
            jac=lambda x, w=weights: -w / x**2,
            bounds=[(max(low, 1e-4), 1) for low in kept],
            constraints={"type": "ineq", "fun": lambda x: 1 - x.sum()},
            method="SLSQP",
            options={"ftol": 1e-13, "maxiter": 500},
        )
        np.testing.assert_allclose(shares, peer.x, atol=1e-4)


def test_the_newest_of_equal_bounds_gives_way():
    assert solved([1, 1], [0.7, 0.7])[0] == pytest.approx([0.7, 0.3])


def test_a_vehicles_share_matches_the_closed_form():
    random = np.random.default_rng(2)
    for _ in range(2000):
        energy, lower = 1 / (1 + 10 ** random.uniform(-6, 6)), random.choice([0, random.random()])
        work = records(Share, 1, time=1 - energy, lower=lower, share=1)
        compiled_p2(work, energy)
        assert work["share"][0] == pytest.approx(
            np.clip(((1 - energy) / (2 * energy)) ** (1 / 3), lower, 1), rel=1e-4
        )
