"""Deciding what is missing and where it runs."""

import time
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing, nullcontext
from functools import partial

from offramp.errors import InputError, NoAnswerError, tell
from offramp.interrupts import ctrl_c_kept
from offramp.progress import progress_bar
from offramp.runner.cores import cores_worth_using, run_on_cores, warm_workers
from offramp.runner.jobs import Batch, Ended, Failure, Job, Outcome, Running, attempt
from offramp.runner.store import Store

BATCH_S = 0.2  # short jobs travel together, and are stored together, up to this much work
BATCH_JOBS = 200
DIED = "every worker that ran it died, perhaps for lack of memory"


@warm_workers()
def run_jobs(
    jobs: Sequence[Job],
    *,
    workers: int | None = None,
    cluster: str | None = None,
    description: str = "Running",
) -> list[Outcome]:
    """Each job's bytes or its `Failure`, in order. A job with a key is stored as it ends and not run again.

    By default all cores work, if there is enough to do to pay for starting them.
    """
    if workers is not None and workers < 1:
        raise InputError(f"--jobs must be at least 1, not {workers}")
    if workers is not None and cluster is not None:
        raise InputError("--jobs is for local cores and --cluster for a scheduler's: give one of them")
    store = Store()
    first_with: dict[str, int] = {}
    twins = [at if job.key is None else first_with.setdefault(job.key, at) for at, job in enumerate(jobs)]
    outcomes: Ended = {first_with[key]: result for key, result in store.get(first_with).items()}
    missing = {at: jobs[at] for at in twins if at not in outcomes}
    with (
        progress_bar(description, sum(job.seconds for job in missing.values())) as advance,
        closing(_run(missing, workers, cluster)) as ending,
    ):
        for ended in ending:
            outcomes |= ended
            results = ((jobs[at].key, outcome) for at, outcome in ended.items())
            store.put({key: result for key, result in results if key and isinstance(result, bytes)})
            advance(sum(jobs[at].seconds for at in ended))
    return [outcomes[at] for at in twins]


def _run(jobs: Batch, workers: int | None, cluster: str | None) -> Generator[Ended]:
    if cluster is None and workers != 1 and len(jobs) > 1 and all(job.releases_gil for job in jobs.values()):
        yield from _in_threads(jobs, workers)
        return
    left = dict(jobs)
    cores = min(workers or cores_worth_using([job.seconds for job in jobs.values()]), len(jobs))
    if jobs and (cluster is not None or cores > 1):
        from offramp.runner.cluster import cluster_at

        place = nullcontext(partial(run_on_cores, cores)) if cluster is None else cluster_at(cluster)
        with place as run, closing(_surviving(run, _batches(_travellers(jobs), cores))) as ending:
            for ended in ending:
                for at in ended:
                    del left[at]
                yield ended
    yield from _here(left)


def _in_threads(jobs: Batch, workers: int | None) -> Generator[Ended]:
    """Run the jobs in threads. Nothing is started or sent, so this pays for even the shortest."""
    from joblib import cpu_count

    threads = ThreadPoolExecutor(workers or cpu_count())
    try:
        running = {threads.submit(attempt, job): at for at, job in jobs.items()}
        for future in as_completed(running):
            yield {running[future]: future.result()}
    finally:
        threads.shutdown(cancel_futures=True)


def _here(jobs: Batch) -> Generator[Ended]:
    ended, since = {}, time.monotonic()
    with ctrl_c_kept() as raise_if_pressed:
        for at, job in jobs.items():
            ended[at] = attempt(job)
            raise_if_pressed()
            if time.monotonic() - since > BATCH_S:
                yield ended
                ended, since = {}, time.monotonic()
    yield ended


def _surviving(run: Callable[[list[Batch]], Running], batches: list[Batch]) -> Generator[Ended]:
    """Run batches through workers' deaths. All that was under way is tried alone before it is given up."""
    for batch in (yield from run(batches)):
        if len(batch) == 1 or (yield from run([batch])):
            for at, job in batch.items():
                if (yield from run([{at: job}])):
                    yield {at: Failure(job.label, DIED, NoAnswerError(f"{job.label}: {DIED}"))}


def _travellers(jobs: Batch) -> Batch:
    """The jobs that can be sent to a worker: not those whose function holds a lock, say."""
    import cloudpickle

    stuck = set()
    for function, job in {job.function: job for job in jobs.values()}.items():
        try:
            cloudpickle.dumps(function)
        except Exception as error:
            stuck.add(function)
            tell(f"{job.label} runs in this process, since it cannot be sent to a worker: {error}")
    return {at: job for at, job in jobs.items() if job.function not in stuck}


def _batches(jobs: Batch, cores: int) -> list[Batch]:
    """The jobs in batches, longest first, so that no long job is left to run alone at the end."""
    most = min(BATCH_JOBS, len(jobs) // (4 * cores))  # several for each core, since estimates may be far out
    batches: list[Batch] = []
    room_s = 0.0
    for at, job in sorted(jobs.items(), key=lambda item: -item[1].seconds):
        if not batches or job.seconds > room_s or len(batches[-1]) >= most:
            batches.append({})
            room_s = BATCH_S
        batches[-1][at] = job
        room_s -= job.seconds
    return batches
