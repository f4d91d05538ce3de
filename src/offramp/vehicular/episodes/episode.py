"""One run of a system with one seed, driven from Python."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offramp.vehicular.episodes import loop
from offramp.vehicular.episodes.actions import refusal
from offramp.vehicular.episodes.blank import Setup, blank_state
from offramp.vehicular.episodes.codes import BAD_ACTION, NEEDS_GAINS, NEEDS_ROOM, NEEDS_SHARES, NEW_SLOT
from offramp.vehicular.episodes.own_allocator import Allocator, ask_allocator, native_allocators
from offramp.vehicular.episodes.own_channel import Channel, ask_channel
from offramp.vehicular.episodes.room import grown
from offramp.vehicular.system.system import System, Window

MAX_BATCH = 128


@functools.cache
def load_kernels() -> None:
    loop.advance(np.zeros(0, np.int64))
    loop.start.compile("(int64, int64, int64)")  # type: ignore[attr-defined]


class Episode:
    """`advance` runs to the next decisions. Their features are the first rows of `observations`, and their
    answers go in the first rows of `actions`. With a rule or a network, `advance` runs to the end.

    A copy has the same future and a life of its own. Keep no view of an array past an `advance`.
    """

    def __init__(
        self,
        system: System,
        seed: int,
        allocator: Allocator,
        setup: Setup,
        window: Window | None = None,
        memory: Any = None,
        *,
        channel: Channel | None = None,
    ) -> None:
        self.allocator, self.channel, self.decider_name = allocator, channel, "the environment's step"
        if channel is not None:
            setup = setup._replace(has_channel=True)
        self.state = blank_state(system, allocator, setup).copy(memory)
        first_slot, self.state["end_slot"], self.state["first_counted_s"] = window or system.window
        loop.start(self.state.address, seed, first_slot)
        self._make_views()

    def advance(self) -> int:
        """Start the tasks that waited. Returns how many wait next; 0 when all have ended."""
        status = loop.advance(self.addresses)
        return status if status >= 0 else self.resume(status)

    def resume(self, status: int) -> int:
        """Give the loop what it stopped for, until tasks wait, a slot begins or all is over."""
        while status < 0 and status != NEW_SLOT:
            if status == NEEDS_SHARES:
                ask_allocator(self.state, self.allocator)
            elif status == NEEDS_GAINS:
                self._ask_channel()
            elif status == NEEDS_ROOM:
                self._grow()
            elif status == BAD_ACTION:
                raise refusal(self.state, self.decider_name)
            status = loop.advance(self.addresses)
        return status

    def ended_tasks(self) -> NDArray[Any]:
        """The counted tasks that ended since the log was last read, if the episode keeps one."""
        count, self._log_count[0] = self._log_count[0], 0
        return self._log[:count]

    def ended_parts(self) -> NDArray[Any]:
        """The parts of the tasks that ended since they were last read, if the episode keeps them."""
        count, self.state["part_log_count"] = self.state["part_log_count"], 0
        return self.state["part_log"][:count]

    def __getstate__(self) -> tuple[Any, ...]:
        return self.allocator, self.channel, self.decider_name, self.state

    def __setstate__(self, parts: tuple[Any, ...]) -> None:
        self.allocator, self.channel, self.decider_name, state = parts
        self.state = state.copy()
        self._make_views()

    def _make_views(self) -> None:
        state = self.state
        self.addresses = np.array([state.address])
        self.observations = state["observations"].reshape(-1, state.sizes["row_width"])
        self.actions, self._log, self._log_count = state["actions"], state["log"], state.cell("log_count")
        self.first_row, self.targets = self.observations[0], self.actions["target"]
        if self.channel is not None:
            self._links, self._link_count = state["links"], state.cell("link_count")
        if callable(self.allocator):  # an address holds only in one process
            state["native_allocators"] = native_allocators(self.allocator)

    def _ask_channel(self) -> None:
        ask_channel(self._links[: self._link_count[0]], self.channel)

    def _grow(self) -> None:
        self.state = grown(self.state)
        self._make_views()
