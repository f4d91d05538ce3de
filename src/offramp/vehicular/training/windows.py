"""The stretches of a scenario that training runs on."""

from collections.abc import Callable, Sequence

import numpy as np

from offramp.errors import InputError
from offramp.vehicular.system.sites import sample_positions
from offramp.vehicular.system.system import System, Window
from offramp.vehicular.world.draws import TRAINING_SEEDS

PAPERS_EPISODE_SLOTS = 500
EPISODE_DEADLINES = 25  # as many as the paper's episode spans
MAX_EMPTY_EPISODES = 10_000


def episode_slots(system: System) -> int:
    """The slots of a training episode, which must outlast its empty start even if slots are very short."""
    if system.scenario.decisions == "slotted":
        return PAPERS_EPISODE_SLOTS
    slots = round(EPISODE_DEADLINES * system.usual_deadline_s / system.scenario.slot_s)
    return max(PAPERS_EPISODE_SLOTS, min(slots, system.window.end_slot))


def tasks_per_slot(system: System) -> float:
    return system.expected_tasks / max(1.0, system.busy_and_vehicle_s[0] / system.scenario.slot_s)


def decisions_per_slot(system: System) -> float:
    return tasks_per_slot(system) * system.parts_per_task


def random_windows(system: System, slots: int, random: np.random.Generator) -> Callable[[], Window]:
    """Draws windows of `slots` slots, each around a moment at which tasks arrive."""
    slot_s, end_slot = system.scenario.slot_s, system.window.end_slot
    if len(system.file_tasks):
        busy_slots = system.file_tasks["slot"]
    elif system.traffic:
        times_s = sample_positions(
            system.traffic.trace, 10_000, system.start_s, system.start_s + system.duration_s
        )[:, 0]
        busy_slots = (times_s - system.start_s) / slot_s
    else:
        busy_slots = np.zeros(1)

    def draw() -> Window:
        first = max(0, min(int(random.choice(busy_slots)) - slots // 2, end_slot - slots))
        return Window(first, min(first + slots, end_slot), 0.0)

    return draw


class TrainingEpisodes:
    """Random windows of random systems, on seeds that evaluation never uses."""

    def __init__(self, systems: Sequence[System], random: np.random.Generator, slots: int = 0) -> None:
        self._systems, self._random = systems, random
        self._windows = [random_windows(system, slots or episode_slots(system), random) for system in systems]

    def draw(self) -> tuple[System, int, Window]:
        choice, seed = self._random.integers((len(self._systems), TRAINING_SEEDS)).tolist()
        return self._systems[choice], TRAINING_SEEDS + seed, self._windows[choice]()

    def start_one(self, start: Callable[[System, int, Window], int]) -> None:
        """Call `start` until it says that its episode has a task waiting."""
        for _ in range(MAX_EMPTY_EPISODES):
            if start(*self.draw()):
                return
        raise InputError("the scenario has almost no tasks to train on: raise tasks.rate_hz")
