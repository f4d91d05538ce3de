"""The running means that a site keeps: how busy its uplink and CPU are, and its usual interference."""

from offramp.engine.queues import busy_s
from offramp.structs.routines import inline, routine
from offramp.vehicular.simulation.state import Rsu, State
from offramp.vehicular.simulation.uplinks import (
    remembered_share,
    usual_level,
)

USE_MEMORY_S = 4.0  # how far back an RSU's measure of its own use reaches


@inline
def recent_use(state: State, site: Rsu) -> tuple[float, float]:
    """The busy shares of its uplink and CPU, not yet faded by the time since the slot's start."""
    uplink, cpu = state.queues[site.uplink], state.queues[site.cpu]
    return (
        site.uplink_use + (busy_s(state, uplink) - site.uplink_busy_s) / (USE_MEMORY_S * uplink.cores),
        site.cpu_use + (busy_s(state, cpu) - site.cpu_busy_s) / (USE_MEMORY_S * cpu.cores),
    )


@routine
def remember_use(state: State, slots_passed: int) -> None:
    """Bring each site's means up to a slot's start."""
    slot_s = state.physics.slot_s
    kept, kept_level = 1 / (1 + slot_s / USE_MEMORY_S), remembered_share(state, slot_s)
    if slots_passed > 1:
        kept, kept_level = kept ** float(slots_passed), kept_level ** float(slots_passed)
    for index in range(len(state.sites)):
        site = state.sites[index]
        uplink_use, cpu_use = recent_use(state, site)
        site.uplink_use = uplink_use * kept
        site.cpu_use = cpu_use * kept
        site.arrivals_hz *= kept
        site.uplink_busy_s = busy_s(state, state.queues[site.uplink])
        site.cpu_busy_s = busy_s(state, state.queues[site.cpu])
        level = usual_level(state, site, slot_s * slots_passed, kept_level)
        site.usual_w = level * level
        site.amplitude_s = 0.0
        site.heard_s = state.now_s
