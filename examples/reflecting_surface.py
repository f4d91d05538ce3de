"""A reflecting surface as the channel, whose phases the policy sets (github.com/qiongwu86/RIS-VEC-MARL).

Left out: phases change only when a task is decided, and the built-in learners cannot set them. Data comes as
tasks with deadlines and not as a buffer of bits, at a fixed power, and the surface reflects no interference.
"""

import numpy as np
import polars as pl

import offramp

ELEMENTS, PHASES = 40, np.exp(2j * np.pi * np.arange(8) / 8)  # three control bits
STATION_M, SURFACE_M, ANTENNA_M = np.array([0, 0, 25]), np.array([220, 220, 25]), 1.5
GAIN_AT_1_M, EXPONENT_TO_SURFACE, EXPONENT_TO_STATION = 0.01, 2.2, 2.5
POWER_W, NOISE_W, VEHICLES, DURATION_S = 0.1, 1e-14, 8, 10


def scenario():
    """Vehicles cross a junction beside the surface. Each has a band of its own, and no direct path."""
    rows = [
        (time_s, vehicle, 200 + east * along_m, 200 + north * along_m)
        for vehicle, (east, north) in enumerate([(1, 0), (0, 1), (-1, 0), (0, -1)] * (VEHICLES // 4))
        for time_s in range(DURATION_S + 2)
        for along_m in [(10 + 0.7 * vehicle) * time_s - 30 - 5 * vehicle]
    ]
    station = pl.DataFrame({"site": ["station"], "x_m": 0, "y_m": 0})
    return {
        "duration_s": DURATION_S,
        "slot_s": 0.02,
        "traffic": {"trace": pl.DataFrame(rows, ["time_s", "vehicle", "x_m", "y_m"], orient="row")},
        "vehicle": {"cpu_ghz": 2, "kappa": 1e-28, "tx_power_dbm": 10 * np.log10(1000 * POWER_W)},
        "rsu": {"sites": station, "range_m": 600, "bandwidth_mhz": 1, "cpu_ghz": 100, "cores": VEHICLES},
        "radio": {"technology": "shannon", "noise_dbm": 10 * np.log10(1000 * NOISE_W), "whole_band": True},
        "tasks": {"rate_hz": 1, "size_mb": 0.125, "cycles_per_bit": 500, "deadline_s": 1, "result_ratio": 0},
    }


class Surface:
    """A row of elements along x, half a wavelength apart."""

    def reset(self, seed):
        self.phases = np.random.default_rng(seed).choice(PHASES, ELEMENTS)
        self.paths = np.zeros((VEHICLES, ELEMENTS), complex)  # by way of each element, as last measured

    def __call__(self, links):
        to_vehicles_m = np.c_[links["x_m"], links["y_m"], np.full(len(links["x_m"]), ANTENNA_M)] - SURFACE_M
        near_m, far_m = np.linalg.norm(to_vehicles_m, axis=1), np.linalg.norm(SURFACE_M - STATION_M)
        cosines = (SURFACE_M - STATION_M)[0] / far_m - to_vehicles_m[:, 0] / near_m
        amplitudes = GAIN_AT_1_M / np.sqrt(near_m**EXPONENT_TO_SURFACE * far_m**EXPONENT_TO_STATION)
        paths = amplitudes[:, None] * np.exp(1j * np.pi * np.outer(cosines, np.arange(ELEMENTS)))
        self.paths[links["vehicle"]] = paths
        return 20 * np.log10(abs(paths @ self.phases))


surface = Surface()


class Steering:
    """Offloads every task, and tunes one element at a time for the sum of the rates of those who send."""

    def reset(self, seed):
        self.senders = {}  # each open task's vehicle

    def ended(self, tasks):
        for task in tasks["task"]:
            del self.senders[task]

    def __call__(self, tasks):
        self.senders.update(zip(tasks["task"], tasks["vehicle"], strict=True))
        paths = surface.paths[list(self.senders.values())]
        for element in range(ELEMENTS):
            others = paths @ surface.phases - paths[:, element] * surface.phases[element]
            gains = abs(others[:, None] + np.outer(paths[:, element], PHASES)) ** 2
            surface.phases[element] = PHASES[np.log1p(POWER_W * gains / NOISE_W).sum(axis=0).argmax()]
        return np.ones(len(tasks["task"]))


if __name__ == "__main__":
    policies = {"local": "local", "random phases": "edge", "steered": Steering}
    print(offramp.compare(scenario(), policies, channel=surface))
