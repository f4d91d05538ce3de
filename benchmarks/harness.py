"""What the benchmarks share: inputs, timing, peak memory and the wording of figures."""

import contextlib
import math
import multiprocessing
import os
import platform
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from unittest import mock

import tomlkit

from offramp.report.wording import decimals_for
from offramp.storage import cache_folder, write_atomically

Row = dict[str, object]
Value = TypeVar("Value")

QUICK_VARIABLE = "OFFRAMP_BENCH_QUICK"
IS_QUICK = bool(os.environ.get(QUICK_VARIABLE))
BOLOGNA = Path("sumo", "bologna-acosta.fcd.xml.gz")  # within the data folder
RULES = "local,edge,cloud,random,greedy"  # the paper's
FREEDOMS = {"offload.rsus": 3, "offload.peers": 2, "rsu.handover": True}
FREEDOMS |= dict.fromkeys(["offload.split", "offload.power", "offload.drop"], True)
HIGHWAYS = {
    "3 vehicles": {"traffic.vehicles": 3},
    "30 vehicles": {},
    "300 vehicles, 40 RSUs": {"traffic.vehicles": 300, "rsu.count": 40},
}
PEERS = "simpy", "stable-baselines3", "sumolib", "pyswarms", "highspy", "ortools"

# A child's peak starts at its parent's size, so a small go-between starts the command and measures it.
_MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[1:])
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(f"\\n{time.perf_counter() - start} {used.ru_utime + used.ru_stime} {used.ru_maxrss}", end="")
sys.exit(status)
"""


class Timing(NamedTuple):
    seconds: float
    processor_s: float  # on all cores together
    peak_mb: float  # of the largest process
    output: str

    def cells(self) -> Row:
        return {"Time": f"{figure(self.seconds)} s", "Peak MB": figure(self.peak_mb)}


def sized(full: Value, quick: Value) -> Value:
    """The second is for `--quick`."""
    return quick if IS_QUICK else full


def bologna(data: Path) -> dict[str, Path]:
    """By its name, a scenario of the trace with the paper's radio; or nothing if the trace is absent."""
    if not (trace := data / BOLOGNA).exists():
        return {}
    keys = {"traffic": {"trace": str(trace.resolve())}, "radio": {"technology": "shannon"}}
    write_atomically(file := cache_folder("benchmarks") / "bologna.toml", tomlkit.dumps(keys).encode())
    return {"Bologna": file}


def seconds_of(function: Callable[[], object], clock: Callable[[], float] = time.perf_counter) -> float:
    start = clock()
    function()
    return clock() - start


def medians(rounds: int, measure: Callable[[], Mapping[str, float]]) -> dict[str, float]:
    """Of each figure over some rounds. A round measures all rivals, since a host's speed drifts."""
    measured = [measure() for _ in range(sized(rounds, 1))]
    return {name: statistics.median(one[name] for one in measured) for name in measured[0]}


def two_at_a_time(calls: Iterable[Callable[[], Value]]) -> list[Value]:
    """For calls that use one core each."""
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        return [future.result() for future in [pool.submit(call) for call in calls]]


def time_command(*arguments: object, statuses: tuple[int, ...] = (0,), **options: Any) -> Timing:
    """Run `offramp`, start-up included. The options are written as the Python function takes them."""
    words = [sys.executable, "-c", _MEASURE, sys.executable, "-m", "offramp", *map(str, arguments)]
    for name, value in options.items():
        flag = f"--{name.replace('_', '-')}"
        if isinstance(value, dict):
            words += [f"{flag}={key}={_listed(setting)}" for key, setting in value.items()]
        else:
            words.append(flag if value is True else f"{flag}={value}")
    run = subprocess.run(words, capture_output=True, text=True)
    if run.returncode not in statuses:
        raise RuntimeError(f"{' '.join(words[5:])} exited with {run.returncode}:\n{run.stderr}")
    output, _, figures = run.stdout.rpartition("\n")
    seconds, processor_s, peak = map(float, figures.split())
    return Timing(seconds, processor_s, peak * (1 if sys.platform == "darwin" else 1024) / 1e6, output)


def _listed(value: object) -> str:
    return ",".join(map(str, value)) if isinstance(value, list) else str(value)


@contextlib.contextmanager
def empty_cache() -> Iterator[Path]:
    """A scratch folder. Meanwhile no run or trace is stored yet, but compiled and bundled code is."""
    compiled = os.environ.get("NUMBA_CACHE_DIR") or str(cache_folder("compiled"))
    with tempfile.TemporaryDirectory() as folder:
        if (bundles := cache_folder("report")).exists():
            shutil.copytree(bundles, Path(folder, "cache", bundles.name))
        with mock.patch.dict(os.environ, OFFRAMP_CACHE=str(Path(folder, "cache")), NUMBA_CACHE_DIR=compiled):
            yield Path(folder)


def figure(value: float, digits: int = 3) -> str:
    """To so many significant digits, but with all of its whole part and never an exponent."""
    if value == 0 or not math.isfinite(value):
        return "0" if value == 0 else "none"
    decimals = decimals_for(value, digits)
    return f"{value:,.{decimals}f}".replace("-", "−")


def times(ratio: float) -> str:
    return f"{figure(ratio, 3 if ratio >= 9.5 else 2)}×"


def machine(minutes: float) -> str:
    about = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
    processor = found[1] if (found := re.search(r"model name\s*: (.*)", about)) else platform.machine()
    peers = ", ".join(f"{peer} {version(peer)}" for peer in PEERS)
    return (
        f"The run behind these pages took {minutes:.0f} minutes on {os.cpu_count()} cores ({processor}), "
        f"with Python {platform.python_version()}.\nIts peers were {peers}."
    )
