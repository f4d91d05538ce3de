"""A paper's parameters as a scenario: three applications' tasks go to a choice of RSUs, or to the cloud.

The paper is Sonmez, Ozgovde and Ersoy, "Machine Learning-Based Workload Orchestrator for Vehicular Edge
Computing" (IEEE Transactions on Intelligent Transportation Systems, 2020). The figures are from
scripts/sample_app5/config in github.com/CagataySonmez/EdgeCloudSim, and an instruction is taken as a cycle.
We take ten of their RSUs and 100 vehicles, and offer each task the three nearest.

Left out:
- Each of their vehicles runs one application. Here each runs all three, at rates that give the same total.
  A kind's `classes` would give it one.
- Their results have a size for each application: 20, 20 and 80 kB. We have one `result_ratio`.
- Their vehicles also reach the cloud by a cellular link, and it has 20 machines. Ours is reached through an
  RSU, and is never busy.
- Their speed depends on the stretch of road, which makes hot spots. A trace could have those.
- `radio.link_mbps` gives every vehicle the whole rate, however many share the WLAN.
- A late task of theirs still finishes. Ours is stopped, unless it has no deadline at all.
"""

import offramp


def application(name, share, interval_s, size_kb, cycles, wanted_s, sensitivity):
    """A class of tasks, for an application that this share of their vehicles run."""
    return {
        "name": name,
        "rate_hz": share / interval_s,
        "size_mb": size_kb / 1000,
        "cycles_per_bit": cycles / (8000 * size_kb),
        # Our deadlines are hard, and an RSU could never meet the delay that the last two applications want.
        "deadline_s": 2 * wanted_s,
        "weight": sensitivity,
    }


APPLICATIONS = [
    application("traffic", 0.30, 3, 20, 3e9, 0.5, 0.5),
    application("danger", 0.35, 5, 40, 10e9, 1, 0.8),
    application("infotainment", 0.35, 15, 20, 20e9, 1.5, 0.25),
]
SCENARIO = {
    "allocator": "equal",
    "traffic": {"vehicles": 100, "speed_mps": [5.6, 16.7]},  # 20 to 60 km/h
    "vehicle": {"cpu_ghz": 1},
    "rsu": {
        "count": 10,
        "spacing_m": 400,
        "range_m": 200,
        "cpu_ghz": 10,
        "cores": 2,  # two virtual machines of 10,000 MIPS
        "handover": True,
        "backhaul_mbps": 1000,
        "backhaul_latency_s": 0.01,
    },
    "radio": {"link_mbps": 10},
    "offload": {"rsus": 3},
    "cloud": {"cpu_ghz": 75, "latency_s": 0.3, "backhaul_mbps": 50},  # 0.15 s each way
    "tasks": {"classes": APPLICATIONS, "result_ratio": 1},
    "cost": {"delay": 1, "energy": 0},
}

if __name__ == "__main__":
    result = offramp.compare(SCENARIO, ["edge", "marginal"], seeds=3)
    print(result.classes.select("policy", "class", "delay_s", "loss_rate"))

    # What the choice of RSU, handover and the cloud are each worth. This compares systems, not policies.
    changes = [{}, {"offload.rsus": 1}, {"rsu.handover": False}, {"cloud.offered": True}]
    swept = offramp.sweep(SCENARIO, points=changes, policies="marginal", seeds=3)
    print(swept.summary.select("offload.rsus", "rsu.handover", "cloud.offered", "cost", "loss_rate"))
