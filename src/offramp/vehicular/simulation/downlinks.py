"""Downloads, which each sending site of their channel disturbs."""

from offramp.engine.disciplines import reconsider
from offramp.engine.queues import set_rate
from offramp.structs.layout import NONE
from offramp.structs.routines import inline, routine
from offramp.vehicular.simulation.state import RoadStage, Rsu, State
from offramp.vehicular.simulation.uplinks import follows_events
from offramp.vehicular.world.mobility import located
from offramp.vehicular.world.powers import exp2
from offramp.vehicular.world.propagation import TO_SITES
from offramp.vehicular.world.radio import distance_m2, map_shortfall, mean_gain, power_law, site_gain
from offramp.vehicular.world.rates import carried_bps, downlink_sinr
from offramp.vehicular.world.records import Vehicle


@routine
def download_bps(state: State, stage: RoadStage) -> float:
    site, vehicle = state.sites[stage.site], located(state, stage.vehicle)
    shortfall = map_shortfall(state, stage.site, vehicle.x_m, vehicle.y_m)
    interference_w = site.far_down_w * exp2(-shortfall) if shortfall else site.far_down_w
    if state.sending_count > site.is_sending:
        for entry in range(site.near_start, site.near_stop):
            other = state.sites[state.near_site[entry]]
            if other.is_sending:
                interference_w += other.power_w * _interfering_gain(
                    state, state.near_site[entry], vehicle, shortfall
                )
    gain = site_gain(state, stage.site, stage.vehicle, distance_m2(site, vehicle))
    return carried_bps(state.downlink, site.bandwidth_hz, downlink_sinr(site, gain, interference_w))


@inline
def _interfering_gain(state: State, index: int, vehicle: Vehicle, shortfall: float) -> float:
    if not state.has_one_law:
        return mean_gain(state, index, vehicle.x_m, vehicle.y_m, False, shortfall)
    site, law = state.sites[index], state.laws[TO_SITES]
    return power_law(law.level, law.exponent, distance_m2(site, vehicle) + site.mast_m2)


@inline
def notice_download(state: State, stage: RoadStage) -> None:
    site = state.sites[stage.site]
    if not (follows_events(state) and _switches(state, site)):
        return
    if state.switched_s == state.now_s and site.is_sending:
        _rate_again(state, site)  # its rate was set before another site switched at this instant
    state.switched_s = state.now_s
    if state.sending_count > site.is_sending:
        for entry in range(site.near_start, site.near_stop):
            other = state.sites[state.near_site[entry]]
            if other.is_sending:
                _rate_again(state, other)


@routine
def renew_downlinks(state: State) -> None:
    for index in range(len(state.sites)):
        _switches(state, state.sites[index])
    for index in range(len(state.sites) if state.sending_count else 0):
        if state.sites[index].is_sending:
            _rate_again(state, state.sites[index])
            if state.queues[state.sites[index].downlink].waiting != NONE:
                reconsider(state, state.sites[index].downlink)


@inline
def _switches(state: State, site: Rsu) -> bool:
    change = int(state.queues[site.downlink].count > 0) - int(site.is_sending)
    site.is_sending = state.queues[site.downlink].count > 0
    state.sending_count += change
    return change != 0


@routine
def _rate_again(state: State, site: Rsu) -> None:
    index = state.queues[site.downlink].first
    while index != NONE:
        set_rate(state, state.stages[index], download_bps(state, state.stages[index]))
        index = state.stages[index].next
