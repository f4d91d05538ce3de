import itertools
import math

import numpy as np
import pytest

from offramp.assignment.model.problem import Problem
from offramp.assignment.solver import SolverSettings
from offramp.assignment.swarm import solvers
from offramp.assignment.swarm.controller import load_controller
from offramp.assignment.swarm.environment import instance_of_any_size
from offramp.errors import InputError
from offramp.readers.gap import read_gap
from tests.learning.problems import random_model

each_swarm = pytest.mark.parametrize("solver", [solvers.pso, solvers.apso, solvers.apso_sac])


@each_swarm
def test_tiny_problems_get_a_valid_answer_exactly_when_one_exists(solver):
    random, devices, optimal, feasible = np.random.default_rng(0), np.arange(5), 0, 0
    for _ in range(60):
        cost, need = random.integers(-9, 9, (3, 5)), random.integers(0, 7, (3, 5, 2))
        capacity = random.choice([0, 5, 6, 8, np.inf], (3, 2), p=[0.05, 0.3, 0.3, 0.25, 0.1])
        problem = Problem.from_matrices(cost, need, capacity)
        if not np.diff(problem.first_pair).all():
            continue
        valid = {
            servers: cost[servers, devices].sum()
            for servers in itertools.product(range(3), repeat=5)
            if all((need[s, np.equal(servers, s)].sum(axis=0) <= capacity[s]).all() for s in range(3))
        }
        outcome = solver(problem, SolverSettings(math.inf))
        assert (outcome.assignment is not None) == bool(valid)
        if valid:
            assert outcome.history[-1] == (50, valid[tuple(outcome.assignment)])
            assert {cost for _, cost in outcome.history} <= set(valid.values())
            feasible += 1
            optimal += outcome.history[-1][1] == min(valid.values())
    assert 20 < feasible < 55
    assert optimal >= 0.9 * feasible


@each_swarm
@pytest.mark.parametrize("name", ["c10100", "d20100", "e20200"])
def test_repair_copes_with_tight_benchmarks(solver, name, shared_data):
    cost, need, capacity = read_gap(shared_data / "gap" / "instances" / name)
    servers = solver(Problem.from_matrices(cost, need, capacity), SolverSettings(math.inf)).assignment
    assert (np.bincount(servers, need[servers, np.arange(len(servers))], len(capacity)) <= capacity).all()


@each_swarm
def test_one_particle_one_server_and_an_exact_fit(solver):
    problem = Problem.from_matrices(np.zeros((1, 3)), np.full((1, 3), 0.1), np.array([0.3]))
    assert solver(problem, SolverSettings(math.inf, particles=1)).assignment.tolist() == [0, 0, 0]


@each_swarm
def test_a_seed_fixes_the_run_however_it_is_cut_up(solver, monkeypatch):
    problem = instance_of_any_size(0)
    first, other = (
        solver(problem, SolverSettings(math.inf, seed=1)),
        solver(problem, SolverSettings(math.inf, seed=2)),
    )
    monkeypatch.setattr(solvers, "WORK_BETWEEN_CLOCK_CHECKS", 1)
    assert solver(problem, SolverSettings(math.inf, seed=1)).history == first.history != other.history
    assert (np.diff([cost for _, cost in first.history]) <= 0).all()


def test_the_time_limit_ends_a_run_with_an_answer():
    outcome = solvers.pso(instance_of_any_size(0), SolverSettings(time_limit_s=0.01, iterations=10**12))
    assert outcome.assignment is not None
    assert outcome.history[-1][0] < 10**12


def test_ctrl_c_returns_the_best_so_far(monkeypatch):
    def interrupted(swarm, land, history, *coefficients):
        if len(history):
            raise KeyboardInterrupt

    monkeypatch.setattr(solvers, "run_constant", interrupted)
    outcome = solvers.pso(instance_of_any_size(0), SolverSettings(math.inf))
    assert outcome.interrupted
    assert outcome.assignment is not None


def test_too_large_a_swarm_is_refused():
    with pytest.raises(InputError, match="1 to 2,000 particles"):
        solvers.pso(instance_of_any_size(0), SolverSettings(math.inf, particles=10**9))


def test_a_controller_file_is_used_and_another_model_refused(tmp_path):
    problem, path = instance_of_any_size(0), tmp_path / "model"
    load_controller(None).save(path)
    assert (
        solvers.apso_sac(problem, SolverSettings(math.inf, controller=path)).history
        == solvers.apso_sac(problem, SolverSettings(math.inf)).history
    )
    random_model().save(path)
    with pytest.raises(InputError, match="no swarm controller"):
        solvers.apso_sac(problem, SolverSettings(math.inf, controller=path))
