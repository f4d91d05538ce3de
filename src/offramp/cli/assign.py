from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from offramp.cli import options
from offramp.errors import NoAnswerError

if TYPE_CHECKING:
    from offramp.studies.assign.report import AssignResult


def assign(
    devices: Path | None = None,
    servers: options.Servers = None,
    /,
    *,
    survive: int | None = None,
    traffic: options.Traffic = options.TRAFFIC,
    rules: options.Rules = options.RULES,
    previous: Annotated[Path | None, Parameter(name="--from")] = None,
    move_cost: float | None = None,
    without: options.Repeated = None,
    allow_unassigned: bool = False,
    solver: str = "auto",
    time_limit: float | None = None,
    iterations: int | None = None,
    seed: int = 0,
    particles: int | None = None,
    controller: Path | None = None,
    gap: Path | None = None,
    problem: int | None = None,
    maximise: bool = False,
    cflp: Path | None = None,
    output: options.Output = options.OUTPUT,
) -> None:
    """Assign devices to edge servers at least cost, with a proved bound. Ctrl-C gives the best so far.

    Parameters
    ----------
    devices
        The devices table, or a workbook with both tables.
    solver
        auto, exact, greedy, random, pso, apso or apso-sac.
    time_limit
        Seconds to search, in place of the default: a fixed amount of work that takes about 10 s, and up to
        30 s while the answer still improves. Other solvers than auto get 10 s.
    iterations
        Steps to search, in place of that. Swarms and random default to 50.
    seed
        Of the solver's random numbers.
    previous
        An earlier assignment.csv to start from. The moves are listed.
    move_cost
        With --from, the cost of moving one device. Default: 0, but new devices alone make no other move.
    allow_unassigned
        Place as many devices as fit, priority 1 first, and list the rest with the reason.
    survive
        With 1, each device gets a backup, and every rule holds whichever one server fails.
    without
        Solve as if this server had failed. May be repeated.
    particles
        The size of a swarm. Default: 50.
    controller
        A model from `offramp train apso-sac`, in place of the one that ships.
    gap
        A generalized-assignment benchmark in OR-Library's format, in place of the tables.
    problem
        Which of the --gap file's problems, from 0.
    maximise
        Take the --gap file's costs as profits.
    cflp
        A facility-location benchmark in Holmberg's layout, in place of the tables.
    """
    flags = options.keywords(locals())
    from offramp.studies.assign.study import assign

    def study() -> "AssignResult":
        result = assign(**flags)
        if result.reason and not output.as_json and output.out is None:
            raise NoAnswerError(result.reason)
        return result

    if reason := options.present(study, **vars(output)).reason:
        raise NoAnswerError(reason)
