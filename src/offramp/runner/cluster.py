"""Batches on a Dask cluster. All that a job needs travels with it, so no file system is shared."""

import pickle
import queue
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import cloudpickle
import numpy as np

from offramp.errors import InputError, import_extra, tell
from offramp.runner.jobs import Batch, Ended, Running
from offramp.sources import source_digest

CONNECT_S = 10
PATIENCE_S = 5
SHARED_BYTES = 100_000


@contextmanager
def cluster_at(address: str) -> Iterator[Callable[[list[Batch]], Running]]:
    distributed = import_extra("distributed", "cluster")
    if not address.strip():  # Dask would start a cluster of its own
        raise InputError("--cluster needs a scheduler's address, such as tcp://HOST:8786")
    try:
        client = distributed.Client(address, timeout=CONNECT_S, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"no Dask scheduler answers at {address}: {error}") from error
    with client:
        try:
            yield partial(_run, client, {}, distributed.KilledWorker)
        except (CancelledError, OSError) as error:
            raise InputError(f"lost the scheduler at {address}; the same command resumes the work") from error
        except ImportError as error:
            raise InputError(f"every worker needs the very Offramp that runs here: {error}") from error


def _run(client: Any, shared: dict[object, Any], death: type[Exception], batches: list[Batch]) -> Running:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        running = {_submit(client, shared, batch): batch for batch in batches}
    ended: queue.SimpleQueue[Any] = queue.SimpleQueue()
    for future in running:
        future.add_done_callback(ended.put)
    lost = []
    while running:
        futures = _ended(client, ended)
        fetched = {}
        with suppress(death):  # fetching them together is much faster; a death is met again below
            fetched = dict(zip(futures, client.gather(futures), strict=True))
        for future in futures:
            batch = running.pop(future)
            try:
                yield fetched.get(future) or future.result()
            except death:
                lost.append(batch)
            future.release()
    return lost


def _submit(client: Any, shared: dict[object, Any], batch: Batch) -> Any:
    """Hand the batches to Dask. Each large array is a task of its own, moved once and restored if lost."""
    arrays = []

    def stays_inside(buffer: pickle.PickleBuffer) -> bool:
        array = np.frombuffer(buffer.raw(), np.uint8)
        if array.size >= SHARED_BYTES:
            if (place := (array.ctypes.data, array.size)) not in shared:  # keeping it keeps the place its own
                shared[place] = array, client.submit(np.array, array, pure=False)
            arrays.append(shared[place][1])
        return array.size < SHARED_BYTES

    # A nested function travels by value, so the scheduler and an unfit worker can still unpickle it.
    def offramp(code: str, pickled: bytes, buffers: list[Any]) -> Ended:
        from offramp.runner.jobs import run_batch
        from offramp.sources import source_digest

        if source_digest() != code:
            raise ImportError("one has other source code")
        return run_batch(pickle.loads(pickled, buffers=buffers))

    pickled = cloudpickle.dumps(batch, protocol=5, buffer_callback=stays_inside)
    return client.submit(offramp, source_digest(), pickled, arrays, pure=False)


def _ended(client: Any, ended: queue.SimpleQueue[Any]) -> list[Any]:
    """Wait for a future, and take all that have ended."""
    told = False
    while True:
        try:
            return [ended.get(timeout=PATIENCE_S), *(ended.get() for _ in range(ended.qsize()))]
        except queue.Empty:
            if not told and not client.nthreads():
                tell("the scheduler has no workers; waiting for one")
                told = True
