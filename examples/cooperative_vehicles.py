"""A paper's parameters as a scenario: tasks are shared among a vehicle, a neighbour and a base station.

The paper is Zhang, Ji, Wu, Fan, Wang and Chen, "Semantic-Aware Cooperative Communication and Computation
Framework in Vehicular Networks" (arXiv:2512.09621). The figures are from HighwayEnvironment.py and
Environment.py in their code, which is on GitHub under qiongwu86 and the paper's title.

The tasks need 32 GHz and the system has 41, of which 6 are at the base station. So `edge` is hopeless, and
the contest is about using the faster vehicles. Less power gains nothing until `cost.energy` has a weight.

Left out:
- They split a task three ways, and this policy two. Returning `fractions` would give three.
- Their helpers are a second kind of vehicle, with no tasks. `vehicle.kinds` would tell them apart.
- Each of their links has one resource block, and V2V links reuse blocks and interfere. Ours share a whole
  band, and the sidelink has its own, with 37.885's path loss and the same noise as the uplink.
- They send semantic symbols, whose number is the main thing that they learn. Offramp sends bits.
"""

import numpy as np

import offramp

SCENARIO = {
    "duration_s": 20,
    "slot_s": 0.3,
    "allocator": "equal",
    "traffic": {"vehicles": 25, "speed_mps": [13.9, 22.2]},  # 50 to 80 km/h
    # Twenty have 1 GHz and five have 3, so this range has the same mean.
    "vehicle": {"cpu_ghz": [1, 1.8], "tx_power_dbm": 23},
    # The band is 20 resource blocks of 540 kHz.
    "rsu": {"count": 1, "spacing_m": 400, "cpu_ghz": 6, "bandwidth_mhz": 10.8},
    # A block has -114 dBm of noise. Antenna gains of 3 and 8 dB and a noise figure of 5 dB take 6 dB off it.
    # Their path loss and shadowing are Offramp's defaults.
    "radio": {"noise_dbm_hz": -177.3, "fading": "rayleigh"},
    "v2v": {"range_m": 400, "bandwidth_mhz": 10.8},
    "offload": {"peers": 2, "split": True, "power": True},
    # Twenty of the vehicles make 4 tasks a second, each of 0.4 Mbit. Offramp's sizes are in megabytes.
    "tasks": {"rate_hz": 3.2, "size_mb": 0.05, "cycles_per_bit": 1000, "deadline_s": "none"},
    "cost": {"delay": 1, "energy": 0},  # their aim is the least delay
}
VEHICLE, STATION, NEAREST_PEER = 0, 1, 4


def share(tasks):
    """Send half of a task to the nearest vehicle if that is faster, or else a quarter to the base station."""
    cpu_ghz, is_near = tasks["target_cpu_ghz"], tasks["target_allowed"][:, NEAREST_PEER] > 0
    is_helped = is_near & (cpu_ghz[:, NEAREST_PEER] > cpu_ghz[:, VEHICLE])
    return {
        "target": np.where(is_helped, NEAREST_PEER, STATION),
        "fraction": np.where(is_helped, 0.5, 0.25),
        "power_dbm": np.where(is_helped, 15, 23),  # their powers on the two links
    }


if __name__ == "__main__":
    print(offramp.compare(SCENARIO, ["local", "edge", share, "marginal"], seeds=3))
