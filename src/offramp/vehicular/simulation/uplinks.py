"""Uploads, and their interference at the other sites of their channel.

A site's interference is kept exact as uploads start and end. Its rates follow once it has moved by a
tolerance, since following every step would take time in the square of the uploads.
"""

import math

from offramp.engine.disciplines import reconsider, served_stages, set_outsiders
from offramp.engine.queues import change_rate, rates_change, set_rate
from offramp.engine.records import INSTANT_S
from offramp.structs.layout import NONE, Rows
from offramp.structs.native import part
from offramp.structs.routines import inline, routine, routine_with
from offramp.vehicular.simulation.prefetching import prefetch_uploads
from offramp.vehicular.simulation.state import Cell, RoadStage, Rsu, State
from offramp.vehicular.world.line_of_sight import ray
from offramp.vehicular.world.powers import exp2
from offramp.vehicular.world.propagation import TO_SITES
from offramp.vehicular.world.radio import (
    chance_gain,
    distance_m2,
    interfering_level,
    map_shortfall,
    power_law,
    ray_law,
    site_gain,
    squared,
)
from offramp.vehicular.world.rates import carried_bps, planned_bps, uplink_sinr

INTERFERENCE_MEMORY_S = 0.3  # the mean age of what a site remembers, whatever the slot
TOLERANCE = 0.1  # of noise and interference together: 0.4 dB
DRIFT = 0.02  # of its site's range: how far an upload moves before the others hear that it has


@inline
def follows_events(state: State) -> bool:
    """Whether interference follows each event now. The paper's model holds it for the slot."""
    return not (state.physics.is_slotted or state.needs_rates)


@inline
def remembered_share(state: State, passed_s: float) -> float:
    """The share of the usual level that is left after so long. Only slots remember silence before the run."""
    listened_s = math.inf if state.physics.is_slotted else state.now_s - state.begun_s
    return max(0.0, 1 - passed_s / max(INSTANT_S, min(INTERFERENCE_MEMORY_S, listened_s)))


@inline
def usual_level(state: State, site: Rsu, passed_s: float, kept: float) -> float:
    """The root of the usual interference. As amplitudes are averaged, one loud moment counts for less."""
    level = (site.amplitude_s + math.sqrt(site.heard_w) * (state.now_s - site.heard_s)) / passed_s
    return level + kept * (math.sqrt(site.usual_w) - level)


@inline
def usual_so_far_w(state: State, site: Rsu) -> float:
    """The usual interference as if the slot ended now, so that a decider knows no less in a long slot."""
    passed_s = state.now_s - state.slot_start_s
    if passed_s <= INSTANT_S or site.near_stop == site.near_start:
        return site.usual_w
    level = usual_level(state, site, passed_s, remembered_share(state, passed_s))
    return level * level


@inline
def expected_bps(state: State, site: Rsu, signal_w: float) -> float:
    """What a discipline plans with. It holds until the slot ends, so interference reorders no queue."""
    interference_w = site.heard_w if state.physics.is_slotted else usual_so_far_w(state, site)
    return planned_bps(state.uplink, site.bandwidth_hz, uplink_sinr(site, signal_w, interference_w))


@inline
def _rate_now_bps(state: State, site: Rsu, stage: RoadStage) -> float:
    """An upload's rate at the interference that its site has heard. An unranked one also expects that."""
    sinr = uplink_sinr(site, stage.signal_w, site.heard_w)
    bps = planned_bps(state.uplink, site.bandwidth_hz, sinr)
    if not state.ranks_uploads:
        stage.expected_rate = bps
    return bps if sinr >= state.uplink.least_sinr else carried_bps(state.uplink, site.bandwidth_hz, sinr)


@inline
def prepare_upload(state: State, site: Rsu, stage: RoadStage) -> None:
    """Give an upload its rates, before it joins the site's uplink."""
    if follows_events(state) and state.queues[site.uplink].count == 0:
        follow_interference(state, site)
    stage.rate = _rate_now_bps(state, site, stage)
    if state.ranks_uploads:
        stage.expected_rate = expected_bps(state, site, stage.signal_w)


@inline
def notice_upload(state: State, stage: RoadStage) -> None:
    """Radiate an upload at its new weight. `spread_interference` must follow."""
    site = state.sites[stage.site]
    if state.ranks_uploads and stage.weight > 0:
        set_rate(state, stage, _rate_now_bps(state, site, stage))
    if not follows_events(state):
        site.has_moved = True
    elif site.near_stop > site.near_start:
        if stage.noticed_weight == 0:
            _note_position(state, stage)
        if state.queues[site.uplink].served_count:
            _radiate(state, site, stage, stage.weight - stage.noticed_weight)
        else:
            _silence(state, site)
        _mark_touched(state, stage.site)


@inline
def _mark_touched(state: State, index: int) -> None:
    site = state.sites[index]
    if not site.is_touched:
        site.is_touched = True
        site.next_touched = state.first_touched
        state.first_touched = index


@routine
def share_airtime(state: State, index: int) -> None:
    """Let the uploads and downloads that a site serves take turns on one band, under half duplex."""
    site = state.sites[index]
    set_outsiders(state, site.uplink, served_stages(state.queues[site.downlink]))
    set_outsiders(state, site.downlink, served_stages(state.queues[site.uplink]))
    if not follows_events(state):
        site.has_moved = True
    elif site.near_stop > site.near_start:
        _mark_touched(state, index)


@inline
def _note_position(state: State, stage: RoadStage) -> None:
    stage.x_m = state.vehicles[stage.vehicle].x_m
    stage.y_m = state.vehicles[stage.vehicle].y_m


@routine_with(fastmath={"contract"})
def renew_signals(state: State) -> None:
    """Bring each upload's signal up to the slot. Under one law, the path gains come last, in vectors."""
    count, slants_m2 = 0, state.slants_m2
    for number in range(len(state.sites)):
        prefetch_uploads(state, number)
        site = state.sites[number]
        index = state.queues[site.uplink].first
        while index != NONE:
            state.renewed[count] = index
            slants_m2[count] = _renew_signal(state, site, state.stages[index])
            count, index = count + 1, state.stages[index].next
    uploads = part(state.renewed, 0, count if state.has_one_law else 0)
    level, exponent = state.laws[TO_SITES].level, state.laws[TO_SITES].exponent
    for place in range(len(uploads)):
        slants_m2[place] = power_law(level, exponent, slants_m2[place])
    for place in range(len(uploads)):
        state.stages[uploads[place]].signal_w *= slants_m2[place]


@inline
def _renew_signal(state: State, site: Rsu, stage: RoadStage) -> float:
    """Renew all of it but any path gain under one law. Returns the square of the slant distance."""
    vehicle, drift_m = (
        state.vehicles[stage.vehicle],
        0.0 if state.physics.is_slotted else DRIFT * site.range_m,
    )
    site.has_moved |= (stage.weight > 0) & (distance_m2(stage, vehicle) > drift_m * drift_m)
    horizontal_m2 = distance_m2(site, vehicle)
    if state.has_one_law:
        stage.signal_w = stage.power_w * chance_gain(state, TO_SITES, stage.site, stage.vehicle)
    else:
        stage.signal_w = stage.power_w * site_gain(state, stage.site, stage.vehicle, horizontal_m2)
    return horizontal_m2 + site.mast_m2


@inline
def spread_interference(state: State) -> None:
    first = state.first_touched
    state.first_touched = NONE
    index = first
    while index != NONE:
        _add_to_neighbours(state, state.sites[index])
        index = state.sites[index].next_touched
    while first != NONE:
        site = state.sites[first]
        site.is_touched = False
        sites, near_site, now_s = state.sites, state.near_site, state.now_s
        for entry in range(site.near_start, site.near_stop):
            other = sites[near_site[entry]]
            # Steps at one instant are one step.
            allowed_w = TOLERANCE * (other.noise_w + other.heard_w) * (other.heard_s != now_s)
            if abs(other.interference_w - other.heard_w) > allowed_w:
                follow_interference(state, other)
        first = site.next_touched


@routine
def follow_interference(state: State, site: Rsu) -> None:
    """Bring a site's rates up to its interference."""
    site.amplitude_s += math.sqrt(site.heard_w) * (state.now_s - site.heard_s)
    site.heard_w = max(0.0, site.interference_w)
    site.heard_s = state.now_s
    if state.queues[site.uplink].served_count == 0:
        return
    queue = rates_change(state, site.uplink)
    stages, index = state.stages, queue.first
    for _ in range(queue.served_count):
        stage = stages[index]
        change_rate(queue, stage, _rate_now_bps(state, site, stage))
        index = stage.next


@routine
def plan_uploads(state: State, site: Rsu) -> None:
    index = state.queues[site.uplink].first
    while index != NONE:
        stage = state.stages[index]
        stage.expected_rate = expected_bps(state, site, stage.signal_w)
        index = stage.next
    reconsider(state, site.uplink)


@routine
def renew_uplinks(state: State) -> None:
    """Bring interference up to the slot's positions, and all rates up to that."""
    sites = state.sites
    for index in range(len(sites)):
        site = sites[index]
        prefetch_uploads(state, index)
        if site.has_moved and site.near_stop > site.near_start:
            queue = state.queues[site.uplink]
            _silence(state, site)
            member = queue.first
            for _ in range(queue.served_count):
                _note_position(state, state.stages[member])
                _radiate(state, site, state.stages[member], state.stages[member].weight)
                member = state.stages[member].next
            _add_to_neighbours(state, site)
        site.has_moved = False
    for index in range(len(sites)):
        site, heard_w = sites[index], sites[index].heard_w
        prefetch_uploads(state, index)
        follow_interference(state, site)
        is_replanned = state.ranks_uploads and state.physics.is_slotted and site.heard_w != heard_w
        if is_replanned and state.queues[site.uplink].count:
            plan_uploads(state, site)


@inline
def _silence(state: State, site: Rsu) -> None:
    for entry in range(site.near_start, site.near_stop):
        state.radiated_w[entry] = 0.0


@routine_with(fastmath={"contract"})
def _radiate(state: State, site: Rsu, stage: RoadStage, weight: float) -> None:
    start, count = site.near_start, padded(site.near_stop - site.near_start)
    xs_m, ys_m = part(state.near_x_m, start, count), part(state.near_y_m, start, count)
    masts_m2, radiated_w = part(state.near_mast_m2, start, count), part(state.radiated_w, start, count)
    x_m, y_m, power_w = stage.x_m, stage.y_m, weight * stage.power_w
    if state.has_one_law:
        level, exponent = state.laws[TO_SITES].level, state.laws[TO_SITES].exponent
        for entry in range(count):
            slant_m2 = squared(xs_m[entry] - x_m, ys_m[entry] - y_m) + masts_m2[entry]
            radiated_w[entry] += power_w * power_law(level, exponent, slant_m2)
        return
    others, levels, exponents = part(state.near_site, start, count), state.near_levels, state.near_exponents
    wedges, steps = state.near_wedges, state.near_steps
    shortfall = map_shortfall(state, stage.site, x_m, y_m)
    for entry in range(count):
        wedges[entry], steps[entry] = ray(others[entry], x_m - xs_m[entry], y_m - ys_m[entry])
    for entry in range(site.near_stop - start):
        slant_m2 = squared(xs_m[entry] - x_m, ys_m[entry] - y_m) + masts_m2[entry]
        line = wedges[entry], steps[entry]
        number, level, exponents[entry] = ray_law(state, others[entry], (x_m, y_m), slant_m2, line, False)
        levels[entry] = interfering_level(number, level, shortfall)
    for entry in range(count):
        slant_m2 = squared(xs_m[entry] - x_m, ys_m[entry] - y_m) + masts_m2[entry]
        radiated_w[entry] += power_w * power_law(levels[entry], exponents[entry], slant_m2)


@inline
def padded(count: int) -> int:
    """The room for a site's neighbours: whole vectors, unless there are only one or two."""
    return count if count <= 2 else (count + 7) & -8


@routine
def _add_to_neighbours(state: State, site: Rsu) -> None:
    """Pass on to its neighbours what its uploads now radiate."""
    queue, sites, near_site = state.queues[site.uplink], state.sites, state.near_site
    radiated_w, given_w, pace = state.radiated_w, state.given_w, queue.pace
    for entry in range(site.near_start, site.near_stop):
        sites[near_site[entry]].interference_w += radiated_w[entry] * pace - given_w[entry]
        given_w[entry] = radiated_w[entry] * pace


@routine
def sum_far_interference(state: State) -> None:
    """Sum what comes from beyond each site's neighbours, as if sent evenly from the sites of its cell.

    A site's uploads radiate at most one vehicle's power between them (but for `whole_band`), so the error is
    at most the sum, over the far sites, of that power times the gain from the nearest point of their range.
    Among buildings it takes the line of sight between the two sites.
    """
    sites, cells = state.sites, state.cells
    for cell in range(len(cells)):
        cells[cell].upload_w = cells[cell].download_w = 0.0
    for index in range(len(sites)):
        site = sites[index]
        prefetch_uploads(state, index)
        queue = state.queues[site.uplink]
        member = queue.first
        for _ in range(queue.served_count):
            stage = state.stages[member]
            vehicle, power_w = state.vehicles[stage.vehicle], stage.power_w * stage.weight * queue.pace
            shortfall = map_shortfall(state, index, vehicle.x_m, vehicle.y_m)
            cells[site.cell].upload_w += power_w * exp2(-shortfall) if shortfall else power_w
            member = stage.next
        cells[site.cell].download_w += site.power_w * (state.queues[site.downlink].count > 0)
    count = len(state.far_gains) // len(sites)
    for index in range(len(sites)):
        _sum_cells(
            sites[index],
            part(state.far_gains, index * count, count),
            part(cells, sites[index].first_cell, count),
        )


@routine_with(fastmath={"reassoc", "contract", "nsz"})
def _sum_cells(site: Rsu, gains: Rows[float], cells: Rows[Cell]) -> None:
    upload_w = download_w = 0.0
    for cell in range(len(cells)):
        upload_w += gains[cell] * cells[cell].upload_w
        download_w += gains[cell] * cells[cell].download_w
    site.interference_w += upload_w - site.far_w
    site.far_w = upload_w
    site.far_down_w = download_w
