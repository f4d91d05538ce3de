"""Task graphs as the simulation reads them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from offramp.readers.graphs import TaskGraph
from offramp.structs.layout import records
from offramp.vehicular.simulation.state import Graph, GraphPart, Need


def graph_fields(graphs: Sequence[TaskGraph | None]) -> dict[str, Any]:
    """The state's fields for one graph a class, or None for a class of whole tasks."""
    heads = records(Graph, len(graphs))
    parts, needs = [records(GraphPart, 0)], [records(Need, 0)]
    successors: list[Any] = [np.zeros(0, np.int32)]
    for head, graph in zip(heads, graphs, strict=True):
        if graph is None:
            continue
        first_part, first_need, first_successor = (
            sum(map(len, lists)) for lists in (parts, needs, successors)
        )
        count, later_cycles = len(graph.cycles), graph.later_cycles()
        rank = graph.cycles + later_cycles
        need_counts, successor_counts = (
            np.bincount(ends, minlength=count) for ends in (graph.targets, graph.sources)
        )
        roots, by_target = np.flatnonzero(need_counts == 0), np.lexsort((graph.sources, graph.targets))
        head["input_bits"], head["cycles"] = graph.input_bits.sum(), graph.cycles.sum()
        head["is_chain"] = np.count_nonzero(graph.targets == graph.sources + 1) == count - 1
        head["first_part"], head["part_count"] = first_part, count
        head["first_root"], head["root_count"] = first_successor + len(graph.sources), len(roots)
        own = records(
            GraphPart,
            count,
            cycles=graph.cycles,
            input_bits=graph.input_bits,
            result_bits=graph.result_bits * (successor_counts == 0),
            later_cycles=later_cycles,
            first_need=first_need + need_counts.cumsum() - need_counts,
            need_count=need_counts,
            first_successor=first_successor + successor_counts.cumsum() - successor_counts,
            successor_count=successor_counts,
            is_on_vehicle=graph.is_on_vehicle,
        )
        parts.append(own)
        needs.append(
            records(Need, len(by_target), bits=graph.edge_bits[by_target], source=graph.sources[by_target])
        )
        successors.append(graph.targets[np.lexsort((graph.targets, -rank[graph.targets], graph.sources))])
        successors.append(roots[np.argsort(-rank[roots], kind="stable")])
    return {
        "graphs": heads,
        "graph_parts": np.concatenate(parts, dtype=parts[0].dtype),
        "needs": np.concatenate(needs, dtype=needs[0].dtype),
        "successors": np.concatenate(successors),
    }
