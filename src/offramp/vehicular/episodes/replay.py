"""Where the vehicles of one seed were, for a report's replay."""

import math
from typing import Any

import numpy as np
import polars as pl

from offramp.compiled import kernel
from offramp.engine.records import INSTANT_S
from offramp.vehicular.episodes.blank import Setup
from offramp.vehicular.episodes.episode import Episode
from offramp.vehicular.simulation.state import state_at
from offramp.vehicular.system.system import System
from offramp.vehicular.world.mobility import is_on_road, located
from offramp.vehicular.world.records import TRACE
from offramp.vehicular.world.slots import enter_slot


def replay_frames(system: System, seed: int, count: int, max_s: float) -> pl.DataFrame:
    """`count` snapshots (`time_s`, `vehicle`, `x_m`, `y_m`), evenly over the time that has vehicles."""
    slot_s = system.scenario.slot_s
    end_slot = min(system.window.end_slot, math.ceil(max_s / slot_s))
    slots: Any = range(0, end_slot, math.ceil(end_slot / count))
    if system.traffic:
        starts_s, ends_s = (
            np.clip(s - system.start_s, 0, end_slot * slot_s) for s in system.traffic.trace.leg_times_s
        )
        reached_s = np.maximum.accumulate(ends_s)
        idle_s = np.cumsum(np.maximum(0, starts_s - np.r_[0, reached_s[:-1]]))
        busy_s = np.linspace(0, reached_s[-1] - idle_s[-1], count, endpoint=False)
        times_s = busy_s + idle_s[np.searchsorted(starts_s - idle_s, busy_s + INSTANT_S) - 1]
        slots = np.unique(
            np.minimum(np.ceil((times_s - INSTANT_S) / slot_s), end_slot - 1).astype(int)
        ).tolist()
    state = Episode(system, seed, "equal", Setup()).state
    frames = [_positions_at(state.address, slot) for slot in slots]
    return pl.DataFrame(np.concatenate(frames), schema=["time_s", "vehicle", "x_m", "y_m"], orient="row")


@kernel
def _positions_at(address: int, slot: int) -> Any:
    state = state_at(address)
    while state.slot < slot:
        enter_slot(state, slot if state.physics.road == TRACE else state.slot + 1)
    rows, count = np.empty((state.present_count, 4)), 0
    for place in range(state.present_count):
        vehicle = located(state, state.present[place])
        rows[count, 0], rows[count, 1] = state.slot_start_s, state.present[place]
        rows[count, 2], rows[count, 3] = vehicle.x_m, vehicle.y_m
        count += is_on_road(state, vehicle, state.slot_start_s)
    return rows[:count]
