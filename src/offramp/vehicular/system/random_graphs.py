"""Seeded random task graphs, in levels."""

import math
from numbers import Integral, Real

import numpy as np
import polars as pl

from offramp.errors import InputError
from offramp.readers import limits


def random_graph(
    parts: int = 20,
    *,
    width: int | None = None,
    density: float = 0.5,
    ccr: float = 0.5,
    jump: int = 1,
    cycles: float = 5e8,
    cpu_ghz: float = 5,
    link_mbps: float = 100,
    seed: int = 0,
) -> pl.DataFrame:
    """A table of parts for `tasks.graph`. The same arguments give the same graph.

    Args:
        parts: How many it has.
        width: The most parts in a level; by default the square root of `parts`. With 1 it is a chain.
        density: The chance of each edge that may exist. A part always has one from the level before its own.
        ccr: Communication to computation: the mean time of a transfer at `link_mbps`, over that of a part
            at `cpu_ghz`. Each edge, first part's input and last part's result is a transfer.
        jump: How many levels back an edge may reach.
        cycles: The work of all parts together.
        cpu_ghz: The speed that `ccr` refers to.
        link_mbps: The rate that `ccr` refers to.
        seed: Picks the graph.
    """
    _check("parts", parts, 1, limits.GRAPH_PARTS, Integral)
    width = round(math.sqrt(parts)) if width is None else width
    _check("width", width, 1, limits.GRAPH_PARTS, Integral)
    _check("jump", jump, 1, limits.GRAPH_PARTS, Integral)
    _check("seed", seed, 0, 2**64, Integral)
    _check("density", density, 0, 1)
    _check("ccr", ccr, 0, 1e6)
    _check("cycles", cycles, 1, 1e18)
    _check("cpu_ghz", cpu_ghz, 1e-6, limits.CPU_GHZ)
    _check("link_mbps", link_mbps, 1e-6, 1e9)
    rng = np.random.default_rng(seed)
    before = _predecessors(rng, parts, width, density, jump)
    counts = np.array([len(own) for own in before])
    is_first, is_last = counts == 0, ~np.isin(np.arange(parts), np.concatenate(before))
    work, input_mb, output_mb = rng.uniform(0.2, 1.8, (3, parts)) * [np.ones(parts), is_first, is_last]
    edge_mb = rng.uniform(0.2, 1.8, counts.sum())
    mean_mb = (input_mb.sum() + output_mb.sum() + edge_mb.sum()) / (is_first + counts + is_last).sum()
    scale = ccr * cycles / parts / (cpu_ghz * 1e9) * link_mbps / 8 / mean_mb
    after_mb = np.split(edge_mb * scale, counts.cumsum()[:-1])
    return pl.DataFrame(
        {
            "part": [f"p{number}" for number in range(parts)],
            "cycles": work * cycles / work.sum(),
            "after": ["|".join(f"p{number}" for number in own) or None for own in before],
            "after_mb": ["|".join(map(str, own.tolist())) or None for own in after_mb],
            "input_mb": input_mb * scale,
            "output_mb": output_mb * scale,
        },
        schema_overrides={"after": pl.String, "after_mb": pl.String},
    )


def _predecessors(
    rng: np.random.Generator, parts: int, width: int, density: float, jump: int
) -> list[np.ndarray]:
    """Each part's predecessors. A level has from half of `width` parts to all, and the last what is left."""
    starts, edges = [0], 0
    while starts[-1] < parts:
        starts.append(min(parts, starts[-1] + int(rng.integers((width + 1) // 2, width + 1))))
    before = [np.zeros(0, np.int64)] * starts[1]
    for level in range(1, len(starts) - 1):
        first = starts[max(0, level - jump)]
        for _ in range(starts[level], starts[level + 1]):
            is_needed = rng.random(starts[level] - first) < density
            if not is_needed[starts[level - 1] - first :].any():
                is_needed[rng.integers(starts[level - 1], starts[level]) - first] = True
            before.append(first + np.flatnonzero(is_needed))
            edges += len(before[-1])
            if edges > limits.GRAPH_EDGES:
                raise InputError(
                    f"the graph is past the limit of {limits.GRAPH_EDGES:,} edges: lower width or density"
                )
    return before


def _check(name: str, value: object, low: float, high: float, kind: type = Real) -> None:
    if isinstance(value, bool) or not isinstance(value, kind) or not low <= value <= high:  # type: ignore[operator]
        what = "a whole number" if kind is Integral else "a number"
        raise InputError(f"{name}={value!r}: must be {what} from {low:g} to {high:g}")
