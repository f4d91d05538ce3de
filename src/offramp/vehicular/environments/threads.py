"""Threads that share the items of one round of work after another, where a round takes only microseconds.

Each thread has a range of its own, which stays in its core's cache, and then takes what is left of the
others'. So the caller never waits for a worker that has not begun, and does it all if none comes.
"""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Annotated, Any

from offramp.structs.block import Block
from offramp.structs.layout import NONE, Record, Rows
from offramp.structs.machine import load, pause, replace, store
from offramp.structs.native import address_of, pointer_to
from offramp.structs.routines import inline

CALLER = 0  # among the threads
LEAST_ITEMS = 8  # for each thread
STRIDE = 16  # words between two counters, so that no two share a pair of cache lines
IDLE_PAUSES = 10_000  # pauses, or some tenths of a millisecond, before an idle worker goes to sleep

TRIAL_S, TRIAL_ROUNDS = 0.005, 8  # at least
LEAST_GAIN = 1.1  # for which workers are worth their cores
FIRST_HOLD, LAST_HOLD = 4, 128  # in trials' lengths
ALONE, HELPED, HOLDING = range(3)


class Counters(Record):
    """What the threads share. None is ever reset, so a late worker can claim nothing of a later round."""

    items: int
    threads: int
    round: Annotated[Rows[int], "stride"]  # the latest that was opened to workers
    own_round: Annotated[Rows[int], "stride"]  # the caller's
    claimed: Annotated[Rows[int], "threads", "stride"]  # of each thread's range
    done: Annotated[Rows[int], "threads", "stride"]  # by each thread


counters_at = pointer_to(Counters)


@inline
def open_round(counters: Counters, is_helped: bool) -> int:
    counters.own_round[0] += 1
    if is_helped:
        store(address_of(counters.round, 0), counters.own_round[0])
    return counters.own_round[0]


@inline
def await_round(counters: Counters, last: int) -> int:
    """A worker's next round, or NONE."""
    for _ in range(IDLE_PAUSES):
        latest = load(address_of(counters.round, 0))
        if latest > last:
            return latest
        pause()
    return NONE


@inline
def claim(counters: Counters, owner: int, number: int) -> int:
    """An item of a thread's range in the round of that number, or NONE."""
    first, end = owner * counters.items // counters.threads, (owner + 1) * counters.items // counters.threads
    counter, limit = address_of(counters.claimed, owner * STRIDE), number * (end - first)
    while True:
        count = load(counter)
        if count >= limit:
            return NONE
        if replace(counter, count, count + 1):
            return end - (limit - count)


@inline
def report(counters: Counters, thread: int, items: int) -> None:
    store(address_of(counters.done, thread * STRIDE), counters.done[thread * STRIDE] + items)


@inline
def await_items(counters: Counters, number: int) -> None:
    while True:
        done = 0
        for thread in range(counters.threads):
            done += load(address_of(counters.done, thread * STRIDE))
        if done == number * counters.items:
            return
        pause()


class SpinningPool:
    """The caller and its workers. By default there is a thread for each core, used while that is quicker."""

    def __init__(self, items: int, threads: int | None) -> None:
        self._given, self._trials = (items, threads), None
        if threads is None:
            from joblib import cpu_count  # heeds affinity and container limits

            threads = max(1, min(cpu_count(), items // LEAST_ITEMS))
            self._trials = ThreadingTrials() if threads > 1 else None
        threads = min(threads, items)
        self._counters = Block(Counters, {"threads": threads, "stride": STRIDE}, items=items, threads=threads)
        self._pool = ThreadPoolExecutor(threads, "offramp")  # it starts none until it is given work
        self._workers: dict[int, Future[Any] | None] = dict.fromkeys(range(1, threads))

    def run(self, kernel: Callable[..., int], *arguments: Any) -> int:
        """One round. The kernel first gets the counters' address, its thread, and whether workers join."""
        is_helped = self._trials.wants_help() if self._trials else bool(self._workers)
        for thread, worker in self._workers.items() if is_helped else ():
            if worker is None or worker.done():
                self._workers[thread] = self._pool.submit(_help, kernel, self._counters, thread, arguments)
        return kernel(self._counters.address, CALLER, is_helped, *arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        return SpinningPool, self._given


def _help(kernel: Callable[..., int], counters: Block, thread: int, arguments: tuple[Any, ...]) -> None:
    """A worker's life. It holds the block, which the kernel still reads when the pool is gone."""
    kernel(counters.address, thread, True, *arguments)


class ThreadingTrials:
    """Times rounds with help and without, the caller's time between them included, and keeps to the quicker.

    Help is a loss where other programs, or the agent's own threads, have the cores.
    """

    def __init__(self, clock: Callable[[], float] = time.perf_counter) -> None:
        self._clock, self._choice, self._hold = clock, False, FIRST_HOLD
        self._begin(clock(), ALONE)
        self._alone_s = 0.0

    def wants_help(self) -> bool:
        """Whether workers join the next round: a trial without, a trial with, and then the better is held."""
        self._rounds += 1
        if self._rounds % TRIAL_ROUNDS or (now := self._clock()) < self._until_s:
            return self._is_helped
        round_s = (now - self._since_s) / self._rounds
        if self._phase == ALONE:
            self._alone_s = round_s
        elif self._phase == HELPED:
            choice = LEAST_GAIN * round_s < self._alone_s
            self._hold = min(LAST_HOLD, 2 * self._hold) if choice == self._choice else FIRST_HOLD
            self._choice = choice
        self._begin(now, (self._phase + 1) % 3)
        return self._is_helped

    def _begin(self, now: float, phase: int) -> None:
        self._phase, self._rounds, self._since_s = phase, 0, now
        self._is_helped = self._choice if phase == HOLDING else phase == HELPED
        self._until_s = now + TRIAL_S * (self._hold if phase == HOLDING else 1)
