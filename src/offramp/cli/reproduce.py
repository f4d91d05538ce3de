from functools import partial

from offramp.cli import options


def reproduce(
    paper: str,
    *,
    quick: bool = False,
    jobs: options.Jobs = None,
    cluster: options.Cluster = None,
    output: options.Output = options.OUTPUT,
) -> None:
    """Regenerate a paper's figures, into --out, and test its claims. A stopped run resumes.

    Parameters
    ----------
    paper
        sq-ddto or apso-sac.
    quick
        The same figures from far less work.
    """
    from offramp.studies.papers.reproduce import reproduce

    study = partial(reproduce, paper, quick=quick, jobs=jobs, cluster=cluster)
    options.present(study, **vars(output))
