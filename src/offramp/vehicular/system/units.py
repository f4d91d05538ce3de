"""A scenario's numbers as the simulation reads them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from offramp.structs.layout import records
from offramp.vehicular.scenario.keys import ClassKeys, Scenario
from offramp.vehicular.scenario.technologies import THERMAL_NOISE_DBM_HZ, RateCurve
from offramp.vehicular.scenario.values import deadline_span_s
from offramp.vehicular.simulation.state import Rsu
from offramp.vehicular.system.channels import choose_channels, given_channels
from offramp.vehicular.world.records import GRID, HIGHWAY, TRACE, Modem, Physics, TaskClass

VEHICLE_ANTENNA_M = 1.5
PAPERS_NOISE_DBM, PAPERS_BAND_MHZ = -100, 20
GRID_SPEED_MPS = 60 / 3.6  # TR 36.885's faster urban case
# A task without a deadline is given up this long, or this many durations, after the last has arisen.
PATIENCE_S, PATIENCE_DURATIONS = 3600.0, 10


def watts(dbm: Any) -> Any:
    return 10 ** (dbm / 10 - 3)


def antennas_db(scenario: Scenario) -> float:
    """The gain of both antennas of a link to an RSU."""
    return scenario.radio.rsu_antenna_dbi + scenario.radio.vehicle_antenna_dbi


def noise_w(scenario: Scenario, bandwidth_mhz: Any, noise_figure_db: float | None) -> Any:
    radio = scenario.radio
    if radio.noise_dbm is not None:
        return watts(radio.noise_dbm)
    if radio.noise_dbm_hz is not None:
        return watts(radio.noise_dbm_hz) * bandwidth_mhz * 1e6
    if noise_figure_db is not None:
        return watts(THERMAL_NOISE_DBM_HZ + noise_figure_db) * bandwidth_mhz * 1e6
    return watts(PAPERS_NOISE_DBM) * (bandwidth_mhz / PAPERS_BAND_MHZ)


def modems(scenario: Scenario) -> dict[str, Any]:
    """A `Modem` for each kind of link."""
    radio, technology = scenario.radio, scenario.technology
    uplink = RateCurve(radio.efficiency, radio.max_bit_per_hz, technology.uplink.least_sinr_db)
    curves = {"uplink": uplink, "downlink": technology.downlink, "sidelink": technology.sidelink}
    return {
        link: records(
            Modem,
            1,
            efficiency=curve.efficiency,
            max_bit_per_hz=curve.max_bit_per_hz or math.inf,
            least_sinr=10 ** (curve.least_sinr_db / 10),
            latency_s=radio.latency_s,
        )
        for link, curve in curves.items()
    }


def class_records(scenario: Scenario, names: Sequence[str | None]) -> Any:
    """A `TaskClass` for each name, of the scenario's classes or a task file's."""
    tasks = scenario.tasks
    declared = {kind.name: kind for kind in tasks.classes or ()}
    kinds = [declared.get(name or "") or ClassKeys(name="usual", rate_hz=tasks.rate_hz) for name in names]
    return records(
        TaskClass,
        len(kinds),
        rate_hz=[kind.rate_hz or (0, 0) for kind in kinds],
        period_s=[kind.period_s or 0 for kind in kinds],
        size_bits=np.multiply([kind.size_mb or tasks.size_mb for kind in kinds], 8e6),
        cycles_per_bit=[kind.cycles_per_bit or tasks.cycles_per_bit for kind in kinds],
        deadline_s=[deadline_span_s(kind.deadline_s or tasks.deadline_s) for kind in kinds],
        weight=[kind.weight for kind in kinds],
    )


def site_records(table: pl.DataFrame, scenario: Scenario) -> Any:
    def column(name: str, end: int = 0) -> Any:
        default = float(np.atleast_1d(getattr(scenario.rsu, name))[end])
        if name not in table.columns or table[name].null_count() == len(table):
            return np.full(len(table), default)
        return table[name].cast(pl.Float64).fill_null(default).to_numpy()

    x_m, y_m = (table[name].to_numpy().astype(float) for name in ("x_m", "y_m"))
    channels, count = given_channels(table, scenario.radio.channels)
    if scenario.radio.link_mbps:
        channels = np.arange(len(table))  # nothing interferes
    choose_channels(x_m, y_m, channels, count)
    cpu_span_hz = 1e9 * np.column_stack([column("cpu_ghz", 0), column("cpu_ghz", 1)])
    return records(
        Rsu,
        len(table),
        x_m=x_m,
        y_m=y_m,
        range_m=column("range_m"),
        mast_m2=(column("height_m") - VEHICLE_ANTENNA_M) ** 2,
        bandwidth_hz=column("bandwidth_mhz") * 1e6,
        noise_w=noise_w(scenario, column("bandwidth_mhz"), scenario.radio.rsu_noise_figure_db),
        vehicle_noise_w=noise_w(scenario, column("bandwidth_mhz"), scenario.radio.vehicle_noise_figure_db),
        power_w=watts(column("tx_power_dbm")),
        cpu_span_hz=cpu_span_hz,
        cpu_hz=cpu_span_hz.mean(axis=1),  # until a seed draws it
        backhaul_bps=column("backhaul_mbps") * 1e6,
        backhaul_latency_s=column("backhaul_latency_s"),
        cores=column("cores"),
        hands_over=column("handover") > 0,
        channel=channels,
    )


def physics_record(scenario: Scenario, duration_s: float, sites: Any, classes: Any, equipment: Any) -> Any:
    traffic, radio, offload, cost = scenario.traffic, scenario.radio, scenario.offload, scenario.cost
    rician_k = 10 ** (radio.rician_k_db / 10)
    road = TRACE if traffic.source is not None else GRID if traffic.road == "grid" else HIGHWAY
    has_link_shadowing = bool(offload.rsus > 1 or sites["hands_over"].any())
    is_slotted = scenario.decisions == "slotted"
    return records(
        Physics,
        1,
        origin_s=traffic.start_s,
        slot_s=scenario.slot_s,
        end_s=traffic.start_s + duration_s,
        last_due_s=traffic.start_s + duration_s + max(PATIENCE_S, PATIENCE_DURATIONS * duration_s),
        is_slotted=is_slotted,
        road=road,
        fraction=traffic.fraction,
        zones=(scenario.rsu.count or traffic.zones) if road == HIGHWAY else 0,
        zone_m=scenario.rsu.spacing_m if scenario.rsu.sites is None else traffic.zone_m,
        speed_limit_mps=traffic.speed_limit_mps,
        jam_vehicles=traffic.jam_vehicles,
        has_own_speeds=traffic.speed_mps is not None or road == GRID,
        speed_mps=traffic.speed_mps or GRID_SPEED_MPS,
        blocks=traffic.blocks,
        is_along_y=np.ptp(sites["y_m"]) > np.ptp(sites["x_m"]),
        cpu_hz=(equipment["cpu_hz"].min(), equipment["cpu_hz"].max()),
        link_bps=np.multiply(radio.link_mbps or 0, 1e6),
        kappa=equipment["kappa"].min(),
        cheapest_hz=equipment["cheapest_hz"].max(),
        has_batteries=np.isfinite(equipment["battery_j"]).any(),
        max_energy_j=scenario.limits.energy_j or math.inf,
        has_task_file=scenario.tasks.file is not None,
        poisson_hz=classes["rate_hz"][:, 1].sum(),
        result_ratio=scenario.tasks.result_ratio,
        longest_range_m=sites["range_m"].max(),
        has_link_shadowing=has_link_shadowing,
        is_half_duplex=scenario.technology.is_half_duplex and not radio.link_mbps,
        has_fading=radio.fading != "none",
        line_of_sight=rician_k / (1 + rician_k) if radio.fading == "rician" else 0,
        v2v_range_m=scenario.v2v.range_m,
        v2v_bandwidth_hz=scenario.v2v.bandwidth_mhz * 1e6,
        v2v_noise_w=noise_w(scenario, scenario.v2v.bandwidth_mhz, radio.vehicle_noise_figure_db),
        rsus=offload.rsus,
        peers=offload.peers,
        offers_cloud=scenario.cloud.offered,
        offers_drop=offload.drop,
        offers_split=offload.split,
        offers_power=offload.power,
        offers_frequency=offload.frequency,
        offers_share=offload.share,
        cloud_hz=scenario.cloud.cpu_ghz * 1e9,
        cloud_bps=scenario.cloud.backhaul_mbps * 1e6,
        cloud_latency_s=scenario.cloud.latency_s,
        delay_weight=cost.delay,
        energy_weight=cost.energy,
        loss_weight=cost.loss,
        rsu_energy_weight=cost.rsu_energy,
        rsu_kappa=scenario.rsu.kappa,
    )
