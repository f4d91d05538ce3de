"""`offramp rehearse` on loopback: how punctual its sender is, and how near its predictions come."""

import contextlib
import json
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import polars as pl
from aiohttp import web

import offramp
from benchmarks.harness import Row, figure, sized, time_command
from offramp.studies.rehearse.tally import Delays, p99_s

EXAMPLE = Path(__file__).parents[1] / "examples" / "inference_service.py"
SERVERS = pl.DataFrame({"server": ["pc"], "cores": 1, "scheduling": "fifo"})
LOADS = 0.3, 0.5, 0.7


@contextlib.contextmanager
def _service(*arguments: object) -> Iterator[pl.DataFrame]:
    """The endpoints of a program that prints its URL."""
    with subprocess.Popen(
        [sys.executable, *map(str, arguments)], stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            yield pl.DataFrame({"server": ["pc"], "url": process.stdout.readline().strip()})
        finally:
            process.terminate()


def _devices(count: int, **columns: object) -> pl.DataFrame:
    names = [f"device-{number}" for number in range(count)]
    return pl.DataFrame({"device": names, "link_mbps": 1000, "deadline_s": 1.0, **columns})


def sender(_: Path) -> Iterator[Row]:
    devices = _devices(20, data_mb=0.001, runtime_s=1e-5, rate_hz=100)
    with _service("-m", __name__) as endpoints, tempfile.TemporaryDirectory() as folder:
        tables = devices, SERVERS, devices.select("device", server=pl.lit("pc")), endpoints
        files = [Path(folder, f"{number}.csv") for number in range(len(tables))]
        for table, file in zip(tables, files, strict=True):
            table.write_csv(file)
        flags = {"plan": files[2], "endpoints": files[3], "json": True, "statuses": (0, 3)}
        time_command("rehearse", *files[:2], seconds=0.1, **flags)  # compiles
        for seconds in sized((8, 24), (1,)):
            timing = time_command("rehearse", *files[:2], seconds=seconds, **flags)
            result = json.loads(timing.output)
            lags, each = result["sender"], result["devices"].values()
            yield {
                "Seconds": seconds,
                "Tasks": f"{sum(device['sent'] for device in each):,}",
                "Failed": sum(device["failed"] for device in each),
                "Within 2 ms": f"{100 * lags['within_2_ms']:.2f} %",
                "Mean lag (ms)": figure(1e3 * lags["mean_lag_s"], 2),
                "99th percentile (ms)": figure(1e3 * lags["p99_lag_s"], 2),
                "Peak MB": figure(timing.peak_mb),
            }


def predictions(_: Path) -> Iterator[Row]:
    devices = _devices(6, data_mb=0.15)
    with _service(EXAMPLE, "--port", 0) as endpoints:
        where = {"plan": devices.select("device", server=pl.lit("pc")), "endpoints": endpoints}
        cases = [(traffic, load) for traffic in ("Random", "Triggered") for load in sized(LOADS, (0.3,))]
        for seed, (traffic, load) in enumerate(cases):
            untimed = devices.drop("deadline_s")
            samples = offramp.rehearse(untimed, SERVERS, alone=True, seconds=sized(3, 0.5), **where).runtimes
            alone_s, seconds = samples["runtime_s"].mean(), sized(28, 2)
            period_s = devices.height * alone_s / load
            rates = {"period_s": period_s, "trigger": pl.Series(["a", "b"] * 3)}
            loaded = devices.with_columns(**(rates if traffic == "Triggered" else {"rate_hz": 1 / period_s}))
            result = offramp.rehearse(loaded, SERVERS, runtimes=samples, seconds=seconds, seed=seed, **where)
            measured, predicted = _pooled_ms(result.measured.delays), _pooled_ms(result.predicted)
            row: Row = {"Traffic": traffic, "Load": load, "Tasks": f"{result.devices['sent'].sum():,}"}
            for name, real in measured.items():
                row[name] = figure(real)
                row[f"{name}, predicted"] = f"{figure(predicted[name])} ({_error(predicted[name], real)})"
            yield row | {
                "Run time": figure(1e3 * alone_s),
                "Transport": figure(1e3 * samples["transport_s"].mean(), 2),
                "Lag": figure(1e3 * result.sender["p99_lag_s"], 2),
            }


def _pooled_ms(delays: Delays) -> dict[str, float]:
    mean_s = delays.total_s.sum() / delays.count.sum()
    return {"Mean": 1e3 * mean_s, "P99": 1e3 * p99_s(delays.bins.sum(axis=0))}


def _error(predicted: float, measured: float) -> str:
    return f"{100 * (predicted / measured - 1):+.0f} %".replace("-", "−")


async def _answer_at_once(request: web.BaseRequest) -> web.Response:
    await request.read()
    return web.Response()


if __name__ == "__main__":
    application, listener = web.Application(), socket.create_server(("127.0.0.1", 0))
    application.router.add_post("/", _answer_at_once)
    print(f"http://127.0.0.1:{listener.getsockname()[1]}/", flush=True)
    web.run_app(application, sock=listener, print=None, access_log=None)
