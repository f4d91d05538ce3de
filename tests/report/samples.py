"""Made-up reports."""

import numpy as np
import polars as pl

from offramp.report import maps
from offramp.report.content import Report
from offramp.report.page import write_report
from offramp.studies.compare import report as compare_report

AWKWARD = ["</script><img src=x onerror=alert(1)>", "a\"]+'\\", "constructor", "__proto__", "\x1b[2J{{7*7}}"]
STREETS = pl.DataFrame({"street": [0, 0, 0, 1, 1], "x_m": [0, 900, 900, 50, 70], "y_m": [0, 0, 900, 5, 9]})


def write(folder, sections=(), tables=()):
    record = {"command": f"offramp {AWKWARD[0]}", "settings": {"a": {AWKWARD[0]: AWKWARD}}, "versions": {}}
    write_report(folder, Report(AWKWARD[0], "An answer.", tables, sections, record, ["A notice."]))
    return folder / "report.html"


def grid(**axes):
    frame, *others = (pl.DataFrame({name: values}) for name, values in axes.items())
    for other in others:
        frame = frame.join(other, how="cross")
    return frame


def comparison(policies, *, vehicles, sites, tasks, classes=()):
    """The sections of `compare`, from random tables. The first policy is learned."""
    random = np.random.default_rng(0)

    def placed(frame):
        return frame.with_columns(
            x_m=random.uniform(0, 2000, frame.height), y_m=random.uniform(0, 1500, frame.height)
        )

    def noisy(frame, *columns):
        return frame.with_columns(**{column: random.uniform(0.1, 0.15, frame.height) for column in columns})

    learned = grid(policy=policies[:1], train_seed=[0, 1], seed=range(3))
    runs = pl.concat([learned, grid(policy=policies[1:], seed=range(3))], how="diagonal_relaxed")
    runs = noisy(runs, "cost", "energy_j", "fairness", *compare_report.STAGES, *compare_report.CAUSES)
    names = [*AWKWARD, *map(str, range(sites))][:sites]
    curves = noisy(grid(policy=policies[:1], train_seed=[0, 1], episode=range(500)), "reward", "loss")
    seeds = compare_report.AllSeeds(
        runs=runs.with_columns(tasks=tasks, loss_rate=0.3),
        site_load=noisy(grid(policy=policies, site=names), "busy_share"),
        curves=curves.with_columns(greedy_cost=pl.when(pl.col("episode") % 50 == 0).then("reward")),
        classes=noisy(grid(policy=policies, **{"class": classes}), "cost", "loss_rate"),
        bound=0.05,
    )
    first = compare_report.FirstSeed(
        seed=0,
        losses=placed(grid(policy=policies, time_s=np.linspace(0, 300, round(0.3 * tasks)))),
        delays=noisy(grid(policy=policies, delay_s=np.linspace(0, 3, 100)), "done_share"),
        sites=placed(grid(site=names, range_m=[250.0])),
        positions=placed(grid(time_s=np.arange(60) * 5.0, vehicle=range(vehicles))),
        traffic=placed(grid(point=range(5 * vehicles))),
        end_s=300,
        is_whole=True,
    )
    return compare_report.sections(seeds, first, maps.Backdrop(STREETS))
