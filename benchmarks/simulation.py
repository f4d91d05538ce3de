"""Tasks simulated a second on one core, beside a bare SimPy chain and the last release."""

import io
import json
import os
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numba

import offramp
from benchmarks import simpy_chain
from benchmarks.harness import FREEDOMS, Row, bologna, figure, medians, sized, time_command, times
from offramp.vehicular.simulation.allocators import ALLOCATORS

COMPILED = ["edge@equal", "edge@srpt", "edge@sqp", "marginal@srpt", "marginal@sqp"]
SCALED = ["edge@equal", "edge@srpt", "marginal@srpt"]
TENFOLD = {
    "30,000 vehicles and 5,000 RSUs": [
        {"traffic.vehicles": 6 * count, "rsu.count": count, "duration_s": sized(20, 1)}
        for count in (500, 5_000)
    ],
    "80 tasks a second from each vehicle": [{"tasks.rate_hz": rate_hz} for rate_hz in (8, 80)],
}
RELEASE, COMMIT = "0.2.0", "ab02813"
ROOT = Path(__file__).parents[1]
PLAIN = ["local@equal", "edge@equal", "edge@srpt", "edge@sqp", "marginal@srpt"]

# For each line that it reads, a policy, it prints the processor's nanoseconds for a task on each seed.
_TIMER = """
import sys, time
from offramp.vehicular.policies.evaluation import FIGURES, simulate
from offramp.vehicular.scenario.parsing import load_scenario
from offramp.vehicular.system.building import build_system
system = build_system(load_scenario("highway"))
def task_ns(rule, allocator, seed):
    start = time.thread_time_ns()
    tasks = simulate(system, rule, allocator, seed)["figures"][FIGURES.index("tasks")]
    return (time.thread_time_ns() - start) / float(tasks)
for line in sys.stdin:
    print([task_ns(*line.strip().split("@"), seed) for seed in range(10)], flush=True)
"""


def in_range(tasks):
    return tasks["in_range"]


def lateness(tasks):
    return tasks["delay_s"] ** 2 + 10 * tasks["lost"]


def weakened(links):
    return links["gain_db"] - links["distance_m"] / 100


@numba.njit
def by_work(tasks):
    return tasks["gigacycles"] / tasks["gigacycles"].sum()


def tasks_a_second(scenario, policies, seeds: int, keys: dict, **own) -> dict[str, float]:
    entries = offramp.compare(scenario, policies, seeds=seeds, set=keys, jobs=1, **own).to_json()["policies"]
    return {entry["policy"]: entry["tasks"] / entry["seconds"] for entry in entries}


def beside_simpy(rates: dict[str, float]) -> Row:
    """Thousands a second, with the ratio to the rate named SimPy."""
    return {
        name: figure(rate / 1000) + ("" if name == "SimPy" else f" ({times(rate / rates['SimPy'])})")
        for name, rate in rates.items()
    }


def rates(data: Path) -> Iterator[Row]:
    policies = {f"`{name}`": name for name in COMPILED} | {
        "A trained model, `sqp`": offramp.train("sq-ddto", episodes=sized(20, 1)),
        "A one-line Python policy, `sqp`": in_range,
        "The same under `numba.njit`": numba.njit(in_range),
        "`edge`, with an allocator under `numba.njit`": ("edge", by_work),
    }
    with_own_model = {"`edge@sqp`, with a Python cost and channel": "edge@sqp"}
    with_freedoms = {"`marginal@srpt`, with all six freedoms": "marginal@srpt"}

    def one_round(scenario, keys: dict) -> dict[str, float]:
        seeds, before = sized(60, 1) if scenario == "highway" else 1, simpy_chain.tasks_a_second()
        ours = tasks_a_second(scenario, policies, seeds, keys)
        ours |= tasks_a_second(scenario, with_freedoms, seeds, keys | FREEDOMS)
        ours |= tasks_a_second(scenario, with_own_model, seeds, keys, cost=lateness, channel=weakened)
        return {"SimPy": (before + simpy_chain.tasks_a_second()) / 2} | ours

    columns = {}
    for name, scenario in ({"`highway`": "highway"} | bologna(data)).items():
        for heading, decisions in {name: "on-arrival", f"{name}, slotted": "slotted"}.items():
            keys = {"decisions": decisions} | sized({}, {"duration_s": 5})
            columns[heading] = beside_simpy(medians(5, partial(one_round, scenario, keys)))
    for policy in columns["`highway`"]:
        yield {"Policy": policy} | {heading: column[policy] for heading, column in columns.items()}


def scaling(_: Path) -> Iterator[Row]:
    def one_round(tenth: dict, whole: dict) -> dict[str, float]:
        small, large = (tasks_a_second("highway", SCALED, 1, keys) for keys in (tenth, whole))
        return {policy: small[policy] / large[policy] for policy in SCALED}

    for case, sizes in TENFOLD.items():
        ratios = medians(3, partial(one_round, *sizes))
        yield {"Time per task, against a tenth of it": case} | {
            f"`{name}`": times(ratios[name]) for name in SCALED
        }


def memory(_: Path) -> Iterator[Row]:
    for duration_s in sized((1_000, 10_000, 100_000), (100,)):
        timing = time_command(
            "compare", policies=COMPILED[0], seeds=1, set={"duration_s": duration_s}, jobs=1, json=True
        )
        (entry,) = json.loads(timing.output)["policies"]
        yield {
            "Simulated time": f"{duration_s:,} s",
            "Tasks": figure(entry["tasks"]),
            "Thousands a second": figure(entry["tasks"] / entry["seconds"] / 1000),
            "Peak MB": figure(timing.peak_mb),
        }


def against_release(_: Path) -> Iterator[Row]:
    """A plain task's time then and now, taking turns. A copy without its history gives no table."""
    archive = subprocess.run(["git", "archive", "--format=zip", COMMIT, "src"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        return
    with tempfile.TemporaryDirectory() as folder:
        zipfile.ZipFile(io.BytesIO(archive.stdout)).extractall(folder)
        with _timer(Path(folder)) as released, _timer(ROOT) as present:
            for policy in PLAIN:
                rounds = [(_ask(released, policy), _ask(present, policy)) for _ in range(sized(30, 1))]
                old_ns, new_ns = (_mean_of_best(own) for own in zip(*rounds, strict=True))
                yield {
                    "Policy": f"`{policy}`",
                    f"{RELEASE}, ns": figure(old_ns),
                    "Now, ns": figure(new_ns),
                    "Speed": f"{old_ns / new_ns:.2f}×",
                }


def _timer(tree: Path) -> subprocess.Popen:
    environment = os.environ | {"PYTHONPATH": str(tree / "src")}
    pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
    return subprocess.Popen([sys.executable, "-c", _TIMER], env=environment, text=True, **pipes)


def _ask(timer: subprocess.Popen, policy: str) -> list[float]:
    print(policy, file=timer.stdin, flush=True)
    return json.loads(timer.stdout.readline())


def _mean_of_best(rounds: tuple[list[float], ...]) -> float:
    return sum(map(min, zip(*rounds, strict=True))) / len(rounds[0])


def overload(_: Path) -> Iterator[Row]:
    """With no deadline, the queues of 300 vehicles grow for as long as tasks arrive."""
    keys = {"traffic.vehicles": 300, "rsu.handover": True, "tasks.deadline_s": "none"}
    policies = [f"edge@{allocator}" for allocator in ALLOCATORS]
    for duration_s in sized((50, 150, 450), (5,)):
        rates = tasks_a_second("highway", policies, 1, keys | {"duration_s": duration_s})
        yield {"Simulated time": f"{duration_s} s"} | {
            f"`{name}`": figure(1e6 / rates[name]) for name in rates
        }
