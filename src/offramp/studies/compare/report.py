"""The report of `compare`, from plain tables."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from offramp.report import charts, maps
from offramp.report.content import Figure, Section, Table
from offramp.report.wording import heading, moment
from offramp.studies.compare.part_figures import DrawnParts, parts_section
from offramp.studies.results.ranking import differences_table, ranking, samples
from offramp.studies.results.statistics import estimate

STAGES = {
    "waiting_s": "Waiting",
    "upload_s": "Upload",
    "compute_s": "Compute",
    "download_s": "Download",
    "backhaul_s": "Backhaul",
    "after_loss_s": "After loss",
}
CAUSES = {
    "lost_deadline": "Deadline",
    "lost_left_range": "Left range",
    "lost_no_coverage": "No coverage",
    "lost_dropped": "Dropped",
    "lost_no_energy": "No energy",
}
CURVES = {
    "greedy_cost": ("Cost during training", "Evaluated without exploration, as in the comparison."),
    "reward": ("Training reward", "It rises mostly because exploration falls."),
    "loss": ("Training loss", ""),
}
CURVE_POINTS = 100


@dataclass(frozen=True)
class FirstSeed:
    """The detail of one seed, with each policy's first training run."""

    seed: int
    losses: pl.DataFrame  # a row for each lost task: policy, time_s, x_m, y_m
    delays: pl.DataFrame  # policy, delay_s, and the done_share of tasks within that delay
    sites: pl.DataFrame  # site, x_m, y_m, range_m
    positions: pl.DataFrame  # a row for each vehicle in each frame: time_s, vehicle, x_m, y_m
    traffic: pl.DataFrame  # sampled positions: x_m, y_m
    end_s: float  # of what is drawn
    is_whole: bool  # False if the run goes on after that
    parts: Mapping[str, DrawnParts] = field(default_factory=dict)  # by policy, where tasks have graphs

    @property
    def name(self) -> str:
        return "The first seed" if self.is_whole else f"The first seed, up to {moment(self.end_s)}"


@dataclass(frozen=True)
class AllSeeds:
    """The figures of all seeds, and what the policies were measured by."""

    runs: pl.DataFrame  # policy, train_seed, seed, tasks, the means, and those STAGES and CAUSES that apply
    site_load: pl.DataFrame  # policy, site, busy_share
    curves: pl.DataFrame  # policy, train_seed, episode, and the CURVES
    classes: pl.DataFrame  # policy, class, cost, loss_rate
    bound: float | None = None
    own_cost: str | None = None  # its name
    metrics: Sequence[str] = ()  # the columns of the user's


def sections(seeds: AllSeeds, first: FirstSeed, place: maps.Backdrop) -> list[Section]:
    """The report's body, with the cheapest policy first throughout."""
    means = _means(seeds)
    policies = means["policy"].to_list()
    parts = {policy: first.parts[policy] for policy in policies if policy in first.parts}
    return [
        _cost(means, seeds),
        *([_metrics(means, seeds.metrics)] if seeds.metrics else []),
        _delay(means, first),
        _losses_and_load(means, seeds.site_load),
        *([_classes(means, seeds)] if seeds.classes.height else []),
        *([parts_section(parts, first.name)] if parts else []),
        *([_learning(seeds.curves)] if seeds.curves.height else []),
        _maps(policies, seeds.runs, first, place),
    ]


def _means(seeds: AllSeeds) -> pl.DataFrame:
    """A row for each policy, cheapest first, with the estimate of each measure."""
    runs, policies = seeds.runs, list(ranking(seeds.runs))
    means = pl.DataFrame({"policy": policies})
    signed = [*seeds.metrics, *(["cost"] if seeds.own_cost else [])]
    fairness = [] if runs["fairness"].fill_nan(None).has_nulls() else ["fairness"]
    for measure in ("cost", "energy_j", *fairness, *_among(STAGES | CAUSES, runs), *seeds.metrics):
        grids = samples(runs, measure)
        most = 1.0 if measure == "fairness" else math.inf
        estimates = [estimate(grids[policy]).at_most(most) for policy in policies]
        if measure not in signed:
            estimates = [found.not_negative() for found in estimates]
        means = means.hstack(pl.DataFrame([found.columns(measure) for found in estimates]))
    return means


def _among(labels: dict[str, str], frame: pl.DataFrame) -> dict[str, str]:
    return {name: label for name, label in labels.items() if name in frame.columns}


def _cost(means: pl.DataFrame, seeds: AllSeeds) -> Section:
    levels = {} if seeds.bound is None else {"Lower bound": seeds.bound}
    cost = charts.bars(means, "policy", "cost", levels=levels)
    note = "No policy can go below the bound, though the best possible may lie above it." if levels else ""
    energy = charts.bars(means, "policy", "energy_j")
    items: list[Figure | Table] = [
        Figure("cost", "Cost per task", cost, note),
        Figure(
            "energy", "Energy per task", energy, "Dropping work saves energy, so read this beside the losses."
        ),
    ]
    if "fairness" in means.columns:
        note = "Jain's index of the vehicles' mean costs: 1 if all are equal."
        items.append(Figure("fairness", "Fairness", charts.bars(means, "policy", "fairness"), note))
    if (table := differences_table(seeds.runs)).frame.height:
        items.append(table)
    meaning = f"is your own, {seeds.own_cost}" if seeds.own_cost else "weighs delay, energy and loss"
    text = f"Cost {meaning}. All policies face the same tasks. Whiskers are 95 % intervals."
    return Section("Cost", text, items)


def _metrics(means: pl.DataFrame, columns: Sequence[str]) -> Section:
    figures = [
        Figure(f"metric-{column}", heading(column), charts.bars(means, "policy", column))
        for column in columns
    ]
    return Section("Your metrics", "Means over runs, with 95 % intervals.", figures)


def _delay(means: pl.DataFrame, first: FirstSeed) -> Section:
    stages = charts.stacked_bars(means, "policy", _among(STAGES, means), "Time per task (s)")
    figures = [
        Figure("time", "Where the time goes", stages, "All seeds. A lost task is charged its whole deadline.")
    ]
    if first.delays.height:
        ends = first.delays.group_by("policy").last().with_columns(delay_s=first.delays["delay_s"].max())
        curves = pl.concat([first.delays, ends], how="diagonal")  # each runs on to the longest delay
        ranked = means.select("policy").join(curves, on="policy", maintain_order="left_right")
        done = charts.lines(ranked, "delay_s", "done_share", "policy")
        note = f"{first.name}. A curve ends below 100 % by the share of tasks that were lost."
        figures.insert(0, Figure("delay", "Tasks done within a delay", done, note))
    return Section("Delay", items=figures)


def _losses_and_load(means: pl.DataFrame, site_load: pl.DataFrame) -> Section:
    causes, note = _among(CAUSES, means), "Shares of all tasks, over all seeds."
    shares = {f"{cause.removeprefix('lost_')}_share": cause for cause in causes}
    by_cause = means.select("policy", loss_rate=pl.sum_horizontal(*causes), **shares)
    bars = charts.stacked_bars(means, "policy", causes, "loss_rate")
    figures = [
        Figure("losses", "Why tasks were lost", bars, note if by_cause["loss_rate"].sum() else "None was.")
    ]
    if site_load.height:
        load = means.select("policy").join(
            site_load.cast({"policy": pl.String}), on="policy", maintain_order="left"
        )
        load = load.sort(pl.col("busy_share").mean().over("site"), descending=True, maintain_order=True)
        busy = charts.heatmap(load, "policy", "site", "busy_share", "RSUs, busiest first")
        figures.append(Figure("load", "Load per RSU", busy, "The share of the time that its CPU was busy."))
    return Section("Losses and load", items=[*figures, Table(by_cause, "Causes of loss", note)])


def _classes(means: pl.DataFrame, seeds: AllSeeds) -> Section:
    note = "" if seeds.own_cost else "It includes the class's weight."
    classes = seeds.classes.drop_nulls("cost")
    ranked = means.select("policy").join(classes, on="policy", maintain_order="left_right")
    cost, losses = (
        charts.heatmap(ranked, "policy", "class", name, "Class") for name in ("cost", "loss_rate")
    )
    figures = [
        Figure("cost-by-class", "Cost per task by class", cost, note),
        Figure("losses-by-class", "Task loss by class", losses),
    ]
    return Section("Classes", items=figures)


def _learning(curves: pl.DataFrame) -> Section:
    figures = []
    for measure, (title, note) in CURVES.items():
        curve = mean_curves(curves, measure, "policy")
        if curve.height:
            lines = charts.lines(curve, "episode", measure, "policy", log_y=measure == "loss")
            figures.append(Figure(f"learning-{measure.replace('_', '-')}", title, lines, note))
    return Section("Learning", "Means over training runs, with 95 % intervals.", figures)


def mean_curves(curves: pl.DataFrame, measure: str, series: str) -> pl.DataFrame:
    """Each series' mean over `train_seed` with its interval, by `episode` or by blocks of many."""
    known = curves.filter(pl.col(measure).cast(pl.Float64).is_finite())
    rank = pl.col("episode").rank("dense").over(series) - 1
    known = known.with_columns(rank=rank).with_columns(
        block=pl.col("rank") // (pl.max("rank").over(series) // CURVE_POINTS + 1)
    )
    by_run = known.group_by(series, "block", "train_seed", maintain_order=True).agg(
        pl.max("episode"), pl.mean(measure)
    )
    blocks = by_run.group_by(series, "block", maintain_order=True).agg(pl.max("episode"), measure)
    is_signed = measure == "reward" or (known[measure] < 0).any()  # a user's cost or loss may be
    rows = []
    for name, _, episode, values in blocks.iter_rows():
        mean = estimate(values) if is_signed else estimate(values).not_negative()
        rows.append({series: name, "episode": episode, **mean.columns(measure)})
    return pl.DataFrame(rows, infer_schema_length=None)


def _maps(policies: list[str], runs: pl.DataFrame, first: FirstSeed, place: maps.Backdrop) -> Section:
    losses = {policy: first.losses.filter(policy=policy) for policy in policies}
    figures = []
    if first.positions.height:
        recording = maps.Recording(first.positions, pl.concat(losses.values()), policies, first.end_s)
        replay = maps.replay(first.sites, recording, place)
        note = f"{first.name}. A frame shows the vehicles at its start, and the lost tasks that arose in it."
        figures.append(Figure("replay", "Replay", replay, note, interactive=True))
    streets = maps.Backdrop(place.streets)  # a city's buildings are too large to repeat for each policy
    for policy, drawn in maps.loss_maps(first.sites, first.traffic, losses, streets).items():
        run = runs.filter(policy=policy, seed=first.seed).sort("train_seed").row(0, named=True)
        note = f"{round(run['tasks'] * run['loss_rate']):,} lost in the first seed."
        if not first.is_whole:
            note += f" Drawn: the {losses[policy].height:,} up to {moment(first.end_s)}."
        figures.append(Figure(f"map-{policy}", "Lost tasks", drawn, note, subject=policy))
    text = "Lost tasks are drawn where they arose, on one scale for all policies. Rings are the RSUs' ranges."
    return Section("On the map", text, figures)
