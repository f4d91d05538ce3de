"""Yesterday's plan, and what it costs to move devices from it."""

import math
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from offramp.assignment.model.plant import Plant
from offramp.assignment.model.problem import UNASSIGNED
from offramp.assignment.solving.whole import Solution
from offramp.studies.assign.case import Case, server_meant


@dataclass(frozen=True, eq=False)
class Previous:
    """Where devices were. Devices that have since left are ignored; those that joined were nowhere."""

    names: list[str | None]  # each device's server then, which may be gone
    backups: pl.Series  # likewise
    assignment: np.ndarray
    start: np.ndarray  # the plan, with the devices of servers that are gone on their backups
    move_cost: float

    @classmethod
    def of(cls, rows: pl.DataFrame, case: Case, move_cost: float) -> "Previous":
        rows = rows.with_columns(server_meant(pl.col("server", "backup"), case.servers))
        rows = pl.DataFrame({"device": case.devices}).join(rows, "device", "left", maintain_order="left")
        numbers = {server: index for index, server in enumerate(case.servers)}
        home, backup = (
            np.array([numbers.get(name, UNASSIGNED) for name in rows[column]])
            for column in ("server", "backup")
        )
        kept = np.where((home != UNASSIGNED) & (backup != home) & case.plant.survives, backup, UNASSIGNED)
        start = np.array([np.where(home == UNASSIGNED, backup, home), kept])
        return cls(rows["server"].to_list(), rows["backup"], home, start, move_cost)

    @property
    def was_placed(self) -> np.ndarray:
        return np.array([name is not None for name in self.names])

    def moved(self, assignment: np.ndarray) -> np.ndarray:
        """Whether each device had a server and is not on it now."""
        return self.was_placed & ((assignment != self.assignment) | (assignment == UNASSIGNED))

    def capped(self, spread: float) -> "Previous":
        """The same, with a move cost just above the `spread` of other costs. A larger would drown those."""
        return replace(self, move_cost=min(self.move_cost, 2.0 ** math.ceil(math.log2(2 * spread or 1))))

    def charged(self, plant: Plant) -> Plant:
        """The plant with the move cost. Beyond plain limits, staying put also breaks ties, before time."""
        kinds, ties = plant.kinds, plant.tie_break
        was = np.where(self.assignment == UNASSIGNED, UNASSIGNED, plant.kind[self.assignment])
        moves = self.was_placed[kinds.device] & (kinds.server != was[kinds.device])
        times = 0 if ties is None else ties / (ties.max(initial=0) * plant.device_count or 1)
        tie_break = None if plant.is_plain else moves + times / 2
        return replace(
            plant, kinds=replace(kinds, cost=kinds.cost + self.move_cost * moves), tie_break=tie_break
        )

    def uncapped(self, solution: Solution, cap: float, dearest: float) -> Solution:
        """A solution under the move cost `cap`, in real costs. Without moves no plan costs over `dearest`."""

        def real(cost: float) -> float:
            if cap == self.move_cost or not math.isfinite(cost):
                return cost
            return cost + (self.move_cost - cap) * max(math.ceil((cost - dearest) / cap - 1e-6), 0)

        outcome = solution.outcome
        history = [(step, real(cost)) for step, cost in outcome.history]
        return solution.having(bound=real(outcome.bound), history=history)
