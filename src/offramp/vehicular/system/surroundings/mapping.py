"""A radio map as the engine reads it: its spots in grids, and how their values become each site's gains."""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from offramp.errors import InputError
from offramp.readers import cache
from offramp.readers.radio_map import RadioMap
from offramp.sources import source_digest
from offramp.storage import digest
from offramp.structs.layout import NONE, records
from offramp.vehicular.scenario.keys import Scenario
from offramp.vehicular.system.surroundings.grids import binned
from offramp.vehicular.system.surroundings.smoothing import Smoothed, smoothed
from offramp.vehicular.system.units import antennas_db, watts
from offramp.vehicular.world.propagation import Spot
from offramp.vehicular.world.shadowing import OCTAVES_PER_DB

# RSRP is the power in one subcarrier. They fill nine tenths of the band.
SUBCARRIER_HZ, USUAL_SUBCARRIER_HZ, FILLED_SHARE = {"nr": 30e3, "802.11p": 156.25e3}, 15e3, 0.9
MOST_BIT_PER_HZ = 100  # where the technology has no ceiling


@dataclass(frozen=True, eq=False)
class FittedMap:
    """A map with its smoothing chosen. Layer k is that of `names[k]`, where None stands for no site."""

    read: RadioMap  # without its rows
    row_count: int
    names: list[str | None]
    fit: Smoothed
    digest: str

    @classmethod
    def of(cls, read: RadioMap) -> "FittedMap":
        rows = read.rows
        names = rows["site"].unique().sort().to_list()
        layers = rows["site"].rank("dense").fill_null(0).to_numpy().astype(np.int64) - (None not in names)
        inputs = rows.select("x_m", "y_m").to_numpy(), layers, rows["value"].to_numpy()
        name = digest([repr((names, read.quantity)).encode(), *(array.tobytes() for array in inputs)])
        kept = cache.kept(
            "maps", [], (source_digest(__name__), name), lambda: cache.packed(smoothed(*inputs))
        )
        return cls(
            read._replace(rows=rows.clear()), rows.height, names, Smoothed(**cache.unpacked(kept)), name
        )

    @property
    def maps_rates(self) -> bool:
        return self.read.quantity == "uplink_mbps"

    @property
    def spots(self) -> pl.DataFrame:
        """`x_m`, `y_m`, `site` and `value`, as the engine has them."""
        fit, sites = self.fit, pl.Series(self.names, dtype=pl.String)
        return pl.DataFrame(fit.points_m, ["x_m", "y_m"], orient="row").with_columns(
            site=sites[fit.layers], value=fit.values
        )

    def share_reached(self, x_m: Any, y_m: Any) -> float:
        """Of some positions, those for which the map has a value."""
        from scipy.spatial import KDTree

        points_m = np.column_stack([x_m, y_m])[:: 1 + len(x_m) // 100_000]
        return float((KDTree(self.fit.points_m).query(points_m)[0] < self.fit.reach_m).mean())

    @cached_property
    def _grids(self) -> dict[str, Any]:
        fit, grids, starts, order = self.fit, [], [], []
        bounds, cells = np.searchsorted(fit.layers, np.arange(len(self.names) + 1)), 0
        for first, stop in itertools.pairwise(bounds):
            own_m = fit.points_m[first:stop]
            grid, own_starts, listed = binned(own_m, own_m, 2 * fit.spacing_m)
            grid["first"], cells = cells, cells + len(own_starts)
            grids.append(grid)
            starts.append(first + own_starts)
            order.append(first + listed)
        listed = np.concatenate(order)
        x_m, y_m = fit.points_m[listed].T
        return {
            "layers": np.concatenate(grids),
            "spot_starts": np.concatenate(starts).astype(np.int32),
            "spots": records(Spot, len(listed), x_m=x_m, y_m=y_m, value=fit.values[listed]),
            "serving_layer": 0 if None in self.names else NONE,
            "spot_reach_m": fit.reach_m,
            "maps_rates": self.maps_rates,
        }

    def fields(
        self, antennas: Any, site_table: pl.DataFrame, sites: Any, scenario: Scenario
    ) -> dict[str, Any]:
        """The map's fields of `Propagation`. It also sets those of `antennas`."""
        radio = scenario.radio
        antennas["layer"], antennas["map_scale"] = self._layers_of(site_table), OCTAVES_PER_DB
        match self.read.quantity:
            case "loss_db":
                antennas["map_scale"] = -OCTAVES_PER_DB
                antennas["map_level"] = OCTAVES_PER_DB * antennas_db(scenario)
            case "rsrp_dbm":
                spacing_hz = SUBCARRIER_HZ.get(radio.technology, USUAL_SUBCARRIER_HZ)
                subcarrier_w = sites["power_w"] * spacing_hz / (FILLED_SHARE * sites["bandwidth_hz"])
                antennas["map_level"] = np.log2(watts(0) / subcarrier_w)
            case "sinr_db" | "uplink_mbps":
                power_w = watts(np.mean(scenario.vehicle.tx_power_dbm))
                antennas["map_level"] = np.log2(sites["noise_w"] / power_w)
        antennas["map_level"] -= OCTAVES_PER_DB * radio.extra_loss_db
        if self.maps_rates:
            antennas["map_scale"] = 1e6 / (radio.efficiency * sites["bandwidth_hz"])
        return self._grids

    def _layers_of(self, site_table: pl.DataFrame) -> list[int]:
        layers = {name: layer for layer, name in enumerate(self.names)}
        return [layers.get(name, NONE) for name in site_table["site"]]

    def check_ceiling(self, site_table: pl.DataFrame, bandwidths_hz: Any, scenario: Scenario) -> None:
        """Refuse rates that the radio cannot reach, which would else be cut without a word."""
        if not self.maps_rates:
            return
        tops_mbps = np.zeros(len(self.names) + 1)  # the last is for NONE
        np.maximum.at(tops_mbps, self.fit.layers, self.fit.values)
        needed_mbps = np.maximum(tops_mbps[self._layers_of(site_table)], tops_mbps[0] * (None in self.names))
        bit_per_hz = scenario.radio.max_bit_per_hz or MOST_BIT_PER_HZ * scenario.radio.efficiency
        worst = (needed_mbps / bandwidths_hz).argmax()
        if needed_mbps[worst] > (most_mbps := bit_per_hz * bandwidths_hz[worst] / 1e6) * (1 + 1e-9):
            raise InputError(
                f"{self.read.place}: it has uplink rates of up to {needed_mbps[worst]:,.4g} Mbit/s, but "
                f"the radio carries at most {most_mbps:,.4g} in {bandwidths_hz[worst] / 1e6:g} MHz. Raise "
                f"rsu.bandwidth_mhz to {math.ceil(needed_mbps[worst] / bit_per_hz):,} or more, or "
                "radio.max_bit_per_hz"
            )

    def scatter_db(self, antennas: Any) -> float:
        """What the smoothing took out, which comes back as shadowing."""
        if not (self.maps_rates and self.fit.scatter):
            return self.fit.scatter
        rates_mbps = max(self.fit.values.mean(), 1e-3) + np.array([0, self.fit.scatter])
        usual, better = np.log10(np.expm1(math.log(2) * np.median(antennas["map_scale"]) * rates_mbps))
        return float(10 * (better - usual))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_grids"}
