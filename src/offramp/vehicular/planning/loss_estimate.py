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

POINTS_PER_CANDIDATE = 8  # of a trace
EVEN_POINTS_PER_CANDIDATE = 2  # of a built-in road, along which they lie evenly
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
_reordering_sums = kernel_with(fastmath={"reassoc", "nsz"})


class SiteSurvey(NamedTuple):
    """The candidates, and each period's traffic as they see it."""

    periods: Any  # [periods] of PERIOD
    sites: Any  # [periods, candidates]
    uplinks: Any  # [periods] of Modem
    channels: NDArray[np.int64]  # [candidates], NONE where the table gives none
    remoteness: NDArray[np.float32]  # [periods, candidates, points]: the least serves; infinite out of range
    signal_w: NDArray[np.float32]  # [periods, candidates, points]
    spans: NDArray[np.int64]  # [periods, candidates, 2]: the first point in range, and one past the last


def survey_sites(systems: Sequence[System]) -> SiteSurvey:
    """Sample the traffic of each period's system, which has all the candidates as its sites."""
    candidates = len(systems[0].sites)
    each = POINTS_PER_CANDIDATE if any(system.traffic for system in systems) else EVEN_POINTS_PER_CANDIDATE
    count = int(np.clip(each * candidates, *POINTS))
    remoteness, signal_w = (np.empty((len(systems), candidates, count), np.float32) for _ in range(2))
    sites = np.zeros((len(systems), candidates), systems[0].sites.dtype)
    for period, system in enumerate(systems):
        points = traffic_sample(system, THINNING * count).gather_every(THINNING, THINNING // 2)
        longer_axis = max("x_m", "y_m", key=lambda axis: np.ptp(points[axis].to_numpy()))
        points, sites[period] = points.sort(longer_axis, maintain_order=True), system.sites  # for short spans
        own, x_m, y_m = system.sites[:, None], points["x_m"].to_numpy(), points["y_m"].to_numpy()
        apart_m2, gains = (own["x_m"] - x_m) ** 2 + (own["y_m"] - y_m) ** 2, system.mean_gains(x_m, y_m)
        ranks = apart_m2 if system.has_one_law else -gains
        remoteness[period] = np.where(apart_m2 <= own["range_m"] ** 2, ranks, np.inf)
        signal_w[period] = usual_power_w(system) * gains
    periods = np.array([_period(system, count) for system in systems], PERIOD)
    uplinks = np.concatenate([system.laws["uplink"] for system in systems])
    in_range = np.isfinite(remoteness)
    spans = np.stack([in_range.argmax(axis=2), count - in_range[..., ::-1].argmax(axis=2)], axis=2)
    return SiteSurvey(
        periods, sites, uplinks, given_channels(systems[0].site_table, 1)[0], remoteness, signal_w, spans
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


@_reordering_sums
def estimated_loss(survey: SiteSurvey, number: int, choice: Any, guess: Any) -> float:
    """The loss in one period, from 0 to 1, as a share of what would be lost with no RSU."""
    period, sites, modem = survey.periods[number], survey.sites[number], survey.uplinks[number]
    chosen = np.nonzero(choice)[0]
    serving, starts, signals_w = _served_points(survey, number, chosen)
    points, served = len(serving), starts[1:] - starts[:-1]
    interference_w = _interference_w(survey, number, chosen, serving, served)
    compute_s = _compute_times_s(period, sites, chosen, guess.cpu_load * served)
    uploads_s, kept = np.empty(points), 0.0
    for place in range(len(chosen)):
        site, own_w = sites[chosen[place]], signals_w[starts[place] : starts[place + 1]]
        heard_w, airtime_s = guess.airtime * interference_w[place], 0.0
        for point in range(len(own_w)):
            radio_bps = planned_bps(modem, site.bandwidth_hz, uplink_sinr(site, own_w[point], heard_w))
            uploads_s[point] = period.size_bits / (period.link_bps or radio_bps)
            airtime_s += min(uploads_s[point], period.deadline_s)
        stretch = 1 + period.shared_band * guess.uplink_load * period.point_rate_hz * airtime_s
        rest_s, half_lost_s = (
            period.latency_s + guess.computing * compute_s[place],
            guess.patience * period.deadline_s,
        )
        for point in range(len(own_w)):
            kept += 1 / (1 + ((rest_s + uploads_s[point] * stretch) / half_lost_s) ** 2)
    return 1 - kept / points


@kernel
def _served_points(survey: SiteSurvey, number: int, chosen: Any) -> tuple[Any, Any, Any]:
    """Each point's place among the chosen sites, or NONE; and where each site's signals start, and those.

    With a site's points side by side, the loops over them are vectorised.
    """
    points, sites = survey.remoteness.shape[2], survey.sites[number]
    serving: Any = np.full(points, NONE, np.int32)
    least = np.full(points, np.inf, np.float32)
    for place, site in enumerate(chosen):
        first, end = survey.spans[number, site]
        remoteness = survey.remoteness[number, site, first:end]
        serving_near, least_near = serving[first:end], least[first:end]
        for point in range(len(remoteness)):
            serving_near[point] = place if remoteness[point] < least_near[point] else serving_near[point]
            least_near[point] = min(least_near[point], remoteness[point])
    least_sinr = -math.inf if survey.periods[number].link_bps else survey.uplinks[number].least_sinr
    starts, signal_w = np.zeros(len(chosen) + 1, np.int64), survey.signal_w[number]
    for point, place in enumerate(serving):
        if place != NONE:
            if uplink_sinr(sites[chosen[place]], signal_w[chosen[place], point], 0.0) >= least_sinr:
                starts[place + 1] += 1
            else:
                serving[point] = NONE
    for place in range(len(chosen)):
        starts[place + 1] += starts[place]
    signals_w, ends = np.empty(points), starts.copy()
    for point, place in enumerate(serving):
        if place != NONE:
            signals_w[ends[place]] = signal_w[chosen[place], point]
            ends[place] += 1
    return serving, starts, signals_w


@_reordering_sums
def _interference_w(survey: SiteSurvey, number: int, chosen: Any, serving: Any, served: Any) -> Any:
    """What each chosen site hears from the points of the other sites on its channel."""
    points, count, sites = len(serving), len(chosen), survey.sites[number]
    x_m, y_m, channels = np.empty(count), np.empty(count), np.empty(count, np.int64)
    shares, interference_w = np.empty(count, np.float32), np.empty(count)
    for place, site in enumerate(chosen):
        x_m[place], y_m[place], channels[place] = sites[site].x_m, sites[site].y_m, survey.channels[site]
        # Each point sends for its share of its site's airtime, which is less at a site with little traffic.
        shares[place] = 1 / (served[place] + points / count)
    choose_channels(x_m, y_m, channels, survey.periods[number].channel_count)
    sending, sent_on = np.zeros(points, np.float32), np.full(points, NONE, np.int32)
    for point, place in enumerate(serving):
        if place != NONE:
            sending[point], sent_on[point] = shares[place], channels[place]
    for place, site in enumerate(chosen):
        signal_w, heard_w, channel = survey.signal_w[number, site], np.float32(0), np.int32(channels[place])
        for point in range(points):
            is_heard = (sent_on[point] == channel) & (serving[point] != np.int32(place))
            heard_w += signal_w[point] * sending[point] * np.float32(is_heard)
        interference_w[place] = heard_w
    return interference_w


@kernel
def _compute_times_s(period: Any, sites: Any, chosen: Any, served: Any) -> Any:
    """The time to compute a task at each chosen site, which shares it with those nearest by capacity."""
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
