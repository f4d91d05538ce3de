"""How long a device's tasks take: a mean, a mean and a 99th percentile, or measured samples."""

import math
from statistics import NormalDist

import polars as pl

from offramp.errors import InputError
from offramp.readers.factory.layouts import GPU_RUNTIME, RUNTIME, RUNTIMES, WORK
from offramp.readers.factory.table import FactoryTable
from offramp.readers.source import Source
from offramp.readers.tables.table import InputTable, read_table

Z_99 = NormalDist().inv_cdf(0.99)
# A lognormal's 99th percentile over its mean is exp(zσ − σ²/2), which is greatest at σ = z.
MAX_P99_OVER_MEAN = math.exp(Z_99**2 / 2)
_ROUNDING = 1e-12  # between a mean and a percentile in different units
_P99_OF = {mean.name: p99.name for mean, p99 in (WORK, RUNTIME, GPU_RUNTIME)}


def read_samples(source: Source) -> FactoryTable:
    """A row for each measured task, with its `device`, and its `runtime_s`, `gpu_runtime_s` or both."""
    frame, table = read_table(source, RUNTIMES, keep=True)
    times = [name for name in _P99_OF if name in frame.columns]
    for name in times:
        is_due = pl.col(name).is_not_null().any().over("device") | pl.all_horizontal(pl.col(times).is_null())
        table.refuse_empty(frame, name, frame.select(is_due).to_series())
    return FactoryTable.of(frame, table)


def with_runtimes(
    frame: pl.DataFrame, table: InputTable, cpu: str, samples: FactoryTable | None
) -> pl.DataFrame:
    """The devices with a mean for each under `cpu`, and percentiles that a lognormal can have."""
    if samples is not None:
        frame = _with_sampled_means(frame, samples.rows)
    for mean, p99 in _P99_OF.items():
        if p99 in frame.columns:
            frame = _with_checked_p99(frame, table, mean, p99)
    if cpu not in frame.columns:
        frame = frame.with_columns(pl.lit(None, pl.Float64).alias(cpu))
    untimed = frame[cpu].is_null()
    if "gpu_runtime_s" in frame.columns:
        untimed &= frame["gpu_runtime_s"].is_null()
        frame = frame.with_columns(pl.col("gpu_runtime_s").replace(0, None))
    if cpu in table.matches:
        table.refuse_empty(frame, cpu, untimed)
    table.refuse(frame, "device", untimed, f"{{}} has no run time; give it {cpu}, or samples in --runtimes")
    return frame.with_columns(pl.col(cpu).fill_null(0))


def _with_sampled_means(frame: pl.DataFrame, samples: pl.DataFrame) -> pl.DataFrame:
    if (unknown := samples.join(frame, "device", "anti", maintain_order="left")).height:
        row, device = unknown.select("row", "device").row(0)
        raise InputError(f"--runtimes, row {row}: there is no device {device!r}")
    means = samples.drop("row").group_by("device").mean()
    for mean in frame.select("device").join(means, "device", "left", maintain_order="left").drop("device"):
        frame = frame.with_columns(mean.fill_null(frame[mean.name]) if mean.name in frame.columns else mean)
        if (p99 := _P99_OF[mean.name]) in frame.columns:
            frame = frame.with_columns(frame[p99].set(mean.is_not_null(), None))
    return frame


def _with_checked_p99(frame: pl.DataFrame, table: InputTable, mean: str, p99: str) -> pl.DataFrame:
    means = frame.get_column(mean, default=frame[p99].clear(frame.height))
    table.refuse(
        frame, p99, frame[p99].is_not_null() & means.is_null(), f"a percentile needs its mean, {mean}"
    )
    under = frame[p99] < means * (1 - _ROUNDING)
    table.refuse(frame, p99, under, "the 99th percentile is under the mean; are both units right?")
    table.refuse(
        frame,
        p99,
        frame[p99] > means * MAX_P99_OVER_MEAN,
        f"the 99th percentile is over {MAX_P99_OVER_MEAN:.2f} times the mean, which no lognormal has; "
        "check both units, or give measured samples with --runtimes",
    )
    return frame.with_columns(pl.when(means > 0).then(frame[p99].clip(means)).alias(p99))
