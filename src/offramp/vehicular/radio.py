"""Coverage, gains and rates (eqs. 7-14)."""

import math

from offramp.compiled import kernel
from offramp.vehicular.records import NONE, Record, Records

MAX_TIME_IN_RANGE_S = 60.0
_NEPERS_PER_DB = math.log(10) / 10
_EDGE_M = 1e-9  # the range's end is included, whatever interpolation rounds to


@kernel
def distance_m2(site: Record, vehicle: Record) -> float:
    """The square of the horizontal distance."""
    return (site.x_m - vehicle.x_m) ** 2 + (site.y_m - vehicle.y_m) ** 2


@kernel
def covers(site: Record, vehicle: Record) -> bool:
    return vehicle.is_present != 0 and distance_m2(site, vehicle) <= (site.range_m + _EDGE_M) ** 2


@kernel
def nearest_site(sites: Records, vehicle: Record) -> tuple[int, int]:
    """The site that a vehicle observes, and the one that serves it: the same, or NONE if out of range."""
    nearest, nearest_m2 = 0, math.inf
    for index in range(len(sites)):
        site_m2 = distance_m2(sites[index], vehicle)
        if site_m2 < nearest_m2:
            nearest, nearest_m2 = index, site_m2
    if covers(sites[nearest], vehicle):
        return nearest, nearest
    serving, serving_m2 = NONE, math.inf
    for index in range(len(sites)):  # a farther site may reach farther
        if covers(sites[index], vehicle) and distance_m2(sites[index], vehicle) < serving_m2:
            serving, serving_m2 = index, distance_m2(sites[index], vehicle)
    return nearest if serving == NONE else serving, serving


@kernel
def time_in_range_s(site: Record, vehicle: Record) -> float:
    """Until a vehicle in range leaves it, if it keeps its velocity."""
    if vehicle.speed_mps == 0:
        return MAX_TIME_IN_RANGE_S
    closing = (site.x_m - vehicle.x_m) * vehicle.x_mps + (site.y_m - vehicle.y_m) * vehicle.y_mps
    inside_m2 = max(0.0, site.range_m**2 - distance_m2(site, vehicle))
    speed2 = vehicle.speed_mps**2
    return min(MAX_TIME_IN_RANGE_S, (closing + math.sqrt(closing**2 + speed2 * inside_m2)) / speed2)


@kernel
def path_gain(model: Record, horizontal_m2: float) -> float:
    return model.gain_at_1_m * max(1.0, horizontal_m2 + model.mast_m2) ** model.gain_exponent


@kernel
def link_gain(model: Record, horizontal_m2: float, vehicle: Record) -> float:
    return path_gain(model, horizontal_m2) * math.exp(_NEPERS_PER_DB * vehicle.shadowing_db)


@kernel
def rate_bps(model: Record, signal_w: float, interference_w: float) -> float:
    """Over the whole band (eqs. 9 and 13)."""
    return model.bandwidth_hz / math.log(2) * math.log(1 + signal_w / (model.noise_w + interference_w))


@kernel
def expected_download_s(model: Record, task: Record, gain: float) -> float:
    result_bits = task.size_bits * model.result_ratio
    return result_bits / rate_bps(model, model.rsu_power_w * gain, 0.0) if result_bits > 0 else 0.0


@kernel
def downlink_bps(model: Record, sites: Records, by_channel: Records, serving: int, vehicle: Record) -> float:
    site = sites[serving]
    others_gain = 0.0
    for place in range(site.channel_start, site.channel_stop):
        other = sites[by_channel[place]]
        if other.is_sending and by_channel[place] != serving:
            others_gain += path_gain(model, distance_m2(other, vehicle))
    gain = link_gain(model, distance_m2(site, vehicle), vehicle)
    return rate_bps(model, model.rsu_power_w * gain, model.rsu_power_w * others_gain)
