"""An agent that chooses a task's target, frequency and share, against the same agent with the target alone.

Alerts matter five times as much as maps do. A share lets them pass the maps on the uplink and at the RSU, and
a frequency lets a vehicle trade a task's delay against its energy. The gain comes from the share, since the
usual frequency is already the cheapest for the task.

Left out: no built-in rule sets either. A share is a weight that holds for a task's life, and is the same on
the uplink and the CPU. To divide them anew at each change, write an allocator.
"""

import offramp

ROAD = {
    "traffic.vehicles": 80,
    "vehicle.cpu_ghz": [0.3, 0.6],
    "allocator": "weighted",
    "tasks.classes": [
        {"name": "alert", "rate_hz": 0.5, "size_mb": [0.5, 1.5], "deadline_s": 1, "weight": 5},
        {"name": "map", "rate_hz": 0.5, "size_mb": [2, 5], "deadline_s": 4},
    ],
}
RESOURCES = {"offload.frequency": True, "offload.share": True}


def train_and_compare(episodes: int | None = None, seeds: int = 20):
    """Both agents have the same algorithm, features, budget and seed, and are judged on the same tasks."""

    def trained(keys):
        return offramp.train("ppo", "highway", set=keys, observation="extended", episodes=episodes)

    agents = {"target alone": trained(ROAD), "with resources": trained(ROAD | RESOURCES)}
    return offramp.compare("highway", agents | {"marginal": "marginal"}, set=ROAD | RESOURCES, seeds=seeds)


if __name__ == "__main__":
    print(train_and_compare())
