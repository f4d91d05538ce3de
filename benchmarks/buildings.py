"""What buildings cost: in the speed of a simulation, and in preparing a city's for many candidates."""

import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import FREEDOMS, Row, empty_cache, figure, medians, seconds_of, sized, time_command
from offramp.vehicular.policies.evaluation import ALL_TASKS, simulate
from offramp.vehicular.scenario.parsing import load_scenario
from offramp.vehicular.system.building import build_system

HERSFELD = {name: Path("sumo", f"hersfeld.{name}.xml.gz") for name in ("fcd", "poly")}
SMALL_TASKS = {"tasks.size_mb": [0.05, 0.2], "tasks.rate_hz": 5}  # which a real radio can carry
CASES = {
    "`edge@equal`": ("edge", "equal", {}),
    "`marginal@srpt`": ("marginal", "srpt", {}),
    "`marginal@srpt`, with all six freedoms": ("marginal", "srpt", FREEDOMS),
    "`edge@equal`, with 100 RSUs on poles": ("edge", "equal", {"rsu.count": 100, "rsu.height_m": 5}),
}
BLOCK_M, HOUSE_M = 100, 20


def speed(data: Path) -> Iterator[Row]:
    """Thousands of tasks a second in Bad Hersfeld."""
    trace, buildings = (data / file for file in HERSFELD.values())
    for name, (rule, allocator, keys) in CASES.items() if trace.exists() else ():
        keys = SMALL_TASKS | keys | {"traffic.trace": trace, "duration_s": sized(60, 1)}
        runs = {
            heading: partial(simulate, build_system(load_scenario(changes=keys | own)), rule, allocator, 0)
            for heading, own in {"Without": {}, "With buildings": {"radio.buildings": buildings}}.items()
        }
        tasks = len(runs["Without"](kept=ALL_TASKS)["id"])
        seconds = medians(7, partial(_seconds_of_each, runs))
        rates = {heading: figure(tasks / each / 1000) for heading, each in seconds.items()}
        yield {"Policy": name, **rates, "Kept": f"{seconds['Without'] / seconds['With buildings']:.0%}"}


def _seconds_of_each(runs: dict) -> dict[str, float]:
    return {heading: seconds_of(run, time.process_time) for heading, run in runs.items()}


def preparing(_: Path) -> Iterator[Row]:
    """A whole command that simulates one second, so nearly all its time is start-up and preparation."""
    with empty_cache() as folder:
        trace, buildings, sites = _town(folder, sized(10_000, 100))
        keys = {"rsu.sites": sites, "duration_s": 1}
        run = partial(time_command, "compare", trace, policies="edge", seeds=1, jobs=1)
        run(set=keys | {"radio.buildings": _town(folder / "first", 16)[1]})  # compiles, and keeps the trace
        # Each has a length of its own, so that no stored run is reused.
        cases = {"No buildings": False, "10,000 buildings": buildings, "The same, from the cache": buildings}
        for number, (name, file) in enumerate(cases.items()):
            changes = {"duration_s": 1.1 + number / 10} | ({"radio.buildings": file} if file else {})
            yield {"200 sites": name} | run(set=keys | changes).cells()


def _town(folder: Path, count: int) -> tuple[Path, Path, Path]:
    """The files of a trace, of eight-cornered houses, 16 to a block, and of 200 sites on the streets."""
    rng, side = np.random.default_rng(0), int(count**0.5)
    places = np.indices((side, side)).reshape(2, -1).T
    centres_m = places // 4 * BLOCK_M + (places % 4 + 1) * HOUSE_M
    turns = np.exp(2j * np.pi * np.arange(8) / 8) * rng.uniform(6, 10, (len(places), 8))
    shapes = (
        " ".join(f"{z.real:.2f},{z.imag:.2f}" for z in ring) for ring in turns + centres_m @ [[1], [1j]]
    )
    polygons = "".join(
        f'<poly id="{k}" type="building" shape="{shape}"/>\n' for k, shape in enumerate(shapes)
    )
    streets, folder = side // 4 + 1, Path(folder)
    folder.mkdir(exist_ok=True)
    files = folder / "trace.csv", folder / "town.poly.xml", folder / "sites.csv"
    files[1].write_text(f"<additional>\n{polygons}</additional>")
    along_m, across_m = rng.uniform(0, streets * BLOCK_M, 200), rng.integers(0, streets, 200) * float(BLOCK_M)
    pl.DataFrame({"x_m": along_m, "y_m": across_m}).write_csv(files[2])
    rows = [(t, v, along_m[v] + t * (-1) ** v, across_m[v]) for t in range(0, 91, 5) for v in range(200)]
    pl.DataFrame(rows, ["time_s", "vehicle", "x_m", "y_m"], orient="row").write_csv(files[0])
    return files
