"""The age of information as a metric and as the cost, over a channel that fades as a Markov chain.

Left out: updates are periodic, so a policy chooses where and not when, and a newer update does not replace a
waiting one. The built-in learners do not see the age.
"""

import numpy as np
import polars as pl

import offramp

VEHICLES, SLOT_S, PERIOD_S = 20, 0.05, 0.5
SCENARIO = {
    "slot_s": SLOT_S,
    "traffic": {"vehicles": VEHICLES},
    "vehicle": {"cpu_ghz": 1, "frequency": "highest"},
    "rsu": {"handover": True},
    "tasks": {
        "classes": [{"name": "update", "period_s": PERIOD_S}],
        "size_mb": 0.1,
        "cycles_per_bit": 400,
        "deadline_s": 1,
    },
}


class MarkovFading:
    """Each vehicle's channel is good or bad, and may change in each slot (Gilbert and Elliott's model)."""

    TO_BAD, TO_GOOD, BAD_DB = 0.02, 0.04, -35

    def reset(self, seed):
        self.random, self.slot = np.random.default_rng(seed), None
        self.is_bad = self.random.random(VEHICLES) < self.TO_BAD / (self.TO_BAD + self.TO_GOOD)

    def __call__(self, links):
        # All chains move in all slots, whichever links are asked for, so every policy meets the same fades.
        slot = round(links["time_s"][0] / SLOT_S)
        for _ in range(0 if self.slot is None else slot - self.slot):
            self.is_bad ^= self.random.random(VEHICLES) < np.where(self.is_bad, self.TO_GOOD, self.TO_BAD)
        self.slot = slot
        return links["gain_db"] + self.BAD_DB * self.is_bad[links["vehicle"]]


class AgeCost:
    """A task pays for the area under its vehicle's age since the last one ended, divided by the period."""

    def reset(self, seed):
        self.vehicles = {}  # for each: until when it has paid, and when its freshest result arose

    def __call__(self, tasks):
        costs = []
        columns = (tasks[name].tolist() for name in ("vehicle", "time_s", "delay_s", "lost"))
        for vehicle, time_s, delay_s, is_lost in zip(*columns, strict=True):
            paid_s, freshest_s = self.vehicles.get(vehicle, (time_s, time_s))
            now_s = max(paid_s, time_s + delay_s)
            costs.append(((now_s - freshest_s) ** 2 - (paid_s - freshest_s) ** 2) / 2 / PERIOD_S)
            self.vehicles[vehicle] = now_s, freshest_s if is_lost else max(freshest_s, time_s)
        return costs


def mean_age_s(tasks):
    """The time since a vehicle's freshest result arose, on average between its first and last results."""
    done = tasks.filter(~pl.col("lost")).with_columns(done_s=pl.col("time_s") + pl.col("delay_s"))
    teeth = done.sort("done_s").select(
        age_s=pl.col("done_s") - pl.col("time_s").cum_max().over("vehicle"),
        width_s=(pl.col("done_s").shift(-1) - pl.col("done_s")).over("vehicle"),
    )
    return (teeth["width_s"] * (teeth["age_s"] + teeth["width_s"] / 2)).sum() / teeth["width_s"].sum()


def unless_faded(tasks):
    """Offload when the upload is short, which it is not in a fade."""
    return (tasks["in_range"] > 0) & (tasks["rsu_upload_s"] < tasks["local_time_s"] / 3)


OWN = {"cost": AgeCost, "channel": MarkovFading, "metrics": {"age_s": mean_age_s}}

if __name__ == "__main__":
    print(offramp.compare(SCENARIO, ["local", "edge", unless_faded, "dqn"], train_seeds=1, **OWN))
