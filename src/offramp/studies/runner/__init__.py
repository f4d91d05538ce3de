"""Many runs, in this process, on local cores or on a cluster, with those that are finished kept."""

from offramp.studies.runner.crew import warm_workers
from offramp.studies.runner.jobs import Failure, Job
from offramp.studies.runner.run import run_jobs

__all__ = ["Failure", "Job", "run_jobs", "warm_workers"]
