"""The engine's own mean gains, for Python."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from offramp.compiled import kernel
from offramp.structs.block import Block
from offramp.vehicular.world.propagation import Propagation, propagation_at
from offramp.vehicular.world.radio import link_law, power_law, squared
from offramp.vehicular.world.rates import carried_bps, uplink_sinr


class Links:
    """The links between sites, given by their numbers, and positions. Results are [sites, positions]."""

    def __init__(self, fields: dict[str, Any]) -> None:
        self._place = Block(Propagation, {}, **fields)

    def gains(self, sites: Any, x_m: Any, y_m: Any, *, serves: bool) -> NDArray[np.float64]:
        return self._follow(sites, x_m, y_m, serves)[0]

    def laws(self, sites: Any, x_m: Any, y_m: Any) -> NDArray[np.int32]:
        """The places of the links' laws in `Propagation.laws`."""
        return self._follow(sites, x_m, y_m, True)[1]

    def _follow(self, sites: Any, x_m: Any, y_m: Any, serves: bool) -> tuple[Any, Any]:
        found = np.empty((len(sites), len(x_m))), np.empty((len(sites), len(x_m)), np.int32)
        positions_m = np.array(x_m, np.float64), np.array(y_m, np.float64)
        _follow_links(self._place.address, np.array(sites, np.int64), positions_m, serves, found)
        return found


@kernel
def _follow_links(address: int, sites: Any, positions_m: Any, serves: bool, found: Any) -> None:
    place, (gains, laws) = propagation_at(address), found
    for row, point in np.ndindex(gains.shape):
        antenna, x_m, y_m = place.antennas[sites[row]], positions_m[0][point], positions_m[1][point]
        slant_m2 = squared(antenna.x_m - x_m, antenna.y_m - y_m) + antenna.mast_m2
        laws[row, point], level, exponent = link_law(place, sites[row], x_m, y_m, slant_m2, serves)
        gains[row, point] = power_law(level, exponent, slant_m2)


@kernel
def lone_uplinks_bps(modems: Any, sites: Any, signals_w: Any) -> Any:
    """The uplink's rate with no interference, for each site's record and the signal there."""
    rates_bps = np.empty(len(sites))
    for index, site in enumerate(sites):
        rates_bps[index] = carried_bps(modems[0], site.bandwidth_hz, uplink_sinr(site, signals_w[index], 0.0))
    return rates_bps
