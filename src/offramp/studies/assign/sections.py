"""The body of an assignment's page."""

import polars as pl

from offramp.assignment.model.factory import Factory
from offramp.readers.projection import Projection
from offramp.report import charts, maps
from offramp.report.content import Figure, Section, Table
from offramp.report.wording import decimals_for
from offramp.studies.assign.result import CheckedAssignment
from offramp.studies.assign.shown_tables import binding_table, server_table

CHARTED_DEVICES = 12
STAGE_LABELS = {"sending_s": "Sending", "cpu_s": "CPU", "gpu_s": "GPU"}
STEP_DIGITS, COST_DIGITS = 3, 6  # on the chart of progress
SAVING_NOTE = (
    "Savings are marginal prices with devices taken as divisible, so they are estimates: "
    "a large step saves less per unit, and a step too small for a device saves nothing."
)


def sections(result: CheckedAssignment) -> list[Section]:
    if result.cost is None:
        return _delays_and_links(result)
    body = [*_delays_and_links(result), _server_loads(result)]
    if result.binding.height:
        body.append(Section("What one more unit would save", SAVING_NOTE, [binding_table(result)]))
    if result.case.factory and "coverage" in result.case.rules:
        body.append(Section("Map", items=[_map(result.case.factory, result.devices["server"])]))
    if result.solution.outcome.history:
        body.append(Section("The solver's progress", items=[_progress(result)]))
    return body


def _server_loads(result: CheckedAssignment) -> Section:
    figures = []
    for name, unit in result.case.resources.items():
        label = f"{name[0].upper()}{name[1:]} ({unit})"
        rows = result.limits.filter(pl.col("resource") == name)
        chart = charts.loads(rows.rename({"load": label}), "server", label, "limit")
        figures.append(Figure(name.lower(), f"{label} against each server's limit", chart))
        if result.case.plant.survives:
            chart = charts.loads(rows.rename({"worst_load": label}), "server", label, "limit")
            figures.append(
                Figure(f"{name.lower()} failure", f"{label} at each server's worst failure", chart)
            )
    if not figures:
        chart = charts.bars(result.servers, "server", "devices")
        figures.append(Figure("devices", "Devices on each server", chart, "No rule limits a server's load."))
    return Section("Server loads", items=[server_table(result), *figures])


def _delays_and_links(result: CheckedAssignment) -> list[Section]:
    """A section on the plan, or else on the nearest miss; none where there are no deadlines or links."""
    findings, factory = result.findings, result.case.factory
    items: list[Figure | Table] = []
    if factory and findings.delays is not None:
        delays = findings.delays.hstack(factory.devices.select("device", "deadline_s")).drop_nulls("slack_s")
        tightest = delays.sort(pl.col("slack_s") / pl.col("deadline_s"), maintain_order=True)
        if tightest.height:
            stages = {name: label for name, label in STAGE_LABELS.items() if name in tightest.columns}
            tightest = tightest.head(CHARTED_DEVICES).with_columns(pl.col(list(stages)) * 1000)
            chart = charts.stacked_bars(tightest, "device", stages, "Mean time (ms)")
            note = "For the devices with the least of their deadline to spare. Each stage includes its wait."
            items.append(Figure("stages", "Where a task's time goes", chart, note))
    if (links := findings.links).height:
        load = "worst_load_mbps" if "worst_load_mbps" in links.columns else "load_mbps"
        shares = links.with_columns(load_share=(pl.col(load) / pl.col("limit_mbps")).fill_null(0))
        chart = charts.bars(shares, "link", "load_share", levels={"Limit": 1})
        note = "Loads are means, so a link with room can still hold up tasks that come together."
        items.append(Figure("links", "Each link between zones against its speed", chart, note))
        items.append(Table(links, "Links between zones"))
    title = "Delays and links" + (" of the nearest miss" if result.cost is None else "")
    return [Section(title, items=items)] if items else []


def _progress(result: CheckedAssignment) -> Figure:
    history, step = result.solution.outcome.history, result.solution.outcome.history_unit
    if step == "seconds":
        history = [*history, (max(result.seconds, history[-1][0]), history[-1][1])]
    # Rounded, since where there are few values they become the axes' ticks.
    last_step, last_cost = history[-1]
    step_decimals, cost_decimals = decimals_for(last_step, STEP_DIGITS), decimals_for(last_cost, COST_DIGITS)
    rows = [
        (round(float(at), step_decimals), round(result.case.sign * cost, cost_decimals))
        for at, cost in history
    ]
    levels = {} if result.bound is None else {"Proved bound": round(result.bound, cost_decimals)}
    frame = pl.DataFrame(rows, [step, "best_cost"], orient="row")
    chart = charts.lines(frame, step, "best_cost", steps=True, levels=levels)
    return Figure("progress", "The best valid assignment so far", chart)


def _map(factory: Factory, hosts: pl.Series) -> Figure:
    def in_metres(table: pl.DataFrame) -> pl.DataFrame:
        if factory.axes[0] == "x_m":
            return table
        centre = factory.servers.select("lon", "lat").vstack(factory.devices.select("lon", "lat"))
        projection = Projection.around(*centre.median().fill_null(0).row(0))
        x_m, y_m = projection.to_metres(table["lon"].to_numpy(), table["lat"].to_numpy())
        return table.with_columns(x_m=x_m, y_m=y_m)

    servers = in_metres(factory.servers).select("x_m", "y_m", "range_m", site="server")
    devices = in_metres(factory.devices).select("x_m", "y_m", site=hosts)
    return Figure("map", "Each device and its server", maps.link_map(servers, devices))
