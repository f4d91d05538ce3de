"""Open transitions, by the ticket of their decision, until each has its reward and its next decision."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from offramp.learning.environment import Transitions

ROWS = 2**18  # a transition still open after this many later decisions is dropped

Tickets = NDArray[np.int64]  # the numbers of decisions, counted from 0; a negative one stands for none
Floats = NDArray[np.float32]


class Ledger:
    def __init__(self, observation_width: int, action_width: int, note_width: int) -> None:
        self._observations, self._actions, self._notes = (
            np.zeros((ROWS, width), np.float32) for width in (observation_width, action_width, note_width)
        )
        self._rewards, self._next_tickets = np.zeros(ROWS, np.float32), np.zeros(ROWS, np.int64)
        self._missing_parts = np.zeros(ROWS, np.int8)
        self._completed: list[NDArray[np.int64]] = []  # rows
        self.decisions = 0

    def open(self, observations: Floats, actions: Floats, notes: Any, previous: Tickets) -> None:
        """Enter the next decisions. Each is the next of its vehicle's `previous` one."""
        tickets = self.decisions + np.arange(len(actions))
        self.decisions += len(actions)
        rows = tickets % ROWS
        self._observations[rows], self._actions[rows], self._notes[rows] = observations, actions, notes
        self._next_tickets[rows], self._missing_parts[rows] = tickets, 2
        self._supply(previous, self._next_tickets, tickets)

    def notes_of(self, tickets: Tickets) -> Floats:
        return self._notes.take(tickets % ROWS, axis=0)

    def pay(self, tickets: Tickets, rewards: NDArray[np.float64]) -> None:
        self._supply(tickets, self._rewards, rewards)

    def cut_short(self, tickets: Tickets) -> None:
        """Mark each as its vehicle's last. It is not terminal, but leads back to its own observation."""
        self._supply(tickets, self._next_tickets, tickets)

    def take_completed(self) -> Transitions:
        rows, self._completed = np.concatenate(self._completed), []
        next_tickets, latest = self._next_tickets[rows], self.decisions - 1
        return Transitions(
            self._observations.take(rows, axis=0),
            self._actions.take(rows, axis=0),
            self._rewards[rows],
            self._observations.take(next_tickets % ROWS, axis=0),
            np.ones(len(rows), np.float32),
            (latest - rows) % ROWS,
            latest - next_tickets,
        )

    def _supply(self, tickets: Tickets, column: NDArray[Any], values: NDArray[Any]) -> None:
        """Give open transitions one of their missing parts."""
        is_open = tickets >= max(0, self.decisions - ROWS)
        rows = tickets[is_open] % ROWS
        column[rows] = values[is_open]
        self._missing_parts[rows] -= 1
        self._completed.append(rows[self._missing_parts[rows] == 0])
