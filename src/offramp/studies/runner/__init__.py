"""Many runs, in this process, on local cores or on a cluster, with those that are finished kept."""

from offramp.studies.runner.crew import warm_workers
from offramp.studies.runner.jobs import Failure, Job, results_of
from offramp.studies.runner.run import run_jobs

__all__ = ["Failure", "Job", "results_of", "run_jobs", "warm_workers"]
