"""Whole commands as a user waits for them, on a small input, a usual one and ten times that."""

import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import BOLOGNA, OFFRAMP, Row, Skipped, empty_store, main, time_command
from benchmarks.learning import CASES, train_peer

RULES = "--policies", "local,edge,cloud,random,greedy"
SIZES = {"5 s": 5, "50 s": 50, "500 s": 500}


def timed(feature: str, case: str, *arguments: object, repeats: int = 1) -> Row:
    """With nothing stored but compiled code. `{}` in an argument is a scratch folder."""
    with tempfile.TemporaryDirectory() as folder:
        words = [str(argument).replace("{}", folder) for argument in arguments]
        timing = time_command(*OFFRAMP, *words, repeats=repeats, env=empty_store(folder))
    return Row(feature, "command", case, timing.seconds, peak_mb=timing.peak_mb)


def start_up() -> Iterator[Row]:
    yield timed("`--help`", "", "--help", repeats=5)
    with tempfile.TemporaryDirectory() as folder:
        first = time_command(
            *OFFRAMP, "compare", *RULES, env=empty_store(folder) | {"NUMBA_CACHE_DIR": folder}
        )
    yield Row(
        "`compare`, first run, compiling", "command", "highway, 5 rules", first.seconds, peak_mb=first.peak_mb
    )
    for name, duration_s in SIZES.items():
        size = "--set", f"duration_s={duration_s}"
        yield timed("`compare`", f"highway {name}, 5 rules", "compare", *RULES, *size, repeats=2)
        yield timed(
            "`compare --out`", f"highway {name}, 5 rules", "compare", *RULES, *size, "--out", "{}/out"
        )
    call = f"import offramp; offramp.compare(policies={RULES[1]!r})"
    whole = time_command(sys.executable, "-c", call, repeats=2)
    yield Row(
        "`compare`, importing included",
        "Python",
        "highway 50 s, 5 rules",
        whole.seconds,
        peak_mb=whole.peak_mb,
    )


def training(data: Path) -> Iterator[Row]:
    peer_s = train_peer(CASES["SQ-DDTO"])[1]
    for scenario in ["highway", *([data / BOLOGNA] if (data / BOLOGNA).exists() else [])]:
        with tempfile.TemporaryDirectory() as folder:
            model, name = Path(folder, "model.safetensors"), "highway" if scenario == "highway" else "Bologna"
            timing = time_command(*OFFRAMP, "train", "sq-ddto", scenario, "--out", model, "--json")
            loop = json.loads(timing.output)
            peer = "Stable-Baselines3 DQN, empty environment", peer_s * loop["updates"]
            yield Row("`train sq-ddto`, the loop", "command", name, loop["seconds"], "s", *peer)
            yield Row(
                "`train sq-ddto`, all told", "command", name, timing.seconds, "s", *peer, timing.peak_mb
            )
            if scenario == "highway":
                yield timed("`export`", "sq-ddto", "export", model, "--out", "{}/model.onnx")


def sweeps() -> Iterator[Row]:
    grid = "sweep", "--vary", "traffic.vehicles=10,20,30,40,50", *RULES
    for seeds in (2, 20, 200):
        yield timed("`sweep`", f"{5 * 5 * seeds:,} runs", *grid, "--seeds", seeds)
    long = (*grid, "--set", "duration_s=5000", "--seeds", 12)
    one, two = (timed("", "", *long, "--jobs", jobs) for jobs in (1, 2))
    yield Row(
        "`sweep --jobs 2`",
        "command",
        "300 runs of 5,000 s",
        two.ours,
        "s",
        "`--jobs 1`",
        one.ours,
        two.peak_mb,
    )
    yield timed("`plan`", "highway, 40 candidates", "plan", "highway", "--max-loss", 0.05)


def whole_studies(data: Path) -> Iterator[Row | Skipped]:
    yield timed("`compare`, training included", "highway, default policies", "compare")
    if (data / BOLOGNA).exists():
        yield timed(
            "`compare`, training included",
            "Bologna, 5 rules and sq-ddto",
            "compare",
            data / BOLOGNA,
            RULES[0],
            f"{RULES[1]},sq-ddto",
        )
    else:
        yield Skipped("`compare` on Bologna", f"no {BOLOGNA}")
    yield timed("`reproduce sq-ddto --quick`", "", "reproduce", "sq-ddto", "--quick", "--out", "{}/out")


def rows(data: Path) -> Iterator[Row | Skipped]:
    yield from start_up()
    yield from training(data)
    yield from sweeps()
    yield from whole_studies(data)


if __name__ == "__main__":
    main(rows)
