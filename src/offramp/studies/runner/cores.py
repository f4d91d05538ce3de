"""Batches on local worker processes, which are started afresh and never forked."""

import os
import shutil
import signal
import sys
import tempfile
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Generator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, suppress
from functools import cache, partial
from pathlib import Path

from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

from offramp.studies.runner.jobs import Outcome
from offramp.studies.runner.shipping import Batch, Packer, killed, run_batch

ATTEMPTS = 3
THREAD_LIMITS = "OMP_NUM_THREADS OPENBLAS_NUM_THREADS MKL_NUM_THREADS NUMBA_NUM_THREADS POLARS_MAX_THREADS"
ONE_THREAD = dict.fromkeys([*THREAD_LIMITS.split(), "PJRT_NPROC"], "1")  # the last is JAX's


class _Worker:
    """A pool of one, because a death breaks its whole pool and would hide whose job it was."""

    def __init__(self, run: str, sealed: Callable[[int], bytes], scratch: Path | None) -> None:
        self.run, self.sealed = run, sealed
        self.has: set[int] = set()
        self.pool = ProcessPoolExecutor(
            1, initializer=_prepare, initargs=(os.getpid(), scratch), env=ONE_THREAD
        )

    def start(self, batch: Batch) -> Future[list[Outcome]]:
        new = {number: self.sealed(number) for job in batch for number in job.parcels - self.has}
        self.has |= new.keys()
        try:
            return self.pool.submit(run_batch, self.run, batch, new)
        except BrokenProcessPool as error:  # it died while idle
            future: Future[list[Outcome]] = Future()
            future.set_exception(error)
            return future


def run_on_cores(batches: list[Batch], packer: Packer, count: int) -> Generator[tuple[int, Outcome]]:
    """Yield each job's position and outcome as it ends."""
    with ExitStack() as stack:
        scratch = None
        with suppress(OSError):  # a full disk
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="offramp-")))
        sealed = cache(partial(packer.sealed, folder=scratch))
        yield from _run(batches, partial(_Worker, packer.run, sealed, scratch), count)


def _run(
    batches: list[Batch], new_worker: Callable[[], _Worker], count: int
) -> Generator[tuple[int, Outcome]]:
    waiting = deque(batches)
    workers = [new_worker() for _ in range(min(count, len(batches)))]
    running: dict[Future[list[Outcome]], tuple[int, Batch]] = {}
    deaths: Counter[int] = Counter()
    ended: list[tuple[int, Outcome]] = []
    try:
        while True:
            for idle in set(range(len(workers))) - {slot for slot, _ in running.values()}:
                if waiting:
                    batch = waiting.popleft()
                    running[workers[idle].start(batch)] = idle, batch
            yield from ended  # only now, so that the workers are busy while these are stored
            ended = []
            if not running:
                return
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                slot, batch = running.pop(future)
                try:
                    ended += zip((job.position for job in batch), future.result(), strict=True)
                except BrokenProcessPool:
                    workers[slot].pool.shutdown(kill_workers=True)
                    workers[slot] = new_worker()
                    deaths.update(job.position for job in batch)
                    waiting += ([job] for job in batch if deaths[job.position] < ATTEMPTS)
                    ended += (killed(job) for job in batch if deaths[job.position] == ATTEMPTS)
    finally:
        for worker in workers:
            worker.pool.shutdown(kill_workers=True)


def _prepare(parent: int, scratch: Path | None) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent, which then ends the workers
    os.dup2(2, 1)  # what a policy prints must stay out of --json
    sys.stdout = sys.stderr
    threading.Thread(target=_end_with, args=(parent, scratch), daemon=True).start()


def _end_with(parent: int, scratch: Path | None) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    if scratch:
        shutil.rmtree(scratch, ignore_errors=True)
    os._exit(1)
