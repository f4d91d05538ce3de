"""A scenario made ready to run: its files read, its sites placed, its numbers in SI units."""

import dataclasses
import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.lib.recfunctions import repack_fields
from numpy.typing import NDArray

from offramp.engine.records import INSTANT_S
from offramp.readers.graphs import TaskGraph
from offramp.readers.trace import Trace
from offramp.storage import digest
from offramp.structs.layout import NONE, records
from offramp.vehicular.scenario.declaration import Facts, Stage
from offramp.vehicular.scenario.keys import OffloadKeys, Scenario
from offramp.vehicular.simulation.state import CLOUD, DROP, FIRST_FURTHER, RSU
from offramp.vehicular.system.channels import neighbours
from offramp.vehicular.system.fleet import FleetTable
from offramp.vehicular.system.graphs import graph_fields
from offramp.vehicular.system.own_columns import OwnColumns
from offramp.vehicular.system.sites import default_sites
from offramp.vehicular.system.surroundings import Surroundings
from offramp.vehicular.system.surroundings.links import Links
from offramp.vehicular.system.units import (
    class_records,
    modems,
    physics_record,
    site_records,
    watts,
)
from offramp.vehicular.world.radio import reach_m2
from offramp.vehicular.world.records import Leg, Point, TraceRow

LONG_DEADLINE_S = 10.0


class Window(NamedTuple):
    """Tasks arrive in slots `first_slot` to `end_slot` - 1, and count from `first_counted_s`."""

    first_slot: int
    end_slot: int
    first_counted_s: float


@dataclass(frozen=True, eq=False)
class Traffic:
    """A trace, and what is worked out from it once for all the systems that use it."""

    trace: Trace
    _placed: dict[tuple[int | None, float, float], pl.DataFrame] = dataclasses.field(default_factory=dict)

    @cached_property
    def fields(self) -> dict[str, Any]:
        """The trace's fields of the world."""
        trace, starts = self.trace, self.trace.leg_start
        return {
            "legs": records(
                Leg,
                len(starts) - 1,
                vehicle=trace.leg_vehicle,
                first_row=starts[:-1],
                last_row=starts[1:] - 1,
            ),
            "rows": records(TraceRow, len(trace.time_s), time_s=trace.time_s, x_m=trace.x_m, y_m=trace.y_m),
        }

    def sites(self, count: int | None, from_s: float, to_s: float) -> pl.DataFrame:
        if (key := (count, from_s, to_s)) not in self._placed:
            self._placed[key] = default_sites(self.trace, *key)
        return self._placed[key]

    def __getstate__(self) -> dict[str, Any]:
        return {"trace": self.trace, "_placed": self._placed}


@dataclass(frozen=True, eq=False)
class System:
    scenario: Scenario
    traffic: Traffic | None  # None on a built-in road
    vehicle_names: list[str]
    site_table: pl.DataFrame
    file_tasks: Any  # FileTask records
    class_names: list[str | None]  # None for tasks that have no class
    duration_s: float
    fleet: FleetTable
    own_columns: OwnColumns
    ignored: dict[str, list[str]] = dataclasses.field(default_factory=dict)  # unused columns, by file
    task_graphs: dict[int, TaskGraph] = dataclasses.field(default_factory=dict)  # by the number of the class
    surroundings: Surroundings = dataclasses.field(default_factory=Surroundings)

    @property
    def start_s(self) -> float:
        return self.scenario.traffic.start_s

    @property
    def target_count(self) -> int:
        """One more than the highest target that is offered."""
        offload = self.scenario.offload
        if further := offload.rsus - 1 + offload.peers:
            return FIRST_FURTHER + further
        return 1 + (DROP if offload.drop else CLOUD if self.scenario.cloud.offered else RSU)

    @property
    def has_freedoms(self) -> bool:
        """Whether there is more to decide than local, the nearest RSU or the cloud."""
        return self.scenario.offload.model_dump() != OffloadKeys().model_dump()

    @property
    def has_batches(self) -> bool:
        """Whether several tasks can wait at one instant that cannot see each other."""
        offload, is_slotted = self.scenario.offload, self.scenario.decisions == "slotted"
        has_whole = len(self.task_graphs) < len(self.class_names)  # parts are decided one by one
        return has_whole and offload.rsus + offload.peers == 1 and (is_slotted or len(self.file_tasks) > 0)

    @cached_property
    def classes(self) -> Any:
        return class_records(self.scenario, self.class_names)

    @cached_property
    def graphs(self) -> dict[str, Any]:
        return graph_fields([self.task_graphs.get(kind) for kind in range(len(self.class_names))])

    @cached_property
    def physics(self) -> Any:
        physics = physics_record(
            self.scenario, self.duration_s, self.sites, self.classes, self.fleet.equipment
        )
        idle_j = self.scenario.rsu.idle_w * len(self.sites) * self.duration_s
        physics["rsu_idle_j"] = idle_j and idle_j / self.expected_tasks
        return physics

    @property
    def sites(self) -> Any:
        return self._sites_and_links[0]

    @property
    def propagation(self) -> dict[str, Any]:
        return self._sites_and_links[1]

    @property
    def neighbours(self) -> dict[str, Any]:
        return self._sites_and_links[2]

    @cached_property
    def _sites_and_links(self) -> tuple[Any, dict[str, Any], dict[str, Any]]:
        sites = site_records(self.site_table, self.scenario)
        fields = self.surroundings.fields(self.scenario, self.site_table, sites)
        laws, loudest_w = (
            fields["laws"][fields["antennas"]["law"]],
            watts(self.fleet.equipment["tx_power_dbm"].max()),
        )
        return sites, fields, neighbours(sites, laws, Links(fields).gains, loudest_w)

    @property
    def laws(self) -> dict[str, Any]:
        return modems(self.scenario)

    @property
    def has_one_law(self) -> bool:
        """Whether the nearest site in range serves a vehicle, and not the one with the best mean gain."""
        return bool(self.propagation["has_one_law"])

    def mean_gains(self, x_m: Any, y_m: Any, *, serves: bool = True) -> NDArray[np.float64]:
        """Gains as [sites, positions], without shadowing. A link that only interferes `serves` not."""
        return Links(self.propagation).gains(np.arange(len(self.sites)), x_m, y_m, serves=serves)

    def serving(self, x_m: Any, y_m: Any) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        """For each position, the site that serves it, or NONE; and the mean gain of that link, or 0."""
        gains, x_m, y_m = Links(self.propagation).gains, np.asarray(x_m), np.asarray(y_m)
        serving, best, gain = np.full(len(x_m), NONE), np.full(len(x_m), -np.inf), np.zeros(len(x_m))
        for index, site in enumerate(self.sites):
            apart_m2 = (x_m - site["x_m"]) ** 2 + (y_m - site["y_m"]) ** 2
            near = np.flatnonzero(apart_m2 <= reach_m2(site["range_m"]))
            merit = (
                -apart_m2[near] if self.has_one_law else gains([index], x_m[near], y_m[near], serves=False)[0]
            )
            won = near[merit > best[near]]
            best[near] = np.maximum(best[near], merit)
            serving[won], gain[won] = index, gains([index], x_m[won], y_m[won], serves=True)[0]
        return serving, gain

    @property
    def shared_fields(self) -> dict[str, Any]:
        """The world's fields that all episodes read and none writes."""
        x_m, y_m = self.sites["x_m"], self.sites["y_m"]
        along_m, reach = y_m if self.physics["is_along_y"][0] else x_m, reach_m2(self.sites["range_m"])
        line = records(
            Point, len(x_m), along_m=along_m, x_m=x_m, y_m=y_m, reach_m2=reach, index=np.arange(len(x_m))
        )
        own = {"physics": self.physics, "classes": self.classes, "file_tasks": self.file_tasks}
        return (
            own
            | self.laws
            | self.propagation
            | {"site_line": line[along_m.argsort()]}
            | (self.traffic.fields if self.traffic else {})
        )

    @cached_property
    def window(self) -> Window:
        by_time = math.ceil((self.duration_s - INSTANT_S) / self.scenario.slot_s)
        end_slot = int(self.file_tasks["slot"][-1]) + 1 if len(self.file_tasks) else by_time
        return Window(0, end_slot, float(self.start_s + self.scenario.warmup_s))

    @cached_property
    def busy_and_vehicle_s(self) -> tuple[float, float]:
        if self.traffic is None:
            return self.duration_s, self.duration_s * len(self.vehicle_names)
        busy_s, vehicle_s = self.traffic.trace.busy_and_vehicle_s(
            self.start_s, self.start_s + self.duration_s
        )
        return busy_s, vehicle_s * self.scenario.traffic.fraction

    @property
    def expected_tasks(self) -> float:
        """The mean number of tasks in one seed."""
        return len(self.file_tasks) or self.busy_and_vehicle_s[1] * float(self.class_rates_hz.sum())

    @cached_property
    def class_shares(self) -> NDArray[np.float64]:
        """Each class's share of the tasks."""
        counts = np.bincount(self.file_tasks["task_class"], minlength=len(self.class_names))
        weights = counts if len(self.file_tasks) else self.class_rates_hz
        return weights / weights.sum()

    @property
    def has_parts(self) -> bool:
        """Whether a task can run in several places."""
        return bool(self.task_graphs) or self.scenario.offload.split

    @property
    def parts_per_task(self) -> float:
        """The mean number of parts, with a whole task as one."""
        return float(self.class_shares @ np.maximum(1, self.graphs["graphs"]["part_count"]))

    @cached_property
    def class_rates_hz(self) -> NDArray[np.float64]:
        """The tasks of each class that an average vehicle makes in a second."""
        vehicle_s = np.ones(len(self.vehicle_names))
        if self.traffic and len(self.fleet.equipment) > 1:
            vehicle_s = self.traffic.trace.each_vehicles_s(self.start_s, self.start_s + self.duration_s)
        shares = np.bincount(self.fleet.rows, vehicle_s, len(self.fleet.equipment)) / vehicle_s.sum()
        return shares @ self.fleet.rates_hz(self.classes)

    @cached_property
    def usual_task(self) -> tuple[float, float, float]:
        """The mean bits, cycles and deadline. Where there is no deadline, it stands in as a long one."""
        if len(self.file_tasks):
            columns, weights = [self.file_tasks[name] for name in ("size_bits", "cycles", "deadline_s")], None
        else:
            columns = [
                self.classes[name].mean(axis=1) for name in ("size_bits", "cycles_per_bit", "deadline_s")
            ]
            columns[1], weights = columns[0] * columns[1], self.class_rates_hz
        columns[2] = np.where(columns[2] < math.inf, columns[2], LONG_DEADLINE_S)
        kinds = self.file_tasks["task_class"] if len(self.file_tasks) else np.arange(len(self.class_names))
        for kind, graph in self.task_graphs.items():
            for at, amount in enumerate(graph.offloaded()):
                columns[at] = np.where(kinds == kind, max(1.0, amount), columns[at])
        bits, cycles, deadline_s = (float(np.average(column, weights=weights)) for column in columns)
        return bits, cycles, deadline_s

    @property
    def usual_deadline_s(self) -> float:
        return self.usual_task[2]

    @cached_property
    def digest(self) -> str:
        """A hash of all that an episode reads, and not of a file's name or place."""
        trace = (self.traffic.trace.digest if self.traffic else "") + self.surroundings.digest
        arrays = self.physics, self.classes, self.sites, self.file_tasks, *self.laws.values()
        arrays += tuple(self.graphs.values()) if self.task_graphs else ()
        arrays += self.propagation["laws"], self.propagation["antennas"]
        arrays += (*self.fleet, *self.own_columns.arrays)
        others = f"{trace} {self.window} {len(self.vehicle_names)} {self.scenario.radio.whole_band}"
        return digest([others.encode(), *(repack_fields(array).tobytes() for array in arrays)])

    @property
    def input_files(self) -> list[Path]:
        return self.scenario.files()

    @property
    def deadlines_s(self) -> NDArray[np.float64]:
        """Those of the file's tasks, or else the ends of each class's range. Infinity stands for none."""
        return np.asarray((self.file_tasks if len(self.file_tasks) else self.classes)["deadline_s"])

    @property
    def facts(self) -> Facts:
        """What settles whether the scenario's keys have an effect."""
        has_deadlines = bool(np.isfinite(self.deadlines_s).any())
        has_buildings = self.surroundings.walls is not None
        return Facts(self.scenario, Stage.SYSTEM, self.site_table, has_deadlines, has_buildings=has_buildings)

    def with_sites(self, site_table: pl.DataFrame) -> "System":
        # The engine needs a site to measure distances from, so none becomes one that nothing reaches.
        if site_table.is_empty():
            site_table = pl.DataFrame({"site": [""], "x_m": 0.0, "y_m": -1e9})
        return dataclasses.replace(self, site_table=site_table)

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
