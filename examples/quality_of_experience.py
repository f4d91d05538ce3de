"""QECO's quality of experience, with an energy mode for each device (github.com/ImanRHT/QECO).

Three kinds of device weigh delay against energy, and the cost is minus their quality of experience. With
every task on its device, 52.7 % are dropped and the delay is 0.865 s over 400 episodes, where QECO's own
simulator gives about 52.5 % and 0.866 s.

Left out: work is rounded to a device's slots even where it is offloaded, uploads and servers run in
continuous time, and a server is shared among tasks and not among devices. Energy is power times time, and the
learner is Offramp's `ddqn`, which has no LSTM.
"""

import numpy as np
import polars as pl

import offramp

DEVICES, SLOT_S, DEADLINE_SLOTS, EPISODE_SLOTS = 20, 0.1, 10, 100
DEVICE_HZ, COMPUTING_W, SENDING_W = 2.6e9, 2.0, 2.3
GIGACYCLES_PER_MEGABIT = [0.197, 0.297, 0.397]
MODES = {"ultra-power-saving": 0.25, "power-saving": 0.5, "performance": 0.75}  # the weight of delay


def draw_tasks(episodes, seed=0):
    """In each slot a device has a task with a chance of 0.3. Between episodes the queues run empty."""
    random = np.random.default_rng(seed)
    episode, slot, device = np.nonzero(random.random((episodes, EPISODE_SLOTS, DEVICES)) < 0.3)
    megabits = random.uniform(1, 7, len(device))
    cycles = 1e9 * megabits * random.choice(GIGACYCLES_PER_MEGABIT, len(device))
    cycles_per_slot = DEVICE_HZ * SLOT_S
    return pl.DataFrame(
        {
            "time_s": (episode * (EPISODE_SLOTS + DEADLINE_SLOTS) + slot) * SLOT_S,
            "vehicle": device,
            "size_mb": megabits / 8,
            "cycles": np.ceil(cycles / cycles_per_slot) * cycles_per_slot,  # a slot serves one task
            "deadline_s": DEADLINE_SLOTS * SLOT_S,
        }
    )


def scenario(episodes=20):
    """Every device reaches both edge servers, over a link of its own."""
    modes = np.resize(list(MODES), DEVICES)
    devices = pl.DataFrame({"vehicle": range(DEVICES), "x_m": range(DEVICES), "y_m": 0, "type": modes})
    servers = pl.DataFrame({"site": ["first", "second"], "x_m": [0, DEVICES], "y_m": 10})
    return {
        "slot_s": SLOT_S,
        "allocator": "equal",
        "traffic": {"points": devices},
        "vehicle": {
            "cpu_ghz": DEVICE_HZ / 1e9,
            "kappa": COMPUTING_W / DEVICE_HZ**3,
            "tx_power_dbm": 10 * np.log10(1000 * SENDING_W),
            "kinds": [{"name": name} for name in MODES],
        },
        "rsu": {"sites": servers, "cpu_ghz": 42},
        "radio": {"technology": "shannon", "link_mbps": 14},
        "offload": {"rsus": 2},
        "tasks": {"file": draw_tasks(episodes), "result_ratio": 0},
    }


def lost_experience(tasks):
    """The quality of experience, negated: a reward for finishing, less delay and energy by the mode."""
    mode = np.array(list(MODES.values()))[tasks["kind"]]
    burden = 2 * (mode * tasks["delay_s"] / SLOT_S + (1 - mode) * tasks["energy_j"] / 2)
    return burden - 4 * DEADLINE_SLOTS * ~tasks["lost"]


if __name__ == "__main__":
    policies = ["local", "edge", "random", "marginal", "ddqn"]
    print(offramp.compare(scenario(), policies, cost=lost_experience, seeds=1, train_seeds=1))
