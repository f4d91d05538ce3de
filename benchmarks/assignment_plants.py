"""Random plants over Table II's ranges, with memory, CPU and device limits all nearly full."""

from pathlib import Path

import numpy as np
import polars as pl

from offramp.assignment.generator import table_ii
from offramp.assignment.model.factory import DEFAULT_MAX_LOAD
from offramp.assignment.model.links import NO_LINK, SharedLinks
from offramp.assignment.model.plant import NO_GROUP, Plant
from offramp.assignment.model.problem import Problem

Tables = tuple[pl.DataFrame, pl.DataFrame]


def full_plant(devices: int, servers: int, fill: float, seed: int) -> Tables:
    """Each resource's needs come to `fill` of its capacity. Faster servers tend to hold more."""
    factory, random = table_ii(devices, servers, seed), np.random.default_rng(seed)
    speed_mips, rate_hz = factory.servers["speed_mips"].to_numpy(), random.uniform(0.2, 1, devices)
    rate_hz *= fill * DEFAULT_MAX_LOAD * speed_mips.sum() / (rate_hz @ factory.devices["work_mi"].to_numpy())
    memory = speed_mips * random.uniform(0.75, 1.25, servers)
    places = memory * random.uniform(0.85, 1.15, servers)
    return factory.devices.with_columns(rate_hz=rate_hz), factory.servers.with_columns(
        ram_gb=memory / memory.sum() * factory.devices["ram_gb"].sum() / fill,
        max_devices=np.rint(places / places.sum() * devices / fill).astype(int),
    )


def spread_out(plant: Tables, servers_in_reach: int, seed: int) -> Tables:
    """The plant scattered over a square of 10 km."""
    random, (devices, servers) = np.random.default_rng([seed, 1]), plant

    def placed(table: pl.DataFrame) -> pl.DataFrame:
        x_m, y_m = random.uniform(0, 10_000, (2, table.height))
        return table.with_columns(x_m=x_m, y_m=y_m)

    range_m = 10_000 * np.sqrt(servers_in_reach / servers.height / np.pi)
    return placed(devices), placed(servers).with_columns(range_m=range_m)


def melbourne(folder: Path, fill: float, range_m: float, seed: int) -> Tables:
    """The EUA data set's sites and users, which give positions only."""
    users = pl.read_csv(folder / "users-melbcbd-generated.csv").select(lat="Latitude", lon="Longitude")
    sites = pl.read_csv(folder / "site-optus-melbCBD.csv").select(lat="LATITUDE", lon="LONGITUDE")
    devices, servers = full_plant(users.height, sites.height, fill, seed)
    return devices.hstack(users), servers.hstack(sites).with_columns(range_m=range_m)


def facility_location(servers: int, devices: int, ratio: float, seed: int) -> tuple[np.ndarray, ...]:
    """Costs [m, n], demands, capacities and prices by Cornuéjols's recipe. Capacity is `ratio` × demand."""
    random = np.random.default_rng(seed)
    demand, capacity = random.integers(5, 36, devices), random.uniform(10, 160, servers)
    capacity = np.rint(capacity * ratio * demand.sum() / capacity.sum())
    price = np.rint(random.uniform(0, 90, servers) + random.uniform(100, 110, servers) * np.sqrt(capacity))
    distance = np.linalg.norm(random.random((servers, 1, 2)) - random.random((devices, 2)), axis=2)
    return np.floor(10 * distance * demand), demand.astype(float), capacity, price


def two_limits(servers: int, devices: int, seed: int) -> Plant:
    """Facility location with two real-valued limits, so that no server can be filled to the brim."""
    cost, demand, capacity, price = facility_location(servers, devices, 4, seed)
    random = np.random.default_rng([seed, 1])
    need = demand[:, None] * random.uniform(0.5, 1.5, (devices, 2))
    limits = capacity[:, None] * random.uniform(0.8, 1.2, (servers, 2))
    return Plant.of(Problem.from_matrices(cost, np.tile(need, (servers, 1, 1)), limits), price)


def zoned(devices: int, halls: int, seed: int) -> Plant:
    """Four sorts of device, five models for sale in each hall, an uplink from each, and backups."""
    random = np.random.default_rng(seed)
    sorts = np.array([[0.1, 0.25, 0], [0.5, 2, 1], [0.9, 1, 0], [0.3, 3, 0]]) * random.uniform(
        0.7, 1.3, (4, 3)
    )
    models = np.array([[4, 16, 0], [3, 16, 3], [8, 32, 8], [16, 64, 0], [24, 128, 20]]) * random.uniform(
        0.9, 1.1, (5, 3)
    )
    price = np.rint((25 + models @ [6, 0.6, 22]) * random.uniform(0.9, 1.1, 5))
    sort, hall = np.sort(random.integers(4, size=devices)), np.arange(devices) // 2 % halls
    need = np.tile(sorts[sort], (5 * halls, 1, 1))
    kinds = Problem.from_matrices(np.zeros(need.shape[:2]), need, np.tile(models, (halls, 1)))
    away, traffic = hall[kinds.device] != kinds.server // 5, np.array([0.1, 4, 1, 0.5])[sort[kinds.device]]
    links = SharedLinks(
        np.where(away, hall[kinds.device], NO_LINK), traffic, np.full(halls, 0.25 * devices / halls)
    )
    group = np.where(sort == 0, np.arange(devices) // 2, NO_GROUP)
    count = np.full(5 * halls, 2 + devices // halls // 10)
    return Plant(kinds, count, np.tile(price, halls), group, survives=True, links=links)


def catalogue(devices: int, seed: int) -> Tables:
    """Controllers in redundant pairs, cameras, robots and loggers, and ten models of server to buy."""
    random = np.random.default_rng(seed)
    roles = pl.DataFrame(
        [
            (0.001, 3, None, 0.02, 0.012, 0.2, 0, 100),
            (0.5, 120, 12, None, 0.12, 1.5, 2, 1000),
            (0.04, 30, 15, None, 0.06, 0.75, 0, 100),
            (3, 900, 0.05, None, 8, 0.4, 0, 50),
        ],
        ["data_mb", "work_mi", "rate_hz", "period_s", "deadline_s", "ram_gb", "GPU (GB)", "link_mbps"],
        orient="row",
    )[np.sort(random.choice(4, devices, p=[0.3, 0.15, 0.2, 0.35]))]
    number = pl.int_range(devices)
    device_table = roles.with_columns(
        pl.col("work_mi") * random.uniform(0.6, 1.4, devices),
        pl.col("deadline_s") * random.uniform(0.8, 2, devices),
        device=pl.format("d{}", number),
        apart=pl.when(number < pl.col("period_s").count() // 2 * 2).then(number // 2),
    )
    cores = np.array([2, 4, 4, 8, 8, 16, 16, 32, 32, 64])
    speed_mips, ram_gb = cores * random.uniform(2500, 4500, 10), cores * random.choice([2, 4, 8], 10)
    gpu_gb = np.array([0, 0, 8, 0, 16, 0, 24, 0, 48, 0])
    server_table = {
        "server": [f"model-{letter}" for letter in "abcdefghij"],
        "count": max(devices // 20, 4),
        "price_per_month": np.rint(
            (25 + speed_mips / 250 + ram_gb + 7 * gpu_gb) * random.uniform(0.9, 1.1, 10)
        ),
        "speed_mips": speed_mips,
        "cores": cores,
        "ram_gb": ram_gb,
        "GPU (GB)": gpu_gb,
        "latency_s": 0.0005,
    }
    return device_table, pl.DataFrame(server_table)


def lines(halls: int, reach: int) -> tuple[pl.DataFrame, ...]:
    """Devices, servers and links. A hall has two triggers of eight cameras, and ten robots on Wi-Fi.

    The halls come in sites of `reach`, and can use the servers of their own site.
    """
    camera = {"period_s": 0.5, "deadline_s": 0.15, "data_mb": 2.3, "link_mbps": 1000}
    camera |= {"runtime_s": 0.002, "runtime_p99_s": 0.003, "gpu_runtime_s": 0.011, "gpu_runtime_p99_s": 0.024}
    robot = {"period_s": 0.1, "deadline_s": 0.12, "data_mb": 0.05, "link_mbps": 80}
    robot |= {"runtime_s": 0.012, "runtime_p99_s": 0.022}
    columns = "price_per_month", "cores", "speed", "gpus", "gpu_speed", "link_mbps"
    models = {
        "pc": (60, 4, 1.0, 0, None, 1000),
        "mini": (85, 4, 0.6, 1, 0.4, 1000),
        "tower": (340, 8, 1.2, 1, 1.0, 10000),
        "rack": (850, 32, 1.2, 2, 2.8, 25000),
    }
    devices, servers, links = [], [], []
    for hall in range(halls):
        zone, cell = f"hall{hall}", f"wifi{hall}"
        devices += [
            {"device": f"camera{hall}-{at}", "zone": zone, "trigger": f"line{hall}-{at // 8}"} | camera
            for at in range(16)
        ]
        devices += [{"device": f"robot{hall}-{at}", "zone": cell} | robot for at in range(10)]
        for model, figures in models.items():
            row = {"server": f"{model}{hall}", "zone": zone, "count": 8, "scheduling": "fifo"}
            servers.append(row | dict(zip(columns, figures, strict=True)))
        for other in range(first := hall - hall % reach, min(first + reach, halls)):
            wired = (10000, 0.0, zone) if other == hall else (1000, 0.0003, f"uplink{hall}")
            links += [(zone, f"hall{other}", *wired), (cell, f"hall{other}", 80, 0.002, cell)]
    headers = ["device_zone", "server_zone", "link_mbps", "latency_s", "link"]
    return pl.DataFrame(devices), pl.DataFrame(servers), pl.DataFrame(links, headers, orient="row")


def write_plant(plant: Tables, folder: Path) -> list[Path]:
    folder.mkdir(exist_ok=True)
    for table, path in zip(plant, paths := [folder / "devices.csv", folder / "servers.csv"], strict=True):
        table.write_csv(path)
    return paths
