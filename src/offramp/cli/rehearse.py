from pathlib import Path

from offramp.cli import options
from offramp.errors import NoAnswerError


def rehearse(
    devices: options.Devices,
    servers: options.Servers = None,
    /,
    *,
    plan: options.Plan,
    endpoints: Path,
    seconds: float = 60,
    server: options.Repeated = None,
    without: options.Repeated = None,
    alone: bool = False,
    body: options.Repeated = None,
    header: options.Repeated = None,
    timeout: float | None = None,
    seed: int = 0,
    traffic: options.Traffic = options.TRAFFIC,
    output: options.Output = options.OUTPUT,
) -> None:
    """Send a plan's traffic to your own HTTP services, and set measured beside predicted delays.

    It exits with 3 if the plan did not hold, or the sender was the limit. Ctrl-C keeps what was measured.
    The time on --links is taken off the deadlines, and --runtimes is for the prediction.

    Parameters
    ----------
    endpoints
        A table of server, url and optionally device. Each task is a POST to its URL.
    seconds
        How long to send for.
    server
        Rehearse only this server. May be repeated.
    without
        Send as if this server had failed, with its devices on their backups. May be repeated.
    alone
        Send one task at a time, to measure run times. --out saves them as runtimes.csv.
    body
        A sample to send in place of data_mb of random bytes, as FILE or DEVICE=FILE. May be repeated.
    header
        A header with its value from the environment, as in Authorization=MY_TOKEN. May be repeated.
    timeout
        Seconds after which a task has failed. Default: 5 (30 with --alone), or more for long deadlines.
    seed
        Of the start-up and the random instants.
    """
    flags = options.keywords(locals())
    from offramp.studies.rehearse.study import rehearse

    result = options.present(lambda: rehearse(**flags), **vars(output))
    if result.interrupted:
        raise KeyboardInterrupt
    if result.reason:
        raise NoAnswerError(result.reason)
