"""The examples of published models, against figures from outside the engine."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import offramp

pytestmark = pytest.mark.usefixtures("quick_bound")

EXAMPLES = Path(__file__).parents[1] / "examples"


def example(name):
    path = EXAMPLES / f"{name}.py"
    assert len(path.read_text().splitlines()) < 100
    return runpy.run_path(str(path))


def test_qecos_devices_drop_what_its_own_simulator_does():
    qeco = example("quality_of_experience")
    result = offramp.compare(
        qeco["scenario"](40), ["local", "marginal"], cost=qeco["lost_experience"], seeds=1, save_tasks=True
    )
    local, marginal = result.summary.rows(named=True)
    assert local["loss_rate"] == pytest.approx(0.525, abs=0.012)
    assert local["delay_s"] == pytest.approx(0.866, abs=0.006)
    assert marginal["cost"] < local["cost"] < 0
    # Alone, six slots at 2 W take 1.2 J.
    alone = result.tasks.filter(policy="local", kind="performance", cycles=6 * 2.6e8).sort("delay_s")
    assert alone["cost"][0] == pytest.approx(2 * (0.75 * 6 + 0.25 * 0.6) - 40)


def test_the_age_of_periodic_updates_is_their_delay_and_half_a_period():
    age = example("age_of_information")
    result = offramp.compare(age["SCENARIO"], ["local", "edge", age["unless_faded"]], seeds=2, **age["OWN"])
    local, edge, wary = result.summary.rows(named=True)
    assert local["age_s"] == pytest.approx(0.32 + 0.25)
    assert wary["age_s"] < min(local["age_s"], edge["age_s"])
    assert result.summary["cost"].to_list() == pytest.approx(result.summary["age_s"].to_list(), rel=0.05)


def test_a_policy_steers_the_reflecting_surface():
    ris = example("reflecting_surface")
    result = offramp.compare(ris["scenario"](), ["edge", ris["Steering"]], channel=ris["surface"], seeds=2)
    unsteered, steered = result.summary["delay_s"]
    assert steered < 0.7 * unsteered

    surface, link = ris["Surface"](), {"vehicle": [0], "x_m": [200.0], "y_m": [180.0]}
    surface.reset(0)
    surface(link)
    surface.phases = np.exp(-1j * np.angle(surface.paths[0]))
    losses_db = 40 + 22 * np.log10(np.linalg.norm([20, 40, 23.5])) + 25 * np.log10(220 * 2**0.5)
    assert surface(link) == pytest.approx(20 * np.log10(40) - losses_db)
