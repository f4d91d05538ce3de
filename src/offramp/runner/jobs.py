"""A piece of work, and how it can end."""

import pickle
import traceback
from collections.abc import Callable, Generator, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from offramp.errors import InputError, NoAnswerError


@dataclass(frozen=True)
class Job:
    label: str
    function: Callable[..., bytes]
    arguments: tuple[Any, ...] = ()
    key: str | None = None  # names all that the result depends on, code included; None is never stored
    seconds: float = 1.0  # a rough estimate, which weighs the progress bar and decides on workers
    releases_gil: bool = False  # nearly throughout, and it shares nothing that it writes


@dataclass(frozen=True)
class Failure:
    label: str
    cause: str
    exception: BaseException


Outcome = bytes | Failure
Batch = dict[int, Job]  # by their positions
Ended = dict[int, Outcome]
Running = Generator[Ended, None, list[Batch]]  # yields batches as they end, and returns those lost to deaths


def results_of(outcomes: Iterable[Outcome]) -> list[bytes]:
    """The bytes of every outcome. Raises the first failure's exception."""
    results = []
    for outcome in outcomes:
        if isinstance(outcome, Failure):
            raise outcome.exception
        results.append(outcome)
    return results


def attempt(job: Job) -> Outcome:
    try:
        return job.function(*job.arguments)
    except (Exception, SystemExit) as error:  # a user's policy may call sys.exit
        explained = isinstance(error, InputError | NoAnswerError)
        return Failure(job.label, str(error) if explained else f"{type(error).__name__}: {error}", error)


def run_batch(batch: Batch) -> Ended:
    """Run a batch on a worker."""
    return {at: _portable(attempt(job)) for at, job in batch.items()}


def _portable(outcome: Outcome) -> Outcome:
    """An outcome that survives pickling: a traceback becomes text, and an exception may get a stand-in."""
    if not isinstance(outcome, Failure):
        return outcome
    exception: BaseException = RuntimeError(outcome.cause)
    with suppress(Exception):
        exception = pickle.loads(pickle.dumps(outcome.exception))
    exception.add_note("On a worker:\n" + "".join(traceback.format_exception(outcome.exception)))
    return replace(outcome, exception=exception)
