"""What each feature of a scenario costs, at three sizes: in `compare`, the environments and the command."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import numpy as np
import polars as pl

import offramp
from benchmarks.environments import ENVIRONMENT
from benchmarks.harness import FREEDOMS, Row, empty_cache, figure, seconds_of, sized, time_command
from offramp.studies.grid.rerunning import as_toml

VEHICLES = sized((14, 140, 1_400), (14,))
VEHICLES_PER_RSU, SPACING_M, SPEED_MPS, RATE_HZ = 7, 400, 15, 2
TASKS = sized(20_000, 100)  # in a run, at every size
STEPS, COPIES = sized(5_000, 50), 16
POLICY = "marginal"


def lateness(tasks):
    return tasks["delay_s"] ** 2 + 10 * tasks["lost"]


def weakened(links):
    return links["gain_db"] - links["distance_m"] / 100


def by_work(tasks):
    return tasks["gigacycles"] / tasks["gigacycles"].sum()


class Case(NamedTuple):
    keys: dict[str, Any]
    own: tuple[tuple[str, Callable], ...] = ()  # a user's functions, by their roles


def cases(folder: Path, vehicles: int) -> dict[str, Case]:
    """Each is a straight street with one feature added. The files are written in `folder`."""
    street = _street(folder, vehicles)
    whole = street | {"tasks.size_mb": [0.05, 0.3], "tasks.cycles_per_bit": [100, 300]}
    offramp.random_graph(10, cycles=3e8, seed=5).write_csv(graph := folder / "graph.csv")
    return {
        "None, under `shannon`": Case(whole | {"radio.technology": "shannon"}),
        "None, under `nr`": Case(whole),
        "`802.11p`": Case(whole | {"radio.technology": "802.11p"}),
        "Rician fading": Case(whole | {"radio.fading": "rician"}),
        "Buildings": Case(whole | {"radio.buildings": _houses(folder, vehicles)}),
        "A radio map": Case(whole | {"radio.map": _drive_test(folder, vehicles)}),
        "Batteries": Case(whole | {"vehicle.battery_j": 20, "vehicle.harvest_w": 0.2}),
        "All six freedoms": Case(whole | FREEDOMS),
        "Graphs of 10 parts": Case(street | {"tasks.graph": graph}),
        "A Python cost": Case(whole, (("cost", lateness),)),
        "A Python channel": Case(whole, (("channel", weakened),)),
        "A Python allocator": Case(whole, (("allocator", by_work),)),
    }


def by_size(_: Path) -> Iterator[Row]:
    with empty_cache() as folder:
        by_vehicles = [cases(folder / str(vehicles), vehicles) for vehicles in VEHICLES]
        for name in by_vehicles[0]:
            _costs(by_vehicles[0][name])  # compiles
            costs = [_costs(one[name]) for one in by_vehicles]
            cells = {way: " / ".join(figure(one[way], 2) for one in costs) for way in costs[0]}
            yield {"Feature": name, **cells, "Command, s": figure(_command_s(by_vehicles[-1][name]), 2)}


def _costs(case: Case) -> dict[str, float]:
    """Processor time, which other programs change far less than the clock's."""
    options = {"set": case.keys, **dict(case.own)}
    with empty_cache():
        start = time.process_time()
        (run,) = offramp.compare(policies=POLICY, seeds=1, jobs=1, **options).to_json()["policies"]
        call_s = time.process_time() - start
        single = gymnasium.make(ENVIRONMENT, actions="discrete", **options)
        vector = gymnasium.make_vec(ENVIRONMENT, COPIES, actions="discrete", threads=1, **options)
    actions = np.random.default_rng(0).integers(single.action_space.n, size=(STEPS, COPIES))

    def play_single() -> None:
        for action in actions[:, 0]:
            if single.step(action)[3]:
                single.reset()

    for environment in (single, vector):
        environment.reset(seed=0)
    single_s = seconds_of(play_single, time.process_time)
    vector_s = seconds_of(lambda: [*map(vector.step, actions[: STEPS // 5])], time.process_time)
    return {
        "`compare`, µs a task": 1e6 * call_s / run["tasks"],
        "Gymnasium, µs a step": 1e6 * single_s / STEPS,
        f"{COPIES} copies, µs a step": 1e6 * vector_s / (STEPS // 5 * COPIES),
    }


def _command_s(case: Case) -> float:
    own = {role: f"{__file__}:{function.__name__}" for role, function in case.own}
    keys = {key: as_toml(value) for key, value in case.keys.items()}
    with empty_cache():
        return time_command("compare", policies=POLICY, seeds=1, set=keys, **own).processor_s


def _length_m(vehicles: int) -> int:
    return vehicles // VEHICLES_PER_RSU * SPACING_M


def _street(folder: Path, vehicles: int) -> dict[str, Any]:
    """The keys of a trace in which vehicles drive up and down, and of RSUs beside it."""
    folder.mkdir(exist_ok=True)
    length_m, duration_s = _length_m(vehicles), TASKS / (vehicles * RATE_HZ)
    time_s, vehicle = np.indices((int(duration_s) + 5, vehicles)).reshape(2, -1)
    driven_m = np.random.default_rng(5).uniform(0, 2 * length_m, vehicles)[vehicle] + SPEED_MPS * time_s
    x_m = abs(driven_m % (2 * length_m) - length_m)
    trace, sites = folder / "trace.csv", folder / "sites.csv"
    pl.DataFrame({"time_s": time_s, "vehicle": vehicle, "x_m": x_m, "y_m": vehicle % 2 * 4}).write_csv(trace)
    pl.DataFrame({"x_m": np.arange(SPACING_M / 2, length_m, SPACING_M), "y_m": 40}).write_csv(sites)
    keys = {"traffic.trace": trace, "traffic.coordinates": "metres", "rsu.sites": sites, "rsu.height_m": 6}
    return keys | {"duration_s": duration_s, "tasks.rate_hz": RATE_HZ, "rsu.cpu_ghz": 10}


def _houses(folder: Path, vehicles: int) -> Path:
    """A row of them between the street and the RSUs."""
    shapes = (f"{x},15 {x + 12},15 {x + 12},25 {x},25" for x in range(0, _length_m(vehicles), 25))
    houses = "".join(f'<poly id="{k}" type="building" shape="{shape}"/>\n' for k, shape in enumerate(shapes))
    (file := folder / "houses.poly.xml").write_text(f"<additional>\n{houses}</additional>")
    return file


def _drive_test(folder: Path, vehicles: int) -> Path:
    x_m = np.arange(0, _length_m(vehicles), 2)
    sinr_db = 25 - abs(x_m % SPACING_M - SPACING_M / 2) / 12
    pl.DataFrame({"x_m": x_m, "y_m": 2, "sinr_db": sinr_db}).write_csv(file := folder / "map.csv")
    return file
