"""Batches on joblib's local workers, which are never forked and share large arrays through mapped files."""

import os
import signal
import sys
import threading
import time
import warnings
from collections import deque
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from multiprocessing import resource_tracker
from pickle import PicklingError
from typing import Any

from offramp.errors import tell
from offramp.runner.jobs import Batch, Running, run_batch

START_S = 2.0  # a new process, its imports and its compiled code
TRIFLE_S = 0.5  # less work is not worth handing over, even to warm workers


@dataclass
class _Workers:
    """joblib has one set for the whole process."""

    users: int = 0
    are_warm: bool = False
    forgone_s: float = 0.0


_workers = _Workers()


@contextmanager
def warm_workers() -> Iterator[None]:
    """Keep workers alive from one `run_jobs` to the next. They end with it, as their folder may change."""
    _workers.users += 1
    was_interrupted = False
    try:
        yield
    except KeyboardInterrupt:
        was_interrupted = True
        raise
    finally:
        _workers.users -= 1
        if not _workers.users:
            if _workers.are_warm:
                from joblib.externals.loky import get_reusable_executor

                get_reusable_executor(reuse=True).shutdown(kill_workers=was_interrupted)
            _workers.are_warm, _workers.forgone_s = False, 0.0


def cores_worth_using(seconds: list[float]) -> int:
    """The cores for jobs of these lengths: all, once the time forgone so far pays for starting them."""
    if len(seconds) < 2 or sum(seconds) <= TRIFLE_S:
        return 1
    from joblib import cpu_count  # heeds affinity and container limits

    cores = min(cpu_count(), len(seconds))
    _workers.forgone_s += sum(seconds) - max(sum(seconds) / cores, *seconds)
    return cores if _workers.are_warm or _workers.forgone_s > START_S else 1


def run_on_cores(count: int, batches: list[Batch]) -> Running:
    """A death breaks the whole pool: all that it held is lost, and a new one takes the rest."""
    from joblib import Parallel, delayed, parallel_config

    waiting, sent = deque(batches), {}

    def calls() -> Iterator[Any]:
        while waiting:
            batch = waiting.popleft()
            sent[min(batch)] = batch
            yield delayed(run_batch)(batch)

    with parallel_config("loky", inner_max_num_threads=1, initializer=_prepare, initargs=(os.getpid(),)):
        parallel = Parallel(count, return_as="generator_unordered", batch_size=1, mmap_mode="c")
    _workers.are_warm = True
    while waiting:
        try:
            with _ctrl_c_held():
                ending = parallel(calls())
            with warnings.catch_warnings(), closing(ending):
                warnings.filterwarnings("ignore", module="joblib")  # of cancelled jobs and replaced workers
                for ended in ending:
                    del sent[min(ended)]
                    yield ended
        except BrokenExecutor:
            continue
        except PicklingError as error:  # such as a full temporary folder
            cause = str(error.__cause__).strip('"\n').rpartition("\n")[2]
            tell(f"the runs go on in this process, since they cannot be sent to workers: {cause}")
            return []
    return list(sent.values())


@contextmanager
def _ctrl_c_held() -> Iterator[None]:
    """A process started meanwhile inherits this, so Ctrl-C during its imports prints no traceback."""
    if sys.platform == "win32":
        yield
        return
    resource_tracker.ensure_running()  # starting it would lift the block
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _prepare(parent: int) -> None:
    os.environ.update(POLARS_MAX_THREADS="1", PJRT_NPROC="1")  # the last is JAX's; joblib limits the others
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent, which then ends the workers
    os.dup2(2, 1)  # what a policy prints must stay out of --json
    sys.stdout = sys.stderr
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()


def _end_with(parent_id: int) -> None:
    if os.name == "nt":  # there `os.getppid` stays the same after the parent's death
        import psutil

        with suppress(psutil.NoSuchProcess):
            psutil.Process(parent_id).wait()
    else:
        while os.getppid() == parent_id:
            time.sleep(0.5)
    os._exit(1)
