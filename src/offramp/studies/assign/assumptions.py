"""What a result assumed of the floor because the tables were silent."""

import numpy as np
import polars as pl

from offramp.assignment.model.catalogue import for_sale_singly
from offramp.assignment.model.floor import AT_RANDOM, CPU, FREE_RUNNING
from offramp.assignment.model.samples import misses_tail
from offramp.errors import some_of
from offramp.studies.assign.case import Case


def assumptions_of(case: Case) -> list[str]:
    if case.floor is None or case.tables is None:
        return []
    floor, factory, servers = case.floor, case.floor.factory, case.tables.servers
    singles, cut = case.single_rows, _zones_cut_within(factory.links)
    said = {
        f"every rate {100 * factory.growth:g} % above the table's": factory.growth > 0,
        f"purchase prices spread over {case.months:g} months": "price" in servers.rows.columns,
        f"no more than one of {some_of(singles, 3) if singles else ''}, for want of a count": bool(singles),
        "any number of each model that has no count": servers.lists_models
        and bool(for_sale_singly(servers.rows).any()),
        f"no link within {some_of(cut, 3) if cut else ''}, since --links lists none": bool(cut),
        "that the count of a server with no zone is for each zone": factory.links is not None
        and ("zone" not in servers.rows.columns or servers.rows["zone"].has_nulls()),
        "each server as fast as the machine on which run times were measured": (
            "speed" in servers.rows.columns and "speed" not in servers.headers
        ),
    }
    if factory.has_queues:
        is_fixed = ((floor.spread == 0) & (floor.sources["amount"] > 0))[:, CPU:].any(axis=1)
        header = case.tables.devices.headers.get("trigger", "trigger")
        is_random = (floor.clock == AT_RANDOM) & (floor.sources["rate_hz"] > 0)
        is_free = floor.clock == FREE_RUNNING
        samples = case.tables.runtimes
        fewest = samples.rows["device"].unique_counts().to_numpy().min() if samples else 0
        said |= {
            f"an exponential tail beyond a device's longest sample, of as few as {fewest:,}": (
                fewest > 0 and misses_tail(fewest, factory.on_time)
            ),
            f"fixed run times{_for(is_fixed)}": bool(is_fixed.any()),
            f"no common trigger{_for(is_free)}": is_free.sum() > 1,
            f"that devices with one {header} and period fire together": header
            in case.tables.devices.own.columns,
            f"tasks at random instants{_for(is_random)}": bool(is_random.any()),
            "no limit on a server's link where none is given": bool(np.isinf(floor.speed[:, 0]).any()),
            "no other traffic on the links": True,
        }
    return [words for words, is_so in said.items() if is_so]


def _zones_cut_within(links: pl.DataFrame | None) -> list[str]:
    """The zones with devices and servers, where the first may not use the second."""
    if links is None:
        return []
    ends = links.select("device_zone", "server_zone").rows()
    linked = {one for one, other in ends if one == other}
    return sorted(({*links["device_zone"]} & {*links["server_zone"]}) - linked)


def _for(devices: np.ndarray) -> str:
    count = int(devices.sum())
    return "" if devices.all() else f" for {count:,} device{'s' * (count > 1)}"
