from functools import partial

from offramp.cli import options
from offramp.cli.assignments import changed_keys, point_keys, varied_keys


def sweep(
    scenario: options.Scenario = "highway",
    *,
    vary: options.Repeated = None,
    point: options.Repeated = None,
    policies: options.Policies = None,
    set: options.Set = None,
    runs: options.Runs = options.RUNS,
    output: options.Output = options.OUTPUT,
) -> None:
    """Compare policies at every combination of some settings. Run again, it does only what is missing.

    Parameters
    ----------
    vary
        A scenario key and its values, as KEY=V1,V2,... May be repeated.
    point
        One point to visit, as KEY=V,KEY=V,... Repeat it for a list of points in place of a full grid.
    """
    from offramp.studies.sweep import sweep

    points = list(map(point_keys, point)) if point else None
    study = partial(
        sweep, scenario, varied_keys(vary), policies, points=points, set=changed_keys(set), **vars(runs)
    )
    options.fail_on(options.present(study, **vars(output)).failures)
