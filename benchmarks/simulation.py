"""Tasks simulated a second on one core, through each interface, beside a bare SimPy chain."""

import json
from collections.abc import Iterator
from pathlib import Path

import gymnasium
import numpy as np

import offramp
from benchmarks.harness import BOLOGNA, OFFRAMP, Row, Skipped, main, time_call, time_command
from benchmarks.simpy_chain import run_chain

COMPILED = ["edge@equal", "edge@srpt", "edge@sqp", "marginal@srpt", "marginal@sqp"]
ENVIRONMENT = "offramp:offramp/Vehicular-v0"


def in_range(tasks):
    return tasks["in_range"]


def rows(data: Path) -> Iterator[Row | Skipped]:
    simpy_rate = 50_000 / time_call(lambda: run_chain(50_000)).seconds

    def simulated(interface, name, entry, peak_mb):
        rate = entry["tasks"] / entry["seconds"]
        return Row(
            f"simulate `{entry['policy']}`", interface, name, rate, "tasks/s", "SimPy", simpy_rate, peak_mb
        )

    def by_command(name, *arguments):
        timing = time_command(*OFFRAMP, "compare", *arguments, "--jobs", 1, "--json")
        return [
            simulated("command", name, entry, timing.peak_mb)
            for entry in json.loads(timing.output)["policies"]
        ]

    yield from by_command("highway, 200 seeds", "--policies", ",".join(COMPILED), "--seeds", 200)
    for duration_s in (5_000, 50_000):
        yield from by_command(
            f"highway, {duration_s:,} s",
            "--policies",
            COMPILED[0],
            "--seeds",
            1,
            "--set",
            f"duration_s={duration_s}",
        )
    if (data / BOLOGNA).exists():
        yield from by_command("Bologna", data / BOLOGNA, "--policies", ",".join(COMPILED), "--seeds", 2)
    else:
        yield Skipped("simulate Bologna", f"no {BOLOGNA}")

    scenarios = {"highway": ("highway", 30)} | (
        {"Bologna": (data / BOLOGNA, 1)} if (data / BOLOGNA).exists() else {}
    )
    in_python = {"a Python policy": in_range, "a trained model": offramp.train("sq-ddto", episodes=20)}
    for name, (scenario, seeds) in scenarios.items():
        for entry in offramp.compare(scenario, in_python, seeds=seeds, jobs=1).to_json()["policies"]:
            yield simulated("Python", name, entry, None)
        for copies in (1, 64):
            feature = "step" if copies == 1 else f"step {copies} copies"
            yield Row(
                feature, "Gymnasium", name, steps_a_second(scenario, copies), "steps/s", "SimPy", simpy_rate
            )


def steps_a_second(scenario, copies: int, steps: int = 200_000) -> float:
    """With random actions, resets and Gymnasium's default wrappers."""
    actions = np.random.default_rng(0).integers(2, size=(steps // copies, copies))
    is_vector = copies > 1
    environment = (
        gymnasium.make_vec(ENVIRONMENT, copies, scenario=scenario)
        if is_vector
        else gymnasium.make(ENVIRONMENT, scenario=scenario)
    )

    def run():
        environment.reset(seed=0)
        for action in actions if is_vector else actions[:, 0]:
            is_over = environment.step(action)[3]
            if not is_vector and is_over:
                environment.reset()

    return actions.size / time_call(run, repeats=2).seconds


if __name__ == "__main__":
    main(rows)
