from offramp.cli import options
from offramp.errors import NoAnswerError


def check(
    devices: options.Devices,
    servers: options.Servers = None,
    /,
    *,
    plan: options.Plan,
    survive: int | None = None,
    traffic: options.Traffic = options.TRAFFIC,
    rules: options.Rules = options.RULES,
    without: options.Repeated = None,
    allow_unassigned: bool = False,
    seed: int = 0,
    output: options.Output = options.OUTPUT,
) -> None:
    """Judge a plan by the rules of assign. The exit status is 0 if it holds, and 3 if not.

    Parameters
    ----------
    seed
        Of the simulation's random numbers.
    allow_unassigned
        Let the plan leave devices without a server.
    survive
        With 1, the plan must give each device a backup, and is judged after each server's failure too.
    without
        Judge as if this server had failed, with its devices on their backups. May be repeated.
    """
    flags = options.keywords(locals())
    from offramp.studies.assign.check import check

    if not options.present(lambda: check(**flags), **vars(output)).holds:
        raise NoAnswerError("the plan does not hold")
