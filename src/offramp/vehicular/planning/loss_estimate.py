"""A cheap estimate of what a choice of sites loses. It only proposes: simulation judges.

Traffic is a sample of points, each served by the chosen site that the engine would take. A point's delay is
its upload and compute time, stretched by its site's load, and the radio's latency. Its gain and rate are the
engine's, with interference from the channel's other sites.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from offramp.compiled import kernel, kernel_with
from offramp.structs.layout import NONE
from offramp.vehicular.planning.positions import traffic_sample, usual_power_w
from offramp.vehicular.system.channels import choose_channels, given_channels
from offramp.vehicular.system.system import System
from offramp.vehicular.world.rates import planned_bps, uplink_sinr

POINTS_PER_CANDIDATE = 8
POINTS = 400, 3000  # the fewest and the most
THINNING = 15  # every so many of a larger sample are more even than a random few
PERIOD = np.dtype(
    [
        *((name, np.float64) for name in ("point_rate_hz", "size_bits", "cycles", "deadline_s")),  # means
        ("latency_s", np.float64),  # of a task's transfers together
        ("link_bps", np.float64),  # 0 where there is a radio
        ("cloud_s", np.float64),  # infinite where there is no cloud
        ("shared_band", np.float64),  # 1 if a site's uploads slow each other, or else 0
        ("rsus", np.int64),
        ("channel_count", np.int64),
    ]
)
# What the estimate cannot know of a policy.
GUESS = np.dtype(
    [
        ("patience", np.float64),  # a point loses half when its delay is this many deadlines
        ("airtime", np.float64),  # the rest scale the interference,
        ("uplink_load", np.float64),  # how much a site's uploads slow each other,
        ("computing", np.float64),  # the time to compute,
        ("cpu_load", np.float64),  # and how much a site's load adds to that
    ]
)


class SiteSurvey(NamedTuple):
    """The candidates, and each period's traffic as they see it."""

    periods: Any  # [periods] of PERIOD
    sites: Any  # [periods, candidates]
    uplinks: Any  # [periods] of Modem
    channels: NDArray[np.int64]  # [candidates], NONE where the table gives none
    remoteness: NDArray[np.float32]  # [periods, candidates, points]: the least serves; infinite out of range
    signal_w: NDArray[np.float32]  # [periods, candidates, points]


def survey_sites(systems: Sequence[System]) -> SiteSurvey:
    """Each system has all the candidates as its sites."""
    candidates = len(systems[0].sites)
    count = int(np.clip(POINTS_PER_CANDIDATE * candidates, *POINTS))
    remoteness, signal_w = (np.empty((len(systems), candidates, count), np.float32) for _ in range(2))
    sites = np.zeros((len(systems), candidates), systems[0].sites.dtype)
    for period, system in enumerate(systems):
        points = traffic_sample(system, THINNING * count).gather_every(THINNING, THINNING // 2)
        sites[period] = system.sites
        own, x_m, y_m = system.sites[:, None], points["x_m"].to_numpy(), points["y_m"].to_numpy()
        apart_m2, gains = (own["x_m"] - x_m) ** 2 + (own["y_m"] - y_m) ** 2, system.mean_gains(x_m, y_m)
        ranks = apart_m2 if system.has_one_law else -gains
        remoteness[period] = np.where(apart_m2 <= own["range_m"] ** 2, ranks, np.inf)
        signal_w[period] = usual_power_w(system) * gains
    periods = np.array([_period(system, count) for system in systems], PERIOD)
    uplinks = np.concatenate([system.laws["uplink"] for system in systems])
    return SiteSurvey(
        periods, sites, uplinks, given_channels(systems[0].site_table, 1)[0], remoteness, signal_w
    )


def _period(system: System, points: int) -> tuple[float, ...]:
    scenario, (bits, cycles, deadline_s) = system.scenario, system.usual_task
    radio, cloud = scenario.radio, scenario.cloud
    cloud_s = cloud.latency_s + bits / (1e6 * cloud.backhaul_mbps) + cycles / (1e9 * cloud.cpu_ghz)
    result_ratio = scenario.tasks.result_ratio
    bits_on_uplinks_band = bits * (1 + result_ratio) if system.physics["is_half_duplex"][0] else bits
    return (
        system.expected_tasks / max(system.busy_and_vehicle_s[0], scenario.slot_s) / points,
        *(bits_on_uplinks_band, cycles, deadline_s),
        radio.latency_s * (2 if result_ratio else 1),
        float(system.physics["link_bps"].mean()),
        cloud_s if cloud.offered else math.inf,
        not (radio.link_mbps or radio.whole_band),
        scenario.offload.rsus,
        given_channels(system.site_table, radio.channels)[1],
    )


@kernel_with(fastmath={"reassoc", "nsz"})
def estimated_loss(survey: SiteSurvey, number: int, choice: Any, guess: Any) -> float:
    """In one period, from 0 to 1, as a share of what would be lost with no RSU."""
    period, sites, modem = survey.periods[number], survey.sites[number], survey.uplinks[number]
    points, chosen = survey.remoteness.shape[2], np.nonzero(choice)[0]
    count = len(chosen)
    x_m, y_m, channels = np.empty(count), np.empty(count), np.empty(count, np.int64)
    serving: Any = np.full(points, NONE, np.int32)
    least = np.full(points, np.inf, np.float32)
    for place, site in enumerate(chosen):
        x_m[place] = sites[site].x_m
        y_m[place] = sites[site].y_m
        channels[place] = survey.channels[site]
        remoteness = survey.remoteness[number, site]
        for point in range(points):
            serving[point] = place if remoteness[point] < least[point] else serving[point]
            least[point] = min(least[point], remoteness[point])
    choose_channels(x_m, y_m, channels, period.channel_count)

    served = np.zeros(count)
    for point, place in enumerate(serving):
        if place != NONE:
            signal = np.float64(survey.signal_w[number, chosen[place], point])
            if period.link_bps or uplink_sinr(sites[chosen[place]], signal, 0.0) >= modem.least_sinr:
                served[place] += 1
            else:
                serving[point] = NONE
    # Each point sends for its share of its site's airtime, which is less at a site with little traffic.
    sending, sent_on = np.zeros(points, np.float32), np.full(points, NONE, np.int32)
    for point, place in enumerate(serving):
        if place != NONE:
            sending[point], sent_on[point] = guess.airtime / (served[place] + points / count), channels[place]
    interference_w = np.zeros(count)
    for place, site in enumerate(chosen):
        signal_w, heard_w, channel = survey.signal_w[number, site], np.float32(0), np.int32(channels[place])
        for point in range(points):
            is_heard = (sent_on[point] == channel) & (serving[point] != np.int32(place))
            heard_w += signal_w[point] * sending[point] * np.float32(is_heard)
        interference_w[place] = heard_w

    upload_s, uplink_load = np.empty(points), np.zeros(count)
    for point, place in enumerate(serving):
        if place != NONE:
            signal = np.float64(survey.signal_w[number, chosen[place], point])
            sinr = uplink_sinr(sites[chosen[place]], signal, interference_w[place])
            rate = period.link_bps or planned_bps(modem, sites[chosen[place]].bandwidth_hz, sinr)
            upload_s[point] = period.size_bits / rate
            uplink_load[place] += period.point_rate_hz * min(upload_s[point], period.deadline_s)
    compute_s = _compute_times_s(period, sites, chosen, guess.cpu_load * served)
    lost = float(points)
    for point, place in enumerate(serving):
        if place != NONE:
            stretch = 1 + period.shared_band * guess.uplink_load * uplink_load[place]
            delay_s = period.latency_s + upload_s[point] * stretch + guess.computing * compute_s[place]
            lost -= 1 / (1 + (delay_s / (guess.patience * period.deadline_s)) ** 2)
    return lost / points


@kernel
def _compute_times_s(period: Any, sites: Any, chosen: Any, served: Any) -> Any:
    """For the tasks uploaded to each chosen site, which it and those nearest it share by their capacities."""
    count = len(chosen)
    sharers, apart_m2 = np.empty((count, min(count, period.rsus)), np.int64), np.empty(count)
    capacity_hz, pooled_hz, load = np.empty(count), np.zeros(count), np.zeros(count)
    for place in range(count):
        site, sharers[place, 0] = sites[chosen[place]], place
        capacity_hz[place] = site.cpu_hz * site.cores
        for other in range(count if period.rsus > 1 else 0):
            far = sites[chosen[other]]
            apart_m2[other] = (far.x_m - site.x_m) ** 2 + (far.y_m - site.y_m) ** 2
        for rank in range(1, sharers.shape[1]):
            apart_m2[sharers[place, rank - 1]] = math.inf
            sharers[place, rank] = apart_m2.argmin()
    for place in range(count):
        for sharer in sharers[place]:
            pooled_hz[place] += capacity_hz[sharer]
        for sharer in sharers[place]:
            load[sharer] += period.point_rate_hz * served[place] * period.cycles / pooled_hz[place]
    times_s = np.zeros(count)
    for place in range(count):
        for sharer in sharers[place]:
            alone_s = period.cycles / sites[chosen[sharer]].cpu_hz
            times_s[place] += capacity_hz[sharer] / pooled_hz[place] * alone_s * (1 + load[sharer])
        times_s[place] = min(times_s[place], period.cloud_s)
    return times_s
