"""Regenerate a paper's figures and test its claims."""

from offramp.errors import InputError
from offramp.studies.results.result import Result


def reproduce(
    paper: str, *, quick: bool = False, jobs: int | None = None, cluster: str | None = None
) -> Result:
    """Rerun the experiments of "sq-ddto" or "apso-sac". `quick` shows the same figures from far less work."""
    if paper == "sq-ddto":
        from offramp.studies.papers.sq_ddto import reproduce_sq_ddto

        return reproduce_sq_ddto(quick=quick, jobs=jobs, cluster=cluster)
    if paper == "apso-sac":
        from offramp.studies.papers.apso_sac import reproduce_apso_sac

        if cluster or jobs not in (None, 1):
            raise InputError("apso-sac compares run times, so it runs on one core: drop --jobs and --cluster")
        return reproduce_apso_sac(quick=quick)
    raise InputError(f"unknown paper {paper!r}: use sq-ddto or apso-sac")
