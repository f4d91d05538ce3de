"""The radio links of offloaded tasks, renewed at each slot's start."""

import math

from offramp.compiled import kernel
from offramp.vehicular.allocators import choose_shares
from offramp.vehicular.radio import covers, distance_m2, downlink_bps, link_gain, path_gain, rate_bps
from offramp.vehicular.records import DOWNLOAD, LEFT_RANGE, NONE, SRPT, UPLOAD
from offramp.vehicular.roadside import USE_MEMORY_S, end_offloaded
from offramp.vehicular.state import State

INTERFERENCE_MEMORY_S = 0.2


@kernel
def update_links(state: State, slots_passed: int) -> None:
    """Lose the tasks whose vehicles have left (C7), and renew the uploads' gains."""
    model, sites, tasks, vehicles = state.model[0], state.sites, state.tasks, state.vehicles
    remembered = (1 + model.slot_s / USE_MEMORY_S) ** -float(slots_passed)
    renewed = 1 - (1 + model.slot_s / INTERFERENCE_MEMORY_S) ** -float(slots_passed)
    for site_index in range(len(sites)):
        site = sites[site_index]
        site.uplink_use *= remembered
        site.cpu_use *= remembered
        site.arrivals_hz *= remembered
        # Averaged as amplitudes, so that one loud slot counts for less.
        usual = math.sqrt(site.usual_interference_w)
        site.usual_interference_w = (usual + renewed * (math.sqrt(site.interference_w) - usual)) ** 2
        previous, index = NONE, site.first_task
        while index != NONE:
            task = tasks[index]
            following, vehicle = task.next, vehicles[task.vehicle]
            if not covers(site, vehicle):
                end_offloaded(state, previous, index, LEFT_RANGE, state.now_s)
            else:
                previous = index
                if task.stage == UPLOAD:
                    task.signal_w = vehicle.tx_power_w * link_gain(model, distance_m2(site, vehicle), vehicle)
                    if state.allocator == SRPT:  # the only one whose first choice needs the rates
                        task.rate = rate_bps(model, task.signal_w, site.interference_w)
            index = following


@kernel
def fix_rates(state: State) -> None:
    """Work out the interference from a first choice of shares, and from it the slot's rates."""
    model, sites, tasks, vehicles = state.model[0], state.sites, state.tasks, state.vehicles
    by_channel, scratch = state.by_channel, state.scratch
    for site_index in range(len(sites)):
        site = sites[site_index]
        site.interference_w = 0.0
        site.is_sending = site.in_stage[DOWNLOAD] > 0
    for site_index in range(len(sites)):
        site = sites[site_index]
        if site.in_stage[UPLOAD] == 0 or site.channel_stop - site.channel_start == 1:
            continue
        choose_shares(model, state.allocator, site, tasks, scratch, state.now_s)
        index = site.first_task
        while index != NONE:
            task = tasks[index]
            if task.stage == UPLOAD and task.share > 0:
                vehicle = vehicles[task.vehicle]
                radiated_w = task.share * vehicle.tx_power_w
                for place in range(site.channel_start, site.channel_stop):
                    if by_channel[place] != site_index:
                        other = sites[by_channel[place]]
                        other.interference_w += radiated_w * path_gain(model, distance_m2(other, vehicle))
            index = task.next
    for site_index in range(len(sites)):
        site = sites[site_index]
        index = site.first_task
        while index != NONE:
            task = tasks[index]
            if task.stage == UPLOAD:
                task.rate = rate_bps(model, task.signal_w, site.interference_w)
            elif task.stage == DOWNLOAD:
                task.rate = downlink_bps(model, sites, by_channel, site_index, vehicles[task.vehicle])
            index = task.next
