"""Run times, from tasks that were sent one at a time."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from offramp.assignment.model.floor import CPU, GPU
from offramp.errors import some_of
from offramp.report.content import Table
from offramp.studies.rehearse.result import Sent, Setting, in_ms
from offramp.studies.rehearse.tally import Measured
from offramp.studies.rehearse.traffic import Traffic

ENOUGH_SAMPLES = 100  # for a 99th percentile
SAMPLE = {"at": int, "delay_s": float, "head_s": float, "tail_s": float, "reported_s": float, "gpu_s": float}
MOST_OVERHEAD_S = 0.01  # that HTTP may add to even the quickest task; more than this is unreported work


class Timing(Sent):
    """`runtimes` has a row for each sample, and is what `--runtimes` reads."""

    title = "Run times, measured alone"

    def __init__(
        self, setting: Setting, measured: Measured, traffic: Traffic, samples: Sequence[Any]
    ) -> None:
        super().__init__(setting, measured, traffic.predicted_alone())
        floor, route = traffic.floor, traffic.route
        stage_s = floor.route(route.server, route.device).stage_s[:, CPU:]
        self._in_mips = "work_mi" in floor.factory.devices.columns
        speed = floor.speed[route.server]
        devices = setting.devices.select(
            "device",
            speed=1.0 if self._in_mips else speed[:, CPU],
            gpu_speed=speed[:, GPU],
            gpu_share=stage_s[:, 1] / np.maximum(stage_s.sum(axis=1), 1e-300),
        )
        rows = pl.DataFrame(samples, SAMPLE, orient="row").sort("at", maintain_order=True)
        rows = rows.hstack(devices[rows["at"]])
        tail, reported = pl.col("tail_s"), pl.col("reported_s")
        works_after_headers = tail.min().over("at") > MOST_OVERHEAD_S
        rows = rows.with_columns(kept_s=pl.col("head_s") + tail * works_after_headers)
        kept = pl.col("kept_s")
        is_understated = (kept - reported).min().over("at") > MOST_OVERHEAD_S
        self._unreported = rows.filter(reported.is_null())
        self._understated = rows.filter(is_understated)["device"].unique(maintain_order=True).to_list()
        # To take a request in and to answer it holds up other tasks too, though no service reports that.
        # Its median leaves out the network's jitter.
        handling = (kept - reported).median().over("at").clip(0)
        work = pl.when(is_understated).then(kept).otherwise((reported + handling).fill_null(kept))
        gpu = pl.col("gpu_s").fill_null(work * pl.col("gpu_share"))
        self.runtimes = rows.select(
            "device",
            runtime_s=(work - gpu).clip(0) * pl.col("speed"),
            gpu_runtime_s=gpu * pl.col("gpu_speed"),
            transport_s=(pl.col("delay_s") - work).clip(0),
        )
        if not self.runtimes["gpu_runtime_s"].sum():
            self.runtimes = self.runtimes.drop("gpu_runtime_s")
        times = pl.col("^.*runtime_s$")
        figures = self.runtimes.group_by("device").agg(
            pl.len().alias("samples"),
            times.mean(),
            times.quantile(0.99).name.map(lambda name: name.replace("_s", "_p99_s")),
            pl.mean("transport_s"),
        )
        self.devices = self.devices.join(figures, "device", "left", maintain_order="left")
        self.devices = self.devices.with_columns(pl.col("samples").fill_null(0))
        untimed = self._with_samples(0, 0)
        self.reason = f"no run time was measured for {untimed}" if untimed else None

    def _with_samples(self, fewest: int, most: int) -> str:
        return some_of(self.devices.filter(pl.col("samples").is_between(fewest, most))["device"].to_list())

    @property
    def answer(self) -> str:
        if self.reason:
            return f"{self.reason[0].upper()}{self.reason[1:]}. {self._extent()}"
        return (
            f"Measured {self.runtimes.height:,} run times, one task at a time. {self._extent()} --out saves "
            "them as runtimes.csv, for --runtimes in assign, check and rehearse."
        )

    @property
    def remarks(self) -> Sequence[str]:
        unreported, few = self._unreported, self._with_samples(1, ENOUGH_SAMPLES - 1)
        said = {
            "Run times are scaled to a server of speed 1, by the servers' table.": not self._in_mips,
            "Run times are as measured. To use them, give the servers a speed against these in place of "
            "speed_mips, and remove the devices' work_mi.": self._in_mips,
            "Where a service sent no Server-Timing header with cpu or gpu, its work is the time from a "
            "task's last byte to the answer, less a round trip.": unreported.height,
            "That time is divided between CPU and GPU as the devices' table divides it.": (
                unreported["gpu_share"].sum()
            ),
            f"Every task of {some_of(self._understated)} was at its service for over "
            f"{1e3 * MOST_OVERHEAD_S:g} ms more than Server-Timing reported. The rest is counted as work on "
            "the CPU.": self._understated,
            f"Under {ENOUGH_SAMPLES} samples, as for {few}, miss the slowest tasks: raise --seconds.": few,
        }
        return [words for words, is_so in said.items() if is_so]

    def tables(self) -> Sequence[Table]:
        times = [name for name in self.devices.columns if "runtime" in name or name == "transport_s"]
        shown = {f"{name.removesuffix('_s')}_ms": in_ms(name) for name in times}
        frame = self.devices.select("device", "server", "sent", "failed", "samples", **shown)
        return self._with_failures(Table(frame, search=True))

    def csv_files(self) -> Mapping[str, pl.DataFrame]:
        return {**super().csv_files(), **({"runtimes.csv": self.runtimes} if self.runtimes.height else {})}
