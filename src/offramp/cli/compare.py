from offramp.cli import options
from offramp.cli.assignments import changed_keys
from offramp.errors import InputError


def compare(
    scenario: options.Scenario = "highway",
    *,
    policies: options.Policies = None,
    set: options.Set = None,
    runs: options.Runs = options.RUNS,
    save_tasks: bool = False,
    output: options.Output = options.OUTPUT,
) -> None:
    """Compare offloading policies on the same tasks: cost, delay, energy and loss, with 95 % intervals.

    Parameters
    ----------
    save_tasks
        Also write every task's fate to tasks.csv in --out, and any parts' to parts.csv.
    """
    flags = options.keywords(locals(), set=changed_keys(set))
    from offramp.studies.compare.study import compare

    if save_tasks and output.out is None:
        raise InputError("--save-tasks needs --out, the folder to write tasks.csv in")
    options.present(lambda: compare(**flags), **vars(output))
