"""The vehicular model again, plain and slow, in SimPy. It shares no code with the engine."""

import math
from dataclasses import dataclass

import numpy as np
import simpy

SLOT_S, BAND_HZ, NOISE_W, UP_W, DOWN_W, KAPPA, RESULT_RATIO = 0.1, 20e6, 1e-13, 10**-0.6, 1.0, 5e-27, 0.05
RSU_HZ, RANGE_M = 5e9, 250
INSTANT_S, GRACE_S = 1e-9, 1e-6


@dataclass(eq=False)
class Task:
    time_s: float
    vehicle: str
    bits: float
    cycles: float
    deadline_s: float
    action: int
    site: int | None = None
    stage: str = "upload"
    left: float = 0.0
    share: float = 0.0
    download_s: float = 0.0
    energy_j: float = 0.0
    delay_s: float | None = None
    outcome: str | None = None

    @property
    def due_s(self):
        return self.time_s + self.deadline_s

    @property
    def cloud_s(self):
        return 0.1 + self.bits / 100e6 + self.cycles / 10e9

    def end(self, outcome, now_s):
        self.outcome, self.delay_s = outcome, now_s - self.time_s if outcome == "done" else self.deadline_s


def p2_shares(cycles, bounds):
    """The closed form: free shares go by the square root of the work."""
    bounds = list(bounds)
    while sum(bounds) > 1:
        bounds[max(range(len(bounds)), key=lambda i: (bounds[i], i))] = 0
    held = set()
    while len(held) < len(cycles):
        room = 1 - sum(bounds[i] for i in held)
        roots = sum(math.sqrt(c) for i, c in enumerate(cycles) if i not in held)
        shares = [bounds[i] if i in held else room * math.sqrt(c) / roots for i, c in enumerate(cycles)]
        short = {i for i, share in enumerate(shares) if share < bounds[i]}
        if not short:
            return shares
        held |= short
    return bounds


class Model:
    def __init__(self, paths, cpu_hz, shadowing_db, sites_m, channels, allocator):
        """`paths[v]` is (times, xs, ys); `shadowing_db[slot][v]` is given."""
        self.paths, self.cpu_hz, self.shadowing_db = paths, cpu_hz, shadowing_db
        self.sites_m, self.allocator = sites_m, allocator
        self.channel = []
        for place in sites_m:
            gaps = [
                min(
                    (math.dist(place, sites_m[k]) for k, taken in enumerate(self.channel) if taken == c),
                    default=math.inf,
                )
                for c in range(channels)
            ]
            self.channel.append(gaps.index(max(gaps)))
        self.env = simpy.Environment()
        self.cpus = {vehicle: simpy.Resource(self.env) for vehicle in paths}
        self.at = [[] for _ in sites_m]
        self.solved_for = [None for _ in sites_m]
        self.interference_w = [0.0 for _ in sites_m]

    def run(self, tasks):
        self.env.process(self.slots(sorted(tasks, key=lambda task: task.time_s)))
        self.env.run()

    def slots(self, coming):
        self.slot = 0
        while coming or any(self.at):
            now_s = self.slot * SLOT_S
            self.places = {
                vehicle: (np.interp(now_s, times, xs), np.interp(now_s, times, ys))
                for vehicle, (times, xs, ys) in self.paths.items()
                if times[0] - INSTANT_S <= now_s <= times[-1] + INSTANT_S
            }
            for site, present in enumerate(self.at):
                for task in [task for task in present if self.distance_m(task.vehicle, site) > RANGE_M]:
                    self.drop(task, "left_range")
            while coming and coming[0].time_s <= now_s + INSTANT_S:
                self.start(coming.pop(0))
            for site in range(len(self.at)):
                self.choose_shares(site)
            self.sending = [any(task.stage == "download" for task in present) for present in self.at]
            self.interference_w = [
                sum(
                    task.share * UP_W * self.path_gain(task.vehicle, site)
                    for other in self.co_channel(site)
                    for task in self.at[other]
                    if task.stage == "upload"
                )
                for site in range(len(self.at))
            ]
            self.slot_end_s = (self.slot + 1) * SLOT_S
            serving = [self.env.process(self.serve(site)) for site in range(len(self.at))]
            yield self.env.all_of([*serving, self.env.timeout(self.slot_end_s - self.env.now)])
            self.slot += 1

    def distance_m(self, vehicle, site):
        return math.dist(self.places[vehicle], self.sites_m[site]) if vehicle in self.places else math.inf

    def path_gain(self, vehicle, site):
        return 10 ** (-12.81 - 3.76 * math.log10(math.hypot(self.distance_m(vehicle, site), 23.5) / 1000))

    def co_channel(self, site):
        return [other for other, c in enumerate(self.channel) if c == self.channel[site] and other != site]

    def rate_bps(self, task, power_w, interference_w):
        gain = self.path_gain(task.vehicle, task.site) * 10 ** (
            self.shadowing_db[self.slot][task.vehicle] / 10
        )
        return BAND_HZ * math.log2(1 + power_w * gain / (NOISE_W + interference_w))

    def speed(self, task):
        if task.stage == "upload":
            return self.rate_bps(task, UP_W, self.interference_w[task.site])
        if task.stage == "download":
            loud = [other for other in self.co_channel(task.site) if self.sending[other]]
            return self.rate_bps(
                task, DOWN_W, sum(DOWN_W * self.path_gain(task.vehicle, other) for other in loud)
            )
        return RSU_HZ if task.stage == "compute" else 1

    def start(self, task):
        if task.action == 0:
            self.env.process(self.run_locally(task))
            return
        site = min(range(len(self.at)), key=lambda site: self.distance_m(task.vehicle, site))
        if self.distance_m(task.vehicle, site) > RANGE_M:
            task.end("no_coverage", self.env.now)
            return
        task.site, task.left = site, task.bits
        task.download_s = task.bits * RESULT_RATIO / self.rate_bps(task, DOWN_W, 0)
        self.at[site].append(task)

    def run_locally(self, task):
        with self.cpus[task.vehicle].request() as turn:
            yield turn | self.env.timeout(max(0, task.due_s - self.env.now))
            left_s, hz = task.due_s - self.env.now, self.cpu_hz[task.vehicle]
            if left_s <= INSTANT_S:
                task.end("deadline", self.env.now)
                return
            if self.allocator != "equal":
                needed_hz = task.cycles / left_s
                hz = min(hz, max((0.6 / (0.8 * KAPPA)) ** (1 / 3), needed_hz if needed_hz <= hz else 0))
            run_s = min(task.cycles / hz, left_s)
            yield self.env.timeout(run_s)
            task.energy_j = KAPPA * hz**2 * hz * run_s
            task.end("done" if task.cycles / hz <= left_s + GRACE_S else "deadline", self.env.now)

    def drop(self, task, outcome):
        self.at[task.site].remove(task)
        task.end(outcome, self.env.now)

    def choose_shares(self, site):
        now_s = self.env.now
        for stage in ("upload", "compute", "cloud", "download"):
            group = [task for task in self.at[site] if task.stage == stage]
            if stage == "cloud":
                shares = [1] * len(group)
            elif self.allocator == "srpt" and stage != "download":
                hopeful = [task for task in group if now_s + self.alone_s(task) <= task.due_s + GRACE_S]
                first = min(hopeful, key=lambda task: task.left / self.speed(task), default=None)
                shares = [task is first for task in group]
            elif self.allocator == "sqp" and stage == "compute":
                if group == self.solved_for[site]:
                    continue
                self.solved_for[site] = group
                slacks_s = [task.due_s - now_s - task.download_s - 0.02 for task in group]
                bounds = [
                    task.left / RSU_HZ / s if s > 0 else math.inf
                    for task, s in zip(group, slacks_s, strict=True)
                ]
                shares = p2_shares([task.left for task in group], bounds)
            else:
                shares = [1 / len(group) for _ in group]
            for task, share in zip(group, shares, strict=True):
                task.share = share

    def alone_s(self, task):
        later_s = (
            (task.cloud_s if task.action == 2 else task.cycles / RSU_HZ) if task.stage == "upload" else 0
        )
        return task.left / self.speed(task) + later_s + task.download_s

    def serve(self, site):
        while self.at[site] and self.env.now < self.slot_end_s - INSTANT_S:
            self.choose_shares(site)
            speeds = {task: task.share * self.speed(task) for task in self.at[site]}
            finishes_s = [task.left / speed for task, speed in speeds.items() if speed]
            step_s = max(
                0, min(*finishes_s, min(self.slot_end_s, *(task.due_s for task in speeds)) - self.env.now, 1)
            )
            yield self.env.timeout(step_s)
            for task, speed in speeds.items():
                task.left -= speed * step_s
                task.energy_j += UP_W * task.share * step_s * (task.stage == "upload")
                is_due = task.due_s <= self.env.now + INSTANT_S
                if task.stage == "download" and task.left <= speed * (GRACE_S if is_due else INSTANT_S):
                    self.drop(task, "done")
                elif is_due:
                    self.drop(task, "deadline")
                elif speed and task.left <= speed * INSTANT_S:
                    if task.stage != "upload":
                        task.stage, task.left = "download", task.bits * RESULT_RATIO
                    else:
                        task.stage, task.left = (
                            ("cloud", task.cloud_s) if task.action == 2 else ("compute", task.cycles)
                        )
