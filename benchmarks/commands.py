"""Every command as a user waits for it, and its Python call, on a small input, a usual one and a tenfold."""

import contextlib
import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import offramp
from benchmarks.assignment_plants import catalogue, full_plant, write_plant
from benchmarks.harness import (
    HIGHWAYS,
    IS_QUICK,
    RULES,
    Row,
    bologna,
    empty_cache,
    figure,
    medians,
    seconds_of,
    sized,
    time_command,
    times,
)
from benchmarks.reading import write_trace
from offramp.assignment.generator import table_ii
from offramp.storage import cache_folder

SCALES = sized((1, 10, 100), (1,))
REPEATED_BELOW_S, CALLED_BELOW_S = 2, 5
EIGHT_POLICIES = "local,edge,random,edge-in-range,greedy,marginal,edge@srpt,marginal@srpt"

Case = tuple[str, str, list, dict[str, Any]]  # the command, its input in words, its arguments and its options


def cases(folder: Path) -> Iterator[Case]:
    """The first of each command is its smallest, which also serves to compile its code."""
    highways = list(HIGHWAYS.items())[: len(SCALES)]
    yield "init", "", ["examples"], {}
    for rows in (20_000 * scale for scale in SCALES):
        yield "inspect", f"{rows:,} rows of CSV", [write_trace(folder / f"{rows}.csv", rows)], {}
    for name, keys in highways:
        yield "compare", f"{name}, five rules", [], {"policies": RULES, "set": keys}
    briefly = sized({}, {"episodes": 1, "train_seeds": 1})
    yield "compare", "The default policies, with three trainings (`make demo`)", [], briefly
    for points in (5 * scale for scale in SCALES):
        options = {"vary": rates_hz(points), "policies": RULES, "seeds": 2}
        yield "sweep", f"{points} points, {10 * points:,} runs", [], options
    for seeds in SCALES:
        yield "benchmark", f"The rules, `--seeds {seeds}`", [], {"seeds": seeds}
    for name, keys in highways:
        options = {"episodes": sized(20, 1), "set": keys, "out": "model.safetensors"}
        yield "train", f"{name}, 20 episodes of `sq-ddto`", ["sq-ddto"], options
    offramp.train("sq-ddto", episodes=1, out=(model := folder / "model.safetensors"))
    yield "export", "A model of `sq-ddto`", [model], {"out": "model.onnx"}
    for name, keys in highways:
        yield "plan", f"{name}, a loss of 5 %", ["highway"], {"max_loss": 0.05, "set": keys}
    for devices, servers in [(25, 5), (250, 20), (2_500, 200)][: len(SCALES)]:
        factory = table_ii(devices, servers, seed=7)
        files = write_plant((factory.devices, factory.servers), folder / f"{devices}")
        yield "assign", f"{devices:,} × {servers}, `--memory per-task`", files, {"memory": "per-task"}
    offramp.assign(*files, memory="per-task", solver="apso-sac", iterations=2)  # compiles the swarms
    for devices in (20 * scale for scale in SCALES[:2]):
        tables = catalogue(devices, seed=7)
        files = write_plant((tables[0].drop("apart"), tables[1]), folder / f"catalogue-{devices}")
        offramp.assign(*files, solver="greedy").devices.write_csv(plan := files[0].with_name("plan.csv"))
        yield "check", f"{devices:,} devices with deadlines", files, {"plan": plan}
    yield "reproduce", "`apso-sac --quick`", ["apso-sac"], {"quick": True}


def rates_hz(points: int) -> dict[str, list[float]]:
    return {"tasks.rate_hz": np.linspace(0.4, 1.2, points).round(5).tolist()}


@contextlib.contextmanager
def fresh_start() -> Iterator[Path]:
    with empty_cache() as folder, contextlib.chdir(folder):
        yield folder


def steady(measure: Callable[[], dict[str, float]]) -> dict[str, float]:
    """The medians of three rounds if the command is short, and else one round."""
    rounds = [measure()]
    if rounds[0]["command"] < REPEATED_BELOW_S and not IS_QUICK:
        rounds += [measure(), measure()]
    return medians(len(rounds), rounds.pop)


def both_ways(command: str, arguments: list, options: dict) -> dict[str, float]:
    with fresh_start():
        timing = time_command(command, *arguments, **options)
    figures = {"command": timing.seconds, "peak": timing.peak_mb}
    if timing.seconds < CALLED_BELOW_S:
        with fresh_start():
            figures["call"] = seconds_of(partial(getattr(offramp, command), *arguments, **options))
    return figures


def by_size(_: Path) -> Iterator[Row]:
    start_s = medians(5, lambda: {"help": time_command("--help").seconds})["help"]
    yield {"Command": "`--help`", "Input": "", "Whole command": f"{figure(start_s, 2)} s"}
    with empty_cache() as folder:
        compiled = {"reproduce"}
        for command, name, arguments, options in cases(folder):
            measure = partial(both_ways, command, arguments, options)
            if command not in compiled:
                measure()
            figures = steady(measure)
            compiled.add(command)
            yield {
                "Command": f"`{command}`",
                "Input": name,
                "Whole command": f"{figure(figures['command'], 2)} s",
                "Python call": f"{figure(figures['call'], 2)} s" if "call" in figures else "",
                "Peak MB": figure(figures["peak"]),
            }


def first_use(_: Path) -> Iterator[Row]:
    with empty_cache() as folder:
        if not IS_QUICK:
            os.environ["NUMBA_CACHE_DIR"] = str(folder / "compiled")
        yield {"With nothing compiled": "`compare`, five rules"} | time_command(
            "compare", policies=RULES
        ).cells()
        timing = time_command("assign", *write_plant(full_plant(20, 3, 0.8, 7), folder))
        yield {"With nothing compiled": "`assign`, 20 × 3 with three limits"} | timing.cells()


def reports(data: Path) -> Iterator[Row]:
    def one_round(scenario, options: dict) -> dict[str, float]:
        with fresh_start():
            without = time_command("compare", scenario, **options)
        with fresh_start() as folder:
            saved = time_command("compare", scenario, out="out", **options)
            size_mb = (folder / "out" / "report.html").stat().st_size / 1e6
        return {"command": without.seconds, "with": saved.seconds, "peak": saved.peak_mb, "size": size_mb}

    offramp.compare(policies="edge", seeds=1).save(cache_folder("first-report"))  # bundles the chart library
    scenarios = {name: ("highway", keys) for name, keys in HIGHWAYS.items()}
    scenarios |= {name: (trace, {}) for name, trace in bologna(data).items()}
    for name, (scenario, keys) in scenarios.items():
        options = {"policies": EIGHT_POLICIES, "seeds": 2, "set": keys | sized({}, {"duration_s": 5})}
        figures = steady(partial(one_round, scenario, options))
        yield {
            "Input": name,
            "`compare`": f"{figure(figures['command'], 2)} s",
            "With `--out`": f"{figure(figures['with'], 2)} s",
            "Peak MB": figure(figures["peak"]),
            "The page": f"{figure(figures['size'], 2)} MB",
        }


def many_runs(_: Path) -> Iterator[Row]:
    options = {"vary": rates_hz(5), "policies": RULES, "seeds": 6, "set": {"duration_s": sized(5_000, 5)}}
    with empty_cache():
        one = time_command("sweep", jobs=1, **options)
    with empty_cache():
        two, again = (time_command("sweep", jobs=2, **options) for _ in range(2))
    for name, timing in {"`--jobs 1`": one, "`--jobs 2`": two, "Again, with all runs stored": again}.items():
        yield (
            {"`sweep`, 150 runs of 5,000 s": name}
            | timing.cells()
            | {"Speed-up": times(one.seconds / timing.seconds)}
        )
