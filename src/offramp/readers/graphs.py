"""A task's graph of parts: a table, rows written in a scenario, or a networkx graph."""

import graphlib
import heapq
import math
import os
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from offramp.errors import InputError, tell
from offramp.readers import limits
from offramp.readers.tables import elsewhere, units
from offramp.readers.tables.headers import Column, Layout
from offramp.readers.tables.table import BLANKS, TOTALS, read_table


def _megabytes(name: str, called: str) -> Column:
    beyond = f" MB. {units.IS_IT_RIGHT}"
    return Column(
        name, called, units=units.MEGABYTES, high=limits.TASK_MB, if_beyond=beyond, resembles=name[:-3]
    )


_COLUMNS = (
    Column("part", "part(name|id)? (subtask|task|node|layer)(name|id)? name id", "text", required=True),
    Column(
        "cycles",
        "((required|total)?(cpu)?cycles)?",  # the unit alone will do, as in "gigacycles"
        units=units.CYCLES,
        required=True,
        needs_unit=False,
        high=1e18,
    ),
    Column(
        "after",
        "after predecessors?|parents?|dependson|dependencies",
        "text",
        resembles="after|preds?|deps?|depends|needs|requires|previous",
    ),
    Column("after_mb", "aftermb", "text"),
    _megabytes("input_mb", "input(data)?(size)?"),
    _megabytes("output_mb", "(output|result)(data)?(size)?"),
    Column("on_vehicle", "onvehicle pinned|localonly", "flag", resembles="vehicle|local|offloadable"),
)
_MISPLACED = [
    replace(column, home="input_mb if it comes from the vehicle, or output_mb if the part makes it")
    if column.name == "size_mb"
    else column
    for column in elsewhere.all_but(_COLUMNS)
]
GRAPH = Layout("graph", _COLUMNS, limits.GRAPH_PARTS, misplaced=_MISPLACED)
_SUCCESSORS = r"(?i)succ(essor)?s?|child(ren)?|next|before|targets?|to"
_NO_PART = r"(?i)[-–—]|none|null|nan|n/?a"
FEW_CYCLES = 1e5  # a graph with no more in any part is probably in millions, or in seconds


class TaskGraph(NamedTuple):
    """Parts in an order in which each follows all that it waits for, and the edges between them."""

    names: Sequence[str]
    cycles: NDArray[np.float64]
    input_bits: NDArray[np.float64]
    result_bits: NDArray[np.float64]  # only a last part's counts
    is_on_vehicle: NDArray[np.bool_]
    sources: NDArray[np.int64]  # these three for each edge
    targets: NDArray[np.int64]
    edge_bits: NDArray[np.float64]

    def later_cycles(self) -> NDArray[np.float64]:
        """For each part, the work on the longest path after it."""
        cycles, later = self.cycles.tolist(), [0.0] * len(self.cycles)
        for source, target in sorted(
            zip(self.sources.tolist(), self.targets.tolist(), strict=True), reverse=True
        ):
            later[source] = max(later[source], cycles[target] + later[target])
        return np.array(later)

    def offloaded(self) -> tuple[float, float]:
        """The bits and the cycles that leave the vehicle, if all parts that can do so go to one place."""
        is_away = ~self.is_on_vehicle
        is_sent = self.is_on_vehicle[self.sources] & is_away[self.targets]
        return self.input_bits[is_away].sum() + self.edge_bits[is_sent].sum(), self.cycles[is_away].sum()


def read_graph(source: Any, key: str = "tasks.graph") -> tuple[TaskGraph, list[str]]:
    """The graph, and the columns or attributes that were not used. `key` names one that is no file."""
    if isinstance(source, str | os.PathLike) or hasattr(source, "columns"):
        rows, table = read_table(source, GRAPH)
        return _graph_of(rows, table.sheet.place, table.ignored), table.ignored
    written, unused = _networkx_rows(source, key) if hasattr(source, "edges") else (source, [])
    frame = _frame_of(written, key)
    try:
        rows, table = read_table(frame, GRAPH)
    except InputError as fault:
        raise InputError(_by_part(str(fault), written, key)) from None
    return _graph_of(rows, key, table.ignored), table.ignored + unused


def _networkx_rows(graph: Any, key: str) -> tuple[list[dict[str, Any]], list[str]]:
    """A row for each node, and the unused attributes. Parallel edges carry the sum of their data."""
    if not graph.is_directed():
        raise InputError(f"{key}: the graph must be directed, as a networkx.DiGraph is")
    _check_size(key, len(graph), graph.number_of_edges())
    needs: dict[Any, dict[Any, float | None]] = {node: {} for node in graph}
    unused: dict[str, None] = {}
    for source, target, own in graph.edges(data=True):
        unused |= dict.fromkeys(f"{name} (of edges)" for name in own if name != "data_mb")
        data_mb = needs[target].setdefault(source, None)
        if own.get("data_mb") is not None:
            place = f"{key}, the edge from {source!r} to {target!r}, data_mb"
            needs[target][source] = (data_mb or 0) + _edge_mb(str(_unquoted(own["data_mb"])), place)
    rows = []
    for node, own in graph.nodes(data=True):
        after = list(map(str, needs[node]))
        structure = {"part": str(node), "after": after, "after_mb": [*needs[node].values()]}
        unused |= dict.fromkeys(name for name in structure if name in own)
        rows.append({name: _unquoted(value) for name, value in own.items()} | structure)
    return rows, list(unused)


def _unquoted(value: Any) -> Any:
    """A value without the quotes that pydot leaves on those of a DOT file."""
    return value.strip('"') if isinstance(value, str) else value


def _frame_of(rows: Any, key: str) -> pl.DataFrame:
    if not isinstance(rows, list | tuple) or not all(isinstance(row, Mapping) for row in rows):
        raise InputError(
            f"{key}: must be a table's path, a data frame, a networkx graph, or a list of parts such as "
            '[{part = "detect", cycles = 1e9}]'
        )
    if not rows:
        raise InputError(f"{key}: the graph has no parts")
    _check_size(key, len(rows), 0)

    def text(cell: Any) -> str | None:
        if isinstance(cell, list | tuple):
            return "|".join(text(one) or "" for one in cell)
        return None if cell is None else str(cell)

    def column(name: Any) -> pl.Series:
        cells = [row.get(name) for row in rows]
        if all(isinstance(cell, Real | None) and not isinstance(cell, int) for cell in cells):
            return pl.Series(str(name), cells, pl.Float64, strict=False)
        return pl.Series(str(name), map(text, cells), pl.String)

    return pl.DataFrame(map(column, dict.fromkeys(name for row in rows for name in row)))


def _by_part(message: str, rows: Sequence[Mapping[str, Any]], key: str) -> str:
    """A message about the frame of some rows, in terms of the rows themselves."""
    message = message.replace(f"the {GRAPH.name} data frame", key).replace(
        "the cell is empty", "it is missing"
    )
    return re.sub(
        r"\brow (\d+), column",
        lambda found: f"part {rows[int(found[1])].get('part', int(found[1]) + 1)!r},",
        message,
    )


def _check_size(place: str, parts: int, edges: int) -> None:
    for count, limit, what in ((parts, limits.GRAPH_PARTS, "parts"), (edges, limits.GRAPH_EDGES, "edges")):
        if count > limit:
            raise InputError(f"{place}: the graph has {count:,} {what}, past the limit of {limit:,}")


def _graph_of(rows: pl.DataFrame, place: str, ignored: Sequence[str]) -> TaskGraph:
    if "after" not in rows.columns and (turned := [one for one in ignored if re.fullmatch(_SUCCESSORS, one)]):
        raise InputError(
            f"{place}: {turned[0]!r} seems to name the parts that follow; "
            "give those that each part waits for instead, in a column 'after'"
        )
    defaults = {"after": "", "after_mb": "", "input_mb": 0.0, "output_mb": 0.0, "on_vehicle": False}
    rows = rows.with_columns(
        pl.col(name).fill_null(value) if name in rows.columns else pl.lit(value).alias(name)
        for name, value in defaults.items()
    )
    _check_size(place, len(rows), int((rows["after"].str.count_matches(r"\|") + (rows["after"] != "")).sum()))
    names = rows["part"].to_list()
    if (again := rows["part"].filter(~rows["part"].is_first_distinct())).len():
        raise InputError(f"{place}: two parts are named {again[0]!r}")
    if (barred := rows["part"].filter(rows["part"].str.contains(r"\|"))).len():
        raise InputError(f"{place}, part {barred[0]!r}: a name cannot hold |, which separates names in after")
    if not rows["cycles"].sum():
        raise InputError(f"{place}: no part has any cycles")
    output_mb = dict(zip(names, rows["output_mb"], strict=True))
    needs = {
        name: _needs(after, after_mb, output_mb, f"{place}, part {name!r}")
        for name, after, after_mb in rows.select("part", "after", "after_mb").iter_rows()
    }
    last = names[-1]
    is_apart = len(names) > 1 and not needs[last] and not any(last in own for own in needs.values())
    if is_apart and re.match(TOTALS, last):
        raise InputError(f"{place}: delete the row {last!r}, which seems to hold totals")
    _check_size(place, len(rows), sum(map(len, needs.values())))
    rows = rows[_in_order(needs, place)]
    if (most := rows["cycles"].to_numpy().max()) < FEW_CYCLES:
        tell(f"{place}: no part has over {most:g} cycles; if they are millions, head them 'cycles (M)'")
    number = {name: at for at, name in enumerate(rows["part"])}
    edges = [(number[source], at, mb) for name, at in number.items() for source, mb in needs[name].items()]
    sources, targets, edge_mb = np.array(edges).reshape(-1, 3).T
    return TaskGraph(
        list(number),
        rows["cycles"].to_numpy(),
        rows["input_mb"].to_numpy() * 8e6,
        rows["output_mb"].to_numpy() * 8e6,
        rows["on_vehicle"].to_numpy(),
        sources.astype(np.int64),
        targets.astype(np.int64),
        edge_mb * 8e6,
    )


def _needs(after: str, after_mb: str, output_mb: Mapping[str, float], place: str) -> dict[str, float]:
    """The megabytes that a part needs from each one before it."""
    sources = _named_in(after, output_mb)
    sizes = [cell.strip(BLANKS) for cell in after_mb.split("|")] if after_mb else [""] * len(sources)
    if len(sizes) != len(sources):
        raise InputError(f"{place}: after_mb has {len(sizes)} sizes, but after names {len(sources)} parts")
    needs: dict[str, float] = {}
    for source, size in zip(sources, sizes, strict=True):
        if source not in output_mb:
            hint = "; separate several names by |" if re.search("[,; ]", source) else ""
            raise InputError(f"{place}: it comes after {source[:60]!r}, but no part has that name{hint}")
        if source in needs:
            raise InputError(f"{place}: after names {source!r} twice")
        needs[source] = _edge_mb(size, f"{place}, after_mb") if size else output_mb[source]
    return needs


def _named_in(after: str, parts: Collection[str]) -> list[str]:
    """The names in a cell. Text that is no part's name may be a list, or a word for none."""
    names = []
    for cell in after.split("|"):
        if (name := cell.strip(BLANKS)) in parts:
            names.append(name)
        elif not re.fullmatch(_NO_PART, name):
            # pandas saves a list as ['a', 'b'], and whole numbers beside an empty cell as 1.0.
            listed = [
                re.sub(r"^(\d+)\.0$", r"\1", one.strip(f"{BLANKS}[]'\"")) for one in re.split("[,;]", name)
            ]
            listed = list(filter(None, listed))
            names += listed if all(one in parts for one in listed) else [name]
    return names


def _edge_mb(text: str, place: str) -> float:
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        raise InputError(f"{place}: {text!r} could have a decimal mark or a thousands mark")
    try:
        size_mb = float(text.replace(",", "."))
    except ValueError:
        size_mb = math.nan
    if not 0 <= size_mb <= limits.TASK_MB:
        raise InputError(f"{place}: {text[:60]!r} must be a number of MB from 0 to {limits.TASK_MB:g}")
    return size_mb


def _in_order(needs: Mapping[str, Mapping[str, float]], place: str) -> list[int]:
    """The rows, each after all that it waits for, and otherwise as they were given."""
    names, sorter = list(needs), graphlib.TopologicalSorter(needs)
    try:
        sorter.prepare()
    except graphlib.CycleError as error:
        cycle = list(map(repr, error.args[1]))
        shown = " -> ".join(cycle if len(cycle) <= 12 else [*cycle[:8], "…", *cycle[-2:]])
        raise InputError(f"{place}: the parts wait for each other in a cycle: {shown}") from None
    row_of = {name: row for row, name in enumerate(names)}
    ready: list[int] = []
    order = []
    while sorter.is_active():
        for name in sorter.get_ready():
            heapq.heappush(ready, row_of[name])
        order.append(heapq.heappop(ready))
        sorter.done(names[order[-1]])
    return order
