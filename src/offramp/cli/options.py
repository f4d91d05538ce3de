"""Flags and printing that the commands share."""

import json
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass, is_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

from cyclopts import Parameter

from offramp.cli import collector
from offramp.errors import InputError

if TYPE_CHECKING:
    from offramp.runner import Failure
    from offramp.studies.results.result import Result
    from offramp.studies.train import Training

AnyResult = TypeVar("AnyResult", bound="Result | Training")

Json = Annotated[bool, Parameter(name="--json", help="Print one JSON document and nothing else.")]
Out = Annotated[Path | None, Parameter(help="Folder for the report, tables and figures.")]
Overwrite = Annotated[bool, Parameter(help="Replace results that are already at --out.")]
Jobs = Annotated[
    int | None, Parameter(help="Local cores to use. Default: all, for work that is long enough.")
]
Cluster = Annotated[str | None, Parameter(help="Address of a Dask scheduler to send the runs to.")]

Scenario = Annotated[
    str, Parameter(help="A TOML file, a trace file, or a built-in name such as highway or urban.")
]
Set = Annotated[
    list[str] | None, Parameter(help="Change a scenario key, as KEY=VALUE. May be repeated.", json_list=False)
]
Policies = Annotated[
    str | None,
    Parameter(
        help="Comma-separated: local, edge, cloud, random, greedy, edge-in-range, best-response, lyapunov, "
        "bandit, marginal, dqn, ddqn, ddpg, sq-ddto, ppo, mappo, sac, marginal-rl, a model file or "
        "file.py:function, each with an optional LABEL= before it and @ALLOCATOR after it. "
        "Default: the paper's five rules, sq-ddto, marginal, marginal@srpt and marginal@index."
    ),
]
Allocator = Annotated[
    str | None,
    Parameter(
        help="For each policy that names none: index, srpt, sqp, equal, fifo, weighted or file.py:function."
    ),
]
Cost = Annotated[str | None, Parameter(help="Your own cost of ended tasks, as file.py:function.")]
Metric = Annotated[
    list[str] | None,
    Parameter(
        help="A figure of your own for each run, as NAME=file.py:function. May be repeated.", json_list=False
    ),
]
Channel = Annotated[str | None, Parameter(help="Your own gains of links, as file.py:function.")]
Seeds = Annotated[int, Parameter(help="Evaluate on seeds 0 to N-1.")]
TrainSeeds = Annotated[int, Parameter(help="Training runs for each learned policy given by name.")]
Episodes = Annotated[
    int | None, Parameter(help="Training episodes of 500 updates. Default: each learner's own budget.")
]
Observation = Annotated[
    str,
    Parameter(
        help="What learners given by name see: paper; extended, which is all that marginal sees and "
        "estimates; or raw, which has none of its estimates. One learner can name its own, as in ppo:raw."
    ),
]


Devices = Annotated[Path, Parameter(help="The devices table, or a workbook with both tables.")]
Servers = Annotated[Path | None, Parameter(help="The servers table.")]
Plan = Annotated[
    Path, Parameter(help="A table of device, server and optionally backup, such as an assignment.csv.")
]
Repeated = Annotated[list[str] | None, Parameter(json_list=False)]


# Each field of these records is a flag. But for those of `Output`, it is also a keyword of the study.
@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Output:
    """Where a result goes."""

    out: Out = None
    overwrite: Overwrite = False
    as_json: Json = False


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Runs:
    """How policies are trained and run."""

    seeds: Seeds = 10
    train_seeds: TrainSeeds = 3
    episodes: Episodes = None
    observation: Observation = "paper"
    allocator: Allocator = None
    cost: Cost = None
    metrics: Annotated[Metric, Parameter(name="--metric")] = None
    channel: Channel = None
    jobs: Jobs = None
    cluster: Cluster = None


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Traffic:
    """What a factory's tables mean for its tasks.

    Parameters
    ----------
    on_time
        The share of each device's tasks that must meet its deadline. Default: 99%.
    growth
        Take every rate this much higher, as in 30%.
    links
        A table of device_zone, server_zone, link_mbps, latency_s and link. Other pairs are not allowed.
    runtimes
        Measured samples of device and runtime_s, in place of a mean and a percentile.
    device_columns
        Names for the devices' columns, as in 'work_mi=Effort,apart=Twin'.
    server_columns
        The same for the servers' columns.
    """

    on_time: str | None = None
    growth: str | None = None
    links: Path | None = None
    runtimes: Path | None = None
    device_columns: str | None = None
    server_columns: str | None = None


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Rules:
    """What else a factory's plan is judged by.

    Parameters
    ----------
    memory
        shared (default): a server's devices add up. per-task: each must fit alone.
    months
        Spread purchase prices over this many months. Default: 36.
    idle_servers
        Check deadlines as if each device ran alone.
    money_weight
        The cost of one unit of money. Default: 10; with monthly prices, 1.
    time_weight
        The cost of one second of a task's time. Default: 0.01; with monthly prices, time only breaks ties.
    """

    memory: Literal["shared", "per-task"] | None = None
    months: float | None = None
    idle_servers: bool = False
    money_weight: float | None = None
    time_weight: float | None = None


OUTPUT, RUNS, TRAFFIC, RULES = Output(), Runs(), Traffic(), Rules()  # with no flag given


def keywords(arguments: dict[str, Any], **parsed: Any) -> dict[str, Any]:
    """A command's arguments as its study's keywords: each record's fields, and nothing of `Output`."""
    flat: dict[str, Any] = {}
    for name, value in arguments.items():
        if not isinstance(value, Output):
            flat |= vars(value) if is_dataclass(value) else {name: value}
    return flat | parsed


def fail_on(failures: Sequence["Failure"]) -> None:
    if failures:
        first = failures[0]
        raise InputError(f"{len(failures)} runs failed; the first was {first.label}: {first.cause}")


def present(
    study: Callable[[], AnyResult],
    *,
    as_json: bool,
    out: Path | None = None,
    overwrite: bool = False,
    as_text: Callable[[AnyResult], str] = str,
) -> AnyResult:
    """Run a study, print its result and save it. An `out` that is taken is refused before the work starts."""
    from offramp.studies.results.out_folder import check_out_folder

    collector.resume()
    if out is not None:
        check_out_folder(out, overwrite=overwrite)
    with redirect_stdout(sys.stderr):  # a user's policy may print
        result = study()
    print(json.dumps(result.to_json(), allow_nan=False) if as_json else as_text(result))
    if out is not None:
        result.save(out, overwrite=overwrite)
    return result
