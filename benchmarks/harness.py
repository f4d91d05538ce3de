"""What the benchmarks share: timing, peak memory and the table.

A benchmark is a module with `def rows(data: Path) -> Iterator[Row]` that ends in
`if __name__ == "__main__": main(rows)`.
"""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from offramp.storage import cache_folder

OFFRAMP = (sys.executable, "-m", "offramp")
BOLOGNA = Path("sumo", "bologna-acosta.fcd.xml.gz")  # within the data folder
HEADER = (
    "| Feature | Interface | Input | Offramp | Peer | Peer's figure | Ratio | Peak MB |\n" + "|---" * 8 + "|"
)

# A child's peak starts at its parent's size, so a small go-between starts the command and measures it.
_MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[1:])
print(f"\\n{time.perf_counter() - start} {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss}", end="")
sys.exit(status)
"""


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak_mb: float | None
    output: object  # what the callable returned, or the command printed


@dataclass(frozen=True)
class Row:
    """One measurement. A unit that ends in "/s" is a rate; in any other, less is better."""

    feature: str
    interface: str
    input: str
    ours: float
    unit: str = "s"
    peer: str = ""
    peers: float | None = None
    peak_mb: float | None = None

    def __str__(self) -> str:
        theirs = ratio = ""
        if self.peers is not None:
            theirs = f"{_number(self.peers)} {self.unit}"
            more, less = (self.ours, self.peers) if self.unit.endswith("/s") else (self.peers, self.ours)
            ratio = f"{_number(more / less)}×" if less > 0 and more > 0 else ""
        ours = f"{_number(self.ours)} {self.unit}"
        peak = "" if self.peak_mb is None else f"{self.peak_mb:,.0f}"
        cells = self.feature, self.interface, self.input, ours, self.peer, theirs, ratio, peak
        return f"| {' | '.join(cells)} |"


@dataclass(frozen=True)
class Skipped:
    """Stands in for the rows of a case whose data or peer is absent."""

    feature: str
    reason: str

    def __str__(self) -> str:
        return f"| {self.feature} | | skipped: {self.reason} | | | | | |"


Benchmark = Callable[[Path], Iterable[Row | Skipped]]


def time_call(function: Callable[[], object], *, repeats: int = 3) -> Timing:
    """The fastest of some calls, and this process's peak memory during them (on Linux)."""
    if sys.platform == "linux":
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        output = function()
        seconds.append(time.perf_counter() - start)
    if sys.platform != "linux":
        return Timing(min(seconds), None, output)
    peak_kib = Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
    return Timing(min(seconds), int(peak_kib) * 1024 / 1e6, output)


def time_command(*command: object, repeats: int = 1, env: Mapping[str, str] | None = None) -> Timing:
    """The fastest of some runs, start-up included, and the peak memory of its largest process."""
    timings = []
    for _ in range(repeats):
        arguments = [sys.executable, "-c", _MEASURE, *map(str, command)]
        run = subprocess.run(
            arguments, stdout=subprocess.PIPE, text=True, check=True, env={**os.environ, **(env or {})}
        )
        output, _, figures = run.stdout.rpartition("\n")
        seconds, peak = map(float, figures.split())
        timings.append(Timing(seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e6, output))
    return min(timings, key=lambda timing: timing.seconds)


def empty_store(folder: str | Path) -> dict[str, str]:
    """An environment in which no run or trace is stored yet, though code is already compiled."""
    compiled = os.environ.get("NUMBA_CACHE_DIR") or str(cache_folder("compiled"))
    return {"OFFRAMP_CACHE": str(Path(folder, "cache")), "NUMBA_CACHE_DIR": compiled}


def argument_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description="Time Offramp. A ratio above 1 means that it beats the peer."
    )
    parser.add_argument("--data", type=Path, default=Path("data"), help="folder of the public data sets")
    return parser


def print_table(benchmarks: Iterable[Benchmark], data: Path) -> None:
    print(HEADER, flush=True)
    for benchmark in benchmarks:
        for row in benchmark(data):
            print(row, flush=True)


def main(rows: Benchmark) -> None:
    print_table([rows], argument_parser().parse_args().data)


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
