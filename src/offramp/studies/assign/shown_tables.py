"""An assignment's tables as they are shown: with its currency in the headings, and times in milliseconds."""

from dataclasses import replace

import polars as pl

from offramp.report.content import Table
from offramp.report.wording import heading
from offramp.studies.assign.findings import LATE_NOTE
from offramp.studies.assign.money import in_cents, in_hundredths
from offramp.studies.assign.result import CheckedAssignment

SHOWN_DEVICES = 30  # with more, a terminal lists servers, and leaves the devices to assignment.csv
SHOWN_SERVERS = 10
SHOWN_LIMITS = 5
SHOWN_NAMES = 6  # with more servers of one model, only bill.csv and the table of servers name them
IDLE_NOTE = "Times are those of one task on an idle server."
DELAY_NOTE = (
    "Delays are simulated at the plan's loads. "
    "Slack is the deadline less the delay that the required share of tasks stay within."
)
FAILOVER_NOTE = " Failover share is the share on time at the device's worst failure."
COSTS = ("cost", "bound", "move_charges", "saving_per_unit")
STAGES = "^(sending|cpu|gpu)_m?s$"  # the mean time in each, which only the page and the files have
PRICES = {"price": "Purchase price", "total_price": "Purchase total"}
PURCHASE_NOTE = "The price a month includes the purchase price, spread over --months."


def terminal_tables(result: CheckedAssignment) -> list[Table]:
    """The tables beside the answer, each cut to a few rows."""
    findings = [replace(table, frame=_in_milliseconds(table.frame)) for table in result.findings.tables()]
    if result.cost is None:
        return [_summary(result), *findings]
    if result.devices.height <= SHOWN_DEVICES:
        plan = _devices(result)
        plan = replace(plan, frame=plan.frame.drop(STAGES))
    else:
        fullest = server_table(result).frame.sort("devices", descending=True, maintain_order=True)
        plan = _first(
            fullest, SHOWN_SERVERS, "Servers in use", "assignment.csv has each device's server (--out)."
        )
    note = "Savings are estimates. A limit can bind while its room is too small for a device."
    limits = _first(binding_table(result).frame, SHOWN_LIMITS, "Limits that bind", note)
    unassigned = _first(result.unassigned, SHOWN_DEVICES, "Unassigned")
    return _filled(_summary(result), _bill(result), plan, *findings, limits, _moves(result), unassigned)


def page_tables(result: CheckedAssignment) -> list[Table]:
    """The tables that open the page, whole. The search for a device comes first after the totals."""
    late = Table(_in_milliseconds(result.findings.late), "Late devices", LATE_NOTE, file="late.csv")
    if result.cost is None:
        return _filled(_summary(result), late)
    devices = replace(_devices(result), title="Find a device", search=True)
    unassigned = Table(result.unassigned, "Unassigned", file="unassigned.csv")
    return _filled(_summary(result), devices, _bill(result), late, _moves(result), unassigned)


def server_table(result: CheckedAssignment) -> Table:
    only_price = result.bill.width and result.money.is_cost and not result.audit.device_cost.any()
    servers = _labelled(result, result.servers.drop("cost") if only_price else result.servers)
    return Table(servers, "Servers", file="servers-used.csv")


def binding_table(result: CheckedAssignment) -> Table:
    return Table(_labelled(result, result.binding), keys=2)


def _summary(result: CheckedAssignment) -> Table:
    money, factory = result.money, result.case.factory
    summary = result.summary.drop("price_per_month", "currency", strict=False)
    if "money" in summary.columns:
        amounts = summary["money"] * money.factor
        summary = summary.with_columns(in_cents(amounts) if money.period else amounts)
        summary = summary.rename({"money": money.label("Money")})
        summary = summary.drop([money.label("Money")] if money.is_cost and not result.move_charges else [])
    # `latency_s` is a sum over devices and no task's delay, so it is shown only as a part of the cost.
    if factory and factory.weights[1]:
        label = "Tasks under way" if factory.has_rates else "Sum of task times (s)"
        summary = summary.rename({"latency_s": label}, strict=False)
    summary = summary.drop("latency_s", strict=False)
    if factory and result.on_time:
        shares = result.devices.select("device", share=pl.min_horizontal("^(on_time|failover_share)$"))
        device, share = shares.drop_nulls().sort("share", maintain_order=True).row(0)
        summary = summary.with_columns(
            required_share=factory.on_time, worst_share=share, worst_device=pl.lit(device)
        )
    return Table(_labelled(result, summary))


def _bill(result: CheckedAssignment) -> Table:
    if (bill := result.bill).height and (bill["count"] > SHOWN_NAMES).any():
        bill = bill.drop("servers")
    title = "What to buy" if result.findings.holds else "What the plan would buy"
    return Table(_labelled(result, bill), title, PURCHASE_NOTE * ("price" in bill.columns), file="bill.csv")


def _devices(result: CheckedAssignment) -> Table:
    devices = result.devices
    if result.unassigned.height:
        reasons = devices["device"].replace_strict(*result.unassigned, default=None)
        devices = devices.clone().insert_column(2, reasons.alias("why_unplaced"))
    if result.bill.width and not result.audit.device_cost.any():
        devices = devices.drop("cost")
    note = IDLE_NOTE
    if result.case.factory is None or result.on_time:
        devices = _in_milliseconds(devices.drop("time_s"))
        note = DELAY_NOTE * bool(result.on_time) + FAILOVER_NOTE * ("failover_share" in devices.columns)
    return Table(_labelled(result, devices), "Assignment", note, file="assignment.csv")


def _moves(result: CheckedAssignment) -> Table:
    return Table(result.moves, "Moves", file="moves.csv")


def _filled(*tables: Table) -> list[Table]:
    return [table for table in tables if table.frame.height]


def _labelled(result: CheckedAssignment, frame: pl.DataFrame) -> pl.DataFrame:
    """The frame with the currency and the period in its headings, and amounts in whole cents."""
    money = result.money
    labels = {name: money.cost_label(heading(name)) for name in COSTS if money.period == "a month"}
    labels |= {"price_per_month": money.label("Price"), "total_per_month": money.label("Total")}
    labels |= {
        name: f"{label} ({money.currency})" if money.currency else label for name, label in PRICES.items()
    }
    amounts = [name for name in frame.columns if name in labels and frame[name].dtype.is_float()]
    frame = frame.with_columns(in_cents(frame[name]) for name in amounts)
    return frame.drop("currency", strict=False).rename(
        {name: label for name, label in labels.items() if label not in frame.columns}, strict=False
    )


def _first(frame: pl.DataFrame, rows: int, title: str, note: str = "") -> Table:
    return Table(
        frame.head(rows),
        title + (f": the first {rows} of {frame.height:,}" if frame.height > rows else ""),
        note,
    )


def _in_milliseconds(devices: pl.DataFrame) -> pl.DataFrame:
    """The frame with its times in milliseconds, if most delays are under a second."""
    if "mean_delay_s" not in devices.columns or (devices["mean_delay_s"] < 1).sum() <= devices.height / 2:
        return devices
    times = [cells.name for cells in devices if cells.name.endswith("_s") and cells.dtype.is_float()]
    names = {name: f"{name[:-1]}ms" for name in times if f"{name[:-1]}ms" not in devices.columns}
    return devices.with_columns(in_hundredths(1000 * devices[name]) for name in names).rename(names)
